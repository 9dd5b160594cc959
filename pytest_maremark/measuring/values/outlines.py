"""A value as a small outline that another process, with other code, can compare its own against.

An outline holds data and not its form: floats within rounding, sets and dicts without order, and objects by their
public attributes. It is in parts, so that one which never repeats, such as a clock's reading, can be left out alone.

The `Outliner` walks a value depth first, and makes three kinds of part:

- The first few *single values* each get a part under their exact path, such as `result[0].id`, with a text. These let a
  message say what a value was, and what it is.
- Every value goes into a *column* with those at like places, such as `result[*]`. A small container counts as a
  *record*, whose fields are told apart. The attributes of objects have a column for each class and name.
- An object of the project's is the thing under test, and may keep its data as it likes. An *amount* tells only how much
  it holds, so that an input which has shrunk still shows.
"""

import array
import math
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_maremark.record.events import AMOUNT_PREFIX, Outline, Part
from pytest_maremark.record.text import clip

from .attributes import private_sizes
from .columns import Column
from .data_forms import Attributes, Float, Items, Keyed, Text
from .public_data import Reader

MAX_VALUES = 500_000
"""An outline reads this many containers and items. A flat run of numbers or strings counts as one, however long."""
_MOST_REVISITS = 50_000
"""A shared object is read wherever it occurs, since sharing is no part of the data. This bound ends a dense graph."""
_MOST_COLUMNS = 400
"""Past this many columns, further values share one, so that an outline stays small."""
_SHOWN_VALUES = 48
"""This many single values get a part of their own."""

_RECORD_ITEMS = 8
"""A sequence of up to this many items is a record. A longer one is a column of like items."""
_RECORD_KEYS = 32
"""A mapping with up to this many keys is a record."""
_RECORD_DEPTH = 3
"""A container that lies this deep in others is never a record, since the columns multiply with each level."""

_STRETCHES = 16
"""A long flat run is cut into up to this many columns, so that a message can say roughly where it differs."""
_SHORTEST_STRETCH = 64
"""Such a stretch has at least this many items."""
_DEEPEST_STRETCHES = 1
"""A run that lies deeper than this in other containers is not cut up."""

_LONGEST_STEP = 60
"""One step of a path, such as a key, is cut to this many characters."""
_LONGEST_COLUMN_NAME = 200
"""Once a column's name has this many characters, deeper values stay in that column."""
_LONGEST_TEXT = 80
"""The text of a single value is cut to this many characters."""

_AMOUNT_PER_DOUBLING = 8
"""An integer in an object under test may say how much work there is. It adds this to the amount for each doubling."""
_PRIVATE_LOSS = 0.5
"""A private container may shrink by this share, or by a record's worth, since its object may keep data in any way."""

_ANY_ITEM = "[*]"


class _Place(NamedTuple):
    """Where a value lies within the value that is outlined."""

    path: str
    """Its exact path. This is empty once no more single values are shown."""
    column: str
    """The name of its column. If this is empty, it goes into none."""
    checksum: int
    """A checksum of its exact path, which goes on where `path` is empty."""
    depth: int = 0
    """The number of containers around it, up to the nearest object."""
    optional: bool = False
    """Whether the patch may lack it, as it may a private attribute."""
    owner: str = ""
    """The innermost object under test around it, by its class and attribute."""


_Children = Iterator[tuple[_Place, object]]
"""The values inside a container. Their places are made lazily, since a path depends on what has been shown by then."""


class _Level(NamedTuple):
    """A container that the walk is inside of."""

    container_id: int
    children: _Children


