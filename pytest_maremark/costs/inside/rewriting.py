"""Compiling a function anew, so that it tells when it starts and stops running.

A profiler would slow every call, and so blame a patch for the helpers that it adds. This slows only the chosen
functions, and adds no frame that their code could see. With `SPANS` for the session's `Spans` object:

    def total(items):                   def total(items):
        if not items:                       with SPANS.around("cart.py::total", "cart.py::total"):
            return 0  # changed                 SPANS.calls["cart.py::total"] += 1
        return sum(items)                       if not items:
                                                    SPANS.lines["cart.py::total"] += 1
                                                    return 0
                                                return sum(items)

The two counters are there only if they are asked for. A generator also closes its span at each `yield`.

A *unit* is a function or a method together with the functions that are nested in it. Its id is `path::qualified_name`.
A nested function's span has the unit's id and then its own name, as in `cart.py::total.price_of`.

A *span* is the stretch of time in which a chosen function runs, outside any other chosen one (see `spans.py`).
"""

import ast
import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, codes_in, read_file, syntax_of

PLACEHOLDER = "maremark puts its spans here"
"""The new code is compiled with this constant, which is then swapped for the `Spans` object.

A global name would not do, since it would be missing where the code is pickled for another process.
"""
_SPAN_VARIABLE = "__maremark_span__"
"""The local variable in which a generator has its span."""
_FUTURE_ANNOTATIONS_FLAG = 0x1000000
"""The flag of code that was compiled under `from __future__ import annotations`."""
_Function = ast.FunctionDef | ast.AsyncFunctionDef
Codes = dict[tuple[str, int], CodeType]
"""Code objects by their qualified name and first line."""


class _Definition(NamedTuple):
    """A function that is not nested in another."""

    classes: tuple[ast.ClassDef, ...]
    """The classes in which it stands, the outermost first."""
    function: _Function


@functools.cache
def rewritten(
    spans: object, file: str, unit: str, flags: int, span_ids: frozenset[str], counted_lines: frozenset[int] | None
) -> Codes:
    """Returns new code for each function of a unit. A file may define a unit several times, as it does a property.

    The code reports to `spans`, which is a `Spans`. `flags` are those of the function's present code.
    The functions in `span_ids` get a span. With `counted_lines`, all get one, and the unit also counts its calls and
    how often it comes to those lines.
    """
    codes: Codes = {}
    qualified_name = unit.partition("::")[2]
    for classes, function in _definitions_in(file).get(qualified_name, ()):
        rewriter = _Rewriter(unit, span_ids, counted_lines)
        new_function = rewriter.visit(copy.deepcopy(function))
        module = _module_with(new_function, classes)
        with warnings.catch_warnings(action="ignore"):
            module_code = compile(module, file, "exec", flags & _FUTURE_ANNOTATIONS_FLAG, dont_inherit=True)
        for code in codes_in(_with_spans(module_code, spans)):
            codes[code.co_qualname, code.co_firstlineno] = code
    return codes


def definition_of(code: CodeType) -> _Function | None:
    """Returns the syntax of a function that is not nested in another. It is shared, and must not be changed."""
    definition = _find(code)
    return definition.function if definition else None


def compiled_anew(code: CodeType, transform: Callable[[_Function], object], helper: object) -> CodeType:
    """Returns a function's code with its syntax transformed. There, `PLACEHOLDER` as a constant stands for `helper`."""
    definition = _find(code)
    assert definition is not None
    function = copy.deepcopy(definition.function)
    transform(function)
    module = _module_with(function, definition.classes)
    with warnings.catch_warnings(action="ignore"):
        flags = code.co_flags & _FUTURE_ANNOTATIONS_FLAG
        module_code = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    return next(new for new in codes_in(_with_spans(module_code, helper)) if new.co_qualname == code.co_qualname)


