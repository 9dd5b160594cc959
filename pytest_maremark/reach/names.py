"""What the names in a tree's units may stand for. Where that is not clear, a name stands for all that it could."""

import ast
import builtins
import functools
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..spec.syntax import Imported, imports_of
from .tracing import READERS
from .units import Function, Unit, units_of


class Symbol(NamedTuple):
    module: str
    """Its file. Empty for an attribute of anything, or for a word in a string."""
    name: str


EVERY_NAME, THE_IMPORT = "*", "<import>"
ANYTHING = Symbol("", EVERY_NAME)
# Calls into these make values, and leave the interpreter as it was.
_PURE_LIBRARIES = re.compile(
    r"(typing(_extensions)?|re|math|cmath|collections|functools|itertools|operator|dataclasses|enum|abc|string|textwrap"
    r"|struct|fractions|datetime|pathlib|json|attrs?|types|contextlib|pytest|hypothesis|hashlib|copy|bisect|heapq|zlib"
    r"|pickle|base64|binascii|unicodedata|inspect|numbers|array|statistics|threading\.(R?Lock|local)|weakref|io"
    r"|os\.(path|getenv|environ\.get)|logging\.getLogger|random\.Random|decimal\.Decimal|warnings\.warn|sys\.intern"
    r"|numpy(?!.*\.(set|seed)))(\..*)?"
)
_IMPURE_BUILTINS = {"exec", "eval", "setattr", "delattr", "globals", "vars", "__import__", "open", "input"}
_EVALUATES_TEXT = {"exec", "eval", "compile", "timeit", "format", "format_map"}


@dataclass
class Uses:
    symbols: set[Symbol] = field(default_factory=set)
    called: set[Symbol] = field(default_factory=set)
    """The project's own, among those."""
    strings: set[str] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    """What it takes from outside the project, by its dotted name."""
    impure: bool = False
    """It may change what lies outside the project's own data."""
    reads_text: bool = False
    """It names `__doc__`, `signature` or the like."""


