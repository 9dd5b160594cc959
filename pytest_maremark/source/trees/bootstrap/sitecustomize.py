"""Makes a Python process import the project from one tree, however and from wherever it is installed.

Every subprocess of a run loads this at start-up, so it uses the standard library only.
"""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import FrameType

VARIABLE = "MAREMARK_PINS"
ATTRIBUTE = "maremark_pins"
"""Of `sys`, in a tree's own interpreter, which needs no variable."""
CALLS_VARIABLE = "MAREMARK_CALLS"
_STRAYS = "maremark_strays"
_real_folders: dict[str, str] = {}
_open_questions: set[tuple[int, str]] = set()


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


class TreeFinder:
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
        """By module name, its place in the tree."""
        self.roots = roots
        self.others = others
        """The repository's other checkouts."""
        self.import_log = import_log
        self.hidden = hidden
        """Installed modules that the tree must do without."""
        self.pythons = pythons
        self.borrowed: dict[str, str] = {}
        """Build products that the tree lacks, with the file that stood in."""

    def install(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if not hasattr(finder, "maremark_finder")]
        # pytest's own finder stays first, to rewrite assertions. It searches sys.path, which is put right too.
        position = int(type(sys.meta_path[0]).__name__ == "AssertionRewritingHook")
        sys.meta_path.insert(position, self)  # type: ignore[arg-type]
        for index, entry in enumerate(sys.path):
            if (moved := self.counterpart(entry)) and os.path.isdir(moved):
                sys.path[index] = moved
        first_site = next((i for i, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
        sys.path[first_site:first_site] = [root for root in self.roots if root not in sys.path[:first_site]]
        for site in self.roots:
            if site.endswith("-packages"):
                self._put_before_installed_versions(site)
        for name in self.hidden:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        if self.pythons and not hasattr(sys, _STRAYS):
            setattr(sys, _STRAYS, strays := set[str]())
            spec = spec_from_file_location("escapes", os.path.join(os.path.dirname(__file__), "maremark_escapes.py"))
            assert spec is not None
            assert spec.loader is not None
            spec.loader.exec_module(escapes := module_from_spec(spec))
            escapes.close_all(strays)

    def _put_before_installed_versions(self, site: str) -> None:
        """`site` has the tree's own dependencies. The user's may lie in any folder, as after `pip install --target`."""
        own = {name.partition(".")[0] for name in _names_in(site) if not name.startswith(("__", "."))}
        own -= sys.stdlib_module_names
        for index, entry in enumerate(sys.path[: sys.path.index(site)]):
            is_outside = not is_inside(os.path.abspath(entry), self.tree)
            if is_outside and any(name.partition(".")[0] in own for name in _names_in(entry)):
                sys.path.remove(site)
                sys.path.insert(index, site)
                return

    @property
    def strays(self) -> list[str]:
        """Files of another checkout that ran, by a way that no finder sees."""
        return sorted(getattr(sys, _STRAYS, ()))

    def variables(self, python_path: str) -> dict[str, str]:
        """Those that have any Python pinned in the same way."""
        import json

        arguments = {key: value for key, value in vars(self).items() if key != "borrowed"}
        entries = [os.path.dirname(__file__), *filter(None, python_path.split(os.pathsep))]
        return {VARIABLE: json.dumps(arguments), "PYTHONPATH": os.pathsep.join(dict.fromkeys(entries))}

    def counterpart(self, path: str) -> str | None:
        """For a path in another checkout, the same path in this tree."""
        if not self.others or "site-packages" in path or not os.path.isabs(path):
            return None
        folder, name = os.path.split(path)
        if folder not in _real_folders:
            _real_folders[folder] = os.path.realpath(folder)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        path = os.path.join(_real_folders[folder], name) if is_plain else os.path.realpath(path)
        # Checkouts may lie inside each other, and so may the interpreter.
        homes = [one for one in (self.tree, *self.others, sys.base_prefix) if is_inside(path, one)]
        home = max(homes, key=len, default=self.tree)
        return self.tree + path[len(home) :] if home in self.others else None

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        if self.import_log and "." not in name and os.path.isdir(self.tree):
            with open(self.import_log, "a", encoding="utf-8") as log:
                log.write(f"{name}\n")
        if name in self.packages:
            place = os.path.join(self.tree, self.packages[name])
            return self._spec_of(name, place if place.endswith(".py") else os.path.join(place, "__init__.py"))
        package = self.package_of(name)
        spec = PathFinder.find_spec(name, path) if package else None
        if spec and spec.origin:
            spec = self._hooked(name, spec.origin, path) or spec
        if spec is None:
            for finder in self._later_finders():
                if spec := _ask(finder, name, path, target):
                    break
        if spec is None and package:
            spec = self._installed(name, package)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        wanted = self.counterpart(spec.origin)
        if wanted and os.path.exists(wanted):
            return self._spec_of(name, wanted)
        if not wanted and package and path and not is_inside(os.path.realpath(spec.origin), self.tree):
            wanted = os.path.join(next(iter(path)), os.path.basename(spec.origin))
        if wanted:
            if not self._is_built(spec.origin, wanted):
                raise ModuleNotFoundError(f"No module named {name!r} in this tree", name=name)
            self.borrowed[name] = spec.origin
        return spec

    def _later_finders(self) -> list[object]:
        finders: list[object] = list(sys.meta_path)
        return finders[finders.index(self) + 1 :]

    def _spec_of(self, name: str, file: str) -> ModuleSpec | None:
        place = os.path.dirname(file) if os.path.basename(file) == "__init__.py" else file
        return self._hooked(name, file, [os.path.dirname(place)]) or spec_from_file_location(name, file)

    def _hooked(self, name: str, file: str, path: list[str] | None) -> ModuleSpec | None:
        """We only choose the file. Its loader is whichever the other finders and the path hooks would give it.

        That is how beartype, typeguard and pytest rewrite a module, and each loader keeps its own bytecode.
        """
        for finder in self._later_finders():
            # That of an editable install leads to the checkout, and may start a build there when it is asked.
            if "editable" not in getattr(finder, "__module__", ""):
                spec = _ask(finder, name, path, None)
                if spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(file):
                    return spec
        return None

    def package_of(self, name: str) -> str | None:
        while name and name not in self.packages:
            name = name.rpartition(".")[0]
        return name or None

    def _installed(self, name: str, package: str) -> ModuleSpec | None:
        inner = name.split(".")[:-1]
        places = [os.path.join(entry, *inner) for entry in sys.path]
        places += [
            os.path.join(other, self.packages[package], *inner[package.count(".") + 1 :]) for other in self.others
        ]
        return PathFinder.find_spec(name, [place for place in places if os.path.isdir(place)])

    def _is_built(self, found: str, wanted: str) -> bool:
        """Whether a build makes this file, so that no checkout of any commit would have it."""
        if found.endswith((*EXTENSION_SUFFIXES, os.sep + "_version.py")):
            return True
        import subprocess

        command = ["git", "--git-dir=.git", "--work-tree=.", "check-ignore", "-q", "--no-index", wanted]
        try:
            return subprocess.call(command, cwd=self.tree, stderr=subprocess.DEVNULL) == 0
        except OSError:
            return False


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _ask(finder: object, name: str, path: list[str] | None, target: None) -> ModuleSpec | None:
    """A hook may ask all other finders in turn, and so come back to us. It is then not asked a second time."""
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
    """Of these functions, given by file and first line, together with the test that pytest says is running."""
    import json
    import threading

    seen = set()

    def note(frame: FrameType, event: str, _: object) -> None:
        name = functions.get(frame.f_code.co_filename, {}).get(str(frame.f_code.co_firstlineno))
        if name and event == "call" and frame.f_code.co_name != "<module>":
            line = json.dumps([os.environ.get("PYTEST_CURRENT_TEST", ""), name])
            if line not in seen:
                seen.add(line)
                with open(log, "a", encoding="utf-8") as file:
                    file.write(f"{line}\n")

    threading.setprofile(note)
    sys.setprofile(note)


def _start() -> None:
    # This module hides any other of its name, which goes first since it may add finders of its own.
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
    if pins := os.environ.get(VARIABLE) or getattr(sys, ATTRIBUTE, None):
        import json

        TreeFinder(**json.loads(pins)).install()
        if calls := os.environ.get(CALLS_VARIABLE):
            _log_calls(**json.loads(calls))


if __name__ == "sitecustomize":
    _start()
