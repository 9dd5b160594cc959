"""Confidence intervals. `error_rate` is always two-sided."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def exp(self) -> "Interval":
        return Interval(*(math.exp(min(value, 700)) for value in self))


def as_sample(values: ArrayLike) -> Floats:
    sample = np.asarray(values, dtype=float)
    if sample.size == 0:
        raise ValueError("the sample is empty")
    if not np.isfinite(sample).all():
        raise ValueError("the sample holds a value that is not finite")
    return sample


def as_pairs(baseline: ArrayLike, other: ArrayLike) -> tuple[Floats, Floats]:
    first, second = as_sample(baseline), as_sample(other)
    if first.shape != second.shape:
        raise ValueError(f"paired samples differ in length: {first.size} and {second.size}")
    if (first <= 0).any() or (second <= 0).any():
        raise ValueError("a time must be above zero")
    return first, second


def log_ratios(baseline: ArrayLike, other: ArrayLike) -> Floats:
    first, second = as_pairs(baseline, other)
    return np.log(second / first)


def paired_median_delta(baseline: ArrayLike, other: ArrayLike) -> float:
    first, second = as_pairs(baseline, other)
    return float(np.median(second - first))


def samples_needed(error_rate: float) -> int:
    """With fewer, even the range of the sample misses its median too often."""
    return math.ceil(math.log2(2 / error_rate))


def bootstrap_median(values: ArrayLike, error_rate: float) -> Interval | None:
    """The percentile bootstrap of the median, or None if the sample is too small for this error rate.

    A resampled median is an order statistic whose rank follows a beta distribution. Its percentiles
    are therefore computed, not simulated, and stay exact at the tiny error rates of a large suite.
    """
    from scipy import special  # a quarter of a second, which the gate has no need to spend

    ordered = np.sort(as_sample(values))
    size = ordered.size
    if size < samples_needed(error_rate):
        return None
    middle = (size + 1) // 2
    rank = math.ceil(size * special.betaincinv(middle, size - middle + 1, error_rate / 2))
    # The bootstrap is too narrow on small samples; never go inside the exact sign-test interval.
    sign_rank = int(np.count_nonzero(special.bdtr(np.arange(middle), size, 0.5) <= error_rate / 2))
    rank = max(1, min(rank, sign_rank))
    return Interval(float(np.median(ordered)), float(ordered[rank - 1]), float(ordered[-rank]))


def signed_rank(values: ArrayLike, error_rate: float) -> Interval | None:
    """The Hodges-Lehmann estimate with an exact interval, or None if the sample is too small.

    Each end is the nearer of the signed-rank test's and the sign test's. The first is tight where the values
    scatter evenly, and the second where a few lie far out, as processes with an odd memory layout do.
    """
    sample = np.sort(as_sample(values))
    if sample.size < samples_needed(error_rate):
        return None
    if sample.size > 100:  # far past any run of ours; the pairwise means would grow as the square
        return bootstrap_median(sample, error_rate)
    first, second = np.triu_indices(sample.size)
    means = np.sort((sample[first] + sample[second]) / 2)
    count, rank_sum = _most_on_one_side(sample.size, error_rate / 2)
    low, high = sorted((max(sample[count], means[rank_sum]), min(sample[-1 - count], means[-1 - rank_sum])))
    return Interval(float(np.clip(np.median(means), low, high)), float(low), float(high))


@functools.lru_cache(maxsize=256)
def _most_on_one_side(size: int, chance: float) -> tuple[int, int]:
    """Returns a count and a sum of ranks. At most with this chance, the values on one side stay within either."""
    mass = np.zeros((size + 1, size * (size + 1) // 2 + 1))
    mass[0, 0] = 1
    for rank in range(1, size + 1):
        mass = (mass + np.roll(mass, (1, rank), axis=(0, 1))) / 2
    by_count = np.cumsum(mass.sum(axis=1))
    count = max(0, int(np.count_nonzero(by_count <= 0.9 * chance)) - 1)
    by_either = by_count[count] + np.cumsum(mass[count + 1 :].sum(axis=0))
    return count, max(0, int(np.count_nonzero(by_either <= chance)) - 1)


def ratio_of_totals(baseline: ArrayLike, other: ArrayLike, error_rate: float) -> Interval | None:
    """The log ratio of the sums, with a t interval over ten consecutive stretches of the run."""
    first, second = as_pairs(baseline, other)
    stretches = 10
    if first.size < stretches:
        return None
    first, second = (np.array([part.sum() for part in np.array_split(x, stretches)]) for x in (first, second))
    shares = second / second.sum() - first / first.sum()
    error = math.sqrt(stretches) * float(np.std(shares, ddof=1))
    return _t_interval(math.log(second.sum() / first.sum()), error, stretches, error_rate)


def hierarchical(groups: Sequence[ArrayLike], error_rate: float) -> Interval:
    """The mean over datasets of each one's median, resampling datasets and then cycles within them.

    Raw percentiles of a few datasets cover far too seldom, so the resampled spread is widened by Student's t.
    """
    samples = [np.sort(as_sample(group)) for group in groups]
    count, resamples = len(samples), 2000
    if count < 2:
        raise ValueError("variation between datasets needs at least two")
    rng = np.random.default_rng(0)
    chosen = rng.integers(count, size=(resamples, count))
    medians = np.empty(chosen.shape)
    for index, sample in enumerate(samples):
        places = chosen == index
        half = (sample.size + 1) / 2
        ranks = rng.beta(half, half, size=int(places.sum())) * sample.size
        medians[places] = sample[np.minimum(ranks.astype(int), sample.size - 1)]
    error = float(np.std(medians.mean(axis=1))) * math.sqrt(count / (count - 1))
    return _t_interval(float(np.mean([np.median(sample) for sample in samples])), error, count, error_rate)


def _t_interval(estimate: float, error: float, size: int, error_rate: float) -> Interval:
    from scipy import special

    reach = -float(special.stdtrit(size - 1, error_rate / 2)) * error
    return Interval(estimate, estimate - reach, estimate + reach)
