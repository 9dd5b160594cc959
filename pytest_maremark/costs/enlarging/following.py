"""Following one recipe to larger sizes, until the two trees part or are seen to stay together."""

import enum
import math

from pytest_maremark.costs.inside.kept_calls import TIMED_OUT
from pytest_maremark.costs.judging import ratio_of
from pytest_maremark.costs.thresholds import LARGEST_SIZE, STEP_SECONDS

from .curves import SUPERLINEAR, Curve, exponents, is_rising
from .findings import Findings
from .recipes import Recipe
from .subjects import Subject, Tried, first_count
from .trials import FORBIDDEN, Outcome

_MOST_STEPS, _MOST_ATTEMPTS = 40, 2
_QUICK_MICROSECONDS, _LONG_MICROSECONDS = 2000, 40_000
"""A constant factor is measured on a trial between these."""
_BUSIEST = 3
"""So many recipes of a call get a closer look without a lead."""
_CLEARLY_BEHIND = 1.5
"""From this ratio on, the whole call tells enough, and the changed lines are no longer counted, which slows them."""
_POINTS_OF_A_CURVE = 3
_SMALLEST_STEP, _USUAL_STEP, _LONG_STEP = 1.1, 2.0, 4.0


class _Patience(enum.IntEnum):
    """The microseconds of a trial at which to give up."""

    NO_SIGN = 10_000
    BUSY_RECIPE = 30_000
    CHANGED_CODE_RISES = 100_000
    WHOLE_CALL_RISES = 150_000
    CHANGED_CODE_IS_SUPERLINEAR = 400_000
    SUSPECT = 600_000


class Following:
    def __init__(self, subject: Subject, tried: Tried, findings: Findings) -> None:
        self._subject, self._tried, self._recipe, self._findings = subject, tried, tried.recipe, findings
        self._whole, self._changed_code = Curve(), Curve()
        self._count, self._step, self._limit_s = _start_of(tried), _USUAL_STEP, STEP_SECONDS / 5
        self._attempts = 0
        self._is_among_the_busiest = subject.followed.total() <= _BUSIEST
        self._may_be_a_constant_factor = bool(tried.lead) or self._is_among_the_busiest

    def run(self) -> None:
        whole = self._whole
        while self._count * self._recipe.width <= LARGEST_SIZE and len(whole) < _MOST_STEPS:
            is_clear = bool(whole) and ratio_of(*whole[-1][1:]) > _CLEARLY_BEHIND
            old, new = self._subject.pair(self._recipe, self._count, frozenset() if is_clear else None, self._limit_s)
            if new == TIMED_OUT and isinstance(old, Outcome) and self._step_back():
                continue
            if not (isinstance(old, Outcome) and isinstance(new, Outcome)) or _is_no_oracle(self._recipe, old, new):
                return
            whole.append((self._count, old.microseconds, new.microseconds))
            self._changed_code += [] if is_clear else [(self._count, old.in_changed_code, new.in_changed_code)]
            spent = new.microseconds + new.preparing / 3
            if self._is_settled_by(old, new) or not self._is_worth_more(spent):
                return
            self._step_up(new.microseconds, spent, may_leap=bool(self._tried.patch) and not is_clear)

    def _is_settled_by(self, old: Outcome, new: Outcome) -> bool:
        """Hands what the last trial shows to the findings."""
        subject, recipe, findings, ends_alike = self._subject, self._recipe, self._findings, old.raised == new.raised
        if is_a_new_failure(recipe, old, new):
            findings.note_failure(subject, recipe, self._count, new.raised)
            return True
        is_steeper = _is_steeper(self._tried, self._whole, ends_alike=ends_alike)
        if is_steeper and findings.least.lies_between(1.1 * old.microseconds, 0.9 * new.microseconds):
            self._attempts += 1
            return findings.confirm(subject, recipe, self._whole) or self._attempts == _MOST_ATTEMPTS
        self._may_be_a_constant_factor &= not (is_steeper or subject.is_slower)
        if (
            self._may_be_a_constant_factor
            and ends_alike
            and _QUICK_MICROSECONDS < new.microseconds < _LONG_MICROSECONDS
        ):
            self._may_be_a_constant_factor = False
            findings.note_a_constant_factor(subject, recipe, self._whole[-1])
        return False

    def _is_worth_more(self, spent: float) -> bool:
        if (patience := self._patience()) is _Patience.SUSPECT:
            return spent <= patience or len(self._whole) < _POINTS_OF_A_CURVE
        return spent <= patience

    def _patience(self) -> _Patience:
        """The changed code may part from the parent's long before the whole call does."""
        ratio, (before, after) = ratio_of(*self._whole[-1][1:]), exponents(self._whole)
        if ratio > 1.3 and (len(self._whole) < _POINTS_OF_A_CURVE or after > before + 0.2 or after > 1.2):
            return _Patience.SUSPECT if ratio > 2 else _Patience.WHOLE_CALL_RISES
        if len(self._changed_code) > 1 and self._changed_code[-1][2] > 200:
            before, after = exponents(self._changed_code)
            if after > max(1.25, before + 0.25):
                return _Patience.CHANGED_CODE_IS_SUPERLINEAR if after > SUPERLINEAR else _Patience.CHANGED_CODE_RISES
        return _Patience.BUSY_RECIPE if self._is_among_the_busiest else _Patience.NO_SIGN

    def _step_back(self) -> bool:
        """After a trial that took too long. Returns whether a smaller one is left to try."""
        if self._step <= _SMALLEST_STEP or self._count <= 2:
            return False
        self._step **= 0.25 if self._whole else 1
        self._count = math.ceil(self._whole[-1][0] * self._step) if self._whole else 2
        return True

    def _step_up(self, microseconds: float, spent: float, *, may_leap: bool) -> None:
        """Where the time rises so steeply that doubling would take too long, a step makes it 8 times as long."""
        if (exponent := exponents(self._whole)[1]) > 3 and microseconds > 1000:
            self._step = min(self._step, 8 ** (1 / exponent))
        leaps = may_leap and self._step == _USUAL_STEP and spent < _QUICK_MICROSECONDS
        self._count = math.ceil(self._count * (_LONG_STEP if leaps else self._step))
        self._limit_s = min(STEP_SECONDS, 0.4 + 20 * spent / 1e6)


