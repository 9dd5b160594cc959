"""The log ratios that paired times are reduced to. Each is positive where `other` is slower than `baseline`.

There are two kinds. A *median* ratio is steady on a noisy machine, but hides a call that is only sometimes slow. A
*total* ratio, of all the time spent, shows such a call, but also every stall of the machine. Verdicts use both.

A *block* is one timed batch of each side, run in some *order*, and a *cycle* is one block in each of a balanced set of
orders. `Pairs` holds the blocks of one dataset in one *repetition*, which is one group of processes (see `samples.py`).
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pytest_maremark.record.events import Observation

from .intervals import Floats, log_ratios
from .samples import Pairs, all_pairs, without_outliers

HIDDEN_COST = math.log(1.1)
"""Where the total and the median differ by more than this log ratio, rare costly calls matter, and the total counts."""
_BLOCKS_PER_ORDER = 24
"""The effect of an order is estimated, and subtracted, only if every order has at least this many blocks."""


def median_ratio(pairs: Pairs, outliers: str = "report") -> float:
    """Returns the median over the blocks. One process has too few cycles, and one spike spoils a whole cycle."""
    ratios = log_ratios(pairs.baseline, pairs.other)
    return float(np.median(without_outliers(ratios, outliers)))


def mean_of_median_ratios(datasets: Iterable[Pairs], outliers: str = "report") -> float:
    """Returns the ratio of one repetition, in which each dataset counts alike."""
    return float(np.mean([median_ratio(pairs, outliers) for pairs in datasets]))


def total_ratio(pairs: Pairs) -> float:
    """Returns the log ratio of the sums of the times over all the blocks."""
    return math.log(pairs.other.sum() / pairs.baseline.sum())


def pooled_total_ratio(totals: Floats, blocks: NDArray[np.int64]) -> float:
    """Returns the ratio of all the time spent, given the total ratio and the number of blocks of each repetition.

    The repetition that adds most to it is left out, since it may have met a stall.
    """
    by_contribution = np.argsort(totals * blocks)
    kept = by_contribution[: max(1, totals.size - 1)]
    return float(np.average(totals[kept], weights=blocks[kept]))


def balanced_ratios(pairs: Pairs, outliers: str, least_cycles: int = 1) -> Floats:
    """Returns ratios in which neither side gains from its position in a block.

    Where there are enough blocks, each one counts, less the effect of its order. Means over cycles would be simpler,
    but a timer interrupt spoils one batch in nearly every cycle, and they were half as precise. They serve where blocks
    are few. With fewer than `least_cycles` whole cycles too, the blocks count as they are.
    """
    ratios = log_ratios(pairs.baseline, pairs.other)
    _, order_of_block, blocks_per_order = np.unique(pairs.orders, return_inverse=True, return_counts=True)
    _, cycle_of_block, blocks_per_cycle = np.unique(pairs.cycles, return_inverse=True, return_counts=True)
    is_whole_cycle = blocks_per_cycle == blocks_per_cycle.max()

    if blocks_per_order.min() >= _BLOCKS_PER_ORDER:
        orders = range(blocks_per_order.size)
        order_medians = np.array([np.median(ratios[order_of_block == order]) for order in orders])
        order_effects = order_medians - order_medians.mean()
        ratios = ratios - order_effects[order_of_block]
    elif is_whole_cycle.sum() >= least_cycles:
        cycle_means = np.bincount(cycle_of_block, weights=ratios) / blocks_per_cycle
        ratios = cycle_means[is_whole_cycle]
    return without_outliers(ratios, outliers)


def hides_cost(baseline: Iterable[Observation], other: Iterable[Observation], margin: float) -> bool:
    """Whether the totals so far disagree with the medians, as they do where rare calls are costly."""
    paired = all_pairs(baseline, other)
    if not paired:
        return False
    blocks = [pairs.other.size for pairs in paired]
    total = np.average([total_ratio(pairs) for pairs in paired], weights=blocks)
    median = np.average([median_ratio(pairs) for pairs in paired], weights=blocks)
    hidden = total - median
    if abs(hidden) > HIDDEN_COST:
        return True
    # A smaller gap matters if the total is past the margin, and the gap is worth more than half of that margin.
    log_margin = math.log1p(margin)
    return bool(total > log_margin and hidden > log_margin / 2)
