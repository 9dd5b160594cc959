"""`python -m pytest`, started before its arguments are known. PYTEST_DONT_REWRITE

While it waits, it does what runs none of the project's code: it imports pytest and us, and compiles test modules.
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

_OURS = [
    "pytest_maremark.plugin.entry",
    "pytest_maremark.plugin.journaling.session",
    "pytest_maremark.source.trees.imports",
]


def main() -> None:
    to_compile = json.loads(sys.stdin.buffer.readline() or "[]")
    command: list[bytes] = []
    waiting = threading.Thread(target=lambda: command.append(sys.stdin.buffer.readline()))
    waiting.start()
    for name in (*OWN_MODULES, *(_OURS if to_compile else ())):
        importlib.import_module(name)
    with warnings.catch_warnings(action="ignore"):
        for file in to_compile:
            if not command:
                compileall.compile_file(file, quiet=2)
    gc.freeze()  # collections need not walk pytest's own modules again and again
    waiting.join()
    if command[0]:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        folder, *sys.argv[1:] = json.loads(command[0])
        entering.enter(Permit.load_from(folder))
        runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
