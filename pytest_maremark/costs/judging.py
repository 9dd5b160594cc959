"""The rules by which a line's paired samples become a finding. All metrics share them, and they are pure.

A *line* is a `Weighing`, the entry of the record for one measured cost. It has the samples of the parent and of the
patch, and two kinds of limit: from `listed_from` a change is reported, and from `blocks_from` it rejects the patch.
"""

import statistics
from typing import Any, NamedTuple

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Rise, Weighing

from . import thresholds


class Spread(NamedTuple):
    median: float
    low: float
    high: float


def spread_of(values: list[float]) -> Spread:
    """Returns the median with the sign test's 95% interval. With fewer than nine values, that is their range."""
    ordered = sorted(values)
    left_out = 0  # The interval leaves out this many values at each end.
    while _error_rate(len(ordered), left_out + 1) <= thresholds.ERROR_RATE_OF_AN_INTERVAL:
        left_out += 1
    return Spread(statistics.median(ordered), ordered[left_out], ordered[-1 - left_out])


def _error_rate(count: int, left_out: int) -> float:
    """Returns the chance that the true median lies outside an interval which leaves out so many values at each end."""
    return 2 * sign_test(count - left_out, left_out)


def ratio_of(before: float, after: float) -> float:
    """Returns the ratio of two times, of which either may be too short to see."""
    return max(after, thresholds.LEAST_TIME) / max(before, thresholds.LEAST_TIME)


def halfway_to(limit: Rise) -> Rise:
    """Returns the rise that lies midway between no change and this limit."""
    return Rise((1 + limit.ratio) / 2, limit.amount / 2)


def has_risen(before: list[float], after: list[float], rise: Rise | None) -> bool:
    """Returns whether paired times have risen: their median is past the limit, and their interval past halfway."""
    if rise is None or min(len(before), len(after)) < thresholds.LEAST_PAIRS_OF_TIMES:
        return False
    ratio = _spread_of_ratios(before, after)
    is_past_the_ratio = ratio.median >= rise.ratio and ratio.low > halfway_to(rise).ratio
    return is_past_the_ratio and _median_difference(before, after) >= rise.amount


def added_in(line: Weighing) -> float:
    """Returns how much more the patch costs in the median pair. It is negative if the patch costs less."""
    return _median_difference(line.parent, line.patch)


def _spread_of_ratios(before: list[float], after: list[float]) -> Spread:
    return spread_of([ratio_of(old, new) for old, new in zip(before, after, strict=False)])


def _median_difference(before: list[float], after: list[float]) -> float:
    return statistics.median(new - old for old, new in zip(before, after, strict=False))


def has_only_moved(line: Weighing) -> bool:
    """Returns whether the cost went the other way elsewhere, as when work moves from a constructor to the first use."""
    if not line.elsewhere:
        return False
    added = added_in(line)
    elsewhere = spread_of(line.elsewhere)
    enough_to_offset = -added * thresholds.SHARE_OF_A_COST_THAT_MOVED
    if added > 0:
        return elsewhere.high < enough_to_offset
    return elsewhere.low > enough_to_offset


def judge_times(line: Weighing, **fields: Any) -> CostFinding | None:
    """Returns the finding of a line of times, with these further fields, or None if they have moved too little."""
    blocking_limits = (line.blocks_from, line.also_blocks_from)
    is_past_the_limit = any(has_risen(line.parent, line.patch, limit) for limit in blocking_limits)
    costs_more = is_past_the_limit or has_risen(line.parent, line.patch, line.listed_from)
    if not costs_more and not has_risen(line.patch, line.parent, line.listed_from):
        return None
    ratio = _spread_of_ratios(line.parent, line.patch)
    blocks = is_past_the_limit and not line.only_listed_since
    finding = finding_of(line, costs_more=costs_more, blocks=blocks, low=ratio.low, high=ratio.high, **fields)
    if min(finding.parent, finding.patch) >= thresholds.LEAST_TIME:
        # The ratio of the two medians is not the median of the pairs' ratios, and the finding must show the latter.
        finding.patch = finding.parent * ratio.median
    return finding


def judge_counts(line: Weighing) -> CostFinding | None:
    """Returns the finding of a line of counts, or None unless they have moved enough in every pair."""
    blocks = not line.only_listed_since and _always_rises(line.parent, line.patch, line.blocks_from)
    costs_more = blocks or _always_rises(line.parent, line.patch, line.listed_from)
    if costs_more or _always_rises(line.patch, line.parent, line.listed_from):
        return finding_of(line, costs_more=costs_more, blocks=blocks)
    return None


def _always_rises(before: list[float], after: list[float], rise: Rise | None) -> bool:
    """One pair alone is not enough, since a count must repeat."""
    pairs = list(zip(before, after, strict=False))
    if rise is None or len(pairs) <= 1:
        return False
    return all(_count_rises(old, new, rise) for old, new in pairs)


def _count_rises(before: float, after: float, rise: Rise) -> bool:
    has_added_enough = after > before and after - before >= rise.amount
    if not has_added_enough:
        return False
    if not before:
        return True
    ratio = after / before
    return max(ratio, round(ratio, thresholds.DECIMALS_OF_A_COUNTED_RATIO)) >= rise.ratio


def finding_of(line: Weighing, *, costs_more: bool, blocks: bool, **fields: Any) -> CostFinding:
    """Returns a line as a finding, with these further fields. Its subject is its first cause, if it has one."""
    what_was_weighed = line.function or line.check
    return CostFinding(
        id=line.check,
        reason="costs_more" if costs_more else "costs_less",
        decision="reject" if blocks else None,
        metric=line.metric,
        unit=line.unit,
        parent=statistics.median(line.parent),
        patch=statistics.median(line.patch),
        blocks=blocks,
        blocks_from=line.blocks_from,
        only_listed_since=line.only_listed_since,
        causes=line.causes,
        subject=line.causes[0].function if line.causes else what_was_weighed,
        weighed=line.function,
        also_in=line.also_in,
        evidence=line.evidence,
        benchmark=line.benchmark,
        code=line.code,
        **fields,
    )
