"""Where the candidates of a tuning are built, validated and timed, within a budget.

A candidate *enters* the arena when it is built and found valid, and can then be timed until it *leaves*. It may enter
again, and is then built anew. One that fails is *dropped*: it leaves, and loses its score and its times.

A *point* is one choice of a value for each parameter. A *scale* is a size of the input, and its *study* validates
candidates on that scale's datasets (see `study/study.py`). A *trial* is one run of the measurement loop, in which a
*block* is one timed batch of each candidate, and an *observation* is the record's line for one batch.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.benchmarks.implementations import Implementation, as_implementation
from pytest_maremark.benchmarks.study.oracles import Fault
from pytest_maremark.benchmarks.study.study import Study
from pytest_maremark.measuring.timing.loop import Checkpoint, Measure, RunnerFailed, Schedule, Trial, williams
from pytest_maremark.record.events import Candidate, CandidateStatus, Event, Observation
from pytest_maremark.record.protocol import Protocol
from pytest_maremark.record.text import as_plain, clip, show, show_error

from .space import Point, Space

_LARGEST_RECORDED_NUMBER = 1e30
"""The record's format holds no number that is further from zero than this."""

_MAX_REASON_CHARACTERS = 500
"""A candidate's line shows at most this much of why it was dropped, since a tuning can drop many."""

_SEARCH_WARMUP_DIVISOR = 10
"""The search runs many short trials, so each gets only one part in this many of the protocol's warm-up."""

Times = dict[str, list[Observation]]
"""This has the usable observations of one trial, by the candidate's id."""

Phase = Literal["exploratory", "confirmatory"]


class TuningDataset(NamedTuple):
    """One dataset at one scale. The datasets of a scale share its study."""

    study: Study
    dataset: int
    """This is its number in the study."""
    scale: str
    number: float | None
    """This is the scale's value, if the scale is a number."""
    held_out: bool
    id: int
    """This is its `dataset_id` in the record."""


class Remainder(NamedTuple):
    """What is left of a budget. Either amount can be negative."""

    seconds: float
    measurements: float


@dataclass
class Budget:
    """The limits of a tuning, and how much of them it has used. A measurement is one timed batch."""

    seconds: float
    measurements: float = math.inf
    candidates: int | None = None
    began_s: float = 0
    used_measurements: int = 0

    @property
    def spent_s(self) -> float:
        return system.seconds() - self.began_s

    def left(self, share: float) -> Remainder:
        """Returns what may still be used before this share of the whole budget is spent."""
        return Remainder(
            seconds=self.seconds * share - self.spent_s,
            measurements=self.measurements * share - self.used_measurements,
        )


@dataclass
class Candidates:
    """How a point becomes an implementation, and what it costs. A cost is the user's own measure, and is no time."""

    space: Space
    build: Callable[..., Callable[..., Any]]
    cost: Callable[..., float] | None
    max_cost: float | None

    def cost_of(self, point: Point) -> float | None:
        """Returns what the test's `cost=` gives for this point, or None if the test has no such function."""
        if self.cost is None:
            return None
        cost = self.cost(**self.space.parameters(point))
        is_recordable = isinstance(cost, numbers.Real) and abs(float(cost)) < _LARGEST_RECORDED_NUMBER
        if not is_recordable:
            raise ValueError(f"cost must return a finite number; got {show(cost)}")
        return float(cost)

    def is_within_max_cost(self, cost: float | None) -> bool:
        return cost is None or self.max_cost is None or cost <= self.max_cost

    def default(self) -> Point:
        """Returns the first point that is allowed and does not cost too much."""
        for point in self.space.in_order():
            if self.is_within_max_cost(self.cost_of(point)):
                return point
        raise ValueError("no point at the start of the space is allowed by where= and max_cost=")


