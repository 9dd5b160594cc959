"""Evidence for a time that has no partner: how fast the machine was just then, and how much work a call does.

Times from separate runs cannot be paired, so `statistics/separate_runs.py` compares them with the help of this
evidence. A *yardstick* is a fixed piece of work that is timed now and then between a benchmark's batches of calls.
"""

import statistics
import sys
import zlib
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_maremark import system

MAX_COUNTED_CALL_S = 0.25
"""The lines of a longer call are not counted, since counting makes a call about ten times as slow."""
_INTERVAL_S = 0.002
"""At least this much time passes between two readings of the yardsticks, to bound their cost."""

# The data and the three functions below are the yardsticks. Their numbers are arbitrary, but their times are compared
# between records, so any change to their work makes earlier records useless.
_BYTES = bytes(range(256)) * 16
_NUMBERS = [number * 7919 % 1009 / 7 for number in range(600)]


def _interpret() -> None:
    counts: dict[int, int] = {}
    for number in range(1000):
        counts[number * 7 % 101] = len(str(number))
    sorted(counts, key=counts.__getitem__)


def _allocate() -> object:
    return [{"id": number, "pair": (number, [number])} for number in range(300)]


def _compute_in_c() -> object:
    return sorted(_NUMBERS), sum(_NUMBERS), zlib.compress(_BYTES, 1)


class Yardsticks:
    """Times fixed pieces of work whenever it is called, which is between a benchmark's cycles.

    There are several, because load on the machine slows each kind of work by another factor.
    """

    _WORKLOADS: tuple[Callable[[], object], ...] = (_interpret, _allocate, _compute_in_c)

    def __init__(self) -> None:
        self._times_ns: list[list[int]] = [[] for _ in self._WORKLOADS]
        self._next_due = 0.0

    def __call__(self) -> None:
        if system.seconds() < self._next_due:
            return
        for workload, times_ns in zip(self._WORKLOADS, self._times_ns, strict=True):
            start_ns = system.Clocks.wall_ns()
            workload()
            times_ns.append(system.Clocks.wall_ns() - start_ns)
        self._next_due = system.seconds() + _INTERVAL_S

    @property
    def medians_us(self) -> list[float]:
        """The median time of each piece of work, which is above zero. The list is empty until they have been timed."""
        return [max(1, statistics.median(times_ns)) / 1000 for times_ns in self._times_ns if times_ns]


def lines_run_by(call: Callable[[], object]) -> int:
    """Makes a call, and returns how many lines of Python it ran in the project and in its libraries.

    Unlike a time, that count is the same on any machine and under any load.
    """
    count = 0

    def trace(frame: FrameType, event: str, _: object) -> Any:
        # This runs for every line, so it calls no helper.
        nonlocal count
        if event == "line":
            count += 1
        if frame.f_code.co_filename.startswith(system.PACKAGE_FOLDER):
            return None
        return trace

    earlier_trace = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(earlier_trace)
    return count
