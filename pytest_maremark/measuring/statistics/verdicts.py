"""From paired times to a verdict.

`judge` first decides what one sample is. With fresh processes it is a repetition, since a process's memory layout gives
it a bias that more blocks do not average out. In one process it is a dataset if there are several, and else a block or
a cycle.

It then makes two intervals, of the median ratio and of the total ratio (see `ratios.py`), and chooses one of them. The
verdict says where that interval lies against the margin. With too few samples for an interval, only a gross difference
gets a verdict.

A *block* is one timed batch of each side, and a *cycle* is enough blocks to balance their order. A *repetition* is the
timing in one group of fresh processes. The *margin* is the share by which a time may change and still count as the
same. A *checkpoint* is a point at which a verdict is sought, and spends part of the error rate (see `error_rates.py`).
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from pytest_maremark.record.decision import Verdict
from pytest_maremark.record.events import Observation

from . import error_rates, intervals
from .error_rates import PAIR_CHECKPOINTS
from .intervals import Floats, Interval, samples_needed
from .ratios import HIDDEN_COST, balanced_ratios, mean_of_median_ratios, pooled_total_ratio, total_ratio
from .samples import MAD_TO_STDDEV, Pairs, pair

GROSS_RATIO = 2
"""A side that takes more than this many times as long in every sample gets a verdict without an interval."""
GROSS_SAMPLES = 3
"""Such a verdict needs at least this many samples."""
FIRST_CALL_MARGIN = 0.25
"""The least margin for a first call. Each process gives only one, and page faults and cold caches spread its time."""
MUST_RULE_OUT = 0.10
"""A slowdown of this share, or of twice the margin if that is more, has to be ruled out for a patch to pass."""

_LEAST_DISTANCE = 1e-3
"""A ratio counts as at least this log ratio away from the margin, so that a forecast of samples stays finite."""
_LEAST_GROWTH = 1.5
"""An inconclusive judgement asks for at least this many times the samples that it had."""
_MOST_GROWTH = 16
"""If it would need more than this many times its samples, it advises a wider margin and names no number."""
_LEAST_BLOCKS_FOR_PRECISION = 8
"""With fewer blocks than this, their spread is not trusted to show that a ratio is precise."""


class Judgement(Struct, kw_only=True, frozen=True):
    """A verdict, with the ratio of the times and the interval on which it rests."""

    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    samples: int = 0
    """The number of cycles, blocks, datasets or repetitions that the interval is over."""
    basis: Literal["median", "total", "range"] | None = None
    seems_faster: bool = False
    """Whether a gain is apparent, but not at the error rate that a claim of change needs."""
    needs: str = ""
    """What a firmer verdict would need, in words for the user."""

    @property
    def is_final(self) -> bool:
        """Whether more samples would tell nothing more. An apparent gain is still to be confirmed."""
        return self.verdict != "inconclusive" and not self.seems_faster


def judge(
    baseline: Iterable[Observation],
    other: Iterable[Observation],
    *,
    margin: float,
    error_rate: float,
    outliers: str = "report",
) -> Judgement:
    """Judges the times of `other` against those of `baseline`.

    `error_rate` is for this comparison, over all its checkpoints. If any times come from fresh processes, those of the
    recording process, which is repetition 0, are left out.
    """
    paired = pair(baseline, other)
    if not paired:
        return Judgement(verdict="unpaired")

    fresh = [list(by_dataset.values()) for repetition, by_dataset in paired.items() if repetition > 0]
    if fresh:
        return _judge_repetitions(fresh, margin, error_rate, outliers)

    datasets = list(paired[0].values())
    if len(datasets) > 1:
        return _judge_datasets(datasets, margin, error_rate, outliers)
    checkpoint_rate = error_rates.of_checkpoint(error_rate, in_process=True)
    return _judge_blocks(datasets[0], margin, checkpoint_rate, outliers)


def verdict_of(low: float, high: float, margin: float) -> Verdict:
    """Returns the verdict for a ratio that lies between `low` and `high`."""
    if low > 1 + margin:
        return "slower"
    if high < 1 - margin:
        return "faster"
    if high <= 1 + margin:
        return "equivalent" if low >= 1 - margin else "not_slower"
    return "inconclusive"


def _judge_blocks(pairs: Pairs, margin: float, error_rate: float, outliers: str) -> Judgement:
    """Judges one dataset in one process."""
    ratios = balanced_ratios(pairs, outliers, least_cycles=2 * samples_needed(error_rate))
    median = intervals.bootstrap_median(ratios, error_rate)
    if median is None:
        return _judge_by_range(ratios, margin, error_rate, "blocks")
    total = intervals.ratio_of_totals(pairs.baseline, pairs.other, error_rate)
    # A cycle has at least two blocks, so the number of ratios tells which of the two they stand for.
    unit = "blocks" if ratios.size > pairs.cycles.size / 2 else "cycles"
    return _judge_by_intervals(median, total, margin, ratios.size, unit)


def _judge_datasets(datasets: list[Pairs], margin: float, error_rate: float, outliers: str) -> Judgement:
    """Judges several datasets in one process."""
    median = intervals.hierarchical([balanced_ratios(pairs, outliers) for pairs in datasets], error_rate)
    total = intervals.hierarchical([[total_ratio(pairs)] for pairs in datasets], error_rate)
    return _judge_by_intervals(median, total, margin, len(datasets), "datasets")


def _judge_repetitions(repetitions: list[list[Pairs]], margin: float, error_rate: float, outliers: str) -> Judgement:
    """Judges fresh processes, given the datasets of each repetition.

    A claim of change is held to this comparison's share of the suite's error rate. A claim of no slowdown has a rate of
    its own (see `error_rates.of_no_slowdown`). So the same samples are judged at both rates.
    """
    medians = np.array([mean_of_median_ratios(datasets, outliers) for datasets in repetitions])
    totals = np.empty(len(repetitions))
    blocks = np.empty(len(repetitions), dtype=np.int64)
    for index, datasets in enumerate(repetitions):
        totals[index] = np.mean([total_ratio(pairs) for pairs in datasets])
        blocks[index] = sum(pairs.other.size for pairs in datasets)
    pooled = pooled_total_ratio(totals, blocks)

    def judge_at(rate: float) -> Judgement:
        median = intervals.signed_rank(medians, rate)
        total = intervals.signed_rank(totals, rate)
        if median is None or total is None:
            return _judge_by_range(medians, margin, rate, "process pairs")
        # Most processes may miss a rare call, and ranks would then hide it as medians do. The pooled ratio does not.
        total = Interval(estimate=max(pooled, total.low), low=total.low, high=max(pooled, total.high))
        return _judge_by_intervals(median, total, margin, medians.size, "process pairs")

    for_change = judge_at(error_rates.of_checkpoint(error_rate, in_process=False))
    for_no_slowdown = judge_at(error_rates.of_no_slowdown(error_rate, medians.size))
    if for_change.verdict in ("slower", "faster"):
        return for_change
    if for_no_slowdown.verdict in ("slower", "inconclusive"):
        needs = for_change.needs or for_no_slowdown.needs
        return structs.replace(for_no_slowdown, verdict="inconclusive", low=for_change.low, needs=needs)
    if for_no_slowdown.verdict == "faster":
        needs = "to call it faster would need more process pairs"
        return structs.replace(for_no_slowdown, verdict="not_slower", seems_faster=True, needs=needs)
    return for_no_slowdown


def _judge_by_range(ratios: Floats, margin: float, error_rate: float, unit: str) -> Judgement:
    """Judges log ratios that are too few for an interval. Only a gross difference in every one of them decides."""
    ratio, low, high = Interval(float(np.median(ratios)), ratios.min(), ratios.max()).exp()
    is_gross = low > GROSS_RATIO or high < 1 / GROSS_RATIO
    if is_gross and ratios.size >= GROSS_SAMPLES:
        verdict = verdict_of(low, high, margin)
        if verdict in ("slower", "faster"):
            return Judgement(verdict=verdict, ratio=ratio, low=low, high=high, samples=ratios.size, basis="range")
    needs = f"a verdict needs at least {samples_needed(error_rate)} {unit}; there was time for {ratios.size}"
    return Judgement(verdict="inconclusive", ratio=ratio, samples=ratios.size, needs=needs)


def _judge_by_intervals(median: Interval, total: Interval | None, margin: float, samples: int, unit: str) -> Judgement:
    """Judges by one of the two intervals of the log ratio. `unit` is the user's word for the samples."""
    basis: Literal["median", "total"]
    if total is not None and _total_decides(median, total, margin):
        basis = "total"
        ratio, low, high = total.exp()
    else:
        basis = "median"
        ratio, low, high = median.exp()

    verdict = verdict_of(low, high, margin)
    judgement = Judgement(verdict=verdict, ratio=ratio, low=low, high=high, samples=samples, basis=basis)
    if verdict != "inconclusive":
        return judgement

    needed = max(samples_for_a_verdict(judgement, margin) or 0, _LEAST_GROWTH * samples)
    if needed > _MOST_GROWTH * samples:
        needs = f"too close to the margin for {samples} {unit}; a verdict needs a wider margin, or steadier code"
    else:
        needs = f"a verdict would need about {math.ceil(needed)} {unit}; it had {samples}"
    return structs.replace(judgement, needs=needs)


