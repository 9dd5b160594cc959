"""Random changes to the heap, which turn the luck of one memory layout into noise that averages out.

CPython keeps small objects in pools, with one size of block to a pool. Floats also have a list of free ones, and larger
objects come from the system's allocator. A random amount of filler in each of these moves whatever is allocated next.
"""

import random
from typing import Any

_POOL_BYTES = 16 * 1024
"""The size of one pool of the allocator for small objects."""
_BLOCK_SIZES = range(48, 513, 16)
"""That allocator's sizes of block in bytes, from the least that can hold a `bytes` object."""
_BYTES_HEADER = 33
"""A `bytes` object takes this many bytes more than its length."""
_LARGE_FROM_BYTES = 512
"""Past this size, memory comes from the system's allocator."""

# The amounts of filler for `shift`, which runs once. Each is a bound on a random number.
_SHIFT_POOLS = 4
_SHIFT_FLOATS = 2048
_SHIFT_BUFFERS = 64
_SHIFT_BUFFER_BYTES = 8192
_SHIFT_CLASSES = 64
_KEPT_SHARE = 0.75
"""This share of the small blocks is kept. The others are freed, and leave holes at random places."""

# The amounts for `scatter` are smaller, since it runs again and again while a benchmark is timed.
_SCATTER_BLOCKS = 64
_SCATTER_FLOATS = 256
_SCATTER_BUFFERS = 8
_SCATTER_BUFFER_BYTES = 4096


class Heap:
    """Owns the filler of one process."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._lasting_filler: list[Any] = []
        self._moving_filler: list[Any] = []

    def shift(self) -> None:
        """Moves everything that will be allocated from here on. It is meant to run before the project is imported."""
        rng = self._rng
        for size in _BLOCK_SIZES:
            blocks = self._blocks(size, fewer_than=_SHIFT_POOLS * _POOL_BYTES // size)
            self._lasting_filler.append(rng.sample(blocks, int(len(blocks) * _KEPT_SHARE)))
        self._lasting_filler.append(self._floats(fewer_than=_SHIFT_FLOATS))
        self._lasting_filler.append(self._buffers(_SHIFT_BUFFER_BYTES, fewer_than=_SHIFT_BUFFERS))
        # A class takes a version tag at its first look-up, and the interpreter caches methods by those tags.
        class_count = rng.randrange(_SHIFT_CLASSES)
        self._lasting_filler.append([getattr(type("Filler", (), {}), "x", None) for _ in range(class_count)])

    def scatter(self) -> None:
        """Changes how full each pool is, and so where the next objects land. It is meant to run between batches."""
        self._moving_filler.clear()
        for size in _BLOCK_SIZES:
            self._moving_filler.append(self._blocks(size, fewer_than=_SCATTER_BLOCKS))
        self._moving_filler.append(self._floats(fewer_than=_SCATTER_FLOATS))
        self._moving_filler.append(self._buffers(_SCATTER_BUFFER_BYTES, fewer_than=_SCATTER_BUFFERS))

    def _blocks(self, size: int, *, fewer_than: int) -> list[bytes]:
        count = self._rng.randrange(fewer_than)
        return [bytes(size - _BYTES_HEADER) for _ in range(count)]

    def _floats(self, *, fewer_than: int) -> list[float]:
        count = self._rng.randrange(fewer_than)
        return [self._rng.random() for _ in range(count)]

    def _buffers(self, most_bytes: int, *, fewer_than: int) -> list[bytearray]:
        count = self._rng.randrange(fewer_than)
        return [bytearray(self._rng.randrange(_LARGE_FROM_BYTES, most_bytes)) for _ in range(count)]
