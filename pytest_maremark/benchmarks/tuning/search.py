"""The search: small heats against the best so far, then a final among the leaders."""

import itertools
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from pytest_maremark.measuring.statistics.tuning import pareto

from .arena import Arena, TuningDataset, whole_cycles
from .space import Point
from .trend import Trend

SMALL_SPACE = 64
SAMPLE = 24
CLIMBERS = 3
"""The search has converged when this many leaders have no untried neighbour."""
CHALLENGERS = 3
"""With the leader that makes four, whose balanced cycle is only four blocks."""
HEAT_ROUNDS, FINAL_ROUNDS = 2, 6
FINALISTS = 12
# Shares of the budget. What is left after the final is for confirmation.
HEATS_UNTIL, FINAL_UNTIL = 0.68, 0.8

Scores = dict[str, float]
"""By scale, the log of a time over the default's."""


class Search:
    def __init__(
        self, arena: Arena, default: Point, datasets: Sequence[TuningDataset], margin: float, seed: int
    ) -> None:
        self.arena, self.default, self.datasets = arena, default, datasets
        self.tie = math.log1p(margin)
        self.space = arena.candidates.space
        self.rng = random.Random(seed)
        self.scales = list(dict.fromkeys(data.scale for data in datasets))
        self.scores: dict[Point, Scores] = {}
        self.listed = self.space.listed(arena.budget.candidates or SMALL_SPACE)
        self._score(default, dict.fromkeys(self.scales, 0.0))

    @property
    def exhaustive(self) -> bool:
        return self.listed is not None and all(point in self.arena.tried for point in self.listed)

    def ranking(self, scale: str | None = None) -> list[Point]:
        scored = [point for point in self.scores if self.arena.tried[point].score is not None]
        return sorted(scored, key=lambda point: self.scores[point][scale] if scale else self._overall(point))

    def run_heats(self) -> None:
        arena, proposals = self.arena, self._proposals()
        leader = self.default
        while self._affords(CHALLENGERS + 1, 4, HEATS_UNTIL):
            entered = (point for point in proposals if arena.enter(point, self.datasets))
            if not (challengers := list(itertools.islice(entered, CHALLENGERS))):
                break
            self._race([leader, *challengers], [4] * HEAT_ROUNDS, HEATS_UNTIL)
            heat = [leader, *challengers]
            ready = (one for one in self.ranking() if arena.is_in(one) or arena.enter(one, self.datasets))
            leader = next(ready, self.default)
            for point in heat:
                if point != leader:
                    arena.leave(point)
            if not arena.is_in(leader):
                return
        arena.leave(leader)

    def run_final(self, everywhere: Sequence[TuningDataset]) -> list[Point]:
        """Heats chain lucky wins together, so the leaders meet afresh. Returns those that may be chosen."""
        ranking = self.ranking()
        by_id = {self.arena.tried[point].id: point for point in ranking}
        frontier = [by_id[line.id] for line in reversed(pareto(self.arena.tried.values()))]
        specialists = [point for scale in self.scales for point in self.ranking(scale)[:1]]
        wanted = dict.fromkeys([self.default, *ranking[:3], *specialists, *frontier[:4], *ranking[3:]])
        size = min(len({self.default, *ranking[:5], *specialists, *frontier[:4]}), FINALISTS)
        while size > 2 and not self._affords(size + size % 2, 8, FINAL_UNTIL):
            size -= 1
        # Being right on the held-out data is a condition, not a score: nothing is timed there yet.
        entered = (point for point in wanted if self.arena.enter(point, everywhere))
        finalists = list(itertools.islice(entered, size + size % 2))
        if self.arena.is_in(self.default):
            self._race(finalists, [8] * FINAL_ROUNDS, FINAL_UNTIL)
        sound = {point for point in finalists if self.arena.is_in(point) and self.arena.recheck(point, self.datasets)}
        for point in finalists:
            self.arena.leave(point)
        return [point for point in self.ranking() if point in sound]

    def choose(self, finalists: Sequence[Point]) -> tuple[Point, dict[str, Point]]:
        """The choice over all scales, and by scale any finalist that clearly beats it there."""
        fastest = self._overall(finalists[0])
        tied = [point for point in finalists if self._overall(point) - fastest <= self.tie]
        choice = min(tied, key=lambda point: self.arena.tried[point].cost or 0)
        specialists: dict[str, Point] = {}
        for scale in self.scales:
            times = {point: self.scores[point][scale] for point in finalists}
            close = [point for point in finalists if times[point] - min(times.values()) <= 2 * self.tie]
            if choice not in close:
                specialists[scale] = next((point for point in specialists.values() if point in close), close[0])
        return choice, specialists

    def _overall(self, point: Point) -> float:
        return statistics.fmean(self.scores[point].values())

    def _score(self, point: Point, scores: Scores) -> None:
        self.scores[point] = scores
        tried = self.arena.tried
        tried[point] = structs.replace(tried[point], status="scored", score=math.exp(self._overall(point)))

    def _affords(self, runners: int, blocks: int, share: float) -> bool:
        seconds, measurements = self.arena.budget.left(share)
        return seconds > 0 and measurements >= runners * self._blocks(runners, blocks) * len(self.datasets)

    @staticmethod
    def _blocks(runners: int, at_least: int) -> int:
        return next(count for count in itertools.count(at_least) if whole_cycles(count, runners) == count)

    def _proposals(self) -> Iterator[Point]:
        budget, tried = self.arena.budget, self.arena.tried
        points: Iterable[Point]
        if self.listed is not None:
            points = self.rng.sample(self.listed, len(self.listed))
        else:
            fresh = (point for point in self.space.sampled(self.rng) if point not in tried)
            sample = itertools.islice(fresh, min(SAMPLE, (budget.candidates or 3 * SAMPLE) // 3))
            # At most a quarter of the heats' budget goes to the sample.
            sample_in_time = itertools.takewhile(lambda _: min(budget.left(HEATS_UNTIL / 4)) > 0, sample)
            points = itertools.chain(sample_in_time, self._climb())
        for point in points:
            if len(tried) >= (budget.candidates or math.inf) or budget.left(HEATS_UNTIL)[0] <= 0:
                return
            if point not in tried:
                yield point

    def _climb(self) -> Iterator[Point]:
        """The trend's best guess, and the leaders' untried neighbours; the next best's too, to fill a heat."""
        while True:
            ranking = self.ranking()
            trend = Trend({point: self._overall(point) for point in ranking}, list(map(len, self.space.axes.values())))
            if trend.lowest not in self.arena.tried and self.space.allows(trend.lowest):
                yield trend.lowest
            leaders = [*ranking[:CLIMBERS], *(point for scale in self.scales for point in self.ranking(scale)[:1])]
            waiting = [point for point in self.arena.tried if self.arena.is_in(point) and point not in self.scores]
            for centre in (*leaders, *(ranking[CLIMBERS:] if waiting else ())):
                if untried := [one for one in self.space.neighbours(centre) if one not in self.arena.tried]:
                    yield min(untried, key=trend)
                    break
            else:
                return

    def _race(self, points: list[Point], rounds: Sequence[int], share: float) -> None:
        """Scores are anchored on the first point. After each round, the clear losers leave."""
        arena = self.arena
        logs: dict[Point, dict[tuple[str, int], float]] = defaultdict(dict)
        """By scale and block, the log of a time."""
        running, remaining = list(points), list(rounds)
        while remaining and len(running) > 1 and self._affords(len(running), remaining[0], share):
            blocks, count = self._blocks(len(running), remaining[0]), len(running)
            for index, data in enumerate(self.datasets):
                seconds = arena.budget.left(share)[0] / (len(self.datasets) - index)
                times = arena.time(running, data, blocks=[blocks], seconds=seconds)
                for point in running:
                    lines = times.get(arena.tried[point].id, ())
                    logs[point] |= {(data.scale, one.block_id or 0): math.log(one.own_us) for one in lines}
                if len(running := [point for point in running if arena.is_in(point)]) < count:
                    break
            else:
                remaining.pop(0)
                running = self._contenders(running, logs)
        self._settle([point for point in points if arena.is_in(point)], logs)

    def _gaps(self, own: dict[tuple[str, int], float], other: dict[tuple[str, int], float]) -> list[list[float]]:
        """For each scale, the paired log ratios in ascending order."""
        shared = own.keys() & other.keys()
        return [sorted(own[key] - other[key] for key in shared if key[0] == scale) for scale in self.scales]

    def _contenders(self, running: list[Point], logs: dict[Point, dict[tuple[str, int], float]]) -> list[Point]:
        def behind(point: Point, rival: Point) -> bool:
            gaps = self._gaps(logs[point], logs[rival])
            return all(gaps) and statistics.fmean(one[(len(one) - 1) // 4] for one in gaps) > self.tie / 2

        return [point for point in running if not any(behind(point, rival) for rival in running)]

    def _settle(self, points: list[Point], logs: dict[Point, dict[tuple[str, int], float]]) -> None:
        """Each is scored against the one that stayed longest, since it shares the most blocks with all."""
        if not points or points[0] not in self.scores:
            return
        anchor, stayer = points[0], max(points, key=lambda point: len(logs[point]))
        gaps = {point: self._gaps(logs[point], logs[stayer]) for point in points}
        medians = {point: list(map(statistics.median, own)) for point, own in gaps.items() if all(own)}
        base = self.scores[anchor]
        if anchor in medians:
            for point, own in medians.items():
                steps = zip(self.scales, own, medians[anchor], strict=True)
                self._score(point, {scale: base[scale] + mine - anchors for scale, mine, anchors in steps})
