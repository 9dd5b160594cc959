"""The places in a call's arguments that can be made larger: texts, collections and numbers, also inside records."""

import array
import collections
import io
import itertools
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from pytest_maremark.costs.inside.fields import fields_of

Step = tuple[bool, Any]
"""Whether it is an attribute, and its name; or else the key or the index."""
Path = tuple[Step, ...]
TEXTS = (str, bytes, bytearray, io.StringIO, io.BytesIO)
COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque, array.array)
_MOST_SLOTS, _MOST_DEPTH, _MOST_FIELDS, _MOST_CHARACTERS = 24, 4, 24, 1500


class Slot(NamedTuple):
    path: Path
    text: str | None
    """None for a collection or a number. Bytes are read as Latin-1."""
    length: int
    is_bytes: bool = False
    as_a_number: str = ""
    """For a whole number or a range, which one number sets: its source, with braces for that number."""
    is_near: bool = True
    """It is an argument, or the changed code has its name. A parser's tables, say, are neither."""


def label_of(path: Path) -> str:
    return str(path[0][1]) + "".join(f".{name}" if is_attribute else f"[{name!r}]" for is_attribute, name in path[1:])


def is_an_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and value.ndim > 0 and len(value) > 0


def slots_in(arguments: dict[str, Any], words: Container[str] = ()) -> list[Slot]:
    """Returns the near ones first, then the shallowest, then arguments before the object whose method is called.

    `words` are those of the changed code, without the underscores around them.
    """
    names = sorted(arguments, key=lambda name: name == "self")
    places: list[tuple[Path, Any]] = [(((False, name),), arguments[name]) for name in names]
    found, seen = [], set()
    for path, value in places:
        if id(value) in seen and len(path) > 1 and type(value) not in TEXTS:
            continue
        seen.add(id(value))
        if slot := _slot_at(path, value):
            found.append(slot._replace(is_near=_is_near(path, words)))
        if len(path) < _MOST_DEPTH and len(places) < 50 * _MOST_SLOTS:
            places += (((*path, step), inner) for step, inner in itertools.islice(_inside(value), _MOST_FIELDS))
    found.sort(key=lambda slot: (not slot.length and len(slot.path) > 1, not slot.is_near, len(slot.path)))
    return found[:_MOST_SLOTS]


def _is_near(path: Path, words: Container[str]) -> bool:
    if attributes := [name for is_attribute, name in path if is_attribute]:
        return attributes[-1].strip("_") in words or (len(path) == 2 and path[0][1] != "self")
    return len(path) < 3 or path[0][1] != "self"


def _slot_at(path: Path, value: Any) -> Slot | None:
    kind = type(value)
    if kind in TEXTS:
        content = value.getvalue() if isinstance(value, io.StringIO | io.BytesIO) else value
        text = content if isinstance(content, str) else content.decode("latin-1")
        return Slot(path, text[:_MOST_CHARACTERS], len(text), not isinstance(content, str))
    if (issubclass(kind, COLLECTIONS) and not hasattr(kind, "_fields")) or is_an_array(value):
        return Slot(path, None, len(value))
    if kind is range:
        return Slot(path, None, 1, as_a_number="range({})")
    is_an_argument = len(path) == 1 or (len(path) == 2 and path[0][1] in ("args", "kwargs"))
    return Slot(path, None, 1, as_a_number="{}") if kind is int and value > 1 and is_an_argument else None


def _inside(value: Any) -> Iterator[tuple[Step, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        items = itertools.islice(dict.items(value), 6)
        yield from (((False, key), item) for key, item in items if type(key) in (str, int))
    elif issubclass(kind, list | tuple):
        first_few = itertools.islice(value, 4 if issubclass(kind, tuple) else 1)
        yield from (((False, index), item) for index, item in enumerate(first_few))
    if kind not in TEXTS:  # a collection of the project's own may keep its items in an attribute too
        yield from (((True, name), item) for name, item in fields_of(value).items())


def value_at(holder: Any, path: Path) -> Any:
    for is_attribute, name in path:
        holder = fields_of(holder)[name] if is_attribute else holder[name]
    return holder


def with_value_at(holder: Any, path: Path, value: Any) -> Any:
    """Changes the holder where it can be changed, so that whatever else refers to it sees the same. Returns it."""
    if not path:
        return value
    inner = with_value_at(value_at(holder, path[:1]), path[1:], value)
    is_attribute, name = path[0]
    if is_attribute:
        object.__setattr__(holder, name, inner)
    elif isinstance(holder, tuple):
        return tuple.__new__(type(holder), (*holder[:name], inner, *holder[name + 1 :]))
    else:
        holder[name] = inner
    return holder
