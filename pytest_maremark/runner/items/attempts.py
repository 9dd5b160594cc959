"""One run of one item, from its first phase to the events that it leaves."""

import contextlib
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import msgspec
import pytest

from pytest_maremark.measuring.timing.subject import Subject
from pytest_maremark.record import events
from pytest_maremark.record.events import AnyEvent, Event
from pytest_maremark.record.protocol import SUITE_ERROR_RATE
from pytest_maremark.record.protocol import Protocol as MeasuringProtocol
from pytest_maremark.record.text import clip, printable
from pytest_maremark.source.spec.overlay import why_a_name_is_missing

from .context import Context, context_of
from .failures import alike_in_both_trees, witnesses_in
from .replay import ExampleRequest

EVENTS_ATTRIBUTE = "maremark_events"
Timing = Callable[["Attempt", Subject, events.Case], None]


class Task(NamedTuple):
    """What is wanted of one item. Whoever runs the item puts this in its stash; by default it is only validated."""

    timing: Timing | None = None
    error_rate: float = SUITE_ERROR_RATE
    outlines_work: bool = False
    traces_spec: bool = False
    known: events.Case | None = None
    is_plain_run: bool = False
    """Only the process that records `pytest --maremark` searches a tuning."""
    inquiry: ExampleRequest | None = None
    call_again: Callable[[MeasuringProtocol, Subject], None] | None = None
    """Gets a benchmark that is valid and is not to be timed."""


class Repeater(Protocol):
    """Takes further samples by running the whole test again."""

    repeating: bool
    times_us: list[float]

    def time(self) -> pytest.TestReport | None: ...


@dataclass
class Attempt:
    """One run of one item, and all that is learnt about it until its last report."""

    item: pytest.Item
    context: Context
    task: Task
    making_inputs: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Closed when the benchmark begins."""
    labels: dict[str, Any] = field(default_factory=dict)
    """Fields of the `case` line that the test sets as it goes."""
    lines: list[Event] = field(default_factory=list)
    """Held back until the test has ended, since a test that fails keeps no time."""
    status: events.BenchmarkStatus = "pass"
    reason: str = ""
    verdict: BaseException | None = None
    """The failure that we raised ourselves, for `status`."""
    errors: list[BaseException] = field(default_factory=list)
    skipped: tuple[Literal["skipped", "xfailed"], str] | None = None
    draws: Any = None
    body_ran: bool = False
    assertions: dict[str, bool] = field(default_factory=dict)
    calls_passed: list[bool] = field(default_factory=list)
    """For each subtest, and then for the test itself."""
    account: str = ""
    served_us: list[float] = field(default_factory=list)
    """The times that a worker gave to the controller, which records them."""
    rerun: Repeater | None = None

    def emit(self, event: Event) -> None:
        self.lines.append(event)

    def fail(self, status: events.BenchmarkStatus, message: str) -> None:
        """Fail the item, but keep what was measured of its sound implementations."""
        __tracebackhide__ = True
        self.status, self.reason = status, clip(message.partition("\n")[0])
        self.verdict = pytest.fail.Exception("\n".join(map(printable, message.splitlines())), pytrace=False)
        raise self.verdict


ATTEMPT = pytest.StashKey[Attempt]()
TASK = pytest.StashKey[Task]()


def attempt_of(item: pytest.Item) -> Attempt:
    """Outside a recording, an attempt that nobody reads."""
    return item.stash.get(ATTEMPT, None) or Attempt(item, context_of(item.config), Task())


def events_in(report: pytest.TestReport) -> list[AnyEvent]:
    """Taken off the report, which pytest keeps to the end of the run."""
    return msgspec.json.decode(vars(report).pop(EVENTS_ATTRIBUTE, "[]"), type=list[AnyEvent])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def id_without_group(item: pytest.Item) -> str:
    """Without the group that xdist's `loadgroup` appends."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def failure_of(attempt: Attempt, failure: events.Failure) -> tuple[str | None, events.Failure | None]:
    """Returns its witness, and `failure`, which holds the command to reproduce it, with all else filled in."""
    item, root = attempt.item, attempt.context.root
    found = {one.key: one for error in attempt.errors for one in witnesses_in(error, item, root)}
    if not found:
        return None, None
    witness, *others = found
    failure.where, failure.message, failure.other_witnesses = clip(found[witness].where), found[witness].message, others
    failure.account = attempt.account
    failure.message = alike_in_both_trees(failure.message + why_a_name_is_missing(attempt.errors[0]), root)
    return witness, failure
