"""From Python 3.12: counting the calls and changed lines of each changed function, through `sys.monitoring`."""

import sys
from collections.abc import Callable, Container
from types import CodeType
from typing import Any

from .codes import codes_in, live_functions, only_looks, source_of_the_event
from .faults import Barrier
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


_monitoring: Any = getattr(sys, "monitoring", None)
_MOST_CALLS, _MOST_HITS_OF_A_LINE = 100, 1000
"""For each test. That tells a busy test from a light one, and each takes most of a microsecond."""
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
        self,
        met: set[str],
        functions_in: Callable[[str], tuple[bytes, dict[int, str]]],
        statements_in: Callable[[str], dict[int, str]],
        barrier: Barrier,
    ) -> None:
        self.handlers = {"object.__getattr__": self._on_read}
        self._barrier = barrier
        self.watched: set[str] = set()
        self._met, self._functions_in = met, functions_in
        self._statements_in = statements_in
        self._counted: dict[int, Container[int]] = {}
        """The lines, by the identity of their code."""
        self._calls: dict[int, int] = {}
        self._lines: dict[tuple[int, int], int] = {}
        self._names: dict[int, tuple[str, CodeType]] = {}
        """By identity, since equal functions of two modules have equal code."""
        self._already_imported: set[str] = set()
        self._events = _monitoring.events.PY_START | _monitoring.events.PY_RESUME
        self._tool = claim_tool_id()
        if self._tool is not None:
            for event in (_monitoring.events.PY_START, _monitoring.events.PY_RESUME):
                _monitoring.register_callback(self._tool, event, self._on_call)
            _monitoring.register_callback(self._tool, _monitoring.events.LINE, self._on_line)

    def loaded(self, file: str) -> None:
        self._already_imported.add(file)

    def about_to_run(self, module: CodeType) -> None:
        self._already_imported.discard(module.co_filename)
        self._watch(module.co_filename, list(codes_in(module)))

    def _watch(self, file: str, codes: list[CodeType]) -> None:
        names, statements = self._functions_in(file)[1], self._statements_in(file)
        for code in codes:
            if self._tool is not None and code.co_firstlineno in names and not code.co_name.startswith("<"):
                self._names[id(code)] = names[code.co_firstlineno], code
                self.watched.add(names[code.co_firstlineno])
                self._counted[id(code)] = {line for line in statements if statements[line] == self._names[id(code)][0]}
                self._arm(code)

    def _arm(self, code: CodeType) -> None:
        """Switching it off first brings back the lines that were switched off singly."""
        _monitoring.set_local_events(self._tool, code, 0)
        lines = _monitoring.events.LINE if self._counted[id(code)] else 0
        _monitoring.set_local_events(self._tool, code, self._events | lines)

    def _on_call(self, code: CodeType, offset: int) -> None:
        """Switching this one function off leaves other tools alone, which `restart_events` would not."""
        with self._barrier:
            self._met.add(self._names[id(code)][0])
            calls = self._calls[id(code)] = self._calls.get(id(code), 0) + 1
            if calls >= _MOST_CALLS or not self._counted[id(code)]:
                _monitoring.set_local_events(self._tool, code, 0)

    def _on_line(self, code: CodeType, line: int) -> object:
        with self._barrier:
            if line in self._counted[id(code)]:
                count = self._lines[id(code), line] = self._lines.get((id(code), line), 0) + 1
                return _monitoring.DISABLE if count >= _MOST_HITS_OF_A_LINE else None
        return _monitoring.DISABLE

    def hits(self) -> dict[str, int]:
        found = {self._names[code][0]: calls for code, calls in list(self._calls.items())}
        return found | {f"{self._names[code][0]}:{line}": count for (code, line), count in list(self._lines.items())}

    def _on_read(self, arguments: tuple[Any, ...]) -> None:
        """A compiler such as Numba reads a function's code, and then runs it unseen."""
        if arguments[1] == "__code__" and not only_looks(source_of_the_event()):  # noqa: SIM102
            if known := self._names.get(id(arguments[0].__code__)):
                self._met.add(known[0])

    def arm(self) -> None:
        while self._already_imported:
            file = self._already_imported.pop()
            self._watch(file, [code for _, code in live_functions() if code.co_filename == file])
        self._lines.clear()
        while self._calls:
            self._arm(self._names[self._calls.popitem()[0]][1])

    def stop(self) -> None:
        if self._tool is not None:
            for event in (_monitoring.events.PY_START, _monitoring.events.PY_RESUME, _monitoring.events.LINE):
                _monitoring.register_callback(self._tool, event, None)
            _monitoring.free_tool_id(self._tool)
