"""The stage that runs each property on both trees."""

import functools
import itertools
from collections.abc import Iterable

from msgspec import structs

from pytest_maremark.record import events
from pytest_maremark.record.events import Event, PlannedProperty
from pytest_maremark.record.sides import PropertyRun
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.tracing_pass import TracingPass
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.messages import Finished, RunItem
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.tracing import Trace

from .table import changed_draws, seeds_drawn_differently

_MOST_DOUBTFUL = 20


def trace_other_seeds(comparison: Comparison) -> None:
    """Another seed may come to other code, so a property is set aside only once all of them have run."""
    trees, first = comparison.trees, comparison.first
    hopeful = [planned for planned in comparison.patch.plan.properties if first.may_be_unaffected(planned.id)]
    if hopeful and not first.is_far_from_any_code:
        trees.request.progress.stage("running the other seeds of properties that have met no change")
        items = [
            item for planned in hopeful for item in trees.seeds_of(planned) if item.seed != trees.settings.seeds[0]
        ]
        first.run(items, may_fork=all(first.is_self_contained(planned.id) for planned in hopeful))


def run_properties(comparison: Comparison) -> None:
    """The results of the first pass stand, so the patch runs only the seeds that are left."""
    trees, parent, patch, first = comparison.trees, comparison.parent, comparison.patch, comparison.first
    old, new = (
        [check for check in side.plan.properties if check.id not in first.unaffected] for side in (parent, patch)
    )
    if not (old or new):
        return
    progress, first_seed = trees.request.progress, trees.settings.seeds[0]
    progress.stage("running properties")
    untraced = _give_them_the_suites_state(trees, old, comparison.tests, first)
    held = [line for planned in new for line in first.lines.get(planned.id, ())]
    patch.emit_all(held)
    seen = {(line.property_id, line.seed) for line in held if isinstance(line, events.Property | events.Skip)}
    before = [
        structs.replace(item, notes_calls=item.seed == first_seed and planned.id not in untraced)
        for planned in old
        for item in trees.seeds_of(planned)
    ]
    after = [item for planned in new for item in trees.seeds_of(planned) if (item.check, item.seed) not in seen]
    traces: dict[str, Trace] = {}
    done = itertools.count(1)

    def finished(side: Side, item: RunItem, answer: Finished) -> None:
        side.emit_all(answer.events)
        if item.notes_calls and answer.trace:
            traces[item.check] = answer.trace
        progress.advance(next(done), len(before) + len(after))

    may_fork = all(first.is_self_contained(planned.id) for planned in new)
    for side, items in ((parent, before), (patch, after)):
        keep = functools.partial(finished, side)
        trees.run(
            side.checkout,
            items,
            traced=side is parent,
            finished=keep,
            started=side.emit,
            parallel=True,
            may_fork=may_fork,
        )
    _note_lost_coverage(trees, patch, first, traces if trees.changes.functions else {})
    runs = patch.so_far().properties
    draw_again(trees, parent, {patch.old_names.get(name, name): run for name, run in runs.items()})


def _give_them_the_suites_state(
    trees: Trees, old: list[PlannedProperty], tests: PatchTests, first: TracingPass
) -> set[str]:
    """For properties that passed in the user's run, and failed in the first pass.

    The first pass does not count if the parent fails in the same setting, and passes without the tracer or after the
    tests that came before. Both trees then run it that way. Returns those properties.
    """
    passed = tests.passed
    doubtful = [one for one in old if one.id in passed and _fails(first.lines.get(one.id, ()))]

    def fails_on_parent(planned: PlannedProperty, *, traced: bool = False) -> bool:
        item = structs.replace(trees.seeds_of(planned, trees.settings.seeds[:1])[0], notes_calls=traced)
        return _fails(trees.run(trees.parent, [item], traced=True).lines.all(events.Property))

    excused = set()
    for planned in doubtful[:_MOST_DOUBTFUL]:
        if not fails_on_parent(planned, traced=True):
            continue
        if fails_on_parent(planned):
            sequence = next(one for journal in tests.journals for one in journal.sequences if planned.id in one)
            trees.earlier_tests[planned.id] = sequence[: sequence.index(planned.id)]
            if fails_on_parent(planned):
                del trees.earlier_tests[planned.id]
                continue
        excused.add(planned.id)
        del first.lines[planned.id]
    return excused


def _fails(lines: Iterable[Event]) -> bool:
    return any(isinstance(line, events.Property) and line.status == "fail" for line in lines)


def _note_lost_coverage(trees: Trees, patch: Side, first: TracingPass, on_parent: dict[str, Trace]) -> None:
    old_index, at_import = Index(trees.parent.folder), _functions_in(first.proof.collection, trees.index)
    for name in on_parent.keys() & first.traces.keys():
        lost = _functions_in(on_parent[name], old_index) - _functions_in(first.traces[name], trees.index) - at_import
        paths = {path for path in on_parent[name].functions if not trees.layout.is_spec(path)}
        if lost := lost & {unit.id for path in paths for unit in trees.index.units(path)}:
            patch.emit(events.LostCoverage(property_id=name, functions=sorted(lost)))


def _functions_in(trace: Trace, index: Index) -> set[str]:
    """Leaves out those that keep a cache, since whether they run depends on what ran before."""
    return {unit.id for unit in index.functions_in(trace) if "cache" not in unit.texts.header}


def draw_again(trees: Trees, parent: Side, on_patch: dict[str, PropertyRun]) -> None:
    """Where the sides drew differently, ask whether the parent repeats its own draws."""
    before, seeds = parent.so_far(), []
    for name, new in on_patch.items():
        old = before.properties.get(name)
        if old and not new.failures and old.plan.hashes == new.plan.hashes and changed_draws(old, new):
            differing = {trees.settings.seeds[0], *seeds_drawn_differently(old, new)[:3]}
            seeds += trees.seeds_of(old.plan, sorted(differing))
    again = trees.run(trees.parent, seeds, parallel=True)
    values = {(line.property_id, line.seed): line.values for line in again.lines.all(events.Drawn)}
    for line in again.lines.all(events.Property):
        name, seed = line.property_id, line.seed
        own = values.get((name, seed), {})
        parent.emit(events.Drawn(property_id=name, seed=seed, inputs=line.inputs, values=own, again=True))
