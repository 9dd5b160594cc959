"""Each tree's tests, as a real session lists them. The parent is not asked where it is proven to have the patch's."""

import ast
import os
import re
from pathlib import Path

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import environment, events
from pytest_maremark.record.events import Audit, CollectionError, Plan
from pytest_maremark.report.untimed import why_nothing_is_timed
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.messages import Collected
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.reach.units import Unit
from pytest_maremark.source.spec.configuration import (
    read_deciding_settings,
    read_gate_settings,
    read_whole_configuration,
)
from pytest_maremark.source.spec.layout import SpecRules, rules_of
from pytest_maremark.source.spec.uncollected import benchmark_files_left_out
from pytest_maremark.source.trees.checkouts import Checkout

from .patch_tests import PatchTests, skipped_for_an_unknown_cause
from .trees import Trees, configuration_of

# Ways of being a check that an item does not show: it runs Hypothesis, or fetches a fixture by name, as it goes.
_MAY_HIDE_A_CHECK = re.compile(
    rb"""(import|from) +hypothesis|["'](bench|benchmark|maremark_seed)["']|benchmark.only|codspeed"""
)
_MARKS = re.compile(r"^\s*@|mark")


def list_tests(trees: Trees, tests: PatchTests, own: Journal) -> tuple[Collected, Collected]:
    after = _collected(trees, trees.patch, own, trees.request.source.repository)
    if tests.parent_collects_alike:
        return _collected(trees, trees.parent, own, trees.request.source.repository), after
    trees.request.progress.stage("listing the parent's tests")
    # It also runs what the patch skips, which would otherwise take another session.
    skipped = [] if tests.sessions.xdist_workers else skipped_for_an_unknown_cause(tests)
    on_parent = tests.on_parent = _listing(tests, trees.parent, skipped)
    before = _collected(trees, trees.parent, on_parent, trees.parent.folder)
    if own.failed_start:
        if on_parent.failed_start:
            raise TreeFailed(f"pytest does not start on either tree: {own.failed_start.message}", "parent", "patch")
        before.plan = Plan()  # nothing was removed from a patch that does not start
    elif any(error.module not in own.errors for error in before.errors):
        _forgive_the_copies(trees, tests, before, after, own)
    if elsewhere := _left_to_other_jobs(trees, tests, before, after, own):
        before.plan.tests = [test for test in before.plan.tests if test not in elsewhere]
    return before, after


def _listing(tests: PatchTests, tree: Checkout, to_run: list[str]) -> Journal:
    repeat = Repeat(sequences=[to_run] if to_run else [], is_brief=True)
    return tests.sessions.run(tree, repeat, *[] if to_run else ["--assert=plain"])


def _left_to_other_jobs(trees: Trees, tests: PatchTests, before: Collected, after: Collected, own: Journal) -> set[str]:
    """The parent's tests that the patch still has, and that a plugin such as a splitter kept from the user's run."""
    if not own.listed or own.errors:
        return set()
    absent = set(before.plan.tests).difference(own.listed.tests)
    if own.listed.collected == len(own.listed.tests):
        # Nothing was deselected, so a plugin can only have passed over whole modules.
        unread = trees.patch.entries.keys() - set(after.modules)
        absent = {test for test in absent if Path(trees.patch.project, module_of(test)).as_posix() in unread}
    if not absent:
        return set()
    trees.request.progress.stage("looking for the tests that were left to other jobs")
    is_reconfigured = before.whole_configuration != after.whole_configuration
    doubtful = absent if is_reconfigured else _may_be_singled_out(trees, absent)
    repeat = Repeat(sequences=[], is_brief=True, wanted=sorted(absent - doubtful), wanted_anywhere=sorted(doubtful))
    listed = tests.sessions.run(trees.patch, repeat, "--assert=plain").listed
    # If the user's run had other code than the copy, and collected other tests, that may be why it lacks them.
    had_other_code = trees.builds_differ or any(closed.ran_an_installed_copy for closed in own.closings)
    if not listed or (had_other_code and listed.collected != own.listed.collected):
        return set()
    elsewhere = absent.intersection(listed.tests)
    trees.wanted += sorted(elsewhere)
    return elsewhere


