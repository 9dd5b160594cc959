"""What a session did, read from the journals of its processes while it runs.

Each process of a session appends the entries of `session/entries.py` to a file of its own. A `Journal` merges them
all. The watchdog calls `read` again and again, notes here if the session hangs, and calls `finish` once it has ended.
Only then is it known whether a test that began and never ended is a crash, a hang or an interruption.

A *line* is an event for the record. A failure's *witness* is the key that tells it from other failures
(`runner/items/witness.py`), and its *account* is its traceback and output.
"""

import os
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from pytest_maremark import system
from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.events import Event, Failure, Test
from pytest_maremark.session import entries, faults
from pytest_maremark.session.entries import Began, Closed, Ended, Failed, Listed, LoadFailed, Opened, WorkerDied
from pytest_maremark.source.reach.tracing import TRACES_FILE, TracedTest

# These are exit codes of pytest, which this module must not import.
_TESTS_FAILED = 1
_INTERRUPTED = 2  # also after an error in collection
USAGE_ERROR = 4
NO_TESTS_COLLECTED = 5

_PYTESTS_START = events.WHOLE_TREE[0]
"""It stands in place of a module, in the error of a pytest that did not start."""


@dataclass
class Process:
    """What is known so far of one process of a session."""

    pid: int
    bytes_read: int = 0
    """How much of its journal has been read."""
    worker: str = ""
    """Its name in pytest-xdist, or "" for the main process."""
    ended_tests: list[str] = field(default_factory=list)
    """The tests that it has run, in their order."""
    running_test: str | None = None
    test_began: float = 0
    """The time at which the start of that test was read."""
    is_announced: bool = False
    """A `Started` event has been emitted for the running test."""
    last_heard: float = 0
    """The time at which its latest entry was read."""
    closed: Closed | None = None
    """Its last entry, if it got so far."""


