"""What the two records say about one benchmark.

A *matchup* holds one implementation's times with those of its *rival*, which is the same implementation on the parent
(see `measuring/statistics/comparisons.py`). Where the patch changed a benchmark's spec, a `Declared` line says what the
parent's own version validated.
"""

import functools
from dataclasses import dataclass
from typing import Any

from pytest_maremark.measuring.statistics.comparisons import Matchup, matchups, rules_between_trees
from pytest_maremark.record import events
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import BenchmarkFinding, BenchmarkReason, CostFinding
from pytest_maremark.record.events import Run
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.record.sides import RecordedSide

AnyFinding = BenchmarkFinding | CostFinding
OUT_OF_TIME = "it was not settled within --maremark-deadline"
UNNAMED = ""
"""This stands in for the names where the parent has a benchmark, but its record names no valid implementation of it.

That happens if its test failed early, for example. An empty set would make the benchmark pass for a new one.
"""


@dataclass
class ComparedBenchmark:
    """One version of one benchmark, with its lines on both sides."""

    name: str
    old_name: str
    """The parent knows the benchmark by this name. It differs from `name` if the patch renamed or moved the test."""
    parent: RecordedSide
    patch: RecordedSide
    before: CaseRecord
    """These are its lines in the parent's record."""
    after: CaseRecord
    """These are its lines in the patch's record."""
    run: Run
    """This is the header of the patch's run that planned it. A record has one run for each shard."""
    paired: bool
    """The gate timed both sides together. Otherwise the records come from separate runs."""

    @functools.cached_property
    def matchups(self) -> dict[str, Matchup]:
        """For each implementation of the patch, its times and those of its counterpart on the parent."""
        parent_version = self.parent.benchmarks.get(self.old_name)
        rules = rules_between_trees(self.parent.header, self.run, parent_version, self.patch.unaffected)
        return matchups([self.before, self.after], rules, fresh_only=self.paired)

    @property
    def ran_out_of_time(self) -> bool:
        """Whether the deadline stopped its timing before it was settled."""
        return self.after.stopped == "out_of_time"

    def is_rewritten(self) -> bool:
        """Returns whether the benchmark is new, or its spec differs from the parent's."""
        parent_version = self.parent.benchmarks.get(self.old_name)
        return parent_version is None or parent_version.hashes != self.patch.benchmarks[self.name].hashes

    def validated_by_parent(self) -> set[str]:
        """Returns the implementations that the parent's own suite validates, which may be just `UNNAMED`."""
        if self.old_name not in self.parent.benchmarks:
            return set()
        declared = self.before.one(events.Declared)
        if declared:
            return set(declared.implementations)
        if self.before.status == "skipped":
            # Under a new name, it is the patch's version that was skipped on the parent's code.
            is_renamed = self.old_name != self.name
            return {UNNAMED} if is_renamed else set()
        validated = set(self.before.description.implementations) - excused_in(self.before)
        return validated or {UNNAMED}

    def label_of(self, implementation: str) -> str | None:
        """Returns the name under which findings list an implementation, or None if the benchmark has no other."""
        return implementation if len(self.after.description.implementations) > 1 else None

    def finding(self, reason: BenchmarkReason, **fields: Any) -> BenchmarkFinding:
        """Returns a finding about this benchmark, with the decision that the table of reasons gives it."""
        renamed_from = None if self.old_name == self.name else self.old_name
        return BenchmarkFinding(
            id=self.name, reason=reason, decision=REASONS[reason].ruling, renamed_from=renamed_from, **fields
        )

    def finding_about(self, implementation: str, reason: BenchmarkReason, **fields: Any) -> BenchmarkFinding:
        """Returns a finding about one of its implementations."""
        return self.finding(reason, implementation=self.label_of(implementation), **fields)


def excused_in(case: CaseRecord) -> set[str]:
    """Returns the implementations that are declared to be unsupported, or expected to differ, on some dataset."""
    return case.declared("unsupported") | case.declared("expected_difference")
