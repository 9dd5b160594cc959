"""The table that judges each benchmark: every implementation against itself on the parent."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.measuring.statistics import first_calls, peaks, values
from pytest_maremark.measuring.statistics.comparisons import Matchup, matchups, rules_between_trees
from pytest_maremark.measuring.statistics.error_rates import PAIR_CHECKPOINTS
from pytest_maremark.measuring.statistics.samples import counterpart, median_us, timed_seconds
from pytest_maremark.measuring.statistics.separate_runs import judge_separately
from pytest_maremark.measuring.statistics.verdicts import Judgement, is_undecided, largest_tolerable
from pytest_maremark.measuring.values import differences
from pytest_maremark.record import environment, events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding, BenchmarkReason, CostFinding
from pytest_maremark.record.events import TIMED_STATUSES, Observation, Run, calls_in
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.record.sides import RecordedSide, command_to_judge, renames

Found = BenchmarkFinding | CostFinding
_OUT_OF_TIME = "it was not settled within --maremark-deadline"


def judge_benchmarks(parent: RecordedSide, patch: RecordedSide) -> Iterator[Found]:
    explained = {
        (line.check, line.implementation, line.first_call, line.old_version): line.causes
        for line in patch.record.lines.all(events.Explanation)
    }
    for finding in _findings(parent, patch):
        if isinstance(finding, BenchmarkFinding) and finding.reason in ("slower", "faster"):
            key = finding.id, finding.implementation, finding.first_call, finding.old_version
            finding.explained, finding.causes = key in explained, explained.get(key, [])
        finding.reproduce = _command(finding, parent, patch)
        yield finding


def _findings(parent: RecordedSide, patch: RecordedSide) -> Iterator[Found]:
    paired = {run.pairing for run in parent.runs if run.pairing}
    runs = {planned.id: run for run in patch.runs for planned in run.plan.benchmarks}
    old_names = renames(parent.checks, patch.checks)
    for name in sorted((parent.benchmarks.keys() - old_names.values()) | patch.benchmarks.keys()):
        if name in patch.unaffected:
            yield BenchmarkFinding(id=name, reason="unaffected", decision="accept", verdict="unaffected")
            continue
        run, old_name = runs.get(name, patch.header), old_names.get(name, name)
        before = parent.record.cases.get(name) or parent.record.cases.get(old_name) or CaseRecord(name)
        after = patch.record.cases.get(name, CaseRecord(name))
        found = list(_Benchmark(name, old_name, parent, patch, before, after, run, run.pairing in paired).findings())
        yield from found
        old_versions = [side.record.cases.get(events.old_version_id(name)) for side in (parent, patch)]
        if old_versions[0] and old_versions[1] and after.status in TIMED_STATUSES:
            old = _Benchmark(name, old_name, parent, patch, old_versions[0], old_versions[1], run, paired=True)
            said = {(one.implementation, one.reason) for one in found}
            yield from (one for one in old.findings_of_old_version() if (one.implementation, one.reason) not in said)


def _command(finding: Found, parent: RecordedSide, patch: RecordedSide) -> str:
    is_collected = finding.id in patch.benchmarks
    by_name = [] if is_collected else ["-k", finding.id.partition("[")[0].rpartition("::")[2]]
    return command_to_judge(parent, patch, [finding.id] * is_collected, "--maremark-all", *by_name)


@dataclass
class _Benchmark:
    name: str
    old_name: str
    parent: RecordedSide
    patch: RecordedSide
    before: CaseRecord
    after: CaseRecord
    run: Run
    paired: bool

    def findings(self) -> Iterator[Found]:
        status, names = self.after.status, self.after.description.implementations
        if status is None:
            yield self._finding("benchmark_removed")
        elif self.after.stopped == "out_of_time" and status in TIMED_STATUSES and not names:
            yield self._finding("undecided", detail=_OUT_OF_TIME)
        elif status == "skipped":
            yield self._finding("benchmark_skipped" if self._parents_own() else "not_run", detail=_reason(self.after))
        elif status == "timeout" and self.before.status in TIMED_STATUSES:
            yield self._finding("slower", verdict="slower", detail="timed out on the patch alone")
        elif status not in TIMED_STATUSES or not names or (status == "invalid" and not self.after.wrong):
            detail = _reason(self.after)
            if detail and detail == _reason(self.before):
                yield self._failure_of_both(f"on the parent too: {detail}")
            else:
                yield self._finding("invalid", verdict="invalid", detail=detail)
        else:
            if status == "over_limit":
                yield self._finding("over_max_ratio", detail=_reason(self.after))
            found = list(self._implementations(names))
            if (declared := self.before.one(events.Declared)) and declared.fails_on_patch:
                if not any(one.decision == "spec_review" for one in found):
                    found.append(self._finding("spec_changed"))
                reviewed = next(one for one in found if one.decision == "spec_review")
                what = "was not timed" if declared.fails_on_patch.startswith(DID_NOT_COUNT) else "fails"
                failure = f"its old version {what} on the patch's code: {declared.fails_on_patch}"
                reviewed.detail = "; ".join(filter(None, (reviewed.detail, failure)))
            yield from found

    def _failure_of_both(self, detail: str) -> BenchmarkFinding:
        """Plain pytest fails with any other benchmark. asv passes over one that always fails, as of a base class."""
        planned = self.patch.benchmarks.get(self.name)
        if not (planned and planned.asv and self.old_name in self.parent.benchmarks and self.paired):
            return self._finding("invalid", verdict="invalid", detail=detail)
        if self.patch.reaches_a_change(self.name) or self._is_rewritten():
            return self._finding("already_failing", detail=detail)
        return self._finding("not_run", detail=f"it meets no change, and fails {detail}")

    def findings_of_old_version(self) -> Iterator[Found]:
        """Only what blocks. That it fails on the patch's code is said by the `declared` line."""
        if self.after.stopped == "out_of_time":
            yield self._finding("undecided", old_version=True, detail=f"its old version: {_OUT_OF_TIME}")
        for name in self.after.description.implementations:
            if all(self._times(name)) or not self.after.description.timed:
                for finding in self._compared(name) if self.after.description.timed else self._costs(name):
                    if finding.decision not in (None, "accept"):
                        if isinstance(finding, BenchmarkFinding):
                            finding.old_version = True
                        finding.detail = f"its old version, on the patch's code: {finding.detail}".removesuffix(": ")
                        yield finding

    @functools.cached_property
    def _matchups(self) -> dict[str, Matchup]:
        rules = rules_between_trees(
            self.parent.header, self.run, self.parent.benchmarks.get(self.old_name), self.patch.unaffected
        )
        return matchups([self.before, self.after], rules, fresh_only=self.paired)

    def _times(self, name: str) -> tuple[list[Observation], list[Observation]]:
        return self._matchups[name].baseline, self._matchups[name].other

    def _implementations(self, names: list[str]) -> Iterator[Found]:
        for name in names:
            if not self.after.description.timed:
                yield from self._values(name)
            else:
                yield from [finding] if (finding := self._without_comparison(name)) else self._compared(name)
        if len(names) > 1 or len(self._parents_own()) > 1:
            for name in sorted(self._parents_own() - set(names)):
                yield self._finding("benchmark_removed", implementation=name)

    def _values(self, name: str) -> Iterator[Found]:
        """Of a benchmark that is not timed."""
        if not self.before.all(events.Cost):
            detail = f"no value on the parent: {_reason(self.before)}".removesuffix(": ")
            yield (
                self._finding("not_compared", detail=detail) if self._parents_own() else self._finding("new_benchmark")
            )
        elif not self.paired:
            yield self._finding("unpaired", verdict="unpaired", detail="values are compared only by --maremark-against")
        else:
            yield from (costs := list(self._costs(name)))
            if self.after.stopped == "out_of_time":
                yield self._finding("undecided", detail=_OUT_OF_TIME)
            elif not any(one.decision for one in costs):
                yield self._finding("values_kept")

    def _parents_own(self) -> set[str]:
        """The implementations that the parent's own suite validates."""
        if self.old_name not in self.parent.benchmarks:
            return set()
        if declared := self.before.one(events.Declared):
            return set(declared.implementations)
        if self.before.status == "skipped":  # under a new name, it is the patch's version that was skipped there
            return {""} if self.old_name != self.name else set()
        excused = self.before.declared("unsupported") | self.before.declared("expected_difference")
        return set(self.before.description.implementations) - excused or {""}

    def _which(self, name: str) -> dict[str, str | None]:
        return {"implementation": name if len(self.after.description.implementations) > 1 else None}

    def _without_comparison(self, name: str) -> BenchmarkFinding | None:
        which, own, (before, after) = self._which(name), self._parents_own(), self._times(name)
        existed = own == {""} or counterpart(name, self.after.description.implementations, own) is not None
        if name in self.after.wrong:
            failure = min(
                line.reason for line in self.after.all(events.ValidationFailure) if line.implementation == name
            )
            return self._finding("invalid", verdict="invalid", detail=failure, **which)
        if name in self.after.declared("unsupported") | self.after.declared("expected_difference"):
            if existed:
                return self._finding("newly_unsupported", **which)
            if not after:
                return self._finding("not_run", detail="unsupported, or expected to differ", **which)
        if not before and not existed and (alone := self.after.times_alone().get(name)):
            return self._finding("new_benchmark", patch_us=median_us(alone), **which)
        if obstacle := self._obstacle(before, after):
            return self._finding("not_compared", detail=obstacle, **which)
        return None

    def _compared(self, name: str) -> Iterator[Found]:
        if difference := self._changed_inputs():
            yield self._finding("inputs_changed", detail=difference, **self._which(name))
            return
        if difference := self._changed_result(name):
            yield self._finding("result_changed", detail=difference, **self._which(name))
        timed = self._timed(name)
        # The time of another answer is no gain.
        if not difference or timed.decision not in (None, "accept"):
            yield timed
        if self.paired and timed.reason != "slower":
            yield from self._first_call(name)
        yield from self._costs(name) if self.paired else ()

    def _changed_inputs(self) -> str:
        # Separate runs have one process each, which cannot show that an input is random. Its size seldom is.
        return differences.changed_inputs(self.before, self.after, by_size=not self.paired and not self._is_rewritten())

    def _changed_result(self, name: str) -> str:
        repeated = len(self.before.all(events.Work)) > 1 and not differences.changed_inputs(self.before, self.after)
        return differences.changed_result(self.before, self.after, self._matchups[name].rival, name) if repeated else ""

    def _is_rewritten(self) -> bool:
        old = self.parent.benchmarks.get(self.old_name)
        return old is None or old.hashes != self.patch.benchmarks[self.name].hashes

    def _timed(self, name: str) -> BenchmarkFinding:
        before, after = self._times(name)
        margin = self._matchups[name].rules.margin
        judgement = self._matchups[name].judge() if self.paired else self._separate_runs(name)
        reason: BenchmarkReason = judgement.verdict
        remarks = ["in total time, not the median" if judgement.basis == "total" else "", judgement.needs]
        if not self.paired and judgement.verdict == "inconclusive":
            reason = "undecided"
        elif self.after.stopped == "out_of_time" and judgement.verdict in ("inconclusive", "unpaired"):
            reason, remarks[1] = "undecided", _OUT_OF_TIME
        elif self.paired and is_undecided(judgement, margin):
            reason = "undecided"
            remedy = _remedy(self.after, judgement.samples, timed_seconds(before + after))
            remarks[1] = f"a slowdown of {largest_tolerable(margin):.0%} is not ruled out; {remedy}"
        if self.after.description.endless:
            remarks.append("its result is endless, so only the first items were timed")
        alone = self.before.times_alone()[self._matchups[name].rival]
        if (declared := self.before.one(events.Declared)) and declared.own_versions:
            remarks.append("the timed code is part of the spec, and changed, so each tree ran its own")
        return self._finding(
            reason,
            verdict=judgement.verdict,
            ratio=judgement.ratio,
            low=judgement.low,
            high=judgement.high,
            margin=margin,
            pairs=judgement.samples,
            calls=calls_in(after),
            parent_us=median_us(alone),
            # The paired ratio is the better figure, and the two times must agree with it.
            patch_us=median_us(alone) * judgement.ratio if judgement.ratio else median_us(after),
            parent_first_us=first_calls.notable_time(self.before, self._matchups[name].rival, before),
            patch_first_us=first_calls.notable_time(self.after, name, after),
            detail="; ".join(filter(None, remarks)),
            **self._which(name),
        )

    def _first_call(self, name: str) -> Iterator[BenchmarkFinding]:
        """Only where it is, or seems to be, slower."""
        first = first_calls.matchup_of(self.before, self.after, name, self._matchups[name])
        if first is None or not first_calls.seems_slower(first):
            return
        judgement, margin = first.judge(), first.rules.margin
        reason: BenchmarkReason = judgement.verdict
        detail = "on its first call, which is many times slower than later ones"
        if first_calls.is_trade(self._matchups[name].judge()):
            reason, detail = "trade", "its first call seems slower, and later ones are faster"
        elif self.after.stopped == "out_of_time" and judgement.verdict == "inconclusive":
            reason, detail = "undecided", f"{detail}; {_OUT_OF_TIME}"
        elif is_undecided(judgement, margin):
            reason, detail = (
                "undecided",
                f"{detail}; {_remedy(self.after, judgement.samples, timed_seconds(first.other))}",
            )
        yield self._finding(
            reason,
            verdict=judgement.verdict,
            first_call=True,
            ratio=judgement.ratio,
            low=judgement.low,
            high=judgement.high,
            margin=margin,
            pairs=judgement.samples,
            parent_us=median_us(first.baseline),
            patch_us=median_us(first.baseline) * (judgement.ratio or 1),
            detail=detail,
            **self._which(name),
        )

    def _obstacle(self, before: list[Observation], after: list[Observation]) -> str:
        if not before:
            return f"no time on the parent: {_reason(self.before) or 'it is not valid there'}"
        if not after:
            return "no time on the patch"
        old, new = self.before.description, self.after.description
        if (old.setup, old.time_setup, old.timer) != (new.setup, new.time_setup, new.timer):
            return "its setup policy or its timer differs, so these are different experiments"
        return ""

    def _separate_runs(self, name: str) -> Judgement:
        if self._is_rewritten():
            return Judgement(verdict="unpaired", needs="the benchmark itself changed")
        if differing := environment.differences(self.parent.header.environment, self.run.environment):
            return Judgement(verdict="unpaired", needs=f"the environments differ in {differing[0][0]}")
        judgement = judge_separately(self.before, self.after, name, self._matchups[name])
        code = self.parent.benchmarks[self.old_name].code
        same_code = bool(code) and code == self.patch.benchmarks[self.name].code
        return Judgement(verdict="unaffected") if same_code and judgement.verdict != "slower" else judgement

    def _costs(self, name: str) -> Iterator[Found]:
        sides, which = ((self.before, self._matchups[name].rival), (self.after, name)), self._which(name)
        before, after = (peaks.peak_of(*side) for side in sides)
        for fields in peaks.growth(before, after, self.parent.header.memory_margin):
            yield self._finding("more_memory", **fields, **which)
        yield from values.compare(
            self.name, which["implementation"], *(values.values_by_metric(*side) for side in sides)
        )

    def _finding(self, reason: BenchmarkReason, **fields: Any) -> BenchmarkFinding:
        renamed_from = None if self.old_name == self.name else self.old_name
        return BenchmarkFinding(
            id=self.name, reason=reason, decision=REASONS[reason].ruling, renamed_from=renamed_from, **fields
        )


