"""Who is compared with whom, and by which rules: within one run, or between two trees."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import Verdict
from pytest_maremark.record.events import Observation, PlannedBenchmark, Run

from . import error_rates
from .intervals import paired_median_delta
from .samples import counterpart, pair
from .verdicts import FIRST_CALL_MARGIN, Judgement, beyond_luck, judge


class Rules(NamedTuple):
    margin: float
    error_rate: float
    """For all of one benchmark's comparisons together."""
    outliers: str = "report"


def rules_between_trees(parent: Run, patch: Run, planned: PlannedBenchmark | None, unaffected: Container[str]) -> Rules:
    """`planned` is the parent's, as the margin is: a patch cannot widen its own."""
    margin = parent.margin if planned is None or planned.margin is None else planned.margin
    # A shard knows only how many of its own benchmarks are timed, and has its equal part of the error rate for them.
    timed = sum(1 + one.old_version for one in patch.plan.benchmarks if one.id not in unaffected) * patch.shard.count
    return Rules(margin, error_rates.of_benchmark(min(timed, patch.suite_benchmarks)), parent.outliers)


class Matchup(NamedTuple):
    """One implementation's times, and those that it is held against. Either may be empty."""

    rival: str
    baseline: list[Observation]
    other: list[Observation]
    rules: Rules
    """With this comparison's share of the error rate."""

    def judge(self) -> Judgement:
        return judge(self.baseline, self.other, **self.rules._asdict())


def matchups(sides: Sequence[CaseRecord], rules: Rules, *, fresh_only: bool = False) -> dict[str, Matchup]:
    """Of one side, each implementation against the first. Of two, each against itself on the parent."""
    theirs, names = sides[0].description.implementations, sides[-1].description.implementations
    rivals = {name: counterpart(name, names, theirs) or name for name in names}
    if len(sides) == 1:
        rivals = dict.fromkeys(names[1:], names[0] if names else "")
    if len(sides) == 2 and any(side.description.one_shot for side in sides):
        rules = rules._replace(margin=max(rules.margin, FIRST_CALL_MARGIN))
    rules = rules._replace(error_rate=error_rates.of_comparison(rules.error_rate, len(rivals)))
    times = [
        {name: [line for line in lines if line.repetition_id or not fresh_only] for name, lines in side.times().items()}
        for side in sides
    ]
    return {
        name: Matchup(rival, times[0].get(rival, []), times[-1].get(name, []), rules) for name, rival in rivals.items()
    }


class Comparison(Struct, kw_only=True):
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

    @property
    def over_limit(self) -> bool:
        return self.max_ratio is not None and self.low is not None and self.low > self.max_ratio

    @property
    def settled(self) -> bool:
        """Whether more samples could change neither the verdict nor the check against `max_ratio`."""
        if self.verdict in ("inconclusive", "not_slower"):
            return False
        return self.max_ratio is None or self.high is None or self.over_limit or self.high <= self.max_ratio


def compare(case: CaseRecord, outliers: str = "report") -> list[Comparison]:
    described = case.description
    is_in_one_process = not any(line.repetition_id for line in case.all(Observation))
    error_rate = error_rates.OF_A_SECOND_OPINION if described.luck and not is_in_one_process else described.error_rate
    rules, comparisons = Rules(described.margin, error_rate, outliers), []
    for name, matchup in matchups([case], rules).items():
        judgement, delta = Judgement(verdict="invalid"), None
        if not (case.wrong & {matchup.rival, name} or case.status in ("fail", "timeout")):
            if not (matchup.baseline and matchup.other):
                continue  # unsupported, or an expected difference: counted, and never a result
            judgement = matchup.judge()
            if is_in_one_process:
                judgement = beyond_luck(judgement, rules.margin, described.luck)
            if paired := [pairs for one in pair(matchup.baseline, matchup.other).values() for pairs in one.values()]:
                delta = paired_median_delta(
                    [time for pairs in paired for time in pairs.baseline],
                    [time for pairs in paired for time in pairs.other],
                )
        fields = structs.asdict(judgement)
        del fields["seems_faster"]
        limit = described.max_ratio.get(name)
        comparisons.append(
            Comparison(
                case=case.id,
                baseline=matchup.rival,
                implementation=name,
                delta_us=delta,
                margin=rules.margin,
                max_ratio=limit,
                **fields,
            )
        )
    return comparisons


def needs_fresh_processes(case: CaseRecord, outliers: str) -> bool:
    """Whether an implementation seems to differ, by no more than luck could do."""
    return bool(case.description.luck) and any(
        one.verdict == "inconclusive" and one.ratio and abs(one.ratio - 1) > one.margin
        for one in compare(case, outliers)
    )
