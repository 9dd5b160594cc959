"""Differences of behaviour, as a kind of check. The search's modules are imported only where a patch changes code."""

from collections.abc import Callable, Iterator, Sequence

from pytest_maremark.costs.sharing import SharedTests
from pytest_maremark.record.decision import Decision, DifferenceFinding, Finding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind

from .table import judge_differences
from .unrun import note_unrun_lines


class Differences(Kind):
    """Searches for calls that the two trees answer differently. It is the last to use the sessions of `Costs`."""

    def __init__(self, shared: SharedTests) -> None:
        self._shared = shared

    def follow_up(self, comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
        is_wanted = comparison.trees.settings.differences
        with self._shared.used_for_the_last_time(comparison, is_wanted=is_wanted) as tests:
            if tests:
                from .search import search_differences

                search_differences(comparison, tests)
        if is_wanted and comparison.tests.journals:
            note_unrun_lines(comparison)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        """No line can be missing from a record, since the search does not plan its lines in advance."""
        return iter(())

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        decision.differences = judge_differences(parent, patch)

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        return isinstance(finding, DifferenceFinding)
