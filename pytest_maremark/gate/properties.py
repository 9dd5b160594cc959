"""The stage that runs each property on both trees."""

import functools
import itertools
from collections.abc import Iterable

from msgspec import structs

from ..analysis.gate.properties import changed_draws, seeds_drawn_differently
from ..analysis.gate.sides import PropertyRun, renames
from ..reach.names import Names
from ..reach.selection import functions_in
from ..reach.tracing import Trace
from ..record import events
from ..record.contents import Record
from ..record.events import Event, PlannedProperty
from ..workers.messages import Finished, RunItem
from .first_pass import FirstPass
from .patch_tests import PatchTests
from .trees import Side, Trees

_MOST_DOUBTFUL = 20


def run_properties(trees: Trees, parent: Side, patch: Side, tests: PatchTests, first: FirstPass) -> None:
    """The patch's first seed is that of the first pass, whose result stands."""
    old, new = ([one for one in side.plan.properties if one.id not in first.unaffected] for side in (parent, patch))
    if not (old or new):
        return
    progress, first_seed = trees.request.progress, trees.settings.seeds[0]
    progress.stage("running properties")
    untraced = _give_them_the_suites_state(trees, old, tests, first)
    for line in (line for one in new for line in first.lines.get(one.id, ())):
        patch.emit(line)
    before = [
        structs.replace(item, traced=item.seed == first_seed and one.id not in untraced)
        for one in old
        for item in trees.seeds_of(one)
    ]
    after = [
        item for one in new for item in trees.seeds_of(one) if item.seed != first_seed or one.id not in first.lines
    ]
    traces: dict[str, Trace] = {}
    done = itertools.count(1)

    def finished(side: Side, item: RunItem, answer: Finished) -> None:
        for line in answer.events:
            side.emit(line)
        if item.traced and answer.trace:
            traces[item.check] = answer.trace
        progress.advance(next(done), len(before) + len(after))

    traced = structs.replace(trees.assignment(trees.parent), traces="items")
    may_fork = all(first.is_self_contained(one.id) for one in new)
    for side, assignment, items in ((parent, traced, before), (patch, trees.assignment(trees.patch), after)):
        done_with = functools.partial(finished, side)
        trees.run_each(assignment, items, done_with, started=side.emit, parallel=True, may_fork=may_fork)
    _note_lost_coverage(trees, patch, first, traces if trees.changes_code else {})
    old_names, after_all = renames(old, new), patch.so_far().properties
    draw_again(trees, parent, {old_names.get(name, name): run for name, run in after_all.items()})


def _give_them_the_suites_state(
    trees: Trees, old: list[PlannedProperty], tests: PatchTests, first: FirstPass
) -> set[str]:
    """For properties that passed in the user's run, and failed in the first pass.

    The first pass does not count if the parent fails in the same setting, and passes without the tracer or after the
    tests that came before. Both trees then run it that way. Returns those properties.
    """
    passed = tests.passed
    doubtful = [one for one in old if one.id in passed and _fails(first.lines.get(one.id, ()))]

    def fails_on_parent(planned: PlannedProperty, *, traced: bool = False) -> bool:
        lines: list[Event] = []
        item = structs.replace(trees.seeds_of(planned, trees.settings.seeds[:1])[0], traced=traced)
        trees.run(structs.replace(trees.assignment(trees.parent), traces="items"), [item], lines.append)
        return _fails(lines)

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


def _note_lost_coverage(trees: Trees, patch: Side, first: FirstPass, on_parent: dict[str, Trace]) -> None:
    graph, old_names = first.selection.graph, Names(trees.parent.folder, trees.parent.entries)
    still_there = {unit.id for unit in graph.units if not first.selection.around.is_spec(unit.path)}
    at_import = {unit.id for unit in graph.run_by}
    for name in on_parent.keys() & first.traces.keys():
        lost = functions_in(on_parent[name], old_names) - functions_in(first.traces[name], graph.names) - at_import
        if lost := lost & still_there:
            patch.emit(events.LostCoverage(property_id=name, functions=sorted(lost)))


def draw_again(trees: Trees, parent: Side, on_patch: dict[str, PropertyRun]) -> None:
    """Where the sides drew differently, ask whether the parent repeats its own draws."""
    before, seeds = parent.so_far(), []
    for name, new in on_patch.items():
        old = before.properties.get(name)
        if old and not new.failures and old.plan.hashes == new.plan.hashes and changed_draws(old, new):
            differing = {trees.settings.seeds[0], *seeds_drawn_differently(old, new)[:3]}
            seeds += trees.seeds_of(old.plan, sorted(differing))
    again = Record()
    trees.run(trees.assignment(trees.parent), seeds, again.emit, parallel=True)
    values = {(line.property_id, line.seed): line.values for line in again.lines.all(events.Drawn)}
    for line in again.lines.all(events.Property):
        name, seed = line.property_id, line.seed
        own = values.get((name, seed), {})
        parent.emit(events.Drawn(property_id=name, seed=seed, inputs=line.inputs, values=own, again=True))