def _start_of(tried: Tried) -> int:
    """A curve needs three points before its trials get long."""
    if not tried.patch:
        return 2
    count = first_count(tried.recipe)
    return 2 * count if tried.patch.microseconds < 2 * _QUICK_MICROSECONDS or not tried.lead else max(2, count // 4)


def _is_no_oracle(recipe: Recipe, old: Outcome, new: Outcome) -> bool:
    """Whether the parent was quick only because it could not do the work. Refusing a long text is a defence, though."""
    is_beyond_it = old.raised == "RecursionError" or (bool(old.raised) and recipe.has_a_number)
    return old.raised in ("MemoryError", *FORBIDDEN) or (is_beyond_it and old.raised != new.raised)


def _is_steeper(tried: Tried, whole: Curve, *, ends_alike: bool) -> bool:
    recipe, (before, after) = tried.recipe, exponents(whole)
    if recipe.has_a_number:
        # A number that drives no loop is no size, though a power of it takes long.
        drives_a_loop = before > 0.5 or not tried.patch or tried.patch.lines > tried.usual_lines
        return is_rising(whole) and after >= SUPERLINEAR and drives_a_loop
    # One more pass over a text costs what making that text did. One over a collection may replace a lookup.
    is_a_scan = ends_alike and all(isinstance(how, str) for _, how in recipe.parts)
    return is_rising(whole) and (after >= SUPERLINEAR or is_a_scan)


def is_a_new_failure(recipe: Recipe, old: Outcome, new: Outcome) -> bool:
    """The sandbox may cause some errors, and a number may have got a limit on purpose."""
    if old.raised or new.raised in ("", "MemoryError", *FORBIDDEN):
        return False
    return new.raised == "RecursionError" or not recipe.has_a_number
