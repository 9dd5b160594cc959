import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from scipy import stats

from pytest_maremark.measuring.statistics import intervals
from pytest_maremark.measuring.statistics.crossover import locate
from pytest_maremark.measuring.statistics.error_rates import CHECKPOINTS_IN_PROCESS, PAIR_CHECKPOINTS
from pytest_maremark.measuring.statistics.samples import outliers, summarize
from pytest_maremark.measuring.statistics.verdicts import judge, verdict_of
from pytest_maremark.record.events import Observation
from tests.records import observations


@pytest.mark.parametrize(
    ("baseline", "other"), [([], []), ([1, 2], [1]), ([1, math.nan], [1, 1]), ([1], [math.inf]), ([0], [1])]
)
def test_bad_samples_are_errors(baseline, other):
    with pytest.raises(ValueError):
        intervals.log_ratios(baseline, other)
    with pytest.raises(ValueError):
        intervals.paired_median_delta(baseline, other)


@pytest.mark.parametrize("interval", [intervals.bootstrap_median, intervals.signed_rank])
def test_no_interval_from_a_bad_or_tiny_sample(interval):
    assert interval([1.0] * 5, 0.05) is None
    for sample in ([], [1.0] * 20 + [math.nan]):
        with pytest.raises(ValueError):
            interval(sample, 0.05)


def test_summary_and_delta():
    summary = summarize([1, 2, 3, 4, 100])
    assert (summary.count, summary.minimum, summary.median, summary.mean) == (5, 1, 3, 22)
    assert intervals.paired_median_delta([1, 10, 100], [2, 12, 90]) == 1


@pytest.mark.parametrize("policy", ["report", "tukey", "mad"])
def test_outliers(policy):
    assert outliers([10, 11, 9, 10, 12, 10, 50], policy).tolist() == [False] * 6 + [True]


def test_bootstrap_agrees_with_resampling():
    sample = np.random.default_rng(0).normal(size=401)
    resampled = stats.bootstrap([sample], np.median, method="percentile", random_state=1).confidence_interval
    assert intervals.bootstrap_median(sample, 0.05)[1:] == pytest.approx(resampled, abs=0.015)


@pytest.mark.parametrize("error_rate", [0.05, 0.01])
def test_the_interval_over_processes_is_exact_over_all_patterns_of_signs(error_rate):
    sizes = np.random.default_rng(0).exponential(size=12)
    found = [intervals.signed_rank(sizes * signs, error_rate) for signs in itertools.product((-1, 1), repeat=12)]
    assert 0.8 * error_rate < np.mean([not low <= 0 <= high for _, low, high in found]) <= error_rate


def test_a_few_odd_processes_do_not_widen_it():
    usual = np.random.default_rng(0).normal(size=17)
    _, low, high = intervals.signed_rank([*usual, -50, -60, -70], 0.01)
    assert usual.min() <= low < 0 < high <= usual.max()


@given(st.lists(st.floats(-10, 10), min_size=6, max_size=60), st.randoms())
def test_intervals_hold_their_estimate_in_any_order(sample, random):
    shuffled = random.sample(sample, len(sample))
    for interval in (intervals.bootstrap_median, intervals.signed_rank):
        estimate, low, high = interval(sample, 0.05)
        assert low <= estimate <= high
        assert interval(shuffled, 0.05) == (estimate, low, high)


@pytest.mark.parametrize("size", [6, 12, 40, 200])
def test_bootstrap_coverage(size):
    found = [intervals.bootstrap_median(row, 0.05) for row in np.random.default_rng(size).standard_t(2, (1000, size))]
    assert np.mean([low <= 0 <= high for _, low, high in found]) >= 0.94


@pytest.mark.parametrize("datasets", [2, 3, 8])
@pytest.mark.parametrize("between", [0.001, 0.05])
def test_coverage_over_datasets(datasets, between):
    rng = np.random.default_rng(datasets)
    trials = [[rng.normal(rng.normal(0, between), 0.02, 30) for _ in range(datasets)] for _ in range(400)]
    found = [intervals.hierarchical(groups, 0.05) for groups in trials]
    assert np.mean([low <= 0 <= high for _, low, high in found]) >= 0.93


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.03, 1.09, "slower"),
        (0.9, 0.97, "faster"),
        (0.99, 1.01, "equivalent"),
        (0.9, 1.01, "not_slower"),
        (1.01, 1.5, "inconclusive"),
        (0.5, 1.5, "inconclusive"),
    ],
)
def test_verdicts(low, high, verdict):
    assert verdict_of(low, high, 0.02) == verdict


