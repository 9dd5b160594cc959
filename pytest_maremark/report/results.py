"""Works out what a record shows about speed: times, comparisons, crossovers and tunings.

A *case* is one benchmark with one set of parameters. The structs here, but for `Results`, are part of the JSON report.

An *observation* is one timed batch of calls. A *crossover* is where one implementation overtakes the baseline along a
*scale*, a numeric parameter such as a size. A *tuning* tries *candidates*, which are sets of parameters, in search of
the fastest. An argument named `policy` is the rule for outliers, and not the `Policy` that a tuning ends in.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct, structs

from pytest_maremark.measuring.statistics.comparisons import Comparison, compare
from pytest_maremark.measuring.statistics.crossover import Crossover, crossovers, series_name
from pytest_maremark.measuring.statistics.first_calls import notable_time
from pytest_maremark.measuring.statistics.peaks import peak_of
from pytest_maremark.measuring.statistics.samples import Summary, outliers, summarize, without_outliers
from pytest_maremark.measuring.statistics.tuning import pareto
from pytest_maremark.measuring.statistics.values import values_by_metric
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord, Record
from pytest_maremark.record.events import Calls, Candidate, Case, Confirmation, Observation
from pytest_maremark.record.policy import Parameters, Policy

from . import units

PHASES = ("confirmatory", "exploratory")
_MICROSECONDS_PER_SECOND = 1e6


class Timing(Struct, kw_only=True):
    """What was measured of one implementation in one case."""

    implementation: str
    version: str | None = None
    status: str
    """One of `timed`, `invalid`, `unsupported`, `expected_difference` and `untimed`."""
    reason: str = ""
    """Why it has no time, or else remarks on its time."""
    time_us: Summary | None = None
    shown_us: float | None = None
    """The baseline's median times the paired ratio, which is the better figure; or else its own median."""
    outliers: int = 0
    per_second: float | None = None
    """The work done in a second, in the case's unit of work."""
    peak_bytes: int | None = None
    first_call_us: float | None = None
    """The time of the first call, if that is many times slower than later calls."""
    profile: list[Calls] = []


class CaseResult(Struct, kw_only=True):
    """How one case ended, with the timing of each implementation and its comparison with the baseline."""

    case: str
    status: str | None
    """This is None if the record ends before the case does."""
    reason: str = ""
    description: Case
    timings: list[Timing]
    comparisons: list[Comparison]
    excluded: int
    """The number of observations that are invalid, or whose batch was discarded."""


class TuningResult(Struct, kw_only=True):
    """The fields of a `Tuning` line, with the tuning's candidates and their Pareto frontier."""

    case: str
    best: Parameters
    confirmed: bool
    pareto: list[Candidate]
    policy: Policy
    default: str
    choice: str
    margin: float
    confirmations: list[Confirmation]
    candidates: list[Candidate]
    """The fastest come first, and those without a score last."""
    unexportable: list[str]
    exhaustive: bool
    measurements: int
    seconds: float


class Results(Struct, kw_only=True):
    """All that one record shows about speed."""

    cases: list[CaseResult]
    crossovers: list[Crossover]
    tunings: list[TuningResult]


def results_of(record: Record) -> Results:
    """Works out the times and comparisons of every case in a record, with the crossovers and the tunings."""
    policy = outlier_policy(record)
    cases = [_case_result(case, policy) for case in cases_of(record)]
    _attach_profiles(cases, record)
    return Results(
        cases=cases,
        crossovers=crossovers((case.description, case.comparisons) for case in cases),
        tunings=list(_tuning_results(record)),
    )


def outlier_policy(record: Record) -> str:
    """Returns the run's rule for outliers. A file without a header gets the rule that drops none."""
    return record.runs[0].outliers if record.runs else "report"


def cases_of(record: Record) -> Iterator[CaseRecord]:
    """Yields the cases that have something to show. A file without a header comes from the harness mare_mark."""
    for case in record.cases.values():
        if not record.runs:
            yield from _split_by_dataset(case)
        elif case.one(Case) or case.all(Observation):
            yield case


