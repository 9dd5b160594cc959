"""Noting which of the spec's assertions run. A property that returns before one, on a flag of the code, still passes.

A trace function hears of every call. When a function of the spec is entered, its assertions join those that are waited
for, and its lines are traced until none is left. Tracing is slow, so it stops once it has nothing to wait for, which
mostly takes a few examples. The two callbacks run inside the test, and so are kept free of needless calls.
"""

import ast
import contextlib
import functools
import sys
import threading
from collections.abc import Container, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from pytest_maremark.record.text import clip
from pytest_maremark.session.codes import codes_in
from pytest_maremark.source.spec import syntax
from pytest_maremark.source.spec.helpers import is_check

_LEAST_CALLS = 50_000
"""This many calls are watched even when nothing is waited for, since a helper with more assertions may still come."""

_MAX_ASSERTION_CHARACTERS = 200
"""An assertion is known by its first line, up to this length."""


@functools.cache
def _assertions_in(file: str) -> dict[int, str]:
    """Returns the text of each statement that a test in this file runs for its verdict, by its line."""
    module = syntax.parse(Path(file).read_bytes())
    if module is None:
        return {}
    assertions = {}
    for node in ast.walk(module):
        if isinstance(node, ast.stmt) and is_check(node):
            first_line = ast.unparse(node).partition("\n")[0]
            assertions[node.lineno] = clip(first_line, _MAX_ASSERTION_CHARACTERS)
    return assertions


class AssertionWatch:
    """Watches one run of one test, in its own thread and in those that it starts."""

    def __init__(self, spec_files: Container[str], test: CodeType | None) -> None:
        self.has_run: dict[str, bool] = {}
        """This has, by its text, each assertion of the functions that were entered."""
        self.entered_test = True
        """Whether the test's body was entered. It is taken to be, wherever that cannot be seen."""
        self._spec_files = spec_files
        self._test = test
        self._known_codes: set[CodeType] = set()
        self._waiting: dict[tuple[str, int], str] = {}
        """This has, by file and line, the text of each assertion that has not run yet."""
        self._calls = 0
        if test and test.co_filename in spec_files:
            self.entered_test = False
            self._wait_for_assertions_in(test)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Watches within this block, and then gives the trace hook back to whoever had it."""
        previous_tracer = sys.gettrace()
        previous_tracer_of_threads = threading.gettrace()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            if sys.gettrace() != self._on_call:
                # The watch was done, or another tracer took over. So it cannot say of anything that it did not run.
                self.has_run = {text: True for text, has_run in self.has_run.items() if has_run}
                self.entered_test = True
            sys.settrace(previous_tracer)
            threading.settrace(previous_tracer_of_threads)
            # Threads that live on still have the callbacks, which must find nothing more to do.
            self._spec_files = ()
            self._waiting = {}

    def _wait_for_assertions_in(self, code: CodeType) -> None:
        """Adds the assertions of a function, and of those nested in it, to what is waited for, unless it is known."""
        if code in self._known_codes or code.co_name == "<module>":
            return
        lines = set()
        for nested_code in codes_in(code):
            self._known_codes.add(nested_code)
            for _start, _end, line in nested_code.co_lines():
                lines.add(line)
        for line, text in _assertions_in(code.co_filename).items():
            if line in lines:
                self._waiting[code.co_filename, line] = text
                self.has_run.setdefault(text, False)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        """Returns the tracer for the lines of a frame that begins, or None if they need not be traced."""
        self._calls += 1
        code = frame.f_code
        if code.co_filename in self._spec_files:
            if code is self._test:
                self.entered_test = True
            self._wait_for_assertions_in(code)
            return self._on_line if self._waiting else None
        if self._calls > _LEAST_CALLS and self.entered_test and not self._waiting:
            sys.settrace(None)
        return None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        assertion = self._waiting.pop((frame.f_code.co_filename, frame.f_lineno), None)
        if assertion:
            self.has_run[assertion] = True
        return self._on_line
