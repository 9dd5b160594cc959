"""A pair of pytest sessions, one of each tree, which run the tests that they are asked for under a meter.

A session starts when a run first needs it. It calls back over a loopback socket, is told its changed lines, and then
answers each `Run` with a `Result`. If it dies or is ended, the next run starts another.

Confined sessions live side by side, and may repeat any test. Sessions that may have effects, or whose tests listen on
a fixed port, take turns: one makes all its runs and ends before the other starts.

A *meter* is an object that measures one run of a test (see `inside/runs.py`). A *confined* session can have no effects
outside its own folders. A call that would have one fails, and is logged as a *refusal* (see `effects/`).
"""

import contextlib
import os
import secrets
import socket
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pytest_maremark import system
from pytest_maremark.costs.inside.connections import GateConnection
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
from .inside import connections
from .sides import PARENT, PATCH

_WARM_UP_METER = Stopwatch()
_TOKEN_BYTES = 16
"""A process must send a random token of this length before the gate reads its pickles."""


class _Side:
    """The state of one tree's session. It outlives that session's processes."""

    def __init__(self, tree: Checkout, number: int) -> None:
        self.tree = tree
        self.number = number
        """It is `PARENT` or `PATCH`."""
        self.running: Running | None = None
        self.connection: GateConnection | None = None
        self.warm_tests: set[str] = set()
        """These tests have run in its present process."""
        self.is_past_its_first_run = False
        """This too is about its present process."""
        self.refusals_before_the_run = 0
        self.cannot_start = False
        self.refusal_for_all: Note | None = None
        """The session could not start, or a test would not end, after this refusal. It stands for all later runs."""
        self.failed_tests: set[str] = set()
        self.run_began = 0.0
        self.longest_runs: dict[str, float] = {}
        """The seconds of each test's longest run, with its fixtures. The test that ended first comes first."""


