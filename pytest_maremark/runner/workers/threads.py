"""Threads that each drive their own workers, while the caller's thread handles what they find."""

import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_maremark import system

from .launcher import Launcher


class DriverThreads:
    def __init__(self, launcher: Launcher) -> None:
        self.launcher = replace(launcher, interrupted=threading.Event())
        """Its workers are given up as soon as one lane, or the caller, fails."""
        self._calls: queue.SimpleQueue[Callable[[], object] | BaseException | None] = queue.SimpleQueue()

    @property
    def interrupted(self) -> bool:
        return self.launcher.interrupted.is_set()

    def later(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has it called in the thread that called `run`."""
        self._calls.put(lambda: callback(*arguments))

    def run(self, lanes: Sequence[Callable[[], None]]) -> None:
        threads = [threading.Thread(target=self._one, args=(lane,), daemon=True) for lane in lanes]
        try:
            for thread in threads:
                thread.start()
            for _ in threads:
                while (call := self._calls.get()) is not None:
                    if isinstance(call, BaseException):
                        raise call
                    call()
        except BaseException:
            self.launcher.interrupted.set()
            raise
        finally:
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(system.TEARDOWN_S + 5)

    def _one(self, lane: Callable[[], None]) -> None:
        try:
            lane()
        except BaseException as error:
            self._calls.put(error)
        finally:
            self._calls.put(None)
