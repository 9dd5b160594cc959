"""The lines about properties: the outcome of each seed, what was drawn, and the evidence for a review of the spec."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Literal

from .base import Count, Event
from .failures import Failure
from .outlines import Outline

# A record may hold a great many `Property` and `Skip` lines. They form no cycles, so `gc=False` spares the garbage
# collector from tracking them.


class Property(Event, tag="property", kw_only=True, gc=False, frozen=True):
    """The outcome of one property on one seed: its status, its witness, and a digest of the inputs that were drawn."""

    property_id: str
    seed: int
    status: Literal["pass", "fail"]
    witness: str | None = None
    """What tells this failure from others: the type of the exception and the id of the assertion."""
    inputs: str = ""
    """A digest of everything that was drawn."""
    trail: str = ""
    """Four digits of that digest as it stood after 1, 2, 4, ... examples, up to the first failure."""
    failure: Failure | None = None
    subtests: tuple[Count, Count] | None = None
    """How many subtests passed, and how many were skipped."""


class Skip(Event, tag="skip", kw_only=True, gc=False, frozen=True):
    """A property was skipped or xfailed on one seed."""

    property_id: str
    seed: int
    kind: Literal["skipped", "xfailed"]
    reason: str = ""


class Drawn(Event, tag="drawn", kw_only=True, frozen=True):
    """The inputs that a property was given on its first seed, or, with `again`, on a seed that the parent ran twice."""

    property_id: str
    seed: int
    pool: str = ""
    """A digest of the literals that Hypothesis drew from. Draws from different pools cannot be compared."""
    values: Outline = {}
    assertions: dict[str, bool] = {}
    """In the gate, whether each assertion in the spec's functions ran, by the assertion's text."""
    inputs: str = ""
    """A digest of everything that was drawn."""
    again: bool = False


class Example(Event, tag="example", kw_only=True, frozen=True):
    """The smallest input found that fails as this seed did, and how it fared in equally many repeats on both trees."""

    property_id: str
    seed: int
    witness: str
    input: str = ""
    paste: str = ""
    """Source that the user can paste into the test, so that it always tries this input."""
    assertion: str = ""
    message: str = ""
    choices: str = ""
    """The choices from which Hypothesis can make this input again."""
    repeats: Count = 0
    """How often the input was run again on each tree."""
    failed_on_parent: Count = 0
    failed_on_patch: Count = 0


class LostCoverage(Event, tag="lost_coverage", kw_only=True, frozen=True):
    """A property ran these functions on the parent, and does not run them on the patch, although they still exist."""

    property_id: str
    functions: list[str]


class OldSpec(Event, tag="old_spec", kw_only=True, frozen=True):
    """How the parent's version of a changed or removed property fared on the patch's code."""

    property_id: str
    passed: Count
    failed: Count
    detail: str = ""
    strengthened: bool = False
    """The patch's version of the property only asks for more."""
    other_inputs: str = ""
    """How the inputs that were drawn here differ from those on the parent."""
    predicates: list[str] = []
    """If the spec itself is unchanged: the functions of the code that were run in the parent's version."""


class SpecEdit(Event, tag="spec_edit", kw_only=True, frozen=True):
    """One changed test, helper, fixture or data file, with the properties that rely on it."""

    part: str
    path: str = ""
    line: Count | None = None
    diff: str
    properties: list[str]
