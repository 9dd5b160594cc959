"""A clock that runs while code works or waits. It stands still while it waits for a core, or imports a module."""

import importlib
from _thread import _count, get_ident
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pytest_maremark import system

_STALE_NS = 200_000
"""Asking the system takes microseconds, and no other process gets a core for less than this."""


class Clock:
    def __init__(self) -> None:
        self._waits = system.WaitsForACore()
        self._own_wait = self._waited = self._waits.total_ns()
        self._asked_at, self._importing = 0, 0.0
        self._thread, self._computed = get_ident(), 0
        self._waits_of_others: dict[str, int] = {}
        self.unprofiled: Callable[[], AbstractContextManager[None]] = nullcontext
        """Pauses the profiler, while one runs."""

    def start(self) -> float:
        """Returns the microseconds at which something begins. Our own work comes before that."""
        self.stop()
        return (system.Clocks.wall_ns() - self._waited) / 1e3 - self._importing

    def stop(self) -> float:
        now = system.Clocks.wall_ns()
        if now - self._asked_at > _STALE_NS:
            self._catch_up(now)
        return (now - self._waited) / 1e3 - self._importing

    def _catch_up(self, now: int) -> None:
        own_wait = self._waits.total_ns()
        waited = own_wait - self._own_wait
        if get_ident() == self._thread:
            computed = system.Clocks.thread_ns()
            asleep = (now - self._asked_at) - (computed - self._computed) - waited
            # While this thread slept, as for a pool's answer, the thread that it waited for may have lacked a core.
            if _count() and asleep > _STALE_NS:
                waited += min(asleep, self._new_waits_of_others())
            self._computed = computed
        self._waited += waited
        self._own_wait, self._asked_at = own_wait, now

    def _new_waits_of_others(self) -> int:
        before, self._waits_of_others = self._waits_of_others, system.waits_of_other_threads()
        return sum(wait - before.get(thread, 0) for thread, wait in self._waits_of_others.items())

    def leave_out_imports(self) -> None:
        """An import that a patch puts off until it is needed does not make that first call slower."""
        bootstrap: Any = importlib.import_module("importlib._bootstrap")
        find_and_load, thread = bootstrap._find_and_load, get_ident()

        def unseen(*arguments: Any) -> Any:
            began = self.stop()
            try:
                with self.unprofiled():
                    return find_and_load(*arguments)
            finally:
                self._importing += self.stop() - began if get_ident() == thread else 0

        # Warnings look past the frames of the import system, which they know by their file's name.
        unseen.__code__ = unseen.__code__.replace(co_filename=find_and_load.__code__.co_filename)
        bootstrap._find_and_load = unseen
