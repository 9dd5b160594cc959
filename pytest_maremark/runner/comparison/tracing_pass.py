"""The tracing pass runs each benchmark and property on the patch, and sets aside those that provably reach no change.

Both trees do the same until a process first reaches something that differs. So a check that passes on the patch and
reaches nothing need not run on the parent, nor be timed. `source/reach/proof.py` decides that from the traces.

A check that reaches a change may leave its effects in a cache, where a later check would use them unseen. Each trace
therefore comes with one of all that its process did earlier, which counts against the check too. To keep that from
condemning every later check, those that are known to reach a change run last, and any other that does ends its process.

Tests that failed in the user's run are traced too, since only one that reaches no change can be excused as a flake.

A *trace* holds what a process ran and read in some span of time (`source/reach/tracing.py`). A check's *reach* lists
the changes that it ran or read, and the others that may affect it.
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
from pytest_maremark.source.reach.proof import Proof
from pytest_maremark.source.reach.tracing import Trace
from pytest_maremark.source.trees import roles
from pytest_maremark.source.trees.environment import THE_SAME_ON_BOTH_SIDES

from .coverage_of_changes import changes_for_every_test, changes_run_by_tests
from .patch_tests import PatchTests
from .side import Side
from .surroundings import surroundings_of
from .trees import Trees

_MAX_TRACED_FAILURES = 40
"""How many failed tests are traced, which bounds the time for that. Any others are taken to reach every change."""
_MIN_NEW_PROCESSES_S = 20
"""The time that may always go to new processes, so that checks can be traced away from what others have left."""
_NEW_PROCESSES_S_PER_CHECK = 0.25
"""A large suite gets this much time for each of its checks instead, since it has more to gain."""

_KNOWN_TO_REACH_A_CHANGE = "reached"
"""The `RunItem.state` of the checks that reached a change in the user's run. They can all share a process."""


