"""How near a test is to a change, by the names in its source. Names are matched by their spelling alone.

No test is seen to run a constant, a template or a dependency. So a walk starts from the change's name, and takes one
step to each function that has a name found so far. A test is near if it has a name that the walk found early.

A *unit* is a function, a class or a statement of a module, and its *words* are the names in it (see
`source/reach/units.py`). `choosing.py` prefers the nearest tests.
"""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.session.job import module_of
from pytest_maremark.source.reach.units import Unit

from . import thresholds
from .changed_code import ChangedCode
from .ids import name_in, name_in_a_call, path_in


class _Distance(NamedTuple):
    """How far a test is from the changes. The earlier fields count first."""

    steps_from_the_test: int
    steps_from_its_module: int
    has_an_unrelated_file_name: bool


class Nearness:
    """Reads the patch's sources to tell which tests name a change, or name something that leads to it."""

    def __init__(self, trees: Trees, changed: ChangedCode) -> None:
        self._trees = trees
        self._changed = changed
        self._units_by_module: dict[str, dict[str, Unit]] = {}

    def definition_of(self, test: str) -> Unit | None:
        """Returns the test's function, or None if its module does not define one of that name."""
        without_parameters, _, _ = test.partition("[")
        module, _, name = without_parameters.partition("::")
        if module not in self._units_by_module:
            units = self._trees.index.units(self._trees.path_of(module))
            self._units_by_module[module] = {unit.name: unit for unit in units}
        return self._units_by_module[module].get(name.replace("::", "."))

    def named_by(self, test: str, changes: Iterable[str]) -> frozenset[str]:
        """Returns those of these changed functions that the test's source names."""
        named = set()
        for change in changes:
            name = name_in_a_call(name_in(change))
            # Most modules lack the word, and need not be parsed.
            if name in self._trees.index.words(self._trees.path_of(test)) and name in self._words_of(test):
                named.add(change)
        return frozenset(named)

    def distances(self, tests: Collection[str], changes: Collection[str]) -> dict[str, int]:
        """Returns a rank for each test, from 0 for those nearest to these changes. Equally near tests share a rank."""
        steps_by_name = self._steps_from(changes)
        steps_by_module = {}
        for module in {module_of(test) for test in tests}:
            words = self._trees.index.words(self._trees.path_of(module))
            steps_by_module[module] = _fewest_steps(steps_by_name, words)
        modules = sorted(steps_by_module, key=lambda module: (steps_by_module[module], module))
        modules_to_parse = modules[: thresholds.MOST_NEAR_MODULES]
        changed_stems = {_stem_of(path_in(change)).strip("_") for change in changes}

        distances = {}
        for test in tests:
            module = module_of(test)
            words_of_the_test = self._words_of(test) if module in modules_to_parse else set()
            distances[test] = _Distance(
                steps_from_the_test=_fewest_steps(steps_by_name, words_of_the_test),
                steps_from_its_module=steps_by_module[module],
                has_an_unrelated_file_name=not any(stem in module for stem in changed_stems),
            )
        nearest_first = sorted(set(distances.values()))
        ranks = {distance: rank for rank, distance in enumerate(nearest_first)}
        return {test: ranks[distance] for test, distance in distances.items()}

    def _steps_from(self, changes: Collection[str]) -> dict[str, int]:
        """Returns the names that lead to these changes, each with the number of functions in between."""
        users = [name for name, target in self._changed.targets.items() if target.change.function in changes]
        newest_names = set()
        for change in (*changes, *users):
            newest_names.update(_names_for(change))
        steps_by_name = dict.fromkeys(newest_names, 0)
        for step in range(1, thresholds.STEPS_BY_NAME):
            if len(steps_by_name) >= thresholds.MOST_NAMES:
                break
            newest_names = self._names_of_the_users_of(newest_names) - steps_by_name.keys()
            steps_by_name |= dict.fromkeys(newest_names, step)
        return steps_by_name

    def _names_of_the_users_of(self, names: set[str]) -> set[str]:
        """Returns the names of the project's functions and statements that have one of these names in them."""
        index = self._trees.index
        paths = [path for path in self._trees.layout.code if not names.isdisjoint(index.words(path))]
        names_of_users = set()
        for path in paths[: thresholds.MOST_MODULES_FOR_A_STEP]:
            for unit in index.units(path):
                if not names.isdisjoint(unit.words):
                    names_of_users.update(unit.known_as)
        return names_of_users

    def _words_of(self, test: str) -> set[str]:
        """Returns the names in a test, and in the statements of its module that make the variables which it uses."""
        definition = self.definition_of(test)
        if definition is None:
            return set()
        words = set(definition.words)
        for unit in self._units_by_module[module_of(test)].values():
            if unit.kind == "statement" and not definition.words.isdisjoint(unit.binds):
                words |= unit.words
        return words


def _fewest_steps(steps_by_name: Mapping[str, int], words: Iterable[str]) -> int:
    """Returns the steps of the nearest of these words. If the walk found none, that is one more than it takes."""
    names = steps_by_name.keys() & words
    return min((steps_by_name[name] for name in names), default=thresholds.STEPS_BY_NAME)


def _stem_of(path: str) -> str:
    """Returns a file's name without its suffixes, or a dependency's without the versions that follow a space."""
    before_any_dot, _, _ = posixpath.basename(path).partition(".")
    stem, _, _ = before_any_dot.partition(" ")
    return stem


def _names_for(change: str) -> list[str]:
    """Returns the names by which code may refer to a function, a statement, a file or a dependency."""
    name = name_in(change)
    # A statement that binds several names has them all in its id, joined by commas.
    words = name.replace(",", ".").split(".") if name else [_stem_of(path_in(change))]
    return [word.replace("-", "_") for word in words if not word.startswith("__")]
