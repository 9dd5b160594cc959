"""Telling the observer of effects which test is running, and keeping a test marked `maremark_once` from the copies."""

from collections.abc import Callable, Generator

import pytest

from pytest_maremark.effects.notes import ONLY_ONCE, Effect
from pytest_maremark.effects.observer import Observer
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_ONCE = "maremark_once"


class Observing:
    def __init__(self, observer: Observer, name_of: Callable[[pytest.Item], str]) -> None:
        self._observer, self._name_of = observer, name_of
        self._by_fixture: dict[str, set[tuple[Effect, str]]] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        with self._observer.barrier:
            if basetemp := session.config.option.basetemp:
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
        observer.test = self._name_of(item)
        if item.get_closest_marker(_ONCE):
            observer.note("once")
        # A shared fixture is set up for the first test that needs it, and its effects are those of every other too.
        for name in self._by_fixture.keys() & getattr(item, "fixturenames", ()):
            for effect, target in self._by_fixture[name]:
                observer.note(effect, target)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[object]") -> Generator[None, object, object]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        outer, self._observer.noted = self._observer.noted, set()
        try:
            return (yield)
        finally:
            if self._observer.noted:
                self._by_fixture[fixturedef.argname] = self._observer.noted
            self._observer.noted = outer | self._observer.noted


class ObservingInAWorker(Observing):
    """It also looks for the connections that compiled code has made, which would cost a large suite too much."""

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
    if item.get_closest_marker(_ONCE):
        pytest.skip(ONLY_ONCE)
