"""Timing the implementations of one benchmark against each other, in this process."""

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

from .runners import IsolatedRunner
from .study import Study


def schedule_for(protocol: Protocol, error_rate: float, runners: int, datasets: int = 1) -> Schedule:
    """Quick calls reach each look by time. Slow ones reach it by blocks: the first can tell a gross
    difference, and the second is the earliest with an interval at this error rate."""
    enough = samples_needed(
        error_rates.of_checkpoint(error_rates.of_comparison(error_rate, runners - 1), in_process=True)
    )
    first, second, third = (milliseconds / 1000 for milliseconds in protocol.looks_ms)
    looks = [
        Checkpoint(first, GROSS_SAMPLES, RARE_CALLS, third),
        Checkpoint(second, enough + 2),
        Checkpoint(third, 4 * enough),
        Checkpoint(third, 10 * enough),
        Checkpoint(protocol.budget_s / 2, 0),  # only where rare calls leave the totals open
    ]
    if runners == 1 or datasets > 1:  # there is no verdict to wait for
        looks = [Checkpoint(max(first / 2, min(first, third / datasets)), 6, RARE_CALLS, third / datasets)]
    return Schedule(
        looks=looks,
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
    yardsticks = Yardsticks()
    with undisturbed():
        _leave_out_a_needless_setup(subject)
        alone = _times_if_they_can_share_a_core(subject, case)
        # A forked worker inherits the pin, so that both sides of a comparison share one core's speed.
        with system.pinned(
            system.current_core() if alone or (subject.isolates and not _uses_helpers(subject, case)) else None
        ):
            for dataset in range(subject.datasets):
                blocks = 0
                while names := subject.valid(dataset):
                    lines = CaseRecord(case.case, [case])
                    trial = Trial(
                        case=case.case,
                        runners=(),
                        schedule=schedule_for(protocol, case.error_rate, len(names), subject.datasets),
                        seeds=seeds,
                        emit=lines.add,
                        dataset_id=dataset,
                        first_block_id=blocks,
                        at_once=[alone[name].elapsed_ns / 1e9 for name in names] if alone and len(names) > 1 else (),
                        decided=functools.partial(_decided, lines, outliers, itertools.count(1)),
                        between_cycles=yardsticks,
                    )
                    failure = _attempt(subject, trial, measure)
                    for calibration in lines.all(Calibration):
                        emit(calibration)
                    for observation in lines.all(Observation):
                        emit(observation.discarded("interrupted") if failure else observation)
                        blocks = max(blocks, (observation.block_id or 0) + 1)
                    if failure is None:
                        break
                    subject.reject(failure.name, dataset, failure.fault)  # and start again without it
    for name, batch in alone.items():
        emit(observed_alone(case.case, name, batch))
    if medians := yardsticks.medians_us:
        emit(Yardstick(case=case.case, elapsed_us=medians[0], others_us=medians[1:]))


def _leave_out_a_needless_setup(subject: Subject) -> None:
    if subject.setup:
        try:
            with subject.runners(0) as runners:
                subject.setup.is_left_out = all(map(subject.setup.can_be_left_out, runners))
        except RunnerFailed as failure:
            subject.reject(failure.name, 0, failure.fault)


def _attempt(subject: Subject, trial: Trial, measure: Measure) -> RunnerFailed | None:
    forks = isinstance(subject, Study) and bool(trial.at_once)
    try:
        with (
            subject.runners(trial.dataset_id, forked=True)
            if isinstance(subject, Study) and forks
            else subject.runners(trial.dataset_id) as runners
        ):
            measure(dataclasses.replace(trial, runners=runners))
            for runner in runners:
                if forks and isinstance(runner, IsolatedRunner):
                    runner.recheck()
    except RunnerFailed as failure:
        return failure
    return None


def _decided(lines: CaseRecord, outliers: str, looks: Iterator[int]) -> bool:
    open_ones = [comparison for comparison in compare(lines, outliers) if not comparison.settled]
    if next(looks) < error_rates.CHECKPOINTS_IN_PROCESS:
        return not open_ones
    return not any(one.basis == "total" and (one.ratio or 1) > 1 + MUST_RULE_OUT / 2 for one in open_ones)


def _times_if_they_can_share_a_core(subject: Subject, case: Case) -> dict[str, Batch]:
    """Slow calls run at once, each in a fork. Not where forks would share a file, a lock or an event loop."""
    names = subject.valid(0)
    calls = [call for call in map(subject.first_call, names) if call and not (call.awaited or call.lazy_async)]
    if len(calls) < max(2, len(names)) or min(call.elapsed_ns for call in calls) < AT_ONCE_FROM_S * 1e9:
        return {}
    if subject.isolates or case.timer or not system.CAN_FORK or threading.active_count() > 1:
        return {}
    try:
        with subject.runners(0) as runners:
            natures = {runner.name: probe(runner) for runner in runners}
    except RunnerFailed as failure:
        subject.reject(failure.name, 0, failure.fault)
        return {}
    can_share = all(one.can_share_a_core and not one.reads_or_writes for one in natures.values())
    return {name: one.alone for name, one in natures.items()} if can_share else {}


def _uses_helpers(subject: Subject, case: Case) -> bool:
    calls = filter(None, map(subject.first_call, case.implementations))
    return any(call.helper_ns > max(call.elapsed_ns / 10, 100_000) for call in calls)
