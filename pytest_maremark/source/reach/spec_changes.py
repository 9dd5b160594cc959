"""Says which tests are the same in two versions of a spec, with all that they use, apart from what they assert.

Such a test is *in step* with the code of either version, so its costs can be compared. It may also run there
*unconfined*, without the guard that keeps a run from writing or connecting outside its own folders (`effects/`).

The search starts from the units that differ, and spreads to each unit of the spec that names one of them, until it
finds no more. Names are matched by their spelling alone, so a doubt counts as a difference.

A *unit* (`units.py`) is a function, a class's heading, one imported name, or another statement of a module or a class.
"""

import ast
import posixpath
from collections.abc import Collection, Mapping

from pytest_maremark.source.spec.layout import Layout

from .assertions import code_without_assertions
from .changes import Edit, edits_of_module
from .index import Index
from .units import Unit, has_a_call, units_of

_RUNS_UNASKED = ("pytest_", "pytestmark", "setup", "teardown", "load_tests", "collect_ignore")
"""pytest or unittest looks for the names that begin so."""


class SpecChanges:
    """The tests, and the groups of tests, that differ between two versions of a spec."""

    def __init__(self, versions: Mapping[str, tuple[bytes, bytes]], index: Index, layout: Layout, project: str) -> None:
        """`versions` has both texts of each file that differs, and `index` reads a tree that has either version.

        `project` is the folder of the tree from which the ids of tests start.
        """
        self._layout = layout
        self._project = project
        self._may_affect_any_test = False
        """Whether a data file differs, or something that runs as the spec is imported."""
        self._differing_folders: set[str] = set()
        """Every test whose path begins with one of these differs, as under a changed autouse fixture."""
        self._differing_modules: set[str] = set()
        """Every test of these modules differs."""
        self._differing_tests: set[tuple[str, str]] = set()
        """The file and the name of each top-level test function that differs."""
        self._differing_names: set[str] = set()
        """The names of the helpers, fixtures, classes and methods that differ, in whichever module."""

        differing_units = []
        for path, (old_source, new_source) in versions.items():
            differing_units.extend(self._compare_file(path, old_source, new_source))
        self._spread_from(differing_units, index)

    def is_alike(self, test: str) -> bool:
        """Says whether the costs of the test with this id can be compared, if each tree runs its own version of it."""
        id_without_parameters = test.partition("[")[0]
        module, *names = id_without_parameters.split("::")
        path = posixpath.normpath(posixpath.join(self._project, module))
        if path in self._differing_modules:
            return False
        if any(path.startswith(folder) for folder in self._differing_folders):
            return False
        return not any(name in self._differing_names or (path, name) in self._differing_tests for name in names)

    def are_in_step(self, tests: Collection[str] | None) -> bool:
        """Says whether either version of these tests is as safe as the other on one tree's code. None means all."""
        if self._may_affect_any_test or self._differing_folders:
            return False
        if tests is None:
            return not (self._differing_modules or self._differing_tests or self._differing_names)
        return all(self.is_alike(test) for test in tests)

    def _compare_file(self, path: str, old_source: bytes, new_source: bytes) -> list[Unit]:
        """Returns the units of both versions that differ in more than assertions. It notes if any test may differ."""
        old_units = new_units = None
        if path.endswith(".py"):
            old_units = units_of(path, old_source)
            new_units = units_of(path, new_source)
        if old_units is None or new_units is None:
            self._may_affect_any_test = True
            return []

        differing_units = []
        for edit in edits_of_module(old_units, new_units):
            if _changes_more_than_assertions(edit):
                differing_units.extend(edit.units)
        if any(self._acts_on_import(unit) for unit in differing_units):
            self._may_affect_any_test = True
        return differing_units

    def _acts_on_import(self, unit: Unit) -> bool:
        """Says whether importing the unit's module may do more with the unit than bind its names."""
        if unit.kind == "import":
            return self._may_load_fixtures(unit)
        return _is_statement_with_effects(unit)

    def _may_load_fixtures(self, import_unit: Unit) -> bool:
        """Says whether an import may bring in a fixture or a plugin.

        Only a test module's import of a named thing from outside the spec is taken not to.
        """
        if not self._layout.is_test_module(import_unit.path):
            return True
        is_relative = isinstance(import_unit.node, ast.ImportFrom) and import_unit.node.level > 0
        if is_relative or "*" in import_unit.binds:
            return True
        names_in_the_spec = {"conftest"}
        for folder in self._layout.spec_folders:
            names_in_the_spec.update(folder.split("/"))
        return not names_in_the_spec.isdisjoint(import_unit.words)

    def _spread_from(self, units: list[Unit], index: Index) -> None:
        """Marks these units as differing, then those that name one of them, and so on."""
        marked_ids: set[str] = set()
        while units:
            known_names = set(self._differing_names)
            for unit in units:
                marked_ids.add(unit.id)
                self._mark(unit)
            new_names = self._differing_names - known_names
            if not new_names:
                return

            modules = [path for path in self._layout.spec_files if path.endswith(".py")]
            units = []
            for unit in index.units_of_modules_with(new_names, modules):
                if unit.id not in marked_ids and not new_names.isdisjoint(_names_used_by(unit)):
                    units.append(unit)
            if any(_is_statement_with_effects(unit) for unit in units):
                self._may_affect_any_test = True

    def _mark(self, unit: Unit) -> None:
        """Notes which names, tests, modules or folders differ because this unit does."""
        if unit.kind == "function" and unit.is_a_test:
            if unit.owner:  # A class in any module may inherit the method.
                self._differing_names.update(unit.binds)
            else:
                self._differing_tests.add((unit.path, unit.name))
            return
        self._differing_names.update(unit.binds)
        self._differing_names.update(_registered_names_of(unit))
        if unit.owner:
            self._differing_names.update(unit.owner.binds)
        elif _runs_unasked(unit):
            self._mark_tests_that_load(unit.path)

    def _mark_tests_that_load(self, module: str) -> None:
        if self._layout.is_test_module(module):
            self._differing_modules.add(module)
        elif posixpath.basename(module) == "conftest.py":
            self._differing_folders.add(module.removesuffix("conftest.py"))
        else:  # Any test may load a helper or a plugin, and every path begins with the empty string.
            self._differing_folders.add("")


