"""The second stage: collect both trees, plan this shard's part, and begin the records."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from ..analysis.gate.sides import renames
from ..errors import TreeFailed
from ..properties.items import rerun_of
from ..record import events
from ..record.events import Plan, Shard
from ..record.recording import Recording
from ..record.text import digest
from ..spec.layout import Layout
from ..workers.controller import WorkerController
from ..workers.launcher import StartFailed
from ..workers.messages import Collected
from .constants import write_pool
from .dependencies import note_what_stays
from .trees import Side, Trees, configuration_of

_NO_CHANGE = "the working tree equals its parent. To judge the last commit, use --maremark-against=HEAD~1"


@contextlib.contextmanager
def collect(trees: Trees, *recordings: Recording) -> Iterator[tuple[Side, Side, WorkerController | None]]:
    """Also gives the worker that collected the patch, which can go on to the first pass."""
    trees.request.progress.stage("collecting")
    with contextlib.ExitStack() as workers:
        before, after, collector = _survey(trees, workers)
        yield *_begin(trees, before, after, recordings), collector


def _begin(trees: Trees, before: Collected, after: Collected, recordings: Sequence[Recording]) -> tuple[Side, Side]:
    laid = trees.assignment(trees.parent).pins.laid | trees.assignment(trees.patch).pins.laid
    trees.launcher.preload += [
        one for one in before.preload if one in after.preload and one.partition(".")[0] not in laid
    ]
    changed_spec, old = _changed_spec(trees, before, after), {one.id: one for one in before.plan.benchmarks}
    if set(trees.parent.differing(trees.patch)) - set(changed_spec):
        for one in after.plan.benchmarks:
            one.old_version = one.id in old and old[one.id].hashes != one.hashes
    plans = _shard(before.plan, after.plan, Shard(*trees.settings.shard), trees.request.only)
    parent = Side(trees.parent, before, plans[0], changed_spec, recordings[0])
    patch = Side(trees.patch, after, plans[1], changed_spec, recordings[1])
    pairing, contract = secrets.token_hex(8), trees.request.scorer.contract
    for side in (parent, patch):
        side.recording.begin(
            trees.settings,
            hash_seed=trees.settings.hash_seed,
            selection=trees.request.invocation.selection,
            rerun=rerun_of(trees.request.invocation),
            settings=side.collected.settings,
            pytest_settings=side.collected.pytest_settings,
            contract_hash=contract.hash if contract else None,
            side=side.checkout.side,
            pairing=pairing,
            suite_hash=digest([before.plan.hash, after.plan.hash]),
            suite_benchmarks=sum(1 + one.old_version for one in side.collected.plan.benchmarks),
            environment=side.collected.environment,
            tree=side.checkout.tree,
            plan=side.plan,
        )
        for error in side.collected.errors:
            side.emit(error)
    if trees.parent.tree.content == trees.patch.tree.content and not (
        trees.dependencies.bumps or trees.request.spec_from
    ):
        patch.emit(events.Note(text=_NO_CHANGE))
    if not after.errors:
        for text in after.notes:
            patch.emit(events.Note(text=text))
    note_what_stays(trees, patch)
    if parent.plan.properties or patch.plan.properties:
        files = (Path(file) for file in after.imported.values())
        imported = {
            file.relative_to(trees.patch.folder).as_posix() for file in files if file.is_relative_to(trees.patch.folder)
        }
        write_pool(trees.pool, [trees.parent, trees.patch], after.spec_rules, imported)
    return parent, patch


def _survey(trees: Trees, stack: contextlib.ExitStack) -> tuple[Collected, Collected, WorkerController | None]:
    """A tree in which pytest does not start has a module that does not collect, if it starts in the other."""
    assignments = [trees.assignment(trees.parent), trees.tracing_assignment]
    try:
        old, new = stack.enter_context(trees.launcher.group(assignments))
        return old.collected, new.collected, new
    except StartFailed as error:
        failure = error
    try:
        (worker,) = stack.enter_context(trees.launcher.group([assignments[1 - failure.index]]))
    except StartFailed as error:
        raise TreeFailed(f"on both trees, {error}", "parent", "patch") from None
    sound, problem = worker.collected, events.CollectionError(module=events.WHOLE_TREE[0], message=failure.cause)
    broken = structs.replace(sound, errors=[problem], plan=Plan())
    # Nothing was removed from a patch that does not start.
    return (structs.replace(sound, plan=Plan()), broken, None) if failure.index else (broken, sound, worker)


def _changed_spec(trees: Trees, before: Collected, after: Collected) -> list[str]:
    modules = {*before.modules, *after.modules}
    layout = Layout([*(trees.parent.entries | trees.patch.entries)], before.spec_rules, collected=modules)
    # A file of benchmarks that was named on the command line is spec, whatever `python_files` says.
    named = {path for path in modules if "bench" in path.rpartition("/")[2]}
    for checkout in (trees.parent, trees.patch):
        if (file := configuration_of(checkout, trees.request.invocation)) and file.is_relative_to(checkout.folder):
            named.add(file.relative_to(checkout.folder).as_posix())
    return [path for path in trees.parent.differing(trees.patch) if layout.is_spec(path) or path in named]


def _shard(parent: Plan, patch: Plan, shard: Shard, only: Sequence[str] | None) -> list[Plan]:
    """Both sides of a check, under either of its names, go to one shard. So do the ordinary tests of one module."""
    old_names = renames(parent.properties, patch.properties)
    moved = renames(parent.benchmarks, patch.benchmarks)
    benchmarks = {one.id: (0, moved.get(one.id, one.id)) for plan in (parent, patch) for one in plan.benchmarks}
    properties = {one.id: (1, old_names.get(one.id, one.id)) for plan in (parent, patch) for one in plan.properties}
    modules = {name: (2, name.partition("::")[0]) for plan in (parent, patch) for name in plan.tests}
    mine = shard.part_of(benchmarks | properties | modules)
    mine = mine if only is None else mine.intersection(only)
    return [
        Plan(
            properties=[one for one in plan.properties if one.id in mine],
            benchmarks=[one for one in plan.benchmarks if one.id in mine],
            tests=[name for name in plan.tests if name in mine],
        )
        for plan in (parent, patch)
    ]
