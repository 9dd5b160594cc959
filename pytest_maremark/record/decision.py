"""The gate's documents: the contract that goes in, the decision that comes out, and the ticket."""

import datetime
from collections.abc import Callable, Container
from typing import Annotated, Literal

from msgspec import Meta, Struct

from .events import Cause, ChangeKind, SpecEdit
from .protocol import ARTIFACT_VERSION
from .text import digest

Ruling = Literal["incomplete", "reject", "spec_review", "propose_freeze", "accept"]
EXIT_CODES: dict[Ruling, int] = {
    "incomplete": 12,
    "reject": 1,
    "spec_review": 11,
    "propose_freeze": 10,
    "accept": 0,
}
"""In order of precedence."""


def worst_of(rulings: Container[Ruling | None]) -> Ruling:
    """Of findings. One benchmark that stayed undecided takes nothing from the evidence of a break."""
    precedence: tuple[Ruling, ...] = ("reject", *EXIT_CODES)
    return next((ruling for ruling in precedence if ruling in rulings), "accept")


PropertyReason = (
    Literal["not_run", "new_property", "new_property_failed", "property_removed", "spec_changed", "inputs_changed"]
    | Literal["both_pass", "regression", "parent_fail_cleared", "witness_mismatch", "stable_miss"]
    | Literal["failure_rate_increased", "shared_variant", "unaffected"]
)
Verdict = Literal["faster", "slower", "equivalent", "not_slower", "inconclusive", "invalid", "unpaired", "unaffected"]
BenchmarkReason = (
    Verdict
    | Literal["undecided", "over_max_ratio", "more_memory", "new_benchmark", "not_run", "not_compared", "spec_changed"]
    | Literal["benchmark_removed", "benchmark_skipped", "newly_unsupported", "inputs_changed", "result_changed"]
    | Literal["trade", "already_failing", "values_kept"]
)
TestReason = (
    Literal["passed", "fails_on_parent", "not_run", "test_skipped", "test_removed", "already_failing", "flaky"]
    | Literal["regression", "witness_mismatch", "new_test_failed", "shared_variant", "failure_rate_increased"]
    | Literal["old_test_fails"]
)
SuiteReason = Literal[
    "collection_failed",
    "parent_collection_failed",
    "settings_changed",
    "session_failed",
    "pins_not_tested",
    "dependency_dropped",
    "shared_file",
]

TICKET_FOLDER = "maremark-tickets"
MAX_TICKET_DAYS = 30
USUAL_TICKET_DAYS = 14


class Contract(Struct, kw_only=True):
    contract_version: int
    parent_sha: str
    patch_sha: str
    spec_hash: str
    fixture_closure_hash: str
    seeds: tuple[int, ...]
    hash_seed: int = 0

    @property
    def hash(self) -> str:
        return digest(self)


class _Finding(Struct, kw_only=True):
    id: str
    bound_to: str = ""
    """Where it blocks, a digest of what it is about. A ticket holds for as long as this does."""
    covered: bool = False
    suspects: list[str] = []
    """Where it rejects, the changes to the code that it ran; or else those that it reaches."""

    @property
    def name(self) -> str:
        """By which a ticket knows it."""
        return self.id


class PropertyFinding(_Finding, kw_only=True, omit_defaults=True):
    reason: PropertyReason
    decision: Ruling | None
    """None for a property that did not run, which has no effect."""
    parent: dict[str, int]
    patch: dict[str, int]
    renamed_from: str | None = None
    witnesses: list[str] = []
    patch_only_seeds: list[int] = []
    no_longer_runs: list[str] = []
    example: str = ""
    """The smallest input found that fails."""
    paste: str = ""
    assertion: str = ""
    repeats: str = ""
    detail: str = ""
    account: str = ""
    """pytest's own account of the failure."""
    reproduce: list[str] = []


class TestFinding(_Finding, kw_only=True, omit_defaults=True):
    __test__ = False
    reason: TestReason
    decision: Ruling | None
    parent: dict[str, int] = {}
    patch: dict[str, int] = {}
    """Runs that passed and failed, for a test that failed in the user's run."""
    witnesses: list[str] = []
    detail: str = ""
    account: str = ""
    """pytest's own account of the failure on the patch."""
    parent_account: str = ""
    """Only where the parent fails differently."""
    was_printed: bool = False
    """pytest has shown `account` in the user's run."""
    reproduce: list[str] = []


class ChangeSummary(Struct, kw_only=True):
    id: str
    benchmarks: int
    properties: int
    tests: int
    kind: ChangeKind
    line: int | None = None
    in_spec: bool = False
    reached_by: list[str] = []
    """The first of those checks, benchmarks before properties and tests."""
    weighed: bool | None = None
    """Whether the costs of this function were compared by every metric. None where no costs were searched."""
    not_weighed_since: str = ""
    """The reason for its first gap."""
    done: dict[str, str] = {}
    gaps: dict[str, str] = {}
    """By metric, what was done for it, and why nothing was."""

    @property
    def is_unchecked(self) -> bool:
        return self.is_code and not (self.benchmarks or self.properties or self.tests)

    @property
    def is_code(self) -> bool:
        """A function of the code under test."""
        return self.kind == "function" and not self.in_spec


