"""A snapshot of all that can change in a value. It tells what a call has changed, and puts that back in place.

An argument can be copied for each call. That cannot serve data which the call finds by itself, under a name that
other code shares. So here every object keeps its identity, and gets its old content again.

A snapshot walks from the value to every object in it, and saves the content of each as a `Part`. Containers and
objects of the project's classes are taken apart in this way. A library's object is saved whole or not at all. Code,
mocks and connections are left alone.
"""

import array
import collections
import contextlib
import gc
import io
import queue
import sys
import types
from collections.abc import Callable, Iterator, Sized
from typing import Any

from pytest_maremark.measuring.values.plain_data import is_array

from .library_parts import ArrayPart, CollectionPart, IteratorPart, SimpleQueuePart, StreamPart
from .parts import NO_CHANGE, CannotBePutBack, Change, Part
from .plain_parts import (
    ATOMIC_TYPES,
    CONTAINER_TYPES,
    AttributesPart,
    BufferPart,
    ContainerPart,
    Variable,
    VariablePart,
)

__all__ = ["CannotBePutBack", "Snapshot"]

_CODE_TYPES = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
_BUFFER_TYPES = (bytearray, array.array)

_PLAIN_LIBRARY_TYPES = (types.SimpleNamespace, queue.Queue, collections.UserList, collections.UserDict)
"""These keep their data in ordinary attributes, so they are taken apart like the project's own classes."""

_MODULES_OF_STANDARD_ITERATORS = ("builtins", "itertools", "_csv", "_collections")

_METHODS_OF_A_CONNECTION = ("close", "execute", "fileno")
"""A library's object with any of these methods is taken for a connection to something outside the process."""


class Snapshot:
    """The saved state of a value, or of a `Variable` and its value."""

    def __init__(self, value: object, is_project_class: Callable[[type], bool]) -> None:
        self._is_project_class = is_project_class
        self._public_parts: list[Part] = []
        self._private_parts: list[Part] = []
        """These are reached only through an attribute whose name begins with an underscore."""
        self.holds_a_connection = False
        was_collecting = gc.isenabled()
        gc.disable()  # The parts are no garbage, and collections among them would take most of the time.
        try:
            self._save_all_parts(value)
        finally:
            if was_collecting:
                gc.enable()

    def change(self) -> Change:
        """Returns the sum of all that has happened to the value since it was saved."""
        total = Change()
        for parts in (self._public_parts, self._private_parts):
            for part in parts:
                change = part.change()
                if change is not NO_CHANGE:
                    total.include(change)
        return total

    def public_change(self) -> Change:
        """Returns the same as `change`, without private attributes, what lies under them, and new attributes."""
        total = Change()
        for part in self._public_parts:
            change = part.public_change() if isinstance(part, AttributesPart) else part.change()
            if change is not NO_CHANGE:
                total.include(change)
        return total

    def put_back(self) -> None:
        """Gives every object in the value its saved content again, or raises `CannotBePutBack`."""
        for part in self._public_parts:
            part.put_back()
        for part in self._private_parts:
            part.put_back()

    def _save_all_parts(self, root: object) -> None:
        # An object with both a public and a private name is public, so the private names wait until the end.
        seen: dict[int, object] = {}
        under_private_names: list[Any] = []
        self._public_parts = self._walk([root], under_private_names, seen)
        self._private_parts = self._walk(under_private_names, under_private_names, seen)

    def _walk(self, pending: list[Any], under_private_names: list[Any], seen: dict[int, object]) -> list[Part]:
        """Empties `pending`, and returns the parts of its objects and of all that they lead to.

        The value of a private attribute is added to `under_private_names`. The objects in `seen` are skipped, and
        it keeps them alive, so that no other object gets one of their ids.
        """
        parts = []
        while pending:
            value = pending.pop()
            value_type = type(value)
            if id(value) in seen or value_type in ATOMIC_TYPES or issubclass(value_type, _CODE_TYPES):
                continue
            seen[id(value)] = value
            for part in self._parts_of(value):
                parts.append(part)
                if isinstance(part, AttributesPart):
                    for name, attribute in part.saved_attributes.items():
                        destination = under_private_names if name.startswith("_") else pending
                        destination.append(attribute)
                elif isinstance(part, ContainerPart):
                    pending.extend(_items_worth_walking(part.saved_values))
                elif isinstance(part, VariablePart):
                    pending.append(part.saved_value)
            if issubclass(value_type, tuple):  # A tuple has no part, but its items can change.
                pending.extend(_items_worth_walking(value))
        return parts

    def _parts_of(self, value: Any) -> list[Part]:
        """Saves the content of one object."""
        value_type = type(value)
        if value_type is Variable:
            return [VariablePart(value)]
        if issubclass(value_type, CONTAINER_TYPES):
            if value_type in CONTAINER_TYPES:
                return [ContainerPart(value)]
            return [ContainerPart(value), AttributesPart(value)]  # A subclass can have attributes too.
        if issubclass(value_type, _BUFFER_TYPES):
            return [BufferPart(value)]
        if _is_mock(value_type) or issubclass(value_type, tuple | frozenset):
            return []
        if self._is_project_class(value_type) or issubclass(value_type, _PLAIN_LIBRARY_TYPES):
            return [AttributesPart(value)]
        return self._parts_of_library_object(value)

    def _parts_of_library_object(self, value: Any) -> list[Part]:
        """Saves a library's object as a whole, if it is of a kind that holds data."""
        value_type = type(value)
        if is_array(value):
            return [ArrayPart(value)] if value.flags.writeable else []
        if issubclass(value_type, io.IOBase) and _can_be_read_again(value):
            return [StreamPart(value)]
        if issubclass(value_type, Iterator) and value_type.__module__ in _MODULES_OF_STANDARD_ITERATORS:
            return [IteratorPart(value)]
        if any(hasattr(value_type, method) for method in _METHODS_OF_A_CONNECTION):
            self.holds_a_connection = True
            return []
        if value_type is queue.SimpleQueue:
            return [SimpleQueuePart(value)]
        if issubclass(value_type, Sized):
            with contextlib.suppress(Exception):  # What cannot be copied is a handle, and not data.
                return [CollectionPart(value)]
        return []


def _items_worth_walking(items: Any) -> list[Any]:
    """Returns the items, or nothing if all are atoms. That test runs at C's speed, for a long list of numbers."""
    if ATOMIC_TYPES.issuperset(map(type, items)):
        return []
    return list(items)


def _is_mock(cls: type) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(cls, mock.NonCallableMock)


def _can_be_read_again(stream: Any) -> bool:
    return bool(not stream.closed and stream.readable() and stream.seekable())
