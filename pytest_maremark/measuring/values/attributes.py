"""Reading what an object stores, without calling any of its properties."""

import collections
import contextlib
import types
from collections.abc import Iterator, Sized
from typing import cast

from .plain_data import is_array

PLAIN_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_TYPES_WITH_A_PLAIN_LENGTH = (*PLAIN_CONTAINERS, str, bytes, bytearray)


def attributes_of(value: object, *, public: bool = True) -> dict[str, object]:
    """Returns an object's stored attributes, sorted by the names that they are stored under.

    With `public`, private ones are left out. But where the class has a property `size`, a `_size` that is set counts as
    public, and is given under the property's name.
    """
    stored = _stored_attributes(value)
    attributes = {}
    for name in sorted(stored):
        if not public or not name.startswith("_"):
            attributes[name] = stored[name]
            continue
        public_name = name[1:]
        is_behind_a_property = isinstance(getattr(type(value), public_name, None), property)
        if is_behind_a_property and stored[name] is not None:
            attributes[public_name] = stored[name]
    return attributes


def _stored_attributes(value: object) -> dict[str, object]:
    """Returns what is in an object's `__dict__` and in its slots."""
    kind = type(value)
    has_a_dict = kind.__dictoffset__ != 0
    namespace = object.__getattribute__(value, "__dict__") if has_a_dict else {}
    stored = {str(name): attribute for name, attribute in dict(namespace).items()}  # A key may be of any type.
    for base in kind.__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # The slot is empty.
                    stored[name] = member.__get__(value)
    return stored


def private_sizes(value: object) -> Iterator[tuple[str, int]]:
    """Yields the name and size of each private attribute that is a plain container, a text or an array.

    The size of those can be told without running the project's code, or walking anything.
    """
    for name, attribute in attributes_of(value, public=False).items():
        if not name.startswith("_"):
            continue
        if is_array(attribute):
            yield name, int(getattr(attribute, "size", 0))
        elif type(attribute) in _TYPES_WITH_A_PLAIN_LENGTH:
            yield name, len(cast("Sized", attribute))
