"""The findings about the time of one implementation that has times on both sides.

The statistics give a verdict. This file decides whether an inconclusive one leaves the gate undecided, and says what
would settle it.

A *matchup* holds the implementation's times on the patch (`other`) and on the parent (`baseline`), where its name is
`rival`. A *pair* is one fresh process of each side, timed together, and a *checkpoint* is a number of pairs after which
a verdict is sought. The *margin* is the share by which a time may change and still count as the same.
"""

import math

from pytest_maremark.measuring.statistics import first_calls
from pytest_maremark.measuring.statistics.error_rates import PAIR_CHECKPOINTS
from pytest_maremark.measuring.statistics.samples import median_us, timed_seconds
from pytest_maremark.measuring.statistics.separate_runs import judge_separately
from pytest_maremark.measuring.statistics.verdicts import Judgement, is_undecided, largest_tolerable
from pytest_maremark.record import environment, events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding, BenchmarkReason
from pytest_maremark.record.events import calls_in

from .compared import OUT_OF_TIME, ComparedBenchmark

_SUGGESTED_GROWTH = 2
"""A suggested budget is enough for this many times the pairs that the last one paid for."""
_LEAST_SUGGESTED_PAIRS = PAIR_CHECKPOINTS[2]
"""A suggested budget is enough for at least this many pairs, which is what a benchmark usually needs."""


def time_finding(benchmark: ComparedBenchmark, name: str) -> BenchmarkFinding:
    """Returns the finding about the time of an implementation's calls after the first."""
    matchup = benchmark.matchups[name]
    judgement = matchup.judge() if benchmark.paired else _judge_separate_runs(benchmark, name)
    reason, what_is_needed = _reason_and_need(benchmark, name, judgement)
    parent_us = median_us(benchmark.before.times_alone()[matchup.rival])
    # The paired ratio is the better figure, and the two times must agree with it.
    patch_us = parent_us * judgement.ratio if judgement.ratio else median_us(matchup.other)
    return benchmark.finding_about(
        name,
        reason,
        verdict=judgement.verdict,
        ratio=judgement.ratio,
        low=judgement.low,
        high=judgement.high,
        margin=matchup.rules.margin,
        pairs=judgement.samples,
        calls=calls_in(matchup.other),
        parent_us=parent_us,
        patch_us=patch_us,
        parent_first_us=first_calls.notable_time(benchmark.before, matchup.rival, matchup.baseline),
        patch_first_us=first_calls.notable_time(benchmark.after, name, matchup.other),
        detail=_detail_of(benchmark, judgement, what_is_needed),
    )


def _reason_and_need(benchmark: ComparedBenchmark, name: str, judgement: Judgement) -> tuple[BenchmarkReason, str]:
    """Returns the finding's reason, and a text on what a verdict would need. That text may be empty."""
    matchup = benchmark.matchups[name]
    margin = matchup.rules.margin
    if not benchmark.paired and judgement.verdict == "inconclusive":
        return "undecided", judgement.needs
    if benchmark.ran_out_of_time and judgement.verdict in ("inconclusive", "unpaired"):
        return "undecided", OUT_OF_TIME
    if benchmark.paired and is_undecided(judgement, margin):
        remedy = _remedy(benchmark.after, judgement.samples, timed_seconds(matchup.baseline + matchup.other))
        return "undecided", f"a slowdown of {largest_tolerable(margin):.0%} is not ruled out; {remedy}"
    return judgement.verdict, judgement.needs


def _detail_of(benchmark: ComparedBenchmark, judgement: Judgement, what_is_needed: str) -> str:
    remarks = []
    if judgement.basis == "total":
        remarks.append("in total time, not the median")
    if what_is_needed:
        remarks.append(what_is_needed)
    if benchmark.after.description.endless:
        remarks.append("its result is endless, so only the first items were timed")
    declared = benchmark.before.one(events.Declared)
    if declared and declared.own_versions:
        remarks.append("the timed code is part of the spec, and changed, so each tree ran its own")
    return "; ".join(remarks)


def _judge_separate_runs(benchmark: ComparedBenchmark, name: str) -> Judgement:
    """Judges times that were not taken in pairs. They count only for the same benchmark in the same environment."""
    if benchmark.is_rewritten():
        return Judgement(verdict="unpaired", needs="the benchmark itself changed")
    differences = environment.differences(benchmark.parent.header.environment, benchmark.run.environment)
    if differences:
        what_differs, *_ = differences[0]
        return Judgement(verdict="unpaired", needs=f"the environments differ in {what_differs}")

    judgement = judge_separately(benchmark.before, benchmark.after, name, benchmark.matchups[name])
    parent_code = benchmark.parent.benchmarks[benchmark.old_name].code
    runs_the_same_code = bool(parent_code) and parent_code == benchmark.patch.benchmarks[benchmark.name].code
    if runs_the_same_code and judgement.verdict != "slower":
        return Judgement(verdict="unaffected")
    return judgement


def first_call_finding(benchmark: ComparedBenchmark, name: str) -> BenchmarkFinding | None:
    """Returns a finding about the first call of each process, if that call is, or seems to be, slower on the patch."""
    later_calls = benchmark.matchups[name]
    matchup = first_calls.matchup_of(benchmark.before, benchmark.after, name, later_calls)
    if matchup is None or not first_calls.seems_slower(matchup):
        return None

    judgement = matchup.judge()
    margin = matchup.rules.margin
    reason: BenchmarkReason = judgement.verdict
    detail = "on its first call, which is many times slower than later ones"
    if first_calls.is_trade(later_calls.judge()):
        reason = "trade"
        detail = "its first call seems slower, and later ones are faster"
    elif benchmark.ran_out_of_time and judgement.verdict == "inconclusive":
        reason = "undecided"
        detail += f"; {OUT_OF_TIME}"
    elif is_undecided(judgement, margin):
        reason = "undecided"
        detail += f"; {_remedy(benchmark.after, judgement.samples, timed_seconds(matchup.other))}"

    parent_us = median_us(matchup.baseline)
    return benchmark.finding_about(
        name,
        reason,
        verdict=judgement.verdict,
        first_call=True,
        ratio=judgement.ratio,
        low=judgement.low,
        high=judgement.high,
        margin=margin,
        pairs=judgement.samples,
        parent_us=parent_us,
        patch_us=parent_us * (judgement.ratio or 1),
        detail=detail,
    )


def _remedy(case: CaseRecord, pairs: int, spent_s: float) -> str:
    """Says which option might settle an undecided benchmark, whose timed calls took `spent_s` in so many pairs."""
    used_every_checkpoint = any(closing.stopped == "out_of_looks" for closing in case.all(events.Benchmark))
    if not pairs or used_every_checkpoint:
        return "its time varies too much: try --maremark-protocol=thorough, or a wider --maremark-margin"
    suggested_pairs = max(_SUGGESTED_GROWTH * pairs, _LEAST_SUGGESTED_PAIRS)
    budget_s = math.ceil(spent_s / pairs * suggested_pairs)
    return f"the budget ended after {pairs} process pairs: try --maremark-budget={budget_s}"
