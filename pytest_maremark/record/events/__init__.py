"""The lines of a record. A field with a default may be absent from a file."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from pytest_maremark.record.environment import Environment
from pytest_maremark.record.policy import Parameters, Policy
from pytest_maremark.record.protocol import ARTIFACT_VERSION, PROTOCOL_VERSION, SUITE_ERROR_RATE, Margin, Protocol
from pytest_maremark.record.text import digest
from pytest_maremark.session.job import dealt_to
from pytest_maremark.settings import MARGIN, MARGIN_MEMORY, Outliers, SpecReview

T = TypeVar("T")

# The bounds keep every later sum, logarithm and axis finite.
Microseconds = Annotated[float, Meta(ge=0, le=1e15)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Number = Annotated[float, Meta(ge=-1e30, le=1e30)]
Ratio = Annotated[float, Meta(ge=1e-30, le=1e30)]
Rate = Annotated[float, Meta(ge=1e-15, le=0.5)]

Side = Literal["parent", "patch"]
OutcomeKind = Literal[
    "value", "raised", "flagged", "unsupported", "expected_difference", "parse_failure", "aborted", "timeout"
]
ValidationStatus = Literal["valid", "invalid", "unsupported", "expected_difference"]
CandidateStatus = Literal["scored", "build_failed", "invalid", "unsupported", "over_cost", "untimed"]
BenchmarkStatus = Literal[
    "pass",  # validated and timed
    "invalid",  # an implementation is wrong; the others were timed
    "over_limit",  # timed, and past its max_ratio
    "fail",  # the test failed, so nothing has a time
    "timeout",  # it did not end within maremark_timeout
    "skipped",  # skipped or xfailed, or it had nothing to time
    "absent",  # the patch no longer has it
]
TIMED_STATUSES = ("pass", "invalid", "over_limit")
StopReason = Literal["decided", "bounded", "not_comparable", "out_of_budget", "out_of_looks", "out_of_time"]
CheckKind = Literal["benchmark", "property", "test"]
ChangeKind = Literal["function", "removed", "statement", "file", "native", "dependency"]
KEPT = "kept"
LAZY = "an iterator"
WHOLE_TREE = ("pytest's start", "the tree")
"""In place of a module, in a collection error."""
OUT_OF_TIME = "--maremark-deadline left no time"
BENCHMARK_ITSELF = "the benchmark"


class Event(Struct, tag_field="type", kw_only=True, frozen=True):
    """One line of a record. It never changes once it is made."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Planned(Struct, kw_only=True, omit_defaults=True):
    id: str
    spec_hash: str
    fixture_hash: str

    @property
    def hashes(self) -> tuple[str, str]:
        return self.spec_hash, self.fixture_hash


class PlannedProperty(Planned, kw_only=True):
    seeds: tuple[int, ...] | None = None
    """Only when they are not the run's whole schedule."""
    helpers: dict[str, str] = {}
    """Digests of what it leans on outside the spec: the library's checking helpers, and data files."""


class PlannedBenchmark(Planned, kw_only=True):
    margin: Margin | None = None
    """From the item's marker."""
    protocol: str | None = None
    """From the item's marker too."""
    code: str = ""
    """In a plain run, a digest of all the code that it can run. Empty where that cannot be told."""
    old_version: bool = False
    """The patch changed it, so the parent's version is timed on both trees too, under `old_version_id`."""
    asv: bool = False
    """Plain pytest does not run it."""


def old_version_id(benchmark: str) -> str:
    return f"{benchmark} (old version)"


class Plan(Struct, kw_only=True):
    """What the run promises to write a line for."""

    properties: list[PlannedProperty] = []
    benchmarks: list[PlannedBenchmark] = []
    tests: list[str] = []

    @property
    def checks(self) -> list[Planned]:
        """Those that have a spec hash, which ordinary tests do not."""
        return [*self.benchmarks, *self.properties]

    def only(self, is_kept: Callable[[str], bool]) -> "Plan":
        return Plan(
            properties=[check for check in self.properties if is_kept(check.id)],
            benchmarks=[check for check in self.benchmarks if is_kept(check.id)],
            tests=self.tests,
        )

    @property
    def hash(self) -> str:
        return digest([self.properties, sorted(self.benchmarks, key=lambda planned: planned.id), *sorted(self.tests)])


