"""One repetition: one benchmark, timed in one group of fresh processes.

Each worker is asked to run the benchmark's test. It answers `Ready` when it waits inside `bench`, or `Finished` if
the test never gets there. `trials.py` times the workers that are ready. They are then released, and finish their tests.

The two sides of a pair normally run their tests together. That cannot work if a fixture takes a lock, a fixed port or
a fixed file: one side then hangs, or fails. The first time that happens, the repetition finds out whether the other
side is the cause. If so, it begins again with the sides apart, and they stay apart in all later repetitions.

A group has one worker for each *side*: the parent and the patch, or just the user's checkout. The benchmark's
*placement* keeps what was learnt of how its sides may run (see `placement.py`). A *closing line* says how a test ended.
"""

import contextlib
from dataclasses import dataclass

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.measuring.timing.loop import Measure, RunnerFailed
from pytest_maremark.record.events import (
    TIMED_STATUSES,
    Benchmark,
    Case,
    Cost,
    Event,
    FirstCall,
    Observation,
    ValidationFailure,
    Work,
)
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.controller import WorkerController, WorkerLost, first_to_speak
from pytest_maremark.runner.workers.messages import Finished, Ready

from .placement import PARENT, PATCH, TimedBenchmark
from .trials import Trials

_LEAST_LOCK_WAIT_S = 10
"""Once one side is ready, the other may be silent for at least this long before it is suspected to wait for a lock."""
_LOCK_WAIT_IN_SETUPS = 10
"""It may also be silent for this many times as long as the ready side took to set up."""
_UNLOCKED_WAIT_IN_SETUPS = 2
"""A side that did wait for a lock is expected to answer within this many such times, once the lock is free."""
_UNLOCKED_EXTRA_WAIT_S = 1
"""It gets this much longer, since a quick setup would otherwise leave it almost no time."""
MOST_TURNS_APART = 8
"""Sides that run apart take at most this many turns in one repetition. Each turn sets their fixtures up again."""
APART_S = 0.25
"""Sides that run apart begin no further turn after this many seconds."""


