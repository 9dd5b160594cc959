"""The stage that runs each property on both trees, and the parent's version of a changed one on the patch."""

import contextlib
import functools
import itertools

from msgspec import structs

from ..analysis.gate.properties import changed_draws, seeds_drawn_differently
from ..analysis.gate.sides import RecordedSide, renames
from ..reach.names import Names
from ..reach.selection import functions_in
from ..reach.tracing import Trace
from ..record import events
from ..record.contents import Record
from ..workers.launcher import StartFailed
from ..workers.messages import Finished, RunItem
from .first_pass import FirstPass
from .trees import Side, Trees


def run_properties(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    """The patch's first seed is that of the first pass, whose result stands."""
    old, new = ([one for one in side.plan.properties if one.id not in first.unaffected] for side in (parent, patch))
    if not (old or new):
        return
    progress, first_seed = trees.request.progress, trees.settings.seeds[0]
    progress.stage("running properties")
    for line in (line for one in new for line in first.lines.get(one.id, ())):
        patch.emit(line)
    before = [structs.replace(item, traced=item.seed == first_seed) for one in old for item in trees.seeds_of(one)]
    after = [
        item for one in new for item in trees.seeds_of(one) if item.seed != first_seed or one.id not in first.lines
    ]
    traces: dict[str, Trace] = {}
    done = itertools.count(1)

    def finished(side: Side, item: RunItem, answer: Finished, process: int) -> None:
        for line in answer.events:
            side.emit(line)
        if item.traced and answer.trace:
            traces[item.check] = answer.trace
        progress.advance(next(done), len(before) + len(after))

    traced = structs.replace(trees.assignment(trees.parent), traces="items")
    trees.run_each(traced, before, functools.partial(finished, parent), started=parent.emit)
    trees.run_each(trees.assignment(trees.patch), after, functools.partial(finished, patch), started=patch.emit)
    _note_lost_coverage(trees, patch, first, traces)
    _draw_again(trees, parent, patch)
    _run_old_specs(trees, parent, patch)


def _note_lost_coverage(trees: Trees, patch: Side, first: FirstPass, on_parent: dict[str, Trace]) -> None:
    graph, old_names = first.selection.graph, Names(trees.parent.folder, trees.parent.entries)
    still_there = {unit.id for unit in graph.units if not first.selection.around.is_spec(unit.path)}
    at_import = {unit.id for unit in graph.run_by}
    for name in on_parent.keys() & first.traces.keys():
        lost = functions_in(on_parent[name], old_names) - functions_in(first.traces[name], graph.names) - at_import
        if lost := lost & still_there:
            patch.emit(events.LostCoverage(property_id=name, functions=sorted(lost)))


def _draw_again(trees: Trees, parent: Side, patch: Side) -> None:
    """Where the sides drew differently, ask whether the parent repeats its own draws."""
    before, after = RecordedSide("parent", parent.recording.record), RecordedSide("patch", patch.recording.record)
    old_names, seeds = renames(parent.plan.properties, patch.plan.properties), []
    for name, new in after.properties.items():
        old = before.properties.get(old_names.get(name, name))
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


def _run_old_specs(trees: Trees, parent: Side, patch: Side) -> None:
    """Tell the reviewer whether the oracles that the patch changed or removed still hold."""
    old_names = renames(parent.plan.properties, patch.plan.properties)
    now = {(old_names.get(one.id, one.id), one.hashes) for one in patch.plan.properties}
    if not (stale := [one for one in parent.plan.properties if (one.id, one.hashes) not in now]):
        return
    trees.request.progress.stage("running the parent's version of changed properties on the patch")
    seeds, record = [item for one in stale for item in trees.seeds_of(one)], Record()
    with contextlib.suppress(StartFailed):
        mixture = trees.mixture(patch, parent, [one.id for one in stale])
        trees.run(trees.assignment(mixture), seeds, record.emit, parallel=True)
    for one in stale:
        lines = [line for line in record.lines.all(events.Property) if line.property_id == one.id]
        messages = [line.failure.message.partition("\n")[0] for line in lines if line.failure]
        detail = next(iter(messages), "") if lines else "it was not collected, or was skipped"
        passed = len(lines) - len(messages)
        patch.emit(events.OldSpec(property_id=one.id, passed=passed, failed=len(messages), detail=detail))
