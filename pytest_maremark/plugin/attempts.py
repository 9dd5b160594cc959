"""One run of one item, from its first phase to the events that it leaves."""

import contextlib
import random
import shlex
import sys
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from ..experiment.witness import Witness, witnesses
from ..record import events
from ..record.events import AnyEvent, Event
from ..record.text import clip, printable, show, show_error
from . import pytest_private
from .context import Context, as_usage_error, context_of
from .kinds import SEEDED, is_benchmark, is_guest, is_property, seed_of

if TYPE_CHECKING:
    from .guest_reruns import Rerun

_EVENTS = "maremark_events"
_NUMBERS = (events.Calibration, events.Memory, events.Candidate, events.Tuning)


@dataclass
class Attempt:
    item: pytest.Item
    context: Context
    lines: list[Event] = field(default_factory=list)
    """Held back until the test has ended, since a test that fails keeps no time."""
    status: str = "pass"
    reason: str = ""
    verdict: BaseException | None = None
    """The failure that we raised ourselves, for `status`."""
    errors: list[BaseException] = field(default_factory=list)
    skipped: tuple[str, str] | None = None
    draws: Any = None
    body_ran: bool = False
    calls_passed: list[bool] = field(default_factory=list)
    """For each subtest, and then for the test itself."""
    lent_us: list[float] = field(default_factory=list)
    """The times that a worker gave to the controller, which records them."""
    rerun: "Rerun | None" = None

    def emit(self, event: Event) -> None:
        self.lines.append(event)

    def fail(self, status: str, message: str) -> None:
        """Fail the item, but keep what was measured of its sound implementations."""
        __tracebackhide__ = True
        self.status, self.reason = status, clip(message.partition("\n")[0])
        self.verdict = pytest.fail.Exception("\n".join(map(printable, message.splitlines())), pytrace=False)
        raise self.verdict


ATTEMPT = pytest.StashKey[Attempt]()


def attempt_of(item: pytest.Item) -> Attempt:
    """Outside a recording, an attempt that nobody reads."""
    return item.stash.get(ATTEMPT, None) or Attempt(item, context_of(item.config))


def events_in(report: pytest.TestReport) -> list[AnyEvent]:
    """Taken off the report, which pytest keeps to the end of the run."""
    return msgspec.json.decode(vars(report).pop(_EVENTS, "[]"), type=list[AnyEvent])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


