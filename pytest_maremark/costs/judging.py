"""From a line's paired samples to a finding. The metrics share these rules."""

import math
import statistics
from typing import Any, NamedTuple

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Rise, Weighing

from .thresholds import LEAST_PAIRS_OF_TIMES, LEAST_TIME

CONSTRUCTORS = (".__init__", ".__new__", ".__post_init__")


class Spread(NamedTuple):
    median: float
    low: float
    high: float


def spread_of(values: list[float]) -> Spread:
    """Returns the sign test's 95% interval. With fewer than nine values, that is their range."""
    ordered, left_out = sorted(values), 0
    while 2 * sign_test(len(ordered) - left_out - 1, left_out + 1) <= 0.05:
        left_out += 1
    return Spread(statistics.median(ordered), ordered[left_out], ordered[-1 - left_out])


def ratio_of(before: float, after: float) -> float:
    return max(after, LEAST_TIME) / max(before, LEAST_TIME)


def has_risen(before: list[float], after: list[float], rise: Rise | None) -> bool:
    """For times. The median is past the limit, and the whole interval is at least halfway there."""
    pairs = list(zip(before, after, strict=False))
    if rise is None or len(pairs) < LEAST_PAIRS_OF_TIMES:
        return False
    ratio = spread_of([ratio_of(*pair) for pair in pairs])
    added = statistics.median(new - old for old, new in pairs)
    return ratio.median >= rise.ratio and ratio.low > (1 + rise.ratio) / 2 and added >= rise.amount


def added_in(line: Weighing) -> float:
    return statistics.median(new - old for old, new in zip(line.parent, line.patch, strict=False))


def has_only_moved(line: Weighing) -> bool:
    """Whether the cost went the other way elsewhere, as when work moves from a constructor to the first use."""
    if not line.elsewhere:
        return False
    added, elsewhere = added_in(line), spread_of(line.elsewhere)
    return elsewhere.high < -added / 2 if added > 0 else elsewhere.low > -added / 2


def of_times(line: Weighing, *, may_block: bool = True, **fields: Any) -> CostFinding | None:
    limits = line.blocks_from, line.also_blocks_from
    has_passed_the_limit = any(has_risen(line.parent, line.patch, limit) for limit in limits)
    is_dearer = has_passed_the_limit or has_risen(line.parent, line.patch, line.listed_from)
    if not (is_dearer or has_risen(line.patch, line.parent, line.listed_from)):
        return None
    ratio = spread_of(list(map(ratio_of, line.parent, line.patch)))
    blocks = has_passed_the_limit and may_block
    finding = finding_of(line, is_dearer=is_dearer, blocks=blocks, low=ratio.low, high=ratio.high, **fields)
    if min(finding.parent, finding.patch) >= LEAST_TIME:  # so that the two times have the pairs' ratio
        finding.patch = finding.parent * ratio.median
    return finding


def of_counts(line: Weighing, *, may_block: bool = True) -> CostFinding | None:
    """What is counted must have moved in every pair."""

    def always(before: list[float], after: list[float], rise: Rise | None) -> bool:
        pairs = list(zip(before, after, strict=False))
        return bool(rise and len(pairs) > 1 and all(_passes(rise, *pair) for pair in pairs))

    blocks = may_block and always(line.parent, line.patch, line.blocks_from)
    is_dearer = blocks or always(line.parent, line.patch, line.listed_from)
    if is_dearer or always(line.patch, line.parent, line.listed_from):
        return finding_of(line, is_dearer=is_dearer, blocks=blocks)
    return None


def _passes(rise: Rise, before: float, after: float) -> bool:
    """To two digits, since a copy of something doubles a cost only nearly: a few bytes of it stay as they were."""
    ratio = round(after / before, 1) if before else math.inf
    return after > before and max(ratio, after / (before or 1)) >= rise.ratio and after - before >= rise.amount


def finding_of(line: Weighing, *, is_dearer: bool, blocks: bool, **fields: Any) -> CostFinding:
    return CostFinding(
        id=line.check,
        reason="costs_more" if is_dearer else "costs_less",
        decision="reject" if blocks else None,
        metric=line.metric,
        unit=line.unit,
        parent=statistics.median(line.parent),
        patch=statistics.median(line.patch),
        blocks=blocks,
        causes=line.causes,
        subject=line.causes[0].function if line.causes else line.function or line.check,
        weighed=line.function,
        also_in=line.also_in,
        evidence=line.evidence,
        benchmark=line.benchmark,
        code=line.code,
        **fields,
    )
