"""A pytest session of each tree, which run the tests that they are asked for under a meter.

Confined sessions live side by side, and may repeat any test. Sessions that may have effects, or whose tests listen on
a fixed port, take turns: one makes all its runs and ends before the other starts.
"""

import contextlib
import os
import secrets
import socket
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from pytest_maremark import system
from pytest_maremark.costs.inside.lines import Line
from pytest_maremark.costs.inside.runs import Meter, Pair, Result, Run
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.effects.notes import Note
from pytest_maremark.runner.comparison.sessions import Running, Sessions
from pytest_maremark.runner.workers.controller import POLL_S, SECONDS_AFTER_A_REFUSAL
from pytest_maremark.runner.workers.launcher import MIN_START_TIMEOUT_S
from pytest_maremark.session.job import Address, Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout

from . import thresholds
from .changed_code import ChangedCode
from .inside import lines

_GREETING_SECONDS = 10
_WARMING_UP = Stopwatch()


class _Side:
    def __init__(self, tree: Checkout, number: int) -> None:
        self.tree, self.number = tree, number
        self.running: Running | None = None
        self.line: Line | None = None
        self.has_run: set[str] = set()
        self.has_answered = False
        """Both in its present process."""
        self.refusals_before = 0
        self.cannot_start = False
        self.refusal_for_all: Note | None = None
        """It could not start, or a test would not end, without this."""
        self.failed: set[str] = set()


