"""From Python 3.12: noting the first call of each changed function in each test, through `sys.monitoring`."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from .codes import codes_in, live_functions, only_looks, source_of_the_event
from .faults import Barrier
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


_monitoring: Any = getattr(sys, "monitoring", None)
_LEAST_WANTED_FIRST = (5, 3, 4)
"""0 to 2 belong to debuggers, coverage and profilers. 5 is kept for an optimiser, so no library takes it."""


def claim_tool_id() -> int | None:
    for tool in _LEAST_WANTED_FIRST:
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, "maremark")
            return tool
    return None


class FunctionWatch:
    def __init__(
        self, met: set[str], functions_in: Callable[[str], tuple[bytes, dict[int, str]]], barrier: Barrier
    ) -> None:
        self.handlers = {"object.__getattr__": self._on_read}
        self._barrier = barrier
        self.watched: set[str] = set()
        self._met, self._functions_in = met, functions_in
        self._names: dict[int, tuple[str, CodeType]] = {}
        """By identity, since equal functions of two modules have equal code."""
        self._disarmed: list[CodeType] = []
        self._already_imported: set[str] = set()
        self._events = _monitoring.events.PY_START | _monitoring.events.PY_RESUME
        self._tool = claim_tool_id()
        if self._tool is not None:
            for event in (_monitoring.events.PY_START, _monitoring.events.PY_RESUME):
                _monitoring.register_callback(self._tool, event, self._on_call)

    def loaded(self, file: str) -> None:
        self._already_imported.add(file)

    def about_to_run(self, module: CodeType) -> None:
        self._already_imported.discard(module.co_filename)
        self._watch(module.co_filename, list(codes_in(module)))

    def _watch(self, file: str, codes: list[CodeType]) -> None:
        names = self._functions_in(file)[1]
        for code in codes:
            if self._tool is not None and code.co_firstlineno in names and not code.co_name.startswith("<"):
                self._names[id(code)] = names[code.co_firstlineno], code
                self.watched.add(names[code.co_firstlineno])
                _monitoring.set_local_events(self._tool, code, self._events)

    def _on_call(self, code: CodeType, offset: int) -> None:
        """Switching this one function off leaves other tools alone, which `restart_events` would not."""
        with self._barrier:
            self._met.add(self._names[id(code)][0])
            self._disarmed.append(code)
            _monitoring.set_local_events(self._tool, code, 0)

    def _on_read(self, arguments: tuple[Any, ...]) -> None:
        """A compiler such as Numba reads a function's code, and then runs it unseen."""
        if arguments[1] == "__code__" and not only_looks(source_of_the_event()):  # noqa: SIM102
            if known := self._names.get(id(arguments[0].__code__)):
                self._met.add(known[0])

    def arm(self) -> None:
        while self._already_imported:
            file = self._already_imported.pop()
            self._watch(file, [code for _, code in live_functions() if code.co_filename == file])
        while self._disarmed:
            _monitoring.set_local_events(self._tool, self._disarmed.pop(), self._events)

    def stop(self) -> None:
        if self._tool is not None:
            for event in (_monitoring.events.PY_START, _monitoring.events.PY_RESUME):
                _monitoring.register_callback(self._tool, event, None)
            _monitoring.free_tool_id(self._tool)
