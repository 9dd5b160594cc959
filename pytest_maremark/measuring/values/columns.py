"""Summing up any number of values in the few numbers of one part of an outline.

Exact values, such as texts and integers, go into two sums of hashes: one that depends on the place of each value, and
one that does not. Floats cannot be hashed, since they may differ by rounding. They go into a sum under pseudo-random
weights, in which rounding errors cancel and a real change does not.

Every number here enters records, which are compared with each other. A change to any makes equal values differ.

An *outline* is a small summary of a value, which another process can compare with its own (see `outlines.py`). It has a
*part* for each place or kind of place in the value. A part's *slack* is how far rounding may move its weighted sum.
"""

import hashlib
import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_maremark.record.events import Part

_ROUNDING_BY_WIDTH = {2: 1e-2, 4: 1e-5, 8: 1e-9}
"""The relative error that is allowed in a float, by its width in bytes."""
_NEAR_ZERO = 1e-12
"""This absolute error is allowed too, since a result that should be zero has no size for a relative one."""
_HUGE = 1e150
"""From about this size on, a sum of squares could overflow. Such floats, infinities and NaN are compared as text."""
_LARGEST_WEIGHT = 2
"""No weight is larger than this, so no error counts for more in the weighted sum."""
_WEIGHT_MULTIPLIER = 2654435761
"""The multiplier of Knuth's hash for 32 bits, which scatters neighbouring numbers widely."""
_HASH_BYTES = 8
"""The size of one value's hash."""
_KEPT_BITS = 48
"""A part keeps this much of each sum of hashes, so that a record stays short."""


class _FloatSums(NamedTuple):
    weighted: float
    squares: float
    unsummable: list[tuple[int, str]]
    """The index and the text of each float that is huge, infinite or NaN. It counts as zero in the sums."""


@dataclass
class Column:
    """The running sums of the values at like places, such as `result[*].id`.

    Each value is added with the `checksum` of its exact place, which is how the sums come to depend on order.
    """

    optional: bool
    owner: str = ""
    """The object of the project's in which these values lie, if there is one."""
    size: int = 0
    ordered: int = 0
    unordered: int = 0
    total: float = 0
    squared_slack: float = 0

    def add_exact(self, checksum: int, content: bytes, size: int, in_any_order: bytes | None = None) -> None:
        """Adds a value that must match exactly. `in_any_order` stands in for it in the sum that ignores order."""
        self.size += size
        self.ordered += _hash(content, salt=checksum)
        self.unordered += _hash(content if in_any_order is None else in_any_order, salt=0)

    def add_floats(self, checksum: int, values: Any, width: int) -> None:
        """Adds a list or a NumPy array of floats, each of which was stored in `width` bytes."""
        sums = _sum_list(values, checksum) if isinstance(values, list) else _sum_array(values, checksum)
        self.size += len(values)
        self.total += sums.weighted
        # The errors are independent of each other, so it is their squares that add up.
        rounding = _ROUNDING_BY_WIDTH.get(width, _ROUNDING_BY_WIDTH[8])
        squared_error = rounding**2 * sums.squares + _NEAR_ZERO**2 * len(values)
        self.squared_slack += _LARGEST_WEIGHT**2 * squared_error
        if sums.unsummable:
            self.add_exact(checksum, repr(sums.unsummable).encode(), size=0, in_any_order=b"")

    def part(self, text: str = "") -> Part:
        """Returns the sums as a part of an outline. `text` is what a message may show of it."""
        return Part(
            size=self.size,
            ordered=_shorten(self.ordered),
            unordered=_shorten(self.unordered),
            total=self.total,
            slack=math.sqrt(self.squared_slack),
            text=text,
            optional=self.optional,
            own=bool(self.owner),
        )


def _hash(content: bytes, *, salt: int) -> int:
    digest = hashlib.blake2b(content, digest_size=_HASH_BYTES, salt=salt.to_bytes(4)).digest()
    return int.from_bytes(digest)


def _shorten(sum_of_hashes: int) -> str:
    """Returns the text that a part holds for a sum. It is empty where nothing was added."""
    if not sum_of_hashes:
        return ""
    return f"{sum_of_hashes % 2**_KEPT_BITS:x}"


def _sum_list(values: list[float], checksum: int) -> _FloatSums:
    summable = []
    unsummable = []
    for index, value in enumerate(values):
        if abs(value) < _HUGE:
            summable.append(value)
        else:
            summable.append(0.0)
            unsummable.append((index, f"{value:.9g}"))
    weighted = math.fsum(_weight(index, checksum) * value for index, value in enumerate(summable))
    squares = math.fsum(value * value for value in summable)
    return _FloatSums(weighted, squares, unsummable)


def _sum_array(values: Any, checksum: int) -> _FloatSums:
    numpy = sys.modules["numpy"]
    is_summable = abs(values) < _HUGE
    unsummable = [(int(index), f"{values[index]:.9g}") for index in numpy.flatnonzero(~is_summable)]
    summable = numpy.where(is_summable, values, 0)
    weights = _weight(numpy.arange(summable.size, dtype="uint64"), checksum)
    weighted = float((weights * summable).sum())
    squares = float((summable * summable).sum())
    return _FloatSums(weighted, squares, unsummable)


def _weight(index: Any, checksum: int) -> Any:
    """Returns a pseudo-random weight from 1 to 2, of either sign.

    It has no branch, so that an array of indexes gets the same weights as each of them alone. A list of floats then
    equals an array of them.
    """
    scattered = ((index + 1) * (index + 1) * _WEIGHT_MULTIPLIER + checksum) % 2**32
    from_0_to_2 = 2 * (scattered / 2**32)
    is_below_1 = from_0_to_2 < 1
    return from_0_to_2 - 2 * is_below_1
