"""Which tests are the same in two versions of a spec, with all that they use, apart from what they assert.

Names are matched by their spelling alone, so a doubt counts as a difference.
"""

import ast
import copy
import posixpath
from collections.abc import Collection, Iterable, Mapping

from pytest_maremark.source.spec.layout import Layout

from .changes import edits_of_module
from .index import Index
from .units import Function, Unit, units_of

_ONLY_LOOK = {
    *("len", "abs", "all", "any", "sum", "min", "max", "round", "sorted", "isinstance", "type", "approx"),
    *("bool", "int", "float", "str", "repr", "list", "tuple", "set", "dict", "range"),
}
"""A call of one of these in an assertion runs none of the project's work."""
_RUNS_UNASKED = ("pytest_", "pytestmark", "setup", "teardown", "load_tests", "collect_ignore")
"""The beginnings of names that pytest or unittest look for."""


class SpecChanges:
    def __init__(self, versions: Mapping[str, tuple[bytes, bytes]], index: Index, layout: Layout, project: str) -> None:
        """`versions` has both texts of each file that differs. `index` reads a tree that has either version."""
        self._layout, self._project = layout, project
        self.acts_on_its_own = False
        """A file of data differs, or something that runs as the spec is imported. Either may bear on any test."""
        self._folders: set[str] = set()
        self._modules: set[str] = set()
        self._tests: set[tuple[str, str]] = set()
        self._names: set[str] = set()
        differing = [unit for path, texts in versions.items() for unit in self._differing_units(path, *texts)]
        self._follow(differing, index)

    def is_alike(self, test: str) -> bool:
        """Whether its costs on the two trees can be compared, if each runs its own version."""
        module, *names = test.partition("[")[0].split("::")
        path = posixpath.normpath(posixpath.join(self._project, module))
        if path in self._modules or any(path.startswith(folder) for folder in self._folders):
            return False
        return not any(name in self._names or (path, name) in self._tests for name in names)

    def are_in_step(self, tests: Collection[str] | None) -> bool:
        """Whether either version of these is as safe as the other on one tree's code. None stands for every test."""
        if self.acts_on_its_own or self._folders:
            return False
        if tests is None:
            return not (self._modules or self._tests or self._names)
        return all(map(self.is_alike, tests))

    def _differing_units(self, path: str, old: bytes, new: bytes) -> Iterable[Unit]:
        before, after = (units_of(path, text) if path.endswith(".py") else None for text in (old, new))
        if before is None or after is None:
            self.acts_on_its_own = True
            return
        for edit in edits_of_module(before, after):
            if edit.changes_code and list(map(_without_assertions, edit.old)) != list(
                map(_without_assertions, edit.new)
            ):
                units = [*edit.old, *edit.new]
                self.acts_on_its_own |= any(map(self._acts_on_import, units))
                yield from units

    def _acts_on_import(self, unit: Unit) -> bool:
        if unit.kind == "import":  # it may bring in a fixture or a plugin
            spec_words = {word for folder in self._layout.spec_folders for word in folder.split("/")} | {"conftest"}
            is_relative = bool(getattr(unit.node, "level", 0))
            is_in_a_test_module = self._layout.is_test_module(unit.path)
            return not is_in_a_test_module or is_relative or not spec_words.isdisjoint(unit.words) or "*" in unit.binds
        has_a_call = any(isinstance(node, ast.Call) for node in ast.walk(unit.node))
        return unit.kind == "statement" and (has_a_call or not unit.only_binds)

    def _follow(self, differing: list[Unit], index: Index) -> None:
        """Notes these units, then those that name one of them, and so on."""
        seen: set[str] = set()
        while differing:
            known = set(self._names)
            for unit in differing:
                seen.add(unit.id)
                self._note(unit)
            names = self._names - known
            modules = [path for path in self._layout.spec_files if path.endswith(".py")] if names else []
            differing = [
                unit
                for path in modules
                if not names.isdisjoint(index.words(path))
                for unit in index.units(path)
                if unit.id not in seen and not names.isdisjoint(_uses_of(unit))
            ]
            self.acts_on_its_own |= any(unit.kind == "statement" and self._acts_on_import(unit) for unit in differing)

    def _note(self, unit: Unit) -> None:
        if unit.kind == "function" and unit.is_a_test:
            if unit.owner:  # a class in any module may inherit it
                self._names.update(unit.binds)
            else:
                self._tests.add((unit.path, unit.name))
            return
        self._names.update(unit.binds)
        self._names.update(_other_names_of(unit))
        if unit.owner:
            self._names.update(unit.owner.binds)
        elif _runs_unasked(unit):
            if self._layout.is_test_module(unit.path):
                self._modules.add(unit.path)
            else:
                is_a_conftest = posixpath.basename(unit.path) == "conftest.py"
                self._folders.add(unit.path.removesuffix("conftest.py") if is_a_conftest else "")


def _runs_unasked(unit: Unit) -> bool:
    is_looked_for = unit.kind != "import" and any(name.lower().startswith(_RUNS_UNASKED) for name in unit.binds)
    return is_looked_for or "autouse" in unit.texts.header or not unit.only_binds


def _other_names_of(unit: Unit) -> list[str]:
    """A fixture may be registered under another name than its function's."""
    keywords = [node for part in unit.header_nodes for node in ast.walk(part) if isinstance(node, ast.keyword)]
    given = [keyword.value for keyword in keywords if keyword.arg == "name" and unit.kind == "function"]
    return [str(value.value) for value in given if isinstance(value, ast.Constant)]


def _uses_of(unit: Unit) -> set[str]:
    """Also its parameters, which name fixtures."""
    return unit.words | {node.arg for node in ast.walk(unit.node) if isinstance(node, ast.arg)}


def _without_assertions(unit: Unit) -> object:
    """An assertion in a fixture may be what keeps it from the real database, so only those of a test are left out."""
    if not (isinstance(unit.node, Function) and unit.is_a_test):
        return unit.texts.header, unit.texts.body
    return unit.texts.header, ast.dump(_AssertionRemover().visit(copy.deepcopy(unit.node)))


class _AssertionRemover(ast.NodeTransformer):
    """Leaves of each assertion only the calls in it that may do work."""

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return _calls_in(node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(), name), arguments, keywords) if name.startswith("assert"):
                if not name.startswith(("assertRaises", "assertWarns", "assert_raises")):  # these call an argument
                    return [call for part in (*arguments, *keywords) for call in _calls_in(part)]
        return node


def _calls_in(node: ast.AST) -> list[ast.stmt]:
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or ("approx" if getattr(node.func, "attr", "") == "approx" else "")
        if name not in _ONLY_LOOK:
            return [ast.Expr(node)]
    inner = [call for child in ast.iter_child_nodes(node) for call in _calls_in(child)]
    # What surrounds a call in these decides whether it is made, or with which values.
    steers = isinstance(node, ast.BoolOp | ast.IfExp | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp)
    if isinstance(node, ast.expr) and (isinstance(node, ast.NamedExpr) or (steers and inner)):
        return [ast.Expr(node)]
    return inner