class Tree(Struct, kw_only=True):
    """The source that ran. Outside git, every field is empty."""

    revision: str = ""
    dirty: bool = False
    ancestors: list[str] = []
    """The revision's latest ancestors, abbreviated."""
    content: str = ""
    """A digest of all files, committed or not, without the tickets."""
    code: str = ""
    """The same without documents."""
    native: str = ""


class Shard(Struct, frozen=True):
    index: Positive = 1
    count: Annotated[int, Meta(ge=1, le=10_000)] = 1

    def part_of(self, places: Mapping[T, Any]) -> set[T]:
        """Those with one place stay together."""
        return set(dealt_to(self.index, self.count, places))


class Rerun(Struct, frozen=True):
    """What a command that judges one benchmark again takes over from this run."""

    root: str
    """The way from where pytest was started to where ids start."""
    options: list[str]


class Run(Event, tag="run", kw_only=True, frozen=True):
    """The header: version marks, seeds, settings, environment, source tree, and the plan of what will run."""

    artifact_version: str = ARTIFACT_VERSION
    protocol_version: str = PROTOCOL_VERSION
    run_id: str
    seeds: tuple[int, ...]
    hash_seed: int | None = None
    selection: list[str] = []
    """Paths and filters from the command line."""
    settings: dict[str, str] = {}
    """The gate's settings in this tree's configuration file."""
    pytest_settings: dict[str, str] | None = None
    """Those of pytest's own that may decide what passes."""
    contract_hash: str | None = None
    side: Side | None = None
    pairing: str | None = None
    """Shared by the two records whose benchmarks were timed in turns."""
    shard: Shard = Shard()
    suite_hash: str = ""
    """A digest of the plan before it was split into shards."""
    suite_benchmarks: Count = 0
    margin: Margin = MARGIN
    memory_margin: Margin = MARGIN_MEMORY
    strict: bool = False
    spec_review: SpecReview = "always"
    rerun: Rerun | None = None
    outliers: Outliers = "report"
    protocol: Protocol = Protocol()
    environment: Environment = msgspec.field(default_factory=Environment)
    tree: Tree = msgspec.field(default_factory=Tree)
    plan: Plan


class Planning(Event, tag="plan", kw_only=True, frozen=True):
    """The rest of a gate run's header. The user's tests run first, so it is not known when the record begins."""

    run_id: str
    selection: list[str] = []
    settings: dict[str, str] = {}
    pytest_settings: dict[str, str] | None = None
    suite_hash: str = ""
    suite_benchmarks: Count = 0
    rerun: Rerun | None = None
    environment: Environment = msgspec.field(default_factory=Environment)
    plan: Plan


class Started(Event, tag="started", kw_only=True, frozen=True):
    """Written before an item runs, so that a hung run names it."""

    item: str


class Failure(Struct, kw_only=True):
    where: str = ""
    message: str = ""
    account: str = ""
    """pytest's own: the values, the traceback and the output."""
    other_witnesses: list[str] = []
    replay_command: str = ""
    replay_arguments: list[str] = []
    replay_timeout_ms: Count = 0


class Property(Event, tag="property", kw_only=True, gc=False, frozen=True):
    """One seed's status, its witness, and a digest of the inputs drawn."""

    property_id: str
    seed: int
    status: Literal["pass", "fail"]
    witness: str | None = None
    """Exception type and assertion id."""
    inputs: str = ""
    """A digest of everything drawn."""
    trail: str = ""
    """Four digits of that digest after 1, 2, 4, ... examples, up to the first failure."""
    failure: Failure | None = None
    subtests: tuple[Count, Count] | None = None
    """How many passed, and how many were skipped."""


