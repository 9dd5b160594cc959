"""The parts of a test's time that `time.py` compares: calls from the test, changed functions, and the whole body."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.profile import Profile, Usage
from pytest_maremark.costs.inside.runs import Pair, Result
from pytest_maremark.costs.inside.stopwatch import Key, Stopwatch, Times
from pytest_maremark.costs.judging import CONSTRUCTORS


class Part(NamedTuple):
    meter: Stopwatch
    statement: str | None = None
    function: str | None = None
    """For each of these two, None stands for all. With both None, the part is the whole body."""
    only_the_longest_call: bool = False

    @property
    def is_the_body(self) -> bool:
        return self.statement is None and self.function is None

    def has(self, key: Key) -> bool:
        return self.statement in (None, key[0]) and self.function in (None, key[1])

    def time_in(self, result: Result) -> float:
        times: Times = result.reading
        if self.is_the_body:
            return times.body
        if self.only_the_longest_call:
            return max((time for key, time in times.longest.items() if self.has(key)), default=0)
        return sum(time for key, time in times.spans.items() if self.has(key))

    def calls_in(self, result: Result) -> int:
        """Returns how many calls from the test its time is the sum of."""
        counts = [count for key, count in result.reading.calls.items() if self.has(key)]
        return 1 if self.only_the_longest_call else max(1, max(counts, default=0))

    def usage_in(self, profile: Profile) -> Usage:
        if self.is_the_body:
            return profile.body
        if not self.meter.by_statement:
            return profile.of(self.function or "")
        total = Usage()
        for usage in (usage for key, usage in profile.entries.items() if self.has(key)):
            total.inner_calls += usage.inner_calls
            total.microseconds += usage.microseconds
            total.foreign_microseconds += usage.foreign_microseconds
            total.changed |= usage.changed
        return total

    def is_mostly_our_own_work(self, pair: Pair) -> bool:
        """Whether one tree opens many more spans, each so short that opening it takes a good part."""
        fewer, more = sorted(sum(n for key, n in side.reading.openings.items() if self.has(key)) for side in pair)
        is_short = max(map(self.time_in, pair)) < thresholds.SHORT_SPAN * more
        return not self.is_the_body and is_short and thresholds.MORE_CALLS.lies_between(fewer, more)

    def sample_of(self, pair: Pair) -> Sample:
        return Sample(self.time_in(pair.parent), self.time_in(pair.patch), self._elsewhere_in(pair))

    def _elsewhere_in(self, pair: Pair) -> float:
        """Returns by how much the time has changed in those parts of the test from which work may have moved here.

        Those are its fixtures, its constructors and its own work. For a method, it is any call that changed by as much.
        """
        added = self.time_in(pair.patch) - self.time_in(pair.parent)
        in_all_calls = float(pair.patch.reading.total - pair.parent.reading.total)
        is_a_method = "." in (self.function or "").partition("::")[2]
        if is_a_method and abs(in_all_calls) < abs(added) / 2:
            return in_all_calls - added
        return self._rest_of(pair.patch) - self._rest_of(pair.parent)

    def _rest_of(self, result: Result) -> float:
        calls = sum(time for (_, name), time in result.reading.spans.items() if not name.endswith(CONSTRUCTORS))
        return result.microseconds - max(self.time_in(result), float(calls))


def calls_from_the_test(compared: Compared, meter: Stopwatch) -> Iterator[tuple[Part, str]]:
    """Yields a part for each statement that calls the project on both trees, with the function that stands for it."""
    before, after = compared.parent.entries, compared.patch.entries
    for statement in sorted({at for at, _ in before} & {at for at, _ in after}):
        old, new = ({function for at, function in side if at == statement} for side in (before, after))
        if old == new:
            yield from ((Part(meter, statement, function), function) for function in sorted(new))
        else:  # a new decorator, say, is now the outermost
            yield Part(meter, statement), max(sorted(new), key=lambda name: after[statement, name].inner_calls)
