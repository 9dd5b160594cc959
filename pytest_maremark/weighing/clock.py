"""A clock that runs while code works or waits, and stands still while it only waits for a core."""

from .. import system

_STALE_NS = 200_000
"""Asking the system takes microseconds, and no other process gets a core for less than this."""


class Clock:
    def __init__(self) -> None:
        self._waits = system.WaitsForACore()
        self._waited, self._asked_at = self._waits.total_ns(), 0

    def start(self) -> float:
        """Returns the microseconds at which something begins. Our own work comes before that."""
        self.stop()
        return (system.Clocks.wall_ns() - self._waited) / 1e3

    def stop(self) -> float:
        now = system.Clocks.wall_ns()
        if now - self._asked_at > _STALE_NS:
            self._waited, self._asked_at = self._waits.total_ns(), now
        return (now - self._waited) / 1e3
