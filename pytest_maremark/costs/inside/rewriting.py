"""Compiling a function so that it tells when it starts and stops running.

A profiler would slow every call, and so blame a patch for the helpers that it adds. This slows only the chosen ones,
and adds no frame that the code could see.
"""

import ast
import copy
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from pytest_maremark.session.codes import codes_in, read_file, syntax_of

_SPANS = "maremark puts its spans here"
"""Holds the place of a constant. A name would be missing where the code is pickled for another process."""
_SPAN = "__maremark_span__"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_FUTURE_ANNOTATIONS = 0x1000000
Codes = dict[tuple[str, int], CodeType]
"""By qualified name and first line."""


@functools.cache
def rewritten(
    hearer: object, file: str, unit: str, flags: int, spans: frozenset[str], counted_lines: frozenset[int] | None
) -> Codes:
    """Returns new code for the functions with this id, and for those inside them. Those named in `spans` get one.

    The code calls on `hearer`, which is a `Spans`.
    With `counted_lines`, all get one, and it also counts its calls and how often it comes to those lines.
    """
    found: Codes = {}
    for owners, function in _definitions_in(file).get(unit.partition("::")[2], ()):
        node: ast.stmt = _Rewriter(unit, spans, counted_lines).visit(copy.deepcopy(function))
        for owner in reversed(owners):  # for `super()`, and for private names
            node, inner = copy.copy(owner), node
            node.body = [inner]
        module = ast.fix_missing_locations(ast.Module([node], []))
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(module, file, "exec", flags & _FUTURE_ANNOTATIONS, dont_inherit=True)
        found |= {
            (code.co_qualname, code.co_firstlineno): code for code in codes_in(_with_its_hearer(compiled, hearer))
        }
    return found


def _with_its_hearer(code: CodeType, hearer: object) -> CodeType:
    constants = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            constant = _with_its_hearer(constant, hearer)
        constants.append(hearer if type(constant) is str and constant == _SPANS else constant)
    return code.replace(co_consts=tuple(constants))


@functools.cache
def _definitions_in(file: str) -> dict[str, list[tuple[Sequence[ast.ClassDef], _Function]]]:
    found: dict[str, list[tuple[Sequence[ast.ClassDef], _Function]]] = {}
    module = syntax_of(read_file(file))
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


@dataclass
class _Visited:
    has_a_span: bool
    yields: bool = False


class _Rewriter(ast.NodeTransformer):
    def __init__(self, unit: str, spans: frozenset[str], counted_lines: frozenset[int] | None) -> None:
        self._unit, self._spans, self._counted_lines = unit, spans, counted_lines
        self._inside: list[_Visited] = []

    def visit_FunctionDef(self, function: _Function) -> _Function:
        name, is_nested = (f"{self._unit}.{function.name}", True) if self._inside else (self._unit, False)
        start = int(ast.get_docstring(function) is not None)
        self._inside.append(visited := _Visited(has_a_span=name in self._spans or self._counted_lines is not None))
        block = ast.With([], function.body[start:] or [ast.Pass()])
        self.generic_visit(block)
        self._inside.pop()
        if self._counted_lines is not None:
            block.body.insert(0, self._count("calls", function.body[-1], by=0 if is_nested else 1))
        method = "waiting" if visited.yields or isinstance(function, ast.AsyncFunctionDef) else "around"
        span = _call(ast.Constant(_SPANS), method, ast.Constant(name), ast.Constant(self._unit))
        block.items = [ast.withitem(span, ast.Name(_SPAN, ast.Store()) if visited.yields else None)]
        function.body[start:] = [ast.copy_location(block, function.body[-1])] if visited.has_a_span else block.body
        return function

    def visit_AsyncFunctionDef(self, function: _Function) -> _Function:
        return self.visit_FunctionDef(function)

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        return self._between_steps(node, "pause")

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return self._between_steps(node, "steps_of")

    def _between_steps(self, node: ast.Yield | ast.YieldFrom, method: str) -> ast.AST:
        """A generator that starts inside another span has none of its own, and pays for no call."""
        self.generic_visit(node)
        if not self._inside[-1].has_a_span:
            return node
        self._inside[-1].yields = True
        span = ast.Name(_SPAN, ast.Load())
        heard = type(node)(_call(span, method, copy.deepcopy(node.value) or ast.Constant(None)))
        return ast.IfExp(span, _call(span, "resume", heard), node)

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

    def _count(self, what: str, like: ast.stmt, by: int = 1) -> ast.stmt:
        counts = ast.Attribute(ast.Constant(_SPANS), what, ast.Load())
        target = ast.Subscript(counts, ast.Constant(self._unit), ast.Store())
        return ast.copy_location(ast.AugAssign(target, ast.Add(), ast.Constant(by)), like)


def _call(owner: ast.expr, method: str, *arguments: Any) -> ast.Call:
    return ast.Call(ast.Attribute(owner, method, ast.Load()), list(arguments), [])
