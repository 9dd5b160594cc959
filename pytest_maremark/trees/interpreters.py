"""A Python of each tree's own, for child processes. It pins the project without any environment variable.

It is a virtual environment that holds nothing: it takes the user's packages, and then calls itself by their name.
"""

import os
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
        for script in (folder / "bin").glob("[aA]ctivate*"):
            script.unlink()
    for link in (link for link in (folder / "bin").iterdir() if not link.exists()):
        link.unlink()
    for script in tree.glob(".maremark/bin/*"):  # of the tree's own versions of dependencies
        if not (folder / "bin" / script.name).exists():
            (folder / "bin" / script.name).symlink_to(script)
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
