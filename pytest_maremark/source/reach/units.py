"""Cuts a module into the units that a patch can change: functions, and the statements of the module and its classes.

A function is one unit, with all that is nested in it. A class is a unit for its heading, and each member is another.
An import is a unit for each name that it binds. An `if` or a `try` is none: the statements inside it are units, and
carry its conditions as their *guards*.

A unit's `texts` go into digests that records and tickets store, so their form must stay exactly as it is.
"""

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

BLOCK_FIELDS = ("body", "orelse", "finalbody")
"""These are the fields in which a node of the syntax may hold a list of statements."""
_FIELDS_WITH_WORDS = ("id", "attr", "value", "name", "module")
_PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "property", "setter", "getter", "deleter", "abstractmethod", "overload"),
    *("override", "final", "cache", "lru_cache", "cached_property", "contextmanager", "asynccontextmanager"),
    *("fixture", "parametrize", "given", "settings", "example", "benchmark", "maremark", "skipif"),
}
"""These read neither the annotations nor the docstring of what they decorate, and leave nothing behind."""
_MAX_EXCERPT_LENGTH = 40
"""A statement that binds no name is named by this many characters of its first line, which keeps its id short."""


class Texts(NamedTuple):
    """The aspects of a unit, each as a text that comments and layout do not change."""

    header: str
    """What runs when the unit is defined. For anything but a function, that is all of it."""
    body: str
    """A function without its annotations and its docstring."""
    annotations: str
    docs: str

    @property
    def code(self) -> tuple[str, str]:
        """The header and the body, which are all that can run."""
        return self.header, self.body


