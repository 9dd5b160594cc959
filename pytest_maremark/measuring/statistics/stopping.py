"""When a benchmark has been timed in enough fresh processes.

Whoever times a benchmark asks its `StoppingRule` for the `next_window`, times one repetition for that long, adds the
new lines to `lines`, and calls `review`. This goes on while the rule is `open`.

Each implementation stops by itself, and the benchmark stops once all have. Every verdict that is sought spends a share
of the error rate, so an interval is heeded only at the checkpoints of `error_rates.py`. An implementation also stops
when its budget or the checkpoints run out. One that is *worrying*, because it seems slower or a large slowdown is not
ruled out, gets more of both.

Two things keep a benchmark open beyond that: a first call that may have become slower, and a difference in inputs or
results that has yet to repeat.

A *repetition* is the timing in one group of fresh processes, and a *block* in it is one batch of calls of each side. A
*matchup* holds an implementation's times with those that they are compared with (see `comparisons.py`). The *margin* is
the share by which a time may change and still count as the same, and the *protocol* gives the times and budgets.
"""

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
from .ratios import hides_cost
from .samples import timed_seconds
from .verdicts import (
    GROSS_SAMPLES,
    Judgement,
    first_usable_checkpoint,
    is_undecided,
    samples_for_a_verdict,
    spread_over_processes,
)

PATIENCE = 5
"""An apparent slowdown, or a large one that is not ruled out, gets this many budgets."""
_BUDGET_FOR_SETUPS_OF_CALLS = 0.05
"""A setup that must come before each call may use this share of the budget, once a large slowdown is ruled out."""

_USUAL_REPETITIONS = PAIR_CHECKPOINTS[2]
"""A benchmark is expected to need this many repetitions, until its interval says otherwise."""
_BOUND_SUFFICES_FROM = PAIR_CHECKPOINTS[2]
"""From this many repetitions on, a benchmark may be allowed to stop with a bound in place of a verdict."""
_PRECISION = 0.5
"""One repetition aims at a standard error of this share of the margin, or of the spread between repetitions."""

_LEAST_BLOCKS = 4
"""The first checkpoint of a window needs at least this many blocks."""
_LONG_WINDOW_STRETCH = 3.5
"""A long window may take this many times its least length, to make `RARE_CALLS` calls."""
_EARLY_MULTIPLES = (1, 2, 4)
"""The checkpoints of a short window, as multiples of the first, while the benchmark is before its early checkpoint."""
_LATE_MULTIPLES = (1, 2, 4, 8, 16)
"""The same afterwards. Once most benchmarks have dropped out, a process costs more to start than to use."""
_SPARE_MULTIPLES = 4
"""A short window is cut off at twice its last multiple, and this many more."""
_WINDOW_TO_START_UP = 0.1
"""Where a process is costly to set up, each side is timed for up to this share of that cost, so that few are needed."""
_WINDOWS_IN_A_BUDGET = 200
"""However costly that is, it never delays the first checkpoint of a short window past one such part of the budget."""


class Window(NamedTuple):
    """How long one repetition times one side: to the first checkpoint, and on while its ratio is imprecise."""

    checkpoints: list[tuple[float, int]]
    """The seconds and the blocks that each checkpoint needs."""
    calls: int
    """The number of calls that is wanted too, so that a rare cost shows."""
    limit_s: float


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """How a run departs from the time that a benchmark's protocol gives it."""

    stretch: float = 1
    """The factor on the long window, which may be longer where few benchmarks are timed."""
    most_repetitions: int | None = None
    only_confirms: bool = False
    """Whether the benchmark is timed only to check a difference, and so no further once none is apparent."""
    settles_for_a_bound: Callable[[], bool] = lambda: False
    """Tells whether `inconclusive` will do, once a slowdown of twice the margin is ruled out and none is apparent."""


