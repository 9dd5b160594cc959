"""The pytest plugin of a session that weighs tests for the gate.

It takes the place of pytest's loop over the tests. It connects to the gate, and they exchange these messages:

    session    the folder of its tree, by which the gate tells the two sessions apart
    gate       the changed lines of each changed function
    gate       a `Run`          these two repeat,
    session    its `Result`     and may name the same test again
    gate       None, which ends the session

Each test runs through pytest's own protocol, so it has its real fixtures and plugins. The hooks below put the run's
meter around the test's body alone, and keep the fixtures out of what it measures.

To *weigh* a test is to run it under a *meter*: an object from the gate that measures it, and yields a *reading* (see
`runs.py`). *Spans* tell a meter when chosen functions run, and the *tally* counts queries, requests and commands.
"""

import contextlib
import functools
import gc
import random
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import pytest

from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.metrics import metrics_from_hooks
from pytest_maremark.session.job import Address, Job
from pytest_maremark.session.places import Places

from . import keeper
from .clock import Clock
from .connections import connect_to_gate
from .runs import FixtureMeter, Handles, Instruments, Result, Run
from .sends.tally import Tally
from .spans import Spans
from .steps import Steps

_NUMPY_SEEDS = 2**32
"""NumPy's global generator takes only seeds below this."""