def judged(baseline, other):
    return judge(baseline, other, margin=0.02, error_rate=0.05)


def test_pairs_are_matched_by_block_and_cancel_drift():
    baseline, other = (
        [structs.replace(line, elapsed_us=line.elapsed_us * (1 + line.block_id)) for line in observations("c", *side)]
        for side in (("a", 100), ("b", 105))
    )
    assert judged(baseline, other[:0:-1]).ratio == pytest.approx(1.05, abs=0.003)


def test_times_without_blocks_in_common_are_unpaired():
    assert judged(observations("c", "a", 1), observations("c", "b", 9, dataset=1)).verdict == "unpaired"


@pytest.mark.parametrize("pairs", [0, 14])
def test_rare_expensive_calls_are_not_hidden(pairs):
    baseline, other = (observations("c", name, 100, blocks=2000, pairs=pairs) for name in "ab")
    other[199::200] = [structs.replace(line, elapsed_us=line.elapsed_us + 20_000) for line in other[199::200]]
    judgement = judged(baseline, other)
    assert (judgement.verdict, judgement.basis) == ("slower", "total")
    assert judgement.ratio == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("time", "pairs", "verdict"), [(250, 3, "slower"), (250, 2, "inconclusive"), (150, 3, "inconclusive")]
)
def test_few_pairs_decide_only_gross_changes(time, pairs, verdict):
    assert (
        judged(observations("c", "a", 100, pairs=pairs), observations("c", "b", time, pairs=pairs)).verdict == verdict
    )


@pytest.mark.parametrize("suite", [1, 20, 5000])
def test_the_first_look_can_rule_out_a_slowdown_and_a_larger_suite_needs_more_pairs_to_claim_one(suite):
    def verdicts(time):
        sides = [
            [observations("c", "a", one, pairs=pairs, blocks=4) for one in (100, time)] for pairs in PAIR_CHECKPOINTS
        ]
        return [judge(*pair, margin=0.03, error_rate=0.05 / suite).verdict for pair in sides]

    undecided = {1: 0, 20: 2, 5000: 4}[suite]
    assert verdicts(100) == ["equivalent"] * 6
    assert verdicts(110) == ["inconclusive"] * undecided + ["slower"] * (6 - undecided)
    assert verdicts(90) == ["not_slower"] * undecided + ["faster"] * (6 - undecided)


def test_a_suite_on_the_margin_keeps_its_error_rate():
    def alarms(run):
        sides = [[observations(f"{run} {n}", "a", t, noise=0.05) for t in (100, 102)] for n in range(10)]
        return any(judge(*pair, margin=0.02, error_rate=0.05 / 10).verdict == "slower" for pair in sides)

    assert sum(map(alarms, range(60))) <= 3


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("slower slower faster", ("found", 1, 2)),
        ("slower inconclusive equivalent faster", ("found", 0, 3)),
        ("faster slower", ("found", 0, 1)),
        ("slower faster slower", ("non_monotonic", None, None)),
        ("faster faster", ("none", None, None)),
        ("equivalent equivalent", ("none", None, None)),
        ("slower inconclusive", ("inconclusive", None, None)),
        ("slower not_slower", ("inconclusive", None, None)),
    ],
)
def test_crossover(verdicts, expected):
    assert locate(list(enumerate(verdicts.split()))[::-1])[:3] == expected


def test_coverage_with_an_order_effect_and_an_interrupt_in_every_cycle():
    rng, missed, widths = np.random.default_rng(1), 0, []
    for _ in range(300):
        times = 100 * rng.lognormal(0, 0.01, (60, 2, 2))
        times[:, :, 0] *= 1.06  # by cycle, block and position
        times.reshape(60, 4)[np.arange(60), rng.integers(4, size=60)] *= 1.1
        sides = [
            [
                Observation(
                    case="",
                    implementation="",
                    dataset_id=0,
                    block_id=2 * cycle + block,
                    cycle_id=cycle,
                    position=block ^ side,
                    elapsed_us=times[cycle, block, block ^ side],
                    iterations=1,
                )
                for cycle in range(60)
                for block in (0, 1)
            ]
            for side in (0, 1)
        ]
        judged = judge(*sides, margin=0.02, error_rate=0.05 * CHECKPOINTS_IN_PROCESS)
        missed += not judged.low <= 1 <= judged.high
        widths.append(judged.high - judged.low)
    assert missed <= 0.07 * 300
    assert np.median(widths) < 0.015
