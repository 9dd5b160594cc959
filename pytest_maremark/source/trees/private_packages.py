"""Installs a distribution in one tree alone, or hides an installed one from that tree.

The user's environment is never changed. A tree's private packages lie in its own `SITE` folder, which its import pins
put before the installed versions. Those *import pins* (`imports.py`) say where the tree's processes import from.
"""

import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from .environment import modules_of
from .imports import HIDDEN, SITE


def install_privately(distribution: metadata.Distribution, tree: Path, *, replaces: bool = True) -> set[str]:
    """Installs a distribution as a private package of a tree, and returns the paths in the tree that it wrote.

    Without `replaces`, it only adds the files that the tree lacks.
    """
    site = _make_site(tree)
    written = set()
    for file in distribution.files or ():
        top_folder = file.parts[0]
        lies_outside_its_site = top_folder == ".." or file.is_absolute()
        if lies_outside_its_site or file.suffix == ".pyc":
            continue
        source = Path(str(file.locate()))
        # Scripts go beside the site, where `interpreters.py` looks for them.
        target = site.parent / file if top_folder == "bin" else site / file
        if source.is_file() and (replaces or not target.exists()):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
            written.add(target.relative_to(tree).as_posix())

    for module in modules_of(distribution):
        (site / f"{module}{HIDDEN}").unlink(missing_ok=True)
    return written


def hide(modules: Iterable[str], tree: Path) -> set[str]:
    """Makes these installed modules fail to import in a tree, unless it has a private copy of them.

    Returns the paths in the tree of the files that mark them as hidden.
    """
    site = _make_site(tree)
    markers = {f"{module}{HIDDEN}" for module in modules if not _is_in_site(module, site)}
    for marker in markers:
        (site / marker).touch()
    return {f"{SITE}/{marker}" for marker in markers}


def _is_in_site(module: str, site: Path) -> bool:
    """Returns whether the site has a folder for the module, or a file of its name with any suffix."""
    path = site.joinpath(*module.split("."))
    return path.exists() or any(path.parent.glob(f"{path.name}.*"))


def _make_site(tree: Path) -> Path:
    """Returns the folder of a tree's private packages, which it creates if need be."""
    site = tree / SITE
    site.mkdir(parents=True, exist_ok=True)
    (site.parent / "pyvenv.cfg").touch()  # pytest collects nothing in a folder that looks like an environment.
    return site
