"""The space of a tuning's candidates. It has one axis for each parameter, and a large one is never listed."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from pytest_maremark.record.text import as_plain, clip, digest

Point = tuple[int, ...]
"""A point has, for each parameter, an index into that parameter's values."""

MAX_SCANNED = 1_000_000
"""A scan or a sample looks at no more than this many points, so that it ends even if `where` allows hardly any."""

MAX_VALUES = 100_000
"""A parameter has at most this many values. They are all listed, so an endless iterable must be refused."""

_DRAWS_PER_POINT = 20
"""A sample ends after this many draws for each point of the space, when it is unlikely to have missed any."""

_MAX_ID_CHARACTERS = 200
"""An id is the name of an implementation, which may be no longer than this."""

_CHARACTERS_BEFORE_DIGEST = 180
"""A longer id is cut to this many characters, which leaves room for a digest that keeps it unique."""


class Space:
    """All combinations of the parameters' values. Those that `where` accepts are *allowed*."""

    def __init__(self, axes: Mapping[str, Iterable[Any]], where: Callable[..., object] | None) -> None:
        if not isinstance(axes, Mapping) or not axes or not all(isinstance(name, str) for name in axes):
            raise TypeError("the space is a dict with a list of values for each parameter's name")
        self.axes = {name: _checked_values(name, values) for name, values in axes.items()}
        self.axis_lengths = [len(values) for values in self.axes.values()]
        self.size = math.prod(self.axis_lengths)
        self._where = where

    def parameters(self, point: Point) -> dict[str, Any]:
        """Returns the point's value of each parameter, by name."""
        parameters = {}
        for name, index in zip(self.axes, point, strict=True):
            parameters[name] = self.axes[name][index]
        return parameters

    def id(self, point: Point) -> str:
        """Names a point by its values alone, so that the name stays when the space grows or is reordered."""
        parameters = self.parameters(point)
        text = ",".join(f"{name}={_text_of_value(parameters[name])}" for name in sorted(parameters))
        if len(text) <= _MAX_ID_CHARACTERS:
            return text
        return clip(text, _CHARACTERS_BEFORE_DIGEST) + digest(text)

    def allows(self, point: Point) -> bool:
        return self._where is None or bool(self._where(**self.parameters(point)))

    def in_order(self) -> Iterator[Point]:
        """Returns the allowed points at the start of the space, lazily. The last parameter varies fastest."""
        index_ranges = [range(length) for length in self.axis_lengths]
        first_points = itertools.islice(itertools.product(*index_ranges), MAX_SCANNED)
        return filter(self.allows, first_points)

    def listed(self, at_most: int) -> list[Point] | None:
        """Returns every allowed point, or None if there are more than `at_most` or the space is too large to scan."""
        if self.size > MAX_SCANNED:
            return None
        points = list(itertools.islice(self.in_order(), at_most + 1))
        return points if len(points) <= at_most else None

    def sampled(self, rng: random.Random) -> Iterator[Point]:
        """Yields allowed points at random. A point may come more than once."""
        draws = min(_DRAWS_PER_POINT * self.size, MAX_SCANNED)
        for _ in range(draws):
            point = tuple(rng.randrange(length) for length in self.axis_lengths)
            if self.allows(point):
                yield point

    def neighbours(self, point: Point) -> Iterator[Point]:
        """Yields the allowed points that lie one step from this one, along one axis."""
        for axis, length in enumerate(self.axis_lengths):
            for index in (point[axis] + 1, point[axis] - 1):
                if not 0 <= index < length:
                    continue
                neighbour = (*point[:axis], index, *point[axis + 1 :])
                if self.allows(neighbour):
                    yield neighbour


def _text_of_value(value: Any) -> str:
    """Returns a value as it stands in an id. A sequence reads like a shape, such as `4x8`."""
    plain = as_plain(value)
    if isinstance(plain, list):
        return "x".join(str(item) for item in plain)
    return str(plain)


def _checked_values(name: str, given: Iterable[Any]) -> list[Any]:
    """Lists the values of one parameter, and raises if they cannot make an axis."""
    if isinstance(given, str | bytes | Set | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"the values of {name!r} must be in order, as in a list; got {type(given).__name__}")
    values = list(itertools.islice(given, MAX_VALUES + 1))
    if not 0 < len(values) <= MAX_VALUES:
        raise ValueError(f"{name!r} must have from 1 to {MAX_VALUES:,} values")
    distinct_texts = {_text_of_value(value) for value in values}
    if len(distinct_texts) < len(values):
        raise ValueError(f"two values of {name!r} read the same, so their candidates would have one id")
    return values