class Part(Struct, array_like=True, frozen=True):
    """One value of an outline, or all its values at like places, such as `result[*].id`.

    It holds a size, digests of its exact values in order and in any order, a weighted sum of its floats with the slack
    that rounding allows, and a text that only tells its shape. A digest stands for the keys of a mapping.
    """

    size: Count = 1
    ordered: str = ""
    unordered: str = ""
    total: float = 0
    slack: float = 0
    text: str = ""
    optional: bool = False
    own: bool = False
    """It lies in an input of one of the project's classes, which is the thing under test and may differ."""


AMOUNT = "the amount in "
"""Begins the name of a part that has only the size of such an input's attribute, and the slack by which it may fall."""
Outline = dict[str, Part]


class Drawn(Event, tag="drawn", kw_only=True, frozen=True):
    """What a property was given on its first seed; or, `again`, on a seed that the parent ran a second time."""

    property_id: str
    seed: int
    pool: str = ""
    """A digest of the literals that Hypothesis drew from. Draws from different pools do not compare."""
    values: Outline = {}
    assertions: dict[str, bool] = {}
    """In the gate, whether each assertion of the spec's functions ran, by its text."""
    inputs: str = ""
    again: bool = False


class Skip(Event, tag="skip", kw_only=True, gc=False, frozen=True):
    """A skipped or xfailed seed."""

    property_id: str
    seed: int
    kind: Literal["skipped", "xfailed"]
    reason: str = ""


class Test(Event, tag="test", kw_only=True, frozen=True, omit_defaults=True):
    """One run of a test in a real pytest session. Benchmarks and properties have such a line too."""

    __test__ = False
    id: str
    status: Literal["pass", "fail", "skip"]
    round: Count = 0
    """0 for the user's run, and for the parent's answer to it."""
    in_order: bool = False
    """A repeat that followed all the tests that came before it in the user's run."""
    in_copy: bool = False
    """In round 0: it ran in the patch's copy, which has another build or other dependencies than the checkout."""
    when_weighed: bool = False
    """In round 0: it passed in the user's run, and failed as its costs were weighed, and in a plain session too."""
    witness: str | None = None
    failure: Failure | None = None
    """Where it passed, that was on a retry, and this is its first attempt."""
    reason: str = ""


class NotReached(Event, tag="not_reached", kw_only=True, frozen=True):
    """Tests that pytest had collected, and did not get to."""

    tests: list[str]
    reason: str


class EarlierTest(Event, tag="earlier_test", kw_only=True, frozen=True):
    """A test passes alone, and fails after these tests, or once these modules have been collected."""

    check: str
    after: list[str]
    reproduce: list[str] = []


class OldTestFails(Event, tag="old_test_fails", kw_only=True, frozen=True):
    """The parent's version of an edited test passes on the parent, and fails on the patch's code."""

    check: str
    cause: str


class Silenced(Event, tag="silenced", kw_only=True, frozen=True):
    """An ordinary test that is skipped, or is gone, although no edit to the spec says so."""

    check: str


class Leftover(Event, tag="leftover", kw_only=True, frozen=True):
    """A check was handed state that the patch's code had left outside its tree."""

    check: str
    path: str
    """Empty where the state lies in a server."""


class FailsOnParent(Event, tag="fails_on_parent", kw_only=True, frozen=True):
    """A new or changed check that passes on the patch, run on the parent's code."""

    check: str
    cause: str


class Change(Struct, kw_only=True, omit_defaults=True):
    id: str
    kind: ChangeKind
    line: Count | None = None
    in_spec: bool = False
    at_import: bool = False
    """It ran as modules were imported, and so for every check that reaches it."""
    for_every_test: bool = False
    """The user's run met it outside any one test, or could not tell which tests did."""


class Changes(Event, tag="changes", kw_only=True, frozen=True):
    """Each function, statement, file or dependency that differs between the trees."""

    changes: list[Change]


class Reach(Event, tag="reach", kw_only=True, frozen=True):
    """The changes that one check ran or read on the patch, and the others that may affect it."""

    check: str
    kind: CheckKind
    ran: list[str] = []
    reached: list[str] = []
    code: str = ""
    """A digest of the code that it runs, and of those changes on both sides."""


class Unaffected(Event, tag="unaffected", kw_only=True, frozen=True):
    """Stands for all the lines of a check that passed the first pass, and reaches no change."""

    check: str


