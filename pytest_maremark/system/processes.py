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

_WATCHER = os.path.join(os.path.dirname(__file__), "watcher.py")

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
    with contextlib.ExitStack() as stack:  # Its callbacks run from the last to the first.
        if sys.platform == "win32":
            from . import windows

            options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP  # Ctrl-C is for us alone.
            process = stack.enter_context(windows.started_in_a_job(argv, **options))
        else:
            process = subprocess.Popen(argv, start_new_session=True, **options)
        stack.callback(process.wait)
        stack.callback(kill_group, process.pid)
        stack.callback(_let_it_end_by_itself, process)
        yield process


def _let_it_end_by_itself(process: "subprocess.Popen[bytes]") -> None:
    if process.stdin:
        with contextlib.suppress(OSError):
            process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(TEARDOWN_S + _EXIT_AFTER_TEARDOWN_S)


@contextlib.contextmanager
def started_beside_us(argv: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a program that shares our terminal and its signals, and waits for its end after the block.

    It is killed only if this process dies first.
    """
    if sys.platform == "win32":
        from . import windows

        with windows.started_in_a_job(argv, **options) as process, process:
            yield process
    else:
        with subprocess.Popen(argv, **options) as process, killed_if_we_die(process.pid):
            yield process


@contextlib.contextmanager
def killed_if_we_die(pid: int) -> Iterator[None]:
    """Has a watcher kill this child, and any process group that it leads, if we die during the block.

    On Windows the child's job does that.
    """
    if sys.platform == "win32":
        yield
        return
    argv = [sys.executable, "-I", "-S", _WATCHER, str(pid)]
    # In a session of its own, the watcher outlives a signal for our whole group.
    with subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def lead_a_group() -> None:
    """Gives this process a group of its own, so that `kill_group` also kills all that it starts."""
    if sys.platform == "win32":
        from . import windows

        windows.enter_a_job(os.getpid())
    else:
        os.setsid()


def describe_exit(code: int) -> str:
    """Returns how a process ended, as in "exit code 1" or "SIGSEGV". A negative code stands for a signal."""
    if code < 0 and -code in set(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code}"


def descendants() -> list[int]:
    """Returns the ids of all processes below this one.

    Children come before grandchildren. The list is empty where the system does not tell.
    """
    if sys.platform != "linux":
        return []
    try:
        # This neither waits nor reaps. It fails if there is no child at all, which saves reading all of /proc.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    return _family_of(os.getpid(), _children_by_parent())[1:]


def _family_of(ancestor: int, children: dict[int, list[int]]) -> list[int]:
    family = [ancestor]
    for pid in family:  # The list grows as it is walked, one generation after another.
        family += children.get(pid, [])
    return family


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


def _children_by_parent_from_ps() -> dict[int, list[int]]:
    """Does what `_children_by_parent` does, where there is no /proc. It is empty if there is no `ps` either."""
    children: dict[int, list[int]] = {}
    with contextlib.suppress(OSError):
        listing = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=False).stdout
        for line in listing.splitlines():
            pid, parent = map(int, line.split())
            children.setdefault(parent, []).append(pid)
    return children


def kill_group(leader: int) -> None:
    """Kills a process that was started in a process group of its own, and all that it started."""
    if sys.platform == "win32":
        from . import windows

        windows.kill_job(leader)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def kill_with_descendants(pid: int) -> None:
    """Kills a process that we have started, and all processes below it. It reaps none of them."""
    if sys.platform == "win32":
        kill_group(pid)
        return
    children = _children_by_parent() if LINUX else _children_by_parent_from_ps()
    for target in _family_of(pid, children):
        with contextlib.suppress(OSError):
            os.kill(target, signal.SIGKILL)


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
    """Has Linux kill this process when its parent, whose id is given, ends.

    Elsewhere it does nothing, and the parent has to use `killed_if_we_die`.
    """
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # The parent ended before the request took effect.
            os._exit(1)


def _prctl(option: int, value: int) -> None:
    """Sets an option of this process on Linux, and does nothing elsewhere."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
