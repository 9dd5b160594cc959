"""One benchmark in one group of processes: the controller's end of timing."""

import contextlib
from dataclasses import dataclass

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.measuring.statistics.samples import counterpart
from pytest_maremark.measuring.statistics.verdicts import is_precise
from pytest_maremark.measuring.timing.loop import (
    Batch,
    Checkpoint,
    Measure,
    RunnerFailed,
    Schedule,
    Trial,
    observed_alone,
)
from pytest_maremark.measuring.timing.probing import AT_ONCE_FROM_S
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.record.events import (
    TIMED_STATUSES,
    Benchmark,
    Calibration,
    Case,
    Cost,
    Event,
    FirstCall,
    Observation,
    ValidationFailure,
    Work,
)
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.controller import WorkerController, WorkerLost, first_to_speak
from pytest_maremark.runner.workers.messages import Finished, Ready

from .placement import TimedBenchmark

# Each trial of a case numbers its blocks apart, so that only true neighbours in time are ever paired.
BLOCKS_PER_TRIAL = 1_000_000
SCATTER_INTERVAL_S = 0.016
LOCK_WAIT_S = 10
MOST_TURNS_APART, APART_S = 8, 0.25


@dataclass
class RemoteRunner:
    name: str
    repeatable: bool
    worker: WorkerController
    implementation: str

    def run(self, iterations: int) -> Batch:
        self.worker.send(messages.RunBatch(self.implementation, iterations))
        return self.finish()

    def start(self, iterations: int) -> None:
        self.worker.send(messages.RunBatch(self.implementation, iterations, shares_a_core=True))

    def finish(self) -> Batch:
        with contextlib.suppress(WorkerLost):  # it is raised again when the worker is released
            if isinstance(reply := self.worker.receive(), messages.Timed):
                return Batch(reply.elapsed_ns, reply.preempted_ns)
        raise RunnerFailed(self.name, "it failed in its worker")


