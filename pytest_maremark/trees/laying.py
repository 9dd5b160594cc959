"""Laying a distribution over the shared environment in one tree, or taking an installed one away there."""

import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from .imports import HIDDEN, SITE


def lay(distribution: metadata.Distribution, tree: Path) -> set[str]:
    """Returns its files, by their paths in the tree."""
    site, laid = _site(tree), set()
    for file in distribution.files or ():
        source = Path(str(file.locate()))
        if file.parts[0] not in ("..", "bin") and file.suffix != ".pyc" and not file.is_absolute() and source.is_file():
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).unlink(missing_ok=True)
            shutil.copy2(source, site / file)
            laid.add(file)
    for module in {file.parts[0].partition(".")[0] for file in laid}:
        (site / f"{module}{HIDDEN}").unlink(missing_ok=True)
    return {f"{SITE}/{file.as_posix()}" for file in laid}


def hide(modules: Iterable[str], tree: Path) -> set[str]:
    """Those of these top-level modules that the tree has no copy of. Returns the files that mark them."""
    site = _site(tree)
    marks = {f"{module}{HIDDEN}" for module in set(modules) - {path.name.partition(".")[0] for path in site.iterdir()}}
    for mark in marks:
        (site / mark).touch()
    return {f"{SITE}/{mark}" for mark in marks}


def _site(tree: Path) -> Path:
    (site := tree / SITE).mkdir(parents=True, exist_ok=True)
    (site.parent / "pyvenv.cfg").touch()  # pytest collects nothing in an environment
    return site
