"""From paired times to a verdict: one rule in one process, and one over fresh processes."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from pytest_maremark.record.decision import Verdict
from pytest_maremark.record.events import Observation

from . import error_rates, intervals
from .error_rates import PAIR_CHECKPOINTS
from .intervals import Floats, Interval, log_ratios, samples_needed
from .samples import Pairs, pair, without_outliers

GROSS_RATIO = 2
GROSS_SAMPLES = 3
BLOCKS_PER_ORDER = 24
FIRST_CALL_MARGIN = 0.25
"""A first call is one sample for each process, and is spread by page faults and cold caches."""
MUST_RULE_OUT = 0.10
"""A slowdown of this much, or of twice the margin if that is more, has to be ruled out for a patch to pass."""
# When totals and medians differ by more than this, rare expensive calls matter and the totals speak.
HIDDEN_COST = math.log(1.1)


class Judgement(Struct, kw_only=True, frozen=True):
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    samples: int = 0
    """Cycles, blocks, datasets or processes: what the interval is over."""
    basis: Literal["median", "total", "range"] | None = None
    seems_faster: bool = False
    needs: str = ""
    """What it lacks, in words."""

    @property
    def is_final(self) -> bool:
        """Whether more samples would tell nothing more. An apparent gain is still to be confirmed."""
        return self.verdict != "inconclusive" and not self.seems_faster


def largest_tolerable(margin: float) -> float:
    return max(MUST_RULE_OUT, 2 * margin)


def is_undecided(judgement: Judgement, margin: float) -> bool:
    if judgement.verdict not in ("inconclusive", "unpaired"):
        return False
    return judgement.high is None or judgement.high > 1 + largest_tolerable(margin)


def samples_for_a_verdict(judgement: Judgement, margin: float) -> float | None:
    """An interval narrows with the square root of the sample. None without an interval."""
    if not (judgement.ratio and judgement.high):
        return None
    room = max(abs(math.log(judgement.ratio / (1 + margin))), 1e-3)
    return judgement.samples * (math.log(judgement.high / judgement.ratio) / room) ** 2


def first_usable_checkpoint(error_rate: float) -> int:
    """The first at which a slowdown can be claimed."""
    needed = samples_needed(error_rates.of_checkpoint(error_rate, in_process=False))
    return next((look for look in PAIR_CHECKPOINTS if look >= needed), PAIR_CHECKPOINTS[-1])


def verdict_of(low: float, high: float, margin: float) -> Verdict:
    if low > 1 + margin:
        return "slower"
    if high < 1 - margin:
        return "faster"
    if high <= 1 + margin:
        return "equivalent" if low >= 1 - margin else "not_slower"
    return "inconclusive"


def judge(
    baseline: Iterable[Observation],
    other: Iterable[Observation],
    *,
    margin: float,
    error_rate: float,
    outliers: str = "report",
) -> Judgement:
    """`error_rate` is for this comparison, over all its looks."""
    paired = pair(baseline, other)
    if fresh := [datasets for repetition, datasets in paired.items() if repetition > 0]:
        return _over_processes(fresh, margin, error_rate, outliers)
    if not paired:
        return Judgement(verdict="unpaired")
    datasets = list(paired[0].values())
    if len(datasets) > 1:
        return _over_datasets(datasets, margin, error_rate, outliers)
    return _in_one_process(datasets[0], margin, error_rates.of_checkpoint(error_rate, in_process=True), outliers)


def beyond_luck(judgement: Judgement, margin: float, luck: float) -> Judgement:
    """In one process, a difference counts only if it is larger than the layout of memory could make it."""
    widened = (judgement.low or 1) / (1 + luck), (judgement.high or 1) * (1 + luck)
    if judgement.verdict not in ("slower", "faster") or verdict_of(*widened, margin) == judgement.verdict:
        return judgement
    needs = "memory layout alone can make such a difference; a verdict needs --maremark-processes"
    return structs.replace(judgement, verdict="inconclusive", needs=needs)


def hides_cost(baseline: Iterable[Observation], other: Iterable[Observation], margin: float) -> bool:
    """Whether the totals so far tell another story than the medians, as they do where rare calls are costly."""
    every = [pairs for datasets in pair(baseline, other).values() for pairs in datasets.values()]
    if not every:
        return False
    blocks = [pairs.other.size for pairs in every]
    total = np.average([_total(pairs) for pairs in every], weights=blocks)
    hidden = total - np.average([_median(pairs, "report") for pairs in every], weights=blocks)
    return bool(abs(hidden) > HIDDEN_COST or min(total, 2 * hidden) > math.log1p(margin))


def _balanced_ratios(pairs: Pairs, outliers: str, at_least: int = 1) -> Floats:
    """Log ratios in which neither side gains from its position.

    Where there are enough, each block counts, less the effect of its order. Means over cycles would be
    simpler, but a timer interrupt spoils one batch in nearly every cycle, and they were half as precise.
    """
    ratios = log_ratios(pairs.baseline, pairs.other)
    _, order, counts = np.unique(pairs.orders, return_inverse=True, return_counts=True)
    _, cycle, sizes = np.unique(pairs.cycles, return_inverse=True, return_counts=True)
    whole = sizes == sizes.max()
    if counts.min() >= BLOCKS_PER_ORDER:
        medians = np.array([np.median(ratios[order == index]) for index in range(counts.size)])
        ratios = ratios - (medians - medians.mean())[order]
    elif whole.sum() >= at_least:
        ratios = (np.bincount(cycle, ratios) / sizes)[whole]
    return without_outliers(ratios, outliers)


def _total(pairs: Pairs) -> float:
    return math.log(pairs.other.sum() / pairs.baseline.sum())


def _in_one_process(pairs: Pairs, margin: float, error_rate: float, outliers: str) -> Judgement:
    ratios = _balanced_ratios(pairs, outliers, at_least=2 * samples_needed(error_rate))
    median = intervals.bootstrap_median(ratios, error_rate)
    if median is None:
        return _too_few(ratios, margin, error_rate, "blocks")
    total = intervals.ratio_of_totals(pairs.baseline, pairs.other, error_rate)
    return _conclude(median, total, margin, ratios.size, "blocks" if ratios.size > pairs.cycles.size / 2 else "cycles")


def _over_datasets(datasets: list[Pairs], margin: float, error_rate: float, outliers: str) -> Judgement:
    median = intervals.hierarchical([_balanced_ratios(pairs, outliers) for pairs in datasets], error_rate)
    total = intervals.hierarchical([[_total(pairs)] for pairs in datasets], error_rate)
    return _conclude(median, total, margin, len(datasets), "datasets")


def _over_processes(processes: list[dict[int, Pairs]], margin: float, error_rate: float, outliers: str) -> Judgement:
    medians = np.array([np.mean([_median(pairs, outliers) for pairs in one.values()]) for one in processes])
    totals = np.array([np.mean([_total(pairs) for pairs in one.values()]) for one in processes])
    pooled = _pooled(totals, np.array([sum(pairs.other.size for pairs in one.values()) for one in processes]))

    def at(rate: float) -> Judgement:
        median, total = intervals.signed_rank(medians, rate), intervals.signed_rank(totals, rate)
        if median is None or total is None:
            return _too_few(medians, margin, rate, "process pairs")
        # Most processes may miss a rare call, and ranks would then hide it as medians do.
        total = Interval(max(pooled, total.low), total.low, max(pooled, total.high))
        return _conclude(median, total, margin, medians.size, "process pairs")

    shared = at(error_rates.of_checkpoint(error_rate, in_process=False))
    own = at(error_rates.of_no_slowdown(error_rate, medians.size))
    if shared.verdict in ("slower", "faster"):
        return shared
    if own.verdict in ("slower", "inconclusive"):
        return structs.replace(own, verdict="inconclusive", low=shared.low, needs=shared.needs or own.needs)
    if own.verdict == "faster":
        return structs.replace(
            own, verdict="not_slower", seems_faster=True, needs="to call it faster would need more process pairs"
        )
    return own


def ratios_by_process(baseline: Iterable[Observation], other: Iterable[Observation]) -> list[float]:
    """As logarithms."""
    return [
        float(np.mean([_median(pairs, "report") for pairs in one.values()])) for one in pair(baseline, other).values()
    ]


def spread_over_processes(baseline: Iterable[Observation], other: Iterable[Observation]) -> float:
    """A standard deviation of the log ratio that one odd process does not move."""
    ratios = np.array(ratios_by_process(baseline, other) or [0])
    return 1.4826 * float(np.median(np.abs(ratios - np.median(ratios))))


def _pooled(totals: Floats, blocks: NDArray[np.int64]) -> float:
    """The log ratio of all the time spent, without the process that adds most to it, which may have met a stall."""
    kept = np.argsort(totals * blocks)[: max(1, totals.size - 1)]
    return float(np.average(totals[kept], weights=blocks[kept]))


def _median(pairs: Pairs, outliers: str) -> float:
    """Over blocks: a process has too few cycles, and one spike spoils a whole cycle."""
    return float(np.median(without_outliers(log_ratios(pairs.baseline, pairs.other), outliers)))


def is_precise(baseline: Sequence[float], other: Sequence[float], within: float) -> bool:
    """Whether the median ratio of these blocks has a standard error below `within`, whatever its value."""
    ratios = sorted(math.log(second / first) for first, second in zip(baseline, other, strict=True))
    # The order statistics that lie one standard error to either side of the median.
    rank = math.floor((len(ratios) - math.sqrt(len(ratios))) / 2)
    return len(ratios) >= 8 and ratios[-rank] - ratios[rank - 1] < 2 * within


def _too_few(ratios: Floats, margin: float, error_rate: float, unit: str) -> Judgement:
    """Without an interval, only a gross difference in every sample decides."""
    ratio, low, high = Interval(float(np.median(ratios)), ratios.min(), ratios.max()).exp()
    if ratios.size >= GROSS_SAMPLES and (low > GROSS_RATIO or high < 1 / GROSS_RATIO):
        verdict = verdict_of(low, high, margin)
        if verdict in ("slower", "faster"):
            return Judgement(verdict=verdict, ratio=ratio, low=low, high=high, samples=ratios.size, basis="range")
    needs = f"a verdict needs at least {samples_needed(error_rate)} {unit}; there was time for {ratios.size}"
    return Judgement(verdict="inconclusive", ratio=ratio, samples=ratios.size, needs=needs)


def _conclude(median: Interval, total: Interval | None, margin: float, samples: int, unit: str) -> Judgement:
    slower = math.log1p(margin)
    chosen = median
    if total is not None:
        hidden = total.estimate - median.estimate
        # Totals are the noisier of the two: they never talk a clear slowdown or speed-up down to doubt.
        if median.low > slower:
            chosen = total if hidden > HIDDEN_COST and total.low > slower else median
        elif (
            total.low > slower
            or total.estimate > slower >= median.high
            or (hidden > HIDDEN_COST and total.estimate > -slower)
            or (abs(hidden) > HIDDEN_COST and (median.high >= -slower or total.high < -slower))
        ):
            chosen = total
    return _from_interval(chosen, "median" if chosen is median else "total", margin, samples, unit)


def _from_interval(
    interval: Interval, basis: Literal["median", "total"], margin: float, samples: int, unit: str
) -> Judgement:
    ratio, low, high = interval.exp()
    verdict = verdict_of(low, high, margin)
    judgement = Judgement(verdict=verdict, ratio=ratio, low=low, high=high, samples=samples, basis=basis)
    if verdict != "inconclusive":
        return judgement
    needed = max(samples_for_a_verdict(judgement, margin) or 0, 1.5 * samples)
    needs = f"a verdict would need about {math.ceil(needed)} {unit}; it had {samples}"
    if needed > 16 * samples:
        needs = f"too close to the margin for {samples} {unit}; a verdict needs a wider margin, or steadier code"
    return structs.replace(judgement, needs=needs)
