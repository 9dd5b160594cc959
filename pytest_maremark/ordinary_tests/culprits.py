"""The stage that names the earlier test, or the module, without which a failed test passes.

A test that passes alone in the patch's tree is tried in two settings: with all other modules collected, and after the
tests that came before it. The first setting that brings the failure back is narrowed down by halves.

Those tests or modules are the *culprits*. A failure is the same one if it has the same *witness*, its exception's type
and place (`runner/items/witness.py`). `Repeats` holds the earlier reruns of a failed test (`repeats.py`).
"""

from collections.abc import Callable, Sequence
from typing import Literal

from pytest_maremark import system
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.session.job import Repeat, module_of

from .repeats import Repeats
from .table import MAX_NAMED_CULPRITS, are_tests, repeats_by_test

_MAX_SEARCHED_TESTS = 4
"""The culprits are sought for at most this many failed tests, since each search takes several sessions."""

_LEAST_SECONDS = 5
"""The searches together get this long, however small `maremark_rerun_budget` is."""

_Outcome = Literal["passes", "fails_alike", "unclear"]


def name_earlier_tests(comparison: Comparison) -> None:
    """Records the culprits that it finds within `maremark_rerun_budget`. They never change the decision."""
    trees = comparison.trees
    patch = comparison.patch
    tests = comparison.tests
    if trees.request.glance_pairs or not tests.failed:
        return
    repeats = repeats_by_test(comparison.parent.so_far(), patch.so_far())
    candidates = _tests_that_may_have_a_culprit(comparison, repeats)
    deadline = system.seconds() + max(trees.settings.rerun_budget, _LEAST_SECONDS)
    for test in candidates[:_MAX_SEARCHED_TESTS]:
        search = _CulpritSearch(tests, test, repeats[test].first_failure.witness, deadline)
        culprits = search.run(tests.sequence_of(test), patch.collected.plan.tests)
        if culprits:
            command = _command_to_reproduce(trees, test, culprits)
            patch.emit(events.EarlierTest(check=test, after=culprits, reproduce=command))


def _tests_that_may_have_a_culprit(comparison: Comparison, repeats: dict[str, Repeats]) -> list[str]:
    """Returns the failed tests that are worth a search. Those that have not been seen to fail alone come first."""
    failed_tests = comparison.tests.failed
    # The repeats "alone" ran all failed tests in one session, so only the first of them had no test before it.
    parent_tests = set(comparison.parent.plan.tests)
    repeated_tests = [test for test in failed_tests if test in parent_tests]
    ran_first = repeated_tests[0] if repeated_tests else None

    candidates = []
    for test in failed_tests:
        if repeats[test].is_intermittent:
            continue
        # A benchmark or a property is repeated only where its own finding does not explain its failure.
        is_explained_check = test in comparison.patch.checks and not repeats[test].every_parent
        fails_by_itself = test == ran_first and repeats[test].fails_alone
        if not is_explained_check and not fails_by_itself:
            candidates.append(test)
    return sorted(candidates, key=lambda test: repeats[test].fails_alone)


def _command_to_reproduce(trees: Trees, test: str, culprits: list[str]) -> list[str]:
    """Returns the command that runs the test with its culprits, or nothing if they are too many to name."""
    if len(culprits) > MAX_NAMED_CULPRITS:
        return []
    culprit_arguments = [trees.replay_test(culprit).replay_arguments[0] for culprit in culprits]
    replay = trees.replay_test(test)
    test_argument, *options = replay.replay_arguments
    if are_tests(culprits):
        return [replay.replay_command, *culprit_arguments, test_argument, *options]
    # A module only has to be collected, so its tests run afterwards.
    return [replay.replay_command, test_argument, *culprit_arguments, *options]


class _CulpritSearch:
    """The search for what one test needs in order to fail with the witness that it had in the user's run."""

    def __init__(self, tests: PatchTests, test: str, witness: str | None, deadline: float) -> None:
        self._tests = tests
        self._test = test
        self._witness = witness
        self._deadline = deadline

    def run(self, sequence: list[str], every_test: list[str]) -> list[str]:
        """Returns the culprits, which are either modules or tests. `sequence` is what ran in the test's process.

        There are none if the test fails alone too, or if the patch's tree does not show the failure.
        """
        earlier_tests = sequence[: sequence.index(self._test)]
        every_module = dict.fromkeys(module_of(test) for test in every_test)
        other_modules = [module for module in every_module if module != module_of(self._test)]
        if not (earlier_tests or other_modules) or self._witness == "Timeout":
            return []
        if self._outcome() != "passes":
            return []
        if other_modules and self._fails_beside(other_modules):
            return _narrow_by_halves(other_modules, self._fails_beside)
        if earlier_tests and self._fails_after(earlier_tests):
            return _narrow_by_halves(earlier_tests, self._fails_after)
        return []

    def _fails_beside(self, modules: list[str]) -> bool:
        return self._outcome(modules=modules) == "fails_alike"

    def _fails_after(self, earlier_tests: list[str]) -> bool:
        return self._outcome(earlier_tests=earlier_tests) == "fails_alike"

    def _outcome(self, *, earlier_tests: Sequence[str] = (), modules: Sequence[str] = ()) -> _Outcome:
        """Runs the test after these tests, with these modules collected too.

        The outcome is unclear if the test fails in another way or does not run, or if the time is up.
        """
        if system.seconds() > self._deadline:
            return "unclear"
        sequence = [*earlier_tests, self._test]
        needed_modules = [module_of(test) for test in sequence]
        collected = list(dict.fromkeys([*needed_modules, *modules]))
        repeat = Repeat(sequences=[sequence], modules=collected, is_brief=True)
        journal = self._tests.sessions.run(self._tests.trees.patch, repeat)
        lines = [line for line in journal.lines if line.id == self._test]
        if not lines:
            return "unclear"
        line = lines[0]
        if line.status == "pass" and not line.failure:
            return "passes"
        return "fails_alike" if line.witness == self._witness else "unclear"


def _narrow_by_halves(suspects: list[str], is_enough: Callable[[list[str]], bool]) -> list[str]:
    """Keeps one half of the suspects, the later if it will do, for as long as a half is enough for the failure."""
    while len(suspects) > 1:
        middle = len(suspects) // 2
        earlier_half = suspects[:middle]
        later_half = suspects[middle:]
        if is_enough(later_half):
            suspects = later_half
        elif is_enough(earlier_half):
            suspects = earlier_half
        else:
            break
    return suspects
