"""Timing the implementations of one benchmark against each other, in the process that runs its test.

Each dataset gets one trial of the measurement loop. If an implementation fails in it, the trial's times are discarded,
and it starts again without that one. The implementations take turns, unless all are slow and only compute. Those run
at once, each in a fork, on one core.

A *trial* is one run of that loop (see `measuring/timing/loop.py`). In it, a *block* is one batch of calls of each
implementation, and a *checkpoint* is a point at which a verdict is sought. The *totals* compare all the time spent, and
so show rare slow calls that medians hide. *Yardsticks* are fixed pieces of work that show the machine's speed.
"""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterator

from pytest_maremark import system
from pytest_maremark.measuring.statistics import error_rates
from pytest_maremark.measuring.statistics.comparisons import compare
from pytest_maremark.measuring.statistics.intervals import samples_needed
from pytest_maremark.measuring.statistics.verdicts import GROSS_SAMPLES, MUST_RULE_OUT
from pytest_maremark.measuring.timing.loop import (
    Batch,
    Checkpoint,
    Measure,
    RunnerFailed,
    Schedule,
    Trial,
    observed_alone,
)
from pytest_maremark.measuring.timing.probing import AT_ONCE_FROM_S, probe
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.measuring.timing.subject import Subject
from pytest_maremark.measuring.timing.timer import undisturbed
from pytest_maremark.measuring.timing.yardsticks import Yardsticks
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import Calibration, Case, Event, Observation, Yardstick
from pytest_maremark.record.protocol import RARE_CALLS, Protocol

from .isolated_runner import IsolatedRunner
from .study import Study

_SPARE_BLOCKS = 2
"""The second checkpoint waits for this many blocks more than the fewest that give an interval at all."""

_THIRD_CHECKPOINT_FACTOR = 4
"""The third checkpoint waits for this many times those fewest blocks, which narrows the interval of a slow call."""

_FOURTH_CHECKPOINT_FACTOR = 10
"""The fourth waits for this many times as many. It is the last, unless rare calls leave the totals open."""

_BUDGET_SHARE_FOR_TOTALS = 0.5
"""Where rare calls leave the totals open, timing goes on until this share of the budget is spent."""

_SUSPECT_TOTAL_RATIO = 1 + MUST_RULE_OUT / 2
"""Open totals get that time only if their ratio is above this, half way to the slowdown that must be ruled out."""

_BLOCKS_WITHOUT_VERDICT = 6
"""A trial that waits for no verdict runs at least this many blocks, so that even a slow call has several times."""

_HELPER_FRACTION = 10
"""A call uses other threads or processes if they compute for more than one part in this many of its time."""

_MIN_HELPER_NS = 100_000
"""They must also compute for more than this many nanoseconds, so that a trifle beside a short call does not count."""


def schedule_for(protocol: Protocol, error_rate: float, runners: int, datasets: int = 1) -> Schedule:
    """Plans one trial, which has this many runners and is on one of this many datasets.

    A checkpoint needs both its time and its blocks. So quick calls reach it by time, and slow ones by blocks.
    """
    comparison_rate = error_rates.of_comparison(error_rate, runners - 1)
    blocks_for_interval = samples_needed(error_rates.of_checkpoint(comparison_rate, in_process=True))
    first_s, second_s, third_s = (milliseconds / 1000 for milliseconds in protocol.looks_ms)
    if runners == 1 or datasets > 1:
        # This trial has no verdict of its own to wait for. It gets its share of the time, within limits.
        share_s = third_s / datasets
        seconds = max(first_s / 2, min(first_s, share_s))
        checkpoints = [Checkpoint(seconds, _BLOCKS_WITHOUT_VERDICT, RARE_CALLS, share_s)]
    else:
        checkpoints = [
            # The first can tell a gross difference, and the second is the earliest with an interval at this error rate.
            Checkpoint(first_s, GROSS_SAMPLES, RARE_CALLS, third_s),
            Checkpoint(second_s, blocks_for_interval + _SPARE_BLOCKS),
            Checkpoint(third_s, _THIRD_CHECKPOINT_FACTOR * blocks_for_interval),
            Checkpoint(third_s, _FOURTH_CHECKPOINT_FACTOR * blocks_for_interval),
            Checkpoint(protocol.budget_s * _BUDGET_SHARE_FOR_TOTALS, 0),
        ]
    return Schedule(
        checkpoints=checkpoints,
        batch_s=protocol.batch_us / 1e6,
        warmup_s=protocol.warmup_ms / 1000,
        explore_s=protocol.explore_ms / 1000,
        budget_s=protocol.budget_s / datasets,
    )


def time_in_process(
    subject: Subject,
    case: Case,
    protocol: Protocol,
    seeds: Seeds,
    measure: Measure,
    emit: Callable[[Event], None],
    outliers: str = "report",
) -> None:
    """Has `measure` time the valid implementations on every dataset, and emits the lines for the record."""
    yardsticks = Yardsticks()
    with undisturbed():
        _leave_out_a_needless_setup(subject)
        times_alone = _times_alone_if_they_can_share_a_core(subject, case)
        trials = _Trials(subject, case, protocol, seeds, measure, emit, outliers, times_alone, yardsticks)
        # A forked worker inherits the pin, so that both sides of a comparison share one core's speed.
        should_pin = bool(times_alone) or (subject.isolates and not _uses_other_cores(subject, case))
        core = system.current_core() if should_pin else None
        with system.pinned(core):
            for dataset in range(subject.datasets):
                trials.time_dataset(dataset)
    for name, batch in times_alone.items():
        emit(observed_alone(case.case, name, batch))
    medians_us = yardsticks.medians_us
    if medians_us:
        emit(Yardstick(case=case.case, elapsed_us=medians_us[0], others_us=medians_us[1:]))


