"""The first run of each test, which tells how well it drives the changes, and whether it looks dearer."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import system
from ..session.sends import Counts
from ..weighing.runs import Instruments, Pair
from ..weighing.stopwatch import Stopwatch, Times
from .judging import ratio_of
from .search import Survey, in_turns

SLOW_MICROSECONDS = 1e6
"""A test that takes this long is run again only to confirm that it is much slower."""
_QUICK = (0.003, 0.01)
"""Shares of the budget, below which a test is quick, and is still worth repeating without a suspicion."""
_MOST_SUSPECTS, _MOST_TESTS, _LEAST_TESTS = 5, 24, 2


@dataclass
class Screened:
    times: Times
    counts: Counts
    calls: dict[str, int] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """Both by target, as `Spans` counts them."""
    in_fixtures: set[str] = field(default_factory=set)
    processor_microseconds: float = 0


class Screen(NamedTuple):
    functions: Collection[str]
    counts_lines: bool = True

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Screened]:
        spans = instruments.spans
        in_fixtures = set(spans.calls)
        spans.calls.clear()
        spans.lines.clear()
        began = system.Clocks.process_ns()
        with (
            instruments.tally.counting() as counts,
            Stopwatch(self.functions, counts_lines=True).reading(instruments) as times,
        ):
            yield (screened := Screened(times, counts, in_fixtures=in_fixtures))
        screened.processor_microseconds = (system.Clocks.process_ns() - began) / 1e3
        screened.calls, screened.lines = dict(spans.calls), dict(spans.lines)


def is_slow(pair: Pair) -> bool:
    return any(side.reading.times.body > SLOW_MICROSECONDS for side in pair)


def _suspicion(pair: Pair) -> float:
    """Returns the largest factor by which any part of it has risen. A fall counts for less."""
    before, after = (side.reading.times for side in pair)
    shared = {function for _, function in before.spans.keys() & after.spans.keys()}
    parts = [(before.body, after.body), (before.total, after.total), *((before.of(f), after.of(f)) for f in shared)]
    ratios = [ratio_of(old + 15, new + 15) for old, new in parts]
    return max(max(ratios), min(ratios) ** -0.5)


def best_tests(survey: Survey) -> list[str]:
    """Returns the suspects, then for each target the test that it fills most, then those that it works longest in."""
    screened = {test: pair for test, pair in survey.screened.items() if not is_slow(pair)}
    readings: dict[str, Screened] = {test: pair.patch.reading for test, pair in screened.items()}
    suspects = sorted(screened, key=lambda test: -_suspicion(screened[test]))[:_MOST_SUSPECTS]
    seconds = {test: pair.patch.microseconds / 1e6 for test, pair in screened.items()}
    fullest, longest, largest = [], [], []
    for name in survey.changed.targets:
        callers = [test for test, reading in readings.items() if name in reading.calls or name in reading.in_fixtures]
        if callers := [test for test in callers if name in readings[test].lines] or callers:
            # A function that runs inside another changed one has no time of its own.
            work = {test: readings[test].times.of(name) or readings[test].times.total for test in callers}
            quick, middling = ([test for test in callers if seconds[test] < share * survey.seconds] for share in _QUICK)
            quickest = [min(callers, key=seconds.__getitem__)]
            fullest.append(max(middling or quickest, key=lambda test: work[test] / (readings[test].times.body + 100)))
            longest.append(max(quick or quickest, key=work.__getitem__))
            largest.append(max(middling or quickest, key=work.__getitem__))
    chosen = dict.fromkeys(
        [*(test for test in suspects if _suspicion(screened[test]) > 1.4), *fullest, *longest, *largest[:2]]
    )
    wanted = 4 * _LEAST_TESTS if survey.changed.others else _LEAST_TESTS
    return list(
        dict.fromkeys([*chosen, *sorted(screened, key=lambda test: seconds[test] > _QUICK[1] * survey.seconds)])
    )[: min(_MOST_TESTS, max(len(chosen), wanted))]


def best_for_each_change(survey: Survey) -> list[str]:
    """Returns the first of the chosen tests that runs each changed function."""
    callers = (
        [test for test in survey.chosen if name in survey.screened[test].patch.reading.calls][:1]
        for name in survey.changed.targets
    )
    return in_turns(callers)
