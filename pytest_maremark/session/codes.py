"""Finding code: its syntax, its objects, and the file of a module."""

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


_ONLY_LOOK = (os.path.dirname(os.path.dirname(__file__)) + os.sep, inspect.__file__)
NOT_PYTHON = (SyntaxError, ValueError, RecursionError)
"""What parsing a source, or walking its syntax, may raise."""
_NAMESPACE_OF_A_MODULE = vars(ModuleType)["__dict__"]
"""The interpreter's own descriptor, which no subclass of a module can override."""


class _Real:
    """Class attributes, because pyfakefs and mocks replace what a module holds by name."""

    file = io.FileIO
    frame = staticmethod(sys._getframe)


def read_file(file: str) -> bytes:
    """Returns nothing for a file that cannot be read."""
    try:
        with _Real.file(file) as stream:
            return stream.read()
    except (OSError, ValueError):
        return b""


def syntax_of(source: str | bytes) -> ast.Module:
    """Its warnings are the project's to see when it is imported, and its filters may make errors of them."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Itself, and all that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def live_functions() -> list[tuple[FunctionType, CodeType]]:
    """Every function of this process, with its code."""
    return [(found, found.__code__) for found in gc.get_objects() if type(found) is FunctionType]


def loaded_modules() -> dict[str, object]:
    """Returns a copy of `sys.modules` without the keys that are no names.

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
    """For the handler of an audit event: the code that raised the event, unless only C code is running."""
    reader = _Real.frame(2).f_back
    return reader.f_code if reader else None


def only_looks(reader: CodeType | None) -> bool:
    """Whether this code, which has read a function's own, is known not to run it by other means."""
    return reader is not None and reader.co_filename.startswith(_ONLY_LOOK)
