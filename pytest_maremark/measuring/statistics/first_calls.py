"""Judging the first call of each process. Behind a cache, it may be the only one that does the work.

A *matchup* holds an implementation's times on the patch (`other`) and on the parent (`baseline`), where its name is
`rival` (see `comparisons.py`). A *repetition* is one pair of fresh processes, and times are paired by the *block* in
which they were taken.
"""

import statistics
from collections.abc import Sequence

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import FirstCall, Observation
from pytest_maremark.record.protocol import is_slow_first_call

from .comparisons import Matchup
from .samples import median_us
from .verdicts import FIRST_CALL_MARGIN, Judgement


def notable_time(case: CaseRecord, name: str, later: Sequence[Observation]) -> float | None:
    """Returns the median microseconds of an implementation's first calls, if that is many times a later call's."""
    times_us = [line.elapsed_us for line in case.all(FirstCall) if line.implementation == name]
    if not times_us or not later:
        return None
    first_us = statistics.median(times_us)
    return first_us if is_slow_first_call(first_us, median_us(later)) else None


def matchup_of(before: CaseRecord, after: CaseRecord, name: str, later: Matchup) -> Matchup | None:
    """Returns the matchup of an implementation's first calls, given that of its later calls.

    It returns None unless the first call is many times slower than later ones, on either side.
    """
    if not (notable_time(before, later.rival, later.baseline) or notable_time(after, name, later.other)):
        return None
    baseline = _as_observations(before, later.rival)
    other = _as_observations(after, name)
    if not baseline or not other:
        return None
    rules = later.rules._replace(margin=max(FIRST_CALL_MARGIN, later.rules.margin))
    return Matchup(later.rival, baseline, other, rules)


def _as_observations(case: CaseRecord, name: str) -> list[Observation]:
    """Presents each first call as the only block of its repetition, so that it pairs as any other time does."""
    observations = []
    for line in case.all(FirstCall):
        if line.implementation == name and line.elapsed_us > 0:
            observations.append(
                Observation(
                    case="",
                    implementation=name,
                    dataset_id=0,
                    repetition_id=line.repetition_id,
                    block_id=0,
                    elapsed_us=line.elapsed_us,
                    iterations=1,
                )
            )
    return observations


def is_trade(later: Judgement) -> bool:
    """Whether the later calls are faster, or seem so. A slower first call then counts as their price."""
    return later.verdict == "faster" or later.seems_faster


def seems_slower(first: Matchup) -> bool:
    """Whether the estimated ratio of the first calls lies past their margin, whatever its interval."""
    ratio = first.judge().ratio or 1
    return ratio > 1 + first.rules.margin
