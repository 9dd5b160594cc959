"""The stage that names, of several bumps, those without which a failed test passes or a broken module loads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pytest_maremark import system
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.dependencies import Bump
from pytest_maremark.source.trees.scratch import remove

from .table import repeats_by_test

T = TypeVar("T")

_MOST_CAUSES = 4
_BUDGETS = 6
_LEAST_SECONDS = 60


def name_breaking_bumps(comparison: Comparison) -> None:
    """Nothing found here changes the decision."""
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    bumps = [bump for bump in trees.dependencies.bumps if bump.is_private]
    if not bumps or trees.request.glance_pairs:
        return
    repeats = repeats_by_test(parent.so_far(), patch.so_far())
    modules = {error.module for error in patch.recording.record.lines.all(events.CollectionError)}
    broken = [*sorted(modules), *(test for test in repeats if not repeats[test].comes_and_goes)]
    broken = [one for one in broken if one in modules or repeats[one].reason != "already_failing"]
    if not broken:
        return
    trees.request.progress.stage("looking for the bump that did it")
    search = _Search(trees, tests, bumps, modules)
    try:
        broken = search.mended(broken, bumps)
        for _ in range(_MOST_CAUSES):
            if not broken or not (found := search.fewest_for(broken[0])):
                break
            mended = [broken[0], *(broken[1:] if found == bumps else search.mended(broken[1:], found))]
            patch.emit(events.BreakingBump(checks=mended, bumps=[bump.id for bump in found]))
            broken = [one for one in broken if one not in mended]
    except TimeoutError:
        patch.emit(events.Note(text="the time was up before the bump that did it was found"))
    finally:
        remove(search.tree.folder)


class _Search:
    """In one copy of the patch's tree, where each bump can be taken back."""

    def __init__(self, trees: Trees, tests: PatchTests, bumps: list[Bump], modules: set[str]) -> None:
        self._trees, self._tests, self._bumps, self._modules = trees, tests, bumps, modules
        self.tree = trees.patch.with_files_of(trees.parent, [], "q")
        self._taken_back: set[str] = set()
        self._deadline = system.seconds() + max(_BUDGETS * trees.settings.rerun_budget, _LEAST_SECONDS)

    def fewest_for(self, check: str) -> list[Bump]:
        """Empty if it passes in the copy with all of them, as one does that fails only after other tests."""
        if self.mended([check], []):
            return []
        return fewest(self._bumps, lambda bumps: bool(self.mended([check], bumps)))

    def mended(self, checks: list[str], without: Sequence[Bump]) -> list[str]:
        if not checks:
            return []
        if system.seconds() > self._deadline:
            raise TimeoutError
        files = {path for bump in without for path in bump.files}
        self.tree.take_files_of(self._trees.patch, sorted(self._taken_back - files))
        self.tree.take_files_of(self._trees.parent, sorted(files - self._taken_back))
        self._taken_back = files
        self._trees.forget_assignment(self.tree)
        names = [check for check in checks if check not in self._modules]
        is_whole = any(check in events.WHOLE_TREE or not check.endswith(".py") for check in self._modules & set(checks))
        modules = None if is_whole else sorted(set(map(module_of, checks)))
        repeat = Repeat(sequences=[names] if names else [], modules=modules, is_brief=True)
        journal = self._tests.sessions.run_all(self.tree, repeat)
        passed = {line.id for line in journal.lines if line.status == "pass" and not line.failure}
        loaded = self._modules - journal.errors.keys() if journal.listed else set()
        return [check for check in checks if check in passed or check in loaded]


def fewest(suspects: list[T], is_enough: Callable[[list[T]], bool], kept: Sequence[T] = ()) -> list[T]:
    """All of them, with `kept`, are enough. Of those returned, none can be spared."""
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    for half in (first, second):
        if is_enough([*kept, *half]):
            return fewest(half, is_enough, kept)
    first = fewest(first, is_enough, [*kept, *second])
    return first + fewest(second, is_enough, [*kept, *first])
