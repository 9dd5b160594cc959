"""Which tests ran each change, from what was noted in the user's own run."""

import json
from pathlib import Path

from pytest_maremark.session.entries import STARTED_A_PROCESS
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.session.watch import IMPORTED
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.trees.bootstrap.sitecustomize import CALLS_VARIABLE
from pytest_maremark.source.trees.roles import is_native_source

from .patch_tests import PatchTests
from .trees import Trees


def changes_run_by_tests(trees: Trees, tests: PatchTests) -> dict[str, list[str]]:
    """For each test that ran or read any."""
    # A traceback or a warning reads a module's text, which says nothing of what ran.
    countable = {edit.id for edit in trees.edits if not (edit.is_file and edit.path.endswith(".py"))}
    found = {test: tests.met_by(test) & countable for journal in tests.journals for test in journal.met}
    modules = {trees.id_of(edit.path) for edit in trees.edits}
    for test in {line.id for line in tests.lines if module_of(line.id) in modules}:
        if edit := trees.edit_of_test(test):
            found.setdefault(test, set()).add(edit)
    for line in tests.lines:
        if (line.witness or "").startswith("Crash#"):  # it took its notes with it, and may have run any of them
            found[line.id] = tests.trees.changes.function_ids
    if trees.settings.strict:
        _add_calls_in_children(trees, tests, found)
    return {test: sorted(changes) for test, changes in sorted(found.items()) if changes}


def _add_calls_in_children(trees: Trees, tests: PatchTests, found: dict[str, set[str]]) -> None:
    """The user's run leaves child processes alone. `--maremark-strict` needs to know, so it asks the patch's copy."""
    watched = tests.trees.changes.function_ids
    starters = [test for test in found if STARTED_A_PROCESS in tests.met_by(test)]
    if not (starters and watched.difference(tests.met_outside_tests, *found.values())):
        return
    trees.request.progress.stage("looking for calls in the tests' child processes")
    log = Path(trees.launcher.folder, "calls")
    log.write_bytes(b"")
    functions = {str(trees.patch.folder / path): names for path, names in tests.trees.changes.functions.items()}
    variables = {CALLS_VARIABLE: json.dumps({"log": str(log), "functions": functions})}
    tests.sessions.run(trees.patch, Repeat(sequences=[starters], is_brief=True), variables=variables)
    for running, function in map(json.loads, log.read_text(encoding="utf-8").splitlines()):
        test = running.rpartition(" (")[0]
        found[test if test in found else starters[0]].add(function)


def changes_for_every_test(trees: Trees, tests: PatchTests, edits: list[Edit]) -> set[str]:
    """Those that ran outside any one test, as at import, or of which it is not known which tests ran them."""
    if not any(journal.lines for journal in tests.journals):
        return set()
    met, watched = tests.met_outside_tests, tests.trees.changes.function_ids

    def counts(edit: Edit) -> bool:
        if edit.dependency:
            return edit.dependency.is_private
        if edit.is_file:
            return is_native_source(edit.path) or (edit.id in met and not edit.path.endswith(".py"))
        if not edit.changes_code or (edit.is_function and edit.id not in watched):
            return False
        return not tests.sessions.is_watched or (edit.id if edit.is_function else IMPORTED + edit.path) in met

    return {edit.id for edit in edits if counts(edit)}
