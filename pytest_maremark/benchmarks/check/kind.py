"""Benchmarks, as a kind of check. Its modules load NumPy, so they are imported only where there is a benchmark."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pytest_maremark import system
from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, Decision, Finding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind

if TYPE_CHECKING:
    from .timing import Timed


class Benchmarks(Kind):
    def __init__(self) -> None:
        self._timed: dict[str, Timed] = {}

    def run(self, comparison: Comparison) -> None:
        if comparison.parent.plan.benchmarks or comparison.patch.plan.benchmarks:
            from .timing import time_benchmarks

            self._timed = time_benchmarks(comparison)

    def explain(self, comparison: Comparison, seconds: float) -> None:
        if self._timed and seconds:
            from .causes import find_causes

            find_causes(comparison, self._timed, system.seconds() + seconds / 2)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        for side in (side for side in (parent, patch) if _has_any(side)):
            from .table import missing_lines

            yield from (f"{side.record.source}: {gap}" for gap in missing_lines(side))

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        if _has_any(parent) or _has_any(patch):
            from .table import judge_benchmarks

            findings = list(judge_benchmarks(parent, patch))
            decision.benchmarks = [finding for finding in findings if isinstance(finding, BenchmarkFinding)]
            decision.costs += [finding for finding in findings if isinstance(finding, CostFinding)]

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        cases = [side.record.cases.get(finding.id) for side in (parent, patch)]
        is_whole = finding.id in patch.benchmarks and all(case and case.status is not None for case in cases)
        return isinstance(finding, BenchmarkFinding | CostFinding) and (is_whole or finding.id in patch.unaffected)


def _has_any(side: RecordedSide) -> bool:
    return bool(side.benchmarks or side.record.cases)
