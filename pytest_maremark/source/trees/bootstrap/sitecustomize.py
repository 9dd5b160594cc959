"""Makes a Python process import the project from one tree, however and from wherever it is installed.

Every subprocess of a run loads this file at start-up under the name `sitecustomize`, so it uses the standard library
only. It then installs a `TreeFinder` with the import pins that it finds in the environment, or on `sys`. The plugin
also imports the file under its full name, which installs nothing. So a process may have two copies of the class, and a
finder of ours is recognised by its attribute `maremark_finder`.

The finder answers for the project's packages with the tree's files. It leaves any other module to the other finders,
and corrects their answer if that lies in another checkout of the repository. A module of the project that the tree
lacks must fail to import, unless a build makes it. In that case the copy from elsewhere is *borrowed*.

The *import pins* are the finder's arguments, which `trees/imports.py` works out. A tree's *private packages* are its
own versions of dependencies.
"""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import FrameType

VARIABLE = "MAREMARK_PINS"
"""The environment variable that holds the arguments of the `TreeFinder`, as JSON."""

ATTRIBUTE = "maremark_pins"
"""The attribute of `sys` that holds the same in a tree's own interpreter, which therefore needs no variable."""

CALLS_VARIABLE = "MAREMARK_CALLS"
"""The environment variable that holds the arguments of `_log_calls`, as JSON, if calls are to be logged."""

# The set of stray files is kept in this attribute of `sys`, where both copies of this module find it.
_STRAYS_ATTRIBUTE = "maremark_strays"

# This caches `os.path.realpath` for folders, which every import would otherwise resolve again.
_real_folders: dict[str, str] = {}

# These are the questions to other finders that are under way, each as the finder's id and the module's name.
_open_questions: set[tuple[int, str]] = set()


def is_inside(path: str, folder: str) -> bool:
    """Returns whether a path is the folder or lies under it, by their text alone."""
    return path == folder or path.startswith(folder + os.sep)


