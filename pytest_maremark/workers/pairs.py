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
from msgspec import structs

from .. import system
from ..analysis.samples import counterpart
from ..analysis.stopping import Tracker
from ..analysis.verdicts import is_precise
from ..experiment.loop import Batch, Look, Measure, RunnerFailed, Schedule, Trial, observed_alone
from ..experiment.seeds import Seeds
from ..record.events import (
    TIMED_STATUSES,
    Benchmark,
    Calibration,
    Case,
    Event,
    FirstCall,
    Observation,
    ValidationFailure,
    Work,
)
from ..trees import native
from . import messages
from .controller import WorkerController, WorkerLost
from .launcher import Interpreter, Launcher
from .messages import Assignment, Finished, Ready

# Each trial of a case numbers its blocks apart, so that only true neighbours in time are ever paired.
BLOCKS_PER_TRIAL = 1_000_000
SCATTER_INTERVAL_S = 0.016
PRECISION = 0.5
"""A process has been timed enough when its standard error is this share of the margin."""


@dataclass
class RemoteRunner:
    name: str
    repeatable: bool
    worker: WorkerController
    implementation: str

    def run(self, iterations: int) -> Batch:
        self.start(iterations)
        return self.finish()

    def start(self, iterations: int) -> None:
        self.worker.send(messages.RunBatch(self.implementation, iterations))

    def finish(self) -> Batch:
        reply = self.worker.receive()
        if not isinstance(reply, messages.Timed):
            raise RunnerFailed(self.name, "it failed in its worker")
        return Batch(reply.elapsed_ns, reply.preempted_ns)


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
                _Visit(self, tracker, workers, repetition).run(pending[0].item if pending else None, start_s)
                tracker.review()
                for sink, closing in zip(self.sinks, tracker.closing, strict=True) if not tracker.open else ():
                    sink(closing)
                self.progress()


