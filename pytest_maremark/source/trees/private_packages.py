"""Laying a distribution over the shared environment in one tree, or taking an installed one away there."""

import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from .environment import modules_of
from .imports import HIDDEN, SITE


def lay(distribution: metadata.Distribution, tree: Path, *, replaces: bool = True) -> set[str]:
    """Returns its files, by their paths in the tree. Without `replaces`, it only adds those that the tree lacks."""
    site, laid = _site(tree), set()
    for file in distribution.files or ():
        source, target = Path(str(file.locate())), (site.parent if file.parts[0] == "bin" else site) / file
        is_its_own = file.parts[0] != ".." and file.suffix != ".pyc" and not file.is_absolute()
        if is_its_own and source.is_file() and (replaces or not target.exists()):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
            laid.add(target.relative_to(tree).as_posix())
    for module in modules_of(distribution):
        (site / f"{module}{HIDDEN}").unlink(missing_ok=True)
    return laid


def hide(modules: Iterable[str], tree: Path) -> set[str]:
    """Those of these modules that the tree has no copy of. Returns the files that mark them."""
    site = _site(tree)
    places = {module: site.joinpath(*module.split(".")) for module in modules}
    absent = (
        name for name, place in places.items() if not (place.exists() or any(place.parent.glob(f"{place.name}.*")))
    )
    marks = {f"{module}{HIDDEN}" for module in absent}
    for mark in marks:
        (site / mark).touch()
    return {f"{SITE}/{mark}" for mark in marks}


def _site(tree: Path) -> Path:
    (site := tree / SITE).mkdir(parents=True, exist_ok=True)
    (site.parent / "pyvenv.cfg").touch()  # pytest collects nothing in an environment
    return site
