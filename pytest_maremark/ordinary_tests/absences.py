"""The stage that asks the parent about each test that the patch's side skips or lacks.

A patch can silence a test without editing it. For example, `pytest.importorskip` turns a module that the patch broke
into a skip, at times of a whole file of tests. Such a test goes to review if all of these hold:

1. It is skipped in the user's run, or is gone.
2. It passes on the parent, both alone and after the tests that came before it in the user's run.
3. No edit to its own module explains its absence.
4. It is absent in the patch's tree too. Otherwise it is the checkout that differs from a tree, and not the patch.

The *user's run* is the session in their own checkout. A `Repeat` describes a further session in a tree
(`session/job.py`). A *unit* is one function, class heading, imported name or other statement (`source/reach/units.py`).
"""

import functools
import re
from collections import Counter
from collections.abc import Mapping

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests, skipped_for_an_unknown_cause
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.reach.changes import Edit

from .ways import in_the_parents_order


def ask_about_absent_tests(comparison: Comparison) -> None:
    """Records the parent's result for each absent test, and which of those tests the patch has silenced."""
    trees = comparison.trees
    tests = comparison.tests
    if trees.request.glance_pairs:
        return
    edits = _EditedTests(trees)
    absent_tests = _absent_tests(comparison, edits)
    answers = _answers_of_the_parent(trees, tests, absent_tests)
    suspicious = [test for test in absent_tests if answers[test].status == "pass" and not edits.explain_absence(test)]
    cleared = _skipped_on_the_parent_in_order(comparison, suspicious)
    cleared |= _absent_only_in_the_checkout(tests, [test for test in suspicious if test not in cleared])

    for test, answer in answers.items():
        # A pass that is due to running alone, or in a tree, is no evidence against the patch.
        status = "skip" if test in cleared else answer.status
        comparison.parent.emit(events.Test(id=test, status=status, reason=answer.reason))
    for test in suspicious:
        if test not in cleared:
            comparison.patch.emit(events.Silenced(check=test))


class _EditedTests:
    """Knows whether the patch's edits to a test's module explain its absence. An edit to another test does not."""

    def __init__(self, trees: Trees) -> None:
        self._edited_names: set[str] = set()
        """The ids of the edited functions, and of anything else with a name, as pytest would spell them."""
        self._modules_edited_throughout: set[str] = set()
        for edit in trees.edits:
            is_only_moved = edit.aspects == {"place"}
            if is_only_moved:
                continue
            module = trees.id_of(edit.path)
            if not edit.is_file:
                units = [*edit.old, *edit.new]
                self._edited_names.add(f"{module}::{units[0].name.replace('.', '::')}")
            if _may_affect_every_test(edit, trees):
                self._modules_edited_throughout.add(module)

    def explain_absence(self, test: str) -> bool:
        return module_of(test) in self._modules_edited_throughout or _function_of(test) in self._edited_names


def _may_affect_every_test(edit: Edit, trees: Trees) -> bool:
    """Says whether this edit could be why any test of its file is absent."""
    if edit.is_file:
        # A test module that both trees have also comes as one edit for each name, and those are more exact.
        is_on_both_trees = edit.path in trees.parent.entries and edit.path in trees.patch.entries
        return not (is_on_both_trees and trees.layout.is_test_module(edit.path))
    units = [*edit.old, *edit.new]
    is_a_test = all(unit.kind == "function" and unit.binds[0].startswith("test") for unit in units)
    first_unit = units[0]
    only_adds_a_name = not edit.old and first_unit.kind != "statement" and not first_unit.has_own_decorator
    return not (is_a_test or only_adds_a_name)


def _function_of(test: str) -> str:
    """Returns a test's id without its parameters."""
    return test.partition("[")[0]


def _absent_tests(comparison: Comparison, edits: _EditedTests) -> list[str]:
    """Returns the parent's ordinary tests that are skipped or gone on the patch's side, and did not fail there."""
    checks = comparison.parent.checks | comparison.patch.checks
    gone = _gone_tests(comparison, edits)
    skipped = _skipped_tests(comparison)
    failed = set(comparison.tests.failed)
    absent = dict.fromkeys([*skipped, *gone])
    return [test for test in absent if test not in checks and test not in failed]