@dataclass(eq=False)
class Unit:
    """One function, class heading, imported name or other statement. Units are compared by identity."""

    path: str
    kind: Kind
    node: ast.stmt
    """The unit's syntax. That of a class has no members, and that of an import has one name."""
    owner: "Unit | None"
    """The class of which it is a member."""
    guards: tuple[ast.expr, ...]
    """The conditions of the `if` and `try` statements around it."""

    @functools.cached_property
    def lines(self) -> range:
        """The numbers of its lines. They start at the first decorator, as a code object's `co_firstlineno` does."""
        decorator_lines = [decorator.lineno for decorator in self._decorators]
        first = min([self.node.lineno, *decorator_lines])
        last = self.node.end_lineno or first
        return range(first, last + 1)

    @functools.cached_property
    def binds(self) -> list[str]:
        """The names that it defines, imports, assigns or deletes."""
        if isinstance(self.node, Function | ast.ClassDef):
            return [self.node.name]
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return [name_bound_by(alias) for alias in self.node.names]
        holders_of_targets = self.node.targets if isinstance(self.node, ast.Assign) else [self.node]
        names = []
        for holder in holders_of_targets:
            for node in ast.walk(holder):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    names.append(node.id)
        return list(dict.fromkeys(names))

    @functools.cached_property
    def name(self) -> str:
        """Its qualified name in the module, such as `Stack.push`, `width,height` or `<register(Stack)>`."""
        if self.binds:
            name = ",".join(self.binds)
        else:
            first_line = ast.unparse(self.node).partition("\n")[0]
            name = f"<{first_line[:_MAX_EXCERPT_LENGTH]}>"
        return f"{self.owner.name}.{name}" if self.owner else name

    @property
    def id(self) -> str:
        """Its file and its name. Several units may share an id, as a property's getter and setter do."""
        return f"{self.path}::{self.name}"

    @functools.cached_property
    def words(self) -> set[str]:
        """Every name in it and in its guards, and every word of their strings. A definition's own name is left out."""
        words: set[str] = set()
        for root in (*self.guards, self.node):
            words |= _words_in(root)
        if self.kind in ("function", "class"):
            words -= set(self.binds)
        return words

    @property
    def known_as(self) -> list[str]:
        """The names that lead to it. Nothing calls a special method by name, so its class's name stands in."""
        is_special = any(name.startswith("__") and name.endswith("__") for name in self.binds)
        if self.owner and is_special:
            return self.owner.known_as
        return self.binds

    @property
    def is_a_test(self) -> bool:
        """Whether it is a function or a class that is named like a test, and is no fixture."""
        if self.kind not in ("function", "class"):
            return False
        return self.binds[0].lower().startswith("test") and "fixture" not in self.texts.header

    @property
    def only_binds(self) -> bool:
        """Whether it only gives names their values, and sets no attribute or item of something that was there."""
        if isinstance(self.node, ast.Assign):
            return all(_has_only_names(target) for target in self.node.targets)
        if isinstance(self.node, ast.AnnAssign):
            return _has_only_names(self.node.target)
        is_a_type_alias = type(self.node).__name__ == "TypeAlias"  # Python 3.11 has no such class.
        return self.kind != "statement" or is_a_type_alias or self.is_docstring

    @property
    def is_docstring(self) -> bool:
        """Whether it is a bare literal, outside any `if` or `try`."""
        return is_bare_literal(self.node) and not self.guards

    @property
    def has_own_decorator(self) -> bool:
        """Whether it has a decorator that may do anything, since it is neither a well-known one nor a marker."""
        for decorator in self._decorators:
            dotted_name = ast.unparse(decorator).partition("(")[0]
            is_plain = dotted_name.rpartition(".")[2] in _PLAIN_DECORATORS
            if not is_plain and ".mark." not in dotted_name:
                return True
        return False

    @property
    def _decorators(self) -> list[ast.expr]:
        return self.node.decorator_list if isinstance(self.node, Function | ast.ClassDef) else []

    @functools.cached_property
    def header_nodes(self) -> list[ast.AST]:
        """What runs when it is defined. Annotations count only where a decorator may read them."""
        if not isinstance(self.node, Function):
            return [*self.guards, self.node]
        arguments = self.node.args
        keyword_defaults = [default for default in arguments.kw_defaults if default is not None]
        nodes: list[ast.AST] = [*self.guards, *self.node.decorator_list, *arguments.defaults, *keyword_defaults]
        if self.has_own_decorator:
            nodes.extend(_annotations_of(self.node))
        return nodes

    @functools.cached_property
    def texts(self) -> Texts:
        """The texts by which two versions of the unit are compared."""
        if self.is_docstring:
            return Texts(header="", body="", annotations="", docs=_dump(self.node))
        header = "\n".join(_dump(node) for node in self.header_nodes)
        if not isinstance(self.node, Function):
            return Texts(header=header, body="", annotations="", docs="")

        docstring = ast.get_docstring(self.node, clean=False) or ""
        if self.has_own_decorator:  # The decorator may read the docstring.
            header += docstring
        return Texts(
            header=header,
            body=_dump(_bare_copy(self.node, has_docstring=bool(docstring))),
            annotations="\n".join(_dump(annotation) for annotation in _annotations_of(self.node)),
            docs=docstring,
        )


def units_of(path: str, source: bytes) -> list[Unit] | None:
    """Returns the units of a module, or None if the source is not Python.

    They are in the order of the source, except that the handlers of a `try` come after its other blocks.
    """
    try:
        return list(_units_in(path, syntax_of(source).body, None, ()))
    except NOT_PYTHON:
        return None


def _units_in(path: str, block: Sequence[ast.stmt], owner: Unit | None, guards: tuple[ast.expr, ...]) -> Iterator[Unit]:
    for node in block:
        if isinstance(node, Function):
            yield Unit(path, "function", node, owner, guards)
        elif isinstance(node, ast.ClassDef):
            heading = copy.copy(node)
            heading.body = []
            class_unit = Unit(path, "class", heading, owner, guards)
            yield class_unit
            yield from _units_in(path, node.body, class_unit, guards)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single_import = copy.copy(node)
                single_import.names = [alias]
                yield Unit(path, "import", single_import, owner, guards)
        elif isinstance(node, ast.If):
            negated_test = ast.UnaryOp(ast.Not(), node.test)
            yield from _units_in(path, node.body, owner, (*guards, node.test))
            yield from _units_in(path, node.orelse, owner, (*guards, negated_test))
        elif isinstance(node, ast.Try):
            for inner_block, inner_guards in _guarded_blocks_of(node):
                yield from _units_in(path, inner_block, owner, (*guards, *inner_guards))
        elif guards or not isinstance(node, ast.Pass):  # A `pass` only counts where it stands for its guards.
            yield Unit(path, "statement", node, owner, guards)


