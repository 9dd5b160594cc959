"""The stage that learns what each tree has to run, and plans this shard's part.

Ordinary tests are listed by sessions (`listing.py`), of which the user's run is the first. Workers collect both trees
too, but only if there may be benchmarks or properties. Where both have been asked, the sessions' list of tests counts.

A *plan* lists a tree's checks, and a *shard* is the share of them that one CI job runs (`sharding.py`). The *tracing
pass* is the next stage, which learns the changes that each check reaches (`tracing_pass.py`).
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import events
from pytest_maremark.record.events import Plan
from pytest_maremark.record.recording import Recording
from pytest_maremark.record.sides import renames
from pytest_maremark.record.text import digest
from pytest_maremark.runner.items.replay import rerun_of
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import Assignment, Collected
from pytest_maremark.source.spec.layout import Layout, SpecRules, rules_of

from .commands import configuration_of
from .listing import list_tests
from .patch_tests import PatchTests
from .sharding import this_shards_plans
from .side import Side
from .trees import Trees
from .untested_pins import note_untested_pins

_NO_CHANGE = "the working tree equals its parent. To judge the last commit, use --maremark-against=HEAD~1"
_MAY_HIDE_A_CHECK = re.compile(
    rb"""(import|from) +hypothesis|["'](bench|benchmark|maremark_seed)["']|benchmark.only|codspeed"""
)
"""Matches source that may make a test a check in a way that its item does not show.

Such a test runs Hypothesis, or fetches a fixture by name, as it goes.
"""


class _Collections(NamedTuple):
    parent: Collected
    patch: Collected
    collector: WorkerController | None = None
    """The worker that collected the patch, if it still runs."""


@contextlib.contextmanager
def collect(
    trees: Trees, tests: PatchTests, recordings: Sequence[Recording]
) -> Iterator[tuple[Side, Side, WorkerController | None]]:
    """Yields the parent's side, the patch's side, and the worker that collected the patch, if there is one.

    That worker lives until the block ends, so it can go on to the tracing pass.
    """
    with contextlib.ExitStack() as workers:
        collections = _collect_both_trees(trees, tests, workers)
        parent, patch = _make_sides(trees, tests, collections.parent, collections.patch, recordings)
        yield parent, patch, collections.collector


def _collect_both_trees(trees: Trees, tests: PatchTests, workers: contextlib.ExitStack) -> _Collections:
    if not tests.users_journal:
        return _collect_in_workers(trees, workers)
    parents_listing, patchs_listing = list_tests(trees, tests, tests.users_journal)
    if not _may_have_checks(trees, tests):
        return _Collections(parents_listing, patchs_listing)
    collections = _collect_in_workers(trees, workers)
    _take_over_tests(collections.parent, parents_listing)
    _take_over_tests(collections.patch, patchs_listing)
    return collections


def _take_over_tests(by_worker: Collected, by_session: Collected) -> None:
    """Gives a worker's collection the session's tests, and the session's error for each module that has one."""
    by_worker.plan.tests = by_session.plan.tests
    failed_in_the_session = {error.module for error in by_session.errors}
    other_errors = [error for error in by_worker.errors if error.module not in failed_in_the_session]
    by_worker.errors = [*by_session.errors, *other_errors]


def _may_have_checks(trees: Trees, tests: PatchTests) -> bool:
    """Says whether either tree may have a benchmark or a property, or implements one of our hooks."""
    users_run = tests.users_journal
    assert users_run is not None
    if users_run.failed_start:
        return False
    for journal in (users_run, tests.on_parent):
        if journal and journal.listed and journal.listed.has_checks:
            return True
    if any(closed.hook_files for closed in users_run.closings):
        return True
    for tree in (trees.parent, trees.patch):
        # With no patterns and no settings, only a suite of asv adds rules of its own.
        if rules_of(tree.folder, tree.folder / tree.project, (), None) != SpecRules():
            return True
    files = [trees.patch.folder / path for path in trees.patch.entries]
    files += [trees.parent.folder / path for path in trees.parent.differing(trees.patch)]
    modules = (file for file in files if file.suffix == ".py" and file.is_file())
    return any(_MAY_HIDE_A_CHECK.search(module.read_bytes()) for module in modules)


def _collect_in_workers(trees: Trees, stack: contextlib.ExitStack) -> _Collections:
    """Has a worker collect each tree. The patch's worker is traced, and lives as long as `stack`."""
    trees.request.progress.stage("collecting")
    # A clearance says which effects a worker may have. With None, it is for running any of the tree's tests.
    for_parent = trees.assignment(trees.parent, trees.clearance([trees.parent], None))
    for_patch = trees.assignment(trees.patch, trees.clearance([trees.patch], None), traced=True)
    # A conftest.py may use a server or a port before any test. The trees must then not run at the same time.
    if not trees.launcher.runs.uses_shared_things(checks=()):
        collections = _collect_at_once(trees, for_parent, for_patch, stack)
        if collections is not None:
            return collections
    return _collect_in_turn(trees, for_parent, for_patch, stack)


def _collect_at_once(
    trees: Trees, for_parent: Assignment, for_patch: Assignment, stack: contextlib.ExitStack
) -> _Collections | None:
    """Starts both workers together. Returns None after any failure, since both may just have wanted one port."""
    trees.restore()
    with contextlib.suppress(StartFailed), contextlib.ExitStack() as attempt:
        parent, patch = attempt.enter_context(trees.launcher.group([for_parent, for_patch]))
        if not (parent.collected.errors or patch.collected.errors):
            stack.enter_context(attempt.pop_all())
            return _Collections(parent.collected, patch.collected, collector=patch)
    return None


