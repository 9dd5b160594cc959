"""The stage that names, of several bumps, those without which a failed test passes or a broken module loads.

It works in one copy of the patch's tree, where any set of bumps can be taken back. It finds the fewest that mend the
first broken check, credits them with all the other checks that they mend, and goes on with those that are left.

A *bump* is a dependency of which a tree needs another version than the installed one (`source/trees/dependencies.py`).
To *take it back* is to give the copy the parent's files of it.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pytest_maremark import system
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.dependencies import Bump
from pytest_maremark.source.trees.scratch import remove

from .table import repeats_by_test

T = TypeVar("T")

_MAX_CAUSES = 4
"""At most this many different sets of bumps are looked for, since each search takes several sessions."""

_RERUN_BUDGETS = 6
"""The searches together get this many times `maremark_rerun_budget`."""

_LEAST_SECONDS = 60
"""They get this long, however small that budget is."""


def name_breaking_bumps(comparison: Comparison) -> None:
    """Records which bumps broke which tests and modules. That never changes the decision."""
    trees = comparison.trees
    patch = comparison.patch
    # Only a bump that has been installed in the trees can have broken anything there.
    bumps = [bump for bump in trees.dependencies.bumps if bump.is_private]
    if not bumps or trees.request.glance_pairs:
        return
    repeats = repeats_by_test(comparison.parent.so_far(), patch.so_far())
    broken_modules = {error.module for error in patch.recording.record.lines.all(events.CollectionError)}
    steady_failures = [test for test in repeats if not repeats[test].is_intermittent]
    broken = []
    for check in (*sorted(broken_modules), *steady_failures):
        if check in broken_modules or repeats[check].reason != "already_failing":
            broken.append(check)
    if not broken:
        return

    trees.request.progress.stage("looking for the bump that did it")
    search = _BumpSearch(trees, comparison.tests, bumps, broken_modules)
    try:
        _record_causes(search, broken, patch)
    except TimeoutError:
        patch.emit(events.Note(text="the time was up before the bump that did it was found"))
    finally:
        search.remove_its_tree()


class _BumpSearch:
    """Tries checks with some bumps taken back. A check is a test here, or a module that does not load."""

    def __init__(self, trees: Trees, tests: PatchTests, bumps: list[Bump], broken_modules: set[str]) -> None:
        self.all_bumps = bumps
        self._trees = trees
        self._tests = tests
        self._broken_modules = broken_modules
        self._tree = trees.patch.with_files_of(trees.parent, [], "q")
        self._files_taken_back: set[str] = set()
        self._deadline = system.seconds() + max(_RERUN_BUDGETS * trees.settings.rerun_budget, _LEAST_SECONDS)

    def remove_its_tree(self) -> None:
        remove(self._tree.folder)

    def fewest_that_mend(self, check: str) -> list[Bump]:
        """Returns the bumps that must be taken back for this check, which taking all of them back is known to mend.

        There are none if it passes here with every bump in place, as a test does that fails only after other tests.
        """
        if self.mended([check], without=[]):
            return []
        return fewest(self.all_bumps, lambda bumps: bool(self.mended([check], without=bumps)))

    def mended(self, checks: list[str], *, without: Sequence[Bump]) -> list[str]:
        """Returns the checks that pass, or load, without these bumps. It raises `TimeoutError` once the time is up."""
        if not checks:
            return []
        if system.seconds() > self._deadline:
            raise TimeoutError
        self._take_back(without)
        journal = self._tests.sessions.run_all(self._tree, self._repeat_of(checks))
        passed = {line.id for line in journal.lines if line.status == "pass" and not line.failure}
        loaded = self._broken_modules - journal.errors.keys() if journal.listed else set()
        return [check for check in checks if check in passed or check in loaded]

    def _take_back(self, bumps: Sequence[Bump]) -> None:
        """Gives the tree the parent's files for exactly these bumps, and the patch's for all others."""
        files: set[str] = set()
        for bump in bumps:
            files |= bump.files
        self._tree.take_files_of(self._trees.patch, sorted(self._files_taken_back - files))
        self._tree.take_files_of(self._trees.parent, sorted(files - self._files_taken_back))
        self._files_taken_back = files
        self._trees.forget_assignment(self._tree)

    def _repeat_of(self, checks: list[str]) -> Repeat:
        """Returns a session that loads the modules among these checks, and runs the tests."""
        tests = [check for check in checks if check not in self._broken_modules]
        failed_to_load = [check for check in checks if check in self._broken_modules]
        # What failed to load may be no single file, but a folder or pytest's own start.
        needs_everything = any(name in events.WHOLE_TREE or not name.endswith(".py") for name in failed_to_load)
        modules = None if needs_everything else sorted({module_of(check) for check in checks})
        return Repeat(sequences=[tests] if tests else [], modules=modules, is_brief=True)


def _record_causes(search: _BumpSearch, broken: list[str], patch: Side) -> None:
    # A check that still fails with every bump taken back has another cause.
    unexplained = search.mended(broken, without=search.all_bumps)
    for _ in range(_MAX_CAUSES):
        if not unexplained:
            return
        first_check, *other_checks = unexplained
        culprits = search.fewest_that_mend(first_check)
        if not culprits:
            return
        takes_all_back = culprits == search.all_bumps
        also_mended = other_checks if takes_all_back else search.mended(other_checks, without=culprits)
        mended = [first_check, *also_mended]
        patch.emit(events.BreakingBump(checks=mended, bumps=[bump.id for bump in culprits]))
        unexplained = [check for check in unexplained if check not in mended]


def fewest(suspects: list[T], is_enough: Callable[[list[T]], bool], kept: Sequence[T] = ()) -> list[T]:
    """Returns a part of the suspects that is enough together with `kept`, and of which none can be spared.

    All the suspects, together with `kept`, must be known to be enough.
    """
    if len(suspects) == 1:
        return suspects
    middle = len(suspects) // 2
    first_half = suspects[:middle]
    second_half = suspects[middle:]
    for half in (first_half, second_half):
        if is_enough([*kept, *half]):
            return fewest(half, is_enough, kept)
    # Each half holds something that is needed, so each is narrowed down while the other is kept.
    needed_of_the_first = fewest(first_half, is_enough, [*kept, *second_half])
    needed_of_the_second = fewest(second_half, is_enough, [*kept, *needed_of_the_first])
    return needed_of_the_first + needed_of_the_second
