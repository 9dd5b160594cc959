"""The files that a checkout has and no commit does. Both trees get copies, so that what runs there runs in them."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import copies, git
from .outputs import CACHES, is_output
from .scratch import require_room
from .source_texts import SourceTexts

# Copies take time and space, so an ignored file or folder larger than this is copied only if the project names it.
LARGE_BYTES = 64 * 2**20

# The same holds for an ignored folder with more files than this.
LARGE_COUNT = 5000

_NEVER_NEEDED = {*CACHES, ".git", ".mypy_cache", ".ruff_cache", ".tox", ".nox"}

# A folder that holds either of these is a virtual environment or a conda environment.
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def ignored_files(repository: Path, working: git.Entries, sources: SourceTexts) -> list[str]:
    """Returns the ignored files that a tree may need. Caches, environments and our own outputs are left out.

    `working` tells where the submodules are, and `sources` which of the large files and folders the project names.
    """
    paths = []
    for ignored_path in _ignored_paths(repository, working):
        for file in _files_worth_copying(repository, ignored_path, sources):
            paths.append(file.relative_to(repository).as_posix())
    return list(dict.fromkeys(paths))


def _ignored_paths(repository: Path, working: git.Entries) -> Iterator[str]:
    """Yields the ignored files and folders of a repository, and those of the submodules that are checked out."""
    for ignored_path in git.ignored(repository):
        if _may_be_needed(ignored_path):
            yield ignored_path
    for path, (mode, _object_id) in working.items():
        if mode == git.SUBMODULE and (repository / path / ".git").exists():
            submodule = repository / path
            for ignored_path in _ignored_paths(submodule, git.entries(submodule, "HEAD")):
                yield f"{path}/{ignored_path}"


def _may_be_needed(ignored_path: str) -> bool:
    return _NEVER_NEEDED.isdisjoint(ignored_path.split("/"))


def _files_worth_copying(repository: Path, ignored_path: str, sources: SourceTexts) -> list[Path]:
    """Returns the files of one ignored file or folder, or none if it is large and the project does not name it."""
    files = []
    total_bytes = 0
    unvisited = _walk(repository / ignored_path)
    for file in unvisited:
        files.append(file)
        total_bytes += file.lstat().st_size
        if total_bytes > LARGE_BYTES or len(files) > LARGE_COUNT:
            if not sources.mentions(ignored_path):
                return []
            return [*files, *unvisited]
    return files


def files_under(repository: Path, ignored_path: str) -> Iterator[Path]:
    """Yields the files of one ignored file or folder, without caches, environments and our own outputs."""
    if _may_be_needed(ignored_path):
        yield from _walk(repository / ignored_path)


def _walk(path: Path) -> Iterator[Path]:
    """Yields the files and links at or under a path, in the order of their names. It follows no link."""
    if path.is_symlink():
        yield path
        return
    if not os.access(path, os.R_OK) or path.name in _NEVER_NEEDED or str(path) == tempfile.gettempdir():
        return
    if path.is_file():
        if not is_output(path):
            yield path
    elif path.is_dir() and not _is_an_environment(path):
        for child in sorted(path.iterdir()):
            yield from _walk(child)


def _is_an_environment(folder: Path) -> bool:
    return any((folder / name).exists() for name in _SIGNS_OF_AN_ENVIRONMENT)


def supply(repository: Path, paths: Sequence[str], trees: Sequence[Path]) -> list[str]:
    """Copies these files of the checkout into each tree that lacks them, and returns those that every tree lacked."""
    total_bytes = sum((repository / path).lstat().st_size for path in paths)
    require_room(trees[0].parent, needed=total_bytes)

    shared = []
    for path in paths:
        targets = [tree / path for tree in trees if copies.is_free(tree, path)]
        if not targets:
            continue
        # The checkout's file is read once, so the trees get the same version even if it changes meanwhile.
        first_target, *other_targets = targets
        first_target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(repository / path, first_target, follow_symlinks=False)
        for target in other_targets:
            copies.copy_between_trees(first_target, target)
        if len(targets) == len(trees):
            shared.append(path)
    return shared
