"""Takes the assertions out of a test, so that two versions of it can be compared by the work that they do.

An assertion may do work too, as in `assert shop.purge() == 3`. So each is replaced by the calls in it that may run the
project's code, and only the comparison around them goes.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement. Its *header* is what
runs when it is defined, such as decorators and default values.
"""

import ast
import copy
import re

from .units import Function, Unit

_ONLY_INSPECT = {
    *("len", "abs", "all", "any", "sum", "min", "max", "round", "sorted", "isinstance", "type", "approx"),
    *("bool", "int", "float", "str", "repr", "list", "tuple", "set", "dict", "range"),
}
"""A call of one of these in an assertion runs none of the project's work."""
_CALL_AN_ARGUMENT = ("assertRaises", "assertWarns", "assert_raises")
"""The assertion methods whose names begin so may call one of their arguments, and so are kept whole."""
_NUMBER_OF_QUERIES = re.compile(r"assert.*quer", re.IGNORECASE)
_SteersItsCalls = ast.BoolOp | ast.IfExp | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
"""In these, what surrounds a call decides whether it is made, or with which values."""


def code_without_assertions(unit: Unit) -> tuple[str, str]:
    """Returns the unit's header and body as texts, without what a test asserts.

    An assertion in a fixture may be what keeps it from the real database, so only those of a test are left out.
    """
    if not (isinstance(unit.node, Function) and unit.is_a_test):
        return unit.texts.code
    stripped = _AssertionRemover().visit(copy.deepcopy(unit.node))
    return unit.texts.header, ast.dump(stripped)


class _AssertionRemover(ast.NodeTransformer):
    """Replaces each `assert`, and each statement like `self.assertEqual(...)`, by the work in it."""

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return _work_in(node)

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        """A block such as `with self.assertNumQueries(3):` is replaced by its body."""
        self.generic_visit(node)
        node.items = [item for item in node.items if not _asserts_a_number_of_queries(item.context_expr)]
        return node if node.items else node.body

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        call = node.value
        if not isinstance(call, ast.Call) or not _is_plain_assertion_method(call.func):
            return node
        work = []
        for argument in (*call.args, *call.keywords):
            work.extend(_work_in(argument))
        return work


def _asserts_a_number_of_queries(context: ast.expr) -> bool:
    match context:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if _NUMBER_OF_QUERIES.search(name):
            return not any(_work_in(argument) for argument in (*context.args, *context.keywords))
    return False


def _is_plain_assertion_method(function: ast.expr) -> bool:
    match function:
        case ast.Attribute(value=ast.Name(), attr=name):
            return name.startswith("assert") and not name.startswith(_CALL_AN_ARGUMENT)
    return False


def _work_in(node: ast.AST) -> list[ast.stmt]:
    """Returns, as statements, the outermost expressions in the node that may do work or that assign a variable."""
    if isinstance(node, ast.NamedExpr):
        return [ast.Expr(node)]
    if isinstance(node, ast.Call) and not _only_inspects(node.func):
        return [ast.Expr(node)]
    inner_work = []
    for child in ast.iter_child_nodes(node):
        inner_work.extend(_work_in(child))
    if inner_work and isinstance(node, _SteersItsCalls):
        return [ast.Expr(node)]
    return inner_work


def _only_inspects(function: ast.expr) -> bool:
    """Says whether this is a harmless built-in or `pytest.approx`. A method with a built-in's name may do anything."""
    if isinstance(function, ast.Name):
        return function.id in _ONLY_INSPECT
    return isinstance(function, ast.Attribute) and function.attr == "approx"
