"""The search for the fastest candidate: small heats against the best so far, and then a final among the leaders.

A small space is tried whole, in random order. A large one is sampled, and then climbed from the leaders to their
neighbours. Each race gives its candidates a score at every scale: the logarithm of their time over the default's, so
that lower is better. The default itself is not in every heat, so scores are passed on through the heat's leader.

A *point* is one candidate's parameters, and a *scale* is a size of the input. A candidate *enters* the arena when it is
built and found valid, and can be timed until it *leaves* (see `arena.py`). Heats and the final are *races*, which time
a few candidates against each other (see `race.py`). The *trend* is a rough model of the scores so far.
"""

import itertools
import math
import random
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.measuring.statistics.tuning import pareto

from .arena import Arena, TuningDataset
from .race import Race, RacePlan, scales_of
from .space import Point
from .trend import Trend

SMALL_SPACE = 64
"""A space of at most this many allowed points is tried whole. The test's `max_candidates` replaces this number."""

MAX_SAMPLE = 24
"""A larger space begins with at most this many random points, which give the climb its places to start from."""

SAMPLE_DIVISOR = 3
"""The sample takes at most one in this many of the test's `max_candidates`, and leaves the others to the climb."""

SAMPLE_SHARE_OF_HEATS = 0.25
"""The sample also takes at most this share of the heats' budget."""

CLIMBERS = 3
"""The search has converged when this many leaders, and the best at each scale, have no untried neighbour."""

CHALLENGERS = 3
"""A heat has this many new candidates. With the leader that makes four, whose balanced cycle is only four blocks."""

HEAT = RacePlan(rounds=2, min_blocks=4, budget_share=0.68)
"""A heat is short, so that many candidates get one. All heats together may use most of the budget."""

FINAL = RacePlan(rounds=6, min_blocks=8, budget_share=0.8)
"""The final is longer, since its candidates are close. The budget that is left after it is for the confirmation."""

MAX_FINALISTS = 12
"""The final has at most this many candidates, since each of them makes every round longer."""

LEADERS_IN_FINAL = 5
"""The final has room for this many of the best candidates over all scales, if the budget allows."""

LEADERS_ADMITTED_FIRST = 3
"""This many of those get their places before the best at each scale and the cheap candidates do."""

FRONTIER_IN_FINAL = 4
"""The final also has room for this many of the fastest candidates that no other beats in both time and cost."""

SPECIALIST_TIES = 2
"""A scale gets a candidate of its own only if the overall choice is more than this many ties behind the best there."""

Scores = dict[str, float]
"""By scale, this has the logarithm of a candidate's time over the default's."""


class Choice(NamedTuple):
    """The candidate that the search prefers over all scales, and those that it prefers at single scales."""

    overall: Point
    specialists: dict[str, Point]
    """By scale, this has a finalist that clearly beats the overall choice there."""


