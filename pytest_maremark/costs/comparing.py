"""Running each chosen test once on each tree, under the profiler.

Both trees must run the same test, or the comparison says nothing of the code. There are three ways to have that:

1. The patch's version runs on both, confined. This serves most tests.
2. A test that needs its database cannot be confined, so each tree runs its own version, if the two are alike.
3. An edited test may need the patch's code, as for a new argument. Then the parent's version runs on both, confined.
"""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.profile import Profile
from pytest_maremark.costs.inside.runs import Run
from pytest_maremark.costs.inside.stopwatch import Stopwatch
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.trees.checkouts import Checkout

from . import thresholds
from .cap import Cap
from .changed_code import ChangedCode
from .choosing import Counted, Need, Needs, choose, densest, more_of_the_same, needs_of, slowest
from .sessions import SessionPair

_EFFORT_IS_SPENT = "the patch changes more than the search compares"
_NOT_ALIKE = "its tests have effects, and are new or edited, so they cannot run on the parent"
_NO_VERSION_PASSES = "no version of its tests passes alone on both trees"


@dataclass(eq=False)
class Compared:
    counted: Counted
    parent: Profile
    patch: Profile
    sessions: SessionPair
    is_a_benchmark: bool
    is_profiled: bool
    """Of a test that was chosen only for a place, just what it sends is counted."""

    @property
    def test(self) -> str:
        return self.counted.test

    @property
    def has_effects(self) -> bool:
        """It is then run again only to follow a lead."""
        return not self.sessions.is_confined

    @property
    def runs_once(self) -> bool:
        """Unless it shows a lead: its effects are real, or it takes long."""
        return self.has_effects or self.counted.is_slow

    @property
    def is_a_long_loop(self) -> bool:
        """Whether it calls the project so often that a meter on each call would take far longer than the test."""
        calls = sum(usage.calls for usage in self.patch.entries.values())
        return self.patch.is_cut and calls > thresholds.CALLS_OF_A_LONG_LOOP

    @property
    def entry_points(self) -> frozenset[str]:
        """On either tree. Past the end of a profile, the changed functions have to stand for them."""
        found = {function for profile in (self.parent, self.patch) for _, function in profile.entries}
        return frozenset(found | (self.counted.changes if self.patch.is_cut else set()))