class Names:
    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self.root = root
        self.files = {path for path in files if path.endswith(".py")}
        self._by_last_name = defaultdict(list)
        for path in self.files:
            self._by_last_name[_dotted(path).rpartition("/")[2]].append(path)
        self._folders = {posixpath.dirname(path) for path in self.files}
        self._folder_names = {part for folder in self._folders for part in folder.split("/")}
        self.units = functools.cache(self._read_units)
        self._imports = functools.cache(self._read_imports)
        self.binders = functools.cache(self._read_binders)
        self.at_import = functools.cache(self._at_import)
        self.in_body = functools.cache(self._in_body)
        self.meanings = functools.cache(self._find_meanings)

    def _read_units(self, path: str) -> list[Unit]:
        return units_of(path, (self.root / path).read_bytes()) or [] if path in self.files else []

    def _read_imports(self, path: str) -> dict[str, list[Imported]]:
        found = defaultdict(list)
        for node in (node for unit in self.units(path) for node in ast.walk(unit.node)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name, source in imports_of(node):
                    # `import a.b` binds `a`.
                    is_plain = source.name is None and name == source.module.partition(".")[0]
                    found[name].append(Imported(0, name, None) if is_plain else source)
        return found

    def _read_binders(self, path: str) -> dict[str, list[Unit]]:
        found = defaultdict(list)
        for unit in self.units(path):
            if unit.owner is None:
                for name in unit.binds:
                    found[name].append(unit)
        return found

    def modules_named(self, importer: str, level: int, dotted: str) -> list[str]:
        tail = dotted.replace(".", "/")
        if level:
            base = posixpath.normpath(posixpath.join(importer, *[".."] * level, tail))
            return [one for one in (f"{base}.py", f"{base}/__init__.py") if one in self.files]
        named = self._by_last_name.get(tail.rpartition("/")[2], ())
        # A module inside a package is not found by its bare name.
        roots = {path: f"/{_dotted(path)}".removesuffix(f"/{tail}") for path in named}
        return [
            path
            for path, root in roots.items()
            if root != f"/{_dotted(path)}" and (not root or f"{root[1:]}/__init__.py" not in self.files)
        ]

    def with_imports(self, paths: Iterable[str]) -> list[str]:
        """These modules, and all that any line of them may import."""
        found = dict.fromkeys(path for path in paths if path in self.files)
        for path in (pending := list(found)):
            for unit in self.units(path):
                for symbol in (*self.at_import(unit).symbols, *self.in_body(unit).symbols):
                    if symbol.module and symbol.module not in found:
                        found[symbol.module] = None
                        pending.append(symbol.module)
        return pending

    def bound_by(self, unit: Unit) -> set[Symbol]:
        """A special method belongs to its class as a whole, since nothing calls it by name."""
        if unit.owner is None:
            return {Symbol(unit.path, name) for name in unit.binds}
        special = any(name.startswith("__") and name.endswith("__") for name in unit.binds)
        return self.bound_by(unit.owner) if special else {Symbol("", name) for name in unit.binds}

    def is_data(self, symbol: Symbol) -> bool:
        """Whether it may hold something that a call can change."""
        units = self.binders(symbol.module).get(symbol.name, ()) if symbol.module else ()
        return any(unit.kind == "statement" and not is_literal(unit.node) for unit in units)

    def _at_import(self, unit: Unit) -> Uses:
        # A name that is imported is followed to its source, so the import itself uses nothing.
        return _Reader(self, unit).read(unit.guards if unit.kind == "import" else unit.header_nodes)

    def _in_body(self, unit: Unit) -> Uses:
        if not isinstance(unit.node, Function):
            return Uses()
        nodes = [node for statement in unit.node.body for node in ast.walk(statement)]
        local = {node.arg for node in (*ast.walk(unit.node.args), *nodes) if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
        local |= {node.name for node in nodes if isinstance(node, Function | ast.ClassDef)}
        shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        uses = _Reader(self, unit, local - shared).read(unit.node.body[bool(unit.texts.docs) :])
        uses.impure |= bool(shared)
        uses.symbols |= self.bound_by(unit.owner) if unit.owner else set()
        return uses

    def _find_meanings(self, module: str, name: str) -> "Meanings":
        found, pending = Meanings(set(), set(), set()), [Symbol(module, name)]
        for symbol in pending:
            if symbol in found.symbols:
                continue
            found.symbols.add(symbol)
            path, imports = symbol.module, self._imports(symbol.module)
            found.modules.update(self.modules_named(path, 1, symbol.name) if path.endswith("__init__.py") else ())
            starred = (source._replace(name=symbol.name) for source in imports.get("*", ()))
            for source in (*imports.get(symbol.name, ()), *starred):
                homes = self.modules_named(path, source.level, source.module)
                whole = f"{source.module}.{source.name or ''}".strip(".")
                found.modules.update(self.modules_named(path, source.level, whole))
                pending += [Symbol(home, source.name) for home in homes if source.name]
                is_namespace = source.module.partition(".")[0] in self._folder_names - sys.stdlib_module_names
                if not homes and not source.level and not is_namespace and symbol.name in imports:
                    found.libraries.add(whole)
        return found


class Meanings(NamedTuple):
    symbols: set[Symbol]
    modules: set[str]
    libraries: set[str]


def _dotted(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")


def is_literal(node: ast.stmt) -> bool:
    value = getattr(node, "value", None)
    return value is not None and all(
        isinstance(one, ast.Constant | ast.Tuple | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop | ast.Load)
        for one in ast.walk(value)
    )


class _Reader:
    def __init__(self, names: Names, unit: Unit, local: set[str] | None = None) -> None:
        """`local` are the names of a function's body; without them, what runs at import is read."""
        self.names, self.unit, self.local = names, unit, local or set()
        self.in_class_body = local is None and unit.owner is not None
        self.uses = Uses()
        self._words: set[str] = set()

    def read(self, nodes: Sequence[ast.AST]) -> Uses:
        every = [inner for node in nodes for inner in ast.walk(node)]
        for node in every:
            if isinstance(node, ast.comprehension | ast.Lambda):
                bound = ast.walk(node.target if isinstance(node, ast.comprehension) else node.args)
                self.local |= {getattr(one, "id", None) or getattr(one, "arg", "") for one in bound} - self._own_names
        inner = {id(node.value) for node in every if isinstance(node, ast.Attribute)}
        called = {id(node.func) for node in every if isinstance(node, ast.Call)}
        called |= {id(node) for node in getattr(self.unit.node, "decorator_list", ())}
        for node in every:
            if isinstance(node, ast.Name | ast.Attribute) and id(node) not in inner:
                self._chain(node, is_called=id(node) in called)
            elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
                self.uses.impure |= bool(self._libraries_of(node.value))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.uses.strings.add(node.value)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for _, source in imports_of(node):
                    for dotted in (source.module, f"{source.module}.{source.name}".strip(".")):
                        self._imports(source.level, dotted)
        self._read_strings()
        self.uses.reads_text = any(self._words & words for words in READERS.values())
        if {"import_module", "modules", "__import__"} & self._words and "getattr" in self._words:
            self.uses.symbols.add(ANYTHING)
        if "globals" in self._words:
            self.uses.symbols.add(Symbol(self.unit.path, EVERY_NAME))
        return self.uses

    @property
    def _own_names(self) -> set[str]:
        return set(self.names.binders(self.unit.path))

    def _imports(self, level: int, dotted: str) -> None:
        self.uses.symbols.update(
            Symbol(one, THE_IMPORT) for one in self.names.modules_named(self.unit.path, level, dotted)
        )

    def _read_strings(self) -> None:
        evaluates = bool(self._words & _EVALUATES_TEXT)
        for string in self.uses.strings:
            if is_name := re.fullmatch(r"[\w.:]{1,200}", string):
                self._imports(0, string.partition(":")[0].strip("."))
            if is_name or evaluates:
                self.uses.symbols.update(Symbol("", word) for word in re.findall(r"[^\W\d]\w*", string))

    def _libraries_of(self, node: ast.expr) -> set[str]:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        is_shared = isinstance(node, ast.Name) and node.id not in self.local
        return self.names.meanings(self.unit.path, getattr(node, "id", "")).libraries if is_shared else set()

    def _chain(self, node: ast.expr, *, is_called: bool) -> None:
        """Such as `lib.codec.Reader.feed`."""
        stores = not isinstance(getattr(node, "ctx", None), ast.Load)
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        self._words.update(attributes, [getattr(node, "id", "")])
        found: set[Symbol] = set()
        if isinstance(node, ast.Name) and node.id not in self.local and (attributes or not stores):
            found, attributes = self._from_name(node.id, attributes, is_called=is_called, stores=stores)
        found |= {Symbol("", name) for name in attributes}
        self.uses.symbols |= found
        self.uses.called |= {one for one in found if is_called and one.name in self.names.binders(one.module)}

    def _from_name(
        self, name: str, attributes: list[str], *, is_called: bool, stores: bool
    ) -> tuple[set[Symbol], list[str]]:
        symbols, modules, libraries = self.names.meanings(self.unit.path, name)
        found = {*symbols, *([Symbol("", name)] if self.in_class_body else ())}
        is_known = any(one.name in self.names.binders(one.module) for one in symbols) or modules or libraries
        self.uses.impure |= stores or (is_called and name in _IMPURE_BUILTINS)
        self.uses.impure |= is_called and not (is_known or self.in_class_body or hasattr(builtins, name))
        while modules and attributes:
            steps = [self.names.meanings(module, attributes[0]) for module in modules]
            found.update(*(step.symbols for step in steps))
            modules, attributes = {one for step in steps for one in step.modules}, attributes[1:]
            libraries = libraries | {one for step in steps for one in step.libraries}
        found |= {Symbol(module, EVERY_NAME) for module in modules}  # a module that is handed on as a whole
        whole = {".".join([library, *attributes]) for library in libraries}
        self.uses.libraries |= whole
        self.uses.impure |= is_called and not all(map(_PURE_LIBRARIES.fullmatch, whole))
        return found, [] if libraries and len(symbols) == 1 else attributes


def aliases(symbol: Symbol) -> Iterator[Symbol]:
    """Every way in which a unit's uses may hold this symbol."""
    yield from (symbol, ANYTHING)
    if symbol.module:
        yield from (Symbol(symbol.module, EVERY_NAME), Symbol("", symbol.name))
