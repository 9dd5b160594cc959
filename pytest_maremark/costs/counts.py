"""Gathering what the user's run has counted of each test, from which `choosing.py` picks the tests to compare.

A *journal* of that run has each test's *hits* (how often it came to each changed function and line), and a summary of
the queries, requests and commands that it sent.
"""

from collections.abc import Mapping

from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.session.entries import STARTED_A_PROCESS

from .changed_code import ChangedCode
from .choosing import Counted
from .inside.sends.records import NOTHING_SENT, Summary
from .nearness import Nearness


def counts_of(comparison: Comparison, changed: ChangedCode, nearness: Nearness) -> list[Counted]:
    """Returns the counts of the tests that passed, in the order of their ids."""
    tests = comparison.tests
    seconds: dict[str, float] = {}
    hits: dict[str, dict[str, int]] = {}
    sent: dict[str, Summary] = {}
    for journal in tests.journals:
        seconds |= journal.seconds
        hits |= journal.hits
        sent |= {test: Summary.from_json(fields) for test, fields in journal.sent.items()}

    passed = sorted(tests.passed.intersection(comparison.patch.plan.tests))
    changes_by_test = {test: _changes_run_by(comparison, test) & changed.ids for test in passed}
    unseen = _unseen_changes(comparison, changed, changes_by_test)
    distances = nearness.distances(passed, unseen) if unseen else {}
    parent_tests = set(comparison.parent.plan.tests)

    counted = []
    for test, changes in changes_by_test.items():
        counted.append(
            Counted(
                test=test,
                changes=changes,
                named=nearness.named_by(test, changes),
                hits=hits.get(test, {}),
                repeats=_keys_by_place(sent.get(test, NOTHING_SENT)),
                sent=sent.get(test, NOTHING_SENT),
                seconds=seconds.get(test, 0),
                is_unedited=test in parent_tests and not comparison.trees.edit_of_test(test),
                starts_a_process=STARTED_A_PROCESS in tests.changes_reached_by(test),
                distance=distances.get(test),
            )
        )
    return counted


def _keys_by_place(sent: Summary) -> dict[str, int]:
    fewest_first = sorted(sent.loops, key=lambda loop: loop.times)
    return {loop.label: loop.times for loop in fewest_first}


def _changes_run_by(comparison: Comparison, test: str) -> frozenset[str]:
    reaches = comparison.tracing_pass.reaches
    return frozenset(reaches[test].ran) if test in reaches else frozenset()


def _unseen_changes(
    comparison: Comparison, changed: ChangedCode, changes_by_test: Mapping[str, frozenset[str]]
) -> frozenset[str]:
    """Returns the changes whose tests have to be found by name, since the user's run does not show them."""
    unseen = changed.ids.difference(*changes_by_test.values())
    # The tests that call a closure which was made at import need not be those that make another.
    unseen |= {name for name, target in changed.targets.items() if target.has_a_changed_closure}
    if comparison.tests.sessions.is_watched:  # Then a function can have run only outside the tests, or unseen.
        unseen &= comparison.tests.changes_reached_outside_tests
    # Every test of a module is taken to run its changed statements, so that says nothing of who uses them.
    return unseen | {cause.function for cause in changed.others}
