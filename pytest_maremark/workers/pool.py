"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more."""

import contextlib
import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import assert_never

from msgspec import structs

from .. import system
from ..record.events import AnyEvent, Failure, Property, Test
from .controller import WorkerController, WorkerLost
from .launcher import Launcher
from .messages import Assignment, Finished, RunItem


@dataclass
class Pool:
    """Its callbacks are called from the thread that calls `run`."""

    launcher: Launcher
    assignment: Assignment
    replay: Callable[[RunItem], Failure]
    started: Callable[[RunItem], None]
    finished: Callable[[RunItem, Finished, int], None]
    """With a number for the process that ran it."""
    _calls: queue.SimpleQueue[Callable[[], None] | BaseException | None] = field(default_factory=queue.SimpleQueue)
    _stop: threading.Event = field(default_factory=threading.Event)
    _live: list[WorkerController] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def run(self, items: Sequence[RunItem], workers: int, collector: WorkerController | None = None) -> None:
        """`collector` is a worker that has collected these items already."""
        batches = deque(_batches(items))
        assignment = structs.replace(self.assignment, only=[item.id for item in items])
        count = min(workers, len(batches))
        lanes = [
            threading.Thread(
                target=self._lane, args=(assignment, batches, (n, count), None if n else collector), daemon=True
            )
            for n in range(count)
        ]
        try:
            for thread in lanes:
                thread.start()
            for _ in lanes:
                while (call := self._calls.get()) is not None:
                    if isinstance(call, BaseException):
                        raise call
                    call()
        except BaseException:
            self._stop.set()
            for worker in self._live:
                worker.lost = worker.lost or WorkerLost("an interruption")
            raise
        finally:
            for thread in lanes:
                thread.join(10)

    def _lane(
        self,
        assignment: Assignment,
        batches: deque[list[RunItem]],
        lane: tuple[int, int],
        worker: WorkerController | None,
    ) -> None:
        def taken() -> Iterator[RunItem]:
            with contextlib.suppress(IndexError):
                while not self._stop.is_set():
                    yield from (structs.replace(item, lane=lane) for item in batches.popleft())

        try:
            items = taken()
            item = next(items, None)
            while item is not None and not self._stop.is_set():
                with contextlib.nullcontext([worker]) if worker else self.launcher.group([assignment]) as (own,):
                    item, worker = self._drive(own, item, items), None
        except BaseException as error:
            self._calls.put(error)
        finally:
            self._calls.put(None)

    def _drive(self, worker: WorkerController, item: RunItem | None, items: Iterator[RunItem]) -> RunItem | None:
        """Returns the item that it had taken but not begun, if the worker is lost."""
        self._live.append(worker)
        process = next(self._numbers)
        while item is not None and not worker.lost:
            following = next(items, None) if system.seconds() < self.launcher.deadline else None
            self._later(self.started, item)
            worker.send(structs.replace(item, next_id=following.id if following and following.id != item.id else None))
            try:
                answer = worker.expect(Finished)
            except WorkerLost as lost:
                answer = Finished([self._line_for(item, lost)])
            self._later(self.finished, item, answer, process)
            item = following
        return item

    def _later(self, callback: Callable[..., None], *arguments: object) -> None:
        self._calls.put(lambda: callback(*arguments))

    def _line_for(self, item: RunItem, lost: WorkerLost) -> AnyEvent:
        failure = structs.replace(self.replay(item), message=lost.cause)
        witness = "Timeout" if lost.timed_out else f"Crash#{lost.cause}"
        match item.kind:
            case "benchmark":
                return lost.closing(item.id)
            case "property":
                return Property(property_id=item.check, seed=item.seed, status="fail", witness=witness, failure=failure)
            case "test":
                return Test(id=item.id, status="fail", witness=witness, failure=failure)
            case _:
                assert_never(item.kind)


def _batches(items: Sequence[RunItem]) -> list[list[RunItem]]:
    """Items of one group go to one worker, in their order."""
    batches: dict[str, list[RunItem]] = {}
    for item in items:
        batches.setdefault(item.group or item.id, []).append(item)
    return list(batches.values())
