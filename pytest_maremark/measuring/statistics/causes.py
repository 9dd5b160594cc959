"""Which change moved a benchmark's time, from the times of the patch with one change undone; and what it does now."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_maremark.record.events import Calls

LEAST_SHARE = 0.25
MOST_ROUNDS = 6
_BEYOND_LUCK = math.log(1.25)
"""No process's memory layout is worth this much, so one round can settle such a change."""


@dataclass
class Suspects:
    """Of one benchmark. Each round undoes those that are `open`, each in a fresh process."""

    ratio: float
    ranked: list[str]
    additions: set[str]
    """What the parent lacks. Such a change that cannot be undone alone acts through those that use it."""
    shares: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    untestable: set[str] = field(default_factory=set)
    rounds: int = 0

    def note(self, change: str, against_patch: float | None) -> None:
        """`against_patch` is the time with this change undone, as a multiple of the patch's."""
        if against_patch is None:
            self.untestable.add(change)
        else:
            self.shares[change].append((1 - against_patch) / (1 - 1 / self.ratio))

    def _standing(self) -> dict[str, float]:
        medians = {name: statistics.median(shares) for name, shares in self.shares.items() if shares}
        return {name: share for name, share in medians.items() if share >= LEAST_SHARE}

    def _is_confirmed(self, change: str) -> bool:
        shares = sorted(self.shares[change])
        enough = len(shares) >= 2 or abs(math.log(self.ratio)) * shares[0] > _BEYOND_LUCK
        return enough and shares[len(shares) // 4] >= LEAST_SHARE

    @property
    def open(self) -> list[str]:
        if len(self.ranked) < 2 or self.rounds >= MOST_ROUNDS:
            return []
        standing = self._standing()
        if standing and not (all(map(self._is_confirmed, standing)) and sum(standing.values()) <= 1.4):
            return list(standing)
        if sum(standing.values()) >= 0.7:
            return []
        others = [name for name in self.ranked if name not in self.untestable and name not in standing]
        # One unlucky process can hide the cause, so all get a second look.
        return sorted((name for name in others if len(self.shares[name]) < 2), key=lambda name: len(self.shares[name]))

    @property
    def causes(self) -> dict[str, float]:
        """With their shares, the largest first."""
        standing = {name: share for name, share in self._standing().items() if self._is_confirmed(name)}
        if sum(standing.values()) > 1.4 and self.rounds < MOST_ROUNDS - 2:
            return {}
        if standing:
            return {name: min(1.0, standing[name]) for name in sorted(standing, key=lambda name: -standing[name])}
        left = [name for name in self.ranked if len(self.shares[name]) < 2 or name in self._standing()]
        left = [name for name in left if len(self.ranked) == 1 or name not in self.additions & self.untestable]
        only_one_is_left = len(left) == 1 and (len(self.ranked) == 1 or left[0] in self.untestable)
        return {left[0]: 1.0} if only_one_is_left else {}


def averaged(profiles: Sequence[Sequence[Calls]]) -> list[Calls]:
    sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for one in (one for profile in profiles for one in profile):
        sums[one.caller, one.callee][0] += one.count / len(profiles)
        sums[one.caller, one.callee][1] += one.total_us / len(profiles)
    return [Calls(*pair, round(count, 3), round(total_us, 3)) for pair, (count, total_us) in sums.items()]


def time_in(function: str, profile: Iterable[Calls]) -> float:
    return sum(one.total_us for one in profile if one.callee == function)


def own_times(profile: Sequence[Calls]) -> dict[str, float]:
    """Without the time of what each calls."""
    times: dict[str, float] = defaultdict(float)
    for one in profile:
        times[one.callee] += one.total_us
        times[one.caller] -= one.total_us
    return {name: time for name, time in times.items() if time > 0}


def what_differs(function: str, before: Sequence[Calls], after: Sequence[Calls], ratio: float) -> str:
    """Among the function's own calls; or, if its time did not move, among all."""
    sign = 1 if ratio > 1 else -1

    def is_inside(name: str) -> bool:
        return name == function or name.startswith(f"{function}.")

    def by_callee(profile: Sequence[Calls], *, own: bool) -> Mapping[str, tuple[float, float]]:
        found: dict[str, tuple[float, float]] = defaultdict(lambda: (0, 0))
        for one in profile:
            if not own or (is_inside(one.caller) and not is_inside(one.callee)):
                found[one.callee] = found[one.callee][0] + one.count, found[one.callee][1] + one.total_us
        return found

    moved = sign * (time_in(function, after) - time_in(function, before))
    old, new = (by_callee(profile, own=moved > 0) for profile in (before, after))
    added = {name: sign * (new[name][1] - old[name][1]) for name in {*old, *new}}
    recounted = [name for name in added if not math.isclose(old[name][0], new[name][0], rel_tol=0.02)]
    for names, least in ((recounted, 0.15), (list(added) if moved > 0 else [], 0.5)):
        callee = max(sorted(names), key=added.__getitem__, default=None)
        if callee is not None and added[callee] > max(0, least * moved):
            (was, _), (now, _), short = old[callee], new[callee], callee.rpartition("::")[2]
            if callee not in recounted:
                return f"spends {'more' if sign > 0 else 'less'} time in {short}"
            times = f"{_count(now)} time{'' if now == 1 else 's'}, was {_count(was)}"
            return f"calls {short} {times}" if moved > 0 else f"{short} is called {times}"
    return "the time is in its own lines" if moved > 0 else ""


def _count(calls: float) -> str:
    return f"{calls:,.0f}" if calls >= 10 else f"{calls:.2g}"
