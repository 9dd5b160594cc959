"""The stages that run each seed of each property on both trees.

The *tracing pass* has run each property's first seed on the patch, and noted what it ran and read. A property that
provably reaches no change is *set aside*, and does not run on the parent (`runner/comparison/tracing_pass.py`).
"""

import functools
import itertools

from msgspec import structs

from pytest_maremark.record import events
from pytest_maremark.record.events import Event, PlannedProperty
from pytest_maremark.record.sides import PropertyRun
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.messages import Finished, RunItem
from pytest_maremark.source.reach.tracing import Trace

from .differences import changed_draws, seeds_drawn_differently
from .false_failures import discard_false_failures
from .lost_coverage import note_lost_coverage

_MAX_SEEDS_TO_DRAW_AGAIN = 3
"""Beside the first seed, the parent repeats at most this many of those that drew differently, to save time."""


def trace_other_seeds(comparison: Comparison) -> None:
    """Traces the remaining seeds of each property whose first seed reached no change.

    Another seed may come to other code, so a property is set aside only once all of them have run.
    """
    trees = comparison.trees
    tracing_pass = comparison.tracing_pass
    candidates = [planned for planned in comparison.patch.plan.properties if tracing_pass.may_be_unaffected(planned.id)]
    if not candidates or tracing_pass.is_far_from_any_code:
        return
    trees.request.progress.stage("running the other seeds of properties that have met no change")
    first_seed = trees.settings.seeds[0]
    items = []
    for planned in candidates:
        items += [item for item in trees.seeds_of(planned) if item.seed != first_seed]
    may_fork = all(tracing_pass.is_self_contained(planned.id) for planned in candidates)
    tracing_pass.run(items, may_fork=may_fork)


def run_properties(comparison: Comparison) -> None:
    """Runs on both trees every property that was not set aside, and records the result of each seed."""
    trees = comparison.trees
    patch = comparison.patch
    tracing_pass = comparison.tracing_pass
    parent_properties = _not_set_aside(comparison.parent, tracing_pass.unaffected)
    patch_properties = _not_set_aside(patch, tracing_pass.unaffected)
    if not (parent_properties or patch_properties):
        return
    trees.request.progress.stage("running properties")
    untraced = discard_false_failures(comparison, parent_properties)

    # The results of the tracing pass stand, so the patch runs only the seeds that are left.
    traced_lines: list[Event] = []
    for planned in patch_properties:
        traced_lines += tracing_pass.lines.get(planned.id, ())
    patch.emit_all(traced_lines)
    parent_items = _items_for_the_parent(trees, parent_properties, untraced)
    patch_items = _items_without_a_result(trees, patch_properties, traced_lines)
    may_fork = all(tracing_pass.is_self_contained(planned.id) for planned in patch_properties)
    parent_traces = _run_on_both_trees(comparison, parent_items, patch_items, may_fork=may_fork)

    if trees.changes.functions:
        note_lost_coverage(comparison, parent_traces)
    patch_runs = patch.so_far().properties
    runs_by_old_id = {patch.old_names.get(property_id, property_id): run for property_id, run in patch_runs.items()}
    draw_again(trees, comparison.parent, runs_by_old_id)


def _not_set_aside(side: Side, unaffected: set[str]) -> list[PlannedProperty]:
    return [planned for planned in side.plan.properties if planned.id not in unaffected]


def _items_for_the_parent(trees: Trees, properties: list[PlannedProperty], untraced: set[str]) -> list[RunItem]:
    """Returns every seed of these properties. The first is traced, as it was on the patch, except in `untraced`."""
    first_seed = trees.settings.seeds[0]
    items = []
    for planned in properties:
        for item in trees.seeds_of(planned):
            notes_calls = item.seed == first_seed and planned.id not in untraced
            items.append(structs.replace(item, notes_calls=notes_calls))
    return items


def _items_without_a_result(trees: Trees, properties: list[PlannedProperty], lines: list[Event]) -> list[RunItem]:
    """Returns the seeds of these properties for which the lines have neither a result nor a skip."""
    done = {(line.property_id, line.seed) for line in lines if isinstance(line, events.Property | events.Skip)}
    items = []
    for planned in properties:
        items += [item for item in trees.seeds_of(planned) if (item.check, item.seed) not in done]
    return items


def _run_on_both_trees(
    comparison: Comparison, parent_items: list[RunItem], patch_items: list[RunItem], *, may_fork: bool
) -> dict[str, Trace]:
    """Runs the items and records their lines. It returns by property the traces of those that note their calls."""
    trees = comparison.trees
    progress = trees.request.progress
    total = len(parent_items) + len(patch_items)
    numbers = itertools.count(1)
    traces: dict[str, Trace] = {}

    def keep_result(side: Side, item: RunItem, answer: Finished) -> None:
        side.emit_all(answer.events)
        if item.notes_calls and answer.trace:
            traces[item.check] = answer.trace
        progress.advance(next(numbers), total)

    for side, items in ((comparison.parent, parent_items), (comparison.patch, patch_items)):
        trees.run(
            side.checkout,
            items,
            traced=side is comparison.parent,
            finished=functools.partial(keep_result, side),
            started=side.emit,
            parallel=True,
            may_fork=may_fork,
        )
    return traces


def draw_again(trees: Trees, parent: Side, patch_runs: dict[str, PropertyRun]) -> None:
    """Where the sides drew different inputs, runs the parent again to learn whether it repeats its own draws.

    If it does not, the difference is not the patch's doing. `patch_runs` go by the parent's ids.
    """
    parent_runs = parent.so_far().properties
    items = []
    for property_id, patch_run in patch_runs.items():
        parent_run = parent_runs.get(property_id)
        if parent_run is None or patch_run.failures or parent_run.plan.hashes != patch_run.plan.hashes:
            continue
        if changed_draws(parent_run, patch_run):
            differing_seeds = seeds_drawn_differently(parent_run, patch_run)[:_MAX_SEEDS_TO_DRAW_AGAIN]
            seeds = {trees.settings.seeds[0], *differing_seeds}
            items += trees.seeds_of(parent_run.plan, sorted(seeds))

    record = trees.run(trees.parent, items, parallel=True)
    outlines = {(line.property_id, line.seed): line.values for line in record.lines.all(events.Drawn)}
    for result in record.lines.all(events.Property):
        values = outlines.get((result.property_id, result.seed), {})
        drawn = events.Drawn(
            property_id=result.property_id, seed=result.seed, inputs=result.inputs, values=values, again=True
        )
        parent.emit(drawn)
