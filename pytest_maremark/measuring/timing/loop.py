"""The one measurement loop: warm up, calibrate, explore, then balanced blocks until a look decides."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from pytest_maremark import system
from pytest_maremark.record.events import Calibration, Event, Observation

from .seeds import Seeds

# A call this slow is not warmed up, so its first run counts as a sample.
SLOW_CALL_S = 1.0
# Untimed setup may stretch a batch to this many times its target, and no further.
MAX_STRETCH = 8
_MOST_DELAY = 5
"""How many times as long other processes may make a look for rare costs."""


class Batch(NamedTuple):
    elapsed_ns: int
    preempted_ns: int = 0


class Runner(Protocol):
    """A thing that can run a batch: a function here, one in another process, or a tuning candidate."""

    name: str
    repeatable: bool
    """False if it has a single batch to give."""

    def run(self, iterations: int) -> Batch:
        """Raises `RunnerFailed` in place of a time if the implementation fails."""
        ...


@runtime_checkable
class Concurrent(Protocol):
    """A runner in a process of its own, which need not be waited for."""

    def start(self, iterations: int) -> None: ...

    def finish(self) -> Batch: ...


class RunnerFailed(Exception):
    def __init__(self, name: str, fault: object) -> None:
        super().__init__(f"{name}: {fault}")
        self.name = name
        self.fault = fault


class Checkpoint(NamedTuple):
    """When to ask for a verdict: once both are reached. Times are for one runner."""

    seconds: float
    blocks: int
    calls: int = 0
    """Wanted too, so that a rare cost is met, but for no longer than `seconds_for_calls`."""
    seconds_for_calls: float = 0

    def fits(self, call_s: float) -> bool:
        return self.calls * call_s <= self.seconds_for_calls

    def lacks_calls(self, made: int, seconds: float, call_s: float) -> bool:
        """Calls that would fit in that time by themselves are finished on a busy machine too, if they are well on."""
        is_delayed = self.fits(call_s) and made * _MOST_DELAY >= self.calls
        return made < self.calls and seconds < self.seconds_for_calls * (_MOST_DELAY if is_delayed else 1)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    looks: Sequence[Checkpoint]
    batch_s: float
    warmup_s: float
    explore_s: float = 0
    budget_s: float


@dataclass(kw_only=True)
class Trial:
    """Runners to be timed side by side on one dataset."""

    case: str
    runners: Sequence[Runner]
    schedule: Schedule
    seeds: Seeds
    emit: Callable[[Event], None]
    dataset_id: int = 0
    repetition_id: int = 0
    first_block_id: int = 0
    at_once: Sequence[float] = ()
    """Seconds for one call of each runner, if they share one core and are to run each block at the same time."""
    decided: Callable[[], bool] = lambda: False
    between_cycles: Callable[[], None] = lambda: None
    clock: Callable[[], float] = system.seconds


Measure = Callable[[Trial], object]


def williams(count: int) -> list[list[int]]:
    """Orders in which each of `count` takes each position, and follows each other one, equally often."""
    first = [(index + 1) // 2 if index % 2 else -index // 2 % count for index in range(count)]
    rows = [[(entry + shift) % count for entry in first] for shift in range(count)]
    return rows + [row[::-1] for row in rows] if count % 2 and count > 1 else rows


def measure(trial: Trial) -> None:
    _Loop(trial).run()


class _Loop:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.count = len(trial.runners)
        self.sizes = [1] * self.count
        self.block_ids = itertools.count(trial.first_block_id)
        self.confirmed = 0
        self.deadline = trial.clock() + trial.schedule.budget_s * self.count

    def run(self) -> None:
        trial, schedule = self.trial, self.trial.schedule
        self.at_once = bool(trial.at_once)
        if self.at_once:
            self.call_s = list(trial.at_once)
        else:
            self._warm_up()
        if not all(runner.repeatable for runner in trial.runners):
            return
        if max(self.call_s) < schedule.explore_s:
            self._run_until(Checkpoint(schedule.explore_s, 1), trial.clock(), "exploratory")
        start = trial.clock()
        for look in schedule.looks:
            self._run_until(look, start, "confirmatory")
            if look is schedule.looks[-1] or self._out_of_time() or trial.decided():
                return

    def _out_of_time(self) -> bool:
        return self.confirmed > 0 and self.trial.clock() >= self.deadline

    def _warm_up(self) -> None:
        """Take turns with growing batches, then fix each batch's size."""
        trial, schedule = self.trial, self.trial.schedule
        first = [runner.run(1) for runner in trial.runners]
        self.call_s = [max(batch.elapsed_ns, 1) / 1e9 for batch in first]
        once = not all(runner.repeatable for runner in trial.runners)
        if once or max(self.call_s) >= SLOW_CALL_S:
            block_id = next(self.block_ids)
            self.confirmed += 1
            for index, batch in enumerate(first):
                self._observe(index, batch, "confirmatory", block_id, block_id, index)
        warming = [] if once else [i for i in range(self.count) if self.call_s[i] < schedule.warmup_s]
        limits = [1] * self.count
        until = trial.clock() + schedule.warmup_s * len(warming)
        for rounds in range(1000 if warming else 0):
            for index in warming:
                size, started = self.sizes[index], trial.clock()
                batch = trial.runners[index].run(size)
                wall_s = max(trial.clock() - started, 1e-9) / size
                self.call_s[index] = min(self.call_s[index], max(batch.elapsed_ns / size, 1) / 1e9)
                limits[index] = max(limits[index], int(MAX_STRETCH * schedule.batch_s / wall_s))
                self.sizes[index] = min(self._target(index), limits[index], size * 16)
            grown = all(self.sizes[i] == min(self._target(i), limits[i]) for i in warming)
            if trial.clock() >= until and (grown or rounds >= 4):
                break
        self._equalise()
        for runner, size, call_s in zip(trial.runners, self.sizes, self.call_s, strict=True):
            trial.emit(
                Calibration(
                    case=trial.case,
                    implementation=runner.name,
                    dataset_id=trial.dataset_id,
                    repetition_id=trial.repetition_id,
                    batch_iterations=size,
                    elapsed_us=size * call_s * 1e6,
                    target_elapsed_us=schedule.batch_s * 1e6,
                )
            )

    def _target(self, index: int) -> int:
        return math.ceil(self.trial.schedule.batch_s / self.call_s[index])

    def _equalise(self) -> None:
        """A batch's first call is its coldest, so close rivals must spread it over as many calls."""
        leader = 0
        for index in sorted(range(self.count), key=self.call_s.__getitem__, reverse=True):
            if not self.call_s[leader] >= self.call_s[index] > self.call_s[leader] / 2:
                leader = index
            self.sizes[index] = self.sizes[leader]

    def _run_until(self, look: Checkpoint, start: float, phase: Literal["exploratory", "confirmatory"]) -> None:
        trial, blocks = self.trial, self.confirmed
        # Slow calls reach a look inside a long cycle; quick ones finish the cycle first.
        mid_cycle = sum(self.call_s) * 2 * self.count > trial.schedule.budget_s / 10

        def seconds() -> float:
            return (trial.clock() - start) / self.count

        def lacks_calls() -> bool:
            return look.lacks_calls(blocks * min(self.sizes), seconds(), max(self.call_s))

        def reached() -> bool:
            return blocks >= look.blocks and seconds() >= look.seconds and not lacks_calls()

        def is_late() -> bool:
            return self._out_of_time() and not (look.fits(max(self.call_s)) and lacks_calls())

        while not reached() and not is_late():
            trial.between_cycles()
            for block_id, cycle_id, order in self._cycle():
                batches = (self._all_at_once(order) if self.at_once else None) or self._in_turns(order)
                for position, (index, batch) in enumerate(zip(order, batches, strict=True)):
                    self._observe(index, batch, phase, block_id, cycle_id, position)
                blocks += 1
                self.confirmed += phase == "confirmatory"
                if is_late() or (mid_cycle and reached()):
                    return

    def _in_turns(self, order: list[int]) -> list[Batch]:
        return [self.trial.runners[index].run(self.sizes[index]) for index in order]

    def _all_at_once(self, order: list[int]) -> list[Batch] | None:
        """The scheduler slices them finely, so that all meet the machine in the same mood."""
        runners = [runner for index in order if isinstance(runner := self.trial.runners[index], Concurrent)]
        batches, failures = [], []
        for runner in runners:
            runner.start(1)
        for runner in runners:
            try:
                batches.append(runner.finish())
            except RunnerFailed as failure:  # the others' answers must still be read
                failures.append(failure)
        if failures:
            raise failures[0]
        # One that slept has no time of its own to tell from its rivals'. The rest of the trial takes turns.
        self.at_once = all(batch.preempted_ns > batch.elapsed_ns / 50 for batch in batches)
        return batches if self.at_once else None

    def _cycle(self) -> Iterator[tuple[int, int, list[int]]]:
        """A cycle is named after its first block. Its rows are shuffled, so nothing periodic keeps step."""
        trial, cycle_id = self.trial, next(self.block_ids)
        rows = williams(self.count)
        seed = trial.seeds.derive("order", dataset=trial.dataset_id, repetition=trial.repetition_id, block=cycle_id)
        random.Random(seed).shuffle(rows)
        for index, order in enumerate(rows):
            yield next(self.block_ids) if index else cycle_id, cycle_id, order

    def _observe(
        self,
        index: int,
        batch: Batch,
        phase: Literal["exploratory", "confirmatory"],
        block_id: int,
        cycle_id: int,
        position: int,
    ) -> None:
        trial, size = self.trial, self.sizes[index]
        observation = Observation(
            case=trial.case,
            implementation=trial.runners[index].name,
            dataset_id=trial.dataset_id,
            repetition_id=trial.repetition_id,
            block_id=block_id,
            cycle_id=cycle_id,
            position=position,
            phase=phase,
            elapsed_us=round(max(batch.elapsed_ns, 0) / size / 1000, 6),
            preempted_us=round(batch.preempted_ns / size / 1000, 6),
            iterations=size,
            at_once=self.at_once,
        )
        trial.emit(observation if observation.usable else observation.discarded("below_clock_resolution"))


def observed_alone(case: str, name: str, batch: Batch, repetition: int = 0) -> Observation:
    """Calls that share a core also share its caches, so a time to show comes from one that did not."""
    return Observation(
        case=case,
        implementation=name,
        dataset_id=0,
        repetition_id=repetition,
        phase="exploratory",
        elapsed_us=batch.elapsed_ns / 1000,
        preempted_us=batch.preempted_ns / 1000,
        iterations=1,
    )
