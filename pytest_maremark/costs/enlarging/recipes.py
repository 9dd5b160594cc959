"""Recipes for larger arguments. One recipe makes the same input on both trees, at any size."""

import array
import collections
import contextlib
import copy
import datetime
import decimal
import io
import itertools
import pathlib
import random
import uuid
from collections.abc import Container, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from pytest_maremark.costs.inside.fields import fields_of

from .slots import COLLECTIONS, Path, Slot, is_an_array, label_of, value_at, with_value_at

NUMBER = "\ue000"
"""In a repeated piece of text, this stands for the number of the repeat."""
Items = Literal["distinct", "distinct in their first field", "equal", "reversed", "shuffled", "nested", "larger"]
"""The last is for a range, or a number that may be a size."""
_STRIDE = 100
"""Between the numbers of one copy of a collection's items and those of the next."""
_MOST_SHOWN = 60
MOST_IN_SOURCE = 10**4
"""Characters of one piece in a benchmark to paste. That is more than any piece has, so none is cut."""


class Piece(NamedTuple):
    text: str
    repeats: bool = False


Text = tuple[Piece, ...]


class Recipe(NamedTuple):
    parts: tuple[tuple[Path, Text | Items], ...] = ()
    calls: bool = False
    """The call is made as many times as the size says, with distinct arguments and the same object."""
    items: int = 1
    """How many items one more repeat adds to the largest collection."""

    @property
    def width(self) -> int:
        """How many characters or items one more repeat adds."""
        texts = (how for _, how in self.parts if not isinstance(how, str))
        return max((sum(len(piece.text) for piece in text if piece.repeats) for text in texts), default=0) or self.items

    @property
    def has_a_number(self) -> bool:
        return any(how == "larger" for _, how in self.parts)

    @property
    def only_replaces_texts(self) -> bool:
        return not self.calls and all(len(path) == 1 and not isinstance(how, str) for path, how in self.parts)


def enlarged(arguments: dict[str, Any], recipe: Recipe, count: int) -> list[dict[str, Any]]:
    """Returns the arguments of each call."""
    arguments = dict(arguments)
    for path, how in recipe.parts:
        old = value_at(arguments, path)
        new = _collection(old, how, count) if isinstance(how, str) else _text(old, how, count)
        if how != "nested" and isinstance(old, list | dict | set):  # other parts of an object may refer to it too
            old.clear()
            old.extend(new) if isinstance(old, list) else old.update(new)
        else:
            with_value_at(arguments, path, new)
    if not recipe.calls:
        return [arguments]
    return [
        {name: value if name == "self" else variant(value, number) for name, value in arguments.items()}
        for number in range(count)
    ]


def _text(old: Any, pieces: Text, count: int) -> Any:
    def written(piece: Piece) -> str:
        if piece.repeats and NUMBER in piece.text:
            return "".join(piece.text.replace(NUMBER, str(number)) for number in range(count))
        return piece.text * (count if piece.repeats else 1)

    text, kind = "".join(map(written, pieces)), type(old)
    return kind(text if kind in (str, io.StringIO) else text.encode("latin-1", "replace"))


def _collection(old: Any, how: Items, count: int) -> Any:
    if how == "larger":
        return range(count) if isinstance(old, range) else count
    if is_an_array(old):
        return _array(old, how, count)
    if how == "nested":
        return _nested(old, count)
    is_a_mapping = isinstance(old, dict)
    given: list[Any] = list(old.items() if is_a_mapping else old) or [("x", "x") if is_a_mapping else "x"]
    items: list[Any] = []
    names = old.keys() if is_a_mapping else ()
    for number, item in itertools.product(range(count), given):
        if is_a_mapping and how in ("equal", "distinct in their first field"):
            items.append((variant(item[0], number), item[1]))
        else:
            items.append(item if how == "equal" else variant(item, number, names, only_first=how.endswith("field")))
    if how == "reversed":
        items.reverse()
    elif how == "shuffled":
        random.Random(0).shuffle(items)
    return _like(old, items)


def _like(old: Any, items: list[Any]) -> Any:
    if isinstance(old, array.array):
        return array.array(old.typecode, items)
    if isinstance(old, collections.deque):
        return type(old)(items, old.maxlen)
    if isinstance(old, dict):
        (new := copy.copy(old)).clear()
        new.update(dict(items))
        return new
    return tuple.__new__(type(old), items) if isinstance(old, tuple) else type(old)(items)


