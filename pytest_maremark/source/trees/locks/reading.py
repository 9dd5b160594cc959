"""Knows which files pin distributions, and hands each to the reader of its format.

A *pin* is the version, range or address that a file asks for. A `Declared` (`pins.py`) collects those of one file.
"""

import configparser
import posixpath
import re
from collections.abc import Callable

from . import pdm_files, pipenv_files, poetry_files, projects, pylock, requirements, uv_files
from .pins import Declared, PinFile

Reader = Callable[[Declared], None]
"""Reads the file of an empty `Declared`, and adds to it all that the file says."""

# A requirements or constraints file has one of those words in its name, or lies in a folder of that name.
_REQUIREMENTS = re.compile(r"(.*/)?([^/]*(requirements|constraints)[^/]*|(requirements|constraints)/.*)\.(txt|in|lock)")
_PYLOCK = re.compile(r"(.*/)?pylock(\.[^./]+)?\.toml")

_LOCK_READERS: dict[str, Reader] = {
    "uv.lock": uv_files.read_lock,
    "poetry.lock": poetry_files.read_lock,
    "pdm.lock": pdm_files.read_lock,
    "Pipfile.lock": pipenv_files.read_pipfile_or_lock,
    "Pipfile": pipenv_files.read_pipfile_or_lock,
}
_PROJECT_READERS: dict[str, Reader] = {
    "pyproject.toml": projects.read_pyproject,
    "setup.cfg": projects.read_setup_cfg,
    "setup.py": projects.read_setup_py,
}

# The readers do not check the shape of what they parse, so a malformed file raises any of these.
_ERRORS_OF_A_MALFORMED_FILE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, configparser.Error)


def only_pins(path: str) -> bool:
    """Returns whether a file holds dependency pins and nothing else, as a lock or a requirements file does."""
    if posixpath.basename(path) in _LOCK_READERS:
        return True
    return bool(_REQUIREMENTS.fullmatch(path) or _PYLOCK.fullmatch(path))


def may_pin(path: str) -> bool:
    """Returns whether a file may hold dependency pins, alone or among a project's other settings."""
    return only_pins(path) or posixpath.basename(path) in _PROJECT_READERS


def read_pins(file: PinFile) -> Declared:
    """Returns all that a file declares. A malformed file raises no error, and is noted in `Declared.wrong`.

    The key of such a note is the file's content, so the sides have the same mistake only if they have the same file.
    """
    declared = Declared(file)
    read = _reader_for(file)
    try:
        read(declared)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        declared.wrong[repr(error.object)] = f"{file.path}:{line}: it is not UTF-8 text; save it as UTF-8"
    except _ERRORS_OF_A_MALFORMED_FILE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        content = (file.tree / file.path).read_bytes()
        declared.wrong[repr(content)] = f"{file.path}: its pins cannot be read: {cause}"
    return declared


def _reader_for(file: PinFile) -> Reader:
    """Returns the reader for a file's name. `maremark_pins` may name any file, which is then read as requirements."""
    if file.name in _LOCK_READERS:
        return _LOCK_READERS[file.name]
    if file.name in _PROJECT_READERS:
        return _PROJECT_READERS[file.name]
    if _PYLOCK.fullmatch(file.path):
        return pylock.read_lock
    return requirements.read_requirements
