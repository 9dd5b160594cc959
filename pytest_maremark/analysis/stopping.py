"""When a benchmark has been timed in enough fresh processes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from ..record.contents import CaseRecord
from ..record.events import TIMED_STATUSES, Benchmark, Observation, StopReason, old_version_id
from ..record.protocol import Protocol
from . import work
from .comparisons import Matchup, Rules, matchups
from .error_rates import PAIR_LOOKS
from .samples import timed_seconds
from .verdicts import GROSS_SAMPLES, first_usable_look, hides_cost, is_undecided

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
    rules: Rules
    protocol: Protocol
    is_old_version: bool = False
    undecided: set[str] = field(default_factory=set)
    stopped: StopReason | None = None
    pinned: bool = True
    visits: int = 0
    rare_costs: bool = False
    work_differs: bool = False
    _stops: dict[str, StopReason | None] = field(default_factory=dict)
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
    def open(self) -> bool:
        return self.stopped is None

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
        if reason := self._reason_to_stop():
            self.stopped = reason
            self.closing = [structs.replace(closing, stopped=reason) for closing in self.closing]

    def _reason_to_stop(self) -> StopReason | None:
        if not all(closing.status in TIMED_STATUSES for closing in self.closing):
            return "not_comparable"
        # Only the timed calls are charged, so that a slow fixture costs no samples.
        spent_s = sum(timed_seconds(side.all(Observation)) for side in self.lines)
        budgets = spent_s / self.protocol.pair_budget_s / max(1, len(self.lines[-1].description.implementations))
        every = matchups(self.lines, self.rules, fresh_only=True)
        if not every:  # there is no verdict to wait for
            return "out_of_budget" if budgets >= 1 else "decided" if self.visits >= PAIR_LOOKS[0] else None
        other_inputs = self._compare_work(every)
        timed = {name: one for name, one in every.items() if name in self.undecided and one.baseline and one.other}
        self.rare_costs = any(hides_cost(one.baseline, one.other, self.rules.margin) for one in timed.values())
        self._stops |= {name: self._stop_of(name, one, budgets) for name, one in timed.items()}
        self.undecided = {name for name in timed if self._stops[name] is None}
        if self.work_differs and self.visits < (work.PROCESSES_TO_REPEAT if budgets < PATIENCE else GROSS_SAMPLES):
            return None
        if other_inputs or not self._stops:
            return "not_comparable"
        reasons: tuple[StopReason, ...] = ("out_of_budget", "out_of_looks")
        return None if self.undecided else next((one for one in reasons if one in self._stops.values()), "decided")

    def _compare_work(self, every: dict[str, Matchup]) -> bool:
        """Returns whether the inputs differ, so that no time will be judged."""
        if self.sides == 1 or not (self.visits == 1 or self.work_differs):
            return False
        before, after = self.lines
        other_inputs = bool(work.changed_inputs(before, after))
        results = (work.changed_result(before, after, one.rival, name) for name, one in every.items())
        self.work_differs = other_inputs or any(results)
        return other_inputs

    def _stop_of(self, name: str, matchup: Matchup, budgets: float) -> StopReason | None:
        """An interval is heeded only at a planned look, since each one spends a share of the error rate."""
        at_look = self.visits in (GROSS_SAMPLES, *PAIR_LOOKS)
        if not at_look and budgets < 1:
            return None
        judgement = matchup.judge()
        seems_slower = (judgement.ratio or 1) > 1 + self.rules.margin
        if at_look:
            if judgement.is_final:
                return "decided"
            self._worrying[name] = seems_slower or is_undecided(judgement, self.rules.margin)
        if seems_slower and self.visits < first_usable_look(matchup.rules.error_rate):
            return None
        worrying = self._worrying.get(name, True)
        # Without the first look there is no verdict, so sampling that cannot reach it is wasted.
        needed = budgets * max(1, PAIR_LOOKS[0] / self.visits) if self.visits >= GROSS_SAMPLES else budgets
        if self.visits >= PAIR_LOOKS[-1 if worrying else -2]:
            return "out_of_looks"
        return "out_of_budget" if needed >= (PATIENCE if worrying else 1) else None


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
