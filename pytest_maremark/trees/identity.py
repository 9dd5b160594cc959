"""What a record says about the source that ran."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ..record.events import Tree
from . import git

PROSE = re.compile(r"(.*/)?([A-Z_-]+(\.txt)?|.*\.(md|rst))|(docs?|\.\w+|changelog\.d)/.*|\.[\w.-]*")
_NATIVE_SOURCES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".cu", ".m", ".s", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".zig", ".go", ".cmake"),
}
_NATIVE_BUILD = {"setup.py", "Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"}


def is_native_source(path: str) -> bool:
    name = PurePosixPath(path)
    return name.suffix.lower() in _NATIVE_SOURCES or name.name in _NATIVE_BUILD


def of_working_tree(root: Path) -> Tree:
    """Empty outside git, and before the first commit."""
    head = git.commit_of(root, "HEAD") if git.top_level(root) else None
    return Tree() if head is None else describe(root, head, git.working_entries(root))


def describe(repository: Path, commit: str, listed: git.Entries) -> Tree:
    """`listed` are the files that ran, which stem from `commit`."""
    content = git.digest_of(listed)
    return Tree(
        revision=commit,
        dirty=content != git.digest_of(git.entries(repository, commit)),
        ancestors=git.ancestors(repository, commit),
        content=content,
        code=git.digest_of(listed, lambda path: not PROSE.fullmatch(path)),
        native=git.digest_of(listed, _native(listed)),
    )


def _native(listed: git.Entries) -> Callable[[str], bool]:
    # A submodule may hold native sources, which only its commit tells apart.
    return lambda path: is_native_source(path) or listed[path][0] == git.SUBMODULE
