"""The gate's end of one tree's pytest session, which answers each `Run` of a test with a `Result`.

It outlives that session's processes: if one dies or is ended, the next run starts another. A *confined* session can
have no effects outside its own folders. A call that would have one fails, and is logged as a *refusal*
(see `effects/`).
"""

import contextlib
from collections.abc import Mapping

from pytest_maremark import system
from pytest_maremark.effects.notes import Note
from pytest_maremark.runner.comparison.sessions import Running, Sessions
from pytest_maremark.runner.workers.controller import POLL_S, SECONDS_AFTER_A_REFUSAL
from pytest_maremark.runner.workers.launcher import MIN_START_TIMEOUT_S
from pytest_maremark.source.trees.checkouts import Checkout

from .callers import Callers
from .inside.connections import GateConnection
from .inside.runs import Result, Run


class Session:
    def __init__(self, sessions: Sessions, tree: Checkout, side: int) -> None:
        self._sessions = sessions
        self.tree = tree
        self.side = side
        """It is `PARENT` or `PATCH`."""
        self.cannot_start = False
        self.failed_tests: set[str] = set()
        self.longest_runs: dict[str, float] = {}
        """The seconds of each test's longest run, with its fixtures. The test that ended first comes first."""
        self._refusal_for_all: Note | None = None
        """It could not start, or a test would not end, after this refusal. It stands for all later runs."""

        # The rest is about its present process.
        self.running: Running | None = None
        self.connection: GateConnection | None = None
        self.warm_tests: set[str] = set()
        """These tests have run in it."""
        self.is_past_its_first_run = False
        self._refusals_before_the_run = 0
        self._run_began = 0.0

    def greet(self, callers: Callers, changed_lines: Mapping[str, frozenset[int]]) -> None:
        """Waits for the process that was just started to call back, and tells it the changed lines of its tree."""
        running = self.running
        assert running is not None
        deadline = system.seconds() + max(self._sessions.trees.settings.timeout, MIN_START_TIMEOUT_S)

        def may_still_call() -> bool:
            return running.process.is_alive and system.seconds() < deadline

        self.connection = callers.connection_from(str(self.tree.folder), may_still_call)
        if self.connection is None:
            running.process.ask_to_stop()
            self.end()
            self.cannot_start = True
            self._refusal_for_all = _most_telling(running.run.refusals)
            return
        with contextlib.suppress(OSError):
            self.connection.send(changed_lines)

    def send(self, run: Run) -> None:
        if self.running and self.connection:
            self._refusals_before_the_run = len(self.running.run.refusals)
            self.warm_tests.add(run.test)
            self._run_began = system.seconds()
            with contextlib.suppress(OSError):  # A dead session shows when its answer is due.
                self.connection.send(run)

    def receive(self, run: Run, seconds: float) -> tuple[Result, Note | None]:
        """Waits so long for the result of the run that was sent last. Returns it with the refusal that spoils it."""
        running = self.running  # Waiting may end the process, and its refusals are still needed then.
        if not running or not self.connection:
            return Result("no session"), self._refusal_for_all
        result = self._wait_for(run, seconds, running, self.connection)
        refusal = _refusal_behind(result, running.run.refusals, self._refusals_before_the_run)
        if refusal and result.status == "late":
            self.cannot_start = True
            self._refusal_for_all = refusal
        return result, refusal

    def _wait_for(self, run: Run, seconds: float, running: Running, connection: GateConnection) -> Result:
        """A process that is late or has died is ended."""
        deadline = system.seconds() + seconds
        self.is_past_its_first_run = True
        try:
            while not connection.poll(POLL_S):
                if len(running.run.refusals) > self._refusals_before_the_run:
                    deadline = min(deadline, system.seconds() + SECONDS_AFTER_A_REFUSAL)
                if system.seconds() >= deadline:
                    running.process.ask_to_stop()
                    self.end()
                    return Result("late")
            result: Result = connection.recv()
        except (EOFError, OSError):
            self.end()
            return Result("fail")
        seconds_taken = system.seconds() - self._run_began
        self.longest_runs[run.test] = max(seconds_taken, self.longest_runs.get(run.test, 0))
        return result

    def ask_to_end(self) -> None:
        """Does not wait, so that two sessions can end at the same time."""
        connection = self.connection
        if connection:
            self.connection = None
            with contextlib.suppress(OSError), connection:
                connection.send(None)

    def end(self) -> None:
        self.ask_to_end()
        running = self.running
        if running:
            self.running = None
            self.warm_tests.clear()
            self.is_past_its_first_run = False
            self._sessions.finish(running)


def _refusal_behind(result: Result, refusals: list[Note], count_before_the_run: int) -> Note | None:
    """Returns the refusal that spoils a run, given all that its session has had."""
    during_the_run = refusals[count_before_the_run:]
    if during_the_run:
        return _most_telling(during_the_run)
    if result.status == "pass":
        return None
    # A shared fixture that was refused something fails later tests too, which then have no refusal themselves.
    return _most_telling(refusals)


def _most_telling(refusals: list[Note]) -> Note | None:
    """Returns the first refusal that rules out even a run with effects, or else the first of all."""
    for refusal in refusals:
        if refusal.effect in ("machine", "output"):
            return refusal
    return refusals[0] if refusals else None
