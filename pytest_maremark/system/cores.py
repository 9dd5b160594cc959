"""How much of the machine's processors this process may have."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark import system

_MEMBERSHIPS, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowed() -> int:
    """How many it can keep busy. A container sees all cores of its host, and is frozen when it is past its quota."""
    return max(1, math.floor(min([len(system.usable_cores()), *_quotas()])))


def idle() -> list[int]:
    """Those that no process uses just now, as far as the quota goes. Empty where the system does not tell."""

    def idle_ticks() -> dict[int, int]:
        lines = map(str.split, Path("/proc/stat").read_text(encoding="ascii").splitlines())
        return {int(one[0][3:]): int(one[4]) for one in lines if one[0].startswith("cpu") and one[0] != "cpu"}

    with contextlib.suppress(OSError):
        before = idle_ticks()
        time.sleep(0.06)
        after = idle_ticks()
        found = [core for core in system.usable_cores() if after.get(core, 0) - before.get(core, 0) >= 4]  # hundredths
        return found[: allowed()]
    return []


def _quotas() -> Iterator[float]:
    """In cores, of this process's control group and of each above it, in both versions of Linux's interface."""
    for line in os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(path.lstrip("/"))
        for folder in (_CONTROL_GROUPS / controllers / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # `max` means that there is none
                quota, period = map(int, b" ".join((folder / name).read_bytes() for name in names).split())
                if quota > 0:
                    yield quota / period
