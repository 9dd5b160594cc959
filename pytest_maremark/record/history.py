"""The result of a search through many commits, as `history.json` holds it.

Commits are named by their full SHAs. Every ratio comes from timing two commits side by side, and `low` and `high` are
the ends of its interval.
"""

from msgspec import Struct

from .decision import BenchmarkReason
from .events import Cause, Count, Ratio
from .protocol import ARTIFACT_VERSION


class Point(Struct, kw_only=True):
    """A benchmark's time at one commit as a multiple of its time at its first, from the comparisons in between."""

    commit: str
    ratio: Ratio
    low: Ratio
    high: Ratio


class Series(Struct, kw_only=True):
    """One time that is followed through the commits: that of a benchmark's implementation, or of its first call."""

    id: str
    implementation: str | None = None
    first_call: bool = False

    @property
    def key(self) -> tuple[str, str | None, bool]:
        """The key by which a `Total` is matched with the `Step`s of the same series."""
        return self.id, self.implementation, self.first_call


class Total(Series, kw_only=True):
    """How one time changed over the whole range of commits."""

    verdict: BenchmarkReason
    ratio: Ratio | None = None
    low: Ratio | None = None
    high: Ratio | None = None
    since: str | None = None
    """The first commit that can run the benchmark, if that is not the oldest."""
    creep: Ratio | None = None
    """The part of the ratio that the steps leave unexplained."""
    detail: str = ""
    points: list[Point] = []


class Step(Series, kw_only=True, omit_defaults=True):
    """A commit at which one time changed."""

    commit: str
    subject: str
    """The first line of the commit's message."""
    since: str | None = None
    """The last commit before this one that could run, if that is not its parent."""
    ratio: Ratio
    low: Ratio | None
    high: Ratio | None
    causes: list[Cause] = []


class Break(Struct, kw_only=True, omit_defaults=True):
    """The commit from which a check fails. `subject` and `since` are as in a `Step`."""

    id: str
    commit: str
    subject: str
    since: str | None = None
    seed: int | None = None
    detail: str = ""


class CostStep(Break, kw_only=True):
    """The commit from which a cost of a test is past its limit."""

    metric: str


class Commit(Struct, kw_only=True, omit_defaults=True):
    """One commit of the range that was searched."""

    commit: str
    subject: str
    tags: list[str] = []


class Skipped(Struct, kw_only=True):
    """A commit that the search passed over."""

    commit: str
    reason: str


class History(Struct, kw_only=True):
    """All that one search found."""

    artifact_version: str = ARTIFACT_VERSION
    totals: list[Total]
    steps: list[Step]
    breaks: list[Break]
    costs: list[CostStep] = []
    skipped: list[Skipped]
    notes: list[str]
    commits: list[Commit]
    """The oldest commit comes first."""
    exit_code: Count
