"""Confirming a lead, in one way for all metrics. It is pure: it only asks its caller for pairs of readings.

The search chose a lead for what its first readings said, so those never count as evidence.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_maremark.record.events import Rise

from . import thresholds
from .judging import has_risen, ratio_of
from .thresholds import Limits


class Sample(NamedTuple):
    parent: float
    patch: float
    elsewhere: float = 0
    """How much more the patch spent in those parts of the test from which work may have moved."""


Take = Callable[[int], Sequence[Sample]]
"""Returns so many fresh pairs, or fewer if a run fails."""


def confirm_counts(take: Take) -> list[Sample]:
    """Returns the pairs to judge, or none if they do not all move the same way."""
    samples = list(take(thresholds.COUNTED_PAIRS))
    has_risen_in_all = all(sample.patch > sample.parent for sample in samples)
    has_fallen_in_all = all(sample.patch < sample.parent for sample in samples)
    is_whole = len(samples) >= thresholds.COUNTED_PAIRS
    return samples if is_whole and (has_risen_in_all or has_fallen_in_all) else []


def confirm_times(take: Take, limits: Limits, take_in_new_processes: Take | None = None) -> list[Sample]:
    """Returns the pairs to judge, or none if the lead was noise. It takes more only while the answer is in doubt."""
    samples: list[Sample] = []
    for size in thresholds.TIMED_PAIRS:
        samples += take(size - len(samples))
        if len(samples) < size or _is_nothing(samples, limits):
            return []
        if _is_settled(samples, limits):
            break
    if take_in_new_processes and _blocks(samples, limits):
        return samples if _shows_in_new_processes(take_in_new_processes, limits) else []
    return samples


def halfway_to(limit: Rise) -> Rise:
    return Rise((1 + limit.ratio) / 2, limit.amount / 2)


def may_block(limits: Limits, before: float, after: float) -> bool:
    """Whether one noisy pair of readings is near enough to the limit that the truth may be past it."""
    return any(halfway_to(limit).lies_between(before, after) for limit in limits.blocking)


def _has_moved_halfway(sample: Sample, limits: Limits) -> bool:
    low, high = sorted((sample.parent, sample.patch))
    return any(halfway_to(limit).lies_between(low, high) for limit in limits if limit)


def _is_nothing(samples: list[Sample], limits: Limits) -> bool:
    """Whether more than half of the pairs stayed far below every limit."""
    quiet = sum(not _has_moved_halfway(sample, limits) for sample in samples)
    return quiet > len(samples) / 2


def _blocks(samples: list[Sample], limits: Limits) -> bool:
    before = [sample.parent for sample in samples]
    after = [sample.patch for sample in samples]
    return any(has_risen(before, after, limit) for limit in limits.blocking)


def _is_settled(samples: list[Sample], limits: Limits) -> bool:
    if len(samples) < thresholds.LEAST_PAIRS_OF_TIMES:
        return False
    is_first_verdict = len(samples) == thresholds.LEAST_PAIRS_OF_TIMES
    if limits.blocks_from and _blocks(samples, limits):
        least_ratio = min(ratio_of(sample.parent, sample.patch) for sample in samples)
        is_far_past = least_ratio >= thresholds.FAR_PAST_THE_LIMIT * limits.blocks_from.ratio
        is_long = statistics.median(sample.patch for sample in samples) >= thresholds.LONG_SAMPLE
        return is_far_past or is_long or not is_first_verdict
    near_the_limit = sum(may_block(limits, sample.parent, sample.patch) for sample in samples)
    if near_the_limit > len(samples) / 2:
        return False
    before, after = [one.parent for one in samples], [one.patch for one in samples]
    is_listed = has_risen(before, after, limits.listed_from) or has_risen(after, before, limits.listed_from)
    return is_listed or not is_first_verdict


def _shows_in_new_processes(take: Take, limits: Limits) -> bool:
    for _ in range(thresholds.MOST_NEW_PROCESSES):
        samples = take(thresholds.LEAST_PAIRS_OF_TIMES)
        agreeing = sum(may_block(limits, sample.parent, sample.patch) for sample in samples)
        if agreeing > len(samples) / 2:
            return True
    return False
