"""Which change moved a benchmark's time, and what the changed code does differently.

The patch is timed again with one change undone at a time. A change's *share* is the part of the difference between the
sides that goes away when it is undone. One process can be lucky, so `Suspects` asks for further rounds until the shares
are confirmed, and add up to about the whole difference.

The functions below it read the profiles of both sides, to put a cause into words. A *profile* is a list of `Calls`,
each of which says how often one function called another, and for how long.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_maremark.record.events import Calls

LEAST_SHARE = 0.25
"""A change is a cause only if it accounts for at least this share of the difference."""
MOST_ROUNDS = 6
"""The search of one benchmark ends after this many rounds, whatever it has found."""

_BEYOND_LUCK = math.log(1.25)
"""No process's memory layout is worth this log ratio, so one round can confirm a change that moves the time by more."""
_ENOUGH_READINGS = 2
"""One unlucky process can hide a cause or feign one, so a change is timed this often before it is judged."""
_LEAST_TOTAL_SHARE = 0.7
"""Once the likely causes add up to this share of the difference, no others are sought."""
_MOST_TOTAL_SHARE = 1.4
"""Shares that add up to more than this may be inflated by noise, so they are measured again."""
_ROUNDS_TO_TRUST_AN_EXCESS = MOST_ROUNDS - 2
"""Shares that still add up to too much after this many rounds are reported all the same."""

_COUNT_TOLERANCE = 0.02
"""Two counts of calls are alike if they differ by no more than this share. They are averages, and seldom equal."""
_LEAST_SHARE_BY_COUNT = 0.15
"""A callee whose count of calls changed is named if it accounts for more than this share of the moved time."""
_LEAST_SHARE_BY_TIME = 0.5
"""A callee that is called as often as before is weaker evidence, and must account for more than this share."""
_DECIMALS = 3
"""An averaged profile is rounded to this many places, as a single one is."""
_WHOLE_COUNTS_FROM = 10
"""From this many calls on, a count is shown without a fraction."""


