"""When a benchmark has been timed in enough fresh processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..analysis.verdicts import GROSS_RATIO, GROSS_SAMPLES, PAIR_LOOKS, Judgement, hides_cost, judge
from ..record.contents import CaseRecord
from ..record.events import TIMED_STATUSES, Benchmark, Observation
from ..record.protocol import Protocol

# An apparent slowdown gets this many budgets before time may end it.
PATIENCE = 3


@dataclass
class Tracker:
    """One benchmark across all its processes. It has one side, or a parent and a patch."""

    id: str
    sides: int
    margin: float
    error_rate: float
    """For all its comparisons together."""
    protocol: Protocol
    outliers: str = "report"
    names: list[str] = field(default_factory=list)
    undecided: set[str] = field(default_factory=set)
    open: bool = True
    pinned: bool = True
    visits: int = 0
    spent_s: float = 0
    last_s: float = 0
    rare_costs: bool = False

    def __post_init__(self) -> None:
        self.lines = [CaseRecord(self.id) for _ in range(self.sides)]
        self.closing = [Benchmark(case=self.id, status="pass") for _ in range(self.sides)]

    def begin(self, names: list[str]) -> None:
        self.names = names
        self.undecided = set(names)

    def close(self, side: int, closing: Benchmark) -> None:
        """A failure in any process stands."""
        earlier = self.closing[side].status
        if earlier == "pass" or (earlier in TIMED_STATUSES and closing.status not in TIMED_STATUSES):
            self.closing[side] = closing

    @property
    def _comparison_rate(self) -> float:
        count = len(self.lines[-1].description.implementations)
        return self.error_rate / max(1, count if self.sides == 2 else count - 1)

    @property
    def seconds_per_side(self) -> list[float]:
        """For the next process: the least, and then the longer times that it takes while its ratio is imprecise."""
        if self.visits == 0 or self.rare_costs:
            return [self.protocol.first_pair_ms / 1000]
        # Once most have dropped out, a process costs more to start than to use.
        steps = (1, 2, 4) if self.visits < PAIR_LOOKS[0] else (2, 4, 8, 16)
        return [self.protocol.pair_ms / 1000 * step for step in steps]

    def review(self, seconds: float) -> None:
        self.visits += 1
        self.spent_s += seconds
        self.last_s = seconds
        timed = all(closing.status in TIMED_STATUSES for closing in self.closing)
        self.undecided = {name for name, *times in self._comparisons() if timed and self._wants_more(*times)}
        if self.sides == 1 and len(self.names) == 1 and timed and self.visits < PAIR_LOOKS[0]:
            self.undecided = set(self.names) if self.spent_s < self.protocol.pair_budget_s else set()
        self.open = bool(self.undecided)

    def _comparisons(self) -> Iterator[tuple[str, list[Observation], list[Observation]]]:
        times = [
            {
                name: fresh
                for name, lines in side.times().items()
                if (fresh := [one for one in lines if one.repetition_id])
            }
            for side in self.lines
        ]
        for name in self.undecided.intersection(times[-1]):
            if self.sides == 2:
                lone = len(self.names) == len(times[0]) == 1
                baseline = next(iter(times[0].values())) if lone else times[0].get(name)
            else:
                first = self.lines[0].description.implementations[0]
                baseline = times[0].get(first) if name != first else None
            if baseline:
                yield name, baseline, times[-1][name]

    def _wants_more(self, baseline: list[Observation], other: list[Observation]) -> bool:
        looks = PAIR_LOOKS
        if not self.rare_costs:
            latest = max(line.repetition_id for line in other)
            self.rare_costs = hides_cost(baseline, [line for line in other if line.repetition_id == latest])
        budget = self.protocol.pair_budget_s * len(self.names)
        # Past the budget, or with no hope of reaching the first look within it.
        needed_s = self.spent_s + (self.last_s * max(0, looks[0] - self.visits) if self.visits >= GROSS_SAMPLES else 0)
        if self.visits not in (GROSS_SAMPLES, *looks) and needed_s < budget:
            return True
        judgement = self._judge(baseline, other)
        if not judgement.needs or judgement.ratio is None:
            return False
        if self.visits < GROSS_SAMPLES and not 1 / GROSS_RATIO <= judgement.ratio <= GROSS_RATIO:
            return judgement.ratio > 1 or needed_s < budget * PATIENCE
        suspect = judgement.ratio > 1 + self.margin
        return self.visits < looks[-1 if suspect else -2] and needed_s < budget * (PATIENCE if suspect else 1)

    def _judge(self, baseline: list[Observation], other: list[Observation]) -> Judgement:
        return judge(baseline, other, margin=self.margin, error_rate=self._comparison_rate, outliers=self.outliers)


def share_done(trackers: Sequence[Tracker]) -> tuple[int, int, float]:
    """How many are decided, of how many, and the share of the work that is likely behind."""
    behind = sum(tracker.visits for tracker in trackers)
    ahead = sum(
        # Many need the second look, and those few keep the run going.
        next(look for look in (*PAIR_LOOKS[1:], tracker.visits + 1) if look > tracker.visits) - tracker.visits
        for tracker in trackers
        if tracker.open
    )
    return sum(not tracker.open for tracker in trackers), len(trackers), behind / max(1, behind + ahead)
