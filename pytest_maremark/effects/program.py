"""Runs a Python program under the permit in a folder: `python -c START FOLDER PROGRAM ARGUMENTS...`.

The program finds none of the Python modules that confinement has loaded, so it can time its own imports of them.

A *permit* says what the process may do, and whether it is *confined* to its own folders (see `permits.py`).
"""

import sys

from . import entering
from .permits import Permit

START = f"import sys; known = set(sys.modules); import {__name__} as program; program.main(known)"
"""This source lists the modules that are loaded before it imports anything of ours."""


def main(known_modules: set[str]) -> None:
    """Puts the permit into force, and runs the program with only `known_modules` and compiled modules loaded."""
    permit_folder, *program_and_arguments = sys.argv[1:]
    sys.argv[:] = program_and_arguments
    entering.enter(Permit.load_from(permit_folder))
    program_file = sys.argv[0]
    with open(program_file, "rb") as stream:
        code = compile(stream.read(), program_file, "exec")
    _forget_modules_except(known_modules)
    exec(code, {"__name__": "__main__"})


def _forget_modules_except(known_modules: set[str]) -> None:
    """Removes the other modules from `sys.modules`. Compiled ones stay, since they cannot be loaded a second time."""
    for name in sys.modules.keys() - known_modules:
        file = getattr(sys.modules[name], "__file__", "")
        if str(file).endswith(".py"):
            del sys.modules[name]
