"""One benchmark in several trees at once, timed or profiled in turns.

The search for causes uses this to compare the patch with the parent, and with copies of the patch that each lack one
change. The results only explain a verdict, so a worker that fails is left out, and no line is recorded.

A *runner* times batches of calls in one worker, and a *block* is one batch of each runner (see
`measuring/timing/loop.py`). A *rare cost* is one that only a few calls pay. The benchmark's *placement* holds what its
earlier timing showed of how it may run, such as pinned to one core.
"""

import contextlib
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_maremark import system
from pytest_maremark.measuring.statistics.causes import averaged
from pytest_maremark.measuring.statistics.samples import counterpart
from pytest_maremark.measuring.statistics.verdicts import is_precise
from pytest_maremark.measuring.timing.loop import Checkpoint, RunnerFailed, Schedule, Trial, measure
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import Calls, Case, Event, FirstCall, Observation
from pytest_maremark.record.protocol import RARE_CALLS
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.controller import WorkerController, WorkerLost

from .placement import PATCH, TimedBenchmark
from .remote_runner import LEAST_TIME_US, RemoteRunner

PROFILE_TURNS = 4
"""Each worker is profiled this many times, in alternating order, so that a drift of the machine affects all alike."""
_PROFILE_TURN_S = 0.02
"""A worker is profiled for at least this long in each turn."""
_PROFILING_LIMIT_S = 1
"""No further turn begins after this long, which limits the cost of a slow call."""

_CHECKPOINTS = ((0.015, 6), (0.04, 12), (0.1, 24))
"""After so many seconds for each worker, and so many blocks, the timing stops if its ratios are precise enough."""
_RARE_CALLS_LIMIT_S = 0.25
"""A worker may take this long to make enough calls to show a rare cost."""
_WARMUP_S = 0.002
"""Each worker warms up for this long."""
_BUDGET_S = 0.3
"""After this long for each worker, the timing stops however imprecise it is."""
_PRECISION_DIVISOR = 8
"""The aim is a standard error of the whole change divided by this, so that a part of the change can be seen."""


