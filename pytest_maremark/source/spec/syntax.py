"""Parses a module into a form that comments and formatting do not change, and answers simple questions of syntax."""

import ast
import hashlib
from collections.abc import Iterable

from pytest_maremark.session.codes import NOT_PYTHON, syntax_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def parse(source: bytes) -> ast.Module | None:
    """Returns the syntax without its docstrings and assertion messages, or None if the source is not Python."""
    try:
        module: ast.Module = _Normaliser().visit(syntax_of(source))
    except NOT_PYTHON:
        return None
    return module


class _Normaliser(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if isinstance(node.value, ast.Constant):  # A docstring or a bare `...` does nothing.
            return None
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.msg = None
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.kind = None  # This is the `u` of `u"text"`.
        return node


def normal_form(path: str, source: bytes) -> str:
    """Returns the text by which a whole file is hashed: a module's normalised source, or else a digest of the bytes."""
    module = parse(source) if path.endswith(".py") else None
    if module is None:
        return hashlib.sha256(source).hexdigest()
    return ast.unparse(module)


def walk_all(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """Returns these nodes and all the nodes inside them."""
    nodes: list[ast.AST] = []
    for root in roots:
        nodes.extend(ast.walk(root))
    return nodes


def last_name(node: ast.AST) -> str:
    """Returns `c` for `c` or `a.b.c`, and an empty string for any other kind of node."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return ""


def called_name(node: ast.AST) -> str:
    """Returns `c` for both `a.b.c(...)` and `a.b.c`, since a decorator or a marker may be written either way."""
    return last_name(node.func if isinstance(node, ast.Call) else node)


def names_in(roots: Iterable[ast.AST]) -> set[str]:
    """Returns the name of every variable and attribute in these nodes."""
    names = {last_name(node) for node in walk_all(roots)}
    return names - {""}


def string_in(node: ast.AST) -> str | None:
    """Returns the value of a string literal, and None for any other node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def parameters_of(arguments: ast.arguments) -> list[ast.arg]:
    """Returns all the parameters of a function, with `*args` and `**kwargs` last."""
    parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    if arguments.vararg:
        parameters.append(arguments.vararg)
    if arguments.kwarg:
        parameters.append(arguments.kwarg)
    return parameters


def is_test(node: ast.AST) -> bool:
    """Says whether the node defines a function or a class that is named like a test, and is no fixture."""
    if not isinstance(node, Definition):
        return False
    return node.name.lower().startswith("test") and not is_fixture(node)


def is_fixture(definition: Definition) -> bool:
    """Says whether a decorator has "fixture" in its name, as `pytest.fixture` and those of plugins do."""
    for decorator in definition.decorator_list:
        without_arguments = ast.unparse(decorator).partition("(")[0]
        if "fixture" in without_arguments:
            return True
    return False
