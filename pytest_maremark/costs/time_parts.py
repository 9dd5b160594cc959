"""The parts of a test's time that `time.py` compares: entry points, changed functions, and the whole body."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from ..weighing.runs import Pair, Result
from ..weighing.stopwatch import Key, Stopwatch, Times
from .judging import CONSTRUCTORS

ENTRY_POINTS, WHOLE_BODY = Stopwatch(None), Stopwatch(())
_SHORT_MICROSECONDS = 5


class Part(NamedTuple):
    """Of a test's time."""

    test: str
    meter: Stopwatch
    statement: str | None = None
    function: str | None = None
    """For each of these two, None stands for all."""

    def time_in(self, result: Result) -> float:
        times: Times = result.reading
        if self.meter == WHOLE_BODY:
            return times.body
        return sum(time for key, time in times.spans.items() if self._has(key))

    def _has(self, key: Key) -> bool:
        return self.statement in (None, key[0]) and self.function in (None, key[1])

    def is_mostly_our_own_work(self, pair: Pair) -> bool:
        """Whether one tree opens many more spans, each so short that opening it takes a good part."""
        counts = [sum(count for key, count in side.reading.calls.items() if self._has(key)) for side in pair]
        return max(counts) > 1.5 * min(counts) + 10 and max(map(self.time_in, pair)) < _SHORT_MICROSECONDS * max(counts)

    def elsewhere_in(self, pair: Pair) -> float:
        """Returns by how much the time has changed in those parts of the test from which work may have moved here.

        Those are its fixtures, its constructors and its own work. For a method, it is any call that changed by as much.
        """
        added = self.time_in(pair.patch) - self.time_in(pair.parent)
        in_all_calls = float(pair.patch.reading.total - pair.parent.reading.total)
        if "." in (self.function or "").partition("::")[2] and abs(in_all_calls) < abs(added) / 2:
            return in_all_calls - added

        def rest_in(side: Result) -> float:
            calls = (time for (_, name), time in side.reading.spans.items() if not name.endswith(CONSTRUCTORS))
            return side.microseconds - max(self.time_in(side), float(sum(calls)))

        return rest_in(pair.patch) - rest_in(pair.parent)


class Sample(NamedTuple):
    parent: float
    patch: float
    elsewhere: float


def sample_of(part: Part, pairs: list[Pair]) -> Sample:
    """Returns the medians."""
    each = [(*map(part.time_in, pair), part.elsewhere_in(pair)) for pair in pairs]
    return Sample(*map(statistics.median, zip(*each, strict=True)))


def parts_of(test: str, meter: Stopwatch, pairs: list[Pair]) -> Iterator[tuple[Part, str]]:
    """Yields each with the function that stands for it."""
    before, after = ({key for result in side for key in result.reading.spans} for side in zip(*pairs, strict=True))
    if meter == WHOLE_BODY:
        yield Part(test, meter), ""
    elif meter != ENTRY_POINTS:
        yield from ((Part(test, meter, None, function), function) for _, function in sorted(before | after))
    else:
        spans = pairs[0].patch.reading.spans
        for statement in sorted({at for at, _ in before} & {at for at, _ in after}):
            old, new = ({function for at, function in side if at == statement} for side in (before, after))
            if old == new:
                yield from ((Part(test, meter, statement, function), function) for function in sorted(new))
            else:  # a new decorator, say, is now the outermost
                yield Part(test, meter, statement), max(new, key=lambda name: spans.get((statement, name), 0))
        if before == after and len({at for at, _ in after}) > 1:
            yield from ((Part(test, meter, None, function), function) for function in sorted({f for _, f in after}))
