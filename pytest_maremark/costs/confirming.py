"""Confirming a lead, in one way for all metrics. It is pure: it only asks its caller for pairs of readings.

The search chose a lead for what its first readings said, so those never count as evidence.

Counts only have to repeat. Times are taken in growing numbers, and judged at each checkpoint of `TIMED_PAIRS`: the
lead is dropped if most pairs stay far below every limit, and accepted once its verdict is no longer in doubt.

A *lead* is a cost that one reading has shown to differ between the trees (see `leads.py`). A *pair* is one reading on
each tree. Past one limit a cost is *listed* in the report, and past another it *blocks* the patch.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_maremark.record.events import Rise

from . import thresholds
from .judging import halfway_to, has_risen, ratio_of
from .thresholds import Limits


class Sample(NamedTuple):
    """One pair of readings."""

    parent: float
    patch: float
    elsewhere: float = 0
    """The patch spent this much more in those parts of the test from which work may have moved."""


Take = Callable[[int], Sequence[Sample]]
"""Such a function returns so many fresh pairs, or fewer if a run fails."""


def confirm_counts(take: Take) -> list[Sample]:
    """Returns the pairs to judge, or none if they do not all move the same way."""
    samples = list(take(thresholds.COUNTED_PAIRS))
    if len(samples) < thresholds.COUNTED_PAIRS:
        return []
    has_risen_in_all = all(sample.patch > sample.parent for sample in samples)
    has_fallen_in_all = all(sample.patch < sample.parent for sample in samples)
    return samples if has_risen_in_all or has_fallen_in_all else []


def confirm_times(take: Take, limits: Limits, take_in_new_processes: Take | None = None) -> list[Sample]:
    """Returns the pairs to judge, or none if the lead was noise. It takes more only while the answer is in doubt."""
    samples: list[Sample] = []
    for checkpoint in thresholds.TIMED_PAIRS:
        samples += take(checkpoint - len(samples))
        if len(samples) < checkpoint or _is_noise(samples, limits):
            return []
        if _is_settled(samples, limits):
            break
    if take_in_new_processes and _blocks(samples, limits):
        return samples if _shows_in_new_processes(take_in_new_processes, limits) else []
    return samples


def may_block(limits: Limits, before: float, after: float) -> bool:
    """Returns whether one noisy pair of readings is so near to a blocking limit that the truth may be past it."""
    return any(halfway_to(limit).lies_between(before, after) for limit in limits.blocking)


def has_moved_halfway(limits: Limits, before: float, after: float) -> bool:
    """Returns whether a cost has risen or fallen at least halfway to one of the limits."""
    lower, higher = sorted((before, after))
    return any(halfway_to(limit).lies_between(lower, higher) for limit in limits.in_force)


def _is_noise(samples: Sequence[Sample], limits: Limits) -> bool:
    """Returns whether more than half of the pairs stayed far below every limit."""
    quiet = [sample for sample in samples if not has_moved_halfway(limits, sample.parent, sample.patch)]
    return len(quiet) > len(samples) / 2


def _most_may_block(samples: Sequence[Sample], limits: Limits) -> bool:
    near_the_limit = [sample for sample in samples if may_block(limits, sample.parent, sample.patch)]
    return len(near_the_limit) > len(samples) / 2


def _blocks(samples: Sequence[Sample], limits: Limits) -> bool:
    before = [sample.parent for sample in samples]
    after = [sample.patch for sample in samples]
    return any(has_risen(before, after, limit) for limit in limits.blocking)


def _is_settled(samples: Sequence[Sample], limits: Limits) -> bool:
    """Returns whether no more pairs are needed. The first verdict has few pairs, so it must be a clear one."""
    if len(samples) < thresholds.LEAST_PAIRS_OF_TIMES:
        return False
    is_past_the_first_verdict = len(samples) > thresholds.LEAST_PAIRS_OF_TIMES
    before = [sample.parent for sample in samples]
    after = [sample.patch for sample in samples]
    if limits.blocks_from and _blocks(samples, limits):
        return is_past_the_first_verdict or _is_clear(before, after, limits.blocks_from)
    if _most_may_block(samples, limits):
        return False
    return is_past_the_first_verdict or _is_clearly_listed(before, after, limits.listed_from)


def _is_clearly_listed(before: list[float], after: list[float], limit: Rise | None) -> bool:
    """Returns whether the time has risen or fallen past this limit, in a way that a few pairs can show."""
    if limit is None:
        return False
    lower, higher = sorted((before, after), key=statistics.median)
    return has_risen(lower, higher, limit) and _is_clear(lower, higher, limit)


def _is_clear(lower: list[float], higher: list[float], limit: Rise) -> bool:
    """Returns whether a few pairs that are past a limit are unlikely to be so by chance."""
    least_ratio = min(ratio_of(low, high) for low, high in zip(lower, higher, strict=True))
    is_far_past = least_ratio >= thresholds.FAR_PAST_THE_LIMIT * limit.ratio
    is_long = statistics.median(higher) >= thresholds.LONG_SAMPLE
    return is_far_past or is_long


def _shows_in_new_processes(take: Take, limits: Limits) -> bool:
    for _ in range(thresholds.MOST_NEW_PROCESSES):
        samples = take(thresholds.LEAST_PAIRS_OF_TIMES)
        if _most_may_block(samples, limits):
            return True
    return False
