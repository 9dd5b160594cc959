"""Says which files belong to a confined run.

The supervisor and the guard both ask here, so they refuse the same things.

A *confined* run may change only its own files. The *supervisor* enforces that with Linux's help, and the *guard* with
audit hooks elsewhere. A *refusal* is the `Note` that they log when they fail a call (see `notes.py`).
"""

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
"""What a call does to a path."""

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts")
"""Every run may write to these, since that reaches nothing but the process's own terminals."""
NULL_DEVICE = os.path.abspath(os.devnull)
SHARED_MEMORY = "/dev/shm"
"""`multiprocessing` keeps its locks here, so a run may make new files in this folder."""
_LOOPBACK_NAMES = ("", "localhost", "0.0.0.0", "::", "::1")
_SEPARATOR = os.sep  # A test may replace `os.sep`.


def is_inside(path: str, folders: Sequence[str]) -> bool:
    """Returns whether the path is one of the folders, or lies below one. It compares only their text."""
    return any(path == folder or path.startswith(folder + _SEPARATOR) for folder in folders)


def is_loopback(host: str) -> bool:
    """Returns whether a host's name or address plainly means this machine. It asks no name server."""
    if host in _LOOPBACK_NAMES:
        return True
    as_ipv4 = host.removeprefix("::ffff:")
    return as_ipv4.startswith("127.") or host.endswith(".localhost")


def is_bytecode(path: str) -> bool:
    """Returns whether the path belongs to Python's cache of bytecode.

    Python writes that where it can, and does without it where it cannot. So such a write is never worth a note.
    """
    return "__pycache__" in path


def change_of_open(flags: int) -> Change | None:
    """Returns what opening a file with these flags does to it, or None if the file is only read."""
    if flags & os.O_TRUNC:
        return "replace"
    if flags & os.O_EXCL and flags & os.O_CREAT:
        return "create"
    if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return "update"
    return None


class Boundary:
    """The paths that one confined run may change: its folders, harmless devices, and shared memory that it has made."""

    def __init__(self, own_folders: Sequence[str]) -> None:
        self._writable = [*own_folders, *DEVICES, NULL_DEVICE, os.path.realpath(NULL_DEVICE)]
        self._shared_memory_files: list[str] = []

    def contains(self, path: str) -> bool:
        return is_inside(path, self._writable) or is_inside(path, self._shared_memory_files)

    def refusal_to_write(self, path: str, change: Change) -> Note | None:
        """Returns the note of a refusal, or None if the call may go on. The caller has resolved the path's links."""
        if self.contains(path):
            return None
        try:
            status = os.lstat(path)
        except OSError:
            status = None
        if status is None and os.path.dirname(path) == SHARED_MEMORY:
            # The run is making this file, so it may also change and remove it later.
            self._shared_memory_files.append(path)
            return None
        has_content = status is not None and stat.S_ISREG(status.st_mode) and status.st_size > 0
        overwrites = has_content and change != "update"
        return Note("output" if overwrites else "store", path, was_refused=True)


def unavoidable_error(path: str, change: Change) -> OSError | None:
    """Returns the error with which the call would fail even if it were allowed, or None if it might succeed.

    Such a call has no effect. Libraries make a folder that is already there just to be sure of it, for example, and
    they must get the error that they expect.
    """
    exists = os.path.lexists(path)
    if change == "create" and exists:
        return OSError(errno.EEXIST, os.strerror(errno.EEXIST), path)
    if change in ("remove", "touch") and not exists:
        return OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return None
