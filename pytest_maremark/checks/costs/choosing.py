"""The order in which tests are tried, from what the user's own run has told of them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...comparison.comparison import Comparison
from ...costs.search import ChangedCode, in_turns
from ...reach.units import Unit
from ...session.job import module_of

_MOST_FOR_EACH_CHANGE = 500
_QUICK = 0.01
"""Of the budget, for one test."""
_MANY_ROWS, _FOR_MANY_ROWS = 5, 0.2
"""The latter is a share of the budget."""
_MOST_STEPS = 4
"""By name, from a change to a test."""


class Chooser:
    def __init__(self, comparison: Comparison, changed: ChangedCode, tests: Iterable[str], budget: float) -> None:
        self._trees, self._changed, self._reaches = comparison.trees, changed, comparison.first.reaches
        self._tests, self._budget = list(tests), budget
        self._started_processes = comparison.tests.started_processes
        self._is_watched = comparison.tests.sessions.is_watched
        self.seconds = {test: seconds for one in comparison.tests.journals for test, seconds in one.seconds.items()}
        self._repeats = {test: own for one in comparison.tests.journals for test, own in one.repeats.items()}
        self._definitions: dict[str, dict[str, Unit]] = {}
        self.by_change: dict[str, list[str]] = defaultdict(list)
        """The tests that ran each."""
        for test in (test for test in self._tests if test in self._reaches):
            for change in self._reaches[test].ran:
                self.by_change[change].append(test)
        causes = (*(target.change for target in changed.targets.values()), *changed.others)
        self._changes = list(dict.fromkeys(cause.function for cause in causes))
        self._met = in_turns(self.by_change.get(change, ()) for change in self._changes)
        # No test is known to meet a statement, or what runs at import or in a shared fixture, so any may.
        is_anywhere = changed.bears_on_imports or not self._is_watched or len(self._met) < 3
        unmet = [change for change in self._changes if change not in self.by_change]
        self._nearest = self._near(unmet or self._changes) if is_anywhere else []
        self.with_many_rows = self._with_many_rows(self._met or self._nearest[:8])
        """Those that are tried whatever the budget."""

    def in_order(self) -> list[str]:
        """Each change and each repeated query gets a test before any gets a second. Slow tests come last."""
        changed, met, near, budget = self._changed, self._met, self._nearest, self._budget
        drivers = [self._for_one_change(change) for change in self._changes if change in self.by_change]
        lists = [
            *drivers,
            self._varied(near)[: _MOST_FOR_EACH_CHANGE if changed.others or not met else 8],
            self._varied(test for test in self._tests if test in self._started_processes)[:3],
            self._repeating([*met, *near]),
        ]
        seconds = defaultdict(float, self.seconds)
        quick = in_turns([test for test in own if seconds[test] <= _QUICK * budget] for own in lists)
        only_slow = [min(own, key=seconds.__getitem__) for own in lists if own and set(own).isdisjoint(quick)]
        # The patch may be why a test is slow.
        slowest = sorted(met, key=seconds.__getitem__, reverse=True)
        affordable = [test for test in slowest if seconds[test] < 4 * _QUICK * budget][:2]
        first, second = quick[: len(lists)], quick[: 4 * len(lists)]
        return list(
            dict.fromkeys([*first, *self.with_many_rows, *only_slow, *second, *affordable, *quick, *slowest[:2]])
        )

    def _with_many_rows(self, tests: list[str]) -> list[str]:
        """Returns the quickest test for each line that sent one kind of thing often enough for an N+1.

        Such tests are slow for their rows, and the budget would leave them out.
        """
        repeated = [(count, line, test) for test in tests for line, count in self._repeats.get(test, {}).items()]
        repeated.sort(key=lambda one: (-min(one[0], _MANY_ROWS), self.seconds.get(one[2], 0)))
        chosen, covered, seconds = list[str](), set[str](), 0.0
        for count, line, test in repeated:
            cost = self.seconds.get(test, 0)
            if count > 2 and line not in covered and (not chosen or seconds + cost < _FOR_MANY_ROWS * self._budget):
                chosen.append(test)
                covered |= {own for own, times in self._repeats[test].items() if times > 2}
                seconds += cost
        return chosen

    def _for_one_change(self, change: str) -> list[str]:
        """Returns the tests that ran it: those that name it, in turns with the others."""
        tests = self.by_change[change]
        name = change.rpartition("::")[2].removesuffix(".__init__").rpartition(".")[2]
        naming = {test for test in tests if name in self._words_of(test)}
        by_time = sorted(tests, key=lambda test: -self.seconds.get(test, 0))
        groups = (self._varied(test for test in by_time if (test in naming) == is_named) for is_named in (True, False))
        return in_turns(groups)[:_MOST_FOR_EACH_CHANGE]

    def _repeating(self, tests: list[str]) -> list[str]:
        """For each line that sent one kind of thing several times, the tests in which it did."""
        by_line: dict[str, list[str]] = defaultdict(list)
        for test in dict.fromkeys(tests):
            for line in self._repeats.get(test, ()):
                by_line[line].append(test)
        ranked = (sorted(own, key=lambda test: -min(self._repeats[test][line], 4)) for line, own in by_line.items())
        return in_turns(self._varied(own) for own in ranked if max(self._repeats[own[0]].values()) > 2)

    def _near(self, changes: list[str]) -> list[str]:
        """Returns all tests, and first those whose names lead to one of these changes in the fewest steps."""
        index, steps = self._trees.index, dict[str, int]()
        newest = {word for change in changes for word in _words_for(change)}
        newest |= {
            word
            for name, one in self._changed.targets.items()
            if one.change.function in changes
            for word in _words_for(name)
        }
        for step in range(_MOST_STEPS):
            steps |= dict.fromkeys(newest, step)
            if step + 1 < _MOST_STEPS and len(steps) < 200:
                paths = [path for path in self._trees.layout.code if not newest.isdisjoint(index.words(path))][:30]
                units = (unit for path in paths for unit in index.units(path) if not newest.isdisjoint(unit.words))
                newest = {name for unit in units for name in unit.known_as} - steps.keys()
            else:
                break
        stems = {posixpath.basename(change.partition("::")[0]).partition(".")[0].strip("_") for change in changes}
        by_module: Mapping[str, int] = {
            module: min(map(steps.__getitem__, steps.keys() & index.words(self._path_of(module))), default=_MOST_STEPS)
            for module in set(map(module_of, self._tests))
        }
        close = set(sorted(by_module, key=lambda module: (by_module[module], module))[:8])

        def distance(test: str) -> tuple[int, int, bool]:
            own = steps.keys() & self._words_of(test) if module_of(test) in close else ()
            is_named_so = any(stem in module_of(test) for stem in stems)
            return min(map(steps.__getitem__, own), default=_MOST_STEPS), by_module[module_of(test)], not is_named_so

        return sorted(self._tests, key=distance)

    def _varied(self, tests: Iterable[str]) -> list[str]:
        """Returns one case of each test function before the second of any."""
        by_function: dict[str, list[str]] = defaultdict(list)
        for test in tests:
            by_function[test.partition("[")[0]].append(test)
        return in_turns(by_function.values())

    def _path_of(self, module: str) -> str:
        return posixpath.normpath(posixpath.join(self._trees.patch.project, module))

    def definition_of(self, test: str) -> Unit | None:
        module, _, name = test.partition("[")[0].partition("::")
        if module not in self._definitions:
            self._definitions[module] = {unit.name: unit for unit in self._trees.index.units(self._path_of(module))}
        return self._definitions[module].get(name.replace("::", "."))

    def _words_of(self, test: str) -> set[str]:
        if len(self._definitions) > 30 and module_of(test) not in self._definitions:  # parsing takes longer than trying
            return set()
        return unit.words if (unit := self.definition_of(test)) else set()


def _words_for(change: str) -> list[str]:
    """Returns the names by which code may refer to a function, a statement, a file or a dependency."""
    path, _, name = change.partition("::")
    words = (
        name.replace(",", ".").split(".") if name else [posixpath.basename(path).partition(".")[0].partition(" ")[0]]
    )
    return [word.replace("-", "_") for word in words if not word.startswith("__")]