@dataclass
class Arena:
    """Keeps track of the candidates of one tuning, and of their lines for the record."""

    case: str
    candidates: Candidates
    budget: Budget
    protocol: Protocol
    measure: Measure
    emit: Callable[[Event], None]
    outliers: str = "report"
    tried: dict[Point, Candidate] = field(default_factory=dict)
    """This has the record's line for each point that has ever tried to enter."""
    _studies_of_entered: dict[Point, list[Study]] = field(default_factory=dict)
    _observations: list[Observation] = field(default_factory=list)
    _next_block_id: int = 0

    def has_entered(self, point: Point) -> bool:
        """Says whether the candidate is in the arena at present."""
        return point in self._studies_of_entered

    def enter(self, point: Point, datasets: Sequence[TuningDataset]) -> bool:
        """Builds the candidate anew, and validates it on these datasets. Returns False if it was dropped."""
        self.leave(point)
        implementation = self._build(point)
        if implementation is None:
            return False
        self._studies_of_entered[point] = []
        for dataset in _first_of_each_study(datasets):
            self._studies_of_entered[point].append(dataset.study)
            fault = dataset.study.admit(self.tried[point].id, implementation)
            if fault:
                status: CandidateStatus = "unsupported" if fault.outcome.kind == "unsupported" else "invalid"
                self._drop(point, status, f"at {dataset.scale}: {fault.reason}")
                return False
        return True

    def _build(self, point: Point) -> Implementation | None:
        """Returns the point's implementation. It drops a point that costs too much or cannot be built."""
        candidates = self.candidates
        parameters = candidates.space.parameters(point)
        if point not in self.tried:
            plain_parameters = {name: as_plain(value) for name, value in parameters.items()}
            candidate_id = candidates.space.id(point)
            self.tried[point] = Candidate(
                case=self.case, id=candidate_id, parameters=plain_parameters, status="untimed"
            )
        try:
            cost = candidates.cost_of(point)
            self.tried[point] = structs.replace(self.tried[point], cost=cost)
            if not candidates.is_within_max_cost(cost):
                self._drop(point, "over_cost", f"its cost, {cost:g}, is past {candidates.max_cost:g}")
                return None
            return as_implementation(candidates.build(**parameters))
        except BaseException as error:
            if not _ends_only_one_candidate(error):
                raise
            self._drop(point, "build_failed", show_error(error))
            return None

    def leave(self, point: Point) -> None:
        """Lets go of the candidate's implementation and results. They may be large, so only a race's are kept."""
        for study in self._studies_of_entered.pop(point, ()):
            study.dismiss(self.tried[point].id)

    def recheck(self, point: Point, datasets: Sequence[TuningDataset]) -> bool:
        """Validates the very implementation that was timed once more. Returns False if it was dropped."""
        name = self.tried[point].id
        for dataset in _first_of_each_study(datasets):
            study = dataset.study
            fault = study.admit(name, study.asked.implementations[name])
            if fault:
                self._drop(point, "invalid", f"at {dataset.scale}, after it was timed: {fault.reason}")
                return False
        return True

    def time(
        self,
        points: Sequence[Point],
        dataset: TuningDataset,
        *,
        checkpoint_blocks: Sequence[int],
        seconds: float,
        phase: Phase = "exploratory",
        decided: Callable[[Times], bool] = lambda times: False,
    ) -> Times:
        """Times candidates against each other on one dataset, in one trial of the measurement loop.

        After each number of blocks in `checkpoint_blocks`, `decided` may end the trial. `seconds` is for all the
        candidates together. If one of them fails, it is dropped, and the trial gives no times.
        """
        points_by_id = {self.tried[point].id: point for point in points}
        times: Times = {name: [] for name in points_by_id}

        def receive(event: Event) -> None:
            if not isinstance(event, Observation):
                self.emit(event)
                return
            observation = structs.replace(event, phase=phase)
            self._keep_observation(observation)
            if event.usable:
                times[observation.implementation].append(observation)

        warmup_divisor = 1 if phase == "confirmatory" else _SEARCH_WARMUP_DIVISOR
        schedule = Schedule(
            checkpoints=[Checkpoint(0, blocks) for blocks in checkpoint_blocks],
            batch_s=self.protocol.batch_us / 1e6,
            warmup_s=self.protocol.warmup_ms / (1000 * warmup_divisor),
            budget_s=seconds / len(points),
        )
        try:
            with dataset.study.runners(dataset.dataset, list(points_by_id)) as runners:
                trial = Trial(
                    case=self.case,
                    runners=runners,
                    schedule=schedule,
                    seeds=dataset.study.seeds,
                    emit=receive,
                    dataset_id=dataset.id,
                    first_block_id=self._next_block_id,
                    decided=lambda: decided(times),
                )
                self.measure(trial)
        except RunnerFailed as failure:
            assert isinstance(failure.fault, Fault)
            self._drop(points_by_id[failure.name], "invalid", f"at {dataset.scale}: {failure.fault.reason}")
            return {}
        return times

    def _keep_observation(self, observation: Observation) -> None:
        self.budget.used_measurements += 1
        self._next_block_id = max(self._next_block_id, (observation.block_id or 0) + 1)
        self._observations.append(observation)

    def _drop(self, point: Point, status: CandidateStatus, reason: str) -> None:
        self.leave(point)
        short_reason = clip(reason, _MAX_REASON_CHARACTERS)
        line = structs.replace(self.tried[point], status=status, reason=short_reason, score=None)
        self.tried[point] = line
        for index, observation in enumerate(self._observations):
            if observation.implementation == line.id:
                self._observations[index] = observation.discarded("invalid")

    def emit_all(self) -> None:
        """Emits the observations and the candidates. They wait until the end, since a wrong candidate keeps no time."""
        for observation in self._observations:
            self.emit(observation)
        for candidate in self.tried.values():
            self.emit(candidate)


def _first_of_each_study(datasets: Sequence[TuningDataset]) -> list[TuningDataset]:
    """Returns one dataset for each study, since a study validates a candidate on all its datasets at once."""
    return [dataset for dataset in datasets if dataset.dataset == 0]


def _ends_only_one_candidate(error: BaseException) -> bool:
    """Errors, `sys.exit` and `pytest.importorskip` end one candidate. Ctrl-C and a test's timeout end them all."""
    return isinstance(error, Exception | SystemExit) or type(error).__name__ == "Skipped"


def blocks_per_cycle(runners: int) -> int:
    """Returns how many blocks it takes to balance the order of this many runners. An odd number takes twice its own."""
    return len(williams(runners))
