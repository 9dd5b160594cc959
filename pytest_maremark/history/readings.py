"""What one run of the gate between two commits says about one check."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.gate.scoring import Scored
from pytest_maremark.measuring.statistics.comparisons import Rules, matchups
from pytest_maremark.measuring.statistics.verdicts import ratios_by_process
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, Finding
from pytest_maremark.record.history import Series

Depth = Literal["glance", "whole", "explained", "costs"]
"""A few pairs, which steer the search and make no verdict; the gate's full run; that with its explanations;
and that with its search of costs."""


class Question(NamedTuple):
    """A run of the gate that a search asks for, between the commits at these places in the history."""

    old: int
    new: int
    depth: Depth
    seed: int | None = None


class Move(NamedTuple):
    """The logarithm of a ratio, with its bounds."""

    size: float
    low: float
    high: float


@dataclass
class Reading:
    scored: Scored

    def obstacle(self, side: int, check: str | None = None) -> str:
        """Why the tree does not run; or, of a benchmark, why that does not."""
        record: Record = (self.scored.parent, self.scored.patch)[side]
        for error in record.lines.all(events.CollectionError):
            if error.module in events.WHOLE_TREE or (check and error.hides(check)):
                return error.message or "it does not load"
        if check is None or record.partial or check in {line.check for line in record.lines.all(events.Unaffected)}:
            return ""
        closing = record.cases[check].one(events.Benchmark) if check in record.cases else None
        if closing is None:  # where the newer commit lacks it, the older one is not asked
            return "" if check in {one.id for one in record.runs[0].plan.benchmarks} else "it is not collected"
        return "" if closing.status in ("pass", "absent") else closing.reason or closing.status

    @property
    def lacks_a_check(self) -> bool:
        """Whether a benchmark or a property did not count on the older commit, since it needs what is refused."""
        record = self.scored.parent
        closings = [line for case in record.cases.values() for line in case.all(events.Benchmark)]
        lines: list[events.Benchmark | events.Skip] = [*closings, *record.lines.all(events.Skip)]
        return any(DID_NOT_COUNT in line.reason for line in lines)

    def findings(self, check: str) -> list[Finding]:
        return [one for one in self.scored.decision.findings if one.id == check]

    def cost_like(self, other: CostFinding) -> CostFinding | None:
        alike = (cost for cost in self.scored.decision.costs if cost.blocks and cost.metric == other.metric)
        return max(alike, key=lambda cost: (cost.subject == other.subject, cost.ratio), default=None)

    def timed(self, series: Series) -> BenchmarkFinding | None:
        findings = (one for one in self.scored.decision.benchmarks if one.ratio and one.reason != "more_memory")
        return next((one for one in findings if (one.id, one.implementation, one.first_call) == series.key), None)

    def move(self, series: Series) -> Move:
        finding = self.timed(series)
        if finding and finding.ratio and finding.low and finding.high:
            return Move(*map(math.log, (finding.ratio, finding.low, finding.high)))
        if series.first_call or not all(series.id in record.cases for record in self.scored[:2]):
            return Move(*[math.log(finding.ratio or 1) if finding else 0.0] * 3)
        # Also where its result changed, and the gate shows no time.
        every = matchups([record.cases[series.id] for record in self.scored[:2]], Rules(0, 0.05), fresh_only=True)
        own = every.get(series.implementation) if series.implementation else next(iter(every.values()), None)
        ratios = (ratios_by_process(own.baseline, own.other) if own else []) or [0.0]
        return Move(statistics.median(ratios), min(ratios), max(ratios))

    def failure(self, check: str) -> str | None:
        """On the newer commit: the type of its error, or "" if it passed. None if it did not run."""
        record = self.scored.patch
        if check in {line.check for line in record.lines.all(events.Unaffected)}:
            return ""
        lines: list[events.Test | events.Property] = [
            *(line for line in record.lines.all(events.Test) if line.id == check and line.status != "skip"),
            *(line for line in record.lines.all(events.Property) if line.property_id == check),
        ]
        if lines:
            return next(((line.witness or "").partition("#")[0] for line in lines if line.status == "fail"), "")
        closing = record.cases[check].one(events.Benchmark) if check in record.cases else None
        if closing is None or closing.status in ("skipped", "absent"):
            return None
        return {"pass": "", "fail": closing.reason.partition(":")[0]}.get(closing.status, closing.status)

    def reached_paths(self, check: str) -> set[str] | None:
        """None where a change is no file's."""
        record = self.scored.patch
        kinds = {one.id: one.kind for line in record.lines.all(events.Changes) for one in line.changes}
        names = [
            name
            for line in record.lines.all(events.Reach)
            if line.check == check
            for name in (*line.ran, *line.reached)
        ]
        is_known = names and all(kinds.get(name) not in ("dependency", "native") for name in names)
        return {name.partition("::")[0] for name in names} if is_known else None
