"""An image of all that can change in a value: it tells what a call changed, and puts that back in place.

`snapshot.py` makes copies to hand to a call. That cannot serve data which the call finds by itself, under a name
that other code shares, so here every object keeps its identity and gets its old content again.
"""

import array
import collections
import contextlib
import copy
import functools
import gc
import io
import itertools
import operator
import queue
import sys
import types
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.measuring.values.plain_data import is_array

from .objects import outline_of

_ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None), range})
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
# A subclass comes before its base, since `dict`'s own methods would corrupt an `OrderedDict`.
_CONTAINERS = (collections.OrderedDict, dict, list, collections.deque, set)
_PLAIN_OBJECTS = (types.SimpleNamespace, queue.Queue, collections.UserList, collections.UserDict)
_FLAT = (bytearray, array.array)
_ABSENT = object()


class CannotBePutBack(TypeError):
    """Says what a call does to its input that cannot be undone."""


@dataclass
class Change:
    overwritten: int = 0
    """How many single values were replaced, as when a counter goes up."""
    added: int = 0
    extends_data: bool = False
    """Items were added to a container that had some."""
    loses_data: bool = False
    """Items were removed, reordered or replaced in bulk."""

    def __bool__(self) -> bool:
        return bool(self.overwritten or self.added or self.loses_data)

    def include(self, other: "Change") -> None:
        self.overwritten += other.overwritten
        self.added += other.added
        self.extends_data |= other.extends_data
        self.loses_data |= other.loses_data


_NO_CHANGE = Change()
"""Shared, since large data has many parts and a call changes few."""


class Part(Protocol):
    """The content of one object, without that of the objects in it."""

    def change(self) -> Change: ...

    def put_back(self) -> None: ...


class Image:
    def __init__(self, value: object, is_own_class: Callable[[type], bool]) -> None:
        """An object of one of the project's own classes is taken apart. A library's is left whole."""
        self._is_own_class = is_own_class
        self._parts: list[tuple[Part, bool]] = []
        """Each with whether it lies under a private name."""
        self.holds_a_connection = False
        was_collecting = gc.isenabled()
        gc.disable()  # the parts are no garbage, and collections among them would take most of the time
        try:
            self._walk(value)
        finally:
            if was_collecting:
                gc.enable()

    def change(self, *, public_only: bool = False) -> Change:
        total = Change()
        for part, is_private in self._parts:
            if public_only and is_private:
                continue
            change = part.public_change() if public_only and isinstance(part, _Attributes) else part.change()
            if change is not _NO_CHANGE:
                total.include(change)
        return total

    def put_back(self) -> None:
        for part, _ in self._parts:
            part.put_back()

    def _walk(self, top: object) -> None:
        seen: dict[int, object] = {}
        # What has a public and a private name is public, so the private names wait.
        public, private = [top], list[Any]()
        for pending in (public, private):
            while pending:
                value = pending.pop()
                if id(value) in seen or type(value) in _ATOMS or issubclass(type(value), _CODE):
                    continue
                seen[id(value)] = value
                for part in self._parts_of(value):
                    self._parts.append((part, pending is private))
                    if isinstance(part, _Attributes):
                        for name, inner in part.saved.items():
                            (private if name.startswith("_") else pending).append(inner)
                    elif isinstance(part, _Container | Variable):
                        pending += _without_atoms(part.values)
                if issubclass(type(value), tuple):
                    pending += _without_atoms(value)

    def _parts_of(self, value: Any) -> Iterator[Part]:
        kind = type(value)
        if kind is Variable:
            yield value.as_it_is_now()
        elif issubclass(kind, _CONTAINERS):
            yield _Container(value)
            if kind not in _CONTAINERS:
                yield _Attributes(value)
        elif issubclass(kind, _FLAT):
            yield _Flat(value)
        elif _is_mock(kind) or issubclass(kind, tuple | frozenset):
            return
        elif self._is_own_class(kind) or issubclass(kind, _PLAIN_OBJECTS):
            yield _Attributes(value)
        else:
            yield from self._parts_of_a_librarys(value)

    def _parts_of_a_librarys(self, value: Any) -> Iterator[Part]:
        kind = type(value)
        if is_array(value):
            if value.flags.writeable:
                yield _Array(value)
        elif issubclass(kind, io.IOBase) and _can_be_read_again(value):
            yield _Stream(value)
        elif issubclass(kind, Iterator) and kind.__module__ in ("builtins", "itertools", "_csv", "_collections"):
            yield _Iterator(value)
        elif any(hasattr(kind, name) for name in ("close", "execute", "fileno")):
            self.holds_a_connection = True
        elif kind is queue.SimpleQueue:
            yield _SimpleQueue(value)
        elif issubclass(kind, Sized):
            with contextlib.suppress(Exception):  # what cannot be copied is a handle, and not data
                yield _Collection(value)


