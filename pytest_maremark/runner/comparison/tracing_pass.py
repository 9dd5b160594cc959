"""The first pass runs every benchmark and property on the patch, and sets aside those that provably meet no change.

Tests that failed in the user's run are traced too, since only one that meets no change can be excused as a flake.
"""

import contextlib
import functools
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.events import Event
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.messages import Finished, RunItem
from pytest_maremark.session.entries import STARTED_A_PROCESS
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.reach.proof import Proof, Surroundings
from pytest_maremark.source.reach.tracing import Trace
from pytest_maremark.source.trees import roles
from pytest_maremark.source.trees.environment import THE_SAME_ON_BOTH_SIDES

from .coverage_of_changes import changes_for_every_test, changes_run_by_tests
from .patch_tests import PatchTests
from .trees import Side, Trees, configuration_of

_MOST_TRACED_FAILURES = 40
"""Any others are taken to meet every change."""
_LEAST_SECONDS_FOR_NEW_PROCESSES = 20
_SECONDS_FOR_EACH_CHECK = 0.25


class TracingPass:
    def __init__(self, trees: Trees, parent: Side, patch: Side, tests: PatchTests) -> None:
        self._trees, self._parent, self._patch, self._tests = trees, parent, patch, tests
        bumps = (bump for bump in trees.dependencies.bumps if bump.name not in THE_SAME_ON_BOTH_SIDES)
        self.edits = [*trees.edits, *(Edit(bump.id, "", dependency=bump) for bump in bumps)]
        self.proof = Proof(self.edits, trees.index, patch.collected.trace, _surroundings(trees, parent, patch))
        self.traces: dict[str, Trace] = defaultdict(Trace)
        """By check, what it ran and met."""
        self.lines: dict[str, list[Event]] = defaultdict(list)
        """By check, its lines, which are held back for the stage that judges it."""
        self.reaches: dict[str, events.Reach] = {}
        self.unaffected: set[str] = set()
        self._earlier: dict[str, Trace] = defaultdict(Trace)
        self._kinds: dict[str, events.CheckKind] = {}
        self._passed_in_the_users_run: set[str] = set()
        self._seconds_left = max(_LEAST_SECONDS_FOR_NEW_PROCESSES, _SECONDS_FOR_EACH_CHECK * len(patch.plan.checks))
        self._started_anew_at: float | None = None

    def run_every_check_once(self, collector: WorkerController | None) -> None:
        trees, tests, planned = self._trees, self._tests, {check.id for check in self._patch.plan.checks}
        items = [item for item in self._patch.collected.order if item.check in planned]
        is_any_read = any(met - {STARTED_A_PROCESS} for journal in tests.journals for met in journal.met.values())
        if (
            items
            and tests.sessions.is_watched
            and not (is_any_read or trees.settings.all)
            and self.is_far_from_any_code
        ):
            passed = self._same_on_both_trees & tests.passed
            self._passed_in_the_users_run = {check for check in passed if not tests.met_by(check)}
        # Those that met a change in the user's run come last, so that the others need no new process.
        items = [
            structs.replace(
                item, notes_calls=not self.is_far_from_any_code, state="met" * tests.met_a_change(item.check)
            )
            for item in sorted(items, key=lambda item: tests.met_a_change(item.check))
            if item.check not in self._passed_in_the_users_run
        ]
        if items:
            trees.request.progress.stage("tracing every benchmark and property once")
            self.run(
                [structs.replace(item, callers=self._callers) if item.kind == "benchmark" else item for item in items],
                collector,
            )

    def run(
        self, items: Sequence[RunItem], collector: WorkerController | None = None, *, may_fork: bool = True
    ) -> None:
        """Runs these items on the patch. What they meet counts for their checks, and their results stand."""
        done = 0

        def finished(item: RunItem, answer: Finished) -> None:
            nonlocal done
            self._note(item, answer)
            self.lines[item.check] += answer.events
            self._trees.request.progress.advance(done := done + 1, len(items))

        self._trees.run(
            self._trees.patch,
            items,
            traced=True,
            finished=finished,
            started=self._patch.emit,
            spoils=self._spoils_its_process,
            collector=collector,
            parallel=True,
            may_fork=may_fork,
        )

    def trace_failures(self) -> None:
        """No result of these runs counts."""
        failed = [test for test in self._tests.failed if test not in self._patch.checks]
        self._kinds |= dict.fromkeys(failed, "test")
        traceable = [test for test in failed if test not in self._tests.crashed_or_hung][:_MOST_TRACED_FAILURES]
        # Those that met a change in the user's run come last, so that they leave nothing in a cache for the others.
        waiting = sorted(traceable, key=self._tests.met_a_change)
        ends_at = system.seconds() + _LEAST_SECONDS_FOR_NEW_PROCESSES
        with contextlib.suppress(CannotRun):
            while waiting:
                in_doubt = self._trace_in_one_session(waiting)
                is_worth_more = len(in_doubt) < len(waiting) and system.seconds() < ends_at
                waiting = in_doubt if is_worth_more else []

    def _trace_in_one_session(self, tests: list[str]) -> list[str]:
        """Returns those that met no change themselves, but may have found in a cache what an earlier one met."""
        modules = sorted(set(map(module_of, tests)))
        repeat = Repeat(sequences=[tests], modules=modules, is_brief=True, traces=self._trees.changes)
        traces = self._tests.sessions.run(self._trees.patch, repeat).traces
        met_by_collection = self.proof.met_in(traces[0].earlier) if traces else set()
        in_doubt = []
        for traced in traces:
            self.traces[traced.test] = traced.trace
            self._earlier[traced.test] = traced.earlier
            follows_a_change = bool(self.proof.met_in(traced.earlier) - met_by_collection)
            if follows_a_change and not (self.proof.met_in(traced.trace) or self._tests.met_a_change(traced.test)):
                in_doubt.append(traced.test)
        return in_doubt

    def _note(self, item: RunItem, answer: Finished) -> None:
        self._kinds[item.check] = item.kind
        self.traces[item.check].add(answer.trace or self._without_a_trace)
        self._earlier[item.check].add(answer.earlier)

    @functools.cached_property
    def _without_a_trace(self) -> Trace:
        files = (edit.path for edit in self.edits if edit.is_file and not edit.path.endswith(".py"))
        return Trace(is_partial=True, met={path for path in files if path and not roles.is_document(path)})

    def _spoils_its_process(self, item: RunItem, answer: Finished) -> bool:
        """What met a change may have left it in a cache, where later checks would use it unseen.

        Those get a new process, for as long as that is quicker than judging them.
        """
        if self._started_anew_at is not None:
            self._seconds_left -= system.seconds() - self._started_anew_at
        is_news = answer.trace and self.proof.met_in(answer.trace) and not self.proof.met_in(answer.earlier)
        spoils = bool(is_news) and item.state != "met" and self._seconds_left > 0
        self._started_anew_at = system.seconds() if spoils else None
        return spoils

    @functools.cached_property
    def _callers(self) -> list[str]:
        """The names by which code may come to a change, on some later call."""
        if self.is_far_from_any_code or self._trees.settings.all or self.proof.met_in(self.proof.collection):
            return []
        names = {name for edit in self.edits for unit in edit.new for name in unit.known_as}
        names |= {
            posixpath.basename(edit.path).partition(".")[0]
            for edit in self.edits
            if edit.is_file and not edit.path.endswith(".py")
        }
        names |= {posixpath.basename(edit.path) for edit in self.edits}
        modules = {*self._patch.imported_files, *(edit.path for edit in self.edits if edit.new)}
        return sorted(
            self._trees.index.ways_to(names, (path for path in modules if not self._trees.layout.is_test_module(path)))
        )

    @functools.cached_property
    def is_far_from_any_code(self) -> bool:
        """Whether only files changed of which no imported module has the name, the folder or the ending.

        One run that does not open them then stands for all seeds and later calls.
        """
        paths = [edit.path for edit in self.edits if not edit.dependency]
        changes_code = self.proof.met_in(self.proof.collection) or any(path.endswith(".py") for path in paths)
        return not (changes_code or self.proof.is_named(paths))

    @functools.cached_property
    def _same_on_both_trees(self) -> set[str]:
        old = {check.id: check for check in self._parent.plan.checks}
        return {check.id for check in self._patch.plan.checks if old.get(check.id) == check}

    def _reach_of(self, check: str, also_ran: Sequence[str] = ()) -> events.Reach:
        module = self._trees.path_of(check)
        own = self.traces.get(check) or self._without_a_trace
        return self.proof.reach_of(check, module, self._kinds[check], own, self._earlier[check], also_ran)

    def may_be_unaffected(self, check: str) -> bool:
        """Whether it is the same on both trees, and has so far passed without meeting a change."""
        if self._trees.settings.all or check not in self._same_on_both_trees or check not in self._kinds:
            return False
        results = (
            line for line in self.lines[check] if isinstance(line, events.Property | events.Skip | events.Benchmark)
        )
        reach = self.reaches.get(check) or self._reach_of(check, sorted(self._tests.met_by(check)))
        return {getattr(line, "status", None) for line in results} == {"pass"} and not (reach.ran or reach.reached)

    def is_self_contained(self, check: str) -> bool:
        """Whether several copies of it can run in one tree at once. A user's own clock is often a shared device's."""
        if any(isinstance(line, events.Case) and line.timer for line in self.lines.get(check, ())):
            return False
        traces = self.proof.collection, self.traces.get(check) or self._without_a_trace
        return not any(trace.is_partial or trace.may_clash for trace in traces)

    def set_aside_the_unaffected(self) -> None:
        """Also writes the changes, and what each check meets of them."""
        trees, tests, patch = self._trees, self._tests, self._patch
        ran = changes_run_by_tests(trees, tests)
        self.reaches = {check: self._reach_of(check, ran.get(check, ())) for check in self._kinds}
        for test in (test for test in ran if test not in self._kinds and test not in patch.checks):
            self.reaches[test] = events.Reach(check=test, kind="test", ran=ran[test])
        seen = {change for changes in ran.values() for change in changes}
        patch.emit(
            events.Changes(changes=list(self.proof.changes(seen, changes_for_every_test(trees, tests, self.edits))))
        )
        for line in self.reaches.values():
            if line.ran or line.reached:
                patch.emit(line)
        self.unaffected = self._passed_in_the_users_run | set(filter(self.may_be_unaffected, self._kinds))
        for check in sorted(self.unaffected):
            for side in (self._parent, patch):
                side.emit(events.Unaffected(check=check))


def _surroundings(trees: Trees, parent: Side, patch: Side) -> Surroundings:
    before, after, differing = parent.collected, patch.collected, trees.parent.differing(trees.patch)
    configurations = {configuration_of(tree, trees.request.invocation) for tree in (trees.parent, trees.patch)}

    def is_unseen(path: str) -> bool:
        places = [tree.folder / path for tree in (trees.parent, trees.patch)]
        if not configurations.isdisjoint(places) and before.whole_configuration != after.whole_configuration:
            return True
        is_as_it_runs = trees.layout.is_spec(path) or str(places[1]) in after.imported.values()
        may_be_built = trees.builds_differ or not (is_as_it_runs or roles.is_document(path))
        return any(place.is_symlink() or place.is_dir() for place in places) or (
            bool(trees.settings.build) and may_be_built
        )

    imported = list(before.imported), list(after.imported)
    return Surroundings(
        trees.parent, trees.patch, trees.layout, imported, patch.imported_files, set(filter(is_unseen, differing))
    )
