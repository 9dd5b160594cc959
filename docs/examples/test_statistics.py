"""The standard library against NumPy, and a property of both."""

import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark import Workload


def numpy_median(values):
    return float(np.median(values))


@pytest.fixture(params=[16, 256, 16384])
def samples(request):
    return Workload(materialize=lambda rng: rng.random(request.param).tolist())


def test_median(bench, samples):
    bench.compare({"statistics": statistics.median, "numpy": numpy_median}, samples)


def test_sort_in_place(bench):
    values = bench.rng.random(1000).tolist()
    bench(values.sort)  # every timed call gets the unsorted list again
    assert values == sorted(values)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1))
def test_medians_agree(values):
    assert numpy_median(values) == statistics.median(values)