def _skipped_tests(comparison: Comparison) -> list[str]:
    """Returns the parent's tests that were skipped for an unknown cause, or that only the user's run collected."""
    tests = comparison.tests
    parent_tests = set(comparison.parent.plan.tests)
    skipped = [test for test in skipped_for_an_unknown_cause(tests) if test in parent_tests]
    # The tests also ran in the patch's tree if that has other dependencies or another build, and these may hide some.
    if tests.users_journal and tests.in_copy and tests.in_copy.listed:
        passed = tests.passed & parent_tests
        skipped += sorted(passed.difference(tests.in_copy.planned))
    return skipped


def _gone_tests(comparison: Comparison, edits: _EditedTests) -> list[str]:
    """Returns the parent's tests that the patch lacks, unless an edit, an error or a new numbering explains that."""
    parent_tests = comparison.parent.plan.tests
    patch_tests = set(comparison.patch.collected.plan.tests)
    errors = comparison.patch.recording.record.lines.all(events.CollectionError)
    gone = []
    for test in parent_tests:
        if test in patch_tests or edits.explain_absence(test):
            continue
        if not any(error.hides(test) for error in errors):
            gone.append(test)
    if not gone:
        return []

    # A case may only have been renumbered. It is gone if the patch has fewer cases that look like it.
    parameters = _parameter_names(comparison.tests)
    parent_cases = Counter(_without_numbers(test, parameters) for test in parent_tests)
    patch_cases = Counter(_without_numbers(test, parameters) for test in patch_tests)
    lost_cases = parent_cases - patch_cases
    return [test for test in gone if _without_numbers(test, parameters) in lost_cases]


def _parameter_names(tests: PatchTests) -> Mapping[str, list[str]]:
    """Returns the names of each test function's parameters, from the first session that listed its tests."""
    for journal in tests.journals:
        if journal.listed:
            return journal.listed.parameters
    return {}


def _without_numbers(test: str, parameters: Mapping[str, list[str]]) -> str:
    """Turns an id such as `test_a[backend7]` into `test_a[backend]`.

    pytest names a case of objects by its parameter and its position, so a new case renames all those after it.
    """
    function, bracket, case = test.partition("[")
    for name in parameters.get(function, ()):
        # The name and its number must make up a whole part of the case, whose parts are joined by hyphens.
        case = re.sub(rf"(?<![^-]){re.escape(name)}\d+(?=[-\]])", name, case)
    return function + bracket + case


def _answers_of_the_parent(trees: Trees, tests: PatchTests, absent_tests: list[str]) -> dict[str, events.Test]:
    """Returns the parent's result for each of these tests, in their order. One that has none counts as skipped."""
    answers = {}
    if tests.on_parent:
        answers = {line.id: line for line in tests.on_parent.lines}

    unanswered = [test for test in absent_tests if test not in answers]
    if unanswered:
        trees.request.progress.stage("asking the parent about tests that did not run")
        modules = sorted({module_of(test) for test in unanswered}) if tests.parent_collects_alike else None
        repeat = Repeat(sequences=[unanswered], modules=modules, is_brief=True)
        for line in tests.sessions.run_all(trees.parent, repeat).lines:
            answers[line.id] = line

    # A test may have been skipped there, or have failed, only for want of the tests before it in its module.
    not_passed = [test for test in absent_tests if test in answers and answers[test].status != "pass"]
    doubtful = _in_modules_that_reach_a_change(tests, not_passed)
    for line in _run_in_their_modules_on_the_parent(trees, tests, doubtful):
        if line.id in doubtful:
            answers[line.id] = line

    return {test: answers.get(test, events.Test(id=test, status="skip")) for test in absent_tests}