class LostCoverage(Event, tag="lost_coverage", kw_only=True, frozen=True):
    """Functions that a property ran on the parent, and no longer runs although they exist."""

    property_id: str
    functions: list[str]


class OldSpec(Event, tag="old_spec", kw_only=True, frozen=True):
    """The parent's version of a changed or removed property, run on the patch's code."""

    property_id: str
    passed: Count
    failed: Count
    detail: str = ""
    strengthened: bool = False
    """The patch's version only asks for more."""
    other_inputs: str = ""
    """How its draws differ from those on the parent."""
    predicates: list[str] = []
    """The spec is the same, and it is these functions of the code that were run as the parent has them."""


class SpecEdit(Event, tag="spec_edit", kw_only=True, frozen=True):
    """One changed test, helper, fixture or data file, with the properties that lean on it."""

    part: str
    path: str = ""
    line: Count | None = None
    diff: str
    properties: list[str]


class Example(Event, tag="example", kw_only=True, frozen=True):
    """The smallest input found that fails as this seed did, and equal repeats of it on both trees."""

    property_id: str
    seed: int
    witness: str
    input: str = ""
    paste: str = ""
    assertion: str = ""
    message: str = ""
    choices: str = ""
    repeats: Count = 0
    failed_on_parent: Count = 0
    failed_on_patch: Count = 0


class Calls(Struct, array_like=True, frozen=True):
    """Of one function by another, in one call of a benchmark, under the profiler."""

    caller: str
    callee: str
    count: Annotated[float, Meta(ge=0, le=1e15)]
    total_us: Microseconds


class Profile(Event, tag="profile", kw_only=True, frozen=True):
    """Who calls whom in one benchmark of a plain run."""

    check: str
    implementation: str
    calls: list[Calls]


class Cause(Struct, kw_only=True, frozen=True):
    function: str
    """The id of a change."""
    share: Annotated[float, Meta(ge=0, le=1)] | None = None
    """Of the time that was added or saved."""
    line: Count | None = None
    detail: str = ""


class Explanation(Event, tag="explanation", kw_only=True, frozen=True):
    """Of a benchmark that is slower or faster. It has no cause if none was found."""

    check: str
    implementation: str | None = None
    first_call: bool = False
    old_version: bool = False
    causes: list[Cause] = []
    parent: list[Calls] = []
    patch: list[Calls] = []


class CollectionError(Event, tag="collection_error", kw_only=True, frozen=True):
    """A module that did not collect."""

    module: str
    message: str = ""
    account: str = ""

    def hides(self, check: str) -> bool:
        """Whether the check lies in the class, module or folder that did not load."""
        return self.module in ("", ".") or check.startswith((f"{self.module}::", f"{self.module}/"))


class SessionFailure(Event, tag="session_failure", kw_only=True, frozen=True):
    """pytest ended in failure for a reason that is no test's, as when `pytest_sessionfinish` sets its status."""

    message: str
    account: str = ""


class UntestedPins(Event, tag="untested_pins", kw_only=True, frozen=True):
    """A file of pins changed in a way that no side can be given, and both ran on what is installed."""

    path: str
    packages: list[str] = []
    is_condas: bool = True


class DroppedImport(Event, tag="dropped_import", kw_only=True, frozen=True):
    """The patch takes a distribution out of `file`, and its code still imports it."""

    package: str
    file: str
    module: str
    where: str


class BreakingBump(Event, tag="breaking_bump", kw_only=True, frozen=True):
    """These tests pass, or these modules load, once these bumps are taken back."""

    checks: list[str]
    bumps: list[str]


class Difference(Event, tag="difference", kw_only=True, frozen=True):
    """The words for a changed input or result. Outlines are stored without any."""

    check: str
    implementation: str | None = None
    reason: str
    detail: str


class CaseEvent(Event, kw_only=True, frozen=True):
    case: str = ""


