"""The scales: a session of each tree, which take turns at the same runs.

Only one of them works at a time. One that holds a port, a database or a child process is ended before the other's turn.
Confined scales may repeat any test. Others run a test once on each tree, unless it is a lead.
"""

import contextlib
import math
import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Callable, Sequence

from ... import system
from ...comparison.patch_tests import PatchTests
from ...comparison.sessions import Running
from ...costs.screening import Screened
from ...costs.search import ChangedCode
from ...effects.notes import Note
from ...session.job import Address, Repeat, module_of
from ...trees.checkouts import Checkout
from ...weighing import lines
from ...weighing.lines import Line
from ...weighing.runs import Pair, Result, Run
from ...workers.controller import POLL_S, SECONDS_AFTER_A_REFUSAL
from ...workers.launcher import MIN_START_TIMEOUT_S
from ...workers.sessions import Standby, limit_for_a_test
from .budget import Budget

_GRACE_S = 1


class _Side:
    def __init__(self, tree: Checkout, is_the_patch: bool) -> None:
        self.tree, self.is_the_patch = tree, is_the_patch
        self.waiting: Standby | None = None
        self.session: tuple[Running, Line] | None = None
        self.has_worked = self.cannot_start = self.may_clash = False
        self.seconds: dict[str, float] = {}
        """The longest run of each test that has passed."""
        self.failed: set[str] = set()
        self.has_run: set[str] = set()
        self.refusal_for_all: Note | None = None
        """It could not start, or a test would not end, without this."""