class _Visit:
    """One benchmark in one group of processes."""

    def __init__(self, owner: Replication, tracker: Tracker, workers: list[WorkerController], repetition: int) -> None:
        self.owner, self.tracker, self.workers, self.repetition = owner, tracker, workers, repetition
        self.first = tracker.visits == 0
        self.timed: list[list[Event]] = [[] for _ in workers]
        self._scattered = 0.0

    def run(self, next_id: str | None, start_s: float) -> None:
        began = system.seconds()
        for side, worker in enumerate(self.workers):
            worker.send(
                messages.RunItem(
                    id=self.tracker.item,
                    outlines_work=len(self.workers) == 2 and (self.first or self.tracker.work_differs),
                    next_id=next_id,
                    known=None if self.first else self.tracker.lines[side].one(Case),
                    timed=True,
                    first=self.first,
                    error_rate=self.tracker.rules.error_rate,
                    checks_limits=self.first and side == 1,
                )
            )
        replies = [self._reply(worker) for worker in self.workers]
        self.tracker.setup_s = start_s + system.seconds() - began
        ready = {side: reply for side, reply in enumerate(replies) if isinstance(reply, Ready)}
        if len(self.workers) - 1 in ready:
            # The worker that failed reports how, once it is released.
            with contextlib.suppress(RunnerFailed, WorkerLost):
                self._time(ready)
        for side in ready:
            self.workers[side].send(messages.Release())
        for side, worker in enumerate(self.workers):
            self._record(side, self._reply(worker) if side in ready else replies[side])

    def _reply(self, worker: WorkerController) -> messages.Message:
        try:
            return worker.receive()
        except WorkerLost as lost:
            return Finished([lost.closing(self.tracker.id)])

    def _record(self, side: int, finished: messages.Message) -> None:
        assert isinstance(finished, Finished)
        *lines, closing = (structs.replace(line, case=self.tracker.id) for line in finished.events)
        assert isinstance(closing, Benchmark)
        lines = [
            structs.replace(one, repetition_id=self.repetition) if isinstance(one, FirstCall) else one for one in lines
        ]
        if not self.first:  # the rest was said by the first process
            known = self.tracker.lines[side].wrong
            lines = [
                one
                for one in lines
                if isinstance(one, Work | FirstCall)
                or (isinstance(one, ValidationFailure) and one.implementation not in known)
            ]
        for event in (*lines, *self.timed[side]):
            if isinstance(event, Observation) and closing.status not in TIMED_STATUSES:
                event = event.discarded("test_failed")
            self.tracker.lines[side].add(event)
            self.owner.sinks[side](event)
        self.tracker.close(side, closing)

    def _time(self, ready: dict[int, Ready]) -> None:
        judged = ready[len(self.workers) - 1]
        if self.first:
            self.tracker.begin(list(dict.fromkeys(name for names in judged.valid for name in names)))
            self._probe(ready)
        core = system.current_core() if self.tracker.pinned else None
        with system.pinned(core):
            for dataset in range(len(judged.valid)):
                sides = [side for side, reply in ready.items() if dataset < len(reply.valid)]
                once = self._open(sides, dataset, core)
                for number, members in enumerate(self._trials(ready, sides, dataset)):
                    self._trial(members, once, dataset, number, len(judged.valid))

    def _open(self, sides: list[int], dataset: int, core: int | None) -> dict[int, list[str]]:
        once = {}
        for side in sides:
            self.workers[side].send(messages.Open(dataset, core))
            reply = self.workers[side].receive()
            if not isinstance(reply, messages.Opened):
                raise RunnerFailed("", "its setup failed")
            once[side] = reply.once
        return once

    def _probe(self, ready: dict[int, Ready]) -> None:
        self._open(list(ready), 0, None)
        natures = {}
        for side, reply in ready.items():
            for name in reply.valid[0]:
                self.workers[side].send(messages.Probe(name))
                if not isinstance(probed := self.workers[side].receive(), messages.Probed):
                    raise RunnerFailed(name, "it failed in its worker")
                natures[side, name] = probed.nature
        self.tracker.pinned = not any(nature.uses_other_cores for nature in natures.values())
        for members in self._trials(ready, list(ready), 0) if self.tracker.pinned and len(ready) == 2 else ():
            if len(members) == 2 and all(natures[one].can_share_a_core for one in members):
                old, new = (natures[one].alone for one in members)
                self.tracker.at_once[members[1][1]] = old.elapsed_ns / 1e9, new.elapsed_ns / 1e9
                for side, name in members:
                    self.timed[side].append(
                        observed_alone(self.tracker.id, name, natures[side, name].alone, self.repetition)
                    )

    def _trials(self, ready: dict[int, Ready], sides: list[int], dataset: int) -> list[list[tuple[int, str]]]:
        """Who takes turns with whom, as side and implementation."""
        names = ready[sides[-1]].valid[dataset]
        if len(self.workers) == 1:
            return [[(0, name) for name in names]] if names else []
        theirs = ready[0].valid[dataset] if 0 in sides else []
        own, old = ready[1].implementations, ready[0].implementations if 0 in sides else []
        return [
            [(0, rival), (1, name)] if (rival := counterpart(name, own, old) or "") in theirs else [(1, name)]
            for name in names
            if name in self.tracker.undecided
        ]

    def _trial(
        self,
        members: list[tuple[int, str]],
        once: dict[int, list[str]],
        dataset: int,
        number: int,
        datasets: int,
    ) -> None:
        protocol, window, share = self.tracker.protocol, self.tracker.window, 1 / min(datasets, 3)
        judged = members[-1][1]
        at_once = self.tracker.at_once.get(judged, ()) if len(members) == len(self.workers) == 2 else ()
        if self.repetition % 2:
            members, at_once = members[::-1], at_once[::-1]
        runners = [
            RemoteRunner(str(index), name not in once[side], self.workers[side], name)
            for index, (side, name) in enumerate(members)
        ]

        times: list[list[float]] = [[] for _ in members]

        def precise() -> bool:
            return all(is_precise(times[0], other, self.tracker.rules.margin * PRECISION) for other in times[1:])

        def emit(event: Event) -> None:
            assert isinstance(event, Observation | Calibration)
            if isinstance(event, Observation):
                times[int(event.implementation)].append(max(event.own_us, 1e-9))
                if at_once and not event.at_once:  # it slept after all, and may do so again
                    self.tracker.at_once.pop(judged, None)
            side, name = members[int(event.implementation)]
            self.timed[side].append(structs.replace(event, implementation=name))

        self.owner.measure(
            Trial(
                case=self.tracker.id,
                runners=runners,
                schedule=Schedule(
                    looks=[
                        Look(seconds * share, blocks, window.calls, window.limit_s * share)
                        for seconds, blocks in window.looks
                    ],
                    batch_s=protocol.batch_us / 1e6,
                    warmup_s=protocol.warmup_ms / 5000,
                    budget_s=window.limit_s * share,
                ),
                seeds=Seeds(self.owner.seed, case=self.tracker.id),
                emit=emit,
                dataset_id=dataset,
                repetition_id=self.repetition,
                first_block_id=number * BLOCKS_PER_TRIAL,
                at_once=at_once,
                decided=precise,
                between_cycles=lambda: self._scatter({side for side, _ in members}),
            )
        )

    def _scatter(self, sides: set[int]) -> None:
        if system.seconds() - self._scattered > SCATTER_INTERVAL_S:
            for side in sides:
                self.workers[side].send(messages.Scatter())
                self.workers[side].receive()
            self._scattered = system.seconds()
