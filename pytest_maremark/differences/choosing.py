"""Choosing the tests to record. It is a pure function of what the user's run has counted."""

from collections import defaultdict
from collections.abc import Container, Sequence

from pytest_maremark.costs.choosing import Counted, interleaved, varied

from . import thresholds


def tests_to_record(counted: Sequence[Counted], is_available: Container[str]) -> list[str]:
    """Returns one test of each changed line and function, then a second of each, and so on.

    The lines that fewest tests run come first. Among a line's tests, one case of each function comes before a second.
    """
    tests_by_subject: dict[str, list[Counted]] = defaultdict(list)
    for test in counted:
        if test.test in is_available and not test.is_slow:
            subjects = {*test.changes, *test.hits}
            for subject in sorted(subjects) or ([""] if test.distance is not None else []):
                tests_by_subject[subject].append(test)

    rankings = []
    for subject in sorted(tests_by_subject, key=lambda subject: (len(tests_by_subject[subject]), subject)):
        function = subject.rpartition(":")[0] if subject.rpartition(":")[2].isdigit() else subject
        tests = sorted(tests_by_subject[subject], key=lambda test: (function not in test.named, test.distance or 0))
        short_tests = [test for test in tests if test.seconds < thresholds.SECONDS_OF_A_LONG_TEST]
        rankings.append(_spread(varied(test.test for test in short_tests or tests[:1])))
    return interleaved(rankings)[: thresholds.MOST_TESTS]


def _spread(tests: list[str]) -> list[str]:
    """Neighbours in a table of cases are alike, so beyond the first tests it takes cases from all over."""
    half = thresholds.MOST_TESTS // 2
    rest = tests[half:]
    return tests[:half] + rest[:: max(1, len(rest) // half)]
