"""Following up a test that passed in the user's run, and then failed on the patch alone while it was weighed.

Our meters may be the cause, or an earlier run in that process. So it counts only if it fails in a plain session too.

To *weigh* a test is to run it under a *meter*, which measures its costs (see `inside/runs.py`). A `Repeat` describes a
session in a copy of a tree (see `session/job.py`).
"""

from collections.abc import Collection

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout

from . import thresholds


def confirm_failures(comparison: Comparison, failed_tests: Collection[str]) -> None:
    """Runs these tests again without a meter, and records the failures that only the patch shows."""
    trees = comparison.trees
    deadline = system.seconds() + trees.settings.rerun_budget
    candidates = set(comparison.parent.plan.tests) - comparison.patch.checks
    tests = sorted(candidates.intersection(failed_tests))
    for test in tests[: thresholds.MOST_FAILED_TESTS_TO_CONFIRM]:
        trees.request.progress.stage(f"running {test} again, which failed while it was weighed")
        journal = _run_until_it_fails(comparison, trees.patch, test, deadline)
        if not journal:
            continue
        if _run_until_it_fails(comparison, trees.parent, test, deadline):
            continue  # Plain pytest passed, so a flake that the parent has too is no news.
        comparison.tests.later.append(journal)
        comparison.patch.emit_all(structs.replace(line, when_weighed=True) for line in journal.lines)


def _run_until_it_fails(comparison: Comparison, tree: Checkout, test: str, deadline: float) -> Journal | None:
    """Returns the journal of the first session in which the test fails. One session runs even past the deadline."""
    for attempt in range(thresholds.MOST_SESSIONS_FOR_A_FAILURE):
        if attempt > 0 and system.seconds() > deadline:
            break
        journal = comparison.tests.sessions.run(tree, Repeat(sequences=[[test]], modules=[module_of(test)]))
        if any(line.status == "fail" for line in journal.lines):
            return journal
    return None
