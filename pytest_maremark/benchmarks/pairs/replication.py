"""Starting one group of fresh processes after another, and timing the open benchmarks in each.

Each core in use has a driver thread. The thread asks the schedule for benchmarks, starts a group for them, runs one
repetition of each in that group, and begins again. The lines are handed to the caller's thread, which records them.

A *group* has one worker for each *side*: the parent and the patch, or just the user's checkout. A *repetition* is the
timing of one benchmark in one group. A benchmark is *open* while its stopping rule wants more of them (see
`measuring/statistics/stopping.py`), and then gets a *closing line*, which says how it ended.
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
from typing import NamedTuple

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

_HASH_SEED_LIMIT = 2**32
"""PYTHONHASHSEED must be below this."""
_PADDING_LIMIT_BYTES = 4096
"""Each interpreter's environment is padded by less than this, which moves its stack."""
_HEAP_SEED_BITS = 32
"""Each worker gets a seed of this size, from which it shifts its heap."""


class _FreshInterpreter(NamedTuple):
    """The interpreter from which one group will be forked, and the number that this group's repetitions get."""

    repetition_id: int
    interpreter: Interpreter


@dataclass
class Replication:
    """Starts one group of workers after another, until every benchmark's stopping rule is satisfied."""

    launcher: Launcher
    assignments: Sequence[Assignment]
    """There is one for each side, and the side to be judged comes last."""
    sinks: Sequence[Callable[[Event], None]]
    """These receive the lines of each side."""
    measure: Measure
    show_progress: Callable[[], None]
    libraries: Sequence[Path] = ()
    """The sides do not share these compiled files. Each group gets new copies, since copies differ in speed."""
    idle_cores: Sequence[int] = ()
    """A group may run on each of these, as long as every open benchmark can run beside others."""
    deadline: float = math.inf

    def run(self, benchmarks: Sequence[TimedBenchmark]) -> None:
        """Times the benchmarks. By the time it returns, the sinks have received the closing lines of all of them."""
        self._threads = DriverThreads(self.launcher)
        self._schedule = PairSchedule(benchmarks, self._threads.launcher.interrupted, self.deadline)
        self._repetition_ids = itertools.count(1)
        self._library_lock = threading.Lock()

        thread_count = max(1, len(self.idle_cores))
        self._threads.run([functools.partial(self._drive_groups, thread) for thread in range(thread_count)])
        for benchmark in benchmarks:
            if benchmark.open:
                benchmark.run_out_of_time()
                self._emit([[closing] for closing in benchmark.closing])

    @property
    def _seed(self) -> int:
        return self.assignments[0].settings.seeds[0]

    def _rng(self, purpose: str, repetition_id: int) -> random.Random:
        return random.Random(Seeds(self._seed).derive(purpose, repetition=repetition_id))

    def _drive_groups(self, thread: int) -> None:
        """Starts and drives one group after another, for as long as the schedule has work for this driver thread."""
        with contextlib.ExitStack() as next_group_stack:
            spare: _FreshInterpreter | None = None
            while promised := self._schedule.promise(thread):
                repetition_id, interpreter = spare or self._start_interpreter(next_group_stack)
                spare = None
                with next_group_stack.pop_all() as group_stack:
                    group_stack.callback(self._schedule.give_back, promised)
                    began = system.seconds()
                    workers = self._start_group(group_stack, interpreter, promised, repetition_id)
                    start_s = (system.seconds() - began) / len(promised)
                    if self._has_a_core_to_spare(promised):
                        # The next group's interpreter imports pytest meanwhile. It runs none of the project's code.
                        spare = self._start_interpreter(next_group_stack)
                    self._run_repetitions(promised, workers, thread, repetition_id, start_s)

    def _start_interpreter(self, stack: contextlib.ExitStack) -> _FreshInterpreter:
        repetition_id = next(self._repetition_ids)
        rng = self._rng("interpreter", repetition_id)
        hash_seed = rng.randrange(1, _HASH_SEED_LIMIT)
        padding = rng.randrange(_PADDING_LIMIT_BYTES)
        interpreter = stack.enter_context(self._threads.launcher.interpreter(hash_seed, padding))
        return _FreshInterpreter(repetition_id, interpreter)

    def _has_a_core_to_spare(self, benchmarks: list[TimedBenchmark]) -> bool:
        """Returns whether an interpreter can start while these benchmarks are timed, without taking their core."""
        cores_in_use = 1
        if all(benchmark.placement.can_run_beside_others for benchmark in benchmarks):
            cores_in_use = max(1, len(self.idle_cores))
        if cores.allowed() <= cores_in_use:
            return False
        # Only its first repetition shows whether a benchmark keeps to one core.
        return all(benchmark.repetitions and benchmark.placement.pinned for benchmark in benchmarks)

    def _start_group(
        self,
        stack: contextlib.ExitStack,
        interpreter: Interpreter,
        benchmarks: list[TimedBenchmark],
        repetition_id: int,
    ) -> list[WorkerController]:
        """Returns a worker for each side. Their heaps, and the order in which they start, change between groups."""
        rng = self._rng("process", repetition_id)
        items = [benchmark.item for benchmark in benchmarks]
        sides = range(len(self.assignments))
        start_order = rng.sample(sides, len(sides))
        assignments = []
        for side in start_order:
            heap_seed = rng.getrandbits(_HEAP_SEED_BITS)
            assignments.append(structs.replace(self.assignments[side], only=items, heap_seed=heap_seed))

        # No other thread may renew the libraries until this group has loaded them, so that it has its own copies.
        lock = self._library_lock if self.libraries else contextlib.nullcontext()
        with lock:
            native.renew(self.libraries)
            workers = stack.enter_context(self._threads.launcher.group(assignments, interpreter))
        return [workers[start_order.index(side)] for side in sides]

    def _run_repetitions(
        self,
        promised: list[TimedBenchmark],
        workers: list[WorkerController],
        thread: int,
        repetition_id: int,
        start_s: float,
    ) -> None:
        """Times the promised benchmarks in one group, and removes each from the list. A lost worker ends the group."""
        if thread > 0 and not all(benchmark.repetitions for benchmark in promised):
            # First repetitions are long, so each thread begins at its own share of them.
            offset = len(promised) * thread // len(self.idle_cores)
            promised[:] = promised[offset:] + promised[:offset]
        core = self.idle_cores[thread] if len(self.idle_cores) > 1 else None

        while not any(worker.lost for worker in workers):
            benchmark = self._schedule.take(promised, thread)
            if benchmark is None:
                return
            repetition = Repetition(benchmark, workers, self.measure, self._seed, repetition_id, core)
            began = system.seconds()
            repetition.run(_first_open_item(promised), start_s)
            with self._schedule.reviewing(benchmark) as is_last_under_way:
                lines_by_side = repetition.record()
                benchmark.review(start_s + system.seconds() - began)
                if is_last_under_way and not benchmark.open:
                    for lines, closing in zip(lines_by_side, benchmark.closing, strict=True):
                        lines.append(closing)
                self._threads.later(self._emit, lines_by_side)

    def _emit(self, lines_by_side: list[list[Event]]) -> None:
        for sink, lines in zip(self.sinks, lines_by_side, strict=True):
            for line in lines:
                sink(line)
        self.show_progress()


def _first_open_item(benchmarks: list[TimedBenchmark]) -> str | None:
    for benchmark in benchmarks:
        if benchmark.open:
            return benchmark.item
    return None
