"""Deciding which changed dependency pins matter. Such a change is called a *bump*.

Both trees start with the installed version of every distribution. Installing takes time, so a bump waits until a
check is seen to import its distribution, or the source imports one that is not installed at all. `installing.py` then
gives each tree its own version.
"""

import importlib.util
import re
import sys
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Bump
from pytest_maremark.source.trees.environment import installed, needs_of, with_all_they_need

from .installing import install_dependencies as install_dependencies
from .installing import waiting_bumps
from .source_imports import distributions_of, imports_of, top_level_names, words_of
from .source_imports import sources_of as sources_of
from .trees import Trees

_EXTRA_FOR_DEVELOPERS = re.compile(r'extra == "(dev|doc|test|lint|check|cov|typ|bench)')
"""Matches the marker of a requirement that only a distribution's own developers need."""


def missing_dependencies(trees: Trees) -> Iterator[Bump]:
    """Yields the waiting bumps that are not installed at all, and that a tree's source imports or the user names."""
    absent_bumps = [bump for bump in waiting_bumps(trees) if bump.name not in installed()]
    if not absent_bumps:
        return
    missing_on_parent = _missing_imports(trees.parent, trees.layout)
    missing_on_patch = _missing_imports(trees.patch, trees.layout)
    for bump in absent_bumps:
        is_imported_by_name = any(_resembles(module, bump.name) for module in missing_on_parent | missing_on_patch)
        # A module's name need not be its distribution's, as with PIL. So a pin that only one side has also counts if
        # some missing module is imported only on that side.
        parents_pin, patchs_pin = bump.pins
        goes_with_an_import = parents_pin and not patchs_pin and missing_on_parent - missing_on_patch
        comes_with_an_import = patchs_pin and not parents_pin and missing_on_patch - missing_on_parent
        is_named_by_the_user = bump.name in trees.dependencies.given
        if is_imported_by_name or goes_with_an_import or comes_with_an_import or is_named_by_the_user:
            yield bump


def _missing_imports(tree: Checkout, layout: Layout) -> set[str]:
    """Returns the top-level modules that the tree's source imports and that this Python cannot find."""
    return {module for module in imports_of(tree, layout) if not _can_be_imported(module)}


def _can_be_imported(module: str) -> bool:
    return module in sys.stdlib_module_names or module in sys.modules or importlib.util.find_spec(module) is not None


def _resembles(module: str, distribution: str) -> bool:
    """Says whether the module's name is a part of the distribution's, as `yaml` is of `pyyaml`."""
    return module.lower().replace("_", "") in distribution.replace("-", "")


def imported_dependencies(trees: Trees, seen: set[str]) -> list[Bump]:
    """Returns the waiting bumps that have been imported so far.

    Such an import got the installed version, or failed, which voids all that has run in the copies. `seen` are the
    modules that sessions and workers have imported, or tried to.
    """
    waiting = waiting_bumps(trees)
    if not waiting:
        return []
    logged = trees.import_log.read_text(encoding="utf-8").split() if trees.import_log.exists() else []
    modules = top_level_names([*logged, *seen])
    imported = distributions_of(modules)
    needed_by_us = with_all_they_need(["pytest-maremark"])
    if any(bump.name in imported & needed_by_us for bump in waiting):
        # pytest and we import these whatever the checks do, so they count only if the project may use them too.
        imported &= _may_be_used_by_the_project(trees, imported - needed_by_us)

    # A distribution that is not installed is known only by the name that was asked for, or by who would use it.
    asked_for: set[str] = {canonicalize_name(module) for module in modules}
    pinned_on_one_side = {bump.name for bump in waiting if not all(bump.pins)}
    asked_for |= _optional_requirements_of(imported - needed_by_us) & pinned_on_one_side

    bumps = []
    for bump in waiting:
        in_use = imported if bump.name in installed() else asked_for
        if bump.name in in_use:
            bumps.append(bump)
    return bumps


def _may_be_used_by_the_project(trees: Trees, surely_used: set[str]) -> set[str]:
    """Returns these distributions, those whose modules either tree's source names, and all that they may need."""
    words = words_of(trees.parent, trees.layout) | words_of(trees.patch, trees.layout)
    return with_all_they_need(distributions_of(words) | surely_used, with_extras=True)


def _optional_requirements_of(distributions: set[str]) -> set[str]:
    """Returns all that these distributions list as requirements, with their extras other than those for developers.

    A distribution uses an optional one once it is there, under a module name that only that one's files would tell.
    """
    names: set[str] = set()
    for distribution in distributions:
        for requirement in needs_of(installed()[distribution], None):
            if not _EXTRA_FOR_DEVELOPERS.search(str(requirement.marker)):
                names.add(canonicalize_name(requirement.name))
    return names