@dataclasses.dataclass
class _Trials:
    """Runs the trials of one benchmark."""

    subject: Subject
    case: Case
    protocol: Protocol
    seeds: Seeds
    measure: Measure
    emit: Callable[[Event], None]
    outliers: str
    times_alone: dict[str, Batch]
    """If the implementations are to run at once, this has the time of one call of each by itself. Else it is empty."""
    yardsticks: Yardsticks

    def time_dataset(self, dataset: int) -> None:
        """Runs trials until one ends without a failure, or no valid implementation is left."""
        next_block_id = 0
        while names := self.subject.valid(dataset):
            # The lines wait here, since only the trial's end shows whether its times count.
            lines = CaseRecord(self.case.case, [self.case])
            trial = self._plan_trial(dataset, names, lines, next_block_id)
            failure = self._run_trial(trial)
            for calibration in lines.all(Calibration):
                self.emit(calibration)
            for observation in lines.all(Observation):
                self.emit(observation.discarded("interrupted") if failure else observation)
                next_block_id = max(next_block_id, (observation.block_id or 0) + 1)
            if failure is None:
                return
            self.subject.reject(failure.name, dataset, failure.fault)

    def _plan_trial(self, dataset: int, names: list[str], lines: CaseRecord, first_block_id: int) -> Trial:
        """Returns a trial that writes to `lines`, and still lacks its runners."""
        seconds_alone: list[float] | tuple[()] = ()
        if self.times_alone and len(names) > 1:
            seconds_alone = [self.times_alone[name].elapsed_ns / 1e9 for name in names]
        checkpoint_numbers = itertools.count(1)
        return Trial(
            case=self.case.case,
            runners=(),
            schedule=schedule_for(self.protocol, self.case.error_rate, len(names), self.subject.datasets),
            seeds=self.seeds,
            emit=lines.add,
            dataset_id=dataset,
            first_block_id=first_block_id,
            at_once=seconds_alone,
            decided=functools.partial(_may_stop, lines, self.outliers, checkpoint_numbers),
            between_cycles=self.yardsticks,
        )

    def _run_trial(self, trial: Trial) -> RunnerFailed | None:
        """Returns the failure of an implementation, if one ended the trial."""
        try:
            if isinstance(self.subject, Study) and trial.at_once:
                self._run_in_forks(self.subject, trial)
            else:
                with self.subject.runners(trial.dataset_id) as runners:
                    self.measure(dataclasses.replace(trial, runners=runners))
        except RunnerFailed as failure:
            return failure
        return None

    def _run_in_forks(self, study: Study, trial: Trial) -> None:
        with study.runners(trial.dataset_id, forked=True) as runners:
            self.measure(dataclasses.replace(trial, runners=runners))
            # The state that the timed calls have left ends with the forks, so it must be checked here.
            for runner in runners:
                if isinstance(runner, IsolatedRunner):
                    runner.recheck()


def _may_stop(lines: CaseRecord, outliers: str, checkpoint_numbers: Iterator[int]) -> bool:
    """Says whether the trial may end at its next checkpoint."""
    open_comparisons = [comparison for comparison in compare(lines, outliers) if not comparison.settled]
    checkpoint_number = next(checkpoint_numbers)
    if checkpoint_number < error_rates.CHECKPOINTS_IN_PROCESS:
        return not open_comparisons
    for comparison in open_comparisons:
        if comparison.basis == "total" and (comparison.ratio or 1) > _SUSPECT_TOTAL_RATIO:
            return False
    return True


def _leave_out_a_needless_setup(subject: Subject) -> None:
    """Switches off the test's setup between calls, if it is costly and every implementation works alike without it."""
    setup = subject.setup
    if not setup:
        return
    try:
        with subject.runners(0) as runners:
            setup.is_left_out = all(setup.can_be_left_out(runner) for runner in runners)
    except RunnerFailed as failure:
        subject.reject(failure.name, 0, failure.fault)


def _times_alone_if_they_can_share_a_core(subject: Subject, case: Case) -> dict[str, Batch]:
    """Returns the time of one call of each implementation if they are to run at once, and else nothing.

    Slow calls run at once, each in a fork, but not where the forks would share a file, a lock or an event loop.
    """
    if not _are_several_slow_synchronous_calls(subject):
        return {}
    if subject.isolates or case.timer:
        return {}
    if not system.CAN_FORK or threading.active_count() > 1:
        return {}
    try:
        with subject.runners(0) as runners:
            traits_by_name = {runner.name: probe(runner) for runner in runners}
    except RunnerFailed as failure:
        subject.reject(failure.name, 0, failure.fault)
        return {}
    for traits in traits_by_name.values():
        if not traits.can_share_a_core or traits.reads_or_writes:
            return {}
    return {name: traits.alone for name, traits in traits_by_name.items()}


def _are_several_slow_synchronous_calls(subject: Subject) -> bool:
    names = subject.valid(0)
    for name in names:
        call = subject.first_call(name)
        if call is None or call.awaited or call.lazy_async:
            return False
        if call.elapsed_ns < AT_ONCE_FROM_S * 1e9:
            return False
    return len(names) > 1


def _uses_other_cores(subject: Subject, case: Case) -> bool:
    """Says whether a first call had other threads or processes compute for it, which one core would slow down."""
    for name in case.implementations:
        call = subject.first_call(name)
        if call and call.helper_ns > max(call.elapsed_ns / _HELPER_FRACTION, _MIN_HELPER_NS):
            return True
    return False
