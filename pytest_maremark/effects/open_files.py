"""Putting a sandbox's open files back as they were, after one of its own forks has used them.

A sandbox has private copies of the files that its test had open. Its forks share those, with their positions, so each
fork would otherwise find what the one before has read and written.

The test's mocks are still in place there, so this file uses `posix` and not `os`.
"""

import contextlib
import stat
import sys
from io import SEEK_CUR, SEEK_SET
from typing import NamedTuple

if sys.platform != "win32":
    import fcntl
    import posix


class OpenFile(NamedTuple):
    descriptor: int
    position: int
    content: bytes | None
    """It is None for a file that cannot be written."""


if sys.platform != "win32":

    def open_files() -> list[OpenFile]:
        """Returns the present state of each open file. It must be called in a sandbox."""
        files = []
        for descriptor in map(int, posix.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # One of them is the descriptor that the listing itself used.
                status = posix.fstat(descriptor)
                if stat.S_ISREG(status.st_mode):
                    can_be_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & posix.O_RDWR
                    content = posix.pread(descriptor, status.st_size, 0) if can_be_written else None
                    files.append(OpenFile(descriptor, posix.lseek(descriptor, 0, SEEK_CUR), content))
        return files

    def restore(files: list[OpenFile]) -> None:
        for descriptor, position, content in files:
            if content is not None:
                posix.pwrite(descriptor, content, 0)
                posix.ftruncate(descriptor, len(content))
            posix.lseek(descriptor, position, SEEK_SET)
