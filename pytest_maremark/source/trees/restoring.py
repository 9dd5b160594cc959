"""Puts both trees back as they were made, so that no run finds the files that an earlier one left.

No third copy is kept. The trees run one at a time, so a file that both have is restored from the one that did not run.
A file that differs between the sides cannot be restored in that way, and stays as the run left it.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import copies
from .checkouts import Checkout

# These are left alone. They are our own, or caches that say nothing of the project. `unicode_data` is Hypothesis's.
_NEVER_RESTORED = {".git", ".maremark", "__pycache__", "unicode_data"}

Stamp = tuple[int, int]
"""A file's time of modification in nanoseconds, and its size. A file whose stamp is the same counts as untouched."""

Listing = dict[str, Stamp | None]
"""Maps each path in a tree to its stamp, or to None for a folder."""


class _TreeState(NamedTuple):
    """One tree, with what it should hold and what it holds after a run."""

    folder: Path
    original: Listing
    current: Listing


class TreeRestorer:
    """Notes the files of both trees when it is made, and returns them to that state on request."""

    def __init__(self, parent: Checkout, patch: Checkout) -> None:
        self._parent = parent
        self._patch = patch
        self._parent_listing = _listing(parent.folder)
        self._patch_listing = _listing(patch.folder)

    def restore(self) -> None:
        """Removes the files that were added to either tree, and puts back those that were changed or removed."""
        parent = _TreeState(self._parent.folder, self._parent_listing, _listing(self._parent.folder))
        patch = _TreeState(self._patch.folder, self._patch_listing, _listing(self._patch.folder))
        for tree, other in ((parent, patch), (patch, parent)):
            _remove_added_files(tree)
            self._put_back_changed_files(tree, other)

    def _put_back_changed_files(self, tree: _TreeState, other: _TreeState) -> None:
        for path, stamp in tree.original.items():
            is_changed_file = stamp is not None and tree.current.get(path) != stamp
            if not is_changed_file or not self._is_shared(path):
                continue
            other_is_untouched = other.current.get(path) == other.original[path]
            if other_is_untouched:
                copies.clear(tree.folder, path)
                (tree.folder / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(other.folder / path, tree.folder / path, follow_symlinks=False)
                tree.original[path] = other.original[path]  # The copy has the time of the other tree's file.

    def _is_shared(self, path: str) -> bool:
        """Returns whether both trees were made with the same version of a file."""
        parent_entry = self._parent.entries.get(path)
        patch_entry = self._patch.entries.get(path)
        if parent_entry or patch_entry:
            return parent_entry == patch_entry
        # An ignored file has no entry, but it was copied into both trees with its time.
        return self._parent_listing.get(path) == self._patch_listing.get(path)


def _remove_added_files(tree: _TreeState) -> None:
    for path in sorted(tree.current.keys() - tree.original.keys()):
        # Hypothesis's folder is only emptied, so that the Unicode tables in it stay.
        if not path.endswith(".hypothesis"):
            copies.clear(tree.folder, path)


def _listing(folder: Path) -> Listing:
    return dict(_walk(str(folder), prefix=""))


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, Stamp | None]]:
    """Yields the paths under a folder with their stamps. `prefix` is the folder's own path in the tree."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in _NEVER_RESTORED:
                continue
            path = prefix + entry.name
            if entry.is_dir(follow_symlinks=False):
                yield path, None
                if os.access(entry.path, os.R_OK | os.X_OK):
                    yield from _walk(entry.path, f"{path}/")
            else:
                status = entry.stat(follow_symlinks=False)
                yield path, (status.st_mtime_ns, status.st_size)
