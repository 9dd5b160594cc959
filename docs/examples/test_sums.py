"""Fractions against floats: a tolerance, a relation, and what an implementation can declare."""

import math
from fractions import Fraction

from pytest_maremark import Workload, implementation


def exact_sum(values):
    return float(sum(map(Fraction, values)))


def running_sum(values):
    total = 0.0
    for value in values:
        total += value
    return total


def integer_sum(values):
    return float(sum(map(int, values)))


def close(one, other):
    return math.isclose(one, other, rel_tol=1e-9)


PRICES = Workload(materialize=lambda rng: (rng.random(200) * 100).tolist())


def test_sum_with_a_tolerance(bench):
    bench.compare({"fractions": exact_sum, "floats": running_sum, "fsum": math.fsum}, PRICES, check=close)


def test_sums_agree_with_each_other(bench):
    """No reference: each pair must be close, and every timed call is checked too."""
    bench.compare({"floats": running_sum, "fsum": math.fsum}, PRICES, relation=close, validate="batch")


def test_sum_that_cancels(bench):
    bench.compare(
        {
            "fractions": exact_sum,
            "fsum": implementation(math.fsum, version="stdlib"),
            "floats": implementation(running_sum, expected_difference="small terms are rounded away"),
            "integers": implementation(integer_sum, unsupported=lambda values: any(value % 1 for value in values)),
        },
        [1e16, 0.5, -1e16] * 50,
    )
