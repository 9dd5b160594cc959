"""Following one recipe to larger counts, until the two trees part or are seen to stay together.

Each step tries the recipe on both trees, and adds a point to two curves: the time of the whole call, and the time in
changed code. The count usually doubles. How long a trial may get before the recipe is given up depends on how
suspicious those curves look.

A *recipe* says how to enlarge a call's arguments, and its *count* says how far.

The *subject* is the test's call whose arguments are enlarged, and a `Tried` is a recipe with its first trial. That has
a *lead* if the patch was already behind in it (see `subjects.py`).
"""

import math

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.kept_calls import TIMED_OUT
from pytest_maremark.record.events import Rise

from .curves import Point, exponents, is_rising
from .findings import Findings
from .recipes import Recipe
from .subjects import Subject, Tried, first_count
from .trials import SANDBOX_ERRORS, Outcome

_ERRORS_OF_THE_SURROUNDINGS = ("MemoryError", *SANDBOX_ERRORS)


class Following:
    """Tries one recipe at ever larger counts, and hands what that shows to `Findings`."""

    def __init__(self, subject: Subject, tried: Tried, findings: Findings) -> None:
        self._subject = subject
        self._tried = tried
        self._recipe = tried.recipe
        self._findings = findings
        self._whole_call: list[Point] = []
        self._changed_code: list[Point] = []
        self._count = _starting_count(tried)
        self._step = thresholds.USUAL_STEP
        """The count is multiplied by this for the next trial."""
        self._trial_seconds = thresholds.FIRST_STEP_SECONDS
        self._confirmations_tried = 0
        self._is_among_the_busiest = subject.followed_kinds.total() <= thresholds.BUSIEST_RECIPES
        self._may_be_a_constant_factor = bool(tried.lead) or self._is_among_the_busiest

    @property
    def took_long(self) -> bool:
        return any(point.patch > thresholds.LONG_TRIAL for point in self._whole_call)

    def run(self) -> None:
        self._take_steps()
        # A quick scan in place of a look-up may stay below the limit at any size, and is then at least listed.
        is_open = self._whole_call and not self._confirmations_tried and not self._subject.has_a_constant_factor
        if is_open and self._whole_call[-1].patch > thresholds.QUICK_TRIAL and self._is_steeper(ends_alike=True):
            self._findings.note_a_constant_factor(self._subject, self._recipe, self._whole_call[-1])

    def _take_steps(self) -> None:
        """Goes on until a finding settles the recipe, a bound is reached, or the curves give no reason to."""
        while self._is_within_bounds():
            # Once the whole call tells enough, the changed lines are no longer counted, since that slows them.
            is_clearly_behind = bool(self._whole_call) and self._whole_call[-1].ratio > thresholds.CLEARLY_BEHIND
            functions: frozenset[str] | None = frozenset() if is_clearly_behind else None
            parent, patch = self._subject.try_on_both_sides(self._recipe, self._count, functions, self._trial_seconds)
            if not isinstance(parent, Outcome):
                return
            if patch == TIMED_OUT and self._step_back():
                continue
            if not isinstance(patch, Outcome) or _parent_cannot_do_the_work(self._recipe, parent, patch):
                return

            self._whole_call.append(Point(self._count, parent.microseconds, patch.microseconds))
            if not is_clearly_behind:
                self._changed_code.append(Point(self._count, parent.in_changed_code, patch.in_changed_code))
            spent = patch.microseconds + patch.preparing / thresholds.DISCOUNT_FOR_PREPARING
            if self._hand_in(parent, patch) or not self._is_worth_another_step(spent):
                return
            may_leap = self._tried.patch is not None and not is_clearly_behind
            self._step_up(patch.microseconds, spent, may_leap=may_leap)

    def _is_within_bounds(self) -> bool:
        size = self._count * self._recipe.width
        return size <= thresholds.LARGEST_SIZE and len(self._whole_call) < thresholds.MOST_STEPS_OF_A_RECIPE

    def _hand_in(self, parent: Outcome, patch: Outcome) -> bool:
        """Hands what the last trial shows to the findings. Returns whether that settles this recipe."""
        if self._has_broken_the_object(parent, patch):
            return True
        if self._subject.call.function and is_a_new_failure(self._recipe, parent, patch):
            self._findings.report_a_failure(self._subject, self._recipe, self._count, patch.raised)
            return True

        ends_alike = parent.raised == patch.raised
        is_steeper = self._is_steeper(ends_alike=ends_alike)
        limit = self._findings.lowest_limit if is_steeper else self._limit_of_a_steady_ratio(parent, patch)
        if limit and self._is_safely_past(limit, parent, patch):
            self._confirmations_tried += 1
            is_confirmed = self._findings.confirm_growth(
                self._subject, self._recipe, self._whole_call, is_steeper=is_steeper
            )
            return is_confirmed or self._confirmations_tried == thresholds.MOST_CONFIRMATIONS_OF_A_RECIPE

        if is_steeper or self._subject.has_a_constant_factor:
            self._may_be_a_constant_factor = False
        has_a_fit_length = thresholds.QUICK_TRIAL < patch.microseconds < thresholds.LONGEST_TRIAL_FOR_A_FACTOR
        if self._may_be_a_constant_factor and ends_alike and has_a_fit_length:
            self._may_be_a_constant_factor = False
            self._findings.note_a_constant_factor(self._subject, self._recipe, self._whole_call[-1])
        return False

    def _has_broken_the_object(self, parent: Outcome, patch: Outcome) -> bool:
        """An object may hold its data twice, and each tree may read another copy. Then they do not do the same job."""
        on_the_parent = parent.length_of_the_result
        on_the_patch = patch.length_of_the_result
        if not self._recipe.enlarges_private_state or on_the_parent is None or on_the_patch is None:
            return False
        return on_the_parent < self._count <= on_the_patch  # Only the patch's result has grown with the input.

    def _is_steeper(self, *, ends_alike: bool) -> bool:
        """Returns whether the whole call's curve rises in a way that counts for this sort of input."""
        if not is_rising(self._whole_call):
            return False
        exponent = exponents(self._whole_call)
        is_superlinear = exponent.patch >= thresholds.SUPERLINEAR
        if self._recipe.has_a_number:
            # A number that drives no loop is no size, though a power of it takes long.
            first_outcome = self._tried.patch
            runs_more_lines = first_outcome is None or first_outcome.lines > self._tried.usual_lines
            drives_a_loop = exponent.parent > thresholds.LINEAR or runs_more_lines
            return is_superlinear and drives_a_loop
        # One more pass over a text costs what making that text did. One over a collection may replace a lookup.
        is_a_new_scan = ends_alike and not self._recipe.texts and not self._recipe.times_many_calls
        return is_superlinear or is_a_new_scan

    def _limit_of_a_steady_ratio(self, parent: Outcome, patch: Outcome) -> Rise | None:
        """Returns from where a ratio that does not keep rising counts, or None if it cannot on this input."""
        recipe = self._recipe
        if parent.raised or patch.raised or recipe.times_many_calls or self._has_too_few_points():
            return None
        if not recipe.shared_length and self._count * recipe.width > thresholds.LARGEST_SIZE_FOR_A_FACTOR:
            return None
        # Not every text or number is a size. One is if the parent's time grows with it too.
        if (recipe.texts or recipe.has_a_number) and exponents(self._whole_call).parent <= thresholds.LINEAR:
            return None
        return self._findings.limit_of_a_steady_ratio(self._subject)

    def _is_safely_past(self, limit: Rise, parent: Outcome, patch: Outcome) -> bool:
        before = thresholds.MARGIN_ON_THE_PARENT * parent.microseconds
        after = thresholds.MARGIN_ON_THE_PATCH * patch.microseconds
        return limit.lies_between(before, after)

    def _is_worth_another_step(self, spent: float) -> bool:
        """Returns whether the curves are suspicious enough to go on after a trial of so many microseconds."""
        steady_limit = self._findings.limit_of_a_steady_ratio(self._subject)
        is_steadily_behind = steady_limit and self._whole_call[-1].ratio >= steady_limit.ratio
        if is_steadily_behind and not self._recipe.times_many_calls and spent <= thresholds.PATIENCE_WHEN_BEHIND:
            return True
        if not self._whole_call_looks_worse():
            return spent <= self._patience_for_the_changed_code()
        if self._whole_call[-1].ratio > thresholds.FAR_BEHIND:
            return spent <= thresholds.PATIENCE_WHEN_FAR_BEHIND or self._has_too_few_points()
        return spent <= thresholds.PATIENCE_WHEN_BEHIND

    def _has_too_few_points(self) -> bool:
        return len(self._whole_call) < thresholds.POINTS_OF_A_RATE

    def _whole_call_looks_worse(self) -> bool:
        """Returns whether the patch is behind, and may be falling further behind."""
        is_behind = self._whole_call[-1].ratio > thresholds.BEHIND
        exponent = exponents(self._whole_call)
        is_steeper = exponent.patch > exponent.parent + thresholds.HINT_OF_A_STEEPER_CALL
        is_steep = exponent.patch > thresholds.HINT_OF_A_SUPERLINEAR_CALL
        return is_behind and (self._has_too_few_points() or is_steeper or is_steep)

    def _patience_for_the_changed_code(self) -> float:
        """The changed code may part from the parent's long before the whole call does."""
        curve = self._changed_code
        if len(curve) > 1 and curve[-1].patch > thresholds.LEAST_TIME_IN_CHANGED_CODE:
            exponent = exponents(curve)
            is_steeper = exponent.patch > exponent.parent + thresholds.HINT_OF_STEEPER_CODE
            if is_steeper and exponent.patch > thresholds.SUPERLINEAR:
                return thresholds.PATIENCE_FOR_SUPERLINEAR_CODE
            if is_steeper and exponent.patch > thresholds.HINT_OF_SUPERLINEAR_CODE:
                return thresholds.PATIENCE_FOR_STEEPER_CODE
        if self._is_among_the_busiest:
            return thresholds.PATIENCE_FOR_A_BUSY_RECIPE
        return thresholds.PATIENCE_WITHOUT_A_SIGN

    def _step_back(self) -> bool:
        """Lowers the count after a trial that took too long. Returns whether a smaller trial is left to try."""
        if self._step <= thresholds.SMALLEST_STEP or self._count <= thresholds.SMALLEST_COUNT:
            return False
        if self._whole_call:
            self._step **= thresholds.POWER_OF_A_STEP_BACK
            self._count = math.ceil(self._whole_call[-1].repeats * self._step)
        else:
            self._count = thresholds.SMALLEST_COUNT
        return True

    def _step_up(self, microseconds: float, spent: float, *, may_leap: bool) -> None:
        """Raises the count. A steep curve gets smaller steps from here on, and a quick trial a single larger one."""
        exponent = exponents(self._whole_call).patch
        if exponent > thresholds.TOO_STEEP_TO_DOUBLE and microseconds > thresholds.LEAST_TIME_OF_A_STEEP_TRIAL:
            self._step = min(self._step, thresholds.TIMES_AS_LONG_IN_A_STEEP_STEP ** (1 / exponent))
        leaps = may_leap and self._step == thresholds.USUAL_STEP and spent < thresholds.QUICK_TRIAL
        step = thresholds.LONG_STEP if leaps else self._step
        self._count = math.ceil(self._count * step)
        seconds = thresholds.LEAST_STEP_SECONDS + thresholds.PATIENCE_FOR_A_STEP * spent / 1e6
        self._trial_seconds = min(thresholds.STEP_SECONDS, seconds)


