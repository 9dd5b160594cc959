"""The costs of tests, as a kind of check. Its modules are imported only where a patch changes code."""

from collections.abc import Callable, Iterator, Sequence

from pytest_maremark.record import events
from pytest_maremark.record.decision import CostFinding, Decision, Finding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind

from .changed_code import changed_code


class Costs(Kind):
    def follow_up(self, comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
        trees = comparison.trees
        if trees.settings.costs == 0 or trees.request.glance_pairs or not comparison.tests.journals:
            return
        changed = changed_code(comparison)
        if changed.targets or changed.others:
            from .search import search_costs

            search_costs(comparison, changed)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        return iter(())  # a search promises no line

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        if patch.record.lines.all(events.Weighing):
            from .table import judge_costs

            decision.costs += judge_costs(parent, patch)

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        return isinstance(finding, CostFinding) and bool(finding.subject)
