"""What the patch's tests did, in the user's run and in the patch's copy.

The user's run is what counts. The tests run again in the copy only if there is no such run, or if it may have had
another build or other dependencies than the patch asks for.

A watched session notes the changes that each test *reached*: the changed functions that it called and the changed
files that it read. Beside the ids of changes, these sets may hold marks, such as `STARTED_A_PROCESS`, or `IMPORTED`
followed by the path of a changed module.

The *user's run* is the session that runs their own command in their checkout. A *bump* is a dependency of which a tree
needs another version than the installed one (`dependencies.py`).
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from pytest_maremark.record import events
from pytest_maremark.record.events import Test
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.entries import RAN_ANOTHER_VERSION, STARTED_A_PROCESS
from pytest_maremark.session.job import Repeat
from pytest_maremark.session.watch import IMPORTED
from pytest_maremark.source.reach.changes import Edit, is_only_the_body
from pytest_maremark.source.trees.roles import is_configuration, is_document

from .installing import waiting_bumps
from .sessions import Sessions
from .side import Side
from .trees import Trees


@dataclass
class PatchTests:
    """The journals of the sessions that ran the patch's tests, and what they say when taken together."""

    trees: Trees
    sessions: Sessions
    users_journal: Journal | None
    """The user's run. There is none in a history, or with ordinary tests switched off."""
    in_copy: Journal | None = None
    """The session that ran the tests in the patch's copy, if one had to."""
    on_parent: Journal | None = None
    """The session that listed the parent's tests, if one had to."""
    later: list[Journal] = field(default_factory=list)
    """Sessions in which a test failed that had passed in the user's run."""

    # The results.

    @property
    def journals(self) -> list[Journal]:
        """The journals of all sessions that ran the patch."""
        return [journal for journal in (self.users_journal, self.in_copy, *self.later) if journal]

    @property
    def lines(self) -> Iterator[Test]:
        """The results of all those sessions, so a test may have several."""
        return itertools.chain.from_iterable(journal.lines for journal in self.journals)

    @property
    def failed(self) -> list[str]:
        """The tests that failed at least once, in the order of their first failures."""
        return list(dict.fromkeys(line.id for line in self.lines if line.failure))

    @property
    def passed(self) -> set[str]:
        """The tests that passed every time, and never needed a retry."""
        ended = {line.id for line in self.lines}
        not_always_passed = {line.id for line in self.lines if not _passed_at_once(line)}
        return ended - not_always_passed

    @property
    def crashed_or_hung(self) -> set[str]:
        return {line.id for line in self.lines if events.ended_its_process(line.witness)}

    def is_declared_skip(self, test: str) -> bool:
        """Says whether a marker skipped the test, or allows it to fail."""
        return any(test in journal.declared_skips for journal in self.journals)

    def sequence_of(self, test: str) -> list[str]:
        """For a test that failed, returns all tests that ran in the process in which it did, in their order."""
        journal = next(journal for journal in self.journals if test in journal.failed)
        return next(sequence for sequence in journal.sequences if test in sequence)

    # The changes that the tests reached.

    def changes_reached_by(self, test: str) -> set[str]:
        """Returns the changes that a test reached in any session, and its marks."""
        reached: set[str] = set()
        for journal in self.journals:
            reached.update(journal.reached_changes_by_test.get(test, ()))
        return reached

    def has_reached_any_change(self, test: str) -> bool:
        """Says whether a test was seen to reach a change. Starting a process is not enough for that."""
        return bool(self.changes_reached_by(test) - {STARTED_A_PROCESS})

    @property
    def changes_reached_outside_tests(self) -> set[str]:
        """The changes that were reached outside any test, and the changed functions whose calls could not be noted."""
        reached: set[str] = set()
        for journal in self.journals:
            reached.update(journal.reached_while_collecting)
            for closed in journal.closings:
                reached.update(closed.reached_changes, closed.unseen)
        return reached

    @functools.cached_property
    def parent_collects_alike(self) -> bool:
        """Whether the parent is proven to have the same tests, with the same markers.

        It is if nothing that differs ran, or was read, while the user's run collected.
        """
        users_run = self.users_journal
        if not (users_run and self.sessions.is_watched):
            return False
        if not (users_run.listed and users_run.closings) or users_run.errors:
            return False
        reached_by_collection = set(users_run.reached_while_collecting)
        reached_outside_tests: set[str] = set()
        for closed in users_run.closings:
            reached_by_collection.update(closed.unseen)
            reached_outside_tests.update(closed.reached_changes)
        ran_unwatched_code = bool(reached_by_collection & {STARTED_A_PROCESS, RAN_ANOTHER_VERSION})
        if ran_unwatched_code or self.trees.dependencies.bumps:
            return False
        return all(
            self._cannot_affect_collection(edit, reached_by_collection, reached_outside_tests)
            for edit in self.trees.edits
        )

    def _cannot_affect_collection(
        self, edit: Edit, reached_by_collection: set[str], reached_outside_tests: set[str]
    ) -> bool:
        trees = self.trees
        is_in_both_trees = edit.path in trees.parent.entries and edit.path in trees.patch.entries
        if edit.id in reached_by_collection or not is_in_both_trees:
            return False
        if edit.is_file:
            # A module is judged by the edits inside it. Of other files only prose is safe: C code may read any file
            # unseen, and pytest read its configuration before the watching began.
            is_a_module = edit.path in trees.changes.functions
            is_prose = is_document(edit.path) and not is_configuration(edit.path)
            return is_a_module or is_prose
        is_watched = edit.id in trees.changes.functions[edit.path].values()
        if is_watched and is_only_the_body(edit):  # a call would have been noted
            return True
        was_imported = IMPORTED + edit.path in reached_outside_tests
        return not was_imported

    # The record.

    def record(self, patch: Side) -> None:
        """Writes the lines about the tests that the patch's record lacks. Those of the user's run are there already."""
        if self.in_copy and self.users_journal:
            patch.emit_all(_contradictions(self.users_journal, self.in_copy))
        elif self.in_copy:
            patch.emit_all(self.in_copy.lines)

        for journal in self.journals:
            ended = {line.id for line in journal.lines}
            planned = journal.planned if self.users_journal else patch.plan.tests
            not_reached = [test for test in planned if test not in ended]
            if not_reached:
                patch.emit(events.NotReached(tests=not_reached, reason=_why_it_stopped(journal)))

        if self.in_copy:
            recorded_modules = {error.module for error in patch.collected.errors}
            for error in self.in_copy.collection_errors:
                if error.module not in recorded_modules:
                    patch.emit(error)


