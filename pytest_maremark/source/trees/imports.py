"""Which modules are the project's, pinning them to one tree, and the audit that it held.

With the project installed, pytest in the parent's worktree would import the patch's code, and the
gate would compare the patch with itself.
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
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from typing import Any

import msgspec

from pytest_maremark.record.events import Audit
from pytest_maremark.record.text import clip
from pytest_maremark.session.codes import module_files, namespace_of
from pytest_maremark.source.trees.bootstrap.sitecustomize import TreeFinder, is_inside

from . import git, interpreters
from .roles import is_auxiliary

SITE = ".maremark/site-packages"
"""In a tree, its own versions of dependencies."""
HIDDEN = ".hidden"
"""There, the ending of a file that stands for an installed module which the tree must do without."""
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NAME_IN_A_SCRIPT = re.compile(r"""(?i)\bname *= *["']?([\w.-]+)(?:["']|$)""", re.MULTILINE)
_SOURCE_FOLDERS = ("src", "lib", "python")


class ImportPins(msgspec.Struct, kw_only=True):
    tree: str
    packages: dict[str, str]
    roots: list[str]
    others: list[str]
    installed: list[str]
    """Top-level names that were installed from this repository."""
    projects: list[str] = []
    """The names of the distributions that the tree builds."""
    import_log: str = ""
    """A file to which every process adds the top-level names that it imports."""
    pythons: list[str] = []
    """In a copy: the folder of the user's interpreter, and that of the one which child processes get in its place."""

    @property
    def hidden(self) -> list[str]:
        return sorted(path.stem for path in Path(self.tree, SITE).glob(f"*{HIDDEN}"))

    @property
    def laid(self) -> set[str]:
        """The top-level modules of the tree's own dependencies."""
        names = (path.name.partition(".")[0] for path in Path(self.tree, SITE).glob("*") if path.suffix != ".libs")
        return {name for name in names if name.isidentifier() and name != "__pycache__"}

    def _finder_arguments(self) -> dict[str, Any]:
        site = [os.path.join(self.tree, SITE)] if self.laid else []
        places = {"tree": self.tree, "packages": self.packages, "roots": [*self.roots, *site], "others": self.others}
        return places | {"import_log": self.import_log, "hidden": self.hidden, "pythons": self.pythons}

    def with_own_interpreter(self) -> "ImportPins":
        if os.name != "posix":
            return self
        pythons = [os.path.dirname(sys.executable), str(interpreters.folder_for(Path(self.tree)) / "bin")]
        pins = msgspec.structs.replace(self, pythons=pythons)
        interpreters.write_interpreter(Path(self.tree), json.dumps(pins._finder_arguments()))
        return pins

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The variables that pin every Python subprocess too."""
        inherited = [os.path.abspath(entry) for entry in base.get("PYTHONPATH", "").split(os.pathsep) if entry]
        return TreeFinder(**self._finder_arguments()).variables(os.pathsep.join(inherited))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        variables = self.environment(os.environ)
        before = {name: os.environ.get(name) for name in variables}
        finders, path = list(sys.meta_path), list(sys.path)
        finder = TreeFinder(**self._finder_arguments())
        for earlier in finders:
            finder.borrowed.update(getattr(earlier, "borrowed", {}) if hasattr(earlier, "maremark_finder") else {})
        finder.install()
        os.environ.update(variables)
        try:
            yield
        finally:
            sys.meta_path[:] = [one for one in finders if one in sys.meta_path or hasattr(one, "maremark_finder")]
            sys.path[:] = path
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})

    def audit(self) -> Audit:
        finder = TreeFinder(**self._finder_arguments())
        borrowed = {
            name: file
            for one in sys.meta_path
            if hasattr(type(one), "maremark_finder")
            for name, file in one.borrowed.items()  # type: ignore[attr-defined]
            if name in sys.modules
        }
        native = sorted(name for name, file in borrowed.items() if file.endswith(tuple(EXTENSION_SUFFIXES)))
        checked, foreign, laid = 0, [], self.laid - startup_helpers([str(Path(self.tree, SITE))])
        for name, file in sorted(module_files().items()):
            standard = name.partition(".")[0] in sys.stdlib_module_names
            if standard or name in ("__main__", "sitecustomize"):
                continue
            if name.partition(".")[0] in laid:  # a namespace is shared with other distributions
                own = Path(self.tree, SITE, *name.split("."))
                if (own.is_dir() or own.with_suffix(".py").is_file()) and not is_inside(
                    os.path.realpath(file), self.tree
                ):
                    foreign.append(clip(f"{name} from {file}"))
                continue
            ours = finder.package_of(name) or name.partition(".")[0] in self.installed
            if not ours and not finder.counterpart(file):
                continue
            checked += 1
            file = os.path.realpath(file)
            at_home = is_inside(file, self.tree) and "site-packages" not in file[len(self.tree) :]
            if at_home and not finder.counterpart(file):
                continue
            if any(name == one or name.startswith(f"{one}.") for one in borrowed) or _is_alias(name, file):
                continue
            if file.endswith(tuple(EXTENSION_SUFFIXES)):
                native.append(name)
            else:
                foreign.append(clip(f"{name} from {file}"))
        foreign += [clip(file) for file in finder.strays]
        return Audit(checked=checked, foreign=foreign, borrowed_native=native)


def startup_helpers(folders: Iterable[str]) -> set[str]:
    """Private modules, such as setuptools's `_distutils_hack`, that a `.pth` file has every process import."""
    files = (file for folder in folders for file in Path(folder).glob("*.pth"))
    return {name for file in files for name in re.findall(r"\b_\w+", file.read_text("latin-1"))}


def _is_alias(name: str, file: str) -> bool:
    """Such as `requests.packages.urllib3`: another library, listed under the project's name."""
    top = name.partition(".")[0]
    own_name = str(namespace_of(sys.modules.get(name)).get("__name__", name))
    return own_name.partition(".")[0] != top or (top == "pytest_maremark" and "pytest_maremark" in file)


def pins_for(tree: Path, files: list[str], preferred: str = "", origin: Path | None = None) -> ImportPins:
    """`preferred` is the folder whose package wins where two projects of the tree have one of a name.

    `origin` is the checkout that the tree is a copy of.
    """
    origin = origin or (tree if git.top_level(tree) == tree else None)
    others = [str(path) for path in (git.checkouts(origin) if origin else ()) if path != tree]
    projects = {""} | {
        posixpath.dirname(path)
        for path in files
        if posixpath.basename(path) in _PROJECT_FILES and not is_auxiliary(posixpath.dirname(path))
    }
    declared, mapped = _declared(tree, projects)
    installed = _installed_from([str(tree), *others], declared)
    candidates = defaultdict(list)
    for name, place in _importable(files, projects | {preferred}, installed | declared):
        if name.partition(".")[0] not in sys.stdlib_module_names and all(map(str.isidentifier, name.split("."))):
            candidates[name].append(place)
    packages = {}
    for name, places in candidates.items():
        places = [place for place in places if place.startswith(preferred)] or places
        copies = [top / places[0] for top in (tree, origin or tree)]
        if len(places) == 1 and (name in installed | declared or not _is_another_library(name, copies)):
            packages[name] = places[0]
    packages.update(mapped)
    roots = {
        str(tree / place.removesuffix(".py").removesuffix(name.replace(".", "/")))
        for name, place in packages.items()
        if name not in mapped
    }
    # A namespace is shared with other distributions; only its pinned parts are ours.
    namespaces = {name.partition(".")[0] for name in packages if "." in name}
    return ImportPins(
        tree=str(tree),
        packages=packages,
        roots=sorted(roots),
        others=others,
        installed=sorted(installed - namespaces),
        projects=sorted(declared),
    )


def _is_another_library(name: str, own: list[Path]) -> bool:
    """Whether a distribution of another name has a module of this one, with no file that the tree has too."""
    sites = [entry for entry in sys.path if entry.endswith("-packages")]
    spec = None if "." in name else PathFinder.find_spec(name, sites)
    if not (spec and spec.origin and name in metadata.packages_distributions()):
        return False
    there = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    pairs = ((file, there / file.relative_to(place)) for place in own for file in (place, *place.rglob("*.py")))
    return not any(
        one.is_file() and other.is_file() and one.stat().st_size and filecmp.cmp(one, other, shallow=False)
        for one, other in pairs
    )


def _importable(files: list[str], projects: set[str], known: set[str]) -> Iterator[tuple[str, str]]:
    """Module names with their places: by the usual layouts, or because the project is installed under that name."""
    folders = {posixpath.dirname(path) for path in files if posixpath.basename(path) == "__init__.py"} - {""}
    sources = {posixpath.join(project, name) for project in projects for name in _SOURCE_FOLDERS} - folders
    roots = (projects - folders) | sources
    for place in sorted(folders | {path for path in files if path.endswith(".py")}):
        parent, name = posixpath.split(place.removesuffix(".py"))
        if any("/".join(place.split("/")[:depth]) in folders for depth in range(1, place.count("/") + 1)):
            continue
        root = max((one for one in roots if not one or place.startswith(f"{one}/")), key=len, default="")
        dotted = place.removesuffix(".py").removeprefix(root).strip("/").replace("/", ".")
        usual = root in sources or (parent == root and place in folders)
        if dotted.partition(".")[0] in known or (usual and not is_auxiliary(place) and name != "conftest"):
            yield dotted, place
        elif name in known and not is_auxiliary(parent):
            yield name, place


def _declared(tree: Path, projects: set[str]) -> tuple[set[str], dict[str, str]]:
    """The projects' names, and the packages that setuptools maps to a folder of another name."""
    names, mapped = set[str](), {}
    for project in projects:
        for script in filter(Path.is_file, (tree / project / "setup.py", tree / project / "setup.cfg")):
            names.update(map(_normal, _NAME_IN_A_SCRIPT.findall(script.read_text("latin-1"))[:1]))
        with (
            contextlib.suppress(OSError, ValueError, AttributeError),
            (tree / project / "pyproject.toml").open("rb") as file,
        ):
            table = tomllib.load(file)
            tools = table.get("tool", {})
            if name := table.get("project", {}).get("name") or tools.get("poetry", {}).get("name"):
                names.add(_normal(name))
            for package, folder in tools.get("setuptools", {}).get("package-dir", {}).items():
                if package and (tree / project / folder / "__init__.py").is_file():
                    mapped[package] = posixpath.normpath(posixpath.join(project, folder))
    return names, mapped


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _installed_from(checkouts: list[str], project_names: set[str]) -> set[str]:
    """The top-level names of distributions that were built from this repository, or bear its name."""
    import urllib.parse
    import urllib.request  # slow, and a worker has no use for it

    found = [one for name in project_names for one in metadata.distributions(name=name)]
    for distribution in metadata.distributions():
        with contextlib.suppress(ValueError, KeyError):
            url = urllib.parse.urlparse(json.loads(distribution.read_text("direct_url.json") or "")["url"])
            source = os.path.realpath(urllib.request.url2pathname(url.path))
            if url.scheme == "file" and os.path.isdir(source) and any(is_inside(source, one) for one in checkouts):
                found.append(distribution)
    names: set[str] = set()
    for distribution in found:
        names.update((distribution.read_text("top_level.txt") or "").split())
        names.update(file.parts[0].removesuffix(".py") for file in distribution.files or () if file.suffix == ".py")
    helpers = ("__editable__", "_editable", "setup", "conftest")
    return {name for name in names if name.isidentifier() and not name.startswith(helpers) and not is_auxiliary(name)}
