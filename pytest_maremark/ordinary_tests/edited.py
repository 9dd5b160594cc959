"""The stage that runs each tree's version of a new or edited test on the other tree's code.

The test of a fix fails on the parent. The old version of a test whose answer the patch changes fails on the patch.
By default neither blocks, so they are looked for only within `maremark_rerun_budget`. Where the second may block, the
tests that the patch removes or skips are run on its code too.

Such a run is a *crossing*. A test that was not written for that code is *confined*: it may write, connect to and signal
only what is its own (`runner/comparison/crossing.py`).
"""

import contextlib
import difflib

from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.crossing import (
    end_of_a_crossing,
    has_changed_spec_and_code,
    split_by_confinement,
)
from pytest_maremark.runner.comparison.sessions import Sessions
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.reach.units import Unit
from pytest_maremark.source.trees.checkouts import Checkout

_MAX_LINES_OF_A_DIFF = 12
"""So many lines of an edit are recorded. The review has the rest."""


def compare_edited_tests(comparison: Comparison) -> None:
    """Records new and edited tests that fail on the parent's code, and old versions that fail on the patch's."""
    trees = comparison.trees
    parent = comparison.parent
    patch = comparison.patch
    if not has_changed_spec_and_code(trees, patch):
        return
    parent_tests = set(parent.plan.tests)
    passed = comparison.tests.passed - patch.checks
    passed_in_order = [test for test in patch.plan.tests if test in passed]
    edited = [test for test in passed_in_order if test in parent_tests and trees.edit_of_test(test)]
    added = [test for test in passed_in_order if test not in parent_tests]

    sessions = comparison.tests.sessions
    failures_on_the_parent = _failures_in_an_overlay(sessions, edited + added, code=parent, spec=patch)
    for test, cause in failures_on_the_parent.items():
        parent.emit(events.FailsOnParent(check=test, cause=cause))
    old_versions = [*edited, *_dropped_tests(comparison)]
    failures_of_old_versions = _failures_in_an_overlay(sessions, old_versions, code=patch, spec=parent)
    for test, cause in failures_of_old_versions.items():
        patch.emit(events.OldTestFails(check=test, cause=cause, diff=_diff_of(test, trees)))


def _dropped_tests(comparison: Comparison) -> list[str]:
    """Returns the tests that the patch removes or skips by an edit to their modules, if their failure would matter."""
    trees = comparison.trees
    if not (trees.settings.strict or trees.settings.refactoring):
        return []
    has_run = comparison.tests.passed.union(comparison.tests.failed, comparison.parent.checks)
    edited_modules = {trees.id_of(path) for path in comparison.patch.changed_spec}
    return [test for test in comparison.parent.plan.tests if test not in has_run and module_of(test) in edited_modules]


def _diff_of(test: str, trees: Trees) -> str:
    """Returns the lines of a test that the patch removes and adds, each after its sign."""
    edit = next((edit for edit in trees.edits if edit.id == trees.edit_of_test(test)), None)
    if edit is None:
        return ""
    old_lines = _stripped_lines_of(edit.old, trees.parent)
    new_lines = _stripped_lines_of(edit.new, trees.patch)
    changed = [line for line in difflib.ndiff(old_lines, new_lines) if line.startswith(("-", "+"))]
    return "\n".join(changed[:_MAX_LINES_OF_A_DIFF])


def _stripped_lines_of(units: list[Unit], tree: Checkout) -> list[str]:
    lines = []
    for unit in units:
        lines_of_the_file = (tree.folder / unit.path).read_bytes().splitlines()
        lines += [lines_of_the_file[number - 1].strip().decode(errors="replace") for number in unit.lines]
    return lines


def _failures_in_an_overlay(sessions: Sessions, tests: list[str], *, code: Side, spec: Side) -> dict[str, str]:
    """Returns, with its cause, each of these tests of one side's spec that fails on the other side's code.

    A test counts only if the same session passes it in its own tree, since it may just need tests that were left out.
    """
    if not tests:
        return {}
    trees = sessions.trees
    trees.request.progress.stage("running new and edited tests on the other tree's code")
    ends_at = end_of_a_crossing(trees)
    # The test of a mended endless loop never ends on the parent, and may fill the memory meanwhile.
    is_timed_by_the_users_run = spec.checkout is trees.patch and sessions.longest_test_seconds > 0
    timeout = sessions.longest_test_seconds if is_timed_by_the_users_run else None
    confirmed_causes = {}
    with contextlib.suppress(CannotRun):
        overlay = trees.overlay(code, spec)
        for is_confined, group in split_by_confinement(trees, overlay, tests).items():
            modules = sorted({module_of(test) for test in group})
            repeat = Repeat(sequences=[group], modules=modules, is_brief=True, is_confined=is_confined)
            causes = _causes_of_failures(sessions.run_all(overlay, repeat, ends_at=ends_at, timeout=timeout))
            if not causes:
                continue
            in_its_own_tree = sessions.run(spec.checkout, repeat, ends_at=end_of_a_crossing(trees))
            for line in in_its_own_tree.lines:
                if line.id in causes and line.status == "pass":
                    confirmed_causes[line.id] = causes[line.id]
    return confirmed_causes


def _causes_of_failures(journal: Journal) -> dict[str, str]:
    """Returns the first line of each failure, by test. A test that was ended for lack of time has shown nothing."""
    causes = {}
    for line in journal.lines:
        if line.status == "fail" and line.failure and line.witness != "Timeout":
            causes[line.id] = line.failure.message.partition("\n")[0]
    return causes
