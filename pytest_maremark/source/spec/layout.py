"""Says which files of a tree are its spec. Everything else is code under test.

Test modules, `conftest.py` files and asv's benchmarks are always spec. So is all that lies in the paths of
`maremark_spec_paths` or, without that setting, in the folders that are recognised as holding tests or benchmarks.
"""

import fnmatch
import functools
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from pytest_maremark import system
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.files import list_files

from .asv import asv_folder

_MAY_BE_SPEC_FOLDER = re.compile(r"(.*[_-])?(tests?|testing|benchmarks?|bench|benches)([_-].*)?")
_SPEC_FOLDER_NAMES = {"tests", "benchmarks"}
"""Outside a package, a folder of such a name is spec whatever it holds."""
_DEFAULT_TEST_PATTERNS = {"test_*.py", "*_test.py"}
_PATTERNS_THAT_MATCH_CODE = {"*.py", "*", "__init__.py"}
"""With such a pattern in `python_files`, a file's name says nothing, since the code under test matches it too."""


class SpecRules(Struct, frozen=True):
    """What a project's configuration says about its spec. Paths start from the tree."""

    test_patterns: tuple[str, ...] = ()
    """The project's `python_files`."""
    paths: tuple[str, ...] | None = None
    """The paths of `maremark_spec_paths`. If they are given, they replace the folders that we recognise."""
    asv_folder: str | None = None


def rules_of(tree: Path, project: Path, patterns: Sequence[str], paths: Sequence[str] | None) -> SpecRules:
    """Returns the rules of a project that lies in `tree`.

    `patterns` are its `python_files`, and `paths` are its `maremark_spec_paths`, which start from the project's folder.
    """

    def relative_to_tree(path: Path) -> str:
        return system.relative_path(path, tree)

    asv_benchmarks = asv_folder(project)
    spec_paths = None
    if paths is not None:
        spec_paths = tuple(relative_to_tree(project / path) for path in paths)
    return SpecRules(
        test_patterns=tuple(patterns),
        paths=spec_paths,
        asv_folder=relative_to_tree(asv_benchmarks) if asv_benchmarks else None,
    )


@dataclass
class Layout:
    """Divides a list of files into spec and code. It goes by their paths, and reads none of them."""

    files: list[str]
    rules: SpecRules
    collected: Container[str] | None = None
    """The files in which pytest found tests, if that is known. A library's `t_test.py` only has the name of a test."""
    by_name_alone: bool = False
    """Whether a folder called `benchmarks` is spec even inside a package. The hashes of a contract are defined so."""

    def is_test_module(self, path: str) -> bool:
        """Says whether the file is named like a test module and, where that is known, pytest found tests in it."""
        if not self._test_module_name.match(_file_name(path)):
            return False
        return self.collected is None or path in self.collected

    def is_spec(self, path: str) -> bool:
        """Says whether the file is a test module, a `conftest.py` or asv's benchmark, or lies in the spec's paths."""
        if self.is_test_module(path) or _file_name(path) == "conftest.py":
            return True
        if self.rules.asv_folder and path.startswith(f"{self.rules.asv_folder}/"):
            return True
        if self.rules.paths is None:
            return path.startswith(self.spec_folders)
        for pattern_or_folder in self.rules.paths:
            if fnmatch.fnmatchcase(path, pattern_or_folder) or path.startswith(f"{pattern_or_folder}/"):
                return True
        return False

    @functools.cached_property
    def spec_files(self) -> list[str]:
        return [path for path in self.files if self.is_spec(path)]

    @functools.cached_property
    def code(self) -> list[str]:
        """The Python modules that are not spec."""
        return [path for path in self.files if path.endswith(".py") and not self.is_spec(path)]

    @functools.cached_property
    def spec_folders(self) -> tuple[str, ...]:
        """The folders that are recognised as spec, each with a slash at its end.

        A folder such as `numpy/testing` or `pkg/benchmarks` is code, unless it also holds tests itself.
        """
        packages = {path.removesuffix("/__init__.py") for path in self.files if path.endswith("/__init__.py")}
        spec_folders = set()
        for path in self.files:
            folders = _folders_down_to_candidate(path)
            if folders and self._shows_folder_is_spec(path, folders, packages):
                spec_folders.add("/".join(folders) + "/")
        return tuple(spec_folders)

    def _shows_folder_is_spec(self, path: str, folders: list[str], packages: set[str]) -> bool:
        """Says whether the file at `path` makes spec of the folder above it to which the names in `folders` lead."""
        file_name = _file_name(path)
        folder_name = folders[-1]
        if not self.by_name_alone and _is_in_the_library(folders, packages):
            is_named_as_spec = folder_name == "tests"
        else:
            is_named_as_spec = folder_name in _SPEC_FOLDER_NAMES or file_name.startswith("bench")
        return is_named_as_spec or self.is_test_module(path) or file_name == "conftest.py"

    @functools.cached_property
    def _test_module_name(self) -> re.Pattern[str]:
        configured = {_file_name(pattern) for pattern in self.rules.test_patterns}
        patterns = (_DEFAULT_TEST_PATTERNS | configured) - _PATTERNS_THAT_MATCH_CODE
        return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns))


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _folders_down_to_candidate(path: str) -> list[str]:
    """Returns the names of the file's folders, down to the innermost that is named like spec, if any is."""
    folders = path.split("/")[:-1]
    while folders and not _MAY_BE_SPEC_FOLDER.fullmatch(folders[-1]):
        folders.pop()
    return folders


def _is_in_the_library(folders: list[str], packages: set[str]) -> bool:
    """Says whether the folder is a package or lies in one. A top-level `benchmarks` never counts, even as a package."""
    if folders == ["benchmarks"]:
        return False
    return any("/".join(folders[:depth]) in packages for depth in range(1, len(folders) + 1))


def code_sources(root: Path, rules: SpecRules, revisions: Sequence[str | None]) -> Iterator[bytes]:
    """Yields the source of each module of the code under test, in each of these revisions.

    A revision of None stands for the files as they are in `root`.
    """
    for revision in revisions:
        if revision is None:
            for path in Layout(list_files(root), rules).code:
                yield (root / path).read_bytes()
        else:
            yield from _code_sources_in_commit(root, rules, git.require_commit(root, revision))


def _code_sources_in_commit(root: Path, rules: SpecRules, commit: str) -> Iterator[bytes]:
    entries = git.entries(root, commit)
    modules = []
    for path in Layout(list(entries), rules).code:
        mode, _ = entries[path]
        if mode != git.SUBMODULE:
            modules.append(path)
    for _, source in git.read_files(root, entries, modules):
        yield source
