"""Following one recipe to larger sizes, until the two trees part or are seen to stay together."""

import math
from collections.abc import Callable

from ...weighing.kept_calls import TIMED_OUT
from ..judging import ratio_of
from .curves import SUPERLINEAR, Curve, exponents, is_rising
from .findings import Findings
from .recipes import Recipe
from .subjects import STEP_S, Subject, Tried, first_count
from .trials import FORBIDDEN, Outcome

_LARGEST_SIZE = 2**19
"""In characters or items."""
_MOST_STEPS, _MOST_ATTEMPTS = 40, 2
_QUICK_MICROSECONDS = 2000
_FOR_A_SUSPECT = 600_000
"""Microseconds for one trial. A suspect is followed past the budget."""
_BUSIEST = 3
"""So many recipes of a call get a closer look without a lead."""


def follow(subject: Subject, tried: Tried, findings: Findings, has_time: Callable[[], bool]) -> None:
    """Where the time rises so steeply that doubling would take too long, it takes smaller steps."""
    whole, inner, recipe, attempts = Curve(), Curve(), tried.recipe, 0
    count, most, seconds = _start_of(tried), 2.0, STEP_S / 5
    may_be_slower = bool(tried.lead) or subject.followed.total() <= _BUSIEST
    while count * recipe.width <= _LARGEST_SIZE and len(whole) < _MOST_STEPS and attempts < _MOST_ATTEMPTS:
        # Counting the changed lines slows them, so it ends once the whole call tells enough.
        is_clear = bool(whole) and ratio_of(*whole[-1][1:]) > 1.5
        old, new = subject.pair(recipe, count, frozenset() if is_clear else None, seconds)
        if new == TIMED_OUT and isinstance(old, Outcome) and most > 1.1 and count > 2:
            most **= 0.25 if whole else 1
            count = math.ceil(whole[-1][0] * most) if whole else 2
            continue
        if not (isinstance(old, Outcome) and isinstance(new, Outcome)) or _is_no_oracle(recipe, old, new):
            return
        if is_a_new_failure(recipe, old, new):
            findings.note_failure(subject, recipe, count, new.raised)
            return
        whole.append((count, old.microseconds, new.microseconds))
        inner += [] if is_clear else [(count, old.in_changed_code, new.in_changed_code)]
        is_steeper = _is_steeper(tried, whole, ends_alike=old.raised == new.raised)
        if is_steeper and findings.least.lies_between(1.1 * old.microseconds, 0.9 * new.microseconds):
            attempts += 1
            if findings.confirm(subject, recipe, whole):
                return
        may_be_slower = may_be_slower and not (is_steeper or subject.is_slower)
        if may_be_slower and _QUICK_MICROSECONDS < new.microseconds < 40_000 and old.raised == new.raised:
            may_be_slower = False
            findings.note_a_constant_factor(subject, recipe, count)
        spent, patience = new.microseconds + new.preparing / 3, _patience(whole, inner, subject.followed.total())
        is_a_suspect = patience == _FOR_A_SUSPECT
        if (spent > patience and not (is_a_suspect and len(whole) < 3)) or not (has_time() or is_a_suspect):
            return
        after = exponents(whole)[1]
        most = min(most, 8 ** (1 / after)) if after > 3 and new.microseconds > 1000 else most
        is_far = tried.patch and most == 2 and spent < _QUICK_MICROSECONDS and not is_clear
        count, seconds = math.ceil(count * (4 if is_far else most)), min(STEP_S, 0.4 + 20 * spent / 1e6)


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


def _patience(whole: Curve, inner: Curve, followed: int) -> float:
    """Returns the microseconds of a trial at which to give up. The changed code may part long before the whole does."""
    ratio, (before, after) = ratio_of(*whole[-1][1:]), exponents(whole)
    if ratio > 1.3 and (len(whole) < 3 or after > before + 0.2 or after > 1.2):
        return _FOR_A_SUSPECT if ratio > 2 else 150_000
    if len(inner) > 1 and inner[-1][2] > 200:
        before, after = exponents(inner)
        if after > max(1.25, before + 0.25):
            return 400_000 if after > SUPERLINEAR else 100_000
    return 30_000 if followed <= _BUSIEST else 10_000
