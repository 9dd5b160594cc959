"""For each property that the patch broke: the smallest input that fails, and how it fares when it is run again."""

import contextlib
from collections import defaultdict

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.properties.inside.examples import made_up_in
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.items.replay import ExampleRequest
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import RunItem
from pytest_maremark.source.trees.checkouts import Checkout

from .table import judge_properties, telling_failure

MOST_PROPERTIES = 10
REPEATS = 8
_SHRINK_S = 4


def find_examples(comparison: Comparison, deadline: float) -> None:
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    before, after = parent.so_far(), patch.so_far()
    broken = [one for one in judge_properties(before, after) if one.witnesses and one.decision != "accept"]
    items = []
    for finding in sorted(broken, key=lambda one: one.decision != "reject")[:MOST_PROPERTIES]:
        run = after.properties[finding.id]
        failure, witness = telling_failure(before.properties.get(finding.renamed_from or finding.id), run)
        if not events.ended_its_process(witness):
            inquiry = ExampleRequest(witness, shrink_s=min(_SHRINK_S, (deadline - system.seconds()) / 2 / len(broken)))
            items.append(structs.replace(trees.seeds_of(run.plan, [failure.seed])[0], inquiry=inquiry))
    if not items:
        return
    trees.request.progress.stage("shrinking the inputs that fail")
    shrunk = {line.property_id: line for line in _run(trees, trees.patch, items, deadline)}
    again = [
        structs.replace(item, inquiry=ExampleRequest(line.witness, choices=line.choices), state=str(repeat))
        for repeat in range(REPEATS)
        for item in items
        if (line := shrunk.get(item.check))
    ]
    if not again:
        return
    on_parent = trees.overlay(parent, patch, [item.id for item in items])
    repeats: dict[str, tuple[list[events.Example], ...]] = defaultdict(lambda: ([], []))
    for side, checkout in reversed(list(enumerate((on_parent, trees.patch)))):
        for line in _run(trees, checkout, again, max(deadline, system.seconds() + 2)):
            repeats[line.property_id][side].append(line)
    for name, line in shrunk.items():
        runs = min(map(len, repeats[name]))
        failures = [sum(bool(one.message) for one in side[:runs]) for side in repeats[name]]
        shown = next((one for one in repeats[name][1] if one.message), line)
        text = next((one for one in (shown, *repeats[name][1]) if one.input), line)
        trees.request.censor.public.add(*made_up_in(text))
        patch.emit(
            structs.replace(
                shown,
                input=text.input,
                paste=text.paste,
                choices=line.choices,
                repeats=runs,
                failed_on_parent=failures[0],
                failed_on_patch=failures[1],
            )
        )


def _run(trees: Trees, tree: Checkout, items: list[RunItem], deadline: float) -> list[events.Example]:
    with contextlib.suppress(StartFailed):
        return trees.until(deadline).run(tree, items).lines.all(events.Example)
    return []
