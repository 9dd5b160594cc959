"""Which files of a tree are its spec. Everything else is code under test."""

import fnmatch
import functools
import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.files import list_files

from .asv import asv_folder

_SPEC_FOLDER = re.compile(r"(.*[_-])?(tests?|testing|benchmarks?|bench|benches)([_-].*)?")
_ALWAYS_SPEC = {"tests", "benchmarks"}


class SpecRules(Struct, frozen=True):
    test_patterns: tuple[str, ...] = ()
    """The project's `python_files`."""
    paths: tuple[str, ...] | None = None
    """From `maremark_spec_paths`, relative to the tree: these in place of the folders that we recognise."""
    asv_folder: str | None = None


def rules_of(tree: Path, project: Path, patterns: Sequence[str], paths: Sequence[str] | None) -> SpecRules:
    """`paths` start from the project's folder."""

    def inside(path: Path) -> str:
        return Path(os.path.relpath(path, tree)).as_posix()

    folder = asv_folder(project)
    return SpecRules(
        tuple(patterns),
        None if paths is None else tuple(inside(project / one) for one in paths),
        inside(folder) if folder else None,
    )


@dataclass
class Layout:
    files: list[str]
    rules: SpecRules
    collected: Container[str] | None = None
    """Where it is known, the files that hold tests. A library's `t_test.py` only has the name of one."""
    by_name_alone: bool = False
    """A folder called `benchmarks` is spec even inside a package. The hashes of a contract are defined so."""

    def is_test_module(self, path: str) -> bool:
        named = self._test_name.match(path.rpartition("/")[2])
        return bool(named) and (self.collected is None or path in self.collected)

    def is_spec(self, path: str) -> bool:
        if self.is_test_module(path) or path.rpartition("/")[2] == "conftest.py":
            return True
        if self.rules.asv_folder and path.startswith(f"{self.rules.asv_folder}/"):
            return True
        if self.rules.paths is not None:
            return any(fnmatch.fnmatchcase(path, one) or path.startswith(f"{one}/") for one in self.rules.paths)
        return path.startswith(self.spec_folders)

    @functools.cached_property
    def spec_files(self) -> list[str]:
        return [path for path in self.files if self.is_spec(path)]

    @functools.cached_property
    def code(self) -> list[str]:
        return [path for path in self.files if path.endswith(".py") and not self.is_spec(path)]

    @functools.cached_property
    def _test_name(self) -> re.Pattern[str]:
        # With `python_files = *.py`, a name says nothing: the code under test matches it too.
        patterns = {"test_*.py", "*_test.py"} | {one.rpartition("/")[2] for one in self.rules.test_patterns}
        return re.compile("|".join(fnmatch.translate(one) for one in patterns - {"*.py", "*", "__init__.py"}))

    @functools.cached_property
    def spec_folders(self) -> tuple[str, ...]:
        """A folder such as `numpy/testing` or `pkg/benchmarks` is code, unless it also holds tests itself."""
        packages = {path.removesuffix("/__init__.py") for path in self.files if path.endswith("/__init__.py")}
        found = set()
        for path in self.files:
            *folders, name = path.split("/")
            named = [depth for depth, folder in enumerate(folders, start=1) if _SPEC_FOLDER.fullmatch(folder)]
            if not named:
                continue
            ways = ["/".join(folders[:depth]) for depth in range(1, named[-1] + 1)]
            folder = folders[named[-1] - 1]
            is_library = not self.by_name_alone and not packages.isdisjoint(ways) and ways[-1] != "benchmarks"
            by_name = folder == "tests" if is_library else folder in _ALWAYS_SPEC or name.startswith("bench")
            if by_name or self.is_test_module(path) or name == "conftest.py":
                found.add(f"{ways[-1]}/")
        return tuple(found)


def code_sources(root: Path, rules: SpecRules, revisions: Sequence[str | None]) -> Iterator[bytes]:
    """The modules of the code under test, in each of these revisions. None is the tree as it stands."""
    for revision in revisions:
        if revision is None:
            yield from ((root / path).read_bytes() for path in Layout(list_files(root), rules).code)
        else:
            listed = git.entries(root, git.require_commit(root, revision))
            paths = [path for path in Layout(list(listed), rules).code if listed[path][0] != git.SUBMODULE]
            yield from (source for _, source in git.read_files(root, listed, paths))
