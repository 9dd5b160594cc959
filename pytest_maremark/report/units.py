"""Numbers as people write them: few digits, in a unit that fits. All times come in microseconds."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple


class TimeUnit(NamedTuple):
    name: str
    microseconds: float


class Change(NamedTuple):
    """A ratio in words, such as "+12.0%" and "[+10.1, +13.9]"."""

    estimate: str
    interval: str
    """This is empty if the ratio has no bounds."""


_TIME_UNITS = (TimeUnit("s", 1e6), TimeUnit("ms", 1e3), TimeUnit("µs", 1.0), TimeUnit("ns", 1e-3))
_PREFIXES = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3}
# These units are joined to their prefix, as in "1.50 kB". For any other, the number is, as in "1.50k rows".
_UNITS_THAT_TAKE_A_PREFIX = ("B", "b", "FLOP", "flop", "Hz")

# A number is shown with this many significant digits, which are enough to compare by and few enough to read.
_SIGNIFICANT_DIGITS = 3
# From this fraction of a unit on, a value rounds up to a whole one. So 999.6 µs is "1.00 ms", and not "1,000 µs".
_ROUNDS_UP_TO_ONE = 0.9995
# Only a magnitude between these two is written out in full. Any other would be too long without an exponent.
_SMALLEST_WRITTEN_OUT = 1e-9
_LARGEST_WRITTEN_OUT = 1e15
# Times that are at most this factor apart share a unit, in which neither takes more than five digits.
_WIDEST_SPREAD_IN_ONE_UNIT = 100
# In the unit of its column, a time must stay below this number, which is the first with six digits.
_TOO_LONG_FOR_A_COLUMN = 1e5
# A change by this factor or more, either way, is written as a factor. A smaller one is written as a percentage.
_LEAST_FACTOR = 2
# A ratio of zero is raised to this, so that it can be inverted.
_TINIEST_RATIO = 1e-300
# A percentage is rounded to this many decimals before it is rounded up, so that a float's error adds no whole percent.
_TRUSTED_DECIMALS = 6
# From this amount on, a cost is written as a whole number, since three digits would need an exponent.
_LEAST_WHOLE_COST = 1000


def digits(value: float) -> str:
    """Returns three significant digits, without an exponent unless the value is extreme."""
    rounded_text = f"{value:.{_SIGNIFICANT_DIGITS}g}"
    if not _SMALLEST_WRITTEN_OUT < abs(value) < _LARGEST_WRITTEN_OUT:
        return rounded_text
    rounded = float(rounded_text)
    exponent = math.floor(math.log10(abs(rounded)))
    decimals = max(0, _SIGNIFICANT_DIGITS - 1 - exponent)
    return f"{rounded:,.{decimals}f}"


def time_unit(microseconds: float) -> TimeUnit:
    """Returns the largest unit of which this time is at least one, or else the smallest unit."""
    for unit in _TIME_UNITS:
        if microseconds >= unit.microseconds * _ROUNDS_UP_TO_ONE:
            return unit
    return _TIME_UNITS[-1]


def duration(microseconds: float) -> str:
    """Returns a time in the unit that suits it, as in "1.20 ms"."""
    return _duration_in(time_unit(microseconds), microseconds)


def _duration_in(unit: TimeUnit, microseconds: float) -> str:
    return f"{digits(microseconds / unit.microseconds)} {unit.name}"


def duration_among(microseconds: float, column: Iterable[float | None]) -> str:
    """Returns a time in the unit that suits its whole column, unless that takes more than five digits."""
    times = [microseconds]
    times += [time for time in column if time]
    shared_unit = time_unit(min(max(times), _WIDEST_SPREAD_IN_ONE_UNIT * min(times)))
    if microseconds < _TOO_LONG_FOR_A_COLUMN * shared_unit.microseconds:
        return _duration_in(shared_unit, microseconds)
    return duration(microseconds)


def before_and_after(before_us: float, after_us: float) -> str:
    """Returns two times as in "1.20 -> 3.40 ms". They share a unit where that takes no more than five digits."""
    are_close = before_us / _WIDEST_SPREAD_IN_ONE_UNIT < after_us < before_us * _WIDEST_SPREAD_IN_ONE_UNIT
    if not are_close:
        return f"{duration(before_us)} -> {duration(after_us)}"
    unit = time_unit(min(before_us, after_us))
    return f"{digits(before_us / unit.microseconds)} -> {_duration_in(unit, after_us)}"


def quantity(value: float, unit: str) -> str:
    """Returns an amount with a decimal prefix, if it is large enough for one."""
    for prefix, size in _PREFIXES.items():
        if value >= size * _ROUNDS_UP_TO_ONE:
            number = digits(value / size)
            first_word_of_unit = re.split("[/ ]", unit)[0]
            if first_word_of_unit in _UNITS_THAT_TAKE_A_PREFIX:
                return f"{number} {prefix}{unit}"
            return f"{number}{prefix} {unit}"
    if value % 1 == 0:
        return f"{int(value)} {unit}"
    return f"{digits(value)} {unit}"


def cost(value: float, unit: str) -> str:
    """Returns a metric's value without a prefix, since its unit may be any text, or empty."""
    number = f"{value:,.0f}" if value >= _LEAST_WHOLE_COST else f"{value:.3g}"
    return f"{number} {unit}".strip()


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Returns a number with its noun. The plural is the noun with an "s", unless it is given."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def _suits_a_percentage(ratio: float) -> bool:
    return 1 / _LEAST_FACTOR < ratio < _LEAST_FACTOR


