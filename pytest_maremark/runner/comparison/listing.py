"""Each tree's tests, as a session lists them.

The user's run has listed the patch's tests. A session in the parent's copy lists the parent's, unless they are proven
to be the same. That copy is not the user's checkout, so two kinds of difference are not held against the patch: a
module that loads in neither copy, and a test that a plugin left to another CI job (`other_jobs.py`).

Throughout, `before` is the parent's collection and `after` is the patch's.
"""

from pathlib import Path

from pytest_maremark import system
from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import environment, events
from pytest_maremark.record.events import Audit, Plan
from pytest_maremark.report.untimed import why_nothing_is_timed
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.messages import Collected
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.spec.configuration import (
    read_deciding_settings,
    read_gate_settings,
    read_whole_configuration,
)
from pytest_maremark.source.spec.layout import rules_of
from pytest_maremark.source.spec.uncollected import benchmark_files_left_out
from pytest_maremark.source.trees.checkouts import Checkout

from .commands import configuration_of
from .other_jobs import find_tests_left_to_other_jobs
from .patch_tests import PatchTests, skipped_for_an_unknown_cause
from .trees import Trees


def list_tests(trees: Trees, tests: PatchTests, users_run: Journal) -> tuple[Collected, Collected]:
    """Returns the parent's collection and the patch's. Raises TreeFailed if pytest starts on neither tree."""
    users_checkout = trees.request.source.repository
    after = _collection_from(users_run, trees, trees.patch, ran_in=users_checkout)
    if tests.parent_collects_alike:
        before = _collection_from(users_run, trees, trees.parent, ran_in=users_checkout)
        return before, after

    trees.request.progress.stage("listing the parent's tests")
    # The same session runs what the patch skips, which would otherwise take another one.
    skipped = [] if tests.sessions.xdist_workers else skipped_for_an_unknown_cause(tests)
    on_parent = _list_in_a_copy(tests, trees.parent, tests_to_run=skipped)
    tests.on_parent = on_parent
    before = _collection_from(on_parent, trees, trees.parent, ran_in=trees.parent.folder)

    failed_start = users_run.failed_start
    if failed_start:
        if on_parent.failed_start:
            raise TreeFailed(f"pytest does not start on either tree: {failed_start.message}", "parent", "patch")
        before.plan = Plan()  # a patch that does not start has not thereby removed any tests
    elif any(error.module not in users_run.errors for error in before.errors):
        _excuse_errors_of_both_copies(trees, tests, before, after, users_run)

    left_to_other_jobs = find_tests_left_to_other_jobs(trees, tests.sessions, before, after, users_run)
    if left_to_other_jobs:
        trees.wanted.extend(sorted(left_to_other_jobs))
        before.plan.tests = [test for test in before.plan.tests if test not in left_to_other_jobs]
    return before, after


def _list_in_a_copy(tests: PatchTests, tree: Checkout, tests_to_run: list[str]) -> Journal:
    """Runs a session that collects all of a tree's tests, and runs only the given ones."""
    if tests_to_run:
        return tests.sessions.run(tree, Repeat(sequences=[tests_to_run], is_brief=True))
    # With no test to run, pytest need not rewrite any assertions.
    return tests.sessions.run(tree, Repeat(sequences=[], is_brief=True), "--assert=plain")


def _excuse_errors_of_both_copies(
    trees: Trees, tests: PatchTests, before: Collected, after: Collected, users_run: Journal
) -> None:
    """Drops each error of the parent that the patch's copy has too, but the user's run has not.

    A module that loads in the checkout and in neither copy needs something that the copies lack. The parent is then
    taken to have the patch's tests in it, and a note says so.
    """
    in_patchs_copy = _list_in_a_copy(tests, trees.patch, tests_to_run=[])
    messages_in_patchs_copy = {error.module: error.message for error in in_patchs_copy.collection_errors}
    for error in list(before.errors):
        fails_alike = messages_in_patchs_copy.get(error.module) == error.message
        if not fails_alike or error.module in users_run.errors:
            continue
        before.errors.remove(error)
        if error.module in events.WHOLE_TREE:
            before.plan.tests += after.plan.tests
            problem = "pytest does not start"
        else:
            before.plan.tests += [test for test in after.plan.tests if error.hides(test)]
            problem = f"{error.module} does not load"
        after.notes.append(
            f"{problem} in the gate's copies, so a test that the patch drops there is not noticed: {error.message}"
        )


def _collection_from(journal: Journal, trees: Trees, tree: Checkout, ran_in: Path) -> Collected:
    """Returns what a worker would say of `tree`, from the journal of a session that ran in the folder `ran_in`."""
    configuration = configuration_of(tree, trees.request.invocation)
    opened = journal.opened
    listed = journal.listed
    test_patterns = opened.test_patterns if opened else []
    modules = _test_modules(journal, tree, ran_in)
    collected = Collected(
        errors=journal.collection_errors,
        audit=Audit(),
        plan=Plan(tests=list(listed.tests) if listed else []),
        environment=environment.capture(),
        settings=read_gate_settings(configuration),
        pytest_settings=read_deciding_settings(configuration),
        whole_configuration=read_whole_configuration(configuration),
        spec_rules=rules_of(tree.folder, tree.folder / tree.project, test_patterns, trees.settings.spec_paths),
        modules=sorted(modules),
        imported=dict.fromkeys(listed.imported, "") if listed else {},  # a journal has no files for them
    )
    if opened and listed and tree is trees.patch:
        files_left_out = benchmark_files_left_out(tree.folder, list(tree.entries), modules, test_patterns)
        deselected = listed.collected - len(listed.tests)
        note = why_nothing_is_timed(listed.collected, listed.benchmarks, deselected, opened.filters, files_left_out)
        if note:
            collected.notes.append(note)
    return collected


def _test_modules(journal: Journal, tree: Checkout, ran_in: Path) -> set[str]:
    """Returns the files that held tests or did not load, as paths in the tree."""
    modules = set()
    if journal.listed:
        for file in journal.listed.modules:
            modules.add(system.relative_path(file, ran_in))
    for node_id in journal.errors:
        modules.add(Path(tree.project, module_of(node_id)).as_posix())
    return modules
