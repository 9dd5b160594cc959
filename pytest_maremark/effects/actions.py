"""Interprets Python's audit events: which of them start a program, use the network or use a file, and which file.

This runs in audit hooks inside the user's tests. So it calls nothing that a test may have replaced with a mock, and
it keeps its calls shallow, since a test may be near the end of its stack.
"""

import os
import sys
from collections.abc import Callable
from stat import S_ISREG
from typing import Any, NamedTuple

from pytest_maremark.session import silent_calls
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .boundary import NULL_DEVICE, Change, change_of_open

__builtins__ = REAL_BUILTINS

STARTS_A_PROGRAM = {
    "subprocess.Popen",
    "os.posix_spawn",
    "os.system",
    "os.exec",
    "os.spawn",
    "os.startfile",
    "_posixsubprocess.fork_exec",
    "_winapi.CreateProcess",
}
SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg", silent_calls.SENDS_TO_AN_ADDRESS}
"""The arguments of each of these events are the socket and the address."""
LOOKS_UP_A_HOST = {"socket.getaddrinfo", "socket.gethostbyname"}


class _PathInAnEvent(NamedTuple):
    """Says where a path stands among the arguments of an audit event, and what the call does to it."""

    path_index: int
    folder_index: int | None
    """The index of the `dir_fd` from which a relative path starts, or None if the event has none."""
    change: Change


_PATHS_BY_EVENT: dict[str, list[_PathInAnEvent]] = {
    "os.mkdir": [_PathInAnEvent(0, 2, "create")],
    "os.symlink": [_PathInAnEvent(1, 2, "create")],
    "os.link": [_PathInAnEvent(0, 2, "touch"), _PathInAnEvent(1, 3, "create")],
    "os.rename": [_PathInAnEvent(0, 2, "remove"), _PathInAnEvent(1, 3, "replace")],
    "os.remove": [_PathInAnEvent(0, 1, "remove")],
    "os.rmdir": [_PathInAnEvent(0, 1, "remove")],
    "shutil.rmtree": [_PathInAnEvent(0, 1, "remove")],
    "os.truncate": [_PathInAnEvent(0, None, "replace")],
    "os.chmod": [_PathInAnEvent(0, 2, "touch")],
    "os.chown": [_PathInAnEvent(0, 3, "touch")],
    "os.utime": [_PathInAnEvent(0, 3, "touch")],
    "os.chflags": [_PathInAnEvent(0, None, "touch")],
    "os.setxattr": [_PathInAnEvent(0, None, "touch")],
    "os.removexattr": [_PathInAnEvent(0, None, "touch")],
    "_winapi.CopyFile2": [_PathInAnEvent(1, None, "replace")],
}
USES_A_FILE = {*_PATHS_BY_EVENT, "open", "sqlite3.connect"}
"""The events that `files_used_by` understands."""
_NO_FOLDER = (None, -1)
"""An event has one of these for its `dir_fd` if the caller gave none."""


class Real:
    """Keeps the real functions as class attributes, because pyfakefs and mocks replace what a module holds by name."""

    cwd = os.getcwd
    fspath = os.fspath
    stat = os.stat
    frame = sys._getframe
    normalise: Callable[..., str] = os.path.normpath
    separator = os.sep
    null_device = os.devnull
    encoding = sys.getfilesystemencoding()

    @staticmethod
    def exists(path: str) -> bool:
        try:
            Real.stat(path)
        except (OSError, ValueError):
            return False
        return True

    @staticmethod
    def is_file(path: str) -> bool:
        return Real.exists(path) and S_ISREG(Real.stat(path).st_mode)


class FileUse(NamedTuple):
    """A file that a call is about to read or change."""

    path: str
    """It is absolute, but its links are not resolved."""
    change: Change | None
    """None means that the file is only read."""


def files_used_by(event: str, arguments: tuple[Any, ...]) -> list[FileUse]:
    """Returns the files that an event of `USES_A_FILE` is about.

    An event does not tell what a descriptor stands for. So a file is left out if it is given as a descriptor, or by a
    path that is relative to the descriptor of a folder.
    """
    names_and_changes: list[tuple[object, Change | None]] = []
    if event == "open":
        flags = arguments[2]
        names_and_changes.append((arguments[0], change_of_open(flags)))
    elif event == "sqlite3.connect":
        names_and_changes = _file_of_a_database(arguments[0])
    else:
        for path_index, folder_index, path_change in _PATHS_BY_EVENT[event]:
            starts_from_a_descriptor = folder_index is not None and arguments[folder_index] not in _NO_FOLDER
            if not starts_from_a_descriptor or _is_absolute(as_text(arguments[path_index])):
                names_and_changes.append((arguments[path_index], path_change))

    uses = []
    try:
        for name, change in names_and_changes:
            path = as_text(name)
            if path:
                uses.append(FileUse(absolute(path), change))
    except (FileNotFoundError, TypeError):
        # The working folder is gone, or the name is no valid path. Either way, the call itself will fail.
        return []
    return uses


def _file_of_a_database(database: object) -> list[tuple[object, Change | None]]:
    """Returns the name of the file that SQLite opens, with its change. The list is empty for a database in memory."""
    name = as_text(database)
    options = ""
    if name.startswith("file:"):
        location = name.removeprefix("file:").removeprefix("//")
        name, _, options = location.partition("?")
    if name == ":memory:" or "mode=memory" in options:
        return []
    is_read_only = "mode=ro" in options or "immutable=1" in options
    return [(name, None if is_read_only else "update")]


def as_text(name: object) -> str:
    """Returns a path or a host as a string. For anything else, such as a descriptor, the string is empty."""
    if not isinstance(name, str | bytes | os.PathLike):
        return ""
    path = Real.fspath(name)
    if isinstance(path, bytes):
        return path.decode(Real.encoding, "surrogateescape")
    return path


def absolute(path: str) -> str:
    """Does what `os.path.abspath` does, without calling anything that a test can replace."""
    if path == Real.null_device:  # On Windows, this name means the same in every folder.
        return NULL_DEVICE
    if not _is_absolute(path):
        path = Real.cwd() + Real.separator + path
    return Real.normalise(path)


def _is_absolute(path: str) -> bool:
    has_a_drive_letter = path[1:2] == ":"
    return path.startswith(("/", Real.separator)) or has_a_drive_letter
