"""Running each chosen test once on each tree, under the profiler.

Both trees must run the same test, or the comparison says nothing of the code. There are three ways to have that:

1. The patch's version runs on both, confined. This serves most tests.
2. A test that needs its database cannot be confined, so each tree runs its own version, if the two are alike.
3. An edited test may need the patch's code, as for a new argument. Then the parent's version runs on both, confined.

Each way has its own pair of sessions (`session_pairs.py`). A test that none of them serves can still run on its own
tree (`alone.py`).

A *confined* session can have no effects outside its own folders, and is *refused* a call that would have one (see
`effects/`). A *need* is something that some chosen test must run (see `choosing.py`). A *meter* measures one run of a
test, and a *lead* is a cost that such a run has shown to differ. A profile is *cut* if the profiler stopped at its
limit of calls before the test ended.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.profile import Profile, Usage
from pytest_maremark.costs.inside.runs import Handles, Run
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.source.reach.spec_changes import SpecChanges

from . import thresholds
from .cap import Cap
from .changed_code import ChangedCode
from .choosing import Counted, Need, Needs, choose, densest, more_of_the_same, needs_of, slowest
from .ids import path_in
from .session_pairs import SessionPairs
from .sessions import SessionPair
from .sides import PARENT

_EFFORT_IS_SPENT = "the patch changes more than the search compares"
_NOT_ALIKE = "its tests have effects, and are new or edited, so they cannot run on the parent"
_NO_VERSION_PASSES = "no version of its tests passes alone on both trees"


@dataclass(eq=False)
class Compared:
    """A test that has passed on both trees, with its two profiles and the sessions that can run it again."""

    counted: Counted
    parent: Profile
    patch: Profile
    sessions: SessionPair
    is_a_benchmark: bool
    is_profiled: bool
    """A test that was chosen only for a place that repeats a query is not profiled. Only what it sends is counted."""
    handles_left: tuple[Handles, Handles] = (Handles(0, 0), Handles(0, 0))
    """Its first run has left so many descriptors and threads open, on the parent and on the patch."""

    @property
    def test(self) -> str:
        return self.counted.test

    @property
    def has_effects(self) -> bool:
        """Whether it cannot be confined. Such a test is run again only to follow a lead."""
        return not self.sessions.is_confined

    @property
    def runs_once(self) -> bool:
        """Whether it is spared further runs unless it shows a lead, since its effects are real or it takes long."""
        return self.has_effects or self.counted.is_slow

    @property
    def may_run_at_once(self) -> bool:
        """Whether both trees may run it at the same time, under a meter that allows that."""
        return not self.counted.starts_a_process

    @property
    def is_a_long_loop(self) -> bool:
        """Whether it calls the project so often that a meter on each call would take far longer than the test."""
        calls = sum(usage.calls for usage in self.patch.entries.values())
        return self.patch.is_cut and calls > thresholds.CALLS_OF_A_LONG_LOOP

    @property
    def entry_points(self) -> frozenset[str]:
        """The functions that it calls itself, on either tree.

        Past the end of a profile they are unknown, and the changes that it runs have to stand for them.
        """
        functions = {function for _, function in (*self.parent.entries, *self.patch.entries)}
        if self.patch.is_cut:
            functions |= self.counted.changes
        return frozenset(functions)

    @property
    def functions_run(self) -> set[str]:
        """The project's functions that it runs on the patch. The user's run fills in for a profile that was cut."""
        functions = set(self.patch.functions)
        if self.patch.is_cut:
            functions |= self.counted.changes
        return functions

    @property
    def shared_statements(self) -> list[str]:
        """Its statements that call the project on both trees."""
        return sorted(statements_in(self.parent) & statements_in(self.patch))


def statements_in(profile: Profile) -> set[str]:
    """Returns the test's statements that call the project."""
    return {statement for statement, _ in profile.entries}


def calls_of(statement: str, profile: Profile) -> dict[str, Usage]:
    """Returns the usage of each function of the project that this statement of the test calls."""
    return {function: usage for (caller, function), usage in profile.entries.items() if caller == statement}