@dataclass
class Lineup:
    """Workers that run one benchmark's test once. The first is the patch's, and the others are compared with it."""

    workers: Sequence[WorkerController]
    benchmark: TimedBenchmark
    implementation: str
    next_id: str | None = None
    """The workers run this item next, and so keep the fixtures that it shares."""

    def __post_init__(self) -> None:
        self.lines = [CaseRecord(self.benchmark.item) for _ in self.workers]
        """These are the lines that each worker reports at the end of its test."""

    def profiles(self) -> list[list[Calls]]:
        """Runs the test, and returns a profile of one call for each worker. It is empty where none could be taken."""
        turns_by_worker: list[list[list[Calls]]] = [[] for _ in self.workers]
        with self._waiting_runners() as runners:
            began = system.seconds()
            for turn in range(PROFILE_TURNS):
                if system.seconds() - began >= _PROFILING_LIMIT_S:
                    break
                for index in sorted(runners, reverse=turn % 2 == 1):
                    self.workers[index].send(messages.Profile(runners[index].implementation, _PROFILE_TURN_S))
                    reply = self._receive(index)
                    if isinstance(reply, messages.Profiled):
                        turns_by_worker[index].append(reply.calls)
        return [averaged(turns) for turns in turns_by_worker]

    def ratios(self, ratio_to_explain: float, *, first_call: bool) -> list[float | None]:
        """Runs the test, and returns each later worker's time as a multiple of the first's, or None where it has none.

        The times are precise enough to show a part of `ratio_to_explain`. With `first_call`, only first calls count.
        """
        times_us: list[list[float]] = [[] for _ in self.workers]
        with self._waiting_runners() as runners:
            if len(runners) > 1 and not first_call:
                precision = abs(math.log(ratio_to_explain)) / _PRECISION_DIVISOR
                self._time_in_turns(list(runners.values()), times_us, precision)
        if first_call:
            times_us = [_time_of_first_call(lines) for lines in self.lines]

        patch_us = times_us[0]
        ratios: list[float | None] = []
        for other_us, lines in zip(times_us[1:], self.lines[1:], strict=True):
            has_all_blocks = bool(other_us) and len(other_us) == len(patch_us)
            if has_all_blocks and lines.status == "pass":
                ratios.append(self._ratio_of(other_us, patch_us))
            else:
                ratios.append(None)
        return ratios

    def _ratio_of(self, other_us: list[float], patch_us: list[float]) -> float:
        if self.benchmark.rare_costs:  # A median would hide them.
            return sum(other_us) / sum(patch_us)
        return statistics.median(other / patch for other, patch in zip(other_us, patch_us, strict=True))

    def _time_in_turns(self, runners: list[RemoteRunner], times_us: list[list[float]], precision: float) -> None:
        """Adds the time of each block to its worker's list in `times_us`, so that a failure leaves the earlier ones."""

        def keep_time(line: Event) -> None:
            if isinstance(line, Observation):
                index = int(line.implementation)
                times_us[index].append(max(line.own_us, LEAST_TIME_US))

        def is_precise_enough() -> bool:
            return all(is_precise(times_us[0], other_us, precision) for other_us in times_us[1:] if other_us)

        rare_calls = RARE_CALLS if self.benchmark.rare_costs else 0
        schedule = Schedule(
            checkpoints=[
                Checkpoint(seconds, blocks, rare_calls, _RARE_CALLS_LIMIT_S) for seconds, blocks in _CHECKPOINTS
            ],
            batch_s=self.benchmark.protocol.batch_us / 1e6,
            warmup_s=_WARMUP_S,
            budget_s=_BUDGET_S,
        )
        call_seconds = self.benchmark.placement.at_once.get(self.implementation)
        measure(
            Trial(
                case=self.benchmark.id,
                runners=runners,
                schedule=schedule,
                seeds=Seeds(0, case=self.benchmark.id),
                emit=keep_time,
                at_once=[call_seconds.patch] * len(runners) if call_seconds else (),
                decided=is_precise_enough,
            )
        )

    @contextlib.contextmanager
    def _waiting_runners(self) -> Iterator[dict[int, RemoteRunner]]:
        """Keeps the workers inside the test, and yields a runner for each in which the implementation is valid.

        The keys are indexes into `workers`. It yields no runner at all if the patch's worker has none.
        """
        ready = self._start_tests()
        core = system.current_core() if self.benchmark.placement.pinned else None
        runners = self._open_runners(ready, core)
        with system.pinned(core), contextlib.suppress(RunnerFailed, WorkerLost):
            yield runners if 0 in runners else {}
        for index in ready:
            self.workers[index].send(messages.Release())
            self._receive(index)

    def _start_tests(self) -> dict[int, messages.Ready]:
        """Has every worker run the test, and returns the replies of those that then wait to be timed."""
        request = messages.RunItem(
            id=self.benchmark.item,
            timed=True,
            first=False,
            known=self.benchmark.lines[PATCH].one(Case),
            next_id=self.next_id,
            outlines_work=True,
        )
        for worker in self.workers:
            worker.send(request)
        ready = {}
        for index in range(len(self.workers)):
            reply = self._receive(index)
            if isinstance(reply, messages.Ready):
                ready[index] = reply
        return ready

    def _open_runners(self, ready: dict[int, messages.Ready], core: int | None) -> dict[int, RemoteRunner]:
        """Opens the first dataset in these workers. Each runner is named after its worker's index."""
        names_on_patch = self.benchmark.lines[PATCH].description.implementations
        runners = {}
        for index, reply in ready.items():
            worker = self.workers[index]
            name = counterpart(self.implementation, names_on_patch, reply.implementations) or ""
            worker.send(messages.Open(0, core, self.benchmark.placement.leaves_setup_out))
            opened = self._receive(index)
            if isinstance(opened, messages.Opened) and name in reply.valid[0]:
                repeatable = name not in opened.once  # Those in `once` can run only a single batch.
                runners[index] = RemoteRunner(str(index), repeatable, worker, name)
        return runners

    def _receive(self, index: int) -> messages.Message | None:
        """Returns a worker's next reply, or None if the worker is lost. The lines of a finished test are kept."""
        try:
            reply = self.workers[index].receive()
        except WorkerLost:
            return None
        if isinstance(reply, messages.Finished):
            for line in reply.events:
                self.lines[index].add(line)
        return reply


def _time_of_first_call(lines: CaseRecord) -> list[float]:
    """Returns a list with the microseconds of a worker's first call, or an empty list if it has none."""
    first_call = lines.one(FirstCall)
    return [] if first_call is None else [first_call.elapsed_us]
