"""Each implementation of a case against its baseline."""

from msgspec import Struct, structs

from ..record.contents import CaseRecord
from .intervals import paired_median_delta
from .samples import pair
from .verdicts import Judgement, Verdict, judge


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
    if not described.implementations:
        return []
    baseline, *others = described.implementations
    margin = described.margin
    times, wrong = case.times(), case.wrong
    comparisons = []
    for name in others:
        delta = None
        if wrong & {baseline, name} or case.status in ("fail", "timeout"):
            judgement = Judgement(verdict="invalid")
        elif baseline in times and name in times:
            judgement = judge(
                times[baseline],
                times[name],
                margin=margin,
                error_rate=described.error_rate / len(others),
                outliers=outliers,
            )
            paired = [pairs for one in pair(times[baseline], times[name]).values() for pairs in one.values()]
            if paired:
                delta = paired_median_delta(
                    [time for pairs in paired for time in pairs.baseline],
                    [time for pairs in paired for time in pairs.other],
                )
        else:  # unsupported, or an expected difference: counted, and never a result
            continue
        comparisons.append(
            Comparison(
                case=case.id,
                baseline=baseline,
                implementation=name,
                delta_us=delta,
                margin=margin,
                max_ratio=described.max_ratio.get(name),
                **structs.asdict(judgement),
            )
        )
    return comparisons
