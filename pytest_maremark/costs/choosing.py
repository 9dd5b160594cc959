"""Choosing the tests to compare. It is a pure function of what the user's run has counted.

A *need* is something that some chosen test must run: a changed function, a changed line, or a place that repeats a
query. Each need ranks the tests that serve it, and takes its best unless a test that is chosen anyway is good enough.

A *place* is a line of the project, with one kind of query, request or command that it sends. A test is *unfit* if it
must not run again, or could not be compared on both trees.
"""

import enum
import itertools
from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from . import thresholds
from .inside.sends.records import NOTHING_SENT, Summary

Item = TypeVar("Item", bound=Hashable)


class Duration(enum.IntEnum):
    """A wide class of a test's seconds. Only the class steers the choice, since seconds vary from run to run."""

    QUICK = 0
    MEDIUM = 1
    SLOW = 2


class Counted(NamedTuple):
    """What the user's run has counted of one test."""

    test: str
    changes: frozenset[str] = frozenset()
    """The test ran or read these changes."""
    named: frozenset[str] = frozenset()
    """Its source names these changed functions, so it most likely calls them directly."""
    hits: Mapping[str, int] = {}
    """It came so often to each changed function, and to each changed line, which is named `function:line`."""
    repeats: Mapping[str, int] = {}
    """Each of these places made so many look-ups in a loop."""
    sent: Summary = NOTHING_SENT
    seconds: float = 0
    is_unedited: bool = True
    starts_a_process: bool = False
    distance: int | None = None
    """It has this rank in nearness to the changes that no test is seen to run. It is None if there are none."""

    @property
    def is_slow(self) -> bool:
        return self.seconds > thresholds.SLOW_TEST_SECONDS

    @property
    def may_be_affected(self) -> bool:
        return bool(self.changes) or self.distance is not None

    @property
    def duration(self) -> Duration:
        if self.is_slow:
            return Duration.SLOW
        return Duration.MEDIUM if self.seconds > thresholds.QUICK_TEST_SECONDS else Duration.QUICK


class Need(NamedTuple):
    """A reason to compare a test. Its kind says what its subject is, and what the test must do.

    - "change": the test runs or reads this change.
    - "line": it comes to this changed line.
    - "direct call": it names this changed function.
    - "nearness": it is this very test, whose names lead to a change that no test is seen to run.
    - "process": it starts a process, in which changed code may run unseen. There is no subject.
    - "place": it makes this place repeat a query, a request or a command, or send a read that may be new.
    """

    kind: Literal["change", "direct call", "line", "process", "nearness", "place"]
    subject: str


Needs = Mapping[Need, Mapping[str, int]]
"""It has for each need the tests that serve it, the best first, each with a count of how much it does."""
_KINDS_BEFORE_PLACES = ("change", "line", "direct call", "nearness", "process")


def needs_of(counted: Sequence[Counted]) -> Needs:
    """Returns all needs, in the order in which they are to be served. Places come last, the nearest first."""
    amounts_by_need: dict[Need, dict[str, int]] = defaultdict(dict)
    for test in counted:
        for need, amount in _needs_served_by(test):
            amounts_by_need[need][test.test] = amount
    for label, name in _reads_that_may_be_new(counted):
        amounts_by_need[Need("place", label)][name] = 1
    for name in varied(_nearest(counted))[: thresholds.TESTS_NEAR_A_CHANGE]:
        amounts_by_need[Need("nearness", name)][name] = 1

    tests_by_name = {test.test: test for test in counted}
    ordered_needs = []
    for kind in _KINDS_BEFORE_PLACES:
        ordered_needs += [need for need in amounts_by_need if need.kind == kind]
    places = [need for need in amounts_by_need if need.kind == "place"]
    ordered_needs += sorted(places, key=lambda need: _rank_of_a_place(amounts_by_need[need], tests_by_name))
    return {need: _best_first(amounts_by_need[need], tests_by_name) for need in ordered_needs}


def _needs_served_by(test: Counted) -> Iterator[tuple[Need, int]]:
    """Yields each need with a count of how much the test does for it."""
    for change in sorted(test.changes):
        yield Need("change", change), test.hits.get(change, 1)
    for function in sorted(test.named):
        yield Need("direct call", function), test.hits.get(function, 1)
    for line in sorted(test.hits.keys() - test.changes):
        yield Need("line", line), test.hits[line]
    if test.starts_a_process:
        yield Need("process", ""), 1
    for place, count in sorted(test.repeats.items()):
        if test.may_be_affected and count >= thresholds.LEAST_REPEATS_OF_A_PLACE:
            yield Need("place", place), count


