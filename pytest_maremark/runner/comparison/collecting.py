"""The stage that learns what each tree has to run, and plans this shard's part.

The user's run has listed the patch's tests. Workers collect both trees only if there may be benchmarks or properties.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import events
from pytest_maremark.record.events import Plan, Shard
from pytest_maremark.record.recording import Recording
from pytest_maremark.record.sides import renames
from pytest_maremark.record.text import digest
from pytest_maremark.runner.items.replay import rerun_of
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.runner.workers.messages import Assignment, Collected
from pytest_maremark.session.job import module_of
from pytest_maremark.source.spec.layout import Layout

from .dependencies import note_what_stays
from .listing import list_tests, may_have_checks
from .patch_tests import PatchTests
from .trees import Side, Trees, configuration_of

_NO_CHANGE = "the working tree equals its parent. To judge the last commit, use --maremark-against=HEAD~1"


@contextlib.contextmanager
def collect(
    trees: Trees, tests: PatchTests, recordings: Sequence[Recording]
) -> Iterator[tuple[Side, Side, WorkerController | None]]:
    """Also gives the worker that collected the patch, which can go on to the first pass."""
    listed = list_tests(trees, tests, tests.own) if tests.own else None
    with contextlib.ExitStack() as workers:
        if listed and not may_have_checks(trees, tests):
            (before, after), collector = listed, None
        else:
            trees.request.progress.stage("collecting")
            before, after, collector = _survey(trees, workers)
            for surveyed, real in zip((before, after), listed or (), strict=False):
                surveyed.plan.tests, known = real.plan.tests, {error.module for error in real.errors}
                surveyed.errors = [*real.errors, *(error for error in surveyed.errors if error.module not in known)]
        yield *_sides(trees, tests, before, after, recordings), collector


def _sides(
    trees: Trees, tests: PatchTests, before: Collected, after: Collected, recordings: Sequence[Recording]
) -> tuple[Side, Side]:
    if before.preload and after.preload:
        laid = trees.parent.pins().laid | trees.patch.pins().laid
        shared = (name for name in before.preload if name in after.preload)
        trees.launcher.preload += [name for name in shared if name.partition(".")[0] not in laid]
    changed_spec, old_names = _changed_spec(trees, before, after), renames(before.plan.checks, after.plan.checks)
    if set(trees.parent.differing(trees.patch)) - set(changed_spec):
        old = {check.id: check for check in before.plan.benchmarks}
        for check in after.plan.benchmarks:
            twin = old.get(old_names.get(check.id, check.id))
            check.old_version = twin is not None and twin.hashes != check.hashes
    plans = _shard(before.plan, after.plan, old_names, trees, tests)
    parent = Side(trees.parent, before, plans[0], changed_spec, recordings[0], old_names)
    return parent, Side(trees.patch, after, plans[1], changed_spec, recordings[1], old_names)


def record_plans(trees: Trees, parent: Side, patch: Side) -> None:
    suite_hash = digest([parent.collected.plan.hash, patch.collected.plan.hash])
    for side in (parent, patch):
        side.recording.plan(
            selection=trees.request.invocation.selection,
            rerun=rerun_of(trees.request.invocation),
            settings=side.collected.settings,
            pytest_settings=side.collected.pytest_settings,
            suite_hash=suite_hash,
            suite_benchmarks=sum(1 + one.old_version for one in side.collected.plan.benchmarks),
            environment=side.collected.environment,
            plan=side.plan,
        )
        for error in side.collected.errors:
            side.emit(error)
    if trees.parent.tree.content == trees.patch.tree.content and not (
        trees.dependencies.bumps or trees.request.spec_from
    ):
        patch.emit(events.Note(text=_NO_CHANGE))
    if not patch.collected.errors:
        for text in patch.collected.notes:
            patch.emit(events.Note(text=text))
    for text in trees.patch.notes:
        patch.emit(events.Note(text=text))
    note_what_stays(trees, patch)


def _survey(trees: Trees, stack: contextlib.ExitStack) -> tuple[Collected, Collected, WorkerController | None]:
    """Both trees at once. After any failure each starts alone, since both may have wanted one port."""
    assignments = [
        trees.assignment(trees.parent, trees.clearance([trees.parent], None)),
        trees.assignment(trees.patch, trees.clearance([trees.patch], None), traced=True),
    ]
    if not trees.launcher.runs.uses_shared_things(()):  # as a conftest.py may, before any test
        trees.restore()
        with contextlib.suppress(StartFailed), contextlib.ExitStack() as both:
            old, new = both.enter_context(trees.launcher.group(assignments))
            if not (old.collected.errors or new.collected.errors):
                stack.enter_context(both.pop_all())
                return old.collected, new.collected, new
    with contextlib.ExitStack() as alone:
        before = _start_alone(trees, assignments[0], alone)
    after = _start_alone(trees, assignments[1], stack)
    if isinstance(before, WorkerController):
        if isinstance(after, WorkerController):
            return before.collected, after.collected, after
        # Nothing was removed from a patch that does not start.
        return structs.replace(before.collected, plan=Plan()), _broken(before.collected, after), None
    if isinstance(after, WorkerController):
        return _broken(after.collected, before), after.collected, after
    raise TreeFailed(f"on both trees, {after}", "parent", "patch")


def _start_alone(trees: Trees, assignment: Assignment, stack: contextlib.ExitStack) -> WorkerController | StartFailed:
    trees.restore()
    try:
        return stack.enter_context(trees.launcher.group([assignment]))[0]
    except StartFailed as failure:
        return failure


def _broken(sound: Collected, failure: StartFailed) -> Collected:
    problem = events.CollectionError(module=events.WHOLE_TREE[0], message=failure.cause)
    return structs.replace(sound, errors=[problem], plan=Plan())


def _changed_spec(trees: Trees, before: Collected, after: Collected) -> list[str]:
    modules = {*before.modules, *after.modules}
    layout = Layout([*(trees.parent.entries | trees.patch.entries)], before.spec_rules, collected=modules)
    # A file of benchmarks that was named on the command line is spec, whatever `python_files` says.
    named = {path for path in modules if "bench" in path.rpartition("/")[2]}
    for checkout in (trees.parent, trees.patch):
        if (file := configuration_of(checkout, trees.request.invocation)) and file.is_relative_to(checkout.folder):
            named.add(file.relative_to(checkout.folder).as_posix())
    return [path for path in trees.parent.differing(trees.patch) if layout.is_spec(path) or path in named]


def _shard(parent: Plan, patch: Plan, old_names: Mapping[str, str], trees: Trees, tests: PatchTests) -> list[Plan]:
    """Both sides of a check, under either of its names, go to one shard. So do the tests of one module."""
    shard, only = Shard(*trees.settings.shard), trees.request.only
    twins = (check for plan in (parent, patch) for check in plan.checks)
    checks = shard.part_of({check.id: (type(check).__name__, old_names.get(check.id, check.id)) for check in twins})
    # The user's run has taken its modules. Those that only the parent has are dealt out now.
    modules = set(map(module_of, tests.own.planned if tests.own else patch.tests))
    removed = set(map(module_of, parent.tests)) - set(map(module_of, patch.tests))
    modules |= shard.part_of({module: module for module in removed})
    wanted = None if only is None else set(only)

    def is_wanted(name: str) -> bool:
        return wanted is None or name in wanted

    plans = [plan.only(lambda name: name in checks and is_wanted(name)) for plan in (parent, patch)]
    for plan in plans:
        plan.tests = [name for name in plan.tests if module_of(name) in modules and is_wanted(name)]
    return plans