class BenchmarkFinding(_Finding, kw_only=True):
    implementation: str | None = None
    """Set when the benchmark has several."""
    reason: BenchmarkReason
    decision: Ruling | None
    verdict: Verdict | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    margin: float | None = None
    pairs: int = 0
    calls: int = 0
    first_call: bool = False
    """This finding is about first calls alone."""
    parent_us: float | None = None
    patch_us: float | None = None
    parent_first_us: float | None = None
    patch_first_us: float | None = None
    """Where the first call is many times slower than later ones."""
    old_version: bool = False
    """This finding is about the parent's version of a changed benchmark."""
    renamed_from: str | None = None
    detail: str = ""
    explained: bool = False
    """A cause was looked for."""
    causes: list[Cause] = []
    reproduce: str = ""

    @property
    def name(self) -> str:
        return self.id if self.implementation is None else f"{self.id} {self.implementation}"


class CostFinding(_Finding, kw_only=True):
    """A cost of a test, or one of a benchmark beside its time and memory, that moved by enough to be listed."""

    implementation: str | None = None
    reason: Literal["costs_more", "costs_less"]
    decision: Ruling | None
    metric: str
    unit: str = ""
    parent: float
    patch: float
    blocks: bool
    causes: list[Cause] = []
    detail: str = ""
    reproduce: str = ""
    low: float | None = None
    high: float | None = None
    """For a time, the interval of its ratio."""
    subject: str = ""
    """Where the search of costs found it: its cause, or else what was weighed. Each has one finding."""
    weighed: str = ""
    """The entry point, or the changed function, whose cost this is."""
    curve: list[tuple[int, float, float]] = []
    """For each size of the input that the search made, the time on the parent and on the patch."""
    also_in: list[str] = []
    evidence: list[str] = []
    benchmark: str = ""
    code: str = ""

    @property
    def name(self) -> str:
        """Another search may find the same cause through another test."""
        return " ".join(filter(None, (self.subject or self.id, self.implementation, self.metric)))

    @property
    def ratio(self) -> float:
        return 1 + (self.patch - self.parent) / abs(self.parent) if self.parent < 0 else self.patch / (self.parent or 1)


class SuiteFinding(_Finding, kw_only=True):
    """About a module that does not collect, or about the gate's settings."""

    reason: SuiteReason
    decision: Ruling
    detail: str = ""
    account: str = ""


Finding = PropertyFinding | TestFinding | BenchmarkFinding | CostFinding | SuiteFinding


class RecordReference(Struct, kw_only=True):
    path: str
    digest: str


class Binding(Struct, kw_only=True, frozen=True):
    """The one change that a decision or a ticket is about."""

    parent_sha: str = ""
    patch_content: str = ""


class TicketReview(Struct, kw_only=True):
    granted: bool
    notes: list[str]


class Decision(Struct, kw_only=True):
    artifact_version: str = ARTIFACT_VERSION
    decision: Ruling
    contract_hash: str
    line_counts: dict[str, int]
    reasons: list[str] = []
    incomplete: list[str] = []
    properties: list[PropertyFinding] = []
    benchmarks: list[BenchmarkFinding] = []
    tests: list[TestFinding] = []
    costs: list[CostFinding] = []
    suite: list[SuiteFinding] = []
    changes: list[ChangeSummary] = []
    spec_edits: list[SpecEdit] = []
    not_judged: list[str] = []
    """The checks that a partial run did not finish."""
    signable: bool = False
    """A ticket could cover all that blocks."""
    notes: list[str] = []
    records: dict[str, RecordReference] = {}
    binding: Binding = Binding()
    contract: Contract | None = None
    ticket: TicketReview | None = None

    @property
    def findings(self) -> list[Finding]:
        return [*self.suite, *self.properties, *self.tests, *self.benchmarks, *self.costs]

    def keep_only(self, is_kept: Callable[[Finding], bool]) -> None:
        for findings in (self.suite, self.properties, self.tests, self.benchmarks, self.costs):
            findings[:] = [finding for finding in findings if is_kept(finding)]  # type: ignore[misc]

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.decision not in (None, "accept")]

    @property
    def exit_code(self) -> int:
        return 0 if self.ticket and self.ticket.granted else EXIT_CODES[self.decision]


class Cover(Struct, kw_only=True, omit_defaults=True):
    """One finding that a ticket accepts."""

    id: str
    reason: str
    bound_to: str = ""
    """Without this, it holds for the ticket's own parent and patch alone."""
    witnesses: list[str] = []
    max_ratio: Annotated[float, Meta(gt=0, le=1e30)] | None = None


class Ticket(Struct, kw_only=True):
    artifact_version: str = ARTIFACT_VERSION
    signed_by: str
    reason: str
    signed_on: datetime.date
    expires: datetime.date
    binding: Binding
    covers: list[Cover]
