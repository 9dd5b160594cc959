"""The one measurement loop, which times several runners side by side.

A shared machine's speed drifts, so only neighbours in time compare. The runners therefore take short turns:

- a *batch* is some calls of one runner, timed together;
- a *block* is one batch of each runner;
- a *cycle* is one block in each of a balanced set of orders.

`measure` first warms the runners up, and fixes the size of each one's batches. It then runs some *exploratory* blocks,
which enter no verdict, and then *confirmatory* ones from checkpoint to checkpoint, until the trial says that it is
decided or the budget ends. Calls that are too slow for short turns may instead run at once, on one core.

A *trial* is one run of this loop, on one dataset. A *rare cost* is one that only a few calls pay, so it takes many
calls to see it.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from pytest_maremark import system
from pytest_maremark.record.events import Calibration, Event, Observation

from .seeds import Seeds

_SLOW_CALL_S = 1.0
"""A call this slow is not warmed up, so its first run counts as a sample."""
_MOST_STRETCH = 8
"""Untimed setup may stretch a batch to this many times its target, and no further."""
_MOST_GROWTH = 16
"""In one round of the warm-up, a batch grows by at most this factor, since a few calls can be a poor guide."""
_MOST_WARM_UP_ROUNDS = 1000
"""The warm-up ends after this many rounds, even by a clock that does not advance."""
_ROUNDS_TO_GROW = 5
"""Batches that are still growing get this many rounds of warm-up, even if its time is over."""
_CLOSE_RATIO = 2
"""Runners whose calls differ by less than this factor get batches of the same size."""
_PARTS_OF_THE_BUDGET = 10
"""A cycle that takes more than one of this many parts of the budget is not finished once a checkpoint is reached."""
_MOST_DELAY = 5
"""Other processes may make the search for rare costs take this many times as long."""
_PARTS_OF_A_BATCH = 50
"""A batch that shared its core counts as having slept, unless it was preempted for over one of this many parts."""
_DECIMALS = 6
"""The microseconds of one call are rounded to this many places, to keep the record short."""

_Phase = Literal["exploratory", "confirmatory"]


class Batch(NamedTuple):
    """The time of all the calls of one batch."""

    elapsed_ns: int
    preempted_ns: int = 0
    """The part of that time in which another process had the core."""
    with_setup_ns: int = 0
    """The time with the untimed work around the calls, in the process that made them. It is 0 if that is not known."""


class Runner(Protocol):
    """A thing that can run a batch: a function here, one in another process, or a tuning candidate."""

    name: str
    repeatable: bool
    """False if it can run only a single batch."""

    def run(self, iterations: int) -> Batch:
        """Times so many calls. It raises `RunnerFailed` if the implementation fails."""
        ...


@runtime_checkable
class Concurrent(Protocol):
    """A runner in a process of its own, whose batch can run while others do."""

    def start(self, iterations: int) -> None:
        """Begins a batch, and returns without waiting for it."""

    def finish(self) -> Batch:
        """Waits for that batch. It raises `RunnerFailed` if the implementation fails."""


class RunnerFailed(Exception):
    """An implementation failed while it was timed. Only the runner's owner knows what kind of thing `fault` is."""

    def __init__(self, name: str, fault: object) -> None:
        super().__init__(f"{name}: {fault}")
        self.name = name
        self.fault = fault


