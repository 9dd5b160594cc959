"""The sandbox where there is no seccomp: it seals the guard that a fork has inherited.

Audit hooks can confine only a process that holds nothing which gets past them. That is known only of a run that the
*guard* (`guard.py`) has confined from its start: it has loaded no unknown compiled code, and has no handle that leads
outside its own folders. Sealing then keeps the fork from disturbing that run too.

The test's mocks are still in place in the fork, so this file uses `posix` and not `os`.
"""

import contextlib
import stat
import sys
from io import SEEK_CUR, SEEK_SET
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .guard import Guard

if sys.platform != "win32":
    import fcntl
    import posix

LARGEST_COPIED_FILE_BYTES = 2**24
"""A sandbox copies an open file only up to this size, since it does so for every call that is kept."""


def seal(guard: "Guard", keep_open: int, private_folder: str) -> None:
    """Cuts this process off from all its descriptors but `keep_open`, and has the guard refuse every effect.

    Raises OSError if an open file is too large to be copied.
    """
    for name in posix.listdir("/dev/fd"):
        descriptor = int(name)
        try:
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        except OSError:  # This is the descriptor that the listing itself used.
            continue
        if descriptor == keep_open:
            continue
        is_a_file = stat.S_ISREG(posix.fstat(descriptor).st_mode)
        if is_a_file and not flags & posix.O_WRONLY:
            substitute = _private_copy(descriptor, private_folder)
        else:
            substitute = posix.open("/dev/null", posix.O_RDWR)
        posix.dup2(substitute, descriptor)
        posix.close(substitute)
    guard.seal()


def _private_copy(descriptor: int, folder: str) -> int:
    """Returns the descriptor of a nameless copy of an open file, at the same position.

    Even a file that is only read needs one, since a fork shares the position with its parent.
    """
    size = posix.fstat(descriptor).st_size
    if size > LARGEST_COPIED_FILE_BYTES:
        raise OSError("an open file is too large to be copied")
    path = f"{folder}/copy-for-{posix.getpid()}"
    copy = posix.open(path, posix.O_RDWR | posix.O_CREAT | posix.O_EXCL)
    posix.unlink(path)
    posix.write(copy, posix.pread(descriptor, size, 0))
    with contextlib.suppress(OSError):
        position = posix.lseek(descriptor, 0, SEEK_CUR)
        posix.lseek(copy, position, SEEK_SET)
    return copy
