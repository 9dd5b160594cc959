"""The stage that finds imports of a distribution which the patch no longer asks for.

The tests would not show such a mistake on a line that they never run, so the patch's sources are read. An import under
a condition or a `try` may be optional, and is left to the tests, which run without the distribution.

A *pin* is what a tree's requirements or lock ask of one distribution (`source/trees/dependencies.py`).
"""

import ast
import contextlib
import importlib.util
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.dependencies import sources_of
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.session.codes import NOT_PYTHON, syntax_of
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.environment import THE_SAME_ON_BOTH_SIDES, installed, modules_of, with_all_they_need
from pytest_maremark.source.trees.locks.pins import Pin


class _Import(NamedTuple):
    module: str
    path: str
    line: int


def find_dropped_imports(trees: Trees, patch: Side) -> None:
    """Records, for each distribution that the patch drops, the first place that still imports it."""
    dependencies = trees.dependencies
    if not dependencies.dropped:
        return
    imports = _third_party_imports(trees)
    top_level_modules = {_top_level(statement.module) for statement in imports}
    is_any_missing = any(not importlib.util.find_spec(module) for module in top_level_modules)
    comes_with_pytest = with_all_they_need(THE_SAME_ON_BOTH_SIDES)
    parent_pins, _ = dependencies.pins

    for distribution, file in sorted(dependencies.dropped.items()):
        # If every import can be resolved without it, it is not worth fetching to learn its modules.
        if distribution not in installed() and not is_any_missing:
            continue
        modules = _modules_in(distribution, trees, trees.parent, parent_pins)
        uses = [use for use in imports if _lies_in(use.module, modules)]
        if distribution in comes_with_pytest:
            uses = [use for use in uses if not trees.layout.is_spec(use.path)]
        if not uses:
            continue

        # Another distribution may have taken over its modules, as psycopg2-binary does for psycopg2.
        taken_over = _modules_of_added_distributions(trees)
        for use in uses:
            if not _lies_in(use.module, taken_over):
                where = f"{use.path}:{use.line}"
                patch.emit(events.DroppedImport(package=distribution, file=file, module=use.module, where=where))
                break


def _third_party_imports(trees: Trees) -> list[_Import]:
    """Returns the patch's unconditional imports, without those of the standard library and of the project itself."""
    project_packages = set(trees.patch.import_pins().packages)
    imports = []
    for path, source in sources_of(trees.patch, trees.layout):
        for statement in _unconditional_imports(path, source):
            is_standard = _top_level(statement.module) in sys.stdlib_module_names
            if not is_standard and not _lies_in(statement.module, project_packages):
                imports.append(statement)
    return imports


def _modules_of_added_distributions(trees: Trees) -> set[str]:
    parent_pins, patch_pins = trees.dependencies.pins
    modules: set[str] = set()
    for distribution in patch_pins.keys() - parent_pins.keys():
        modules |= _modules_in(distribution, trees, trees.patch, patch_pins)
    return modules


def _modules_in(distribution: str, trees: Trees, tree: Checkout, dependency_pins: Mapping[str, Pin]) -> set[str]:
    """Returns the outermost modules of a distribution.

    One that is not installed is fetched as this tree pins it. If that fails, its name is the best guess.
    """
    guess = {distribution.replace("-", "_")}
    if distribution in installed():
        return modules_of(installed()[distribution]) or guess
    with contextlib.suppress(TreeFailed, KeyError):
        pin = dependency_pins[distribution]
        return modules_of(trees.dependencies.installer.get(tree, distribution, pin))
    return guess


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _lies_in(module: str, packages: set[str]) -> bool:
    """Says whether the module is one of these packages, or lies anywhere below one."""
    parts = module.split(".")
    return any(".".join(parts[:depth]) in packages for depth in range(1, len(parts) + 1))


def _unconditional_imports(path: str, source: bytes) -> Iterator[_Import]:
    """Yields the absolute imports that no condition or handler makes optional, the outermost first.

    Each name of a `from` import counts as a module, which it may be.
    """
    pending: deque[ast.AST] = deque()
    with contextlib.suppress(*NOT_PYTHON):
        pending.append(syntax_of(source))
    while pending:
        node = pending.popleft()
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    yield _Import(alias.name, path, node.lineno)
            case ast.ImportFrom(module=str(module), names=aliases, level=0):
                for alias in aliases:
                    yield _Import(f"{module}.{alias.name}", path, node.lineno)
            case ast.Try(handlers=handlers) if any(_may_catch_a_failed_import(handler) for handler in handlers):
                pending.extend(node.finalbody)
            case ast.With(items=managers) if any("Error" in ast.unparse(manager) for manager in managers):
                pass  # This may be `suppress(ImportError)`.
            case ast.If() | ast.Match():
                pass
            case ast.stmt() | ast.Module():
                pending.extend(ast.iter_child_nodes(node))


def _may_catch_a_failed_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))