def _in_modules_that_reach_a_change(tests: PatchTests, candidates: list[str]) -> set[str]:
    """Returns the candidates in whose module some test reached a change, without those whose skip is declared."""
    modules = set()
    for journal in tests.journals:
        for test in journal.reached_changes_by_test:
            if tests.has_reached_any_change(test):
                modules.add(module_of(test))
    return {test for test in candidates if module_of(test) in modules and not tests.is_declared_skip(test)}


def _run_in_their_modules_on_the_parent(trees: Trees, tests: PatchTests, doubtful: set[str]) -> list[events.Test]:
    """Runs these tests on the parent, each after those of its module that came before it in the patch's first run."""
    modules = {module_of(test) for test in doubtful}
    if not modules or not tests.journals:
        return []
    sequences = []
    for sequence in tests.journals[0].sequences:
        needed = _up_to_the_last_in_each_module(sequence, doubtful)
        if needed:
            sequences.append(needed)
    if not sequences:
        return []
    repeat = Repeat(sequences=sequences, modules=sorted(modules), is_brief=True)
    return tests.sessions.run_all(trees.parent, repeat).lines


def _up_to_the_last_in_each_module(sequence: list[str], tests: set[str]) -> list[str]:
    last_positions = {module_of(test): position for position, test in enumerate(sequence) if test in tests}
    return [test for position, test in enumerate(sequence) if position <= last_positions.get(module_of(test), -1)]


def _skipped_on_the_parent_in_order(comparison: Comparison, suspicious: list[str]) -> set[str]:
    """Returns those of these tests that the parent skips for the same reason, once it has run the tests before them.

    It is then what an earlier test leaves behind that has them skipped, as it did before the patch.
    """
    tests = comparison.tests
    user_run = tests.users_journal
    if not user_run:
        return set()
    skips = {(line.id, line.reason) for line in user_run.lines if line.status == "skip" and line.id in suspicious}
    if not skips:
        return set()
    skipped = {test for test, _ in skips}
    sequences = user_run.sequences_up_to(skipped, functools.partial(in_the_parents_order, comparison))
    journal = tests.sessions.run_all(comparison.trees.parent, Repeat(sequences=sequences, is_brief=True))
    return {line.id for line in journal.lines if line.status == "skip" and (line.id, line.reason) in skips}


def _absent_only_in_the_checkout(tests: PatchTests, suspicious: list[str]) -> set[str]:
    """Returns those of these tests that pass in the patch's tree, or whose ids vary from one collection to another.

    It is then the setting that differs between the user's run and the parent's, and not the patch.
    """
    user_run = tests.users_journal
    if not (suspicious and user_run and user_run.listed) or tests.in_copy:
        return set()
    # A tree proves nothing if the user's run had an installed copy, from which the patch may have left something out.
    if any(closing.ran_an_installed_copy for closing in user_run.closings):
        return set()

    journal = _run_in_the_patchs_tree(tests, user_run, suspicious)
    listed_in_the_tree = set(journal.listed.tests) if journal.listed else set()
    new_ids = listed_in_the_tree.difference(user_run.listed.tests)
    functions_with_varying_ids = {_function_of(test) for test in new_ids if "[" in test}
    passed = {line.id for line in journal.lines if line.status == "pass"}
    return {test for test in suspicious if test in passed or _function_of(test) in functions_with_varying_ids}


def _run_in_the_patchs_tree(tests: PatchTests, user_run: Journal, absent_tests: list[str]) -> Journal:
    """Runs each of these tests after those that came before it in the user's run.

    The order is kept because it may be what an earlier test did with the patch's code that has a test skipped.
    """
    never_planned = sorted(set(absent_tests).difference(user_run.planned))
    sequences = [*user_run.sequences_up_to(set(absent_tests)), never_planned]
    if not tests.sessions.xdist_workers:
        single_sequence = []
        for sequence in sequences:
            single_sequence += sequence
        sequences = [single_sequence]
    repeat = Repeat(sequences=[sequence for sequence in sequences if sequence], is_brief=True)
    return tests.sessions.run_all(tests.trees.patch, repeat)
