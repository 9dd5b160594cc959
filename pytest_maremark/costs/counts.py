"""What the user's own run has counted of each test, and how near each is to the changes that no test is seen to run."""

from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.session.entries import STARTED_A_PROCESS

from .changed_code import ChangedCode
from .choosing import Counted
from .nearness import Nearness


def counts_of(comparison: Comparison, changed: ChangedCode, nearness: Nearness) -> list[Counted]:
    """Returns them for the tests that passed, in the order of their ids."""
    tests, reaches = comparison.tests, comparison.first.reaches
    seconds: dict[str, float] = {}
    hits: dict[str, dict[str, int]] = {}
    repeats: dict[str, dict[str, int]] = {}
    for journal in tests.journals:
        seconds |= journal.seconds
        hits |= journal.hits
        repeats |= journal.repeats
    passed = sorted(tests.passed.intersection(comparison.patch.plan.tests))
    ran = {test: frozenset(reaches[test].ran) if test in reaches else frozenset[str]() for test in passed}
    unseen = changed.ids.difference(*ran.values())
    # Every test of a module is taken to run its changed statements, so that says nothing of who uses them.
    unseen |= {cause.function for cause in changed.others}
    distances = nearness.distances(passed, unseen) if unseen else {}
    old_tests = set(comparison.parent.plan.tests)
    counted = []
    for test in passed:
        changes = ran[test] & changed.ids
        counted.append(
            Counted(
                test=test,
                changes=changes,
                named=nearness.named_by(test, changes),
                hits=hits.get(test, {}),
                repeats=repeats.get(test, {}),
                seconds=seconds.get(test, 0),
                is_unedited=test in old_tests and not comparison.trees.edit_of_test(test),
                starts_a_process=STARTED_A_PROCESS in tests.met_by(test),
                distance=distances.get(test),
            )
        )
    return counted