class Comparing:
    def __init__(self, comparison: Comparison, changed: ChangedCode, counted: Sequence[Counted], cap: Cap) -> None:
        self._comparison, self._trees, self._changed, self._cap = comparison, comparison.trees, changed, cap
        self._counted = {test.test: test for test in counted}
        self.needs: Needs = needs_of(counted)
        self.compared: dict[str, Compared] = {}
        self.unfit: dict[str, str] = {}
        """The tests that were wanted and could not be compared, each with the reason."""
        self._notes = self._trees.launcher.runs.notes_by_test()
        self._effort_left = thresholds.EFFORT + thresholds.EFFORT_FOR_EACH_TEST * len(counted)
        self._pairs: list[SessionPair] = []
        self._stack = contextlib.ExitStack()

    def close(self) -> None:
        self._stack.close()

    def end_sessions(self) -> None:
        for pair in self._pairs:
            pair.end()

    @property
    def failed_on_the_patch_alone(self) -> set[str]:
        own_spec = (pair for pair in self._pairs if pair.trees[1] is self._trees.patch)
        return {test for pair in own_spec for test in pair.failed_on_the_patch_alone}

    def compare_the_chosen(self) -> None:
        self._leave_out_what_must_not_run()
        counted = list(self._counted.values())
        chosen = choose(self.needs, self.compared, self.unfit)
        more = [test for test in more_of_the_same(self.needs, counted, chosen) if test not in self.unfit]
        slow = [test for test in slowest(counted, chosen) if test not in self.unfit]
        # The runners-up are collected too, so that a test which fails costs no new session.
        runners_up = choose(self.needs, (), {*self.unfit, *(test for test in chosen if self._may_fail(test))})
        if not (chosen or slow) or self._cap.is_reached:
            self.unfit |= dict.fromkeys(chosen, self._cap.reason)
            return
        self._confined.expect([*chosen, *more, *slow, *runners_up])
        for round_number in range(thresholds.ROUNDS_OF_CHOOSING):
            self._compare(chosen)
            if round_number == 0:
                self._compare_confined(self._confined, [*more, *filter(self._was_quicker_on_the_parent, slow)], {})
            chosen = choose(self.needs, self.compared, self.unfit)
            chosen = {test: need for test, need in chosen.items() if need.kind != "place" or self._lost_its_test(need)}
        self._compare_old_versions()

    def compare_the_densest(self, function: str) -> list[Compared]:
        """Compares the tests in which this changed function counts most, and returns those that passed."""
        tests = densest(list(self._counted.values()), function, {*self.compared, *self.unfit})
        if tests:
            self._confined.expect(tests)
            self._compare_confined(self._confined, tests, {})
        return [self.compared[test] for test in tests if test in self.compared]

    def _may_fail(self, test: str) -> bool:
        return not self._counted[test].is_unedited

    def _lost_its_test(self, need: Need) -> bool:
        """Otherwise the place was left out for their number, and a later round must not bring it back."""
        return any(test in self.unfit for test in self.needs[need])

    def _leave_out_what_must_not_run(self) -> None:
        runs = self._trees.launcher.runs
        for test in self._counted:
            if self._trees.is_an_edited_doctest(test):
                self.unfit[test] = "the patch edits its doctests"
            elif why := runs.why_not_to_repeat(self._notes.get(test, ())):
                self.unfit[test] = why

    def _compare(self, chosen: dict[str, Need]) -> None:
        self._confined.expect(list(chosen))
        self._compare_confined(self._confined, list(chosen), chosen)
        with_effects = [test for test in chosen if test in self._confined.refused and self._may_have_effects(test)]
        if with_effects and not self._cap.is_reached:
            self._confined.end()
            self._own_trees.expect(with_effects)
            self._run(self._own_trees, with_effects, chosen)

    def _compare_confined(self, sessions: SessionPair, tests: Sequence[str], needs: dict[str, Need]) -> None:
        tests = [test for test in dict.fromkeys(tests) if test not in self.compared]
        # Sessions that take turns must start anew for each batch.
        for batch in [tests] if self._take_turns else [[test] for test in tests]:
            if self._cap.is_reached or self._effort_left <= 0:
                self.unfit |= dict.fromkeys(batch, self._cap.reason if self._cap.is_reached else _EFFORT_IS_SPENT)
            else:
                self._run(sessions, batch, needs)

    def _run(self, sessions: SessionPair, tests: Sequence[str], needs: dict[str, Need]) -> None:
        meters = {test: self._meter_for(test, needs.get(test), sessions) for test in tests}
        at_once = not any(self._counted[test].starts_a_process for test in tests)
        pairs = sessions.run_each([Run(test, meters[test]) for test in tests], at_once=at_once)
        benchmarks = {planned.id for planned in self._comparison.patch.plan.benchmarks}
        for test, pair in zip(tests, pairs, strict=True):
            self._effort_left -= thresholds.EFFORT_OF_A_RUN
            if pair is None:
                self.unfit[test] = sessions.unfit[test]
                continue
            self.unfit.pop(test, None)
            parent, patch = pair.parent.reading, pair.patch.reading
            self._effort_left -= max(parent.profiled_calls, patch.profiled_calls)
            is_profiled = meters[test].most_calls > 0
            self.compared[test] = Compared(
                self._counted[test], parent, patch, sessions, test in benchmarks, is_profiled
            )

    def _meter_for(self, test: str, need: Need | None, sessions: SessionPair) -> FirstRun:
        most_calls = 0 if need and need.kind == "place" else thresholds.MOST_PROFILED_CALLS
        # A test that runs only once must also keep its calls for leaks and growth in that run.
        keeps_calls = most_calls and (self._counted[test].is_slow or not sessions.is_confined)
        to_keep = self._counted[test].changes & self._changed.on_both_trees if keeps_calls else frozenset()
        return FirstRun(test, most_calls, thresholds.MOST_PEAKS_OF_A_FUNCTION, to_keep)

    def _was_quicker_on_the_parent(self, test: str) -> bool:
        if self._cap.is_reached or self._take_turns:
            return False
        result = self._confined.on_one_tree(0, test, Stopwatch(), is_warm=False)
        seconds = self._counted[test].seconds
        return result is not None and result.reading.body / 1e6 < thresholds.GOOD_SHARE * seconds

    def _may_have_effects(self, test: str) -> bool:
        """For a test that a confined run was not enough for. Notes why it may not."""
        trees, tests = self._trees, self._comparison.tests
        data = {path for path in self._comparison.patch.changed_spec if not path.endswith(".py")}
        reads_other_data = not data.union(self._changed.test_data).isdisjoint(
            tests.met_by(test) | tests.met_outside_tests
        )
        if why := trees.launcher.runs.why_not_to_repeat([self._confined.refused[test]]):
            self.unfit[test] = why
        elif reads_other_data or not self._spec_changes.is_alike(test):
            self.unfit[test] = _NOT_ALIKE
        else:
            return trees.parent.is_in_step([test]) and trees.patch.is_in_step([test])
        return False

    def _compare_old_versions(self) -> None:
        """For each changed function that no test was compared for, one of its edited tests."""
        old_tests, tests = set(self._comparison.parent.plan.tests), []
        for need, amounts in self.needs.items():
            if need.kind == "change" and self.compared.keys().isdisjoint(amounts):
                failed = (
                    test for test in amounts if test in self._confined.unfit and test not in self._confined.refused
                )
                tests += [test for test in failed if test in old_tests and self._trees.edit_of_test(test)][:1]
        if not tests or self._cap.is_reached:
            return
        overlay = self._trees.overlay(self._comparison.patch, self._comparison.parent)
        sessions = self._new_pair([self._trees.parent, overlay], is_confined=True)
        sessions.expect(tests)
        self._compare_confined(sessions, tests, {})
        self.unfit |= {test: _NO_VERSION_PASSES for test in tests if test not in self.compared}

    @functools.cached_property
    def _spec_changes(self) -> SpecChanges:
        return self._trees.spec_changes(self._comparison.patch.changed_spec)

    @functools.cached_property
    def _take_turns(self) -> bool:
        return any(note.effect == "port" for notes in self._notes.values() for note in notes)

    @functools.cached_property
    def _confined(self) -> SessionPair:
        parent, patch = self._comparison.parent, self._comparison.patch
        overlay = self._trees.overlay(parent, patch, test_data=self._changed.test_data)
        return self._new_pair([overlay, self._trees.patch], is_confined=True)

    @functools.cached_property
    def _own_trees(self) -> SessionPair:
        return self._new_pair([self._trees.parent, self._trees.patch], is_confined=False)

    def _new_pair(self, trees: Sequence[Checkout], *, is_confined: bool) -> SessionPair:
        seconds = {name: test.seconds for name, test in self._counted.items()}
        sessions = self._comparison.tests.sessions
        pair = SessionPair(
            sessions, trees, self._changed, seconds, is_confined=is_confined, take_turns=self._take_turns
        )
        self._stack.callback(pair.close)
        self._pairs.append(pair)
        return pair
