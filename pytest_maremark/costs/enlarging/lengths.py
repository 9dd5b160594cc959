"""Enlarging all the parts of a call's arguments that have one length, so that they still agree.

The arrays inside a grid, a model or a dataset must fit each other, and no list of such types could be complete. What
they share is a length. So every axis and table of that length is enlarged at once, however deep it lies.

An object may also keep that length as a number, or have a plain list of it. Either may be chance, as when a grid of two
rows also has two axes. So a recipe is tried both with and without those *likely parts*.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.fields import fields_of

from .containers import larger_collection
from .tables import larger_along, lengths_of


def shared_lengths(arguments: dict[str, Any]) -> list[int]:
    """Returns the lengths that the arguments' arrays and tables have, with the commonest first."""
    counts: Counter[int] = Counter()

    def count(value: Any) -> Any:
        counts.update(lengths_of(value))
        return value

    _Replacing(count).inside(dict(arguments), depth=0)
    return [length for length, _ in counts.most_common() if length > 0]


def enlarge_together(arguments: dict[str, Any], length: int, copies: int, *, with_likely_parts: bool) -> None:
    """Changes the arguments in place, so that each part of this length has so many copies of its items."""

    def larger(value: Any) -> Any:
        if length in lengths_of(value):
            return larger_along(value, length, copies)
        if not with_likely_parts:
            return value
        if type(value) is int and value == length:
            return length * copies
        is_a_plain_list = type(value) is list and all(type(item) in (int, float, str) for item in value)
        if is_a_plain_list and len(value) == length:
            return larger_collection(value, "distinct", copies)
        return value

    _Replacing(larger).inside(arguments, depth=0)


class _Replacing:
    """Walks through containers and attributes, and puts in place of each value what a function returns for it."""

    def __init__(self, replacement_for: Callable[[Any], Any]) -> None:
        self._replacement_for = replacement_for
        self._results: dict[int, tuple[Any, Any]] = {}
        """By its address, each value that was met and its replacement. Parts that were one object stay one."""

    def inside(self, value: Any, depth: int) -> Any:
        if id(value) in self._results:
            _, result = self._results[id(value)]
            return result
        if depth > thresholds.DEPTH_OF_PARTS_THAT_AGREE or len(self._results) > thresholds.MOST_PARTS_THAT_AGREE:
            return value
        result = self._replacement_for(value)
        self._results[id(value)] = (value, result)
        if result is value and not lengths_of(value):
            result = self._with_its_parts_replaced(value, depth + 1)
            self._results[id(value)] = (value, result)
        return result

    def _with_its_parts_replaced(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if issubclass(kind, tuple):
            items = [self.inside(item, depth) for item in value]
            is_unchanged = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_unchanged else tuple.__new__(kind, items)
        if kind is list:
            value[:] = [self.inside(item, depth) for item in value]
        elif issubclass(kind, dict):
            for key, item in list(dict.items(value)):
                replacement = self.inside(item, depth)
                if replacement is not item:
                    value[key] = replacement
        for name, field in fields_of(value).items():
            replacement = self.inside(field, depth)
            if replacement is not field:
                object.__setattr__(value, name, replacement)
        return value