def needs_factors(ratios: Iterable[float | None]) -> bool:
    """Whether any of these ratios is too far from 1 for a percentage. A column then shows all as factors."""
    return any(ratio and not _suits_a_percentage(ratio) for ratio in ratios)


def change(
    ratio: float,
    low: float | None = None,
    high: float | None = None,
    as_factor: bool = False,
    *,
    is_a_time: bool = True,
) -> Change:
    """Words a ratio and its interval as a signed percentage; or as a factor, if it is large or `as_factor` is true."""
    if _suits_a_percentage(ratio) and not as_factor:
        return _as_percentage(ratio, low, high)
    return _as_factor(ratio, low, high, is_a_time)


def _as_percentage(ratio: float, low: float | None, high: float | None) -> Change:
    estimate = f"{ratio - 1:+.1%}"
    if low is None or high is None:
        return Change(estimate, "")
    return Change(estimate, f"[{(low - 1) * 100:+.1f}, {(high - 1) * 100:+.1f}]")


def _as_factor(ratio: float, low: float | None, high: float | None, is_a_time: bool) -> Change:
    """A ratio below 1 is inverted, as in "4.00x faster". A small one whose direction is not known stays as it is."""
    may_be_no_change = low is None or high is None or low <= 1 <= high
    if _suits_a_percentage(ratio) and may_be_no_change:
        direction = ""
        exponent = 1
    elif ratio > 1:
        direction = " slower" if is_a_time else " as much"
        exponent = 1
    else:
        direction = " faster" if is_a_time else " less"
        exponent = -1

    def factor_of(value: float) -> float:
        return max(value, _TINIEST_RATIO) ** exponent

    estimate = f"{digits(factor_of(ratio))}x{direction}"
    bounds = sorted(factor_of(bound) for bound in (low, high) if bound is not None)
    if not bounds:
        return Change(estimate, "")
    return Change(estimate, f"[{', '.join(map(digits, bounds))}]")


def ceiling(ratio: float) -> str:
    """Returns an upper bound in whole percent. It is rounded up, since it is a promise."""
    percent = round((ratio - 1) * 100, _TRUSTED_DECIMALS)
    return f"+{math.ceil(percent)}%"
