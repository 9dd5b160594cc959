"""The lines about what the patch does differently from its parent, and about what was compared to find that."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Literal

from .base import Count, Event

DifferenceKind = Literal["result", "exception", "message", "argument"]
"""What differs: the value, what a call raises, only the exception's message, or what it leaves in an object."""


class Behaviour(Event, tag="behaviour", kw_only=True, frozen=True, omit_defaults=True):
    """One call that the parent and the patch answer differently, every time. The line stands in the patch's record."""

    check: str
    """The call was made from one of this test's."""
    function: str
    """The change that is blamed."""
    line: Count | None = None
    kind: DifferenceKind
    call: str
    parent: str
    patch: str
    pin: str = ""
    """Source for the test, which passes on the parent and fails on the patch."""
    tests: list[str] = []
    """These tests of the patch fail on the parent, and run the changed lines that the call does."""
    code: str = ""
    """A digest of the patch's changes to the code."""


class Varied(Event, tag="varied", kw_only=True, frozen=True):
    """The line that closes the search of differences."""

    calls: Count = 0
    """So many calls were made on both trees, and compared."""
    calls_by_function: dict[str, Count] = {}
    """So many of them ran each changed function."""
    gaps: dict[str, str] = {}
    """Why none ran another changed function."""


class UnrunLines(Event, tag="unrun_lines", kw_only=True, frozen=True):
    """The changed lines of each function that no test of this run got to. Of any other function, that is not known."""

    functions: dict[str, list[Count]]
    has_children: bool = False
    """Some test started a process, in which lines are not counted."""
