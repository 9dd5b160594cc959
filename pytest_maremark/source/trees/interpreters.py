"""A Python of each tree's own, for child processes. It pins the project without any environment variable.

It is a virtual environment that holds nothing: it takes the user's packages, and then calls itself by their name.
"""

import contextlib
import os
import shutil
import site
import sys
import sysconfig
import venv
from pathlib import Path

from .bootstrap import sitecustomize


def folder_for(tree: Path) -> Path:
    return tree.with_name(f"{tree.name}.python")


def write_interpreter(tree: Path, finder_arguments: str) -> None:
    folder = folder_for(tree)
    if not folder.exists():
        venv.EnvBuilder(symlinks=True).create(folder)
    _write_scripts(folder / "bin", [*tree.glob(".maremark/bin/*"), *Path(sysconfig.get_path("scripts")).glob("*")])
    packages = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    steps = [
        "import site, sys",
        f"sys.executable, sys.prefix, sys.exec_prefix = {(sys.executable, sys.prefix, sys.exec_prefix)!a}",
        *(f"site.addsitedir({path!a})" for path in sorted(filter(sys.path.__contains__, packages), key=sys.path.index)),
        f"sys.path.insert(0, {os.path.dirname(sitecustomize.__file__)!a})",
        f"sys.{sitecustomize.ATTRIBUTE} = {finder_arguments!a}",
    ]
    own = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder), "platbase": str(folder)}))
    (own / "maremark.pth").write_text("; ".join(steps) + "\n", encoding="ascii")


def _write_scripts(folder: Path, programs: list[Path]) -> None:
    """Copies the scripts that the user's Python runs, for the tree's own to run. Of two of a name, the first counts."""
    users, own = (os.fsencode(place) + b"/python" for place in (os.path.dirname(sys.executable), folder))
    for script in (script for script in folder.iterdir() if not script.is_symlink()):
        script.unlink()
    for program in (program for program in programs if not (folder / program.name).exists()):
        with contextlib.suppress(OSError), program.open("rb") as file:
            if (head := file.read(400)).startswith(b"#!") and users in head:
                (folder / program.name).write_bytes(head.replace(users, own, 1) + file.read())
                (folder / program.name).chmod(0o755)
            elif program.parent.parent.name == ".maremark":
                shutil.copy(program, folder)