def _without_atoms(values: Any) -> list[Any]:
    if _ATOMS.issuperset(map(type, values)):  # at C's speed, for a long list of numbers
        return []
    return list(values)


def _is_mock(kind: type) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(kind, mock.NonCallableMock)


def _can_be_read_again(stream: Any) -> bool:
    return bool(not stream.closed and stream.readable() and stream.seekable())


@functools.cache
def _base_of(kind: type) -> Any:
    return next(base for base in _CONTAINERS if issubclass(kind, base))


def _are_the_same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(map(operator.is_, before, after))


def _replacements(before: list[Any], after: list[Any]) -> Change:
    """Between two lists that are in step."""
    change = Change()
    for old, new in itertools.compress(zip(before, after, strict=False), map(operator.is_not, before, after)):
        if type(old) in _ATOMS and type(old) is type(new) and old == new:
            continue
        change.overwritten += 1
        # As in `items = sorted(items)`.
        change.loses_data |= is_array(old) or (issubclass(type(old), _CONTAINERS) and len(old) > 0)
    return change


class Variable:
    """A variable of a closure, or of a module."""

    def __init__(self, place: types.CellType | dict[str, Any], name: str, *, is_only_added_to: bool = False) -> None:
        self._place, self._name = place, name
        self.is_only_added_to = is_only_added_to
        """The code that names it never reads what it holds, as with a list of results."""
        self.values = [self.read()]

    def as_it_is_now(self) -> "Variable":
        return Variable(self._place, self._name)

    def read(self) -> Any:
        if isinstance(self._place, dict):
            return self._place.get(self._name, _ABSENT)
        try:
            return self._place.cell_contents
        except ValueError:  # not yet assigned
            return _ABSENT

    def change(self) -> Change:
        # One that had no value is a place for a result, or for something that is loaded once.
        return Change() if self._was_empty() else _replacements(self.values, [self.read()])

    def put_back(self) -> None:
        if self._was_empty():
            return
        if isinstance(self._place, dict):
            self._place[self._name] = self.values[0]
        else:
            self._place.cell_contents = self.values[0]

    def _was_empty(self) -> bool:
        return self.values[0] is None or self.values[0] is _ABSENT


class _Container:
    """It uses the methods of the built-in base, since those of a subclass may do anything."""

    __slots__ = ("_base", "_container", "_keys", "values")

    def __init__(self, container: Any) -> None:
        kind: type = type(container)
        self._container, self._base = container, _base_of(kind)
        self._keys, self.values = self._read()

    def _read(self) -> tuple[list[Any], list[Any]]:
        if issubclass(self._base, dict):
            return list(self._base.keys(self._container)), list(self._base.values(self._container))
        return [], list(self._base.__iter__(self._container))

    def change(self) -> Change:
        keys, values = self._read()
        if _are_the_same(self.values, values) and _are_the_same(self._keys, keys):
            return _NO_CHANGE
        if self._base is set:
            change = Change(loses_data=not set(map(id, values)).issuperset(map(id, self.values)))
        else:
            change = _replacements(self.values, values)
            change.loses_data |= len(values) < len(self.values) or any(map(operator.is_not, self._keys, keys))
            if change.overwritten and not keys:  # however short a list is, a new order is no count
                change.loses_data |= sorted(map(id, values)) == sorted(map(id, self.values))
        change.added = max(0, len(values) - len(self.values))
        change.extends_data = bool(change.added and self.values)
        return change

    def put_back(self) -> None:
        base, container = self._base, self._container
        if base is set and not self.change():
            return  # filling it again could change its order
        base.clear(container)
        if base is collections.OrderedDict:
            for key, value in zip(self._keys, self.values, strict=True):
                base.__setitem__(container, key, value)
        elif base is dict:
            base.update(container, zip(self._keys, self.values, strict=True))
        elif base is set:
            base.update(container, self.values)
        else:
            base.extend(container, self.values)


class _Attributes:
    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._slots = {}
        for base in type(owner).__mro__:
            if "__slots__" in vars(base):
                members = vars(base).items()
                self._slots.update({name: slot for name, slot in members if type(slot) is types.MemberDescriptorType})
        self.saved = self._read()

    def _dictionary(self) -> dict[str, Any]:
        try:
            found: dict[str, Any] = object.__getattribute__(self._owner, "__dict__")
        except AttributeError:
            return {}
        return found

    def _read(self) -> dict[str, Any]:
        attributes = dict(self._dictionary())
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):
                attributes[name] = slot.__get__(self._owner)
        return attributes

    def change(self) -> Change:
        now = self._read()
        change = self._change_of(list(self.saved), now)
        change.added = len(now.keys() - self.saved.keys())
        return change

    def public_change(self) -> Change:
        """Without new attributes either, which is how `cached_property` keeps its value."""
        return self._change_of([name for name in self.saved if not name.startswith("_")], self._read())

    def _change_of(self, names: list[str], now: dict[str, Any]) -> Change:
        return _replacements([self.saved[name] for name in names], [now.get(name, _ABSENT) for name in names])

    def put_back(self) -> None:
        dictionary, now = self._dictionary(), self._read()
        for name in now.keys() - self.saved.keys():
            if name in self._slots:
                self._slots[name].__delete__(self._owner)
            else:
                del dictionary[name]
        for name, value in self.saved.items():
            if name in self._slots:
                self._slots[name].__set__(self._owner, value)
            else:
                dictionary[name] = value


