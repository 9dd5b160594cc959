"""The gate's documents: the contract that goes in, the decision that comes out, and the ticket that a person signs.

A decision lists findings. Each finding is about one check or one cost, and has a reason and a ruling. The worst of
those rulings is the ruling of the whole decision. `reasons.py` says what each reason means, and `documents.py` reads
and writes the files.

A *witness* tells one failure from another, by its exception's type and its place (`runner/items/witness.py`). The
*search of costs* (`costs/`) *weighs* a changed function: it compares what that costs on both trees under the ordinary
tests.
"""

import datetime
from collections.abc import Callable, Container
from typing import Annotated, Literal

from msgspec import Meta, Struct

from .events import Cause, ChangedStatement, ChangeKind, DifferenceKind, Rise, SpecEdit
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
"""The exit code of each ruling. They are listed in their order of precedence."""


def worst_of(rulings: Container[Ruling | None]) -> Ruling:
    """Returns the ruling that decides, among those of some findings. Without any, it is `accept`.

    Here `reject` comes even before `incomplete`, because a benchmark that stayed undecided takes nothing from the
    evidence that something else broke.
    """
    if "reject" in rulings:
        return "reject"
    for ruling in EXIT_CODES:
        if ruling in rulings:
            return ruling
    return "accept"


PropertyReason = Literal[
    "not_run",
    "new_property",
    "new_property_failed",
    "property_removed",
    "spec_changed",
    "inputs_changed",
    "both_pass",
    "regression",
    "parent_fail_cleared",
    "witness_mismatch",
    "stable_miss",
    "failure_rate_increased",
    "shared_variant",
    "unaffected",
]
Verdict = Literal["faster", "slower", "equivalent", "not_slower", "inconclusive", "invalid", "unpaired", "unaffected"]
"""What a comparison of two times showed. Each verdict can also be the reason of a benchmark's finding."""
BenchmarkReason = Literal[
    Verdict,
    "undecided",
    "over_max_ratio",
    "more_memory",
    "new_benchmark",
    "not_run",
    "not_compared",
    "spec_changed",
    "benchmark_removed",
    "benchmark_skipped",
    "newly_unsupported",
    "inputs_changed",
    "result_changed",
    "trade",
    "already_failing",
    "values_kept",
]
TestReason = Literal[
    "passed",
    "fails_on_parent",
    "not_run",
    "test_skipped",
    "test_removed",
    "already_failing",
    "flaky",
    "regression",
    "witness_mismatch",
    "new_test_failed",
    "shared_variant",
    "failure_rate_increased",
    "old_test_fails",
]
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
"""The name of the folder in which a project keeps its tickets."""
MAX_TICKET_DAYS = 30
"""A ticket is valid for at most this many days, so that no exception becomes permanent."""
USUAL_TICKET_DAYS = 14
"""A ticket is valid for this many days, unless its signer names a date."""


class Contract(Struct, kw_only=True):
    """What two separate runs agree on beforehand, so that they draw the same inputs and each is bound to its commit."""

    contract_version: int
    parent_sha: str
    patch_sha: str
    spec_hash: str
    fixture_closure_hash: str
    seeds: tuple[int, ...]
    hash_seed: int = 0

    @property
    def hash(self) -> str:
        """The digest by which a record names the contract that it was made under."""
        return digest(self)


class _Finding(Struct, kw_only=True):
    """What all findings share. Each kind adds its `reason`, and its ruling in a field named `decision`."""

    id: str
    bound_to: str = ""
    """If the finding blocks, a digest of what it is about. A ticket for it holds for as long as this stays the same."""
    covered: bool = False
    """A ticket covers the finding."""
    suspects: list[str] = []
    """If the finding rejects, the changes to the code that its check ran, or else those that the check reaches."""

    @property
    def name(self) -> str:
        """The name by which a ticket refers to this finding."""
        return self.id


class PropertyFinding(_Finding, kw_only=True, omit_defaults=True):
    """The judgement of one property, over all of its seeds."""

    reason: PropertyReason
    decision: Ruling | None
    """This is None for a property that did not run, which has no effect on the decision."""
    parent: dict[str, int]
    """How many seeds passed and failed on the parent, under the keys `pass` and `fail`."""
    patch: dict[str, int]
    """The same counts for the patch."""
    renamed_from: str | None = None
    witnesses: list[str] = []
    patch_only_seeds: list[int] = []
    """The seeds that fail only on the patch."""
    no_longer_runs: list[str] = []
    """The functions that the property ran on the parent, and does not run on the patch."""
    example: str = ""
    """The smallest input found that fails."""
    paste: str = ""
    """An `@example` line with that input, to paste above the test."""
    assertion: str = ""
    repeats: str = ""
    """How that input fared when it was run again on both trees, in words."""
    detail: str = ""
    account: str = ""
    """pytest's own account of the failure."""
    reproduce: list[str] = []


