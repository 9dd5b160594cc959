"""Structural equality, which says where two results first differ.

Two values that are equal by `==` are equal here. Others are taken apart, to find the place to name, and because `==`
fails on some equal data: on NaN, on arrays inside containers, and on objects that compare by identity.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping, Sequence, Set
from typing import Any

from pytest_maremark.record.text import show

from .plain_data import is_array, is_sparse

_SHOWN_VALUE = 200
"""A message shows up to this many characters of each value, so that it stays readable."""
_SHOWN_KEY = 60
"""A path shows up to this many characters of a key."""
_SHORT_TEXT = 60
"""Texts of up to this many characters are shown whole."""
_EXCERPT = 40
"""Of longer texts, this many characters are shown, from the first that differs."""


def difference(expected: Any, actual: Any, path: str = "result") -> str | None:
    """Describes the first difference between two values, or returns None if they are equal.

    NaN equals NaN, and an array equals a list with the same items. `path` is the message's name for the values.
    """
    if expected is actual:
        return None
    if is_sparse(expected) or is_sparse(actual):
        return _in_sparse_matrices(expected, actual, path)
    has_an_approximation = _compares_itself_with_arrays(expected) or _compares_itself_with_arrays(actual)
    if not has_an_approximation and (is_array(expected) or is_array(actual)):
        return _in_arrays(expected, actual, path)
    if _are_plainly_equal(expected, actual):
        return None

    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return _in_mappings(expected, actual, path)
    if isinstance(expected, Set) and isinstance(actual, Set):
        return f"{path} lacks {show(set(expected - actual))}, and has the extra {show(set(actual - expected))}"

    have_related_types = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if not have_related_types:
        return _unequal(expected, actual, path)
    if isinstance(expected, str | bytes):
        return _in_texts(expected, actual, path)
    if isinstance(expected, Sequence):
        return _in_sequences(expected, actual, path)
    return _in_objects(expected, actual, path)


def _unequal(expected: Any, actual: Any, path: str) -> str:
    return f"{path}: expected {show(expected, _SHOWN_VALUE)}, got {show(actual, _SHOWN_VALUE)}"


def _compares_itself_with_arrays(value: Any) -> bool:
    """Whether the value tells NumPy to leave operators to it, as `pytest.approx` does."""
    return getattr(value, "__array_ufunc__", True) is None


def _are_plainly_equal(expected: Any, actual: Any) -> bool:
    """Whether the values' own comparison says that they are equal. If it raises, they have to be taken apart."""
    try:
        if callable(getattr(expected, "equals", None)):  # A data frame has this, since its `==` works item by item.
            return bool(expected.equals(actual))
        return bool(expected == actual) or (_is_nan(expected) and _is_nan(actual))
    except (ValueError, TypeError, ArithmeticError):  # An array inside a container causes this, for one.
        return False


def _is_nan(value: Any) -> bool:
    return hasattr(value, "real") and bool(value != value)


def _in_mappings(expected: Mapping[Any, Any], actual: Mapping[Any, Any], path: str) -> str | None:
    for key in expected:
        if key not in actual:
            return f"{path} lacks the key {show(key)}"
    for key in actual:
        if key not in expected:
            return f"{path} has the extra key {show(key)}"

    order_matters = isinstance(expected, OrderedDict) and isinstance(actual, OrderedDict)
    if order_matters and list(expected) != list(actual):
        return f"{path}: expected the order {show(list(expected))}, got {show(list(actual))}"

    for key in expected:
        message = difference(expected[key], actual[key], f"{path}[{show(key, _SHOWN_KEY)}]")
        if message:
            return message
    return None


def _in_texts(expected: Sequence[Any], actual: Sequence[Any], path: str) -> str:
    """Describes two strings, or two `bytes`, that are known to be unequal."""
    if max(len(expected), len(actual)) <= _SHORT_TEXT:
        return _unequal(expected, actual, path)
    for index, (expected_character, actual_character) in enumerate(zip(expected, actual, strict=False)):
        if expected_character != actual_character:
            excerpt = slice(index, index + _EXCERPT)
            return _unequal(expected[excerpt], actual[excerpt], f"{path}[{index}:]")
    return _in_lengths(expected, actual, path) or _unequal(expected, actual, path)