class Comparing:
    """Compares tests within the bounds on effort."""

    def __init__(
        self, comparison: Comparison, changed: ChangedCode, counted: Sequence[Counted], pairs: SessionPairs, cap: Cap
    ) -> None:
        self._pairs = pairs
        self._comparison = comparison
        self._trees = comparison.trees
        self._changed = changed
        self._cap = cap
        self.counted = {test.test: test for test in counted}
        self.parents_tests = set(comparison.parent.plan.tests)
        self.removed_tests = self.parents_tests.difference(comparison.patch.plan.tests)
        self.needs: Needs = needs_of(counted)
        self.compared: dict[str, Compared] = {}
        self.unfit: dict[str, str] = {}
        """These tests were wanted and could not be compared. Each comes with the reason."""
        self.barred: set[str] = set()
        """These unfit tests must not run again in any way."""
        self.compared_in_part: dict[str, Compared] = {}
        """These tests end early on the parent, at an assertion. Only single calls of theirs can be compared."""
        self._kept_behind_a_cache: set[str] = set()
        self._notes_by_test = self._trees.launcher.runs.notes_by_test()
        self._effort_left = thresholds.EFFORT + thresholds.EFFORT_FOR_EACH_TEST * len(counted)

    def compare_the_chosen(self) -> None:
        """Chooses tests and compares them. Each later round chooses anew for the needs whose tests were unfit."""
        self._leave_out_what_must_not_run()
        counted = list(self.counted.values())
        chosen = choose(self.needs, self.compared, self.unfit)
        extra_tests = self._fit_among(more_of_the_same(self.needs, counted, chosen))
        slow_tests = self._fit_among(slowest(counted, chosen))
        runners_up = self._runners_up(chosen)
        if not (chosen or slow_tests) or self._cap.is_reached:
            self._note_unfit(chosen, self._cap.reason)
            return

        # The runners-up are collected too, so that a test which fails costs no new session.
        self._pairs.confined.expect([*chosen, *extra_tests, *slow_tests, *runners_up])
        for round_number in range(thresholds.ROUNDS_OF_CHOOSING):
            self._compare(chosen)
            if round_number == 0:
                slowed_tests = [test for test in slow_tests if self._is_quicker_on_the_parent(test)]
                self._compare_confined(self._pairs.confined, [*extra_tests, *slowed_tests], {})
            chosen = self._choose_again()
        self._compare_up_to_their_assertions()
        self._compare_parent_versions()

    def compare_the_densest(self, function: str) -> list[Compared]:
        """Compares the tests in which this changed function counts most, and returns those that passed."""
        tests = densest(list(self.counted.values()), function, {*self.compared, *self.unfit})
        if tests:
            self._pairs.confined.expect(tests)
            self._compare_confined(self._pairs.confined, tests, {})
        return [self.compared[test] for test in tests if test in self.compared]

    def compare_counts(self, tests: Sequence[str]) -> list[Compared]:
        """Compares what these further tests send, without the profiler. Returns those that passed."""
        new_tests = [test for test in self._fit_among(tests) if test not in self.compared]
        if new_tests:
            self._compare(dict.fromkeys(new_tests, Need("place", "")))
        return [self.compared[test] for test in new_tests if test in self.compared]

    def test_that_reaches(self, change: str) -> str:
        """Returns the nearest test that runs a change and may run again, or an empty text if none may.

        A module's statement runs on import, so a test of another change in that file will do, and failing that any.
        """
        path = path_in(change)

        def remoteness(test: Counted) -> tuple[bool, bool, bool, float]:
            runs_the_file = any(path_in(other) == path for other in test.changes)
            return change not in test.changes, not runs_the_file, test.is_slow, test.distance or 0

        tests = [test for test in self.counted.values() if test.test not in self.barred]
        nearest = min(tests, key=remoteness, default=None)
        return nearest.test if nearest else ""

    def _leave_out_what_must_not_run(self) -> None:
        for test in self.counted:
            if self._trees.is_an_edited_doctest(test):
                self.unfit[test] = "the patch edits its doctests"
                continue
            why_not = self._trees.launcher.runs.why_not_to_repeat(self._notes_by_test.get(test, ()))
            if why_not:
                self.unfit[test] = why_not
                self.barred.add(test)

    def _fit_among(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if test not in self.unfit]

    def _note_unfit(self, tests: Iterable[str], why: str) -> None:
        for test in tests:
            self.unfit[test] = why

    def _runners_up(self, chosen: Iterable[str]) -> dict[str, Need]:
        """Returns the tests that would be chosen if all the new or edited ones among the chosen failed."""
        may_fail = {test for test in chosen if not self.counted[test].is_unedited}
        return choose(self.needs, (), {*self.unfit, *may_fail})

    def _choose_again(self) -> dict[str, Need]:
        """Returns tests for the needs that are still open.

        A place that has lost no test is open because there were too many places, and must not come back.
        """
        chosen = {}
        for test, need in choose(self.needs, self.compared, self.unfit).items():
            if need.kind != "place" or self._has_lost_a_test(need):
                chosen[test] = need
        return chosen

    def _has_lost_a_test(self, need: Need) -> bool:
        return any(test in self.unfit for test in self.needs[need])

    def _compare(self, chosen: Mapping[str, Need]) -> None:
        """Tries these tests confined. Those that were refused something then run with their effects, if they may."""
        self._pairs.confined.expect(list(chosen))
        self._compare_confined(self._pairs.confined, list(chosen), chosen)
        refused = [test for test in chosen if test in self._pairs.confined.refused]
        with_effects = [test for test in refused if self._may_run_with_effects(test)]
        with_effects += [test for test in chosen if self._asserts_another_count(test)]
        if with_effects and not self._cap.is_reached:
            self._pairs.confined.end()
            self._pairs.unconfined.expect(with_effects)
            self._run(self._pairs.unconfined, with_effects, chosen)

    def _compare_confined(self, sessions: SessionPair, tests: Sequence[str], needs: Mapping[str, Need]) -> None:
        """Runs those of the tests that have not been compared, until the cap is reached or the effort is spent."""
        new_tests = [test for test in dict.fromkeys(tests) if test not in self.compared]
        # Sessions that take turns must start anew for each batch, so they get all tests in one.
        batches = [new_tests] if self._pairs.take_turns else [[test] for test in new_tests]
        for batch in batches:
            if self._cap.is_reached:
                self._note_unfit(batch, self._cap.reason)
            elif self._effort_left <= 0:
                self._note_unfit(batch, _EFFORT_IS_SPENT)
            else:
                self._run(sessions, batch, needs)

    def _run(self, sessions: SessionPair, tests: Sequence[str], needs: Mapping[str, Need]) -> None:
        """Runs each test once on both trees, and files it as compared or as unfit."""
        meters = {test: self._meter_for(test, needs.get(test), sessions) for test in tests}
        at_once = not any(self.counted[test].starts_a_process for test in tests)
        pairs = sessions.run_each([Run(test, meters[test]) for test in tests], at_once=at_once)
        benchmarks = {planned.id for planned in self._comparison.patch.plan.benchmarks}
        for test, pair in zip(tests, pairs, strict=True):
            self._effort_left -= thresholds.EFFORT_OF_A_RUN
            if pair is None:
                self.unfit[test] = sessions.unfit[test]
                continue
            self.unfit.pop(test, None)
            compared = Compared(
                counted=self.counted[test],
                parent=pair.parent.reading,
                patch=pair.patch.reading,
                sessions=sessions,
                is_a_benchmark=test in benchmarks,
                is_profiled=meters[test].most_calls > 0,
                handles_left=(pair.parent.handles_left, pair.patch.handles_left),
            )
            self._effort_left -= max(compared.parent.profiled_calls, compared.patch.profiled_calls)
            self.compared[test] = compared

    def _meter_for(self, test: str, need: Need | None, sessions: SessionPair) -> FirstRun:
        counted = self.counted[test]
        is_only_for_a_place = need is not None and need.kind == "place"
        most_calls = 0 if is_only_for_a_place else thresholds.MOST_PROFILED_CALLS
        runs_once = counted.is_slow or not sessions.is_confined
        functions_to_keep: frozenset[str] = frozenset()
        if most_calls and runs_once:  # No later run can keep its calls for leaks and growth, so this one must.
            functions_to_keep = counted.changes & self._changed.on_both_trees
        elif most_calls:  # In a later run, a new cache would answer for its function.
            cached = {
                name
                for name in counted.changes & self._changed.on_both_trees
                if self._changed.targets[name].has_a_new_cache
            }
            functions_to_keep = frozenset(cached - self._kept_behind_a_cache)
            self._kept_behind_a_cache |= cached
        return FirstRun(test, most_calls, thresholds.MOST_PEAKS_OF_A_FUNCTION, functions_to_keep)

    def _is_quicker_on_the_parent(self, test: str) -> bool:
        """Runs a slow test on the parent, and returns whether it is far quicker there than in the user's run."""
        if self._cap.is_reached or self._pairs.take_turns:
            return False
        result = self._pairs.confined.on_one_tree(PARENT, test, Stopwatch(), is_warm=False)
        if result is None:
            return False
        parent_seconds: float = result.reading.body / 1e6
        return parent_seconds < thresholds.SHARE_OF_A_QUICKER_PARENT * self.counted[test].seconds

    def _may_run_with_effects(self, test: str) -> bool:
        """Returns whether a test that a confined run was not enough for may run unconfined. Notes why it may not."""
        reads_changed_data = self._reads_changed_data(test)
        why_not = self._trees.launcher.runs.why_not_to_repeat([self._pairs.confined.refused[test]])
        if why_not:
            self.unfit[test] = why_not
            self.barred.add(test)
            return False
        if reads_changed_data or not self._spec_changes.is_alike(test):
            self.unfit[test] = _NOT_ALIKE
            return False
        return self._trees.parent.is_in_step([test]) and self._trees.patch.is_in_step([test])

    def _asserts_another_count(self, test: str) -> bool:
        """Whether a test with a loop of look-ups fails on the parent only for what it asserts, such as its queries."""
        if not self._has_failed(test) or not self.counted[test].repeats or test not in self.parents_tests:
            return False
        return (
            bool(self._trees.edit_of_test(test))
            and self._spec_changes.is_alike(test)
            and not self._reads_changed_data(test)
        )

    def _has_failed(self, test: str) -> bool:
        """Whether its confined run did not pass on both trees, although it was refused nothing."""
        return test in self._pairs.confined.unfit and test not in self._pairs.confined.refused

    def _reads_changed_data(self, test: str) -> bool:
        changed_data = {path for path in self._comparison.patch.changed_spec if not path.endswith(".py")}
        changed_data.update(self._changed.test_data)
        tests = self._comparison.tests
        return not changed_data.isdisjoint(tests.changes_reached_by(test) | tests.changes_reached_outside_tests)

    def _compare_up_to_their_assertions(self) -> None:
        """Profiles a test for each changed line that only tests with a new answer run, so that its calls are kept."""
        sessions = self._pairs.confined
        tests: list[str] = []
        for need, its_tests in self.needs.items():
            if need.kind in ("change", "line") and self.compared.keys().isdisjoint(its_tests):
                failed = [test for test in its_tests if test in sessions.asserts_otherwise and self._has_failed(test)]
                if set(tests).isdisjoint(failed):
                    tests += failed[:1]
        tests = tests[: thresholds.MOST_TESTS_COMPARED_IN_PART]
        reasons = {test: self.unfit[test] for test in tests}
        sessions.may_assert_otherwise.update(tests)
        self._compare_confined(sessions, tests, {})
        for test in self.compared.keys() & tests:
            self.compared_in_part[test] = self.compared.pop(test)
        self.compared_in_part = dict(sorted(self.compared_in_part.items()))
        self.unfit |= reasons

    def _compare_parent_versions(self) -> None:
        """Compares the parent's version of an edited test, for each change that no test was compared for."""
        tests = self._edited_tests_for_open_needs()
        if not tests or self._cap.is_reached:
            return
        overlay = self._trees.overlay(self._comparison.patch, self._comparison.parent)
        sessions = self._pairs.new([self._trees.parent, overlay], is_confined=True)
        sessions.expect(tests)
        self._compare_confined(sessions, tests, {})
        self._note_unfit([test for test in tests if test not in self.compared], _NO_VERSION_PASSES)

    def _edited_tests_for_open_needs(self) -> list[str]:
        """Returns for each change without a compared test its best edited test that has failed, if there is one."""
        edited_tests = []
        for need, tests in self.needs.items():
            if need.kind != "change" or not self.compared.keys().isdisjoint(tests):
                continue
            for test in tests:
                if self._has_failed(test) and test in self.parents_tests and self._trees.edit_of_test(test):
                    edited_tests.append(test)
                    break
        return edited_tests

    @functools.cached_property
    def _spec_changes(self) -> SpecChanges:
        return self._trees.spec_changes(self._comparison.patch.changed_spec)
