"""A space of candidates. A point is one index for each parameter, and a large space is never listed."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from pytest_maremark.record.text import as_plain, clip, digest

Point = tuple[int, ...]
MAX_SCANNED = 1_000_000
MAX_VALUES = 100_000


class Space:
    def __init__(self, axes: Mapping[str, Iterable[Any]], where: Callable[..., object] | None) -> None:
        if not isinstance(axes, Mapping) or not axes or not all(isinstance(name, str) for name in axes):
            raise TypeError("the space is a dict with a list of values for each parameter's name")
        self.axes = {name: _values(name, values) for name, values in axes.items()}
        self.size = math.prod(map(len, self.axes.values()))
        self._where = where

    def parameters(self, point: Point) -> dict[str, Any]:
        return {name: values[index] for (name, values), index in zip(self.axes.items(), point, strict=True)}

    def id(self, point: Point) -> str:
        """From the values alone, so that it stays when the space grows or is reordered."""
        text = ",".join(f"{name}={_text(value)}" for name, value in sorted(self.parameters(point).items()))
        return text if len(text) <= 200 else f"{clip(text, 180)}{digest(text)}"

    def allows(self, point: Point) -> bool:
        return self._where is None or bool(self._where(**self.parameters(point)))

    def in_order(self) -> Iterator[Point]:
        every = itertools.product(*(range(len(values)) for values in self.axes.values()))
        return filter(self.allows, itertools.islice(every, MAX_SCANNED))

    def listed(self, at_most: int) -> list[Point] | None:
        """Every valid point, if there are few enough."""
        points = list(itertools.islice(self.in_order(), at_most + 1)) if self.size <= MAX_SCANNED else None
        return points if points is not None and len(points) <= at_most else None

    def sampled(self, rng: random.Random) -> Iterator[Point]:
        for _ in range(min(20 * self.size, MAX_SCANNED)):
            if self.allows(point := tuple(rng.randrange(len(values)) for values in self.axes.values())):
                yield point

    def neighbours(self, point: Point) -> Iterator[Point]:
        for axis, values in enumerate(self.axes.values()):
            for index in (point[axis] + 1, point[axis] - 1):
                if 0 <= index < len(values) and self.allows(moved := (*point[:axis], index, *point[axis + 1 :])):
                    yield moved


def _text(value: Any) -> str:
    plain = as_plain(value)
    return "x".join(map(str, plain)) if isinstance(plain, list) else str(plain)


def _values(name: str, given: Iterable[Any]) -> list[Any]:
    if isinstance(given, str | bytes | Set | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"the values of {name!r} must be in order, as in a list; got {type(given).__name__}")
    values = list(itertools.islice(given, MAX_VALUES + 1))
    if not 0 < len(values) <= MAX_VALUES:
        raise ValueError(f"{name!r} must have from 1 to {MAX_VALUES:,} values")
    if len(set(map(_text, values))) < len(values):
        raise ValueError(f"two values of {name!r} read the same, so their candidates would have one id")
    return values
