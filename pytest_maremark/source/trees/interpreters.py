"""Gives each tree a Python of its own for child processes, which pins the project without any environment variable.

That Python is a virtual environment with no packages. A `.pth` file in it adds the user's packages, makes `sys` name
the user's interpreter, and hands the import pins to `bootstrap/sitecustomize.py`.

To *pin* the project is to make a process import it from one tree, and the *import pins* (`imports.py`) say where it
lies there. A tree's *private packages* are its own versions of dependencies.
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

# A script names its interpreter at its top, so no more than this is read of any other program.
_SCRIPT_HEAD_BYTES = 400


def folder_for(tree: Path) -> Path:
    """Returns the folder of a tree's virtual environment, which lies beside the tree."""
    return tree.with_name(f"{tree.name}.python")


def programs_of(tree: Path) -> Path:
    """Returns the folder that holds a tree's Python and its scripts."""
    return _path_in(folder_for(tree), "scripts")


def _path_in(environment: Path, name: str) -> Path:
    return Path(sysconfig.get_path(name, "venv", {"base": str(environment), "platbase": str(environment)}))


def write_interpreter(tree: Path, finder_arguments: str) -> None:
    """Creates a tree's Python, or brings it up to date. `finder_arguments` are those of a `TreeFinder`, as JSON."""
    folder = folder_for(tree)
    is_posix = os.name == "posix"
    if not folder.exists():
        venv.EnvBuilder(symlinks=is_posix).create(folder)

    if is_posix:  # On Windows a script is a compiled launcher, which is pinned by variables instead.
        private_programs = tree.glob(".maremark/bin/*")
        users_programs = Path(sysconfig.get_path("scripts")).glob("*")
        _write_scripts(programs_of(tree), [*private_programs, *users_programs])

    startup_line = _startup_line(finder_arguments)
    (_path_in(folder, "purelib") / "maremark.pth").write_text(startup_line, encoding="ascii")


def _startup_line(finder_arguments: str) -> str:
    """Returns the text of the `.pth` file. Python runs a line of such a file if it begins with `import`."""
    users_python = (sys.executable, sys.prefix, sys.exec_prefix)
    statements = [
        "import site, sys",
        f"sys.executable, sys.prefix, sys.exec_prefix = {users_python!a}",
    ]
    for folder in _users_site_folders():
        statements.append(f"site.addsitedir({folder!a})")
    statements.append(f"sys.path.insert(0, {os.path.dirname(sitecustomize.__file__)!a})")
    statements.append(f"sys.{sitecustomize.ATTRIBUTE} = {finder_arguments!a}")
    return "; ".join(statements) + "\n"


def _users_site_folders() -> list[str]:
    """Returns the folders of installed packages that this process uses, in the order in which it searches them."""
    folders = list(site.getsitepackages())
    personal_folder = site.getusersitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(personal_folder)
    in_use = [folder for folder in folders if folder in sys.path]
    return sorted(in_use, key=sys.path.index)


def _write_scripts(bin_folder: Path, programs: list[Path]) -> None:
    """Fills the `bin` folder of a tree's Python anew. Of two programs with the same name, the first counts."""
    for script in bin_folder.iterdir():
        if not script.is_symlink():  # The links are the interpreter itself.
            script.unlink()
    for program in programs:
        if not (bin_folder / program.name).exists():
            with contextlib.suppress(OSError):
                _copy_program(program, bin_folder)


def _copy_program(program: Path, bin_folder: Path) -> None:
    """Copies a script that the user's Python runs, and changes it so that the tree's Python does.

    Any other program is copied only if it belongs to a private package of the tree.
    """
    users_python = os.fsencode(os.path.dirname(sys.executable)) + b"/python"
    trees_python = os.fsencode(bin_folder) + b"/python"
    with program.open("rb") as file:
        head = file.read(_SCRIPT_HEAD_BYTES)
        if head.startswith(b"#!") and users_python in head:
            script = bin_folder / program.name
            script.write_bytes(head.replace(users_python, trees_python, 1) + file.read())
            script.chmod(0o755)
        elif program.parent.parent.name == ".maremark":
            shutil.copy(program, bin_folder)