def _collect_in_turn(
    trees: Trees, for_parent: Assignment, for_patch: Assignment, stack: contextlib.ExitStack
) -> _Collections:
    """Starts the patch's worker only after the parent's has ended. Raises TreeFailed if neither starts."""
    with contextlib.ExitStack() as parents_stack:
        parent = _try_to_start(trees, for_parent, parents_stack)
    patch = _try_to_start(trees, for_patch, stack)
    if isinstance(parent, StartFailed):
        if isinstance(patch, StartFailed):
            raise TreeFailed(f"on both trees, {patch}", "parent", "patch")
        return _Collections(_failed_collection(parent, like=patch.collected), patch.collected, collector=patch)
    if isinstance(patch, StartFailed):
        # The parent's plan is emptied, since a patch that does not start has not thereby removed any checks.
        without_checks = structs.replace(parent.collected, plan=Plan())
        return _Collections(without_checks, _failed_collection(patch, like=parent.collected))
    return _Collections(parent.collected, patch.collected, collector=patch)


def _try_to_start(trees: Trees, assignment: Assignment, stack: contextlib.ExitStack) -> WorkerController | StartFailed:
    trees.restore()
    try:
        (worker,) = stack.enter_context(trees.launcher.group([assignment]))
    except StartFailed as failure:
        return failure
    return worker


def _failed_collection(failure: StartFailed, like: Collected) -> Collected:
    """Stands in for the collection of a tree that did not start. Its settings and the like are the other tree's."""
    error = events.CollectionError(module=events.WHOLE_TREE[0], message=failure.cause)
    return structs.replace(like, errors=[error], plan=Plan())


def _make_sides(
    trees: Trees, tests: PatchTests, before: Collected, after: Collected, recordings: Sequence[Recording]
) -> tuple[Side, Side]:
    """Returns the parent's side and the patch's. `before` is the parent's collection, and `after` the patch's."""
    _preload_shared_libraries(trees, before, after)
    changed_spec = _changed_spec(trees, before, after)
    old_names = renames(before.plan.checks, after.plan.checks)
    changed_code = set(trees.parent.differing(trees.patch)) - set(changed_spec)
    if changed_code:
        _mark_edited_benchmarks(before.plan, after.plan, old_names)
    parents_plan, patchs_plan = this_shards_plans(trees, before.plan, after.plan, old_names, tests.users_journal)
    parent = Side(trees.parent, before, parents_plan, changed_spec, recordings[0], old_names)
    patch = Side(trees.patch, after, patchs_plan, changed_spec, recordings[1], old_names)
    return parent, patch


def _preload_shared_libraries(trees: Trees, before: Collected, after: Collected) -> None:
    """Has later interpreters import the libraries that both trees use, unless a tree has its own version of one."""
    if not (before.preload and after.preload):
        return
    private_packages = trees.parent.import_pins().private_module_names | trees.patch.import_pins().private_module_names
    for module in before.preload:
        if module in after.preload and module.partition(".")[0] not in private_packages:
            trees.launcher.preload.append(module)


def _changed_spec(trees: Trees, before: Collected, after: Collected) -> list[str]:
    """Returns the files that differ between the trees and belong to the spec, or hold pytest's configuration."""
    test_modules = {*before.modules, *after.modules}
    all_files = list(trees.parent.entries | trees.patch.entries)
    layout = Layout(all_files, before.spec_rules, collected=test_modules)
    # A file of benchmarks that was named on the command line is spec, whatever `python_files` says.
    also_spec = {path for path in test_modules if "bench" in path.rpartition("/")[2]}
    for tree in (trees.parent, trees.patch):
        configuration = configuration_of(tree, trees.request.invocation)
        if configuration and configuration.is_relative_to(tree.folder):
            also_spec.add(configuration.relative_to(tree.folder).as_posix())
    return [path for path in trees.parent.differing(trees.patch) if layout.is_spec(path) or path in also_spec]


def _mark_edited_benchmarks(parent: Plan, patch: Plan, old_names: Mapping[str, str]) -> None:
    """Plans to time the parent's version too, for each benchmark whose spec the patch has changed."""
    parents_benchmarks = {benchmark.id: benchmark for benchmark in parent.benchmarks}
    for benchmark in patch.benchmarks:
        counterpart = parents_benchmarks.get(old_names.get(benchmark.id, benchmark.id))
        benchmark.old_version = counterpart is not None and counterpart.hashes != benchmark.hashes


def record_plans(trees: Trees, parent: Side, patch: Side) -> None:
    """Writes each side's plan and errors of collection to its record, and then the notes for the verdict."""
    suite_hash = digest([parent.collected.plan.hash, patch.collected.plan.hash])
    for side in (parent, patch):
        benchmarks = side.collected.plan.benchmarks
        with_an_old_version = [benchmark for benchmark in benchmarks if benchmark.old_version]
        side.recording.plan(
            selection=trees.request.invocation.selection,
            rerun=rerun_of(trees.request.invocation),
            settings=side.collected.settings,
            pytest_settings=side.collected.pytest_settings,
            suite_hash=suite_hash,
            suite_benchmarks=len(benchmarks) + len(with_an_old_version),
            environment=side.collected.environment,
            plan=side.plan,
        )
        side.emit_all(side.collected.errors)
    for text in _notes(trees, patch):
        patch.emit(events.Note(text=text))
    note_untested_pins(trees, patch)


def _notes(trees: Trees, patch: Side) -> list[str]:
    notes = []
    has_the_same_files = trees.parent.tree.content == trees.patch.tree.content
    if has_the_same_files and not (trees.dependencies.bumps or trees.request.spec_from):
        notes.append(_NO_CHANGE)
    if not patch.collected.errors:
        notes += patch.collected.notes
    notes += trees.patch.notes
    return notes
