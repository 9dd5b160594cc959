"""The lines that frame a benchmark: what it declares, whether its results are right, and how it ended.

The times in between are in `measurements.py`.
"""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from typing import Any, Literal

from pytest_maremark.record.protocol import SUITE_ERROR_RATE, Margin
from pytest_maremark.settings import MARGIN

from .base import CaseEvent, Count, Number, Rate

OutcomeKind = Literal[
    "value", "raised", "flagged", "unsupported", "expected_difference", "parse_failure", "aborted", "timeout"
]
"""How one call of an implementation ended."""

ValidationStatus = Literal["valid", "invalid", "unsupported", "expected_difference"]

BenchmarkStatus = Literal[
    "pass",  # It was validated and timed.
    "invalid",  # An implementation is wrong. The others were timed.
    "over_limit",  # It was timed, and is past its `max_ratio`.
    "fail",  # The test failed, so nothing has a time.
    "timeout",  # It did not end within `maremark_timeout`.
    "skipped",  # It was skipped or xfailed, or had nothing to time.
    "absent",  # The patch does not have it.
]

TIMED_STATUSES = ("pass", "invalid", "over_limit")
"""A benchmark's times count only if it ended with one of these statuses."""

StopReason = Literal["decided", "bounded", "not_comparable", "out_of_budget", "out_of_looks", "out_of_time"]
"""Why a benchmark got no further repetitions. `out_of_looks` means that its last checkpoint was passed."""


class Case(CaseEvent, tag="case", kw_only=True, frozen=True):
    """What a benchmark measures, and by which rules."""

    implementations: list[str]
    """The names of the implementations. The first is the baseline."""
    versions: dict[str, str] = {}
    function: str = ""
    parameters: dict[str, str] = {}
    scale: str | None = None
    scale_value: Number | None = None
    setup: str | None = None
    time_setup: bool = False
    copied_arguments: bool = False
    fingerprints: list[str] = []
    """A fingerprint of each dataset."""
    endless: bool = False
    """The result is an iterator that does not end, so only its first items were timed."""
    timed: bool = True
    """This is false where only the benchmark's `cost` lines count."""
    one_shot: bool = False
    """A process can make the benchmark's call only once."""
    timer: str | None = None
    """The name of the user's own clock, if the benchmark has one."""
    timed_spec: str = ""
    """If the benchmark was traced, a digest of the spec's own code that runs inside the timer."""
    margin: Margin = MARGIN
    error_rate: Rate = SUITE_ERROR_RATE
    """This benchmark's share of the suite's error rate."""
    luck: Margin = 0
    """By how much one process's memory layout may favour an implementation.

    A smaller difference must be confirmed in fresh processes.
    """
    protocol: str = "default"
    max_ratio: dict[str, Number] = {}
    """For each implementation that has a limit, the most that its time may be as a multiple of the baseline's."""
    work: tuple[Number, str] | None = None
    """How much work one call does, and in which unit."""
    # A test sets these three on pytest-benchmark's fixture.
    label: str | None = None
    group: str | None = None
    extra_info: dict[str, Any] = {}


class Declared(CaseEvent, tag="declared", kw_only=True, frozen=True):
    """What the parent's own version of a benchmark ran, where the patch changed that benchmark."""

    implementations: list[str]
    fails_on_patch: str = ""
    """Why that version, which passes on the parent, does not pass on the patch's code."""
    own_versions: bool = False
    """The timed code is part of the spec and has changed, so each tree's own version of it was timed."""


class Validation(CaseEvent, tag="validation", kw_only=True, frozen=True):
    """Whether one implementation gave the right outcome on one dataset."""

    implementation: str
    dataset_id: int = 0
    status: ValidationStatus
    oracle: str = ""
    actual_kind: str = "value"
    reason: str = ""


class ValidationFailure(CaseEvent, tag="validation_failure", kw_only=True, frozen=True):
    """A wrong outcome: what was expected and what came, the smallest input that fails, and the command to replay it."""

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
    """The steps by which the original input was shrunk to the minimal one."""
    replay_command: str = ""
    replay_arguments: list[str] = []
    replay_timeout_ms: Count = 0


class Benchmark(CaseEvent, tag="benchmark", kw_only=True, frozen=True):
    """The line that closes a benchmark. Its status says whether the benchmark's observations count."""

    status: BenchmarkStatus
    reason: str = ""
    calls: Count = 0
    """How many calls were timed. A cost that comes less often than once in so many was not seen."""
    stopped: StopReason | None = None
    """Why the benchmark was timed in no more fresh processes."""
