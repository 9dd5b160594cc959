"""The stage that names the earlier test, or the module, without which a failed test passes."""

from collections.abc import Callable, Sequence

from pytest_maremark import system
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.session.job import Repeat, module_of

from .table import repeats_by_test

_MOST_TESTS = 4
_LEAST_SECONDS = 5


def name_earlier_tests(comparison: Comparison) -> None:
    """Within `maremark_rerun_budget`. Nothing found here changes the decision."""
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    if trees.request.glance_pairs or not tests.failed:
        return
    repeats, on_parent = repeats_by_test(parent.so_far(), patch.so_far()), set(parent.plan.tests)
    failed = [test for test in tests.failed if not repeats[test].comes_and_goes]
    failed = [test for test in failed if test not in patch.checks or repeats[test].every_parent]
    # The first of those that ran together was alone already.
    was_alone = next((test for test in tests.failed if test in on_parent), None)
    suspects = [test for test in failed if test != was_alone or not repeats[test].fails_alone]
    suspects.sort(key=lambda test: repeats[test].fails_alone)
    deadline = system.seconds() + max(trees.settings.rerun_budget, _LEAST_SECONDS)
    for test in suspects[:_MOST_TESTS]:
        search = _Search(tests, test, repeats[test].first.witness, deadline)
        if after := search.run(tests.sequence_of(test), patch.collected.plan.tests):
            names = [trees.replay_test(name).replay_arguments[0] for name in after]
            own = trees.replay_test(test)
            arguments = [*names, *own.replay_arguments] if "::" in after[0] else [own.replay_arguments[0], *names]
            arguments += [] if "::" in after[0] else own.replay_arguments[1:]
            command = [own.replay_command, *arguments] if len(after) <= 3 else []
            patch.emit(events.EarlierTest(check=test, after=after, reproduce=command))


class _Search:
    def __init__(self, tests: PatchTests, test: str, witness: str | None, deadline: float) -> None:
        self.tests, self.test, self.witness, self.deadline = tests, test, witness, deadline

    def run(self, sequence: list[str], every_test: list[str]) -> list[str]:
        """Empty if it fails alone too, or if the copy does not show the failure."""
        earlier = sequence[: sequence.index(self.test)]
        others = [module for module in dict.fromkeys(map(module_of, every_test)) if module != module_of(self.test)]
        if not (earlier or others) or self.witness == "Timeout" or self._fails([], []) is not False:
            return []
        if others and self._fails([], others):
            return self._fewest(others, lambda modules: self._fails([], modules))
        if earlier and self._fails(earlier, []):
            return self._fewest(earlier, lambda tests: self._fails(tests, []))
        return []

    def _fails(self, earlier: Sequence[str], modules: Sequence[str]) -> bool | None:
        """As it did in the user's run. None where it fails otherwise, or the time is up."""
        if system.seconds() > self.deadline:
            return None
        collected = list(dict.fromkeys([*map(module_of, earlier), module_of(self.test), *modules]))
        repeat = Repeat(sequences=[[*earlier, self.test]], modules=collected, is_brief=True)
        lines = [line for line in self.tests.sessions.run(self.tests.trees.patch, repeat).lines if line.id == self.test]
        if lines and lines[0].status == "pass" and not lines[0].failure:
            return False
        return True if lines and lines[0].witness == self.witness else None

    @staticmethod
    def _fewest(suspects: list[str], is_enough: Callable[[list[str]], bool | None]) -> list[str]:
        """By halves, for as long as one half is enough."""
        while len(suspects) > 1:
            middle = len(suspects) // 2
            half = next(filter(is_enough, (suspects[middle:], suspects[:middle])), None)
            if half is None:
                break
            suspects = half
        return suspects
