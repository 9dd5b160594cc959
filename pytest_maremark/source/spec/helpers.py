"""Recognises in syntax how a test checks its results: by assertions, by checking helpers, and by predicates.

A *checking helper* fails by itself, as `check_invariants(tree)` does. A *predicate* returns an answer that the test
asserts, as in `assert is_sorted(result)`. Both are known by their names alone, since nothing is imported.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .syntax import last_name, string_in

_CHECKING_NAME = re.compile(r"_*(assert|check|verify|ensure|expect)(?![a-z]).*|.*invariants?")
_ASSERTING_CALL = re.compile(r"_*assert.*|fail|raises")
_GIVES_NO_VERDICT = {"assume", "reject", "event", "note", "target", "print", "skip", "skipTest"}
"""A test calls these as statements, but not to check anything."""
EXPECTS_A_FAILURE = ("raises", "warns", "assertRaises")
"""These context managers check that their block raises or warns."""


class Uses(NamedTuple):
    """What some code refers to."""

    names: set[str]
    """The names of its variables and attributes."""
    called_as_statements: set[str]
    """The names that it calls with no use for the result, as one calls a checking helper."""
    strings: set[str]


def uses_in(nodes: list[ast.AST]) -> Uses:
    """Returns what these nodes refer to. It does not look inside them, so pass the result of `ast.walk`."""
    uses = Uses(names=set(), called_as_statements=set(), strings=set())
    for node in nodes:
        if name := last_name(node):
            uses.names.add(name)
        if callee := callee_of_statement(node):
            uses.called_as_statements.add(callee)
        string = string_in(node)
        if string is not None:
            uses.strings.add(string)
    return uses


def _callee(node: ast.AST) -> str:
    """Returns `f` for `a.f(...)` or `await a.f(...)`, and an empty string for anything but a call."""
    if isinstance(node, ast.Await):
        node = node.value
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def callee_of_statement(node: ast.AST) -> str:
    """Returns the name that is called if the node is a statement of just one call, and otherwise an empty string."""
    return _callee(node.value) if isinstance(node, ast.Expr) else ""


def has_a_checking_name(name: str) -> bool:
    """Says whether a function is named like a checking helper, as `check_sorted` and `heap_invariant` are."""
    return bool(_CHECKING_NAME.fullmatch(name))


def is_assertion(node: ast.AST) -> bool:
    """Says whether the node is an `assert`, raises `AssertionError`, or calls something like `assertEqual`."""
    if isinstance(node, ast.Assert):
        return True
    if isinstance(node, ast.Raise):
        if node.exc is None:
            return False
        exception_name = _callee(node.exc) or last_name(node.exc)
        return exception_name == "AssertionError"
    return bool(_ASSERTING_CALL.fullmatch(callee_of_statement(node)))


def is_check(node: ast.stmt) -> bool:
    """Says whether a passing test runs this statement for its verdict."""
    match node:
        case ast.With(items=items) | ast.AsyncWith(items=items):
            return any(_callee(item.context_expr) in EXPECTS_A_FAILURE for item in items)
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name))):
            # A plain function, or a method of the test's class, may be a checking helper under any name.
            return name not in _GIVES_NO_VERDICT
        case ast.Expr():
            return has_a_checking_name(callee_of_statement(node))
        case ast.Assert(test=condition):
            # `assert False` marks a line that a passing test never runs.
            return not isinstance(condition, ast.Constant)
    return False


def predicates_in(nodes: Sequence[ast.AST]) -> set[str]:
    """Returns the names of the functions whose answers these nodes assert, as in `assert is_sorted(result)`.

    It starts from each asserted condition, and works back to the expressions that decide it.
    """
    answers = []
    for node in nodes:
        condition = _asserted_condition(node)
        if condition is not None:
            answers.append(condition)

    assigned_values = _assigned_values(nodes)
    predicates = set()
    for answer in answers:  # The list grows as the loop goes.
        if callee := _callee(answer):
            predicates.add(callee)
        match answer:
            case ast.BoolOp(values=operands) | ast.Call(func=ast.Name(id="all" | "any" | "bool"), args=operands):
                answers.extend(operands)
            case ast.Call(func=ast.Name(id="map"), args=[function, *_]):
                answers.append(ast.Call(function, [], []))
            case ast.UnaryOp(operand=inner) | ast.NamedExpr(value=inner):
                answers.append(inner)
            case ast.GeneratorExp(elt=element) | ast.ListComp(elt=element):
                answers.append(element)
            case ast.Compare(left=compared_to_a_boolean, comparators=[ast.Constant(value=bool())]):
                answers.append(compared_to_a_boolean)
            case ast.Name(id=variable):
                # Each variable is followed once, or `ok = ok and ...` would never end.
                answers.extend(assigned_values.pop(variable, ()))
            case ast.Attribute(attr=name):
                # Reading a property, such as `tree.is_balanced`, counts as calling it.
                answers.append(ast.Call(ast.Name(name), [], []))
    return predicates


def _assigned_values(nodes: Sequence[ast.AST]) -> dict[str, list[ast.expr]]:
    """Returns, for each variable, the expressions that plain assignments give it."""
    values = defaultdict(list)
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)], value=value):
                values[variable].append(value)
            case ast.AnnAssign(target=ast.Name(id=variable), value=ast.expr() as value):
                values[variable].append(value)
    return values


def _asserted_condition(node: ast.AST) -> ast.expr | None:
    """Returns the expression whose truth decides whether this node fails the test, if it has one."""
    if isinstance(node, ast.Assert):
        return node.test
    if isinstance(node, ast.If) and any(_always_fails(statement) for statement in (*node.body, *node.orelse)):
        return node.test
    if isinstance(node, ast.Call) and _asserts_truth_of_first_argument(node):
        return node.args[0]
    return None


def _asserts_truth_of_first_argument(call: ast.Call) -> bool:
    """Says whether the call is like `assertTrue(answer)` or `assertIs(answer, True)`."""
    name = _callee(call)
    if not call.args or not _ASSERTING_CALL.fullmatch(name):
        return False
    compares_to_a_boolean = len(call.args) > 1 and ast.unparse(call.args[1]) in ("True", "False")
    return compares_to_a_boolean or name.lower().endswith(("true", "false", "assert_"))


def _always_fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return True
    return callee_of_statement(statement) == "fail"
