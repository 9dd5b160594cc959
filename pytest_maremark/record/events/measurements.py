"""The lines that hold what was measured of a benchmark: times, counts of lines, and peaks of memory."""

# msgspec gives each line its own empty list or dict, but ruff cannot see that an imported base class is a Struct.
# ruff: noqa: RUF012

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from pytest_maremark.record.protocol import ARTIFACT_VERSION

from .base import CaseEvent, Count, Microseconds, Positive

KEPT = "kept"
"""The `batch_sink` of an observation that was not discarded."""

_MIN_TIME_US = 1e-9
"""Times are divided and their logarithms taken, so one that is not above this many microseconds is of no use."""

_PositiveMicroseconds = Annotated[float, Meta(ge=_MIN_TIME_US, le=1e15)]


class Calibration(CaseEvent, tag="calibration", kw_only=True, frozen=True):
    """The number of calls that was fixed for each timed batch of one implementation."""

    implementation: str
    dataset_id: int = 0
    repetition_id: int = 0
    batch_iterations: Count
    elapsed_us: Microseconds
    target_elapsed_us: Microseconds = 0


# A record may hold a million observations. They form no cycles, so the garbage collector need not track them.
class Observation(CaseEvent, tag="observation", kw_only=True, gc=False, frozen=True):
    """One timed batch of calls.

    `elapsed_us` is the time of one call, and `preempted_us` the part of it in which another process had the core.
    Observations pair by `dataset_id`, `repetition_id` (the fresh process, from 1) and `block_id`. An observation that
    is not `valid`, or whose `batch_sink` is not `kept`, never becomes a number. An `exploratory` one never enters a
    verdict.
    """

    artifact_version: str = ARTIFACT_VERSION
    case: str
    implementation: str
    dataset_id: Count
    repetition_id: Count = 0
    """This is 0 in the process that writes the record. Fresh processes count from 1."""
    block_id: Count | None = None
    """A block runs one batch of each implementation."""
    cycle_id: Count | None = None
    position: Count | None = None
    """The place of this batch in its block."""
    phase: Literal["exploratory", "confirmatory"] = "confirmatory"
    elapsed_us: Microseconds
    """The time of one call, and not of the whole batch."""
    preempted_us: Microseconds = 0
    """The part of `elapsed_us` in which other work had the core."""
    iterations: Positive
    """The number of calls in the batch."""
    valid: bool = True
    batch_sink: str = KEPT
    at_once: bool = False
    """The other implementations ran at the same time, on the same core."""

    @property
    def own_us(self) -> float:
        """The time of one call without the part in which other work had the core."""
        return self.elapsed_us - self.preempted_us

    @property
    def usable(self) -> bool:
        """Whether this observation may become a number."""
        return self.valid and self.batch_sink == KEPT and self.own_us > _MIN_TIME_US

    def discarded(self, reason: str) -> "Observation":
        """Returns a copy that is not usable, and says why."""
        return msgspec.structs.replace(self, valid=False, batch_sink=f"discarded:{reason}")


def calls_in(lines: Iterable[object]) -> int:
    """Returns how many calls the observations among these lines have timed in all."""
    return sum(line.iterations for line in lines if isinstance(line, Observation))


class Yardstick(CaseEvent, tag="yardstick", kw_only=True, frozen=True):
    """The median time of a fixed workload that ran between this benchmark's cycles. It shows the machine's speed."""

    elapsed_us: _PositiveMicroseconds
    others_us: list[_PositiveMicroseconds] = []
    """The median times of further workloads, which do other kinds of work."""


class FirstCall(CaseEvent, tag="first_call", kw_only=True, frozen=True):
    """The time of an implementation's first call in one process."""

    implementation: str
    repetition_id: Count = 0
    elapsed_us: Microseconds
    """This leaves out garbage collections, and time lost to other processes."""


class Counted(CaseEvent, tag="counted", kw_only=True, frozen=True):
    """The number of lines of Python that one call runs."""

    implementation: str
    lines: Count


class Memory(CaseEvent, tag="memory", kw_only=True, frozen=True):
    """The peak allocation of one call."""

    implementation: str
    dataset_id: int = 0
    peak_bytes: Count
