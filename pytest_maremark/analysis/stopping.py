"""When a benchmark has been timed in enough fresh processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..record.contents import CaseRecord
from ..record.events import TIMED_STATUSES, Benchmark, Observation, old_version_id
from ..record.protocol import Protocol
from . import work
from .samples import counterpart, in_fresh_processes, timed_seconds
from .verdicts import GROSS_SAMPLES, PAIR_LOOKS, first_usable_look, hides_cost, is_undecided, judge

PATIENCE = 5
"""An apparent slowdown, or a large one that is not ruled out, gets this many budgets."""
# A long window meets a cost that comes once in this many calls, if they fit in this many times its least length.
_LONG_WINDOW_BLOCKS, _LONG_WINDOW_STRETCH = 128, 5


class Window(NamedTuple):
    """How long one process times one side: to the first look, and to later ones while its ratio is imprecise."""

    looks: list[tuple[float, int]]
    """Seconds and blocks."""
    limit_s: float


@dataclass
class Tracker:
    """One benchmark across all its processes. It has one side, or a parent and a patch."""

    item: str
    sides: int
    margin: float
    error_rate: float
    """For all its comparisons together."""
    protocol: Protocol
    outliers: str = "report"
    is_old_version: bool = False
    undecided: set[str] = field(default_factory=set)
    open: bool = True
    pinned: bool = True
    visits: int = 0
    rare_costs: bool = False
    work_differs: bool = False
    _worrying: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.id = old_version_id(self.item) if self.is_old_version else self.item
        self.lines = [CaseRecord(self.id) for _ in range(self.sides)]
        self.closing = [Benchmark(case=self.id, status="pass") for _ in range(self.sides)]

    def begin(self, names: list[str]) -> None:
        self.undecided = set(names)

    def close(self, side: int, closing: Benchmark) -> None:
        """A failure in any process stands."""
        earlier = self.closing[side].status
        if earlier == "pass" or (earlier in TIMED_STATUSES and closing.status not in TIMED_STATUSES):
            self.closing[side] = closing

    @property
    def _names(self) -> list[str]:
        return self.lines[-1].description.implementations

    @property
    def _comparison_rate(self) -> float:
        return self.error_rate / max(1, len(self._names) if self.sides == 2 else len(self._names) - 1)

    @property
    def window(self) -> Window:
        if self.visits == 0 or self.rare_costs:
            seconds = self.protocol.first_pair_ms / 1000
            return Window([(seconds, _LONG_WINDOW_BLOCKS)], _LONG_WINDOW_STRETCH * seconds)
        # Once most have dropped out, a process costs more to start than to use.
        steps = (1, 2, 4) if self.visits < PAIR_LOOKS[0] else (2, 4, 8, 16)
        seconds = self.protocol.pair_ms / 1000
        return Window([(seconds * step, 4 * 2**n) for n, step in enumerate(steps)], seconds * (2 * steps[-1] + 4))

    def review(self) -> None:
        """After each process."""
        self.visits += 1
        if not all(closing.status in TIMED_STATUSES for closing in self.closing):
            self.open = False
            return
        # Only the timed calls are charged, so that a slow fixture costs no samples.
        spent_s = sum(timed_seconds(side.all(Observation)) for side in self.lines)
        budgets = spent_s / self.protocol.pair_budget_s / max(1, len(self._names))
        other_inputs = self._compare_work()
        comparisons = list(self._comparisons())
        self.rare_costs = any(hides_cost(old, new, self.margin) for _, old, new in comparisons)
        if self.sides == len(self._names) == 1:  # there is no verdict to wait for
            self.open = self.visits < PAIR_LOOKS[0] and budgets < 1
            return
        self.undecided = {name for name, old, new in comparisons if self._wants_more(name, old, new, budgets)}
        enough = work.PROCESSES_TO_REPEAT if budgets < PATIENCE else GROSS_SAMPLES
        unconfirmed = self.work_differs and self.visits < enough
        self.open = unconfirmed or (bool(self.undecided) and not other_inputs)

    def _compare_work(self) -> bool:
        """Returns whether the inputs differ, so that no time will be judged."""
        if self.sides == 1 or not (self.visits == 1 or self.work_differs):
            return False
        before, after = self.lines
        other_inputs = bool(work.changed_inputs(before, after))
        self.work_differs = other_inputs or any(
            work.changed_result(before, after, self._rival(name) or name, name) for name in self._names
        )
        return other_inputs

    def _rival(self, name: str) -> str | None:
        theirs = self.lines[0].description.implementations
        return counterpart(name, self._names, theirs) if self.sides == 2 else theirs[0] if name != theirs[0] else None

    def _comparisons(self) -> Iterator[tuple[str, list[Observation], list[Observation]]]:
        times = [side.times() for side in self.lines]
        for name in self.undecided:
            baseline = in_fresh_processes(times[0].get(self._rival(name) or "", []))
            other = in_fresh_processes(times[-1].get(name, []))
            if baseline and other:
                yield name, baseline, other

    def _wants_more(self, name: str, baseline: list[Observation], other: list[Observation], budgets: float) -> bool:
        """An interval is heeded only at a planned look, since each one spends a share of the error rate."""
        at_look = self.visits in (GROSS_SAMPLES, *PAIR_LOOKS)
        if not at_look and budgets < 1:
            return True
        rate = self._comparison_rate
        judgement = judge(baseline, other, margin=self.margin, error_rate=rate, outliers=self.outliers)
        seems_slower = (judgement.ratio or 1) > 1 + self.margin
        if at_look:
            if judgement.is_final:
                return False
            self._worrying[name] = seems_slower or is_undecided(judgement, self.margin)
        if seems_slower and self.visits < first_usable_look(rate):
            return True
        if not self._worrying.get(name, True):
            return self.visits < PAIR_LOOKS[-2] and budgets < 1
        # Without the first look there is no verdict, so sampling that cannot reach it is wasted.
        needed = budgets * max(1, PAIR_LOOKS[0] / self.visits) if self.visits >= GROSS_SAMPLES else budgets
        return self.visits < PAIR_LOOKS[-1] and needed < PATIENCE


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
