"""Two witnesses for a time that has no partner: how fast the machine was just then, and how much work a call does."""

import statistics
import sys
import zlib
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_maremark import system

MAX_COUNTED_CALL_S = 0.25
"""Counting makes a call about ten times as slow."""
_INTERVAL_S = 0.002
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
    """Fixed pieces of work, timed between a benchmark's cycles. Load slows each kind of work by another factor."""

    _KINDS: tuple[Callable[[], object], ...] = (_interpret, _allocate, _compute_in_c)

    def __init__(self) -> None:
        self._times_ns: list[list[int]] = [[] for _ in self._KINDS]
        self._due = 0.0

    def __call__(self) -> None:
        if system.seconds() >= self._due:
            for work, times in zip(self._KINDS, self._times_ns, strict=True):
                start = system.Clocks.wall_ns()
                work()
                times.append(system.Clocks.wall_ns() - start)
            self._due = system.seconds() + _INTERVAL_S

    @property
    def medians_us(self) -> list[float]:
        return [max(1, statistics.median(times)) / 1000 for times in self._times_ns if times]


def lines_run_by(call: Callable[[], object]) -> int:
    """Lines of Python, in the project and in its libraries. The same on any machine, in any mood."""
    count = 0

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal count
        count += event == "line"
        return None if frame.f_code.co_filename.startswith(system.PACKAGE_FOLDER) else trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return count
