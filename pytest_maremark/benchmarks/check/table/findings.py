"""The findings about all benchmarks of two records.

A benchmark is *rewritten* if its spec differs between the trees. The parent's version of it, its *old version*, may
then be timed on both sides too, under an id of its own. Two runs have the same `pairing` if they were timed together.
"""

import dataclasses
from collections.abc import Iterator

from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.events import TIMED_STATUSES, Run
from pytest_maremark.record.sides import RecordedSide, command_to_judge, renames

from . import rows
from .compared import AnyFinding, ComparedBenchmark


def judge_benchmarks(parent: RecordedSide, patch: RecordedSide) -> Iterator[AnyFinding]:
    """Yields the findings in the order of the benchmarks' names, each with its causes and a command to reproduce it."""
    causes_by_finding = {
        (line.check, line.implementation, line.first_call, line.old_version): line.causes
        for line in patch.record.lines.all(events.Explanation)
    }
    for finding in _bare_findings(parent, patch):
        if isinstance(finding, BenchmarkFinding) and finding.reason in ("slower", "faster"):
            key = (finding.id, finding.implementation, finding.first_call, finding.old_version)
            finding.explained = key in causes_by_finding
            finding.causes = causes_by_finding.get(key, [])
        finding.reproduce = _command_to_reproduce(finding, parent, patch)
        yield finding


def _bare_findings(parent: RecordedSide, patch: RecordedSide) -> Iterator[AnyFinding]:
    parent_pairings = {run.pairing for run in parent.runs if run.pairing}
    runs = _runs_by_benchmark(patch)
    old_names = renames(parent.checks, patch.checks)
    # A renamed benchmark is judged once, under its new name.
    not_renamed = parent.benchmarks.keys() - old_names.values()
    for name in sorted(not_renamed | patch.benchmarks.keys()):
        if name in patch.unaffected:
            yield BenchmarkFinding(id=name, reason="unaffected", decision="accept", verdict="unaffected")
            continue
        run = runs.get(name, patch.header)
        old_name = old_names.get(name, name)
        benchmark = ComparedBenchmark(
            name=name,
            old_name=old_name,
            parent=parent,
            patch=patch,
            before=parent.record.cases.get(name) or parent.record.cases.get(old_name) or CaseRecord(name),
            after=patch.record.cases.get(name, CaseRecord(name)),
            run=run,
            paired=run.pairing in parent_pairings,
        )
        findings = list(rows.findings_of(benchmark))
        yield from findings
        yield from _further_findings_of_old_version(benchmark, findings)


def _runs_by_benchmark(side: RecordedSide) -> dict[str, Run]:
    runs = {}
    for run in side.runs:
        for planned in run.plan.benchmarks:
            runs[planned.id] = run
    return runs


def _further_findings_of_old_version(benchmark: ComparedBenchmark, findings: list[AnyFinding]) -> Iterator[AnyFinding]:
    """Yields what the parent's version of a rewritten benchmark shows, beyond the findings of the patch's."""
    recorded_as = events.old_version_id(benchmark.name)
    before = benchmark.parent.record.cases.get(recorded_as)
    after = benchmark.patch.record.cases.get(recorded_as)
    if before is None or after is None or benchmark.after.status not in TIMED_STATUSES:
        return
    old_version = dataclasses.replace(benchmark, before=before, after=after, paired=True)
    already_shown = {(finding.implementation, finding.reason) for finding in findings}
    for finding in rows.findings_of_old_version(old_version):
        if (finding.implementation, finding.reason) not in already_shown:
            yield finding


def _command_to_reproduce(finding: AnyFinding, parent: RecordedSide, patch: RecordedSide) -> str:
    if finding.id in patch.benchmarks:
        return command_to_judge(parent, patch, [finding.id], "--maremark-all")
    # pytest refuses an id that the patch lacks, so the test is selected by the name of its function.
    without_parameters = finding.id.partition("[")[0]
    function_name = without_parameters.rpartition("::")[2]
    return command_to_judge(parent, patch, [], "--maremark-all", "-k", function_name)
