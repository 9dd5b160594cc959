"""The stage that traces every benchmark and property once on the patch, and sets aside those that reach no change.

Tests that failed in the user's run are traced too, since only one that reaches no change can be excused as a flake.
"""

import contextlib
import functools
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import structs

from ..errors import CannotRun
from ..reach.changes import Edit
from ..reach.selection import Selection, Surroundings
from ..reach.spread import touches
from ..reach.tracing import Trace
from ..record import events
from ..record.events import Event, Planned
from ..session.entries import STARTED_A_PROCESS
from ..spec.layout import Layout
from ..trees.checkouts import Checkout
from ..trees.environment import THE_SAME_ON_BOTH_SIDES
from ..workers.controller import WorkerController
from ..workers.messages import Finished, RunItem
from .coverage_of_changes import changes_for_every_test, changes_run_by_tests
from .patch_tests import PatchTests
from .trees import Side, Trees, configuration_of

_MOST_TRACED_FAILURES = 40
"""Any others are taken to reach every change."""


@dataclass
class FirstPass:
    edits: list[Edit]
    around: Surroundings
    trees: Trees
    statements: dict[str, Trace] = field(default_factory=lambda: defaultdict(Trace))
    traces: dict[str, Trace] = field(default_factory=dict)
    """By check."""
    lines: dict[str, list[Event]] = field(default_factory=dict)
    """Of benchmarks and properties, held back for the stages that judge them."""
    passed_unaffected: set[str] = field(default_factory=set)
    """Checks for which the user's run was proof enough."""
    reaches: dict[str, events.Reach] = field(default_factory=dict)
    unaffected: set[str] = field(default_factory=set)

    @functools.cached_property
    def selection(self) -> Selection:
        """Once all traces are in."""
        paths = {path for trace in self.traces.values() for path in trace.functions}
        return Selection(self.edits, self.trees.names, self.statements, paths, self.around)

    def note(self, item: RunItem, answer: Finished) -> None:
        self.note_statements(answer.statements)
        self.traces[item.check] = answer.trace or Trace(unknown=True)

    def note_statements(self, statements: dict[str, Trace]) -> None:
        for place, trace in statements.items():
            self.statements[place].add(trace)

    def trace_failures(self, trees: Trees, patch: Side, tests: PatchTests) -> None:
        """No result of this counts."""
        untraced = patch.checks | tests.crashed_or_hung
        failed = [test for test in tests.failed if test not in untraced]
        items = [RunItem(id=test, kind="test", traced=True) for test in failed[:_MOST_TRACED_FAILURES]]
        with contextlib.suppress(CannotRun):
            trees.run_each(structs.replace(trees.assignment(trees.patch), traces="everything"), items, self.note)

    def is_self_contained(self, check: str) -> bool:
        """Whether several copies of it can run in one tree at once. A user's own clock is often a shared device's."""
        if any(isinstance(line, events.Case) and line.timer for line in self.lines.get(check, ())):
            return False
        return self._imports_are_self_contained and _is_self_contained(self.traces.get(check, Trace(unknown=True)))

    @functools.cached_property
    def _imports_are_self_contained(self) -> bool:
        return all(map(_is_self_contained, self.statements.values()))


def _is_self_contained(trace: Trace) -> bool:
    return not (trace.unknown or trace.may_clash)


