"""Enlarging the state that a test builds, by repeating one of its statements with distinct values.

A user comes to have 1,000 routes by adding one after another, and so does this. The test is compiled anew:

    router.add("/a", handler)           for _ in BUILDER.repeats():
    assert router.find("/a")                try:
                                                BUILDER.keep(router.add(BUILDER.vary("/a"), BUILDER.vary(handler)))
                                            except Exception:
                                                BUILDER.vary_another()
                                        router.add("/a", handler)
                                        router.find("/a")

Either the repeats are timed, or all that follows them. Assertions no longer hold, so only their work is left.
"""

import ast
import copy
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from pytest_maremark.costs.inside.bodies import WithoutAssertions, is_an_assertion
from pytest_maremark.costs.inside.rewriting import PLACEHOLDER, compiled_anew, definition_of
from pytest_maremark.costs.inside.runs import Instruments

from .containers import variant

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_TEXTS = (str, bytes)


def statements_to_repeat(test: FunctionType) -> list[str]:
    """Returns the first line of each statement that may add to some state."""
    definition = definition_of(test.__code__)
    if definition is None:
        return []
    return [ast.unparse(block[position]).partition("\n")[0] for block, position in _candidates_in(definition.body)]


def _candidates_in(block: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], int]]:
    """Yields each such statement as its block and its position there."""
    for position, statement in enumerate(block):
        if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
            yield from _candidates_in(statement.body)
        elif _may_add_to_a_state(statement):
            yield block, position


def _may_add_to_a_state(statement: ast.stmt) -> bool:
    if isinstance(statement, _Function):
        return bool(statement.decorator_list)
    if isinstance(statement, ast.ClassDef):
        return bool(statement.decorator_list or statement.bases)
    if _sets_an_item(statement):
        return True
    if not isinstance(statement, ast.Expr | ast.Assign) or is_an_assertion(statement):
        return False
    return any(isinstance(node, ast.Call) for node in ast.walk(statement))


def _sets_an_item(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript)


class Builder:
    """Drives the repeats of one trial from inside the test, and notes when they begin and end."""

    def __init__(self, count: int, instruments: Instruments, *, times_the_repeats: bool) -> None:
        self._count = count
        self._instruments = instruments
        self._times_the_repeats = times_the_repeats
        self._kept: list[object] = []
        self._number = 0
        self._position_to_vary = 0
        """Of the plain values in the statement, only the one at this position differs between the repeats."""
        self._position = 0
        self.began = 0.0
        self.ended: float | None = None
        self.lines_in_the_repeats = 0

    def rewrite(self, test: FunctionType, statement_number: int) -> None:
        def transform(definition: _Function) -> None:
            block, position = list(_candidates_in(definition.body))[statement_number]
            block.insert(position, _repeating(block[position]))
            WithoutAssertions().generic_visit(definition)

        test.__code__ = compiled_anew(test.__code__, transform, self)
        self._instruments.spans.is_paused = True

    # The rewritten test calls the methods below.

    def repeats(self) -> Iterator[None]:
        spans = self._instruments.spans
        clock = self._instruments.clock
        self.keep(sys._getframe(1))  # The test's variables are then not freed while it is timed.
        spans.is_paused = not self._times_the_repeats
        lines_before = sum(spans.lines.values())
        self.began = clock.start()
        for number in range(1, self._count + 1):
            self._number = number
            self._position = 0
            yield
        self.ended = clock.stop()
        self.lines_in_the_repeats = sum(spans.lines.values()) - lines_before
        spans.is_paused = self._times_the_repeats
        if self._times_the_repeats:
            raise Done

    def vary(self, value: Any) -> Any:
        # A number may be a size, and then the timed repeats would grow with it and not with the state.
        if type(value) not in (_TEXTS if self._times_the_repeats else (*_TEXTS, int, float)):
            return value
        is_the_one = self._position == self._position_to_vary
        self._position += 1
        return variant(value, self._number) if is_the_one else value

    def vary_another(self) -> None:
        """A value such as "GET" must stay as it is. If the statement fails with none varied, it cannot be repeated."""
        if self._position_to_vary >= self._position:
            raise
        self._position_to_vary += 1

    def keep(self, value: object) -> None:
        """A connection, say, counts only while something holds it."""
        self._kept.append(value)


class Done(BaseException):
    """Ends a test whose rest is of no interest."""


def _builder_call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(PLACEHOLDER), method, ast.Load()), list(arguments), [])


def _repeating(original: ast.stmt) -> ast.For:
    statement = copy.deepcopy(original)
    body: list[ast.stmt]
    if isinstance(statement, _Function | ast.ClassDef):
        statement.decorator_list = [_Varying().visit(decorator) for decorator in statement.decorator_list]
        body = [statement, ast.Expr(_builder_call("keep", ast.Name(statement.name, ast.Load())))]
    elif _sets_an_item(statement):
        body = [_Varying().visit(statement)]
    else:
        assert isinstance(statement, ast.Expr | ast.Assign)
        body = [ast.Expr(_builder_call("keep", _Varying().visit(statement.value)))]
    handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Expr(_builder_call("vary_another"))])
    attempt = ast.Try(body, [handler], [], [])
    loop = ast.For(ast.Name("__maremark_repeat__", ast.Store()), _builder_call("repeats"), [attempt], [])
    return ast.copy_location(loop, original)


class _Varying(ast.NodeTransformer):
    """Passes each argument, and the key of an item that is set, through `Builder.vary`."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.args = [_varied(argument) for argument in node.args]
        for keyword in node.keywords:
            keyword.value = _varied(keyword.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            node.slice = _varied(node.slice)
        return self.generic_visit(node) if isinstance(node.ctx, ast.Load) else node


def _varied(expression: ast.expr) -> ast.expr:
    return expression if isinstance(expression, ast.Starred | ast.Slice) else _builder_call("vary", expression)