@dataclass
class Suspects:
    """The changes that may have moved one benchmark's time, and what undoing each has shown so far.

    In each round, the caller undoes those that are `open`, each in a fresh process, and passes the times to `note`.
    """

    ratio: float
    """The patch's time as a multiple of the parent's."""
    ranked: list[str]
    """The changes, with the likeliest cause first."""
    additions: set[str]
    """The changes that add something which the parent lacks.

    If such a change cannot be undone alone, it acts through the changes that use it, and is not blamed itself.
    """
    shares: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """For each change, its share in each round that timed it."""
    untestable: set[str] = field(default_factory=set)
    """The changes without which the benchmark could not be timed."""
    rounds: int = 0

    def note(self, change: str, against_patch: float | None) -> None:
        """Takes the time with this change undone, as a multiple of the patch's, or None if there is no such time."""
        if against_patch is None:
            self.untestable.add(change)
            return
        saved_by_undoing_it = 1 - against_patch
        saved_by_undoing_all = 1 - 1 / self.ratio
        self.shares[change].append(saved_by_undoing_it / saved_by_undoing_all)

    @property
    def open(self) -> list[str]:
        """The changes to undo in the next round. The search is over when there are none."""
        if len(self.ranked) < 2 or self.rounds >= MOST_ROUNDS:
            return []

        likely = self._likely_causes()
        total_share = sum(likely.values())
        are_confirmed = all(self._is_confirmed(change) for change in likely)
        if not are_confirmed or total_share > _MOST_TOTAL_SHARE:
            return list(likely)
        if total_share >= _LEAST_TOTAL_SHARE:
            return []

        to_time = []
        for change in self.ranked:
            if change in self.untestable or change in likely:
                continue
            if self._readings(change) < _ENOUGH_READINGS:
                to_time.append(change)
        return sorted(to_time, key=self._readings)

    @property
    def causes(self) -> dict[str, float]:
        """The changes that are to blame, with their shares, the largest first."""
        likely = self._likely_causes()
        confirmed = {change: share for change, share in likely.items() if self._is_confirmed(change)}
        if sum(confirmed.values()) > _MOST_TOTAL_SHARE and self.rounds < _ROUNDS_TO_TRUST_AN_EXCESS:
            return {}
        if not confirmed:
            return self._cause_by_elimination(likely)
        largest_first = sorted(confirmed, key=lambda change: -confirmed[change])
        return {change: min(1.0, confirmed[change]) for change in largest_first}

    def _cause_by_elimination(self, likely: Mapping[str, float]) -> dict[str, float]:
        """Blames a change that was not timed, if it is the only suspect or all the others are cleared."""
        not_cleared = []
        for change in self.ranked:
            if self._readings(change) < _ENOUGH_READINGS or change in likely:
                not_cleared.append(change)
        if len(self.ranked) == 1:
            return dict.fromkeys(not_cleared, 1.0)

        acting_through_others = self.additions & self.untestable
        remaining = [change for change in not_cleared if change not in acting_through_others]
        if len(remaining) == 1 and remaining[0] in self.untestable:
            return {remaining[0]: 1.0}
        return {}

    def _readings(self, change: str) -> int:
        return len(self.shares[change])

    def _likely_causes(self) -> dict[str, float]:
        """Returns the changes whose median share is large enough for a cause, with that share."""
        medians = {change: statistics.median(shares) for change, shares in self.shares.items() if shares}
        return {change: share for change, share in medians.items() if share >= LEAST_SHARE}

    def _is_confirmed(self, change: str) -> bool:
        """Whether the change was timed often enough, and its lower readings too are those of a cause."""
        shares = sorted(self.shares[change])
        if len(shares) < _ENOUGH_READINGS:
            is_beyond_luck = abs(math.log(self.ratio)) * shares[0] > _BEYOND_LUCK
            if not is_beyond_luck:
                return False
        lower_quartile = shares[len(shares) // 4]
        return lower_quartile >= LEAST_SHARE


@dataclass
class _Tally:
    """A sum of entries of a profile."""

    count: float = 0
    total_us: float = 0


def averaged(profiles: Sequence[Sequence[Calls]]) -> list[Calls]:
    """Returns the mean of several profiles of one benchmark. An entry that a profile lacks counts as zero there."""
    means: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    for profile in profiles:
        for calls in profile:
            mean = means[calls.caller, calls.callee]
            mean.count += calls.count / len(profiles)
            mean.total_us += calls.total_us / len(profiles)
    return [
        Calls(caller, callee, round(mean.count, _DECIMALS), round(mean.total_us, _DECIMALS))
        for (caller, callee), mean in means.items()
    ]


def time_in(function: str, profile: Iterable[Calls]) -> float:
    """Returns the microseconds spent in a function, including all that it calls."""
    return sum(calls.total_us for calls in profile if calls.callee == function)


def own_times(profile: Sequence[Calls]) -> dict[str, float]:
    """Returns the microseconds spent in each function's own lines, without the time of what it calls."""
    times_us: dict[str, float] = defaultdict(float)
    for calls in profile:
        times_us[calls.callee] += calls.total_us
        times_us[calls.caller] -= calls.total_us
    return {function: time_us for function, time_us in times_us.items() if time_us > 0}


def what_differs(function: str, before: Sequence[Calls], after: Sequence[Calls], ratio: float) -> str:
    """Says what a changed function does differently, by the profiles of both sides. It may have nothing to say.

    If the function's time moved as the benchmark's did, the answer lies among the calls that it makes. If not, as for a
    changed constant, it is sought among all calls.
    """
    # With this sign, a move in the direction of the benchmark's own is positive, for a speed-up too.
    sign = 1 if ratio > 1 else -1
    moved_us = sign * (time_in(function, after) - time_in(function, before))
    has_moved = moved_us > 0

    caller = function if has_moved else None
    old = _tally_by_callee(before, caller)
    new = _tally_by_callee(after, caller)
    moved_us_by_callee = {}
    with_another_count = {}
    for name in {*old, *new}:
        moved_us_by_callee[name] = sign * (new[name].total_us - old[name].total_us)
        if not math.isclose(old[name].count, new[name].count, rel_tol=_COUNT_TOLERANCE):
            with_another_count[name] = moved_us_by_callee[name]

    callee = _most_moved(with_another_count, above_us=max(0, _LEAST_SHARE_BY_COUNT * moved_us))
    if callee is not None:
        counts = _counts_in_words(old[callee].count, new[callee].count)
        if has_moved:
            return f"calls {_without_file(callee)} {counts}"
        return f"{_without_file(callee)} is called {counts}"
    if not has_moved:
        return ""

    callee = _most_moved(moved_us_by_callee, above_us=_LEAST_SHARE_BY_TIME * moved_us)
    if callee is None:
        return "the time is in its own lines"
    direction = "more" if sign > 0 else "less"
    return f"spends {direction} time in {_without_file(callee)}"


def _tally_by_callee(profile: Sequence[Calls], caller: str | None) -> defaultdict[str, _Tally]:
    """Sums up the calls that lead out of `caller`, or all calls if that is None."""
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    for calls in profile:
        if caller is None or (_is_part_of(caller, calls.caller) and not _is_part_of(caller, calls.callee)):
            tallies[calls.callee].count += calls.count
            tallies[calls.callee].total_us += calls.total_us
    return tallies


def _is_part_of(function: str, name: str) -> bool:
    """Whether `name` is the function itself or is defined inside it, as a comprehension is."""
    return name == function or name.startswith(f"{function}.")


def _most_moved(moved_us: Mapping[str, float], *, above_us: float) -> str | None:
    """Returns the callee whose time moved most, if it moved by more than `above_us`. The first name wins a tie."""
    callee = max(sorted(moved_us), key=lambda name: moved_us[name], default=None)
    if callee is not None and moved_us[callee] > above_us:
        return callee
    return None


def _without_file(function: str) -> str:
    return function.rpartition("::")[2]


def _counts_in_words(old_count: float, new_count: float) -> str:
    unit = "time" if new_count == 1 else "times"
    return f"{_show_count(new_count)} {unit}, was {_show_count(old_count)}"


def _show_count(count: float) -> str:
    return f"{count:,.0f}" if count >= _WHOLE_COUNTS_FROM else f"{count:.2g}"
