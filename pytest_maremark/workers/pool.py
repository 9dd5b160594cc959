"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import structs

from ..record.events import Event, Failure, Started
from .controller import WorkerController, WorkerLost
from .launcher import Launcher
from .messages import Assignment, Finished, RunItem


def run_items(
    launcher: Launcher,
    assignment: Assignment,
    items: Sequence[RunItem],
    *,
    workers: int,
    replay: Callable[[str], Failure],
    emit: Callable[[Event], None],
) -> None:
    """`emit` is called from this thread only."""
    pending = deque(items)
    assignment = structs.replace(assignment, only=[item.id for item in items])
    results: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()

    def take() -> RunItem | None:
        try:
            return None if stop.is_set() else pending.popleft()
        except IndexError:
            return None

    def drive(worker: WorkerController, item: RunItem | None) -> RunItem | None:
        """Returns the item that it had taken but not begun, if the worker is lost."""
        while item is not None:
            following = take()
            results.put(Started(item=item.id))
            worker.send(structs.replace(item, next_id=following.id if following else None))
            try:
                for event in worker.expect(Finished).events:
                    results.put(event)
            except WorkerLost as lost:
                seeded = item.seeded
                results.put(
                    seeded.lost(lost.cause, replay(item.id), timed_out=lost.timed_out)
                    if seeded
                    else lost.closing(item.id)
                )
                return following
            item = following
        return None

    def lane() -> None:
        try:
            item = take()
            while item is not None and not stop.is_set():
                with launcher.group([assignment]) as (worker,):
                    live.append(worker)
                    item = drive(worker, item) or take()
        except BaseException as error:
            results.put(error)
        finally:
            results.put(None)

    live: list[WorkerController] = []
    lanes = [threading.Thread(target=lane, daemon=True) for _ in range(min(workers, len(items)))]
    try:
        for thread in lanes:
            thread.start()
        for _ in lanes:
            while (result := results.get()) is not None:
                if isinstance(result, BaseException):
                    raise result
                emit(result)
    finally:
        stop.set()
        for worker in live:
            worker.lost = worker.lost or WorkerLost("an interruption")
        for thread in lanes:
            thread.join(10)
