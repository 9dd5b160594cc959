"""Which tests ran each change, from what was noted in the user's run.

A *change*, or *edit*, is a file, a definition, a statement or a dependency pin that differs between the trees. A
session notes those that a test runs or reads, with marks such as `STARTED_A_PROCESS` (see `patch_tests.py`).
"""

import json

from pytest_maremark.session.entries import STARTED_A_PROCESS
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.session.watch import IMPORTED
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.trees.bootstrap.sitecustomize import CALLS_VARIABLE
from pytest_maremark.source.trees.roles import is_native_source

from .patch_tests import PatchTests
from .trees import Trees


def changes_run_by_tests(trees: Trees, tests: PatchTests) -> dict[str, list[str]]:
    """Returns, for each test that ran or read any changes, the ids of those changes."""
    changes_by_test = _noted_changes(trees, tests)
    _add_edits_of_the_tests_themselves(trees, tests, changes_by_test)
    for line in tests.lines:
        if line.witness and line.witness.startswith("Crash#"):
            # The crash took the test's notes with it, so it may have run any changed function.
            changes_by_test[line.id] = trees.changes.function_ids
    if trees.settings.strict:
        _add_calls_in_children(trees, tests, changes_by_test)
    return {test: sorted(changes) for test, changes in sorted(changes_by_test.items()) if changes}


def _noted_changes(trees: Trees, tests: PatchTests) -> dict[str, set[str]]:
    """Returns the changes that the sessions noted, for each test of which they noted anything."""
    # Reading a module's text says nothing of what ran, since a traceback or a warning does that too.
    countable = {edit.id for edit in trees.edits if not (edit.is_file and edit.path.endswith(".py"))}
    changes_by_test = {}
    for journal in tests.journals:
        for test in journal.reached_changes_by_test:
            changes_by_test[test] = tests.changes_reached_by(test) & countable
    return changes_by_test


def _add_edits_of_the_tests_themselves(trees: Trees, tests: PatchTests, changes_by_test: dict[str, set[str]]) -> None:
    """Counts an edited test as having run its own edit. The functions of test modules are not watched."""
    edited_modules = {trees.id_of(edit.path) for edit in trees.edits}
    tests_in_edited_modules = {line.id for line in tests.lines if module_of(line.id) in edited_modules}
    for test in tests_in_edited_modules:
        edit_id = trees.edit_of_test(test)
        if edit_id:
            changes_by_test.setdefault(test, set()).add(edit_id)


def _add_calls_in_children(trees: Trees, tests: PatchTests, changes_by_test: dict[str, set[str]]) -> None:
    """Adds the changed functions that the tests' child processes call, if any function still seems not to have run.

    The user's run leaves child processes alone. `--maremark-strict` needs to know, so it asks the patch's copy.
    """
    starters = [test for test in changes_by_test if STARTED_A_PROCESS in tests.changes_reached_by(test)]
    if not starters:
        return
    never_run = trees.changes.function_ids.difference(tests.changes_reached_outside_tests, *changes_by_test.values())
    if not never_run:
        return

    trees.request.progress.stage("looking for calls in the tests' child processes")
    log = trees.launcher.folder / "calls"
    log.write_bytes(b"")
    functions_by_file = {str(trees.patch.folder / path): names for path, names in trees.changes.functions.items()}
    variables = {CALLS_VARIABLE: json.dumps({"log": str(log), "functions": functions_by_file})}
    tests.sessions.run(trees.patch, Repeat(sequences=[starters], is_brief=True), variables=variables)

    for line in log.read_text(encoding="utf-8").splitlines():
        test_and_phase, function_id = json.loads(line)
        test = test_and_phase.rpartition(" (")[0]  # pytest names the current test as in "test_a.py::test_b (call)"
        if test not in changes_by_test:  # the function has run all the same, so some test must stand for it
            test = starters[0]
        changes_by_test[test].add(function_id)


def changes_for_every_test(trees: Trees, tests: PatchTests, edits: list[Edit]) -> set[str]:
    """Returns the ids of the edits that count as run by every test.

    Those ran outside any one test, as at import, or else it is not known which tests ran them.
    """
    if not any(journal.lines for journal in tests.journals):
        return set()
    reached_outside_tests = tests.changes_reached_outside_tests
    watched_functions = trees.changes.function_ids

    def counts_for_every_test(edit: Edit) -> bool:
        if edit.dependency:
            return edit.dependency.is_private
        if edit.is_file:
            is_data_read_outside_tests = edit.id in reached_outside_tests and not edit.path.endswith(".py")
            return is_native_source(edit.path) or is_data_read_outside_tests
        if not edit.changes_code:
            return False
        if edit.is_function and edit.id not in watched_functions:
            return False
        if not tests.sessions.is_watched:
            return True
        if edit.is_function:
            return edit.id in reached_outside_tests
        return IMPORTED + edit.path in reached_outside_tests  # any other statement runs as its module is imported

    return {edit.id for edit in edits if counts_for_every_test(edit)}
