"""What the records must say about effects: the confined runs that did not count, and state that both sides share.

An *effect* is a use of a file, a server or the like outside a run's own folders, and a `Note` tells of one
(`effects/notes.py`). A *confined* run may write, connect to and signal only what is its own, and does not count if it
needed more.
"""

from collections import defaultdict

from pytest_maremark.effects.notes import DID_NOT_COUNT, Note
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.messages import RunItem

_MAX_NAMED_CHECKS = 3
"""A note names at most this many checks and counts the rest, so that it stays short."""


def note_refusals(comparison: Comparison) -> None:
    """Writes one note for each thing that confined runs needed and were refused, with the checks that needed it."""
    checks_by_need: dict[str, list[str]] = defaultdict(list)
    for check, refusal in sorted(comparison.trees.launcher.runs.refused.items()):
        checks_by_need[refusal.in_words].append(check)
    for need, checks in checks_by_need.items():
        names = ", ".join(checks[:_MAX_NAMED_CHECKS])
        if len(checks) > _MAX_NAMED_CHECKS:
            names += f" and {len(checks) - _MAX_NAMED_CHECKS} more"
        comparison.patch.emit(events.Note(text=f"{names}: {DID_NOT_COUNT}{need}"))


def note_shared_state(comparison: Comparison) -> None:
    """Records each benchmark or property that was handed state which the patch's code left in a file or a server.

    Such a check proves nothing, since the parent's side then works with what the patch has made.
    """
    runs = comparison.trees.launcher.runs
    left_by_the_patch = _files_written_by_changed_code(comparison, runs.notes_by_test())
    if left_by_the_patch:
        _run_writers_on_the_parent(comparison, left_by_the_patch)

    # The notes are read again, since those runs have added to them.
    notes_by_test = runs.notes_by_test()
    for check in sorted(comparison.patch.checks & comparison.parent.checks):
        notes = notes_by_test[check]
        files_read = {note.target for note in notes if note.effect == "read"}
        for path in sorted(files_read & left_by_the_patch):
            comparison.patch.emit(events.Leftover(check=check, path=path))
        uses_a_server = any(note.effect in ("server", "machine") for note in notes)
        if uses_a_server and _was_spared_a_change(comparison, check):
            comparison.patch.emit(events.Leftover(check=check, path=""))


def _files_written_by_changed_code(comparison: Comparison, notes_by_test: dict[str, list[Note]]) -> set[str]:
    """Returns the files outside the trees whose contents a change may have affected.

    It leaves out what was written before any change had run, as a library's own cache mostly is.
    """
    tests = comparison.tests
    reaches = comparison.tracing_pass.reaches
    changes_ran_at_import = bool(tests.changes_reached_outside_tests & comparison.trees.changes.function_ids)
    files: set[str] = set()
    for test, notes in notes_by_test.items():
        ran_a_change_when_traced = test in reaches and bool(reaches[test].ran)
        ran_a_change = tests.has_reached_any_change(test) or ran_a_change_when_traced
        if ran_a_change or changes_ran_at_import or _reaches_a_changed_statement(comparison, test):
            files.update(note.target for note in notes if note.effect in ("output", "store"))
    return files


def _reaches_a_changed_statement(comparison: Comparison, check: str) -> bool:
    """Says whether the check reaches a change that is no function.

    A changed constant is never seen to run, and affects what the check writes all the same.
    """
    reach = comparison.tracing_pass.reaches.get(check)
    if reach is None:
        return False
    return not comparison.trees.changes.function_ids.issuperset(reach.reached)


def _run_writers_on_the_parent(comparison: Comparison, files: set[str]) -> None:
    """Runs, untimed, the parent's version of each benchmark that has used one of these files.

    Nothing observes a timed run, so this is the only way to learn whether the parent reads such a file back.
    """
    trees = comparison.trees
    notes_by_test = trees.launcher.runs.notes_by_test()
    items = []
    for benchmark in comparison.parent.plan.benchmarks:
        if any(note.target in files for note in notes_by_test[benchmark.id]):
            items.append(RunItem(id=benchmark.id))
    trees.run(trees.parent, items)


def _was_spared_a_change(comparison: Comparison, check: str) -> bool:
    """Says whether the check ran a changed function in the user's run that nothing ran again in the patch's tree.

    A server has then most likely kept the result of the first run.
    """
    tracing_pass = comparison.tracing_pass
    if check not in tracing_pass.traces or tracing_pass.traces[check].is_partial:
        return False
    ran_again = set(tracing_pass.proof.collection.touched_changes)
    for trace in tracing_pass.traces.values():
        ran_again.update(trace.touched_changes)
    for change in comparison.tests.changes_reached_by(check):
        if change in comparison.trees.changes.function_ids and change not in ran_again:
            return True
    return False