def by_test(cases: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Groups the cases that differ in their scale alone. A case without a scale is a group of its own."""
    groups = defaultdict(list)
    for case in cases:
        test = series_name(case.description) if case.description.scale else case.case
        groups[test].append(case)
    return dict(groups)


def _split_by_dataset(case: CaseRecord) -> Iterator[CaseRecord]:
    """Yields a case for each dataset, since each dataset in mare_mark's files is a scale of its own."""
    lines_by_dataset: dict[int, list[events.Event]] = defaultdict(list)
    for observation in _as_one_process(case.all(Observation)):
        lines_by_dataset[observation.dataset_id].append(observation)
    validations: list[events.Validation | events.ValidationFailure] = [
        *case.all(events.Validation),
        *case.all(events.ValidationFailure),
    ]
    for validation in validations:
        if validation.dataset_id in lines_by_dataset:
            lines_by_dataset[validation.dataset_id].append(validation)

    for dataset in sorted(lines_by_dataset):
        case_id = f"{case.id}[dataset {dataset}]" if len(lines_by_dataset) > 1 else case.id
        description = Case(
            case=case_id,
            implementations=case.description.implementations,
            function=case.id,
            scale="dataset",
            scale_value=dataset,
        )
        yield CaseRecord(case_id, [description, *lines_by_dataset[dataset]])


def _as_one_process(observations: Sequence[Observation]) -> Iterator[Observation]:
    """Numbers the blocks of all repetitions in one sequence, since mare_mark's repetitions share a process."""
    new_block_ids: dict[tuple[int, int], int] = {}
    for observation in observations:
        block_id = None
        if observation.block_id is not None:
            old_place = (observation.repetition_id, observation.block_id)
            block_id = new_block_ids.setdefault(old_place, len(new_block_ids))
        yield structs.replace(observation, repetition_id=0, block_id=block_id)


def _case_result(case: CaseRecord, policy: str) -> CaseResult:
    description = case.description
    observations = case.times_alone()
    timings = [_timing(case, name, observations.get(name), policy) for name in description.implementations]
    comparisons = compare(case, policy)
    _show_paired_times(timings, comparisons)
    if description.work:
        work_per_call, _ = description.work
        for timing in timings:
            if timing.shown_us:
                timing.per_second = work_per_call / timing.shown_us * _MICROSECONDS_PER_SECOND

    closing = case.one(events.Benchmark)
    return CaseResult(
        case=case.id,
        status=case.status,
        reason=closing.reason if closing else "",
        description=description,
        timings=timings,
        comparisons=comparisons,
        excluded=_count_excluded(case),
    )


def _show_paired_times(timings: Sequence[Timing], comparisons: Sequence[Comparison]) -> None:
    """Derives the time shown for each compared implementation from the baseline's, so that it agrees with the ratio."""
    by_implementation = {timing.implementation: timing for timing in timings}
    for comparison in comparisons:
        if not comparison.ratio:
            continue
        baseline_us = by_implementation[comparison.baseline].shown_us
        if baseline_us:
            by_implementation[comparison.implementation].shown_us = baseline_us * comparison.ratio


def _count_excluded(case: CaseRecord) -> int:
    usable = 0
    for phase in PHASES:
        for observations in case.times(phase).values():
            usable += len(observations)
    return len(case.all(Observation)) - usable


def _timing(case: CaseRecord, implementation: str, observations: list[Observation] | None, policy: str) -> Timing:
    description = case.description
    timing = Timing(implementation=implementation, version=description.versions.get(implementation), status="untimed")
    if observations:
        _fill_in_times(timing, case, observations, policy)
    elif implementation in case.wrong or case.status in ("fail", "timeout"):
        timing.status = "invalid"
        timing.reason = _why_invalid(case, implementation)
    elif not description.timed:
        costs = _highest_costs(case, implementation)
        timing.reason = "; ".join(f"{cost.metric} {units.cost(cost.value, cost.unit)}" for cost in costs)
    _note_excused_datasets(timing, case)
    return timing


def _fill_in_times(timing: Timing, case: CaseRecord, observations: list[Observation], policy: str) -> None:
    implementation = timing.implementation
    times = np.array([observation.own_us for observation in observations])
    timing.status = "timed"
    timing.time_us = summarize(without_outliers(times, policy))
    timing.shown_us = timing.time_us.median
    timing.outliers = int(np.count_nonzero(outliers(times, policy)))
    timing.first_call_us = notable_time(case, implementation, observations)
    timing.peak_bytes = peak_of(case, implementation)

    remarks = []
    if timing.first_call_us:
        remarks.append(f"first call {units.duration(timing.first_call_us)}")
    if case.description.endless:
        remarks.append("its result is endless, so only the first items were timed")
    for cost in _highest_costs(case, implementation):
        remarks.append(f"{cost.metric}: {units.cost(cost.value, cost.unit)}")
    timing.reason = "; ".join(remarks)


def _highest_costs(case: CaseRecord, implementation: str) -> list[events.Cost]:
    """Returns the line with the highest value for each metric."""
    lines_by_metric = values_by_metric(case, implementation)
    return [max(lines, key=lambda line: line.value) for lines in lines_by_metric.values()]


def _why_invalid(case: CaseRecord, implementation: str) -> str:
    for failure in case.all(events.ValidationFailure):
        if failure.implementation == implementation:
            return failure.reason
    return "the test failed"


def _note_excused_datasets(timing: Timing, case: CaseRecord) -> None:
    """Says so in the timing, if its implementation is unsupported or is expected to differ on any dataset."""
    validations = [line for line in case.all(events.Validation) if line.implementation == timing.implementation]
    excused = [line for line in validations if line.status in ("unsupported", "expected_difference")]
    if not excused:
        return
    first = excused[0]
    if timing.status == "untimed":
        timing.status = first.status
        timing.reason = first.reason
    elif timing.status == "timed":
        remark = f"{first.status} on {len(excused)} of {len(validations)} datasets"
        timing.reason = f"{remark}; {timing.reason}" if timing.reason else remark


def _attach_profiles(cases: Sequence[CaseResult], record: Record) -> None:
    timings = {}
    for case in cases:
        for timing in case.timings:
            timings[case.case, timing.implementation] = timing
    for profile in record.lines.all(events.Profile):
        key = (profile.check, profile.implementation)
        if key in timings:
            timings[key].profile = profile.calls


def _tuning_results(record: Record) -> Iterator[TuningResult]:
    for case in record.cases.values():
        tuning = case.one(events.Tuning)
        if tuning is None:
            continue
        candidates = sorted(
            case.all(Candidate), key=lambda candidate: (candidate.score is None, candidate.score, candidate.id)
        )
        yield TuningResult(pareto=pareto(candidates), candidates=candidates, **structs.asdict(tuning))
