"""Compiling a function so that it tells when it starts and stops running.

A profiler would slow every call, and so blame a patch for the helpers that it adds. This slows only the chosen ones,
and adds no frame that the code could see.
"""

import ast
import copy
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any

from ..session.codes import codes_in, read_file

SPANS = "__maremark_spans__"
"""The name of a built-in, through which the new code finds its `Spans`."""
_SPAN = "__maremark_span__"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_FUTURE_ANNOTATIONS = 0x1000000
Codes = dict[tuple[str, int], CodeType]
"""By qualified name and first line."""


@functools.cache
def rewritten(file: str, unit: str, flags: int, counted_lines: frozenset[int] | None) -> Codes:
    """Returns new code for the functions with this id, and for those inside them.

    With `counted_lines`, it also counts its calls, and how often it comes to those lines.
    """
    found: Codes = {}
    for owners, function in _definitions_in(file).get(unit.partition("::")[2], ()):
        node: ast.stmt = _Rewriter(unit, counted_lines).visit(copy.deepcopy(function))
        for owner in reversed(owners):  # for `super()`, and for private names
            node, inner = copy.copy(owner), node
            node.body = [inner]
        module = ast.fix_missing_locations(ast.Module([node], []))
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, file, "exec", flags & _FUTURE_ANNOTATIONS, dont_inherit=True)
        found |= {(code.co_qualname, code.co_firstlineno): code for code in codes_in(compiled)}
    return found


@functools.cache
def _definitions_in(file: str) -> dict[str, list[tuple[Sequence[ast.ClassDef], _Function]]]:
    found: dict[str, list[tuple[Sequence[ast.ClassDef], _Function]]] = {}
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(read_file(file))
    for owners, function in _definitions(module.body, ()):
        found.setdefault(".".join(node.name for node in (*owners, function)), []).append((owners, function))
    return found


def _definitions(
    nodes: Iterable[ast.AST], owners: tuple[ast.ClassDef, ...]
) -> Iterator[tuple[Sequence[ast.ClassDef], _Function]]:
    for node in nodes:
        if isinstance(node, _Function):
            yield owners, node
        elif not isinstance(node, ast.expr):
            inside = (*owners, node) if isinstance(node, ast.ClassDef) else owners
            yield from _definitions(ast.iter_child_nodes(node), inside)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, unit: str, counted_lines: frozenset[int] | None) -> None:
        self._unit, self._counted_lines = unit, counted_lines
        self._yields: list[bool] = []
        """For each function that is being visited."""

    def visit_FunctionDef(self, function: _Function) -> _Function:
        name = f"{self._unit}.{function.name}" if self._yields else self._unit
        start = int(ast.get_docstring(function) is not None)
        self._yields.append(False)
        block = ast.With([], function.body[start:] or [ast.Pass()])
        self.generic_visit(block)
        if self._counted_lines is not None:
            block.body.insert(0, self._count("calls", function.body[-1]))
        method, target = ("in_steps", ast.Name(_SPAN, ast.Store())) if self._yields.pop() else ("around", None)
        block.items = [ast.withitem(_call(SPANS, method, ast.Constant(name), ast.Constant(self._unit)), target)]
        function.body[start:] = [ast.copy_location(block, function.body[-1])]
        return function

    def visit_AsyncFunctionDef(self, function: _Function) -> _Function:
        return self.visit_FunctionDef(function)

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        self._yields[-1] = True
        self.generic_visit(node)
        node.value = _call(_SPAN, "pause", node.value or ast.Constant(None))
        return _call(_SPAN, "resume", node)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        self._yields[-1] = True
        self.generic_visit(node)
        node.value = _call(_SPAN, "steps_of", node.value)
        return _call(_SPAN, "resume", node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for part in ("body", "orelse", "finalbody") if self._counted_lines else ():
            block = getattr(node, part, None)
            if isinstance(block, list) and (first := next(filter(self._is_changed, block), None)):
                block.insert(block.index(first), self._count("lines", first))
        return node

    def _is_changed(self, statement: ast.stmt) -> bool:
        """Of a compound statement, only the head counts."""
        first = getattr(statement, "lineno", 0)
        body = getattr(statement, "body", None)
        last = getattr(body[0], "lineno", first + 1) - 1 if body else getattr(statement, "end_lineno", first)
        return any(line in (self._counted_lines or ()) for line in range(first, max(first, last) + 1))

    def _count(self, what: str, like: ast.stmt) -> ast.stmt:
        counts = ast.Attribute(ast.Name(SPANS, ast.Load()), what, ast.Load())
        target = ast.Subscript(counts, ast.Constant(self._unit), ast.Store())
        return ast.copy_location(ast.AugAssign(target, ast.Add(), ast.Constant(1)), like)


def _call(owner: str, method: str, *arguments: Any) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(owner, ast.Load()), method, ast.Load()), list(arguments), [])
