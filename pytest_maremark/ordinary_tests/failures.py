"""The stage that puts each failure of the user's run to the parent, and repeats it on both trees to tell a flake.

Every run is a real pytest session in a copy. It takes all open failures at once.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.effects.notes import ONLY_ONCE
from pytest_maremark.record import events
from pytest_maremark.record.decision import Finding, TestFinding
from pytest_maremark.record.events import Test
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.sessions import WatchingChangedAnOutcome
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.session.job import Repeat, module_of
from pytest_maremark.source.trees.checkouts import Checkout

from .repeats import Repeats, Way
from .table import explained_by

_PATIENCE = 3
"""A test that may prove to be a flake gets this many budgets."""
_ENOUGH_CLEAR_FAILURES = 4
"""So many tests do not fail twice on the patch, and pass twice on the parent, by chance."""
_ROUNDS_AFTER_A_CHANGE = 6
"""In order, for a flake that follows changed code, which may have left it worse off."""


def repeat_failed_tests(comparison: Comparison) -> None:
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    _repeat(trees, parent, patch, tests, [test for test in tests.failed if test not in patch.checks])


def repeat_later_failures(comparison: Comparison) -> None:
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    _repeat(trees, parent, patch, tests, [test for journal in tests.later for test in journal.failed])


def repeat_failed_checks(comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
    """Those that failed in the user's run, as past a deadline, and not alike when they were judged in the copies."""
    trees, parent, patch, tests = comparison.trees, comparison.parent, comparison.patch, comparison.tests
    if failed := [line for line in tests.lines if line.failure and line.id in patch.checks]:
        of_their_own = [finding for finding in findings() if not isinstance(finding, TestFinding)]
        unexplained = [line.id for line in failed if not explained_by(of_their_own, line)]
        _repeat(trees, parent, patch, tests, list(dict.fromkeys(unexplained)))


def _repeat(trees: Trees, parent: Side, patch: Side, tests: PatchTests, failed: list[str]) -> None:
    if not failed or trees.request.glance_pairs:
        return
    on_parent, notes = set(parent.plan.tests), trees.launcher.runs.notes_by_test()
    once = [test for test in failed if any(note.effect == "once" for note in notes[test])]
    parent.emit_all(Test(id=test, status="skip", reason=ONLY_ONCE) for test in once if test in on_parent)
    failed = [test for test in failed if test not in once]
    shared, new = ([test for test in failed if (test in on_parent) == is_shared] for is_shared in (True, False))
    trees.request.progress.stage("running the failed tests on both trees")
    _rule_out_watching(tests, new, ("alone", "in_order"))
    if shared:
        _Repeater(trees, parent, patch, tests, shared).settle(is_rejected=bool(new or patch.collected.errors))


def _rule_out_watching(tests: PatchTests, names: list[str], unwatched: tuple[Way, Way]) -> None:
    """A test that passes unwatched and fails watched, twice in turns, fails by our fault. None of these runs counts."""
    if not (tests.own and tests.sessions.is_watched):
        return
    crashed_or_hung = tests.crashed_or_hung
    names = [test for test in names if test not in crashed_or_hung]
    for way in unwatched:
        for watched in (False, True):
            if not names:
                return
            repeat = replace(_repeat_of(tests, names, "in_order" if watched else way, list), is_brief=True)
            lines = tests.sessions.run_all(tests.trees.patch, repeat, watched=watched).lines
            fitting = {line.id for line in lines if line.status != "skip" and bool(line.failure) == watched}
            names = [test for test in names if test in fitting]
    # The second run would also be a second chance for any other test that failed.
    if names and set(names) == set(tests.failed):
        raise WatchingChangedAnOutcome(names[0])


def _repeat_of(
    tests: PatchTests, names: Sequence[str], way: Way, own_order: Callable[[list[str]], list[str]]
) -> Repeat:
    """Just these tests, with just their modules; or each after all that came before it in its process."""
    if way == "alone":
        return Repeat(sequences=[list(names)], modules=sorted(set(map(module_of, names))))
    wanted, sequences = set(names), []
    for journal in tests.journals:
        failed_here = wanted.intersection(journal.failed)
        wanted -= failed_here
        sequences += journal.sequences_up_to(failed_here, own_order)
    return Repeat(sequences=sequences)


