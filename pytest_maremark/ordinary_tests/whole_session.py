"""The stage that asks about a run that fails for a cause which is no test's, such as a floor on coverage.

A session *forgives* its tests by taking their failures out of pytest's count, so that any other cause shows. A *ticket*
is a person's signature that lets a blocking finding through (`gate/tickets.py`).
"""

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.journal import NO_TESTS_COLLECTED, Journal
from pytest_maremark.session.job import Repeat
from pytest_maremark.source.trees.checkouts import Checkout

from .table import judge_tests


def ask_about_the_session(comparison: Comparison) -> None:
    """Records such a failure of the patch's session, and of the parent's if that fails too."""
    parent = comparison.parent
    patch = comparison.patch
    user_run = comparison.tests.users_journal
    if user_run is None:
        _ask_about_the_workers(comparison.trees, parent, patch)
    elif user_run.exit_code == NO_TESTS_COLLECTED and not user_run.planned:
        # That alone is no failure: a shard may be empty, and an asv suite has nothing for plain pytest.
        has_lost_all_tests = parent.collected.plan.tests and not patch.collected.plan.tests
        if has_lost_all_tests and not user_run.errors:
            patch.emit(events.SessionFailure(message="pytest finds no test to run"))
    elif user_run.listed and (user_run.exit_code or user_run.hang):
        _ask_about_the_users_run(comparison, user_run)


def _ask_about_the_users_run(comparison: Comparison, user_run: Journal) -> None:
    trees = comparison.trees
    failure = user_run.session_failure
    # A failed test and a failed session have the same exit code, so the first can hide the second. That matters only
    # where the failed tests would not keep the patch out by themselves.
    if not failure and _failed_tests_may_be_let_through(comparison, user_run):
        failure = _session_failure_in(trees.patch, comparison.tests)
    if not failure:
        return
    comparison.patch.emit(failure)
    parent_failure = _session_failure_in(trees.parent, comparison.tests)
    if parent_failure:
        comparison.parent.emit(parent_failure)


def _failed_tests_may_be_let_through(comparison: Comparison, user_run: Journal) -> bool:
    """Says whether all that went wrong in the user's run may yet be excused as a flake, or be covered by a ticket."""
    if user_run.errors or user_run.not_reached:
        return False
    findings = judge_tests(comparison.parent.so_far(), comparison.patch.so_far())
    return not any(finding.decision == "reject" for finding in findings)


def _session_failure_in(tree: Checkout, tests: PatchTests) -> events.SessionFailure | None:
    """Runs the whole session in a tree with its failed tests forgiven, and returns why it fails all the same."""
    tests.trees.request.progress.stage(f"running the whole session in the {tree.side}'s copy")
    journal = tests.sessions.run(tree, Repeat(forgives_tests=True, is_brief=True))
    if not journal.exit_code and not journal.hang:
        return None
    # The tests were forgiven, so the journal must not take any of them for the cause.
    journal.lines.clear()
    journal.errors.clear()
    return journal.session_failure


def _ask_about_the_workers(trees: Trees, parent: Side, patch: Side) -> None:
    """Records a failure with which a worker's pytest ended. Without a user's run, that is all there is to go by."""
    if _failure_of_a_worker(trees, patch) and not _failure_of_a_worker(trees, parent):
        # The parent may not have run the same checks, so it gets the same chance to fail.
        items = [item for item in patch.collected.order if item.check in patch.checks]
        trees.run(trees.parent, items)
    for side in (parent, patch):
        message = _failure_of_a_worker(trees, side)
        if message:
            side.emit(events.SessionFailure(message=message))


def _failure_of_a_worker(trees: Trees, side: Side) -> str:
    """Returns the message of the first worker in this side's tree that ended in failure, or an empty string."""
    folder = str(side.checkout.folder)
    for ending in trees.launcher.endings:
        if ending.tree == folder and ending.failure:
            return ending.failure
    return ""
