"""Ordinary tests, as a kind of check. The user's run has already run them on the patch.

`runner/comparison/kind.py` says what each method is for. A *repeat* is a further run of a failed test (`repeater.py`).
"""

from collections.abc import Callable, Iterator, Sequence

from pytest_maremark.record.decision import Decision, Finding, TestFinding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind
from pytest_maremark.runner.comparison.patch_tests import run_tests_in_the_copy

from . import table
from .absences import ask_about_absent_tests
from .breaking_bumps import name_breaking_bumps
from .culprits import name_earlier_tests
from .edited import compare_edited_tests
from .failures import repeat_failed_checks, repeat_failed_tests, repeat_later_failures
from .whole_session import ask_about_the_session

_MIN_RUNS_ON_THE_PARENT = 4
"""After an early end, the finding on a failed test stands only with this many results of the parent.

With fewer, further repeats might well have changed its reason.
"""


class OrdinaryTests(Kind):
    """Follows up the tests that failed, are absent or were edited, and judges every ordinary test."""

    def trace(self, comparison: Comparison) -> None:
        run_tests_in_the_copy(comparison.trees, comparison.patch, comparison.tests)
        comparison.tracing_pass.trace_failures()

    def run(self, comparison: Comparison) -> None:
        ask_about_absent_tests(comparison)
        repeat_failed_tests(comparison)
        compare_edited_tests(comparison)

    def follow_up(self, comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
        repeat_failed_checks(comparison, findings)
        repeat_later_failures(comparison)
        ask_about_the_session(comparison)

    def explain(self, comparison: Comparison, seconds: float) -> None:
        """Ignores `seconds`. These searches have budgets of their own, and stay on when other explanations are off."""
        name_earlier_tests(comparison)
        name_breaking_bumps(comparison)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        if not (parent.record.partial or patch.record.partial):
            yield from table.missing_lines(parent, patch)

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        decision.tests = list(table.judge_tests(parent, patch, decision.findings))

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        if not isinstance(finding, TestFinding):
            return False
        runs_on_the_parent = sum(finding.parent.values())
        return finding.reason == "passed" or runs_on_the_parent >= _MIN_RUNS_ON_THE_PARENT
