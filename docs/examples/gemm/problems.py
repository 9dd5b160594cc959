"""Matrix products to solve, and how far a right answer may lie from the reference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_maremark import Workload


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1
    reuse: int = 1
    """How many products share one B, in the amortised scope."""
    a_layout: str = "row"
    b_layout: str = "row"


@dataclass(frozen=True, eq=False)
class Problem:
    shape: Shape
    a: np.ndarray
    b: np.ndarray


def matrices(shape):
    def operand(rng, rows, columns, layout):
        if layout == "row":
            return rng.standard_normal((shape.batch, rows, columns))
        return rng.standard_normal((shape.batch, columns, rows)).transpose(0, 2, 1)

    def materialize(rng):
        a, b = operand(rng, shape.m, shape.k, shape.a_layout), operand(rng, shape.k, shape.n, shape.b_layout)
        return Problem(shape, a, b)

    return Workload(materialize)


def reference(problem):
    """The product, and a bound for each element.

    In any order of summation, a dot product of length k is off by at most gamma(k) times that of
    the absolute values. The reference is rounded too, hence twice.
    """
    rounding = problem.shape.k * np.finfo(float).eps / 2
    return problem.a @ problem.b, 2 * rounding / (1 - rounding) * (np.abs(problem.a) @ np.abs(problem.b))


def within_bound(expected, actual):
    product, bound = expected
    assert actual.shape == product.shape
    wrong = ~(np.abs(actual - product) <= bound)
    assert not wrong.any(), f"{wrong.sum()} elements are past the rounding bound, the first at {np.argwhere(wrong)[0]}"