class Outliner:
    """Builds one outline of any number of values. It reads each value at once, so that it may change afterwards."""

    def __init__(self, reader: Reader, limit: int = MAX_VALUES) -> None:
        self._reader = reader
        self.room = limit
        """The number of values that may still be read."""
        self._single_values: Outline = {}
        self._columns: dict[str, Column] = {}
        self._amounts_of_integers: Counter[str] = Counter()
        self._private_amounts: Counter[str] = Counter()

    def add(self, name: str, value: object, column: str = "") -> "Outliner":
        """Adds a value under this name. `column` begins the names of its columns, in place of `name`."""
        root = _Place(name, column or name, zlib.crc32(name.encode()))
        # The walk has a stack of its own, since a value may be nested deeper than Python can recurse.
        stack = [_Level(0, iter([(root, value)]))]
        ancestors: set[int] = set()
        seen: dict[int, object] = {}  # This keeps each container alive, so that no other object gets its id.
        revisits = 0
        with warnings.catch_warnings(action="ignore"):
            while stack and self.room > 0:
                child = next(stack[-1].children, None)
                if child is None:
                    ancestors.discard(stack.pop().container_id)
                    continue
                place, value = child
                self.room -= 1

                was_seen = id(value) in seen
                if was_seen:
                    revisits += 1
                if id(value) in ancestors or (was_seen and revisits > _MOST_REVISITS):
                    self._add_text(place, Text("the same again"))
                    continue

                children = self._add_value(place, value)
                if children is not None:
                    seen[id(value)] = value
                    ancestors.add(id(value))
                    stack.append(_Level(id(value), children))
        return self

    @property
    def outline(self) -> Outline:
        """The outline so far. Single values come first, since a difference in one of them can be shown."""
        parts = dict(self._single_values)
        for name, column in self._columns.items():
            # A field of a record is a single value and a column under one name. The column takes over its text.
            text = parts[name].text if name in parts else ""
            parts[name] = column.part(text)

        amounts = self._amounts_of_integers.copy()
        for column in self._columns.values():
            amounts[column.owner] += column.size
        for owner, size in amounts.items():
            if owner:
                parts[AMOUNT_PREFIX + owner] = Part(size)
        for name, size in self._private_amounts.items():
            parts[AMOUNT_PREFIX + name] = Part(size, slack=max(_PRIVATE_LOSS * size, _RECORD_ITEMS))
        return parts

    def _add_value(self, place: _Place, value: object) -> _Children | None:
        """Adds what can be said of the value itself, and returns the values inside it that are still to be read."""
        data = self._reader.read(value)
        is_under_test = not isinstance(data, Text | Float) and self._reader.is_under_test(type(value))
        if is_under_test:
            place = place._replace(owner=type(value).__name__)
            for name, size in private_sizes(value):
                self._private_amounts[f"{place.owner}.{name}"] += size
        elif type(value) is int and place.owner and _ANY_ITEM not in place.column:
            self._amounts_of_integers[place.owner] += round(_AMOUNT_PER_DOUBLING * math.log2(1 + abs(value)))

        if isinstance(data, Text):
            self._add_text(place, data)
            return None
        if isinstance(data, Float):
            self._add_float(place, data)
            return None
        if isinstance(data, Items):
            return self._add_items(place, data)
        if isinstance(data, Keyed):
            return self._add_mapping(place, data)
        self._add_text(place, Text(data.label))
        return self._children_of_object(place, data, is_under_test=is_under_test)

    def _add_text(self, place: _Place, data: Text) -> None:
        content = data.text.encode(errors="replace") if data.content is None else data.content
        if self._is_to_be_shown(place):
            single_value = Column(optional=True, owner=place.owner)
            single_value.add_exact(place.checksum, content, data.size)
            self._single_values[place.path] = single_value.part(clip(data.text, _LONGEST_TEXT))
        if place.column:
            self._column_at(place).add_exact(place.checksum, content, data.size)

    def _add_float(self, place: _Place, data: Float) -> None:
        if self._is_to_be_shown(place):
            single_value = Column(optional=True, owner=place.owner)
            single_value.add_floats(place.checksum, [data.value], data.width)
            self._single_values[place.path] = single_value.part(clip(repr(data.value), _LONGEST_TEXT))
        if place.column:
            self._column_at(place).add_floats(place.checksum, [data.value], data.width)

    def _is_to_be_shown(self, place: _Place) -> bool:
        has_room = len(self._single_values) < _SHOWN_VALUES
        return has_room and bool(place.path) and place.path not in self._single_values

    def _add_items(self, place: _Place, data: Items) -> _Children | None:
        count = len(data.values)
        self._add_text(place, Text(f"{data.kind}{count} items"))
        if count > _RECORD_ITEMS:
            kind, width = self._reader.kind_of_all(data.values)
            if kind is not None:
                self._add_flat_run(place, data.values, kind, width)
                return None
        is_record = count <= _RECORD_ITEMS and place.depth < _RECORD_DEPTH
        return self._children_by_key(place, enumerate(data.values), is_record=is_record)

    def _add_mapping(self, place: _Place, data: Keyed) -> _Children:
        count = len(data.values)
        self._add_text(place, Text(f"{data.kind}{count} keys"))
        self._add_text(self._step(place, ".keys()", ".keys()"), Text(", ".join(data.values)))
        if data.order is not None:
            place_of_order = self._step(place, " in order", " in order")._replace(optional=True)
            self._add_text(place_of_order, Text(data.order))
        is_record = count <= _RECORD_KEYS and place.depth < _RECORD_DEPTH
        return self._children_by_key(place, iter(data.values.items()), is_record=is_record)

    def _children_by_key(self, place: _Place, items: Iterator[tuple[object, object]], *, is_record: bool) -> _Children:
        """Yields the items of a sequence or a mapping. Those of a record get a column each, and others share one."""
        for key, value in items:
            step = f"[{key}]"
            yield self._step(place, step, step if is_record else _ANY_ITEM), value

    def _children_of_object(self, place: _Place, data: Attributes, *, is_under_test: bool) -> _Children:
        """Yields an object's attributes. All objects of one class share their columns, wherever they lie."""
        for name, value in data.values.items():
            exact = self._step(place, f".{name}", "")
            column = f"{data.kind}.{name}"
            place_of_attribute = _Place(
                exact.path,
                column,
                exact.checksum,
                depth=0,
                optional=place.optional or name.startswith("_"),
                owner=column if is_under_test else place.owner,
            )
            yield place_of_attribute, value

    def _add_flat_run(self, place: _Place, values: Any, kind: type, width: int) -> None:
        """Adds a run of integers, of floats or of strings at the speed of C, without walking its items."""
        # The first items are shown, but take only half of the room for that. They enter a column with their stretch.
        shown_count = min(len(values), (_SHOWN_VALUES - len(self._single_values)) // 2)
        for index in range(shown_count):
            place_of_item = self._step(place, f"[{index}]", "")._replace(column="")
            self._add_value(place_of_item, values[index])

        stretch_length = _stretch_length(place, len(values))
        for start in range(0, len(values), stretch_length):
            stretch = values[start : start + stretch_length]
            step = f"[{start}:{start + len(stretch)}]" if stretch_length < len(values) else _ANY_ITEM
            column = self._column_at(self._step(place, step, step))
            if kind is float:
                column.add_floats(place.checksum, _as_floats(stretch), width)
            elif kind is int:
                column.add_exact(place.checksum, _as_bytes(stretch), len(stretch), in_any_order=b"")
            else:
                text = self._reader.steady("\0".join(stretch))
                column.add_exact(place.checksum, text.encode(errors="replace"), len(text), in_any_order=b"")

        if kind is str:
            # A list that was made from a set of strings never repeats its order, so it is compared when sorted too.
            text = self._reader.steady("\0".join(sorted(values)))
            column = self._column_at(self._step(place, "", " sorted"))
            column.add_exact(0, text.encode(errors="replace"), len(text))

    def _step(self, place: _Place, step: str, column_step: str) -> _Place:
        """Returns the place one level further in, by adding `step` to the path and `column_step` to the column."""
        path = ""
        if len(self._single_values) < _SHOWN_VALUES:
            path = place.path + clip(step, _LONGEST_STEP)
        column = place.column
        if len(column) < _LONGEST_COLUMN_NAME:
            column += clip(column_step, _LONGEST_STEP)
        checksum = zlib.crc32(step.encode(errors="replace"), place.checksum)
        return _Place(path, column, checksum, place.depth + 1, place.optional, place.owner)

    def _column_at(self, place: _Place) -> Column:
        """Returns the column for this place, or a shared one for the rest if there are too many."""
        name = place.column
        owner = place.owner
        if name not in self._columns and len(self._columns) >= _MOST_COLUMNS:
            if owner:
                name = "the rest of the project's objects"
                owner = name
            else:
                name = "the rest"
        if name not in self._columns:
            self._columns[name] = Column(place.optional, owner)
        return self._columns[name]


def _stretch_length(place: _Place, run_length: int) -> int:
    """Returns how many items of a flat run share a column. Only a run near the top, and not one of many, is cut up."""
    if _ANY_ITEM in place.column or place.depth > _DEEPEST_STRETCHES:
        return run_length
    return max(_SHORTEST_STRETCH, math.ceil(run_length / _STRETCHES))


def _as_floats(values: Any) -> Any:
    """Returns a sequence as a list of Python's floats, and an array as one of doubles."""
    if isinstance(values, Sequence):
        return list(map(float, values))
    return values.astype(float)


def _as_bytes(integers: Any) -> bytes:
    """Returns bytes that are the same for a sequence of integers and for an array of them."""
    if not isinstance(integers, Sequence):
        return bytes(integers.astype("int64").tobytes())
    try:
        return array.array("q", integers).tobytes()
    except OverflowError:  # Some need more than 64 bits.
        return " ".join(map(hex, integers)).encode()
