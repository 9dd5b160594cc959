"""Runs each item of a recording once, and turns what it did into events.

While an item runs, an `Attempt` in its stash gathers all that is learnt about it. At its teardown that becomes
events, which are attached to the last report, since pytest-xdist carries reports to the process that writes the record.

A *recording* is `pytest --maremark` or a worker, and an *event* is one line of its record. The *pool* is the fixed set
of literals that Hypothesis mixes into its draws (`properties/inside/constants.py`).
"""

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

_MAX_SKIP_REASON_CHARACTERS = 200
"""The reason for a skip is the project's own text, and is cut to keep its line of the record short."""


class ItemRunner:
    """The plugin that seeds the collection, runs each item exactly once, and attaches its events to its last report."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pinned_pool: list[Any] | None = None
        """The constants that Hypothesis is made to draw from, in place of those that it would find by itself."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Seeds the data that a module makes as it is imported."""
        seed = self._context.settings.seeds[0]
        with _global_generators_seeded(seed), seeded_entropy(seed):
            return (yield)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Notes which profiles Hypothesis has before the first test module is imported."""
        early_profiles = self._context.early_profiles
        if not isinstance(collector, pytest.Module) or early_profiles:
            return
        early_profiles.append("default")
        if "hypothesis" in sys.modules:
            from pytest_maremark.properties.inside.hypothesis_private import profiles

            _, registered_profiles = profiles()
            early_profiles.extend(registered_profiles)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        if self._may_run_a_property(items):
            # Otherwise the first property's trace would hold all that this import runs.
            import numpy.random  # noqa: F401

            # Otherwise Hypothesis would harvest every module here, for a pool that no property draws from.
            with as_usage_error():
                # A worker reads the real pool only when its first property runs.
                is_a_worker = self._context.pool_file is not None
                self._pin_constants([] if is_a_worker else pool_of(self._context))
        return (yield)

    def _may_run_a_property(self, items: list[pytest.Item]) -> bool:
        """Returns whether this process should get ready for properties.

        Importing Hypothesis would double the start of a worker that only times a benchmark beside a property.
        """
        worker = self._context.config.pluginmanager.get_plugin(WORKER)
        if worker and "hypothesis" not in sys.modules:
            assigned_ids = worker.assignment.only
            if assigned_ids is None:
                only_collects = worker.assignment.changes is None
                if only_collects:
                    return False
            elif not any("seed=" in item_id for item_id in assigned_ids):
                return False
        return any(is_property(item) for item in items)

    def _pin_constants(self, pool: list[Any]) -> None:
        """Makes Hypothesis draw its constants from this pool, until pytest ends or another pool is pinned."""
        from pytest_maremark.properties.inside import hypothesis_private

        if pool is self._pinned_pool:
            return
        hypothesis_private.verify()
        cleanup = contextlib.ExitStack()
        self._context.config.add_cleanup(cleanup.close)
        cleanup.enter_context(hypothesis_private.pinned_constants(pool))
        self._pinned_pool = pool

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Runs the item. Answering this hook first is what keeps rerun plugins from turning a failure green."""
        attempt = Attempt(item, self._context, item.stash.get(TASK, Task()))
        item.stash[ATTEMPT] = attempt

        def time_by_rerunning() -> pytest.TestReport | None:
            return attempt.rerun.time() if attempt.rerun else None

        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        with contextlib.ExitStack() as stack:
            if kind_of(item) != "test":
                stack.enter_context(_global_generators_seeded(seed_of(item)))
            if SEEDED in item.stash:
                self._pin_constants(pool_of(self._context))
            if is_benchmark(item):
                # Entropy is seeded only while the inputs are made. The benchmark closes this stack as it begins.
                making_inputs = stack.enter_context(attempt.making_inputs)
                making_inputs.enter_context(seeded_entropy(seed_of(item)))
            if is_compat(item) and attempt.task.timing:
                pytest_private.run_with_repeats(item, nextitem, time_by_rerunning)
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
        if attempt is None:
            return report
        if attempt.rerun and attempt.rerun.repeating:  # The test runs again only to give another sample of its time.
            return report
        self._note_phase(attempt, call, report)
        if call.when == "teardown":
            encoded_events = msgspec.json.encode(_events_of(attempt)).decode()
            setattr(report, EVENTS_ATTRIBUTE, encoded_events)
        return report

    def _note_phase(self, attempt: Attempt, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Notes in the attempt how its setup, its call, a subtest or its teardown went."""
        may_fail = hasattr(report, "wasxfail")
        if call.when == "call":
            attempt.calls_passed.append(report.passed and not may_fail)

        if report.failed or (call.excinfo and not report.skipped):
            self._note_failure(attempt, call, report)
        elif may_fail:
            # This holds also when it happened to pass: a test that is allowed to fail vouches for nothing.
            attempt.skipped = ("xfailed", report.wasxfail)
        elif report.skipped:
            attempt.skipped = ("skipped", _skip_reason(report))
        elif call.when == "call":  # The test's own report follows those of its subtests, and overrules their skips.
            attempt.skipped = None

    def _note_failure(self, attempt: Attempt, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        error = call.excinfo.value if call.excinfo else AssertionError(report.longreprtext)
        attempt.errors.append(error)
        # Only the account has a property's failing input.
        if SEEDED in attempt.item.stash and not attempt.account:
            attempt.account = account_of(report, self._context.root)
        self._add_command_to_reproduce(attempt.item, report)

    def _add_command_to_reproduce(self, item: pytest.Item, report: pytest.TestReport) -> None:
        kind = kind_of(item)
        if kind == "property":
            replay = replay_of_a_property(self._context, id_without_group(item))
        else:
            replay = self._context.replay(id_without_group(item), kind)
        line = f"reproduce: {printable(command_of(replay))}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("maremark", line)  # type: ignore[union-attr]
        else:
            report.sections.append(("maremark", line))


@contextlib.contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """Seeds `random` and NumPy, and restores them so that a later ordinary test is as random as under plain pytest."""
    numpy_random = sys.modules.get("numpy.random")
    python_state = random.getstate()
    numpy_state = numpy_random.get_state() if numpy_random else None
    seed_globals(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        if numpy_random:
            numpy_random.set_state(numpy_state)


def _skip_reason(report: pytest.TestReport) -> str:
    if not isinstance(report.longrepr, tuple):
        return ""
    return str(report.longrepr[2])  # pytest gives the file, the line and the reason.


def _events_of(attempt: Attempt) -> list[Event]:
    """Returns all that an attempt which has ended adds to the record."""
    kind = kind_of(attempt.item)
    if kind == "benchmark":
        return benchmark_events(attempt)
    if kind == "property":
        return property_events(attempt)
    return [_ordinary_test_event(attempt)]


def _ordinary_test_event(attempt: Attempt) -> events.Test:
    test_id = attempt.item.nodeid
    if attempt.errors:
        replay = attempt.context.replay(id_without_group(attempt.item), "test")
        witness, failure = failure_of(attempt, replay)
        return events.Test(id=test_id, status="fail", witness=witness, failure=failure)
    if attempt.skipped:
        outcome, given_reason = attempt.skipped
        reason = given_reason.removeprefix("Skipped: ") or outcome
        return events.Test(id=test_id, status="skip", reason=clip(reason, _MAX_SKIP_REASON_CHARACTERS))
    if not attempt.calls_passed:
        return events.Test(id=test_id, status="skip", reason="its body never ran")
    return events.Test(id=test_id, status="pass")