class TestFinding(_Finding, kw_only=True, omit_defaults=True):
    """The judgement of one ordinary test."""

    __test__ = False  # pytest must not collect this class, despite its name.

    reason: TestReason
    decision: Ruling | None
    parent: dict[str, int] = {}
    """For a test that failed in the user's run, how many runs on the parent passed and failed."""
    patch: dict[str, int] = {}
    """The same counts for the patch."""
    witnesses: list[str] = []
    detail: str = ""
    account: str = ""
    """pytest's own account of the failure on the patch."""
    parent_account: str = ""
    """pytest's own account of the failure on the parent, but only if the test fails differently there."""
    diff: str = ""
    """If its old version fails on the patch, the lines of the test that the patch removes and adds."""
    is_weakened: bool = False
    """Its old version fails on the patch, and no new version fails on the parent. So nothing tests the change."""
    was_printed: bool = False
    """pytest has already shown `account` in the user's run."""
    reproduce: list[str] = []


class BenchmarkFinding(_Finding, kw_only=True):
    """The judgement of one benchmark, or of one of its implementations."""

    implementation: str | None = None
    """This is set if the benchmark has several implementations."""
    reason: BenchmarkReason
    decision: Ruling | None
    verdict: Verdict | None = None
    ratio: float | None = None
    """The patch's time as a multiple of the parent's. `low` and `high` are the ends of its interval."""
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
    """The times of the first calls are given if a first call is many times slower than later ones."""
    patch_first_us: float | None = None
    old_version: bool = False
    """This finding is about the parent's version of a changed benchmark."""
    renamed_from: str | None = None
    detail: str = ""
    explained: bool = False
    """A cause was looked for, even if `causes` is empty."""
    causes: list[Cause] = []
    reproduce: str = ""

    @property
    def name(self) -> str:
        return self.id if self.implementation is None else f"{self.id} {self.implementation}"


class CostFinding(_Finding, kw_only=True):
    """A cost that moved by enough to be listed. It is a test's, or a benchmark's beside its time and memory."""

    implementation: str | None = None
    reason: Literal["costs_more", "costs_less"]
    decision: Ruling | None
    metric: str
    unit: str = ""
    parent: float
    patch: float
    blocks: bool
    blocks_from: Rise | None = None
    """The limit from which it would block, if the search of costs found it."""
    only_listed_since: str = ""
    """Why it would not block at any size."""
    causes: list[Cause] = []
    detail: str = ""
    reproduce: str = ""
    low: float | None = None
    """For a time, `low` and `high` are the ends of the interval of its ratio."""
    high: float | None = None
    subject: str = ""
    """If the search of costs found this, it names the cause, or else what was weighed. Each subject has one finding."""
    weighed: str = ""
    """The function whose cost this is: a changed one, or an *entry point*, which the test calls itself."""
    curve: list[tuple[int, float, float]] = []
    """Each size of the input that the search made, with its time on the parent and on the patch."""
    # These four come from the `weighing` line, and `events.Weighing` describes them.
    also_in: list[str] = []
    evidence: list[str] = []
    benchmark: str = ""
    code: str = ""

    @property
    def name(self) -> str:
        """The name by which a ticket refers to this finding.

        It prefers the subject to the test's id, because another search may find the same cause through another test.
        """
        parts = (self.subject or self.id, self.implementation, self.metric)
        return " ".join(part for part in parts if part)

    @property
    def ratio(self) -> float:
        """The patch's cost as a multiple of the parent's. It is above 1 for a rise, also from a negative cost."""
        if self.parent < 0:
            return 1 + (self.patch - self.parent) / abs(self.parent)
        return self.patch / (self.parent or 1)  # A cost of 0 on the parent counts as 1.


class DifferenceFinding(_Finding, kw_only=True):
    """A call that the patch answers differently. Its `id` is that of the test from whose call it was made."""

    reason: Literal["behaviour_differs", "behaviour_changed"]
    decision: Ruling | None
    blocks: bool
    tested: bool
    """Some test of the patch shows the change, since it fails on the parent."""
    # These come from the `behaviour` line, and `events.Behaviour` describes them.
    function: str
    line: int | None = None
    kind: DifferenceKind
    call: str
    parent: str
    patch: str
    pin: str = ""
    tests: list[str] = []
    code: str = ""
    detail: str = ""
    reproduce: str = ""

    @property
    def name(self) -> str:
        """The name by which a ticket refers to this finding. Another search may come upon another call."""
        return f"{self.function} {self.kind}"


class SuiteFinding(_Finding, kw_only=True):
    """A finding that belongs to no one check, such as a module that does not collect, or a changed setting."""

    reason: SuiteReason
    decision: Ruling
    detail: str = ""
    account: str = ""


