"""Spec hashes: of a test, and of the helpers, strategies, constants, fixtures and data that it uses.

A *closure* is all of the spec that can be reached from a starting point by following names. It is found from the
source alone, and nothing is imported. The closure keeps a queue of parts that are still to be read. Reading a part
looks up each name in it, in its module and through imports of other spec modules, and queues the statements that bind
that name. Each string literal is kept too, since it may name a data file, a fixture or an option.

A check has two closures, one for the test and one for its fixtures, and each gives one hash. What they use of the code
under test is in neither hash. `library.py` finds the checking helpers among that, which get digests of their own.

A *part* (`parts.py`) is one thing that a check depends on, such as a function, an import or a data file. A module's
*effects* are the statements that may affect any test that loads it (`modules.py`). The *library* is the code under
test, and a *checking helper* is a function that asserts, such as `check_invariants`.
"""

import ast
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record.text import digest

from .files import SpecFiles
from .helpers import Uses, predicates_in, uses_in
from .layout import Layout
from .library import Library
from .modules import Imported, imports_of
from .narrowing import narrowed_to_test
from .numbering import with_locals_numbered
from .parts import Part, text_of
from .syntax import string_in, walk_all

_LISTS_FOLDERS = re.compile(r"\b(iterdir|listdir|scandir|walk|glob|rglob|copytree)\(")
_MAX_NAME_LENGTH = 255
"""A string with more characters is not taken for the name of a file, a fixture or an option."""

_Attributes = Iterable[str | None]
"""The attributes that are read from a name. None stands for a use of the name as a whole."""
_AS_A_WHOLE: _Attributes = (None,)


class Effort(NamedTuple):
    """How hard Hypothesis searches. A profile can lower this without touching the test's source."""

    examples: int = 0
    steps: int = 0
    phases: tuple[str, ...] = ()

    def covers(self, other: "Effort") -> bool:
        """Says whether this effort is at least as great as the other in every respect."""
        has_every_phase = set(self.phases) >= set(other.phases)
        return self.examples >= other.examples and self.steps >= other.steps and has_every_phase

    def __str__(self) -> str:
        return f"max_examples={self.examples}, stateful_step_count={self.steps}, phases={', '.join(self.phases)}"


class SpecSource(NamedTuple):
    """Where the spec of one check starts."""

    path: str
    names: tuple[str, ...]
    """The names that lead from the module to the test: its classes, then its function."""
    fixtures: tuple[tuple[str, str], ...]
    """For each fixture that it uses, the file, and the name at the top of that module which holds the fixture."""
    effort: Effort = Effort()


class SpecIndex:
    """Makes the closures of one tree's checks. Checks that start from the same place share a closure."""

    def __init__(self, root: Path, layout: Layout, test_modules: Iterable[str]) -> None:
        """`test_modules` count as spec even where the layout does not say so."""
        self._spec = SpecFiles(root, layout, test_modules)
        self.files = self._spec.paths
        """The paths of all the files that count as spec."""
        self._library = Library(root, layout)
        self._test_closure = functools.cache(self._make_test_closure)
        self._fixture_closure = functools.cache(self._make_fixture_closure)

    def closures(self, source: SpecSource) -> tuple["Closure", "Closure"]:
        """Returns the closure of the check's test, and the closure of its fixtures."""
        return self._test_closure(source.path, source.names), self._fixture_closure(source.path, source.fixtures)

    def digest_of_functions(self, functions: Iterable[tuple[str, str]]) -> str:
        """Returns one digest of these functions and of all that they use. Each is a file and a qualified name."""
        digests = []
        for path, qualified_name in functions:
            names = tuple(qualified_name.split("."))
            closure = Closure(self._spec, self._library, path, names)
            closure.add_name(path, names[0])
            digests.append(closure.digest)
        return digest(sorted(digests))

    def _make_test_closure(self, path: str, names: tuple[str, ...]) -> "Closure":
        closure = Closure(self._spec, self._library, path, names)
        closure.add_effects(path)
        module = self._spec.module(path)
        top_name = names[0]
        may_be_imported = top_name in module.imports or "*" in module.imports
        if top_name in module.bindings or may_be_imported:
            closure.add_name(path, top_name)
        if not closure.has_found_the_test:
            # The test is made at run time, so any line of its module may have made it.
            closure.add_module(path)
        return closure

    def _make_fixture_closure(self, path: str, fixtures: tuple[tuple[str, str], ...]) -> "Closure":
        closure = Closure(self._spec, self._library, path, ())
        conftests = self._spec.files_above(path, "conftest.py")
        packages = self._spec.files_above(path, "__init__.py")
        for loaded_before_the_test in (*conftests, *packages):
            closure.add_effects(loaded_before_the_test)
        for file, name in fixtures:
            if file in self.files:
                closure.add_name(file, name)
            else:
                closure.add_library_fixture(file, name)
        return closure


