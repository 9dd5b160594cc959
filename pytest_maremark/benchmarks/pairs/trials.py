"""The controller's end of timing, once a group's workers are waiting inside one benchmark's test.

For each dataset, each implementation of the patch gets a trial against its counterpart on the parent. In a group of
one worker, all implementations share a trial. The measurement loop runs here, and its batches run in the workers.
A benchmark's first repetition also probes each implementation, to learn the benchmark's placement.

The *placement* says how the benchmark's processes may run, such as whether they can be pinned to one core. A *side*
is an index into the workers. The last side is the one to be *judged*: the patch, or the only worker. The benchmark's
`undecided` names the implementations that still need times, which at first are all the valid ones.

A *repetition* is the timing of one benchmark in one group, and a *trial* is one run of the measurement loop. A *window*
says how long a side is timed (see `measuring/statistics/stopping.py`). A long one has enough calls to show a *rare
cost*, which only a few calls pay.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.measuring.statistics.samples import counterpart
from pytest_maremark.measuring.statistics.verdicts import is_precise
from pytest_maremark.measuring.timing.loop import Checkpoint, Measure, RunnerFailed, Schedule, Trial, observed_alone
from pytest_maremark.measuring.timing.probing import AT_ONCE_FROM_S, CallTraits
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.record.events import Calibration, Event, Observation
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.messages import Ready

from .placement import PARENT, PATCH, CallSeconds, TimedBenchmark
from .remote_runner import FAILED_IN_ITS_WORKER, LEAST_TIME_US, RemoteRunner

_BLOCKS_PER_TRIAL = 1_000_000
"""Each trial of a benchmark numbers its blocks apart, so that only true neighbours in time are ever paired."""
_SCATTER_INTERVAL_S = 0.016
"""The workers move their heaps at most this often, which turns the luck of one layout into noise."""
_MOST_DATASETS_PER_WINDOW = 3
"""Up to this many datasets divide one window of time among them. With more, each still gets that share."""
_WARMUP_DIVISOR = 5
"""Every repetition warms up anew, for the protocol's time divided by this."""


class _Contender(NamedTuple):
    """One implementation on one side."""

    side: int
    implementation: str


class _OpenDataset(NamedTuple):
    """A dataset whose runners the workers have made."""

    number: int
    unrepeatable: dict[int, list[str]]
    """For each side, these implementations have a single batch to give."""
    share_of_window: float


