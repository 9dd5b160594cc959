"""The search for one check's steps, or for the commit that broke it.

Each search is a generator, which yields a question and is sent its reading. So one run of the gate can answer many.
"""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeVar

from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.history import Break, CostStep, Point, Step, Total
from pytest_maremark.report import costs
from pytest_maremark.source.trees.roles import is_document

from .commits import Line
from .readings import Depth, Move, Question, Reading

T = TypeVar("T")
Asking = Generator[Question, Reading, T]
LEAST_STEP = 0.03


def landmarks(line: Line, start: int = 0) -> list[int]:
    """A few commits between the ends. They stay where they are as the line grows, so their pairs are reused."""
    last = len(line.commits) - 1
    stride = 1 << max(0, (last // 4).bit_length() - 1)
    return [start, *(index for index in range(stride, last, stride) if index > start), last]


def first_that_runs(line: Line, check: str | None, skipped: dict[int, str]) -> Asking[int]:
    """The oldest commit cannot."""
    low, high = 0, len(line.commits) - 1
    while high - low > 1:
        middle = (low + high) // 2
        reading = yield Question(middle, len(line.commits) - 1, "glance")
        if obstacle := reading.obstacle(0):
            skipped[middle] = obstacle
        low, high = (middle, high) if reading.obstacle(0, check) else (low, middle)
    return high


@dataclass
class _Search:
    line: Line
    skipped: dict[int, str]
    """Shared by all searches, for the report."""
    broken: set[int] = field(default_factory=set, init=False)

    def _pass_over(self, index: int, reason: str) -> None:
        self.broken.add(index)
        self.skipped.setdefault(index, reason)

    def _suspects(self, low: int, high: int, paths: set[str] | None) -> list[int]:
        def may_matter(changed: set[str]) -> bool:
            return not all(map(is_document, changed)) if paths is None else not paths.isdisjoint(changed)

        return [index for index in range(low + 1, high + 1) if may_matter(self.line.paths[index])] or [high]

    def _middle(self, suspects: list[int]) -> int | None:
        """A commit that runs, with suspects on both sides."""
        usable = (
            next((index for index in range(one, following) if index not in self.broken), None)
            for one, following in itertools.pairwise(suspects)
        )
        places = [index for index in usable if index is not None]
        return places[len(places) // 2] if places else None

    def _around(self, low: int, high: int, suspects: list[int]) -> tuple[int, int]:
        """The closest commits that run, on either side of them all."""
        before = max((index for index in range(low, suspects[0]) if index not in self.broken), default=low)
        return before, min((index for index in range(suspects[-1], high) if index not in self.broken), default=high)

    def _place(self, before: int, after: int) -> dict[str, str]:
        commit = self.line.commits[after]
        return {"commit": commit.commit, "subject": commit.subject} | (
            {"since": self.line.sha(before)} if after - before > 1 else {}
        )


@dataclass
class StepSearch(_Search):
    total: Total
    start: int
    margin: float

    def __post_init__(self) -> None:
        self.least = math.log1p(max(LEAST_STEP, 1.5 * self.margin))
        self.steps: dict[int, Step] = {}
        self._levels = {self.start: (0.0, 0.0)}
        self._refuted = False

    def run(self) -> Asking[None]:
        whole = math.log(self.total.ratio or 1)
        for depth in ("glance", "whole"):
            yield from self._cover(depth)
            if abs(whole - self._levels[len(self.line.commits) - 1][0]) < 2 * self.least or not self.total.ratio:
                break
        left = whole - sum(math.log(step.ratio) for step in self.steps.values())
        if self.total.verdict in ("slower", "faster") and abs(left) > (self.least if self.steps else 0):
            self.total.creep = math.exp(left)
        self.total.points = [
            Point(
                commit=self.line.sha(index),
                ratio=math.exp(level),
                low=math.exp(level - doubt),
                high=math.exp(level + doubt),
            )
            for index, (level, doubt) in sorted(self._levels.items())
        ]

    def _cover(self, depth: Depth) -> Asking[None]:
        low, *marks = landmarks(self.line, self.start)
        for high in marks:
            if not (found := (yield from self._measure(low, high, depth))):
                continue
            self._refuted = False
            yield from self._explore(low, high, *found, depth)
            explained = sum(math.log(step.ratio) for index, step in self.steps.items() if low < index <= high)
            # One noisy glance may have led the search astray, so it is made again without any.
            is_astray = depth == "glance" and abs(found[0] - explained) > self.least * (1 if self._refuted else 1.4)
            if is_astray and (found := (yield from self._measure(low, high, "whole"))):
                yield from self._explore(low, high, *found, "whole")
            low = high

    def _measure(self, low: int, high: int, depth: Depth) -> Asking[tuple[float, set[str] | None] | None]:
        """How far it moved, and the files in which it reached a change. None if the newer commit does not run."""
        reading = yield Question(low, high, depth)
        if (obstacle := reading.obstacle(1, self.total.id)) and high < len(self.line.commits) - 1:
            self._pass_over(high, obstacle)
            return None
        move = reading.move(self.total)
        if depth == "glance" and abs(move.size) < self.least < min(abs(move.size) * 2, max(move.high, -move.low)):
            move = (yield Question(low, high, "whole")).move(self.total)
        self.broken.discard(high)
        self._note(low, high, move)
        return move.size, reading.reached_paths(self.total.id)

    def _note(self, low: int, high: int, move: Move) -> None:
        level, doubt = self._levels[low]
        self._levels[high] = level + move.size, math.hypot(doubt, (move.high - move.low) / 2)

    def _explore(self, low: int, high: int, size: float, paths: set[str] | None, depth: Depth) -> Asking[None]:
        if abs(size) < self.least:
            return
        suspects = self._suspects(low, high, paths)
        while True:
            if (middle := self._middle(suspects)) is None:
                return (yield from self._confirm(low, high, suspects))
            if found := (yield from self._measure(low, middle, depth)):
                break
        yield from self._explore(low, middle, *found, depth)
        rest = size - found[0], paths
        if depth != "glance" and abs(rest[0]) > self.least / 2:
            rest = (yield from self._measure(middle, high, depth)) or rest
        yield from self._explore(middle, high, *rest, depth)

    def _confirm(self, low: int, high: int, suspects: list[int]) -> Asking[None]:
        """With fresh samples, since the search has chosen this commit for what its own samples said."""
        while True:
            before, after = self._around(low, high, suspects)
            reading = yield Question(before, after, "explained")
            obstacles = {index: reading.obstacle(side, self.total.id) for side, index in enumerate((before, after))}
            if not (broken := {index: text for index, text in obstacles.items() if text and low < index < high}):
                break
            for index, text in broken.items():
                self._pass_over(index, text)
        finding = reading.timed(self.total)
        if not (finding and finding.ratio and finding.reason in ("slower", "faster")):
            self._refuted = True
            return
        self._levels.setdefault(before, self._levels[low])
        self._note(before, after, reading.move(self.total))
        self.steps[after] = Step(
            id=self.total.id,
            implementation=self.total.implementation,
            first_call=self.total.first_call,
            ratio=finding.ratio,
            low=finding.low,
            high=finding.high,
            causes=finding.causes,
            **self._place(before, after),
        )


@dataclass
class BreakSearch(_Search):
    check: str
    error: str
    """Its type at the newest commit. Another says only that a commit cannot run the check."""
    seed: int | None
    detail: str

    def run(self, start: int, paths: set[str] | None, *, passes_there: bool) -> Asking[Break | None]:
        """None if it never passed."""
        low, last = start, len(self.line.commits) - 1
        later = iter(landmarks(self.line, start)[1:-1])
        while not passes_there:
            if (low := next(later, last)) == last:
                return None
            passes_there, paths = (yield Question(start, low, "glance", self.seed)).failure(self.check) == "", None
        first = low
        # A failure that comes and goes can pass a glance, so the second search gives each commit the whole gate.
        for depth in ("glance", "whole"):
            before, after = yield from self._bisect(first, last, paths if depth == "glance" else None, depth)
            findings = (yield Question(before, after, "whole", self.seed)).findings(self.check)
            if any(one.reason in ("regression", "invalid") for one in findings):
                return Break(id=self.check, seed=self.seed, detail=self.detail, **self._place(before, after))
        detail = f"{self.detail}; no one commit could be shown to break it"
        return Break(id=self.check, seed=self.seed, detail=detail, **self._place(first, last))

    def _bisect(self, low: int, high: int, paths: set[str] | None, depth: Depth) -> Asking[tuple[int, int]]:
        while True:
            suspects = self._suspects(low, high, paths)
            between = (index for index in self._around(low, high, suspects) if low < index < high)
            if (middle := self._middle(suspects) or next(between, None)) is None:
                return low, high
            reading = yield Question(low, middle, depth, self.seed)
            failure = reading.failure(self.check)
            if failure == "":
                low = middle
            elif failure == self.error or (failure and failure not in _OF_MISSING_CODE):
                high = middle
            else:
                self._pass_over(
                    middle, reading.obstacle(1) or f"{self.check} cannot run: {failure or 'it is not collected'}"
                )


@dataclass
class CostSearch(_Search):
    cost: CostFinding

    def run(self, start: int) -> Asking[CostStep]:
        """Each commit is compared with the first, so that a cost which crept up is found where it passed its limit."""
        low, high, found = start, len(self.line.commits) - 1, self.cost
        while (middle := self._middle(suspects := self._suspects(low, high, None))) is not None:
            reading = yield Question(start, middle, "costs")
            if obstacle := reading.obstacle(1) or reading.failure(self.cost.id):
                self._pass_over(middle, obstacle)
            elif cost := reading.cost_like(self.cost):
                high, found = middle, cost
            else:
                low = middle
        check = found.id.rpartition("::")[2]
        detail = "; ".join([f"{costs.title_of(found, check)}: {costs.describe(found, check)}", *found.evidence])
        place = self._place(*self._around(low, high, suspects))
        return CostStep(id=self.cost.id, metric=self.cost.metric, detail=detail, **place)  # type: ignore[arg-type]


_OF_MISSING_CODE = ("NameError", "ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")
