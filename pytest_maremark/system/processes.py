"""Starting other processes, finding them, and making sure that none of them outlives a run."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .platforms import LINUX

TEARDOWN_S = 8
"""A process of ours that is told to stop may take this many seconds to tear its fixtures down."""

_EXIT_AFTER_TEARDOWN_S = 2
"""A program whose input was closed gets this many seconds on top of `TEARDOWN_S` before it is killed."""

_PARENT_IN_STAT = 1
"""The place of the parent's id among the words that follow the command's name in a `stat` file, counted from 0."""

# The options of Linux's `prctl`, from <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def started(argv: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a program in a process group of its own. After the block it is gone, with all that it started.

    The options are those of `subprocess.Popen`. A program that reads from a pipe of ours has a moment to end by itself
    once that pipe is closed.
    """
    options.setdefault("stdin", subprocess.DEVNULL)
    process = subprocess.Popen(argv, start_new_session=True, **options)
    try:
        yield process
    finally:
        try:
            if process.stdin:
                with contextlib.suppress(OSError):
                    process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(TEARDOWN_S + _EXIT_AFTER_TEARDOWN_S)
        finally:
            kill_group(process.pid)
            process.wait()


def describe_exit(code: int) -> str:
    """Returns how a process ended, as in "exit code 1" or "SIGSEGV". A negative code stands for a signal."""
    if code < 0 and -code in set(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code}"


def descendants(ancestor: int | None = None) -> list[int]:
    """Returns the ids of all processes below this one, or below `ancestor`, which must itself be below this one.

    Children come before grandchildren. The list is empty where the system does not tell.
    """
    if sys.platform != "linux":
        return []
    try:
        # This neither waits nor reaps. It fails if there is no child at all, which saves reading all of /proc.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children = _children_by_parent()
    family = [ancestor or os.getpid()]
    for pid in family:  # The list grows as it is walked, one generation after another.
        family += children.get(pid, [])
    return family[1:]


def _children_by_parent() -> dict[int, list[int]]:
    """Returns the ids of all of the system's processes, grouped by the id of their parent."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        with contextlib.suppress(OSError, IndexError):  # The process may just have ended.
            stat = Path("/proc", name, "stat").read_bytes()
            _, _, after_name = stat.rpartition(b")")  # The name may hold spaces and brackets.
            parent = int(after_name.split()[_PARENT_IN_STAT])
            children.setdefault(parent, []).append(int(name))
    return children


def kill_group(leader: int) -> None:
    """Kills a process that was started in a process group of its own, and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def kill_with_descendants(pid: int) -> None:
    """Kills a process below this one, and all processes below it. It reaps none of them."""
    kill_signal = getattr(signal, "SIGKILL", signal.SIGTERM)  # Windows has no SIGKILL.
    for target in (pid, *descendants(pid)):
        with contextlib.suppress(OSError):
            os.kill(target, kill_signal)


def kill_descendants() -> None:
    """Kills and reaps every process below this one, also those that have left its process group."""
    while remaining := descendants():
        for pid in remaining:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def adopt_orphans() -> None:
    """Makes this process the parent of each descendant whose own parent dies, so that `kill_descendants` finds it."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with(parent: int) -> None:
    """Has Linux kill this process when its parent, whose id is given, ends."""
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # The parent ended before the request took effect.
            os._exit(1)


def _prctl(option: int, value: int) -> None:
    """Sets an option of this process on Linux, and does nothing elsewhere."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
