"""A module as a table of the names that it binds, so that a test's hash can cover only the names that it uses.

Each statement at the top of the module is filed under every name that it makes or changes. A statement that cannot be
tied to a name, or that pytest runs unasked, is an *effect*: it counts for every test that loads the module.
"""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .syntax import Definition, is_fixture, is_test, string_in, walk_all

_ANYTHING = "*"
"""Stands in for the name that a statement changes, where that cannot be told."""
_USED_FOR_EVERY_TEST = re.compile(
    r"pytestmark|(setup|teardown)_(module|function)|(setUp|tearDown)Module"
    r"|pytest_(?!addoption|terminal_summary|report_|benchmark_|maremark_e).*"
)
"""pytest uses these names for every test of the module, although no test mentions them."""


class Imported(NamedTuple):
    """Where an imported name comes from."""

    level: int
    """The number of leading dots of a relative import."""
    module: str
    name: str | None
    """The `name` of `from module import name`. It is None for `import module`."""

    @property
    def dotted_name(self) -> str:
        """The full name of what is imported, without leading dots."""
        return f"{self.module}.{self.name or ''}".strip(".")


def imports_of(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Imported]]:
    """Yields each name that the statement binds, with where it comes from."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, Imported(statement.level, statement.module or "", alias.name)
        else:
            top_package = alias.name.partition(".")[0]
            yield alias.asname or top_package, Imported(0, alias.name, None)


class Module:
    """The statements at the top of one module, filed by the names that they bind."""

    def __init__(self, statements: list[ast.stmt]) -> None:
        self.statements = statements
        self.bindings: dict[str, list[ast.stmt]] = defaultdict(list)
        """For each name, the statements that make or change it."""
        self.imports: dict[str, list[Imported]] = defaultdict(list)
        """For each name that a top-level import binds, where it comes from. Star imports are under "*"."""
        self.effects: list[ast.stmt] = []
        """The statements that may affect any test."""
        self.fixtures: set[str] = set()
        """The names of the fixtures that the module defines."""
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for name, origin in imports_of(statement):
                    self.imports[name].append(origin)
            elif not _is_main_guard(statement):
                self._file_by_name(statement)

    def _file_by_name(self, statement: ast.stmt) -> None:
        names = set(self._names_changed_by(statement))
        for name in names:
            self.bindings[name].append(statement)
        may_change_anything = not names or _ANYTHING in names
        if may_change_anything or any(_USED_FOR_EVERY_TEST.fullmatch(name) for name in names):
            self.effects.append(statement)

    def _names_changed_by(self, node: ast.AST) -> Iterator[str]:
        """Yields the module's names that the node makes or changes. It also notes each fixture that it comes upon."""
        if isinstance(node, Definition):
            yield node.name
            if is_fixture(node):
                self.fixtures.add(node.name)
            elif not is_test(node):
                # A decorator that this module defines may register the definition, and so be changed by it.
                for decorator in node.decorator_list:
                    if registry := self._bound_root_of(decorator):
                        yield registry
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, _ in imports_of(node):
                yield name
        elif isinstance(node, ast.Expr):
            # `CASES.append(...)` changes one name of this module; `settings.load_profile(...)` may change anything.
            if isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
                yield self._bound_root_of(node.value) or _ANYTHING
            else:
                yield _ANYTHING
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                yield node.id
        elif isinstance(node, ast.Attribute | ast.Subscript):
            if not isinstance(node.ctx, ast.Load):
                yield self._bound_root_of(node) or _ANYTHING
        elif _may_hold_targets(node):
            for child in ast.iter_child_nodes(node):
                yield from self._names_changed_by(child)

    def _bound_root_of(self, node: ast.expr) -> str | None:
        """Returns `a` for an expression such as `a.b[c].d()`, if an earlier statement of this module binds `a`."""
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
        if isinstance(node, ast.Name) and node.id in self.bindings:
            return node.id
        return None

    @functools.cached_property
    def used_names(self) -> set[str]:
        """The names of all variables in the module, and of all parameters, since those may ask for fixtures."""
        names = set()
        for node in walk_all(self.statements):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.arg):
                names.add(node.arg)
        return names

    @functools.cached_property
    def loaded_on_import(self) -> list[tuple[str, Imported]]:
        """What is imported along with this module, `pytest_plugins` included, each with the name that it binds."""
        loaded: list[tuple[str, Imported]] = []
        nodes: list[ast.AST] = list(self.statements)
        for node in nodes:  # The list grows as the loop goes into blocks such as `if` and `try`.
            if isinstance(node, ast.Import | ast.ImportFrom):
                loaded.extend(imports_of(node))
            elif not isinstance(node, Definition | ast.expr):
                nodes.extend(ast.iter_child_nodes(node))
        for node in walk_all(self.bindings.get("pytest_plugins", ())):
            plugin = string_in(node)
            if plugin is not None:
                loaded.append(("pytest_plugins", Imported(0, plugin, None)))
        return loaded

    @functools.cached_property
    def options(self) -> dict[str, ast.stmt]:
        """The statements that declare pytest options, by each name under which a test may read one.

        Their help texts are left out, since those cannot affect a test.
        """
        declarations: dict[str, ast.stmt] = {}
        for node in walk_all(self.bindings.get("pytest_addoption", ())):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                call = node.value
                keywords = [keyword for keyword in call.keywords if keyword.arg != "help"]
                declaration = ast.copy_location(ast.Expr(ast.Call(call.func, call.args, keywords)), node)
                for name in _option_names(call):
                    declarations[name] = declaration
        return declarations


def _option_names(declaration: ast.Call) -> Iterator[str]:
    """Yields the names that a call such as `parser.addoption("-n", "--dry-run", dest="dry")` gives its option."""
    short_and_long_flag = declaration.args[:2]
    destinations = [keyword.value for keyword in declaration.keywords if keyword.arg == "dest"]
    for argument in (*short_and_long_flag, *destinations):
        name = string_in(argument)
        if name is not None:
            yield name
            yield name.lstrip("-").replace("-", "_")


def _is_main_guard(statement: ast.stmt) -> bool:
    """Says whether it is `if __name__ == "__main__":`, whose block pytest never runs."""
    return isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)


def _may_hold_targets(node: ast.AST) -> bool:
    """Says whether targets of an assignment are sought inside the node. Of expressions, only an unpacking has them."""
    return isinstance(node, ast.Tuple | ast.List | ast.Starred) or not isinstance(node, ast.expr)
