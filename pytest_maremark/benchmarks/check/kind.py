"""Benchmarks, as a kind of check. Its modules load NumPy, so they are imported only where there is a benchmark.

A *side* is the record of the parent or of the patch. In it, a *case* is the lines of one benchmark, and its *closing
line* says how that benchmark's test ended.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pytest_maremark import system
from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, Decision, Finding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind

if TYPE_CHECKING:
    from .timer import TimedInTrees

_SHARE_OF_TIME_TO_EXPLAIN = 0.5
"""The search for the causes of benchmarks may take this share of the time that the gate offers for explanations."""


class Benchmarks(Kind):
    """Times, explains and judges the benchmarks. `Kind` says when the gate calls each method."""

    def __init__(self) -> None:
        self._timed: dict[str, TimedInTrees] = {}

    def run(self, comparison: Comparison) -> None:
        if comparison.parent.plan.benchmarks or comparison.patch.plan.benchmarks:
            from .timing import time_benchmarks

            self._timed = time_benchmarks(comparison)

    def explain(self, comparison: Comparison, seconds: float) -> None:
        if self._timed and seconds:
            from .causes import find_causes

            deadline = system.seconds() + seconds * _SHARE_OF_TIME_TO_EXPLAIN
            find_causes(comparison, self._timed, deadline)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        for side in (parent, patch):
            if _has_benchmarks(side):
                from pytest_maremark.benchmarks.check.table.completeness import missing_lines

                for problem in missing_lines(side):
                    yield f"{side.record.source}: {problem}"

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        if _has_benchmarks(parent) or _has_benchmarks(patch):
            from pytest_maremark.benchmarks.check.table.findings import judge_benchmarks

            findings = list(judge_benchmarks(parent, patch))
            decision.benchmarks = [finding for finding in findings if isinstance(finding, BenchmarkFinding)]
            decision.costs += [finding for finding in findings if isinstance(finding, CostFinding)]

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        if not isinstance(finding, BenchmarkFinding | CostFinding):
            return False
        if finding.id in patch.unaffected:
            return True
        is_closed_on_both_sides = _has_closing_line(parent, finding.id) and _has_closing_line(patch, finding.id)
        return finding.id in patch.benchmarks and is_closed_on_both_sides


def _has_benchmarks(side: RecordedSide) -> bool:
    """Returns whether the side planned any benchmark, or has lines of one."""
    return bool(side.benchmarks or side.record.cases)


def _has_closing_line(side: RecordedSide, name: str) -> bool:
    case = side.record.cases.get(name)
    return case is not None and case.status is not None
