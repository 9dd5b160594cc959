"""The versioned document that every report format is made from. The JSON report is this document as it stands.

It is worked out from a *record*, the file of lines that a run writes, and from the gate's *decision* if there is one. A
*case* is one benchmark with one set of parameters. `results.py` explains crossovers and tunings.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from pytest_maremark.measuring.statistics.comparisons import Comparison
from pytest_maremark.measuring.statistics.crossover import Crossover
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.environment import Environment, differences
from pytest_maremark.record.protocol import DOCUMENT_VERSION
from pytest_maremark.record.sides import RecordedSide

from . import correctness, plots, units
from .flames import Frame, flame
from .plots import Plot
from .results import CaseResult, Results, TuningResult, by_test, results_of
from .sample_plots import sample_plots
from .wording import as_words

# An item of a property has its seed in its id, as in `test_a[seed=3]` or `test_a[small-seed=3]`.
_SEED_IN_AN_ID = r"\[seed=\d+\]$|-seed=\d+(?=\]$)"


class Flame(Struct, kw_only=True):
    """The flame graph of one benchmark."""

    case: str
    implementation: str | None
    differential: bool
    """Whether it compares the parent with the patch. Otherwise all its times stand as the patch's."""
    root: Frame


class Document(Struct, kw_only=True):
    """All that a report shows of one record, or of the two records and the decision of a run of the gate."""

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
    """The tests and modules that failed outside any implementation, each with its reason."""
    environment: Environment | None
    environment_differences: list[tuple[str, Any, Any]]
    """Each field that differs, with the parent's value and the patch's."""
    plots: list[Plot]
    flames: list[Flame] = []
    unfinished: list[str] = []
    """The benchmarks and properties that a partial run had planned, and has no result for."""
    cut_off: list[str] = []
    """The unfinished checks that had begun."""


def build_document(record: Record, parent: Record | None = None, decision: Decision | None = None) -> Document:
    """Returns the document of one record, or of a run of the gate, in which case `record` is the patch's."""
    results = results_of(record)
    comparisons = []
    for case in results.cases:
        comparisons += case.comparisons
    excluded = sum(case.excluded for case in results.cases)
    records = {"parent": parent, "patch": record} if parent else {"run": record}
    unfinished = decision.not_judged if decision else _unfinished_checks(record)

    environment = _environment_of(record)
    parent_environment = _environment_of(parent)
    environment_differences = []
    if parent_environment and environment:
        environment_differences = differences(parent_environment, environment)

    return Document(
        partial=any(side.partial for side in records.values()),
        decision=decision,
        comparisons=comparisons,
        crossovers=results.crossovers,
        tunings=results.tunings,
        differential=correctness.differential(record, excluded),
        properties=correctness.properties(records, _renamed_properties(decision)),
        cases=results.cases,
        problems=list(_problems(record)),
        environment=environment,
        environment_differences=environment_differences,
        plots=[*_result_plots(results, comparisons, decision), *sample_plots(record, parent)],
        flames=list(_flames(record)),
        unfinished=unfinished,
        cut_off=_checks_that_began(record, unfinished),
    )


def _environment_of(record: Record | None) -> Environment | None:
    if record and record.runs:
        return record.runs[0].environment
    return None


def _renamed_properties(decision: Decision | None) -> dict[str, str]:
    """Returns the patch's id for the parent's id of each property that was renamed."""
    if decision is None:
        return {}
    return {finding.renamed_from: finding.id for finding in decision.properties if finding.renamed_from}


def _unfinished_checks(record: Record) -> list[str]:
    """Returns the planned properties that lack a seed, and the planned benchmarks that lack an end."""
    if not record.partial:
        return []
    side = RecordedSide("patch", record)
    unfinished = set()
    for property_id, run in side.properties.items():
        if len(run.results) + len(run.skips) < len(run.seeds):
            unfinished.add(property_id)
    for benchmark in side.benchmarks:
        if benchmark not in record.cases or not record.cases[benchmark].status:
            unfinished.add(benchmark)
    return sorted(unfinished - side.unaffected)


