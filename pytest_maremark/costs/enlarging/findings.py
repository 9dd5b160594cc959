"""From a recipe that seems to part the trees to a line of the record: fresh samples, the cause, and a short input.

Enlarging an input can show three things:

- The patch falls further and further behind, or is steadily far behind. That is a finding of growth, and may block.
- The patch is slower by a smaller factor. That is listed as a finding of time.
- The patch raises on an input that the parent handles. That is listed too.

A *recipe* says how to enlarge a call's arguments, and its *count* says how far.

A *subject* is one of a test's calls whose arguments are being enlarged (see `subjects.py`). A *lead* is a cost that has
yet to be confirmed, and a *target* is a function that the patch changed or affects.
"""

import functools
from collections.abc import Sequence

from msgspec import structs

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.blaming import blame
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, limits_of
from pytest_maremark.costs.sides import PARENT
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.events import Rise, Weighing

from .curves import Point, is_rising
from .describing import describe_input
from .recipes import Piece, Recipe
from .subjects import Subject
from .trials import Outcome, Trying

_SPECIAL_ORDERS = ("distinct in their first field", "reversed", "shuffled")
"""These fillings are variations of "distinct", which is simpler to tell."""


class Findings:
    """Confirms and reports what the enlarged inputs of all subjects show."""

    def __init__(self, growth: SearchedMetric, time: SearchedMetric, search: Search, limits: Limits) -> None:
        """`limits` are those of `growth`. A slowdown that does not grow is reported under the metric `time`."""
        self._growth = growth
        self._time = time
        self._search = search
        self._limits = limits
        self.lowest_limit = limits.lowest
        self.explained_targets: set[str] = set()
        """These have a finding of growth, so their calls need no more trials."""
        self._constant_factors: list[tuple[KeptCall, Weighing]] = []
        self._called_by_tests = {function for compared in search.compared for function in compared.entry_points}

    def limit_of_a_steady_ratio(self, subject: Subject) -> Rise | None:
        """Returns None if the call's changes have blocked already, as a slower time under the test's own input does."""
        call = subject.call
        if not self._search.blocked_for.isdisjoint(self._search.changed.changes_behind(call.changed)):
            return None
        if call.is_an_entry_point or call.function in self._called_by_tests:
            return self.lowest_limit
        return Rise(thresholds.TIMES_THE_RATIO_OF_AN_INNER_CALL * self.lowest_limit.ratio, self.lowest_limit.amount)

    def confirm_growth(self, subject: Subject, recipe: Recipe, points: Sequence[Point], *, is_steeper: bool) -> bool:
        """Reports a curve if fresh samples bear it out, and returns whether they do.

        The curve is taken anew too, since the search chose this recipe for what its first samples said.
        """
        curve = _fresh_curve(subject, recipe, points[-thresholds.POINTS_OF_A_REPORTED_CURVE :])
        if curve is None or (is_steeper and not is_rising(curve)):
            return False
        largest = points[-1]
        lead = _lead(self._growth.name, subject, recipe, largest, self._limits)
        lead.line = structs.replace(lead.line, curve=curve)
        lead.complete = functools.partial(self._with_its_input, subject, recipe, largest.repeats)
        line = self._search.follow(self._growth, lead)
        if not line:
            return False
        self._search.report(self._growth, line)

        blamed_changes = {cause.function for cause in line.causes}
        targets = self._search.changed.targets
        blamed_targets = {name for name in subject.call.changed if targets[name].change.function in blamed_changes}
        self.explained_targets |= blamed_targets or subject.call.changed
        return True

    def note_a_constant_factor(self, subject: Subject, recipe: Recipe, point: Point) -> None:
        """Confirms a slowdown that the test's input may be too small to show, and keeps it for the end.

        It is only listed, since no test has this input.
        """
        listed_from = limits_of(self._time.name, self._time.limits, self._search.settings).listed_from
        if not listed_from:
            return
        limit = Rise(thresholds.PROCESS_BIAS * listed_from.ratio, listed_from.amount)
        if not limit.lies_between(point.parent, point.patch):
            return
        limits = Limits(limit, None, only_listed_since="no test has this input, and it is below the limit for growth")
        lead = _lead(self._time.name, subject, recipe, point, limits)
        line = self._search.follow(self._time, lead)
        if line and min(line.patch) > min(line.parent):
            subject.has_a_constant_factor = True
            description = describe_input(subject, recipe, point.repeats, self._search.public)
            self._constant_factors.append((subject.call, structs.replace(line, evidence=[description.evidence])))

    def report_constant_factors(self) -> None:
        """Reports the constant factors, apart from those of a change that already has a graver finding."""
        for call, line in self._constant_factors:
            changes = self._search.changed.changes_behind(call.changed)
            if self.explained_targets.isdisjoint(call.changed) and self._search.blocked_for.isdisjoint(changes):
                self._search.report(self._time, line)

    def report_a_failure(self, subject: Subject, recipe: Recipe, count: int, error: str) -> None:
        """Reports that only the patch raises this error at this count, if the input's size is the reason.

        That is so only if a small form of the same input passes on both trees.
        """
        if subject.has_a_failure or count <= thresholds.SMALL_COUNT:
            return
        subject.has_a_failure = True
        errors_when_small = _errors_at(subject, recipe, thresholds.SMALL_COUNT)
        errors_when_large = _errors_at(subject, recipe, count)
        if errors_when_small != ("", "") or errors_when_large != ("", error):
            return

        largest_handled = _largest_count_that_passes(subject, recipe, count)
        description = describe_input(subject, recipe, count, self._search.public)
        call = subject.call
        line = Weighing(
            check=call.test,
            metric=self._growth.name,
            function=call.function,
            parent=[float(recipe.size_at(count))],
            patch=[float(recipe.size_at(largest_handled))],
            causes=blame(self._search.changed, sorted(call.changed), added=0, cost_under=None),
            evidence=[f"the patch raises {error} on an input that the parent handles", description.evidence],
        )
        self._search.report(self._growth, line)

    def _with_its_input(self, subject: Subject, recipe: Recipe, count: int, line: Weighing) -> Weighing:
        """Completes a confirmed line with the simplest input that shows it, and the parent's time on a larger one."""
        recipe = self._simplest(subject, recipe, count, min(line.patch))
        parent_further = _parent_further(subject, recipe, count)
        evidence, benchmark = describe_input(subject, recipe, count, self._search.public)
        return structs.replace(line, parent_further=parent_further, evidence=[evidence], benchmark=benchmark)

    def _simplest(self, subject: Subject, recipe: Recipe, count: int, microseconds: float) -> Recipe:
        """Leaves out the order of items, or the fixed pieces of a text, where the patch takes as long without them."""
        in_plain_order = _in_plain_order(recipe)
        if in_plain_order != recipe and self._shows_the_same(subject, in_plain_order, count, microseconds):
            return in_plain_order
        if recipe.only_text is None:
            return recipe

        path, original_pieces = recipe.only_text
        pieces = original_pieces
        for position, piece in enumerate(original_pieces):
            if piece.repeats or len(piece.text) <= thresholds.MOST_CHARACTERS_OF_A_PIECE_TO_LEAVE_IN:
                continue
            fewer_pieces = (*pieces[:position], Piece(""), *pieces[position + 1 :])
            shorter = Recipe.of_a_text(path, fewer_pieces)
            if self._shows_the_same(subject, shorter, count, microseconds):
                recipe = shorter
                pieces = fewer_pieces
        return recipe

    def _shows_the_same(self, subject: Subject, recipe: Recipe, count: int, microseconds: float) -> bool:
        """Returns whether the patch takes about this long on another recipe too, and is still past the limit."""
        samples = _samples(subject, recipe, count, 1)
        if not samples:
            return False
        (sample,) = samples
        is_alike = thresholds.LOWEST_LIKE_TIME < sample.patch / microseconds < thresholds.HIGHEST_LIKE_TIME
        return is_alike and self.lowest_limit.lies_between(sample.parent, sample.patch)


