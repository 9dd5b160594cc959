"""Keeping the place of compiled code in physical memory from favouring one tree.

Every process maps the same cached pages of a library's file, so two copies of one library can differ in
speed by several percent for as long as the files exist. No number of process pairs averages that out.
"""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path


def is_native_product(path: str) -> bool:
    return path.endswith((".so", ".pyd", ".dylib", ".dll")) or ".so." in path


def share_identical(parent: Path, patch: Path) -> list[Path]:
    """Make each library that is the same in both trees one file. Returns the others, of both trees."""
    before, after = _libraries(parent), _libraries(patch)
    shared = {
        path
        for path in before & after
        if filecmp.cmp(parent / path, patch / path, shallow=False) and _replace(patch / path, os.link, parent / path)
    }
    return [parent / path for path in before - shared] + [patch / path for path in after - shared]


def renew(libraries: Iterable[Path]) -> None:
    """New files get new pages, which turns the bias into noise between pairs, where the interval covers it."""
    for library in libraries:
        _replace(library, shutil.copy2, library)


def _libraries(tree: Path) -> set[Path]:
    return {
        Path(folder, name).relative_to(tree)
        for folder, _, names in os.walk(tree)
        for name in names
        if is_native_product(name) and not Path(folder, name).is_symlink()
    }


def _replace(target: Path, make: Callable[[Path, Path], object], source: Path) -> bool:
    fresh = target.with_name(f"{target.name}.new")
    try:
        make(source, fresh)
        fresh.replace(target)
    except OSError:  # a file system without links, or a library in use on Windows
        with contextlib.suppress(OSError):
            fresh.unlink()
        return False
    return True
