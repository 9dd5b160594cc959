"""The stage that finds, for each property that the patch broke, the smallest input that fails.

A failing seed is run again on the patch, this time with shrinking. The input that comes out is then run several times
on both trees, to show whether the failure follows the input or comes and goes. None of this changes the decision.

A *witness* is the key that tells one failure from another (`runner/items/witness.py`). An item with an `inquiry` is run
for such an input, and not for a verdict. `choices` is Hypothesis's encoding of one input.
"""

import contextlib
from collections import defaultdict

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.properties.inside.examples import made_up_in
from pytest_maremark.record import events
from pytest_maremark.record.events import Example
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.items.replay import ExampleRequest
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import RunItem
from pytest_maremark.source.trees.checkouts import Checkout

from .remarks import telling_failure
from .table import judge_properties

_MAX_PROPERTIES = 10
"""An input is sought for at most this many properties, so that each gets a useful share of the time."""

_MAX_SHRINK_SECONDS = 4
"""Hypothesis shrinks one failure for at most this long."""

_SHARE_FOR_SHRINKING = 0.5
"""The shrinking of all failures gets at most this share of the time, and the rest is left for the repeats."""

_REPEATS = 8
"""Each shrunk input is run this many times on each tree."""

_LEAST_SECONDS_FOR_REPEATS = 2
"""Each tree gets this long for its repeats, even when the time is up."""


def find_examples(comparison: Comparison, deadline: float) -> None:
    """Records an `Example` for each failing property whose failure can be shrunk by the deadline."""
    trees = comparison.trees
    shrinking_items = _items_that_shrink(comparison, deadline)
    if not shrinking_items:
        return
    trees.request.progress.stage("shrinking the inputs that fail")
    shrunk = {line.property_id: line for line in _run(trees, trees.patch, shrinking_items, deadline)}

    repeating_items = _items_that_repeat(shrinking_items, shrunk)
    if not repeating_items:
        return
    parents_code = trees.overlay(comparison.parent, comparison.patch, [item.id for item in shrinking_items])
    on_patch = _run_repeats(trees, trees.patch, repeating_items, deadline)
    on_parent = _run_repeats(trees, parents_code, repeating_items, deadline)

    for property_id, example in shrunk.items():
        _record_example(comparison, example, on_parent[property_id], on_patch[property_id])


def _items_that_shrink(comparison: Comparison, deadline: float) -> list[RunItem]:
    """Returns one failing seed for each property that fails and blocks. Those that reject come first."""
    parent = comparison.parent.so_far()
    patch = comparison.patch.so_far()
    findings = judge_properties(parent, patch)
    broken = [finding for finding in findings if finding.witnesses and finding.decision != "accept"]
    broken.sort(key=lambda finding: finding.decision != "reject")
    items = []
    for finding in broken[:_MAX_PROPERTIES]:
        parent_run = parent.properties.get(finding.renamed_from or finding.id)
        patch_run = patch.properties[finding.id]
        failure, witness = telling_failure(parent_run, patch_run)
        # A crash or a hang would end the process that is to shrink it.
        if events.ended_its_process(witness):
            continue
        seconds_for_all = (deadline - system.seconds()) * _SHARE_FOR_SHRINKING
        request = ExampleRequest(witness, shrink_s=min(_MAX_SHRINK_SECONDS, seconds_for_all / len(broken)))
        (item,) = comparison.trees.seeds_of(patch_run.plan, [failure.seed])
        items.append(structs.replace(item, inquiry=request))
    return items


def _items_that_repeat(shrinking_items: list[RunItem], shrunk: dict[str, Example]) -> list[RunItem]:
    """Returns the items that run each shrunk input again. Each round has a state, and so a process, of its own."""
    items = []
    for round_number in range(_REPEATS):
        for item in shrinking_items:
            if item.check in shrunk:
                example = shrunk[item.check]
                request = ExampleRequest(example.witness, choices=example.choices)
                items.append(structs.replace(item, inquiry=request, state=str(round_number)))
    return items


def _run_repeats(trees: Trees, tree: Checkout, items: list[RunItem], deadline: float) -> dict[str, list[Example]]:
    """Returns the results by property, with an empty list for one that has none."""
    extended_deadline = max(deadline, system.seconds() + _LEAST_SECONDS_FOR_REPEATS)
    results = defaultdict(list)
    for line in _run(trees, tree, items, extended_deadline):
        results[line.property_id].append(line)
    return results


def _run(trees: Trees, tree: Checkout, items: list[RunItem], deadline: float) -> list[Example]:
    with contextlib.suppress(StartFailed):
        return trees.until(deadline).run(tree, items).lines.all(Example)
    return []


def _record_example(comparison: Comparison, shrunk: Example, on_parent: list[Example], on_patch: list[Example]) -> None:
    """Writes one line for a shrunk input and its repeats. A run has a message only if it failed."""
    # The time may have cut one tree short, and the counts must be of equally many runs.
    repeats = min(len(on_parent), len(on_patch))
    parent_failures = [run for run in on_parent[:repeats] if run.message]
    patch_failures = [run for run in on_patch[:repeats] if run.message]

    failing_runs = [run for run in on_patch if run.message]
    shown = failing_runs[0] if failing_runs else shrunk
    # Not every run has its input as text, since that comes from what Hypothesis printed.
    runs_with_an_input = [run for run in (shown, *on_patch) if run.input]
    described = runs_with_an_input[0] if runs_with_an_input else shrunk

    comparison.trees.request.censor.public.add(*made_up_in(described))
    example = structs.replace(
        shown,
        input=described.input,
        paste=described.paste,
        choices=shrunk.choices,
        repeats=repeats,
        failed_on_parent=len(parent_failures),
        failed_on_patch=len(patch_failures),
    )
    comparison.patch.emit(example)