class Items:
    """Runs each item exactly once, and hangs its events on its last report, which xdist carries home."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        seed_globals(self.context.settings.seeds[0])  # for data that a module makes as it is imported
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if any(map(is_property, items)):
            self._pin_constants()
        return (yield)

    def _pin_constants(self) -> None:
        from ..experiment import hypothesis_private

        context, cleanup = self.context, contextlib.ExitStack()
        context.config.add_cleanup(cleanup.close)
        with as_usage_error():
            hypothesis_private.verify()
            cleanup.enter_context(hypothesis_private.pinned_constants(context.constants))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        # Answering this hook first is what keeps rerun plugins from turning a failure green.
        attempt = item.stash[ATTEMPT] = Attempt(item, self.context)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        seed_globals(seed_of(item))
        if is_guest(item) and self.context.timing:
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
            self._add_command(item, report)
        elif hasattr(report, "wasxfail"):
            # Also when it happened to pass: a test that is allowed to fail vouches for nothing.
            attempt.skipped = "xfailed", report.wasxfail
        elif report.skipped:
            attempt.skipped = "skipped", str(report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
        elif call.when == "call":  # the test's own report follows those of its subtests
            attempt.skipped = None
        if call.when == "teardown":
            closing = _benchmark_events(attempt) if is_benchmark(item) else _property_events(attempt)
            setattr(report, _EVENTS, msgspec.json.encode(closing).decode())
        return report

    def _add_command(self, item: pytest.Item, report: pytest.TestReport) -> None:
        replay = self.context.replay(_own_id(item), benchmark=is_benchmark(item))
        line = f"reproduce: {printable(shlex.join([replay.replay_command, *replay.replay_arguments]))}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("maremark", line)  # type: ignore[union-attr]
        else:
            report.sections.append(("maremark", line))


def _own_id(item: pytest.Item) -> str:
    """Without the group that xdist's `loadgroup` appends."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def _property_events(attempt: Attempt) -> list[Event]:
    item = attempt.item
    assert isinstance(item, pytest.Function)
    property_id, seed = item.stash[SEEDED]
    if not (attempt.skipped or attempt.body_ran or (attempt.draws and attempt.draws.examples)):
        attempt.skipped = "skipped", "its body never ran"
    if attempt.skipped and not attempt.errors:
        kind: Any = attempt.skipped[0]
        reason = clip(attempt.skipped[1].removeprefix("Skipped: "), 200)
        return [events.Skip(property_id=property_id, seed=seed, kind=kind, reason=reason)]
    line = events.Property(property_id=property_id, seed=seed, status="fail" if attempt.errors else "pass")
    if attempt.draws:
        line.inputs, line.trail = attempt.draws.digest.hexdigest()[:16], attempt.draws.trail
    if subtests := attempt.calls_passed[:-1]:
        line.subtests = subtests.count(True), subtests.count(False)
    found: dict[str, Witness] = {
        one.key: one for error in attempt.errors for one in witnesses(error, attempt.context.root, item.originalname)
    }
    if found:
        line.witness, *others = found
        line.failure = attempt.context.replay(_own_id(item))
        line.failure.where, line.failure.message = (
            clip(found[line.witness].where),
            found[line.witness].message,
        )
        line.failure.other_witnesses = others
    if not (attempt.draws and attempt.draws.values):
        return [line]
    values = attempt.draws.values.outline
    return [line, events.Drawn(property_id=property_id, seed=seed, pool=attempt.context.pool_digest, values=values)]


def _benchmark_events(attempt: Attempt) -> list[Event]:
    case, lines = attempt.item.nodeid, attempt.lines
    status, reason = attempt.status, attempt.reason
    if foreign := [error for error in attempt.errors if error is not attempt.verdict]:
        status, reason = "fail", show_error(foreign[0], 300).partition("\n")[0]
    elif attempt.skipped:
        status, reason, lines = "skipped", clip(attempt.skipped[1].removeprefix("Skipped: "), 200), []
    elif not attempt.errors and (status != "pass" or not any(isinstance(line, events.Case) for line in lines)):
        reason = "it expects its call to fail" if lines else "it never calls its benchmark fixture"
        status, lines = "skipped", []
    wrong = {line.implementation for line in lines if isinstance(line, events.ValidationFailure)}
    replay = attempt.context.replay(case, benchmark=True)
    for line in lines:
        if isinstance(line, events.Observation) and (status == "fail" or line.implementation in wrong):
            line.discard("test_failed" if status == "fail" else "invalid")
        elif isinstance(line, events.ValidationFailure):
            line.replay_command, line.replay_arguments = replay.replay_command, replay.replay_arguments
            line.replay_timeout_ms = replay.replay_timeout_ms
        elif isinstance(line, events.Case):
            line.extra_info = _as_json(line.extra_info)
    if status == "fail":
        lines = [line for line in lines if not isinstance(line, _NUMBERS)]
    return [*lines, events.Benchmark(case=case, status=status, reason=reason)]


def _as_json(given: dict[Any, Any]) -> dict[str, Any]:
    """What a test attached to its benchmark: kept where it is small JSON, else as text."""
    kept = {}
    for key, value in list(given.items())[:200]:
        try:
            encoded = msgspec.json.encode(value, enc_hook=lambda one: one.tolist())
            small = len(encoded) <= 10_000 and encoded.count(b"[") + encoded.count(b"{") < 50
        except (TypeError, ValueError, AttributeError, RecursionError, OverflowError):
            small = False
        kept[key if isinstance(key, str) else show(key)] = msgspec.json.decode(encoded) if small else show(value)
    return kept