@dataclass
class _Standing:
    """What the checkpoints so far say of one implementation."""

    stop: StopReason | None = None
    spread: float = 0
    """The standard deviation of its log ratio between repetitions."""
    is_worrying: bool = True
    """Whether it seems slower, or a large slowdown is not ruled out."""
    seems_slower: bool = False
    likely_repetitions: int = _USUAL_REPETITIONS

    @property
    def last_checkpoint(self) -> int:
        """The number of repetitions at which it stops in any case. The very last checkpoint is for a worrying one."""
        return PAIR_CHECKPOINTS[-1] if self.is_worrying else PAIR_CHECKPOINTS[-2]


@dataclass(eq=False)
class StoppingRule:
    """The lines of one benchmark across all its repetitions, and the rule for when they are enough."""

    item: str
    sides: int
    """1 for a benchmark whose implementations are compared with each other, and 2 for a parent and a patch."""
    rules: Rules
    protocol: Protocol
    allowance: Allowance = field(default_factory=Allowance)
    id: str = ""
    """The id under which its lines are recorded. It defaults to that of the item."""

    def __post_init__(self) -> None:
        self.id = self.id or self.item
        self.lines = [CaseRecord(self.id) for _ in range(self.sides)]
        """The lines of each side, with the parent first."""
        self.closing = [Benchmark(case=self.id, status="pass") for _ in range(self.sides)]
        """The line that is to close each side's lines."""
        self.undecided: set[str] = set()
        """The implementations that are still to be timed."""
        self.stopped: StopReason | None = None
        self.repetitions = 0
        self.seconds: list[float] = []
        """The time that each repetition took, with its share of starting the processes."""
        self.setup_s = 0.0
        """The benchmark's share of starting a process, with the time of its fixtures."""
        self.setup_of_a_call_s = 0.0
        """The time of a setup that must come before each call."""
        self.seems_moved = False
        """Whether its time, or its first call's, was ever judged to have changed."""
        self.rare_costs = False
        """Whether the totals so far show a cost that the medians hide."""
        self.work_differs = False
        """Whether the sides have had other inputs or results in all repetitions so far."""
        self.owes_a_long_window = not self.allowance.only_confirms
        """Whether rare costs have not been sought yet, or the patch seemed to have some when it ran alone."""
        self._standings: dict[str, _Standing] = {}

    # What the next repetition should do.

    @property
    def open(self) -> bool:
        """Whether the benchmark needs another repetition."""
        return self.stopped is None

    def repetitions_until(self, checkpoints: Sequence[int]) -> int:
        """Returns how many repetitions may be started at once, without passing a point at which it may stop."""
        stopping_points = [*checkpoints, self.allowance.most_repetitions or 0]
        distances = [point - self.repetitions for point in stopping_points if point > self.repetitions]
        return min(distances, default=1)

    def next_window(self) -> Window:
        """Returns the window for the next repetition. A long window that was owed counts as given."""
        is_long = self.owes_a_long_window or self.rare_costs
        self.owes_a_long_window = False
        return self.long_window if is_long else self.short_window

    @property
    def long_window(self) -> Window:
        """A window with enough calls for a rare cost to show."""
        seconds = self.protocol.first_pair_ms / 1000 * self.allowance.stretch
        calls = round(RARE_CALLS * self.allowance.stretch)
        return Window([(seconds, _LEAST_BLOCKS)], calls=calls, limit_s=_LONG_WINDOW_STRETCH * seconds)

    @property
    def short_window(self) -> Window:
        """A window that may end as soon as the median ratio is precise."""
        worth_the_setup_s = self.setup_s * _WINDOW_TO_START_UP / _EARLY_MULTIPLES[-1]
        affordable_s = self.protocol.pair_budget_s / _WINDOWS_IN_A_BUDGET
        first_s = max(self.protocol.pair_ms / 1000, min(worth_the_setup_s, affordable_s))

        multiples = _EARLY_MULTIPLES if self.repetitions < EARLY_CHECKPOINT else _LATE_MULTIPLES
        checkpoints = [(first_s * multiple, _LEAST_BLOCKS * multiple) for multiple in multiples]
        return Window(checkpoints, calls=0, limit_s=first_s * (2 * multiples[-1] + _SPARE_MULTIPLES))

    def precision(self, name: str) -> float:
        """Returns the standard error at which one repetition has timed this implementation enough.

        Where repetitions differ widely from each other, more precision within one would not help.
        """
        standing = self._standings.get(name, _Standing())
        return _PRECISION * max(self.rules.margin, standing.spread)

    # How the benchmark stands, for whoever shares out the time.

    @property
    def is_worrying(self) -> bool:
        """Whether stopping here could let a slowdown or a changed result pass. It could while nothing is known."""
        still_open = self._open_standings()
        if self.work_differs or not still_open:
            return True
        return any(standing.is_worrying for standing in still_open)

    @property
    def seems_slower(self) -> bool:
        return any(standing.seems_slower for standing in self._standings.values())

    @property
    def likely_repetitions(self) -> int:
        """The number of repetitions that it will probably need in all, by how wide its intervals still are."""
        forecasts = [standing.likely_repetitions for standing in self._open_standings()]
        likely = max(forecasts, default=_USUAL_REPETITIONS)
        if self.allowance.most_repetitions:
            likely = min(likely, self.allowance.most_repetitions)
        return max(self.repetitions + 1, likely)

    def _open_standings(self) -> list[_Standing]:
        return [standing for standing in self._standings.values() if standing.stop is None]

    # What happens after a repetition.

    def close(self, side: int, closing: Benchmark) -> None:
        """Takes one side's closing line from a repetition. A failure in any repetition stands."""
        earlier_status = self.closing[side].status
        is_graver = earlier_status in TIMED_STATUSES and closing.status not in TIMED_STATUSES
        if earlier_status == "pass" or is_graver:
            self.closing[side] = closing

    def review(self, seconds: float = 0) -> None:
        """Counts a repetition that took so long, and stops the benchmark if it has had enough."""
        self.repetitions += 1
        self.seconds.append(seconds)
        reason = self.stopped or self._reason_to_stop()
        if reason:
            self._stop(reason)

    def run_out_of_time(self) -> None:
        """Stops at a deadline. The benchmark is settled only if a large slowdown is ruled out, and none is apparent."""
        self._stop("out_of_time" if self.is_worrying else "bounded")

    def _stop(self, reason: StopReason) -> None:
        """Ends the timing, and writes the reason and the number of timed calls into each side's closing line."""
        self.stopped = reason
        self.closing = [
            structs.replace(closing, stopped=reason, calls=calls_in(lines.all(Observation)))
            for closing, lines in zip(self.closing, self.lines, strict=True)
        ]

    def _reason_to_stop(self) -> StopReason | None:
        """Brings the standings up to date, and returns why the whole benchmark stops, or None if it goes on."""
        if any(closing.status not in TIMED_STATUSES for closing in self.closing):
            return "not_comparable"
        if self.repetitions == self.allowance.most_repetitions:
            return "out_of_looks"
        if not self.lines[-1].description.timed:
            return "decided" if self._values_are_settled() else None

        budgets_spent = self._budgets_spent()
        matchups_by_name = matchups(self.lines, self.rules, fresh_only=True)
        if not matchups_by_name:  # Nothing is compared, so there is no verdict to wait for.
            if budgets_spent >= 1:
                return "out_of_budget"
            return "decided" if self.repetitions >= EARLY_CHECKPOINT else None

        inputs_differ = self._compare_work(matchups_by_name)
        self._review_implementations(matchups_by_name, budgets_spent)
        first_call_is_open = any(self._first_call_is_open(name, matchup) for name, matchup in matchups_by_name.items())

        has_patience_left = budgets_spent < PATIENCE
        repetitions_to_confirm = differences.PROCESSES_TO_REPEAT if has_patience_left else GROSS_SAMPLES
        if self.work_differs and self.repetitions < repetitions_to_confirm:
            return None
        if inputs_differ or not self._standings:
            return "not_comparable"
        if self.undecided or (first_call_is_open and has_patience_left):
            return None
        return self._least_settled_stop()

    def _values_are_settled(self) -> bool:
        """Whether a benchmark that has only values of metrics, and no times, has had enough repetitions.

        A value that repeats is known after a few. One that varies, and seems to have risen, needs more.
        """
        if self.sides == 1 or self.repetitions >= _USUAL_REPETITIONS:
            return True
        return self.repetitions >= GROSS_SAMPLES and not values.is_in_doubt(*self.lines)

    def _budgets_spent(self) -> float:
        """Returns the time spent on each implementation, as a multiple of its budget.

        Only the timed calls are charged, so that a slow fixture costs no samples.
        """
        spent_s = sum(timed_seconds(side.all(Observation)) for side in self.lines)
        implementations = max(1, len(self.lines[-1].description.implementations))
        return spent_s / self.protocol.pair_budget_s / implementations

    def _compare_work(self, matchups_by_name: dict[str, Matchup]) -> bool:
        """Updates `work_differs`, and returns whether the inputs differ, in which case no time will be judged.

        The sides' work is compared in the first repetition, and after that only while it keeps differing.
        """
        is_due = self.repetitions == 1 or self.work_differs
        if self.sides == 1 or not is_due:
            return False
        parent, patch = self.lines
        if differences.changed_inputs(parent, patch):
            self.work_differs = True
            return True
        self.work_differs = any(
            differences.changed_result(parent, patch, matchup.rival, name) for name, matchup in matchups_by_name.items()
        )
        return False

    def _least_settled_stop(self) -> StopReason:
        """Returns the reason of the implementation that stopped with the most doubt left."""
        stops = [standing.stop for standing in self._standings.values()]
        most_doubt_first: tuple[StopReason, ...] = ("out_of_budget", "out_of_looks", "bounded")
        for reason in most_doubt_first:
            if reason in stops:
                return reason
        return "decided"

    def _first_call_is_open(self, name: str, later_calls: Matchup) -> bool:
        """Whether an implementation has stopped, but its first call still needs a verdict.

        Further repetitions then make only that call.
        """
        if self.sides != 2:
            return False
        parent, patch = self.lines
        first_call = first_calls.matchup_of(parent, patch, name, later_calls)
        has_stopped = self._standings.get(name, _Standing()).stop is not None
        if first_call is None or not has_stopped or self.repetitions >= PAIR_CHECKPOINTS[-1]:
            return False
        if not self._is_at_a_checkpoint():
            return True

        later_judgement = later_calls.judge()
        first_judgement = first_call.judge()
        if first_judgement.verdict == "slower":
            self.seems_moved = True
        if later_judgement.verdict == "slower" or first_calls.is_trade(later_judgement):
            return False
        if first_judgement.verdict != "inconclusive":
            return False
        return self.repetitions == GROSS_SAMPLES or first_calls.seems_slower(first_call)

    def _is_at_a_checkpoint(self) -> bool:
        """Whether a verdict may be sought. Before the planned checkpoints there is one for a gross difference."""
        return self.repetitions == GROSS_SAMPLES or self.repetitions in EVERY_CHECKPOINT

    # When one implementation stops.

    def _review_implementations(self, matchups_by_name: dict[str, Matchup], budgets_spent: float) -> None:
        """Reviews each implementation that is still being timed, and leaves in `undecided` those that go on."""
        timed = {}
        for name, matchup in matchups_by_name.items():
            if name in self.undecided and matchup.baseline and matchup.other:
                timed[name] = matchup

        margin = self.rules.margin
        self.rare_costs = any(hides_cost(matchup.baseline, matchup.other, margin) for matchup in timed.values())
        for name, matchup in timed.items():
            standing = self._standings.setdefault(name, _Standing())
            if standing.stop is None:
                standing.stop = self._review_implementation(standing, matchup, budgets_spent)
        self.undecided = {name for name in timed if self._standings[name].stop is None}

    def _review_implementation(self, standing: _Standing, matchup: Matchup, budgets_spent: float) -> StopReason | None:
        """Updates an implementation's standing, and returns why it stops, or None if it goes on."""
        is_at_a_checkpoint = self._is_at_a_checkpoint()
        if not is_at_a_checkpoint and budgets_spent < 1:
            return None

        judgement = matchup.judge()
        if judgement.verdict in ("slower", "faster"):
            self.seems_moved = True
        standing.seems_slower = (judgement.ratio or 1) > 1 + matchup.rules.margin

        # An interval is heeded only at a checkpoint, since each one spends a share of the error rate.
        if is_at_a_checkpoint:
            reason = self._review_at_checkpoint(standing, matchup, judgement)
            if reason:
                return reason

        # An apparent slowdown is followed, past any budget, to the first checkpoint that could confirm it.
        if standing.seems_slower and self.repetitions < first_usable_checkpoint(matchup.rules.error_rate):
            return None
        if self.repetitions >= standing.last_checkpoint:
            return "out_of_looks"
        return "out_of_budget" if self._is_out_of_budget(standing, budgets_spent) else None

    def _review_at_checkpoint(self, standing: _Standing, matchup: Matchup, judgement: Judgement) -> StopReason | None:
        """Returns why the interval lets an implementation stop. If it does not, notes what it says in the standing.

        "decided" means that the verdict is final. "bounded" means that there is none, but that no change is apparent
        and the allowance asks for no more.
        """
        margin = matchup.rules.margin
        if judgement.is_final:
            return "decided"
        if self._settles_for_a_bound(standing, judgement, margin):
            return "bounded"
        if self.repetitions >= EARLY_CHECKPOINT:
            seems_unchanged = abs((judgement.ratio or 1) - 1) <= margin
            if self.allowance.only_confirms and seems_unchanged:
                return "bounded"
            standing.spread = spread_over_processes(matchup.baseline, matchup.other)
        if self._setups_cost_too_much(matchup, judgement):
            return "out_of_budget"

        may_hide_a_large_slowdown = is_undecided(judgement, margin)
        standing.is_worrying = standing.seems_slower or may_hide_a_large_slowdown
        needed = samples_for_a_verdict(judgement, margin) or _USUAL_REPETITIONS
        sufficient_checkpoints = [checkpoint for checkpoint in EVERY_CHECKPOINT if checkpoint >= needed]
        standing.likely_repetitions = min([*sufficient_checkpoints, standing.last_checkpoint])
        return None

    def _settles_for_a_bound(self, standing: _Standing, judgement: Judgement, margin: float) -> bool:
        """Whether no change is apparent, a slowdown of twice the margin is ruled out, and the run lets that do."""
        if standing.seems_slower or judgement.seems_faster or self.repetitions < _BOUND_SUFFICES_FROM:
            return False
        is_bounded = (judgement.high or math.inf) <= 1 + 2 * margin
        return is_bounded and self.allowance.settles_for_a_bound()

    def _setups_cost_too_much(self, matchup: Matchup, judgement: Judgement) -> bool:
        """Whether the setups before each call have used up their part of the budget.

        A call after its own setup is a noisy sample at a high price, so ruling out a large slowdown will do.
        """
        margin = matchup.rules.margin
        is_surely_slower = (judgement.low or 1) > 1
        may_hide_a_large_slowdown = is_undecided(judgement, margin)
        if may_hide_a_large_slowdown or is_surely_slower:
            return False
        calls_on_both_sides = 2 * calls_in(matchup.other)
        spent_s = calls_on_both_sides * self.setup_of_a_call_s
        seems_much_slower = (judgement.ratio or 1) > 1 + 2 * margin
        patience = PATIENCE if seems_much_slower else 1
        return spent_s >= patience * _BUDGET_FOR_SETUPS_OF_CALLS * self.protocol.pair_budget_s

    def _is_out_of_budget(self, standing: _Standing, budgets_spent: float) -> bool:
        budgets_needed = budgets_spent
        if GROSS_SAMPLES <= self.repetitions < EARLY_CHECKPOINT:
            # There is no verdict before the early checkpoint, so sampling that cannot afford to reach it is wasted.
            budgets_needed *= EARLY_CHECKPOINT / self.repetitions
        if standing.is_worrying:
            return budgets_needed >= PATIENCE
        # Only a finer verdict is at stake, which is not worth much time in fixtures and start-ups either.
        budgets_with_setups = sum(self.seconds) / self.protocol.pair_budget_s
        return max(budgets_needed, budgets_with_setups) >= 1
