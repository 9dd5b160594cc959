"""The stage that finds imports of a distribution which the patch no longer asks for, whatever is installed."""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.dependencies import sources_of
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.session.codes import NOT_PYTHON, syntax_of
from pytest_maremark.source.trees.environment import THE_SAME_ON_BOTH_SIDES, installed, modules_of, with_all_they_need


def find_dropped_imports(trees: Trees, patch: Side) -> None:
    """An import under a condition or a `try` may be optional. The tests judge those, without the distribution."""
    dependencies = trees.dependencies
    if not dependencies.dropped:
        return
    own = trees.patch.pins().packages
    imports = [
        (module, path, line)
        for path, source in sources_of(trees.patch, trees.layout)
        for module, line in _certain_imports(source)
        if module.partition(".")[0] not in sys.stdlib_module_names and not _lies_in(module, set(own))
    ]
    is_any_missing = any(not importlib.util.find_spec(top) for top in {one[0].partition(".")[0] for one in imports})
    is_spec, with_pytest = (
        trees.layout.is_spec,
        with_all_they_need(THE_SAME_ON_BOTH_SIDES),
    )
    for name, file in sorted(dependencies.dropped.items()):
        modules = _modules(trees, 0, name) if name in installed() or is_any_missing else set()
        uses = [one for one in imports if _lies_in(one[0], modules) and not (name in with_pytest and is_spec(one[1]))]
        if uses:  # another distribution may have taken over its modules, as psycopg2-binary does for psycopg2
            added = dependencies.pins[1].keys() - dependencies.pins[0].keys()
            replaced = {module for other in added for module in _modules(trees, 1, other)}
            for module, path, line in [one for one in uses if not _lies_in(one[0], replaced)][:1]:
                patch.emit(events.DroppedImport(package=name, file=file, module=module, where=f"{path}:{line}"))


def _modules(trees: Trees, side: int, name: str) -> set[str]:
    if name in installed():
        return modules_of(installed()[name]) or {name.replace("-", "_")}
    with contextlib.suppress(TreeFailed, KeyError):
        tree, pin = (trees.parent, trees.patch)[side], trees.dependencies.pins[side][name]
        return modules_of(trees.dependencies.installer.get(tree, name, pin))
    return {name.replace("-", "_")}


def _lies_in(module: str, packages: set[str]) -> bool:
    parts = module.split(".")
    return any(".".join(parts[:depth]) in packages for depth in range(1, len(parts) + 1))


def _certain_imports(source: bytes) -> Iterator[tuple[str, int]]:
    """With their lines. Each name of a `from` import counts as a module, which it may be."""
    pending: list[ast.AST] = []
    with contextlib.suppress(*NOT_PYTHON):
        pending.append(syntax_of(source))
    for node in pending:
        match node:
            case ast.Import(names):
                yield from ((alias.name, node.lineno) for alias in names)
            case ast.ImportFrom(str(module), names, 0):
                yield from ((f"{module}.{alias.name}", node.lineno) for alias in names)
            case ast.Try(handlers=handlers) if any(map(_may_catch_an_import, handlers)):
                pending += node.finalbody
            case ast.With(items) if any("Error" in ast.unparse(item) for item in items):
                pass
            case ast.stmt() | ast.Module() if not isinstance(node, ast.If | ast.Match):
                pending += ast.iter_child_nodes(node)


def _may_catch_an_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))
