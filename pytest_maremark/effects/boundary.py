"""What is a confined run's own. The supervisor and the guard both ask here, so they refuse the same things."""

import errno
import os
import stat
from collections.abc import Sequence
from typing import Literal

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .notes import Note

__builtins__ = REAL_BUILTINS

Change = Literal[
    "create",  # makes a new name, and fails if that exists
    "replace",  # writes a file from its start, or puts another in its place
    "update",  # appends to a file, or opens it for both reading and writing
    "remove",
    "touch",  # changes a mode, an owner or a time
]

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts")
"""Writing to these reaches nothing but the process's own terminals."""
SHARED_MEMORY = "/dev/shm"
"""`multiprocessing` keeps its locks here."""
_LOOPBACK_NAMES = ("", "localhost", "0.0.0.0", "::", "::1")
DNS_PORT = 53
_SEPARATOR = os.sep  # a test may replace it


def is_inside(path: str, folders: Sequence[str]) -> bool:
    return any(path == folder or path.startswith(folder + _SEPARATOR) for folder in folders)


def is_loopback(host: str) -> bool:
    return host in _LOOPBACK_NAMES or host.removeprefix("::ffff:").startswith("127.") or host.endswith(".localhost")


def is_bytecode(path: str) -> bool:
    """Python writes it where it can, and does without it where it cannot."""
    return "__pycache__" in path


def change_of_open(flags: int) -> Change | None:
    """Returns None where the file is only read."""
    if flags & os.O_TRUNC:
        return "replace"
    if flags & os.O_EXCL and flags & os.O_CREAT:
        return "create"
    if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return "update"
    return None


class Boundary:
    def __init__(self, own_folders: Sequence[str]) -> None:
        self._own = [*own_folders, *DEVICES, os.path.abspath(os.devnull)]
        self._own_shared_memory: list[str] = []

    def holds(self, path: str) -> bool:
        return is_inside(path, self._own) or is_inside(path, self._own_shared_memory)

    def refusal_to_write(self, path: str, change: Change) -> Note | None:
        """Returns None where the call may go on. `path` has no link in it."""
        if self.holds(path):
            return None
        try:
            status = os.lstat(path)
        except OSError:
            status = None
        if status is None and os.path.dirname(path) == SHARED_MEMORY:
            self._own_shared_memory.append(path)
            return None
        overwrites = status is not None and stat.S_ISREG(status.st_mode) and status.st_size > 0 and change != "update"
        return Note("output" if overwrites else "store", path, was_refused=True)


def fails_anyway(path: str, change: Change) -> OSError | None:
    """Returns the error of a call that could have no effect, such as the making of a folder that is there.

    Libraries make such calls to be sure of their folders, and must get the answer that they expect.
    """
    exists = os.path.lexists(path)
    if change == "create" and exists:
        return OSError(errno.EEXIST, os.strerror(errno.EEXIST), path)
    if change in ("remove", "touch") and not exists:
        return OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return None
