"""Spec hashes: of a test, and of the helpers, strategies, constants, fixtures and data that it reaches."""

import ast
import fnmatch
import functools
import hashlib
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record.text import digest

from . import syntax
from .helpers import Library, Uses, predicates_in, uses_in
from .layout import Layout
from .neutral import Neutraliser, registers_a_marker, with_locals_numbered
from .parts import Part, text_of
from .syntax import Imported, Module

_LISTS_FOLDERS = re.compile(r"\b(iterdir|listdir|scandir|walk|glob|rglob|copytree)\(")


def normal_form(path: str, source: bytes) -> str:
    module = syntax.parse(source) if path.endswith(".py") else None
    return ast.unparse(module) if module else hashlib.sha256(source).hexdigest()


class Effort(NamedTuple):
    """How hard Hypothesis looks. A profile can lower this without touching the test's source."""

    examples: int = 0
    steps: int = 0
    phases: tuple[str, ...] = ()

    def covers(self, other: "Effort") -> bool:
        return self.examples >= other.examples and self.steps >= other.steps and set(self.phases) >= set(other.phases)

    def __str__(self) -> str:
        return f"max_examples={self.examples}, stateful_step_count={self.steps}, phases={', '.join(self.phases)}"


class SpecSource(NamedTuple):
    """Where the spec of one check starts."""

    path: str
    names: tuple[str, ...]
    """They lead from the module to the test: its classes, then its function."""
    fixtures: tuple[tuple[str, str], ...]
    """The file and name of each one that is defined at the top of a module."""
    effort: Effort = Effort()


class SpecIndex:
    def __init__(self, root: Path, layout: Layout, test_modules: Iterable[str]) -> None:
        self.root = root
        self.layout = layout
        self.files = {*layout.spec_files, *test_modules}
        self._by_module_name = defaultdict(list)
        for path in sorted(self.files):
            if path.endswith(".py"):
                self._by_module_name[_module_path(path).rpartition("/")[2]].append(path)
        self._data = [
            path
            for path in layout.spec_files
            if not layout.is_test_module(path) and not path.endswith(("conftest.py", "__init__.py"))
        ]
        self.module = functools.cache(self._module)
        self._content = functools.cache(self._read_content)
        self._strings = functools.cache(self._read_strings)
        self._of_test = functools.cache(self._close_test)
        self._of_fixtures = functools.cache(self._close_fixtures)
        self.library = Library(root, layout)

    def closures(self, source: SpecSource) -> tuple["Closure", "Closure"]:
        """Of the test, and of its fixtures."""
        return self._of_test(source.path, source.names), self._of_fixtures(source.path, source.fixtures)

    def _close_test(self, path: str, names: tuple[str, ...]) -> "Closure":
        closure = Closure(self, path, names)
        closure.add_effects(path)
        module = self.module(path)
        if names[0] in module.bindings or names[0] in module.imports or "*" in module.imports:
            closure.add_name(path, names[0])
        if not closure.found_test:  # made at run time, so any line may have made it
            closure.add_module(path)
        return closure

    def _close_fixtures(self, path: str, fixtures: tuple[tuple[str, str], ...]) -> "Closure":
        closure = Closure(self, path, ())
        for loaded in (*self.conftests(path), *self._above(path, "__init__.py")):
            closure.add_effects(loaded)
        for file, name in fixtures:
            if file in self.files:
                closure.add_name(file, name)
            else:
                closure.library_fixtures.append((file, name))
        return closure

    def digest_of_functions(self, functions: Iterable[tuple[str, str]]) -> str:
        """Each is a file and a qualified name. They count with all that they name."""
        digests = []
        for path, name in functions:
            closure = Closure(self, path, tuple(name.split(".")))
            closure.add_name(path, name.partition(".")[0])
            digests.append(closure.digest)
        return digest(sorted(digests))

    def conftests(self, path: str) -> list[str]:
        return self._above(path, "conftest.py")

    def _above(self, path: str, name: str) -> list[str]:
        folders = path.split("/")[:-1]
        candidates = ("/".join([*folders[:depth], name]) for depth in range(len(folders) + 1))
        return [candidate for candidate in candidates if candidate in self.files]

    def resolve(self, importer: str, level: int, dotted: str) -> str | None:
        """The spec module that an import names, if it names one."""
        tail = dotted.replace(".", "/")
        if level:
            base = posixpath.normpath(posixpath.join(importer, *[".."] * level, tail))
            return next((one for one in (f"{base}.py", f"{base}/__init__.py") if one in self.files), None)
        if dotted.partition(".")[0] in sys.stdlib_module_names:
            return None
        named = self._by_module_name.get(tail.rpartition("/")[2], ())
        matches = [path for path in named if f"/{_module_path(path)}".endswith(f"/{tail}")]
        return max(matches, key=lambda path: len(posixpath.commonpath([path, importer])), default=None)

    def data_named_by(self, strings: set[str], *, lists_folders: bool) -> list[Part]:
        """The data files that these string literals could name."""
        words = {word for string in strings for word in re.split(r"[/\\]", string) if word.strip(".*")}
        patterns = [word if "*" in word else f"*{word}" for word in words if "*" in word or word[0] == "."]
        named, by_folder = set(), defaultdict(list)
        for path in self._data:
            *folders, name = path.split("/")
            stem_named = name.partition(".")[0] in words and not name.endswith(".py")
            if name in words or stem_named or any(fnmatch.fnmatchcase(name, one) for one in patterns):
                named.add(path)
            for folder in words.intersection(folders[1:]):
                by_folder[folder].append(path)
        # A folder stands for all its files, unless the test goes on to name those that it reads.
        whole = [paths for paths in by_folder.values() if lists_folders or named.isdisjoint(paths)]
        return [Part("data", path, "", self._content(path)) for path in sorted(named.union(*whole))]

    def _read_content(self, path: str) -> str:
        return f"{path.rpartition('/')[2]} {normal_form(path, (self.root / path).read_bytes())}"

    def _module(self, path: str) -> Module:
        parsed = syntax.parse((self.root / path).read_bytes())
        readers = [path, *(one for one in self.files if one.endswith(".py") and not self.layout.is_test_module(one))]
        neutraliser = Neutraliser(lambda marker: any(marker in self._strings(one) for one in readers))
        return Module(neutraliser.visit(parsed).body if parsed else [])

    def _read_strings(self, path: str) -> set[object]:
        nodes: list[ast.AST] = list(filter(None, [syntax.parse((self.root / path).read_bytes())]))
        for node in nodes:
            nodes += () if registers_a_marker(node) else ast.iter_child_nodes(node)
        return {node.value for node in nodes if isinstance(node, ast.Constant)}


