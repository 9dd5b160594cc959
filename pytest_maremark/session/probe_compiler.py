"""Compiles changed functions with the probes and counters that `probes.py` listens to.

A *probe* is a statement at the start of a function that raises an audit event. A *counter* stands before the first
changed statement of each stretch, and is the `__next__` of an `itertools.count`. It is a constant of the code, so it
needs no name. A syntax tree cannot hold such a constant, so a string holds its place until the code is compiled:

    def total(prices):
        (lambda: 0).__code__                # the probe
        if prices:
            'maremark counts line 3'()      # becomes a call of the counter
            return sum(prices)              # line 3, which the patch changes

Each added statement has the line of the statement that follows it, so that coverage sees the same lines as without it.
"""

import ast
import itertools
import warnings
from collections.abc import Callable, Container
from types import CodeType

from .codes import codes_in
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

LineCounter = Callable[[], int]
"""A counter returns how often it has been called before."""
_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_PROBE = "(lambda: 0).__code__"
"""Reading a function's code raises an audit event, in any thread, and needs no name that a test could replace."""
_PLACEHOLDER_PREFIX = "maremark counts line "
"""This begins the string that holds a counter's place. The number of the line follows."""


def compile_functions(
    source: bytes,
    file: str,
    first_lines: Container[int],
    counted_lines: Container[int] | None,
    *,
    has_probes: bool = True,
) -> dict[tuple[int, str], CodeType]:
    """Returns the code of the functions that begin at `first_lines`, by their first line and their name.

    If `counted_lines` is None, the code is what Python itself would compile. Otherwise each function has placeholders
    for the counters of those lines, which `with_counters` must replace, and with `has_probes` a probe.
    """
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
        if counted_lines is not None:
            for node in ast.walk(module):
                if isinstance(node, _FunctionNode) and _first_line_of(node) in first_lines:
                    _add_placeholders(node, counted_lines)
                    if has_probes:
                        _add_probe(node)
        module_code = compile(module, file, "exec", dont_inherit=True)
    functions = {}
    for code in codes_in(module_code):
        # A module, a lambda or a comprehension may begin on the same line as a function.
        if code.co_firstlineno in first_lines and not code.co_name.startswith("<"):
            functions[code.co_firstlineno, code.co_name] = code
    return functions


def with_counters(code: CodeType, counters: dict[int, LineCounter]) -> CodeType:
    """Returns the code with its line's counter in place of each placeholder. It adds those that `counters` lacks."""
    constants = []
    for constant in code.co_consts:
        if type(constant) is str and constant.startswith(_PLACEHOLDER_PREFIX):
            line = int(constant.removeprefix(_PLACEHOLDER_PREFIX))
            counter = counters.setdefault(line, itertools.count().__next__)
            constants.append(counter)
        else:
            constants.append(constant)
    return code.replace(co_consts=tuple(constants))


def _first_line_of(function: _FunctionNode) -> int:
    """Returns the line that will be the code's `co_firstlineno`, which is that of its first decorator if it has any."""
    return min(node.lineno for node in (function, *function.decorator_list))


def _add_placeholders(function: _FunctionNode, counted_lines: Container[int]) -> None:
    """Puts a placeholder before each counted statement, outside any nested function or class."""
    nodes: list[ast.AST] = [function]
    for node in nodes:  # The list grows while it is walked.
        nodes.extend(getattr(node, "handlers", ()))
        nodes.extend(getattr(node, "cases", ()))
        for field in ("body", "orelse", "finalbody"):
            block: list[ast.stmt] = getattr(node, field, [])
            nodes.extend(statement for statement in block if not isinstance(statement, _FunctionNode | ast.ClassDef))
            for index, statement in reversed(list(enumerate(block))):
                shares_its_line = index > 0 and block[index - 1].lineno == statement.lineno
                if statement.lineno in counted_lines and not shares_its_line:
                    placeholder = f"{_PLACEHOLDER_PREFIX}{statement.lineno}"
                    block.insert(index, _parse_at_line(f"{placeholder!r}()", statement.lineno))


def _add_probe(function: _FunctionNode) -> None:
    """Makes the probe the function's first statement, or its second if the first is the docstring."""
    index = 0 if ast.get_docstring(function) is None else 1
    # If nothing follows the docstring, the probe gets the docstring's line.
    neighbour = function.body[min(index, len(function.body) - 1)]
    function.body.insert(index, _parse_at_line(_PROBE, neighbour.lineno))


def _parse_at_line(source: str, line: int) -> ast.stmt:
    """Returns the syntax of one statement, as if it stood on that line."""
    statement = ast.parse(source).body[0]
    return ast.increment_lineno(statement, line - 1)