def _checks_that_began(record: Record, checks: list[str]) -> list[str]:
    """Returns those of the checks for which the record has any line."""
    ids = set(record.cases)
    ids.update(line.item for line in record.lines.all(events.Started))
    ids.update(line.property_id for line in record.lines.all(events.Property))
    ids_without_seeds = {re.sub(_SEED_IN_AN_ID, "", item_id) for item_id in ids}
    return [check for check in checks if check in ids or check in ids_without_seeds]


def _problems(record: Record) -> Iterator[tuple[str, str]]:
    for error in record.lines.all(events.CollectionError):
        yield error.module, error.message
    for failure in record.lines.all(events.SessionFailure):
        yield "session", failure.message
    for case in record.cases.values():
        closing = case.one(events.Benchmark)
        if closing and closing.status in ("fail", "timeout", "over_limit"):
            yield case.id, closing.reason


def _result_plots(results: Results, comparisons: Sequence[Comparison], decision: Decision | None) -> Iterator[Plot]:
    if decision:
        yield from plots.forest_of_decision(decision)
        for cost in decision.costs:
            yield from plots.growth_plot(cost)
    else:
        yield from plots.forest_of_comparisons(comparisons)
    for cases in by_test(results.cases).values():
        yield from plots.scale_plots(cases, results.crossovers)
    for tuning in results.tunings:
        yield from plots.pareto_plot(tuning)


def _flames(record: Record) -> Iterator[Flame]:
    for explanation in record.lines.all(events.Explanation):
        if explanation.parent and explanation.patch:
            root = flame(explanation.parent, explanation.patch)
            yield Flame(case=explanation.check, implementation=explanation.implementation, differential=True, root=root)
    for profile in record.lines.all(events.Profile):
        root = flame([], profile.calls)
        yield Flame(case=profile.check, implementation=profile.implementation, differential=False, root=root)


def summary(document: Document) -> str:
    """Returns the headline for a record that has no decision, which is a few counts."""
    phrases = [*_correctness_counts(document), *_speed_counts(document)]
    text = "; ".join(phrases) or "nothing was measured"
    if document.partial and document.unfinished:
        text = f"a partial run, without {units.count(len(document.unfinished), 'check')}: {text}"
    elif document.partial:
        text = f"a partial run: {text}"
    return text[0].upper() + text[1:]


def _correctness_counts(document: Document) -> Iterator[str]:
    wrong = {(failure.case, failure.implementation) for failure in document.differential.failures}
    if wrong:
        yield units.count(len(wrong), "wrong implementation")
    if document.problems:
        yield units.count(len(document.problems), "failed test")

    properties = document.properties
    number_run = properties.count - properties.skipped
    if number_run:
        counted = units.count(number_run, "property", "properties")
        yield f"{properties.failing:,} of {counted} failed" if properties.failing else f"{counted} passed"
    if properties.skipped:
        yield f"{units.count(properties.skipped, 'property', 'properties')} skipped"


def _speed_counts(document: Document) -> Iterator[str]:
    verdicts = Counter(comparison.verdict for comparison in document.comparisons if comparison.verdict != "invalid")
    timed_cases = [case for case in document.cases if _was_timed(case)]
    if verdicts:
        counts = ", ".join(f"{count:,} {as_words(verdict)}" for verdict, count in verdicts.most_common())
        yield f"implementations against their baseline: {counts}"
    elif timed_cases:
        yield f"{units.count(len(timed_cases), 'benchmark')} timed"
    if document.tunings:
        confirmed = [tuning for tuning in document.tunings if tuning.confirmed]
        yield f"{len(confirmed)} of {units.count(len(document.tunings), 'tuning')} confirmed"


def _was_timed(case: CaseResult) -> bool:
    return any(timing.time_us for timing in case.timings)
