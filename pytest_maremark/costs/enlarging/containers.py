"""Making a larger collection of the same type from a test's small one, with items that look like the test's.

It runs in the sandboxed forks, and must make the same collection on both trees, so all its shuffling is seeded.

A *filling* says what the added items are like, and the *count* says how many copies or levels there are.
"""

import array
import collections
import contextlib
import copy
import datetime
import decimal
import itertools
import pathlib
import random
import uuid
from collections.abc import Container, Iterable
from typing import Any, Literal

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.fields import fields_of

from .slots import COLLECTIONS, Step, with_value_at
from .tables import is_a_table, larger_table

Filling = Literal["distinct", "distinct in their first field", "equal", "reversed", "shuffled", "nested", "larger"]
"""These are the ways to enlarge a collection. The last is for a range, or a number that may be a size."""


def larger_collection(original: Any, filling: Filling, count: int) -> Any:
    """Returns a collection with so many copies of the original's items, or with the original nested so deep."""
    if filling == "larger":
        return range(count) if isinstance(original, range) else count
    if is_a_table(original):
        return larger_table(original, count, is_distinct=filling != "equal", order=filling)
    if filling == "nested":
        return _nested(original, count)

    if isinstance(original, dict):
        items = _copies_of_entries(original, filling, count)
    else:
        items = _copies_of_items(list(original) or ["x"], filling, count)
    if filling == "reversed":
        items.reverse()
    elif filling == "shuffled":
        random.Random(0).shuffle(items)
    return _of_the_same_type(original, items)


def _copies_of_items(items: list[Any], filling: Filling, count: int) -> list[Any]:
    if filling == "equal":
        return items * count
    only_first = filling == "distinct in their first field"
    return [variant(item, number, only_first=only_first) for number, item in itertools.product(range(count), items)]


def _copies_of_entries(mapping: dict[Any, Any], filling: Filling, count: int) -> list[Any]:
    """Returns pairs of a key and a value. The keys must differ whatever the filling, so only the values may not."""
    entries = list(mapping.items()) or [("x", "x")]
    keys = mapping.keys()
    keeps_the_values = filling in ("equal", "distinct in their first field")
    copies = []
    for number, entry in itertools.product(range(count), entries):
        if keeps_the_values:
            key, value = entry
            copies.append((variant(key, number), value))
        else:
            copies.append(variant(entry, number, keys))
    return copies


def _of_the_same_type(original: Any, items: list[Any]) -> Any:
    """Returns a collection like the original with these items. For a dict they are pairs of a key and a value."""
    if isinstance(original, array.array):
        return array.array(original.typecode, items)
    if isinstance(original, collections.deque):
        return type(original)(items, original.maxlen)
    if isinstance(original, dict):
        mapping = copy.copy(original)  # A copy keeps what a subclass has beside its items, such as a default.
        mapping.clear()
        mapping.update(dict(items))
        return mapping
    if isinstance(original, tuple):
        return tuple.__new__(type(original), items)
    return type(original)(items)


def _nested(original: Any, depth: int) -> Any:
    """Returns the collection with itself in place of its first container, or of its last item, again and again."""
    entries = list(original.items() if isinstance(original, dict) else enumerate(original))
    containers = [(key, item) for key, item in entries if isinstance(item, COLLECTIONS)]
    key, replaced = containers[0] if containers else entries[-1]
    path = (Step(False, key),)
    is_in_a_list = isinstance(original, dict) and isinstance(replaced, list)  # A tree's node has its children so.
    nested = original
    for _ in range(depth):
        nested = with_value_at(copy.copy(original), path, [nested] if is_in_a_list else nested)
    return nested


def variant(
    value: Any,
    number: int,
    names: Container[str] = (),
    *,
    only_first: bool = False,
    depth: int = thresholds.DEPTH_OF_A_VARIANT,
) -> Any:
    """Returns a like value that differs for each number. For 0 it is the value itself.

    The keys of a record stay, unless they are among these names, as a node's neighbours are among a graph's nodes.
    With `only_first`, only the first item or field of the value differs.
    """
    kind = type(value)
    if not number or not depth or kind is bool:
        return value
    if kind in (int, float, decimal.Decimal):
        return value + thresholds.STRIDE_BETWEEN_COPIES * number
    if kind is str:
        return value + str(number)
    if kind is bytes:
        return value + b"%d" % number
    if issubclass(kind, datetime.date):
        return value + datetime.timedelta(days=number)
    if kind is uuid.UUID:
        return uuid.UUID(int=value.int ^ number)
    if issubclass(kind, pathlib.PurePath):
        return value.with_stem(f"{value.stem}{number}") if value.name else value

    def varied(items: Iterable[Any]) -> list[Any]:
        variants = []
        item_number = number
        for item in items:
            variants.append(variant(item, item_number, names, depth=depth - 1))
            if only_first:
                item_number = 0
        return variants

    if issubclass(kind, dict):
        is_a_record = all(type(key) is str and key not in names for key in value)
        keys = value if is_a_record else varied(value)
        return _of_the_same_type(value, list(zip(keys, varied(value.values()), strict=True)))
    if is_a_table(value):
        return value
    if issubclass(kind, COLLECTIONS):
        return _of_the_same_type(value, varied(value))
    fields = fields_of(value)
    if not fields:
        return object() if kind is object else value
    duplicate = copy.copy(value)
    if duplicate is not value:  # An object that is its own copy is shared, and must not change.
        for name, field in zip(fields, varied(fields.values()), strict=True):
            with contextlib.suppress(AttributeError):
                object.__setattr__(duplicate, name, field)
    return duplicate
