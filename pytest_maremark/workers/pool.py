"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import assert_never

from msgspec import structs

from .. import system
from ..record.events import AnyEvent, Failure, Property, Test
from .controller import WorkerController, WorkerLost
from .lanes import Lanes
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
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def run(self, items: Sequence[RunItem], workers: int, collector: WorkerController | None = None) -> None:
        """`collector` is a worker that has collected these items already."""
        batches = deque(_batches(items))
        assignment = structs.replace(self.assignment, only=[item.id for item in items])
        count = min(workers, len(batches))
        self._lanes = Lanes(self.launcher)
        self._lanes.run(
            [
                functools.partial(self._lane, assignment, batches, (n, count), None if n else collector)
                for n in range(count)
            ]
        )

    def _lane(
        self,
        assignment: Assignment,
        batches: deque[list[RunItem]],
        lane: tuple[int, int],
        worker: WorkerController | None,
    ) -> None:
        def taken() -> Iterator[RunItem]:
            with contextlib.suppress(IndexError):
                while not self._lanes.interrupted:
                    yield from (structs.replace(item, lane=lane) for item in batches.popleft())

        items, launcher = taken(), self._lanes.launcher
        item = next(items, None)
        while item is not None and not self._lanes.interrupted:
            with contextlib.nullcontext([worker]) if worker else launcher.group([assignment]) as (own,):
                item, worker = self._drive(own, item, items), None

    def _drive(self, worker: WorkerController, item: RunItem | None, items: Iterator[RunItem]) -> RunItem | None:
        """Returns the item that it had taken but not begun, if the worker is lost."""
        worker.interrupted = self._lanes.launcher.interrupted
        process = next(self._numbers)
        while item is not None and not worker.lost:
            following = next(items, None) if system.seconds() < self.launcher.deadline else None
            self._lanes.later(self.started, item)
            worker.send(structs.replace(item, next_id=following.id if following and following.id != item.id else None))
            try:
                answer = worker.expect(Finished)
            except WorkerLost as lost:
                answer = Finished([self._line_for(item, lost)])
            self._lanes.later(self.finished, item, answer, process)
            item = following
        return item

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