@dataclass
class Journal:
    """What all processes of one session have reported, and how the session ended."""

    folder: Path
    replay: Callable[[str], Failure]
    """Returns, for a test, a new `Failure` that holds only the command to run it again."""
    emit: Callable[[Event], None] = lambda event: None
    """Receives the events about tests as they are read."""
    on_opened: Callable[[Opened], None] = lambda entry: None
    """Receives the first entry of the main process."""

    processes: dict[str, Process] = field(default_factory=dict)
    """The processes, by the names of their journals' files."""
    opened: Opened | None = None
    listed: Listed | None = None
    """The first list of tests that any process gave."""
    errors: dict[str, events.CollectionError] = field(default_factory=dict)
    """The errors of the modules that did not load, by module."""
    reached_while_collecting: set[str] = field(default_factory=set)
    """The changes that were run or read before the first test."""

    lines: list[Test] = field(default_factory=list)
    """The results of the tests, as lines of the record."""
    reached_changes_by_test: dict[str, set[str]] = field(default_factory=dict)
    """For each test that ran or read any changes, their ids. The marks of `session/entries.py` may be among them."""
    seconds: dict[str, float] = field(default_factory=dict)
    """For each test, its time without its fixtures."""
    longest_test_seconds: float = 0
    """The time of the slowest test with its fixtures, as the watchdog would count it."""
    sent: dict[str, list[Any]] = field(default_factory=dict)
    """For each test, a summary of its queries, requests and commands, as in `Ended.sent`."""
    hits: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each test, how often it came to each changed function and line, as in `Ended.hits`."""
    declared_skips: set[str] = field(default_factory=set)
    """The tests that a marker skipped, or allows to fail."""
    traces: list[TracedTest] = field(default_factory=list)
    """The traces of the tests, if the session was asked for them."""

    last_heard: float = field(default_factory=system.seconds)
    """The time at which the latest entry of any process was read."""
    exit_code: int = 0
    hang: str = ""
    """Why the watchdog ended the session, if it did."""
    hung_test: str | None = None
    """The test that the watchdog blames for that."""
    was_signalled: bool = False
    """The session was interrupted from outside, as by Ctrl-C."""
    crashed_in_a_test: bool = False
    dead_workers: list[str] = field(default_factory=list)
    """The names of the workers that pytest-xdist has lost."""
    fault: str = ""
    """Where our own code failed in the session. The rest of the journal may then have gaps."""

    # Reading the files.

    def read(self) -> None:
        """Takes in whatever the processes have written since the last call."""
        for file in sorted(os.scandir(self.folder), key=lambda file: file.name):
            if file.name.endswith(entries.SUFFIX):
                pid = int(file.name.removesuffix(entries.SUFFIX))
                process = self.processes.setdefault(file.name, Process(pid))
                self._read_new_entries(file.path, process)
            elif file.name.endswith(faults.SUFFIX):
                self.fault = Path(file.path).read_text("utf-8", "replace") or "there was no room to say where"

    def read_traces(self) -> None:
        """Fills `traces` with what each test ran and read, if the session wrote that down."""
        file = self.folder / TRACES_FILE
        content = file.read_bytes() if file.exists() else b""
        self.traces = [msgspec.json.decode(line, type=TracedTest) for line in _complete_lines(content)]

    def _read_new_entries(self, path: str, process: Process) -> None:
        with open(path, "rb") as stream:
            stream.seek(process.bytes_read)
            lines = _complete_lines(stream.read())
        if lines:
            self.last_heard = process.last_heard = system.seconds()
        for line in lines:
            process.bytes_read += len(line) + len(b"\n")
            self._take_entry(entries.read_entry(line), process)
        if process.running_test and not process.is_announced:
            # If the run is killed, its record then names the test that was running.
            process.is_announced = True
            self.emit(events.Started(item=process.running_test))

    def _take_entry(self, entry: entries.Entry, process: Process) -> None:
        match entry:
            case Began(test):
                process.running_test = test
                process.test_began = process.last_heard
                process.is_announced = False
            case Ended():
                self._end_test(entry, process)
            case Opened():
                process.worker = entry.worker
                if not entry.worker:
                    self.opened = entry
                    self.on_opened(entry)
            case Listed():
                self.listed = _with_the_plan_of(self.listed, entry) if self.listed else entry
                self.reached_while_collecting.update(entry.reached_changes)
            case LoadFailed(module, cause, account):
                name = module or _PYTESTS_START
                self.errors[name] = events.CollectionError(module=name, message=cause, account=account)
            case WorkerDied(worker):
                self.dead_workers.append(worker)
            case Closed():
                process.closed = entry

    def _end_test(self, entry: Ended, process: Process) -> None:
        if entry.test == self.hung_test:
            # The test reports the watchdog's interruption, but what went wrong is that it hung.
            account = entry.failure.account if entry.failure else ""
            timeout = Failed(witnesses=["Timeout"], where="", message=self.hang, account=account)
            entry = entry._replace(status="fail", failure=timeout)
        elif entry.failure and entry.failure.witnesses[-1:] == ["KeyboardInterrupt"]:
            self.was_signalled = True
            return
        process.running_test = None
        process.ended_tests.append(entry.test)
        if entry.reached_changes:
            self.reached_changes_by_test.setdefault(entry.test, set()).update(entry.reached_changes)
        self.seconds[entry.test] = entry.seconds
        seconds_with_fixtures = max(entry.seconds, process.last_heard - process.test_began)
        self.longest_test_seconds = max(self.longest_test_seconds, seconds_with_fixtures)
        if entry.sent:
            self.sent[entry.test] = entry.sent
        if entry.hits:
            self.hits[entry.test] = entry.hits
        if entry.is_declared:
            self.declared_skips.add(entry.test)
        line = self._line_for(entry)
        self.lines.append(line)
        self.emit(line)

    def _line_for(self, entry: Ended) -> Test:
        """Returns a test's result as a line of the record."""
        if entry.failure is None:
            return Test(id=entry.test, status=entry.status, reason=entry.reason)  # type: ignore[arg-type]
        failure = self.replay(entry.test)
        failure.where = entry.failure.where
        failure.message = entry.failure.message
        failure.account = entry.failure.account
        witness, *other_witnesses = entry.failure.witnesses
        failure.other_witnesses = other_witnesses
        return Test(id=entry.test, status=entry.status, witness=witness, failure=failure)  # type: ignore[arg-type]

    # After the session has ended.

    def finish(self, exit_code: int) -> None:
        """Reads the last entries, and fails each test that took its process with it."""
        self.exit_code = exit_code
        self.read()
        # After a hang, the interruption was the watchdog's.
        if not self.hang and any(closed.was_interrupted for closed in self.closings):
            self.was_signalled = True
        if self.fault:  # a test may have ended without our writing that down
            return
        for process in self.processes.values():
            if process.running_test and self._blames_the_running_test(process):
                cause = "a dead worker" if process.worker else system.describe_exit(exit_code)
                self.crashed_in_a_test = True
                message = f"its process ended with {cause}"
                crash = Failed(witnesses=[f"Crash#{cause}"], where="", message=message, account="")
                self._end_test(Ended(process.running_test, "fail", [], failure=crash), process)

    def _blames_the_running_test(self, process: Process) -> bool:
        """Says whether a test that never ended is the reason why its process ended."""
        if self.was_signalled:
            return False
        if process.running_test == self.hung_test:
            return True
        was_stopped_for_another_hang = bool(self.hang) and self.is_alive(process)
        return not was_stopped_for_another_hang

    def require_no_fault(self) -> None:
        """Raises CannotRun if our own code failed in the session."""
        if self.fault:
            raise CannotRun(
                f"maremark itself failed while it watched the tests, which says nothing about the code: {self.fault}"
            )

    def discount_failures(self, reason: str) -> None:
        """Turns each failed test into a skip, and gives each error of a module this reason in place of its own.

        In a confined session that was refused something, any failure may be due to that.
        """
        lines = []
        for line in self.lines:
            if line.failure:
                lines.append(Test(id=line.id, status="skip", reason=reason))
            else:
                lines.append(line)
        self.lines = lines
        self.errors = {module: events.CollectionError(module=module, message=reason) for module in self.errors}

    def add(self, later: "Journal") -> None:
        """Adds the results of a later session, which ran tests that this one did not get to."""
        self.lines += later.lines
        self.reached_changes_by_test |= later.reached_changes_by_test
        self.seconds |= later.seconds
        self.sent |= later.sent
        self.hits |= later.hits
        self.processes |= later.processes

    # Questions about the processes.

    def is_alive(self, process: Process) -> bool:
        """Says whether pytest-xdist has not reported this process as lost."""
        return process.worker not in self.dead_workers

    @property
    def closings(self) -> list[Closed]:
        """The last entry of each process that ended in order."""
        return [process.closed for process in self.processes.values() if process.closed]

    @property
    def main_closing(self) -> Closed | None:
        """The last entry of the process that was started, as opposed to pytest-xdist's workers, once it is written."""
        if self.opened:
            for process in self.processes.values():
                if process.pid == self.opened.pid:
                    return process.closed
        return None

    @property
    def workers(self) -> int:
        """How many workers pytest-xdist ran at once. It starts another in place of each one that dies."""
        started = [process for process in self.processes.values() if process.worker]
        if not started:
            return 0
        return max(len(started) - len(self.dead_workers), 1)

    # Questions about the tests.

    @property
    def planned(self) -> list[str]:
        """The tests that the session set out to run, which may be only a part of those that it listed."""
        if not self.listed:
            return []
        if self.listed.planned is None:
            return self.listed.tests
        return self.listed.planned

    @property
    def sequences(self) -> list[list[str]]:
        """For each process that ran any tests, those tests in their order."""
        return [process.ended_tests for process in self.processes.values() if process.ended_tests]

    def sequences_up_to(
        self, tests: Container[str], reorder: Callable[[list[str]], list[str]] = list
    ) -> list[list[str]]:
        """Returns each of `sequences` that has one of these tests, reordered and then cut off after the last one."""
        shortened = []
        for recorded in self.sequences:
            sequence = reorder(recorded)
            positions = [position for position, test in enumerate(sequence) if test in tests]
            if positions:
                shortened.append(sequence[: positions[-1] + 1])
        return shortened

    @property
    def failed(self) -> list[str]:
        """The tests that failed, each once. A test that then passed on a retry is among them."""
        return list(dict.fromkeys(line.id for line in self.lines if line.failure))

    @property
    def not_reached(self) -> list[str]:
        """The planned tests that have no result."""
        ended = {line.id for line in self.lines}
        return [test for test in self.planned if test not in ended]

    # Questions about the session as a whole.

    @property
    def failed_start(self) -> events.CollectionError | None:
        """The error with which the session ended before it had collected its tests, if it did."""
        if self.listed:
            return None
        if _PYTESTS_START in self.errors:
            return self.errors[_PYTESTS_START]
        failure = self.session_failure or events.SessionFailure(message="it ended with exit code 0, and ran no test")
        return events.CollectionError(module=_PYTESTS_START, message=failure.message, account=failure.account)

    @property
    def collection_errors(self) -> list[events.CollectionError]:
        """A new list that holds the failed start, or else the errors of the modules that did not load."""
        failed_start = self.failed_start
        return [failed_start] if failed_start else list(self.errors.values())

    @property
    def session_failure(self) -> events.SessionFailure | None:
        """The session's failure, if it is seen not to be a test's. Such a failure may also hide behind a test's."""
        if self.hang and not self.hung_test:
            return events.SessionFailure(message=self.hang)
        if not self.exit_code:
            return None
        closed = self.main_closing
        if closed and closed.cause and not self.hung_test:
            return events.SessionFailure(message=closed.cause, account=closed.account)
        if self._failures_explain_the_exit_code():
            return None
        ending = system.describe_exit(self.exit_code)
        return events.SessionFailure(message=f"pytest ended with {ending}, for a cause that is no test's failure")

    def _failures_explain_the_exit_code(self) -> bool:
        has_failures = bool(self.errors) or any(line.status == "fail" for line in self.lines)
        is_the_usual_code = self.exit_code in (_TESTS_FAILED, _INTERRUPTED)
        was_ended_by_a_test = self.crashed_in_a_test or bool(self.hung_test)
        return has_failures and (is_the_usual_code or was_ended_by_a_test)


def _with_the_plan_of(first: Listed, later: Listed) -> Listed:
    """Under pytest-xdist all workers list the same tests, but in a repeat each plans only its own sequence."""
    if first.planned is None or later.planned is None:
        return first._replace(planned=None)
    return first._replace(planned=list(dict.fromkeys([*first.planned, *later.planned])))


def _complete_lines(content: bytes) -> list[bytes]:
    """Splits a file's content into lines. What follows the last newline is left out, as it may be half written."""
    return content.split(b"\n")[:-1]