def _total_decides(median: Interval, total: Interval, margin: float) -> bool:
    """Whether the verdict should rest on the total ratio, because it shows something that the median hides.

    The total is the noisier of the two, so its noise alone must not turn a clear slowdown or speed-up into doubt.
    """
    log_margin = math.log1p(margin)
    hidden = total.estimate - median.estimate
    total_is_slower = total.low > log_margin
    if median.low > log_margin:
        # The median shows a slowdown already. The total can only show that it is larger.
        return total_is_slower and hidden > HIDDEN_COST
    if total_is_slower:
        return True

    median_would_pass = median.high <= log_margin
    if median_would_pass and total.estimate > log_margin:
        return True

    total_seems_faster = total.estimate <= -log_margin
    if hidden > HIDDEN_COST and not total_seems_faster:
        return True

    would_lose_a_speed_up = median.high < -log_margin <= total.high
    return abs(hidden) > HIDDEN_COST and not would_lose_a_speed_up


def beyond_luck(judgement: Judgement, margin: float, luck: float) -> Judgement:
    """Withdraws a verdict of change from one process, unless it is larger than memory layout could make it.

    `luck` is the share by which that layout may favour either side.
    """
    if judgement.verdict not in ("slower", "faster"):
        return judgement
    widened_low = (judgement.low or 1) / (1 + luck)
    widened_high = (judgement.high or 1) * (1 + luck)
    if verdict_of(widened_low, widened_high, margin) == judgement.verdict:
        return judgement
    needs = "memory layout alone can make such a difference; a verdict needs --maremark-processes"
    return structs.replace(judgement, verdict="inconclusive", needs=needs)