def _in_sequences(expected: Sequence[Any], actual: Sequence[Any], path: str) -> str | None:
    for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=False)):
        message = difference(expected_item, actual_item, f"{path}[{index}]")
        if message:
            return message
    return _in_lengths(expected, actual, path)


def _in_lengths(expected: Sequence[Any], actual: Sequence[Any], path: str) -> str | None:
    if len(expected) != len(actual):
        return f"{path}: expected {len(expected)} items, got {len(actual)}"
    return None


def _in_objects(expected: Any, actual: Any, path: str) -> str | None:
    """Compares two objects field by field, if they have the same fields. Otherwise they are unequal as a whole."""
    expected_fields = _comparable_fields(expected)
    if not expected_fields:
        return _unequal(expected, actual, path)
    actual_fields = _comparable_fields(actual)
    if expected_fields.keys() != actual_fields.keys():
        return _unequal(expected, actual, path)

    for name in expected_fields:
        message = difference(expected_fields[name], actual_fields[name], f"{path}.{name}")
        if message:
            return message
    return None


def _comparable_fields(value: Any) -> dict[str, Any]:
    """Returns the fields of a dataclass, or the attributes of an object whose class does not define equality."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    compares_by_identity = type(value).__eq__ is object.__eq__  # type: ignore[comparison-overlap]
    if compares_by_identity and not callable(value):
        return dict(getattr(value, "__dict__", {}))
    return {}


def _in_arrays(expected: Any, actual: Any, path: str) -> str | None:
    """Compares an array with another, or with anything that NumPy can make one of."""
    import numpy as np

    try:
        expected_array = np.asarray(_with_none_where_masked(expected))
        actual_array = np.asarray(_with_none_where_masked(actual))
        if expected_array.shape != actual_array.shape:
            return f"{path}: expected shape {expected_array.shape}, got {actual_array.shape}"
        if expected_array.dtype.hasobject or actual_array.dtype.hasobject:
            return difference(expected_array.tolist(), actual_array.tolist(), path)
        is_unequal = expected_array != actual_array
        both_are_nan = (expected_array != expected_array) & (actual_array != actual_array)
        differs = is_unequal & ~both_are_nan
    except (ValueError, TypeError):
        return _unequal(expected, actual, path)
    if not differs.any():
        return None

    first_index = [int(coordinate) for coordinate in np.unravel_index(differs.argmax(), differs.shape)]
    expected_item = expected_array[tuple(first_index)].item()
    actual_item = actual_array[tuple(first_index)].item()
    # An array without dimensions has no index to show.
    item_path = f"{path}{first_index}" if first_index else path
    return f"{_unequal(expected_item, actual_item, item_path)} ({differs.sum()} of {differs.size} items differ)"


def _with_none_where_masked(value: Any) -> Any:
    """Turns a masked array into lists, so that the data under its mask is not compared."""
    if is_array(value) and hasattr(value, "mask"):
        return value.tolist()
    return value


def _in_sparse_matrices(expected: Any, actual: Any, path: str) -> str | None:
    """Compares by entries, whatever the formats. A matrix is made dense only if the other value is dense already."""
    if not is_sparse(actual):
        return difference(expected.toarray(), actual, path)
    if not is_sparse(expected):
        return difference(expected, actual.toarray(), path)
    if expected.shape != actual.shape:
        return f"{path}: expected shape {expected.shape}, got {actual.shape}"

    expected_matrix = expected.tocsr()
    actual_matrix = actual.tocsr()
    # This has one array for each axis. The entries that it names may still be equal, since NaN is unequal to itself.
    coordinates_by_axis = (expected_matrix != actual_matrix).nonzero()
    for index in zip(*coordinates_by_axis, strict=True):
        shown_index = [int(coordinate) for coordinate in index]
        message = difference(expected_matrix[index], actual_matrix[index], f"{path}{shown_index}")
        if message:
            return message
    return None
