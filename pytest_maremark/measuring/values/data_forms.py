"""The five forms to which a `Reader` reduces any value. Each describes one level, and holds what is inside unread.

The `Reader` is in `public_data.py`. The forms are used to summarise a value, so that the parent and the patch can
compare theirs across processes.
"""

from typing import Any, NamedTuple


class Text(NamedTuple):
    """A value that has no parts, and must match exactly."""

    text: str
    """What a message shows of it."""
    content: bytes | None = None
    """What is compared, where the text is only a part of that."""
    size: int = 1


class Float(NamedTuple):
    """A number that must match within rounding."""

    value: float
    width: int = 8
    """The bytes in which it was stored, which tell how much rounding to allow."""


class Items(NamedTuple):
    """Values in an order: those of a sequence or an array, or those of a set after sorting."""

    values: Any
    """A list, a tuple or a NumPy array of one dimension."""
    kind: str = ""
    """The words that a message puts before their number, such as `a set of `."""


class Keyed(NamedTuple):
    """Values by the texts of their keys, as in a mapping."""

    values: dict[str, object]
    kind: str = ""
    """The words that a message puts before their number."""
    order: str | None = None
    """The keys in their order, where the class itself says that it matters."""


class Attributes(NamedTuple):
    """An ordinary object."""

    values: dict[str, object]
    kind: str
    """The name of its class."""
    label: str
    """That name again if the class itself is to be compared, and else an empty text."""


Data = Text | Float | Items | Keyed | Attributes