def run_first_pass(
    trees: Trees, parent: Side, patch: Side, tests: PatchTests, collector: WorkerController | None
) -> FirstPass:
    bumps = (bump for bump in trees.dependencies.bumps if bump.name not in THE_SAME_ON_BOTH_SIDES)
    edits = [*trees.edits, *(Edit(bump.id, "", dependency=bump) for bump in bumps)]
    first = FirstPass(edits, _surroundings(trees, parent, patch), trees)
    first.note_statements(patch.collected.statements)
    planned = {one.id for one in (*patch.plan.properties, *patch.plan.benchmarks)}
    items = [item for item in patch.collected.order if item.check in planned]
    only_files_matter = bool(items) and not (trees.changes_code or _may_be_named(edits, trees.patch))
    if only_files_matter and tests.sessions.is_watched and not (trees.settings.all or _is_any_read(first, tests)):
        same = _same_on_both_trees(parent, patch) & tests.passed
        first.passed_unaffected = {check for check in same if not tests.met_by(check)}
    items = [
        structs.replace(item, traced=True, traces_calls=not only_files_matter)
        for item in items
        if item.check not in first.passed_unaffected
    ]

    def finished(item: RunItem, answer: Finished) -> None:
        first.note(item, answer)
        first.lines[item.check] = list(answer.events)
        trees.request.progress.advance(len(first.traces), len(items))

    if items:
        trees.request.progress.stage("tracing every benchmark and property once")
        trees.run_each(
            trees.tracing_assignment, items, finished, started=patch.emit, collector=collector, parallel=True
        )
    return first


def _may_be_named(edits: list[Edit], tree: Checkout) -> bool:
    """Where no code names a changed document, it is enough to know what each check opens."""
    names = {posixpath.basename(edit.path).encode() for edit in edits if not edit.dependency}
    files = (tree.folder / path for path in tree.entries if names and path.endswith(".py"))
    texts = (file.read_bytes() for file in files if file.is_file())
    return any(name.endswith(b".py") for name in names) or any(name in text for text in texts for name in names)


def _is_any_read(first: FirstPass, tests: PatchTests) -> bool:
    """At import, or by some test, which may have left it in a fixture for the next."""
    by_a_test = any(met - {STARTED_A_PROCESS} for journal in tests.journals for met in journal.met.values())
    traces = first.statements.values()
    return by_a_test or any(trace.unknown or touches(trace, edit.path) for trace in traces for edit in first.edits)


def _same_on_both_trees(parent: Side, patch: Side) -> set[str]:
    old: dict[str, Planned] = {one.id: one for one in (*parent.plan.properties, *parent.plan.benchmarks)}
    return {one.id for one in (*patch.plan.properties, *patch.plan.benchmarks) if old.get(one.id) == one}


def select(trees: Trees, parent: Side, patch: Side, tests: PatchTests, first: FirstPass) -> None:
    """A check is set aside only if it passed, is the same on both trees, and reaches no change."""
    selection, ran = first.selection, changes_run_by_tests(trees, tests)
    kinds: dict[str, events.CheckKind] = {test: "test" for test in tests.failed if test not in patch.checks}
    kinds |= {item.check: item.kind for item in patch.collected.order if item.check in first.traces}
    for check, kind in kinds.items():
        trace = first.traces.get(check) or Trace(unknown=True)
        first.reaches[check] = selection.reach_of(check, kind, trace, also_ran=ran.get(check, ()))
    for test in (test for test in ran if test not in kinds and test not in patch.checks):
        first.reaches[test] = events.Reach(check=test, kind="test", ran=ran[test])
    seen = {change for changes in ran.values() for change in changes}
    patch.emit(events.Changes(changes=list(selection.changes(seen, changes_for_every_test(trees, tests, first.edits)))))
    for line in first.reaches.values():
        if line.ran or line.reached:
            patch.emit(line)
    if not trees.settings.all:
        for check in sorted(_same_on_both_trees(parent, patch)):
            if check in first.passed_unaffected or _passed_and_reaches_nothing(first, check):
                first.unaffected.add(check)
                for side in (parent, patch):
                    side.emit(events.Unaffected(check=check))


def _passed_and_reaches_nothing(first: FirstPass, check: str) -> bool:
    kinds = events.Property | events.Skip | events.Benchmark
    statuses = [getattr(line, "status", None) for line in first.lines.get(check, ()) if isinstance(line, kinds)]
    return statuses == ["pass"] and not (first.reaches[check].ran or first.reaches[check].reached)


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
    )
