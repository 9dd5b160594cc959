"""What a record says about the source that ran."""

import contextlib
import fnmatch
import tomllib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ..record.events import Tree
from ..record.text import digest
from . import git

_NATIVE_SOURCES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".cu", ".m", ".s", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".zig", ".go", ".cmake"),
}
_NATIVE_BUILD = {"setup.py", "Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"}
_DEPENDENCY_FILES = (
    "*requirements*.txt",
    "*requirements*.in",
    "*.lock",
    "Pipfile",
    "*environment.y*ml",
    "pylock*.toml",
)


def is_native_source(path: str) -> bool:
    name = PurePosixPath(path)
    return name.suffix.lower() in _NATIVE_SOURCES or name.name in _NATIVE_BUILD


def declares_dependencies(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in ("pyproject.toml", "setup.py", "setup.cfg") or any(
        fnmatch.fnmatch(path, one) for one in _DEPENDENCY_FILES
    )


def of_working_tree(root: Path) -> Tree:
    """Empty outside git, and before the first commit."""
    head = git.commit_of(root, "HEAD") if git.top_level(root) else None
    return Tree() if head is None else describe(root, head, git.working_entries(root), root)


def describe(repository: Path, commit: str, listed: git.Entries, folder: Path) -> Tree:
    """`listed` are the files that ran, which lie in `folder` and stem from `commit`."""
    content = git.digest_of(listed)
    return Tree(
        revision=commit,
        dirty=content != git.digest_of(git.entries(repository, commit)),
        ancestors=git.ancestors(repository, commit),
        content=content,
        native=git.digest_of(listed, _native(listed)),
        dependencies=digest(
            [(path, declared) for path in sorted(listed) if (declared := _dependencies(folder, path, listed))]
        ),
    )


def _native(listed: git.Entries) -> Callable[[str], bool]:
    # A submodule may hold native sources, which only its commit tells apart.
    return lambda path: is_native_source(path) or listed[path][0] == git.SUBMODULE


def _dependencies(folder: Path, path: str, listed: git.Entries) -> object:
    name = path.rpartition("/")[2]
    if name == "pyproject.toml":
        with contextlib.suppress(OSError, ValueError), (folder / path).open("rb") as file:
            table = tomllib.load(file)
            project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
            declared = [project.get("dependencies"), project.get("optional-dependencies")]
            declared += [table.get("dependency-groups"), poetry.get("dependencies"), poetry.get("group")]
            return str(declared) if any(declared) else None
        return None
    return listed[path][1] if declares_dependencies(path) else None
