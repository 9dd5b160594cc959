"""Tracing a worker's session: its collection, each item that is asked for, and the fixtures that items share."""

import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ..reach.tracing import Trace, Tracer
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
    """With their files. Read through `__dict__`, since a lazy module imports itself when it is asked for anything."""
    modules = (item for item in sys.modules.copy().items() if isinstance(item[1], type(sys)))
    files = {name: object.__getattribute__(module, "__dict__").get("__file__") for name, module in modules}
    return {name: file for name, file in files.items() if isinstance(file, str)}
