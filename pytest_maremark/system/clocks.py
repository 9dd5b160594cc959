"""The wall clock, and the processor time of this thread, of the other threads, and of child processes.

These are read right around timed code, so they call no helper functions of ours.
"""

import contextlib
import functools
import sys
import time

from .platforms import LINUX
from .processes import descendants

if sys.platform != "win32":
    import resource

_READINGS_TO_TEST_A_CLOCK = 20
"""A clock counts as fine if this many readings in a row all differ. A coarse clock repeats a value."""

_helper_clocks: list[int] = []
"""The ids of the processor clocks of the processes that `notice_helpers` last found."""


class Clocks:
    """The three clocks, in nanoseconds.

    They are class attributes, because freezegun replaces any clock that a module holds by name.
    """

    wall_ns = time.perf_counter_ns
    thread_ns = time.thread_time_ns
    process_ns = time.process_time_ns


def seconds() -> float:
    """Returns the reading of a monotonic wall clock, for durations and deadlines."""
    return Clocks.wall_ns() / 1e9


@functools.cache
def can_see_preemption() -> bool:
    """Returns whether a thread's processor clock is fine enough to tell running from waiting for a core."""
    if not LINUX:
        return False
    readings = [Clocks.thread_ns() for _ in range(_READINGS_TO_TEST_A_CLOCK)]
    return len(set(readings)) == len(readings)


def notice_helpers() -> None:
    """Makes `helper_cpu_ns` also count the processes that are alive below this one at this moment."""
    # This is how `clock_getcpuclockid`, which Python lacks, makes the id of a process's clock.
    _helper_clocks[:] = [(~pid << 3) | 2 for pid in descendants()]


def helper_cpu_ns() -> int:
    """Returns the processor time that this process's other threads and its children have used so far.

    A child counts once it has ended and been waited for, or while it lives if `notice_helpers` has found it.
    """
    total_ns = Clocks.process_ns() - Clocks.thread_ns()
    if sys.platform != "win32":
        ended_children = resource.getrusage(resource.RUSAGE_CHILDREN)
        total_ns += int((ended_children.ru_utime + ended_children.ru_stime) * 1e9)
        for clock in _helper_clocks:
            with contextlib.suppress(OSError):  # The process may be gone.
                total_ns += time.clock_gettime_ns(clock)
    return total_ns
