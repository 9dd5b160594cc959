"""Counts the calls and the changed lines of each changed function, through `sys.monitoring` (Python 3.12 and later).

Events are switched on only for the code of changed functions, so all other code runs at full speed. Once a test has
called a function often enough, its events are switched off, and `arm` switches them on again for the next test.

`probes.py` has a class with the same name and methods for earlier versions of Python. `watch.py` uses either.

A *hit* is one call of a changed function, or one run of a changed line. The *barrier* keeps the exceptions of our
callbacks from the tests (see `faults.py`).
"""

import sys
from collections.abc import Callable, Container
from types import CodeType
from typing import Any, NamedTuple

from .codes import codes_in, live_functions, only_inspects, source_of_the_event
from .faults import Barrier
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


_monitoring: Any = getattr(sys, "monitoring", None)
_NO_EVENTS = 0

# Counting stops at these numbers in each test. They tell a busy test from a light one, and each event that is counted
# takes most of a microsecond.
_MOST_CALLS = 100
_MOST_HITS_OF_A_LINE = 1000

_TOOL_IDS = (5, 3, 4)
"""The ids are tried in this order.

0 to 2 belong to debuggers, coverage and profilers. 5 is kept for an optimiser, so no library takes it.
"""


def claim_tool_id() -> int | None:
    """Takes a free id of `sys.monitoring`, and returns it. Returns None if other tools have taken them all."""
    for tool in _TOOL_IDS:
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, "maremark")
            return tool
    return None


class _WatchedCode(NamedTuple):
    """The code of one changed function."""

    function_id: str
    code: CodeType
    counted_lines: Container[int]


class FunctionWatch:
    """Notes which changed functions are called, and counts their calls and changed lines since the last `arm`."""

    def __init__(
        self,
        reached: set[str],
        functions_in: Callable[[str], tuple[bytes, dict[int, str]]],
        statements_in: Callable[[str], dict[int, str]],
        barrier: Barrier,
    ) -> None:
        """The id of each changed function that runs is added to `reached`.

        For a file, `functions_in` returns its source and the ids of its changed functions by their first lines.
        `statements_in` returns the lines to count, each with the id of its function.
        """
        self.handlers = {"object.__getattr__": self._on_read}
        """The owner must install these handlers of audit events."""
        self.watched: set[str] = set()
        """The ids of the functions whose calls can be seen."""
        self._reached = reached
        self._functions_in = functions_in
        self._statements_in = statements_in
        self._barrier = barrier

        # Code is known by its identity in these three, since equal functions of two modules have equal code.
        self._watched_codes: dict[int, _WatchedCode] = {}
        self._call_counts: dict[int, int] = {}
        self._line_counts: dict[tuple[int, int], int] = {}

        self._unwatched_files: set[str] = set()
        """These modules ran before they could be watched, so their functions must be searched for in the heap."""
        self._call_events = _monitoring.events.PY_START | _monitoring.events.PY_RESUME
        self._tool = claim_tool_id()
        if self._tool is not None:
            _monitoring.register_callback(self._tool, _monitoring.events.PY_START, self._on_call)
            _monitoring.register_callback(self._tool, _monitoring.events.PY_RESUME, self._on_call)
            _monitoring.register_callback(self._tool, _monitoring.events.LINE, self._on_line)

    def note_loaded(self, file: str) -> None:
        """Notes a changed module. Unless `about_to_run` follows, its functions are watched from the next `arm`."""
        self._unwatched_files.add(file)

    def about_to_run(self, module: CodeType) -> None:
        """Watches the changed functions in the code of a module that is being imported."""
        self._unwatched_files.discard(module.co_filename)
        self._watch(module.co_filename, list(codes_in(module)))

    def arm(self) -> None:
        """Starts the counts afresh, and switches the events of all changed functions on, as for the next test."""
        while self._unwatched_files:
            file = self._unwatched_files.pop()
            self._watch(file, [code for _, code in live_functions() if code.co_filename == file])
        self._line_counts.clear()
        while self._call_counts:
            identity, _ = self._call_counts.popitem()
            self._switch_on(self._watched_codes[identity])

    def hits(self) -> dict[str, int]:
        """Returns the counts since the last `arm`, by the id of a function, or by `id:line`."""
        hits = {}
        # The dictionaries are copied, since other threads may still be counting.
        for identity, count in list(self._call_counts.items()):
            hits[self._watched_codes[identity].function_id] = count
        for (identity, line), count in list(self._line_counts.items()):
            hits[f"{self._watched_codes[identity].function_id}:{line}"] = count
        return hits

    def stop(self) -> None:
        if self._tool is None:
            return
        for event in (_monitoring.events.PY_START, _monitoring.events.PY_RESUME, _monitoring.events.LINE):
            _monitoring.register_callback(self._tool, event, None)
        _monitoring.free_tool_id(self._tool)

    def _watch(self, file: str, codes: list[CodeType]) -> None:
        """Switches events on for those of a file's codes that belong to changed functions."""
        _, ids_by_first_line = self._functions_in(file)
        ids_by_counted_line = self._statements_in(file)
        if self._tool is None:
            return
        for code in codes:
            # A module, a lambda or a comprehension may begin on the same line as a function.
            if code.co_firstlineno not in ids_by_first_line or code.co_name.startswith("<"):
                continue
            function_id = ids_by_first_line[code.co_firstlineno]
            counted_lines = {line for line, owner in ids_by_counted_line.items() if owner == function_id}
            watched = _WatchedCode(function_id, code, counted_lines)
            self._watched_codes[id(code)] = watched
            self.watched.add(function_id)
            self._switch_on(watched)

    def _switch_on(self, watched: _WatchedCode) -> None:
        # Switching the code off first brings back the lines that were switched off singly.
        _monitoring.set_local_events(self._tool, watched.code, _NO_EVENTS)
        events = self._call_events
        if watched.counted_lines:
            events |= _monitoring.events.LINE
        _monitoring.set_local_events(self._tool, watched.code, events)

    # The next three run inside the project's functions, so they call no more than they must.

    def _on_call(self, code: CodeType, offset: int) -> None:
        with self._barrier:
            identity = id(code)
            watched = self._watched_codes[identity]
            self._reached.add(watched.function_id)
            count = self._call_counts.get(identity, 0) + 1
            self._call_counts[identity] = count
            if count >= _MOST_CALLS or not watched.counted_lines:
                # Returning DISABLE would need `restart_events` to undo it, which disturbs other tools. This does not.
                # A line that has yet to run is still to be seen, and each line switches itself off.
                events = _monitoring.events.LINE if watched.counted_lines else _NO_EVENTS
                _monitoring.set_local_events(self._tool, code, events)

    def _on_line(self, code: CodeType, line: int) -> object:
        """Counts a line. Returns DISABLE, which switches this one line off, unless it is to be counted further."""
        with self._barrier:
            identity = id(code)
            if line in self._watched_codes[identity].counted_lines:
                count = self._line_counts.get((identity, line), 0) + 1
                self._line_counts[identity, line] = count
                if count < _MOST_HITS_OF_A_LINE and self._call_counts.get(identity, 0) < _MOST_CALLS:
                    return None
        return _monitoring.DISABLE

    def _on_read(self, arguments: tuple[Any, ...]) -> None:
        """Counts a function as reached if its code is read, since a compiler such as Numba then runs it unseen."""
        attribute = arguments[1]
        if attribute != "__code__" or only_inspects(source_of_the_event()):
            return
        function = arguments[0]
        watched = self._watched_codes.get(id(function.__code__))
        if watched is not None:
            self._reached.add(watched.function_id)
