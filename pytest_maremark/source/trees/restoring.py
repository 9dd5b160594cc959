"""Putting both trees back as they were made, so that no run finds the files that an earlier one left."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import copies
from .checkouts import Checkout

_KEPT = {".git", ".maremark", "__pycache__", "unicode_data"}
"""Our own, and caches that say nothing of the project."""
Listing = dict[str, tuple[int, int] | None]
"""By path, a file's time and size; None for a folder."""


class TreeRestorer:
    """The trees run one at a time, so a file that both have is restored from the one that did not run."""

    def __init__(self, parent: Checkout, patch: Checkout) -> None:
        self._trees = parent, patch
        self._listings = [_listing(tree.folder) for tree in self._trees]

    def restore(self) -> None:
        now = [_listing(tree.folder) for tree in self._trees]
        for own, other in ((0, 1), (1, 0)):
            folder, before = self._trees[own].folder, self._listings[own]
            for path in sorted(now[own].keys() - before.keys()):
                if not path.endswith(".hypothesis"):
                    copies.clear(folder, path)
            for path in (path for path, stamp in before.items() if stamp and now[own].get(path) != stamp):
                if self._is_shared(path) and now[other].get(path) == self._listings[other][path]:
                    copies.clear(folder, path)
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(self._trees[other].folder / path, folder / path, follow_symlinks=False)
                    before[path] = self._listings[other][path]

    def _is_shared(self, path: str) -> bool:
        """A commit's file that the patch leaves alone, or an ignored one that was copied with its time."""
        old, new = (tree.entries.get(path) for tree in self._trees)
        return old == new if old or new else self._listings[0].get(path) == self._listings[1].get(path)


def _listing(folder: Path) -> Listing:
    return dict(_walk(str(folder), ""))


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, tuple[int, int] | None]]:
    with os.scandir(folder) as entries:
        for entry in (entry for entry in entries if entry.name not in _KEPT):
            if entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, None
                if os.access(entry.path, os.R_OK | os.X_OK):
                    yield from _walk(entry.path, f"{prefix}{entry.name}/")
            else:
                status = entry.stat(follow_symlinks=False)
                yield prefix + entry.name, (status.st_mtime_ns, status.st_size)
