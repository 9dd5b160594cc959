"""The stages that put each failure of the user's run to the parent, and have it repeated on both trees.

To *repeat* a test is to run it again several times, which tells a regression from a flake or an old failure
(`repeater.py`). A *finding* is the gate's result for one check.
"""

from collections.abc import Callable, Sequence

from pytest_maremark.effects.notes import ONLY_ONCE
from pytest_maremark.record.decision import Finding, TestFinding
from pytest_maremark.record.events import Test
from pytest_maremark.runner.comparison.comparison import Comparison

from .repeater import Repeater
from .table import is_explained_by
from .watching import rule_out_watching


def repeat_failed_tests(comparison: Comparison) -> None:
    """Repeats the ordinary tests that failed."""
    checks = comparison.patch.checks
    _repeat(comparison, [test for test in comparison.tests.failed if test not in checks])


def repeat_later_failures(comparison: Comparison) -> None:
    """Repeats the tests that passed in the user's run, and failed when another stage ran them again."""
    failed = []
    for journal in comparison.tests.later:
        failed += journal.failed
    _repeat(comparison, failed)


def repeat_failed_checks(comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
    """Repeats the benchmarks and properties whose failure in the user's run no finding blocks for yet.

    The gate judges such checks in separate runs, in which they may pass or fail in another way. For example, only the
    user's run has Hypothesis's deadlines. The failure is then treated like that of an ordinary test.
    """
    checks = comparison.patch.checks
    failures = [line for line in comparison.tests.lines if line.failure and line.id in checks]
    if not failures:
        return
    findings_of_other_kinds = [finding for finding in findings() if not isinstance(finding, TestFinding)]
    unexplained = [line.id for line in failures if not is_explained_by(findings_of_other_kinds, line)]
    _repeat(comparison, list(dict.fromkeys(unexplained)))


def _repeat(comparison: Comparison, failed: list[str]) -> None:
    """Repeats on both trees those of these tests that both have, and that may run more than once."""
    trees = comparison.trees
    if not failed or trees.request.glance_pairs:
        return
    parent_tests = set(comparison.parent.plan.tests)
    marked_once = trees.launcher.runs.tests_marked_once()
    shared_tests = []
    new_tests = []
    for test in failed:
        if test in marked_once:
            if test in parent_tests:
                comparison.parent.emit(Test(id=test, status="skip", reason=ONLY_ONCE))
        elif test in parent_tests:
            shared_tests.append(test)
        else:
            new_tests.append(test)

    trees.request.progress.stage("running the failed tests on both trees")
    rule_out_watching(comparison.tests, new_tests, unwatched_ways=("alone", "in_order"))
    if shared_tests:
        # A new test that fails rejects the patch, and so does a module that does not load.
        is_rejected_anyway = bool(new_tests or comparison.patch.collected.errors)
        Repeater(comparison, shared_tests).settle(is_rejected_anyway=is_rejected_anyway)
