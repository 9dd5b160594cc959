"""Says which edits of a module take effect as soon as the module is imported.

Most do, such as a changed constant, a new decorator or another default value. The exceptions are a change inside a
function's body, a new function that nothing can know of, and most edits of a test module.

An *edit* (`changes.py`) is a file, a dependency or a name in a module that differs between the trees. It holds the old
and the new *units* of that name: its functions, class headings, imports or other statements (`units.py`).
"""

import ast
import functools
import sys

from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout

from .changes import Edit, is_defined_alike
from .index import Index
from .units import Function, Unit, has_a_call

_NEVER_THE_PROJECT = {*sys.stdlib_module_names, "hypothesis", "numpy", "pytest", "conftest"}
"""An imported module of one of these names does not count as the project's, even if a file or folder is named so."""


class ImportEffects:
    """Judges the edits between one parent and one patch."""

    def __init__(
        self,
        parent: Checkout,
        patch: Checkout,
        layout: Layout,
        parent_index: Index,
        imported: tuple[list[str], list[str]],
    ) -> None:
        """`imported` names the modules that collection imported, in order, on the parent and on the patch."""
        self._parent = parent
        self._patch = patch
        self._layout = layout
        self._parent_index = parent_index
        self._imported_by_parent, self._imported_by_patch = imported

    def takes_effect_on_import(self, edit: Edit) -> bool:
        """Says whether the two trees may do something different once the edit's module has been imported."""
        if self._layout.is_test_module(edit.path):
            return not all(self._stays_in_its_test_module(unit) for unit in edit.units)
        if edit.is_file:
            return True
        return not (is_defined_alike(edit) or self._only_adds_a_function(edit))

    def _only_adds_a_function(self, edit: Edit) -> bool:
        """Says whether it defines a function whose name the parent does not know, and runs nothing as it does."""
        if edit.old or not all(_is_defined_quietly(unit) for unit in edit.new):
            return False
        function = edit.new[0]
        if "fixture" in function.texts.header:
            return False
        return not self._may_be_looked_up(function.binds[0])

    def _may_be_looked_up(self, name: str) -> bool:
        """Says whether Python, pytest or any module of the parent may ask for a function of this name."""
        if name.startswith(("__", "pytest_")):
            return True
        for path in self._parent.entries:
            # The search of the bytes is quick, and spares most modules the split into words.
            may_have_the_word = path.endswith(".py") and name.encode() in self._parent_index.source(path)
            if may_have_the_word and name in self._parent_index.words(path):
                return True
        return False

    def _stays_in_its_test_module(self, unit: Unit) -> bool:
        """Says whether the unit only gives a name its value. A check's spec hash says if the check uses that name."""
        node = unit.node
        if isinstance(node, ast.Import | ast.ImportFrom):
            return self._is_loaded_anyway(node) and self._imports_are_alike
        if unit.is_a_test:
            return True
        if isinstance(node, ast.ClassDef):
            return not (unit.has_own_decorator or node.bases)
        if isinstance(node, Function):
            return not unit.has_own_decorator
        return unit.only_binds and not has_a_call(node)

    def _is_loaded_anyway(self, statement: ast.Import | ast.ImportFrom) -> bool:
        """Says whether the import is relative, or is from the standard library or a package that the parent loads."""
        module = statement.names[0].name
        if isinstance(statement, ast.ImportFrom):
            if statement.level:
                return True
            module = statement.module or module
        package = module.partition(".")[0]
        return package in sys.stdlib_module_names or package in self._imported_by_parent

    @functools.cached_property
    def _imports_are_alike(self) -> bool:
        """Whether both trees import the same modules of the project, in the same order."""
        return self._project_modules(self._imported_by_parent) == self._project_modules(self._imported_by_patch)

    def _project_modules(self, imported: list[str]) -> list[str]:
        """Returns those of these dotted names that may be modules of the project, without its test modules."""
        modules = []
        for name in imported:
            package = name.partition(".")[0]
            file_name = f"{name.rpartition('.')[2]}.py"
            if package in self._project_names and not self._layout.is_test_module(file_name):
                modules.append(name)
        return modules

    @functools.cached_property
    def _project_names(self) -> set[str]:
        """The name of every module and of every folder above one, since any folder may be on `sys.path`."""
        names: set[str] = set()
        for path in self._parent.entries | self._patch.entries:
            if path.endswith(".py"):
                names.update(component.removesuffix(".py") for component in path.split("/"))
        return names - _NEVER_THE_PROJECT


def _is_defined_quietly(unit: Unit) -> bool:
    """Says whether the unit is a function whose definition calls nothing, and is shown to no other code."""
    if unit.kind != "function" or unit.has_own_decorator:
        return False
    if unit.owner and _may_read_its_members(unit.owner):
        return False
    return not any(has_a_call(node) for node in unit.header_nodes)


def _may_read_its_members(class_unit: Unit) -> bool:
    """Says whether a base, a metaclass or a decorator gets to see what the class defines, as `Protocol` does."""
    node = class_unit.node
    return isinstance(node, ast.ClassDef) and bool(node.bases or node.keywords or node.decorator_list)
