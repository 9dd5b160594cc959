"""A candidate GEMM: its vectors, tile, blocks, loop order, packing and allocation, and what its timer includes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from kernels import PACKED_HERE, PREPACKED, UNPACKED, Operand, kernel, registers

SPACE = {
    "lanes": registers()[0],  # the numbers in one vector
    "tile": [(2, 1), (4, 2), (6, 2), (4, 3), (12, 2), (8, 3), (6, 4)],  # rows, and vectors in each
    "mc": [48, 96, 192, 384],
    "nc": [96, 192, 384, 1056],
    "kc": [64, 128, 256, 384, 512],
    "order": ["rows_inside", "columns_inside"],
    "packing": ["none", "A", "both", "B"],
    "allocation": ["fresh", "workspace", "prepacked"],
}

# Each scope is an experiment of its own, with the allocations that make sense in it.
SCOPES = {
    "end_to_end": ("fresh",),  # one product, with all its allocation and packing
    "amortised": ("fresh", "workspace", "prepacked"),  # one setup, then `reuse` products
    "steady_state": ("fresh", "workspace", "prepacked"),  # one product, after the setup
    "compute_only": ("prepacked",),  # the kernel alone: whatever is packed was packed before
}


def allowed(scope, *, tile, packing, allocation, **_):
    rows, vectors = tile
    if (rows + 1) * vectors + 1 > registers()[1]:  # the sums, a row of B and one number of A
        return False
    needs_packed_b = allocation == "prepacked" and scope != "compute_only"
    return allocation in SCOPES[scope] and (packing in ("B", "both") or not needs_packed_b)


def workspace_bytes(*, lanes, tile, mc, nc, kc, packing, **_):
    """For the blocks in use. A prepacked operand also keeps a whole copy of itself."""
    return (
        8 * kc * ((mc if packing in ("A", "both") else tile[0]) + (nc if packing in ("B", "both") else tile[1] * lanes))
    )


@dataclass
class Gemm:
    cache: Path
    scope: str
    lanes: int
    tile: tuple
    mc: int
    nc: int
    kc: int
    order: str
    packing: str
    allocation: str

    def __post_init__(self):
        self.mr, self.nr = self.tile[0], self.tile[1] * self.lanes
        if self.mc % self.mr or self.nc % self.nr:
            raise ValueError("a cache block must hold whole tiles")
        self.library = kernel(self.cache, self.mr, self.nr, self.lanes)
        self.plans = {}

    def __call__(self, problem):
        if self.scope in ("end_to_end", "amortised"):
            plan = None
            for _ in range(problem.shape.reuse if self.scope == "amortised" else 1):
                plan = plan if plan and self.allocation != "fresh" else Plan(self, problem)
                product = plan.multiply()
            return product
        if self.allocation == "fresh":
            return Plan(self, problem).multiply()
        if problem not in self.plans:  # the first call is the validation, which is not timed
            self.plans[problem] = Plan(self, problem)
        return self.plans[problem].multiply()


class Plan:
    """The buffers for one problem, and whatever is packed ahead."""

    def __init__(self, gemm, problem):
        self.gemm, self.shape = gemm, problem.shape
        self.buffers = []
        self.product = np.empty((self.shape.batch, self.shape.m, self.shape.n))
        self.operands = list(
            zip(self._operands(problem.a, "A"), self._operands(problem.b.transpose(0, 2, 1), "B"), strict=True)
        )

    def _operands(self, batch, name):
        gemm = self.gemm
        _, lines, k = batch.shape
        width, block = (gemm.mr, gemm.mc) if name == "A" else (gemm.nr, gemm.nc)
        packing = PACKED_HERE if gemm.packing in (name, "both") else UNPACKED
        if packing and gemm.allocation == "prepacked" and (name == "B" or gemm.scope == "compute_only"):
            packing = PREPACKED
        # No more than this problem needs: fresh pages cost a fault each.
        held = {UNPACKED: width, PACKED_HERE: min(block, lines + width), PREPACKED: lines + width}[packing]
        size = held * (k if packing == PREPACKED else min(gemm.kc, k))
        panels = None
        for matrix in batch:
            if panels is None or packing == PREPACKED:
                self.buffers.append(np.empty(size + 8))
                panels = -(-self.buffers[-1].ctypes.data // 64) * 64  # on a cache line
            operand = Operand(matrix.ctypes.data, matrix.strides[0] // 8, matrix.strides[1] // 8, panels, packing)
            if packing == PREPACKED:
                gemm.library.prepack(operand, lines, k, gemm.kc, name == "A")
            yield operand

    def multiply(self):
        gemm, (m, n, k) = self.gemm, self.shape[:3]
        for (a, b), product in zip(self.operands, self.product, strict=True):
            gemm.library.gemm(
                m, n, k, a, b, product.ctypes.data, gemm.mc, gemm.nc, gemm.kc, gemm.order == "rows_inside"
            )
        return self.product
