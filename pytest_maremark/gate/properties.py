"""The stage that runs each property on both trees, and the parent's version of a changed one on the patch."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Sequence

from msgspec import structs

from ..analysis.gate.properties import changed_draws, seeds_drawn_differently
from ..analysis.gate.sides import RecordedSide, renames
from ..properties.items import Seeded
from ..record import documents, events
from ..record.contents import Record
from ..record.events import Event, PlannedProperty
from ..spec.layout import code_sources
from ..trees import git
from ..trees.checkouts import Checkout
from ..workers.launcher import StartFailed
from ..workers.messages import RunItem
from .trees import Side, Trees

RunSeeds = Callable[[Checkout, Sequence[Seeded], Callable[[Event], None]], None]


def run_properties(trees: Trees, parent: Side, patch: Side) -> None:
    if not (parent.plan.properties or patch.plan.properties):
        return
    progress = trees.request.progress
    progress.stage("running properties")
    run = _with_one_pool(trees, patch)
    sides = [(side, _seeds(trees, side.plan.properties)) for side in (parent, patch)]
    for side, seeds in sides:

        def emit(event: Event, side: Side = side) -> None:
            side.emit(event)
            done = sum(one.recording.record.counts[kind] for one, _ in sides for kind in ("property", "skip"))
            progress.advance(done, sum(len(seeds) for _, seeds in sides))

        run(side.checkout, seeds, emit)
    _draw_again(trees, parent, patch, run)
    _run_old_specs(trees, parent, patch, run)


def _seeds(trees: Trees, planned: Iterable[PlannedProperty]) -> list[Seeded]:
    return [Seeded(one.id, seed) for one in planned for seed in one.seeds or trees.settings.seeds]


def _with_one_pool(trees: Trees, patch: Side) -> RunSeeds:
    """Read the literals of both trees once. Those of an uncommitted patch are kept, for the reproduce command."""
    from ..properties import constants  # Hypothesis

    repository, here = trees.request.source.repository, trees.request.invocation.folder
    committed = git.entries(repository, trees.patch.tree.revision)
    edited = any(path.endswith(".py") for path, _ in committed.items() ^ trees.patch.entries.items())
    named: tuple[str, ...] = (trees.parent.tree.revision[:12], trees.patch.tree.revision[:12])
    sources = code_sources(repository, patch.collected.spec_rules, [named[0], None if edited else named[1]])
    file = (trees.request.out.absolute() if edited else trees.launcher.folder) / "constants.json"
    documents.write_text(file, constants.as_text(constants.literals_in(sources)), mode="x")
    if edited:
        named = (str(file.relative_to(here) if file.is_relative_to(here) else file),)
    settings = dataclasses.replace(trees.settings, constants=named)

    def run(checkout: Checkout, seeds: Sequence[Seeded], emit: Callable[[Event], None]) -> None:
        assignment = structs.replace(trees.assignment(checkout), settings=settings, pool_file=str(file))
        trees.run(assignment, [RunItem(id=one.item_id, seeded=one) for one in seeds], emit, parallel=True)

    return run


def _draw_again(trees: Trees, parent: Side, patch: Side, run: RunSeeds) -> None:
    """Where the sides drew differently, ask whether the parent repeats its own draws."""
    before, after = RecordedSide("parent", parent.recording.record), RecordedSide("patch", patch.recording.record)
    old_names, seeds = renames(parent.plan.properties, patch.plan.properties), []
    for name, new in after.properties.items():
        old = before.properties.get(old_names.get(name, name))
        if old and not new.failures and old.plan.hashes == new.plan.hashes and changed_draws(old, new):
            differing = {trees.settings.seeds[0], *seeds_drawn_differently(old, new)[:3]}
            seeds += [Seeded(old.plan.id, seed) for seed in sorted(differing)]
    again = Record()
    run(parent.checkout, seeds, again.emit)
    values = {(line.property_id, line.seed): line.values for line in again.lines.all(events.Drawn)}
    for line in again.lines.all(events.Property):
        name, seed = line.property_id, line.seed
        own = values.get((name, seed), {})
        parent.emit(events.Drawn(property_id=name, seed=seed, inputs=line.inputs, values=own, again=True))


def _run_old_specs(trees: Trees, parent: Side, patch: Side, run: RunSeeds) -> None:
    """Tell the reviewer whether the oracles that the patch changed or removed still hold."""
    old_names = renames(parent.plan.properties, patch.plan.properties)
    now = {(old_names.get(one.id, one.id), one.hashes) for one in patch.plan.properties}
    if not (stale := [one for one in parent.plan.properties if (one.id, one.hashes) not in now]):
        return
    trees.request.progress.stage("running the parent's version of changed properties on the patch")
    seeds, record = _seeds(trees, stale), Record()
    with contextlib.suppress(StartFailed):
        run(trees.mixture(patch, parent, [one.id for one in stale]), seeds, record.emit)
    for one in stale:
        lines = [line for line in record.lines.all(events.Property) if line.property_id == one.id]
        messages = [line.failure.message.partition("\n")[0] for line in lines if line.failure]
        detail = next(iter(messages), "") if lines else "it was not collected, or was skipped"
        passed = len(lines) - len(messages)
        patch.emit(events.OldSpec(property_id=one.id, passed=passed, failed=len(messages), detail=detail))
