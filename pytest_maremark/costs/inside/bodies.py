"""Taking a test's body apart, for the trials that run it in another way than pytest does.

A *body* is the test's function with its fixtures and parameters bound to it.
"""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .fields import fields_of


def function_of(body: Callable[..., Any]) -> FunctionType | None:
    """Returns the test's own function, without its fixtures and decorators. A property has none, as it draws inputs."""
    function = getattr(body, "func", body)
    function = getattr(function, "__func__", function)
    if hasattr(function, "is_hypothesis_test"):
        return None
    innermost = inspect.unwrap(function)
    return innermost if type(innermost) is FunctionType else None


def values_bound_to(body: Callable[..., Any]) -> dict[str, Any]:
    """Returns a test's fixtures and parameters."""
    return getattr(body, "keywords", {})


def objects_of(body: Callable[..., Any]) -> dict[str, Any]:
    """Returns what was made for a test: its fixtures and parameters, and the attributes of its `self`."""
    method = getattr(body, "func", body)
    instance = getattr(method, "__self__", None)
    attributes = {f"self.{name}": value for name, value in fields_of(instance).items()}
    return {**values_bound_to(body), **attributes}


def is_an_assertion(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name))):
            return name.startswith("assert")
    return False


class WithoutAssertions(ast.NodeTransformer):
    """Leaves only the work of each assertion, since with other inputs it no longer holds."""

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.copy_location(ast.Expr(node.test), node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        """What `assertEqual` would do about two long lists that differ takes longer than all else."""
        if not is_an_assertion(node) or not isinstance(node.value, ast.Call):
            return node
        return ast.copy_location(ast.Expr(ast.Tuple(node.value.args, ast.Load())), node)

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        """An assertion in a function of the test's, such as a handler, is left as it is."""
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef
