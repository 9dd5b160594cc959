"""`python -m pytest`, started before its arguments are known. PYTEST_DONT_REWRITE

While it waits for them, it does what runs none of the project's code: it imports pytest, and compiles test modules.
"""

import compileall
import importlib
import json
import os
import runpy
import sys
import threading
import warnings

from .pytest_private import OWN_MODULES


def main() -> None:
    to_compile = json.loads(sys.stdin.buffer.readline() or "[]")
    command: list[bytes] = []
    waiting = threading.Thread(target=lambda: command.append(sys.stdin.buffer.readline()))
    waiting.start()
    for name in OWN_MODULES:
        importlib.import_module(name)
    with warnings.catch_warnings(action="ignore"):
        for file in to_compile:
            if not command:
                compileall.compile_file(file, quiet=2)
    waiting.join()
    if command[0]:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        sys.argv[1:] = json.loads(command[0])
        runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
