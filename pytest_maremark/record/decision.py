"""The gate's documents: the contract that goes in, the decision that comes out, and the ticket."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from .events import ChangeKind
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
    | Literal["trade"]
)
TestReason = (
    Literal["passed", "fails_on_parent", "not_run", "test_skipped", "test_removed", "already_failing", "flaky"]
    | Literal["regression", "witness_mismatch", "new_test_failed", "shared_variant", "failure_rate_increased"]
)
SuiteReason = Literal["collection_failed", "parent_collection_failed", "settings_changed", "session_failed"]

TICKET_FOLDER = "maremark-tickets"
MAX_TICKET_DAYS = 30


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


class PropertyFinding(Struct, kw_only=True, omit_defaults=True):
    id: str
    reason: PropertyReason
    decision: Ruling | None
    """None for a property that did not run, which has no effect."""
    parent: dict[str, int]
    patch: dict[str, int]
    renamed_from: str | None = None
    witnesses: list[str] = []
    patch_only_seeds: list[int] = []
    no_longer_runs: list[str] = []
    detail: str = ""
    reproduce: list[str] = []


class TestFinding(Struct, kw_only=True, omit_defaults=True):
    __test__ = False
    id: str
    reason: TestReason
    decision: Ruling | None
    parent: dict[str, int] = {}
    patch: dict[str, int] = {}
    """Runs that passed and failed, for a test that failed in the first pass."""
    witnesses: list[str] = []
    detail: str = ""
    reproduce: list[str] = []


class ChangeSummary(Struct, kw_only=True):
    id: str
    benchmarks: int
    properties: int
    tests: int
    kind: ChangeKind
    line: int | None = None
    in_spec: bool = False

    @property
    def is_unchecked(self) -> bool:
        return self.is_code and not (self.benchmarks or self.properties or self.tests)

    @property
    def is_code(self) -> bool:
        """A function of the code under test."""
        return self.kind == "function" and not self.in_spec


class BenchmarkFinding(Struct, kw_only=True):
    id: str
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
    detail: str = ""

    @property
    def name(self) -> str:
        return self.id if self.implementation is None else f"{self.id} {self.implementation}"


class SuiteFinding(Struct, kw_only=True):
    """About a module that does not collect, or about the gate's settings."""

    id: str
    reason: SuiteReason
    decision: Ruling
    detail: str = ""


Finding = PropertyFinding | TestFinding | BenchmarkFinding | SuiteFinding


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
    suite: list[SuiteFinding] = []
    changes: list[ChangeSummary] = []
    notes: list[str] = []
    records: dict[str, RecordReference] = {}
    binding: Binding = Binding()
    contract: Contract | None = None
    ticket: TicketReview | None = None

    @property
    def findings(self) -> list[Finding]:
        return [*self.suite, *self.properties, *self.tests, *self.benchmarks]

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
