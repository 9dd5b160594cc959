"""What two runs at different times can say about speed.

Their times are not paired, and the machine's own speed drifts between them. So two other kinds of evidence are used:
the yardsticks, which show how fast the machine was in each run, and the number of lines of Python that a call runs.

A *yardstick* is a fixed piece of work that is timed beside a benchmark (see `timing/yardsticks.py`). A *matchup* holds
an implementation's times on the patch (`other`) and on the parent (`baseline`), where its name is `rival`.
"""

import math
import statistics

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import Verdict
from pytest_maremark.record.events import Counted, Observation, Yardstick

from .comparisons import Matchup
from .samples import median_us
from .verdicts import Judgement, largest_tolerable

_GROSS_RATIO = 1.5
"""Past this ratio, as measured and by every yardstick, a benchmark is slower even if it runs no more lines."""
_UNSEEN_DRIFT = 1.08
"""A time may still be off by this factor, beyond what its yardsticks show."""
_TELLING_LINES = 1000
"""A call must run at least this many lines for an unchanged count to be taken as unchanged work."""
_SAME_LINES_WITHIN = 0.01
"""Two counts of lines that differ by less than this share count as unchanged."""
_LEAST_SHOWN_CHANGE = 0.005
"""A change in the count of lines is mentioned from this share on. A smaller one would be shown as 0%."""
_PADDING_LINES = 20
"""This many lines are added to both counts, since a line more in a function of three says nothing of its time."""


def judge_separately(before: CaseRecord, after: CaseRecord, name: str, matchup: Matchup) -> Judgement:
    """Judges an implementation by two records that were not timed together.

    The verdict is `slower`, `inconclusive` if a slowdown is likely enough to need a paired run, or else `unpaired`.
    """
    parent_yardstick = before.one(Yardstick)
    patch_yardstick = after.one(Yardstick)
    if parent_yardstick is None or patch_yardstick is None:
        return Judgement(verdict="unpaired", needs="separate runs; --maremark-against times both together")

    parent_us = _median_beside_yardsticks(matchup.baseline)
    patch_us = _median_beside_yardsticks(matchup.other)
    raw_ratio = patch_us / parent_us
    corrected_ratios = _corrected_for_drift(raw_ratio, parent_yardstick, patch_yardstick)
    ratio = statistics.median(corrected_ratios)
    lowest = min(raw_ratio, *corrected_ratios)
    highest = max(raw_ratio, *corrected_ratios)
    low = lowest / _UNSEEN_DRIFT
    high = highest * _UNSEEN_DRIFT

    tolerable = 1 + largest_tolerable(matchup.rules.margin)
    patch_lines = _lines_run(after, name)
    lines_ratio = _ratio_of_lines(_lines_run(before, matchup.rival), patch_lines)
    runs_more_lines = lines_ratio is not None and lines_ratio > tolerable
    remark = _remark_on_lines(lines_ratio)
    if lowest > tolerable and (lowest > _GROSS_RATIO or runs_more_lines):
        return Judgement(verdict="slower", ratio=ratio, low=low, high=high, basis="range", needs=remark)

    likely_ratio = ratio
    if _is_same_work(lines_ratio, patch_lines) and ratio < _GROSS_RATIO:
        # The same Python code may feel only half of what sped the yardsticks up, which made it seem 1.4 times as slow.
        half_corrected = math.sqrt(ratio * raw_ratio)
        likely_ratio = min(ratio, half_corrected)

    needs_a_paired_run = likely_ratio > tolerable or (runs_more_lines and high > tolerable)
    verdict: Verdict = "inconclusive" if needs_a_paired_run else "unpaired"
    needs = f"{remark}; --maremark-against times both together"
    return Judgement(verdict=verdict, ratio=ratio, low=low, high=high, basis="range", needs=needs)


def _median_beside_yardsticks(observations: list[Observation]) -> float:
    """Returns the median time in the recording process, if it has any, since the yardsticks were timed only there."""
    in_recording_process = [line for line in observations if not line.repetition_id]
    return median_us(in_recording_process or observations)


def _corrected_for_drift(raw_ratio: float, parent: Yardstick, patch: Yardstick) -> list[float]:
    """Returns what the ratio would have been on a steady machine, by each yardstick that both runs have."""
    parent_times = (parent.elapsed_us, *parent.others_us)
    patch_times = (patch.elapsed_us, *patch.others_us)
    return [raw_ratio * parent_us / patch_us for parent_us, patch_us in zip(parent_times, patch_times, strict=False)]


def _lines_run(case: CaseRecord, name: str) -> int | None:
    """Returns how many lines of Python one call runs, or None if they were not counted."""
    for counted in case.all(Counted):
        if counted.implementation == name:
            return counted.lines
    return None


def _ratio_of_lines(parent_lines: int | None, patch_lines: int | None) -> float | None:
    if parent_lines is None or patch_lines is None:
        return None
    return (patch_lines + _PADDING_LINES) / (parent_lines + _PADDING_LINES)


def _is_same_work(lines_ratio: float | None, patch_lines: int | None) -> bool:
    if lines_ratio is None or patch_lines is None:
        return False
    return abs(lines_ratio - 1) < _SAME_LINES_WITHIN and patch_lines >= _TELLING_LINES


def _remark_on_lines(lines_ratio: float | None) -> str:
    if lines_ratio is not None and abs(lines_ratio - 1) >= _LEAST_SHOWN_CHANGE:
        return f"a call runs {lines_ratio - 1:+.0%} lines of Python"
    return "separate runs"