class Scales:
    def __init__(
        self, tests: PatchTests, trees: Sequence[Checkout], changed: ChangedCode, budget: Budget, *, is_confined: bool
    ) -> None:
        self.trees, self._sessions, self._changed, self._budget = trees, tests.sessions, changed, budget
        self.is_confined = is_confined
        self.leads: set[str] = set()
        self.refused: dict[str, Note] = {}
        """The tests that need what a confined run is refused."""
        self._tests: list[str] = []
        self._users_run = tests.journals[0]
        self.modules: list[str] = []
        """Those of the tests that new sessions collect."""
        self.unfit: dict[str, str] = {}
        """The tests that cannot be weighed, each with the reason."""
        self.run_only_once: set[str] = set()
        self._sides = _Side(trees[0], False), _Side(trees[1], True)
        self._stack = contextlib.ExitStack()
        self._server = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._gate = Address(self._server.getsockname()[1], secrets.token_hex(16).encode())
        self._callers: dict[object, list[Line]] = defaultdict(list)
        self._generation = self._turn = 0
        self._is_confirming = False

    @property
    def failed_on_the_patch_alone(self) -> set[str]:
        return self._sides[1].failed - self._sides[0].failed

    def close(self) -> None:
        self._stack.close()

    def end_sessions(self) -> None:
        for side in self._sides:
            self._end(side)

    def in_fresh_sessions(self, runs: list[Run]) -> list[Pair | None]:
        self.end_sessions()
        self._generation += 1
        before, self.modules = self.modules, sorted({module_of(run.test) for run in runs})
        self._is_confirming = True
        pairs = self.weigh(runs)
        self.end_sessions()
        self.modules, self._is_confirming = before, False
        return pairs

    def weigh(self, runs: Sequence[Run], share: float = 1) -> list[Pair | None]:
        """Once this share of what is left of the budget is spent, it makes only the runs that are needed."""
        budget, results = self._budget, (dict[int, Result](), dict[int, Result]())
        self._tests = sorted({*self._tests, *(run.test for run in runs)})
        wanted, first_turn = set(range(len(runs))), self._turn + 100
        limit = system.seconds() - budget.starting_seconds + share * budget.seconds_left()

        def make(own: int, number: int, limit: float) -> None:
            run = runs[number]
            if number not in wanted or number in results[own] or (run.only_on_the_patch and not own):
                return
            is_unfit = run.test in self.unfit or (run.is_warm and run.test in self.run_only_once)
            is_unfit |= not (self.is_confined or run.test in self.leads) and run.test in self._sides[own].has_run
            has_time = system.seconds() - budget.starting_seconds < limit
            if is_unfit or not (has_time or run.is_needed or number in results[1 - own]):
                wanted.discard(number)
            else:
                results[own][number] = self._run(self._sides[own], run._replace(seed=2 * (first_turn + number)))

        for number in range(len(runs)):
            self._turn += 1
            # The parent goes first at a new test, since the patch may have made it very slow.
            for own in (0, 1) if self._turn % 2 or not runs[number].is_warm else (1, 0):
                make(own, number, limit)
                if self._sides[own].may_clash:  # it makes all its runs now, and leaves the other side as much time
                    now = system.seconds() - budget.starting_seconds
                    for later in range(number + 1, len(runs)):
                        make(own, later, limit if number in results[1 - own] else (now + limit) / 2)
                    self._end(self._sides[own])
        pairs = (
            (results[run.only_on_the_patch].get(number), results[1].get(number)) for number, run in enumerate(runs)
        )
        return [Pair(old, new) if old and new and old.status == new.status == "pass" else None for old, new in pairs]

    def _run(self, side: _Side, run: Run) -> Result:
        result, refusal = self._ask_and_look_for_a_refusal(side, run)
        side.has_run.add(run.test)
        if refusal:
            self.refused[run.test], self.unfit[run.test] = refusal, f"its tests need {refusal.in_words}"
            return Result("refused")
        side.may_clash = result.may_clash or not self.is_confined  # each tree may expect the database to be its own
        if result.status == "pass":
            side.seconds[run.test] = max(side.seconds.get(run.test, 0), result.microseconds / 1e6)
        elif result.status == "fail":
            side.failed.add(run.test)
        if result.status not in ("pass", "no session") and run.is_warm and run.test in side.seconds:
            self.run_only_once.add(run.test)
        elif result.status != "pass":
            tree = "the patch's copy" if side.is_the_patch else "the parent's code"
            reasons = {
                "late": "its tests take longer than the budget",
                "no session": f"pytest does not start on {tree}",
            }
            self.unfit.setdefault(run.test, reasons.get(result.status, f"its tests do not pass alone on {tree}"))
        return result

    def _ask_and_look_for_a_refusal(self, side: _Side, run: Run) -> tuple[Result, Note | None]:
        if not (side.session or side.cannot_start):
            self._start(side)
        if not side.session:
            side.cannot_start = True
            return Result("no session"), side.refusal_for_all
        running, line = side.session
        earlier = len(running.run.refusals)
        result = self._ask(side, run, running, line)
        # A shared fixture that was refused something fails later tests too, with no refusal of their own.
        refusals = running.run.refusals[earlier:] or ([] if result.status == "pass" else running.run.refusals)
        if refusals and result.status == "late":
            side.cannot_start, side.refusal_for_all = True, refusals[0]
        return result, _most_telling(refusals)

    def _ask(self, side: _Side, run: Run, running: Running, line: Line) -> Result:
        try:
            if _is_answered(run, line, running, self._seconds_for(side, run)):
                result: Result = line.recv()
                if not side.has_worked and isinstance(result.reading, Screened) and not side.seconds:
                    self._budget.starting_seconds += (result.microseconds - result.reading.times.body) / 1e6
                side.has_worked = True
                return result
        except (EOFError, OSError):
            self._end(side)
            return Result("fail")
        running.process.ask_to_stop()
        self._end(side)
        return Result("late")

    def _seconds_for(self, side: _Side, run: Run) -> float:
        """The patch may take as long as it did in the user's run. The first run also sets up what all tests share."""
        hung, own = limit_for_a_test(self._sessions.trees.settings.timeout), self._users_run
        seconds = max(0, self._budget.seconds_left()) + _GRACE_S + side.is_the_patch * 3 * own.seconds.get(run.test, 0)
        if run.test in side.seconds:  # some meters slow it many times, and a test may also hang on its second run
            seconds = min(math.inf if run.is_needed else seconds, 3 * _GRACE_S + 100 * side.seconds[run.test])
        if not side.has_worked:
            seconds += 2 * max(0, own.wall_seconds * max(1, own.workers) - sum(own.seconds.values()))
        return min(hung, seconds)

    def _start(self, side: _Side) -> None:
        began, sessions = system.seconds(), self._sessions
        if not any(own.session for own in self._sides):
            sessions.trees.restore()
        variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(self._generation + 1)}
        for own in (own for own in self._sides if not (own.session or own.waiting)):  # the other gets ready meanwhile
            own.waiting = sessions.standby(own.tree, variables)
            self._stack.callback(own.waiting.close)
        process, side.waiting = side.waiting, None
        assert process is not None
        repeat = Repeat(modules=self.modules, is_brief=True, weighs_for=self._gate, is_confined=self.is_confined)
        repeat.asked_for = self._tests
        running = sessions.start(side.tree, repeat, process, seed=self._generation)
        limit = began + max(sessions.trees.settings.timeout, MIN_START_TIMEOUT_S)
        if line := self.caller("a session", lambda: process.is_alive and system.seconds() < limit):
            side.session = running, line
            changed = {name: target.lines[side.is_the_patch] for name, target in self._changed.targets.items()}
            try:
                line.send({name: own for name, own in changed.items() if own is not None})
                side.may_clash = line.recv().may_clash
            except (EOFError, OSError):
                self._end(side)
        else:
            sessions.finish(running)
        if not side.session:
            side.refusal_for_all = _most_telling(running.run.refusals)
        # One that has to start again for each turn would otherwise use up its round before the first run.
        self._budget.starting_seconds += 0 if self._is_confirming else system.seconds() - began

    def caller(self, label: object, is_expected: Callable[[], bool]) -> Line | None:
        """Returns the line to the process that has called with this label."""
        while not self._callers[label] and is_expected():
            if line := lines.answer(self._server, self._gate.token):
                self._stack.callback(line.close)
                with contextlib.suppress(EOFError, OSError):
                    self._callers[line.recv() if line.poll(10) else None].append(line)
        return self._callers[label].pop() if self._callers[label] else None

    def _end(self, side: _Side) -> None:
        side.may_clash = side.has_worked = False
        if side.session:
            running, line = side.session
            with contextlib.suppress(OSError), line:
                line.send(None)
            self._sessions.finish(running)
            side.session = None


def _is_answered(run: Run, line: Line, running: Running, seconds: float) -> bool:
    limit, earlier = system.seconds() + seconds, len(running.run.refusals)
    line.send(run)
    while not line.poll(min(POLL_S, max(0, limit - system.seconds()))):
        if system.seconds() >= limit:
            return False
        if len(running.run.refusals) > earlier:
            limit = min(limit, system.seconds() + SECONDS_AFTER_A_REFUSAL)
    return True


def _most_telling(refusals: list[Note]) -> Note | None:
    """One that rules out any run with effects comes before one that does not."""
    return min(refusals, key=lambda note: note.effect not in ("machine", "output"), default=None)
