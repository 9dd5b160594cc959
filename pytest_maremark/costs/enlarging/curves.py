"""How fast a time grows with the size of its input. An exponent of 1 is linear growth, and one of 2 is quadratic.

A *recipe* says how to enlarge a call's arguments, and its *count* says how far (see `recipes.py`).
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.judging import ratio_of

Curve = Sequence[tuple[int, float, float]]
"""A curve has for each size the time on the parent and on the patch. The smallest size comes first."""


class Point(NamedTuple):
    """The microseconds that one recipe takes on each tree at one count."""

    repeats: int
    parent: float
    patch: float

    @property
    def ratio(self) -> float:
        return ratio_of(self.parent, self.patch)


class Exponents(NamedTuple):
    parent: float
    patch: float


def exponents(curve: Curve) -> Exponents:
    """Returns each tree's exponent over the last two steps of a curve."""
    last_points = curve[-thresholds.POINTS_OF_A_RATE :]
    small, parent_at_small, patch_at_small = last_points[0]
    large, parent_at_large, patch_at_large = last_points[-1]
    return Exponents(
        parent=exponent_between(small, parent_at_small, large, parent_at_large),
        patch=exponent_between(small, patch_at_small, large, patch_at_large),
    )


def exponent_between(small_size: int, small_time: float, large_size: int, large_time: float) -> float:
    """Returns the power of the size by which the time grows between two points."""
    ratio_of_sizes = max(large_size / small_size, thresholds.LEAST_RATIO_OF_SIZES)
    return math.log(ratio_of(small_time, large_time)) / math.log(ratio_of_sizes)


def is_rising(curve: Curve) -> bool:
    """Returns whether the patch falls further and further behind the parent.

    A ratio that a fixed cost has held back rises too, but it levels off, and its time is not superlinear.
    """
    exponent = exponents(curve)
    is_steeper = exponent.patch >= exponent.parent + thresholds.STEEPER_EXPONENT
    is_superlinear = exponent.patch >= thresholds.SUPERLINEAR
    was_constant = exponent.parent < thresholds.NEARLY_CONSTANT
    has_become_linear = was_constant and exponent.patch > thresholds.NEARLY_LINEAR
    return _ratio_keeps_rising(curve) and is_steeper and (is_superlinear or has_become_linear)


def _ratio_keeps_rising(curve: Curve) -> bool:
    if len(curve) < thresholds.POINTS_OF_A_RATE:
        return False
    ratios = [ratio_of(parent, patch) for _, parent, patch in curve[-thresholds.POINTS_OF_A_RATE :]]
    return all(later > thresholds.RISE_OF_THE_RATIO * earlier for earlier, later in itertools.pairwise(ratios))


def rate_of(exponent: float) -> str:
    """Returns the word for the growth that has this exponent."""
    if exponent < thresholds.LINEAR:
        return "constant"
    if exponent < thresholds.SUPERLINEAR:
        return "linear"
    if exponent < thresholds.CUBIC:
        return "quadratic"
    if exponent < thresholds.EXPONENTIAL:
        return "cubic"
    return "exponential"
