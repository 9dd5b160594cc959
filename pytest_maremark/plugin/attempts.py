"""One run of one item, from its first phase to the events that it leaves."""

import contextlib
import random
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import msgspec
import pytest
from msgspec import structs

from ..experiment.seeds import seeded_entropy
from ..experiment.study import Subject
from ..properties.examples import example_of
from ..properties.items import Inquiry
from ..record import events
from ..record.events import AnyEvent, Event, calls_in, command_of
from ..record.protocol import SUITE_ERROR_RATE
from ..record.protocol import Protocol as MeasuringProtocol
from ..record.text import clip, printable, show_error
from ..session.masking import masked
from ..spec.overlay import why_a_name_is_missing
from . import pytest_private
from .context import Context, as_usage_error, context_of
from .failures import account_of, alike_in_both_trees, witnesses_in
from .hookspecs import WORKER
from .kinds import SEEDED, is_benchmark, is_compat, is_property, kind_of, seed_of

_EVENTS = "maremark_events"
_TEXTS_OF_A_WRONG_RESULT = ("reason", "expected", "actual", "stdout", "stderr", "minimal_input")
_NUMBERS = (
    events.Calibration,
    events.FirstCall,
    events.Counted,
    events.Memory,
    events.Cost,
    events.Candidate,
    events.Tuning,
    events.Profile,
)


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
    inquiry: Inquiry | None = None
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
    return msgspec.json.decode(vars(report).pop(_EVENTS, "[]"), type=list[AnyEvent])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


@contextlib.contextmanager
def _seeded_for_a_while(seed: int) -> Iterator[None]:
    """An ordinary test that follows is as random as pytest would leave it."""
    numpy_random = sys.modules.get("numpy.random")
    states = random.getstate(), numpy_random and numpy_random.get_state()
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        if numpy_random:
            numpy_random.set_state(states[1])


class Items:
    """Runs each item exactly once, and hangs its events on its last report, which xdist carries home."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._pinned: list[Any] | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        seed = self.context.settings.seeds[0]
        with _seeded_for_a_while(seed), seeded_entropy(seed):  # for data that a module makes as it is imported
            return (yield)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module) and not self.context.early_profiles:
            self.context.early_profiles.append("default")
            if "hypothesis" in sys.modules:
                from ..properties.hypothesis_private import profiles

                self.context.early_profiles.extend(profiles()[1])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if self._may_run_a_property(items):
            import numpy.random  # noqa: F401  # else the first property's trace would hold all that this runs

            # Else Hypothesis would harvest every module now, for a pool that no property draws from.
            with as_usage_error():
                self._pin_constants(self.context.constants if self.context.pool_file is None else [])
        return (yield)

    def _may_run_a_property(self, items: list[pytest.Item]) -> bool:
        """Importing Hypothesis would double the start of a worker that only times a benchmark beside one."""
        worker = self.context.config.pluginmanager.get_plugin(WORKER)
        if worker and "hypothesis" not in sys.modules:
            if (only := worker.assignment.only) is None and worker.assignment.changes is None:
                return False  # it only collects
            if only is not None and not any("seed=" in name for name in only):
                return False
        return any(map(is_property, items))

    def _pin_constants(self, pool: list[Any]) -> None:
        from ..properties import hypothesis_private

        if pool is not self._pinned:
            hypothesis_private.verify()
            cleanup = contextlib.ExitStack()
            self.context.config.add_cleanup(cleanup.close)
            cleanup.enter_context(hypothesis_private.pinned_constants(pool))
            self._pinned = pool

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        # Answering this hook first is what keeps rerun plugins from turning a failure green.
        attempt = item.stash[ATTEMPT] = Attempt(item, self.context, item.stash.get(TASK, Task()))
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        with contextlib.ExitStack() as stack:
            if kind_of(item) != "test":
                stack.enter_context(_seeded_for_a_while(seed_of(item)))
            if SEEDED in item.stash:
                self._pin_constants(self.context.constants)
            if is_benchmark(item):
                stack.enter_context(attempt.making_inputs).enter_context(seeded_entropy(seed_of(item)))
            if is_compat(item) and attempt.task.timing:
                pytest_private.run_with_repeats(item, nextitem, lambda: attempt.rerun.time() if attempt.rerun else None)
            else:
                pytest_private.run_once(item, nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        del item.stash[ATTEMPT]
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = item.stash.get(ATTEMPT, None)
        if attempt is None or (attempt.rerun and attempt.rerun.repeating):
            return report
        if call.when == "call":
            attempt.calls_passed.append(report.passed and not hasattr(report, "wasxfail"))
        if report.failed or (call.excinfo and not report.skipped):
            attempt.errors.append(call.excinfo.value if call.excinfo else AssertionError(report.longreprtext))
            if self.context.pool_file and SEEDED in item.stash and not attempt.account:
                attempt.account = account_of(report, self.context.root)
            self._add_command(item, report)
        elif hasattr(report, "wasxfail"):
            # Also when it happened to pass: a test that is allowed to fail vouches for nothing.
            attempt.skipped = "xfailed", report.wasxfail
        elif report.skipped:
            attempt.skipped = "skipped", str(report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
        elif call.when == "call":  # the test's own report follows those of its subtests
            attempt.skipped = None
        if call.when == "teardown":
            closing = {"benchmark": _benchmark_events, "property": _property_events, "test": _test_events}[
                kind_of(item)
            ](attempt)
            setattr(report, _EVENTS, msgspec.json.encode(closing).decode())
        return report

    def _add_command(self, item: pytest.Item, report: pytest.TestReport) -> None:
        replay = self.context.replay(_own_id(item), kind_of(item))
        line = f"reproduce: {printable(command_of(replay))}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("maremark", line)  # type: ignore[union-attr]
        else:
            report.sections.append(("maremark", line))


def _own_id(item: pytest.Item) -> str:
    """Without the group that xdist's `loadgroup` appends."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def _failure_of(attempt: Attempt) -> tuple[str | None, events.Failure | None]:
    item, root = attempt.item, attempt.context.root
    found = {one.key: one for error in attempt.errors for one in witnesses_in(error, item, root)}
    if not found:
        return None, None
    (witness, *others), failure = found, attempt.context.replay(_own_id(item), kind_of(item))
    failure.where, failure.message, failure.other_witnesses = clip(found[witness].where), found[witness].message, others
    failure.account = attempt.account
    failure.message = alike_in_both_trees(failure.message + why_a_name_is_missing(attempt.errors[0]), root)
    return witness, failure