def _starting_count(tried: Tried) -> int:
    """A curve needs three points before its trials get long, so a recipe that is slow already starts lower."""
    if tried.patch is None:
        return thresholds.SMALLEST_COUNT
    count = first_count(tried.recipe)
    if tried.lead and tried.patch.microseconds >= thresholds.SLOW_FIRST_TRIAL:
        return max(thresholds.SMALLEST_COUNT, count // thresholds.TIMES_LOWER_FOR_A_SLOW_START)
    return math.ceil(count * thresholds.USUAL_STEP)


def _parent_cannot_do_the_work(recipe: Recipe, parent: Outcome, patch: Outcome) -> bool:
    """Returns whether the parent was quick only because it failed, so that its time is no measure for the patch's.

    Refusing a long text or collection is a defence, though, so losing that refusal counts against the patch.
    """
    if parent.raised in _ERRORS_OF_THE_SURROUNDINGS:
        return True
    refuses_the_number = bool(parent.raised) and recipe.has_a_number
    is_beyond_the_parent = parent.raised == "RecursionError" or refuses_the_number
    return is_beyond_the_parent and parent.raised != patch.raised


def is_a_new_failure(recipe: Recipe, parent: Outcome, patch: Outcome) -> bool:
    """Returns whether only the patch raises, and is itself to blame for that."""
    if parent.raised or not patch.raised or patch.raised in _ERRORS_OF_THE_SURROUNDINGS:
        return False
    # A number may have got a limit on purpose.
    return patch.raised == "RecursionError" or not recipe.has_a_number
