"""Running items in workers without timing them. A crash or a hang is that item's failure, and no more."""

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
from .refusals import has_passed, not_counted
from .threads import DriverThreads


@dataclass
class Pool:
    """Its callbacks are called from the thread that calls `run`."""

    launcher: Launcher
    assignment: Assignment
    replay: Callable[[RunItem], Failure]
    started: Callable[[RunItem], None]
    finished: Callable[[RunItem, Finished], None]
    may_fork: bool = True
    """The items leave nothing outside their process, so a fork is as good as a new process."""
    before_a_process: Callable[[], None] = lambda: None
    """Called only while no other worker runs."""
    spoils: Callable[[RunItem, Finished], bool] | None = None
    """Says after an item that the next must not share its process."""

    def run(self, items: Sequence[RunItem], workers: int, collector: WorkerController | None = None) -> None:
        """`collector` is a worker that has collected these items already."""
        by_state: dict[str, list[RunItem]] = {}
        for item in items:
            by_state.setdefault(item.state, []).append(item)
        self._waiting = deque(itertools.chain(*by_state.values()))
        self._last_state = next(reversed(by_state), "")
        assignment = structs.replace(
            self.assignment,
            only=[item.id for item in items],
            # What another test module does as it is imported is part of the state that a seed starts from.
            collects_all=any(item.kind == "property" and not item.inquiry for item in items),
        )
        count = min(workers, len(items))
        self._lanes = DriverThreads(self.launcher)
        if count > 1 and not collector:
            self.before_a_process()
        lanes = [structs.replace(assignment, lane=(number, count)) for number in range(count)]
        self._lanes.run([functools.partial(self._lane, one, None if one.lane[0] else collector) for one in lanes])

    def _take(self) -> RunItem | None:
        with contextlib.suppress(IndexError):
            if not self._lanes.interrupted and system.seconds() < self.launcher.deadline:
                return self._waiting.popleft()
        return None

    def _lane(self, assignment: Assignment, worker: WorkerController | None) -> None:
        item = self._take()
        while item is not None and not self._lanes.interrupted:
            if assignment.lane[1] == 1 and not worker:
                self.before_a_process()
            with contextlib.ExitStack() as stack:
                try:
                    own = worker or stack.enter_context(self._lanes.launcher.group([assignment]))[0]
                except StartFailed as failure:
                    if failure.refusal is None:
                        raise
                    for refused in (item, *iter(self._take, None)):
                        self._finish_uncounted(refused, failure.refusal)
                    return
                own.interrupted, worker = self._lanes.launcher.interrupted, None
                while (
                    item
                    and self.may_fork
                    and own.collected.can_fork
                    and (self.spoils or item.state != self._last_state or assignment.clearance.is_confined)
                ):
                    item = self._in_a_fork(own, item)
                    if item and self.spoils and assignment.lane[1] == 1:
                        self.before_a_process()
                    if own.lost:
                        break
                else:
                    item = self._drive(own, item)

    def _in_a_fork(self, worker: WorkerController, item: RunItem) -> RunItem | None:
        worker.send(Fork())
        with contextlib.suppress(WorkerLost):  # it is then the item's failure
            worker.expect(Fork)
        following = self._drive(worker, item)
        with contextlib.suppress(WorkerLost):
            worker.send(Join())
            self.launcher.endings.append(Ending(self.assignment.pins.tree, worker.expect(Join).audit or Audit()))
        worker.new_refusal()  # of that fork's teardown, which is no concern of the next item
        return following

    def _drive(self, worker: WorkerController, item: RunItem | None) -> RunItem | None:
        """Runs the items of one state. Returns the next item, which it has taken but not begun."""
        state = item.state if item else ""
        while item is not None and item.state == state:
            following = self._take()
            self._lanes.later(self.started, item)
            follows = following is not None and following.state == state and following.id != item.id
            worker.send(structs.replace(item, next_id=following.id if following and follows else None))
            try:
                answer = worker.expect(Finished)
            except WorkerLost as lost:
                answer = Finished([self._line_for(item, lost)])
            # Libraries try things as they are imported, and do without them. That matters only if the item fails.
            new_refusal = worker.new_refusal()
            if refusal := new_refusal or (None if has_passed(answer) else worker.refusal_at_its_start):
                self._finish_uncounted(item, refusal)
            else:
                self._lanes.later(self.finished, item, answer)
            # A shared fixture that was refused something would fail the next items too, and silently.
            is_spoiled = new_refusal or (self.spoils and self.spoils(item, answer))
            item = following
            if worker.lost or is_spoiled:
                break
        return item

    def _finish_uncounted(self, item: RunItem, refusal: Note) -> None:
        self.launcher.runs.refused[item.check] = refusal
        self._lanes.later(self.finished, item, not_counted(item, refusal))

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