class SessionPair:
    """Runs tests on the parent's side and on the patch's, and remembers why a test did not pass on both."""

    def __init__(
        self,
        sessions: Sessions,
        trees: Sequence[Checkout],
        changed: ChangedCode,
        seconds_by_test: Mapping[str, float],
        *,
        is_confined: bool,
        take_turns: bool,
    ) -> None:
        """`trees` has the parent's side first. `seconds_by_test` has what each test took in the user's run."""
        self.trees = trees
        self.is_confined = is_confined
        self.unfit: dict[str, str] = {}
        """These tests had a run that did not pass on both trees. Each comes with the reason."""
        self.refused: dict[str, Note] = {}
        """These unfit tests need something that a confined run is refused. Each comes with that refusal."""
        self.passed_on_the_patch: dict[str, Any] = {}
        """The patch's reading of each test whose pair failed only on the parent."""
        self.asserts_otherwise: set[str] = set()
        """These tests have run on the parent up to an assertion that fails there."""
        self.may_assert_otherwise: set[str] = set()
        """For these tests, such a run counts as a pass."""
        self.never_ended: set[str] = set()
        """A run of each of these tests was given up for its time."""
        self.is_new_to_the_parent: Callable[[str], bool] = lambda test: False
        """Says whether the parent's side runs a version of the test that was not written for its code."""
        self._sessions = sessions
        self._changed = changed
        self._seconds_by_test = seconds_by_test
        self.take_turns = take_turns or not is_confined
        self._expected_tests: set[str] = set()
        self._parent = _Side(trees[PARENT], PARENT)
        self._patch = _Side(trees[PATCH], PATCH)
        self._sides = (self._parent, self._patch)
        self._stack = contextlib.ExitStack()
        self._server = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        _, port = self._server.getsockname()
        self._gate = Address(port, secrets.token_hex(_TOKEN_BYTES).encode())
        self._unclaimed_connections: dict[object, list[GateConnection]] = defaultdict(list)
        self._pairs_by_test: Counter[str] = Counter()
        self._generation = 0
        """It seeds new processes, and goes up whenever they are to differ from the earlier ones."""

    @property
    def failed_on_the_patch_alone(self) -> set[str]:
        return self._patch.failed_tests - self._parent.failed_tests

    @property
    def modules(self) -> set[str]:
        """The test modules that its sessions collect."""
        return {module_of(test) for test in self._expected_tests}

    def expect(self, tests: Sequence[str]) -> None:
        """Announces tests that may be run. A session collects only their modules, so a new module ends it."""
        if not self.modules.issuperset(map(module_of, tests)):
            self.end()
        self._expected_tests.update(tests)

    def end(self) -> None:
        """Ends both sessions. Later runs start new processes."""
        for side in self._sides:
            self._ask_to_end(side)
        for side in self._sides:
            self._end(side)

    def renew(self) -> None:
        """Ends both sessions, and gives the next ones another seed and hash seed."""
        self.end()
        self._generation += 1

    def close(self) -> None:
        self._stack.close()

    def repeat(self, test: str, meter: Meter, count: int, *, at_once: bool = False) -> list[Pair]:
        """Makes so many pairs of warm runs, and returns those that passed.

        A run is warm if its test has run in the same process before.
        """
        pairs = self.run_each([Run(test, meter)] * count, at_once=at_once, is_warm=True)
        return [pair for pair in pairs if pair]

    def in_new_processes(self, test: str, meter: Meter, count: int, *, is_warm: bool) -> list[Pair]:
        """Makes so many pairs of runs in processes with another seed and hash seed, and returns those that passed.

        Warm runs share one new process of each tree. Otherwise each run is the first of its process.
        """
        batch_sizes = [count] if is_warm else [1] * count
        pairs: list[Pair | None] = []
        for size in batch_sizes:
            self.renew()
            pairs += self.run_each([Run(test, meter)] * size, is_warm=is_warm)
        return [pair for pair in pairs if pair]

    def on_one_tree(self, side: int, test: str, meter: Meter, *, is_warm: bool = True) -> Result | None:
        """Runs a test on this side only. Returns None unless it passes."""
        run = self._seeded(Run(test, meter))
        result = self._run(self._sides[side], run, is_warm=is_warm)
        return result if result.status == "pass" else None

    def run_each(self, runs: Sequence[Run], *, at_once: bool = False, is_warm: bool = False) -> list[Pair | None]:
        """Makes each run on both trees. Returns for each its pair, or None if it did not pass on both.

        With `at_once`, both trees may run at the same time. It is for meters that a busy process cannot disturb.
        """
        seeded_runs = [self._seeded(run) for run in runs]
        if self.take_turns:
            pairs = self._in_turns(seeded_runs, is_warm=is_warm)
        else:
            pairs = [self._side_by_side(run, is_warm=is_warm, at_once=at_once) for run in seeded_runs]
        for run, pair in zip(runs, pairs, strict=True):
            if pair.patch.status == "pass" and not _has_passed(pair):
                self.passed_on_the_patch[run.test] = pair.patch.reading
        return [pair if _has_passed(pair) else None for pair in pairs]

    @contextlib.contextmanager
    def in_the_middle_of(self, test: str, meter: Meter) -> Iterator[None]:
        """Begins a run on both trees whose meter talks to the gate by itself. The sessions end with this context."""
        run = self._seeded(Run(test, meter))
        self._start(*self._sides)
        for side in self._sides:
            self._send(side, run)
        try:
            yield
        finally:
            for side in self._sides:
                if side.running:
                    side.running.process.close()
            self.end()

    def connections_from(self, label: object, seconds: float) -> list[GateConnection]:
        """Waits for a process of each tree that calls with its folder and this label. Returns both, or else none."""
        deadline = system.seconds() + seconds
        connections = []
        for tree in self.trees:
            connection = self._connection_from((str(tree.folder), label), lambda: system.seconds() < deadline)
            if connection is None:
                return []
            connections.append(connection)
        return connections

    def _connection_from(self, label: object, is_expected: Callable[[], bool]) -> GateConnection | None:
        """Waits for the process that calls with this label, as long as `is_expected` holds.

        Processes call in any order, so the connections of others are kept until they are asked for.
        """
        unclaimed = self._unclaimed_connections
        while not unclaimed[label] and is_expected():
            connection = connections.accept_connection(self._server, self._gate.token)
            if not connection:
                continue
            self._stack.callback(connection.close)
            with contextlib.suppress(EOFError, OSError):
                has_a_label = connection.poll(thresholds.SECONDS_TO_SEND_A_LABEL)
                its_label = connection.recv() if has_a_label else None
                unclaimed[its_label].append(connection)
        return unclaimed[label].pop() if unclaimed[label] else None

    def _seeded(self, run: Run) -> Run:
        """Gives each pair another seed, since a test may take a random name to be unique.

        A test's seeds go up by two, and the one in between is for a warm-up. A run that has a seed keeps it.
        """
        if run.seed:
            return run
        self._pairs_by_test[run.test] += 1
        seed_of_the_test = zlib.crc32(run.test.encode(errors="replace"))
        return run._replace(seed=seed_of_the_test + 2 * self._pairs_by_test[run.test])

    def _in_turns(self, runs: Sequence[Run], *, is_warm: bool) -> list[Pair]:
        """Makes all runs on one tree and then on the other. A session that is alive goes first, which saves a start."""
        results = {}
        for side in sorted(self._sides, key=lambda side: side.connection is None):
            results[side.number] = [self._run(side, run, is_warm=is_warm) for run in runs]
        return [Pair(parent, patch) for parent, patch in zip(results[PARENT], results[PATCH], strict=True)]

    def _side_by_side(self, run: Run, *, is_warm: bool, at_once: bool) -> Pair:
        """Makes one run on both trees, while both sessions are alive."""
        self._start(*self._sides)
        needs_a_warm_up = is_warm and any(run.test not in side.warm_tests for side in self._sides)
        if at_once and not needs_a_warm_up:
            for side in self._sides:
                self._send(side, run)
            # The patch's time tells how long to wait for the parent.
            results = {side.number: self._receive(side, run) for side in (self._patch, self._parent)}
        else:
            # Seeds go up by two, so the order changes with each pair, and neither side always finds the caches cold.
            is_parent_first = run.seed % 4 < 2 and not self._may_never_end_on_the_parent(run.test)
            order = (self._parent, self._patch) if is_parent_first else (self._patch, self._parent)
            results = {side.number: self._run(side, run, is_warm=is_warm) for side in order}
        return Pair(results[PARENT], results[PATCH])

    def _may_never_end_on_the_parent(self, test: str) -> bool:
        return test not in self._parent.longest_runs and self.is_new_to_the_parent(test)

    def _run(self, side: _Side, run: Run, *, is_warm: bool) -> Result:
        if self.take_turns:
            other_side = self._patch if side is self._parent else self._parent
            self._end(other_side)
        self._start(side)
        if is_warm and run.test not in side.warm_tests:
            warm_up = Run(run.test, _WARM_UP_METER, run.seed + 1)
            self._send(side, warm_up)
            result = self._receive(side, warm_up)
            if result.status != "pass":
                return result
        self._send(side, run)
        return self._receive(side, run)

    def _send(self, side: _Side, run: Run) -> None:
        if side.running and side.connection:
            side.refusals_before_the_run = len(side.running.run.refusals)
            side.warm_tests.add(run.test)
            side.run_began = system.seconds()
            with contextlib.suppress(OSError):  # A dead session shows when its answer is due.
                side.connection.send(run)

    def _receive(self, side: _Side, run: Run) -> Result:
        """Returns the result of the run that was sent last, and notes why its test is unfit if it did not pass."""
        running = side.running  # Waiting may end the session, and its refusals are still needed then.
        if running and side.connection:
            result = self._wait_for(side, run, running, side.connection)
            refusal = _refusal_behind(result, running.run.refusals, side.refusals_before_the_run)
            if refusal and result.status == "late":
                side.cannot_start = True
                side.refusal_for_all = refusal
        else:
            result = Result("no session")
            refusal = side.refusal_for_all

        if refusal:
            self.refused[run.test] = refusal
            self.unfit[run.test] = f"its tests need {refusal.in_words}"
            return Result("refused")
        if result.status == "fail":
            side.failed_tests.add(run.test)
        if result.has_failed_an_assertion and side is self._parent:
            self.asserts_otherwise.add(run.test)
            if run.test in self.may_assert_otherwise:
                return result._replace(status="pass")
        if result.status != "pass":
            self.unfit.setdefault(run.test, _why_unfit(result, side))
        return result

    def _wait_for(self, side: _Side, run: Run, running: Running, connection: GateConnection) -> Result:
        """Waits for the session's answer. A session that is late or has died is ended."""
        deadline = system.seconds() + self._patience_for(run.test, side)
        side.is_past_its_first_run = True
        try:
            while not connection.poll(POLL_S):
                if len(running.run.refusals) > side.refusals_before_the_run:
                    deadline = min(deadline, system.seconds() + SECONDS_AFTER_A_REFUSAL)
                if system.seconds() >= deadline:
                    running.process.ask_to_stop()
                    self._end(side)
                    self.never_ended.add(run.test)
                    return Result("late")
            result: Result = connection.recv()
        except (EOFError, OSError):
            self._end(side)
            return Result("fail")
        seconds = system.seconds() - side.run_began
        side.longest_runs[run.test] = max(seconds, side.longest_runs.get(run.test, 0))
        return result

    def _patience_for(self, test: str, side: _Side) -> float:
        """Returns the seconds for which a run is waited for."""
        patch_seconds = self._patch.longest_runs
        if side is self._parent and test in patch_seconds and self._may_never_end_on_the_parent(test):
            with_the_shared_setup = next(iter(patch_seconds.values()))
            longest = max(with_the_shared_setup, patch_seconds[test])
            return thresholds.PATIENCE_FOR_A_NEW_TEST * longest + thresholds.LEAST_PATIENCE_FOR_A_NEW_TEST_SECONDS
        usual_seconds = self._seconds_by_test.get(test, 0)
        seconds = thresholds.PATIENCE_FOR_A_RUN * usual_seconds + thresholds.LEAST_PATIENCE_SECONDS
        if not side.is_past_its_first_run:  # The first run also sets up what all tests share, such as a database.
            seconds += MIN_START_TIMEOUT_S
        return seconds

    def _start(self, *sides: _Side) -> None:
        """Starts a session for each of these sides that has none. They start up at the same time."""
        starting = [side for side in sides if not side.running and not side.cannot_start]
        if starting and not any(side.running for side in self._sides):
            self._sessions.trees.restore()
        for side in starting:
            self._launch(side)
        for side in starting:
            self._greet(side)

    def _launch(self, side: _Side) -> None:
        variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(self._generation + 1)}
        if self.is_confined:  # It can write bytecode only in its own tree, where later processes find it.
            variables["PYTHONDONTWRITEBYTECODE"] = ""
        process = self._sessions.standby(side.tree, variables)
        self._stack.callback(process.close)
        repeat = Repeat(
            modules=sorted(self.modules),
            is_brief=True,
            is_confined=self.is_confined,
            weighs_for=self._gate,
            asked_for=sorted(self._expected_tests),
        )
        side.running = self._sessions.start(side.tree, repeat, process, seed=self._generation)

    def _greet(self, side: _Side) -> None:
        """Waits for a launched session to call back, and tells it the changed lines of its tree."""
        running = side.running
        assert running is not None
        deadline = system.seconds() + max(self._sessions.trees.settings.timeout, MIN_START_TIMEOUT_S)

        def may_still_call() -> bool:
            return running.process.is_alive and system.seconds() < deadline

        side.connection = self._connection_from(str(side.tree.folder), may_still_call)
        if side.connection is None:
            running.process.ask_to_stop()
            self._end(side)
            side.cannot_start = True
            side.refusal_for_all = _most_telling(running.run.refusals)
            return
        changed_lines = self._changed.lines_on(side.number)
        with contextlib.suppress(OSError):
            side.connection.send(changed_lines)

    def _ask_to_end(self, side: _Side) -> None:
        connection = side.connection
        if connection:
            side.connection = None
            with contextlib.suppress(OSError), connection:
                connection.send(None)

    def _end(self, side: _Side) -> None:
        self._ask_to_end(side)
        running = side.running
        if running:
            side.running = None
            side.warm_tests.clear()
            side.is_past_its_first_run = False
            self._sessions.finish(running)


def _has_passed(pair: Pair) -> bool:
    return pair.parent.status == "pass" and pair.patch.status == "pass"


def _why_unfit(result: Result, side: _Side) -> str:
    tree = "the patch's copy" if side.number == PATCH else "the parent's code"
    if result.status == "late":
        return f"its tests do not end on {tree}"
    if result.status == "no session":
        return f"pytest does not start on {tree}"
    return f"its tests do not pass alone on {tree}"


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
