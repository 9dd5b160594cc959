"""Timing the leads of one test: the fresh pairs that confirm a lead, and the times by which a function is blamed.

A *lead* is a cost that a first reading shows to differ between the trees, and that has yet to be confirmed.
*Foreign* time is spent in mocks and fakes that the project calls, and is kept apart from the project's.

A *part* is the share of the test that a lead is about, such as one call (see `time_parts.py`). A *pair* is one run on
each tree, and it is *warm* if the test has run in those processes before.
"""

from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample, Take, has_moved_halfway
from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.profile import Usage
from pytest_maremark.costs.inside.runs import Pair, Result
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.costs.thresholds import Limits

from .time_parts import Part, Usages


class Timer:
    """Runs one compared test again under a stopwatch."""

    def __init__(self, compared: Compared) -> None:
        self._compared = compared
        self._warm_pairs: dict[Stopwatch, list[Pair]] = {}

    def take_for(self, part: Part, limits: Limits, *, is_warm: bool) -> Take:
        """Returns the source of a lead's samples. Warm leads share their pairs, since one run times all parts."""
        pairs = self._warm_pairs.setdefault(part.meter, []) if is_warm else []
        return _Sampler(self._compared, part, limits, pairs, is_warm=is_warm).take

    def take_in_new_processes(self, part: Part, count: int) -> list[Sample]:
        pairs = self._compared.sessions.in_new_processes(self._compared.test, part.meter, count, is_warm=True)
        return [part.sample_of(pair) for pair in pairs]

    def profiled_time(self, function: str) -> Sample:
        """Returns a function's time in the test's first run, which costs no further run."""
        return Usages(self._compared.parent.of(function), self._compared.patch.of(function)).times

    def time_alone(self, function: str) -> Sample | None:
        """Times only this function, and returns its quickest run on each tree. Returns None if no pair passes."""
        compared = self._compared
        is_long = compared.counted.seconds * 1e6 > thresholds.LONG_SAMPLE
        count = 1 if is_long else thresholds.PAIRS_FOR_A_SUSPECT
        pairs = compared.sessions.repeat(compared.test, Stopwatch(frozenset([function])), count)
        if not pairs:
            return None
        parent_time = min(pair.parent.reading.total for pair in pairs)
        patch_time = min(pair.patch.reading.total for pair in pairs)
        return Sample(parent_time, patch_time)


class _Shares(NamedTuple):
    """The share of a part's time, on each tree, that is left without mocks and fakes."""

    parent: float
    patch: float


class _Sampler:
    """Hands out the samples of one lead. It runs the test only when it has used up the pairs that it was given."""

    def __init__(self, compared: Compared, part: Part, limits: Limits, pairs: list[Pair], *, is_warm: bool) -> None:
        """Other samplers may share `pairs`, to which each adds those that it makes."""
        self._compared = compared
        self._part = part
        self._limits = limits
        self._pairs = pairs
        self._is_warm = is_warm
        self._taken = 0
        self._shares: _Shares | None = None

    def take(self, count: int) -> list[Sample]:
        if self._shares is None:
            self._shares = self._shares_of_the_project()
        if self._shares is None:
            return []
        end = self._taken + count
        missing = end - len(self._pairs)
        if missing > 0:
            self._pairs.extend(self._new_pairs(missing))
        samples = []
        for pair in self._pairs[self._taken : end]:
            parent_time, patch_time, elsewhere = self._part.sample_of(pair)
            samples.append(Sample(parent_time * self._shares.parent, patch_time * self._shares.patch, elsewhere))
        self._taken = end
        return samples

    def _new_pairs(self, count: int) -> list[Pair]:
        sessions = self._compared.sessions
        if self._is_warm:
            return sessions.repeat(self._compared.test, self._part.meter, count)
        return sessions.in_new_processes(self._compared.test, self._part.meter, count, is_warm=False)

    def _shares_of_the_project(self) -> _Shares | None:
        """Returns the project's share of the time, which only the profiler can tell.

        Returns None if the profiler shows that the project's time has not moved, so that the lead was foreign work.
        """
        usages = self._part.usages_in(self._compared)
        foreign_time = max(usages.parent.foreign_microseconds, usages.patch.foreign_microseconds)
        if foreign_time < thresholds.FOREIGN_TIME_THAT_MATTERS:
            return _Shares(1, 1)
        if self._is_warm:
            usages = self._profile_again() or usages
        if not has_moved_halfway(self._limits, usages.parent.microseconds, usages.patch.microseconds):
            return None
        return _Shares(_share_of_the_project(usages.parent), _share_of_the_project(usages.patch))

    def _profile_again(self) -> Usages | None:
        """Returns the part's usage in the quickest of a few warm runs on each tree, or None if no pair passes."""
        test = self._compared.test
        meter = FirstRun(test, most_calls=thresholds.MOST_PROFILED_CALLS, most_peaks=0)
        pairs = self._compared.sessions.repeat(test, meter, thresholds.PAIRS_FOR_A_SUSPECT)
        if not pairs:
            return None
        parent_usage = self._quickest_usage([pair.parent for pair in pairs])
        patch_usage = self._quickest_usage([pair.patch for pair in pairs])
        return Usages(parent_usage, patch_usage)

    def _quickest_usage(self, results: list[Result]) -> Usage:
        usages = [self._part.usage_in(result.reading) for result in results]
        return min(usages, key=lambda usage: usage.microseconds)


def _share_of_the_project(usage: Usage) -> float:
    """A part in which the profiler saw none of the project's time is left whole."""
    if not usage.microseconds:
        return 1
    whole_time = usage.microseconds + usage.foreign_microseconds
    return usage.microseconds / (whole_time or 1)
