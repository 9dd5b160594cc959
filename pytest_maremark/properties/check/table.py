"""The table that judges each property, as a pure function of the two records. The first row that matches decides.

A row gives a *reason* (`record/reasons.py`) and a *ruling*: `accept`, `reject`, or one of `spec_review` and
`propose_freeze`, which need a person's signature. A *witness* is the key that tells one failure from another. An
`OldSpec` says how a property fares on the patch in its old form (`review.py`), or with the old form of a *predicate*, a
function of the code whose result it asserts (`predicates.py`).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.record.decision import PropertyFinding, PropertyReason, Ruling
from pytest_maremark.record.events import Example, FailsOnParent, LostCoverage, OldSpec, PlannedProperty, SpecEdit
from pytest_maremark.record.sides import PropertyRun, RecordedSide, renames
from pytest_maremark.settings import SpecReview

from . import remarks
from .differences import changed_draws, changed_helpers, failed_seeds, lost_assertion, lost_subtests

_SIGNIFICANCE = 0.05
"""The patch fails on more seeds than the parent if the sign test gives a probability below this."""

_ABSENT = PropertyRun(PlannedProperty(id="", spec_hash="", fixture_hash=""))
"""This stands for the run of a property on a side that lacks it."""


class _Row(NamedTuple):
    reason: PropertyReason
    ruling: Ruling | None


def judge_properties(parent: RecordedSide, patch: RecordedSide) -> Iterator[PropertyFinding]:
    """Yields a finding for each property of either side. One that was renamed is listed under its new id."""
    old_ids = renames(parent.checks, patch.checks)
    old_specs = {line.property_id: line for line in patch.record.lines.all(OldSpec)}
    examples = {line.property_id: line for line in patch.record.lines.all(Example)}
    causes_on_the_parent = {line.check: line.cause for line in parent.record.lines.all(FailsOnParent)}
    lost_functions = {line.property_id: line.functions for line in patch.record.lines.all(LostCoverage)}
    policy = parent.header.spec_review
    shares_a_hash_seed = parent.header.hash_seed is not None and parent.header.hash_seed == patch.header.hash_seed

    not_renamed = parent.properties.keys() - old_ids.values()
    for property_id in sorted(not_renamed | patch.properties.keys()):
        old_id = old_ids.get(property_id, property_id)
        before = parent.properties.get(old_id, _ABSENT)
        after = patch.properties.get(property_id, _ABSENT)
        old_spec = old_specs.get(old_id)
        if property_id in patch.unaffected:
            row = _Row("unaffected", "accept")
        else:
            row = _row_for(before, after, old_spec, policy)

        # A pass on other inputs proves nothing. Without one hash seed, though, the inputs are free to differ.
        other_inputs = ""
        if row.ruling == "accept" and shares_a_hash_seed:
            other_inputs = old_spec.other_inputs if old_spec else changed_draws(before, after)
        if other_inputs:
            row = _Row("inputs_changed", "spec_review")

        finding = PropertyFinding(
            id=property_id,
            reason=row.reason,
            decision=row.ruling,
            parent=_counts(before),
            patch=_counts(after),
            renamed_from=old_ids.get(property_id),
        )
        remarks.explain(finding, before, after, old_spec, other_inputs)
        if property_id in examples:
            remarks.add_example(finding, examples[property_id])
        if property_id in causes_on_the_parent and not after.failures:
            remarks.add_credit_for_a_fix(finding, causes_on_the_parent[property_id])
        if property_id in lost_functions and after.results and row.reason in ("both_pass", "property_removed"):
            remarks.add_lost_functions(finding, lost_functions[property_id])
        yield finding


def _row_for(parent: PropertyRun, patch: PropertyRun, old_spec: OldSpec | None, policy: SpecReview) -> _Row:
    """Returns the first row that matches. `old_spec` says how the parent's version fares on the patch's code."""
    if not parent.results:
        if not patch.results:
            return _Row("not_run", None)
        if patch.failures:
            return _Row("new_property_failed", "reject")
        return _Row("new_property", "accept")
    if patch.failures:
        return _row_where_the_patch_fails(parent, patch)
    return _row_where_the_patch_does_not_fail(parent, patch, old_spec, policy)


def _row_where_the_patch_fails(parent: PropertyRun, patch: PropertyRun) -> _Row:
    parent_seeds = failed_seeds(parent)
    patch_seeds = failed_seeds(patch)
    if parent.plan.hashes != patch.plan.hashes:
        return _Row("spec_changed", "reject")
    if not parent_seeds:
        return _Row("regression", "reject")
    if patch.witnesses - parent.witnesses:
        return _Row("witness_mismatch", "reject")
    if len(parent_seeds) == len(parent.results) and len(patch_seeds) == len(patch.results):
        return _Row("stable_miss", "reject")
    if sign_test(len(patch_seeds - parent_seeds), len(parent_seeds - patch_seeds)) < _SIGNIFICANCE:
        return _Row("failure_rate_increased", "reject")
    return _Row("shared_variant", "propose_freeze")


def _row_where_the_patch_does_not_fail(
    parent: PropertyRun, patch: PropertyRun, old_spec: OldSpec | None, policy: SpecReview
) -> _Row:
    """Returns the row for a property without failures, which depends on whether it still checks all that it did."""
    lost_seeds = {line.seed for line in parent.results} - {line.seed for line in patch.results}
    if lost_seeds or lost_subtests(parent, patch) or lost_assertion(parent, patch):
        return _Row("property_removed", "spec_review")

    # The gate records a run with old predicates only if that run did not pass.
    needs_the_new_predicates = old_spec is not None and bool(old_spec.predicates)
    if needs_the_new_predicates and not parent.failures:
        return _Row("spec_changed", "spec_review")

    is_rewritten = parent.plan.hashes != patch.plan.hashes
    has_changed_helpers = bool(changed_helpers(parent.plan, patch.plan))
    old_version_holds = old_spec is not None and old_spec.passed >= len(parent.results) and not old_spec.failed
    only_asks_for_more = old_spec is not None and old_version_holds and old_spec.strengthened
    if (is_rewritten or has_changed_helpers) and not only_asks_for_more:
        # The old version runs with the patch's helpers, so it says nothing about a change to those.
        is_excused = policy == "old_spec_fails" and old_version_holds and not has_changed_helpers
        return _Row("spec_changed", "accept" if is_excused else "spec_review")

    if parent.failures:
        return _Row("parent_fail_cleared", "accept")
    return _Row("both_pass", "accept")


def _counts(run: PropertyRun) -> dict[str, int]:
    failed = len(run.failures)
    return {"pass": len(run.results) - failed, "fail": failed}


def missing_lines(side: RecordedSide) -> Iterator[str]:
    """Yields a sentence for each way in which the lines of properties differ from what the side's plan promised."""
    for property_id in sorted(side.unplanned):
        yield f"{property_id} has lines, but is not in the run's plan"
    for property_id, run in sorted(side.properties.items()):
        recorded_seeds = [line.seed for line in run.results] + [line.seed for line in run.skips]
        # One `unaffected` line stands for all the lines of its property.
        expected_seeds = set() if property_id in side.unaffected else set(run.seeds)
        if sorted(recorded_seeds) == sorted(expected_seeds):
            continue
        lines_of_seed = Counter(recorded_seeds)
        for seed in sorted({*recorded_seeds, *run.seeds}):
            if seed not in run.seeds:
                yield f"{property_id} has a line for seed {seed}, which was not planned"
            elif lines_of_seed[seed] == 0:
                yield f"the line of {property_id} for seed {seed} is missing"
            elif lines_of_seed[seed] > 1:
                yield f"the line of {property_id} for seed {seed} is doubled"


def spec_edits(findings: list[PropertyFinding], patch: RecordedSide) -> list[SpecEdit]:
    """Returns each edit that is behind a `spec_changed`, once, with the properties that have that reason."""
    changed_properties = {finding.id for finding in findings if finding.reason == "spec_changed"}
    # Each shard records an edit with its own properties, so the lines of one edit are joined.
    edits: dict[tuple[str, str], SpecEdit] = {}
    properties_by_edit: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edit in patch.record.lines.all(SpecEdit):
        key = (edit.part, edit.diff)
        edits[key] = edit
        properties_by_edit[key] += changed_properties.intersection(edit.properties)

    joined_edits = []
    for key, properties in sorted(properties_by_edit.items()):
        if properties:
            joined_edits.append(structs.replace(edits[key], properties=sorted(properties)))
    return joined_edits
