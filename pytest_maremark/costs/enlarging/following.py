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
_BUSIEST = 3
"""So many recipes of a call get a closer look without a lead."""


def follow(subject: Subject, tried: Tried, findings: Findings, has_time: Callable[[], bool]) -> None:
    """Where the time rises so steeply that doubling would take too long, it takes smaller steps."""
    whole, inner, recipe, attempts = Curve(), Curve(), tried.recipe, 0
    count, most, seconds = 2 * first_count(recipe) if tried.patch else 2, 2.0, STEP_S / 5
    may_be_slower = bool(tried.lead) or subject.followed.total() <= _BUSIEST
    while count * recipe.width <= _LARGEST_SIZE and len(whole) < _MOST_STEPS and attempts < _MOST_ATTEMPTS:
        # Counting the changed lines slows them, so it ends once the whole call tells enough.
        is_clear = bool(whole) and ratio_of(*whole[-1][1:]) > 1.5
        old, new = subject.pair(recipe, count, frozenset() if is_clear else None, seconds)
        if new == TIMED_OUT and isinstance(old, Outcome) and most > 1.1 and count > 2:
            most **= 0.25 if whole else 1
            count = math.ceil(whole[-1][0] * most) if whole else 2
            continue
        if not (isinstance(old, Outcome) and isinstance(new, Outcome)) or old.raised in ("MemoryError", *FORBIDDEN):
            return
        if is_a_new_failure(recipe, old, new):
            findings.note_failure(subject, recipe, count, new.raised)
            return
        whole.append((count, old.microseconds, new.microseconds))
        inner += [] if is_clear else [(count, old.in_changed_code, new.in_changed_code)]
        # One more pass over a text costs what making that text did. One over a collection may replace a lookup.
        is_a_scan = all(isinstance(how, str) for _, how in recipe.parts) and not recipe.has_a_number
        after = exponents(whole)[1]
        is_steeper = is_rising(whole) and (after >= SUPERLINEAR or (is_a_scan and old.raised == new.raised))
        if is_steeper and findings.least.lies_between(1.1 * old.microseconds, 0.9 * new.microseconds):
            attempts += 1
            if findings.confirm(subject, recipe, whole):
                return
        may_be_slower = may_be_slower and not (is_steeper or subject.is_slower)
        if may_be_slower and _QUICK_MICROSECONDS < new.microseconds < 40_000 and old.raised == new.raised:
            may_be_slower = False
            findings.note_a_constant_factor(subject, recipe, count)
        spent, patience = new.microseconds + new.preparing / 3, _patience(whole, inner, subject.followed.total())
        if spent > patience or not (has_time() or patience > 500_000):
            return
        most = min(most, 8 ** (1 / after)) if after > 3 and new.microseconds > 1000 else most
        is_far = tried.patch and most == 2 and spent < _QUICK_MICROSECONDS and not is_clear
        count, seconds = math.ceil(count * (4 if is_far else most)), min(STEP_S, 0.4 + 20 * spent / 1e6)


def is_a_new_failure(recipe: Recipe, old: Outcome, new: Outcome) -> bool:
    """The sandbox may cause some errors, and a number may have got a limit on purpose."""
    if old.raised or new.raised in ("", "MemoryError", *FORBIDDEN):
        return False
    return new.raised == "RecursionError" or not recipe.has_a_number


def _patience(whole: Curve, inner: Curve, followed: int) -> float:
    """Returns the microseconds of a trial at which to give up. The changed code may part long before the whole does."""
    ratio, (before, after) = ratio_of(*whole[-1][1:]), exponents(whole)
    if ratio > 1.3 and (len(whole) < 3 or after > before + 0.2 or after > 1.2):
        return 600_000 if ratio > 2 else 150_000
    if len(inner) > 1 and inner[-1][2] > 200:
        before, after = exponents(inner)
        if after > max(1.25, before + 0.25):
            return 400_000 if after > SUPERLINEAR else 100_000
    return 30_000 if followed <= _BUSIEST else 10_000
