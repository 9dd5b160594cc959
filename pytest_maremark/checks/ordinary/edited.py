"""The stage that runs each tree's version of a new or edited test on the other tree's code."""

from ...comparison.comparison import Comparison
from ...comparison.crossing import failures_on_other_code
from ...record import events
from ...workers.messages import RunItem


def compare_edited_tests(comparison: Comparison) -> None:
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    if not patch.changed_spec:
        return
    old_tests, passed = set(parent.plan.tests), comparison.tests.passed - patch.checks
    items = [RunItem(id=test, kind="test") for test in patch.plan.tests if test in passed]
    edited = [item for item in items if item.id in old_tests and trees.edit_of_test(item.id)]
    added = [item for item in items if item.id not in old_tests]
    for check, cause in failures_on_other_code(trees, parent, patch, edited + added).items():
        parent.emit(events.FailsOnParent(check=check, cause=cause))
    for check, cause in failures_on_other_code(trees, patch, parent, edited).items():
        patch.emit(events.OldTestFails(check=check, cause=cause))
