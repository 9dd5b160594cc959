"""Finding code: its syntax, its objects, and the file of a module."""

import ast
import gc
import inspect
import io
import os
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

_ONLY_LOOK = (os.path.dirname(os.path.dirname(__file__)) + os.sep, inspect.__file__)
NOT_PYTHON = (SyntaxError, ValueError, RecursionError)
"""What parsing a source, or walking its syntax, may raise."""


class _Real:
    """A class attribute, because pyfakefs and mocks replace what a module holds by name."""

    file = io.FileIO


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


def file_of(module: object) -> str | None:
    """Read through `__dict__`, since a lazy module imports itself when it is asked for anything."""
    file = object.__getattribute__(module, "__dict__").get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) else None


def only_looks(reader: CodeType) -> bool:
    """Whether this code, which has read a function's own, is known not to run it by other means."""
    return reader.co_filename.startswith(_ONLY_LOOK)