def _module_path(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")


class Closure:
    def __init__(self, index: SpecIndex, test_path: str, own_names: tuple[str, ...]) -> None:
        self.index, self.test_path, self.own_names = index, test_path, own_names
        self._parts: dict[tuple[str, str], Part] = {}
        self.strings = {posixpath.basename(test_path).removesuffix(".py")}  # snapshot and data-folder plugins
        self.found_test = False
        self.library_fixtures: list[tuple[str, str]] = []
        self._seen: set[tuple[str, str]] = set()
        self._pending: list[Part] = []
        self._nodes: list[ast.AST] = []
        self._named_like_tests: list[tuple[str, ast.stmt]] = []
        self._attributes: set[str] = set()
        self._library_names: dict[str, str] = {}

    def _finish(self) -> None:
        while self._pending:
            self._read(self._pending.pop())
            # A method that is called is a helper, whatever its name.
            if not self._pending:
                for path, method in self._named_like_tests:
                    name = getattr(method, "name", "")
                    if name in self._attributes | self.strings and self._first_visit(path, f"<{method.lineno}>"):
                        self._pending.append(Part("definition", path, name, "", [method]))

    def parts(self) -> dict[str, Part]:
        """By label, those outside the spec too."""
        found: dict[str, Part] = {}
        for part in (*self._in_spec, *self._in_library):
            label = f"{part.label} (import)" if part.kind == "import" else part.label
            while label in found:
                label += "'"
            found[label] = part
        return found

    @functools.cached_property
    def _lists_folders(self) -> bool:
        self._finish()
        return any(_LISTS_FOLDERS.search(part.text) for part in self._parts.values())

    @functools.cached_property
    def _in_spec(self) -> list[Part]:
        data = self.index.data_named_by(self.strings, lists_folders=self._lists_folders)
        return [*self._parts.values(), *data]

    @functools.cached_property
    def _in_library(self) -> list[Part]:
        self._finish()
        names, statements, strings = uses_in(self._nodes)
        names, statements = ({self._library_names.get(name, name) for name in some} for some in (names, statements))
        uses = Uses(names, statements, strings)
        return self.index.library.helpers(uses, self.library_fixtures, lists_folders=self._lists_folders)

    @property
    def predicates(self) -> set[str]:
        self._finish()
        return {self._library_names.get(name, name) for name in predicates_in(self._nodes)}

    @functools.cached_property
    def helpers(self) -> dict[str, str]:
        return {part.label: digest(ascii(part.text)) for part in self._in_library}

    @functools.cached_property
    def digest(self) -> str:
        return digest(sorted({ascii(part.text) for part in self._in_spec if part.text}))

    def _keep(self, part: Part) -> None:
        self._parts.setdefault((part.label, part.text), part)

    def _first_visit(self, path: str, what: str) -> bool:
        new = (path, what) not in self._seen
        self._seen.add((path, what))
        return new

    def add_effects(self, path: str) -> None:
        """Its own, and those of the spec modules that it imports."""
        if not self._first_visit(path, "<effects>"):
            return
        module = self.index.module(path)
        if module.effects:
            self._pending.append(Part("effects", path, "", "", module.effects))
        for name, source in module.loaded:
            whole = self.index.resolve(path, source.level, f"{source.module}.{source.name or ''}".strip("."))
            if target := whole or self.index.resolve(path, source.level, source.module):
                self.add_effects(target)
                if whole and name not in module.used_names:  # imported for nothing but what it does
                    self.add_module(target)

    def add_module(self, path: str) -> None:
        if self._first_visit(path, "<module>"):
            self._pending.append(Part("effects", path, "", "", self.index.module(path).statements))

    def add_name(self, path: str, name: str, attributes: Iterable[str | None] = (None,)) -> None:
        """`attributes` are those read from the name; None where it is used as a whole."""
        module = self.index.module(path)
        for source in module.imports.get(name, ()):
            self._add_import(path, name, source, attributes)
        if not self._first_visit(path, name):
            return
        if name in module.bindings:
            self.found_test |= name in self.own_names
            self._pending.append(Part("definition", path, name, "", module.bindings[name]))
        for source in module.imports.get("*", ()):
            if target := self.index.resolve(path, source.level, source.module):
                self.add_effects(target)
                self.add_name(target, name, attributes)

    def _add_import(self, path: str, name: str, source: Imported, attributes: Iterable[str | None]) -> None:
        dotted = f"{source.module}.{source.name}".strip(".") if source.name else source.module
        if submodule := self.index.resolve(path, source.level, dotted):
            self.add_effects(submodule)
            for attribute in attributes:
                if attribute is None or (source.name is None and "." in dotted and name != source.module):
                    self.add_module(submodule)
                elif self._first_visit(submodule, f".{attribute}"):
                    self.add_name(submodule, attribute)
        elif source.name and (target := self.index.resolve(path, source.level, source.module)):
            if source.name != name:
                self._keep(Part("import", path, name, f"{name} is {source.name}"))
            self.add_effects(target)
            if self._first_visit(target, f".{source.name}"):
                self.add_name(target, source.name)
        else:
            # `import a.b` and `import a.c` both bind `a`, and the test's own text says which it uses.
            plain = source.name is None and dotted.partition(".")[0] == name
            self._keep(Part("import", path, name, f"{name} is {name if plain else dotted}"))
            self._library_names[name] = source.name or name

    def _read(self, part: Part) -> None:
        path, left_out = part.path, list[ast.stmt]()
        statements = [syntax.as_seen_by(statement, self.own_names, left_out) for statement in part.statements]
        self._named_like_tests += ((path, method) for method in left_out)
        self._keep(part._replace(text=text_of(statements), statements=statements))
        nodes = [node for statement in statements for node in ast.walk(with_locals_numbered(statement))]
        attribute_of = {id(node.value): node.attr for node in nodes if isinstance(node, ast.Attribute)}
        self._nodes += nodes
        self._attributes.update(attribute_of.values())
        uses: dict[str, set[str | None]] = defaultdict(set)
        for node in nodes:
            if isinstance(node, ast.Name):
                uses[node.id].add(attribute_of.get(id(node)))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) < 256:
                self._add_string(node.value)
        for name, attributes in uses.items():
            self.add_name(path, name, attributes)
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name, source in syntax.imports_of(node):
                    self._add_import(path, name, source, uses.get(name) or (None,))

    def _add_string(self, string: str) -> None:
        """It may name a data file, an option, or a fixture that is requested at run time."""
        self.strings.add(string)
        for path in (self.test_path, *self.index.conftests(self.test_path)):
            module = self.index.module(path)
            if string in module.fixtures:
                self.add_name(path, string)
            if string in module.options and self._first_visit(path, f"<option {string}>"):
                self._pending.append(Part("definition", path, string, "", [module.options[string]]))
