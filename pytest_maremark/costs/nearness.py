"""How near a test is to a change by the names in its source. Names are matched by their spelling alone."""

import posixpath
from collections.abc import Collection, Iterable

from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.session.job import module_of
from pytest_maremark.source.reach.units import Unit

from . import thresholds
from .changed_code import ChangedCode


class Nearness:
    def __init__(self, trees: Trees, changed: ChangedCode) -> None:
        self._trees, self._changed = trees, changed
        self._definitions: dict[str, dict[str, Unit]] = {}

    def definition_of(self, test: str) -> Unit | None:
        module, _, name = test.partition("[")[0].partition("::")
        if module not in self._definitions:
            units = self._trees.index.units(self._trees.path_of(module))
            self._definitions[module] = {unit.name: unit for unit in units}
        return self._definitions[module].get(name.replace("::", "."))

    def named_by(self, test: str, changes: Iterable[str]) -> frozenset[str]:
        """Returns those of these changed functions that the test's source names."""
        named = set()
        for change in changes:
            name = change.partition("::")[2].removesuffix(".__init__").rpartition(".")[2]
            # Most modules lack the word, and need not be parsed.
            if name in self._trees.index.words(self._trees.path_of(test)) and name in self._words_of(test):
                named.add(change)
        return frozenset(named)

    def distances(self, tests: Collection[str], changes: Collection[str]) -> dict[str, int]:
        """Returns a rank for each test: by its own names first, then by its module's, and then by its file's name."""
        steps, far = self._steps_from(changes), thresholds.STEPS_BY_NAME
        by_module = {}
        for module in set(map(module_of, tests)):
            names = steps.keys() & self._trees.index.words(self._trees.path_of(module))
            by_module[module] = min(map(steps.__getitem__, names), default=far)
        nearest = sorted(by_module, key=lambda module: (by_module[module], module))[: thresholds.MOST_NEAR_MODULES]
        stems = {_stem_of(change.partition("::")[0]).strip("_") for change in changes}
        keys = {}
        for test in tests:
            module = module_of(test)
            own_names = steps.keys() & self._words_of(test) if module in nearest else set()
            is_named_after_it = any(stem in module for stem in stems)
            keys[test] = min(map(steps.__getitem__, own_names), default=far), by_module[module], not is_named_after_it
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
        return {test: ranks[key] for test, key in keys.items()}

    def _steps_from(self, changes: Collection[str]) -> dict[str, int]:
        """Returns the names that lead to these changes, each with the number of functions in between."""
        index = self._trees.index
        users = [name for name, target in self._changed.targets.items() if target.change.function in changes]
        newest = {word for change in (*changes, *users) for word in _words_for(change)}
        steps = dict.fromkeys(newest, 0)
        for step in range(1, thresholds.STEPS_BY_NAME):
            if len(steps) >= thresholds.MOST_NAMES:
                break
            paths = [path for path in self._trees.layout.code if not newest.isdisjoint(index.words(path))]
            units = [unit for path in paths[: thresholds.MOST_MODULES_FOR_A_STEP] for unit in index.units(path)]
            callers = [unit for unit in units if not newest.isdisjoint(unit.words)]
            newest = {name for unit in callers for name in unit.known_as} - steps.keys()
            steps |= dict.fromkeys(newest, step)
        return steps

    def _words_of(self, test: str) -> set[str]:
        unit = self.definition_of(test)
        return unit.words if unit else set()


def _stem_of(path: str) -> str:
    """A dependency's id has its versions after a space."""
    return posixpath.basename(path).partition(".")[0].partition(" ")[0]


def _words_for(change: str) -> list[str]:
    """Returns the names by which code may refer to a function, a statement, a file or a dependency."""
    path, _, name = change.partition("::")
    words = name.replace(",", ".").split(".") if name else [_stem_of(path)]
    return [word.replace("-", "_") for word in words if not word.startswith("__")]
