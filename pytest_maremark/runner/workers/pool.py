"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more.

The items wait in one queue, grouped by their `state`. Each driver thread takes items from it, and drives one worker at
a time. An item needs a clean process if its state is not that of the item before it, or if that item spoiled its
process or was lost with it. Where it can, a worker then runs the items in a fork of itself, so that it stays clean
and need not collect again. Otherwise the thread starts a new worker.

A thread takes the next item before it runs the current one, since pytest must know which fixtures to keep. So the
methods that run items each return the item that they have taken and not begun, or None if there was none.

A *confined* worker may write, connect to and signal only what is its own. An attempt beyond that is a *refusal*, which
turns the item's result into a skip (`refusals.py`).
"""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.effects.notes import Note
from pytest_maremark.record.events import AnyEvent, Audit, Failure, Property, Test

from .controller import WorkerController, WorkerLost
from .launcher import Ending, Launcher, StartFailed
from .messages import Assignment, Finished, Fork, Join, RunItem
from .refusals import not_counted, refusal_from_the_start
from .threads import DriverThreads


@dataclass
class Pool:
    """Runs items in the workers of one tree. `started` and `finished` are called in the thread that calls `run`."""

    launcher: Launcher
    assignment: Assignment
    replay: Callable[[RunItem], Failure]
    """Returns a `Failure` that holds only the command to run an item again."""
    started: Callable[[RunItem], None]
    finished: Callable[[RunItem, Finished], None]
    may_fork: bool = True
    """The items leave nothing outside their process, so a fork is as good as a new process."""
    before_a_process: Callable[[], None] = lambda: None
    """Prepares the tree for a new process. It is called only while no other worker runs."""
    spoils: Callable[[RunItem, Finished], bool] | None = None
    """Says after an item whether the next one must not share its process."""

    def run(self, items: Sequence[RunItem], workers: int, collector: WorkerController | None = None) -> None:
        """Runs the items in up to `workers` workers at once.

        `collector` is a worker that has collected these items already. It serves as the first one.
        """
        items_by_state: dict[str, list[RunItem]] = {}
        for item in items:
            items_by_state.setdefault(item.state, []).append(item)
        self._waiting = deque(itertools.chain.from_iterable(items_by_state.values()))
        self._last_state = self._waiting[-1].state if self._waiting else ""
        self._thread_count = min(workers, len(items))
        self._threads = DriverThreads(self.launcher)
        if self._thread_count > 1 and not collector:
            self.before_a_process()

        item_ids = [item.id for item in items]
        # What another test module does as it is imported is part of the state that a seed starts from.
        collects_all = any(item.kind == "property" and not item.inquiry for item in items)
        drivers = []
        for index in range(self._thread_count):
            assignment = structs.replace(
                self.assignment, only=item_ids, collects_all=collects_all, index_and_count=(index, self._thread_count)
            )
            ready_worker = collector if index == 0 else None
            drivers.append(functools.partial(self._run_driver_thread, assignment, ready_worker))
        self._threads.run(drivers)

    def _take_item(self) -> RunItem | None:
        """Returns the next waiting item, or None if there is none or it is time to stop."""
        if self._threads.interrupted or system.seconds() >= self.launcher.deadline:
            return None
        try:
            return self._waiting.popleft()
        except IndexError:  # asking first would race with the other threads
            return None

    def _run_driver_thread(self, assignment: Assignment, ready_worker: WorkerController | None) -> None:
        """Runs items in one worker after another, until none is left. This is the work of one driver thread."""
        item = self._take_item()
        while item is not None and not self._threads.interrupted:
            if self._thread_count == 1 and not ready_worker:
                self.before_a_process()
            with contextlib.ExitStack() as stack:
                if ready_worker:
                    worker = ready_worker
                    ready_worker = None
                else:
                    try:
                        (worker,) = stack.enter_context(self._threads.launcher.group([assignment]))
                    except StartFailed as failure:
                        if failure.refusal is None:
                            raise
                        self._skip_all_from(item, failure.refusal)
                        return
                worker.interrupted = self._threads.launcher.interrupted  # a ready worker has another launcher's
                item = self._drive_worker(worker, item)

    def _drive_worker(self, worker: WorkerController, item: RunItem | None) -> RunItem | None:
        """Runs items in forks of the worker for as long as that is called for, and then in the worker itself."""
        while item is not None and self._should_fork(worker, item):
            item = self._run_in_a_fork(worker, item)
            if item is not None and self.spoils and self._thread_count == 1:
                self.before_a_process()
            if worker.lost:
                return item
        if item is None:
            return None
        return self._run_in_one_process(worker, item)

    def _should_fork(self, worker: WorkerController, item: RunItem) -> bool:
        """Says whether the worker can fork, and a clean process may be needed again after this item."""
        if not (self.may_fork and worker.collected.can_fork):
            return False
        may_be_spoiled = self.spoils is not None or self.assignment.clearance.is_confined
        another_state_follows = item.state != self._last_state
        return may_be_spoiled or another_state_follows

    def _run_in_a_fork(self, worker: WorkerController, item: RunItem) -> RunItem | None:
        worker.send(Fork())
        with contextlib.suppress(WorkerLost):  # the loss shows again when the item runs, and is then its failure
            worker.expect(Fork)
        next_item = self._run_in_one_process(worker, item)
        with contextlib.suppress(WorkerLost):
            worker.send(Join())
            audit = worker.expect(Join).audit or Audit()
            self.launcher.endings.append(Ending(self.assignment.pins.tree, audit))
        worker.new_refusal()  # this discards any refusal in the fork's teardown, which does not concern the next item
        return next_item

    def _run_in_one_process(self, worker: WorkerController, first_item: RunItem) -> RunItem | None:
        """Runs items for as long as they have the first one's state, and the process is neither lost nor spoiled."""
        item: RunItem | None = first_item
        while item is not None and item.state == first_item.state:
            next_item = self._take_item()
            is_spoiled = self._run_item(worker, item, next_item)
            item = next_item
            if worker.lost or is_spoiled:
                break
        return item

    def _run_item(self, worker: WorkerController, item: RunItem, next_item: RunItem | None) -> bool:
        """Runs one item and reports its result. Returns whether it has spoiled its process for further items."""
        self._threads.later(self.started, item)
        next_id = None
        if next_item is not None and next_item.state == item.state and next_item.id != item.id:
            next_id = next_item.id
        worker.send(structs.replace(item, next_id=next_id))
        try:
            answer = worker.expect(Finished)
        except WorkerLost as lost:
            answer = Finished([self._line_for_a_lost_item(item, lost)])

        refusal = worker.new_refusal()
        if refusal:
            self._skip(item, refusal)
            return True  # a shared fixture that was refused something would fail the next items too, and silently
        earlier_refusal = refusal_from_the_start(answer, worker)
        if earlier_refusal:
            self._skip(item, earlier_refusal)
        else:
            self._threads.later(self.finished, item, answer)
        return self.spoils is not None and self.spoils(item, answer)

    def _skip_all_from(self, item: RunItem, refusal: Note) -> None:
        """Skips this item and all that still wait, since pytest does not start without what was refused."""
        remaining = [item]
        while (waiting := self._take_item()) is not None:
            remaining.append(waiting)
        for skipped in remaining:
            self._skip(skipped, refusal)

    def _skip(self, item: RunItem, refusal: Note) -> None:
        """Reports the item as not counted, and notes the refusal for the verdict."""
        self.launcher.runs.refused[item.check] = refusal
        self._threads.later(self.finished, item, not_counted(item, refusal))

    def _line_for_a_lost_item(self, item: RunItem, lost: WorkerLost) -> AnyEvent:
        """Returns the result of an item whose worker crashed or hung."""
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
