"""Outlines, the small summaries of values by which two processes compare their inputs and results.

`measuring/values/` makes and compares them. This file has their stored form.
"""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from msgspec import Struct

from .base import CaseEvent, Count, Event

LAZY = "an iterator"
"""The text by which an outline describes an iterator."""

AMOUNT_PREFIX = "the amount in "
"""This begins the name of a part that tells how much an attribute holds, in an input of one of the project's classes.

Such a part has only a size, and the slack by which that size may fall.
"""


class Part(Struct, array_like=True, frozen=True):
    """One value of an outline, or all its values at like places, such as `result[*].id`.

    A part holds a size, digests of its exact values in order and in any order, a weighted sum of its floats with the
    slack that rounding allows, and a text that only tells its shape. A digest stands for the keys of a mapping.
    """

    size: Count = 1
    ordered: str = ""
    unordered: str = ""
    total: float = 0
    slack: float = 0
    text: str = ""
    optional: bool = False
    """The other side may lack this part without that being a difference, as with a private attribute."""
    own: bool = False
    """The part lies in an input of one of the project's classes, which is the thing under test and may differ."""


Outline = dict[str, Part]
"""The parts of a value, each under the name of its place in that value."""


class Work(CaseEvent, tag="work", kw_only=True, frozen=True):
    """Outlines of the inputs that one process gave a benchmark, and of what each implementation returned."""

    inputs: Outline = {}
    results: dict[str, Outline] = {}


class Difference(Event, tag="difference", kw_only=True, frozen=True):
    """How an input or a result changed, in words. A stored outline has no values from which to tell that."""

    check: str
    implementation: str | None = None
    reason: str
    detail: str
