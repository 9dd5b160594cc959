"""The stage that prepares the review of edited and removed properties.

It records what was edited, and how the parent's version of each such property fares on the patch's code.

These runs are confined. A seed that needs what confinement refuses, such as the network, is recorded as a skip with
`DID_NOT_COUNT` in its reason. That is here called a *refusal*.

The line that says how the old version fares is an `OldSpec`. A property counts as edited if its spec differs, or one of
its *helpers*: the checking functions and data files that it uses outside the spec.
"""

import contextlib

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import PlannedProperty
from pytest_maremark.record.sides import PropertyRun
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.launcher import StartFailed

from .differences import changed_draws, changed_helpers
from .edits import Versions, record_edits
from .seeds import draw_again


def review_specs(comparison: Comparison) -> None:
    """Records an `OldSpec` for each of the parent's properties that the patch has edited or removed."""
    trees = comparison.trees
    parent = comparison.parent
    patch = comparison.patch
    new_versions = {patch.old_names.get(planned.id, planned.id): planned for planned in patch.plan.properties}
    old_versions = []
    for planned in parent.plan.properties:
        if planned.id not in new_versions or _is_edited(planned, new_versions[planned.id]):
            old_versions.append(planned)
    if not old_versions:
        return

    trees.request.progress.stage("running the parent's version of changed properties on the patch")
    edited = [Versions(old, new_versions[old.id]) for old in old_versions if old.id in new_versions]
    only_stricter = record_edits(parent, patch, edited)
    record = _run_on_the_patchs_code(comparison, old_versions)
    runs = _runs_in(record, old_versions)
    # Where the inputs differ, the parent runs again, so that `changed_draws` can leave out what varies by itself.
    draw_again(trees, parent, runs)

    refusals = {line.property_id: line.reason for line in record.lines.all(events.Skip) if DID_NOT_COUNT in line.reason}
    parent_runs = parent.so_far().properties
    for property_id, run in runs.items():
        # The seeds that were refused something may be those that fail, so the passes of the others do not count.
        if property_id in refusals and not run.failures:
            run.results.clear()
        old_spec = events.OldSpec(
            property_id=property_id,
            passed=len(run.results) - len(run.failures),
            failed=len(run.failures),
            detail=_why_it_does_not_pass(run, refusals.get(property_id)),
            strengthened=property_id in only_stricter,
            other_inputs=changed_draws(parent_runs[property_id], run),
        )
        patch.emit(old_spec)


def _is_edited(old: PlannedProperty, new: PlannedProperty) -> bool:
    return old.hashes != new.hashes or bool(changed_helpers(old, new))


def _run_on_the_patchs_code(comparison: Comparison, old_versions: list[PlannedProperty]) -> Record:
    """Runs every seed of these properties in an overlay. The record is empty if pytest cannot start there."""
    trees = comparison.trees
    with contextlib.suppress(StartFailed):
        overlay = trees.overlay(comparison.patch, comparison.parent, [planned.id for planned in old_versions])
        items = []
        for planned in old_versions:
            items += trees.seeds_of(planned)
        return trees.run(overlay, items, parallel=True)
    return Record()


def _runs_in(record: Record, properties: list[PlannedProperty]) -> dict[str, PropertyRun]:
    runs = {planned.id: PropertyRun(planned) for planned in properties}
    for result in record.lines.all(events.Property):
        runs[result.property_id].results.append(result)
    for drawn in record.lines.all(events.Drawn):
        runs[drawn.property_id].drawn.append(drawn)
    return runs


def _why_it_does_not_pass(run: PropertyRun, refusal: str | None) -> str:
    """Returns why the run has no results, or the first line of its first failure. It is empty if all seeds pass."""
    if not run.results:
        return refusal or "it was not collected, or was skipped"
    for line in run.failures:
        if line.failure:
            return line.failure.message.partition("\n")[0]
    return ""
