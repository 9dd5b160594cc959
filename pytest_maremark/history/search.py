"""The searches for the commits at which a benchmark's time stepped, a check broke, a cost rose, or an answer changed.

Each search is a generator, which yields a `Question` and is sent its `Reading`. It never runs the gate itself, so one
run can answer many searches.

All of them bisect. A commit is named by its index, and the stretch from `low` to `high` holds the changes of the
commits after `low`, up to and including `high`. Only the *suspects* in it are told apart: the commits that changed a
file which may affect the check. A commit that cannot be run is passed over, so a search may end at several commits.

A question's *depth* says how thorough its run is: a *glance* only steers a search, and a *whole* run is the full gate
(see `readings.py`). A benchmark's *margin* is the change of time that the gate tolerates. *Creep* is the part of its
change between the two ends that no confirmed step explains.
"""

import itertools
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from pytest_maremark.record.decision import CostFinding, DifferenceFinding
from pytest_maremark.record.history import Break, Point, Step, Total
from pytest_maremark.source.trees.roles import is_document

from .commits import CommitRange
from .readings import NEWER, OLDER, PASSED, Depth, Move, Question, Reading

T = TypeVar("T")
Found = TypeVar("Found", CostFinding, DifferenceFinding)
Asking = Generator[Question, Reading, T]
"""A search, or a part of one, whose result is a `T`."""

# Landmarks cut a long history into at least this many stretches, and at most twice as many. Each stretch costs a run
# of the gate, and a loss that is won back within one of them is not seen.
_FEWEST_STRETCHES = 4
# The least step, which is the smallest change of time that is traced to a commit, as a fraction of that time.
_LEAST_STEP = 0.03
# The least step is also no smaller than this many of the benchmark's margins, since only a step past the margin can
# be confirmed.
_LEAST_STEP_IN_MARGINS = 1.5
# If the glances over all stretches add up to the ratio between the ends, to within this many least steps, the
# stretches are not measured again with whole runs.
_SUM_TOLERANCE_IN_STEPS = 2
# A stretch is searched again if its confirmed steps leave more than this many least steps of its glance unexplained.
_UNEXPLAINED_TOLERANCE_IN_STEPS = 1.4
# These errors say that an older commit lacks code which the newest spec uses, and not that it has the sought fault.
_ERRORS_OF_MISSING_CODE = ("NameError", "ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")


def landmarks(commit_range: CommitRange, start: int = 0) -> list[int]:
    """Returns `start`, a few evenly spaced commits after it, and the newest commit.

    Their distance is a power of two. So they stay where they are as the history grows, and their runs are reused.
    """
    last = commit_range.last
    widest_stride = last // _FEWEST_STRETCHES
    stride = 1
    while stride * 2 <= widest_stride:
        stride *= 2
    between = [index for index in range(stride, last, stride) if index > start]
    return [start, *between, last]


def first_that_runs(commit_range: CommitRange, check: str | None, skipped: dict[int, str]) -> Asking[int]:
    """Finds the first commit that can run the benchmark `check`, or that runs at all if `check` is None.

    The caller has seen that the oldest commit cannot. Commits that do not run at all are added to `skipped`.
    """
    low = 0
    high = commit_range.last
    while high - low > 1:
        middle = (low + high) // 2
        reading = yield Question(middle, commit_range.last, "glance")
        obstacle = reading.obstacle(OLDER)
        if obstacle:
            skipped[middle] = obstacle
        if reading.obstacle(OLDER, check):
            low = middle
        else:
            high = middle
    return high


class _Culprit(NamedTuple):
    """The commit at which a search has ended."""

    commit: str
    subject: str
    since: str | None
    """The last commit that is known to be free of the change, if that is not the culprit's parent."""