@dataclass
class Repetition:
    tracker: TimedBenchmark
    workers: list[WorkerController]
    measure: Measure
    seed: int
    repetition: int
    core: int | None = None
    """Where several groups run at once, this one's."""

    def __post_init__(self) -> None:
        self.first = self.tracker.repetitions == 0
        self.timed: list[list[Event]] = [[] for _ in self.workers]
        self._scattered = 0.0
        self._window = self.tracker.next_window()
        self._patch_looks_alone = False
        """For rare costs, which takes half as long as a long window on both sides. That follows if it meets any."""

    def run(self, next_id: str | None, start_s: float) -> None:
        finished = None if self.tracker.placement.apart else self._together(next_id, start_s)
        if finished is None or self._sides_clash(finished):
            self.timed = [[] for _ in self.workers]
            if self._patch_looks_alone:
                self._window, self._patch_looks_alone = self.tracker.long_window, False
            finished = self._apart() if self.tracker.placement.apart else self._together(next_id, start_s)
        assert finished is not None
        self._finished = finished

    def record(self) -> list[list[Event]]:
        """Adds what it found to the tracker, and returns each side's lines."""
        return [self._record(side, lines) for side, lines in enumerate(self._finished)]

    def _ask(self, side: int, next_id: str | None = None, *, again: bool = False) -> None:
        first = self.first and not again
        request = messages.RunItem(
            id=self.tracker.item,
            outlines_work=len(self.workers) == 2 and (self.first or self.tracker.work_differs) and not again,
            next_id=next_id,
            known=self.tracker.lines[side].one(Case),
            timed=True,
            first=first,
            error_rate=self.tracker.rules.error_rate,
            checks_limits=first and side == 1,
        )
        self.workers[side].send(request)

    def _reply(self, side: int) -> messages.Message:
        try:
            return self.workers[side].receive()
        except WorkerLost as lost:
            return Finished([lost.closing(self.tracker.id)])

    def _finish(self, side: int, reply: messages.Message) -> Finished:
        if isinstance(reply, Ready):
            self.workers[side].send(messages.Release())
            reply = self._reply(side)
        assert isinstance(reply, Finished)
        return reply

    def _together(self, next_id: str | None, start_s: float) -> list[Finished] | None:
        """None if the visit has to begin again."""
        began, sides = system.seconds(), range(len(self.workers))
        for side in sides:
            self._ask(side, next_id)
        early = first_to_speak(self.workers) or 0
        replies, early_s = {early: self._reply(early)}, system.seconds() - began
        patience = max(LOCK_WAIT_S, 10 * early_s)
        if len(sides) == 2 and isinstance(replies[early], Ready) and not self.tracker.placement.tried_apart:
            late = self.workers[1 - early]
            if patience < late.timeout and first_to_speak([late], patience) is None:
                return self._stop_waiting(early, replies[early], early_s)
        replies |= {side: self._reply(side) for side in sides if side != early}
        self.tracker.setup_s = start_s + system.seconds() - began
        ready = {side: reply for side in sides if isinstance(reply := replies[side], Ready)}
        if sides[-1] in ready:
            # The worker that failed reports how, once it is released.
            with contextlib.suppress(RunnerFailed, WorkerLost):
                self._time(ready)
        for side in ready:
            self.workers[side].send(messages.Release())
        return [self._finish(side, self._reply(side) if side in ready else replies[side]) for side in sides]

    def _stop_waiting(self, early: int, reply: messages.Message, early_s: float) -> list[Finished] | None:
        """The silent side may be waiting for a lock that the other's fixture holds."""
        self.tracker.placement.tried_apart, late = True, 1 - early
        finished = {early: self._finish(early, reply)}
        self._tear_down(early)
        self.tracker.placement.apart = first_to_speak([self.workers[late]], 2 * early_s + 1) is not None
        finished[late] = self._finish(late, self._reply(late))
        self._tear_down(late)
        return None if all(map(_passed, finished.values())) else [finished[0], finished[1]]

    def _tear_down(self, side: int) -> None:
        self.workers[side].send(messages.TearDown())
        self._reply(side)

    def _sides_clash(self, finished: list[Finished]) -> bool:
        """Over a fixed port or file. A failure is put down to that only if the parent, which passes alone, shows it."""
        tracker = self.tracker
        if len(finished) == 1 or tracker.placement.tried_apart or all(map(_passed, finished)):
            return False
        tracker.placement.tried_apart = True
        if any(worker.lost for worker in self.workers):
            return False
        for side in (0, 1):
            self._tear_down(side)
        self._ask(0, again=True)
        if not _passed(self._finish(0, self._reply(0))):
            return False
        replies = {}
        for side in (1, 0):
            self._ask(side, again=True)
            replies[side] = self._reply(side)
        self._finish(1, replies[1])
        tracker.placement.apart = not _passed(self._finish(0, replies[0]))
        return tracker.placement.apart

    def _apart(self) -> list[Finished]:
        """Each side sets up, is timed and tears down before the other begins. Like blocks of a turn are paired."""
        began, self.tracker.placement.pinned = system.seconds(), False
        finished: dict[int, Finished] = {}
        ready: dict[int, Ready] = {}
        for turn in range(MOST_TURNS_APART):
            for side in (1, 0) if not turn or (turn + self.repetition) % 2 else (0, 1):
                self._ask(side, again=turn > 0)
                if isinstance(reply := self._reply(side), Ready):
                    ready[side] = reply
                    with contextlib.suppress(RunnerFailed, WorkerLost):
                        self._time_alone(side, ready, turn)
                last = self._finish(side, reply)
                if turn:  # the first turn has the lines, and any turn may have a failure
                    failures = [one for one in last.events if isinstance(one, ValidationFailure)]
                    last = Finished([*finished[side].events[:-1], *failures, last.events[-1]])
                finished[side] = last
            if system.seconds() - began > APART_S or not all(map(_passed, finished.values())):
                break
        return [finished[0], finished[1]]

    def _time_alone(self, side: int, ready: dict[int, Ready], turn: int) -> None:
        if 1 not in ready:
            return
        if self.first:
            self.tracker.undecided = {name for names in ready[1].valid for name in names}
        every = ready[1].implementations
        for dataset, names in enumerate(ready[1].valid[: len(ready[side].valid)]):
            once = self._open([side], dataset, None)
            for name in names:
                own = counterpart(name, every, ready[side].implementations) or ""
                if name in self.tracker.undecided and own in ready[side].valid[dataset]:
                    number = turn * len(every) + every.index(name)
                    self._trial([(side, own)], once, dataset, number, len(ready[1].valid))

    def _record(self, side: int, finished: Finished) -> list[Event]:
        *lines, closing = (structs.replace(line, case=self.tracker.id) for line in finished.events)
        assert isinstance(closing, Benchmark)
        lines = [
            structs.replace(one, repetition_id=self.repetition) if isinstance(one, FirstCall | Cost) else one
            for one in lines
        ]
        if not self.first:  # the rest was said by the first process
            known = self.tracker.lines[side].wrong
            lines = [
                one
                for one in lines
                if isinstance(one, Work | FirstCall | Cost)
                or (isinstance(one, ValidationFailure) and one.implementation not in known)
            ]
        failed = closing.status not in TIMED_STATUSES
        found = [
            one.discarded("test_failed") if failed and isinstance(one, Observation) else one
            for one in (*lines, *self.timed[side])
        ]
        for event in found:
            self.tracker.lines[side].add(event)
        self.tracker.close(side, closing)
        return found

    def _time(self, ready: dict[int, Ready]) -> None:
        judged = ready[len(self.workers) - 1]
        if self.first:
            self.tracker.undecided = {name for names in judged.valid for name in names}
            self._probe(ready)
        core = None if not self.tracker.placement.pinned else system.current_core() if self.core is None else self.core
        with system.pinned(core):
            for dataset in range(len(judged.valid)):
                sides = [side for side, reply in ready.items() if dataset < len(reply.valid)]
                once = self._open(sides, dataset, core)
                for number, members in enumerate(self._trials(ready, sides, dataset)):
                    self._trial(members, once, dataset, number, len(judged.valid))

    def _open(self, sides: list[int], dataset: int, core: int | None) -> dict[int, list[str]]:
        once = {}
        for side in sides:
            self.workers[side].send(messages.Open(dataset, core, self.tracker.placement.leaves_setup_out))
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
        self.tracker.placement.pinned = not any(nature.uses_other_cores for nature in natures.values())
        self.tracker.placement.leaves_setup_out = all(nature.leaves_setup_out for nature in natures.values())
        self.tracker.setup_of_a_call_s = max((nature.setup_s for nature in natures.values()), default=0)
        # Native code opens files unseen.
        self.tracker.placement.self_contained &= not any(nature.reads_or_writes for nature in natures.values())
        if len(ready) == 2 and all(nature.alone.elapsed_ns < AT_ONCE_FROM_S * 1e9 for nature in natures.values()):
            self._window, self._patch_looks_alone = self.tracker.short_window, True
        if self.tracker.placement.pinned and len(ready) == 2:
            for members in self._trials(ready, list(ready), 0):
                if len(members) == 2 and all(natures[one].can_share_a_core for one in members):
                    old, new = (natures[one].alone for one in members)
                    self.tracker.placement.at_once[members[1][1]] = old.elapsed_ns / 1e9, new.elapsed_ns / 1e9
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
        protocol, window, share = self.tracker.protocol, self._window, 1 / min(datasets, 3)
        judged = members[-1][1]
        at_once = self.tracker.placement.at_once.get(judged, ()) if len(members) == len(self.workers) == 2 else ()
        if self.repetition % 2:
            members, at_once = members[::-1], at_once[::-1]
        runners = [
            RemoteRunner(str(index), name not in once[side], self.workers[side], name)
            for index, (side, name) in enumerate(members)
        ]

        times: list[list[float]] = [[] for _ in members]

        def precise() -> bool:
            return all(is_precise(times[0], other, self.tracker.precision(judged)) for other in times[1:])

        def emit(event: Event) -> None:
            assert isinstance(event, Observation | Calibration)
            if isinstance(event, Observation):
                times[int(event.implementation)].append(max(event.own_us, 1e-9))
                if at_once and not event.at_once:  # it slept after all, and may do so again
                    self.tracker.placement.at_once.pop(judged, None)
            side, name = members[int(event.implementation)]
            self.timed[side].append(structs.replace(event, implementation=name))

        self.measure(
            Trial(
                case=self.tracker.id,
                runners=runners,
                schedule=Schedule(
                    looks=[
                        Checkpoint(seconds * share, blocks, window.calls, window.limit_s * share)
                        for seconds, blocks in window.looks
                    ],
                    batch_s=protocol.batch_us / 1e6,
                    warmup_s=protocol.warmup_ms / 5000,
                    budget_s=window.limit_s * share,
                ),
                seeds=Seeds(self.seed, case=self.tracker.id),
                emit=emit,
                dataset_id=dataset,
                repetition_id=self.repetition,
                first_block_id=number * BLOCKS_PER_TRIAL,
                at_once=at_once,
                decided=precise,
                between_cycles=lambda: self._scatter({side for side, _ in members}),
            )
        )
        if self._patch_looks_alone and judged not in once[1]:
            self._look_alone(judged, share)

    def _look_alone(self, name: str, share: float) -> None:
        window, patch = self.tracker.long_window, self.workers[1]
        sizes = [1, *(line.iterations for line in self.timed[1] if isinstance(line, Observation))]
        seconds, blocks = window.looks[0]
        patch.send(
            messages.RunAlone(
                name, sizes[-1], Checkpoint(seconds * share, blocks, window.calls, window.limit_s * share)
            )
        )
        if not isinstance(reply := patch.receive(), messages.RanAlone):
            raise RunnerFailed(name, "it failed in its worker")
        self.tracker.owes_a_long_window |= reply.share_in_spikes > self.tracker.rules.margin

    def _scatter(self, sides: set[int]) -> None:
        if system.seconds() - self._scattered > SCATTER_INTERVAL_S:
            for side in sides:
                self.workers[side].send(messages.Scatter())
                self.workers[side].receive()
            self._scattered = system.seconds()


def _passed(finished: Finished) -> bool:
    return getattr(finished.events[-1], "status", None) in ("pass", "skipped")
