"""Confidence intervals. Every `error_rate` here is two-sided, so each end of an interval gets half of it.

SciPy is imported only inside the functions that need it. That takes a quarter of a second, which the gate has no need
to spend.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_LARGEST_EXPONENT = 700
"""`math.exp` overflows a little above this."""
_MOST_SAMPLES_FOR_RANKS = 100
"""The pairwise means of a sample grow as the square of its size. This size is far past any run of ours."""
_SIGN_TEST_SHARE = 0.9
"""In `signed_rank`, the sign test may spend this share of the error rate. The signed-rank test gets what is left."""
_CACHED_CRITICAL_VALUES = 256
"""The benchmarks of a suite ask for the same few sizes and error rates again and again."""
_STRETCHES = 10
"""A run is cut into this many consecutive stretches, whose totals are the samples for a ratio of totals."""
_RESAMPLES = 2000
"""The hierarchical bootstrap draws this many resamples, of which it needs only the standard deviation."""


class Interval(NamedTuple):
    """An estimate, with the two ends of its confidence interval."""

    estimate: float
    low: float
    high: float

    def exp(self) -> "Interval":
        """Turns an interval of log ratios into one of ratios."""
        estimate, low, high = (math.exp(min(value, _LARGEST_EXPONENT)) for value in self)
        return Interval(estimate, low, high)


def as_sample(values: ArrayLike) -> Floats:
    """Returns the values as an array of floats. Raises `ValueError` if there are none, or one is not finite."""
    sample = np.asarray(values, dtype=float)
    if sample.size == 0:
        raise ValueError("the sample is empty")
    if not np.isfinite(sample).all():
        raise ValueError("the sample holds a value that is not finite")
    return sample


def _as_paired_times(baseline: ArrayLike, other: ArrayLike) -> tuple[Floats, Floats]:
    baseline_times = as_sample(baseline)
    other_times = as_sample(other)
    if baseline_times.shape != other_times.shape:
        raise ValueError(f"paired samples differ in length: {baseline_times.size} and {other_times.size}")
    if (baseline_times <= 0).any() or (other_times <= 0).any():
        raise ValueError("a time must be above zero")
    return baseline_times, other_times


def log_ratios(baseline: ArrayLike, other: ArrayLike) -> Floats:
    """Returns the logarithm of `other / baseline` for each pair of times."""
    baseline_times, other_times = _as_paired_times(baseline, other)
    return np.log(other_times / baseline_times)


def paired_median_delta(baseline: ArrayLike, other: ArrayLike) -> float:
    """Returns the median of `other - baseline` over the pairs of times."""
    baseline_times, other_times = _as_paired_times(baseline, other)
    return float(np.median(other_times - baseline_times))


def samples_needed(error_rate: float) -> int:
    """Returns the fewest samples that allow an interval. With fewer, even their range misses the median too often."""
    return math.ceil(math.log2(2 / error_rate))


def bootstrap_median(values: ArrayLike, error_rate: float) -> Interval | None:
    """Returns the percentile bootstrap of the median, or None if the sample is too small for this error rate.

    A resampled median is an order statistic whose rank follows a beta distribution. Its percentiles are therefore
    computed and not simulated, and stay exact at the tiny error rates of a large suite.
    """
    from scipy import special

    ordered = np.sort(as_sample(values))
    size = ordered.size
    if size < samples_needed(error_rate):
        return None

    middle = (size + 1) // 2
    bootstrap_rank = math.ceil(size * special.betaincinv(middle, size - middle + 1, error_rate / 2))
    # The bootstrap is too narrow on small samples, so the interval never goes inside the exact one of the sign test.
    binomial_tails = special.bdtr(np.arange(middle), size, 0.5)
    sign_test_rank = int(np.count_nonzero(binomial_tails <= error_rate / 2))
    rank = max(1, min(bootstrap_rank, sign_test_rank))
    return Interval(float(np.median(ordered)), float(ordered[rank - 1]), float(ordered[-rank]))


def signed_rank(values: ArrayLike, error_rate: float) -> Interval | None:
    """Returns the Hodges-Lehmann estimate with an exact interval, or None if the sample is too small.

    Each end is the nearer of the signed-rank test's and the sign test's. The first is tight where the values scatter
    evenly, and the second where a few lie far out, as processes with an odd memory layout do.
    """
    sample = np.sort(as_sample(values))
    if sample.size < samples_needed(error_rate):
        return None
    if sample.size > _MOST_SAMPLES_FOR_RANKS:
        return bootstrap_median(sample, error_rate)

    rows, columns = np.triu_indices(sample.size)
    pairwise_means = np.sort((sample[rows] + sample[columns]) / 2)
    count, rank_sum = _critical_values(sample.size, error_rate / 2)
    lower_end = max(sample[count], pairwise_means[rank_sum])
    upper_end = min(sample[-1 - count], pairwise_means[-1 - rank_sum])
    # The ends may come from different tests, so they can cross, and the estimate can lie outside them.
    low, high = sorted((lower_end, upper_end))
    estimate = np.clip(np.median(pairwise_means), low, high)
    return Interval(float(estimate), float(low), float(high))


@functools.lru_cache(maxsize=_CACHED_CRITICAL_VALUES)
def _critical_values(size: int, chance: float) -> tuple[int, int]:
    """Returns a count for the sign test, and a sum of ranks for the signed-rank test, that hold together.

    Take the values that lie below the true centre of a sample of this size. The probability that they are no more than
    that count, or that their ranks add up to no more than that sum, is at most `chance`.
    """
    # `joint[count, rank_sum]` is the probability that so many values lie below, with this sum of ranks.
    largest_rank_sum = size * (size + 1) // 2
    joint = np.zeros((size + 1, largest_rank_sum + 1))
    joint[0, 0] = 1
    for rank in range(1, size + 1):
        with_this_rank_below = np.roll(joint, (1, rank), axis=(0, 1))
        joint = (joint + with_this_rank_below) / 2

    chance_by_count = np.cumsum(joint.sum(axis=1))
    count = _last_index_within(chance_by_count, _SIGN_TEST_SHARE * chance)
    with_a_larger_count = joint[count + 1 :].sum(axis=0)
    chance_by_rank_sum = chance_by_count[count] + np.cumsum(with_a_larger_count)
    return count, _last_index_within(chance_by_rank_sum, chance)


def _last_index_within(cumulative: Floats, limit: float) -> int:
    """Returns the index of the last of these rising values that is within the limit, or 0 if none is."""
    return max(0, int(np.count_nonzero(cumulative <= limit)) - 1)


def ratio_of_totals(baseline: ArrayLike, other: ArrayLike, error_rate: float) -> Interval | None:
    """Returns the log ratio of the sums, with a t interval over consecutive stretches of the run.

    It returns None if there are fewer pairs than stretches.
    """
    baseline_times, other_times = _as_paired_times(baseline, other)
    if baseline_times.size < _STRETCHES:
        return None
    baseline_sums = _sums_of_stretches(baseline_times)
    other_sums = _sums_of_stretches(other_times)
    estimate = math.log(other_sums.sum() / baseline_sums.sum())
    # To first order, a stretch moves the log ratio by the difference between its shares of the two totals.
    influences = other_sums / other_sums.sum() - baseline_sums / baseline_sums.sum()
    standard_error = math.sqrt(_STRETCHES) * float(np.std(influences, ddof=1))
    return _t_interval(estimate, standard_error, _STRETCHES, error_rate)


def _sums_of_stretches(times: Floats) -> Floats:
    return np.array([stretch.sum() for stretch in np.array_split(times, _STRETCHES)])


def hierarchical(groups: Sequence[ArrayLike], error_rate: float) -> Interval:
    """Returns the mean of the groups' medians, with an interval from resampling groups and then values within them.

    Each group is a dataset. Raw percentiles of a few datasets cover the truth far too seldom, so the resampled spread
    is widened by Student's t.
    """
    samples = [np.sort(as_sample(group)) for group in groups]
    count = len(samples)
    if count < 2:
        raise ValueError("variation between datasets needs at least two")

    rng = np.random.default_rng(0)  # The seed is fixed, so that one record always gets the same interval.
    drawn_groups = rng.integers(count, size=(_RESAMPLES, count))
    drawn_medians = np.empty(drawn_groups.shape)
    for index, sample in enumerate(samples):
        is_this_group = drawn_groups == index
        # As in `bootstrap_median`, the rank of a resampled median follows a beta distribution.
        middle = (sample.size + 1) / 2
        ranks = rng.beta(middle, middle, size=int(is_this_group.sum())) * sample.size
        drawn_medians[is_this_group] = sample[np.minimum(ranks.astype(int), sample.size - 1)]

    estimate = float(np.mean([np.median(sample) for sample in samples]))
    small_sample_correction = math.sqrt(count / (count - 1))
    standard_error = float(np.std(drawn_medians.mean(axis=1))) * small_sample_correction
    return _t_interval(estimate, standard_error, count, error_rate)


def _t_interval(estimate: float, standard_error: float, size: int, error_rate: float) -> Interval:
    from scipy import special

    lower_quantile = float(special.stdtrit(size - 1, error_rate / 2))
    half_width = -lower_quantile * standard_error
    return Interval(estimate, estimate - half_width, estimate + half_width)
