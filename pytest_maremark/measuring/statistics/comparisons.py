"""Which times are compared with which, and by what rules: within one run, or between the parent and the patch.

An *observation* is the record's line for one timed batch of calls, and a `CaseRecord` holds all lines of one benchmark.
A `repetition_id` numbers the fresh processes from 1, and is 0 in the process that records the run. A *second opinion*
is a timing in fresh processes of a difference that may be *luck*, which is the bias of one process's memory layout.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec import Struct

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import Verdict
from pytest_maremark.record.events import Observation, PlannedBenchmark, Run

from . import error_rates
from .intervals import paired_median_delta
from .samples import all_pairs, counterpart
from .verdicts import FIRST_CALL_MARGIN, Judgement, beyond_luck, judge


class Rules(NamedTuple):
    """The terms on which one benchmark is judged."""

    margin: float
    """The share by which a time may change and still count as the same."""
    error_rate: float
    """The rate for all of the benchmark's comparisons together."""
    outliers: str = "report"


def rules_between_trees(parent: Run, patch: Run, planned: PlannedBenchmark | None, unaffected: Container[str]) -> Rules:
    """Returns the rules on which the gate judges a benchmark.

    `planned` is the benchmark as the parent has it. The margin is the parent's, so that a patch cannot widen its own.
    """
    margin = parent.margin
    if planned is not None and planned.margin is not None:
        margin = planned.margin

    timed_in_this_shard = 0
    for benchmark in patch.plan.benchmarks:
        if benchmark.id not in unaffected:
            timed_in_this_shard += 2 if benchmark.old_version else 1
    # A shard knows only how many of its own benchmarks are timed, and has its equal part of the error rate for them.
    sharing_the_rate = min(timed_in_this_shard * patch.shard.count, patch.suite_benchmarks)
    return Rules(margin, error_rates.of_benchmark(sharing_the_rate), parent.outliers)


class Matchup(NamedTuple):
    """One implementation's times, and those that they are compared with. Either list may be empty."""

    rival: str
    """The name of the implementation whose times are the baseline."""
    baseline: list[Observation]
    other: list[Observation]
    rules: Rules
    """The benchmark's rules, with only this comparison's share of the error rate."""

    def judge(self) -> Judgement:
        rules = self.rules
        return judge(
            self.baseline, self.other, margin=rules.margin, error_rate=rules.error_rate, outliers=rules.outliers
        )


def matchups(sides: Sequence[CaseRecord], rules: Rules, *, fresh_only: bool = False) -> dict[str, Matchup]:
    """Returns the matchup of each implementation that is to be judged, by its name.

    With one side, each implementation is compared with the first. With the parent and the patch, each is compared with
    itself on the parent. `fresh_only` leaves out the times of the recording process.
    """
    rivals = _rivals(sides)
    # A call that a process can make only once is always a first call.
    if len(sides) == 2 and any(side.description.one_shot for side in sides):
        rules = rules._replace(margin=max(rules.margin, FIRST_CALL_MARGIN))
    rules = rules._replace(error_rate=error_rates.of_comparison(rules.error_rate, len(rivals)))

    times_by_side = [_times_by_implementation(side, fresh_only=fresh_only) for side in sides]
    baseline_times = times_by_side[0]
    judged_times = times_by_side[-1]
    return {
        name: Matchup(rival, baseline_times.get(rival, []), judged_times.get(name, []), rules)
        for name, rival in rivals.items()
    }


def _rivals(sides: Sequence[CaseRecord]) -> dict[str, str]:
    """Returns the name of the baseline for each implementation that is to be judged."""
    names = sides[-1].description.implementations
    if len(sides) == 1:
        return dict.fromkeys(names[1:], names[0]) if names else {}
    parent_names = sides[0].description.implementations
    return {name: counterpart(name, names, parent_names) or name for name in names}


def _times_by_implementation(side: CaseRecord, *, fresh_only: bool) -> dict[str, list[Observation]]:
    times = side.times()
    if not fresh_only:
        return times
    fresh_times = {}
    for name, lines in times.items():
        fresh_times[name] = [line for line in lines if line.repetition_id]
    return fresh_times


class Comparison(Struct, kw_only=True):
    """The judgement of one implementation against its benchmark's baseline, as a report has it."""

    case: str
    baseline: str
    implementation: str
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    samples: int = 0
    basis: str | None = None
    needs: str = ""
    delta_us: float | None = None
    """The paired median of the difference in time."""
    margin: float
    max_ratio: float | None = None
    """The ratio past which the test fails, if the test sets one."""

    @property
    def over_limit(self) -> bool:
        """Whether the whole interval lies above `max_ratio`."""
        if self.max_ratio is None or self.low is None:
            return False
        return self.low > self.max_ratio

    @property
    def settled(self) -> bool:
        """Whether more samples could change neither the verdict nor the check against `max_ratio`."""
        if self.verdict in ("inconclusive", "not_slower"):
            return False
        if self.max_ratio is None or self.high is None:
            return True
        return self.over_limit or self.high <= self.max_ratio


def compare(case: CaseRecord, outliers: str = "report") -> list[Comparison]:
    """Judges each implementation of one benchmark against the first."""
    description = case.description
    is_in_one_process = not any(line.repetition_id for line in case.all(Observation))
    is_second_opinion = bool(description.luck) and not is_in_one_process
    error_rate = error_rates.OF_A_SECOND_OPINION if is_second_opinion else description.error_rate
    rules = Rules(description.margin, error_rate, outliers)

    comparisons = []
    for name, matchup in matchups([case], rules).items():
        either_is_wrong = bool(case.wrong & {matchup.rival, name})
        if either_is_wrong or case.status in ("fail", "timeout"):
            judgement = Judgement(verdict="invalid")
            delta_us = None
        elif matchup.baseline and matchup.other:
            judgement = matchup.judge()
            if is_in_one_process:
                judgement = beyond_luck(judgement, rules.margin, description.luck)
            delta_us = _median_delta_us(matchup)
        else:
            continue  # The input is unsupported, or a difference is expected. That is counted, and is never a result.
        comparisons.append(
            Comparison(
                case=case.id,
                baseline=matchup.rival,
                implementation=name,
                verdict=judgement.verdict,
                ratio=judgement.ratio,
                low=judgement.low,
                high=judgement.high,
                samples=judgement.samples,
                basis=judgement.basis,
                needs=judgement.needs,
                delta_us=delta_us,
                margin=rules.margin,
                max_ratio=description.max_ratio.get(name),
            )
        )
    return comparisons


def _median_delta_us(matchup: Matchup) -> float | None:
    """Returns the median difference in time over all paired blocks, or None if no block is paired."""
    baseline_us: list[float] = []
    other_us: list[float] = []
    for pairs in all_pairs(matchup.baseline, matchup.other):
        baseline_us.extend(pairs.baseline)
        other_us.extend(pairs.other)
    if not baseline_us:
        return None
    return paired_median_delta(baseline_us, other_us)


def needs_fresh_processes(case: CaseRecord, outliers: str) -> bool:
    """Whether an implementation seems to differ from the baseline, but by no more than memory layout could make it."""
    if not case.description.luck:
        return False
    for comparison in compare(case, outliers):
        seems_to_differ = comparison.ratio and abs(comparison.ratio - 1) > comparison.margin
        if seems_to_differ and comparison.verdict == "inconclusive":
            return True
    return False
