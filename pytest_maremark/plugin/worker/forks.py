"""Forks a worker. Each fork starts from the state that collection left, without collecting again.

The *workspace* is the worker's own folder, which holds its log and its temporary files.
"""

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

_OUR_FILES = {"log"}
"""We keep these in a worker's workspace. Anything else there is a temporary file of the project."""

_DONE = b"done"
"""A fork writes this to a pipe when it ends in good order. Its exit code cannot tell, as a test may exit with 0."""


def can_be_forked(workspace: str) -> bool:
    """Returns whether a fork would be as good as a fresh worker.

    It would not if it lacked a thread, or shared a child, a temporary file or any connection but the controller's.
    """
    if not system.CAN_FORK:
        return False
    if system.descendants() or system.connections() > 1:
        return False
    if _count_python_threads() != 1:
        return False
    has_temporary_files = not _OUR_FILES.issuperset(os.listdir(workspace))
    if has_temporary_files:
        return False
    return not _has_native_threads_that_a_fork_would_lack()


def _count_python_threads() -> int:
    """Returns how many threads Python knows of, apart from one that a fork can do without."""
    count = 0
    for thread in threading.enumerate():
        target = getattr(thread, "_target", None)
        # pytest-rerunfailures keeps a thread for pytest-xdist's workers, of which there are none here.
        if getattr(target, "__module__", "") != "pytest_rerunfailures":
            count += 1
    return count


def _has_native_threads_that_a_fork_would_lack() -> bool:
    """Makes a trial fork, and returns whether threads of compiled code are still there afterwards.

    A library that is ready for forks, such as OpenBLAS, ends its threads before one. Polars, say, does not.
    """
    if not _has_native_threads():
        return False
    with warnings.catch_warnings(action="ignore"):
        pid = os.fork()
    if pid == 0:
        os._exit(0)
    os.kill(pid, signal.SIGKILL)  # It may be stuck in such a library's own handler.
    os.waitpid(pid, 0)
    return _has_native_threads()


def _has_native_threads() -> bool:
    return system.threads() > threading.active_count()


@contextlib.contextmanager
def forked(workspace: str) -> Iterator[bool]:
    """Forks, and runs the block in both processes. It yields whether this process is the fork.

    The fork runs the block first, and ends with it. The worker waits for that. If the fork crashes, the worker ends in
    the same way.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    _remove_temporary_files(workspace)
    read_end, write_end = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # Python warns of BLAS's idle threads, which survive a fork.
        pid = os.fork()
    if pid == 0:
        try:
            yield True
            os.write(write_end, _DONE)
        finally:
            os._exit(0)

    exit_code = _wait_for(pid)
    os.write(write_end, b".")  # With this, the read cannot block if the fork wrote nothing.
    if os.read(read_end, len(_DONE)) != _DONE:
        system.end_as(exit_code)
    os.close(read_end)
    os.close(write_end)
    yield False


def _remove_temporary_files(workspace: str) -> None:
    """Removes what an earlier fork has left, so that the next one does not find it."""
    for path in Path(workspace).iterdir():
        if path.name in _OUR_FILES:
            continue
        if path.is_dir():
            remove(path)
        else:
            path.unlink()


def _wait_for(pid: int) -> int:
    """Returns the fork's exit code. If the worker is told to stop, it lets the fork tear its fixtures down first."""
    try:
        _, status = os.waitpid(pid, 0)
        return os.waitstatus_to_exitcode(status)
    except KeyboardInterrupt:
        system.ask_to_stop(pid)
        os.waitpid(pid, 0)
        raise