class CandidateSearch:
    """One search, whose steps are `run_heats`, `run_final` and `choose`. The default must have entered the arena."""

    def __init__(
        self, arena: Arena, default: Point, datasets: Sequence[TuningDataset], margin: float, seed: int
    ) -> None:
        self._arena = arena
        self._default = default
        self._datasets = datasets
        self._tie = math.log1p(margin)
        """Two scores that differ by no more than this count as equal."""
        self._space = arena.candidates.space
        self._rng = random.Random(seed)
        self._scales = scales_of(datasets)
        self._scores: dict[Point, Scores] = {}
        self._all_points = self._space.listed(arena.budget.candidates or SMALL_SPACE)
        """This is None if the space is too large to be tried whole."""
        self._set_scores(default, dict.fromkeys(self._scales, 0.0))

    @property
    def is_exhaustive(self) -> bool:
        """Says whether every allowed point has been tried."""
        return self._all_points is not None and all(point in self._arena.tried for point in self._all_points)

    # Scores

    def ranking(self, scale: str | None = None) -> list[Point]:
        """Returns the points that have a score and were not dropped, the fastest first: at one scale, or over all."""
        scored = [point for point in self._scores if self._arena.tried[point].score is not None]
        if scale:
            return sorted(scored, key=lambda point: self._scores[point][scale])
        return sorted(scored, key=self._overall_score)

    def _best_at_each_scale(self) -> list[Point]:
        best_points = []
        for scale in self._scales:
            ranking = self.ranking(scale)
            if ranking:
                best_points.append(ranking[0])
        return best_points

    def _overall_score(self, point: Point) -> float:
        return statistics.fmean(self._scores[point].values())

    def _set_scores(self, point: Point, scores: Scores) -> None:
        self._scores[point] = scores
        time_ratio = math.exp(self._overall_score(point))
        self._arena.tried[point] = structs.replace(self._arena.tried[point], status="scored", score=time_ratio)

    def _race_and_score(self, points: list[Point], plan: RacePlan) -> None:
        """Races the points. The first that does not fail is the anchor: its scores stay, and place the others'."""
        race = Race(self._arena, self._datasets, plan, self._tie)
        race.run(points)
        survivors = [point for point in points if self._arena.has_entered(point)]
        if not survivors or survivors[0] not in self._scores:
            return
        anchor = survivors[0]
        gaps_by_point = race.median_gaps(survivors)
        if anchor not in gaps_by_point:
            return
        anchor_scores = self._scores[anchor]
        anchor_gaps = gaps_by_point[anchor]
        for point, gaps in gaps_by_point.items():
            scores = {scale: anchor_scores[scale] + gaps[scale] - anchor_gaps[scale] for scale in self._scales}
            self._set_scores(point, scores)

    def _can_afford_round(self, plan: RacePlan, runners: int) -> bool:
        return plan.can_afford_round(self._arena.budget, runners, len(self._datasets))

    def _enter_first(self, count: int, points: Iterable[Point], datasets: Sequence[TuningDataset]) -> list[Point]:
        """Returns the first `count` of the points that can enter the arena, and takes no more from `points`."""
        entered = (point for point in points if self._arena.enter(point, datasets))
        return list(itertools.islice(entered, count))

    # The heats

    def run_heats(self) -> None:
        """Races the leader against a few new candidates at a time, until those or the heats' budget run out."""
        proposals = self._proposals()
        leader = self._default
        while self._can_afford_round(HEAT, CHALLENGERS + 1):
            challengers = self._enter_first(CHALLENGERS, proposals, self._datasets)
            if not challengers:
                break
            heat = [leader, *challengers]
            self._race_and_score(heat, HEAT)
            leader = self._enter_leader()
            for point in heat:
                if point != leader:
                    self._arena.leave(point)
            if not self._arena.has_entered(leader):
                return
        self._arena.leave(leader)

    def _enter_leader(self) -> Point:
        """Returns the best candidate that is in the arena or can enter it again. Failing that, returns the default."""
        for point in self.ranking():
            if self._arena.has_entered(point) or self._arena.enter(point, self._datasets):
                return point
        return self._default

    def _proposals(self) -> Iterator[Point]:
        """Yields untried points within the budget. It is lazy, since the climb depends on the heats so far."""
        budget = self._arena.budget
        tried = self._arena.tried
        max_candidates = budget.candidates or math.inf
        points: Iterable[Point]
        if self._all_points is not None:
            points = self._rng.sample(self._all_points, len(self._all_points))
        else:
            points = itertools.chain(self._sample(), self._climb())
        for point in points:
            if len(tried) >= max_candidates or budget.left(HEAT.budget_share).seconds <= 0:
                return
            if point not in tried:
                yield point

    def _sample(self) -> Iterator[Point]:
        budget = self._arena.budget
        size = MAX_SAMPLE
        if budget.candidates:
            size = min(size, budget.candidates // SAMPLE_DIVISOR)
        untried = (point for point in self._space.sampled(self._rng) if point not in self._arena.tried)
        for point in itertools.islice(untried, size):
            left = budget.left(HEAT.budget_share * SAMPLE_SHARE_OF_HEATS)
            if left.seconds <= 0 or left.measurements <= 0:
                return
            yield point

    def _climb(self) -> Iterator[Point]:
        """Yields, in turns, the trend's best guess and an untried neighbour of a leader, until no leader has one."""
        while True:
            ranking = self.ranking()
            overall_scores = {point: self._overall_score(point) for point in ranking}
            trend = Trend(overall_scores, self._space.axis_lengths)
            best_guess = trend.best_point
            if best_guess not in self._arena.tried and self._space.allows(best_guess):
                yield best_guess
            centres = ranking[:CLIMBERS] + self._best_at_each_scale()
            if self._is_filling_a_heat():
                centres += ranking[CLIMBERS:]  # The heat will run anyway, so lesser candidates' neighbours may join.
            neighbour = self._most_promising_neighbour(centres, trend)
            if neighbour is None:
                return
            yield neighbour

    def _is_filling_a_heat(self) -> bool:
        """Says whether a new candidate has entered the arena, and is waiting for its heat."""
        return any(self._arena.has_entered(point) and point not in self._scores for point in self._arena.tried)

    def _most_promising_neighbour(self, centres: list[Point], trend: Trend) -> Point | None:
        """Chooses among the untried neighbours of the first centre that has any."""
        for centre in centres:
            untried = [point for point in self._space.neighbours(centre) if point not in self._arena.tried]
            if untried:
                return min(untried, key=trend.predict)
        return None

    # The final

    def run_final(self, all_datasets: Sequence[TuningDataset]) -> list[Point]:
        """Races the leaders afresh, since heats chain lucky wins together.

        Returns those that may be chosen, the best first. A finalist must be right on `all_datasets`, which include the
        held-out ones. That is a condition and not a score, so nothing is timed there yet.
        """
        arena = self._arena
        ranking = self.ranking()
        others_wanted = self._best_at_each_scale() + self._frontier(ranking)[:FRONTIER_IN_FINAL]
        wanted = {self._default, *ranking[:LEADERS_IN_FINAL], *others_wanted}
        size = self._affordable_size_of_final(len(wanted))
        by_priority = [
            self._default,
            *ranking[:LEADERS_ADMITTED_FIRST],
            *others_wanted,
            *ranking[LEADERS_ADMITTED_FIRST:],
        ]
        without_repeats = dict.fromkeys(by_priority)
        finalists = self._enter_first(size, without_repeats, all_datasets)
        if arena.has_entered(self._default):
            self._race_and_score(finalists, FINAL)

        still_valid = set()
        for point in finalists:
            if arena.has_entered(point) and arena.recheck(point, self._datasets):
                still_valid.add(point)
        for point in finalists:
            arena.leave(point)
        return [point for point in self.ranking() if point in still_valid]

    def _frontier(self, ranking: list[Point]) -> list[Point]:
        """Returns the points that no other beats in both time and cost, the fastest first."""
        points_by_id = {self._arena.tried[point].id: point for point in ranking}
        cheapest_first = pareto(self._arena.tried.values())
        return [points_by_id[candidate.id] for candidate in reversed(cheapest_first)]

    def _affordable_size_of_final(self, wanted: int) -> int:
        """Returns an even number of finalists, since an odd number needs twice as many blocks to be balanced."""
        size = min(wanted, MAX_FINALISTS)
        while size > 2 and not self._can_afford_round(FINAL, _rounded_up_to_even(size)):
            size -= 1
        return _rounded_up_to_even(size)

    # The choice

    def choose(self, finalists: Sequence[Point]) -> Choice:
        """Chooses the cheapest finalist that ties with the first, and a specialist where that is clearly beaten."""
        best_score = self._overall_score(finalists[0])
        tied = [point for point in finalists if self._overall_score(point) - best_score <= self._tie]
        overall = min(tied, key=lambda point: self._arena.tried[point].cost or 0)
        specialists: dict[str, Point] = {}
        for scale in self._scales:
            near_best = self._near_best_at(scale, finalists)
            if overall in near_best:
                continue
            # The specialist of an earlier scale is preferred, so that the policy has few candidates.
            reusable = [point for point in specialists.values() if point in near_best]
            specialists[scale] = reusable[0] if reusable else near_best[0]
        return Choice(overall, specialists)

    def _near_best_at(self, scale: str, finalists: Sequence[Point]) -> list[Point]:
        best_score = min(self._scores[point][scale] for point in finalists)
        return [point for point in finalists if self._scores[point][scale] - best_score <= SPECIALIST_TIES * self._tie]


def _rounded_up_to_even(number: int) -> int:
    return number + number % 2
