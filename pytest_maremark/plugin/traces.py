"""Tracing a worker's session: its collection, each item that is asked for, and the fixtures that items share."""

import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ..reach.tracing import Trace, Tracer
from ..session.codes import file_of
from .references import hidden_in


class SessionTracer:
    def __init__(self, tree: str) -> None:
        self.tracer = Tracer(tree)
        if any(file.startswith(tree + os.sep) for file in imported_modules().values()):
            self.tracer.note_unknown()  # what these modules ran as they were imported
        self._fixtures: dict[str, Trace] = {}
        self._set_up: list[str] | None = None

    @contextlib.contextmanager
    def of_item(self, item: pytest.Item, *, traced: bool, calls: bool) -> Iterator[Trace]:
        self._set_up = []
        with self.tracer.scope() as trace, self.tracer.running(calls=calls) if traced else contextlib.nullcontext():
            yield trace
        fetched = hidden_in(item).fixtures if isinstance(item, pytest.Function) else ()
        for name in {*getattr(item, "fixturenames", ()), *fetched, *self._set_up}:
            trace.add(self._fixtures.get(name, Trace()))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if fixturedef.scope == "function" or self._set_up is None:
            return (yield)
        self._set_up.append(fixturedef.argname)
        try:
            with self.tracer.scope() as trace, self.tracer.running():
                return (yield)
        finally:
            self._fixtures.setdefault(fixturedef.argname, Trace()).add(trace)


def imported_modules() -> dict[str, str]:
    """With their files."""
    return {name: file for name, module in sys.modules.copy().items() if (file := file_of(module)) is not None}