@dataclass
class _Search:
    """The steps of a bisection that all searches share."""

    commit_range: CommitRange
    skipped: dict[int, str]
    """Why each commit was passed over. All searches share this, for the report."""
    _unrunnable: set[int] = field(default_factory=set, init=False)
    """The commits that this search passes over."""

    def _pass_over(self, index: int, reason: str) -> None:
        self._unrunnable.add(index)
        self.skipped.setdefault(index, reason)

    def _suspects(self, low: int, high: int, paths: set[str] | None) -> list[int]:
        """Returns the commits of the stretch that changed one of `paths`, or just `high` if none did.

        If `paths` is None, every file counts that is no document.
        """
        suspects = []
        for index in range(low + 1, high + 1):
            changed = self.commit_range.paths[index]
            if paths is None:
                is_suspect = not all(is_document(path) for path in changed)
            else:
                is_suspect = not paths.isdisjoint(changed)
            if is_suspect:
                suspects.append(index)
        return suspects or [high]

    def _runnable(self, start: int, stop: int) -> list[int]:
        """Returns the commits in `range(start, stop)` that are not passed over."""
        return [index for index in range(start, stop) if index not in self._unrunnable]

    def _middle(self, suspects: list[int]) -> int | None:
        """Returns a commit that runs and parts the suspects most evenly, or None if no such commit parts them."""
        dividers = []
        for suspect, next_suspect in itertools.pairwise(suspects):
            runnable = self._runnable(suspect, next_suspect)
            if runnable:
                dividers.append(runnable[0])
        if not dividers:
            return None
        return dividers[len(dividers) // 2]

    def _around(self, low: int, high: int, suspects: list[int]) -> tuple[int, int]:
        """Returns the last commit that runs and has none of the suspects, and the first that runs and has them all."""
        before = max(self._runnable(low, suspects[0]), default=low)
        after = min(self._runnable(suspects[-1], high), default=high)
        return before, after

    def _culprit(self, before: int, after: int) -> _Culprit:
        commit = self.commit_range.commits[after]
        since = self.commit_range.sha(before) if after - before > 1 else None
        return _Culprit(commit.commit, commit.subject, since)


class _Stretch(NamedTuple):
    """What is known of a benchmark over one stretch of commits."""

    size: float
    """The logarithm of the ratio of its times at the two ends."""
    paths: set[str] | None
    """The files in which it reached a change, where they are known."""


class _Level(NamedTuple):
    """A benchmark's time at one commit, against its time at the first."""

    log_ratio: float
    uncertainty: float
    """Half of the width of the interval around `log_ratio`."""


@dataclass
class StepSearch(_Search):
    """Finds the commits at which one benchmark became slower or faster.

    It measures each stretch between two landmarks, and halves every stretch that moved by the least step or more.
    The results are `steps`, and the fields `creep` and `points` of `total`. All sizes are logarithms of ratios.
    """

    total: Total
    """The benchmark, with its change between the two ends."""
    start: int
    """The first commit that can run it."""
    margin: float

    def __post_init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self._least_step = math.log1p(max(_LEAST_STEP, _LEAST_STEP_IN_MARGINS * self.margin))
        self._levels = {self.start: _Level(0.0, 0.0)}
        # This says whether fresh samples have refuted a step in the stretch between landmarks that is being searched.
        self._was_refuted = False

    def run(self) -> Asking[None]:
        total_size = math.log(self.total.ratio or 1)
        yield from self._search_between_landmarks("glance")
        sum_of_glances = self._levels[self.commit_range.last].log_ratio
        glances_add_up = abs(total_size - sum_of_glances) < _SUM_TOLERANCE_IN_STEPS * self._least_step
        if self.total.ratio and not glances_add_up:
            yield from self._search_between_landmarks("whole")

        unexplained = total_size - sum(math.log(step.ratio) for step in self.steps.values())
        least_creep = self._least_step if self.steps else 0
        if self.total.verdict in ("slower", "faster") and abs(unexplained) > least_creep:
            self.total.creep = math.exp(unexplained)
        self.total.points = [self._point_at(index) for index in sorted(self._levels)]

    def _point_at(self, index: int) -> Point:
        level = self._levels[index]
        return Point(
            commit=self.commit_range.sha(index),
            ratio=math.exp(level.log_ratio),
            low=math.exp(level.log_ratio - level.uncertainty),
            high=math.exp(level.log_ratio + level.uncertainty),
        )

    def _search_between_landmarks(self, depth: Depth) -> Asking[None]:
        low, *later_landmarks = landmarks(self.commit_range, self.start)
        for high in later_landmarks:
            stretch = yield from self._measure(low, high, depth)
            if stretch is None:
                # This landmark does not run, so its stretch becomes part of the next one.
                continue
            self._was_refuted = False
            yield from self._bisect(low, high, stretch, depth)
            # One noisy glance may have led the search astray, so it is then made again without any.
            if depth == "glance" and self._steps_fall_short(low, high, stretch):
                stretch = yield from self._measure(low, high, "whole")
                if stretch is not None:
                    yield from self._bisect(low, high, stretch, "whole")
            low = high

    def _steps_fall_short(self, low: int, high: int, stretch: _Stretch) -> bool:
        """Whether the confirmed steps in a stretch fail to explain how far it moved."""
        explained = sum(math.log(step.ratio) for index, step in self.steps.items() if low < index <= high)
        # A refuted step is itself a sign of noise, so less is tolerated after one.
        tolerance_in_steps = 1 if self._was_refuted else _UNEXPLAINED_TOLERANCE_IN_STEPS
        return abs(stretch.size - explained) > self._least_step * tolerance_in_steps

    def _measure(self, low: int, high: int, depth: Depth) -> Asking[_Stretch | None]:
        """Measures one stretch. If the commit `high` does not run, it is passed over, and the result is None."""
        reading = yield Question(low, high, depth)
        obstacle = reading.obstacle(NEWER, self.total.id)
        if obstacle and high < self.commit_range.last:
            self._pass_over(high, obstacle)
            return None
        move = reading.move(self.total)
        if depth == "glance" and self._may_hide_a_step(move):
            whole_reading = yield Question(low, high, "whole")
            move = whole_reading.move(self.total)
        self._unrunnable.discard(high)
        self._note_level(low, high, move)
        return _Stretch(move.size, reading.reached_paths(self.total.id))

    def _may_hide_a_step(self, move: Move) -> bool:
        """Whether a move is short of the least step, but is more than half of it, and has a bound beyond it."""
        size = abs(move.size)
        farthest_bound = max(move.high, -move.low)
        return size < self._least_step < min(size * 2, farthest_bound)

    def _note_level(self, low: int, high: int, move: Move) -> None:
        earlier = self._levels[low]
        uncertainty = math.hypot(earlier.uncertainty, (move.high - move.low) / 2)
        self._levels[high] = _Level(earlier.log_ratio + move.size, uncertainty)

    def _bisect(self, low: int, high: int, stretch: _Stretch, depth: Depth) -> Asking[None]:
        """Finds the steps within a stretch that has been measured. Both halves are searched, as each may have one."""
        if abs(stretch.size) < self._least_step:
            return
        suspects = self._suspects(low, high, stretch.paths)
        while True:
            middle = self._middle(suspects)
            if middle is None:
                yield from self._confirm(low, high, suspects)
                return
            first_half = yield from self._measure(low, middle, depth)
            if first_half is not None:
                break
        yield from self._bisect(low, middle, first_half, depth)

        # The second half is inferred, which saves a run. A search with whole runs measures it, unless it is small.
        second_half = _Stretch(stretch.size - first_half.size, stretch.paths)
        if depth != "glance" and abs(second_half.size) > self._least_step / 2:
            measured = yield from self._measure(middle, high, depth)
            if measured is not None:
                second_half = measured
        yield from self._bisect(middle, high, second_half, depth)

    def _confirm(self, low: int, high: int, suspects: list[int]) -> Asking[None]:
        """Adds a step at the suspects, if the gate finds one there.

        That takes fresh samples, since the search has chosen these commits for what its own samples said.
        """
        before, after, reading = yield from self._measure_around(low, high, suspects)
        finding = reading.timed(self.total)
        if not (finding and finding.ratio and finding.reason in ("slower", "faster")):
            self._was_refuted = True
            return
        # No suspect lies between `low` and `before`, so the two have the same level unless it was measured.
        self._levels.setdefault(before, self._levels[low])
        self._note_level(before, after, reading.move(self.total))
        culprit = self._culprit(before, after)
        self.steps[after] = Step(
            id=self.total.id,
            implementation=self.total.implementation,
            first_call=self.total.first_call,
            commit=culprit.commit,
            subject=culprit.subject,
            since=culprit.since,
            ratio=finding.ratio,
            low=finding.low,
            high=finding.high,
            causes=finding.causes,
        )

    def _measure_around(self, low: int, high: int, suspects: list[int]) -> Asking[tuple[int, int, Reading]]:
        """Compares the closest commits that run on either side of the suspects. Returns both, and their reading."""
        while True:
            before, after = self._around(low, high, suspects)
            reading = yield Question(before, after, "explained")
            must_widen = False
            for side, index in ((OLDER, before), (NEWER, after)):
                obstacle = reading.obstacle(side, self.total.id)
                if obstacle and low < index < high:
                    self._pass_over(index, obstacle)
                    must_widen = True
            if not must_widen:
                return before, after, reading


@dataclass
class BreakSearch(_Search):
    """Finds the commit that broke a check which fails at the newest commit."""

    check: str
    error: str
    """The type of its error at the newest commit."""
    seed: int | None
    """For a property, a seed on which it fails."""
    detail: str

    def run(self, start: int, paths: set[str] | None, *, passes_there: bool) -> Asking[Break | None]:
        """Returns the break, or None if the check was never seen to pass.

        `passes_there` says whether it passes at the commit `start`. `paths` are the files in which it reaches a change
        between that commit and the newest.
        """
        last = self.commit_range.last
        passing = start
        if not passes_there:
            landmark = yield from self._first_passing_landmark(start)
            if landmark is None:
                return None
            passing = landmark
            paths = None

        # A failure that comes and goes can pass a glance, so the second search gives each commit the whole gate.
        attempts: list[tuple[Depth, set[str] | None]] = [("glance", paths), ("whole", None)]
        for depth, suspect_paths in attempts:
            before, after = yield from self._bisect(passing, last, suspect_paths, depth)
            confirmation = yield Question(before, after, "whole", self.seed)
            if any(finding.reason in ("regression", "invalid") for finding in confirmation.findings(self.check)):
                return self._break_between(before, after, self.detail)
        return self._break_between(passing, last, f"{self.detail}; no one commit could be shown to break it")

    def _first_passing_landmark(self, start: int) -> Asking[int | None]:
        for landmark in landmarks(self.commit_range, start)[1:-1]:
            reading = yield Question(start, landmark, "glance", self.seed)
            if reading.failure(self.check) == PASSED:
                return landmark
        return None

    def _bisect(self, low: int, high: int, paths: set[str] | None, depth: Depth) -> Asking[tuple[int, int]]:
        """Narrows a stretch that passes at `low` and fails at `high`, and returns its new ends."""
        while True:
            middle = self._next_to_try(low, high, paths)
            if middle is None:
                return low, high
            reading = yield Question(low, middle, depth, self.seed)
            failure = reading.failure(self.check)
            if failure == PASSED:
                low = middle
            elif self._shows_the_break(failure):
                high = middle
            else:
                reason = reading.obstacle(NEWER) or f"{self.check} cannot run: {failure or 'it is not collected'}"
                self._pass_over(middle, reason)

    def _next_to_try(self, low: int, high: int, paths: set[str] | None) -> int | None:
        """Returns a commit that parts the suspects; failing that, an untried one beside them; or else None."""
        suspects = self._suspects(low, high, paths)
        middle = self._middle(suspects)
        if middle is not None:
            return middle
        for neighbour in self._around(low, high, suspects):
            if low < neighbour < high:
                return neighbour
        return None

    def _shows_the_break(self, failure: str | None) -> bool:
        """Whether this outcome counts as broken. Any other says only that the commit cannot run the check."""
        if failure is None:
            return False
        return failure == self.error or failure not in _ERRORS_OF_MISSING_CODE

    def _break_between(self, before: int, after: int, detail: str) -> Break:
        culprit = self._culprit(before, after)
        return Break(
            id=self.check,
            commit=culprit.commit,
            subject=culprit.subject,
            since=culprit.since,
            seed=self.seed,
            detail=detail,
        )


@dataclass
class FindingSearch(_Search):
    """Finds the commit from which a cost is past its limit, or a call has another answer."""

    def run(
        self, start: int, finding: Found, depth: Depth, found_in: Callable[[Reading, Found], Found | None]
    ) -> Asking[tuple[Break, Found]]:
        """Compares each commit with `start`, so that a cost which crept up is found where it passed its limit.

        `finding` was made between the two ends. Returns its commit, with the finding as that commit shows it.
        """
        low = start
        high = self.commit_range.last
        finding_at_high = finding
        while True:
            suspects = self._suspects(low, high, None)
            middle = self._middle(suspects)
            if middle is None:
                break
            reading = yield Question(start, middle, depth)
            obstacle = reading.obstacle(NEWER) or reading.failure(finding.id)
            if obstacle:
                self._pass_over(middle, obstacle)
                continue
            finding_at_middle = found_in(reading, finding)
            if finding_at_middle is None:
                low = middle
            else:
                high = middle
                finding_at_high = finding_at_middle

        before, after = self._around(low, high, suspects)
        culprit = self._culprit(before, after)
        return Break(
            id=finding.id, commit=culprit.commit, subject=culprit.subject, since=culprit.since
        ), finding_at_high
