"""Works out which modules and packages are the project's own, and where they lie in a tree.

A repository may hold several projects, each in a folder with a `pyproject.toml`, `setup.py` or `setup.cfg`. A module
belongs to them if it lies where the usual layouts put one (a package beside that file, or anything in `src/`), or if a
project declares its name or is installed under it. A name is given up if two places claim it, or if it proves to be
that of another library. A *place* is the path of a module's file or of a package's folder, relative to the tree.

These modules are then *pinned* (`imports.py`), so that a process in the tree imports them from there. A folder is
*auxiliary* if it holds tests, examples or tools (`roles.py`).
"""

import contextlib
import filecmp
import json
import os
import posixpath
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.source.trees.bootstrap.sitecustomize import is_inside

from .roles import is_auxiliary

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("src", "lib", "python")

# This finds `name="shop"` in a `setup.py`, and `name = shop` in a `setup.cfg`.
_PROJECT_NAME = re.compile(r"""(?i)\bname *= *["']?([\w.-]+)(?:["']|$)""", re.MULTILINE)

# An installation may list modules that begin like this, which only serve to install or to test the project.
_HELPER_PREFIXES = ("__editable__", "_editable", "setup", "conftest")


class ProjectPackages(NamedTuple):
    """What `find_packages` has learned about a tree."""

    packages: dict[str, str]
    """Maps the name of each outermost module or package to its place."""
    roots: set[str]
    """The absolute paths of the folders from which those can be imported."""
    installed_names: set[str]
    """The top-level names that were installed from this repository."""
    distribution_names: set[str]
    """The names of the distributions that the tree builds."""


class _Declarations(NamedTuple):
    """What the projects of a tree say about themselves."""

    names: set[str]
    """The names of their distributions, spelled as modules are."""
    mapped_packages: dict[str, str]
    """The packages that setuptools maps to a folder of another name, each with its place."""


def find_packages(
    tree: Path, files: list[str], preferred: str, origin: Path, other_checkouts: list[str]
) -> ProjectPackages:
    """Finds the project's packages among the files of a tree.

    `preferred` is the folder whose package wins where two projects have one of the same name. `origin` is the checkout
    that the tree is a copy of, or else the tree itself.
    """
    project_folders = _project_folders(files)
    declared = _read_declarations(tree, project_folders)
    installed_names = _names_installed_from([str(tree), *other_checkouts], declared.names)
    known_names = installed_names | declared.names

    places_by_name = defaultdict(list)
    for name, place in _importable_modules(files, project_folders | {preferred}, known_names):
        if _can_be_pinned(name):
            places_by_name[name].append(place)

    packages = {}
    for name, places in places_by_name.items():
        preferred_places = [place for place in places if place.startswith(preferred)]
        place, *rivals = preferred_places or places
        if rivals:
            continue
        if name in known_names or not _is_another_library(name, [tree / place, origin / place]):
            packages[name] = place
    packages.update(declared.mapped_packages)

    roots = set()
    for name, place in packages.items():
        if name not in declared.mapped_packages:
            root = place.removesuffix(".py").removesuffix(name.replace(".", "/"))
            roots.add(str(tree / root))

    # A namespace is shared with other distributions, so only its pinned parts are the project's.
    namespaces = {name.partition(".")[0] for name in packages if "." in name}
    return ProjectPackages(packages, roots, installed_names - namespaces, declared.names)


def _project_folders(files: list[str]) -> set[str]:
    """Returns the folders that hold a project. The tree's root, which is the empty path, always counts."""
    folders = {""}
    for path in files:
        folder, name = posixpath.split(path)
        if name in _PROJECT_FILES and not is_auxiliary(folder):
            folders.add(folder)
    return folders


def _can_be_pinned(name: str) -> bool:
    """Returns whether a dotted name is a legal one for a module, and hides nothing of the standard library."""
    parts = name.split(".")
    return parts[0] not in sys.stdlib_module_names and all(part.isidentifier() for part in parts)


def _importable_modules(
    files: list[str], project_folders: set[str], known_names: set[str]
) -> Iterator[tuple[str, str]]:
    """Yields the name and the place of each outermost module or package that may be the project's.

    It either lies where the usual layouts put one, or has one of the names under which the project is known.
    """
    package_folders = {posixpath.dirname(path) for path in files if posixpath.basename(path) == "__init__.py"}
    package_folders.discard("")
    module_files = {path for path in files if path.endswith(".py")}

    source_folders: set[str] = set()
    for project_folder in project_folders:
        source_folders.update(posixpath.join(project_folder, name) for name in _SOURCE_FOLDERS)
    # Imports never start inside a package, even one that is called `src` or that holds a `setup.py`.
    source_folders -= package_folders
    roots = (project_folders - package_folders) | source_folders

    for place in sorted(package_folders | module_files):
        if _is_inside_a_package(place, package_folders):
            continue
        path = place.removesuffix(".py")
        parent, name = posixpath.split(path)
        roots_above = [root for root in roots if place.startswith(f"{root}/")]
        root = max(roots_above, key=len, default="")
        # The name has several parts if folders without an `__init__.py`, which are namespaces, lie in between.
        dotted_name = path.removeprefix(root).strip("/").replace("/", ".")

        is_package_at_the_root = parent == root and place in package_folders
        has_a_usual_layout = root in source_folders or is_package_at_the_root
        is_known = dotted_name.partition(".")[0] in known_names
        if is_known or (has_a_usual_layout and not is_auxiliary(place) and name != "conftest"):
            yield dotted_name, place
        elif name in known_names and not is_auxiliary(parent):
            yield name, place


