"""How many of the machine's cores this process may keep busy, and which of them are idle.

A container sees all cores of its host, but is frozen whenever it has used up its quota of processor time. Linux keeps
that quota in the container's control group, or in any group above it.
"""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark import system

_MEMBERSHIPS = Path("/proc/self/cgroup")
"""This file has a line `id:controllers:path` for each control group that this process belongs to."""

_CONTROL_GROUPS = Path("/sys/fs/cgroup")

_WATCH_S = 0.06
"""The cores are watched for this many seconds, which is six of the ticks that Linux counts in."""

_MIN_IDLE_TICKS = 4
"""A core counts as idle if it was so for this many hundredths of a second while it was watched."""

_IDLE_TICKS_IN_STAT = 4
"""The place of the idle time among the words of a core's line in /proc/stat, counted from 0."""


def allowed() -> int:
    """Returns how many cores this process can keep busy without passing a quota, and at least 1."""
    limits = [len(system.usable_cores()), *_quotas()]
    return max(1, math.floor(min(limits)))


def idle() -> list[int]:
    """Returns the cores that no process uses at this moment, but no more of them than `allowed` gives.

    The list is empty where the system does not tell.
    """
    with contextlib.suppress(OSError):
        ticks_before = _idle_ticks()
        time.sleep(_WATCH_S)
        ticks_after = _idle_ticks()
        idle_cores = []
        for core in system.usable_cores():
            if ticks_after.get(core, 0) - ticks_before.get(core, 0) >= _MIN_IDLE_TICKS:
                idle_cores.append(core)
        return idle_cores[: allowed()]
    return []


def _idle_ticks() -> dict[int, int]:
    """Returns for each core how many ticks it has been idle since the machine started."""
    ticks = {}
    for line in Path("/proc/stat").read_text(encoding="ascii").splitlines():
        words = line.split()
        label = words[0]
        if label.startswith("cpu") and label != "cpu":  # The line `cpu` is the sum of `cpu0`, `cpu1` and so on.
            core = int(label.removeprefix("cpu"))
            ticks[core] = int(words[_IDLE_TICKS_IN_STAT])
    return ticks


def _quotas() -> Iterator[float]:
    """Yields the quota, in cores, of this process's control group and of each group above it that has one."""
    if not _MEMBERSHIPS.exists():
        return
    for membership in os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines():
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # Version 2 of Linux's interface has one hierarchy for all controllers.
            file_names = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        innermost = Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            quota = _quota_of(_CONTROL_GROUPS / controllers / group, file_names)
            if quota is not None:
                yield quota


def _quota_of(group: Path, file_names: list[str]) -> float | None:
    """Returns one control group's quota in cores, or None if it has none.

    Together, the files hold two numbers: the processor time that the group may use in each period, and that period.
    A group without a quota has `max` or -1 in place of the first.
    """
    try:
        content = b" ".join((group / name).read_bytes() for name in file_names)
        quota_us, period_us = map(int, content.split())
    except (OSError, ValueError):
        return None
    return quota_us / period_us if quota_us > 0 else None
