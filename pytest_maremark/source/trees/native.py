"""Keeping the place of compiled code in physical memory from favouring one tree.

Every process maps the same cached pages of a library's file, so two copies of one library can differ in
speed by several percent for as long as the files exist. No number of process pairs averages that out.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .roles import is_native_product


def libraries_in(*trees: Path) -> list[Path]:
    files = (Path(folder, name) for tree in trees for folder, _, names in os.walk(tree) for name in names)
    return [file for file in files if is_native_product(file.name) and not file.is_symlink()]


def renew(libraries: Iterable[Path]) -> None:
    """New files get new pages, which turns the bias into noise between pairs, where the interval covers it."""
    for library in libraries:
        fresh = library.with_name(f"{library.name}.new")
        try:
            shutil.copy2(library, fresh)
            fresh.replace(library)
        except OSError:  # a library in use on Windows
            with contextlib.suppress(OSError):
                fresh.unlink()
