"""What a history found. Commits are full SHAs, and every ratio is a paired one."""

from msgspec import Struct

from .decision import BenchmarkReason
from .events import Cause, Count, Ratio
from .protocol import ARTIFACT_VERSION


class Point(Struct, kw_only=True):
    """A commit's time against the benchmark's first, from the comparisons in between."""

    commit: str
    ratio: Ratio
    low: Ratio
    high: Ratio


class Series(Struct, kw_only=True):
    id: str
    implementation: str | None = None
    first_call: bool = False

    @property
    def key(self) -> tuple[str, str | None, bool]:
        return self.id, self.implementation, self.first_call


class Total(Series, kw_only=True):
    verdict: BenchmarkReason
    ratio: Ratio | None = None
    low: Ratio | None = None
    high: Ratio | None = None
    since: str | None = None
    """The first commit that can run it, if that is not the oldest."""
    creep: Ratio | None = None
    """What the steps leave unexplained."""
    detail: str = ""
    points: list[Point] = []


class Step(Series, kw_only=True, omit_defaults=True):
    commit: str
    subject: str
    since: str | None = None
    """The last commit before it that could run, if that is not its parent."""
    ratio: Ratio
    low: Ratio | None
    high: Ratio | None
    causes: list[Cause] = []


class Break(Struct, kw_only=True, omit_defaults=True):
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
    commit: str
    subject: str
    tags: list[str] = []


class Skipped(Struct, kw_only=True):
    commit: str
    reason: str


class History(Struct, kw_only=True):
    artifact_version: str = ARTIFACT_VERSION
    totals: list[Total]
    steps: list[Step]
    breaks: list[Break]
    costs: list[CostStep] = []
    skipped: list[Skipped]
    notes: list[str]
    commits: list[Commit]
    """The oldest first."""
    exit_code: Count
