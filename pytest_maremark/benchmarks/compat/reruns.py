"""Benchmarks that say exactly how often their target may be called, such as `pedantic` with one round.

Their input may be good for one use only. So each run of the test makes just the calls that it asked for, and further
samples come from running the test again, with new fixtures. That goes as follows:

1. The test runs as usual. Its fixture calls `sample_once`, which leaves a `Rerun` with the attempt.
2. Once the test has passed, the plugin calls `Rerun.time`, which hands the `Rerun` to the measurement loop.
3. For each batch, the loop calls `Rerun.run`, which runs the test again. That reaches `sample_once` again, and
   `Rerun.sample` leaves the time of the calls where `run` finds it.

An `Attempt` is one run of one test, and collects its lines for the record. *Captured input* is data that the target
reaches without its arguments (see `inputs/captured.py`). An *observer* makes *outlines*, which are summaries of inputs
and results that the two sides can compare (see `measuring/values/work.py`).
"""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytest

from pytest_maremark.benchmarks.fixture.describing import describe, name_of
from pytest_maremark.benchmarks.fixture.running import note_first_call
from pytest_maremark.benchmarks.fixture.surroundings import note_timed_spec, observer_for, sources_for
from pytest_maremark.benchmarks.inputs.captured import CapturedBy, CapturedState
from pytest_maremark.benchmarks.inputs.snapshots import CannotBePutBack
from pytest_maremark.benchmarks.study.awaiting import EventLoop
from pytest_maremark.measuring.timing.loop import Batch, RunnerFailed
from pytest_maremark.measuring.timing.metric import Metric, cost_of
from pytest_maremark.measuring.timing.outcomes import Outcome
from pytest_maremark.measuring.timing.streams import kept_open
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.timing.timer import FirstCallClock, Preemption, clock_of, untraced, without_log_capture
from pytest_maremark.measuring.values.lazy import Drained, is_async_lazy, is_lazy
from pytest_maremark.measuring.values.plain_data import fresh_copy, state
from pytest_maremark.measuring.values.work import Ran, noting_code
from pytest_maremark.record import events
from pytest_maremark.record.protocol import is_slow_first_call
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import Attempt
from pytest_maremark.runner.items.kinds import takes, timer_of

from .rounds import Rounds


def sample_once(attempt: Attempt, name: str, plan: Rounds) -> Any:
    """Makes the calls that the test asked for, leaves their time with the attempt, and returns the last result."""
    __tracebackhide__ = True
    attempt.making_inputs.close()
    if not isinstance(attempt.rerun, Rerun):  # This is the test's first run.
        timer = timer_of(attempt.item)
        case = describe(attempt, implementations=[name], setup="test", timer=timer and name_of(timer))
        attempt.lines += [case, events.Validation(case=case.case, implementation=name, status="valid")]
        attempt.rerun = Rerun(attempt, case, name)
    return attempt.rerun.sample(plan)