class TracingPass:
    """Gathers the traces of one comparison, and says from them which changes each check reaches."""

    def __init__(self, trees: Trees, parent: Side, patch: Side, tests: PatchTests) -> None:
        self._trees = trees
        self._parent = parent
        self._patch = patch
        self._tests = tests
        self.edits = list(trees.edits)
        """The edits of the trees, and one for each changed dependency pin."""
        for bump in trees.dependencies.bumps:
            if bump.name not in THE_SAME_ON_BOTH_SIDES:
                self.edits.append(Edit(bump.id, "", dependency=bump))
        self.proof = Proof(self.edits, trees.index, patch.collected.trace, surroundings_of(trees, parent, patch))

        self.traces: dict[str, Trace] = defaultdict(Trace)
        """For each check, what it ran and read."""
        self.lines: dict[str, list[Event]] = defaultdict(list)
        """For each check, its lines. They are held back for the stage that judges it."""
        self.reaches: dict[str, events.Reach] = {}
        """For each check, the changes that it reaches. `set_aside_the_unaffected` fills this and `unaffected`."""
        self.unaffected: set[str] = set()

        self._earlier_traces: dict[str, Trace] = defaultdict(Trace)
        """For each check, what its process had run and read before it."""
        self._kinds: dict[str, events.CheckKind] = {}
        """The kind of each check that has run here, or that failed in the user's run."""
        self._cleared_by_the_users_run: set[str] = set()
        self._seconds_for_new_processes = max(_MIN_NEW_PROCESSES_S, _NEW_PROCESSES_S_PER_CHECK * len(patch.plan.checks))
        self._new_process_wanted_at: float | None = None

    # Tracing benchmarks and properties.

    def run_every_check_once(self, collector: WorkerController | None) -> None:
        """Traces each benchmark, and the first seed of each property, unless the user's run has settled the matter."""
        planned = {check.id for check in self._patch.plan.checks}
        items = [item for item in self._patch.collected.order if item.check in planned]
        if not items:
            return
        self._cleared_by_the_users_run = self._find_checks_cleared_by_the_users_run()
        items = [item for item in items if item.check not in self._cleared_by_the_users_run]
        if not items:
            return
        # Those that reached a change in the user's run come last, so that the others need no new process.
        items.sort(key=lambda item: self._tests.has_reached_any_change(item.check))
        self._trees.request.progress.stage("tracing every benchmark and property once")
        self.run([self._prepared_for_tracing(item) for item in items], collector)

    def _find_checks_cleared_by_the_users_run(self) -> set[str]:
        """Returns the checks that need no tracing, as the patch is far from any code and no test read any of it."""
        tests = self._tests
        if not tests.sessions.is_watched or self._trees.settings.all or self._any_test_reached_a_change():
            return set()
        if not self.is_far_from_any_code:
            return set()
        passed = self._same_on_both_trees & tests.passed
        return {check for check in passed if not tests.changes_reached_by(check)}

    def _any_test_reached_a_change(self) -> bool:
        for journal in self._tests.journals:
            for reached in journal.reached_changes_by_test.values():
                if reached - {STARTED_A_PROCESS}:
                    return True
        return False

    def _prepared_for_tracing(self, item: RunItem) -> RunItem:
        state = _KNOWN_TO_REACH_A_CHANGE if self._tests.has_reached_any_change(item.check) else ""
        prepared = structs.replace(item, notes_calls=not self.is_far_from_any_code, state=state)
        if item.kind == "benchmark":
            prepared.callers = self._names_that_lead_to_a_change
        return prepared

    def run(
        self, items: Sequence[RunItem], collector: WorkerController | None = None, *, may_fork: bool = True
    ) -> None:
        """Traces these items on the patch. What they reach counts for their checks, and their results stand."""
        done = 0

        def take_answer(item: RunItem, answer: Finished) -> None:
            nonlocal done
            self._kinds[item.check] = item.kind
            self.traces[item.check].add(answer.trace or self._worst_case_trace)
            self._earlier_traces[item.check].add(answer.earlier)
            self.lines[item.check] += answer.events
            done += 1
            self._trees.request.progress.advance(done, len(items))

        self._trees.run(
            self._trees.patch,
            items,
            traced=True,
            finished=take_answer,
            started=self._patch.emit,
            spoils=self._spoils_its_process,
            collector=collector,
            parallel=True,
            may_fork=may_fork,
        )

    def _spoils_its_process(self, item: RunItem, answer: Finished) -> bool:
        """Says whether the next items get a new process, because this item was the first in its own to reach a change.

        They do for as long as that is quicker than judging them. A new process is charged with all the time until its
        first item has ended.
        """
        if self._new_process_wanted_at is not None:
            self._seconds_for_new_processes -= system.seconds() - self._new_process_wanted_at
        reached_a_change = answer.trace is not None and bool(self.proof.changes_reached_in(answer.trace))
        was_the_first = reached_a_change and not self.proof.changes_reached_in(answer.earlier)
        spoils = was_the_first and item.state != _KNOWN_TO_REACH_A_CHANGE and self._seconds_for_new_processes > 0
        self._new_process_wanted_at = system.seconds() if spoils else None
        return spoils

    @functools.cached_property
    def _names_that_lead_to_a_change(self) -> list[str]:
        """The names through which a benchmark may reach a change on a later call, even if its first one does not."""
        if (
            self.is_far_from_any_code
            or self._trees.settings.all
            or self.proof.changes_reached_in(self.proof.collection)
        ):
            return []
        changed_names: set[str] = set()
        modules = set(self._patch.imported_files)
        for edit in self.edits:
            for unit in edit.new:
                changed_names.update(unit.known_as)
            file_name = posixpath.basename(edit.path)
            changed_names.add(file_name)
            if edit.is_file and not edit.path.endswith(".py"):
                changed_names.add(file_name.partition(".")[0])
            if edit.new:
                modules.add(edit.path)
        modules_to_search = [path for path in modules if not self._trees.layout.is_test_module(path)]
        return sorted(self._trees.index.ways_to(changed_names, modules_to_search))

    # Tracing the ordinary tests that failed.

    def trace_failures(self) -> None:
        """Runs the failed ordinary tests again, only for their traces. No result of these runs counts."""
        failed = [test for test in self._tests.failed if test not in self._patch.checks]
        for test in failed:
            self._kinds[test] = "test"
        crashed_or_hung = self._tests.crashed_or_hung
        traceable = [test for test in failed if test not in crashed_or_hung]
        # Those that reached a change in the user's run come last, so that they leave nothing in a cache for the others.
        waiting = sorted(traceable[:_MAX_TRACED_FAILURES], key=self._tests.has_reached_any_change)
        ends_at = system.seconds() + _MIN_NEW_PROCESSES_S
        with contextlib.suppress(CannotRun):
            while waiting:
                in_doubt = self._trace_in_one_session(waiting)
                has_settled_any = len(in_doubt) < len(waiting)
                if not has_settled_any or system.seconds() >= ends_at:
                    break
                waiting = in_doubt

    def _trace_in_one_session(self, tests: list[str]) -> list[str]:
        """Traces these tests, and returns those that another session might clear.

        They reached no change themselves, but may have found in a cache what an earlier test left there.
        """
        modules = sorted({module_of(test) for test in tests})
        repeat = Repeat(sequences=[tests], modules=modules, is_brief=True, traces=self._trees.changes)
        traced_tests = self._tests.sessions.run(self._trees.patch, repeat).traces
        if not traced_tests:
            return []
        reached_by_collection = self.proof.changes_reached_in(traced_tests[0].earlier)
        in_doubt = []
        for traced in traced_tests:
            self.traces[traced.test] = traced.trace
            self._earlier_traces[traced.test] = traced.earlier
            reached_by_earlier_tests = self.proof.changes_reached_in(traced.earlier) - reached_by_collection
            if not reached_by_earlier_tests:
                continue
            reaches_a_change_itself = self.proof.changes_reached_in(traced.trace) or self._tests.has_reached_any_change(
                traced.test
            )
            if not reaches_a_change_itself:
                in_doubt.append(traced.test)
        return in_doubt

    # What the traces show.

    @functools.cached_property
    def is_far_from_any_code(self) -> bool:
        """Whether no module changed, and no imported module has the name, the folder or the ending of a changed file.

        One run that does not open those files then stands for all seeds and later calls.
        """
        paths = [edit.path for edit in self.edits if not edit.dependency]
        if self.proof.changes_reached_in(self.proof.collection) or any(path.endswith(".py") for path in paths):
            return False
        return not self.proof.is_named(paths)

    def may_be_unaffected(self, check: str) -> bool:
        """Says whether a check is the same on both trees, and has so far passed without reaching a change."""
        if self._trees.settings.all or check not in self._same_on_both_trees or check not in self._kinds:
            return False
        reach = self.reaches.get(check) or self._reach_of(check, sorted(self._tests.changes_reached_by(check)))
        return _has_only_passes(self.lines[check]) and not (reach.ran or reach.reached)

    def is_self_contained(self, check: str) -> bool:
        """Says whether several copies of a check can run in one tree at once."""
        has_its_own_timer = any(isinstance(line, events.Case) and line.timer for line in self.lines.get(check, ()))
        if has_its_own_timer:  # a user's own clock is often a shared device's
            return False
        traces = (self.proof.collection, self._trace_of(check))
        return not any(trace.is_partial or trace.may_clash for trace in traces)

    def set_aside_the_unaffected(self) -> None:
        """Decides which checks are unaffected, and records that, with the changes and what each check reaches."""
        changes_by_test = changes_run_by_tests(self._trees, self._tests)
        self.reaches = self._all_reaches(changes_by_test)
        self._record_changes(changes_by_test)
        for reach in self.reaches.values():
            if reach.ran or reach.reached:
                self._patch.emit(reach)
        cleared_by_tracing = {check for check in self._kinds if self.may_be_unaffected(check)}
        self.unaffected = self._cleared_by_the_users_run | cleared_by_tracing
        for check in sorted(self.unaffected):
            for side in (self._parent, self._patch):
                side.emit(events.Unaffected(check=check))

    def _all_reaches(self, changes_by_test: dict[str, list[str]]) -> dict[str, events.Reach]:
        """Returns the reach of each traced check, and of each other ordinary test that ran a change."""
        reaches = {check: self._reach_of(check, changes_by_test.get(check, ())) for check in self._kinds}
        for test, changes in changes_by_test.items():
            if test not in self._kinds and test not in self._patch.checks:
                reaches[test] = events.Reach(check=test, kind="test", ran=changes)
        return reaches

    def _record_changes(self, changes_by_test: dict[str, list[str]]) -> None:
        """Writes the list of changes. The proof knows it only once it has been asked for every check's reach."""
        run_by_some_test: set[str] = set()
        for changes in changes_by_test.values():
            run_by_some_test.update(changes)
        for_every_test = changes_for_every_test(self._trees, self._tests, self.edits)
        self._patch.emit(events.Changes(changes=list(self.proof.changes(run_by_some_test, for_every_test))))

    def _reach_of(self, check: str, also_ran: Sequence[str]) -> events.Reach:
        """Asks the proof what a check reaches. `also_ran` are the changes that it ran in the user's run."""
        module = self._trees.path_of(check)
        trace = self._trace_of(check)
        return self.proof.reach_of(check, module, self._kinds[check], trace, self._earlier_traces[check], also_ran)

    def _trace_of(self, check: str) -> Trace:
        return self.traces.get(check) or self._worst_case_trace

    @functools.cached_property
    def _worst_case_trace(self) -> Trace:
        """Stands in for a missing trace: code ran unseen, and every changed file but modules and documents was read."""
        files = [edit.path for edit in self.edits if edit.is_file and not edit.path.endswith(".py")]
        return Trace(is_partial=True, touched_changes={path for path in files if path and not roles.is_document(path)})

    @functools.cached_property
    def _same_on_both_trees(self) -> set[str]:
        """The benchmarks and properties whose plans, with the hashes of their specs, are equal on both trees."""
        parents_checks = {check.id: check for check in self._parent.plan.checks}
        return {check.id for check in self._patch.plan.checks if parents_checks.get(check.id) == check}


def _has_only_passes(lines: Sequence[Event]) -> bool:
    """Says whether a check's lines hold at least one result, and every result is a pass. A skip has no status."""
    results = [line for line in lines if isinstance(line, events.Property | events.Skip | events.Benchmark)]
    statuses = {getattr(result, "status", None) for result in results}
    return statuses == {"pass"}
