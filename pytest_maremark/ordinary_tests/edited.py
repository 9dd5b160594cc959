"""The stage that runs each tree's version of a new or edited test on the other tree's code.

The test of a fix fails on the parent. The old version of a test whose answer the patch changes fails on the patch.
Neither blocks, so both are looked for only within `maremark_rerun_budget`.
"""

import contextlib

from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.crossing import (
    end_of_a_crossing,
    has_changed_spec_and_code,
    split_by_confinement,
)
from pytest_maremark.runner.comparison.sessions import Sessions
from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout


def compare_edited_tests(comparison: Comparison) -> None:
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    if not has_changed_spec_and_code(trees, patch):
        return
    old_tests = set(parent.plan.tests)
    passed = comparison.tests.passed - patch.checks
    tests = [test for test in patch.plan.tests if test in passed]
    edited = [test for test in tests if test in old_tests and trees.edit_of_test(test)]
    added = [test for test in tests if test not in old_tests]

    sessions = comparison.tests.sessions
    for test, cause in _failures_on_other_code(sessions, parent, patch, edited + added).items():
        parent.emit(events.FailsOnParent(check=test, cause=cause))
    for test, cause in _failures_on_other_code(sessions, patch, parent, edited).items():
        patch.emit(events.OldTestFails(check=test, cause=cause))


def _failures_on_other_code(sessions: Sessions, code: Side, spec: Side, tests: list[str]) -> dict[str, str]:
    """Returns, with its cause, each of `spec`'s tests that fails on `code`, and passes in the same order at home."""
    if not tests:
        return {}
    trees = sessions.trees
    trees.request.progress.stage("running new and edited tests on the other tree's code")
    ends_at = end_of_a_crossing(trees)
    found = {}
    with contextlib.suppress(CannotRun):
        overlay = trees.overlay(code, spec)
        for is_confined, group in split_by_confinement(trees, overlay, tests).items():
            modules = sorted(set(map(module_of, group)))
            repeat = Repeat(sequences=[group], modules=modules, is_brief=True, is_confined=is_confined)
            causes = _causes_of_failures(sessions, overlay, repeat, ends_at)
            at_home = sessions.run(spec.checkout, repeat, ends_at=ends_at).lines if causes else []
            for line in at_home:
                if line.id in causes and line.status == "pass":
                    found[line.id] = causes[line.id]
    return found


def _causes_of_failures(sessions: Sessions, tree: Checkout, repeat: Repeat, ends_at: float) -> dict[str, str]:
    """Returns the first line of each failure. A test that was ended for lack of time has shown nothing."""
    causes = {}
    for line in sessions.run(tree, repeat, ends_at=ends_at).lines:
        if line.status == "fail" and line.failure and line.witness != "Timeout":
            causes[line.id] = line.failure.message.partition("\n")[0]
    return causes
