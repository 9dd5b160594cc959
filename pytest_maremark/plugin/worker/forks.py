"""A worker's forks. Each starts from the state that collection left, without collecting again."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.source.trees.scratch import remove

_OWN_FILES = {"log"}


def can_be_forked(workspace: str) -> bool:
    """Not if forks would lack a thread, or share a child, a temporary file or any connection but the controller's."""
    if not system.CAN_FORK or system.descendants() or system.connections() > 1:
        return False
    # pytest-rerunfailures keeps a thread for pytest-xdist's workers, of which there are none here.
    homes = (getattr(getattr(thread, "_target", None), "__module__", "") for thread in threading.enumerate())
    if sum(home != "pytest_rerunfailures" for home in homes) != 1 or not set(os.listdir(workspace)) <= _OWN_FILES:
        return False
    return not _has_threads_that_a_fork_would_lack()


def _has_threads_that_a_fork_would_lack() -> bool:
    """A library that is ready for forks, such as OpenBLAS, ends its threads before one. Polars, say, does not."""
    if system.threads() <= threading.active_count():
        return False
    with warnings.catch_warnings(action="ignore"):
        pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.kill(pid, signal.SIGKILL)  # it may be stuck in such a library's own handler
    os.waitpid(pid, 0)
    return system.threads() > threading.active_count()


@contextlib.contextmanager
def forked(workspace: str) -> Iterator[bool]:
    """Yields whether this is the fork, which ends with the block. If it crashes, so does the worker."""
    sys.stdout.flush()
    sys.stderr.flush()
    for path in Path(workspace).iterdir():
        if path.name not in _OWN_FILES:
            remove(path) if path.is_dir() else path.unlink()
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # about BLAS's idle threads, which survive a fork
        pid = os.fork()
    if pid == 0:
        try:
            yield True
            os.write(writing, b"done")  # a test may call os._exit(0) too
        finally:
            os._exit(0)
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except KeyboardInterrupt:
        system.ask_to_stop(pid)
        os.waitpid(pid, 0)
        raise
    os.write(writing, b".")
    if os.read(reading, 4) != b"done":
        system.end_as(code)
    os.close(reading)
    os.close(writing)
    yield False
