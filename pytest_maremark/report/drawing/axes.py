"""The axes of plots: where a value lies, which values get a tick, and how ticks are labelled and drawn."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from pytest_maremark.report import units

from .canvas import Canvas, horizontal, text_width, vertical

# An axis reaches this share of its range beyond its outermost values, so that no marker lies on the edge.
_PADDING_SHARE = 0.06
# The next three give an axis some length even if all its values are equal. A logarithmic one is padded by at least
# this many decades, which is about 1%.
_LEAST_PADDING_DECADES = 0.004
# A linear axis is padded by at least this share of its highest value.
_LEAST_PADDING_SHARE = 1e-3
# If that value is zero, it is padded by at least this amount.
_LEAST_PADDING_AT_ZERO = 0.5

# A logarithmic axis whose ends are more than this factor apart has its ticks by decade. A shorter one is almost linear.
_LEAST_SPAN_FOR_DECADES = 7
# These are the multiples of each power of ten that get a tick, from the densest choice to the sparsest.
_MULTIPLES_IN_A_DECADE = ((1, 2, 5), (1, 3), (1,))
# Evenly spaced ticks lie one of these multiples of a power of ten apart.
_ROUND_STEPS = [1, 2, 5, 10]

# A number in this range is labelled with a prefix, as in "20k". A smaller one is short, and a larger has no prefix.
_LEAST_PREFIXED_NUMBER = 1e4
_BEYOND_ALL_PREFIXES = 1e15
# Ratios are labelled as percentages if all ticks lie in this range, and otherwise as factors.
_LOWEST_PERCENTAGE_RATIO = 0.3
_LEAST_FACTOR_RATIO = 2
# A ratio is rounded to this many decimals, so that a float's error does not turn the label "0" into "+2.22e-14%".
_TRUSTED_DECIMALS = 9

# The middle of a label on the x axis lies this many pixels below the plot.
_X_LABEL_DROP = 10
# A label on the y axis ends this many pixels to the left of the plot.
_Y_LABEL_GAP = 5


class Tick(NamedTuple):
    value: float
    label: str


class Scale:
    """Maps values to places from `start` to `end`, along one side of a plot. Calling it gives a value's place.

    It is logarithmic wherever the values allow that, unless `linear` is true.
    """

    def __init__(self, values: Sequence[float], start: float, end: float, *, linear: bool = False) -> None:
        self._is_logarithmic = not linear and min(values) > 0
        self._start = start
        self._end = end
        lowest = self._transformed(min(values))
        highest = self._transformed(max(values))
        if self._is_logarithmic:
            least_padding = _LEAST_PADDING_DECADES
        else:
            least_padding = abs(highest) * _LEAST_PADDING_SHARE or _LEAST_PADDING_AT_ZERO
        padding = max((highest - lowest) * _PADDING_SHARE, least_padding)
        # On a logarithmic scale, these two are exponents of ten.
        self._low = lowest - padding
        self._high = highest + padding

    def _transformed(self, value: float) -> float:
        return math.log10(value) if self._is_logarithmic else value

    def __call__(self, value: float) -> float:
        share = (self._transformed(value) - self._low) / (self._high - self._low)
        return self._start + share * (self._end - self._start)

    def places(self, values: Iterable[float]) -> list[float]:
        return [self(value) for value in values]

    def round_values(self, count: int, *, whole: bool = False) -> list[float]:
        """Returns about `count` values for ticks. If `whole` is true, evenly spaced ones are whole numbers."""
        if not self._is_logarithmic:
            return _evenly_spaced_values(self._low, self._high, count, whole)
        low = 10**self._low
        high = 10**self._high
        if high / low > _LEAST_SPAN_FOR_DECADES:
            return self._values_by_decade(low, high, count)
        return _evenly_spaced_values(low, high, count, whole)

    def _values_by_decade(self, low: float, high: float, count: int) -> list[float]:
        for multiples in _MULTIPLES_IN_A_DECADE:
            values = []
            for exponent in range(math.floor(self._low), math.ceil(self._high) + 1):
                for multiple in multiples:
                    value = multiple * 10.0**exponent
                    if low <= value <= high:
                        values.append(value)
            if len(values) <= count:
                return values
        # Even the powers of ten are too many, so only every few of them are kept.
        stride = math.ceil(len(values) / count)
        return [value for value in values if round(math.log10(value)) % stride == 0]


def _evenly_spaced_values(low: float, high: float, count: int, whole: bool) -> list[float]:
    locator = MaxNLocator(count, steps=_ROUND_STEPS, integer=whole)
    return [float(value) for value in locator.tick_values(low, high) if low <= value <= high]


def labelled(values: Sequence[float], unit: str) -> list[Tick]:
    """Returns a tick for each value. A unit other than `ratio`, `µs` and `B` is not shown."""
    if unit == "ratio":
        suit_percentages = all(_LOWEST_PERCENTAGE_RATIO <= value < _LEAST_FACTOR_RATIO for value in values)
        label_of = _percentage_label if suit_percentages else factor_label
    elif unit == "µs":
        label_of = _time_label
    elif unit == "B":
        label_of = _bytes_label
    else:
        label_of = number_label
    return [Tick(value, label_of(value)) for value in values]


def ratio_ticks(scale: Scale, count: int) -> list[Tick]:
    """Returns about `count` ticks for an axis of ratios."""
    return labelled(scale.round_values(count), "ratio")


def number_label(value: float) -> str:
    """Returns the label of a plain number. A large one gets a prefix, as in "20k"."""
    if _LEAST_PREFIXED_NUMBER <= value < _BEYOND_ALL_PREFIXES:
        return _without_trailing_zeros(units.quantity(value, "")).replace(" ", "")
    return f"{value:g}"


def factor_label(value: float) -> str:
    return f"{value:.3g}×"


def _percentage_label(value: float) -> str:
    percent = (round(value, _TRUSTED_DECIMALS) - 1) * 100
    if percent == 0:
        return "0"
    return f"{percent:+.3g}%"


def _time_label(value: float) -> str:
    unit = units.time_unit(value)
    return f"{value / unit.microseconds:.4g} {unit.name}"


def _bytes_label(value: float) -> str:
    return _without_trailing_zeros(units.quantity(value, "B"))


def _without_trailing_zeros(quantity: str) -> str:
    """Turns "2.50 kB" into "2.5 kB", and "20.0k" into "20k"."""
    prefixed_number, space, unit = quantity.partition(" ")
    number = prefixed_number.rstrip("kMGT")
    prefix = prefixed_number.removeprefix(number)
    if "." in number and "e" not in number:
        number = number.rstrip("0").rstrip(".")
    return f"{number}{prefix}{space}{unit}"


def draw_x_grid(canvas: Canvas, x_scale: Scale, ticks: Sequence[Tick], top: float, bottom: float) -> None:
    """Draws a vertical line at each tick, with its label below. A label is moved to stay on the canvas."""
    canvas.segments([vertical(x_scale(tick.value), top, bottom) for tick in ticks], "grid")
    for tick in ticks:
        half_width = text_width(tick.label) / 2
        centre = min(max(x_scale(tick.value), half_width), canvas.width - half_width)
        canvas.text(centre, bottom + _X_LABEL_DROP, tick.label, align="center")


def draw_y_grid(canvas: Canvas, y_scale: Scale, ticks: Sequence[Tick], left: float, right: float) -> None:
    """Draws a horizontal line at each tick, with its label to the left."""
    canvas.segments([horizontal(y_scale(tick.value), left, right) for tick in ticks], "grid")
    for tick in ticks:
        canvas.text(left - _Y_LABEL_GAP, y_scale(tick.value), tick.label, align="right")