def _array(old: Any, how: Items, count: int) -> Any:
    import numpy as np  # the project has

    rows = np.arange(count * len(old))
    new = old[rows % len(old)]
    if how != "equal" and old.dtype.kind in "iuf":
        new = new + (_STRIDE * (rows // len(old))).astype(old.dtype).reshape(-1, *[1] * (old.ndim - 1))
    if how == "shuffled":
        return np.random.default_rng(0).permutation(new)
    return new[::-1].copy() if how == "reversed" else new


def _nested(old: Any, depth: int) -> Any:
    """Returns it with itself in place of its first container, or of its last item, again and again."""
    entries = list(old.items() if isinstance(old, dict) else enumerate(old))
    key, inner = next((entry for entry in entries if isinstance(entry[1], COLLECTIONS)), entries[-1])
    is_in_a_list = isinstance(old, dict) and isinstance(inner, list)  # as the children of a tree's node are
    new = old
    for _ in range(depth):
        new = with_value_at(copy.copy(old), ((False, key),), [new] if is_in_a_list else new)
    return new


def variant(value: Any, number: int, names: Container[str] = (), *, only_first: bool = False, depth: int = 4) -> Any:
    """Returns a like value that differs for each number. For 0 it is the value itself.

    The keys of a record stay, unless they are among these names, as a node's neighbours are among a graph's nodes.
    """
    kind = type(value)
    if not number or not depth or kind is bool:
        return value
    if kind in (int, float, decimal.Decimal):
        return value + _STRIDE * number
    if kind in (str, bytes):
        return value + (str(number) if kind is str else b"%d" % number)
    if issubclass(kind, datetime.date):
        return value + datetime.timedelta(days=number)
    if kind is uuid.UUID:
        return uuid.UUID(int=value.int ^ number)
    if issubclass(kind, pathlib.PurePath):
        return value.with_stem(f"{value.stem}{number}") if value.name else value

    def varied(items: Any) -> list[Any]:
        numbers = itertools.chain([number], itertools.repeat(0 if only_first else number))
        return [variant(item, own, names, depth=depth - 1) for item, own in zip(items, numbers, strict=False)]

    if issubclass(kind, dict):
        keys = value if all(type(key) is str and key not in names for key in value) else varied(value)
        return _like(value, list(zip(keys, varied(value.values()), strict=True)))
    if issubclass(kind, COLLECTIONS):
        return _like(value, varied(value))
    if not (fields := fields_of(value)):
        return object() if kind is object else value
    new = copy.copy(value)
    for name, field in zip(fields, varied(fields.values()), strict=True) if new is not value else ():
        with contextlib.suppress(AttributeError):
            object.__setattr__(new, name, field)
    return new


def in_words(recipe: Recipe, count: int, slots: Mapping[Path, Slot]) -> Iterator[str]:
    """Yields a short expression for each argument, or a description where there is none."""
    for path, how in recipe.parts:
        if how == "larger":
            yield f"{label_of(path)} = {slots[path].as_a_number.format(count)}"
        elif how == "nested":
            yield f"{label_of(path)} nested {count:,} deep"
        elif isinstance(how, str):
            yield f"{label_of(path)} with {count * max(1, slots[path].length):,} items, {how}"
        else:
            yield f"{label_of(path)} = {expression_of(how, count, is_bytes=slots[path].is_bytes, most=_MOST_SHOWN)}"
    if recipe.calls:
        yield f"{count:,} calls with distinct arguments"


def expression_of(pieces: Text, count: int, *, is_bytes: bool, most: int) -> str:
    def literal(text: str) -> str:
        text = text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"
        return repr(text.encode("latin-1", "replace") if is_bytes else text)

    def term(piece: Piece) -> str:
        if piece.repeats and NUMBER in piece.text:
            form = literal(piece.text.replace("%", "%%").replace(NUMBER, "%d"))
            numbers = "n" if piece.text.count(NUMBER) == 1 else f"({', '.join('n' * piece.text.count(NUMBER))})"
            return f"{literal('')}.join({form} % {numbers} for n in range({count}))"
        return literal(piece.text) + (f" * {count}" if piece.repeats else "")

    return " + ".join(term(piece) for piece in pieces if piece.text)