class TreeFinder:
    """The import finder that pins the project's modules to one tree.

    Every attribute but `borrowed` is an argument of `__init__`, since `variables` passes them on to child processes.
    """

    maremark_finder = True

    def __init__(
        self,
        tree: str,
        packages: dict[str, str],
        roots: list[str],
        others: list[str],
        import_log: str,
        hidden: list[str],
        pythons: list[str],
    ) -> None:
        self.tree = tree
        self.packages = packages
        """Maps each of the project's outermost modules and packages to its path in the tree."""
        self.roots = roots
        """The tree's folders that belong on `sys.path`. That of its private packages ends in `-packages`."""
        self.others = others
        """The repository's other checkouts."""
        self.import_log = import_log
        """The file to which each top-level name is added when it is imported, or an empty text for none."""
        self.hidden = hidden
        """The installed modules that the tree must do without."""
        self.pythons = pythons
        """The folders of the user's interpreter and of the tree's own. It is empty if the tree has none."""
        self.borrowed: dict[str, str] = {}
        """Maps each build product that the tree lacks to the file that stood in for it."""

    def install(self) -> None:
        """Pins the imports of this process to the tree. The finder takes the place of any earlier one of ours."""
        sys.meta_path[:] = [finder for finder in sys.meta_path if not hasattr(finder, "maremark_finder")]
        # pytest's own finder stays first, to rewrite assertions. It searches sys.path, which is put right too.
        pytest_is_first = type(sys.meta_path[0]).__name__ == "AssertionRewritingHook"
        sys.meta_path.insert(1 if pytest_is_first else 0, self)  # type: ignore[arg-type]
        self._correct_sys_path()

        for name in self.hidden:
            # With None in `sys.modules`, an import of the name raises `ModuleNotFoundError`.
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        if self.pythons and not hasattr(sys, _STRAYS_ATTRIBUTE):
            _close_escapes()

    def _correct_sys_path(self) -> None:
        """Points the entries in another checkout at the tree, and puts the tree's roots before what is installed."""
        for index, entry in enumerate(sys.path):
            counterpart = self.counterpart(entry)
            if counterpart and os.path.isdir(counterpart):
                sys.path[index] = counterpart

        first_site = _index_of_the_first_site()
        missing_roots = [root for root in self.roots if root not in sys.path[:first_site]]
        sys.path[first_site:first_site] = missing_roots

        for root in self.roots:
            if root.endswith("-packages"):
                self._put_before_installed_versions(root)

    def _put_before_installed_versions(self, site: str) -> None:
        """Moves the tree's folder of private packages before the first entry of `sys.path` that has one of them.

        The user's versions may lie in any folder, as they do after `pip install --target`.
        """
        private_modules = {name.partition(".")[0] for name in _names_in(site) if not name.startswith(("__", "."))}
        private_modules -= sys.stdlib_module_names
        entries_before_it = sys.path[: sys.path.index(site)]
        for index, entry in enumerate(entries_before_it):
            if is_inside(os.path.abspath(entry), self.tree):
                continue
            if any(name.partition(".")[0] in private_modules for name in _names_in(entry)):
                sys.path.remove(site)
                sys.path.insert(index, site)
                return

    @property
    def strays(self) -> list[str]:
        """The files of another checkout that ran in this process, by a way that no finder sees."""
        return sorted(getattr(sys, _STRAYS_ATTRIBUTE, ()))

    def variables(self, python_path: str) -> dict[str, str]:
        """Returns the variables that pin any Python in the same way. `python_path` is its `PYTHONPATH` so far."""
        import json

        arguments = {name: value for name, value in vars(self).items() if name != "borrowed"}
        inherited_entries = [entry for entry in python_path.split(os.pathsep) if entry]
        entries = dict.fromkeys([os.path.dirname(__file__), *inherited_entries])
        return {VARIABLE: json.dumps(arguments), "PYTHONPATH": os.pathsep.join(entries)}

    def counterpart(self, path: str) -> str | None:
        """Returns the same path in this tree for an absolute path in another checkout, and None for any other path.

        The counterpart need not exist. An installed package has none, even in an environment inside a checkout.
        """
        if not self.others or "site-packages" in path or not os.path.isabs(path):
            return None

        folder, name = os.path.split(path)
        if folder not in _real_folders:
            _real_folders[folder] = os.path.realpath(folder)
        is_plain_name = name not in ("", ".", "..") and not os.path.islink(path)
        real_path = os.path.join(_real_folders[folder], name) if is_plain_name else os.path.realpath(path)

        # Checkouts may lie inside each other, and so may the interpreter. The innermost of them owns the path.
        enclosing = [root for root in (self.tree, *self.others, sys.base_prefix) if is_inside(real_path, root)]
        owner = max(enclosing, key=len, default=self.tree)
        if owner not in self.others:
            return None
        return self.tree + real_path[len(owner) :]

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        """Finds any module, and sees to it that one of the project comes from the tree.

        Every import of the process passes through here, and imports are timed. So the steps stay in one function.
        """
        is_top_level = "." not in name
        if self.import_log and is_top_level and os.path.isdir(self.tree):
            with open(self.import_log, "a", encoding="utf-8") as log:
                log.write(f"{name}\n")

        # The place of each outermost package is known.
        if name in self.packages:
            place = os.path.join(self.tree, self.packages[name])
            file = place if place.endswith(".py") else os.path.join(place, "__init__.py")
            return self._spec_for_file(name, file)

        # A module inside such a package is sought in the package's own folders first, and elsewhere last.
        package = self.package_of(name)
        spec = PathFinder.find_spec(name, path) if package else None
        if spec and spec.origin:
            spec = self._spec_from_other_finders(name, spec.origin, path) or spec
        if spec is None:
            for finder in self._later_finders():
                spec = _ask(finder, name, path, target)
                if spec:
                    break
        if spec is None and package:
            spec = self._spec_outside_the_tree(name, package)
        if spec is None or not spec.origin or not spec.has_location:
            return spec

        # If the file that was found lies in another checkout, the tree's version replaces it.
        file_in_tree = self.counterpart(spec.origin)
        if file_in_tree and os.path.exists(file_in_tree):
            return self._spec_for_file(name, file_in_tree)

        # A module of the project may also have been found in an installed copy.
        may_be_installed = not file_in_tree and package
        if may_be_installed and path and not is_inside(os.path.realpath(spec.origin), self.tree):
            package_folder = next(iter(path))
            file_in_tree = os.path.join(package_folder, os.path.basename(spec.origin))

        # The tree lacks the file. Only a build product may be taken from elsewhere.
        if file_in_tree:
            if not self._is_a_build_product(spec.origin, file_in_tree):
                raise ModuleNotFoundError(f"No module named {name!r} in this tree", name=name)
            self.borrowed[name] = spec.origin
        return spec

    def package_of(self, name: str) -> str | None:
        """Returns the project's package that holds a module or is that module, or None if there is none."""
        while name and name not in self.packages:
            name = name.rpartition(".")[0]
        return name or None

    def _later_finders(self) -> list[object]:
        finders: list[object] = list(sys.meta_path)
        return finders[finders.index(self) + 1 :]

    def _spec_for_file(self, name: str, file: str) -> ModuleSpec | None:
        """Returns a spec that loads the module from this file."""
        place = os.path.dirname(file) if os.path.basename(file) == "__init__.py" else file
        search_path = [os.path.dirname(place)]
        return self._spec_from_other_finders(name, file, search_path) or spec_from_file_location(name, file)

    def _spec_from_other_finders(self, name: str, file: str, path: list[str] | None) -> ModuleSpec | None:
        """Returns the spec of the first later finder that arrives at this very file, or None if none does.

        We only choose the file. Its loader is whichever the other finders and the path hooks would give it. That is how
        beartype, typeguard and pytest rewrite a module, and each loader keeps its own bytecode.
        """
        for finder in self._later_finders():
            # The finder of an editable install leads to the checkout, and may start a build there when it is asked.
            if "editable" in getattr(finder, "__module__", ""):
                continue
            spec = _ask(finder, name, path, None)
            if spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(file):
                return spec
        return None

    def _spec_outside_the_tree(self, name: str, package: str) -> ModuleSpec | None:
        """Looks for a module of the project's `package` in its installed copies, and then in the other checkouts."""
        parent_names = name.split(".")[:-1]
        names_inside_the_package = parent_names[len(package.split(".")) :]
        folders = [os.path.join(entry, *parent_names) for entry in sys.path]
        for checkout in self.others:
            folders.append(os.path.join(checkout, self.packages[package], *names_inside_the_package))
        return PathFinder.find_spec(name, [folder for folder in folders if os.path.isdir(folder)])

    def _is_a_build_product(self, file_elsewhere: str, file_in_tree: str) -> bool:
        """Returns whether a build makes this file, so that no checkout of any commit would have it.

        That holds for an extension module, a `_version.py`, and any file that the tree's git ignores.
        """
        if file_elsewhere.endswith((*EXTENSION_SUFFIXES, os.sep + "_version.py")):
            return True
        import subprocess

        command = ["git", "--git-dir=.git", "--work-tree=.", "check-ignore", "-q", "--no-index", file_in_tree]
        try:
            return subprocess.call(command, cwd=self.tree, stderr=subprocess.DEVNULL) == 0
        except OSError:
            return False


