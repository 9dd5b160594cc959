"""A race: a few candidates are timed against each other in rounds, and the clear losers leave after each round.

Only neighbours in time compare, so two candidates are compared only on the blocks in which both ran. A *gap* is the
difference between the logarithms of their times in one such block. A positive gap means that the first is slower.

A *point* is one candidate's parameters, and the *arena* builds and times candidates (see `arena.py`). A *block* is one
timed batch of each candidate, a *cycle* is enough blocks to balance their order, and a *scale* is a size of the input.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .arena import Arena, Budget, TuningDataset, blocks_per_cycle
from .space import Point

_LOSING_SHARE_OF_TIE = 0.5
"""A candidate is a clear loser if even the lower quartile of its gaps to a rival is above this share of a tie."""


@dataclass(frozen=True, kw_only=True)
class RacePlan:
    """How much effort a race gets."""

    rounds: int
    min_blocks: int
    """A round has at least this many blocks on each dataset."""
    budget_share: float
    """No round begins once this share of the tuning's budget is spent."""

    def blocks_for(self, runners: int) -> int:
        """Returns the blocks of one round on one dataset. They are whole cycles, so that the order is balanced."""
        cycle = blocks_per_cycle(runners)
        return math.ceil(self.min_blocks / cycle) * cycle

    def can_afford_round(self, budget: Budget, runners: int, datasets: int) -> bool:
        """Says whether this plan's share of the budget has time left, and enough measurements for a whole round."""
        left = budget.left(self.budget_share)
        return left.seconds > 0 and left.measurements >= runners * self.blocks_for(runners) * datasets


class _Block(NamedTuple):
    scale: str
    block_id: int


class Race:
    """Runs one race, and keeps its times."""

    def __init__(self, arena: Arena, datasets: Sequence[TuningDataset], plan: RacePlan, tie: float) -> None:
        """`tie` is the largest gap at which two candidates count as equally fast."""
        self._arena = arena
        self._datasets = datasets
        self._plan = plan
        self._tie = tie
        self._scales = scales_of(datasets)
        self._log_times: dict[Point, dict[_Block, float]] = defaultdict(dict)

    def run(self, points: Sequence[Point]) -> None:
        """Races candidates that have entered the arena, until the rounds or the budget end, or only one is left."""
        running = list(points)
        rounds_left = self._plan.rounds
        while rounds_left and len(running) > 1:
            if not self._plan.can_afford_round(self._arena.budget, len(running), len(self._datasets)):
                return
            if self._run_round(running):
                rounds_left -= 1
                running = self._without_clear_losers(running)
            else:
                running = [point for point in running if self._arena.has_entered(point)]

    def _run_round(self, running: list[Point]) -> bool:
        """Times the candidates on each dataset. If one of them fails, it stops there and returns False."""
        arena = self._arena
        blocks = self._plan.blocks_for(len(running))
        for index, dataset in enumerate(self._datasets):
            datasets_left = len(self._datasets) - index
            seconds = arena.budget.left(self._plan.budget_share).seconds / datasets_left
            times = arena.time(running, dataset, checkpoint_blocks=[blocks], seconds=seconds)
            for point in running:
                for observation in times.get(arena.tried[point].id, ()):
                    block = _Block(dataset.scale, observation.block_id or 0)
                    self._log_times[point][block] = math.log(observation.own_us)
            if not all(arena.has_entered(point) for point in running):
                return False
        return True

    def _without_clear_losers(self, running: list[Point]) -> list[Point]:
        contenders = []
        for point in running:
            if not any(self._is_clearly_behind(point, rival) for rival in running):
                contenders.append(point)
        return contenders

    def _is_clearly_behind(self, point: Point, rival: Point) -> bool:
        gaps_by_scale = self._gaps_by_scale(point, rival)
        if gaps_by_scale is None:
            return False
        lower_quartiles = [_lower_quartile(gaps) for gaps in gaps_by_scale.values()]
        return statistics.fmean(lower_quartiles) > self._tie * _LOSING_SHARE_OF_TIE

    def median_gaps(self, points: Sequence[Point]) -> dict[Point, dict[str, float]]:
        """Returns, by point and scale, the median gap to the one of these points that stayed longest.

        That one shares the most blocks with all the others. A point that shares none at some scale is left out.
        """
        longest_stayer = max(points, key=lambda point: len(self._log_times[point]))
        medians = {}
        for point in points:
            gaps_by_scale = self._gaps_by_scale(point, longest_stayer)
            if gaps_by_scale is not None:
                medians[point] = {scale: statistics.median(gaps) for scale, gaps in gaps_by_scale.items()}
        return medians

    def _gaps_by_scale(self, point: Point, rival: Point) -> dict[str, list[float]] | None:
        """Returns the gap in each block that the two share, or None if they share no block at some scale."""
        log_times = self._log_times[point]
        rival_log_times = self._log_times[rival]
        gaps_by_scale: dict[str, list[float]] = {scale: [] for scale in self._scales}
        for block, log_time in log_times.items():
            if block in rival_log_times:
                gaps_by_scale[block.scale].append(log_time - rival_log_times[block])
        return gaps_by_scale if all(gaps_by_scale.values()) else None


def scales_of(datasets: Sequence[TuningDataset]) -> list[str]:
    """Returns each scale once, in the order of the datasets."""
    return list(dict.fromkeys(dataset.scale for dataset in datasets))


def _lower_quartile(values: list[float]) -> float:
    return sorted(values)[(len(values) - 1) // 4]