def _find(code: CodeType) -> _Definition | None:
    with contextlib.suppress(*NOT_PYTHON):
        for definition in _definitions_in(code.co_filename).get(code.co_qualname, ()):
            function = definition.function
            first_line = min(node.lineno for node in (function, *function.decorator_list))
            if first_line <= code.co_firstlineno <= function.lineno:
                return definition
    return None


def _module_with(function: ast.stmt, classes: tuple[ast.ClassDef, ...]) -> ast.Module:
    """Returns a module that has only this function, inside its classes, which `super()` and private names need."""
    statement = function
    for class_definition in reversed(classes):
        emptied_class = copy.copy(class_definition)
        emptied_class.body = [statement]
        statement = emptied_class
    return ast.fix_missing_locations(ast.Module([statement], type_ignores=[]))


def _with_spans(code: CodeType, spans: object) -> CodeType:
    """Returns the code with `spans` in place of the placeholder, also in all code that is nested in it."""
    constants: list[object] = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            constants.append(_with_spans(constant, spans))
        elif type(constant) is str and constant == PLACEHOLDER:
            constants.append(spans)
        else:
            constants.append(constant)
    return code.replace(co_consts=tuple(constants))


@functools.cache
def _definitions_in(file: str) -> dict[str, list[_Definition]]:
    """Returns the definitions of a file's units, by their qualified names."""
    definitions: dict[str, list[_Definition]] = {}
    module = syntax_of(read_file(file))
    for definition in _definitions_among(module.body, classes=()):
        names = [node.name for node in (*definition.classes, definition.function)]
        definitions.setdefault(".".join(names), []).append(definition)
    return definitions


def _definitions_among(nodes: Iterable[ast.AST], classes: tuple[ast.ClassDef, ...]) -> Iterator[_Definition]:
    """Yields the functions among these nodes, and those in their classes and blocks, such as under an `if`."""
    for node in nodes:
        if isinstance(node, _Function):
            yield _Definition(classes, node)
        elif isinstance(node, ast.ClassDef):
            yield from _definitions_among(ast.iter_child_nodes(node), (*classes, node))
        elif not isinstance(node, ast.expr):
            yield from _definitions_among(ast.iter_child_nodes(node), classes)


@dataclass
class _Scope:
    """What the rewriter knows of a function whose body it is visiting."""

    has_a_span: bool
    pauses_its_span: bool = False
    """Whether it has a span and yields."""


