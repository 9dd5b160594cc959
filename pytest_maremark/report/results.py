"""What a record shows: times, comparisons and crossovers."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from pytest_maremark.measuring.statistics.comparisons import Comparison, compare
from pytest_maremark.measuring.statistics.crossover import Crossover, crossovers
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


class Timing(Struct, kw_only=True):
    implementation: str
    version: str | None = None
    status: str
    """`timed`, `invalid`, `unsupported`, `expected_difference` or `untimed`."""
    reason: str = ""
    time_us: Summary | None = None
    shown_us: float | None = None
    """The baseline's median times the paired ratio, which is the better figure; or else its own median."""
    outliers: int = 0
    per_second: float | None = None
    """Work, in the case's unit."""
    peak_bytes: int | None = None
    first_call_us: float | None = None
    """Where it is many times slower than later calls."""
    profile: list[Calls] = []


class CaseResult(Struct, kw_only=True):
    case: str
    status: str | None
    reason: str = ""
    description: Case
    timings: list[Timing]
    comparisons: list[Comparison]
    excluded: int
    """Invalid observations and discarded batches."""


class TuningResult(Struct, kw_only=True):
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
    """The fastest first, and then those without a score."""
    unexportable: list[str]
    exhaustive: bool
    measurements: int
    seconds: float


class Results(Struct, kw_only=True):
    cases: list[CaseResult]
    crossovers: list[Crossover]
    tunings: list[TuningResult]


def results_of(record: Record) -> Results:
    policy = outlier_policy(record)
    cases = [_result(case, policy) for case in cases_of(record)]
    timings = {(case.case, timing.implementation): timing for case in cases for timing in case.timings}
    for profile in record.lines.all(events.Profile):
        if timing := timings.get((profile.check, profile.implementation)):
            timing.profile = profile.calls
    return Results(
        cases=cases,
        crossovers=crossovers((case.description, case.comparisons) for case in cases),
        tunings=[_tuning(case, line) for case in record.cases.values() if (line := case.one(events.Tuning))],
    )


def _tuning(case: CaseRecord, line: events.Tuning) -> TuningResult:
    candidates = sorted(case.all(Candidate), key=lambda one: (one.score is None, one.score, one.id))
    return TuningResult(pareto=pareto(candidates), candidates=candidates, **structs.asdict(line))


def outlier_policy(record: Record) -> str:
    return record.runs[0].outliers if record.runs else "report"


def cases_of(record: Record) -> Iterator[CaseRecord]:
    for case in record.cases.values():
        if not record.runs:
            yield from _by_dataset(case)
        elif case.one(Case) or case.all(Observation):
            yield case


def _by_dataset(case: CaseRecord) -> Iterator[CaseRecord]:
    """In mare_mark's files each dataset is a scale of its own, and all repetitions share a process."""
    datasets: dict[int, list[events.Event]] = defaultdict(list)
    blocks: dict[tuple[int, int], int] = {}
    for line in case.all(Observation):
        block = None if line.block_id is None else blocks.setdefault((line.repetition_id, line.block_id), len(blocks))
        datasets[line.dataset_id].append(structs.replace(line, repetition_id=0, block_id=block))
    checks: list[events.Validation | events.ValidationFailure] = [
        *case.all(events.Validation),
        *case.all(events.ValidationFailure),
    ]
    for check in checks:
        if check.dataset_id in datasets:
            datasets[check.dataset_id].append(check)
    for dataset, lines in sorted(datasets.items()):
        name = f"{case.id}[dataset {dataset}]" if len(datasets) > 1 else case.id
        described = Case(
            case=name,
            implementations=case.description.implementations,
            function=case.id,
            scale="dataset",
            scale_value=dataset,
        )
        yield CaseRecord(name, [described, *lines])


def _result(case: CaseRecord, policy: str) -> CaseResult:
    closing = case.one(events.Benchmark)
    times = case.times_alone()
    shown = sum(len(lines) for phase in (case.times(), case.times("exploratory")) for lines in phase.values())
    result = CaseResult(
        case=case.id,
        status=case.status,
        reason=closing.reason if closing else "",
        description=case.description,
        timings=[_timing(case, name, times.get(name), policy) for name in case.description.implementations],
        comparisons=compare(case, policy),
        excluded=len(case.all(Observation)) - shown,
    )
    timings = {timing.implementation: timing for timing in result.timings}
    for one in result.comparisons:
        if one.ratio and (baseline := timings[one.baseline].shown_us):
            timings[one.implementation].shown_us = baseline * one.ratio
    for timing in result.timings:
        if case.description.work and timing.shown_us:
            timing.per_second = case.description.work[0] / timing.shown_us * 1e6
    return result


def _timing(case: CaseRecord, name: str, lines: list[Observation] | None, policy: str) -> Timing:
    described = case.description
    timing = Timing(implementation=name, version=described.versions.get(name), status="untimed")
    validations = [line for line in case.all(events.Validation) if line.implementation == name]
    costs = [max(own, key=lambda line: line.value) for own in values_by_metric(case, name).values()]
    if lines:
        times = np.array([line.own_us for line in lines])
        timing.status = "timed"
        timing.time_us = summarize(without_outliers(times, policy))
        timing.shown_us = timing.time_us.median
        timing.outliers = int(outliers(times, policy).sum())
        timing.first_call_us = notable_time(case, name, lines)
        remarks = [f"first call {units.duration(timing.first_call_us)}"] if timing.first_call_us else []
        remarks += ["its result is endless, so only the first items were timed"] if described.endless else []
        remarks += [f"{cost.metric}: {units.cost(cost.value, cost.unit)}" for cost in costs]
        timing.reason = "; ".join(remarks)
        timing.peak_bytes = peak_of(case, name)
    elif name in case.wrong or case.status in ("fail", "timeout"):
        timing.status = "invalid"
        failures = [line.reason for line in case.all(events.ValidationFailure) if line.implementation == name]
        timing.reason = failures[0] if failures else "the test failed"
    elif not described.timed:
        timing.reason = "; ".join(f"{one.metric} {units.cost(one.value, one.unit)}" for one in costs)
    if excused := [line for line in validations if line.status in ("unsupported", "expected_difference")]:
        if timing.status == "untimed":
            timing.status, timing.reason = excused[0].status, excused[0].reason
        elif timing.status == "timed":
            timing.reason = f"{excused[0].status} on {len(excused)} of {len(validations)} datasets"
    return timing
