"""What two runs at different times can say about speed. No pairs exist, so two other witnesses must agree."""

import math
import statistics

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import Counted, Yardstick

from .comparisons import Matchup
from .samples import median_us
from .verdicts import Judgement, largest_tolerable

GROSS = 1.5
_TELLING_LINES = 1000
_UNSEEN_DRIFT = 1.08
"""By which a time may still be off, beyond what its yardsticks show."""


def judge_separately(before: CaseRecord, after: CaseRecord, name: str, matchup: Matchup) -> Judgement:
    """`inconclusive` here means that a slowdown is likely enough to need a paired run."""
    old, new = before.one(Yardstick), after.one(Yardstick)
    if not (old and new):
        return Judgement(verdict="unpaired", needs="separate runs; --maremark-against times both together")
    # The yardsticks were timed in the recording process alone.
    sides = ([line for line in side if not line.repetition_id] or side for side in (matchup.baseline, matchup.other))
    earlier_us, later_us = map(median_us, sides)
    raw = later_us / earlier_us
    yardsticks = zip((old.elapsed_us, *old.others_us), (new.elapsed_us, *new.others_us), strict=False)
    scaled = [raw * earlier / later for earlier, later in yardsticks]
    ratio, low, high = statistics.median(scaled), min(raw, *scaled), max(raw, *scaled)
    tolerable, work = 1 + largest_tolerable(matchup.rules.margin), _work_ratio(before, after, name, matchup.rival)
    bounds = {"ratio": ratio, "low": low / _UNSEEN_DRIFT, "high": high * _UNSEEN_DRIFT}
    counted = f"a call runs {work - 1:+.0%} lines of Python" if work and abs(work - 1) >= 0.005 else "separate runs"
    if low > max(GROSS, tolerable) or (work and work > tolerable and low > tolerable):
        return Judgement(verdict="slower", basis="range", needs=counted, **bounds)  # type: ignore[arg-type]
    more_work = work is not None and work > tolerable and high * _UNSEEN_DRIFT > tolerable
    # The same Python code may feel only half of what sped the yardsticks up, which made it seem 1.4 times as slow.
    is_same_work = work is not None and abs(work - 1) < 0.01 and _lines(after, name) >= _TELLING_LINES
    likely = min(ratio, math.sqrt(ratio * raw)) if is_same_work and ratio < GROSS else ratio
    verdict = "inconclusive" if more_work or likely > tolerable else "unpaired"
    needs = f"{counted}; --maremark-against times both together"
    return Judgement(verdict=verdict, basis="range", needs=needs, **bounds)  # type: ignore[arg-type]


def _lines(case: CaseRecord, name: str) -> int:
    return next((line.lines for line in case.all(Counted) if line.implementation == name), -1)


def _work_ratio(before: CaseRecord, after: CaseRecord, name: str, rival: str) -> float | None:
    old, new = _lines(before, rival), _lines(after, name)
    # A line more in a function of three says nothing of its time.
    return None if min(old, new) < 0 else (new + 20) / (old + 20)
