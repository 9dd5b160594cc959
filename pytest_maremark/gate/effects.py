"""What the records must say about effects: the confined runs that did not count, and state that both sides share."""

from collections import defaultdict
from collections.abc import Iterator

from pytest_maremark.effects.notes import DID_NOT_COUNT, Note
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.messages import RunItem

_MOST_NAMES = 3


def note_refusals(comparison: Comparison) -> None:
    by_need: dict[str, list[str]] = defaultdict(list)
    for check, refusal in sorted(comparison.trees.launcher.runs.refused.items()):
        by_need[refusal.in_words].append(check)
    for need, checks in by_need.items():
        more = f" and {len(checks) - _MOST_NAMES} more" if len(checks) > _MOST_NAMES else ""
        names = ", ".join(checks[:_MOST_NAMES]) + more
        comparison.patch.emit(events.Note(text=f"{names}: {DID_NOT_COUNT}{need}"))


def note_shared_state(comparison: Comparison) -> None:
    """A benchmark or a property proves nothing if the parent's side is handed what the patch's code has made."""
    runs = comparison.trees.launcher.runs
    left_by_the_patch = _files_written_by_changed_code(comparison, runs.notes_by_test())
    if left_by_the_patch:
        _run_writers_on_the_parent(comparison, left_by_the_patch)
    notes = runs.notes_by_test()
    for check in sorted(comparison.patch.checks & comparison.parent.checks):
        read = {note.target for note in notes[check] if note.effect == "read"}
        for path in sorted(read & left_by_the_patch):
            comparison.patch.emit(events.Leftover(check=check, path=path))
        uses_a_server = any(note.effect in ("server", "machine") for note in notes[check])
        if uses_a_server and any(_changes_not_run_again(comparison, check)):
            comparison.patch.emit(events.Leftover(check=check, path=""))


def _files_written_by_changed_code(comparison: Comparison, notes: dict[str, list[Note]]) -> set[str]:
    """Leaves out what was written before any change had run, as a library's own cache mostly is."""
    tests, reaches = comparison.tests, comparison.first.reaches
    changes_ran_at_import = bool(tests.met_outside_tests & comparison.trees.changes.function_ids)
    files = set()
    for test, its_notes in notes.items():
        has_run_a_change = tests.met_a_change(test) or (test in reaches and bool(reaches[test].ran))
        if has_run_a_change or changes_ran_at_import or _is_reached_by_a_statement(comparison, test):
            files |= {note.target for note in its_notes if note.effect in ("output", "store")}
    return files


def _is_reached_by_a_statement(comparison: Comparison, check: str) -> bool:
    """A changed constant is not run, and bears on what a check writes all the same."""
    reach = comparison.first.reaches.get(check)
    return reach is not None and not comparison.trees.changes.function_ids.issuperset(reach.reached)


def _run_writers_on_the_parent(comparison: Comparison, files: set[str]) -> None:
    """Nothing observes a timed run, so that is the only way to learn whether the parent reads such a file back."""
    trees, notes = comparison.trees, comparison.trees.launcher.runs.notes_by_test()
    writers = [
        planned.id for planned in comparison.parent.plan.benchmarks if files & {one.target for one in notes[planned.id]}
    ]
    trees.run(trees.parent, [RunItem(id=name) for name in writers])


def _changes_not_run_again(comparison: Comparison, check: str) -> Iterator[str]:
    """Yields the changed functions that it ran in the user's run, and was spared when it ran in the patch's copy."""
    first = comparison.first
    if check not in first.traces or first.traces[check].is_partial:
        return
    ran_again = first.proof.collection.met.union(*(trace.met for trace in first.traces.values()))
    for change in comparison.tests.met_by(check):
        if change in comparison.trees.changes.function_ids and change not in ran_again:
            yield change
