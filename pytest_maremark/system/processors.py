"""The processor and its cores: which they are, which of them a thread runs on, and how to keep it there."""

import contextlib
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from .platforms import LINUX

_CORE_IN_STAT = 36
"""The place of the core's number among the words that follow the command's name in a `stat` file, counted from 0."""


def cpu_model() -> str:
    """Returns the processor's name without its frequency, which changes from one boot to the next."""
    if LINUX:
        with contextlib.suppress(OSError):
            for line in Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines():
                if line.startswith("model name"):
                    _, _, description = line.partition(":")
                    name, _, _frequency = description.partition("@")
                    return name.strip()
    return platform.processor() or platform.machine()


def usable_cores() -> list[int]:
    """Returns the numbers of the cores that this process may run on."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def current_core() -> int | None:
    """Returns the core that this thread runs on, or None where the system does not tell.

    The scheduler chose that core because it had room, which makes it a good one to pin to.
    """
    if LINUX:
        with contextlib.suppress(OSError):
            stat = Path("/proc/thread-self/stat").read_bytes()
            _, _, after_name = stat.rpartition(b")")  # The name may hold spaces and brackets.
            return int(after_name.split()[_CORE_IN_STAT])
    return None


@contextlib.contextmanager
def pinned(core: int | None) -> Iterator[None]:
    """Keeps the calling thread on one core during the block, where the system allows it. None pins nothing."""
    with contextlib.ExitStack() as on_exit:
        if sys.platform == "linux" and core is not None:
            cores_before = os.sched_getaffinity(0)
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {core})
                on_exit.callback(os.sched_setaffinity, 0, cores_before)
        yield
