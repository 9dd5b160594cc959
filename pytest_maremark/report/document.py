"""The versioned document that every report format is made from."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from pytest_maremark.measuring.statistics.comparisons import Comparison
from pytest_maremark.measuring.statistics.crossover import Crossover, series_name
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord, Record
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.environment import Environment, differences
from pytest_maremark.record.protocol import DOCUMENT_VERSION
from pytest_maremark.record.sides import RecordedSide

from . import correctness, plots, units
from .flames import Frame, flame
from .plots import Plot, Series
from .results import CaseResult, TuningResult, cases_of, outlier_policy, results_of

MAX_FOREST_ROWS = 40
_PHASES = ("confirmatory", "exploratory")


class Flame(Struct, kw_only=True):
    case: str
    implementation: str | None
    differential: bool
    root: Frame


class Document(Struct, kw_only=True):
    schema_version: str = DOCUMENT_VERSION
    partial: bool
    decision: Decision | None
    comparisons: list[Comparison]
    crossovers: list[Crossover]
    tunings: list[TuningResult]
    differential: correctness.Differential
    properties: correctness.Properties
    cases: list[CaseResult]
    problems: list[tuple[str, str]]
    """Tests and modules that failed outside any implementation, each with its reason."""
    environment: Environment | None
    environment_differences: list[tuple[str, Any, Any]]
    """The field, with the parent's value and the patch's."""
    plots: list[Plot]
    flames: list[Flame] = []
    unfinished: list[str] = []
    """The benchmarks and properties that a partial run had planned, and has no result for."""
    cut_off: list[str] = []
    """Those of them that had begun."""


def build_document(record: Record, parent: Record | None = None, decision: Decision | None = None) -> Document:
    results = results_of(record)
    comparisons = [comparison for case in results.cases for comparison in case.comparisons]
    renamed = {one.renamed_from: one.id for one in (decision.properties if decision else ()) if one.renamed_from}
    environment = record.runs[0].environment if record.runs else None
    before = parent.runs[0].environment if parent and parent.runs else None
    unfinished = decision.not_judged if decision else _unfinished(record)
    return Document(
        partial=record.partial or bool(parent and parent.partial),
        decision=decision,
        comparisons=comparisons,
        crossovers=results.crossovers,
        tunings=results.tunings,
        differential=correctness.differential(record, sum(case.excluded for case in results.cases)),
        properties=correctness.properties({"parent": parent, "patch": record} if parent else {"run": record}, renamed),
        cases=results.cases,
        problems=list(_problems(record)),
        environment=environment,
        environment_differences=differences(before, environment) if before and environment else [],
        plots=[
            *_forest(decision, comparisons),
            *(plot for cost in (decision.costs if decision else ()) for plot in plots.growth_plot(cost)),
            *(
                plot
                for cases in by_test(results.cases).values()
                for plot in plots.scale_plots(cases, results.crossovers)
            ),
            *(plot for tuning in results.tunings for plot in plots.pareto_plot(tuning)),
            *_case_plots(record, parent),
        ],
        flames=list(_flames(record)),
        unfinished=unfinished,
        cut_off=_begun(record, unfinished),
    )


def _begun(record: Record, checks: list[str]) -> list[str]:
    begun = {line.item for line in record.lines.all(events.Started)} | record.cases.keys()
    begun |= {line.property_id for line in record.lines.all(events.Property)}
    begun |= {re.sub(r"\[seed=\d+\]$|-seed=\d+(?=\]$)", "", item) for item in begun}
    return [check for check in checks if check in begun]


def _unfinished(record: Record) -> list[str]:
    side = RecordedSide("patch", record)
    properties = [name for name, run in side.properties.items() if len(run.results) + len(run.skips) < len(run.seeds)]
    benchmarks = [name for name in side.benchmarks if name not in record.cases or not record.cases[name].status]
    return sorted({*properties, *benchmarks} - side.unaffected) if record.partial else []


def _flames(record: Record) -> Iterator[Flame]:
    for line in record.lines.all(events.Explanation):
        if line.parent and line.patch:
            root = flame(line.parent, line.patch)
            yield Flame(case=line.check, implementation=line.implementation, differential=True, root=root)
    for one in record.lines.all(events.Profile):
        yield Flame(case=one.check, implementation=one.implementation, differential=False, root=flame([], one.calls))


def by_test(cases: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """Cases that differ in their scale alone belong together."""
    groups = defaultdict(list)
    for case in cases:
        groups[series_name(case.description) if case.description.scale else case.case].append(case)
    return dict(groups)


def summary(document: Document) -> str:
    """The answer of a record that has no decision, in a few counts."""
    parts = []
    if wrong := len({(one.case, one.implementation) for one in document.differential.failures}):
        parts.append(units.count(wrong, "wrong implementation"))
    if document.problems:
        parts.append(units.count(len(document.problems), "failed test"))
    if ran := document.properties.count - document.properties.skipped:
        parts.append(_passing(ran, document.properties.failing))
    if document.properties.skipped:
        parts.append(f"{units.count(document.properties.skipped, 'property', 'properties')} skipped")
    if verdicts := Counter(one.verdict.replace("_", " ") for one in document.comparisons if one.verdict != "invalid"):
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
        parts.append(f"implementations against their baseline: {counts}")
    elif timed := sum(any(timing.time_us for timing in case.timings) for case in document.cases):
        parts.append(f"{units.count(timed, 'benchmark')} timed")
    if document.tunings:
        confirmed = sum(one.confirmed for one in document.tunings)
        parts.append(f"{confirmed} of {units.count(len(document.tunings), 'tuning')} confirmed")
    text = "; ".join(parts) or "nothing was measured"
    if document.partial:
        missing = f", without {units.count(len(document.unfinished), 'check')}" if document.unfinished else ""
        text = f"a partial run{missing}: {text}"
    return text[0].upper() + text[1:]


def _passing(ran: int, failing: int) -> str:
    properties = units.count(ran, "property", "properties")
    return f"{failing:,} of {properties} failed" if failing else f"{properties} passed"


def winners(document: Document) -> Iterator[tuple[str, str]]:
    """For each test without a crossover, the outcome of its last case, where there is a clear one."""
    crossing = {one.case for one in document.crossovers if one.kind == "found"}
    for test, cases in by_test(document.cases).items():
        case = max(cases, key=lambda one: one.description.scale_value or 0)
        judged = sorted((one.ratio, one.implementation, one.verdict) for one in case.comparisons if one.ratio)
        if test in crossing or not judged:
            continue
        (ratio, name, verdict), baseline = judged[0], case.comparisons[0].baseline
        if verdict == "faster":
            yield case.case, f"{name} beats {baseline}, {_gain(ratio)}"
        elif all(verdict == "slower" for *_, verdict in judged):
            yield case.case, f"{baseline} beats {name}, {_gain(1 / ratio)}"


def _gain(ratio: float) -> str:
    return f"{1 - ratio:.1%} less time" if ratio > 0.5 else units.change(ratio, None, None)[0]


def _problems(record: Record) -> Iterator[tuple[str, str]]:
    yield from ((line.module, line.message) for line in record.lines.all(events.CollectionError))
    yield from (("session", line.message) for line in record.lines.all(events.SessionFailure))
    for case in record.cases.values():
        if (closing := case.one(events.Benchmark)) and closing.status in ("fail", "timeout", "over_limit"):
            yield case.id, closing.reason


def _forest(decision: Decision | None, comparisons: Sequence[Comparison]) -> Iterator[Plot]:
    if decision:
        found = [one for one in decision.benchmarks if one.verdict]
        names = units.short_names(one.id for one in found)
        labelled = [(f"{names[one.id]} {one.implementation or ''}".strip(), one) for one in found]
        rows = [
            (name, str(one.verdict), one.ratio, one.low, one.high, one.margin or 0, one.id) for name, one in labelled
        ]
    else:
        names = units.short_names(one.case for one in comparisons)
        rows = [
            (f"{names[one.case]} {one.implementation}", one.verdict, one.ratio, one.low, one.high, one.margin, one.case)
            for one in comparisons
        ]
    ranked = sorted((row for row in rows if row[2]), key=lambda row: (row[1] != "slower", -(row[2] or 0), row[0]))
    if not ranked:
        return
    title = "Time of the patch against the parent" if decision else "Time against the baseline"
    cut = f", the worst {MAX_FOREST_ROWS} of {len(ranked):,}" if len(ranked) > MAX_FOREST_ROWS else ", worst first"
    plot = Plot(
        kind="forest", subject="", title=f"{title}{cut}; the margin is shaded", unit="ratio", series=[], bands=[]
    )
    for name, verdict, ratio, low, high, margin, case in ranked[:MAX_FOREST_ROWS]:
        bounded = {"low": [max(low, 1e-30)], "high": [min(high, 1e30)]} if low is not None and high is not None else {}
        plot.series.append(Series(name=name, case=case, note=verdict, x=[ratio or 1], **bounded))  # type: ignore[arg-type]
        plot.bands.append((max(1 - margin, 0.01), 1 + margin))
    yield plot


def _case_plots(record: Record, parent: Record | None) -> Iterator[Plot]:
    for case in cases_of(record):
        sides = {"": case}
        if parent:
            sides = {"parent": parent.cases.get(case.id, CaseRecord(case.id)), "patch": case}
        samples = {}
        for side, lines in sides.items():
            phases = {phase: lines.times(phase) for phase in _PHASES}
            names = lines.description.implementations
            for name in names:
                label = (f"{name}, {side}" if len(names) > 1 else side) if side else name
                samples[label] = {phase: times.get(name, []) for phase, times in phases.items()}
        yield from plots.case_plots(case.id, samples, outlier_policy(record))
