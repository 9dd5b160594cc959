"""A module as the units that a patch can change: functions, and the statements of the module and of its classes."""

import ast
import copy
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, syntax_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Kind = Literal["function", "class", "import", "statement"]
# These read neither the annotations nor the docstring of what they decorate, and leave nothing behind.
_PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "property", "setter", "getter", "deleter", "abstractmethod", "overload"),
    *("override", "final", "cache", "lru_cache", "cached_property", "contextmanager", "asynccontextmanager"),
    *("fixture", "parametrize", "given", "settings", "example", "benchmark", "maremark", "skipif"),
}


class Texts(NamedTuple):
    """A unit without its comments and layout."""

    header: str
    """What runs when it is defined."""
    body: str
    annotations: str
    docs: str


@dataclass(eq=False)
class Unit:
    path: str
    kind: Kind
    node: ast.stmt
    """A class's is without its members, and an import's has one name."""
    owner: "Unit | None"
    guards: tuple[ast.expr, ...]
    """The conditions of the `if` and `try` statements around it."""

    @functools.cached_property
    def lines(self) -> range:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return range(first, (self.node.end_lineno or first) + 1)

    @functools.cached_property
    def binds(self) -> list[str]:
        if isinstance(self.node, Function | ast.ClassDef):
            return [self.node.name]
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return [alias.asname or alias.name.partition(".")[0] for alias in self.node.names]
        stores = self.node.targets if isinstance(self.node, ast.Assign) else [self.node]
        found = (node for part in stores for node in ast.walk(part) if isinstance(node, ast.Name))
        return list(dict.fromkeys(node.id for node in found if not isinstance(node.ctx, ast.Load)))

    @functools.cached_property
    def name(self) -> str:
        own = ",".join(self.binds) or f"<{ast.unparse(self.node).partition(chr(10))[0][:40]}>"
        return f"{self.owner.name}.{own}" if self.owner else own

    @property
    def id(self) -> str:
        return f"{self.path}::{self.name}"

    @functools.cached_property
    def words(self) -> set[str]:
        """Every name in it, and every word of its strings."""
        nodes = (node for part in (*self.guards, self.node) for node in ast.walk(part))
        texts = (getattr(node, field, None) for node in nodes for field in ("id", "attr", "value", "name", "module"))
        words = {word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)}
        return words - set(self.binds) if self.kind in ("function", "class") else words

    @property
    def known_as(self) -> list[str]:
        """The names that lead to it. Nothing calls a special method by its own, so its class's stands in."""
        is_special = any(name.startswith("__") and name.endswith("__") for name in self.binds)
        return self.owner.known_as if self.owner and is_special else self.binds

    @property
    def is_a_test(self) -> bool:
        is_named_so = self.kind in ("function", "class") and self.binds[0].lower().startswith("test")
        return is_named_so and "fixture" not in self.texts.header

    @property
    def only_binds(self) -> bool:
        """It gives names their values, and changes nothing that was there."""
        if isinstance(self.node, ast.Assign | ast.AnnAssign):
            targets = self.node.targets if isinstance(self.node, ast.Assign) else [self.node.target]
            return not any(isinstance(node, ast.Attribute | ast.Subscript) for one in targets for node in ast.walk(one))
        return self.kind != "statement" or type(self.node).__name__ == "TypeAlias" or self.is_docstring

    @property
    def is_docstring(self) -> bool:
        return isinstance(self.node, ast.Expr) and isinstance(self.node.value, ast.Constant) and not self.guards

    @property
    def has_own_decorator(self) -> bool:
        decorators = (ast.unparse(one).partition("(")[0] for one in getattr(self.node, "decorator_list", ()))
        return any(one.rpartition(".")[2] not in _PLAIN_DECORATORS and ".mark." not in one for one in decorators)

    @functools.cached_property
    def header_nodes(self) -> list[ast.AST]:
        if not isinstance(self.node, Function):
            return [*self.guards, self.node]
        arguments = self.node.args
        defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
        annotations = _annotations(self.node) if self.has_own_decorator else []
        return [*self.guards, *self.node.decorator_list, *defaults, *annotations]

    @functools.cached_property
    def texts(self) -> Texts:
        if self.is_docstring:
            return Texts("", "", "", _dump(self.node))
        header = "\n".join(map(_dump, self.header_nodes))
        if not isinstance(self.node, Function):
            return Texts(header, "", "", "")
        bare = copy.deepcopy(self.node)
        annotations, docs = [_dump(one) for one in _annotations(bare)], ast.get_docstring(bare, clean=False) or ""
        bare.returns = None
        for argument in ast.walk(bare.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        bare.body = [_without_local_annotations(one) for one in bare.body[bool(docs) :]]
        return Texts(header + (docs if self.has_own_decorator else ""), _dump(bare), "\n".join(annotations), docs)


def _dump(node: object) -> str:
    """Unlike `ast.dump`, it is the same on every Python, so that one ticket covers a matrix."""
    if isinstance(node, list):
        return f"[{', '.join(map(_dump, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={_dump(value)}" for name, value in ast.iter_fields(node) if name != "ctx" and value not in (None, [])
    )
    return f"{type(node).__name__}({', '.join(fields)})"


def _annotations(function: Function) -> list[ast.expr]:
    given = [node.annotation for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    return [one for one in (*given, function.returns) if one]


def _without_local_annotations(statement: ast.stmt) -> ast.stmt:
    """Nothing can read those."""
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return ast.Assign([statement.target], statement.value)
    if not isinstance(statement, ast.ClassDef):
        for part in ("body", "orelse", "finalbody"):
            if isinstance(inner := getattr(statement, part, None), list):
                setattr(statement, part, list(map(_without_local_annotations, inner)))
    return statement


def units_of(path: str, source: bytes) -> list[Unit] | None:
    """In their order. None if the source is not Python."""
    try:
        return list(_units(path, syntax_of(source).body, None, ()))
    except NOT_PYTHON:
        return None


def _units(path: str, body: Sequence[ast.stmt], owner: Unit | None, guards: tuple[ast.expr, ...]) -> Iterator[Unit]:
    for node in body:
        if isinstance(node, Function):
            yield Unit(path, "function", node, owner, guards)
        elif isinstance(node, ast.ClassDef):
            header = copy.copy(node)
            header.body = []
            yield (unit := Unit(path, "class", header, owner, guards))
            yield from _units(path, node.body, unit, guards)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single = copy.copy(node)
                single.names = [alias]
                yield Unit(path, "import", single, owner, guards)
        elif isinstance(node, ast.If):
            yield from _units(path, node.body, owner, (*guards, node.test))
            yield from _units(path, node.orelse, owner, (*guards, ast.UnaryOp(ast.Not(), node.test)))
        elif isinstance(node, ast.Try):
            caught = ast.Tuple([handler.type or ast.Constant(None) for handler in node.handlers], ast.Load())
            parts = [node.body, node.orelse, node.finalbody, *(handler.body for handler in node.handlers)]
            for number, part in enumerate(parts):
                yield from _units(path, part, owner, (*guards, caught, ast.Constant(f"{number} of {len(part)}")))
        elif guards or not isinstance(node, ast.Pass):
            yield Unit(path, "statement", node, owner, guards)