def _remedy(case: CaseRecord, pairs: int, spent_s: float) -> str:
    if not pairs or any(closing.stopped == "out_of_looks" for closing in case.all(events.Benchmark)):
        return "its time varies too much: try --maremark-protocol=thorough, or a wider --maremark-margin"
    budget = math.ceil(spent_s / pairs * max(2 * pairs, PAIR_CHECKPOINTS[2]))
    return f"the budget ended after {pairs} process pairs: try --maremark-budget={budget}"


def _reason(case: CaseRecord) -> str:
    result = case.one(events.Benchmark)
    return result.reason if result else ""


def missing_lines(side: RecordedSide) -> Iterator[str]:
    planned = {
        *side.benchmarks,
        *(events.old_version_id(one.id) for one in side.benchmarks.values() if one.old_version),
    }
    for name in sorted((planned - side.unaffected) | side.record.cases.keys()):
        case = side.record.cases.get(name)
        results = case.all(events.Benchmark) if case else []
        if case is None or len(results) != 1:
            yield f"the closing line of {name} is {'doubled' if results else 'missing'}"
            continue
        if name not in planned and not (side.name == "parent" and side.header.pairing):
            yield f"{name} has lines, but is not in the run's plan"
        batches = [line for line in case.all(events.Observation) if line.block_id is not None]
        if len({(b.implementation, b.repetition_id, b.dataset_id, b.block_id) for b in batches}) < len(batches):
            yield f"an observation of {name} is doubled"
