"""The stage that runs every check once on the patch, and sets aside those that reach no change."""

import functools
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import structs

from ..reach import probes
from ..reach.changes import Edit, edits_between
from ..reach.names import Names
from ..reach.probes import Place
from ..reach.selection import Selection, Surroundings
from ..reach.tracing import Trace
from ..record import events
from ..record.events import Event, Planned
from ..spec.layout import Layout
from ..trees.checkouts import Checkout
from ..trees.dependencies import THE_SAME_ON_BOTH_SIDES
from ..trees.identity import PROSE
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

    def is_self_contained(self, check: str) -> bool:
        """Whether several copies of it can run in one tree at once. A user's own clock is often a shared device's."""
        if any(isinstance(line, events.Case) and line.timer for line in self.lines.get(check, ())):
            return False
        return self._imports_are_self_contained and _is_self_contained(self.traces.get(check, Trace(unknown=True)))

    @functools.cached_property
    def _imports_are_self_contained(self) -> bool:
        return all(map(_is_self_contained, self.selection.graph.traces.values()))


def _is_self_contained(trace: Trace) -> bool:
    return not (trace.unknown or trace.may_clash)


def run_first_pass(trees: Trees, parent: Side, patch: Side, collector: WorkerController | None) -> FirstPass:
    names = Names(trees.patch.folder, trees.patch.entries)
    edits = list(edits_between(trees.parent, trees.patch, names))
    edits += [
        Edit(bump.id, "", dependency=bump)
        for bump in trees.dependencies.bumps
        if bump.name not in THE_SAME_ON_BOTH_SIDES
    ]
    items = _items_to_run(trees, patch, edits)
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
        if item.kind == "test":
            for line in answer.events:
                patch.emit(line)
        else:
            lines[item.check] = list(answer.events)
        trees.request.progress.advance(len(traces), len(items))

    trees.request.progress.stage("running every check once")
    note_statements(patch.collected.statements)
    trees.run_each(trees.tracing_assignment, items, finished, started=patch.emit, collector=collector)

    def traced_again(item: RunItem, answer: Finished, process: int) -> None:
        traces[item.check].add(answer.trace or Trace(unknown=True))

    # Probes tell what ran. To excuse a flake, we must also know all that it could run. No result of this counts.
    failed = {line.id for line in patch.recording.record.lines.all(events.Test) if line.status == "fail"}
    again = [structs.replace(one, probes=None) for one in items if one.probes is not None and one.id in failed]
    trees.run_each(structs.replace(trees.assignment(trees.patch), traces="items"), again, traced_again, workers=1)
    paths = {path for trace in traces.values() for path in trace.functions}
    selection = Selection(edits, names, statements, paths, _surroundings(trees, parent, patch))
    first = FirstPass(selection, traces, lines, order)
    for item in items:
        first.reaches[item.check] = first.selection.reach_of(item.check, item.kind, traces.get(item.check, Trace()))
    return first


def _items_to_run(trees: Trees, patch: Side, edits: list[Edit]) -> list[RunItem]:
    """An ordinary test runs in any case, so it is traced only to count, and to tell a flake from a break."""
    planned = {*patch.plan.tests, *(one.id for one in (*patch.plan.properties, *patch.plan.benchmarks))}
    items = [item for item in patch.collected.order if item.check in planned]
    if not trees.changes_code:
        places: list[Place] | None = None if _may_be_named(edits, trees.patch) else []
        return [
            structs.replace(one, traced=False)
            if one.kind == "test"
            else structs.replace(one, traced=True, probes=places)
            for one in items
        ]
    places = _places_to_probe(edits, patch)
    own_files = tuple(path.removeprefix(f"{trees.patch.project}/") for path in patch.changed_spec)
    return [
        structs.replace(one, traced=True, probes=None if one.kind != "test" or one.id.startswith(own_files) else places)
        for one in items
    ]


def _may_be_named(edits: list[Edit], tree: Checkout) -> bool:
    """Where no code names a changed document, it is enough to know what each check opens."""
    names = {posixpath.basename(edit.path).encode() for edit in edits if not edit.dependency}
    files = (tree.folder / path for path in tree.entries if names and path.endswith(".py"))
    texts = (file.read_bytes() for file in files if file.is_file())
    return any(name.endswith(b".py") for name in names) or any(name in text for text in texts for name in names)


def _places_to_probe(edits: list[Edit], patch: Side) -> list[Place] | None:
    """Where a patch only edits files of data, and functions that no import runs, a test's trace needs nothing else."""
    modules, places = set(patch.collected.modules), []
    for edit in (one for one in edits if one.path not in modules and not PROSE.fullmatch(one.path)):
        if edit.is_function and edit.aspects & {"header", "body"}:
            places += [(edit.path, unit.lines[0]) for unit in edit.new]
        elif any(unit.kind != "import" for unit in (*edit.old, *edit.new)):
            return None
    at_import = patch.collected.statements.values()
    runs_at_import = any(line in trace.functions.get(path, ()) for trace in at_import for path, line in places)
    return places if probes.ARE_NEEDED and not runs_at_import else None


def select(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    """A check is set aside only if it passed, is the same on both trees, and reaches no change."""
    patch.emit(events.Changes(changes=list(first.selection.changes())))
    for line in first.reaches.values():
        if line.ran or line.reached:
            patch.emit(line)
    if trees.settings.all:
        return
    old: dict[str, Planned] = {one.id: one for one in (*parent.plan.properties, *parent.plan.benchmarks)}
    for one in (*patch.plan.properties, *patch.plan.benchmarks):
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