Finding = PropertyFinding | TestFinding | BenchmarkFinding | CostFinding | DifferenceFinding | SuiteFinding


class ChangeSummary(Struct, kw_only=True):
    """One change of the patch, with the number of checks of each kind that ran it, and how far it was weighed."""

    id: str
    benchmarks: int
    properties: int
    tests: int
    kind: ChangeKind
    line: int | None = None
    in_spec: bool = False
    reached_by: list[str] = []
    """The ids of the first few of those checks, with benchmarks before properties and tests."""
    weighed: bool | None = None
    """Whether the costs of this function were compared by every metric. It is None if no costs were searched."""
    not_weighed_since: str = ""
    """If it was not weighed, the reason for the first gap."""
    done: dict[str, str] = {}
    """What was done to weigh it, by metric."""
    gaps: dict[str, str] = {}
    """Why nothing was done, by metric."""
    compared_calls: int = 0
    """The search of differences has compared so many calls that ran this function."""
    not_compared_since: str = ""
    """Why it compared none, if it ran and both trees have the function."""
    unrun_lines: list[int] = []
    """No test runs these changed lines of it."""
    may_run_in_a_child: bool = False
    """They may run in a process that a test starts, which is not watched."""

    @property
    def is_unchecked(self) -> bool:
        """Whether this is a function of the code under test that no check ran."""
        return self.is_code and not (self.benchmarks or self.properties or self.tests)

    @property
    def is_code(self) -> bool:
        """Whether this is a function of the code under test."""
        return self.kind == "function" and not self.in_spec


class RecordReference(Struct, kw_only=True):
    """One of the records that a decision was worked out from."""

    path: str
    digest: str


class Binding(Struct, kw_only=True, frozen=True):
    """The one patch that a decision or a ticket is about: its parent commit, and a digest of its files."""

    parent_sha: str = ""
    patch_content: str = ""


class TicketReview(Struct, kw_only=True):
    """Whether the tickets that were given let a blocked patch pass, with remarks on them."""

    granted: bool
    notes: list[str]


class Decision(Struct, kw_only=True):
    """The gate's answer about one patch, with all findings that it rests on."""

    artifact_version: str = ARTIFACT_VERSION
    decision: Ruling
    contract_hash: str
    line_counts: dict[str, int]
    """The number of `property` lines in each side's record."""
    reasons: list[str] = []
    incomplete: list[str] = []
    """Why the decision is incomplete, if it is."""
    properties: list[PropertyFinding] = []
    benchmarks: list[BenchmarkFinding] = []
    tests: list[TestFinding] = []
    costs: list[CostFinding] = []
    differences: list[DifferenceFinding] = []
    compared_calls: int = 0
    """The search of differences has made so many calls on both trees."""
    suite: list[SuiteFinding] = []
    changes: list[ChangeSummary] = []
    statements: list[ChangedStatement] = []
    """The queries that the compared tests send in another form than on the parent."""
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
        return [*self.suite, *self.properties, *self.tests, *self.benchmarks, *self.costs, *self.differences]

    def keep_only(self, is_kept: Callable[[Finding], bool]) -> None:
        """Removes the findings that do not pass `is_kept`, in place."""
        for findings in (self.suite, self.properties, self.tests, self.benchmarks, self.costs, self.differences):
            findings[:] = [finding for finding in findings if is_kept(finding)]  # type: ignore[misc]

    @property
    def blocking(self) -> list[Finding]:
        """The findings that stand in the way of `accept`, whether or not a ticket covers them."""
        return [finding for finding in self.findings if finding.decision not in (None, "accept")]

    @property
    def exit_code(self) -> int:
        """The exit code of the ruling, or 0 if a ticket lets the patch pass."""
        if self.ticket and self.ticket.granted:
            return 0
        return EXIT_CODES[self.decision]


class Cover(Struct, kw_only=True, omit_defaults=True):
    """One finding that a ticket accepts."""

    id: str
    """The finding's `name`."""
    reason: str
    bound_to: str = ""
    """The finding's `bound_to`. Without it, the cover holds only for the ticket's own parent and patch."""
    witnesses: list[str] = []
    """For a check that fails, the failures that are accepted."""
    max_ratio: Annotated[float, Meta(gt=0, le=1e30)] | None = None
    """For a time or a cost that rose, the largest ratio that is accepted."""


class Ticket(Struct, kw_only=True):
    """A person's signed acceptance of findings that would otherwise block, until it expires."""

    artifact_version: str = ARTIFACT_VERSION
    signed_by: str
    reason: str
    signed_on: datetime.date
    expires: datetime.date
    binding: Binding
    covers: list[Cover]
