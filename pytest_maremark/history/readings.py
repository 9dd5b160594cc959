"""The runs of the gate that a search can ask for, and what one such run says about a check.

The newest commit's spec runs on both sides, so the older side is *confined*: it is refused any effect outside its own
folders. A *series* is the times of one implementation of a benchmark, or of its first call. A *matchup* pairs the two
sides' samples of one implementation (see `measuring/statistics/comparisons.py`).
"""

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
from pytest_maremark.record.decision import BenchmarkFinding, CostFinding, DifferenceFinding, Finding
from pytest_maremark.record.history import Series

Depth = Literal["glance", "whole", "explained", "costs", "behaviour"]
"""How much of the gate runs.

    glance      a few pairs of processes, which steer the search and make no verdict
    whole       the gate's full run
    explained   the full run, with its explanations
    costs       the full run, with its search of costs
    behaviour   the full run, with its search of differences
"""

# The two sides of a run. The older commit is its parent, and the newer commit is its patch.
OLDER = 0
NEWER = 1

PASSED = ""
"""What `Reading.failure` returns for a check that passed."""

# `matchups` takes rules for judging. Only its pairing of times is used here, so their values have no effect.
_UNUSED_RULES = Rules(margin=0, error_rate=0.05)


class Question(NamedTuple):
    """A run of the gate that a search asks for, between the commits at the indexes `old` and `new`."""

    old: int
    new: int
    depth: Depth
    seed: int | None = None
    """The one seed on which properties run, in place of the configured ones."""


class Move(NamedTuple):
    """The logarithm of a ratio of times, with its bounds. Moves over adjoining stretches of commits add up."""

    size: float
    low: float
    high: float


