"""Repeating failed tests on both trees, to tell what the patch broke from a flake or an old failure.

The work goes in rounds. A round is one real pytest session in each tree, which takes all open failures at once, either
alone or in order. So both trees run each test equally often, and the patch never gets a chance that the parent lacks.
Round 0 is the failure itself, and one run of the parent as its counterpart. The rounds end when `Repeats` has nothing
more to learn, when the patch is rejected beyond doubt, or when `maremark_rerun_budget` is spent.

*Alone*, a session has only the failed tests. *In order*, it also has all that came before them (`ways.py`). `Repeats`
holds one test's runs, and says what they show (`repeats.py`). The repeats are *unwatched*: unlike the user's run, they
do not note which changes a test reaches.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.record import events
from pytest_maremark.record.events import Test
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.source.trees.checkouts import Checkout

from .repeats import Repeats, Way
from .watching import rule_out_watching
from .ways import in_the_parents_order, plan_a_repeat

_BUDGETS_FOR_A_POSSIBLE_FLAKE = 3
"""A test that may still prove to be a flake gets this many times `maremark_rerun_budget`."""

_MAX_SHARE_FOR_THE_FIRST_ROUNDS = 0.5
"""However long the first rounds take, they count as at most this share of the budget, so that more can follow."""

_ENOUGH_CLEAR_FAILURES = 4
"""This many tests do not all fail twice on the patch, and pass twice on the parent, by chance."""

_ROUNDS_AFTER_A_CHANGE = 6
"""A flake that runs after changed code gets this many rounds in order, since that code may have left it worse off."""


class Repeater:
    """Runs the rounds for some failed tests that both trees have, and writes every result to its side's record."""

    def __init__(self, comparison: Comparison, failed: list[str]) -> None:
        self._trees = comparison.trees
        self._parent = comparison.parent
        self._patch = comparison.patch
        self._tests = comparison.tests
        self._in_the_parents_order = functools.partial(in_the_parents_order, comparison)
        self._failed = failed
        self._round_number = 0
        self._seconds_by_way: dict[Way, float] = {"alone": 0, "in_order": 0}

        recorded = self._patch.recording.record.lines
        reaching_a_change = {line.check for line in recorded.all(events.Reach)}
        self._repeats = {test: Repeats([], [], reaches_a_change=test in reaching_a_change) for test in failed}
        for line in recorded.all(Test):
            if line.id in self._repeats and line.failure:
                self._repeats[line.id].every_patch.append(line)

    def settle(self, *, is_rejected_anyway: bool) -> None:
        """Runs rounds until the reason for each failure is settled. A patch that is rejected anyway gets only one."""
        began = system.seconds()
        # A hang would cost its whole time limit again, so only the parent is asked about it.
        repeatable = [test for test in self._failed if self._repeats[test].first_failure.witness != "Timeout"]
        self._run_a_round(repeatable, "alone")

        # The parent's round 0 follows the earlier tests, as the failure did, unless the matter is clear without them.
        doubtful = [test for test in self._failed if not self._repeats[test].is_clear]
        clear = [test for test in self._failed if test not in doubtful]
        self._run_on(self._parent, doubtful, "in_order", round_number=0)
        self._run_on(self._parent, clear, "alone", round_number=0)
        if is_rejected_anyway or self._is_rejected_beyond_doubt():
            return

        wanted_in_order = [test for test in repeatable if "in_order" in self._ways_to_learn_more(test)]
        self._run_a_round(wanted_in_order, "in_order")
        # The repeats are unwatched, so a failure that none of them shows may be due to the watching.
        failed_only_once = [test for test in doubtful if self._repeats[test].never_fails_again]
        rule_out_watching(self._tests, failed_only_once, unwatched_ways=("in_order", "in_order"))

        most_seconds_so_far = self._trees.settings.rerun_budget * _MAX_SHARE_FOR_THE_FIRST_ROUNDS
        began = max(began, system.seconds() - most_seconds_so_far)
        self._run_further_rounds(repeatable, began)

    def _run_further_rounds(self, repeatable: list[str], began: float) -> None:
        budget = self._trees.settings.rerun_budget
        while not self._is_rejected_beyond_doubt():
            seconds_spent = system.seconds() - began
            tests_by_way: dict[Way, list[str]] = defaultdict(list)
            for test in repeatable:
                budgets = _BUDGETS_FOR_A_POSSIBLE_FLAKE if self._repeats[test].may_be_excused else 1
                if seconds_spent < budgets * budget:
                    for way in self._ways_to_learn_more(test):
                        tests_by_way[way].append(test)
            if not tests_by_way:
                return
            # The two ways share the time evenly, although a round in order may take far longer.
            least_used_way = min(tests_by_way, key=lambda way: self._seconds_by_way[way])
            self._run_a_round(tests_by_way[least_used_way], least_used_way)

    def _ways_to_learn_more(self, test: str) -> Sequence[Way]:
        """Returns the ways in which the test is still worth running."""
        repeats = self._repeats[test]
        looks_flaky = repeats.reason == "flaky" and not repeats.passed_on_retry
        if looks_flaky and repeats.rounds_in_order < _ROUNDS_AFTER_A_CHANGE and self._may_follow_a_change(test):
            return ["in_order"]
        return repeats.ways_to_learn_more()

    def _may_follow_a_change(self, test: str) -> bool:
        """Says whether an earlier test of its process reached a change. Without watching, that must be assumed."""
        sequence = self._tests.sequence_of(test)
        if not self._tests.sessions.is_watched:
            return True
        earlier_tests = sequence[: sequence.index(test)]
        return any(self._tests.changes_reached_by(earlier_test) for earlier_test in earlier_tests)

    def _is_rejected_beyond_doubt(self) -> bool:
        """Says whether no further round could change the decision."""
        all_repeats = self._repeats.values()
        clear_failures = [repeats for repeats in all_repeats if repeats.is_clear and not repeats.passed_on_retry]
        if len(clear_failures) >= _ENOUGH_CLEAR_FAILURES:
            return True
        return any(repeats.is_rejected for repeats in all_repeats)

    def _run_a_round(self, test_ids: list[str], way: Way) -> None:
        if not test_ids:
            return
        began = system.seconds()
        self._round_number += 1
        for side in (self._parent, self._patch):
            self._run_on(side, test_ids, way, round_number=self._round_number)
        self._seconds_by_way[way] += system.seconds() - began

    def _run_on(self, side: Side, test_ids: list[str], way: Way, *, round_number: int) -> None:
        """Runs these tests on one side, and adds one line for each to its `Repeats` and to the record."""
        for result in self._results_in(side.checkout, test_ids, way):
            line = structs.replace(result, round=round_number, in_order=way == "in_order")
            repeats = self._repeats[line.id]
            lines_so_far = repeats.every_parent if side is self._parent else repeats.every_patch
            known_messages = [earlier.failure.message for earlier in lines_so_far if earlier.failure]
            if line.failure and line.failure.message in known_messages:
                # The record has pytest's account of this failure already.
                line.failure.account = ""
            lines_so_far.append(line)
            side.emit(line)

    def _results_in(self, tree: Checkout, test_ids: list[str], way: Way) -> list[Test]:
        """Runs these tests in a tree, and returns exactly one result for each."""
        if not test_ids:
            return []
        reorder = self._in_the_parents_order if tree is self._trees.parent else list
        repeat = plan_a_repeat(self._tests, test_ids, way, reorder)
        repeat.is_brief = tree is self._trees.patch
        journal = self._tests.sessions.run_all(tree, repeat)
        lines = {line.id: line for line in journal.lines}
        return [lines.get(test, Test(id=test, status="skip", reason="it was not collected")) for test in test_ids]
