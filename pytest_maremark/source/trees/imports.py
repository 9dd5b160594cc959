"""Pins the project's modules to one tree.

With the project installed, pytest in the parent's tree would import the patch's code, and the gate would compare the
patch with itself. `pins_for` works out where a tree keeps the project's modules. The resulting `ImportPins` travel to
each process that runs in that tree, where they set up the `TreeFinder` of `bootstrap/sitecustomize.py`. Afterwards
`ImportPins.audit` checks that they held.
"""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from pytest_maremark.record.events import Audit
from pytest_maremark.source.trees.bootstrap.sitecustomize import TreeFinder

from . import git, interpreters
from .auditing import audit_imports
from .project_packages import find_packages

SITE = ".maremark/site-packages"
"""The folder in a tree that holds its private packages: its own versions of dependencies."""

HIDDEN = ".hidden"
"""The suffix of an empty file in `SITE` that is named after an installed module which the tree must do without."""


class ImportPins(msgspec.Struct, kw_only=True):
    """All that a process must know to import the project from one tree."""

    tree: str
    """The tree's root folder."""
    packages: dict[str, str]
    """Maps each of the project's outermost modules and packages to its path in the tree."""
    roots: list[str]
    """The folders that hold those packages, and so belong on `sys.path`."""
    others: list[str]
    """The repository's other checkouts, from which no code may be imported."""
    installed: list[str]
    """The top-level names that were installed from this repository."""
    projects: list[str] = []
    """The names of the distributions that the tree builds."""
    import_log: str = ""
    """A file to which every process adds the top-level names that it imports."""
    pythons: list[str] = []
    """The folder of the user's interpreter, and that of the one which child processes get in its place.

    It is empty unless the tree is a copy with an interpreter of its own.
    """

    @property
    def hidden(self) -> list[str]:
        """The installed modules that the tree must do without."""
        return sorted(marker.stem for marker in Path(self.tree, SITE).glob(f"*{HIDDEN}"))

    @property
    def private_module_names(self) -> set[str]:
        """The top-level modules of the tree's private packages, and of the modules that it hides."""
        modules = set()
        for path in Path(self.tree, SITE).glob("*"):
            if path.suffix == ".libs":  # A folder such as `numpy.libs` holds a wheel's shared libraries.
                continue
            name = path.name.partition(".")[0]
            if name.isidentifier() and name != "__pycache__":
                modules.add(name)
        return modules

    def _finder_arguments(self) -> dict[str, Any]:
        """Returns the arguments of a `TreeFinder`, for the private packages that the tree has at this moment."""
        roots = list(self.roots)
        if self.private_module_names:
            roots.append(os.path.join(self.tree, SITE))
        return {
            "tree": self.tree,
            "packages": self.packages,
            "roots": roots,
            "others": self.others,
            "import_log": self.import_log,
            "hidden": self.hidden,
            "pythons": self.pythons,
        }

    def with_own_interpreter(self) -> "ImportPins":
        """Writes the tree's own Python, and returns pins that give it to child processes."""
        users_folder = os.path.dirname(sys.executable)
        trees_folder = str(interpreters.programs_of(Path(self.tree)))
        pins = msgspec.structs.replace(self, pythons=[users_folder, trees_folder])
        interpreters.write_interpreter(Path(self.tree), json.dumps(pins._finder_arguments()))
        return pins

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables to add to the environment `base`, so that every Python subprocess is pinned too."""
        inherited_entries = base.get("PYTHONPATH", "").split(os.pathsep)
        absolute_entries = [os.path.abspath(entry) for entry in inherited_entries if entry]
        finder = TreeFinder(**self._finder_arguments())
        return finder.variables(os.pathsep.join(absolute_entries))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Pins the imports of this process and of its children, until the block ends."""
        variables = self.environment(os.environ)
        earlier_variables = {name: os.environ.get(name) for name in variables}
        earlier_finders = list(sys.meta_path)
        earlier_path = list(sys.path)

        # The new finder replaces any earlier one of ours, so it takes over the account of what that one borrowed.
        finder = TreeFinder(**self._finder_arguments())
        for earlier_finder in earlier_finders:
            if _is_a_tree_finder(earlier_finder):
                finder.borrowed.update(getattr(earlier_finder, "borrowed", {}))
        finder.install()
        os.environ.update(variables)
        try:
            yield
        finally:
            # Our earlier finder comes back. One that somebody else has removed in the meantime stays away.
            sys.meta_path[:] = [hook for hook in earlier_finders if hook in sys.meta_path or _is_a_tree_finder(hook)]
            sys.path[:] = earlier_path
            for name, value in earlier_variables.items():
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value

    def audit(self) -> Audit:
        """Checks that this process took the project's modules, and the private packages, from the tree."""
        finder = TreeFinder(**self._finder_arguments())
        site = Path(self.tree, SITE)
        private_modules = self.private_module_names - startup_helpers([str(site)])
        return audit_imports(finder, self.installed, site, private_modules)


def _is_a_tree_finder(finder: object) -> bool:
    # `isinstance` would miss a finder that was installed at start-up, when its module had the name `sitecustomize`.
    return hasattr(finder, "maremark_finder")


def startup_helpers(folders: Iterable[str]) -> set[str]:
    """Returns the private modules that the `.pth` files in these folders have every process import.

    One example is setuptools's `_distutils_hack`.
    """
    modules = set()
    for folder in folders:
        for file in Path(folder).glob("*.pth"):
            modules.update(re.findall(r"\b_\w+", file.read_text("latin-1")))
    return modules


def pins_for(tree: Path, files: list[str], preferred: str = "", origin: Path | None = None) -> ImportPins:
    """Returns the import pins of the tree that has these files.

    `preferred` is the folder whose package wins where two projects of the tree have one of the same name. `origin` is
    the checkout that the tree is a copy of.
    """
    if origin is None and git.top_level(tree) == tree:
        origin = tree
    other_checkouts = []
    if origin is not None:
        other_checkouts = [str(checkout) for checkout in git.checkouts(origin) if checkout != tree]

    project = find_packages(tree, files, preferred, origin or tree, other_checkouts)
    return ImportPins(
        tree=str(tree),
        packages=project.packages,
        roots=sorted(project.roots),
        others=other_checkouts,
        installed=sorted(project.installed_names),
        projects=sorted(project.distribution_names),
    )
