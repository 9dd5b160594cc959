"""The stage that asks about a run that fails for a cause which is no test's, such as a floor on coverage."""

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.journal import NO_TESTS_COLLECTED, Journal
from pytest_maremark.session.job import Repeat
from pytest_maremark.source.trees.checkouts import Checkout

from .table import judge_tests


def ask_about_the_session(comparison: Comparison) -> None:
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    own = tests.own
    if own is None:
        _ask_about_the_workers(trees, parent, patch)
    elif own.exit_code == NO_TESTS_COLLECTED and not own.planned:
        # A shard may be empty, and an asv suite has nothing for plain pytest.
        if parent.collected.plan.tests and not patch.collected.plan.tests and not own.errors:
            patch.emit(events.SessionFailure(message="pytest finds no test to run"))
    elif own.listed and (own.exit_code or own.hang):
        failure = own.session_failure
        if not failure and _may_be_let_through(parent, patch, own):
            failure = _failure_on(tests, trees.patch)
        if failure:
            patch.emit(failure)
            if on_parent := _failure_on(tests, trees.parent):
                parent.emit(on_parent)


def _may_be_let_through(parent: Side, patch: Side, own: Journal) -> bool:
    """As a flake, or by a ticket. A failed test and a failed session have one exit code, so one can hide the other."""
    findings = judge_tests(parent.so_far(), patch.so_far())
    return not (own.errors or own.not_reached or any(finding.decision == "reject" for finding in findings))


def _failure_on(tests: PatchTests, tree: Checkout) -> events.SessionFailure | None:
    tests.trees.request.progress.stage(f"running the whole session in the {tree.side}'s copy")
    journal = tests.sessions.run(tree, Repeat(forgives_tests=True, is_brief=True))
    if not journal.exit_code and not journal.hang:
        return None
    journal.lines.clear()  # they were forgiven, so none of them is the cause
    journal.errors.clear()
    return journal.session_failure


def _ask_about_the_workers(trees: Trees, parent: Side, patch: Side) -> None:
    """Without a run of the user's, these are the only sessions."""

    def failure_in(side: Side) -> str:
        own = (ending for ending in trees.launcher.endings if ending.tree == str(side.checkout.folder))
        return next((ending.failure for ending in own if ending.failure), "")

    if failure_in(patch) and not failure_in(parent):
        trees.run(trees.parent, [item for item in patch.collected.order if item.check in patch.checks])
    for side in (parent, patch):
        if failure_in(side):
            side.emit(events.SessionFailure(message=failure_in(side)))