class _Repeater:
    def __init__(self, trees: Trees, parent: Side, patch: Side, tests: PatchTests, failed: list[str]) -> None:
        self.trees, self.parent, self.patch, self.tests, self.failed = trees, parent, patch, tests, failed
        reaches = {line.check for line in patch.recording.record.lines.all(events.Reach)}
        self.repeats = {test: Repeats([], [], reaches_a_change=test in reaches) for test in failed}
        for line in patch.recording.record.lines.all(Test):
            if line.id in self.repeats and line.failure:
                self.repeats[line.id].every_patch.append(line)
        self.round = 0
        self.seconds: dict[Way, float] = defaultdict(float)

    def settle(self, *, is_rejected: bool) -> None:
        began, budget = system.seconds(), self.trees.settings.rerun_budget
        # A hang costs its whole limit again, so the parent alone is asked about it.
        repeatable = [test for test in self.failed if self.repeats[test].first.witness != "Timeout"]
        self._round(repeatable, "alone")
        doubtful = [test for test in self.failed if not self.repeats[test].is_clear]
        self._run(self.parent, doubtful, "in_order", 0)
        self._run(self.parent, [test for test in self.failed if test not in doubtful], "alone", 0)
        if is_rejected or self._is_rejected():
            return
        self._round([test for test in repeatable if "in_order" in self._ways(test)], "in_order")
        unrepeated = [test for test in doubtful if self.repeats[test].never_fails_again]
        _rule_out_watching(self.tests, unrepeated, ("in_order", "in_order"))
        began = max(began, system.seconds() - budget / 2)
        while not self._is_rejected():
            spent, wanted = system.seconds() - began, defaultdict[Way, list[str]](list)
            for test in repeatable:
                patience = _PATIENCE if self.repeats[test].may_be_excused else 1
                for way in self._ways(test) if spent < patience * budget else ():
                    wanted[way].append(test)
            if not wanted:
                break
            way = min(wanted, key=self.seconds.__getitem__)
            self._round(wanted[way], way)

    def _ways(self, test: str) -> Sequence[Way]:
        repeats = self.repeats[test]
        if (
            repeats.reason == "flaky"
            and not repeats.passed_on_retry
            and repeats.rounds_in_order < _ROUNDS_AFTER_A_CHANGE
        ):
            sequence = self.tests.sequence_of(test)
            if not self.tests.sessions.is_watched or any(map(self.tests.met_by, sequence[: sequence.index(test)])):
                return ["in_order"]
        return repeats.ways_to_learn_more()

    def _is_rejected(self) -> bool:
        """Beyond doubt, so that no further repeat could change the decision."""
        clear = sum(repeats.is_clear and not repeats.passed_on_retry for repeats in self.repeats.values())
        return clear >= _ENOUGH_CLEAR_FAILURES or any(repeats.is_rejected for repeats in self.repeats.values())

    def _round(self, names: list[str], way: Way) -> None:
        if names:
            began, self.round = system.seconds(), self.round + 1
            for side in (self.parent, self.patch):
                self._run(side, names, way, self.round)
            self.seconds[way] += system.seconds() - began

    def _run(self, side: Side, names: list[str], way: Way, number: int) -> None:
        for line in self._lines(side.checkout, names, way):
            line = structs.replace(line, round=number, in_order=way == "in_order")
            repeats = self.repeats[line.id]
            earlier = repeats.every_parent if side is self.parent else repeats.every_patch
            if line.failure and any(one.failure and one.failure.message == line.failure.message for one in earlier):
                line.failure.account = ""  # the record has it already
            earlier.append(line)
            side.emit(line)

    def _lines(self, tree: Checkout, names: list[str], way: Way) -> list[Test]:
        if not names:
            return []
        repeat = _repeat_of(self.tests, names, way, self._as_the_parent_has_it if tree is self.trees.parent else list)
        repeat.is_brief = tree is self.trees.patch
        seen = {line.id: line for line in self.tests.sessions.run_all(tree, repeat).lines}
        return [seen.get(test) or Test(id=test, status="skip", reason="it was not collected") for test in names]

    def _as_the_parent_has_it(self, sequence: list[str]) -> list[str]:
        """Where the patch has moved tests within a module, that move is one of its changes."""
        edited = {self.trees.id_of(path) for path in self.trees.parent.differing(self.trees.patch)}
        rank = {test: place for place, test in enumerate(self.parent.collected.plan.tests) if module_of(test) in edited}
        movable = sorted((test for test in sequence if test in rank), key=rank.__getitem__, reverse=True)
        return [movable.pop() if test in rank else test for test in sequence]
