"""A session that weighs tests for the gate. It runs the ones that it is asked for, through pytest's own protocol."""

import contextlib
import functools
import gc
import random
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import pytest

from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.metrics import own_metrics
from pytest_maremark.session.job import Address, Job
from pytest_maremark.session.places import Places

from . import kept_calls, lines
from .clock import Clock
from .runs import FixtureMeter, Instruments, Result, Run
from .spans import Spans
from .tally import Tally

Window = Callable[[], contextlib.AbstractContextManager[Any]]


class Weighing:
    def __init__(self, job: Job, gate: Address, ids: Mapping[pytest.Item, str]) -> None:
        self._job, self._gate, self._ids = job, gate, ids
        self._window: Window = contextlib.nullcontext
        self._setting_up = contextlib.ExitStack()
        self._microseconds, self._is_timing = 0.0, False
        self._readings: list[Any] = []
        self._outcomes: set[str] = set()
        self._instruments: Instruments | None = None
        _seed(job.seed)  # for what is chosen at import
        if sys.platform == "linux":
            kept_calls.confine_before_other_fork_hooks()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {self._ids[item]: item for item in session.items}
        places = Places(self._job)
        with lines.call(self._gate) as line, contextlib.ExitStack() as stack, contextlib.suppress(EOFError):
            line.send(self._job.tree)
            tools = places, Spans(places), Tally(places, is_exact=True), Clock()
            self._instruments = instruments = Instruments(*tools, line.recv(), self._gate)
            if "hypothesis" in sys.modules:  # it would draw each tree's own literals
                from pytest_maremark.properties.inside.hypothesis_private import pinned_constants

                stack.enter_context(pinned_constants(()))
            instruments.clock.leave_out_imports()
            instruments.spans.find_new_functions()
            gc.freeze()
            while run := line.recv():
                line.send(self._weigh(items[run.test], run, instruments) if run.test in items else Result("absent"))
        pytest_private.tear_down(session, keeping_for=None)
        return True

    def _weigh(self, item: pytest.Item, run: Run, instruments: Instruments) -> Result:
        instruments.own_metrics = functools.partial(own_metrics, item)
        instruments.spans.choose(run.meter.functions, instruments.changed_lines if run.meter.counts_lines else {})
        self._window, self._readings, self._outcomes = lambda: run.meter.reading(instruments), [], set()
        pytest_private.tear_down(item.session, keeping_for=item)
        # A full collection would take longer than most tests, and would fall into one of them by chance.
        gc.collect()
        instruments.spans.find_new_functions()
        gc.freeze()
        _seed(run.seed)
        self._microseconds = 0.0
        with self._setting_up, pytest_private.able_to_run_again(item):
            if isinstance(run.meter, FixtureMeter):
                self._setting_up.enter_context(run.meter.setting_up(instruments))
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        if self._outcomes != {"passed"} or len(self._readings) != 1:
            return Result("skip" if self._outcomes <= {"passed", "skipped"} else "fail")
        return Result("pass", self._readings[0], self._microseconds)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_skipped_subtest = report.skipped and hasattr(report, "context")
        self._outcomes.add("passed" if is_skipped_subtest else report.outcome)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        instance = getattr(item, "instance", None)
        if not hasattr(instance, "_callTestMethod"):
            with self._timed(), self._in_the_body(pytest_private.body_of(item)):
                return (yield)
        call = instance._callTestMethod  # type: ignore[union-attr]

        def between_its_fixtures(method: Callable[[], object]) -> None:
            """unittest calls `setUp` and `tearDown` in this phase too."""
            with self._in_the_body(method):
                call(method)

        instance._callTestMethod = between_its_fixtures  # type: ignore[union-attr]
        with self._timed():
            return (yield)

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        """Around the test and its fixtures. pytest's own work is left out, since it would only add noise."""
        assert self._instruments is not None
        was_timing, self._is_timing, began = self._is_timing, True, self._instruments.clock.start()
        try:
            yield
        finally:
            self._is_timing = was_timing
            self._microseconds += 0 if was_timing else self._instruments.clock.stop() - began

    @contextlib.contextmanager
    def _in_the_body(self, body: Callable[[], object] | None) -> Iterator[None]:
        assert self._instruments is not None
        self._instruments.test_body = body
        self._setting_up.close()
        with self._window() as reading:
            self._readings.append(reading)
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        """A test may also ask for one as it runs."""
        __tracebackhide__ = True
        assert self._instruments is not None
        spans, tally = self._instruments.spans, self._instruments.tally
        before = spans.is_paused, tally.is_paused
        spans.is_paused = tally.is_paused = True
        try:
            with self._timed(), self._instruments.clock.unprofiled():
                return (yield)
        finally:
            spans.is_paused, tally.is_paused = before


def _seed(seed: int) -> None:
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed % 2**32)
    if faker := sys.modules.get("faker.generator"):
        faker.random.seed(seed)
