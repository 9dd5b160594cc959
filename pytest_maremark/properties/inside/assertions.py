"""Which of the spec's assertions run. A property that returns before one, on a flag of the code, still passes."""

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
"""Watched even when nothing is waited for, since a helper with more assertions may still be called."""


@functools.cache
def _assertions_in(file: str) -> dict[int, str]:
    module = syntax.parse(Path(file).read_bytes())
    checks = [node for node in ast.walk(module) if isinstance(node, ast.stmt) and is_check(node)] if module else []
    return {node.lineno: clip(ast.unparse(node).partition("\n")[0], 200) for node in checks}


class AssertionWatch:
    """It stops tracing once it has seen them all, which mostly takes a few examples."""

    def __init__(self, spec_files: Container[str], test: CodeType | None) -> None:
        self.ran: dict[str, bool] = {}
        """By its text, each assertion of the functions that were entered."""
        self.entered_test = not (test and test.co_filename in spec_files)
        self._spec_files, self._test = spec_files, test
        self._known: set[CodeType] = set()
        self._waiting: dict[tuple[str, int], str] = {}
        self._calls = 0
        if test and not self.entered_test:
            self._wait_for(test)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        before = sys.gettrace(), threading.gettrace()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            if sys.gettrace() != self._on_call:  # it was done, or another tracer took over
                self.ran, self.entered_test = {text: True for text, ran in self.ran.items() if ran}, True
            sys.settrace(before[0])
            threading.settrace(before[1])
            self._spec_files, self._waiting = (), {}  # so that threads which live on stop too

    def _wait_for(self, code: CodeType) -> None:
        if code not in self._known and code.co_name != "<module>":
            self._known.update(codes_in(code))
            lines = {line for inner in codes_in(code) for _, _, line in inner.co_lines()}
            for line, text in _assertions_in(code.co_filename).items():
                if line in lines:
                    self._waiting[code.co_filename, line] = text
                    self.ran.setdefault(text, False)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        self._calls += 1
        if frame.f_code.co_filename in self._spec_files:
            self.entered_test |= frame.f_code is self._test
            self._wait_for(frame.f_code)
            return self._on_line if self._waiting else None
        if self._calls > _LEAST_CALLS and self.entered_test and not self._waiting:
            sys.settrace(None)
        return None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if text := self._waiting.pop((frame.f_code.co_filename, frame.f_lineno), None):
            self.ran[text] = True
        return self._on_line
