"""A spec module as the names that it binds, in a form that comments and formatting do not change."""

import ast
import copy
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, syntax_of

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_ANYTHING = "*"
# pytest calls these for every test of the module, though no test names them.
_IMPLICIT = re.compile(
    r"pytestmark|(setup|teardown)_(module|function)|(setUp|tearDown)Module"
    r"|pytest_(?!addoption|terminal_summary|report_|benchmark_|maremark_e).*"
)


class Imported(NamedTuple):
    level: int
    module: str
    name: str | None
    """None for `import module`."""


class _Normaliser(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.msg = None
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.kind = None
        return node


def parse(source: bytes) -> ast.Module | None:
    """Without docstrings and assertion messages."""
    try:
        return _Normaliser().visit(syntax_of(source))  # type: ignore[no-any-return]
    except NOT_PYTHON:
        return None


def imports_of(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Imported]]:
    """Each name that the statement binds, with where it comes from."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, Imported(node.level, node.module or "", alias.name)
        else:
            yield alias.asname or alias.name.partition(".")[0], Imported(0, alias.name, None)


def _root_name(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def is_test(node: ast.AST) -> bool:
    return isinstance(node, Definition) and node.name.lower().startswith("test") and not _is_fixture(node)


def _is_fixture(node: Definition) -> bool:
    return any("fixture" in ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list)


@dataclass
class Module:
    statements: list[ast.stmt]
    bindings: dict[str, list[ast.stmt]] = field(default_factory=lambda: defaultdict(list))
    """By name, the statements that make or change it."""
    imports: dict[str, list[Imported]] = field(default_factory=lambda: defaultdict(list))
    effects: list[ast.stmt] = field(default_factory=list)
    """Statements that may bear on any test."""
    fixtures: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for statement in self.statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for name, source in imports_of(statement):
                    self.imports[name].append(source)
            elif not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
                names = set(self._touched(statement))
                for name in names:
                    self.bindings[name].append(statement)
                if not names or _ANYTHING in names or any(map(_IMPLICIT.fullmatch, names)):
                    self.effects.append(statement)

    @functools.cached_property
    def used_names(self) -> set[str]:
        nodes = (node for statement in self.statements for node in ast.walk(statement))
        return {
            node.id if isinstance(node, ast.Name) else node.arg
            for node in nodes
            if isinstance(node, ast.Name | ast.arg)
        }

    @functools.cached_property
    def loaded(self) -> list[tuple[str, Imported]]:
        """What importing it imports, `pytest_plugins` included, each with the name that it binds."""
        found: list[tuple[str, Imported]] = []
        pending: list[ast.AST] = list(self.statements)
        for node in pending:
            if isinstance(node, ast.Import | ast.ImportFrom):
                found += imports_of(node)
            elif not isinstance(node, Definition | ast.expr):
                pending += ast.iter_child_nodes(node)
        for node in (node for statement in self.bindings.get("pytest_plugins", ()) for node in ast.walk(statement)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.append(("pytest_plugins", Imported(0, node.value, None)))
        return found

    @functools.cached_property
    def options(self) -> dict[str, ast.stmt]:
        """The statements that declare pytest options, by each name under which a test may read one."""
        found: dict[str, ast.stmt] = {}
        for node in (node for hook in self.bindings.get("pytest_addoption", ()) for node in ast.walk(hook)):
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
                kept = [one for one in call.keywords if one.arg != "help"]
                for name in (*call.args[:2], *(one.value for one in kept if one.arg == "dest")):
                    if isinstance(name, ast.Constant) and isinstance(name.value, str):
                        declaration = ast.copy_location(ast.Expr(ast.Call(call.func, call.args, kept)), node)
                        found[name.value] = found[name.value.lstrip("-").replace("-", "_")] = declaration
        return found

    def _touched(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, Definition):
            yield node.name
            if _is_fixture(node):
                self.fixtures.add(node.name)
            elif not is_test(node):  # a decorator of this module may register the definition
                yield from self._own(*node.decorator_list)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (name for name, _ in imports_of(node))
        elif isinstance(node, ast.Expr):
            # `CASES.append(...)` changes one name; `settings.load_profile(...)` may change anything.
            is_method = isinstance(getattr(node.value, "func", None), ast.Attribute)
            yield next(self._own(node.value), _ANYTHING) if is_method else _ANYTHING
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            name = _root_name(node)
            yield name if name and (isinstance(node, ast.Name) or name in self.bindings) else _ANYTHING
        elif isinstance(node, ast.Tuple | ast.List | ast.Starred) or not isinstance(node, ast.expr):
            for child in ast.iter_child_nodes(node):
                yield from self._touched(child)

    def _own(self, *nodes: ast.expr) -> Iterator[str]:
        return (name for name in map(_root_name, nodes) if name and name in self.bindings)


def as_seen_by(statement: ast.stmt, own_names: tuple[str, ...], left_out: list[ast.stmt]) -> ast.stmt:
    """The statement with this test's own names made neutral. Other tests' methods move to `left_out`."""
    if isinstance(statement, Definition):
        statement = copy.copy(statement)
        if isinstance(statement, ast.ClassDef):
            is_plain = statement.name in own_names and not (statement.bases or statement.keywords)
            others = [one for one in statement.body if is_test(one) or (is_plain and _is_helper_method(one))]
            others = [one for one in others if getattr(one, "name", "") not in own_names]
            left_out += others
            statement.body = [as_seen_by(one, own_names, left_out) for one in statement.body if one not in others]
            if is_plain and not statement.decorator_list and len(statement.body) == 1:
                return _outside_its_class(statement.body[0])
        if statement.name in own_names:
            statement.name = "_"
    elif isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in own_names:
        return ast.copy_location(ast.Expr(statement.value), statement)
    return statement


def _is_helper_method(node: ast.stmt) -> bool:
    """One that runs only if a test calls it."""
    implicit = isinstance(node, ast.FunctionDef) and node.name.lower().startswith(
        ("setup", "teardown", "__", "pytest_")
    )
    return isinstance(node, ast.FunctionDef) and not (implicit or _is_fixture(node))


def _outside_its_class(member: ast.stmt) -> ast.stmt:
    if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
        member.args = copy.copy(member.args)
        member.args.args = [one for one in member.args.args if one.arg != "self"]
    return member