class SessionPair:
    def __init__(
        self,
        sessions: Sessions,
        trees: Sequence[Checkout],
        changed: ChangedCode,
        seconds: Mapping[str, float],
        *,
        is_confined: bool,
        take_turns: bool,
    ) -> None:
        """`seconds` has what each test took in the user's run."""
        self.trees, self.is_confined = trees, is_confined
        self._sessions, self._changed, self._seconds = sessions, changed, seconds
        self._take_turns = take_turns or not is_confined
        self.unfit: dict[str, str] = {}
        """The tests whose last run did not pass on both trees, each with the reason."""
        self.refused: dict[str, Note] = {}
        """Those of them that need what a confined run is refused."""
        self._tests: set[str] = set()
        self._sides = _Side(trees[0], 0), _Side(trees[1], 1)
        self._stack = contextlib.ExitStack()
        self._server = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._gate = Address(self._server.getsockname()[1], secrets.token_hex(16).encode())
        self._callers: dict[object, list[Line]] = defaultdict(list)
        self._pairs_made: Counter[str] = Counter()
        self._generation = 0

    @property
    def failed_on_the_patch_alone(self) -> set[str]:
        return self._sides[1].failed - self._sides[0].failed

    def expect(self, tests: Sequence[str]) -> None:
        """Sessions collect only the modules of the tests that are expected."""
        if not set(map(module_of, self._tests)).issuperset(map(module_of, tests)):
            self.end()
        self._tests.update(tests)

    def end(self) -> None:
        """Later runs start new processes."""
        for side in self._sides:
            self._ask_to_end(side)
        for side in self._sides:
            self._end(side)

    def close(self) -> None:
        self._stack.close()

    def repeat(self, test: str, meter: Meter, count: int, *, at_once: bool = False) -> list[Pair]:
        """Returns the pairs that passed, of a test that has run in the same process before."""
        pairs = self.run_each([Run(test, meter)] * count, at_once=at_once, is_warm=True)
        return [pair for pair in pairs if pair]

    def in_new_processes(self, test: str, meter: Meter, count: int, *, is_warm: bool) -> list[Pair]:
        """These have another seed, and another hash seed. Unless they are warm, each pair has processes of its own."""
        pairs: list[Pair | None] = []
        for size in [count] if is_warm else [1] * count:
            self.end()
            self._generation += 1
            pairs += self.run_each([Run(test, meter)] * size, is_warm=is_warm)
        return [pair for pair in pairs if pair]

    def on_one_tree(self, side: int, test: str, meter: Meter, *, is_warm: bool = True) -> Result | None:
        result = self._run(self._sides[side], self._seeded(Run(test, meter)), is_warm=is_warm)
        return result if result.status == "pass" else None

    def run_each(self, runs: Sequence[Run], *, at_once: bool = False, is_warm: bool = False) -> list[Pair | None]:
        """Makes each run on both trees. `at_once` is for meters that another busy process cannot disturb."""
        runs = [self._seeded(run) for run in runs]
        results = self._in_turns(runs, is_warm) if self._take_turns else self._side_by_side(runs, is_warm, at_once)
        return [Pair(old, new) if old.status == new.status == "pass" else None for old, new in results]

    def _seeded(self, run: Run) -> Run:
        """Each pair has a seed of its own, since a test may take a random name to be unique."""
        self._pairs_made[run.test] += 1
        return run._replace(seed=zlib.crc32(run.test.encode(errors="replace")) + 2 * self._pairs_made[run.test])

    def _in_turns(self, runs: Sequence[Run], is_warm: bool) -> list[tuple[Result, Result]]:
        results = {}
        for side in sorted(self._sides, key=lambda side: side.line is None):  # the one that lives goes first
            results[side.number] = [self._run(side, run, is_warm=is_warm) for run in runs]
        return list(zip(results[0], results[1], strict=True))

    def _side_by_side(self, runs: Sequence[Run], is_warm: bool, at_once: bool) -> list[tuple[Result, Result]]:
        pairs = []
        for run in runs:
            self._start(*self._sides)
            if at_once and not (is_warm and any(run.test not in side.has_run for side in self._sides)):
                for side in self._sides:
                    self._send(side, run)
                results = {side.number: self._receive(side, run) for side in self._sides}
            else:
                # Which goes first changes with each pair, so that neither always finds the caches cold.
                order = self._sides if run.seed % 4 < 2 else self._sides[::-1]
                results = {side.number: self._run(side, run, is_warm=is_warm) for side in order}
            pairs.append((results[0], results[1]))
        return pairs

    def _run(self, side: _Side, run: Run, *, is_warm: bool) -> Result:
        if self._take_turns:
            self._end(self._sides[1 - side.number])
        self._start(side)
        if is_warm and run.test not in side.has_run:
            self._send(side, warming := Run(run.test, _WARMING_UP, run.seed + 1))
            if (result := self._receive(side, warming)).status != "pass":
                return result
        self._send(side, run)
        return self._receive(side, run)

    def _send(self, side: _Side, run: Run) -> None:
        if side.running and side.line:
            side.refusals_before = len(side.running.run.refusals)
            side.has_run.add(run.test)
            with contextlib.suppress(OSError):  # a dead session shows when its answer is due
                side.line.send(run)

    def _receive(self, side: _Side, run: Run) -> Result:
        result, refusal = Result("no session"), side.refusal_for_all
        if (running := side.running) and side.line:
            result = self._wait_for(side, run, running, side.line)
            # A shared fixture that was refused something fails later tests too, with no refusal of their own.
            refusals = running.run.refusals
            refusal = _most_telling(refusals[side.refusals_before :] or ([] if result.status == "pass" else refusals))
            if refusal and result.status == "late":
                side.cannot_start, side.refusal_for_all = True, refusal
        if refusal:
            self.refused[run.test], self.unfit[run.test] = refusal, f"its tests need {refusal.in_words}"
            return Result("refused")
        if result.status == "fail":
            side.failed.add(run.test)
        if result.status != "pass":
            self.unfit.setdefault(run.test, _why_unfit(result, side))
        return result

    def _wait_for(self, side: _Side, run: Run, running: Running, line: Line) -> Result:
        seconds = thresholds.PATIENCE * self._seconds.get(run.test, 0) + thresholds.LEAST_PATIENCE_SECONDS
        if not side.has_answered:  # the first run also sets up what all tests share, such as a database
            seconds += MIN_START_TIMEOUT_S
        side.has_answered = True
        limit = system.seconds() + seconds
        try:
            while not line.poll(POLL_S):
                if len(running.run.refusals) > side.refusals_before:
                    limit = min(limit, system.seconds() + SECONDS_AFTER_A_REFUSAL)
                if system.seconds() >= limit:
                    running.process.ask_to_stop()
                    self._end(side)
                    return Result("late")
            result: Result = line.recv()
        except (EOFError, OSError):
            self._end(side)
            return Result("fail")
        return result

    def _start(self, *sides: _Side) -> None:
        """Starts those that have no session, all at once."""
        starting = [side for side in sides if not (side.running or side.cannot_start)]
        if starting and not any(side.running for side in self._sides):
            self._sessions.trees.restore()
        for side in starting:
            self._launch(side)
        for side in starting:
            self._greet(side)

    def _launch(self, side: _Side) -> None:
        variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(self._generation + 1)}
        if self.is_confined:  # it can write bytecode only in its own tree, where later processes find it
            variables["PYTHONDONTWRITEBYTECODE"] = ""
        process = self._sessions.standby(side.tree, variables)
        self._stack.callback(process.close)
        repeat = Repeat(
            modules=sorted(set(map(module_of, self._tests))),
            is_brief=True,
            is_confined=self.is_confined,
            weighs_for=self._gate,
            asked_for=sorted(self._tests),
        )
        side.running = self._sessions.start(side.tree, repeat, process, seed=self._generation)

    def _greet(self, side: _Side) -> None:
        running = side.running
        assert running is not None
        limit = system.seconds() + max(self._sessions.trees.settings.timeout, MIN_START_TIMEOUT_S)
        side.line = self.caller(str(side.tree.folder), lambda: running.process.is_alive and system.seconds() < limit)
        if side.line is None:
            running.process.ask_to_stop()
            self._end(side)
            side.cannot_start, side.refusal_for_all = True, _most_telling(running.run.refusals)
            return
        changed_lines = {name: target.lines[side.number] for name, target in self._changed.targets.items()}
        with contextlib.suppress(OSError):
            side.line.send({name: own for name, own in changed_lines.items() if own is not None})

    def caller(self, label: object, is_expected: Callable[[], bool]) -> Line | None:
        """Returns the line to the process that has called with this label."""
        while not self._callers[label] and is_expected():
            if line := lines.answer(self._server, self._gate.token):
                self._stack.callback(line.close)
                with contextlib.suppress(EOFError, OSError):
                    self._callers[line.recv() if line.poll(_GREETING_SECONDS) else None].append(line)
        return self._callers[label].pop() if self._callers[label] else None

    def _ask_to_end(self, side: _Side) -> None:
        if line := side.line:
            side.line = None
            with contextlib.suppress(OSError), line:
                line.send(None)

    def _end(self, side: _Side) -> None:
        self._ask_to_end(side)
        if running := side.running:
            side.running = None
            side.has_run.clear()
            side.has_answered = False
            self._sessions.finish(running)


def _why_unfit(result: Result, side: _Side) -> str:
    tree = "the patch's copy" if side.number else "the parent's code"
    reasons = {"late": f"its tests do not end on {tree}", "no session": f"pytest does not start on {tree}"}
    return reasons.get(result.status, f"its tests do not pass alone on {tree}")


def _most_telling(refusals: list[Note]) -> Note | None:
    """One that rules out any run with effects comes before one that does not."""
    return min(refusals, key=lambda note: note.effect not in ("machine", "output"), default=None)
