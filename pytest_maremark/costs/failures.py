"""What becomes of a test that passed in the user's run, and then failed on the patch alone while it was weighed.

Our meters may be the cause, or an earlier run in that process. So it counts only if it fails in a plain session too.
"""

from collections.abc import Collection

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout

_MOST_TESTS, _MOST_SESSIONS = 3, 8


def confirm_failures(comparison: Comparison, tests: Collection[str]) -> None:
    trees, sessions = comparison.trees, comparison.tests.sessions
    deadline = system.seconds() + trees.settings.rerun_budget

    def failure_on(tree: Checkout, test: str) -> Journal | None:
        for number in range(_MOST_SESSIONS):
            if number and system.seconds() > deadline:
                break
            journal = sessions.run(tree, Repeat(sequences=[[test]], modules=[module_of(test)]))
            if any(line.status == "fail" for line in journal.lines):
                return journal
        return None

    for test in sorted(set(tests) & set(comparison.parent.plan.tests) - comparison.patch.checks)[:_MOST_TESTS]:
        trees.request.progress.stage(f"running {test} again, which failed while it was weighed")
        # Plain pytest passed, so a flake that the parent has too is no news.
        if (journal := failure_on(trees.patch, test)) and not failure_on(trees.parent, test):
            comparison.tests.later.append(journal)
            comparison.patch.emit_all(structs.replace(line, when_weighed=True) for line in journal.lines)
