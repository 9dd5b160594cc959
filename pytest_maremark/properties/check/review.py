"""The stage that prepares a review of changed properties: what changed, and how the old version fares on the patch."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import PlannedProperty
from pytest_maremark.record.sides import PropertyRun
from pytest_maremark.record.text import clip
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.crossing import (
    end_of_a_crossing,
    has_changed_spec_and_code,
    split_by_confinement,
)
from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.runner.workers.controller import WorkerLost
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.source.spec.closures import SpecIndex
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.spec.parts import Part, as_written, short_diff
from pytest_maremark.source.spec.strengthening import only_strengthens
from pytest_maremark.source.trees.files import list_files

from .seeds import draw_again
from .table import changed_draws, changed_helpers


def review_specs(comparison: Comparison) -> None:
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    old_names = patch.old_names
    now = {old_names.get(one.id, one.id): one for one in patch.plan.properties}
    stale = [one for one in parent.plan.properties if one.id not in now or _differs(one, now[one.id])]
    if not stale:
        return
    trees.request.progress.stage("running the parent's version of changed properties on the patch")
    stricter = _describe_edits(parent, patch, [(one, now[one.id]) for one in stale if one.id in now])
    record = Record()
    with contextlib.suppress(StartFailed):
        overlay = trees.overlay(patch, parent, [planned.id for planned in stale])
        record = trees.run(overlay, [item for planned in stale for item in trees.seeds_of(planned)], parallel=True)
    runs = {one.id: PropertyRun(one) for one in stale}
    for line in record.lines.all(events.Property):
        runs[line.property_id].results.append(line)
    for drawn in record.lines.all(events.Drawn):
        runs[drawn.property_id].drawn.append(drawn)
    draw_again(trees, parent, runs)
    refused = {line.property_id: line.reason for line in record.lines.all(events.Skip) if DID_NOT_COUNT in line.reason}
    on_parent = parent.so_far().properties
    for name, run in runs.items():
        if name in refused and not run.failures:  # the seeds that are missing may be those that fail
            run.results.clear()
        messages = [line.failure.message.partition("\n")[0] for line in run.failures if line.failure]
        line_of_old = events.OldSpec(
            property_id=name,
            passed=len(run.results) - len(run.failures),
            failed=len(run.failures),
            detail=next(iter(messages), "")
            if run.results
            else refused.get(name, "it was not collected, or was skipped"),
            strengthened=name in stricter,
            other_inputs=changed_draws(on_parent[name], run),
        )
        patch.emit(line_of_old)


def _differs(old: PlannedProperty, new: PlannedProperty) -> bool:
    return old.hashes != new.hashes or bool(changed_helpers(old, new))


class Spec:
    """One side's, read from its files."""

    def __init__(self, side: Side) -> None:
        self.folder, self.sources = side.checkout.folder, side.collected.spec_sources
        layout = Layout(list_files(self.folder), side.collected.spec_rules)
        self.index = SpecIndex(self.folder, layout, {one.path for one in self.sources.values()})

    def parts(self, name: str) -> dict[str, Part]:
        test, fixtures = self.index.closures(self.sources[name])
        return fixtures.parts() | test.parts()

    def predicates(self, name: str) -> set[str]:
        return {one for closure in self.index.closures(self.sources[name]) for one in closure.predicates}

    def lines(self, part: Part | None) -> dict[int, str]:
        return as_written(part, (self.folder / part.path).read_bytes() if part.path else b"") if part else {}

    def cases(self, name: str) -> int:
        return sum(other.partition("[")[0] == name.partition("[")[0] for other in self.sources)


def _describe_edits(parent: Side, patch: Side, pairs: list[tuple[PlannedProperty, PlannedProperty]]) -> set[str]:
    """Each edit is recorded once. Returns the properties that only became stricter."""
    before, after, stricter = Spec(parent), Spec(patch), set()
    affected: dict[tuple[str, str, str, int | None], list[str]] = defaultdict(list)
    for old, new in pairs:
        old_parts, new_parts = before.parts(old.id), after.parts(new.id)
        was, now = before.sources[old.id].effort, after.sources[new.id].effort
        gained_cases = after.cases(new.id) > before.cases(old.id)
        if now.covers(was) and only_strengthens(old_parts, new_parts, gained_cases=gained_cases):
            stricter.add(old.id)
        edits = list(_edits(before, after, old_parts, new_parts))
        if was != now and not any("settings" in diff for _, _, diff, _ in edits):
            edits.append(("Hypothesis's settings", "", f"-{was}\n+{now}", None))
        for edit in edits:
            affected[edit].append(new.id)
    for (label, path, diff, line), names in affected.items():
        patch.emit(
            events.SpecEdit(part=clip(label), path=clip(path), line=line, diff=clip(diff, 5000), properties=names)
        )
    return stricter


def _edits(
    before: Spec, after: Spec, old: dict[str, Part], new: dict[str, Part]
) -> Iterator[tuple[str, str, str, int | None]]:
    for label, part in (old | new).items():
        mine, theirs = old.get(label), new.get(label)
        # A name that came into use, or went out of it, shows in the diff of what uses it.
        is_implied = (
            not (mine and theirs) and part.kind != "effects" and part.kind != "data" and "fixture" not in part.text
        )
        if (mine and mine.text) != (theirs and theirs.text) and not is_implied:
            diff, line = short_diff(before.lines(mine), after.lines(theirs))
            yield label, part.path, diff, None if part.kind in ("import", "library") else line


def try_new_properties_on_the_parent(comparison: Comparison) -> None:
    """The property of a fix fails on the parent's code, which is worth saying."""
    trees, parent, patch = comparison.trees, comparison.parent, comparison.patch
    old, runs = {planned.hashes for planned in parent.plan.properties}, patch.so_far().properties
    new = {planned.id: planned for planned in patch.plan.properties if planned.hashes not in old}
    passing = [name for name in new if not runs[name].failures]
    if not (passing and has_changed_spec_and_code(trees, patch)):
        return
    trees.request.progress.stage("running new properties on the parent's code")
    trees = trees.until(end_of_a_crossing(trees))
    causes: dict[str, str] = {}
    with contextlib.suppress(CannotRun, WorkerLost):
        overlay = trees.overlay(parent, patch)
        for is_confined, names in split_by_confinement(trees, overlay, passing).items():
            seeds = [item for name in names for item in trees.seeds_of(new[name])]
            for line in trees.run(overlay, seeds, confined=is_confined).lines.all(events.Property):
                # A worker that is given up for lack of time looks like one that hangs.
                if line.failure and line.witness != "Timeout":
                    causes.setdefault(line.property_id, line.failure.message.partition("\n")[0])
    for name, cause in causes.items():
        parent.emit(events.FailsOnParent(check=name, cause=cause))
