"""What a file is for, as far as its name tells. A name is never proof that a file has no effect."""

import re
from pathlib import PurePosixPath

_DOCUMENT = re.compile(r"(.*/)?([A-Z_-]+(\.txt)?|.*\.(md|rst))|(docs?|\.\w+|changelog\.d)/.*|\.[\w.-]*")
_AUXILIARY_FOLDER = re.compile(
    r"tests?|testing|benchmarks?|docs?|examples?|scripts|tools|_?vendor(ed)?|third_?party|build|\..*"
)
_NATIVE_SOURCES = {
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".cu", ".m", ".s", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".zig", ".go", ".cmake"),
}
_NATIVE_BUILD = {"setup.py", "Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"}


def is_document(path: str) -> bool:
    """The files of tools and of CI count as documents too."""
    return bool(_DOCUMENT.fullmatch(path))


def is_configuration(path: str) -> bool:
    return path.endswith((".toml", ".ini", ".cfg", ".env"))


def is_auxiliary(folder: str) -> bool:
    """Whether the folder holds tests, examples or tools, and not the project's own packages."""
    return any(map(_AUXILIARY_FOLDER.fullmatch, folder.split("/")))


def is_native_source(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _NATIVE_SOURCES or is_native_build_file(path)


def is_native_build_file(path: str) -> bool:
    return PurePosixPath(path).name in _NATIVE_BUILD


def is_native_product(path: str) -> bool:
    return path.endswith((".so", ".pyd", ".dylib", ".dll")) or ".so." in path