def _passed_at_once(line: Test) -> bool:
    """Says whether this is a plain pass. A test that passed on a retry has the failure of its first attempt."""
    return line.status == "pass" and not line.failure


def _contradictions(users_run: Journal, in_copy: Journal) -> list[Test]:
    """Returns a line for each test that did worse in the copy than in the user's run.

    That includes one which was skipped for want of a new dependency, and fails once it has it.
    """
    passed = {line.id for line in users_run.lines if _passed_at_once(line)}
    failed = {line.id for line in users_run.lines if line.failure}
    results = list(in_copy.lines)
    if in_copy.listed and not in_copy.errors:
        for test in sorted(passed - set(in_copy.planned)):
            results.append(Test(id=test, status="skip", reason="it was not collected"))
    contradicting = []
    for line in results:
        no_longer_passes = line.id in passed and not _passed_at_once(line)
        fails_only_here = line.failure and line.id not in failed
        if no_longer_passes or fails_only_here:
            contradicting.append(structs.replace(line, in_copy=True))
    return contradicting


def _why_it_stopped(journal: Journal) -> str:
    """Returns the reason why a session did not get to all its tests."""
    if journal.errors:
        return "a module does not load"
    if journal.hang:
        return "it hung"
    if journal.crashed_in_a_test:
        return "it crashed"
    if journal.failed:
        return "it stopped at a failure, as -x has it do"
    return "it ended before its tests did"


def run_tests_in_the_copy(trees: Trees, patch: Side, tests: PatchTests) -> None:
    """Runs the patch's tests in its copy, unless the user's run has run them on the same code."""
    users_run = tests.users_journal
    if not patch.plan.tests:
        return
    if users_run and not _may_have_run_other_code(trees, users_run):
        return
    trees.request.progress.stage("running the tests in the patch's copy")
    sequences = users_run.sequences if users_run else [patch.plan.tests]
    tests.in_copy = tests.sessions.run_all(trees.patch, Repeat(sequences=sequences), watched=tests.sessions.is_watched)


def _may_have_run_other_code(trees: Trees, users_run: Journal) -> bool:
    """Says whether the user's run may have had another build or other dependencies than the patch asks for."""
    if not users_run.sequences:
        return False
    reached = set(users_run.reached_while_collecting)
    for reached_by_a_test in users_run.reached_changes_by_test.values():
        reached.update(reached_by_a_test)
    for closed in users_run.closings:
        reached.update(closed.reached_changes)
    if trees.builds_differ or RAN_ANOTHER_VERSION in reached:
        return True

    not_installed = [bump for bump in trees.dependencies.bumps if bump.differs_from_the_environment]
    if any(bump.is_private for bump in not_installed):  # a bump is made private once something imports it
        return True
    # A child process of the user's run imports unseen. In the copy, its imports are logged.
    return STARTED_A_PROCESS in reached and any(bump in waiting_bumps(trees) for bump in not_installed)


def skipped_for_an_unknown_cause(tests: PatchTests) -> list[str]:
    """Returns the tests that the patch skipped and that may well run on the parent."""
    skipped = list(dict.fromkeys(line.id for line in tests.lines if line.status == "skip"))
    users_run = tests.users_journal
    if tests.in_copy or not (users_run and tests.parent_collects_alike):
        return skipped
    # Until a process has reached a change, it does what it would do on the parent.
    after_a_change = _tests_from_the_first_change_on(users_run, tests.changes_reached_outside_tests)
    skipped_by_the_same_marker = {
        test for test in users_run.declared_skips if test not in users_run.reached_changes_by_test
    }
    return [test for test in skipped if test in after_a_change and test not in skipped_by_the_same_marker]


def _tests_from_the_first_change_on(journal: Journal, reached_outside_tests: set[str]) -> set[str]:
    """Returns the tests that reached a change, or ran in a process that may have reached one before them."""
    ran_a_change_outside_tests = any(not change.startswith(IMPORTED) for change in reached_outside_tests)
    tests = set()
    for sequence in journal.sequences:
        has_reached_a_change = ran_a_change_outside_tests
        for test in sequence:
            if test in journal.reached_changes_by_test:
                has_reached_a_change = True
            if has_reached_a_change:
                tests.add(test)
    return tests
