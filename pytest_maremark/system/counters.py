"""What Linux counts for this process and its threads. Each function says what it returns on other systems.

Most of these are read right around measured code, so they call no helper functions of ours.
"""

import _thread
import contextlib
import functools
import io
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .platforms import LINUX

if sys.platform != "win32":
    import resource

# The places of values among the words of a file in /proc, counted from 0.
_READ_CALLS_IN_IO = 5
_WRITE_CALLS_IN_IO = 7
_WAIT_NS_IN_SCHEDSTAT = 1

_SCHEDSTAT_BYTES = 100
"""This many bytes hold a whole `schedstat` file, which is one line of three numbers."""


def peak_memory_bytes() -> int:
    """Returns the most memory that this process has had resident, or 0 where the system does not tell."""
    with contextlib.suppress(OSError, IndexError):
        status = Path("/proc/self/status").read_bytes()
        _, _, after_label = status.partition(b"VmHWM:")
        kibibytes = int(after_label.split()[0])
        return kibibytes * 1024
    return 0


def threads() -> int:
    """Returns how many threads this process has, with those of compiled code, or 0 where the system does not tell."""
    return len(os.listdir("/proc/self/task")) if LINUX else 0


def times_blocked() -> int:
    """Returns how often this thread has given up its core of its own accord, or 0 where the system does not tell."""
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return 0


def reads_and_writes(*, counts_reads: bool = True) -> int:
    """Returns how many system calls this thread has made to read or to write.

    Where the system does not tell, the result is never the same twice, so that no caller concludes that there was none.
    """
    with contextlib.suppress(OSError):
        words = Path("/proc/thread-self/io").read_bytes().split()
        reads = int(words[_READ_CALLS_IN_IO])
        writes = int(words[_WRITE_CALLS_IN_IO])
        return reads + writes if counts_reads else writes
    return time.perf_counter_ns()


class WaitsForACore:
    """Tells how long the thread that made this object has been ready to run while others had the cores."""

    def __init__(self) -> None:
        self._read_schedstat: Callable[[], bytes] = lambda: b"0 0"
        if sys.platform == "linux":
            import posix  # A test may have replaced parts of `os`.

            with contextlib.suppress(OSError):
                descriptor = posix.open("/proc/thread-self/schedstat", posix.O_RDONLY | posix.O_CLOEXEC)
                self._read_schedstat = functools.partial(posix.pread, descriptor, _SCHEDSTAT_BYTES, 0)

    def total_ns(self) -> int:
        """Returns the sum of all waits so far, or 0 where the system does not tell."""
        try:
            return int(self._read_schedstat().split()[_WAIT_NS_IN_SCHEDSTAT])
        except (OSError, IndexError, ValueError):  # A test has closed the file.
            return 0


def waits_of_other_threads() -> dict[str, int]:
    """Returns the nanoseconds in which each other thread was ready to run while others had the cores, by its id.

    The result is empty where the system does not tell.
    """
    waits_ns = {}
    if sys.platform == "linux":
        import posix  # A test may have replaced parts of `os`.

        with contextlib.suppress(OSError):  # A thread may just have ended.
            all_threads = set(posix.listdir("/proc/self/task"))
            this_thread = str(_thread.get_native_id())
            for thread in all_threads - {this_thread}:
                with io.FileIO(f"/proc/self/task/{thread}/schedstat") as schedstat:
                    waits_ns[thread] = int(schedstat.readall().split()[_WAIT_NS_IN_SCHEDSTAT])
    return waits_ns
