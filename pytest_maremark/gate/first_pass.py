"""The stage that runs every check once on the patch, and sets aside those that reach no change."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import structs

from ..reach.changes import Edit, edits_between
from ..reach.names import Names
from ..reach.selection import Selection, Surroundings
from ..reach.tracing import Trace
from ..record import events
from ..record.events import Event, Planned
from ..spec.layout import Layout
from ..trees.dependencies import THE_SAME_ON_BOTH_SIDES
from ..workers.controller import WorkerController
from ..workers.messages import Finished, RunItem
from .trees import Side, Trees, configuration_of


@dataclass
class FirstPass:
    selection: Selection
    traces: dict[str, Trace]
    """By check."""
    lines: dict[str, list[Event]]
    """Of benchmarks and properties, held back for the stages that judge them."""
    order: dict[int, list[RunItem]]
    """What each process ran."""
    reaches: dict[str, events.Reach] = field(default_factory=dict)
    unaffected: set[str] = field(default_factory=set)


def run_first_pass(trees: Trees, parent: Side, patch: Side, collector: WorkerController | None) -> FirstPass:
    names = Names(trees.patch.folder, trees.patch.entries)
    edits = list(edits_between(trees.parent, trees.patch, names))
    edits += [
        Edit(bump.id, "", dependency=bump)
        for bump in trees.dependencies.bumps
        if bump.name not in THE_SAME_ON_BOTH_SIDES
    ]
    planned = {*patch.plan.tests, *(one.id for one in (*patch.plan.properties, *patch.plan.benchmarks))}
    # An ordinary test runs in any case, so it is traced only to count, and to tell a flake from a break.
    items = [
        structs.replace(item, traced=item.kind != "test" or trees.changes_code)
        for item in patch.collected.order
        if item.check in planned
    ]
    statements: dict[str, Trace] = defaultdict(Trace)
    traces: dict[str, Trace] = {}
    lines: dict[str, list[Event]] = {}
    order: dict[int, list[RunItem]] = defaultdict(list)

    def note_statements(taken: dict[str, Trace]) -> None:
        for place, trace in taken.items():
            statements[place].add(trace)

    def finished(item: RunItem, answer: Finished, process: int) -> None:
        note_statements(answer.statements)
        traces[item.check] = answer.trace or Trace(unknown=item.traced)
        order[process].append(item)
        lines[item.check] = list(answer.events)
        for line in lines.pop(item.check) if item.kind == "test" else ():
            patch.emit(line)
        trees.request.progress.advance(len(traces), len(items))

    trees.request.progress.stage("running every check once")
    note_statements(patch.collected.statements)
    trees.run_each(trees.tracing_assignment, items, finished, started=patch.emit, collector=collector)
    paths = {path for trace in traces.values() for path in trace.functions}
    selection = Selection(edits, names, statements, paths, _surroundings(trees, parent, patch))
    first = FirstPass(selection, traces, lines, order)
    for item in items:
        first.reaches[item.check] = first.selection.reach_of(item.check, item.kind, traces.get(item.check, Trace()))
    return first


def select(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    """A check is set aside only if it passed, is the same on both trees, and reaches no change."""
    patch.emit(events.Changes(changes=list(first.selection.changes())))
    for line in first.reaches.values():
        if line.ran or line.reached:
            patch.emit(line)
    old: dict[str, Planned] = {one.id: one for one in (*parent.plan.properties, *parent.plan.benchmarks)}
    for one in (*patch.plan.properties, *patch.plan.benchmarks) if not trees.settings.all else ():
        reach, closing = first.reaches.get(one.id), [line for line in first.lines.get(one.id, ()) if _closes(line)]
        passed = [getattr(line, "status", None) for line in closing] == ["pass"]
        if passed and reach and not (reach.ran or reach.reached) and old.get(one.id) == one:
            first.unaffected.add(one.id)
            for side in (parent, patch):
                side.emit(events.Unaffected(check=one.id))


def _closes(line: Event) -> bool:
    return isinstance(line, events.Property | events.Skip | events.Benchmark)


def _surroundings(trees: Trees, parent: Side, patch: Side) -> Surroundings:
    before, after = parent.collected, patch.collected
    files = (configuration_of(one, trees.request.invocation) for one in (trees.parent, trees.patch))
    differing = patch.changed_spec if before.whole_configuration != after.whole_configuration else []
    return Surroundings(
        parent=trees.parent,
        patch=trees.patch,
        is_spec=Layout([*(trees.parent.entries | trees.patch.entries)], before.spec_rules).is_spec,
        changed_configuration={path for file in files for path in differing if file and file.match(path)},
        has_build=bool(trees.settings.build),
        modules_on_one_side=set(before.imported) ^ set(after.imported),
        untraced=set(after.untraced),
    )