def _reads_that_may_be_new(counted: Sequence[Counted]) -> Iterator[tuple[str, str]]:
    """Yields each read that only tests near the patch send, with each of them. On more rows, it may be an N+1."""
    old_reads = {label for test in counted if not test.may_be_affected for label in test.sent.reads_of_sqlite}
    for test in counted:
        for label in test.sent.reads_of_sqlite:
            if label not in old_reads and test.is_unedited:
                yield label, test.test


def _nearest(counted: Sequence[Counted]) -> list[str]:
    """Returns the tests that are not slow, by their nearness to the changes that no test is seen to run."""
    tests = [test for test in counted if test.distance is not None and not test.is_slow]
    tests.sort(key=lambda test: (test.distance, not test.is_unedited, test.duration))
    return [test.test for test in tests]


def _rank_of_a_place(amounts: Mapping[str, int], tests_by_name: Mapping[str, Counted]) -> tuple[int, int]:
    """A place ranks by the nearest of its tests, and then by the most repeats."""
    distance = min(tests_by_name[name].distance or 0 for name in amounts)
    return distance, -max(amounts.values())


def _best_first(amounts: Mapping[str, int], tests_by_name: Mapping[str, Counted]) -> dict[str, int]:
    """Sorts the tests of one need. Slow ones come last, and edited ones late, since they may not pass on the parent."""

    def rank(name: str) -> tuple[bool, bool, int, Duration, str]:
        test = tests_by_name[name]
        magnitude = amounts[name].bit_length()  # Amounts within a factor of two count as equal.
        return test.is_slow, not test.is_unedited, -magnitude, test.duration, name

    return {name: amounts[name] for name in sorted(amounts, key=rank)}


def choose(needs: Needs, compared: Collection[str], unfit: Container[str]) -> dict[str, Need]:
    """Returns the tests for the needs that those compared so far leave open, each with the need that it came for."""
    chosen: dict[str, Need] = {}
    open_places = 0
    for need, amounts in needs.items():
        fit_tests = [test for test in amounts if test not in unfit]
        if not fit_tests:
            continue
        best_test = fit_tests[0]
        enough = thresholds.GOOD_SHARE * amounts[best_test]
        good_tests = (test for test, amount in amounts.items() if amount >= enough)
        if any(test in chosen or test in compared for test in good_tests):
            continue
        if need.kind == "place":
            open_places += 1
        if open_places <= thresholds.MOST_TESTS_FOR_PLACES:
            chosen[best_test] = need
    return chosen


def more_of_the_same(needs: Needs, counted: Sequence[Counted], taken: Collection[str]) -> list[str]:
    """Returns further quick tests of the changed code, so that a small patch is seen on several inputs."""
    quick_tests = {test.test for test in counted if test.duration is Duration.QUICK and test.is_unedited}
    available = quick_tests.difference(taken)
    tests_of_each_need = []
    for need, amounts in needs.items():
        if need.kind in ("line", "direct call", "change"):
            tests = varied(test for test in amounts if test in available)
            tests_of_each_need.append(tests[: thresholds.LEAST_TESTS])
    missing = max(0, thresholds.LEAST_TESTS - len(taken))
    return interleaved(tests_of_each_need)[:missing]


def slowest(counted: Sequence[Counted], taken: Container[str]) -> list[str]:
    """Returns the slowest tests that ran a change, unless they are taken. The patch may be why they are slow."""
    tests = [test for test in counted if test.changes and test.seconds > thresholds.SUSPICIOUS_SECONDS]
    tests.sort(key=lambda test: -test.seconds)
    return [test.test for test in tests[: thresholds.SLOWEST_TESTS] if test.test not in taken]


def densest(counted: Sequence[Counted], function: str, taken: Container[str]) -> list[str]:
    """Returns the tests of whose time this function is likely to have the largest share.

    A function that became slower blocks only through a call that it doubles, which the busiest test may not have.
    """
    candidates = []
    for test in counted:
        has_a_fit_length = test.seconds >= thresholds.LEAST_SECONDS_OF_A_DENSE_TEST and not test.is_slow
        if function in test.hits and has_a_fit_length and test.test not in taken:
            candidates.append(test)
    candidates.sort(key=lambda test: test.hits[function] / test.seconds, reverse=True)
    return varied(test.test for test in candidates)[: thresholds.DENSEST_TESTS]


def varied(tests: Iterable[str]) -> list[str]:
    """Returns the tests with one case of each test function before the second case of any."""
    cases_by_function: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        test_function, _, _ = test.partition("[")
        cases_by_function[test_function].append(test)
    return interleaved(cases_by_function.values())


def interleaved(lists: Iterable[Iterable[Item]]) -> list[Item]:
    """Returns the first item of each list, then the second of each, and so on, without repeats."""
    items = []
    for row in itertools.zip_longest(*lists):
        items += [item for item in row if item is not None]
    return list(dict.fromkeys(items))
