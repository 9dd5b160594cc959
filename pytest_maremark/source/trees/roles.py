"""Tells what a file is for, as far as its name does. A name is never proof that a file has no effect."""

import re
from pathlib import PurePosixPath

_DOCUMENT = re.compile(
    r"""
    (.*/)?([A-Z_-]+(\.txt)?|.*\.(md|rst))   # LICENSE, NOTICE.txt, Markdown or reStructuredText, in any folder
    | (docs?|\.\w+|changelog\.d)/.*         # anything in the manual, a hidden folder or the changelog, at the top
    | \.[\w.-]*                             # a hidden file at the top
    """,
    re.VERBOSE,
)
_AUXILIARY_FOLDER = re.compile(
    r"tests?|testing|benchmarks?|docs?|examples?|scripts|tools|_?vendor(ed)?|third_?party|build|\..*"
)
_NATIVE_SOURCE_SUFFIXES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".cu", ".m", ".s", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".zig", ".go", ".cmake"),
}
_NATIVE_BUILD_FILES = {"setup.py", "Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"}


def is_document(path: str) -> bool:
    """Returns whether a file is written for people. The hidden files of tools and of CI count as documents too."""
    return bool(_DOCUMENT.fullmatch(path))


def is_configuration(path: str) -> bool:
    return path.endswith((".toml", ".ini", ".cfg", ".env"))


def is_auxiliary(folder: str) -> bool:
    """Returns whether a folder holds tests, examples or tools, and not the project's own packages."""
    return any(_AUXILIARY_FOLDER.fullmatch(name) for name in folder.split("/"))


def is_native_source(path: str) -> bool:
    """Returns whether a file is the source of compiled code, or describes how to build such code."""
    return PurePosixPath(path).suffix.lower() in _NATIVE_SOURCE_SUFFIXES or is_native_build_file(path)


def is_native_build_file(path: str) -> bool:
    return PurePosixPath(path).name in _NATIVE_BUILD_FILES


def is_native_product(path: str) -> bool:
    """Returns whether a file is a compiled library or extension module, such as `_speedups.so` or `libz.so.1`."""
    return path.endswith((".so", ".pyd", ".dylib", ".dll")) or ".so." in path