def _index_of_the_first_site() -> int:
    """Returns the position in `sys.path` of the first folder of installed packages, or its length if it has none."""
    for index, entry in enumerate(sys.path):
        if entry.endswith("-packages"):
            return index
    return len(sys.path)


def _close_escapes() -> None:
    """Loads `maremark_escapes.py` and lets it wrap its functions, which must happen only once in a process.

    It is loaded by its path, since at start-up this module belongs to no package and its folder has left `sys.path`.
    """
    strays: set[str] = set()
    setattr(sys, _STRAYS_ATTRIBUTE, strays)
    spec = spec_from_file_location("escapes", os.path.join(os.path.dirname(__file__), "maremark_escapes.py"))
    assert spec is not None
    assert spec.loader is not None
    escapes = module_from_spec(spec)
    spec.loader.exec_module(escapes)
    escapes.close_all(strays)


def _names_in(folder: str) -> list[str]:
    """Returns the names in a folder, or none if it cannot be listed."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _ask(finder: object, name: str, path: list[str] | None, target: None) -> ModuleSpec | None:
    """Asks another finder for a module.

    A hook may ask all other finders in turn, and so come back to us. It is then not asked a second time.
    """
    question = (id(finder), name)
    if question in _open_questions or not hasattr(finder, "find_spec"):
        return None
    _open_questions.add(question)
    try:
        spec: ModuleSpec | None = finder.find_spec(name, path, target)
        return spec
    finally:
        _open_questions.discard(question)


def _log_calls(log: str, functions: dict[str, dict[str, str]]) -> None:
    """Adds a line to the file `log` for each of these functions that runs, with the test that pytest says is running.

    `functions` maps a file, and then the number of a function's first line, to the function's name.
    """
    import json
    import threading

    logged_lines = set()

    # The profiler calls this for every call and return in the process, so it has no helpers.
    def note_call(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        name = functions.get(code.co_filename, {}).get(str(code.co_firstlineno))
        # A module's own code starts on the same line as a function at its very top.
        if not name or event != "call" or code.co_name == "<module>":
            return
        line = json.dumps([os.environ.get("PYTEST_CURRENT_TEST", ""), name])
        if line not in logged_lines:
            logged_lines.add(line)
            with open(log, "a", encoding="utf-8") as file:
                file.write(f"{line}\n")

    threading.setprofile(note_call)
    sys.setprofile(note_call)


def _start() -> None:
    """Sets up a Python that has loaded this file as its `sitecustomize`."""
    # This module hides any other of its name. That one runs first, since it may add finders of its own.
    our_folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != our_folder]
    hidden_spec = PathFinder.find_spec("sitecustomize")
    if hidden_spec and hidden_spec.loader:
        hidden_spec.loader.exec_module(module_from_spec(hidden_spec))

    finder_arguments = os.environ.get(VARIABLE) or getattr(sys, ATTRIBUTE, None)
    if not finder_arguments:
        return
    import json

    TreeFinder(**json.loads(finder_arguments)).install()
    logging_arguments = os.environ.get(CALLS_VARIABLE)
    if logging_arguments:
        _log_calls(**json.loads(logging_arguments))


if __name__ == "sitecustomize":
    _start()
