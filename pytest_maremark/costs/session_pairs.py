"""The pairs of sessions of one search of costs. Each is made when it is first needed, and all end together.

A *confined* session can have no effects outside its own folders (see `effects/`). An *overlay* is one tree's code under
the other's tests.
"""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence

from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.source.trees.checkouts import Checkout

from .changed_code import ChangedCode
from .sessions import SessionPair
from .sides import PATCH


class SessionPairs:
    def __init__(self, comparison: Comparison, changed: ChangedCode, seconds_by_test: Mapping[str, float]) -> None:
        self._comparison = comparison
        self._trees = comparison.trees
        self._changed = changed
        self._seconds_by_test = seconds_by_test
        self._pairs: list[SessionPair] = []
        self._stack = contextlib.ExitStack()

    @functools.cached_property
    def take_turns(self) -> bool:
        """Whether some test listens on a fixed port, which two sessions cannot do at the same time."""
        all_notes = itertools.chain.from_iterable(self._trees.launcher.runs.notes_by_test().values())
        return any(note.effect == "port" for note in all_notes)

    @functools.cached_property
    def confined(self) -> SessionPair:
        """The sessions that run the patch's version of each test on both sides' code."""
        comparison = self._comparison
        overlay = self._trees.overlay(comparison.parent, comparison.patch, test_data=self._changed.test_data)
        sessions = self.new([overlay, self._trees.patch], is_confined=True)
        parents_tests = set(comparison.parent.plan.tests)
        sessions.is_new_to_the_parent = lambda test: test not in parents_tests or bool(self._trees.edit_of_test(test))
        return sessions

    @functools.cached_property
    def confined_on_the_parent(self) -> SessionPair:
        """The sessions that run the parent's version of each test. Only the parent's side of them is ever started."""
        return self.new([self._trees.parent, self._trees.parent], is_confined=True)

    @functools.cached_property
    def unconfined(self) -> SessionPair:
        """The sessions in which each tree runs its own version of a test, with its effects."""
        return self.new([self._trees.parent, self._trees.patch], is_confined=False)

    def new(self, trees: Sequence[Checkout], *, is_confined: bool) -> SessionPair:
        sessions = SessionPair(
            self._comparison.tests.sessions,
            trees,
            self._changed,
            self._seconds_by_test,
            is_confined=is_confined,
            take_turns=self.take_turns,
        )
        self._stack.callback(sessions.close)
        self._pairs.append(sessions)
        return sessions

    def make_way_for(self, sessions: SessionPair) -> None:
        """Ends the other sessions, unless all are confined. A session with effects is the only one that runs."""
        for others in self._pairs:
            if others is not sessions and not (sessions.is_confined and others.is_confined):
                others.end()

    @property
    def failed_on_the_patch_alone(self) -> set[str]:
        """The tests that failed only on the patch. The parent's version of a test may, so it does not count."""
        tests = set()
        for sessions in self._pairs:
            if sessions.trees[PATCH] is self._trees.patch:
                tests |= sessions.failed_on_the_patch_alone
        return tests

    def end(self) -> None:
        """Ends the processes of all sessions. A later run would start new ones."""
        for sessions in self._pairs:
            sessions.end()

    def close(self) -> None:
        self._stack.close()
