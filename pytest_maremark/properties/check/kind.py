"""Properties, as a kind of check.

`runner/comparison/kind.py` says what each method is for. The *pool* holds the project's literals, from which Hypothesis
draws on both trees (`pool.py`).
"""

from collections.abc import Iterator

from pytest_maremark import system
from pytest_maremark.record.decision import Decision, Finding, PropertyFinding
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.kind import Kind
from pytest_maremark.runner.comparison.trees import Side, Trees

from . import table
from .examples import find_examples
from .fixes import try_new_properties_on_the_parent
from .pool import write_pool
from .predicates import ask_old_predicates
from .review import review_specs
from .seeds import run_properties, trace_other_seeds

_SHARE_OF_THE_TIME_TO_EXPLAIN = 0.5
"""The search for the smallest failing inputs gets this share of the time that is allowed for explanations."""


class Properties(Kind):
    """Runs each property on the same seeds in both trees, and judges how the results differ."""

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
            deadline = system.seconds() + seconds * _SHARE_OF_THE_TIME_TO_EXPLAIN
            find_examples(comparison, deadline)

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        for side in (parent, patch):
            for gap in table.missing_lines(side):
                yield f"{side.record.source}: {gap}"

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        decision.properties = list(table.judge_properties(parent, patch))
        decision.spec_edits = table.spec_edits(decision.properties, patch)

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        if not isinstance(finding, PropertyFinding):
            return False
        ran_on_both_sides = _has_every_seed(parent, finding.id) and _has_every_seed(patch, finding.id)
        return ran_on_both_sides or finding.id in patch.unaffected


def _has_every_seed(side: RecordedSide, property_id: str) -> bool:
    run = side.properties.get(property_id)
    return run is not None and len(run.results) + len(run.skips) == len(run.seeds)
