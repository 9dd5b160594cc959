"""Running a real pytest session to its end: its watchdog, and the start of one in a copy of a tree."""

import contextlib
import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.effects.permits import Clearance
from pytest_maremark.effects.runs import Run, Runs
from pytest_maremark.session.job import Job

from .journal import Journal
from .launcher import MIN_START_TIMEOUT_S, plain_environment
from .messages import Assignment

_STANDBY = "pytest_maremark.plugin.journaling.prestarted"
_POLL_S = 0.01
_MOST_WAIT_S = 30
"""For a session that was told to stop, and for threads that outlive it."""


def limit_for_a_test(timeout: float) -> float:
    """Ending a test ends its whole session, and plain pytest would wait, so this is well past `maremark_timeout`."""
    return max(3 * timeout, 10)


def follow(
    pid: int,
    poll: Callable[[], int | None],
    journal: Journal,
    timeout: float,
    signals: Sequence[int] = (),
    ends_at: float = math.inf,
) -> None:
    """Until the process has ended. One that hangs is interrupted as by Ctrl-C, and killed if that does not help."""
    limit, kill_at = limit_for_a_test(timeout), float("inf")
    journal.last_heard = system.seconds()
    while (code := poll()) is None:
        time.sleep(_POLL_S)
        journal.read()
        if not journal.hang and (hung := _find_hang(journal, limit, pid) or _find_lateness(journal, ends_at, pid)):
            has_closed = journal.main and journal.main.closed
            kill_at = system.seconds() + (0 if has_closed else min(limit, _MOST_WAIT_S))
            system.ask_to_stop(hung)
        if system.seconds() >= kill_at:
            system.kill_with_descendants(pid)
    journal.was_signalled |= bool(signals)
    journal.finish(code)


def _find_hang(journal: Journal, limit: float, main: int) -> int | None:
    """Notes it in the journal, and returns the process that hangs."""
    if journal.fault:  # the journal may have fallen silent, and the tests are not to suffer for that
        return None
    now = system.seconds()
    running = [process for process in journal.processes.values() if process.running and journal.is_alive(process)]
    for process in running:
        if now - process.since > limit:
            journal.hung_test = process.running
            journal.hang = f"no result within {limit:g} s; raise maremark_timeout if it needs longer"
            return process.pid
    closed, silence = journal.main.closed if journal.main else None, now - journal.last_heard
    if closed and closed.threads and silence > min(limit, _MOST_WAIT_S):
        journal.hang = f"pytest never exits: it waits for the thread {', '.join(closed.threads[:3])}"
    elif not running and silence > (limit if journal.listed else max(limit, MIN_START_TIMEOUT_S)):
        journal.hang = f"pytest hung outside any test, for {silence:.0f} s; raise maremark_timeout if it needs longer"
    return main if journal.hang else None


def _find_lateness(journal: Journal, ends_at: float, main: int) -> int | None:
    """Notes it in the journal as a hang, and returns the process to stop."""
    if system.seconds() <= ends_at:
        return None
    journal.hang = "its time was up"
    journal.hung_test = next((process.running for process in journal.processes.values() if process.running), None)
    return main


def python_command(*, folder_on_path: bool) -> list[str]:
    """With the user's interpreter flags, such as `-W error`."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, *["-P"] * (not folder_on_path)]


def python_in_a_copy(*, folder_on_path: bool) -> list[str]:
    """Without the two flags that would make Python ignore the variables which pin the project to a tree."""
    return [word for word in python_command(folder_on_path=folder_on_path) if word not in ("-I", "-E")]


def environment_in_a_copy(assignment: Assignment, folder: Path) -> dict[str, str]:
    """`folder` takes its data of coverage."""
    environment = plain_environment() | assignment.environment
    own = {"PWD": assignment.folder, "COVERAGE_FILE": str(folder / "coverage")}
    return environment | assignment.pins.environment(environment) | own


class PrestartedSession:
    """A process for one session in a copy. It can be made early, since it runs none of the project until `start`."""

    def __init__(self, assignment: Assignment, folder: Path, to_compile: Sequence[str] = ()) -> None:
        self.folder, self._stack = folder, contextlib.ExitStack()
        self._permits = self._stack.enter_context(contextlib.ExitStack())  # they outlast the process
        environment = environment_in_a_copy(assignment, folder)
        python = python_in_a_copy(folder_on_path=assignment.folder_on_path)
        with (folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            started = system.started([*python, "-m", _STANDBY], cwd=assignment.folder, env=environment, **streams)
            self._process = self._stack.enter_context(started)
        self._stack.callback(self.ask_to_stop)  # on the way out, it has a moment for its teardown
        self._send(to_compile)

    def _send(self, words: Sequence[str]) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # a process that has died shows in its journal
            self._process.stdin.write(json.dumps(words).encode() + b"\n")
            self._process.stdin.flush()

    def start(self, runs: Runs, clearance: Clearance, job: Job, arguments: Sequence[str]) -> Run:
        (temporary := self.folder / "t").mkdir()
        gate = job.repeat.weighs_for if job.repeat else None
        run = self._permits.enter_context(runs.begin(clearance, temporary, (gate.port,) if gate else ()))
        run.permit.save_in(self.folder)
        self._send([str(self.folder), job.save(), *arguments])
        return run

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask_to_stop(self) -> None:
        if self.is_alive:
            system.ask_to_stop(self._process.pid)

    def wait(self, journal: Journal, timeout: float, ends_at: float = math.inf) -> None:
        with self._stack:
            follow(self._process.pid, self._process.poll, journal, timeout, ends_at=ends_at)

    def close(self) -> None:
        self._stack.close()
