"""The stage that asks the parent about each test that the patch's side skips or lacks.

`pytest.importorskip` turns a module that the patch broke into a skip, at times of a whole file of tests.
"""

from ..record import events
from ..session.job import Repeat, module_of
from ..session.watch import IMPORTED
from .patch_tests import PatchTests
from .trees import Side, Trees


def skipped_for_an_unknown_cause(tests: PatchTests) -> list[str]:
    """Those that may well run on the parent."""
    skipped = list(dict.fromkeys(line.id for line in tests.lines if line.status == "skip"))
    if tests.in_copy or not (tests.own and tests.parent_collects_alike):
        return skipped
    # Until a process has met a change, it does what it would do on the parent.
    outside = any(not change.startswith(IMPORTED) for change in tests.met_outside_tests)
    after_a_change: set[str] = set()
    for sequence in tests.own.sequences:
        start = next((place for place, test in enumerate(sequence) if outside or test in tests.own.met), len(sequence))
        after_a_change.update(sequence[start:])
    return [test for test in skipped if test in after_a_change and test not in tests.own.declared_skips]


def ask_about_absent_tests(trees: Trees, parent: Side, patch: Side, tests: PatchTests) -> None:
    checks, on_parent = parent.checks | patch.checks, set(parent.plan.tests)
    errors = patch.recording.record.lines.all(events.CollectionError)
    edited = {trees.id_of(path) for path in trees.parent.differing(trees.patch)}
    present = set(patch.collected.plan.tests)
    gone = [test for test in parent.plan.tests if test not in present and module_of(test) not in edited]
    if tests.own and tests.in_copy and tests.in_copy.listed:
        gone += sorted({line.id for line in tests.own.lines} - set(tests.in_copy.planned))
    gone = [test for test in gone if not any(error.hides(test) for error in errors)]
    asked = [test for test in (*skipped_for_an_unknown_cause(tests), *gone) if test in on_parent and test not in checks]
    answers = {line.id: line for line in (tests.on_parent.lines if tests.on_parent else ())}
    if (open_questions := [test for test in asked if test not in answers]) and not trees.request.glance_pairs:
        trees.request.progress.stage("asking the parent about tests that did not run")
        modules = sorted(set(map(module_of, open_questions))) if tests.parent_collects_alike else None
        repeat = Repeat(sequences=[open_questions], modules=modules, is_brief=True)
        answers |= {line.id: line for line in tests.sessions.run_all(trees.parent, repeat).lines}
    failed = set(tests.failed)
    for line in (answers[test] for test in dict.fromkeys(asked) if test in answers and test not in failed):
        parent.emit(events.Test(id=line.id, status=line.status, reason=line.reason))
        if line.status == "pass" and module_of(line.id) not in edited:
            patch.emit(events.Silenced(check=line.id))
