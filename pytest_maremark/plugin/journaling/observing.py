"""Tells the observer of effects which test is running, and keeps a test marked `maremark_once` from running again.

An *effect* is a use of a file, a server or the like outside the run's own folders, and the *observer* logs each one
(`effects/observer.py`). Its *barrier* keeps our own exceptions from the tests (`session/faults.py`). A *repeat* is a
session that the gate starts in a copy of a tree.
"""

from collections.abc import Callable, Generator

import pytest

from pytest_maremark.effects.notes import ONLY_ONCE, Effect
from pytest_maremark.effects.observer import Observer
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_ONCE_MARKER = "maremark_once"


class Observing:
    """The plugin that lets the observer credit each effect to a test. `id_of` gives the id to credit it to."""

    def __init__(self, observer: Observer, id_of: Callable[[pytest.Item], str]) -> None:
        self._observer = observer
        self._id_of = id_of
        self._effects_by_fixture: dict[str, set[tuple[Effect, str]]] = {}
        """For each fixture that tests share, the effects of its setup with their targets."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Lets tests write under `--basetemp`, wherever that is, without it counting as an effect."""
        with self._observer.barrier:
            basetemp = session.config.option.basetemp
            if basetemp:
                self._observer.own_folders.append(str(session.config.invocation_params.dir / basetemp))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        with self._observer.barrier:
            self._begin_test(item)
        try:
            return (yield)
        finally:
            with self._observer.barrier:
                self._observer.end_test()

    def _begin_test(self, item: pytest.Item) -> None:
        observer = self._observer
        observer.test = self._id_of(item)
        if item.get_closest_marker(_ONCE_MARKER):
            observer.note("once")
        # A shared fixture is set up for the first test that needs it, and its effects are those of every other too.
        fixtures_with_effects = self._effects_by_fixture.keys() & getattr(item, "fixturenames", ())
        for fixture_name in fixtures_with_effects:
            for effect, target in self._effects_by_fixture[fixture_name]:
                observer.note(effect, target)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[object]") -> Generator[None, object, object]:
        """Remembers the effects of a shared fixture, which the observer gathers in a fresh set for that time."""
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        earlier_effects = self._observer.noted
        self._observer.noted = set()
        try:
            return (yield)
        finally:
            fixture_effects = self._observer.noted
            if fixture_effects:
                self._effects_by_fixture[fixturedef.argname] = fixture_effects
            self._observer.noted = earlier_effects | fixture_effects


class ObservingInAWorker(Observing):
    """This plugin also looks for connections that compiled code has made, which would cost a large suite too much."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        with self._observer.barrier:
            self._observer.note_connections()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            with self._observer.barrier:
                self._observer.note_connections()


def skip_if_marked_once(item: pytest.Item) -> None:
    """Skips a test that may run only in the user's run. A repeat and a worker call this as they set a test up."""
    if item.get_closest_marker(_ONCE_MARKER):
        pytest.skip(ONLY_ONCE)
