"""The smaller values to try in place of a piece of plain data, when an input is shrunk."""

import os
from collections.abc import Iterator
from typing import Any

from pytest_maremark.measuring.values.plain_data import is_array

_MAX_PATH_LENGTH = 4096
"""A text of more characters than this is taken to be no path, and is not looked up. It is Linux's limit."""

_NUMERIC_DTYPE_KINDS = "biufc"
"""These are NumPy's codes for booleans, signed and unsigned integers, floats and complex numbers."""


def reductions_of(value: Any) -> Iterator[Any]:
    """Yields smaller values of the same type, the boldest first. It yields none for what is not plain data."""
    value_type = type(value)
    if is_array(value):
        yield from _smaller_arrays(value)
    elif value_type in (str, bytes):
        # A shortened path names another file, which the implementation might write or delete.
        if not _is_an_existing_path(value):
            yield from shortened(value)
    elif value_type is bytearray:
        yield from shortened(value)
    elif value_type in (list, tuple):
        yield from _smaller_sequences(value)
    elif value_type is dict:
        yield from _smaller_dicts(value)
    elif value_type in (set, frozenset):
        for members in shortened(list(value)):
            yield value_type(members)
    elif value_type in (int, float):
        yield from _smaller_numbers(value)


def _is_an_existing_path(text: str | bytes) -> bool:
    return len(text) <= _MAX_PATH_LENGTH and os.path.lexists(text)


def _stretches(length: int) -> Iterator[slice]:
    """Yields the stretches to remove from a sequence: halves, then quarters, and so on down to single items."""
    size = (length + 1) // 2
    while size:
        for start in range(0, length, size):
            yield slice(start, start + size)
        size //= 2


def shortened(sequence: Any) -> Iterator[Any]:
    """Yields the sequence without one stretch after another."""
    for stretch in _stretches(len(sequence)):
        yield sequence[: stretch.start] + sequence[stretch.stop :]


def _smaller_sequences(sequence: Any) -> Iterator[Any]:
    """Yields a list or a tuple with fewer items, and then with one item reduced."""
    yield from shortened(sequence)
    for index, item in enumerate(sequence):
        for smaller_item in reductions_of(item):
            yield sequence[:index] + type(sequence)([smaller_item]) + sequence[index + 1 :]


def _smaller_dicts(mapping: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    """Yields the dict with fewer items, and then with one value reduced."""
    for items in shortened(list(mapping.items())):
        yield dict(items)
    for key, value in mapping.items():
        for smaller_value in reductions_of(value):
            yield {**mapping, key: smaller_value}


def _smaller_numbers(number: int | float) -> Iterator[int | float]:
    """Yields whole numbers that are nearer to zero. For a negative integer, the last one is its opposite."""
    is_finite = abs(number) < float("inf")  # `math.isfinite` would overflow on a very large integer.
    if number == 0 or not is_finite:
        return
    for whole_number in (0, 1, int(number) // 2, int(number)):
        if abs(whole_number) < abs(number):
            yield type(number)(whole_number)
    if type(number) is int:
        yield number - 1 if number > 0 else -number


def _smaller_arrays(array: Any) -> Iterator[Any]:
    """Yields the array with a stretch of one axis removed, and then with a stretch of its numbers set to zero."""
    import numpy as np

    for axis, length in enumerate(array.shape):
        if length > 1:
            for stretch in _stretches(length):
                yield np.delete(array, stretch, axis)
    if array.dtype.kind in _NUMERIC_DTYPE_KINDS:
        for stretch in _stretches(array.size):
            if array.flat[stretch].any():
                zeroed = array.copy()
                zeroed.flat[stretch] = 0
                yield zeroed
