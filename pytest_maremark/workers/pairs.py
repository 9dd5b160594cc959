"""Timing benchmarks in many short-lived fresh processes, which take turns through the one loop.

A process's memory layout gives it a bias that no number of blocks averages out, so each group of
processes is one sample. With two sides a group is a parent and a patch. With one, it is a single
process, and the implementations in it take turns.
"""

import contextlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from .. import system
from ..analysis.stopping import Tracker
from ..experiment.loop import Measure
from ..experiment.seeds import Seeds
from ..record.events import (
    Event,
)
from ..trees import native
from .launcher import Interpreter, Launcher
from .messages import Assignment
from .visits import Visit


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

    @property
    def seed(self) -> int:
        return self.assignments[0].settings.seeds[0]

    def run(self, trackers: Sequence[Tracker]) -> None:
        repetition = 0
        with contextlib.ExitStack() as self._spare_stack:
            self._spare: Interpreter | None = None
            while pending := [tracker for tracker in trackers if tracker.open]:
                repetition += 1
                rng = random.Random(Seeds(self.seed).derive("process", repetition=repetition))
                while pending:  # more than once only if a worker is lost
                    interpreter, self._spare = self._spare or self._start(rng), None
                    with self._spare_stack.pop_all():
                        self._one_group(interpreter, pending, repetition, rng)

    def _start(self, rng: random.Random) -> Interpreter:
        return self._spare_stack.enter_context(self.launcher.interpreter(rng.randrange(1, 2**32), rng.randrange(4096)))

    def _one_group(self, interpreter: Interpreter, pending: list[Tracker], repetition: int, rng: random.Random) -> None:
        native.renew(self.libraries)
        # Which side is started first changes too.
        order = rng.sample(range(len(self.assignments)), len(self.assignments))
        only = [tracker.item for tracker in pending]
        assignments = [
            msgspec.structs.replace(self.assignments[side], only=only, heap_seed=rng.getrandbits(32)) for side in order
        ]
        began = system.seconds()
        with self.launcher.group(assignments, interpreter) as started:
            start_s = (system.seconds() - began) / len(pending)
            # While each pair keeps to one core, another can import pytest for the next. None of the project runs.
            if len(system.usable_cores()) > 1 and all(one.visits and one.pinned for one in pending):
                self._spare = self._start(rng)
            workers = [started[order.index(side)] for side in range(len(order))]
            while pending and not any(worker.lost for worker in workers):
                tracker = pending.pop(0)
                visit = Visit(tracker, workers, self.sinks, self.measure, self.seed, repetition)
                visit.run(pending[0].item if pending else None, start_s)
                tracker.review()
                for sink, closing in zip(self.sinks, tracker.closing, strict=True) if not tracker.open else ():
                    sink(closing)
                self.progress()