class Case(CaseEvent, tag="case", kw_only=True, frozen=True):
    """What a benchmark measures, and by which rules."""

    implementations: list[str]
    """The first is the baseline."""
    versions: dict[str, str] = {}
    function: str = ""
    parameters: dict[str, str] = {}
    scale: str | None = None
    scale_value: Number | None = None
    setup: str | None = None
    time_setup: bool = False
    copied_arguments: bool = False
    fingerprints: list[str] = []
    """One for each dataset."""
    endless: bool = False
    """Its result does not end, so only the first items were timed."""
    timed: bool = True
    """False where only its `cost` lines count."""
    one_shot: bool = False
    """A process can make its call only once."""
    timer: str | None = None
    """The name of the user's own clock."""
    timed_spec: str = ""
    """Where it was traced, a digest of the spec's own code that runs inside the timer."""
    margin: Margin = MARGIN
    error_rate: Rate = SUITE_ERROR_RATE
    """This case's share of the suite's."""
    luck: Margin = 0
    """By how much one process's memory layout may favour an implementation. A smaller difference needs fresh ones."""
    protocol: str = "default"
    max_ratio: dict[str, Number] = {}
    work: tuple[Number, str] | None = None
    # What a test sets on pytest-benchmark's fixture.
    label: str | None = None
    group: str | None = None
    extra_info: dict[str, Any] = {}


class Validation(CaseEvent, tag="validation", kw_only=True, frozen=True):
    """One implementation's outcome on one dataset."""

    implementation: str
    dataset_id: int = 0
    status: ValidationStatus
    oracle: str = ""
    actual_kind: str = "value"
    reason: str = ""


class ValidationFailure(CaseEvent, tag="validation_failure", kw_only=True, frozen=True):
    """What was expected and what came, the smallest input that fails, and the command to replay it."""

    implementation: str = ""
    dataset_id: int = 0
    oracle: str = ""
    actual_kind: str = "value"
    reason: str = ""
    expected: str = ""
    actual: str = ""
    step_id: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""
    original_fingerprint: str = ""
    minimal_fingerprint: str = ""
    minimal_input: str = ""
    shrink_path: list[str] = []
    replay_command: str = ""
    replay_arguments: list[str] = []
    replay_timeout_ms: Count = 0


class Work(CaseEvent, tag="work", kw_only=True, frozen=True):
    """What one process gave the benchmark, and what each implementation returned."""

    inputs: Outline = {}
    results: dict[str, Outline] = {}


def ended_its_process(witness: str | None) -> bool:
    """By a hang or a crash. An exception such as `TimeoutError` is an ordinary failure."""
    return witness is not None and (witness == "Timeout" or witness.startswith("Crash#"))


def command_of(failure: Failure | ValidationFailure | None) -> str:
    """As a shell takes it."""
    return shlex.join([failure.replay_command, *failure.replay_arguments]) if failure and failure.replay_command else ""


class Calibration(CaseEvent, tag="calibration", kw_only=True, frozen=True):
    """The batch size that was fixed."""

    implementation: str
    dataset_id: int = 0
    repetition_id: int = 0
    batch_iterations: Count
    elapsed_us: Microseconds
    target_elapsed_us: Microseconds = 0


class Observation(CaseEvent, tag="observation", kw_only=True, gc=False, frozen=True):
    """One timed batch.

    `elapsed_us` is the time of one call, and `preempted_us` the part of it in which another process had the core.
    Observations pair by `dataset_id`, `repetition_id` (the fresh process, from 1) and `block_id`. One that is not
    `valid`, or whose `batch_sink` is not `kept`, never becomes a number. An `exploratory` one never enters a verdict.
    """

    artifact_version: str = ARTIFACT_VERSION
    case: str
    implementation: str
    dataset_id: Count
    repetition_id: Count = 0
    """0 in the recording process; fresh processes count from 1."""
    block_id: Count | None = None
    cycle_id: Count | None = None
    position: Count | None = None
    phase: Literal["exploratory", "confirmatory"] = "confirmatory"
    elapsed_us: Microseconds
    """For one call."""
    preempted_us: Microseconds = 0
    """The part of `elapsed_us` in which other work had the core."""
    iterations: Positive
    valid: bool = True
    batch_sink: str = KEPT
    at_once: bool = False
    """Its rivals ran at the same time, on the same core."""

    @property
    def own_us(self) -> float:
        return self.elapsed_us - self.preempted_us

    @property
    def usable(self) -> bool:
        return self.valid and self.batch_sink == KEPT and self.own_us > 1e-9

    def discarded(self, reason: str) -> "Observation":
        return msgspec.structs.replace(self, valid=False, batch_sink=f"discarded:{reason}")


