"""Random changes to the heap, which turn the luck of one memory layout into noise that averages out."""

import random
from typing import Any

_POOL_BYTES = 16 * 1024  # the small-object allocator's unit


class Heap:
    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._kept: list[Any] = []
        self._moving: list[Any] = []

    def shift(self) -> None:
        """Before the project is imported: move everything that it will allocate."""
        rng = self._rng
        for size in range(48, 513, 16):
            blocks = [bytes(size - 33) for _ in range(rng.randrange(4 * _POOL_BYTES // size))]
            self._kept.append(rng.sample(blocks, len(blocks) * 3 // 4))
        self._kept.append([rng.random() for _ in range(rng.randrange(2048))])
        self._kept.append([bytearray(rng.randrange(512, 8192)) for _ in range(rng.randrange(64))])
        # Each class takes a version tag, by which the interpreter caches methods.
        self._kept.append([getattr(type("Filler", (), {}), "x", None) for _ in range(rng.randrange(64))])

    def scatter(self) -> None:
        """Between cycles: change how full each pool is, and so where the next objects land."""
        rng = self._rng
        self._moving.clear()
        self._moving += [[bytes(size - 33) for _ in range(rng.randrange(64))] for size in range(48, 513, 16)]
        self._moving.append([rng.random() for _ in range(rng.randrange(256))])
        self._moving.append([bytearray(rng.randrange(512, 4096)) for _ in range(rng.randrange(8))])
