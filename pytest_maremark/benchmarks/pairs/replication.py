"""Timing benchmarks in many short-lived fresh processes, which take turns through the one loop.

A process's memory layout gives it a bias that no number of blocks averages out, so each group of
processes is one sample. With two sides a group is a parent and a patch. With one, it is a single
process, and the implementations in it take turns.
"""

import contextlib
import functools
import itertools
import math
import random
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.measuring.timing.loop import Measure
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.record.events import Event
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import Interpreter, Launcher
from pytest_maremark.runner.workers.messages import Assignment
from pytest_maremark.runner.workers.threads import DriverThreads
from pytest_maremark.source.trees import native
from pytest_maremark.system import cores

from .placement import TimedBenchmark
from .repetition import Repetition
from .schedule import PairSchedule


@dataclass
class Replication:
    """Starts one group of workers after another, until every benchmark's tracker has closed."""

    launcher: Launcher
    assignments: Sequence[Assignment]
    """The side to be judged comes last."""
    sinks: Sequence[Callable[[Event], None]]
    measure: Measure
    progress: Callable[[], None]
    libraries: Sequence[Path] = ()
    """Compiled files that the sides do not share."""
    cores: Sequence[int] = ()
    """On each of these a group may run, while all open trackers bear company."""
    deadline: float = math.inf

    def run(self, trackers: Sequence[TimedBenchmark]) -> None:
        self._lanes = DriverThreads(self.launcher)
        self._agenda = PairSchedule(trackers, self._lanes.launcher.interrupted, self.deadline)
        self._repetitions, self._loading = itertools.count(1), threading.Lock()
        self._lanes.run([functools.partial(self._lane, lane) for lane in range(max(1, len(self.cores)))])
        for tracker in (one for one in trackers if one.open):
            tracker.run_out_of_time()
            self._emit([[closing] for closing in tracker.closing])

    def _rng(self, purpose: str, repetition: int) -> random.Random:
        return random.Random(Seeds(self.assignments[0].settings.seeds[0]).derive(purpose, repetition=repetition))

    def _start(self, stack: contextlib.ExitStack) -> tuple[int, Interpreter]:
        repetition = next(self._repetitions)
        rng = self._rng("interpreter", repetition)
        interpreter = self._lanes.launcher.interpreter(rng.randrange(1, 2**32), rng.randrange(4096))
        return repetition, stack.enter_context(interpreter)

    def _lane(self, lane: int) -> None:
        with contextlib.ExitStack() as spare_stack:
            spare = None
            while promised := self._agenda.promise(lane):
                (repetition, interpreter), spare = spare or self._start(spare_stack), None
                with spare_stack.pop_all() as stack:
                    stack.callback(self._agenda.give_back, promised)
                    began = system.seconds()
                    workers = self._group(stack, interpreter, promised, repetition)
                    start_s = (system.seconds() - began) / len(promised)
                    if self._has_core_to_spare(promised):  # it imports pytest for the next. None of the project runs
                        spare = self._start(spare_stack)
                    self._visit_each(promised, workers, lane, repetition, start_s)

    def _has_core_to_spare(self, trackers: list[TimedBenchmark]) -> bool:
        lanes = len(self.cores) if all(one.placement.can_run_beside_others for one in trackers) else 1
        return cores.allowed() > max(1, lanes) and all(one.repetitions and one.placement.pinned for one in trackers)

    def _group(
        self, stack: contextlib.ExitStack, interpreter: Interpreter, trackers: list[TimedBenchmark], repetition: int
    ) -> list[WorkerController]:
        rng, only = self._rng("process", repetition), [tracker.item for tracker in trackers]
        # Which side is started first changes too.
        order = rng.sample(range(len(self.assignments)), len(self.assignments))
        assignments = [
            structs.replace(self.assignments[side], only=only, heap_seed=rng.getrandbits(32)) for side in order
        ]
        with self._loading if self.libraries else contextlib.nullcontext():  # so that each group has its own copies
            native.renew(self.libraries)
            started = stack.enter_context(self._lanes.launcher.group(assignments, interpreter))
        return [started[order.index(side)] for side in range(len(order))]

    def _visit_each(
        self,
        promised: list[TimedBenchmark],
        workers: list[WorkerController],
        lane: int,
        repetition: int,
        start_s: float,
    ) -> None:
        if lane and not all(one.repetitions for one in promised):  # first visits are long, so each lane has its share
            start = len(promised) * lane // len(self.cores)
            promised[:] = promised[start:] + promised[:start]
        core = self.cores[lane] if len(self.cores) > 1 else None
        while not any(worker.lost for worker in workers) and (tracker := self._agenda.take(promised, lane)):
            visit = Repetition(tracker, workers, self.measure, self.assignments[0].settings.seeds[0], repetition, core)
            began = system.seconds()
            visit.run(next((one.item for one in promised if one.open), None), start_s)
            with self._agenda.reviewing(tracker) as is_last:
                found = visit.record()
                tracker.review(start_s + system.seconds() - began)
                if is_last and not tracker.open:
                    for lines, closing in zip(found, tracker.closing, strict=True):
                        lines.append(closing)
                self._lanes.later(self._emit, found)

    def _emit(self, found: list[list[Event]]) -> None:
        for sink, lines in zip(self.sinks, found, strict=True):
            for line in lines:
                sink(line)
        self.progress()
