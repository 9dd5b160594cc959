"""How fast a time grows with the size of its input."""

import itertools
import math

from pytest_maremark.costs.judging import ratio_of

SUPERLINEAR = 1.5
Curve = list[tuple[int, float, float]]
"""For each size, the time on the parent and on the patch."""


def exponents(curve: Curve) -> tuple[float, float]:
    """Returns each tree's, over the last two steps."""
    first, last = curve[max(0, len(curve) - 3)], curve[-1]
    return exponent(*first[:2], *last[:2]), exponent(first[0], first[2], last[0], last[2])


def exponent(small: int, earlier: float, large: int, later: float) -> float:
    return math.log(ratio_of(earlier, later)) / math.log(max(large / small, 1.01))


def is_rising(curve: Curve) -> bool:
    """Whether the ratio keeps rising. One that a fixed cost held back levels off, and its time is not superlinear."""
    before, after = exponents(curve)
    ratios = [ratio_of(old, new) for _, old, new in curve[-3:]]
    keeps_rising = len(ratios) == 3 and all(later > 1.15 * earlier for earlier, later in itertools.pairwise(ratios))
    return keeps_rising and after >= before + 0.5 and (after >= SUPERLINEAR or (before < 0.25 and after > 0.8))


def rate_of(power: float) -> str:
    rates = ((0.5, "constant"), (SUPERLINEAR, "linear"), (2.5, "quadratic"), (3.7, "cubic"), (math.inf, "exponential"))
    return next(rate for below, rate in rates if power < below)