def calls_in(lines: Iterable[object]) -> int:
    return sum(line.iterations for line in lines if isinstance(line, Observation))


class Yardstick(CaseEvent, tag="yardstick", kw_only=True, frozen=True):
    """The median time of a fixed workload, run between this case's cycles."""

    elapsed_us: Annotated[float, Meta(ge=1e-9, le=1e15)]
    others_us: list[Annotated[float, Meta(ge=1e-9, le=1e15)]] = []
    """Of other kinds of work."""


class FirstCall(CaseEvent, tag="first_call", kw_only=True, frozen=True):
    """The time of an implementation's first call in one process."""

    implementation: str
    repetition_id: Count = 0
    elapsed_us: Microseconds
    """Without collections, and time lost to other processes."""


class Counted(CaseEvent, tag="counted", kw_only=True, frozen=True):
    """The lines of Python that one call runs."""

    implementation: str
    lines: Count


class Memory(CaseEvent, tag="memory", kw_only=True, frozen=True):
    """The peak allocation of one call."""

    implementation: str
    dataset_id: int = 0
    peak_bytes: Count


class Rise(Struct, frozen=True):
    """How much a cost must grow: to `ratio` times as much, and by `amount` too."""

    ratio: Annotated[float, Meta(ge=1, le=1e30)] = 1
    amount: Annotated[float, Meta(ge=0, le=1e30)] = 0

    def __post_init__(self) -> None:
        if not (self.ratio >= 1 and self.amount >= 0):
            raise ValueError(f"a Rise has a ratio of 1 or more, and an amount of 0 or more; got {self!r}")

    def lies_between(self, before: float, after: float) -> bool:
        return (
            after > before and after >= max(before * self.ratio, before / self.ratio) and after - before >= self.amount
        )


class Cost(CaseEvent, tag="cost", kw_only=True, frozen=True):
    """What one call costs by one metric, with that metric's limits."""

    metric: str
    implementation: str
    dataset_id: int = 0
    repetition_id: Count = 0
    value: Number
    unit: str = ""
    listed_from: Rise = Rise()
    blocks_from: Rise | None = None


Amount = Annotated[float, Meta(ge=0, le=1e30)]
Samples = Annotated[list[Amount], Meta(min_length=1, max_length=1000)]


class Weighing(Event, tag="weighing", kw_only=True, frozen=True, omit_defaults=True):
    """What the project's code costs under one test, in pairs of runs of both trees. The patch's record has both."""

    check: str
    """For an import, the module's name."""
    metric: str
    unit: str = ""
    function: str = ""
    """The entry point or the changed function that was weighed."""
    parent: Samples
    patch: Samples
    listed_from: Rise | None = None
    blocks_from: Rise | None = None
    also_blocks_from: Rise | None = None
    """A far larger ratio, for which a smaller amount is enough."""
    elsewhere: list[Number] = []
    """For each pair, how much longer the rest of the test took on the patch, with its fixtures and constructors."""
    within: Amount | None = None
    """For a function that the test does not call itself, the time of the parent's entry points around it."""
    repeats: tuple[Count, Count] | None = None
    """How often one line sent one kind of thing within one call, on the parent and on the patch."""
    curve: list[tuple[Positive, Amount, Amount]] = []
    """For each size of an input, the time on the parent and on the patch. The pairs are of the last size."""
    parent_further: tuple[Positive, Amount] | None = None
    """A larger size, with the parent's time. A fixed cost hides its rate at the sizes that the patch can be run at."""
    causes: list[Cause] = []
    also_in: list[str] = []
    """Other tests that showed it."""
    evidence: list[str] = []
    benchmark: str = ""
    """The source of one that would keep watch on it."""
    shown_by: str = ""
    """For an import, a test that makes it."""
    code: str = ""
    """A digest of the patch's changes to the code."""


