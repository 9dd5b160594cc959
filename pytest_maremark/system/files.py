"""Files: where our own lie, how to lock one, and how to notice that any process has opened one."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterable
from typing import IO

from .platforms import LINUX

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
"""The path of each file of this plugin begins with this text."""

_IN_OPEN = 0x20
"""The mask that asks inotify for an event whenever a file is opened, from <sys/inotify.h>."""

_EVENT_FORMAT = "iIII"
"""An inotify event holds a watch, a mask, a cookie and the length of a name. The watch of a file gives no name."""

_OVERFLOW_WATCH = -1
"""inotify reports this in place of a watch when its queue was full, and events were lost."""

_READ_BYTES = 2**16
"""The queue of events is read in pieces of this size."""


def try_lock(file: IO[bytes]) -> bool:
    """Tries to lock an open file without waiting, and returns whether that worked.

    The system releases the lock when this process ends, however it ends.
    """
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


class FileOpens:
    """Tells which of the given files any process has opened, through Linux's inotify. Elsewhere it tells nothing."""

    def __init__(self, files: Iterable[str]) -> None:
        self.is_working = LINUX
        self._files_by_watch: dict[int, list[str]] = {}
        """Several paths share one watch if they lead to the same file."""
        self._unwatched: list[str] = []
        if LINUX:
            existing = [file for file in files if os.path.isfile(file)]
            if existing:
                self._watch(existing)

    def _watch(self, files: list[str]) -> None:
        import ctypes

        libc = ctypes.CDLL(None)
        self._queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for file in files:
            watch = libc.inotify_add_watch(self._queue, os.fsencode(file), _IN_OPEN)
            if watch >= 0:
                self._files_by_watch.setdefault(watch, []).append(file)
            else:
                self._unwatched.append(file)

    def take(self) -> list[str]:
        """Returns the files that were opened since the last call.

        In doubt, a file counts as opened: always if it cannot be watched, and otherwise if events were lost.
        """
        fired = self._drain_queue()
        has_overflowed = _OVERFLOW_WATCH in fired
        opened = list(self._unwatched)
        for watch, files in self._files_by_watch.items():
            if has_overflowed or watch in fired:
                opened += files
        return opened

    def _drain_queue(self) -> set[int]:
        """Reads all events that are waiting, and returns their watches."""
        fired: set[int] = set()
        if not self._files_by_watch:
            return fired
        with contextlib.suppress(BlockingIOError):  # This ends the loop once the queue is empty.
            while True:
                events = struct.iter_unpack(_EVENT_FORMAT, os.read(self._queue, _READ_BYTES))
                fired |= {watch for watch, *_ in events}
        return fired
