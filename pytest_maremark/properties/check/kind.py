"""Properties, as a kind of check."""

from collections.abc import Iterator

from pytest_maremark import system
from pytest_maremark.record.decision import Decision, Finding, PropertyFinding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind
from pytest_maremark.runner.comparison.trees import Side, Trees

from . import table
from .examples import find_examples
from .pool import write_pool
from .predicates import ask_old_predicates
from .review import review_specs, try_new_properties_on_the_parent
from .seeds import run_properties, trace_other_seeds


class Properties(Kind):
    def prepare(self, trees: Trees, parent: Side, patch: Side) -> None:
        if parent.plan.properties or patch.plan.properties:
            write_pool(trees.pool, [trees.parent, trees.patch], patch.collected.spec_rules, patch.imported_files)

    def trace(self, comparison: Comparison) -> None:
        trace_other_seeds(comparison)

    def run(self, comparison: Comparison) -> None:
        run_properties(comparison)
        review_specs(comparison)
        ask_old_predicates(comparison)
        try_new_properties_on_the_parent(comparison)

    def explain(self, comparison: Comparison, seconds: float) -> None:
        if seconds:
            find_examples(comparison, system.seconds() + seconds / 2)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        return (f"{side.record.source}: {gap}" for side in (parent, patch) for gap in table.missing_lines(side))

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        decision.properties = list(table.judge_properties(parent, patch))
        decision.spec_edits = table.spec_edits(decision.properties, patch)

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        runs = [side.properties.get(finding.id) for side in (parent, patch)]
        is_whole = all(run and len(run.results) + len(run.skips) == len(run.seeds) for run in runs)
        return isinstance(finding, PropertyFinding) and (is_whole or finding.id in patch.unaffected)