def largest_tolerable(margin: float) -> float:
    """Returns the largest slowdown, as a share, that an inconclusive benchmark may leave open and still pass."""
    return max(MUST_RULE_OUT, 2 * margin)


def is_undecided(judgement: Judgement, margin: float) -> bool:
    """Whether there is no verdict, and a slowdown that is too large to tolerate is not ruled out either."""
    if judgement.verdict not in ("inconclusive", "unpaired"):
        return False
    return judgement.high is None or judgement.high > 1 + largest_tolerable(margin)


def samples_for_a_verdict(judgement: Judgement, margin: float) -> float | None:
    """Estimates with how many samples the interval would clear the margin. Returns None if there is no interval."""
    if not (judgement.ratio and judgement.high):
        return None
    half_width = math.log(judgement.high / judgement.ratio)
    distance_to_margin = max(abs(math.log(judgement.ratio / (1 + margin))), _LEAST_DISTANCE)
    # An interval narrows with the square root of the number of samples.
    return judgement.samples * (half_width / distance_to_margin) ** 2


def first_usable_checkpoint(error_rate: float) -> int:
    """Returns the first checkpoint with enough repetitions to claim a slowdown at this comparison's error rate."""
    needed = samples_needed(error_rates.of_checkpoint(error_rate, in_process=False))
    for checkpoint in PAIR_CHECKPOINTS:
        if checkpoint >= needed:
            return checkpoint
    return PAIR_CHECKPOINTS[-1]


def ratios_by_process(baseline: Iterable[Observation], other: Iterable[Observation]) -> list[float]:
    """Returns the log ratio of each repetition."""
    return [mean_of_median_ratios(by_dataset.values()) for by_dataset in pair(baseline, other).values()]


def spread_over_processes(baseline: Iterable[Observation], other: Iterable[Observation]) -> float:
    """Returns the standard deviation of the repetitions' log ratios, in a form that one odd process does not move."""
    ratios = np.array(ratios_by_process(baseline, other) or [0])
    deviations = np.abs(ratios - np.median(ratios))
    return MAD_TO_STDDEV * float(np.median(deviations))


def is_precise(baseline: Sequence[float], other: Sequence[float], within: float) -> bool:
    """Whether the median log ratio of these blocks has a standard error below `within`, whatever its value."""
    ratios = sorted(math.log(other_us / baseline_us) for baseline_us, other_us in zip(baseline, other, strict=True))
    if len(ratios) < _LEAST_BLOCKS_FOR_PRECISION:
        return False
    # The order statistics of this rank, counted from both ends, lie one standard error to either side of the median.
    rank = math.floor((len(ratios) - math.sqrt(len(ratios))) / 2)
    return ratios[-rank] - ratios[rank - 1] < 2 * within
