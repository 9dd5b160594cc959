"""The first call of each process, which may be the only one that does the work."""

import statistics
from collections.abc import Sequence

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import FirstCall, Observation
from pytest_maremark.record.protocol import is_notable

from .comparisons import Matchup
from .samples import median_us
from .verdicts import FIRST_CALL_MARGIN, Judgement


def notable_time(case: CaseRecord, name: str, later: Sequence[Observation]) -> float | None:
    times = [line.elapsed_us for line in case.all(FirstCall) if line.implementation == name]
    return (
        statistics.median(times) if times and later and is_notable(statistics.median(times), median_us(later)) else None
    )


def matchup_of(before: CaseRecord, after: CaseRecord, name: str, later: Matchup) -> Matchup | None:
    """None unless the first call is many times slower than later ones, on either side."""
    if not (notable_time(before, later.rival, later.baseline) or notable_time(after, name, later.other)):
        return None
    baseline, other = (
        [
            Observation(
                case="",
                implementation=own,
                dataset_id=0,
                repetition_id=line.repetition_id,
                block_id=0,
                elapsed_us=line.elapsed_us,
                iterations=1,
            )
            for line in case.all(FirstCall)
            if line.implementation == own and line.elapsed_us > 0
        ]
        for case, own in ((before, later.rival), (after, name))
    )
    rules = later.rules._replace(margin=max(FIRST_CALL_MARGIN, later.rules.margin))
    return Matchup(later.rival, baseline, other, rules) if baseline and other else None


def is_trade(later: Judgement) -> bool:
    """A slower first call is the price of later ones that are faster."""
    return later.verdict == "faster" or later.seems_faster


def seems_slower(first: Matchup) -> bool:
    return (first.judge().ratio or 1) > 1 + first.rules.margin
