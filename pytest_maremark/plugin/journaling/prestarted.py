"""A program that is `python -m pytest`, but is started before its arguments are known. PYTEST_DONT_REWRITE

It reads two lines of JSON from its input. The first lists test modules to compile. The second is the command: the
folder of its permit, and then pytest's arguments. If the input closes before a command comes, it ends.

While it waits, it does what runs none of the project's code: it imports pytest and us, and compiles those modules.

The *permit* says what effects the session may have, and is put into force before pytest runs (`effects/permits.py`).
"""

import compileall
import gc
import importlib
import json
import os
import runpy
import sys
import threading
import warnings

from pytest_maremark.effects import entering
from pytest_maremark.effects.permits import Permit
from pytest_maremark.runner.items.pytest_private import OWN_MODULES

_OUR_MODULES = [
    "pytest_maremark.plugin.entry",
    "pytest_maremark.plugin.journaling.session",
    "pytest_maremark.source.trees.imports",
]

_NO_OUTPUT = 2
"""At this level of `quiet`, `compileall` does not even print errors."""


def main() -> None:
    command_line = _warm_up_until_the_command_comes()
    if not command_line:
        return
    # The input was the controller's pipe, which no test is to read.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    permit_folder, *arguments = json.loads(command_line)
    sys.argv[1:] = arguments
    entering.enter(Permit.load_from(permit_folder))
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def _warm_up_until_the_command_comes() -> bytes:
    """Returns the line with the command, which is empty if the input has closed."""
    files_to_compile = json.loads(sys.stdin.buffer.readline() or "[]")
    received_lines: list[bytes] = []
    reader = threading.Thread(target=lambda: received_lines.append(sys.stdin.buffer.readline()))
    reader.start()

    modules_to_import = list(OWN_MODULES)
    if files_to_compile:
        modules_to_import += _OUR_MODULES
    for name in modules_to_import:
        importlib.import_module(name)
    with warnings.catch_warnings(action="ignore"):
        for file in files_to_compile:
            if received_lines:
                break
            compileall.compile_file(file, quiet=_NO_OUTPUT)
    gc.freeze()  # Garbage collections need not walk pytest's own modules again and again.

    reader.join()
    return received_lines[0]


if __name__ == "__main__":
    main()
