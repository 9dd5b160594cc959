"""Running each item of a recording once, and turning what it did into events."""

import contextlib
import random
import sys
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
import pytest

from pytest_maremark.benchmarks.fixture.results import benchmark_events
from pytest_maremark.measuring.timing.seeds import seeded_entropy
from pytest_maremark.properties.inside.pool import pool_of
from pytest_maremark.properties.inside.results import property_events, replay_of_a_property
from pytest_maremark.record import events
from pytest_maremark.record.events import Event, command_of
from pytest_maremark.record.text import clip, printable
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import (
    ATTEMPT,
    EVENTS_ATTRIBUTE,
    TASK,
    Attempt,
    Task,
    failure_of,
    id_without_group,
    seed_globals,
)
from pytest_maremark.runner.items.context import Context, as_usage_error
from pytest_maremark.runner.items.failures import account_of
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.runner.items.kinds import SEEDED, is_benchmark, is_compat, is_property, kind_of, seed_of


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
                from pytest_maremark.properties.inside.hypothesis_private import profiles

                self.context.early_profiles.extend(profiles()[1])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if self._may_run_a_property(items):
            import numpy.random  # noqa: F401  # else the first property's trace would hold all that this runs

            # Else Hypothesis would harvest every module now, for a pool that no property draws from.
            with as_usage_error():
                self._pin_constants(pool_of(self.context) if self.context.pool_file is None else [])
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
        from pytest_maremark.properties.inside import hypothesis_private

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
                self._pin_constants(pool_of(self.context))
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
            closing = {"benchmark": benchmark_events, "property": property_events, "test": _test_events}[kind_of(item)](
                attempt
            )
            setattr(report, EVENTS_ATTRIBUTE, msgspec.json.encode(closing).decode())
        return report

    def _add_command(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if kind_of(item) == "property":
            replay = replay_of_a_property(self.context, id_without_group(item))
        else:
            replay = self.context.replay(id_without_group(item), kind_of(item))
        line = f"reproduce: {printable(command_of(replay))}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("maremark", line)  # type: ignore[union-attr]
        else:
            report.sections.append(("maremark", line))


def _test_events(attempt: Attempt) -> list[Event]:
    name = attempt.item.nodeid
    if attempt.errors:
        witness, failure = failure_of(attempt, attempt.context.replay(id_without_group(attempt.item), "test"))
        return [events.Test(id=name, status="fail", witness=witness, failure=failure)]
    if attempt.skipped or not attempt.calls_passed:
        kind, reason = attempt.skipped or ("skipped", "its body never ran")
        return [events.Test(id=name, status="skip", reason=clip(reason.removeprefix("Skipped: ") or kind, 200))]
    return [events.Test(id=name, status="pass")]
