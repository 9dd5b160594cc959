"""The files that a checkout has and no commit does. Both trees get copies, so that what runs there runs in them."""

import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import copies, git
from .scratch import require_room

# Past either, an ignored file or folder is copied only if the project names it.
LARGE_BYTES = 64 * 2**20
LARGE_COUNT = 5000
_MAX_SOURCE_BYTES = 2**20
_NEVER_NEEDED = {*git.CACHES, ".git", ".mypy_cache", ".ruff_cache", ".tox", ".nox"}


class Sources:
    """The text of a checkout's own files, read when it is first needed."""

    def __init__(self, folder: Path, paths: Sequence[str]) -> None:
        self.folder, self.paths = folder, paths

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        return {path: self.text(path) for path in self.paths if not path.endswith(".gitignore")}

    def text(self, path: str) -> str:
        file = self.folder / path
        if file.is_symlink():
            return f'"{os.readlink(file)}"'
        small = file.is_file() and file.stat().st_size <= _MAX_SOURCE_BYTES
        return file.read_text(encoding="utf-8", errors="replace") if small else ""

    def names(self, path: str) -> bool:
        """Whether code, configuration, a link, the command line or the environment has a part of this path."""
        parts = [re.escape(part) for part in path.strip("/").split("/")]
        parts += [rf"\*{re.escape(suffix)}" for suffix in Path(path).suffixes[-1:]]
        pattern = re.compile(rf"""["'/=] ?({"|".join(parts)})(["'/]|$)""", re.MULTILINE)
        code = (
            text
            for name, text in self.texts.items()
            if name.endswith((".py", ".toml", ".ini", ".cfg")) or (self.folder / name).is_symlink()
        )
        given = (f"={value}" for value in (*sys.argv[1:], *os.environ.values()))
        return any(map(pattern.search, code)) or any(map(pattern.search, given))


def ignored_files(repository: Path, working: git.Entries, sources: Sources) -> list[str]:
    """Without caches, environments and our own outputs."""
    found: dict[str, None] = {}
    for entry in _entries(repository, working):
        files, size = [], 0
        walk = _walk(repository / entry)
        for file in walk:
            files.append(file)
            size += file.lstat().st_size
            if size > LARGE_BYTES or len(files) > LARGE_COUNT:
                files = [*files, *walk] if sources.names(entry) else []
                break
        found.update((file.relative_to(repository).as_posix(), None) for file in files)
    return list(found)


def _entries(repository: Path, working: git.Entries) -> Iterator[str]:
    yield from (entry for entry in git.ignored(repository) if _NEVER_NEEDED.isdisjoint(entry.split("/")))
    for path, (mode, _) in working.items():
        if mode == git.SUBMODULE and (repository / path / ".git").exists():
            inner = _entries(repository / path, git.entries(repository / path, "HEAD"))
            yield from (f"{path}/{entry}" for entry in inner)


def files_under(repository: Path, entry: str) -> Iterator[Path]:
    """Of one ignored file or folder."""
    return _walk(repository / entry) if _NEVER_NEEDED.isdisjoint(entry.split("/")) else iter(())


def _walk(place: Path) -> Iterator[Path]:
    if place.is_symlink():
        yield place
    elif not os.access(place, os.R_OK) or place.name in _NEVER_NEEDED or str(place) == tempfile.gettempdir():
        return
    elif place.is_file() and not git.is_output(place):
        yield place
    elif place.is_dir() and not any((place / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
        for child in sorted(place.iterdir()):
            yield from _walk(child)


def supply(repository: Path, paths: Sequence[str], trees: Sequence[Path]) -> list[str]:
    """Copy these files to each tree that lacks them, and return those that were copied to all."""
    require_room(trees[0].parent, needed=sum((repository / path).lstat().st_size for path in paths))
    shared = []
    for path in paths:
        lacking = [tree / path for tree in trees if copies.is_free(tree, path)]
        for target in lacking[:1]:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(repository / path, target, follow_symlinks=False)
        for target in lacking[1:]:
            copies.copy_between_trees(lacking[0], target)
        if len(lacking) == len(trees):
            shared.append(path)
    return shared