def _lead(metric: str, subject: Subject, recipe: Recipe, point: Point, limits: Limits) -> Lead:
    call = subject.call

    def cost_under(function: str) -> Sample | None:
        parent, patch = subject.try_on_both_sides(recipe, point.repeats, frozenset([function]))
        if isinstance(parent, Outcome) and isinstance(patch, Outcome):
            return Sample(parent.in_changed_code, patch.in_changed_code)
        return None

    return Lead(
        line=first_line(metric, call.test, point.parent, point.patch, limits, unit="µs", function=call.function),
        take=functools.partial(_samples, subject, recipe, point.repeats),
        is_timed=True,
        may_block=limits.blocks_from is not None,
        suspects=sorted(call.changed),
        cost_under=cost_under,
    )


def _samples(subject: Subject, recipe: Recipe, count: int, pairs: int) -> list[Sample]:
    """Times the whole call in so many pairs. Returns none if any trial does not come to an end."""
    results = [subject.try_on_both_sides(recipe, count, frozenset()) for _ in range(pairs)]
    samples = []
    for parent, patch in results:
        if not isinstance(parent, Outcome) or not isinstance(patch, Outcome):
            return []
        samples.append(Sample(parent.microseconds, patch.microseconds))
    return samples


def _fresh_curve(subject: Subject, recipe: Recipe, points: Sequence[Point]) -> list[tuple[int, float, float]] | None:
    """Times these points again, and returns the curve as the record stores it. Returns None if a trial fails."""
    curve = []
    for point in points:
        samples = _samples(subject, recipe, point.repeats, thresholds.PAIRS_OF_A_POINT)
        if not samples:
            return None
        parent_time = min(sample.parent for sample in samples)
        patch_time = min(sample.patch for sample in samples)
        curve.append((recipe.size_at(point.repeats), parent_time, patch_time))
    return curve