def _changes_more_than_assertions(edit: Edit) -> bool:
    if not edit.changes_code:
        return False
    old_code = [code_without_assertions(unit) for unit in edit.old]
    new_code = [code_without_assertions(unit) for unit in edit.new]
    return old_code != new_code


def _is_statement_with_effects(unit: Unit) -> bool:
    return unit.kind == "statement" and (has_a_call(unit.node) or not unit.only_binds)


def _runs_unasked(unit: Unit) -> bool:
    """Says whether a top-level unit may affect tests that do not name it, as a hook or an autouse fixture does."""
    is_looked_for = unit.kind != "import" and any(name.lower().startswith(_RUNS_UNASKED) for name in unit.binds)
    return is_looked_for or "autouse" in unit.texts.header or not unit.only_binds


def _registered_names_of(unit: Unit) -> list[str]:
    """Returns the other names under which a function may be a fixture, as with `@pytest.fixture(name="db")`."""
    if unit.kind != "function":
        return []
    names = []
    for header_node in unit.header_nodes:
        for node in ast.walk(header_node):
            if isinstance(node, ast.keyword) and node.arg == "name" and isinstance(node.value, ast.Constant):
                names.append(str(node.value.value))
    return names


def _names_used_by(unit: Unit) -> set[str]:
    """Returns the unit's words and the names of its parameters, since those ask for fixtures."""
    parameters = {node.arg for node in ast.walk(unit.node) if isinstance(node, ast.arg)}
    return unit.words | parameters