class Weighing:
    """Runs the tests that the gate asks for, each under a meter. It must be made before the project is imported."""

    def __init__(self, job: Job, gate: Address, ids: Mapping[pytest.Item, str]) -> None:
        self._job = job
        self._gate = gate
        self._ids = ids
        self._instruments: Instruments | None = None
        self._clock = Clock()
        self._steps = Steps(self._clock)

        # The rest belongs to the run that is under way.
        self._meter_reading: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
        """Returns the meter's context for the test's body."""
        self._meter_setting_up = contextlib.ExitStack()
        """Has the context of a `FixtureMeter` until the test's body begins."""
        self._readings: list[Any] = []
        """What the meter yielded, once for each time that the body ran."""
        self._outcomes: set[str] = set()
        """The outcomes of all of the test's reports."""
        self._has_failed_an_assertion = False
        self._microseconds = 0.0
        self._is_timing = False

        seed_random_generators(job.seed)  # for what the project chooses at import
        if sys.platform != "win32":
            keeper.confine_before_other_fork_hooks()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Connects to the gate, and answers each `Run` until the gate ends the session."""
        items = {self._ids[item]: item for item in session.items}
        places = Places(self._job)
        with (
            connect_to_gate(self._gate) as connection,
            contextlib.ExitStack() as stack,
            contextlib.suppress(EOFError),  # the gate has gone
        ):
            connection.send(self._job.tree)
            spans = Spans(places)
            tally = Tally(places, is_exact=True)
            tally.out_of_sight = self._clock.standing_still
            changed_lines = connection.recv()
            instruments = Instruments(places, spans, tally, self._steps, self._clock, changed_lines, self._gate)
            self._instruments = instruments
            if "hypothesis" in sys.modules:  # it would draw each tree's own literals, and so give them other inputs
                from pytest_maremark.properties.inside.hypothesis_private import pinned_constants

                stack.enter_context(pinned_constants(()))
            self._clock.leave_out_imports()
            self._clock.leave_out_captured_logs()
            spans.find_new_functions()
            gc.freeze()
            while run := connection.recv():
                if run.test in items:
                    connection.send(self._weigh(items[run.test], run, instruments))
                else:
                    connection.send(Result("absent"))
        pytest_private.tear_down(session, keeping_for=None)
        return True

    def _weigh(self, item: pytest.Item, run: Run, instruments: Instruments) -> Result:
        """Runs one test under the run's meter."""
        self._prepare(item, run, instruments)
        handles_before = Handles.now()
        with self._meter_setting_up, pytest_private.able_to_run_again(item):
            if isinstance(run.meter, FixtureMeter):
                self._meter_setting_up.enter_context(run.meter.setting_up(instruments))
            # With the parent as the next item, only the test's own fixtures are torn down, and wider ones stay.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        if self._outcomes == {"passed"} and len(self._readings) == 1:
            return Result("pass", self._readings[0], self._microseconds, Handles.now().since(handles_before))
        if self._outcomes <= {"passed", "skipped"}:
            return Result("skip")
        if self._has_failed_an_assertion and len(self._readings) == 1:
            return Result("fail", self._readings[0], self._microseconds, has_failed_an_assertion=True)
        return Result("fail")

    def _prepare(self, item: pytest.Item, run: Run, instruments: Instruments) -> None:
        """Gives the meter its spans, and clears away what the last run has left."""
        instruments.own_metrics = functools.partial(metrics_from_hooks, item)
        instruments.enlarge = lambda value, times: item.ihook.pytest_maremark_enlarge(value=value, times=times)
        instruments.steps.test = run.test
        counted = instruments.changed_lines if run.meter.counts_lines else {}
        instruments.spans.choose(run.meter.functions, counted)
        self._meter_reading = functools.partial(run.meter.reading, instruments)
        self._readings = []
        self._outcomes = set()
        self._has_failed_an_assertion = False
        pytest_private.tear_down(item.session, keeping_for=item)
        # A full collection would take longer than most tests, and would fall into one of them by chance. So all that
        # lives is frozen, once it has been searched for functions.
        gc.collect()
        instruments.spans.find_new_functions()
        gc.freeze()
        seed_random_generators(run.seed)
        self._microseconds = 0.0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield  # pytest puts the failure of a unittest case into `call` only now.
        if call.when == "call" and call.excinfo and call.excinfo.errisinstance(AssertionError):
            self._has_failed_an_assertion = True
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_skipped_subtest = report.skipped and hasattr(report, "context")
        self._outcomes.add("passed" if is_skipped_subtest else report.outcome)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Times the call phase, and puts the meter around the test's body in it."""
        __tracebackhide__ = True
        instance: Any = getattr(item, "instance", None)
        is_a_unittest_case = hasattr(instance, "_callTestMethod")
        if not is_a_unittest_case:
            with self._timed(), self._metered(pytest_private.body_of(item)):
                return (yield)

        # unittest calls `setUp` and `tearDown` in this phase too, so the meter goes around the test method alone.
        call_test_method = instance._callTestMethod

        def call_under_the_meter(method: Callable[[], object]) -> None:
            with self._metered(method):
                call_test_method(method)

        instance._callTestMethod = call_under_the_meter
        with self._timed():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        """Times a fixture, and hides it from the spans, the tally and the profiler.

        Those may be at work, since a test can also ask for a fixture while its body runs.
        """
        __tracebackhide__ = True
        assert self._instruments is not None
        spans = self._instruments.spans
        tally = self._instruments.tally
        were_spans_paused = spans.is_paused
        was_tally_paused = tally.is_paused
        spans.is_paused = True
        tally.is_paused = True
        try:
            with self._timed(), self._instruments.clock.unprofiled():
                return (yield)
        finally:
            spans.is_paused = were_spans_paused
            tally.is_paused = was_tally_paused

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        """Adds the time in this context to the run's, unless an outer one does so already.

        Only the test and its fixtures are timed. pytest's own work is left out, since it would only add noise.
        """
        assert self._instruments is not None
        was_timing = self._is_timing
        began = self._instruments.clock.start()
        self._is_timing = True
        try:
            yield
        finally:
            self._is_timing = was_timing
            if not was_timing:
                self._microseconds += self._instruments.clock.stop() - began

    @contextlib.contextmanager
    def _metered(self, body: Callable[[], object] | None) -> Iterator[None]:
        """Ends the measurement of the fixtures, and takes the meter's reading of the test's body in this context."""
        assert self._instruments is not None
        self._instruments.test_body = body
        self._meter_setting_up.close()
        failure = None
        with self._meter_reading() as reading:
            self._readings.append(reading)
            try:
                yield
            except AssertionError as error:  # The meter is to end as after a pass, so that its reading is whole.
                failure = error
        if failure:
            raise failure


def seed_random_generators(seed: int) -> None:
    """Seeds Python's global generator, and those of NumPy and Faker if the project has imported them."""
    random.seed(seed)
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random:
        numpy_random.seed(seed % _NUMPY_SEEDS)
    faker_generator = sys.modules.get("faker.generator")
    if faker_generator:
        faker_generator.random.seed(seed)
