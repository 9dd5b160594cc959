"""The table that judges each benchmark: every implementation against itself on the parent."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...record import events
from ...record.contents import CaseRecord
from ...record.decision import BenchmarkFinding, Ruling
from ...record.environment import differences
from ...record.events import TIMED_STATUSES, Observation, PlannedBenchmark, Run
from ...record.protocol import SUITE_ERROR_RATE
from ..samples import median_us
from ..verdicts import Judgement, judge
from .sides import Side

GROSS_BETWEEN_RUNS = 1.5
MEMORY_FLOOR_BYTES = 1024
"""Growth below this is the interpreter's own bookkeeping."""

_RULINGS: dict[str, Ruling | None] = {"slower": "reject", "inconclusive": None, "unpaired": None}


def margin_for(parent: Run, planned: PlannedBenchmark | None) -> float:
    """The parent's margin: a patch cannot widen its own."""
    if planned is not None and planned.margin is not None:
        return planned.margin
    return parent.margin


def error_rate_for(patch: Run, implementations: int) -> float:
    return SUITE_ERROR_RATE / max(1, patch.suite_benchmarks) / max(1, implementations)


def judge_benchmarks(parent: Side, patch: Side) -> Iterator[BenchmarkFinding]:
    paired = {run.pairing for run in parent.runs if run.pairing}
    runs = {planned.id: run for run in patch.runs for planned in run.plan.benchmarks}
    for name in sorted(parent.benchmarks.keys() | patch.benchmarks.keys()):
        run = runs.get(name, patch.header)
        before, after = (side.record.cases.get(name, CaseRecord(name)) for side in (parent, patch))
        yield from _Benchmark(name, parent, patch, before, after, run, run.pairing in paired).findings()


