"""Keeps the place of compiled code in physical memory from favouring one tree.

Every process maps the same cached pages of a library's file, so two copies of one library can differ in
speed by several percent for as long as the files exist. No number of process pairs averages that out.

A *pair* is two fresh processes, one for each tree, whose times are compared.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .roles import is_native_product


def libraries_in(*trees: Path) -> list[Path]:
    """Returns the compiled libraries and extension modules in these folders, without the links to them."""
    libraries = []
    for tree in trees:
        for folder, _subfolders, file_names in os.walk(tree):
            for name in file_names:
                file = Path(folder, name)
                if is_native_product(name) and not file.is_symlink():
                    libraries.append(file)
    return libraries


def renew(libraries: Iterable[Path]) -> None:
    """Replaces each library with a fresh copy of itself.

    A new file gets new pages. That turns the bias into noise between pairs, which the interval covers.
    """
    for library in libraries:
        fresh_copy = library.with_name(f"{library.name}.new")
        try:
            shutil.copy2(library, fresh_copy)
            fresh_copy.replace(library)
        except OSError:  # Windows does not let a library be replaced while it is in use.
            with contextlib.suppress(OSError):
                fresh_copy.unlink()
