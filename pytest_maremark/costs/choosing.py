"""Choosing the tests to compare. It is a pure function of what the user's run has counted.

A *need* is something that some chosen test must run: a changed function, a changed line, or a place that repeats a
query. Each need ranks the tests that serve it, and takes its best unless a test that is chosen anyway is good enough.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from . import thresholds

H = TypeVar("H", bound=Hashable)


class Counted(NamedTuple):
    test: str
    changes: frozenset[str] = frozenset()
    """Those that it ran or read."""
    named: frozenset[str] = frozenset()
    """The changed functions that its own source names, and so most likely calls directly."""
    hits: Mapping[str, int] = {}
    """How often it came to each changed function, and to each changed line, which is named `function:line`."""
    repeats: Mapping[str, int] = {}
    """How often each place sent one kind of thing within one call."""
    seconds: float = 0
    is_unedited: bool = True
    starts_a_process: bool = False
    distance: int | None = None
    """By name, from the changes that no test is seen to run. None where there are none."""

    @property
    def is_slow(self) -> bool:
        return self.seconds > thresholds.SLOW_TEST_SECONDS

    @property
    def slowness(self) -> int:
        return (self.seconds > thresholds.QUICK_TEST_SECONDS) + self.is_slow


class Need(NamedTuple):
    kind: Literal["change", "direct call", "line", "process", "nearness", "place"]
    subject: str


Needs = Mapping[Need, Mapping[str, int]]
"""For each need, the tests that serve it, the best first, with how much each does."""


def needs_of(counted: Sequence[Counted]) -> Needs:
    """Returns them in the order in which they are to be served."""
    by_kind: dict[str, dict[Need, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))

    def add(need: Need, test: Counted, amount: int) -> None:
        by_kind[need.kind][need][test.test] = amount

    for test in counted:
        for change in sorted(test.changes):
            add(Need("change", change), test, test.hits.get(change, 1))
        for function in sorted(test.named):
            add(Need("direct call", function), test, test.hits.get(function, 1))
        for line in sorted(test.hits.keys() - test.changes):
            add(Need("line", line), test, test.hits[line])
        if test.starts_a_process:
            add(Need("process", ""), test, 1)
        for place, count in sorted(test.repeats.items()):
            may_be_affected = test.changes or test.distance is not None
            if may_be_affected and count >= thresholds.LEAST_REPEATS_OF_A_PLACE:
                add(Need("place", place), test, count)
    by_name = {test.test: test for test in counted}
    for name in _varied(_nearest(counted))[: thresholds.TESTS_NEAR_A_CHANGE]:
        add(Need("nearness", name), by_name[name], 1)
    needs: dict[Need, dict[str, int]] = {}
    for kind in ("change", "line", "direct call", "nearness", "process"):
        needs |= {need: _ranked(amounts, by_name) for need, amounts in by_kind[kind].items()}
    places = sorted(by_kind["place"].items(), key=lambda item: _remoteness(item[1], by_name))
    return needs | {need: _ranked(amounts, by_name) for need, amounts in places}


def _nearest(counted: Sequence[Counted]) -> list[str]:
    near = [test for test in counted if test.distance is not None and not test.is_slow]
    return [test.test for test in sorted(near, key=lambda test: (test.distance, not test.is_unedited, test.slowness))]


def _remoteness(amounts: Mapping[str, int], by_name: Mapping[str, Counted]) -> tuple[int, int]:
    distance = min(by_name[test].distance or 0 for test in amounts)
    return distance, -max(amounts.values())


def _ranked(amounts: Mapping[str, int], by_name: Mapping[str, Counted]) -> dict[str, int]:
    """An edited test may not pass on the parent. Amounts within a factor of two count as equal."""

    def rank(name: str) -> tuple[bool, bool, int, int, str]:
        test = by_name[name]
        return test.is_slow, not test.is_unedited, -amounts[name].bit_length(), test.slowness, name

    return {name: amounts[name] for name in sorted(amounts, key=rank)}


def choose(needs: Needs, compared: Collection[str], unfit: Container[str]) -> dict[str, Need]:
    """Returns the tests for the needs that those compared so far leave open, each with the need that it came for."""
    chosen: dict[str, Need] = {}
    for_places = 0
    for need, amounts in needs.items():
        best = next((test for test in amounts if test not in unfit), None)
        if best is None:
            continue
        enough = thresholds.GOOD_SHARE * amounts[best]
        if any(amount >= enough and (test in chosen or test in compared) for test, amount in amounts.items()):
            continue
        for_places += need.kind == "place"
        if for_places <= thresholds.MOST_TESTS_FOR_PLACES:
            chosen[best] = need
    return chosen


def more_of_the_same(needs: Needs, counted: Sequence[Counted], taken: Collection[str]) -> list[str]:
    """Returns quick tests of other test functions, so that a small patch is seen on several inputs."""
    quick = {test.test for test in counted if not test.slowness and test.is_unedited}.difference(taken)
    lists = []
    for need, amounts in needs.items():
        if need.kind in ("line", "direct call", "change"):
            lists.append(_varied(test for test in amounts if test in quick)[: thresholds.LEAST_TESTS])
    return in_turns(lists)[: max(0, thresholds.LEAST_TESTS - len(taken))]


def slowest(counted: Sequence[Counted], taken: Container[str]) -> list[str]:
    """Returns those that ran a change, and that the patch may have made slow."""
    slow = [test for test in counted if test.changes and test.seconds > thresholds.SUSPICIOUS_SECONDS]
    slow.sort(key=lambda test: -test.seconds)
    return [test.test for test in slow[: thresholds.SLOWEST_TESTS] if test.test not in taken]


def densest(counted: Sequence[Counted], function: str, taken: Container[str]) -> list[str]:
    """Returns the tests of whose time this function is likely to have the largest share.

    A function that became slower blocks only through a call that it doubles, which the busiest test may not have.
    """
    candidates = []
    for test in counted:
        is_long_enough = test.seconds >= thresholds.LEAST_SECONDS_OF_A_DENSE_TEST
        if function in test.hits and is_long_enough and not test.is_slow and test.test not in taken:
            candidates.append(test)
    candidates.sort(key=lambda test: test.hits[function] / test.seconds, reverse=True)
    return _varied(test.test for test in candidates)[: thresholds.DENSEST_TESTS]


def _varied(tests: Iterable[str]) -> list[str]:
    """Returns one case of each test function before the second of any."""
    by_function: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        by_function[test.partition("[")[0]].append(test)
    return in_turns(by_function.values())


def in_turns(lists: Iterable[Iterable[H]]) -> list[H]:
    """Returns the first of each list, then the second of each, and so on, without repeats."""
    rows = itertools.zip_longest(*lists)
    return list(dict.fromkeys(item for row in rows for item in row if item is not None))
