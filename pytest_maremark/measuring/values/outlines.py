"""A value as a small outline that another process, with other code, can compare its own against.

An outline holds data and not its form: floats within rounding, sets and dicts without order, objects by their
public attributes. It is in parts, so that one which never repeats, such as a clock's reading, can be left out alone.
"""

import array
import contextlib
import hashlib
import math
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_maremark.record.events import AMOUNT, Outline, Part
from pytest_maremark.record.text import clip

from .public_data import Attributes, Float, Items, Keyed, Reader, Text, private_sizes

MAX_VALUES = 500_000
"""Containers and their items. A flat run of numbers or strings is one, however long."""
# Shared objects are read wherever they occur, since sharing is no part of the data. A dense graph must still end.
_MAX_REVISITS = 50_000
_MAX_PARTS = 400
_SHOWN_VALUES = 48
_STRETCHES = 16
# Up to these sizes a container is a record, whose fields are told apart. A larger one is a column of like items.
_RECORD_ITEMS, _RECORD_KEYS, _RECORD_DEPTH = 8, 32, 3
_ROUNDING = {2: 1e-2, 4: 1e-5, 8: 1e-9}
"""Relative, by the bytes of a float."""
_NEAR_ZERO = 1e-12
_HUGE = 1e150


class _Place(NamedTuple):
    path: str
    """Exact, while values are still being shown."""
    column: str
    code: int
    """A checksum of the exact path."""
    depth: int = 0
    optional: bool = False
    owner: str = ""
    """The innermost object of the project's own around it, by its class and attribute."""


@dataclass
class _Column:
    optional: bool
    owner: str = ""
    size: int = 0
    ordered: int = 0
    unordered: int = 0
    total: float = 0
    squared_slack: float = 0

    def add_exact(self, code: int, content: bytes, size: int, in_any_order: bytes | None = None) -> None:
        self.size += size
        self.ordered += _number(content, code)
        self.unordered += _number(content if in_any_order is None else in_any_order, 0)

    def add_floats(self, code: int, values: Any, rounding: float) -> None:
        """Under pseudo-random weights, rounding errors cancel in the sum, and a real change does not."""
        if isinstance(values, list):
            usual = [one if abs(one) < _HUGE else 0.0 for one in values]
            odd = [(index, f"{one:.9g}") for index, one in enumerate(values) if not abs(one) < _HUGE]
            self.total += math.fsum(_weight(index, code) * one for index, one in enumerate(usual))
            squares = math.fsum(one * one for one in usual)
        else:
            numpy = sys.modules["numpy"]
            is_usual = abs(values) < _HUGE
            odd = [(int(index), f"{values[index]:.9g}") for index in numpy.flatnonzero(~is_usual)]
            values = numpy.where(is_usual, values, 0)
            self.total += float((_weight(numpy.arange(values.size, dtype="uint64"), code) * values).sum())
            squares = float((values * values).sum())
        self.size += len(values)
        self.squared_slack += 4 * (rounding**2 * squares + _NEAR_ZERO**2 * len(values))
        if odd:
            self.add_exact(code, repr(odd).encode(), 0, b"")

    def part(self, text: str = "") -> Part:
        ordered, unordered = (f"{one % 2**48:x}" if one else "" for one in (self.ordered, self.unordered))
        slack = math.sqrt(self.squared_slack)
        return Part(self.size, ordered, unordered, self.total, slack, text, self.optional, bool(self.owner))


def _number(content: bytes, code: int) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8, salt=code.to_bytes(4)).digest())


def _weight(index: Any, code: int) -> Any:
    """From 1 to 2, of either sign. The same for an integer and for an array of them."""
    share = ((index + 1) * (index + 1) * 2654435761 + code) % 2**32 / 2**32
    return 2 * share - 2 * (share < 0.5)


