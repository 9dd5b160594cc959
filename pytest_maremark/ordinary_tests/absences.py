"""The stage that asks the parent about each test that the patch's side skips or lacks.

`pytest.importorskip` turns a module that the patch broke into a skip, at times of a whole file of tests.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests, skipped_for_an_unknown_cause
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.session.job import Repeat, module_of


def ask_about_absent_tests(comparison: Comparison) -> None:
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    if trees.request.glance_pairs:
        return
    checks, on_parent, is_edited = parent.checks | patch.checks, set(parent.plan.tests), _edited_tests(trees)
    errors, present = patch.recording.record.lines.all(events.CollectionError), set(patch.collected.plan.tests)
    gone = [test for test in parent.plan.tests if test not in present and not is_edited(test)]
    gone = [test for test in gone if not any(error.hides(test) for error in errors)]
    listed = next((journal.listed for journal in tests.journals if journal.listed), None)
    unnumbered = functools.partial(_unnumbered, listed.parameters if listed else {})
    fewer = Counter(map(unnumbered, parent.plan.tests)) - Counter(map(unnumbered, present)) if gone else ()
    gone = [test for test in gone if unnumbered(test) in fewer]
    skipped = [test for test in skipped_for_an_unknown_cause(tests) if test in on_parent]
    if tests.own and tests.in_copy and tests.in_copy.listed:
        skipped += sorted(tests.passed.intersection(on_parent).difference(tests.in_copy.planned))
    failed = set(tests.failed)
    asked = [test for test in dict.fromkeys((*skipped, *gone)) if test not in checks and test not in failed]
    answers = _answers_of_the_parent(trees, tests, asked)
    silenced = [test for test in asked if answers[test].status == "pass" and not is_edited(test)]
    of_the_copies = _run_in_any_copy(tests, silenced)
    for line in answers.values():
        is_evidence = line.id not in of_the_copies
        parent.emit(events.Test(id=line.id, status=line.status if is_evidence else "skip", reason=line.reason))
    for test in (test for test in silenced if test not in of_the_copies):
        patch.emit(events.Silenced(check=test))


def _unnumbered(parameters: Mapping[str, list[str]], test: str) -> str:
    """pytest names a case of objects by its parameter and its place, as in `[backend7]`.

    So a new case renames those after it.
    """
    function, bracket, case = test.partition("[")
    for name in parameters.get(function, ()):
        case = re.sub(rf"(?<![^-]){re.escape(name)}\d+(?=[-\]])", name, case)
    return function + bracket + case


def _edited_tests(trees: Trees) -> Callable[[str], bool]:
    """Whether the patch's edits to a test's module can explain its absence. An edit to another test there cannot."""
    by_name, whole = set(), set()
    for edit in (edit for edit in trees.edits if edit.aspects != {"place"}):
        units = [*edit.old, *edit.new]
        is_a_test = all(unit.kind == "function" and unit.binds[0].startswith("test") for unit in units)
        if edit.is_file:
            is_on_both = edit.path in trees.parent.entries and edit.path in trees.patch.entries
            explains_all = not (is_on_both and trees.layout.is_test_module(edit.path))
        else:
            by_name.add(f"{trees.id_of(edit.path)}::{units[0].name.replace('.', '::')}")
            only_adds_a_name = not edit.old and units[0].kind != "statement" and not units[0].has_own_decorator
            explains_all = not (is_a_test or only_adds_a_name)
        if explains_all:
            whole.add(trees.id_of(edit.path))
    return lambda test: module_of(test) in whole or test.partition("[")[0] in by_name


def _answers_of_the_parent(trees: Trees, tests: PatchTests, asked: list[str]) -> dict[str, events.Test]:
    answers = {line.id: line for line in (tests.on_parent.lines if tests.on_parent else ())}
    if open_questions := [test for test in asked if test not in answers]:
        trees.request.progress.stage("asking the parent about tests that did not run")
        modules = sorted(set(map(module_of, open_questions))) if tests.parent_collects_alike else None
        repeat = Repeat(sequences=[open_questions], modules=modules, is_brief=True)
        answers |= {line.id: line for line in tests.sessions.run_all(trees.parent, repeat).lines}
    # It may have been skipped, or have failed, for want of the tests before it in its module.
    sequences = [sequence for journal in tests.journals[:1] for sequence in journal.sequences]
    modules_with_a_change = {
        module_of(test) for journal in tests.journals for test in journal.met if tests.met_a_change(test)
    }
    doubtful = {test for test in asked if test in answers and answers[test].status != "pass"}
    doubtful = {
        test for test in doubtful if module_of(test) in modules_with_a_change and not tests.is_declared_skip(test)
    }
    if wanted := set(map(module_of, doubtful)):
        own = [[test for test in sequence if module_of(test) in wanted] for sequence in sequences]
        repeat = Repeat(sequences=list(filter(None, own)), modules=sorted(wanted), is_brief=True)
        lines = tests.sessions.run_all(trees.parent, repeat).lines if repeat.sequences else []
        answers |= {line.id: line for line in lines if line.id in doubtful}
    return {test: answers.get(test) or events.Test(id=test, status="skip") for test in asked}


def _run_in_any_copy(tests: PatchTests, silenced: list[str]) -> set[str]:
    """Those that the patch's copy runs too, or whose ids vary. It is then the setting that differs, and not the patch.

    That proves nothing where the user's run had an installed copy, from which the patch may have left something out.
    """
    own = tests.own
    if not (silenced and own and own.listed) or tests.in_copy or any(one.ran_an_installed_copy for one in own.closings):
        return set()
    # In order, since it may be what an earlier test did with the patch's code that has it skipped.
    sequences = [*own.sequences_up_to(set(silenced)), sorted(set(silenced).difference(own.planned))]
    sequences = sequences if tests.sessions.xdist_workers else [[test for one in sequences for test in one]]
    journal = tests.sessions.run_all(tests.trees.patch, Repeat(sequences=list(filter(None, sequences)), is_brief=True))
    listed = set(journal.listed.tests if journal.listed else ())
    varying = {test.partition("[")[0] for test in listed.difference(own.listed.tests) if "[" in test}
    passed = {line.id for line in journal.lines if line.status == "pass"}
    return {test for test in silenced if test in passed or test.partition("[")[0] in varying}
