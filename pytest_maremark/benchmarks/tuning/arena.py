"""Where candidates are built, validated and timed, within a budget."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import structs

from pytest_maremark import system
from pytest_maremark.benchmarks.implementations import as_implementation
from pytest_maremark.benchmarks.study.oracles import Fault
from pytest_maremark.benchmarks.study.study import Study
from pytest_maremark.measuring.timing.loop import Checkpoint, Measure, RunnerFailed, Schedule, Trial, williams
from pytest_maremark.record.events import Candidate, CandidateStatus, Event, Observation
from pytest_maremark.record.protocol import Protocol
from pytest_maremark.record.text import as_plain, clip, show, show_error

from .space import Point, Space

Times = dict[str, list[Observation]]


class TuningDataset(NamedTuple):
    """One dataset at one scale."""

    study: Study
    dataset: int
    scale: str
    number: float | None
    held_out: bool
    id: int
    """Its `dataset_id` in the record."""


@dataclass
class Budget:
    seconds: float
    measurements: float = math.inf
    candidates: int | None = None
    began: float = 0
    used: int = 0

    @property
    def spent_s(self) -> float:
        return system.seconds() - self.began

    def left(self, share: float) -> tuple[float, float]:
        """Seconds and measurements, up to this share of the whole."""
        return self.seconds * share - self.spent_s, self.measurements * share - self.used


@dataclass
class Candidates:
    """How a point becomes an implementation, and what it costs."""

    space: Space
    build: Callable[..., Callable[..., Any]]
    cost: Callable[..., float] | None
    max_cost: float | None

    def cost_of(self, point: Point) -> float | None:
        if self.cost is None:
            return None
        cost = self.cost(**self.space.parameters(point))
        if not isinstance(cost, numbers.Real) or not abs(float(cost)) < 1e30:
            raise ValueError(f"cost must return a finite number; got {show(cost)}")
        return float(cost)

    def affordable(self, cost: float | None) -> bool:
        return cost is None or self.max_cost is None or cost <= self.max_cost

    def default(self) -> Point:
        for point in self.space.in_order():
            if self.affordable(self.cost_of(point)):
                return point
        raise ValueError("no point at the start of the space is allowed by where= and max_cost=")


@dataclass
class Arena:
    case: str
    candidates: Candidates
    budget: Budget
    protocol: Protocol
    measure: Measure
    emit: Callable[[Event], None]
    outliers: str = "report"
    tried: dict[Point, Candidate] = field(default_factory=dict)
    _entered: dict[Point, list[Study]] = field(default_factory=dict)
    _observations: list[Observation] = field(default_factory=list)
    _next_block: int = 0

    def enter(self, point: Point, datasets: Sequence[TuningDataset]) -> bool:
        """Build the candidate anew, and validate it on these datasets."""
        self.leave(point)
        space = self.candidates.space
        parameters = space.parameters(point)
        if point not in self.tried:
            plain = {name: as_plain(value) for name, value in parameters.items()}
            self.tried[point] = Candidate(case=self.case, id=space.id(point), parameters=plain, status="untimed")
        try:
            line = self.tried[point] = structs.replace(self.tried[point], cost=self.candidates.cost_of(point))
            if not self.candidates.affordable(line.cost):
                return self._drop(point, "over_cost", f"its cost, {line.cost:g}, is past {self.candidates.max_cost:g}")
            implementation = as_implementation(self.candidates.build(**parameters))
        except BaseException as error:
            # `pytest.importorskip` and `sys.exit` end one candidate; Ctrl-C and a test's timeout end all.
            if not isinstance(error, Exception | SystemExit) and type(error).__name__ != "Skipped":
                raise
            return self._drop(point, "build_failed", show_error(error))
        self._entered[point] = []
        for data in (one for one in datasets if one.dataset == 0):
            self._entered[point].append(data.study)
            if fault := data.study.admit(line.id, implementation):
                status: CandidateStatus = "unsupported" if fault.outcome.kind == "unsupported" else "invalid"
                return self._drop(point, status, f"at {data.scale}: {fault.reason}")
        return True

    def leave(self, point: Point) -> None:
        """Its implementation and results may be large, so only those of a race are kept."""
        for study in self._entered.pop(point, ()):
            study.dismiss(self.tried[point].id)

    def recheck(self, point: Point, datasets: Sequence[TuningDataset]) -> bool:
        """Validate the very implementation that was timed."""
        name = self.tried[point].id
        for data in (one for one in datasets if one.dataset == 0):
            if fault := data.study.admit(name, data.study.asked.implementations[name]):
                return self._drop(point, "invalid", f"at {data.scale}, after it was timed: {fault.reason}")
        return True

    def is_in(self, point: Point) -> bool:
        return point in self._entered

    def time(
        self,
        points: Sequence[Point],
        data: TuningDataset,
        *,
        blocks: Sequence[int],
        seconds: float,
        phase: Literal["exploratory", "confirmatory"] = "exploratory",
        decided: Callable[[Times], bool] = lambda times: False,
    ) -> Times:
        """One trial of the loop. A candidate that fails in it is out, and the trial gives no times."""
        by_name = {self.tried[point].id: point for point in points}
        times: Times = {name: [] for name in by_name}

        def keep(event: Event) -> None:
            if not isinstance(event, Observation):
                return self.emit(event)
            self.budget.used += 1
            self._next_block = max(self._next_block, (event.block_id or 0) + 1)
            self._observations.append(structs.replace(event, phase=phase))
            times[event.implementation] += self._observations[-1:] if event.usable else []

        schedule = Schedule(
            looks=[Checkpoint(0, count) for count in blocks],
            batch_s=self.protocol.batch_us / 1e6,
            warmup_s=self.protocol.warmup_ms / (1000 if phase == "confirmatory" else 10_000),
            budget_s=seconds / len(points),
        )
        try:
            with data.study.runners(data.dataset, list(by_name)) as runners:
                self.measure(
                    Trial(
                        case=self.case,
                        runners=runners,
                        schedule=schedule,
                        seeds=data.study.seeds,
                        emit=keep,
                        dataset_id=data.id,
                        first_block_id=self._next_block,
                        decided=lambda: decided(times),
                    )
                )
        except RunnerFailed as failure:
            assert isinstance(failure.fault, Fault)
            self._drop(by_name[failure.name], "invalid", f"at {data.scale}: {failure.fault.reason}")
            return {}
        return times

    def _drop(self, point: Point, status: CandidateStatus, reason: str) -> bool:
        self.leave(point)
        line = self.tried[point] = structs.replace(
            self.tried[point], status=status, reason=clip(reason, 500), score=None
        )
        self._observations = [
            one.discarded("invalid") if one.implementation == line.id else one for one in self._observations
        ]
        return False

    def emit_all(self) -> None:
        """At the end, since a candidate that proves wrong keeps no time."""
        for line in (*self._observations, *self.tried.values()):
            self.emit(line)


def whole_cycles(blocks: float, runners: int) -> int:
    """The most blocks up to this number that keep the order balanced."""
    cycle = len(williams(runners))
    return int(blocks // cycle) * cycle
