"""Making the changed functions walk each set in another order, which shows whether an answer depends on that.

Another hash seed does not show that for small integers, or for the empty text, whose hashes never change.
"""

import ast

from pytest_maremark.costs.inside.rewriting import PLACEHOLDER, compiled_anew, definition_of
from pytest_maremark.costs.inside.runs import Instruments

_TAKE_AN_ORDER = {
    *("list", "tuple", "iter", "sorted", "min", "max", "enumerate", "zip", "map", "filter"),
    *("join", "extend", "fromkeys", "deque", "chain", "str", "repr"),
}
"""These read their arguments in order, and never change them."""


def reorder_sets(instruments: Instruments) -> None:
    """Recompiles the changed functions for the rest of this process."""
    for function in instruments.spans.functions_of(instruments.changed_lines):
        code = function.__code__
        if "<" not in code.co_qualname and definition_of(code):
            new_code = compiled_anew(code, _reorder_what_is_walked, _Reordering())
            if new_code.co_freevars == code.co_freevars:
                function.__code__ = new_code


class _Reordering:
    def of(self, value: object) -> object:
        if isinstance(value, set | frozenset):
            items = list(value)
            return items[1:] + items[:1]  # Unlike a reversal, this leaves no item in its place.
        return value


def _reorder_what_is_walked(function: ast.AST) -> None:
    for node in list(ast.walk(function)):
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = _reordered(node.iter)
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            node.value = _reordered(node.value)
        elif isinstance(node, ast.Call):
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
            if name in _TAKE_AN_ORDER:
                node.args = [part if isinstance(part, ast.Starred) else _reordered(part) for part in node.args]


def _reordered(expression: ast.expr) -> ast.expr:
    method = ast.Attribute(ast.Constant(PLACEHOLDER), "of", ast.Load())
    return ast.copy_location(ast.Call(method, [expression], []), expression)
