"""A clock that runs while code works or waits. It stands still while the code waits for a core, or imports a module.

A reading is the wall time less those two, so neither a busy machine nor a late import makes a call look slower. Only
the difference between two readings means anything.

`start` and `stop` run at the edges of every timed span, so they make as few calls as they can.
"""

import contextlib
import importlib
import logging
import sys
from _thread import _count as count_other_threads
from _thread import get_ident
from collections.abc import Callable, Iterator
from typing import Any

from pytest_maremark import system

_SHORTEST_WAIT_NS = 200_000
"""No other process gets a core for less than this, so a shorter interval cannot hide a wait for one.

Asking the system about waits takes microseconds, so the clock asks only when a longer time has passed.
"""


class Clock:
    """Tells the time in microseconds, as the thread that made it experiences it."""

    def __init__(self) -> None:
        self._thread = get_ident()
        self._waits = system.WaitsForACore()
        # The next four hold what the system said when it was last asked.
        self._asked_at_ns = 0
        self._thread_wait_ns = self._waits.total_ns()
        self._thread_work_ns = 0
        self._waits_of_other_threads: dict[str, int] = {}
        # These two are subtracted from the wall time.
        self._waited_ns = self._thread_wait_ns
        self._left_out_microseconds = 0.0
        self.unprofiled: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        """Returns a context in which the profiler is paused. The profiler sets this for as long as it runs."""

    def start(self) -> float:
        """Returns the time at which an interval begins.

        The system is asked first and the wall time is read last, so that the asking is not part of the interval.
        """
        self.stop()
        return (system.Clocks.wall_ns() - self._waited_ns) / 1e3 - self._left_out_microseconds

    def stop(self) -> float:
        """Returns the time at which an interval ends. The wall time is read before the system is asked."""
        now_ns = system.Clocks.wall_ns()
        if now_ns - self._asked_at_ns > _SHORTEST_WAIT_NS:
            self._add_new_waits(now_ns)
        return (now_ns - self._waited_ns) / 1e3 - self._left_out_microseconds

    def _add_new_waits(self, now_ns: int) -> None:
        """Asks the system how much time was lost to waiting for a core since it was last asked."""
        thread_wait_ns = self._waits.total_ns()
        new_wait_ns = thread_wait_ns - self._thread_wait_ns
        if get_ident() == self._thread:
            thread_work_ns = system.Clocks.thread_ns()
            elapsed_ns = now_ns - self._asked_at_ns
            new_work_ns = thread_work_ns - self._thread_work_ns
            asleep_ns = elapsed_ns - new_work_ns - new_wait_ns
            # While this thread slept, as for a pool's answer, the thread that it waited for may have lacked a core.
            if count_other_threads() and asleep_ns > _SHORTEST_WAIT_NS:
                new_wait_ns += min(asleep_ns, self._new_waits_of_other_threads())
            self._thread_work_ns = thread_work_ns
        self._waited_ns += new_wait_ns
        self._thread_wait_ns = thread_wait_ns
        self._asked_at_ns = now_ns

    def _new_waits_of_other_threads(self) -> int:
        """Returns the nanoseconds that all other threads have waited for a core since this was last called."""
        earlier_waits = self._waits_of_other_threads
        self._waits_of_other_threads = system.waits_of_other_threads()
        return sum(wait - earlier_waits.get(thread, 0) for thread, wait in self._waits_of_other_threads.items())

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        """Hides our own work in this context from the clock, and from this thread's profiler."""
        profile_function = sys.getprofile()
        sys.setprofile(None)
        began = self.stop()
        try:
            yield
        finally:
            self._left_out_microseconds += max(0, self.stop() - began)
            sys.setprofile(profile_function)

    def leave_out_imports(self) -> None:
        """Makes the clock stand still while the calling thread imports a module, and pauses the profiler too.

        Otherwise a patch that puts off an import until it is needed would seem to make that first call slower.
        """
        bootstrap: Any = importlib.import_module("importlib._bootstrap")
        find_and_load = bootstrap._find_and_load
        load_off_the_clock = self._off_the_clock(find_and_load)
        # Warnings look past the frames of the import system, which they know by their file's name.
        import_system_file = find_and_load.__code__.co_filename
        load_off_the_clock.__code__ = load_off_the_clock.__code__.replace(co_filename=import_system_file)
        bootstrap._find_and_load = load_off_the_clock

    def leave_out_captured_logs(self) -> None:
        """Makes the clock stand still while pytest's handlers format a log record.

        With a traceback that takes far longer than a short function, and none of it happens outside the tests.
        """
        plugin = importlib.import_module("_pytest.logging")
        for handler_class in vars(plugin).values():
            is_a_handler = isinstance(handler_class, type) and issubclass(handler_class, logging.Handler)
            if is_a_handler and handler_class.__module__ == plugin.__name__:
                handler_class.handle = self._off_the_clock(handler_class.handle)

    def _off_the_clock(self, function: Callable[..., Any]) -> Callable[..., Any]:
        timed_thread = get_ident()

        def call_off_the_clock(*arguments: Any) -> Any:
            began = self.stop()
            try:
                with self.unprofiled():
                    return function(*arguments)
            finally:
                if get_ident() == timed_thread:
                    self._left_out_microseconds += self.stop() - began

        return call_off_the_clock
