"""Structural equality, which says where two results first differ."""

import dataclasses
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from pytest_maremark.record.text import show

from .plain_data import is_array, is_sparse


def difference(expected: Any, actual: Any, path: str = "result") -> str | None:
    """None if they are equal. NaN equals NaN, and an array equals a list with the same items."""
    if expected is actual:
        return None
    if is_sparse(expected) or is_sparse(actual):
        return _sparse(expected, actual, path)
    approximate = any(getattr(one, "__array_ufunc__", True) is None for one in (expected, actual))
    if not approximate and (is_array(expected) or is_array(actual)):
        return _arrays(expected, actual, path)
    if _plainly_equal(expected, actual):
        return None
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return _mappings(expected, actual, path)
    if isinstance(expected, Set) and isinstance(actual, Set):
        return f"{path} lacks {show(set(expected - actual))}, and has the extra {show(set(actual - expected))}"
    if isinstance(actual, type(expected)) or isinstance(expected, type(actual)):
        if isinstance(expected, Sequence):
            if found := _sequences(expected, actual, path):
                return found
            if not isinstance(expected, str | bytes):
                return None
        elif (fields := _fields(expected)) and (others := _fields(actual)) and fields.keys() == others.keys():
            return _first(difference(fields[name], others[name], f"{path}.{name}") for name in fields)
    return _unequal(expected, actual, path)


def _unequal(expected: Any, actual: Any, path: str) -> str:
    return f"{path}: expected {show(expected, 200)}, got {show(actual, 200)}"


def _first(differences: Iterable[str | None]) -> str | None:
    return next(filter(None, differences), None)


def _plainly_equal(expected: Any, actual: Any) -> bool:
    try:
        if callable(getattr(expected, "equals", None)):  # data frames, whose == is by element
            return bool(expected.equals(actual))
        return bool(expected == actual) or (_is_nan(expected) and _is_nan(actual))
    except (ValueError, TypeError, ArithmeticError):  # for one, an array inside a container
        return False


def _is_nan(value: Any) -> bool:
    return hasattr(value, "real") and bool(value != value)


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    compares_by_identity = type(value).__eq__ is object.__eq__  # type: ignore[comparison-overlap]
    return dict(getattr(value, "__dict__", {})) if compares_by_identity and not callable(value) else {}


def _mappings(expected: Mapping[Any, Any], actual: Mapping[Any, Any], path: str) -> str | None:
    for key in expected:
        if key not in actual:
            return f"{path} lacks the key {show(key)}"
    for key in actual:
        if key not in expected:
            return f"{path} has the extra key {show(key)}"
    if isinstance(expected, OrderedDict) and isinstance(actual, OrderedDict) and list(expected) != list(actual):
        return f"{path}: expected the order {show(list(expected))}, got {show(list(actual))}"
    return _first(difference(expected[key], actual[key], f"{path}[{show(key, 60)}]") for key in expected)


def _sequences(expected: Sequence[Any], actual: Sequence[Any], path: str) -> str | None:
    text = isinstance(expected, str | bytes)
    if text and max(len(expected), len(actual)) <= 60:
        return None
    for index, (left, right) in enumerate(zip(expected, actual, strict=False)):
        if text and left != right:
            return _unequal(expected[index : index + 40], actual[index : index + 40], f"{path}[{index}:]")
        if not text and (found := difference(left, right, f"{path}[{index}]")):
            return found
    if len(expected) != len(actual):
        return f"{path}: expected {len(expected)} items, got {len(actual)}"
    return None


def _arrays(expected: Any, actual: Any, path: str) -> str | None:
    import numpy as np

    try:
        left, right = (
            np.asarray(one.tolist() if is_array(one) and hasattr(one, "mask") else one) for one in (expected, actual)
        )
        if left.shape != right.shape:
            return f"{path}: expected shape {left.shape}, got {right.shape}"
        if left.dtype.hasobject or right.dtype.hasobject:
            return difference(left.tolist(), right.tolist(), path)
        unequal = (left != right) & ~((left != left) & (right != right))
    except (ValueError, TypeError):
        return _unequal(expected, actual, path)
    if not unequal.any():
        return None
    index = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
    first = _unequal(left[index].item(), right[index].item(), f"{path}{list(index) or ''}")
    return f"{first} ({unequal.sum()} of {unequal.size} items differ)"


def _sparse(expected: Any, actual: Any, path: str) -> str | None:
    """By their entries, whatever their formats, and without making either dense."""
    if not (is_sparse(expected) and is_sparse(actual)):
        left, right = (one.toarray() if is_sparse(one) else one for one in (expected, actual))
        return difference(left, right, path)
    if expected.shape != actual.shape:
        return f"{path}: expected shape {expected.shape}, got {actual.shape}"
    left, right = expected.tocsr(), actual.tocsr()
    for place in zip(*(left != right).nonzero(), strict=True):
        if found := difference(left[place], right[place], f"{path}{list(map(int, place))}"):
            return found
    return None