class _Rewriter(ast.NodeTransformer):
    """Rewrites one definition of a unit, in place."""

    def __init__(self, unit: str, span_ids: frozenset[str], counted_lines: frozenset[int] | None) -> None:
        self._unit = unit
        self._span_ids = span_ids
        self._counted_lines = counted_lines
        self._scopes: list[_Scope] = []
        """The functions around the node that is being visited, the outermost first."""

    def visit_FunctionDef(self, function: _Function) -> _Function:
        """Rewrites the body, and puts it into a `with` block if the function is to have a span."""
        is_nested = bool(self._scopes)
        span_id = f"{self._unit}.{function.name}" if is_nested else self._unit
        is_counted = self._counted_lines is not None
        scope = _Scope(has_a_span=is_counted or span_id in self._span_ids)
        # A docstring must stay the first statement, so it is left outside the block.
        body_start = 0 if ast.get_docstring(function) is None else 1
        last_statement = function.body[-1]

        block = ast.With(items=[], body=function.body[body_start:] or [ast.Pass()])
        self._scopes.append(scope)
        self.generic_visit(block)
        self._scopes.pop()

        if is_counted:
            # A nested function adds no call. It only enters the unit in the counter, as one that has run.
            calls = 0 if is_nested else 1
            block.body.insert(0, self._increment("calls", calls, located_at=last_statement))
        if scope.has_a_span:
            block.items = [self._span_item(function, span_id, scope)]
            function.body[body_start:] = [ast.copy_location(block, last_statement)]
        else:
            function.body[body_start:] = block.body
        return function

    def visit_AsyncFunctionDef(self, function: _Function) -> _Function:
        return self.visit_FunctionDef(function)

    def visit_Lambda(self, node: ast.Lambda) -> ast.Lambda:
        """Leaves a lambda as it is, since a `yield` in it does not belong to the function around it."""
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        return self._with_its_span_paused(node, "pause")

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return self._with_its_span_paused(node, "steps_of")

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Visits a node's children, and puts a counter before the first changed statement in each of its blocks."""
        super().generic_visit(node)
        if not self._counted_lines:
            return node
        for field_name in ("body", "orelse", "finalbody"):
            block = getattr(node, field_name, None)
            if isinstance(block, list):  # the `body` of a conditional expression is no block
                self._count_first_changed_statement(block)
        return node

    def _span_item(self, function: _Function, span_id: str, scope: _Scope) -> ast.withitem:
        """Returns what follows `with`: `SPANS.around(...)` or `SPANS.waiting(...)`, and for a generator `as span`."""
        can_wait = scope.pauses_its_span or isinstance(function, ast.AsyncFunctionDef)
        method = "waiting" if can_wait else "around"
        new_span = _method_call(ast.Constant(PLACEHOLDER), method, ast.Constant(span_id), ast.Constant(self._unit))
        if scope.pauses_its_span:
            return ast.withitem(new_span, ast.Name(_SPAN_VARIABLE, ast.Store()))
        return ast.withitem(new_span, None)

    def _with_its_span_paused(self, node: ast.Yield | ast.YieldFrom, method: str) -> ast.AST:
        """Turns `yield x` into `span.resume((yield span.METHOD(x))) if span else (yield x)`, and `yield from` alike.

        A generator that starts inside another span has none of its own. It takes the second branch, and so pays for
        no call.
        """
        self.generic_visit(node)
        scope = self._scopes[-1]
        if not scope.has_a_span:
            return node
        scope.pauses_its_span = True
        span = ast.Name(_SPAN_VARIABLE, ast.Load())
        value = copy.deepcopy(node.value) or ast.Constant(None)
        pausing_yield = type(node)(_method_call(span, method, value))
        return ast.IfExp(test=span, body=_method_call(span, "resume", pausing_yield), orelse=node)

    def _count_first_changed_statement(self, block: list[ast.stmt]) -> None:
        for position, statement in enumerate(block):
            if self._is_changed(statement):
                block.insert(position, self._increment("lines", 1, located_at=statement))
                return

    def _is_changed(self, statement: ast.stmt) -> bool:
        """Whether a statement has one of the counted lines. Of a compound statement, only the head is considered."""
        # A node that the rewriter has made may have no position yet.
        first_line = getattr(statement, "lineno", 0)
        body = getattr(statement, "body", None)
        if body:
            first_line_of_body = getattr(body[0], "lineno", first_line + 1)
            last_line = first_line_of_body - 1
        else:
            last_line = getattr(statement, "end_lineno", None) or first_line
        last_line = max(first_line, last_line)  # a body may begin on the line of its head
        counted_lines = self._counted_lines or ()
        return any(line in counted_lines for line in range(first_line, last_line + 1))

    def _increment(self, counter_name: str, amount: int, *, located_at: ast.stmt) -> ast.stmt:
        """Returns the statement `SPANS.COUNTER_NAME[unit] += amount`."""
        counter = ast.Attribute(ast.Constant(PLACEHOLDER), counter_name, ast.Load())
        count_of_the_unit = ast.Subscript(counter, ast.Constant(self._unit), ast.Store())
        increment = ast.AugAssign(count_of_the_unit, ast.Add(), ast.Constant(amount))
        return ast.copy_location(increment, located_at)


def _method_call(receiver: ast.expr, method: str, *arguments: ast.expr) -> ast.Call:
    """Returns the expression `receiver.method(*arguments)`."""
    return ast.Call(ast.Attribute(receiver, method, ast.Load()), args=list(arguments), keywords=[])
