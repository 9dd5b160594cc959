"""Tune a real matrix product: pytest --maremark docs/examples/gemm -k end_to_end"""

import functools
import itertools
import os

import kernels
import numpy as np
import pytest
from candidates import SCOPES, SPACE, Gemm, allowed, workspace_bytes
from problems import Shape, matrices, reference, within_bound

pytestmark = pytest.mark.skipif(not kernels.COMPILER, reason="there is no C compiler: install one, or name it in CC")

SECONDS = float(os.environ.get("GEMM_SECONDS", 60))
SCALES = [Shape(256, 256, 256, reuse=4), Shape(600, 520, 640, reuse=2, a_layout="column")]
HOLDOUT = [Shape(331, 509, 283, reuse=4, b_layout="column"), Shape(97, 97, 97, batch=8, reuse=4)]


@pytest.fixture(scope="module")
def kernel_cache(pytestconfig, tmp_path_factory):
    cache = getattr(pytestconfig, "cache", None)
    return cache.mkdir("gemm") if cache else tmp_path_factory.mktemp("gemm")


@pytest.fixture(autouse=True)
def one_blas_thread():
    """Idle BLAS threads spin after the oracle's call, and would disturb the times."""
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        yield


@pytest.mark.parametrize("scope", SCOPES)
def test_tune(bench, kernel_cache, scope):
    bench.tune(
        functools.partial(Gemm, kernel_cache, scope),
        SPACE,
        where=functools.partial(allowed, scope),
        workload=matrices,
        scales=SCALES,
        holdout=HOLDOUT,
        oracle=reference,
        check=within_bound,
        cost=workspace_bytes,
        max_cost=4 * 2**20,
        max_seconds=SECONDS,
    )


@pytest.mark.parametrize("lanes", SPACE["lanes"])
@pytest.mark.parametrize("tile", SPACE["tile"], ids=str)
def test_every_path_is_right_on_awkward_shapes(kernel_cache, tile, lanes):
    mr, nr = tile[0], tile[1] * lanes
    sizes = [(53, 101, 67), (1, 211, 3), (211, 1, 131), (mr - 1, nr - 1, 1), (mr, nr, 64), (mr + 1, nr + 1, 65)]
    rng = np.random.default_rng(0)
    for size, layouts in itertools.product(sizes, itertools.product(["row", "column"], repeat=2)):
        problem = matrices(Shape(*size, 2, 2, *layouts)).materialize(rng)
        expected = reference(problem)
        for scope, order, packing, allocation in itertools.product(SCOPES, *list(SPACE.values())[-3:]):
            if allowed(scope, tile=tile, packing=packing, allocation=allocation):
                gemm = Gemm(kernel_cache, scope, lanes, tile, 48, 96, 64, order, packing, allocation)
                within_bound(expected, gemm(problem))
