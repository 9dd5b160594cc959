"""Timing the implementations of one benchmark against each other, in this process."""

import statistics
from collections.abc import Callable

from .. import system
from ..analysis import error_rates
from ..analysis.comparisons import compare
from ..analysis.intervals import samples_needed
from ..analysis.verdicts import GROSS_SAMPLES
from ..record.contents import CaseRecord
from ..record.events import Calibration, Case, Event, Observation, Yardstick
from ..record.protocol import Protocol
from .loop import Look, Measure, RunnerFailed, Schedule, Trial
from .seeds import Seeds
from .study import Subject
from .timer import undisturbed


def schedule_for(protocol: Protocol, error_rate: float, runners: int, datasets: int = 1) -> Schedule:
    """Quick calls reach each look by time. Slow ones reach it by blocks: the first can tell a gross
    difference, and the second is the earliest with an interval at this error rate."""
    enough = samples_needed(error_rates.of_look(error_rates.of_comparison(error_rate, runners - 1), in_process=True))
    first, second, third = (milliseconds / 1000 for milliseconds in protocol.looks_ms)
    looks = [
        Look(first, GROSS_SAMPLES),
        Look(second, enough + 2),
        Look(third, 4 * enough),
        Look(third, 10 * enough),
    ]
    if runners == 1 or datasets > 1:  # there is no verdict to wait for
        looks = [Look(max(first / 2, min(first, third / datasets)), 6)]
    return Schedule(
        looks=looks,
        batch_s=protocol.batch_us / 1e6,
        warmup_s=protocol.warmup_ms / 1000,
        explore_s=protocol.explore_ms / 1000,
        budget_s=protocol.budget_s / datasets,
    )


class _Yardstick:
    """A fixed piece of work, timed now and then, that tells a slow machine from slow code."""

    INTERVAL_S = 0.01

    def __init__(self) -> None:
        self.times_ns: list[int] = []
        self._due = 0.0

    def __call__(self) -> None:
        if system.seconds() < self._due:
            return
        start = system.Clocks.wall_ns()
        counts: dict[int, int] = {}
        for number in range(1000):
            counts[number * 7 % 101] = len(str(number))
        sorted(counts, key=counts.__getitem__)
        self.times_ns.append(system.Clocks.wall_ns() - start)
        self._due = system.seconds() + self.INTERVAL_S


def time_in_process(
    subject: Subject,
    case: Case,
    protocol: Protocol,
    seeds: Seeds,
    measure: Measure,
    emit: Callable[[Event], None],
    outliers: str = "report",
) -> None:
    yardstick = _Yardstick()
    # A forked worker inherits the pin, so that both sides of a comparison share one core's speed.
    core = system.current_core() if subject.isolates and not _uses_helpers(subject, case) else None
    with undisturbed(), system.pinned(core):
        for dataset in range(subject.datasets):
            blocks = 0
            while names := subject.valid(dataset):
                lines = CaseRecord(case.case, [case])

                def decided(lines: CaseRecord = lines) -> bool:
                    return all(comparison.settled for comparison in compare(lines, outliers))

                try:
                    with subject.runners(dataset) as runners:
                        measure(
                            Trial(
                                case=case.case,
                                runners=runners,
                                schedule=schedule_for(protocol, case.error_rate, len(names), subject.datasets),
                                seeds=seeds,
                                emit=lines.add,
                                dataset_id=dataset,
                                first_block_id=blocks,
                                decided=decided,
                                between_cycles=yardstick,
                            )
                        )
                    failure = None
                except RunnerFailed as error:
                    failure = error
                for calibration in lines.all(Calibration):
                    emit(calibration)
                for observation in lines.all(Observation):
                    emit(observation.discarded("interrupted") if failure else observation)
                    blocks = max(blocks, (observation.block_id or 0) + 1)
                if failure is None:
                    break
                subject.reject(failure.name, dataset, failure.fault)  # and start again without it
    if yardstick.times_ns:
        emit(Yardstick(case=case.case, elapsed_us=max(1, statistics.median(yardstick.times_ns)) / 1000))


def _uses_helpers(subject: Subject, case: Case) -> bool:
    calls = filter(None, map(subject.first_call, case.implementations))
    return any(call.helper_ns > max(call.elapsed_ns / 10, 100_000) for call in calls)
