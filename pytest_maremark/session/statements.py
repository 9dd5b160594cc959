"""Finds the statement that a frame is running, in the source of the frame's file.

This runs inside the user's tests, so it reads the real file, whatever a test has mocked.
"""

import ast
import contextlib
from types import FrameType

from .codes import NOT_PYTHON, read_file, syntax_of
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_INSTRUCTION_BYTES = 2
"""`f_lasti` counts bytes, and `co_positions` has one entry for this many of them."""


class Statements:
    """Parses each file once, when a frame of it is first asked about."""

    def __init__(self) -> None:
        self._by_file_and_line: dict[str, dict[int, list[ast.stmt]]] = {}

    def innermost_at(self, frame: FrameType) -> ast.stmt | None:
        """Returns the innermost statement that the frame is running, or None if its source has none there.

        The column matters too. One line may hold several statements, which an overlay writes on lines of their own.
        """
        file = frame.f_code.co_filename
        line = frame.f_lineno
        if file not in self._by_file_and_line:
            self._by_file_and_line[file] = _statements_by_line(read_file(file))
        candidates = self._by_file_and_line[file].get(line, [])
        positions = list(frame.f_code.co_positions())
        _line, _end_line, column, _end_column = positions[frame.f_lasti // _INSTRUCTION_BYTES]
        if not candidates:
            return None
        position = (line, column or 0)
        for statement in reversed(candidates):
            has_begun = (statement.lineno, statement.col_offset) <= position
            if has_begun:
                return statement
        return candidates[-1]


def _statements_by_line(source: bytes) -> dict[int, list[ast.stmt]]:
    """Returns the statements that span each line, the outer ones first. A source that does not parse has none."""
    statements: dict[int, list[ast.stmt]] = {}
    with contextlib.suppress(*NOT_PYTHON):
        for node in ast.walk(syntax_of(source)):
            if isinstance(node, ast.stmt):
                last_line = node.end_lineno or node.lineno
                for line in range(node.lineno, last_line + 1):
                    statements.setdefault(line, []).append(node)
    return statements