class Rerun:
    """A test that is run again for each sample. It is both the `Subject` to be timed and its one `Runner`."""

    datasets = 1
    isolates = False
    setup = None

    def __init__(self, attempt: Attempt, case: events.Case, name: str) -> None:
        self.attempt = attempt
        self.case = case
        self.name = name
        self.repeatable = True
        """Running the test again gives another true sample."""
        self.repeating = False
        """The test's first run is over, and it is being run again for samples."""
        self.times_us: list[float] = []
        """This holds the time of one call in each timed round of the latest run, for `benchmark.stats`."""
        self._timer = timer_of(attempt.item)
        self._first_call = Call(Outcome("value"))
        self._latest_sample = Batch(0)
        """This is the mean time of one call in the latest run of the test."""
        self._asks_for_a_first_call = False
        """The test asks for one round without a warm-up."""
        self._result_is_endless = bool(attempt.task.known and attempt.task.known.endless)
        self._used_up_arguments: list[Any] = []
        """The latest run consumed or changed these, so a later run must not get the same objects."""
        self._captured_input: CapturedBy | None = None
        """The latest run's target reached this without its arguments. It is dropped if the call leaves it alone."""
        self._input_is_spent = False
        """A later run did not get fresh input."""
        self._metric: Metric | None = None
        """While this is set, a run measures this metric, and leaves its value in `_cost`."""
        self._cost = 0.0
        self._failed_report: pytest.TestReport | None = None

    # These run inside the test.

    def sample(self, plan: Rounds) -> Any:
        """Runs the rounds of one run of the test, notes their time, and returns the result of the last call."""
        __tracebackhide__ = True
        loop = EventLoop()
        # An iterator that every round shares is spent after the first.
        rounds = 1 if plan.iterators else plan.warmup_rounds + plan.rounds
        timed_rounds = plan.rounds
        captured = self._watch_captured_input(plan)
        if captured and self.repeating and not plan.iterators:
            # Its input is put back between any two calls, so each call becomes a round.
            rounds *= plan.iterations
            timed_rounds *= plan.iterations
            plan = replace(plan, iterations=1)

        result = None
        batches: list[Batch] = []
        changed_arguments: list[Any] = []
        with contextlib.closing(loop), kept_open(sys.stdout, sys.stderr):
            for _ in range(rounds):
                if captured:
                    captured.put_back()
                with plan.one_round() as (args, kwargs):
                    state_before = state(plan.last_arguments)
                    if any(map(self._was_used_up, plan.last_arguments)):
                        self._input_is_spent = True
                    is_first_round = not self.repeating and not batches
                    run_round = self._first_round if is_first_round else self._round
                    result, batch = run_round(plan, args, kwargs, loop)
                    changed_arguments = _possibly_changed(plan.last_arguments, state_before)
                batches.append(batch)
                if captured:
                    captured.note_call(has_a_result=result is not None)

        self._captured_input = captured if captured and captured.has_input else None
        self._used_up_arguments = plan.iterators
        if not plan.has_setup_or_teardown:  # Either may renew an argument in place.
            self._used_up_arguments += changed_arguments
        self._note_times(batches[-timed_rounds:])
        self._asks_for_a_first_call = plan.rounds == 1 and not plan.warmup_rounds and not plan.is_whole_test
        return result.again() if isinstance(result, Drained) else result

    def _was_used_up(self, argument: Any) -> bool:
        return any(argument is used_up for used_up in self._used_up_arguments)

    def _note_times(self, batches: list[Batch]) -> None:
        mean_elapsed_ns = sum(batch.elapsed_ns for batch in batches) // len(batches)
        mean_preempted_ns = sum(batch.preempted_ns for batch in batches) // len(batches)
        self._latest_sample = Batch(mean_elapsed_ns, mean_preempted_ns)
        self.times_us = [batch.elapsed_ns / 1000 for batch in batches]

    def _watch_captured_input(self, plan: Rounds) -> CapturedBy | None:
        """Puts back the captured input that the previous run changed, and begins to watch that of this run.

        A new run of the test makes most of its data anew, but not a global or a fixture of wider scope. Returns None
        where there is nothing to watch, or where the test sees to its input itself.
        """
        if plan.has_setup_or_teardown or plan.is_whole_test:
            return None
        if self.repeating and not self._captured_input:
            return None
        arguments = [*plan.args, *plan.kwargs.values()]
        if self._captured_input:
            try:
                self._captured_input.put_back_for(plan.target, arguments)
            except CannotBePutBack:
                self._input_is_spent = True
                return None
        return CapturedState(sources_for(self.attempt)).watch(plan.target, arguments)

    def _first_round(
        self, plan: Rounds, args: Sequence[Any], kwargs: Mapping[str, Any], loop: EventLoop
    ) -> tuple[Any, Batch]:
        """Runs a round like any other, and also records the first call's time and outlines its inputs and result."""
        __tracebackhide__ = True
        observer = observer_for(self.attempt)
        clock = FirstCallClock()
        inputs = observer.inputs([plan.target], args, kwargs) if observer else {}
        functions_run: set[Ran] = set()
        tracing = noting_code(functions_run) if observer and observer.traces else contextlib.nullcontext()
        with tracing, clock:
            result, batch = self._round(plan, args, kwargs, loop)

        self._first_call = Call(Outcome("value"), elapsed_ns=clock.elapsed_ns, own_ns=clock.own_ns)
        self._first_call.computed_ns = clock.computed_ns
        self._first_call.helper_ns = clock.helper_ns
        if self.attempt.task.timing and not self._timer and plan.iterations == 1:
            # The clock leaves out garbage collections, and the batch leaves out our own work around the call.
            own_ns = min(clock.own_ns, batch.elapsed_ns - batch.preempted_ns)
            note_first_call(self.attempt, self.name, own_ns)
        note_timed_spec(self.attempt, functions_run)
        if observer:
            was_drained = isinstance(result, Drained)
            value = result.compared if was_drained else result
            outline = observer.result(value, plan.target, args, kwargs, lazy=was_drained)
            self.attempt.emit(events.Work(case=self.case.case, inputs=inputs, results={self.name: outline}))
        return result, batch

    def _round(
        self, plan: Rounds, args: Sequence[Any], kwargs: Mapping[str, Any], loop: EventLoop
    ) -> tuple[Any, Batch]:
        """Makes the calls of one round, and returns the last result and the mean time of a call.

        This is a timed region, so it is not split into further functions. The profiler recognises it by the names
        `_round`, `timed` and `awaited`, and takes what those call for the benchmark's own work.
        """
        __tracebackhide__ = True
        target = plan.target
        clock = clock_of(self._timer)
        calls = 1 if plan.iterators or self._metric else plan.iterations
        is_async = inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target)
        result: Any = None
        elapsed_ns = 0

        async def awaited() -> int:
            nonlocal result
            start = clock()
            for _ in range(calls):
                result = target(*args, **kwargs)
                if is_async_lazy(result):
                    result = await Drained(result, self._result_is_endless).drain_async()
                else:
                    result = await result
            return clock() - start

        def timed() -> None:
            nonlocal result, elapsed_ns
            if is_async:
                elapsed_ns = loop.run(awaited())
                return
            start = clock()
            for _ in range(calls):
                result = target(*args, **kwargs)
                if type(result).__module__ in ("builtins", "itertools") and is_lazy(result):
                    result = Drained(result, self._result_is_endless).drain()
            elapsed_ns = clock() - start

        with contextlib.ExitStack() as stack:
            if self.attempt.task.timing:
                stack.enter_context(untraced())
                if not takes(self.attempt.item, "caplog"):
                    stack.enter_context(without_log_capture())
            preemption = Preemption()
            if self._metric:
                self._cost = cost_of(timed, self._metric)
            else:
                timed()
            preempted_ns = 0 if self._timer else preemption.within(elapsed_ns)
            if isinstance(result, Drained) and result.endless:
                self._result_is_endless = True
                self.attempt.labels["endless"] = True
        return result, Batch(elapsed_ns // calls, preempted_ns // calls)

    # The rest runs once the test's first run has passed.

    def time(self) -> pytest.TestReport | None:
        """Takes the further samples. Returns the report of a later run that failed, if there is one."""
        timing = self.attempt.task.timing
        assert timing is not None
        first_sample = self._latest_sample
        self.repeating = True
        try:
            second_run = pytest_private.repeat(self.attempt.item)
            # An input that outlives the test, or a test that cannot run twice, leaves one honest sample.
            cannot_repeat = not second_run.passed or self._input_is_spent
            if cannot_repeat or self._only_the_first_call_is_wanted(first_sample):
                self.repeatable = False
                self._latest_sample = first_sample
                self.attempt.labels["one_shot"] = True
            timing(self.attempt, self, self.case)
        finally:
            self.repeating = False
        if self._failed_report:
            self._failed_report.when = "call"
            self.attempt.errors.append(AssertionError("it failed when it was run again for another sample"))
        return self._failed_report

    def _only_the_first_call_is_wanted(self, first_sample: Batch) -> bool:
        """Returns whether the test asks for a first call, and its second run was too much faster to stand in for one.

        That never holds in the gate, which has a first call from each process, and times later calls too.
        """
        if not self._asks_for_a_first_call or not self.attempt.task.is_plain_run or self._result_is_endless:
            return False
        return is_slow_first_call(first_sample.elapsed_ns / 1000, self._latest_sample.elapsed_ns / 1000)

    def run(self, iterations: int) -> Batch:
        """Runs the test so many times, and returns the sum of the samples. If it cannot repeat, the first serves."""
        elapsed_ns = 0
        preempted_ns = 0
        for _ in range(iterations):
            if self.repeatable:
                report = pytest_private.repeat(self.attempt.item)
                if not report.passed:
                    self._failed_report = report
                    raise RunnerFailed(self.name, "the test failed")
            elapsed_ns += self._latest_sample.elapsed_ns
            preempted_ns += self._latest_sample.preempted_ns
        return Batch(elapsed_ns, preempted_ns)

    def valid(self, dataset: int) -> list[str]:
        return [] if self._failed_report else [self.name]

    def runners(self, dataset: int) -> contextlib.AbstractContextManager[Sequence["Rerun"]]:
        return contextlib.nullcontext([self])

    def first_call(self, name: str) -> Call:
        return self._first_call

    def reject(self, name: str, dataset: int, fault: object) -> None:
        """Does nothing, since `time` returns the report of the run that failed."""

    def recheck(self) -> None:
        """Does nothing, since the test's own assertions have checked every run."""

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        """Runs the test once more, and yields the implementation, the dataset and what one call costs."""
        if self.repeatable and not self._failed_report:
            self._metric = metric
            self.run(1)
            self._metric = None
            yield self.name, 0, self._cost


def _possibly_changed(arguments: list[Any], state_before: object) -> list[Any]:
    """Returns all the arguments that can be changed, if the state of the arguments as a whole is no longer the same."""
    if state(arguments) == state_before:
        return []
    return [argument for argument in arguments if fresh_copy(argument) is not argument]
