"""The changed lines that no test runs, from what the user's run has counted.

That run counts the first changed statement of each stretch that has no branch in it (`source/reach/changes.py`). If no
test got to that statement, none got to the changed lines of its stretch, or to the blocks inside it.
"""

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.session.entries import STARTED_A_PROCESS
from pytest_maremark.source.reach.changes import changed_stretches


def note_unrun_lines(comparison: Comparison) -> None:
    """Writes a line to the patch's record. It leaves out each function of which the counts may lack something."""
    trees = comparison.trees
    tests = comparison.tests
    counted: set[str] = set()
    reached = set(tests.changes_reached_outside_tests)
    for journal in tests.journals:
        for hits in journal.hits.values():
            counted.update(hits)
        for test in journal.reached_changes_by_test:
            # A function that counts as run, and has no count, ran in a way that was not seen.
            reached |= tests.changes_reached_by(test) - journal.hits.get(test, {}).keys()
    if not tests.sessions.is_watched or tests.crashed_or_hung:
        return

    has_children = any(STARTED_A_PROCESS in tests.changes_reached_by(line.id) for line in tests.lines)
    lines_by_function = {}
    for edit in trees.edits:
        is_code = edit.is_function and edit.changes_code and not trees.layout.is_spec(edit.path)
        if is_code and edit.id not in reached:
            unrun = set()
            for first_line, lines in changed_stretches(edit, trees.parent, trees.patch).items():
                if f"{edit.id}:{first_line}" not in counted:
                    unrun.update(lines)
            lines_by_function[edit.id] = sorted(unrun)
    if lines_by_function:
        comparison.patch.emit(events.UnrunLines(functions=lines_by_function, has_children=has_children))
