"""When a benchmark has been timed in enough fresh processes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.measuring.values import differences
from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import TIMED_STATUSES, Benchmark, Observation, StopReason, calls_in
from pytest_maremark.record.protocol import RARE_CALLS, Protocol

from . import first_calls, values
from .comparisons import Matchup, Rules, matchups
from .error_rates import EARLY_CHECKPOINT, EVERY_CHECKPOINT, PAIR_CHECKPOINTS
from .samples import timed_seconds
from .verdicts import (
    GROSS_SAMPLES,
    Judgement,
    first_usable_checkpoint,
    hides_cost,
    is_undecided,
    samples_for_a_verdict,
    spread_over_processes,
)

PATIENCE = 5
"""An apparent slowdown, or a large one that is not ruled out, gets this many budgets."""
# A long window may take this many times its least length, to meet `RARE_CALLS`.
_LONG_WINDOW_STRETCH = 3.5
_PRECISION = 0.5
_USUAL_VISITS = PAIR_CHECKPOINTS[2]
_WINDOW_TO_START_UP = 0.1
"""Where a process is costly to set up, each side is timed for this share of that, so that few are needed."""
_BUDGET_FOR_SETUPS_OF_CALLS = 0.05
"""Of the budget, for a setup that must come before each call."""


class Window(NamedTuple):
    """How long one process times one side: to the first look, and to later ones while its ratio is imprecise."""

    looks: list[tuple[float, int]]
    """Seconds and blocks."""
    calls: int
    limit_s: float


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """How much time a benchmark may take beyond what its protocol says."""

    stretch: float = 1
    """How many times as long the look for rare costs may be, where few benchmarks are timed."""
    most_repetitions: int | None = None
    only_confirms: bool = False
    """It is timed to check a difference, and no further once none is apparent."""
    settles_for_a_bound: Callable[[], bool] = lambda: False
    """Whether `inconclusive` will do, once a slowdown of twice the margin is ruled out and none is apparent."""


@dataclass
class _Standing:
    """What the looks so far say of one implementation."""

    stop: StopReason | None = None
    spread: float = 0
    is_worrying: bool = True
    seems_slower: bool = False
    likely_repetitions: int = _USUAL_VISITS


@dataclass(eq=False)
class StoppingRule:
    """The stopping rule of one benchmark across all its processes. It has one side, or a parent and a patch."""

    item: str
    sides: int
    rules: Rules
    protocol: Protocol
    allowance: Allowance = field(default_factory=Allowance)
    id: str = ""
    """Under which its lines are recorded, where that is not its item's id."""

    def __post_init__(self) -> None:
        self.id = self.id or self.item
        self.lines = [CaseRecord(self.id) for _ in range(self.sides)]
        self.closing = [Benchmark(case=self.id, status="pass") for _ in range(self.sides)]
        self.undecided: set[str] = set()
        self.stopped: StopReason | None = None
        self.repetitions = 0
        self.seconds: list[float] = []
        """Of each visit, with its share of starting the processes."""
        self.setup_s = 0.0
        """Its share of starting a process, with its fixtures."""
        self.setup_of_a_call_s = 0.0
        self.seems_moved = False
        """At some look, its time or its first call's seemed to have changed."""
        self.rare_costs = self.work_differs = False
        self.owes_a_long_window = not self.allowance.only_confirms
        """Rare costs have not been looked for yet, or the patch seemed to have some when it ran alone."""
        self._standings: dict[str, _Standing] = {}

    def close(self, side: int, closing: Benchmark) -> None:
        """A failure in any process stands."""
        earlier = self.closing[side].status
        if earlier == "pass" or (earlier in TIMED_STATUSES and closing.status not in TIMED_STATUSES):
            self.closing[side] = closing

    @property
    def open(self) -> bool:
        return self.stopped is None

    def repetitions_until(self, looks: Sequence[int]) -> int:
        """More at once would pass a look, at which it may stop."""
        return min(
            (
                look - self.repetitions
                for look in (*looks, self.allowance.most_repetitions or 0)
                if look > self.repetitions
            ),
            default=1,
        )

    def next_window(self) -> Window:
        is_long, self.owes_a_long_window = self.owes_a_long_window or self.rare_costs, False
        return self.long_window if is_long else self.short_window

    @property
    def long_window(self) -> Window:
        """It meets rare costs."""
        seconds = self.protocol.first_pair_ms / 1000 * self.allowance.stretch
        return Window([(seconds, 4)], round(RARE_CALLS * self.allowance.stretch), _LONG_WINDOW_STRETCH * seconds)

    @property
    def short_window(self) -> Window:
        # Once most have dropped out, a process costs more to start than to use.
        steps = (1, 2, 4) if self.repetitions < EARLY_CHECKPOINT else (1, 2, 4, 8, 16)
        seconds = max(
            self.protocol.pair_ms / 1000, min(self.setup_s * _WINDOW_TO_START_UP / 4, self.protocol.pair_budget_s / 200)
        )
        return Window([(seconds * step, 4 * 2**n) for n, step in enumerate(steps)], 0, seconds * (2 * steps[-1] + 4))

    def precision(self, name: str) -> float:
        """The standard error at which one process has timed it enough. More would not help where processes differ."""
        return _PRECISION * max(self.rules.margin, self._standings.get(name, _Standing()).spread)

    def review(self, seconds: float = 0) -> None:
        """After each process, which took so long for it."""
        self.repetitions += 1
        self.seconds.append(seconds)
        if reason := self.stopped or self._reason_to_stop():
            self._stop(reason)

    def run_out_of_time(self) -> None:
        """It is settled only if a large slowdown is ruled out, and none is apparent."""
        self._stop("out_of_time" if self.is_worrying else "bounded")

    def _stop(self, reason: StopReason) -> None:
        self.stopped = reason
        self.closing = [
            structs.replace(closing, stopped=reason, calls=calls_in(lines.all(Observation)))
            for closing, lines in zip(self.closing, self.lines, strict=True)
        ]

    @property
    def is_worrying(self) -> bool:
        still_open = [one for one in self._standings.values() if one.stop is None]
        return self.work_differs or not still_open or any(one.is_worrying for one in still_open)

    @property
    def seems_slower(self) -> bool:
        return any(one.seems_slower for one in self._standings.values())

    @property
    def likely_repetitions(self) -> int:
        """In all, by what its interval still lacks."""
        needed = max(
            (one.likely_repetitions for one in self._standings.values() if one.stop is None), default=_USUAL_VISITS
        )
        return max(self.repetitions + 1, min(needed, self.allowance.most_repetitions or needed))

    def _reason_to_stop(self) -> StopReason | None:
        if not all(closing.status in TIMED_STATUSES for closing in self.closing):
            return "not_comparable"
        if self.repetitions == self.allowance.most_repetitions:
            return "out_of_looks"
        if not self.lines[-1].description.timed:
            return "decided" if self._values_are_settled() else None
        # Only the timed calls are charged, so that a slow fixture costs no samples.
        spent_s = sum(timed_seconds(side.all(Observation)) for side in self.lines)
        budgets = spent_s / self.protocol.pair_budget_s / max(1, len(self.lines[-1].description.implementations))
        every = matchups(self.lines, self.rules, fresh_only=True)
        if not every:  # there is no verdict to wait for
            return "out_of_budget" if budgets >= 1 else "decided" if self.repetitions >= EARLY_CHECKPOINT else None
        other_inputs = self._compare_work(every)
        timed = {name: one for name, one in every.items() if name in self.undecided and one.baseline and one.other}
        self.rare_costs = any(hides_cost(one.baseline, one.other, self.rules.margin) for one in timed.values())
        for name, one in timed.items():
            standing = self._standings.setdefault(name, _Standing())
            standing.stop = standing.stop or self._stop_of(standing, one, budgets)
        self.undecided = {name for name in timed if self._standings[name].stop is None}
        stops = [standing.stop for standing in self._standings.values()]
        first_calls_open = any(self._first_call_is_open(name, one) for name, one in every.items())
        if self.work_differs and self.repetitions < (
            differences.PROCESSES_TO_REPEAT if budgets < PATIENCE else GROSS_SAMPLES
        ):
            return None
        if other_inputs or not stops:
            return "not_comparable"
        reasons: tuple[StopReason, ...] = ("out_of_budget", "out_of_looks", "bounded")
        return (
            None
            if self.undecided or (first_calls_open and budgets < PATIENCE)
            else next((one for one in reasons if one in stops), "decided")
        )

    def _values_are_settled(self) -> bool:
        """A value that repeats is known after a few processes. One that varies, and seems to have risen, needs more."""
        if self.sides == 1 or self.repetitions >= _USUAL_VISITS:
            return True
        return self.repetitions >= GROSS_SAMPLES and not values.is_in_doubt(*self.lines)

    def _first_call_is_open(self, name: str, later: Matchup) -> bool:
        """Later processes then only make their first call."""
        first = first_calls.matchup_of(self.lines[0], self.lines[1], name, later) if self.sides == 2 else None
        if (
            first is None
            or self._standings.get(name, _Standing()).stop is None
            or self.repetitions >= PAIR_CHECKPOINTS[-1]
        ):
            return False
        if self.repetitions in (GROSS_SAMPLES, *EVERY_CHECKPOINT):
            later_calls, judgement = later.judge(), first.judge()
            self.seems_moved |= judgement.verdict == "slower"
            if later_calls.verdict == "slower" or first_calls.is_trade(later_calls):
                return False
            return judgement.verdict == "inconclusive" and (
                self.repetitions == GROSS_SAMPLES or first_calls.seems_slower(first)
            )
        return True

    def _compare_work(self, every: dict[str, Matchup]) -> bool:
        """Returns whether the inputs differ, so that no time will be judged."""
        if self.sides == 1 or not (self.repetitions == 1 or self.work_differs):
            return False
        before, after = self.lines
        other_inputs = bool(differences.changed_inputs(before, after))
        results = (differences.changed_result(before, after, one.rival, name) for name, one in every.items())
        self.work_differs = other_inputs or any(results)
        return other_inputs

    def _stop_of(self, standing: _Standing, matchup: Matchup, budgets: float) -> StopReason | None:
        """An interval is heeded only at a planned look, since each one spends a share of the error rate."""
        at_look = self.repetitions in (GROSS_SAMPLES, *EVERY_CHECKPOINT)
        if not at_look and budgets < 1:
            return None
        judgement = matchup.judge()
        self.seems_moved |= judgement.verdict in ("slower", "faster")
        seems_slower = standing.seems_slower = (judgement.ratio or 1) > 1 + matchup.rules.margin
        if at_look:
            if judgement.is_final:
                return "decided"
            is_bounded = not seems_slower and (judgement.high or math.inf) <= 1 + 2 * matchup.rules.margin
            is_late = self.repetitions >= PAIR_CHECKPOINTS[2]
            if is_bounded and is_late and not judgement.seems_faster and self.allowance.settles_for_a_bound():
                return "bounded"
            if self.repetitions >= EARLY_CHECKPOINT:
                if self.allowance.only_confirms and abs((judgement.ratio or 1) - 1) <= matchup.rules.margin:
                    return "bounded"
                standing.spread = spread_over_processes(matchup.baseline, matchup.other)
            if self._setups_cost_too_much(matchup, judgement):
                return "out_of_budget"
            standing.is_worrying = seems_slower or is_undecided(judgement, matchup.rules.margin)
            last = PAIR_CHECKPOINTS[-1 if standing.is_worrying else -2]
            needed = samples_for_a_verdict(judgement, matchup.rules.margin) or _USUAL_VISITS
            standing.likely_repetitions = min(last, next((look for look in EVERY_CHECKPOINT if look >= needed), last))
        if seems_slower and self.repetitions < first_usable_checkpoint(matchup.rules.error_rate):
            return None
        worrying = standing.is_worrying
        # Without the first look there is no verdict, so sampling that cannot reach it is wasted.
        needed = budgets * max(1, EARLY_CHECKPOINT / self.repetitions) if self.repetitions >= GROSS_SAMPLES else budgets
        if self.repetitions >= PAIR_CHECKPOINTS[-1 if worrying else -2]:
            return "out_of_looks"
        if not worrying:  # a finer verdict is not worth much time in setups either
            needed = max(needed, sum(self.seconds) / self.protocol.pair_budget_s)
        return "out_of_budget" if needed >= (PATIENCE if worrying else 1) else None

    def _setups_cost_too_much(self, matchup: Matchup, judgement: Judgement) -> bool:
        """A call after its own setup is a noisy sample at a high price, so ruling out a large slowdown will do."""
        if is_undecided(judgement, matchup.rules.margin) or (judgement.low or 1) > 1:
            return False
        spent_s = 2 * calls_in(matchup.other) * self.setup_of_a_call_s
        patience = PATIENCE if (judgement.ratio or 1) > 1 + 2 * matchup.rules.margin else 1
        return spent_s >= patience * _BUDGET_FOR_SETUPS_OF_CALLS * self.protocol.pair_budget_s