def _test_events(attempt: Attempt) -> list[Event]:
    name = attempt.item.nodeid
    if attempt.errors:
        witness, failure = _failure_of(attempt)
        return [events.Test(id=name, status="fail", witness=witness, failure=failure)]
    if attempt.skipped or not attempt.calls_passed:
        kind, reason = attempt.skipped or ("skipped", "its body never ran")
        return [events.Test(id=name, status="skip", reason=clip(reason.removeprefix("Skipped: ") or kind, 200))]
    return [events.Test(id=name, status="pass")]


def _property_events(attempt: Attempt) -> list[Event]:
    item = attempt.item
    assert isinstance(item, pytest.Function)
    property_id, seed = item.stash[SEEDED]
    if inquiry := attempt.task.inquiry:
        executions = list(attempt.draws.executions.values()) if attempt.draws else []
        return [
            example_of(item.stash[SEEDED], inquiry, executions, attempt.errors, attempt.context.root, item.originalname)
        ]
    if not (attempt.skipped or attempt.body_ran or (attempt.draws and attempt.draws.examples)):
        attempt.skipped = "skipped", "its body never ran"
    if attempt.skipped and not attempt.errors:
        kind, reason = attempt.skipped[0], clip(attempt.skipped[1].removeprefix("Skipped: "), 200)
        return [events.Skip(property_id=property_id, seed=seed, kind=kind, reason=reason)]
    draws, subtests = attempt.draws, attempt.calls_passed[:-1]
    witness, failure = _failure_of(attempt)
    line = events.Property(
        property_id=property_id,
        seed=seed,
        status="fail" if attempt.errors else "pass",
        witness=witness,
        inputs=draws.digest.hexdigest()[:16] if draws else "",
        trail=draws.trail if draws else "",
        failure=failure,
        subtests=(subtests.count(True), subtests.count(False)) if subtests else None,
    )
    if not (draws and draws.values):
        return [line]
    pool, values = attempt.context.pool_digest, draws.values.outline
    return [
        line,
        events.Drawn(property_id=property_id, seed=seed, pool=pool, values=values, assertions=attempt.assertions),
    ]


def _benchmark_events(attempt: Attempt) -> list[Event]:
    case, lines = attempt.item.nodeid, attempt.lines
    status, reason = attempt.status, attempt.reason
    if foreign := [error for error in attempt.errors if error is not attempt.verdict]:
        status, reason = "fail", (show_error(foreign[0], 300) + why_a_name_is_missing(foreign[0])).partition("\n")[0]
    elif attempt.skipped:
        status, reason, lines = "skipped", clip(attempt.skipped[1].removeprefix("Skipped: "), 200), []
    elif not attempt.errors and (status != "pass" or not any(isinstance(line, events.Case) for line in lines)):
        reason = "it expects its call to fail" if lines else "it never calls its benchmark fixture"
        status, lines = "skipped", []
    wrong = {line.implementation for line in lines if isinstance(line, events.ValidationFailure)}
    replay = structs.asdict(attempt.context.replay(case, "benchmark"))

    def final(line: Event) -> Event:
        if isinstance(line, events.Observation) and (status == "fail" or line.implementation in wrong):
            return line.discarded("test_failed" if status == "fail" else "invalid")
        if isinstance(line, events.ValidationFailure):
            texts = {name: masked(getattr(line, name)) for name in _TEXTS_OF_A_WRONG_RESULT}
            return structs.replace(line, **texts, **{name: replay[name] for name in replay if "replay_" in name})
        return structs.replace(line, **attempt.labels) if isinstance(line, events.Case) else line

    kept = [final(line) for line in lines if status != "fail" or not isinstance(line, _NUMBERS)]
    return [*kept, events.Benchmark(case=case, status=status, reason=masked(reason), calls=calls_in(kept))]