class Weighed(Event, tag="weighed", kw_only=True, frozen=True):
    """Closes the search of costs."""

    functions: list[str]
    """The changed ones that were weighed by every metric."""
    done: dict[str, dict[str, str]] = {}
    """For each changed function, what was done, by metric."""
    gaps: dict[str, dict[str, str]] = {}
    """For each that lacks a metric, why nothing was done, by metric."""
    left_out: dict[str, str] = {}
    """Any other changes that were not weighed at all, each with the reason."""


class Declared(CaseEvent, tag="declared", kw_only=True, frozen=True):
    """What the parent's own version of a benchmark ran, where the patch changed that benchmark."""

    implementations: list[str]
    fails_on_patch: str = ""
    """Why that version, which passes on the parent, does not pass on the patch's code."""
    own_versions: bool = False
    """The timed code is part of the spec, and changed, so each tree's own version was timed."""


class Candidate(CaseEvent, tag="candidate", kw_only=True, frozen=True):
    """One point of a tuning. Its observations carry its id as their implementation."""

    id: str
    parameters: Parameters
    status: CandidateStatus
    reason: str = ""
    score: Ratio | None = None
    """Its time as a multiple of the default's, over all scales. The search made it, so it may flatter."""
    cost: Number | None = None


class Confirmation(Struct, kw_only=True):
    """A frozen choice against the default, on one dataset that played no part in the search."""

    scale: str
    held_out: bool
    dataset_id: int
    candidate: str
    verdict: str
    ratio: Ratio | None = None
    low: Ratio | None = None
    high: Ratio | None = None


class Tuning(CaseEvent, tag="tuning", kw_only=True, frozen=True):
    """The result of a tuning, with its policy."""

    default: str
    choice: str
    """The candidate that was frozen for confirmation."""
    best: Parameters
    """The choice's, if its gain was confirmed over all scales; else the default's."""
    confirmed: bool
    """Whether the policy is more than the fallback."""
    margin: Margin
    confirmations: list[Confirmation] = []
    policy: Policy
    unexportable: list[str] = []
    """Parameters whose values the policy holds only as text."""
    exhaustive: bool = False
    measurements: Count = 0
    seconds: Number = 0


class Benchmark(CaseEvent, tag="benchmark", kw_only=True, frozen=True):
    """Closes a benchmark. Its observations count only once this line says that they may."""

    status: BenchmarkStatus
    reason: str = ""
    calls: Count = 0
    """How many were timed. A cost that comes less often was not seen."""
    stopped: StopReason | None = None
    """Why it was timed in no more fresh processes."""


class Audit(Event, tag="audit", kw_only=True, frozen=True):
    """Where the project's modules came from."""

    checked: Count = 0
    foreign: list[str] = []
    """Modules loaded from outside the tree."""
    borrowed_native: list[str] = []
    """Compiled extensions that the tree lacks, loaded from the installed copy."""


class Note(Event, tag="note", kw_only=True, frozen=True):
    """A remark for the verdict."""

    text: str


class Summary(Event, tag="summary", kw_only=True, frozen=True):
    """Closes the run, with a count of its lines by type."""

    run_id: str = ""
    complete: bool = True
    reason: str = ""
    counts: dict[str, int] = {}
    """The run's lines by type, without this one."""


AnyEvent = (
    Run
    | Planning
    | Started
    | Property
    | Drawn
    | Skip
    | Test
    | NotReached
    | EarlierTest
    | OldTestFails
    | Silenced
    | Leftover
    | FailsOnParent
    | Changes
    | Reach
    | Unaffected
    | LostCoverage
    | OldSpec
    | SpecEdit
    | Example
    | Profile
    | Explanation
    | CollectionError
    | SessionFailure
    | UntestedPins
    | DroppedImport
    | BreakingBump
    | Difference
    | Case
    | Validation
    | ValidationFailure
    | Work
    | Calibration
    | Observation
    | Yardstick
    | FirstCall
    | Counted
    | Memory
    | Cost
    | Weighing
    | Weighed
    | Declared
    | Candidate
    | Tuning
    | Benchmark
    | Audit
    | Note
    | Summary
)