class Closure:
    """All of the spec that can be reached from some starting points.

    The `add_` methods give the starting points. The search runs when a result is first asked for, and results are
    cached, so nothing may be added after that.
    """

    def __init__(self, spec: SpecFiles, library: Library, test_path: str, test_names: tuple[str, ...]) -> None:
        """`test_names` are those of the test's classes and function. They are empty in a closure of fixtures."""
        self._spec = spec
        self._library = library
        self._test_path = test_path
        self._test_names = test_names
        self.has_found_the_test = False
        """Whether a statement that binds one of the test's names has been queued."""

        self._queue: list[Part] = []
        """The parts that are still to be read. They have no text yet."""
        self._claimed: set[tuple[str, str]] = set()
        self._methods_left_out: list[tuple[str, ast.stmt]] = []
        """The members that were cut out of classes, each with its file. They come back if something names them."""

        self._parts: dict[tuple[str, str], Part] = {}
        """The parts that have been read, by label and text."""
        self._nodes: list[ast.AST] = []
        """Every node of those parts, with numbers in place of the names of locals (`numbering.py`)."""
        self._attributes: set[str] = set()
        """The name of every attribute in those parts."""
        # Plugins for snapshots and data folders find their files by the name of the test's module.
        self._strings = {posixpath.basename(test_path).removesuffix(".py")}
        """The strings that may name a file or a method."""
        self._original_names: dict[str, str] = {}
        """For each name that is imported from outside the spec, what it is called there."""
        self._library_fixtures: list[tuple[str, str]] = []

    # Results

    @functools.cached_property
    def digest(self) -> str:
        """The hash of the parts in the spec. It does not depend on their order, or on the files that hold them."""
        texts = {ascii(part.text) for part in self._parts_in_spec if part.text}
        return digest(sorted(texts))

    @functools.cached_property
    def helpers(self) -> dict[str, str]:
        """A digest of each checking helper and data file outside the spec, by its label."""
        return {part.label: digest(ascii(part.text)) for part in self._parts_in_library}

    @property
    def predicates(self) -> set[str]:
        """The names of the functions whose answers are asserted, as in `assert is_sorted(result)`."""
        self._finish()
        return self._as_named_in_library(predicates_in(self._nodes))

    def parts(self) -> dict[str, Part]:
        """Returns all the parts, inside the spec and outside it, each under a label that no other has."""
        by_label: dict[str, Part] = {}
        for part in (*self._parts_in_spec, *self._parts_in_library):
            label = f"{part.label} (import)" if part.kind == "import" else part.label
            while label in by_label:
                label += "'"
            by_label[label] = part
        return by_label

    @functools.cached_property
    def _parts_in_spec(self) -> list[Part]:
        self._finish()
        data = self._spec.data_named_by(self._strings, lists_folders=self._lists_folders)
        return [*self._parts.values(), *data]

    @functools.cached_property
    def _parts_in_library(self) -> list[Part]:
        self._finish()
        as_written = uses_in(self._nodes)
        uses = Uses(
            names=self._as_named_in_library(as_written.names),
            called_as_statements=self._as_named_in_library(as_written.called_as_statements),
            strings=as_written.strings,
        )
        return self._library.parts_used_by(uses, self._library_fixtures, lists_folders=self._lists_folders)

    @functools.cached_property
    def _lists_folders(self) -> bool:
        """Whether a part may find files without naming each. The search must have finished."""
        return any(_LISTS_FOLDERS.search(part.text) for part in self._parts.values())

    def _as_named_in_library(self, names: set[str]) -> set[str]:
        """Undoes the renaming of `from library import name as alias`."""
        return {self._original_names.get(name, name) for name in names}

    # Adding to the closure

    def add_library_fixture(self, path: str, name: str) -> None:
        """Notes a fixture that is defined outside the spec."""
        self._library_fixtures.append((path, name))

    def add_module(self, path: str) -> None:
        """Adds every statement of a module."""
        if self._claim(path, "<module>"):
            self._queue.append(Part("effects", path, "", "", self._spec.module(path).statements))

    def add_effects(self, path: str) -> None:
        """Adds the statements that may affect any test, of this module and of the spec modules that it imports."""
        if not self._claim(path, "<effects>"):
            return
        module = self._spec.module(path)
        if module.effects:
            self._queue.append(Part("effects", path, "", "", module.effects))
        for name, origin in module.loaded_on_import:
            if imported_module := self._module_imported(path, origin):
                self.add_effects(imported_module)
                if name not in module.used_names:  # It is imported for nothing but what it does.
                    self.add_module(imported_module)
            elif home := self._module_imported_from(path, origin):
                self.add_effects(home)

    def add_name(self, path: str, name: str, attributes: _Attributes = _AS_A_WHOLE) -> None:
        """Adds whatever the name may stand for in this module: an import, its statements, or a star import's."""
        module = self._spec.module(path)
        # Imports are followed at every use, since each use may read other attributes of an imported module.
        for origin in module.imports.get(name, ()):
            self._add_import(path, name, origin, attributes)
        if not self._claim(path, name):
            return
        if name in module.bindings:
            if name in self._test_names:
                self.has_found_the_test = True
            self._queue.append(Part("definition", path, name, "", module.bindings[name]))
        for origin in module.imports.get("*", ()):
            if home := self._module_imported_from(path, origin):
                self.add_effects(home)
                self.add_name(home, name, attributes)

    def _add_import(self, path: str, name: str, origin: Imported, attributes: _Attributes) -> None:
        """Follows an import that binds `name` in the module at `path`."""
        if imported_module := self._module_imported(path, origin):
            self._add_uses_of_module(imported_module, origin, attributes)
        elif origin.name and (home := self._module_imported_from(path, origin)):
            if origin.name != name:
                self._keep(Part("import", path, name, f"{name} is {origin.name}"))
            self.add_effects(home)
            self._add_member(home, origin.name)
        else:
            self._add_import_from_outside(path, name, origin)

    def _add_uses_of_module(self, path: str, origin: Imported, attributes: _Attributes) -> None:
        """Adds the members that are read from an imported spec module, or all of it where they cannot be told."""
        self.add_effects(path)
        # After `import a.b`, the attribute that is read from `a` is `b`, and not a member of the module.
        is_dotted_import = origin.name is None and "." in origin.module
        for attribute in attributes:
            if attribute is None or is_dotted_import:
                self.add_module(path)
            else:
                self._add_member(path, attribute)

    def _add_member(self, path: str, name: str) -> None:
        """Adds a name that another module takes from this one. It does so only once, which ends a circle of imports."""
        if self._claim(path, f".{name}"):
            self.add_name(path, name)

    def _add_import_from_outside(self, path: str, name: str, origin: Imported) -> None:
        """Notes what the name stands for, so that importing something else under that name changes the hash."""
        # `import a.b` and `import a.c` both bind `a`, and the test's own text says which of them it uses.
        binds_top_package = origin.name is None and origin.module.partition(".")[0] == name
        meaning = name if binds_top_package else origin.dotted_name
        self._keep(Part("import", path, name, f"{name} is {meaning}"))
        self._original_names[name] = origin.name or name

    def _add_string(self, string: str) -> None:
        """Follows a string literal, which may name a data file, an option, or a fixture requested at run time."""
        self._strings.add(string)
        conftests = self._spec.files_above(self._test_path, "conftest.py")
        for path in (self._test_path, *conftests):
            module = self._spec.module(path)
            if string in module.fixtures:
                self.add_name(path, string)
            if string in module.options and self._claim(path, f"<option {string}>"):
                self._queue.append(Part("definition", path, string, "", [module.options[string]]))

    def _module_imported(self, importer: str, origin: Imported) -> str | None:
        """Returns the file of what is imported, if that is itself a module of the spec."""
        return self._spec.resolve_import(importer, origin.level, origin.dotted_name)

    def _module_imported_from(self, importer: str, origin: Imported) -> str | None:
        """Returns the file of `module` in `from module import name`, if that is a module of the spec."""
        return self._spec.resolve_import(importer, origin.level, origin.module)

    def _claim(self, path: str, key: str) -> bool:
        """Returns True only the first time that it is given this file and key, so that nothing is added twice."""
        is_new = (path, key) not in self._claimed
        self._claimed.add((path, key))
        return is_new

    def _keep(self, part: Part) -> None:
        self._parts.setdefault((part.label, part.text), part)

    # The search

    def _finish(self) -> None:
        """Reads parts until none is left to read."""
        while self._queue:
            self._read(self._queue.pop())
            if not self._queue:
                self._queue_methods_in_use()

    def _queue_methods_in_use(self) -> None:
        """Brings back the left-out methods that the closure names, since even `test_x` is a helper if it is called."""
        for path, method in self._methods_left_out:
            name = getattr(method, "name", "")
            is_named = name in self._attributes or name in self._strings
            if is_named and self._claim(path, f"<{method.lineno}>"):
                self._queue.append(Part("definition", path, name, "", [method]))

    def _read(self, part: Part) -> None:
        """Gives a queued part its text, keeps it, and adds all that it names."""
        left_out: list[ast.stmt] = []
        statements = [narrowed_to_test(statement, self._test_names, left_out) for statement in part.statements]
        for method in left_out:
            self._methods_left_out.append((part.path, method))
        self._keep(part._replace(text=text_of(statements), statements=statements))

        # Once it is numbered, a local cannot be taken for the module's name of the same spelling.
        nodes = walk_all(with_locals_numbered(statement) for statement in statements)
        self._nodes.extend(nodes)
        self._attributes.update(node.attr for node in nodes if isinstance(node, ast.Attribute))
        self._follow_references(part.path, nodes)

    def _follow_references(self, path: str, nodes: list[ast.AST]) -> None:
        """Adds what the strings, the names and the nested imports among these nodes of one module lead to."""
        for node in nodes:
            string = string_in(node)
            if string is not None and len(string) <= _MAX_NAME_LENGTH:
                self._add_string(string)

        attributes_by_name = _attributes_by_name(nodes)
        for name, attributes in attributes_by_name.items():
            self.add_name(path, name, attributes)

        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name, origin in imports_of(node):
                    self._add_import(path, name, origin, attributes_by_name.get(name, _AS_A_WHOLE))


def _attributes_by_name(nodes: list[ast.AST]) -> dict[str, set[str | None]]:
    """Returns, for each variable, the attributes that are read from it. None stands for a use of it as a whole."""
    attribute_read_from = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    attributes: dict[str, set[str | None]] = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Name):
            attributes[node.id].add(attribute_read_from.get(node))
    return attributes