class Checkpoint(NamedTuple):
    """A point at which a verdict is sought. It is reached once each runner has had both its seconds and its blocks."""

    seconds: float
    blocks: int
    calls: int = 0
    """The number of calls that is wanted too, so that a rare cost shows."""
    seconds_for_calls: float = 0
    """How long each runner may take to make those calls."""

    def fits(self, call_s: float) -> bool:
        """Whether the wanted calls fit in their time, on a machine that does nothing else."""
        return self.calls * call_s <= self.seconds_for_calls

    def lacks_calls(self, made: int, seconds: float, call_s: float) -> bool:
        """Whether to go on for the sake of the wanted calls, after `made` of them in so many seconds.

        Calls that would fit in their time on an idle machine get longer on a busy one, if enough of them are done that
        the rest can follow.
        """
        if made >= self.calls:
            return False
        limit_s = self.seconds_for_calls
        is_well_under_way = made * _MOST_DELAY >= self.calls
        if self.fits(call_s) and is_well_under_way:
            limit_s *= _MOST_DELAY
        return seconds < limit_s


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long a trial takes. All times are for one runner."""

    checkpoints: Sequence[Checkpoint]
    batch_s: float
    """The time that one batch should take."""
    warmup_s: float
    explore_s: float = 0
    budget_s: float
    """The time after which the trial ends, even short of a checkpoint."""


@dataclass(kw_only=True)
class Trial:
    """Runners to be timed side by side on one dataset."""

    case: str
    runners: Sequence[Runner]
    schedule: Schedule
    seeds: Seeds
    emit: Callable[[Event], None]
    """Takes each `Calibration` and `Observation` as it is made."""
    dataset_id: int = 0
    repetition_id: int = 0
    first_block_id: int = 0
    at_once: Sequence[float] = ()
    """The seconds of one call of each runner, if they share one core and are to run each block at the same time."""
    decided: Callable[[], bool] = lambda: False
    """Tells at a checkpoint whether the trial may end there."""
    between_cycles: Callable[[], None] = lambda: None
    """Runs before each cycle, outside any batch."""
    clock: Callable[[], float] = system.seconds


Measure = Callable[[Trial], object]


def measure(trial: Trial) -> None:
    """Runs a trial to its end. A runner's `RunnerFailed` ends it early, and is passed on."""
    _Loop(trial).run()