@dataclass
class Repetition:
    """Times one benchmark in one group of workers. Call `run`, and then `record`."""

    benchmark: TimedBenchmark
    workers: list[WorkerController]
    """There is one for each side, and the side to be judged comes last."""
    measure: Measure
    seed: int
    repetition_id: int
    core: int | None = None
    """This group keeps to this core, where several groups run at once."""

    def __post_init__(self) -> None:
        self._is_first = self.benchmark.repetitions == 0
        self._trials = Trials(
            self.benchmark, self.workers, self.measure, self.seed, self.repetition_id, self.core, self._is_first
        )

    def run(self, next_id: str | None, start_s: float) -> None:
        """Runs and times the benchmark's test in every worker.

        `next_id` is the item that the workers are likely to run next, so that they keep the fixtures that it shares.
        `start_s` is this benchmark's share of the time that the group took to start.
        """
        placement = self.benchmark.placement
        finished = None if placement.apart else self._run_together(next_id, start_s)
        if finished is None or self._find_out_if_sides_clash(finished):
            self._trials.start_over()
            finished = self._run_apart() if placement.apart else self._run_together(next_id, start_s)
        assert finished is not None
        self._finished = finished

    def record(self) -> list[list[Event]]:
        """Adds the repetition's lines to the benchmark. Returns them by side, without the closing lines."""
        return [self._record_side(side, finished) for side, finished in enumerate(self._finished)]

    def _run_together(self, next_id: str | None, start_s: float) -> list[Finished] | None:
        """Runs the test on all sides at the same time. Returns None if the repetition has to begin again."""
        began = system.seconds()
        sides = range(len(self.workers))
        for side in sides:
            self._start_test(side, next_id)

        early_side = first_to_speak(self.workers) or 0
        replies = {early_side: self._receive(early_side)}
        early_setup_s = system.seconds() - began
        if isinstance(replies[early_side], Ready) and self._other_side_seems_locked_out(early_side, early_setup_s):
            return self._find_out_if_locked_out(early_side, replies[early_side], early_setup_s)
        for side in sides:
            if side != early_side:
                replies[side] = self._receive(side)
        self.benchmark.setup_s = start_s + system.seconds() - began

        ready: dict[int, Ready] = {}
        for side in sides:
            reply = replies[side]
            if isinstance(reply, Ready):
                ready[side] = reply
        judged_side = sides[-1]
        if judged_side in ready:
            # The worker that failed reports how, once it is released.
            with contextlib.suppress(RunnerFailed, WorkerLost):
                self._trials.time_together(ready)

        for side in ready:
            self.workers[side].send(messages.Release())
        finished = []
        for side in sides:
            last_reply = self._receive(side) if side in ready else replies[side]
            finished.append(self._finish_test(side, last_reply))
        return finished

    def _other_side_seems_locked_out(self, early_side: int, early_setup_s: float) -> bool:
        """Waits for the other side of a pair, and returns whether it stays silent for suspiciously long."""
        if len(self.workers) != 2 or self.benchmark.placement.tried_apart:
            return False
        late_worker = self.workers[_other(early_side)]
        patience_s = max(_LEAST_LOCK_WAIT_S, _LOCK_WAIT_IN_SETUPS * early_setup_s)
        return patience_s < late_worker.timeout and first_to_speak([late_worker], patience_s) is None

    def _find_out_if_locked_out(
        self, early_side: int, early_reply: messages.Message, early_setup_s: float
    ) -> list[Finished] | None:
        """Ends the early side's fixtures, since the silent side may be waiting for a lock that one of them holds.

        If the silent side then answers soon, the sides are placed apart. Nothing has been timed, so this returns None
        for the repetition to begin again, unless a test has failed.
        """
        placement = self.benchmark.placement
        placement.tried_apart = True
        late_side = _other(early_side)
        finished = {early_side: self._finish_test(early_side, early_reply)}
        self._tear_down(early_side)

        patience_s = _UNLOCKED_WAIT_IN_SETUPS * early_setup_s + _UNLOCKED_EXTRA_WAIT_S
        placement.apart = first_to_speak([self.workers[late_side]], patience_s) is not None
        finished[late_side] = self._finish_test(late_side, self._receive(late_side))
        self._tear_down(late_side)

        if all(map(_has_passed, finished.values())):
            return None
        return [finished[PARENT], finished[PATCH]]

    def _find_out_if_sides_clash(self, finished: list[Finished]) -> bool:
        """Returns whether a test failed because both sides want one fixed port or file, and if so places them apart.

        A failure is put down to that only if the parent shows it: it passes alone, and fails beside the patch.
        """
        placement = self.benchmark.placement
        if len(finished) == 1 or placement.tried_apart or all(map(_has_passed, finished)):
            return False
        placement.tried_apart = True
        if any(worker.lost for worker in self.workers):
            return False
        self._tear_down(PARENT)
        self._tear_down(PATCH)

        self._start_test(PARENT, again=True)
        parent_alone = self._finish_test(PARENT, self._receive(PARENT))
        if not _has_passed(parent_alone):
            return False

        # The patch sets up first, so that it holds whatever the two compete for.
        self._start_test(PATCH, again=True)
        patch_reply = self._receive(PATCH)
        self._start_test(PARENT, again=True)
        parent_reply = self._receive(PARENT)
        self._finish_test(PATCH, patch_reply)
        parent_beside_patch = self._finish_test(PARENT, parent_reply)
        placement.apart = not _has_passed(parent_beside_patch)
        return placement.apart

    def _run_apart(self) -> list[Finished]:
        """Runs a few turns, in which each side sets up, is timed and tears down before the other begins."""
        began = system.seconds()
        self.benchmark.placement.pinned = False
        finished: dict[int, Finished] = {}
        ready: dict[int, Ready] = {}
        for turn in range(MOST_TURNS_APART):
            is_later_turn = turn > 0
            for side in self._order_of_sides(turn):
                self._start_test(side, again=is_later_turn)
                reply = self._receive(side)
                if isinstance(reply, Ready):
                    ready[side] = reply
                    with contextlib.suppress(RunnerFailed, WorkerLost):
                        self._trials.time_one_side(side, ready, turn)
                this_turn = self._finish_test(side, reply)
                finished[side] = _with_later_turn(finished[side], this_turn) if is_later_turn else this_turn
            if system.seconds() - began > APART_S or not all(map(_has_passed, finished.values())):
                break
        return [finished[PARENT], finished[PATCH]]

    def _order_of_sides(self, turn: int) -> tuple[int, int]:
        """The patch opens the first turn, since its reply says what is to be timed. The order then alternates."""
        if turn == 0 or (turn + self.repetition_id) % 2:
            return PATCH, PARENT
        return PARENT, PATCH

    def _start_test(self, side: int, next_id: str | None = None, *, again: bool = False) -> None:
        """Asks a worker to run the test. With `again`, it leaves out all that one run in a process is enough for."""
        benchmark = self.benchmark
        is_first_run = self._is_first and not again
        compares_work = len(self.workers) == 2 and (self._is_first or benchmark.work_differs)
        request = messages.RunItem(
            id=benchmark.item,
            outlines_work=compares_work and not again,
            next_id=next_id,
            known=benchmark.lines[side].one(Case),
            timed=True,
            first=is_first_run,
            error_rate=benchmark.rules.error_rate,
            checks_limits=is_first_run and side == PATCH,
        )
        self.workers[side].send(request)

    def _receive(self, side: int) -> messages.Message:
        """Returns a worker's next reply. The loss of the worker counts as the end of its test."""
        try:
            return self.workers[side].receive()
        except WorkerLost as lost:
            return Finished([lost.closing(self.benchmark.id)])

    def _finish_test(self, side: int, last_reply: messages.Message) -> Finished:
        """Returns how a worker's test ended. If the worker is still waiting to be timed, it is released first."""
        if isinstance(last_reply, Ready):
            self.workers[side].send(messages.Release())
            last_reply = self._receive(side)
        assert isinstance(last_reply, Finished)
        return last_reply

    def _tear_down(self, side: int) -> None:
        self.workers[side].send(messages.TearDown())
        self._receive(side)

    def _record_side(self, side: int, finished: Finished) -> list[Event]:
        benchmark = self.benchmark
        *reported, closing = [structs.replace(line, case=benchmark.id) for line in finished.events]
        assert isinstance(closing, Benchmark)
        known_to_be_wrong = benchmark.lines[side].wrong

        new_lines: list[Event] = []
        for line in reported:
            if isinstance(line, FirstCall | Cost):
                line = structs.replace(line, repetition_id=self.repetition_id)
            if self._is_first or _adds_to_the_first_repetition(line, known_to_be_wrong):
                new_lines.append(line)
        new_lines += self._trials.lines[side]
        if closing.status not in TIMED_STATUSES:
            new_lines = [_without_its_time(line) for line in new_lines]

        for new_line in new_lines:
            benchmark.lines[side].add(new_line)
        benchmark.close(side, closing)
        return new_lines


def _other(side: int) -> int:
    return PATCH if side == PARENT else PARENT


def _has_passed(finished: Finished) -> bool:
    """Returns whether the test passed or was skipped."""
    closing = finished.events[-1]
    return getattr(closing, "status", None) in ("pass", "skipped")


def _with_later_turn(earlier_turns: Finished, later_turn: Finished) -> Finished:
    """Merges the reports of one side. The first turn has all the lines, but any turn may have a failure."""
    lines = earlier_turns.events[:-1]
    failures = [line for line in later_turn.events if isinstance(line, ValidationFailure)]
    closing = later_turn.events[-1]
    return Finished([*lines, *failures, closing])


def _adds_to_the_first_repetition(line: Event, known_to_be_wrong: set[str]) -> bool:
    """Returns whether a later repetition keeps this line. The others only repeat what the first process said."""
    if isinstance(line, ValidationFailure):
        return line.implementation not in known_to_be_wrong
    return isinstance(line, Work | FirstCall | Cost)


def _without_its_time(line: Event) -> Event:
    """Marks an observation as one of a failed test, so that it never becomes a number. Other lines stay as they are."""
    return line.discarded("test_failed") if isinstance(line, Observation) else line
