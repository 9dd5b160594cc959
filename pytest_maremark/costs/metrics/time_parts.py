"""The parts of a test's time that are compared: calls from the test, changed functions, and the whole body.

Both the profiler and the stopwatch file what they measure under a key, which is a statement of the test and the
function that it calls. A part is a choice of such keys, and can read its own total from either meter.

The stopwatch times *spans*, each of which opens when a chosen function starts outside any other (see
`../inside/spans.py`). A *pair* is one run of the test on each tree.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.comparing import Compared, calls_of
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.ids import is_a_constructor, is_a_method
from pytest_maremark.costs.inside.profile import Profile, Usage
from pytest_maremark.costs.inside.runs import Pair, Result
from pytest_maremark.costs.inside.stopwatch import Key, Stopwatch, Times

Value = TypeVar("Value")


class Usages(NamedTuple):
    """What the profiler saw of one part on each tree."""

    parent: Usage
    patch: Usage

    @property
    def times(self) -> Sample:
        return Sample(self.parent.microseconds, self.patch.microseconds)


class Part(NamedTuple):
    """A share of one test's time, chosen by the test's statement and by the function that is called."""

    meter: Stopwatch
    """This meter times the part."""
    statement: str | None = None
    function: str | None = None
    """For each of these two, None stands for all. With both None, the part is the whole body."""
    only_the_longest_call: bool = False

    @property
    def is_the_body(self) -> bool:
        return self.statement is None and self.function is None

    def usages_in(self, compared: Compared) -> Usages:
        return Usages(self.usage_in(compared.parent), self.usage_in(compared.patch))

    def usage_in(self, profile: Profile) -> Usage:
        """Returns the calls and the time that one tree's profile has for this part."""
        if self.is_the_body:
            return profile.body
        if not self.meter.by_statement:  # The part is one changed function, wherever it is called from.
            return profile.of(self.function or "")
        total = Usage()
        for usage in self._select(profile.entries):
            total.inner_calls += usage.inner_calls
            total.microseconds += usage.microseconds
            total.foreign_microseconds += usage.foreign_microseconds
            total.changed |= usage.changed
        return total

    def profiled_calls_in(self, profile: Profile) -> int:
        """Returns how many calls from the test its profiled time is the sum of, and at least 1."""
        counts = [usage.calls for usage in self._select(profile.entries)]
        return max([1, *counts])

    def time_in(self, result: Result) -> float:
        """Returns its microseconds in a run under its meter."""
        times: Times = result.reading
        if self.is_the_body:
            return times.body
        if self.only_the_longest_call:
            return max(self._select(times.longest), default=0)
        return sum(self._select(times.spans))

    def calls_in(self, result: Result) -> int:
        """Returns how many calls from the test `time_in` is the sum of, and at least 1."""
        if self.only_the_longest_call:
            return 1
        times: Times = result.reading
        return max([1, *self._select(times.calls)])

    def is_mostly_overhead(self, pair: Pair) -> bool:
        """Returns whether one tree opens many more spans, each so short that opening it takes a good part."""
        if self.is_the_body:
            return False
        fewer, more = sorted([self._openings_in(pair.parent), self._openings_in(pair.patch)])
        longer_time = max(self.time_in(pair.parent), self.time_in(pair.patch))
        has_short_spans = longer_time < thresholds.SHORT_SPAN * more
        return has_short_spans and thresholds.MORE_CALLS.lies_between(fewer, more)

    def sample_of(self, pair: Pair) -> Sample:
        """Returns its time on each tree, with what the patch added in places from which work may have moved."""
        return Sample(self.time_in(pair.parent), self.time_in(pair.patch), self._added_elsewhere(pair))

    def _select(self, values: Mapping[Key, Value]) -> list[Value]:
        """Returns the values whose keys belong to this part."""
        selected = []
        for (statement, function), value in values.items():
            if self.statement in (None, statement) and self.function in (None, function):
                selected.append(value)
        return selected

    def _openings_in(self, result: Result) -> int:
        times: Times = result.reading
        return sum(self._select(times.openings))

    def _added_elsewhere(self, pair: Pair) -> float:
        """Returns by how much the time has changed in those parts of the test from which work may have moved here.

        Those are its fixtures, its constructors and its own work. For a method, it is any call that changed by as much.
        """
        added_here = self.time_in(pair.patch) - self.time_in(pair.parent)
        added_in_all_calls = float(pair.patch.reading.total - pair.parent.reading.total)
        other_calls_offset_it = abs(added_in_all_calls) < abs(added_here) * thresholds.SHARE_LEFT_BY_A_MOVE
        if is_a_method(self.function or "") and other_calls_offset_it:
            return added_in_all_calls - added_here
        return self._time_of_preparation(pair.patch) - self._time_of_preparation(pair.parent)

    def _time_of_preparation(self, result: Result) -> float:
        """Returns the time of the test's fixtures, of the constructors that it calls, and of its own work."""
        times: Times = result.reading
        in_calls = sum(time for (_, function), time in times.spans.items() if not is_a_constructor(function))
        return result.microseconds - max(self.time_in(result), float(in_calls))


class NamedPart(NamedTuple):
    part: Part
    function: str
    """A finding names this function for the part. It is empty for the whole body."""


def calls_from_the_test(compared: Compared, meter: Stopwatch) -> list[NamedPart]:
    """Returns a part for each function that a statement of the test calls on both trees, or else the whole body."""
    parts = []
    for statement in compared.shared_statements:
        parent_calls = calls_of(statement, compared.parent)
        patch_calls = calls_of(statement, compared.patch)
        functions = sorted(patch_calls)
        if parent_calls.keys() == patch_calls.keys():
            parts += [NamedPart(Part(meter, statement, function), function) for function in functions]
        elif _encloses_other_work(compared, Part(meter, statement)):
            parts.append(NamedPart(Part(meter), ""))
        else:
            # Another function is the outermost, as with a new decorator, so all the statement's calls are one part.
            busiest = max(functions, key=lambda function: patch_calls[function].inner_calls)
            parts.append(NamedPart(Part(meter, statement), busiest))
    return parts


def _encloses_other_work(compared: Compared, part: Part) -> bool:
    """Returns whether the part has far more or fewer calls on the patch, while the whole test has not.

    A function then takes in on one tree what a library or a lambda does for the test on the other, as a new middleware
    does. Only the whole body is the same work on both.
    """
    if compared.parent.is_cut or compared.patch.is_cut:  # The test's calls were not all counted.
        return False
    usages = part.usages_in(compared)
    added_in_the_part = usages.patch.inner_calls - usages.parent.inner_calls
    added_in_the_test = compared.patch.profiled_calls - compared.parent.profiled_calls
    return abs(added_in_the_test) < abs(added_in_the_part) * thresholds.SHARE_LEFT_BY_A_MOVE
