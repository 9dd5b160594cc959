"""Runs a Python program under the permit in a folder: `python -c START FOLDER PROGRAM ARGUMENTS...`.

The program finds none of the modules that confinement has loaded, so it can time its own imports of them.
"""

import sys

from . import entering
from .permits import Permit

START = f"import sys; known = set(sys.modules); import {__name__} as program; program.main(known)"


def main(known_modules: set[str]) -> None:
    folder, *sys.argv[:] = sys.argv[1:]
    entering.enter(Permit.load_from(folder))
    with open(sys.argv[0], "rb") as file:
        code = compile(file.read(), sys.argv[0], "exec")
    # A compiled module cannot be loaded a second time.
    for name in sys.modules.keys() - known_modules:
        if str(getattr(sys.modules[name], "__file__", "")).endswith(".py"):
            del sys.modules[name]
    exec(code, {"__name__": "__main__"})
