"""The stopping rule with all its looks, on simulated processes, ending in the judgement that the scorer makes."""

import math
import random

import pytest

from pytest_maremark.measuring.statistics import ratios
from pytest_maremark.measuring.statistics.comparisons import Rules
from pytest_maremark.measuring.statistics.error_rates import EARLY_CHECKPOINT, PAIR_CHECKPOINTS
from pytest_maremark.measuring.statistics.stopping import Allowance, StoppingRule
from pytest_maremark.measuring.statistics.verdicts import is_undecided, judge
from pytest_maremark.record.events import Case, Observation
from pytest_maremark.record.protocol import PROTOCOLS, SUITE_ERROR_RATE
from pytest_maremark.settings import MARGIN


@pytest.fixture(autouse=True)
def remembered_medians(monkeypatch):
    """Each review works out the median of every earlier repetition again, which is half of a simulation's time."""
    median_ratio = ratios.median_ratio
    known = {}

    def remembered(pairs, outliers="report"):
        key = (pairs.baseline.tobytes(), pairs.other.tobytes(), outliers)
        if key not in known:
            known[key] = median_ratio(pairs, outliers)
        return known[key]

    monkeypatch.setattr(ratios, "median_ratio", remembered)


def simulate(seed, *, call_s=0.01, ratio=1.0, between=0.01, within=0.01, rare=(1, 0), suite=1, bound=False):
    """`between` and `within` are the noise of a process and of a call. `rare` adds a share of all time, once in n."""
    rng, rate = random.Random(seed), SUITE_ERROR_RATE / suite
    tracker = StoppingRule(
        "b", 2, Rules(MARGIN, rate), PROTOCOLS["default"], Allowance(settles_for_a_bound=lambda: bound)
    )
    for side in tracker.lines:
        side.add(Case(case="b", implementations=["f"]))
    tracker.undecided = {"f"}
    while tracker.open:
        window, bias = tracker.next_window(), rng.gauss(0, between)
        seconds, blocks = window.checkpoints[0]
        for block in range(
            max(1, min(max(blocks, window.calls, math.ceil(seconds / call_s)), int(window.limit_s / call_s)))
        ):
            extra = rare[0] * rare[1] if block % rare[0] == rare[0] - 1 else 0
            for side, factor in zip(tracker.lines, (1, (ratio + extra) * math.exp(bias)), strict=True):
                time = call_s * 1e6 * factor * rng.lognormvariate(0, within)
                place = {"dataset_id": 0, "repetition_id": tracker.repetitions + 1, "block_id": block}
                side.add(Observation(case="b", implementation="f", elapsed_us=time, iterations=1, **place))
        tracker.review()
    judgement = judge(*(side.times()["f"] for side in tracker.lines), margin=MARGIN, error_rate=rate)
    return "undecided" if is_undecided(judgement, MARGIN) else judgement.verdict, tracker.repetitions


def outcomes(runs, **options):
    return [simulate(seed, **options)[0] for seed in range(runs)]


def test_code_on_the_margin_is_called_slower_no_more_often_than_the_error_rate():
    assert outcomes(60, call_s=0.5, ratio=1 + MARGIN).count("slower") <= 60 * SUITE_ERROR_RATE


def test_identical_code_passes_and_mostly_at_the_early_look():
    runs = [simulate(seed, call_s=0.2) for seed in range(40)]
    assert {verdict for verdict, _ in runs} <= {"equivalent", "not_slower"}
    assert sum(repetitions == EARLY_CHECKPOINT for _, repetitions in runs) > 20
    assert sum(repetitions > PAIR_CHECKPOINTS[2] for _, repetitions in runs) <= 4


def test_a_slowdown_just_past_the_margin_is_ruled_out_no_more_often_than_the_error_rate():
    verdicts = outcomes(100, call_s=0.5, ratio=1.001 + MARGIN, between=0.02)
    assert sum(one in ("equivalent", "not_slower") for one in verdicts) <= 100 * SUITE_ERROR_RATE


def test_settling_for_a_bound_saves_pairs_and_still_finds_five_percent():
    patient, bounded = ([simulate(seed, call_s=0.1, between=0.03, bound=one) for seed in range(20)] for one in (0, 1))
    assert sum(repetitions for _, repetitions in bounded) < 0.8 * sum(repetitions for _, repetitions in patient)
    assert outcomes(20, call_s=0.1, between=0.02, ratio=1.05, bound=True) == ["slower"] * 20


@pytest.mark.parametrize("call_s", [0.2, 3, 60])
@pytest.mark.parametrize("between", [0.01, 0.1, 0.4])
def test_a_slowdown_past_ten_percent_does_not_pass_however_slow_or_noisy(call_s, between):
    assert set(outcomes(10, call_s=call_s, ratio=1.15, between=between)) <= {"slower", "undecided"}


@pytest.mark.parametrize(("suite", "look"), [(1, 8), (20, 14), (200, 20)])
def test_an_apparent_slowdown_is_followed_to_its_first_usable_look_past_any_budget(suite, look):
    assert simulate(0, call_s=100, ratio=1.5, suite=suite) == ("slower", look)


def test_sampling_that_cannot_reach_a_look_ends_early():
    assert simulate(0, call_s=100, between=0.001, within=0.001) == ("undecided", 1)


def test_a_small_doubt_does_not_block():
    assert set(outcomes(10, call_s=1, ratio=1.015, between=0.03)) <= {"inconclusive", "not_slower", "equivalent"}


@pytest.mark.parametrize("call_s", [0.0005, 0.002, 0.008])
def test_one_slow_call_in_32_counts_by_its_total(call_s):
    assert outcomes(3, call_s=call_s, rare=(32, 0.1)) == ["slower"] * 3
