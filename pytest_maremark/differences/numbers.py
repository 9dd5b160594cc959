"""Numbers and dates near to a given one, or at an edge at which code tends to go wrong."""

import calendar
import datetime
import random
from collections.abc import Sequence

_SMALL_NUMBERS = (0, 0, 1, 1, -1, 2, 3, 5, 9, 10, 11, 12, 13, 100)
_STEPS = (-1, 1, -1, 1, -2, 2, -10, 10)
_FRACTIONS = (0.5, 0.5, 0.25, 0.1, 0.05, 0.005, 0.001, 0.9, 0.95, 0.99, 0.999, 0.9999)
"""Most are ties of some rounding, or lie just below the next whole number."""
_FACTORS = (2, 3, 10, 60, 1000)
_EXTREME_FLOATS = (1e-7, 1e-16, 1e-310, 1e16, 1e22, 1e300, -0.0)
"""At these, a float is printed in another form, loses whole numbers, or overflows in the next product."""
_CHANCE_OF_AN_EXTREME = 0.06
_FURTHER_DIGITS = 3
"""A made-up number has at most so many digits more than those that the tests or the code have. It may be a size."""
_MOST_DIGITS = 40
_DIGITS_OF_A_FLOAT = 12
"""A float is rounded to these, so that it reads as a person would write it."""
_EDGES_OF_THE_CALENDAR = ((2024, 2, 29), (2024, 2, 29), (2023, 2, 28), (2100, 2, 28), (2020, 12, 31), (2021, 1, 1))
"""These are a leap day, the last days of February without one, and both sides of a year that ends in week 53."""
_ENDS_OF_THE_CLOCK = ((0, 0, 0), (23, 59, 59), (12, 0, 0))
_DAYS = (1, 2, 6, 7, 30, 31, 365, 366)


def is_usable(number: float) -> bool:
    """Whether one can reckon with it as a float. That rules out NaN, infinity and the very large."""
    return bool(abs(number) < 10**_MOST_DIGITS)


def other_number(number: float, bounds: Sequence[float], chance: random.Random, *, is_whole: bool) -> float:
    """Returns an `int` if `is_whole`, and else a `float`. `bounds` are the numbers of the changed code."""
    if not is_usable(number):
        number = 1
    other = _drawn(number, bounds, chance)
    if is_whole:
        return int(other)
    if chance.random() < _CHANCE_OF_AN_EXTREME:
        return chance.choice(_EXTREME_FLOATS)
    if chance.random() < 1 / 3:
        other += chance.choice(_FRACTIONS) * chance.choice((1, -1))
    return float(f"{other:.{_DIGITS_OF_A_FLOAT}g}")


def _drawn(number: float, bounds: Sequence[float], chance: random.Random) -> float:
    bound = chance.choice(bounds or _SMALL_NUMBERS)
    if not is_usable(bound):
        bound = 0
    digits = chance.randint(1, len(str(int(abs(number)))) + _FURTHER_DIGITS)
    nudge = chance.choice((-1, 0, 1))
    options = (
        chance.choice(_SMALL_NUMBERS),
        chance.choice(_SMALL_NUMBERS),
        chance.randint(0, 8),
        number + chance.choice(_STEPS),
        number + chance.choice(_STEPS),
        -number,
        bound,
        bound + nudge,
        bound * chance.choice((-1, 2, 3, 0.5, bound if abs(bound) < 10**4 else 1)) + nudge,
        number + bound,
        number * chance.choice(_FACTORS),
        number / chance.choice(_FACTORS),
        10**digits + nudge,
        chance.uniform(0, 2) * number,
        chance.uniform(0, 10**digits),
    )
    return chance.choice(options)


def other_moment(fields: Sequence[int], chance: random.Random) -> list[int]:
    """Varies the arguments of `date` or `datetime` together, so that they stay valid. Their number stays the same."""
    year, month, day, *clock = fields
    try:
        date = datetime.date(year, month, day)
        month = chance.choice((month, month, 1, 2, 12, chance.randint(1, 12)))
        _, last_day = calendar.monthrange(year, month)
        moved = date + datetime.timedelta(days=chance.choice(_DAYS) * chance.choice((1, -1)))
    except (ValueError, OverflowError):
        return list(fields)
    any_day = chance.choice((1, last_day, last_day, min(day, last_day), chance.randint(1, last_day)))
    edge = datetime.date(*chance.choice(_EDGES_OF_THE_CALENDAR))
    in_the_same_year = datetime.date(year, month, any_day)
    date = chance.choice((in_the_same_year, in_the_same_year, edge, edge, moved, moved, date))
    if chance.random() < 1 / 2:
        clock[:3] = chance.choice(_ENDS_OF_THE_CLOCK)[: len(clock)]
    return [date.year, date.month, date.day, *clock]
