"""The costs of tests, as a kind of check. The search's modules are imported only where a patch changes code."""

from collections.abc import Callable, Iterator, Sequence

from pytest_maremark.record import events
from pytest_maremark.record.decision import CostFinding, Decision, Finding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind

from .sharing import SharedTests


class Costs(Kind):
    """Searches for what the patch makes slower or larger under the ordinary tests, and judges what is found."""

    def __init__(self, shared: SharedTests) -> None:
        self._shared = shared

    def follow_up(self, comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
        with self._shared.used(comparison, is_wanted=comparison.trees.settings.costs != 0) as tests:
            if tests:
                from .search import search_costs

                search_costs(comparison, tests)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        """No line can be missing from a record, since the search does not plan its lines in advance."""
        return iter(())

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        """Adds to the decision a finding for each change whose recorded costs have moved past a limit."""
        statements = [statement for line in patch.record.lines.all(events.Weighed) for statement in line.statements]
        decision.statements = list(dict.fromkeys(statements))
        if patch.record.lines.all(events.Weighing):
            from .table import judge_costs

            decision.costs += judge_costs(parent, patch)

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        return isinstance(finding, CostFinding) and bool(finding.subject)
