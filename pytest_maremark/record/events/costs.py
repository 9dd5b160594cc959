"""The lines about costs: those of a benchmark's call, and those that the search of costs weighs under ordinary tests.

Each line carries the limits that it is judged by, so that a decision can be worked out from the records alone.
"""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Annotated, Literal

from msgspec import Meta, Struct

from .base import Amount, CaseEvent, Count, Event, Number, Positive
from .causes import Cause

OUT_OF_TIME = "--maremark-deadline left no time"
"""The reason that `Weighed` gives for what the run's deadline cut from the search. The scorer looks for this text."""

Samples = Annotated[list[Amount], Meta(min_length=1, max_length=1000)]
"""The readings of one side, one from each pair of runs."""


class Rise(Struct, frozen=True):
    """How much a cost must grow to pass a limit: to `ratio` times as much, and by `amount` too."""

    ratio: Annotated[float, Meta(ge=1, le=1e30)] = 1
    amount: Amount = 0

    def __post_init__(self) -> None:
        # msgspec checks the bounds only when it decodes, and users make these objects themselves.
        if not (self.ratio >= 1 and self.amount >= 0):
            raise ValueError(f"a Rise has a ratio of 1 or more, and an amount of 0 or more; got {self!r}")

    def lies_between(self, before: float, after: float) -> bool:
        """Returns whether a cost that went from `before` to `after` has grown by at least this much."""
        if not after > before:
            return False
        # A negative cost grows by coming closer to zero, so there it is the quotient that is larger.
        reaches_the_ratio = after >= max(before * self.ratio, before / self.ratio)
        return reaches_the_ratio and after - before >= self.amount


class Cost(CaseEvent, tag="cost", kw_only=True, frozen=True):
    """What one call of a benchmark costs by one metric, with that metric's limits."""

    metric: str
    implementation: str
    dataset_id: int = 0
    repetition_id: Count = 0
    value: Number
    unit: str = ""
    listed_from: Rise = Rise()
    blocks_from: Rise | None = None


class Weighing(Event, tag="weighing", kw_only=True, frozen=True, omit_defaults=True):
    """What the project's code costs under one test, in pairs of runs of both trees.

    The line stands in the patch's record, and holds the readings of both sides.
    """

    check: str
    """The test's id. For the cost of an import, it is the module's name."""
    metric: str
    unit: str = ""
    function: str = ""
    """The entry point or the changed function that was weighed."""
    parent: Samples
    patch: Samples
    listed_from: Rise | None = None
    blocks_from: Rise | None = None
    also_blocks_from: Rise | None = None
    """A second limit, with a far larger ratio, for which a smaller amount is enough."""
    only_listed_since: str = ""
    """Why this cost does not block, however much it has risen."""
    elsewhere: list[Number] = []
    """For each pair, how much longer the rest of the test took on the patch, with its fixtures and constructors."""
    within: Amount | None = None
    """For a function that the test does not call itself, the time of the parent's entry points around it."""
    repeats: tuple[Count, Count] | None = None
    """How often one line sent one kind of query, request or command within one call, on the parent and on the patch."""
    basis: Literal["", "new", "unbounded"] = ""
    """Why the line needs no pairs. The patch alone shows a new loop of look-ups or a new stall, or else a statement has
    lost its LIMIT, so that its rows grow with the table."""
    curve: list[tuple[Positive, Amount, Amount]] = []
    """Each size of an input, with its time on the parent and on the patch. The samples are of the last size."""
    parent_further: tuple[Positive, Amount] | None = None
    """A still larger size, with the parent's time for it.

    At the sizes that the patch can be run at, a fixed cost hides the rate at which the parent's time grows.
    """
    causes: list[Cause] = []
    also_in: list[str] = []
    """The other tests that showed this cost."""
    evidence: list[str] = []
    benchmark: str = ""
    """The source of a benchmark that would keep watch on this cost."""
    shown_by: str = ""
    """For the cost of an import, a test that imports the module."""
    code: str = ""
    """A digest of the patch's changes to the code."""


class ChangedStatement(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """A query, without its values, as each tree sends it under one test. It is empty for a tree that sends none."""

    function: str
    line: Count = 0
    parent: str = ""
    patch: str = ""


class Weighed(Event, tag="weighed", kw_only=True, frozen=True):
    """The line that closes the search of costs, with an account of what was weighed and what was not."""

    functions: list[str]
    """The changed functions that were weighed by every metric."""
    done: dict[str, dict[str, str]] = {}
    """For each changed function, what was done, by metric."""
    gaps: dict[str, dict[str, str]] = {}
    """For each changed function that lacks a metric, why nothing was done, by metric."""
    left_out: dict[str, str] = {}
    """Any other changes that were not weighed at all, each with the reason."""
    statements: list[ChangedStatement] = []