@dataclass
class Trials:
    """Runs the trials of one repetition, and collects their lines."""

    benchmark: TimedBenchmark
    workers: list[WorkerController]
    measure: Measure
    seed: int
    repetition_id: int
    core: int | None
    is_first_repetition: bool

    def __post_init__(self) -> None:
        self.lines: list[list[Event]] = [[] for _ in self.workers]
        """These are the calibrations and observations of each side."""
        self._last_scatter = 0.0
        self._window = self.benchmark.next_window()
        self._seeks_rare_costs_alone = False
        """The patch is searched for rare costs by itself, which takes half as long as a long window on both sides.

        Such a window follows in a later repetition, if the patch shows any.
        """

    def start_over(self) -> None:
        """Forgets the times so far, because the repetition begins again."""
        self.lines = [[] for _ in self.workers]
        if self._seeks_rare_costs_alone:
            self._window = self.benchmark.long_window
            self._seeks_rare_costs_alone = False

    def time_together(self, ready: dict[int, Ready]) -> None:
        """Times the sides in turns. `ready` has those that are waiting, and must include the side to be judged."""
        judged = ready[len(self.workers) - 1]
        if self.is_first_repetition:
            self.benchmark.undecided = _valid_on_any_dataset(judged)
            self._learn_placement(ready)
        core = self._core_to_pin()
        datasets = len(judged.valid)
        with system.pinned(core):
            for number in range(datasets):
                sides = [side for side, reply in ready.items() if number < len(reply.valid)]
                dataset = _OpenDataset(number, self._open_dataset(sides, number, core), _share_of_window(datasets))
                for trial_number, contenders in enumerate(self._contenders_by_trial(ready, sides, number)):
                    self._run_trial(contenders, dataset, trial_number)

    def time_one_side(self, side: int, ready: dict[int, Ready], turn: int) -> None:
        """Times one side of a pair that runs apart. `ready` has the latest reply of each side that has been ready.

        Both sides give the trials of one turn the same numbers, so that their blocks are paired.
        """
        if PATCH not in ready:
            return
        patch = ready[PATCH]
        this_side = ready[side]
        if self.is_first_repetition:
            self.benchmark.undecided = _valid_on_any_dataset(patch)
        datasets = len(patch.valid)
        for number in range(min(datasets, len(this_side.valid))):
            dataset = _OpenDataset(number, self._open_dataset([side], number, None), _share_of_window(datasets))
            for name in patch.valid[number]:
                name_on_this_side = counterpart(name, patch.implementations, this_side.implementations) or ""
                if name in self.benchmark.undecided and name_on_this_side in this_side.valid[number]:
                    trial_number = turn * len(patch.implementations) + patch.implementations.index(name)
                    self._run_trial([_Contender(side, name_on_this_side)], dataset, trial_number)

    def _core_to_pin(self) -> int | None:
        if not self.benchmark.placement.pinned:
            return None
        return system.current_core() if self.core is None else self.core

    def _open_dataset(self, sides: list[int], number: int, core: int | None) -> dict[int, list[str]]:
        """Has these sides make their runners. Returns, by side, the implementations that have a single batch."""
        unrepeatable = {}
        for side in sides:
            self.workers[side].send(messages.Open(number, core, self.benchmark.placement.leaves_setup_out))
            reply = self.workers[side].receive()
            if not isinstance(reply, messages.Opened):
                raise RunnerFailed("", "its setup failed")
            unrepeatable[side] = reply.once
        return unrepeatable

    def _learn_placement(self, ready: dict[int, Ready]) -> None:
        """Decides from a probe of each implementation how this repetition and the later ones time the benchmark."""
        traits_by_contender = self._probe(ready)
        all_traits = traits_by_contender.values()
        placement = self.benchmark.placement
        placement.pinned = not any(traits.uses_other_cores for traits in all_traits)
        placement.leaves_setup_out = all(traits.leaves_setup_out for traits in all_traits)
        self.benchmark.setup_of_a_call_s = max((traits.setup_s for traits in all_traits), default=0)
        if any(traits.reads_or_writes for traits in all_traits):  # Native code opens files unseen.
            placement.self_contained = False

        is_pair = len(ready) == 2
        if is_pair and all(traits.alone.elapsed_ns < AT_ONCE_FROM_S * 1e9 for traits in all_traits):
            self._window = self.benchmark.short_window
            self._seeks_rare_costs_alone = True
        if is_pair and placement.pinned:
            for contenders in self._contenders_by_trial(ready, list(ready), 0):
                self._share_a_core_if_possible(contenders, traits_by_contender)

    def _probe(self, ready: dict[int, Ready]) -> dict[_Contender, CallTraits]:
        """Returns the traits of each implementation that is valid on the first dataset."""
        self._open_dataset(list(ready), 0, None)
        traits = {}
        for side, reply in ready.items():
            for name in reply.valid[0]:
                self.workers[side].send(messages.Probe(name))
                probed = self.workers[side].receive()
                if not isinstance(probed, messages.Probed):
                    raise RunnerFailed(name, FAILED_IN_ITS_WORKER)
                traits[_Contender(side, name)] = probed.call_traits
        return traits

    def _share_a_core_if_possible(self, contenders: list[_Contender], traits: dict[_Contender, CallTraits]) -> None:
        """Has the two sides of a trial make their calls at the same time, if both are slow and only compute."""
        if len(contenders) != 2 or not all(traits[contender].can_share_a_core for contender in contenders):
            return
        parent, patch = contenders
        self.benchmark.placement.at_once[patch.implementation] = CallSeconds(
            parent=traits[parent].alone.elapsed_ns / 1e9, patch=traits[patch].alone.elapsed_ns / 1e9
        )
        # Calls that share a core also share its caches, so the probe's time is kept as the one to show.
        for contender in contenders:
            batch = traits[contender].alone
            line = observed_alone(self.benchmark.id, contender.implementation, batch, self.repetition_id)
            self.lines[contender.side].append(line)

    def _contenders_by_trial(self, ready: dict[int, Ready], sides: list[int], dataset: int) -> list[list[_Contender]]:
        """Returns who takes turns with whom on a dataset, which these sides have. In a pair, the patch comes last."""
        names = ready[sides[-1]].valid[dataset]
        if len(self.workers) == 1:
            contenders = [_Contender(0, name) for name in names]
            return [contenders] if contenders else []

        valid_on_parent = ready[PARENT].valid[dataset] if PARENT in sides else []
        all_on_parent = ready[PARENT].implementations if PARENT in sides else []
        trials = []
        for name in names:
            if name not in self.benchmark.undecided:
                continue
            rival = counterpart(name, ready[PATCH].implementations, all_on_parent) or ""
            if rival in valid_on_parent:
                trials.append([_Contender(PARENT, rival), _Contender(PATCH, name)])
            else:
                trials.append([_Contender(PATCH, name)])
        return trials

    def _run_trial(self, contenders: list[_Contender], dataset: _OpenDataset, trial_number: int) -> None:
        """Runs the measurement loop until the ratios are precise enough for one repetition, or the window is over."""
        benchmark = self.benchmark
        judged = contenders[-1].implementation
        seconds_at_once: Sequence[float] = ()
        if len(contenders) == 2 and len(self.workers) == 2:
            seconds_at_once = benchmark.placement.at_once.get(judged, ())
        if self.repetition_id % 2:  # Each side is the loop's first runner in every other repetition.
            contenders = contenders[::-1]
            seconds_at_once = seconds_at_once[::-1]
        sides = {contender.side for contender in contenders}
        times_us: list[list[float]] = [[] for _ in contenders]

        def is_precise_enough() -> bool:
            return all(is_precise(times_us[0], other, benchmark.precision(judged)) for other in times_us[1:])

        def keep_line(line: Event) -> None:
            assert isinstance(line, Observation | Calibration)
            index = int(line.implementation)
            if isinstance(line, Observation):
                times_us[index].append(max(line.own_us, LEAST_TIME_US))
                if seconds_at_once and not line.at_once:  # The call slept after all, and may do so again.
                    benchmark.placement.at_once.pop(judged, None)
            side, name = contenders[index]
            self.lines[side].append(structs.replace(line, implementation=name))

        self.measure(
            Trial(
                case=benchmark.id,
                runners=self._runners_for(contenders, dataset),
                schedule=self._schedule_for(dataset),
                seeds=Seeds(self.seed, case=benchmark.id),
                emit=keep_line,
                dataset_id=dataset.number,
                repetition_id=self.repetition_id,
                first_block_id=trial_number * _BLOCKS_PER_TRIAL,
                at_once=seconds_at_once,
                decided=is_precise_enough,
                between_cycles=lambda: self._scatter_heaps(sides),
            )
        )
        if self._seeks_rare_costs_alone and judged not in dataset.unrepeatable[PATCH]:
            self._seek_rare_costs(judged, dataset)

    def _runners_for(self, contenders: list[_Contender], dataset: _OpenDataset) -> list[RemoteRunner]:
        """Returns a runner for each contender, which is named after its index in the list."""
        runners = []
        for index, (side, name) in enumerate(contenders):
            repeatable = name not in dataset.unrepeatable[side]
            runners.append(RemoteRunner(str(index), repeatable, self.workers[side], name))
        return runners

    def _schedule_for(self, dataset: _OpenDataset) -> Schedule:
        protocol = self.benchmark.protocol
        window = self._window
        share = dataset.share_of_window
        limit_s = window.limit_s * share
        return Schedule(
            checkpoints=[
                Checkpoint(seconds * share, blocks, window.calls, limit_s) for seconds, blocks in window.checkpoints
            ],
            batch_s=protocol.batch_us / 1e6,
            warmup_s=protocol.warmup_ms / (1000 * _WARMUP_DIVISOR),
            budget_s=limit_s,
        )

    def _seek_rare_costs(self, name: str, dataset: _OpenDataset) -> None:
        """Runs the patch alone for a long window. If a few calls stand out, both sides are owed such a window."""
        window = self.benchmark.long_window
        share = dataset.share_of_window
        seconds, blocks = window.checkpoints[0]
        checkpoint = Checkpoint(seconds * share, blocks, window.calls, window.limit_s * share)
        observations = [line for line in self.lines[PATCH] if isinstance(line, Observation)]
        batch_size = observations[-1].iterations if observations else 1

        self.workers[PATCH].send(messages.RunAlone(name, batch_size, checkpoint))
        reply = self.workers[PATCH].receive()
        if not isinstance(reply, messages.RanAlone):
            raise RunnerFailed(name, FAILED_IN_ITS_WORKER)
        if reply.share_in_spikes > self.benchmark.rules.margin:
            self.benchmark.owes_a_long_window = True

    def _scatter_heaps(self, sides: set[int]) -> None:
        if system.seconds() - self._last_scatter > _SCATTER_INTERVAL_S:
            for side in sides:
                self.workers[side].send(messages.Scatter())
                self.workers[side].receive()
            self._last_scatter = system.seconds()


def _share_of_window(datasets: int) -> float:
    return 1 / min(datasets, _MOST_DATASETS_PER_WINDOW)


def _valid_on_any_dataset(ready: Ready) -> set[str]:
    valid: set[str] = set()
    for names in ready.valid:
        valid.update(names)
    return valid
