"""What a real pytest session did, read from the journals of its processes while it runs."""

import os
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from pytest_maremark import system
from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.events import Event, Failure, Test
from pytest_maremark.session import entries, faults
from pytest_maremark.session.entries import Began, Closed, Ended, Failed, Listed, LoadFailed, Opened, WorkerDied
from pytest_maremark.source.reach.tracing import TRACES_FILE, TracedTest

USAGE_ERROR, NO_TESTS_COLLECTED = 4, 5
_INTERRUPTION = ["KeyboardInterrupt"]


@dataclass
class Process:
    pid: int
    read: int = 0
    """Bytes of its journal."""
    worker: str = ""
    order: list[str] = field(default_factory=list)
    running: str | None = None
    since: float = 0
    is_announced: bool = False
    closed: Closed | None = None


@dataclass
class Journal:
    folder: Path
    replay: Callable[[str], Failure]
    emit: Callable[[Event], None] = lambda event: None
    on_opened: Callable[[Opened], None] = lambda entry: None
    processes: dict[str, Process] = field(default_factory=dict)
    opened: Opened | None = None
    listed: Listed | None = None
    errors: dict[str, events.CollectionError] = field(default_factory=dict)
    lines: list[Test] = field(default_factory=list)
    met: dict[str, set[str]] = field(default_factory=dict)
    """By test, for those that met anything."""
    seconds: dict[str, float] = field(default_factory=dict)
    repeats: dict[str, dict[str, int]] = field(default_factory=dict)
    hits: dict[str, dict[str, int]] = field(default_factory=dict)
    """All three by test, as `Ended` has them."""
    traces: list[TracedTest] = field(default_factory=list)
    """Of a session that was asked for them."""
    met_while_collecting: set[str] = field(default_factory=set)
    declared_skips: set[str] = field(default_factory=set)
    last_heard: float = field(default_factory=system.seconds)
    began: float = field(default_factory=system.seconds)
    wall_seconds: float = 0
    exit_code: int = 0
    hang: str = ""
    """What the watchdog ended the session for."""
    hung_test: str | None = None
    was_signalled: bool = False
    crashed_in_a_test: bool = False
    dead_workers: list[str] = field(default_factory=list)
    fault: str = ""
    """Where our own code failed in the session. The rest of the journal may then have gaps."""

    def read(self) -> None:
        for file in sorted(os.scandir(self.folder), key=lambda file: file.name):
            if file.name.endswith(entries.SUFFIX):
                pid = int(file.name.removesuffix(entries.SUFFIX))
                self._read_one(file.path, self.processes.setdefault(file.name, Process(pid)))
            elif file.name.endswith(faults.SUFFIX):
                self.fault = Path(file.path).read_text("utf-8", "replace") or "there was no room to say where"

    def read_traces(self) -> None:
        file = self.folder / TRACES_FILE
        *lines, _ = (file.read_bytes() if file.exists() else b"").split(b"\n")
        self.traces = [msgspec.json.decode(line, type=TracedTest) for line in lines]

    def require_no_fault(self) -> None:
        if self.fault:
            raise CannotRun(
                f"maremark itself failed while it watched the tests, which says nothing about the code: {self.fault}"
            )

    def _read_one(self, path: str, process: Process) -> None:
        with open(path, "rb") as stream:
            stream.seek(process.read)
            *lines, _ = stream.read().split(b"\n")
        if lines:
            self.last_heard = process.since = system.seconds()
        for line in lines:
            process.read += len(line) + 1
            self._take(entries.read_entry(line), process)
        if process.running and not process.is_announced:  # so that the record of a killed run names it
            process.is_announced = True
            self.emit(events.Started(item=process.running))

    def _take(self, entry: entries.Entry, process: Process) -> None:
        match entry:
            case Began(test):
                process.running, process.is_announced = test, False
            case Ended():
                self._end(entry, process)
            case Opened():
                process.worker = entry.worker
                if not entry.worker:
                    self.opened = entry
                    self.on_opened(entry)
            case Listed():
                self.listed = self.listed or entry
                self.met_while_collecting.update(entry.met)
            case LoadFailed(module, cause, account):
                name = module or events.WHOLE_TREE[0]
                self.errors[name] = events.CollectionError(module=name, message=cause, account=account)
            case WorkerDied(worker):
                self.dead_workers.append(worker)
            case Closed():
                process.closed = entry

    def is_alive(self, process: Process) -> bool:
        return process.worker not in self.dead_workers

    def _end(self, entry: Ended, process: Process) -> None:
        failure = entry.failure
        if entry.test == self.hung_test:
            entry = entry._replace(status="fail")
            failure = Failed(["Timeout"], "", self.hang, failure.account if failure else "")
        elif failure and failure.witnesses[-1:] == _INTERRUPTION:
            self.was_signalled = True
            return
        process.running = None
        process.order.append(entry.test)
        if entry.met:
            self.met.setdefault(entry.test, set()).update(entry.met)
        self.seconds[entry.test] = entry.seconds
        if entry.repeats:
            self.repeats[entry.test] = entry.repeats
        if entry.hits:
            self.hits[entry.test] = entry.hits
        if entry.is_declared:
            self.declared_skips.add(entry.test)
        self.lines.append(line := self._line(entry, failure))
        self.emit(line)

    def _line(self, entry: Ended, failed: Failed | None) -> Test:
        if failed is None:
            return Test(id=entry.test, status=entry.status, reason=entry.reason)  # type: ignore[arg-type]
        failure = self.replay(entry.test)
        failure.where, failure.message, failure.account = failed.where, failed.message, failed.account
        witness, *failure.other_witnesses = failed.witnesses
        return Test(id=entry.test, status=entry.status, witness=witness, failure=failure)  # type: ignore[arg-type]

    def finish(self, exit_code: int) -> None:
        """A test that began and never ended took its process with it."""
        self.exit_code, self.wall_seconds = exit_code, system.seconds() - self.began
        self.read()
        self.was_signalled |= not self.hang and any(closed.was_interrupted for closed in self.closings)
        if self.fault:  # a test may have ended without our writing that down
            return
        for process in self.processes.values():
            is_hung = process.running == self.hung_test
            if process.running and not self.was_signalled and (is_hung or not (self.hang and self.is_alive(process))):
                cause = "a dead worker" if process.worker else system.describe_exit(exit_code)
                self.crashed_in_a_test = True
                crash = Failed([f"Crash#{cause}"], "", f"its process ended with {cause}", "")
                self._end(Ended(process.running, "fail", [], failure=crash), process)

    def discount_failures(self, reason: str) -> None:
        """In a confined session that was refused something, any failure may be due to that."""
        self.lines = [Test(id=line.id, status="skip", reason=reason) if line.failure else line for line in self.lines]
        self.errors = {module: events.CollectionError(module=module, message=reason) for module in self.errors}

    def add(self, later: "Journal") -> None:
        """A session that ran what this one did not get to."""
        self.lines += later.lines
        self.met |= later.met
        self.seconds |= later.seconds
        self.repeats |= later.repeats
        self.hits |= later.hits
        self.processes |= later.processes

    @property
    def closings(self) -> list[Closed]:
        return [process.closed for process in self.processes.values() if process.closed]

    @property
    def main(self) -> Process | None:
        """The one that was started, and not a worker of pytest-xdist."""
        return next((one for one in self.processes.values() if self.opened and one.pid == self.opened.pid), None)

    @property
    def workers(self) -> int:
        """How many pytest-xdist ran at once."""
        started = sum(bool(process.worker) for process in self.processes.values())
        return max(started - len(self.dead_workers), min(started, 1))

    @property
    def planned(self) -> list[str]:
        return [] if not self.listed else self.listed.tests if self.listed.planned is None else self.listed.planned

    @property
    def sequences(self) -> list[list[str]]:
        """What each process ran."""
        return [process.order for process in self.processes.values() if process.order]

    def sequences_up_to(
        self, tests: Container[str], reorder: Callable[[list[str]], list[str]] = list
    ) -> list[list[str]]:
        """What each process ran, as far as the last of these tests in it."""
        places = ((one, [n for n, test in enumerate(one) if test in tests]) for one in map(reorder, self.sequences))
        return [sequence[: own[-1] + 1] for sequence, own in places if own]

    @property
    def failed(self) -> list[str]:
        """Also those that passed on a retry."""
        return list(dict.fromkeys(line.id for line in self.lines if line.failure))

    @property
    def not_reached(self) -> list[str]:
        ended = {line.id for line in self.lines}
        return [test for test in self.planned if test not in ended]

    @property
    def failed_start(self) -> events.CollectionError | None:
        """Where it ended before it had collected its tests."""
        if self.listed:
            return None
        failure = self.session_failure or events.SessionFailure(message="it ended with exit code 0, and ran no test")
        known = self.errors.get(events.WHOLE_TREE[0])
        return known or events.CollectionError(
            module=events.WHOLE_TREE[0], message=failure.message, account=failure.account
        )

    @property
    def session_failure(self) -> events.SessionFailure | None:
        """A failure that is seen to be no test's. One may also hide behind a test's failure."""
        closed = self.main.closed if self.main else None
        if self.hang and not self.hung_test:
            return events.SessionFailure(message=self.hang)
        if not self.exit_code:
            return None
        if closed and closed.cause and not self.hung_test:
            return events.SessionFailure(message=closed.cause, account=closed.account)
        has_cause = self.errors or any(line.status == "fail" for line in self.lines)
        if has_cause and (self.exit_code in (1, 2) or self.crashed_in_a_test or self.hung_test):
            return None
        ending = system.describe_exit(self.exit_code)
        return events.SessionFailure(message=f"pytest ended with {ending}, for a cause that is no test's failure")
