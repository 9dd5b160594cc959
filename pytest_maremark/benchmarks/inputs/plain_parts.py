"""The parts of a snapshot for Python's own data: variables, containers, attributes and buffers.

Most of them save references and compare by identity, since each object that they refer to has a part of its own.
Data can be large, so their passes over all items use `map` with functions of `operator`, which runs at C's speed.

A *snapshot* saves a value so that it can be put back after a call, and a *part* saves one object in it (see
`parts.py`).
"""

import array
import collections
import contextlib
import functools
import itertools
import operator
import types
from typing import Any

from pytest_maremark.measuring.values.plain_data import is_array

from .parts import NO_CHANGE, Change

ATOMIC_TYPES = frozenset({int, float, complex, bool, str, bytes, type(None), range})
"""A value of one of these types cannot change, and holds nothing that can."""

CONTAINER_TYPES = (collections.OrderedDict, dict, list, collections.deque, set)
"""A subclass comes before its base, since `dict`'s own methods would corrupt an `OrderedDict`."""

_ABSENT = object()
"""This stands for the value of a variable or an attribute that has none."""


class Variable:
    """A variable of a closure or of a module, which can be read and assigned from outside."""

    def __init__(self, place: types.CellType | dict[str, Any], name: str, *, is_only_added_to: bool) -> None:
        self._place = place
        self._name = name
        self.is_only_added_to = is_only_added_to
        """The code that names the variable never reads what it holds, as with a list of results."""

    def read(self) -> Any:
        if isinstance(self._place, dict):
            return self._place.get(self._name, _ABSENT)
        try:
            return self._place.cell_contents
        except ValueError:  # The variable is not yet assigned.
            return _ABSENT

    def assign(self, value: object) -> None:
        if isinstance(self._place, dict):
            self._place[self._name] = value
        else:
            self._place.cell_contents = value


class VariablePart:
    """Saves which object a variable refers to.

    A variable that had no value is left alone. It is a place for a result, or for something that is loaded once.
    """

    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        self.saved_value = variable.read()
        self._was_empty = self.saved_value is None or self.saved_value is _ABSENT

    def change(self) -> Change:
        if self._was_empty:
            return Change()
        return _replacements([self.saved_value], [self._variable.read()])

    def put_back(self) -> None:
        if not self._was_empty:
            self._variable.assign(self.saved_value)


class ContainerPart:
    """Saves the items of a dict, a list, a deque or a set.

    It uses the methods of the built-in base, since those of a subclass may do anything.
    """

    __slots__ = ("_base", "_container", "_saved_keys", "saved_values")

    def __init__(self, container: Any) -> None:
        container_type: type = type(container)
        self._container = container
        self._base = _built_in_base_of(container_type)
        self._saved_keys, self.saved_values = self._keys_and_values()

    def _keys_and_values(self) -> tuple[list[Any], list[Any]]:
        """Reads the container. Only a dict has keys."""
        if issubclass(self._base, dict):
            return list(self._base.keys(self._container)), list(self._base.values(self._container))
        return [], list(self._base.__iter__(self._container))

    def change(self) -> Change:
        keys, values = self._keys_and_values()
        if _are_identical(self.saved_values, values) and _are_identical(self._saved_keys, keys):
            return NO_CHANGE
        if self._base is set:
            current_ids = set(map(id, values))
            has_all_saved_items = current_ids.issuperset(map(id, self.saved_values))
            change = Change(loses_data=not has_all_saved_items)
        else:
            change = self._change_by_position(keys, values)
        change.added = max(0, len(values) - len(self.saved_values))
        change.extends_data = bool(change.added and self.saved_values)
        return change

    def _change_by_position(self, keys: list[Any], values: list[Any]) -> Change:
        """Compares each saved item with the one that stands in its place.

        `loses_data` is set if items were removed, reordered or replaced in bulk. Such a container is input, and must be
        put back before each call. One in which only a few items were overwritten may just hold counters.
        """
        change = _replacements(self.saved_values, values)
        has_shrunk = len(values) < len(self.saved_values)
        if has_shrunk or any(map(operator.is_not, self._saved_keys, keys)):
            change.loses_data = True
        elif change.overwritten and not keys:
            # A short list that is sorted has few overwritten items, but must not pass for a list of counters.
            is_reordered = sorted(map(id, values)) == sorted(map(id, self.saved_values))
            change.loses_data |= is_reordered
        return change

    def put_back(self) -> None:
        base = self._base
        container = self._container
        if base is set and not self.change():
            return  # Filling the set again could change its order.
        base.clear(container)
        if base is collections.OrderedDict:
            for key, value in zip(self._saved_keys, self.saved_values, strict=True):
                base.__setitem__(container, key, value)
        elif base is dict:
            base.update(container, zip(self._saved_keys, self.saved_values, strict=True))
        elif base is set:
            base.update(container, self.saved_values)
        else:
            base.extend(container, self.saved_values)


