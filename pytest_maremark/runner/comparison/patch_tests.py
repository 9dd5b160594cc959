"""What the patch's tests did: in the user's own run, and in the patch's copy where that has other code to run."""

import functools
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

from .dependencies import waiting_bumps
from .sessions import Sessions
from .trees import Side, Trees


@dataclass
class PatchTests:
    trees: Trees
    sessions: Sessions
    own: Journal | None
    in_copy: Journal | None = None
    on_parent: Journal | None = None
    """The session that listed the parent's tests, if one had to."""
    later: list[Journal] = field(default_factory=list)
    """Sessions in which a test failed that had passed in the user's run."""

    @property
    def journals(self) -> list[Journal]:
        return [journal for journal in (self.own, self.in_copy, *self.later) if journal]

    @property
    def lines(self) -> Iterator[Test]:
        return (line for journal in self.journals for line in journal.lines)

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(test for journal in self.journals for test in journal.failed))

    @property
    def passed(self) -> set[str]:
        return {line.id for line in self.lines} - {
            line.id for line in self.lines if line.status != "pass" or line.failure
        }

    @property
    def crashed_or_hung(self) -> set[str]:
        return {line.id for line in self.lines if events.ended_its_process(line.witness)}

    @property
    def started_processes(self) -> set[str]:
        return {test for journal in self.journals for test, met in journal.met.items() if STARTED_A_PROCESS in met}

    def met_by(self, test: str) -> set[str]:
        return {change for journal in self.journals for change in journal.met.get(test, ())}

    def met_a_change(self, test: str) -> bool:
        return bool(self.met_by(test) - {STARTED_A_PROCESS})

    def is_declared_skip(self, test: str) -> bool:
        return any(test in journal.declared_skips for journal in self.journals)

    @property
    def met_outside_tests(self) -> set[str]:
        met = {change for journal in self.journals for change in journal.met_while_collecting}
        closings = [closed for journal in self.journals for closed in journal.closings]
        return met.union(*(closed.met for closed in closings), *(closed.unseen for closed in closings))

    def sequence_of(self, test: str) -> list[str]:
        """All that ran in the process in which it failed."""
        journal = next(journal for journal in self.journals if test in journal.failed)
        return next(sequence for sequence in journal.sequences if test in sequence)

    @functools.cached_property
    def parent_collects_alike(self) -> bool:
        """Proof that the parent has the same tests with the same markers: nothing that differs ran, or was read."""
        trees, own = self.trees, self.own
        if not (own and self.sessions.is_watched and own.listed and own.closings) or own.errors:
            return False
        met = own.met_while_collecting.union(*(closed.unseen for closed in own.closings))
        imported = {change for closed in own.closings for change in closed.met}
        if met & {STARTED_A_PROCESS, RAN_ANOTHER_VERSION} or trees.dependencies.bumps:
            return False
        return all(self._cannot_bear_on_collection(edit, met, imported) for edit in trees.edits)

    def _cannot_bear_on_collection(self, edit: Edit, met: set[str], imported: set[str]) -> bool:
        trees = self.trees
        if edit.id in met or edit.path not in trees.parent.entries or edit.path not in trees.patch.entries:
            return False
        if edit.is_file:  # C code may read any other file unseen, and pytest read its configuration before we watched
            is_prose = is_document(edit.path) and not is_configuration(edit.path)
            return edit.path in self.trees.changes.functions or is_prose
        is_watched = edit.id in self.trees.changes.functions[edit.path].values()
        return (is_watched and is_only_the_body(edit)) or IMPORTED + edit.path not in imported

    def record(self, patch: Side) -> None:
        """The lines that were not written as they came."""
        own, copy = self.own, self.in_copy
        if copy and not own:
            for line in copy.lines:
                patch.emit(line)
        elif copy and own:
            passed = {line.id for line in own.lines if line.status == "pass" and not line.failure}
            listed = set(copy.planned) if copy.listed and not copy.errors else passed
            absent = [Test(id=test, status="skip", reason="it was not collected") for test in sorted(passed - listed)]
            for line in (*copy.lines, *absent):
                if line.id in passed and (line.failure or line.status != "pass"):
                    patch.emit(structs.replace(line, in_copy=True))
        for journal in self.journals:
            ended = {line.id for line in journal.lines}
            planned = journal.planned if own else patch.plan.tests
            if missing := [test for test in planned if test not in ended]:
                patch.emit(events.NotReached(tests=missing, reason=_why_it_stopped(journal)))
        if copy:
            known = {error.module for error in patch.collected.errors}
            for error in [copy.failed_start] if copy.failed_start else copy.errors.values():
                if error.module not in known:
                    patch.emit(error)


def _why_it_stopped(journal: Journal) -> str:
    if journal.errors:
        return "a module does not load"
    if journal.hang or journal.crashed_in_a_test:
        return "it hung" if journal.hang else "it crashed"
    return "it stopped at a failure, as -x has it do" if journal.failed else "it ended before its tests did"


def run_tests_in_the_copy(trees: Trees, patch: Side, tests: PatchTests) -> None:
    own = tests.own
    if not patch.plan.tests or (own and not _ran_other_code(trees, own)):
        return
    trees.request.progress.stage("running the tests in the patch's copy")
    repeat = Repeat(sequences=own.sequences if own else [patch.plan.tests])
    tests.in_copy = tests.sessions.run_all(trees.patch, repeat, watched=tests.sessions.is_watched)


def _ran_other_code(trees: Trees, own: Journal) -> bool:
    """Whether the user's run may have had another build or other dependencies than the patch asks for."""
    met = own.met_while_collecting.union(*own.met.values(), *(closed.met for closed in own.closings))
    not_installed = [bump for bump in trees.dependencies.bumps if bump.differs_from_the_environment]
    # A child process imports unseen. In the copy, its imports are logged.
    may_be_used = STARTED_A_PROCESS in met and any(bump in waiting_bumps(trees) for bump in not_installed)
    is_used = any(bump.is_private for bump in not_installed)
    return bool(own.sequences) and (is_used or may_be_used or trees.builds_differ or RAN_ANOTHER_VERSION in met)


def skipped_for_an_unknown_cause(tests: PatchTests) -> list[str]:
    """Those that may well run on the parent."""
    skipped = list(dict.fromkeys(line.id for line in tests.lines if line.status == "skip"))
    if tests.in_copy or not (tests.own and tests.parent_collects_alike):
        return skipped
    # Until a process has met a change, it does what it would do on the parent.
    outside = any(not change.startswith(IMPORTED) for change in tests.met_outside_tests)
    after_a_change: set[str] = set()
    for sequence in tests.own.sequences:
        start = next((place for place, test in enumerate(sequence) if outside or test in tests.own.met), len(sequence))
        after_a_change.update(sequence[start:])
    declared = {test for test in tests.own.declared_skips if test not in tests.own.met}
    return [test for test in skipped if test in after_a_change and test not in declared]