class Outliner:
    """Reads values at once, so that they may change afterwards."""

    def __init__(self, reader: Reader, limit: int = MAX_VALUES) -> None:
        self._reader = reader
        self.room = limit
        self._shown: Outline = {}
        self._columns: dict[str, _Column] = {}
        self._amounts: Counter[str] = Counter()
        self._private_amounts: Counter[str] = Counter()

    def add(self, name: str, value: object, column: str = "") -> "Outliner":
        seen: dict[int, object] = {}
        revisits = 0
        walks: list[tuple[int, Iterator[tuple[_Place, object]]]] = [
            (0, iter([(_Place(name, column or name, zlib.crc32(name.encode())), value)]))
        ]
        ancestors: set[int] = set()
        with warnings.catch_warnings(action="ignore"):
            while walks and self.room > 0:
                if (following := next(walks[-1][1], None)) is None:
                    ancestors.discard(walks.pop()[0])
                    continue
                place, value = following
                self.room -= 1
                revisits += id(value) in seen
                if id(value) in ancestors or (id(value) in seen and revisits > _MAX_REVISITS):
                    self._text(place, Text("the same again"))
                elif (children := self._read(place, value)) is not None:
                    seen[id(value)] = value
                    ancestors.add(id(value))
                    walks.append((id(value), children))
        return self

    @property
    def outline(self) -> Outline:
        """Single values first, since a difference in one of them can be shown."""
        parts = dict(self._shown)
        for name, column in self._columns.items():
            part = column.part(parts[name].text if name in parts else "")
            parts[name] = part
        amounts = self._amounts.copy()
        for column in self._columns.values():
            amounts[column.owner] += column.size
        parts |= {AMOUNT + owner: Part(size) for owner, size in amounts.items() if owner}
        # How an object keeps its data may change freely, so only a loss of most of it counts.
        private = self._private_amounts.items()
        return parts | {AMOUNT + name: Part(size, slack=max(size / 2, _RECORD_ITEMS)) for name, size in private}

    def _read(self, place: _Place, value: object) -> Iterator[tuple[_Place, object]] | None:
        data = self._reader.read(value)
        is_own = not isinstance(data, Text | Float) and self._reader.is_under_test(type(value))
        if is_own:
            place = place._replace(owner=type(value).__name__)
            self._private_amounts.update({f"{place.owner}.{name}": size for name, size in private_sizes(value)})
        elif place.owner and "[*]" not in place.column and type(value) is int:  # it may say how much work there is
            self._amounts[place.owner] += round(8 * math.log2(1 + abs(value)))
        if isinstance(data, Text):
            self._text(place, data)
        elif isinstance(data, Items):
            return self._items(place, data)
        elif isinstance(data, Keyed):
            self._text(place, Text(f"{data.kind}{len(data.values)} keys"))
            self._text(self._step(place, ".keys()", ".keys()"), Text(", ".join(data.values)))
            if data.order is not None:
                self._text(self._step(place, " in order", " in order")._replace(optional=True), Text(data.order))
            is_record = len(data.values) <= _RECORD_KEYS and place.depth < _RECORD_DEPTH
            steps = ((f"[{key}]", one) for key, one in data.values.items())
            return ((self._step(place, step, step if is_record else "[*]"), one) for step, one in steps)
        elif isinstance(data, Attributes):
            self._text(place, Text(data.label))
            return ((self._attribute(place, data.kind, name, is_own), one) for name, one in data.values.items())
        else:
            self._float(place, data.value, _ROUNDING.get(data.width, _ROUNDING[8]))
        return None

    def _attribute(self, place: _Place, kind: str, name: str, is_own: bool) -> _Place:
        inner, column = self._step(place, f".{name}", ""), f"{kind}.{name}"
        optional = place.optional or name.startswith("_")
        return _Place(inner.path, column, inner.code, 0, optional, column if is_own else place.owner)

    def _step(self, place: _Place, step: str, column_step: str) -> _Place:
        path = place.path + clip(step, 60) if len(self._shown) < _SHOWN_VALUES else ""
        column = place.column + clip(column_step, 60) if len(place.column) < 200 else place.column
        code = zlib.crc32(step.encode(errors="replace"), place.code)
        return _Place(path, column, code, place.depth + 1, place.optional, place.owner)

    def _items(self, place: _Place, data: Items) -> Iterator[tuple[_Place, object]] | None:
        values = data.values
        self._text(place, Text(f"{data.kind}{len(values)} items"))
        if len(values) > _RECORD_ITEMS and self._flat(place, values):
            return None
        is_record = len(values) <= _RECORD_ITEMS and place.depth < _RECORD_DEPTH
        steps = ((f"[{index}]", one) for index, one in enumerate(values))
        return ((self._step(place, step, step if is_record else "[*]"), one) for step, one in steps)

    def _flat(self, place: _Place, values: Any) -> bool:
        """A run of like numbers or strings is read at the speed of C."""
        kind, width = self._reader.kind_of_all(values)
        if kind is None:
            return False
        for index in range(min(len(values), (_SHOWN_VALUES - len(self._shown)) // 2)):
            self._read(self._step(place, f"[{index}]", "")._replace(column=""), values[index])
        stretch = len(values) if "[*]" in place.column or place.depth > 1 else max(64, -(-len(values) // _STRETCHES))
        for start in range(0, len(values), stretch):
            some = values[start : start + stretch]
            step = f"[{start}:{start + len(some)}]" if stretch < len(values) else "[*]"
            column = self._column(self._step(place, step, step))
            if kind is float:
                floats = list(map(float, some)) if isinstance(some, Sequence) else some.astype(float)
                column.add_floats(place.code, floats, _ROUNDING.get(width, _ROUNDING[8]))
            elif kind is int:
                column.add_exact(place.code, _as_bytes(some), len(some), b"")
            else:
                texts = self._reader.steady("\0".join(some))
                column.add_exact(place.code, texts.encode(errors="replace"), len(texts), b"")
        if kind is str:  # for a list that was made from a set, whose order never repeats
            texts = self._reader.steady("\0".join(sorted(values)))
            self._column(self._step(place, "", " sorted")).add_exact(0, texts.encode(errors="replace"), len(texts))
        return True

    def _column(self, place: _Place) -> _Column:
        is_full = place.column not in self._columns and len(self._columns) >= _MAX_PARTS
        name = place.column if not is_full else "the rest of the project's objects" if place.owner else "the rest"
        if name not in self._columns:
            self._columns[name] = _Column(place.optional, name if is_full and place.owner else place.owner)
        return self._columns[name]

    def _text(self, place: _Place, data: Text) -> None:
        content = data.text.encode(errors="replace") if data.content is None else data.content
        for column in self._holders(place):
            column.add_exact(place.code, content, data.size)
            self._show(place, column, data.text)

    def _float(self, place: _Place, value: float, rounding: float) -> None:
        for column in self._holders(place):
            column.add_floats(place.code, [value], rounding)
            self._show(place, column, repr(value))

    def _holders(self, place: _Place) -> Iterator[_Column]:
        if place.path and len(self._shown) < _SHOWN_VALUES:
            yield _Column(optional=True, owner=place.owner)
        if place.column:
            yield self._column(place)

    def _show(self, place: _Place, column: _Column, text: str) -> None:
        if place.path and len(self._shown) < _SHOWN_VALUES and place.path not in self._shown:
            self._shown[place.path] = column.part(clip(text, 80))


def _as_bytes(integers: Any) -> bytes:
    if not isinstance(integers, Sequence):
        return bytes(integers.astype("int64").tobytes())
    with contextlib.suppress(OverflowError):
        return array.array("q", integers).tobytes()
    return " ".join(map(hex, integers)).encode()