def _may_be_singled_out(trees: Trees, absent: set[str]) -> set[str]:
    """Those that the patch may have told an installed plugin to drop, by a marker or in a list of tests."""
    doubtful: set[str] = set()
    for edit in trees.edits:
        if edit.is_file and not edit.path.endswith(".py"):
            files = [tree.folder / edit.path for tree in (trees.parent, trees.patch)]
            texts = [file.read_text("utf-8", "replace") for file in files if file.is_file()]
            words = set(re.findall(r"\w+", " ".join(texts)))
            doubtful.update(test for test in absent if _function_of(test) in words)
        elif _markers_in(edit.old) != _markers_in(edit.new) and trees.layout.is_spec(edit.path):
            if not trees.layout.is_test_module(edit.path):
                return absent
            if edit.is_function and not edit.old:
                continue  # a new test's markers are its own
            doubtful.update(test for test in absent if module_of(test) == trees.id_of(edit.path))
    return doubtful


def _function_of(test: str) -> str:
    return test.partition("[")[0].rpartition("::")[2]


def _markers_in(units: list[Unit]) -> list[str]:
    return [line for unit in units for line in ast.unparse(unit.node).splitlines() if _MARKS.search(line)]


def _forgive_the_copies(trees: Trees, tests: PatchTests, before: Collected, after: Collected, own: Journal) -> None:
    """A module that loads in the checkout, and in neither copy, needs something that the copies lack."""
    in_copy = {error.module: error.message for error in _errors_of(_listing(tests, trees.patch, []))}
    for error in [one for one in before.errors if in_copy.get(one.module) == one.message]:
        if error.module not in own.errors:
            before.errors.remove(error)
            is_whole = error.module in events.WHOLE_TREE
            before.plan.tests += [test for test in after.plan.tests if is_whole or error.hides(test)]
            what = "pytest does not start" if is_whole else f"{error.module} does not load"
            after.notes.append(
                f"{what} in the gate's copies, so a test that the patch drops there is not noticed: {error.message}"
            )


def _errors_of(journal: Journal) -> list[CollectionError]:
    return [journal.failed_start] if journal.failed_start else list(journal.errors.values())


def _collected(trees: Trees, tree: Checkout, journal: Journal, ran_in: Path) -> Collected:
    file, opened, listed = configuration_of(tree, trees.request.invocation), journal.opened, journal.listed
    patterns = opened.test_patterns if opened else []
    modules = {Path(os.path.relpath(module, ran_in)).as_posix() for module in (listed.modules if listed else ())}
    modules |= {Path(tree.project, module_of(module)).as_posix() for module in journal.errors}
    collected = Collected(
        errors=_errors_of(journal),
        audit=Audit(),
        plan=Plan(tests=list(listed.tests) if listed else []),
        environment=environment.capture(),
        settings=read_gate_settings(file),
        pytest_settings=read_deciding_settings(file),
        whole_configuration=read_whole_configuration(file),
        spec_rules=rules_of(tree.folder, tree.folder / tree.project, patterns, trees.settings.spec_paths),
        modules=sorted(modules),
        imported=dict.fromkeys(listed.imported if listed else (), ""),
    )
    if opened and listed and tree is trees.patch:
        left_out = benchmark_files_left_out(tree.folder, list(tree.entries), modules, patterns)
        deselected = listed.collected - len(listed.tests)
        collected.notes.append(why_nothing_is_timed(listed.collected, 0, deselected, opened.filters, left_out))
    return collected


def may_have_checks(trees: Trees, tests: PatchTests) -> bool:
    """Whether either tree may have a benchmark or a property, or implements one of our hooks."""
    own = tests.own
    assert own is not None
    if own.failed_start:
        return False
    if any(journal and journal.listed and journal.listed.has_checks for journal in (own, tests.on_parent)):
        return True
    rules = (rules_of(tree.folder, tree.folder / tree.project, (), None) for tree in (trees.parent, trees.patch))
    if any(closed.hook_files for closed in own.closings) or any(one != SpecRules() for one in rules):
        return True
    files = [trees.patch.folder / path for path in trees.patch.entries]
    files += [trees.parent.folder / path for path in trees.parent.differing(trees.patch)]
    return any(_MAY_HIDE_A_CHECK.search(file.read_bytes()) for file in files if file.suffix == ".py" and file.is_file())