def _in_plain_order(recipe: Recipe) -> Recipe:
    parts = list(recipe.parts)
    for position, (path, method) in enumerate(recipe.parts):
        if method in _SPECIAL_ORDERS:
            parts[position] = (path, "distinct")
    return recipe._replace(parts=tuple(parts))


def _parent_further(subject: Subject, recipe: Recipe, count: int) -> tuple[int, float] | None:
    """Returns a far larger size with the parent's time, which shows its rate. Returns None if it fails there."""
    further_count = max(thresholds.TIMES_FURTHER * count, thresholds.LEAST_FURTHER_SIZE // recipe.width)
    trial = Trying(subject.parameters, recipe, further_count, frozenset())
    outcome = subject.call.try_on_one_side(PARENT, trial, thresholds.FURTHER_SECONDS)
    if isinstance(outcome, Outcome) and not outcome.raised:
        return recipe.size_at(further_count), outcome.microseconds
    return None


def _errors_at(subject: Subject, recipe: Recipe, count: int) -> tuple[str, str]:
    """Returns what the parent and the patch raise at this count: a name, nothing, or "?" if the trial has no end."""
    parent, patch = subject.try_on_both_sides(recipe, count, frozenset())
    return getattr(parent, "raised", "?"), getattr(patch, "raised", "?")


def _largest_count_that_passes(subject: Subject, recipe: Recipe, failing_count: int) -> int:
    """Bisects roughly between the small count, at which the patch passes, and this one, at which it raises."""
    passing_count = thresholds.SMALL_COUNT
    while failing_count > passing_count * thresholds.PRECISION_OF_A_FAILING_COUNT + 1:
        middle = (passing_count + failing_count) // 2
        _, patch_error = _errors_at(subject, recipe, middle)
        if patch_error:
            failing_count = middle
        else:
            passing_count = middle
    return passing_count