@dataclass
class Reading:
    """The answer to a `Question`."""

    scored: Scored

    @property
    def records(self) -> tuple[Record, Record]:
        """The two records, at the indexes `OLDER` and `NEWER`."""
        return self.scored.parent, self.scored.patch

    def obstacle(self, side: int, check: str | None = None) -> str:
        """Returns why the commit on this side does not run, or an empty text if it runs.

        If `check` names a benchmark, whatever keeps that benchmark from running counts too.
        """
        record = self.records[side]
        for error in record.lines.all(events.CollectionError):
            if error.module in events.WHOLE_TREE or (check and error.hides(check)):
                return error.message or "it does not load"
        if check is None or record.partial or _is_unaffected(record, check):
            return ""
        closing = _closing_line(record, check)
        if closing is None:
            # A benchmark that the newer commit lacks is not run on the older one, which has only planned it.
            is_planned = any(planned.id == check for planned in record.runs[0].plan.benchmarks)
            return "" if is_planned else "it is not collected"
        if closing.status in ("pass", "absent"):
            return ""
        return closing.reason or closing.status

    @property
    def lacks_a_check(self) -> bool:
        """Whether a benchmark or a property did not count on the older commit, as it needs what confinement refuses."""
        record = self.scored.parent
        reasons = [skip.reason for skip in record.lines.all(events.Skip)]
        for case in record.cases.values():
            reasons += [closing.reason for closing in case.all(events.Benchmark)]
        return any(DID_NOT_COUNT in reason for reason in reasons)

    def findings(self, check: str) -> list[Finding]:
        """Returns the decision's findings about this check."""
        return [finding for finding in self.scored.decision.findings if finding.id == check]

    def cost_like(self, wanted: CostFinding) -> CostFinding | None:
        """Returns a blocking cost of the same metric: one with the same subject if possible, and then the largest."""
        alike = [cost for cost in self.scored.decision.costs if cost.blocks and cost.metric == wanted.metric]
        return max(alike, key=lambda cost: (cost.subject == wanted.subject, cost.ratio), default=None)

    def difference_like(self, wanted: DifferenceFinding) -> DifferenceFinding | None:
        """Returns a difference of the same kind: one in the same function if possible."""
        alike = [difference for difference in self.scored.decision.differences if difference.kind == wanted.kind]
        return max(alike, key=lambda difference: difference.function == wanted.function, default=None)

    def timed(self, series: Series) -> BenchmarkFinding | None:
        """Returns the finding that has a ratio of times for this series, if there is one."""
        for finding in self.scored.decision.benchmarks:
            has_time_ratio = finding.ratio and finding.reason != "more_memory"
            if has_time_ratio and (finding.id, finding.implementation, finding.first_call) == series.key:
                return finding
        return None

    def move(self, series: Series) -> Move:
        """Returns how far a series moved, which is the time of a benchmark's implementation or of its first call.

        The finding's ratio and interval are preferred. Failing those, the recorded samples are used, but not for a
        first call. The last resort is the bare ratio, or a move of zero where nothing was timed.
        """
        finding = self.timed(series)
        if finding and finding.ratio and finding.low and finding.high:
            return Move(math.log(finding.ratio), math.log(finding.low), math.log(finding.high))
        ran_on_both_sides = all(series.id in record.cases for record in self.records)
        if ran_on_both_sides and not series.first_call:
            return self._move_from_observations(series)
        size = math.log(finding.ratio or 1) if finding else 0.0
        return Move(size, size, size)

    def _move_from_observations(self, series: Series) -> Move:
        """Returns the median and the range of the ratios of the pairs of processes.

        This serves where the gate gives no interval, and also where it shows no time because the result changed.
        """
        cases = [record.cases[series.id] for record in self.records]
        by_implementation = matchups(cases, _UNUSED_RULES, fresh_only=True)
        if series.implementation:
            matchup = by_implementation.get(series.implementation)
        else:
            # A series names its implementation only if the benchmark has several.
            matchup = next(iter(by_implementation.values()), None)
        log_ratios = ratios_by_process(matchup.baseline, matchup.other) if matchup else []
        if not log_ratios:
            return Move(0.0, 0.0, 0.0)
        return Move(statistics.median(log_ratios), min(log_ratios), max(log_ratios))

    def failure(self, check: str) -> str | None:
        """Returns the type of the check's error on the newer commit, or `PASSED`, or None if it did not run there."""
        record = self.scored.patch
        if _is_unaffected(record, check):
            return PASSED
        runs: list[events.Test | events.Property] = []
        runs += [line for line in record.lines.all(events.Test) if line.id == check and line.status != "skip"]
        runs += [line for line in record.lines.all(events.Property) if line.property_id == check]
        if not runs:
            return _benchmark_failure(record, check)
        for run in runs:
            if run.status == "fail":
                error_type, _, _ = (run.witness or "").partition("#")
                return error_type
        return PASSED

    def reached_paths(self, check: str) -> set[str] | None:
        """Returns the files in which the check ran or reached a change.

        The result is None if no such change is recorded, or if one belongs to no file, as a dependency or a build.
        """
        record = self.scored.patch
        kind_of_change = {}
        for listing in record.lines.all(events.Changes):
            for change in listing.changes:
                kind_of_change[change.id] = change.kind
        change_ids = []
        for reach in record.lines.all(events.Reach):
            if reach.check == check:
                change_ids += [*reach.ran, *reach.reached]
        if not change_ids:
            return None
        if any(kind_of_change.get(change_id) in ("dependency", "native") for change_id in change_ids):
            return None
        return {change_id.partition("::")[0] for change_id in change_ids}


def _is_unaffected(record: Record, check: str) -> bool:
    return any(line.check == check for line in record.lines.all(events.Unaffected))


def _closing_line(record: Record, benchmark: str) -> events.Benchmark | None:
    """Returns the line that says how the benchmark ended, if the record has one."""
    if benchmark not in record.cases:
        return None
    return record.cases[benchmark].one(events.Benchmark)


def _benchmark_failure(record: Record, benchmark: str) -> str | None:
    """Does for a benchmark what `Reading.failure` does. Where nothing was raised, the status stands for the error."""
    closing = _closing_line(record, benchmark)
    if closing is None or closing.status in ("skipped", "absent"):
        return None
    if closing.status == "pass":
        return PASSED
    if closing.status == "fail":
        error_type, _, _ = closing.reason.partition(":")
        return error_type
    return closing.status