class AttributesPart:
    """Saves the attributes of an object, from its `__dict__` and its slots, without running its own methods."""

    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._slots = _slots_of(type(owner))
        self.saved_attributes = self._current_attributes()

    def _instance_dict(self) -> dict[str, Any]:
        try:
            instance_dict: dict[str, Any] = object.__getattribute__(self._owner, "__dict__")
        except AttributeError:
            return {}
        return instance_dict

    def _current_attributes(self) -> dict[str, Any]:
        attributes = dict(self._instance_dict())
        for name, slot in self._slots.items():
            with contextlib.suppress(AttributeError):  # The slot is empty.
                attributes[name] = slot.__get__(self._owner)
        return attributes

    def change(self) -> Change:
        current = self._current_attributes()
        change = self._replacements_among(list(self.saved_attributes), current)
        change.added = len(current.keys() - self.saved_attributes.keys())
        return change

    def public_change(self) -> Change:
        """Leaves out private attributes, and new ones too, since that is how `cached_property` keeps its value."""
        public_names = [name for name in self.saved_attributes if not name.startswith("_")]
        return self._replacements_among(public_names, self._current_attributes())

    def _replacements_among(self, names: list[str], current: dict[str, Any]) -> Change:
        before = [self.saved_attributes[name] for name in names]
        after = [current.get(name, _ABSENT) for name in names]
        return _replacements(before, after)

    def put_back(self) -> None:
        instance_dict = self._instance_dict()
        new_names = self._current_attributes().keys() - self.saved_attributes.keys()
        for name in new_names:
            if name in self._slots:
                self._slots[name].__delete__(self._owner)
            else:
                del instance_dict[name]
        for name, value in self.saved_attributes.items():
            if name in self._slots:
                self._slots[name].__set__(self._owner, value)
            else:
                instance_dict[name] = value


class BufferPart:
    """Saves the bytes of a `bytearray` or an `array.array`."""

    def __init__(self, buffer: "bytearray | array.array[Any]") -> None:
        self._buffer: Any = buffer
        self._saved_content = buffer[:]

    def change(self) -> Change:
        after = bytes(self._buffer)
        before = bytes(self._saved_content)
        added = max(0, len(after) - len(before))
        return Change(added=added, extends_data=bool(added and before), loses_data=not after.startswith(before))

    def put_back(self) -> None:
        self._buffer[:] = self._saved_content


@functools.cache
def _built_in_base_of(container_type: type) -> Any:
    return next(base for base in CONTAINER_TYPES if issubclass(container_type, base))


def _slots_of(cls: type) -> dict[str, types.MemberDescriptorType]:
    """Returns, by name, the descriptor of each slot that the class or one of its bases declares."""
    slots = {}
    for base in cls.__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, member in vars(base).items():
            if type(member) is types.MemberDescriptorType:
                slots[name] = member
    return slots


def _are_identical(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(map(operator.is_, before, after))


def _replacements(before: list[Any], after: list[Any]) -> Change:
    """Counts the positions at which two lists hold different objects. The tail of a longer list is ignored."""
    change = Change()
    pairs = zip(before, after, strict=False)
    is_replaced = map(operator.is_not, before, after)
    for old, new in itertools.compress(pairs, is_replaced):
        is_equal_atom = type(old) in ATOMIC_TYPES and type(old) is type(new) and old == new
        if is_equal_atom:
            continue
        change.overwritten += 1
        if _is_bulk_data(old):  # It was replaced as a whole, as in `items = sorted(items)`.
            change.loses_data = True
    return change


def _is_bulk_data(value: Any) -> bool:
    """Says whether the value is an array, or a container with items in it."""
    if is_array(value):
        return True
    return issubclass(type(value), CONTAINER_TYPES) and len(value) > 0