def williams(count: int) -> list[list[int]]:
    """Returns orders in which each of `count` runners takes each position, and follows each other one, equally often.

    This is a Williams design: the order 0, 1, n-1, 2, n-2, ..., with each number raised by 0, 1, 2, ... modulo n.
    """
    first_order = []
    for position in range(count):
        if position % 2:
            first_order.append((position + 1) // 2)
        else:
            first_order.append((count - position // 2) % count)

    orders = []
    for shift in range(count):
        orders.append([(runner + shift) % count for runner in first_order])
    # An odd number of runners is balanced only together with the reversed orders.
    if count % 2 and count > 1:
        orders += [order[::-1] for order in orders]
    return orders


class _Block(NamedTuple):
    block_id: int
    cycle_id: int
    order: list[int]
    """The indexes of the runners, in the order in which they run."""


class _Loop:
    """The state of one trial. Its lists have one item for each runner."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._schedule = trial.schedule
        self._runner_count = len(trial.runners)
        self._batch_sizes = [1] * self._runner_count
        self._at_once = bool(trial.at_once)
        self._call_s = list(trial.at_once)
        """The least known time of one call. Unless the trial gives these, the warm-up finds them."""
        self._block_ids = itertools.count(trial.first_block_id)
        self._confirmatory_blocks = 0
        self._deadline = trial.clock() + self._schedule.budget_s * self._runner_count

    def run(self) -> None:
        trial = self._trial
        if not self._at_once:
            self._calibrate()
        if not self._all_are_repeatable():
            return

        explore_s = self._schedule.explore_s
        if max(self._call_s) < explore_s:
            self._run_until(Checkpoint(explore_s, blocks=1), trial.clock(), "exploratory")

        start = trial.clock()
        checkpoints = self._schedule.checkpoints
        for checkpoint in checkpoints:
            self._run_until(checkpoint, start, "confirmatory")
            if checkpoint is checkpoints[-1] or self._is_out_of_time() or trial.decided():
                return

    def _all_are_repeatable(self) -> bool:
        return all(runner.repeatable for runner in self._trial.runners)

    def _is_out_of_time(self) -> bool:
        """Whether the budget has ended. It never does before the first confirmatory block."""
        return self._confirmatory_blocks > 0 and self._trial.clock() >= self._deadline

    def _calibrate(self) -> None:
        """Finds the time of each runner's call, and fixes the size of its batches."""
        indexes = list(range(self._runner_count))
        first_batches = [runner.run(1) for runner in self._trial.runners]
        self._call_s = [max(batch.elapsed_ns, 1) / 1e9 for batch in first_batches]

        all_are_repeatable = self._all_are_repeatable()
        if not all_are_repeatable or max(self._call_s) >= _SLOW_CALL_S:
            block_id = next(self._block_ids)
            self._record_block(_Block(block_id, cycle_id=block_id, order=indexes), first_batches, "confirmatory")

        quick_runners = [index for index in indexes if self._call_s[index] < self._schedule.warmup_s]
        if all_are_repeatable and quick_runners:
            self._warm_up(quick_runners)
        self._equalise_batch_sizes()
        self._emit_calibrations()

    def _warm_up(self, indexes: list[int]) -> None:
        """Lets these runners take turns, with batches that grow towards the target time."""
        clock = self._trial.clock
        sizes = self._batch_sizes
        # Untimed work around each call, such as a setup, limits how many calls a batch can afford.
        affordable_sizes = [1] * self._runner_count

        def wanted_size(index: int) -> int:
            target_size = math.ceil(self._schedule.batch_s / self._call_s[index])
            return min(target_size, affordable_sizes[index])

        end = clock() + self._schedule.warmup_s * len(indexes)
        for rounds_done in range(1, _MOST_WARM_UP_ROUNDS + 1):
            sizes_just_run = list(sizes)
            for index in indexes:
                size = sizes[index]
                started = clock()
                batch = self._trial.runners[index].run(size)
                # Our own clock also counts how long a runner in another process waits for a core. On a busy machine
                # that would pass for a slow setup, and leave a quick call alone in its batch, where it is cold.
                with_setup_s = batch.with_setup_ns / 1e9 or clock() - started
                wall_s_per_call = max(with_setup_s - batch.preempted_ns / 1e9, 1e-9) / size
                timed_s_per_call = max(batch.elapsed_ns / size, 1) / 1e9

                self._call_s[index] = min(self._call_s[index], timed_s_per_call)
                affordable_size = int(_MOST_STRETCH * self._schedule.batch_s / wall_s_per_call)
                affordable_sizes[index] = max(affordable_sizes[index], affordable_size)
                sizes[index] = min(wanted_size(index), size * _MOST_GROWTH)

            # A size that has not yet been run may rest on one cold batch.
            are_fully_grown = sizes == sizes_just_run
            if clock() >= end and (are_fully_grown or rounds_done >= _ROUNDS_TO_GROW):
                return

    def _equalise_batch_sizes(self) -> None:
        """Gives each group of close rivals the batch size of its slowest member, the leader.

        A batch's first call is its coldest, so close rivals must spread that cost over equally many calls.
        """
        call_s = self._call_s
        slowest_first = sorted(range(self._runner_count), key=lambda index: call_s[index], reverse=True)
        leader = 0
        for index in slowest_first:
            is_close_to_leader = call_s[leader] / _CLOSE_RATIO < call_s[index] <= call_s[leader]
            if not is_close_to_leader:
                leader = index
            self._batch_sizes[index] = self._batch_sizes[leader]

    def _emit_calibrations(self) -> None:
        trial = self._trial
        for runner, size, call_s in zip(trial.runners, self._batch_sizes, self._call_s, strict=True):
            trial.emit(
                Calibration(
                    case=trial.case,
                    implementation=runner.name,
                    dataset_id=trial.dataset_id,
                    repetition_id=trial.repetition_id,
                    batch_iterations=size,
                    elapsed_us=size * call_s * 1e6,
                    target_elapsed_us=self._schedule.batch_s * 1e6,
                )
            )

    def _run_until(self, checkpoint: Checkpoint, start: float, phase: _Phase) -> None:
        """Runs cycles until the checkpoint is reached, counting from the time `start`, or until the budget ends."""
        blocks = self._confirmatory_blocks
        # Slow calls may reach a checkpoint in the middle of a cycle. Quick ones finish the cycle, to stay balanced.
        most_blocks_in_a_cycle = 2 * self._runner_count
        cycle_s = sum(self._call_s) * most_blocks_in_a_cycle
        may_stop_mid_cycle = cycle_s > self._schedule.budget_s / _PARTS_OF_THE_BUDGET

        while not self._has_reached(checkpoint, start, blocks) and not self._must_give_up(checkpoint, start, blocks):
            self._trial.between_cycles()
            for block in self._cycle():
                self._record_block(block, self._run_block(block.order), phase)
                blocks += 1
                if self._must_give_up(checkpoint, start, blocks):
                    return
                if may_stop_mid_cycle and self._has_reached(checkpoint, start, blocks):
                    return

    def _has_reached(self, checkpoint: Checkpoint, start: float, blocks: int) -> bool:
        if blocks < checkpoint.blocks or self._seconds_per_runner(start) < checkpoint.seconds:
            return False
        return not self._lacks_calls(checkpoint, start, blocks)

    def _must_give_up(self, checkpoint: Checkpoint, start: float, blocks: int) -> bool:
        """Whether the budget has ended. Wanted calls that only a busy machine has delayed may still be finished."""
        if not self._is_out_of_time():
            return False
        is_finishing_calls = checkpoint.fits(max(self._call_s)) and self._lacks_calls(checkpoint, start, blocks)
        return not is_finishing_calls

    def _lacks_calls(self, checkpoint: Checkpoint, start: float, blocks: int) -> bool:
        fewest_calls = blocks * min(self._batch_sizes)
        return checkpoint.lacks_calls(fewest_calls, self._seconds_per_runner(start), max(self._call_s))

    def _seconds_per_runner(self, start: float) -> float:
        return (self._trial.clock() - start) / self._runner_count

    def _cycle(self) -> Iterator[_Block]:
        """Yields the blocks of one cycle, whose id is that of its first block.

        The orders are shuffled, so that nothing periodic on the machine keeps step with them.
        """
        trial = self._trial
        cycle_id = next(self._block_ids)
        orders = williams(self._runner_count)
        seed = trial.seeds.derive("order", dataset=trial.dataset_id, repetition=trial.repetition_id, block=cycle_id)
        random.Random(seed).shuffle(orders)
        for index, order in enumerate(orders):
            block_id = cycle_id if index == 0 else next(self._block_ids)
            yield _Block(block_id, cycle_id, order)

    def _run_block(self, order: list[int]) -> list[Batch]:
        """Runs one batch of each runner, at once or in turns, and returns them in this order."""
        if self._at_once:
            batches = self._run_at_once(order)
            # A call's own time is its elapsed time less its preemption, which is large while rivals share its core. A
            # call that slept reports no preemption, so its own time is unknown. This block is then run again in turns,
            # as are all later ones. `batches` is empty if no runner is `Concurrent`.
            self._at_once = all(batch.preempted_ns > batch.elapsed_ns / _PARTS_OF_A_BATCH for batch in batches)
            if self._at_once and batches:
                return batches
        return [self._trial.runners[index].run(self._batch_sizes[index]) for index in order]

    def _run_at_once(self, order: list[int]) -> list[Batch]:
        """Runs one call of each runner at once. The scheduler slices them finely, so all see the same machine."""
        in_order = [self._trial.runners[index] for index in order]
        runners = [runner for runner in in_order if isinstance(runner, Concurrent)]
        for runner in runners:
            runner.start(1)

        batches = []
        failures = []
        for runner in runners:
            try:
                batches.append(runner.finish())
            except RunnerFailed as failure:  # The answers of the others must still be read.
                failures.append(failure)
        if failures:
            raise failures[0]
        return batches

    def _record_block(self, block: _Block, batches: list[Batch], phase: _Phase) -> None:
        """Emits an observation for each batch of a block, and counts the block."""
        trial = self._trial
        for position, (index, batch) in enumerate(zip(block.order, batches, strict=True)):
            size = self._batch_sizes[index]
            observation = Observation(
                case=trial.case,
                implementation=trial.runners[index].name,
                dataset_id=trial.dataset_id,
                repetition_id=trial.repetition_id,
                block_id=block.block_id,
                cycle_id=block.cycle_id,
                position=position,
                phase=phase,
                elapsed_us=round(max(batch.elapsed_ns, 0) / size / 1000, _DECIMALS),
                preempted_us=round(batch.preempted_ns / size / 1000, _DECIMALS),
                iterations=size,
                at_once=self._at_once,
            )
            if not observation.usable:
                observation = observation.discarded("below_clock_resolution")
            trial.emit(observation)
        if phase == "confirmatory":
            self._confirmatory_blocks += 1


def observed_alone(case: str, name: str, batch: Batch, repetition: int = 0) -> Observation:
    """Returns the observation of one call that had its core to itself. It enters no verdict.

    Calls that run at once share their core's caches, so the time to show comes from a call that did not.
    """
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