class _Flat:
    def __init__(self, data: "bytearray | array.array[Any]") -> None:
        self._data: Any = data
        self._saved = data[:]

    def change(self) -> Change:
        now, before = bytes(self._data), bytes(self._saved)
        added = max(0, len(now) - len(before))
        return Change(added=added, extends_data=bool(added and before), loses_data=not now.startswith(before))

    def put_back(self) -> None:
        self._data[:] = self._saved


class _Array:
    def __init__(self, data: Any) -> None:
        self._data, self._saved = data, data.copy()

    def change(self) -> Change:
        return Change(loses_data=self._data.shape != self._saved.shape or self._data.tobytes() != self._saved.tobytes())

    def put_back(self) -> None:
        if self._data.shape != self._saved.shape:
            self._data.resize(self._saved.shape, refcheck=False)
        self._data[...] = self._saved


class _Stream:
    """One that is read. Where it is written to, it only grows."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._position = stream, None
        with contextlib.suppress(OSError):  # a text file has no position while it is iterated
            self._position = stream.tell()
        self._content = stream.getvalue() if isinstance(stream, io.BytesIO | io.StringIO) else None

    def change(self) -> Change:
        if self._stream.closed:
            return Change(loses_data=True)
        if self._content is not None and self._stream.getvalue() != self._content:
            return Change(added=1, extends_data=bool(self._content))
        try:
            has_moved = self._position not in (None, self._stream.tell())
        except OSError:
            has_moved = self._position is not None
        may_be_written = self._content is None and self._stream.writable()
        return Change(overwritten=int(has_moved), loses_data=has_moved and not may_be_written)

    def put_back(self) -> None:
        if self._stream.closed:
            raise CannotBePutBack("closes a file")
        if self._content is not None and self._stream.getvalue() != self._content:
            self._stream.seek(0)
            self._stream.truncate()
            self._stream.write(self._content)
        if self._position is not None:
            self._stream.seek(self._position)


class _Iterator:
    """One that goes on, such as a source of ids, serves each call alike. One that has ended cannot be rewound."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._sources, pending = [], [iterator]
        while pending:  # `map` and its kin end when the iterators in them do
            source = pending.pop()
            if not _has_ended(source):
                self._sources.append(source)
            if not isinstance(source, types.GeneratorType | itertools.cycle):
                inner = gc.get_referents(source)
                inner += gc.get_referents(*[held for held in inner if type(held) is tuple])
                pending += [held for held in inner if isinstance(held, Iterator) and held not in self._sources]

    def change(self) -> Change:
        return Change(loses_data=any(map(_has_ended, self._sources)))

    def put_back(self) -> None:
        if self.change():
            raise CannotBePutBack("uses up an iterator")


def _has_ended(iterator: Iterator[Any]) -> bool:
    if isinstance(iterator, types.GeneratorType):
        return iterator.gi_frame is None
    return operator.length_hint(iterator, 1) == 0


class _SimpleQueue:
    """Its items cannot be read without taking them from any thread that waits for them."""

    def __init__(self, waiting: "queue.SimpleQueue[Any]") -> None:
        self._waiting, self._size = waiting, waiting.qsize()

    def change(self) -> Change:
        return Change(loses_data=self._waiting.qsize() < self._size)

    def put_back(self) -> None:
        if self.change():
            raise CannotBePutBack("empties a SimpleQueue")


class _Collection:
    """A library's, such as a data frame. It is judged by its public data, as an argument is."""

    def __init__(self, collection: Any) -> None:
        self._collection, self._saved, self._outline = collection, copy.deepcopy(collection), outline_of(collection)
        self._has_changed = False

    def change(self) -> Change:
        differs = bool(first_difference([self._outline], [outline_of(self._collection)]))
        self._has_changed |= differs
        return Change(loses_data=differs)

    def put_back(self) -> None:
        if not self._has_changed:
            return
        attributes = getattr(self._collection, "__dict__", None)
        if not attributes:
            raise CannotBePutBack(f"changes a {type(self._collection).__name__} in place")
        attributes.clear()
        attributes.update(vars(copy.deepcopy(self._saved)))
