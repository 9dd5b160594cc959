"""Finds code without running any of it: a file's syntax, code objects, and the globals and file of a module."""

import ast
import gc
import inspect
import io
import os
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


NOT_PYTHON = (SyntaxError, ValueError, RecursionError)
"""Parsing a source, or walking its syntax, may raise these."""
_OUR_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FILES_THAT_ONLY_INSPECT = (_OUR_PACKAGE, inspect.__file__)
"""Code whose file begins with one of these reads a function's `__code__` only to learn about the function."""
_NAMESPACE_OF_A_MODULE = vars(ModuleType)["__dict__"]
"""This is the interpreter's own descriptor, which no subclass of a module can override."""


class _Real:
    """Keeps the real functions as class attributes, because pyfakefs and mocks replace what a module holds by name."""

    file = io.FileIO
    frame = staticmethod(sys._getframe)


def read_file(file: str) -> bytes:
    """Returns the content of a real file, even under pyfakefs. Returns no bytes if the file cannot be read."""
    try:
        with _Real.file(file) as stream:
            return stream.read()
    except (OSError, ValueError):
        return b""


def syntax_of(source: str | bytes) -> ast.Module:
    """Parses a source, and gives none of its warnings.

    They are the project's to see when it imports the source, and the project's filters may make errors of them.
    """
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yields the code itself, and then all code that is defined inside it, at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def live_functions() -> list[tuple[FunctionType, CodeType]]:
    """Returns every function of this process, with its code. This searches the whole heap."""
    return [(value, value.__code__) for value in gc.get_objects() if type(value) is FunctionType]


def loaded_modules() -> dict[str, object]:
    """Returns a copy of `sys.modules` without the keys that are not strings.

    A value may be anything: None, a lazy module, a proxy, or cffi's `Lib`. Read it with `namespace_of` alone.
    """
    return {name: module for name, module in sys.modules.copy().items() if type(name) is str}


def namespace_of(module: object) -> dict[str, Any]:
    """Returns a module's globals, and an empty dictionary for anything else. It runs none of the object's code.

    A lazy module imports itself when it is asked for anything, and `isinstance` believes a proxy's `__class__`.
    """
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: dict[str, Any] = _NAMESPACE_OF_A_MODULE.__get__(module)
    return namespace


def file_of(module: object) -> str | None:
    """Returns a module's `__file__`, or None if it has none that is a string. It runs none of the object's code."""
    file = namespace_of(module).get("__file__")
    return file if issubclass(type(file), str) else None


def module_files() -> dict[str, str]:
    """Returns the file of each loaded module that has one, by the module's name."""
    files = {}
    for name, module in loaded_modules().items():
        file = file_of(module)
        if file is not None:
            files[name] = file
    return files


def source_of_the_event() -> CodeType | None:
    """Returns the code that raised the current audit event, or None if only C code is running.

    This counts frames, so the event's handler must call it directly.
    """
    # Frame 0 is this function, frame 1 is the handler, and frame 2 is the audit hook of `faults.py`.
    raiser = _Real.frame(2).f_back
    return raiser.f_code if raiser else None


def only_inspects(reader: CodeType | None) -> bool:
    """Returns whether the reader of a function's `__code__` is known not to run that code by other means."""
    return reader is not None and reader.co_filename.startswith(_FILES_THAT_ONLY_INSPECT)