@dataclass
class _Benchmark:
    name: str
    parent: Side
    patch: Side
    before: CaseRecord
    after: CaseRecord
    run: Run
    paired: bool

    def findings(self) -> Iterator[BenchmarkFinding]:
        status, names = self.after.status, self.after.description.implementations
        if status is None:
            yield self._finding("benchmark_removed", "spec_review")
        elif status == "skipped":
            ran = bool(self._parents_own())
            reason, ruling = ("benchmark_skipped", "spec_review") if ran else ("not_run", None)
            yield self._finding(reason, ruling, detail=_reason(self.after))  # type: ignore[arg-type]
        elif status == "timeout" and self.before.status in TIMED_STATUSES:
            yield self._finding("slower", "reject", verdict="slower", detail="timed out on the patch alone")
        elif status not in TIMED_STATUSES or not names:
            detail = _reason(self.after)
            if detail and detail == _reason(self.before):
                detail = f"on the parent too: {detail}"
            yield self._finding("invalid", "reject", verdict="invalid", detail=detail)
        else:
            if status == "over_limit":
                yield self._finding("over_max_ratio", "reject", detail=_reason(self.after))
            found = list(self._implementations(names))
            yield from found
            declared = self.before.one(events.Declared)
            if declared and declared.fails_on_patch and all(one.decision != "spec_review" for one in found):
                detail = f"its old version fails on the patch's code: {declared.fails_on_patch}"
                yield self._finding("spec_changed", "spec_review", detail=detail)

    def _implementations(self, names: list[str]) -> Iterator[BenchmarkFinding]:
        times = self.before.times(), self.after.times()
        for name in names:
            yield self._implementation(name, *(side.get(name, []) for side in times))
            yield from self._memory(name)
        if len(names) > 1 or len(self._parents_own()) > 1:
            for name in sorted(self._parents_own() - set(names)):
                yield self._finding("benchmark_removed", "spec_review", implementation=name)

    def _parents_own(self) -> set[str]:
        """The implementations that the parent's own suite validates."""
        if self.name not in self.parent.benchmarks:
            return set()
        if declared := self.before.one(events.Declared):
            return set(declared.implementations)
        if self.before.status == "skipped":
            return set()
        excused = self.before.declared("unsupported") | self.before.declared("expected_difference")
        return set(self.before.description.implementations) - excused or {""}

    def _implementation(self, name: str, before: list[Observation], after: list[Observation]) -> BenchmarkFinding:
        names = self.after.description.implementations
        which = {"implementation": name if len(names) > 1 else None}
        own = self._parents_own()
        existed = name in own or own == {""} or len(own) == len(names) == 1
        if len(names) == 1 and not before and len(old := self.before.times()) == 1:
            (before,) = old.values()  # a lone function that was renamed
        if name in self.after.wrong:
            failure = min(
                line.reason for line in self.after.all(events.ValidationFailure) if line.implementation == name
            )
            return self._finding("invalid", "reject", verdict="invalid", detail=failure, **which)
        if name in self.after.declared("unsupported") | self.after.declared("expected_difference"):
            if existed:
                return self._finding("newly_unsupported", "spec_review", **which)
            if not after:
                return self._finding("not_run", None, detail="unsupported, or expected to differ", **which)
        if not before and not existed and after:
            return self._finding("new_benchmark", "accept", patch_us=median_us(after), **which)
        if obstacle := self._obstacle(before, after):
            return self._finding("not_compared", "spec_review", detail=obstacle, **which)
        margin = margin_for(self.parent.header, self.parent.benchmarks.get(self.name))
        if self.paired:
            judgement = judge(
                (line for line in before if line.repetition_id),
                (line for line in after if line.repetition_id),
                margin=margin,
                error_rate=error_rate_for(self.run, len(names)),
                outliers=self.parent.header.outliers,
            )
        else:
            judgement = self._separate_runs(before, after, margin)
        return self._finding(
            judgement.verdict,
            _RULINGS.get(judgement.verdict, "accept"),
            verdict=judgement.verdict,
            ratio=judgement.ratio,
            low=judgement.low,
            high=judgement.high,
            margin=margin,
            pairs=judgement.samples,
            parent_us=median_us(before),
            patch_us=median_us(after),
            detail=judgement.needs or ("in total time: rare calls count" if judgement.basis == "total" else ""),
            **which,
        )

    def _obstacle(self, before: list[Observation], after: list[Observation]) -> str:
        if not before:
            return f"no time on the parent: {_reason(self.before) or 'it is not valid there'}"
        if not after:
            return "no time on the patch"
        old, new = self.before.description, self.after.description
        if (old.setup, old.time_setup) != (new.setup, new.time_setup):
            return "its setup policy differs, so these are different experiments"
        return ""

    def _separate_runs(self, before: list[Observation], after: list[Observation], margin: float) -> Judgement:
        """Without pairs, only a gross slowdown can be told from noise."""
        old, new = self.parent.benchmarks.get(self.name), self.patch.benchmarks[self.name]
        yardsticks = self.before.one(events.Yardstick), self.after.one(events.Yardstick)
        if old is None or (old.spec_hash, old.fixture_hash) != (new.spec_hash, new.fixture_hash):
            return Judgement(verdict="unpaired", needs="the benchmark itself changed")
        if differing := differences(self.parent.header.environment, self.run.environment):
            return Judgement(verdict="unpaired", needs=f"the environments differ in {differing[0][0]}")
        ratio = median_us(after) / median_us(before)
        if yardsticks[0] and yardsticks[1]:
            scaled = ratio * yardsticks[0].elapsed_us / yardsticks[1].elapsed_us
            if min(ratio, scaled) > max(GROSS_BETWEEN_RUNS, 1 + margin):
                return Judgement(verdict="slower", ratio=ratio, needs="a gross change between separate runs")
        return Judgement(verdict="unpaired", needs="separate runs; --maremark-against times both together")

    def _memory(self, name: str) -> Iterator[BenchmarkFinding]:
        before, after = (
            max(
                (line.peak_bytes for line in side.all(events.Memory) if line.implementation == name),
                default=None,
            )
            for side in (self.before, self.after)
        )
        margin = self.parent.header.memory_margin
        if before is None or after is None or not self.paired:
            return
        if after > before * (1 + margin) + MEMORY_FLOOR_BYTES:
            yield self._finding(
                "more_memory",
                "reject",
                implementation=name if len(self.after.description.implementations) > 1 else None,
                ratio=after / max(before, 1),
                margin=margin,
                detail=f"peak allocation grew from {before:,} to {after:,} bytes",
            )

    def _finding(self, reason: str, ruling: Ruling | None, **fields: Any) -> BenchmarkFinding:
        return BenchmarkFinding(id=self.name, reason=reason, decision=ruling, **fields)


def _reason(case: CaseRecord) -> str:
    result = case.one(events.Benchmark)
    return result.reason if result else ""