def _is_inside_a_package(place: str, package_folders: set[str]) -> bool:
    parts = place.split("/")
    return any("/".join(parts[:depth]) in package_folders for depth in range(1, len(parts)))


def _is_another_library(name: str, copies: list[Path]) -> bool:
    """Returns whether an installed distribution of another name has a module of this name, unrelated to the project's.

    `copies` are the project's versions of the module. If one of their files is installed as it is, the two are related.
    """
    if "." in name:
        return False
    site_folders = [entry for entry in sys.path if entry.endswith("-packages")]
    spec = PathFinder.find_spec(name, site_folders)
    if not spec or not spec.origin or name not in metadata.packages_distributions():
        return False

    is_a_package = bool(spec.submodule_search_locations)
    installed_module = Path(spec.origin).parent if is_a_package else Path(spec.origin)
    for copy in copies:
        for file in (copy, *copy.rglob("*.py")):
            if _have_the_same_content(file, installed_module / file.relative_to(copy)):
                return False
    return True


def _have_the_same_content(file: Path, other_file: Path) -> bool:
    """Returns whether both are files with the same bytes. Empty files do not count, since any package may have one."""
    if not file.is_file() or not other_file.is_file():
        return False
    return file.stat().st_size > 0 and filecmp.cmp(file, other_file, shallow=False)


def _read_declarations(tree: Path, project_folders: set[str]) -> _Declarations:
    declared = _Declarations(names=set(), mapped_packages={})
    for project_folder in project_folders:
        for file in (tree / project_folder / "setup.py", tree / project_folder / "setup.cfg"):
            if file.is_file():
                match = _PROJECT_NAME.search(file.read_text("latin-1"))
                if match:
                    declared.names.add(_as_a_module_name(match[1]))
        # A missing or malformed file is no error here. What was read before the mistake still counts.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            _add_declarations_of_pyproject(declared, tree, project_folder)
    return declared


def _add_declarations_of_pyproject(declared: _Declarations, tree: Path, project_folder: str) -> None:
    with (tree / project_folder / "pyproject.toml").open("rb") as file:
        pyproject = tomllib.load(file)
    tools = pyproject.get("tool", {})

    name = pyproject.get("project", {}).get("name") or tools.get("poetry", {}).get("name")
    if name:
        declared.names.add(_as_a_module_name(name))

    folders_by_package = tools.get("setuptools", {}).get("package-dir", {})
    for package, folder in folders_by_package.items():
        if package and (tree / project_folder / folder / "__init__.py").is_file():
            declared.mapped_packages[package] = posixpath.normpath(posixpath.join(project_folder, folder))


def _as_a_module_name(distribution_name: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution_name).lower()


def _names_installed_from(checkouts: list[str], project_names: set[str]) -> set[str]:
    """Returns the top-level names of each distribution that was built from a checkout, or has a project's name."""
    distributions: list[metadata.Distribution] = []
    for name in project_names:
        distributions += metadata.distributions(name=name)
    distributions += _distributions_built_from(checkouts)

    names: set[str] = set()
    for distribution in distributions:
        names.update((distribution.read_text("top_level.txt") or "").split())
        for file in distribution.files or ():
            if file.suffix == ".py":
                names.add(file.parts[0].removesuffix(".py"))
    return {name for name in names if _may_be_a_project_module(name)}


def _may_be_a_project_module(name: str) -> bool:
    return name.isidentifier() and not name.startswith(_HELPER_PREFIXES) and not is_auxiliary(name)


def _distributions_built_from(checkouts: list[str]) -> list[metadata.Distribution]:
    """Returns the distributions whose `direct_url.json` says that they were installed from a folder of a checkout."""
    import urllib.parse
    import urllib.request  # It is slow to import, and a worker has no use for it.

    distributions = []
    for distribution in metadata.distributions():
        with contextlib.suppress(ValueError, KeyError):
            direct_url = json.loads(distribution.read_text("direct_url.json") or "")
            url = urllib.parse.urlparse(direct_url["url"])
            source = os.path.realpath(urllib.request.url2pathname(url.path))
            is_a_local_folder = url.scheme == "file" and os.path.isdir(source)
            if is_a_local_folder and any(is_inside(source, checkout) for checkout in checkouts):
                distributions.append(distribution)
    return distributions
