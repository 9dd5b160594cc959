"""Finding the tests that the user's run lacks only because a plugin, such as a splitter, left them to another CI job.

Such a test is in the parent's list and not in the patch's, so it would look as if the patch had removed it. A session
in the patch's copy asks for those tests by name. Whichever it then lists are still there.
"""

import ast
import re
from pathlib import Path

from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.messages import Collected
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.reach.units import Unit

from .sessions import Sessions
from .trees import Trees

_LINE_WITH_A_MARKER = re.compile(r"^\s*@|mark")
"""Matches a decorator, or any other line that may apply a marker, as `pytestmark = ...` does."""


def find_tests_left_to_other_jobs(
    trees: Trees, sessions: Sessions, before: Collected, after: Collected, users_run: Journal
) -> set[str]:
    """Returns the parent's tests that the patch still has, and that a plugin kept from the user's run.

    `before` is the parent's collection, and `after` is that of the user's run.
    """
    users_list = users_run.listed
    if not users_list or users_run.errors:
        return set()
    absent = set(before.plan.tests).difference(users_list.tests)
    if users_list.collected == len(users_list.tests):
        # Nothing was deselected, so a plugin can only have passed over whole modules.
        unread_files = trees.patch.entries.keys() - set(after.modules)
        absent = {test for test in absent if Path(trees.patch.project, module_of(test)).as_posix() in unread_files}
    if not absent:
        return set()

    trees.request.progress.stage("looking for the tests that were left to other jobs")
    is_reconfigured = before.whole_configuration != after.whole_configuration
    doubtful = absent if is_reconfigured else _may_be_singled_out(trees, absent)
    repeat = Repeat(sequences=[], is_brief=True, wanted=sorted(absent - doubtful), wanted_anywhere=sorted(doubtful))
    copys_list = sessions.run(trees.patch, repeat, "--assert=plain").listed
    if not copys_list:
        return set()
    # If the user's run had other code than the copy, and collected other tests, that may be why it lacks them.
    had_other_code = trees.builds_differ or any(closed.ran_an_installed_copy for closed in users_run.closings)
    if had_other_code and copys_list.collected != users_list.collected:
        return set()
    return absent.intersection(copys_list.tests)


def _may_be_singled_out(trees: Trees, absent: set[str]) -> set[str]:
    """Returns the absent tests that the patch may have told a plugin to drop, by a marker or in a list of tests."""
    doubtful: set[str] = set()
    for edit in trees.edits:
        if edit.is_file and not edit.path.endswith(".py"):
            words = _words_in_either_version(trees, edit.path)
            doubtful.update(test for test in absent if _function_name_of(test) in words)
            continue
        changes_markers = _marker_lines_in(edit.old) != _marker_lines_in(edit.new)
        if not (changes_markers and trees.layout.is_spec(edit.path)):
            continue
        if not trees.layout.is_test_module(edit.path):  # a conftest.py or a helper may mark any test
            return absent
        if edit.is_function and not edit.old:  # a new test's markers are its own
            continue
        doubtful.update(test for test in absent if module_of(test) == trees.id_of(edit.path))
    return doubtful


def _words_in_either_version(trees: Trees, path: str) -> set[str]:
    words: set[str] = set()
    for tree in (trees.parent, trees.patch):
        file = tree.folder / path
        if file.is_file():
            words.update(re.findall(r"\w+", file.read_text("utf-8", "replace")))
    return words


def _function_name_of(test: str) -> str:
    without_parameters = test.partition("[")[0]
    return without_parameters.rpartition("::")[2]


def _marker_lines_in(units: list[Unit]) -> list[str]:
    marker_lines = []
    for unit in units:
        for line in ast.unparse(unit.node).splitlines():
            if _LINE_WITH_A_MARKER.search(line):
                marker_lines.append(line)
    return marker_lines
