"""A pair of pytest sessions, one of each tree, which run the tests that they are asked for under a meter.

A session starts when a run first needs it. `one_session.py` talks to its process, and this file decides which of the
two runs when, how long it is waited for, and what its result means for the test.

Confined sessions live side by side, and may repeat any test. Sessions that may have effects, or whose tests listen on
a fixed port, take turns: one makes all its runs and ends before the other starts.

A *meter* is an object that measures one run of a test (see `inside/runs.py`). A *confined* session can have no effects
outside its own folders. A call that would have one fails, and is logged as a *refusal* (see `effects/`).
"""

import contextlib
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pytest_maremark import system
from pytest_maremark.costs.inside.connections import GateConnection
from pytest_maremark.costs.inside.runs import Meter, Pair, Result, Run
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.effects.notes import Note
from pytest_maremark.runner.comparison.sessions import Sessions
from pytest_maremark.runner.workers.launcher import MIN_START_TIMEOUT_S
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout

from . import thresholds
from .callers import Callers
from .changed_code import ChangedCode
from .one_session import Session
from .sides import PARENT, PATCH

_WARM_UP_METER = Stopwatch()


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
        self._parent = Session(sessions, trees[PARENT], PARENT)
        self._patch = Session(sessions, trees[PATCH], PATCH)
        self._both = (self._parent, self._patch)
        self._stack = contextlib.ExitStack()
        self._callers = Callers(self._stack)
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
        for session in self._both:
            session.ask_to_end()
        for session in self._both:
            session.end()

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
        result = self._run(self._both[side], run, is_warm=is_warm)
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
        self._start(*self._both)
        for session in self._both:
            session.send(run)
        try:
            yield
        finally:
            for session in self._both:
                if session.running:
                    session.running.process.close()
            self.end()

    def connections_from(self, label: object, seconds: float) -> list[GateConnection]:
        """Waits for a process of each tree that calls with its folder and this label. Returns both, or else none."""
        deadline = system.seconds() + seconds
        connections = []
        for tree in self.trees:
            its_label = (str(tree.folder), label)
            connection = self._callers.connection_from(its_label, lambda: system.seconds() < deadline)
            if connection is None:
                return []
            connections.append(connection)
        return connections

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
        for session in sorted(self._both, key=lambda session: session.connection is None):
            results[session.side] = [self._run(session, run, is_warm=is_warm) for run in runs]
        return [Pair(parent, patch) for parent, patch in zip(results[PARENT], results[PATCH], strict=True)]

    def _side_by_side(self, run: Run, *, is_warm: bool, at_once: bool) -> Pair:
        """Makes one run on both trees, while both sessions are alive."""
        self._start(*self._both)
        needs_a_warm_up = is_warm and any(run.test not in session.warm_tests for session in self._both)
        if at_once and not needs_a_warm_up:
            for session in self._both:
                session.send(run)
            # The patch's time tells how long to wait for the parent.
            results = {session.side: self._receive(session, run) for session in (self._patch, self._parent)}
        else:
            # Seeds go up by two, so the order changes with each pair, and neither side always finds the caches cold.
            is_parent_first = run.seed % 4 < 2 and not self._may_never_end_on_the_parent(run.test)
            order = (self._parent, self._patch) if is_parent_first else (self._patch, self._parent)
            results = {session.side: self._run(session, run, is_warm=is_warm) for session in order}
        return Pair(results[PARENT], results[PATCH])

    def _may_never_end_on_the_parent(self, test: str) -> bool:
        return test not in self._parent.longest_runs and self.is_new_to_the_parent(test)

    def _run(self, session: Session, run: Run, *, is_warm: bool) -> Result:
        if self.take_turns:
            other_session = self._patch if session is self._parent else self._parent
            other_session.end()
        self._start(session)
        if is_warm and run.test not in session.warm_tests:
            warm_up = Run(run.test, _WARM_UP_METER, run.seed + 1)
            session.send(warm_up)
            result = self._receive(session, warm_up)
            if result.status != "pass":
                return result
        session.send(run)
        return self._receive(session, run)

    def _receive(self, session: Session, run: Run) -> Result:
        """Returns the result of the run that was sent last, and notes why its test is unfit if it did not pass."""
        result, refusal = session.receive(run, self._patience_for(run.test, session))
        if result.status == "late":
            self.never_ended.add(run.test)
        if refusal:
            self.refused[run.test] = refusal
            self.unfit[run.test] = f"its tests need {refusal.in_words}"
            return Result("refused")
        if result.status == "fail":
            session.failed_tests.add(run.test)
        if result.has_failed_an_assertion and session is self._parent:
            self.asserts_otherwise.add(run.test)
            if run.test in self.may_assert_otherwise:
                return result._replace(status="pass")
        if result.status != "pass":
            self.unfit.setdefault(run.test, _why_unfit(result, session))
        return result

    def _patience_for(self, test: str, session: Session) -> float:
        """Returns the seconds for which a run is waited for."""
        patch_seconds = self._patch.longest_runs
        if session is self._parent and test in patch_seconds and self._may_never_end_on_the_parent(test):
            with_the_shared_setup = next(iter(patch_seconds.values()))
            longest = max(with_the_shared_setup, patch_seconds[test])
            return thresholds.PATIENCE_FOR_A_NEW_TEST * longest + thresholds.LEAST_PATIENCE_FOR_A_NEW_TEST_SECONDS
        usual_seconds = self._seconds_by_test.get(test, 0)
        seconds = thresholds.PATIENCE_FOR_A_RUN * usual_seconds + thresholds.LEAST_PATIENCE_SECONDS
        if not session.is_past_its_first_run:  # The first run also sets up what all tests share, such as a database.
            seconds += MIN_START_TIMEOUT_S
        return seconds

    def _start(self, *sessions: Session) -> None:
        """Starts a process for each of these sessions that has none. They start up at the same time."""
        starting = [session for session in sessions if not session.running and not session.cannot_start]
        if starting and not any(session.running for session in self._both):
            self._sessions.trees.restore()
        for session in starting:
            self._launch(session)
        for session in starting:
            session.greet(self._callers, self._changed.lines_on(session.side))

    def _launch(self, session: Session) -> None:
        variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(self._generation + 1)}
        if self.is_confined:  # It can write bytecode only in its own tree, where later processes find it.
            variables["PYTHONDONTWRITEBYTECODE"] = ""
        process = self._sessions.standby(session.tree, variables)
        self._stack.callback(process.close)
        repeat = Repeat(
            modules=sorted(self.modules),
            is_brief=True,
            is_confined=self.is_confined,
            weighs_for=self._callers.address,
            asked_for=sorted(self._expected_tests),
        )
        session.running = self._sessions.start(session.tree, repeat, process, seed=self._generation)


def _has_passed(pair: Pair) -> bool:
    return pair.parent.status == "pass" and pair.patch.status == "pass"


def _why_unfit(result: Result, session: Session) -> str:
    tree = "the patch's copy" if session.side == PATCH else "the parent's code"
    if result.status == "late":
        return f"its tests do not end on {tree}"
    if result.status == "no session":
        return f"pytest does not start on {tree}"
    return f"its tests do not pass alone on {tree}"
