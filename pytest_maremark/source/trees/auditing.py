"""Checks, after the tests have run, that a process took its code from the tree that it is pinned to.

The audit goes through the loaded modules. One that should have come from the tree and came from elsewhere is *foreign*.
The exception is a build product that the tree lacks, for which another copy may stand in. That one is *borrowed*.

A process is *pinned* to a tree by a `TreeFinder` (`bootstrap/sitecustomize.py`), which makes it import the project from
there. A tree's *private packages* are its own versions of dependencies. A *stray* is a file of another checkout that
was run by its path, which no finder sees.
"""

import os
import sys
from collections.abc import Collection
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from pytest_maremark.record.events import Audit
from pytest_maremark.record.text import clip
from pytest_maremark.session.codes import file_of, loaded_modules, namespace_of
from pytest_maremark.source.trees.bootstrap.sitecustomize import TreeFinder, is_inside


def audit_imports(
    finder: TreeFinder, installed_names: Collection[str], site: Path, private_modules: Collection[str]
) -> Audit:
    """Audits the modules of this process against the tree of `finder`.

    `installed_names` are the top-level names that were installed from the repository. `private_modules` are those of
    the tree's private packages, which lie in `site`.
    """
    borrowed = _borrowed_modules()
    borrowed_native = sorted(name for name, file in borrowed.items() if _is_an_extension(file))
    checked = 0
    foreign = []

    for name, file in sorted(_files_outside_the_standard_library().items()):
        top_level_name = name.partition(".")[0]
        if top_level_name in private_modules:
            # A namespace is shared with other distributions, so only a module that the tree has a copy of counts.
            if _has_a_private_copy(name, site) and not is_inside(os.path.realpath(file), finder.tree):
                foreign.append(clip(f"{name} from {file}"))
            continue

        has_a_name_of_the_project = finder.package_of(name) or top_level_name in installed_names
        if not has_a_name_of_the_project and not finder.counterpart(file):
            continue
        checked += 1

        real_file = os.path.realpath(file)
        if _is_the_trees_own(real_file, finder) or _is_borrowed(name, borrowed) or _is_an_alias(name, real_file):
            continue
        if _is_an_extension(real_file):
            borrowed_native.append(name)
        else:
            foreign.append(clip(f"{name} from {real_file}"))

    foreign += [clip(file) for file in finder.strays]
    return Audit(checked=checked, foreign=foreign, borrowed_native=borrowed_native)


def _files_outside_the_standard_library() -> dict[str, str]:
    """Returns the files of the modules to audit, by name. In a fork, each module that is looked into copies a page."""
    files = {}
    for name, module in loaded_modules().items():
        top_level_name = name.partition(".")[0]
        if top_level_name in sys.stdlib_module_names or name in ("__main__", "sitecustomize"):
            continue
        file = file_of(module)
        if file is not None:
            files[name] = file
    return files


def _borrowed_modules() -> dict[str, str]:
    """Returns the loaded modules that the finders of this process borrowed, each with the file that stood in."""
    borrowed = {}
    for finder in sys.meta_path:
        if hasattr(type(finder), "maremark_finder"):
            for name, file in finder.borrowed.items():  # type: ignore[attr-defined]
                if name in sys.modules:
                    borrowed[name] = file
    return borrowed


def _is_an_extension(file: str) -> bool:
    return file.endswith(tuple(EXTENSION_SUFFIXES))


def _has_a_private_copy(name: str, site: Path) -> bool:
    path = site.joinpath(*name.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def _is_the_trees_own(real_file: str, finder: TreeFinder) -> bool:
    """Returns whether a file lies in the tree, and not in an environment or another checkout inside the tree."""
    if not is_inside(real_file, finder.tree):
        return False
    path_in_tree = real_file[len(finder.tree) :]
    return "site-packages" not in path_in_tree and not finder.counterpart(real_file)


def _is_borrowed(name: str, borrowed: Collection[str]) -> bool:
    """Returns whether a module is a borrowed one, or is part of a borrowed package."""
    return any(name == package or name.startswith(f"{package}.") for package in borrowed)


def _is_an_alias(name: str, file: str) -> bool:
    """Returns whether a module is another library's, listed under the project's name as `requests.packages.urllib3` is.

    This plugin's own modules count too. Where the plugin is the project, they were loaded before any pins applied.
    """
    top_level_name = name.partition(".")[0]
    real_name = str(namespace_of(sys.modules.get(name)).get("__name__", name))
    if real_name.partition(".")[0] != top_level_name:
        return True
    return top_level_name == "pytest_maremark" and "pytest_maremark" in file
