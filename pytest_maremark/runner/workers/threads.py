"""Threads that each drive their own workers, while the caller's thread handles what they find."""

import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_maremark import system

from .launcher import Launcher

_JOIN_TIMEOUT_S = system.TEARDOWN_S + 5
"""How long a thread gets to end: the time of its workers' teardown, and some seconds to clean up after them."""

_Report = Callable[[], object] | BaseException | None
"""What a driver thread hands to the caller's thread: a call to make, an error to raise, or None when it has ended."""


class DriverThreads:
    """Runs some functions at once, each in a thread of its own. If one of them fails, all are stopped."""

    def __init__(self, launcher: Launcher) -> None:
        self.launcher = replace(launcher, interrupted=threading.Event())
        """The threads start their workers with this. Those are given up as soon as one thread, or the caller, fails."""
        self._reports: queue.SimpleQueue[_Report] = queue.SimpleQueue()

    @property
    def interrupted(self) -> bool:
        return self.launcher.interrupted.is_set()

    def later(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has the thread that called `run` call `callback` with these arguments."""
        self._reports.put(lambda: callback(*arguments))

    def run(self, drivers: Sequence[Callable[[], None]]) -> None:
        """Calls each function in a thread of its own, and waits for all. The first error of any is raised here."""
        threads = [threading.Thread(target=self._run_driver, args=(driver,), daemon=True) for driver in drivers]
        try:
            for thread in threads:
                thread.start()
            self._handle_reports(len(threads))
        except BaseException:
            self.launcher.interrupted.set()
            raise
        finally:
            for thread in threads:
                if thread.is_alive():
                    thread.join(_JOIN_TIMEOUT_S)

    def _handle_reports(self, running_threads: int) -> None:
        while running_threads:
            report = self._reports.get()
            if report is None:
                running_threads -= 1
            elif isinstance(report, BaseException):
                raise report
            else:
                report()

    def _run_driver(self, driver: Callable[[], None]) -> None:
        try:
            driver()
        except BaseException as error:
            self._reports.put(error)
        finally:
            self._reports.put(None)
