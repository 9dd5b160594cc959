"""Runs the portable tests on a real Windows CPython, under Wine: `python -m tests.wine [PYTEST ARGUMENTS]`.

    __main__.py       copies the checkout to drive D, and runs pytest there
    machine.py        sets up the Windows machine, once, and runs programs on it
    git.c             is its `git.exe`, which hands each call to Linux
    git_on_linux.py   translates the paths of such a call, and runs the real git

It needs Debian's `wine`, `wine64` and `gcc-mingw-w64-x86-64-win32`, and `micromamba` for the Windows build of Python.
As on GitHub's runners, the checkout lies on drive D and the temporary folder on drive C.
"""