def _guarded_blocks_of(statement: ast.Try) -> Iterator[tuple[list[ast.stmt], tuple[ast.expr, ...]]]:
    """Yields each block of a `try`, with made-up guards for its statements.

    The guards hold the exceptions that are caught, and the block's number and length. So a statement counts as changed
    when it moves to another block, or when its block gains or loses a statement.
    """
    exception_types = [handler.type or ast.Constant(None) for handler in statement.handlers]
    caught = ast.Tuple(exception_types, ast.Load())
    handler_blocks = [handler.body for handler in statement.handlers]
    for number, block in enumerate([statement.body, statement.orelse, statement.finalbody, *handler_blocks]):
        yield block, (caught, ast.Constant(f"{number} of {len(block)}"))


def name_bound_by(alias: ast.alias) -> str:
    """Returns the name that one entry of an import binds: `a` for `import a.b`, and `c` for `import a.b as c`."""
    return alias.asname or alias.name.partition(".")[0]


def is_bare_literal(statement: ast.stmt) -> bool:
    """Says whether the statement is only a literal, as a docstring or `...` is."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def has_a_call(root: ast.AST) -> bool:
    return any(isinstance(node, ast.Call) for node in ast.walk(root))


def _has_only_names(target: ast.expr) -> bool:
    return not any(isinstance(node, ast.Attribute | ast.Subscript) for node in ast.walk(target))


def _words_in(root: ast.AST) -> set[str]:
    words: set[str] = set()
    for node in ast.walk(root):
        for field in _FIELDS_WITH_WORDS:
            text = getattr(node, field, None)
            if isinstance(text, str):
                words.update(re.findall(r"\w+", text))
    return words


def _dump(node: object) -> str:
    """Returns syntax as text. Unlike `ast.dump`, it is the same on every Python, so that one ticket covers a matrix."""
    if isinstance(node, list):
        return f"[{', '.join(map(_dump, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = []
    for name, value in ast.iter_fields(node):
        is_empty = value in (None, [])  # A newer Python has more fields, which are empty in older syntax.
        if name != "ctx" and not is_empty:
            fields.append(f"{name}={_dump(value)}")
    return f"{type(node).__name__}({', '.join(fields)})"


def _annotations_of(function: Function) -> list[ast.expr]:
    """Returns the annotations of the function's parameters and of its result."""
    annotations = []
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg) and node.annotation:
            annotations.append(node.annotation)
    if function.returns:
        annotations.append(function.returns)
    return annotations


def _bare_copy(function: Function, *, has_docstring: bool) -> Function:
    """Returns a copy of the function without its annotations and its docstring."""
    bare = copy.deepcopy(function)
    bare.returns = None
    for node in ast.walk(bare.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    statements = bare.body[1:] if has_docstring else bare.body
    bare.body = [_without_local_annotations(statement) for statement in statements]
    return bare


def _without_local_annotations(statement: ast.stmt) -> ast.stmt:
    """Turns `x: int = 1` into `x = 1`, since nothing can read a local's annotation. Those in a class can be read."""
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return ast.Assign([statement.target], statement.value)
    if not isinstance(statement, ast.ClassDef):
        for field in BLOCK_FIELDS:
            block = getattr(statement, field, None)
            if isinstance(block, list):
                setattr(statement, field, list(map(_without_local_annotations, block)))
    return statement
