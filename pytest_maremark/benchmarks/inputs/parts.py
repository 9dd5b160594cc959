"""What every part of a snapshot can do, and how it describes a change.

A *snapshot* saves a value, so that what a timed call does to it can be seen and undone (see `snapshots.py`). It has one
or two *parts* for each object in the value that can change.
"""

from dataclasses import dataclass
from typing import Protocol


class CannotBePutBack(TypeError):
    """A call does something to its input that cannot be undone.

    A part's message, such as "closes a file", completes a sentence that begins with "the timed function".
    """


@dataclass
class Change:
    """What has happened to a value since it was saved. It is false if nothing has."""

    overwritten: int = 0
    """This many single values were replaced, as when a counter goes up."""
    added: int = 0
    """This many items or attributes were added."""
    extends_data: bool = False
    """Items were added to a container that had some."""
    loses_data: bool = False
    """Items were removed, reordered or replaced in bulk."""

    def __bool__(self) -> bool:
        return bool(self.overwritten or self.added or self.loses_data)

    def include(self, other: "Change") -> None:
        """Adds the change of another part to this one."""
        self.overwritten += other.overwritten
        self.added += other.added
        self.extends_data |= other.extends_data
        self.loses_data |= other.loses_data


NO_CHANGE = Change()
"""Unchanged parts can share this object, since large data has many parts and a call changes few. Never modify it."""


class Part(Protocol):
    """The saved content of one object, without the content of the objects in it."""

    def change(self) -> Change:
        """Compares the object with its saved content."""
        ...

    def put_back(self) -> None:
        """Gives the object its saved content again, or raises `CannotBePutBack`."""
        ...
