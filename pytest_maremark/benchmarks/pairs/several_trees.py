"""One benchmark in several trees at once, for an explanation: timed in turns, or profiled in turns."""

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

from .placement import TimedBenchmark
from .repetition import RemoteRunner

_PROFILE_TURN_S = 0.02
_LOOKS = ((0.015, 6), (0.04, 12), (0.1, 24))


@dataclass
class Lineup:
    """The first worker is the patch's."""

    workers: Sequence[WorkerController]
    tracker: TimedBenchmark
    implementation: str
    next_id: str | None = None

    def __post_init__(self) -> None:
        self.lines = [CaseRecord(self.tracker.item) for _ in self.workers]

    @contextlib.contextmanager
    def _runners(self) -> Iterator[dict[int, RemoteRunner]]:
        """By worker, those in which the implementation is valid; none if it is not valid in the first."""
        known, names = self.tracker.lines[1].one(Case), self.tracker.lines[1].description.implementations
        request = messages.RunItem(
            id=self.tracker.item, timed=True, first=False, known=known, next_id=self.next_id, outlines_work=True
        )
        for worker in self.workers:
            worker.send(request)
        ready = {
            index: one for index in range(len(self.workers)) if isinstance(one := self._answer(index), messages.Ready)
        }
        core, runners = system.current_core() if self.tracker.placement.pinned else None, {}
        for index, reply in ready.items():
            name = counterpart(self.implementation, names, reply.implementations) or ""
            self.workers[index].send(messages.Open(0, core, self.tracker.placement.leaves_setup_out))
            if isinstance(opened := self._answer(index), messages.Opened) and name in reply.valid[0]:
                runners[index] = RemoteRunner(str(index), name not in opened.once, self.workers[index], name)
        with system.pinned(core), contextlib.suppress(RunnerFailed, WorkerLost):
            yield runners if 0 in runners else {}
        for index in ready:
            self.workers[index].send(messages.Release())
            self._answer(index)

    def _answer(self, index: int) -> messages.Message | None:
        with contextlib.suppress(WorkerLost):
            reply = self.workers[index].receive()
            if isinstance(reply, messages.Finished):
                for line in reply.events:
                    self.lines[index].add(line)
            return reply
        return None

    def profiles(self) -> list[list[Calls]]:
        turns: list[list[list[Calls]]] = [[] for _ in self.workers]
        with self._runners() as runners:
            began = system.seconds()
            for turn in range(4):
                if system.seconds() - began < 1:
                    for index in sorted(runners, reverse=bool(turn % 2)):
                        self.workers[index].send(messages.Profile(runners[index].implementation, _PROFILE_TURN_S))
                        if isinstance(reply := self._answer(index), messages.Profiled):
                            turns[index].append(reply.calls)
        return list(map(averaged, turns))

    def ratios(self, ratio: float, *, first_call: bool) -> list[float | None]:
        """Each later worker's time against the first's, precisely enough to see a part of `ratio`."""
        times: list[list[float]] = [[] for _ in self.workers]
        with self._runners() as runners:
            if len(runners) > 1 and not first_call:
                self._time(list(runners.values()), times, within=abs(math.log(ratio)) / 8)
        if first_call:
            times = [[one.elapsed_us for one in lines.all(FirstCall)][:1] for lines in self.lines]
        found: list[float | None] = []
        for own, lines in zip(times[1:], self.lines[1:], strict=True):
            if not own or len(own) != len(times[0]) or lines.status != "pass":
                found.append(None)
            elif self.tracker.rare_costs:
                found.append(sum(own) / sum(times[0]))
            else:
                found.append(statistics.median(mine / patch for mine, patch in zip(own, times[0], strict=True)))
        return found

    def _time(self, runners: list[RemoteRunner], times: list[list[float]], within: float) -> None:
        def emit(event: Event) -> None:
            if isinstance(event, Observation):
                times[int(event.implementation)].append(max(event.own_us, 1e-9))

        rare_calls = RARE_CALLS if self.tracker.rare_costs else 0
        looks = [Checkpoint(seconds, blocks, rare_calls, 0.25) for seconds, blocks in _LOOKS]
        at_once = self.tracker.placement.at_once.get(self.implementation)
        measure(
            Trial(
                case=self.tracker.id,
                runners=runners,
                schedule=Schedule(
                    looks=looks, batch_s=self.tracker.protocol.batch_us / 1e6, warmup_s=0.002, budget_s=0.3
                ),
                seeds=Seeds(0, case=self.tracker.id),
                emit=emit,
                at_once=[at_once[1]] * len(runners) if at_once else (),
                decided=lambda: all(is_precise(times[0], other, within) for other in times[1:] if other),
            )
        )
