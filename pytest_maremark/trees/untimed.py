"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more."""

import queue
import re
import threading
from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from ..record.events import Benchmark, Event, Failure, Property, Started
from .messages import Assignment, Finished, RunItem
from .workers import Launcher, Worker, WorkerLost

_SEEDED = re.compile(r"(?P<stem>.*)(?P<joint>[\[-])seed=(?P<seed>\d+)\]", re.DOTALL)


def seeded_id(property_id: str, seed: int) -> str:
    if property_id.endswith("]"):
        return f"{property_id[:-1]}-seed={seed}]"
    return f"{property_id}[seed={seed}]"


def split_seed(item_id: str) -> tuple[str, int] | None:
    if match := _SEEDED.fullmatch(item_id):
        return match["stem"] + ("]" if match["joint"] == "-" else ""), int(match["seed"])
    return None


def lost_seed(property_id: str, seed: int, cause: str, *, timed_out: bool, replay: Failure) -> Property:
    replay.message = cause
    witness = "Timeout" if timed_out else f"Crash#{cause}"
    return Property(property_id=property_id, seed=seed, status="fail", witness=witness, failure=replay)


def lost_benchmark(case: str, lost: WorkerLost) -> Benchmark:
    if lost.timed_out:
        return Benchmark(case=case, status="timeout", reason=lost.cause)
    return Benchmark(case=case, status="fail", reason=f"its process ended with {lost.cause}")


def run_items(
    launcher: Launcher,
    assignment: Assignment,
    items: Sequence[str],
    *,
    hash_seed: int,
    parallel: int,
    on_lost: Callable[[str, WorkerLost], Event],
    emit: Callable[[Event], None],
    traces_spec: bool = False,
) -> None:
    """`emit` is called from this thread only."""
    pending = deque(items)
    assignment = msgspec.structs.replace(assignment, only=list(items))
    results: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
    stop = threading.Event()

    def take() -> str | None:
        try:
            return None if stop.is_set() else pending.popleft()
        except IndexError:
            return None

    def drive(worker: Worker, item: str | None) -> str | None:
        """Returns the item that it had taken but not begun, if the worker is lost."""
        while item is not None:
            following = take()
            results.put(Started(item=item))
            worker.send(RunItem(id=item, next_id=following, outlines_work=traces_spec, traces_spec=traces_spec))
            try:
                for event in worker.expect(Finished).events:
                    results.put(event)
            except WorkerLost as lost:
                results.put(on_lost(item, lost))
                return following
            item = following
        return None

    def lane() -> None:
        try:
            item = take()
            while item is not None and not stop.is_set():
                with launcher.group([assignment], hash_seed) as (worker,):
                    live.append(worker)
                    item = drive(worker, item) or take()
        except BaseException as error:
            results.put(error)
        finally:
            results.put(None)

    live: list[Worker] = []
    lanes = [threading.Thread(target=lane, daemon=True) for _ in range(min(parallel, len(items)))]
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
            worker.lost = worker.lost or WorkerLost(worker, "an interruption")
        for thread in lanes:
            thread.join(10)
