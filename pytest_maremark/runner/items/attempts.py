"""One run of one item, from its first phase to the events that it leaves.

Whoever wants an item run may put a `Task` in its stash. `plugin/recording/running_items.py` then makes an `Attempt`,
which the fixtures and hooks fill in as the item runs. At the end it becomes events, which ride on the last report.

An *event* is one line of the record. A *witness* is the key that tells one failure from another (`witness.py`). To
*outline* a benchmark's work is to sum up its inputs and its result (`measuring/values/outlines.py`).
"""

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
"""The attribute of an item's last report that holds its events as JSON, which is how they cross pytest-xdist."""
_NUMPY_SEED_COUNT = 2**32
"""NumPy's global generator takes only seeds below this."""

Timing = Callable[["Attempt", Subject, events.Case], None]
"""Times a benchmark that has been validated."""


class Task(NamedTuple):
    """What is wanted of one item. By default, a benchmark is only validated."""

    timing: Timing | None = None
    error_rate: float = SUITE_ERROR_RATE
    """The allowed chance of a false verdict about the benchmark."""
    outlines_work: bool = False
    """The benchmark's work is outlined, so that it can be compared between the trees."""
    traces_spec: bool = False
    """With `outlines_work`, the parts of the spec that run inside the timed call are noted too."""
    known: events.Case | None = None
    """What an earlier process found out about the benchmark."""
    is_plain_run: bool = False
    """This is the process that records `pytest --maremark`. Only that one searches a tuning."""
    inquiry: ExampleRequest | None = None
    """Asks for a property's failing example, in place of a verdict."""
    call_again: Callable[[MeasuringProtocol, Subject], None] | None = None
    """Receives a benchmark that is valid and is not to be timed."""


class Repeater(Protocol):
    """Takes further samples of a benchmark by running its whole test again."""

    repeating: bool
    """One of those further runs is going on, so its reports are not the item's own."""
    times_us: list[float]

    def time(self) -> pytest.TestReport | None:
        """Takes the samples. It may return a report to take the place of the test's own."""


@dataclass
class Attempt:
    """One run of one item, and all that is learnt about it until its last report."""

    item: pytest.Item
    context: Context
    task: Task

    # These are about a benchmark.
    making_inputs: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Keeps randomness seeded while the test makes its inputs. It is closed when the benchmark begins."""
    labels: dict[str, Any] = field(default_factory=dict)
    """The fields of the `case` line that the test sets as it goes."""
    lines: list[Event] = field(default_factory=list)
    """The events so far. They are held back until the test has ended, since a test that fails keeps no time."""
    status: events.BenchmarkStatus = "pass"
    reason: str = ""
    verdict: BaseException | None = None
    """The failure that `fail` raised for `status`, as opposed to one of the test's own."""
    served_us: list[float] = field(default_factory=list)
    """The times that a worker gave to the controller, which records them."""
    rerun: Repeater | None = None

    # These are about a property.
    draws: Any = None
    """What Hypothesis drew. Its type is not named, since that would import Hypothesis."""
    body_ran: bool = False
    assertions: dict[str, bool] = field(default_factory=dict)
    """For the text of each assertion, whether it ran."""

    # These come from pytest's reports.
    errors: list[BaseException] = field(default_factory=list)
    skipped: tuple[Literal["skipped", "xfailed"], str] | None = None
    """How the item was skipped, and the reason."""
    calls_passed: list[bool] = field(default_factory=list)
    """Whether each subtest passed, and then whether the test itself did."""
    account: str = ""
    """The first failure as pytest prints it."""

    def emit(self, event: Event) -> None:
        """Adds an event to `lines`, where it waits for the test's end."""
        self.lines.append(event)

    def fail(self, status: events.BenchmarkStatus, message: str) -> None:
        """Fails the item by raising, but keeps what was measured of its sound implementations."""
        __tracebackhide__ = True
        first_line = message.partition("\n")[0]
        self.status = status
        self.reason = clip(first_line)
        printable_message = "\n".join(printable(line) for line in message.splitlines())
        self.verdict = pytest.fail.Exception(printable_message, pytrace=False)
        raise self.verdict


ATTEMPT = pytest.StashKey[Attempt]()
TASK = pytest.StashKey[Task]()


def attempt_of(item: pytest.Item) -> Attempt:
    """Returns the item's current attempt. Outside a recording it is a new one, which nobody reads."""
    attempt = item.stash.get(ATTEMPT, None)
    if attempt is None:
        return Attempt(item, context_of(item.config), Task())
    return attempt


def events_in(report: pytest.TestReport) -> list[AnyEvent]:
    """Returns the events that ride on a report, and takes them off it, since pytest keeps reports to the end."""
    encoded = vars(report).pop(EVENTS_ATTRIBUTE, "[]")
    return msgspec.json.decode(encoded, type=list[AnyEvent])


def seed_globals(seed: int) -> None:
    """Seeds Python's global generator, and NumPy's if NumPy is loaded."""
    random.seed(seed)
    numpy = sys.modules.get("numpy")
    if numpy:
        numpy.random.seed(seed % _NUMPY_SEED_COUNT)


def id_without_group(item: pytest.Item) -> str:
    """Returns the item's node id without the group that pytest-xdist's `loadgroup` appends."""
    if item.parent:
        return f"{item.parent.nodeid}::{item.name}"
    return item.nodeid


def failure_of(attempt: Attempt, failure: events.Failure) -> tuple[str | None, events.Failure | None]:
    """Returns the key of the attempt's first witness and its failure, or two Nones if it has no witness.

    `failure` comes with the command that reproduces it, and all else is filled in here.
    """
    root = attempt.context.root
    witnesses_by_key = {}
    for error in attempt.errors:
        for witness in witnesses_in(error, attempt.item, root):
            witnesses_by_key[witness.key] = witness
    if not witnesses_by_key:
        return None, None
    first_key, *other_keys = witnesses_by_key
    first_witness = witnesses_by_key[first_key]
    failure.where = clip(first_witness.where)
    failure.other_witnesses = other_keys
    failure.account = attempt.account
    failure.message = alike_in_both_trees(first_witness.message + why_a_name_is_missing(attempt.errors[0]), root)
    return first_key, failure
