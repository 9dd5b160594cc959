"""Benchmarks that say exactly how often their target may be called, such as `pedantic` with one round.

Their input may be good for one use only. Each run of the test makes just the calls that it asked
for, and further samples come from running the test again, with new fixtures.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from pytest_maremark.benchmarks.fixture.running import (
    describe,
    name_of,
    note_first_call,
    note_timed_spec,
    observer_for,
    sources_for,
)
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
from pytest_maremark.record.protocol import is_notable
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import Attempt
from pytest_maremark.runner.items.kinds import takes, timer_of


@dataclass
class Rounds:
    target: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., object] | None = None
    rounds: int = 1
    warmup_rounds: int = 0
    iterations: int = 1
    is_whole_test: bool = False
    used: list[Any] = field(default_factory=list)
    """The arguments of the last round."""

    @property
    def iterators(self) -> list[Any]:
        return [value for value in (*self.args, *self.kwargs.values(), *self.used) if isinstance(value, Iterator)]

    @contextlib.contextmanager
    def arguments(self) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
        args, kwargs = self.args, self.kwargs
        if self.setup and (made := self.setup()):
            if args or kwargs:
                raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
            args, kwargs = made
        self.used = [*args, *kwargs.values()]
        yield args, kwargs
        if self.teardown:
            self.teardown(*args, **kwargs)


def sample_once(attempt: Attempt, name: str, plan: Rounds) -> Any:
    """Make the calls that the test asked for, and leave their time with the attempt."""
    __tracebackhide__ = True
    attempt.making_inputs.close()
    if not isinstance(attempt.rerun, Rerun):
        timer = timer_of(attempt.item)
        case = describe(attempt, implementations=[name], setup="test", timer=timer and name_of(timer))
        attempt.lines += [case, events.Validation(case=case.case, implementation=name, status="valid")]
        attempt.rerun = Rerun(attempt, case, name)
    return attempt.rerun.sample(plan)


class Rerun:
    """Both the subject and its one runner. A batch is one run of the test."""

    datasets = 1
    isolates = False
    setup = None

    def __init__(self, attempt: Attempt, case: events.Case, name: str) -> None:
        self.attempt, self.case, self.name = attempt, case, name
        self.repeatable = True
        self.repeating = False
        self.times_us: list[float] = []
        self._last = Batch(0)
        self._first = Call(Outcome("value"))
        self._earlier: list[Any] = []
        self._held: CapturedBy | None = None
        """What the last run's target reached without its arguments. It is dropped if the call leaves that alone."""
        self._spent = self._wants_a_first_call = False
        self._timer = timer_of(attempt.item)
        self._endless = bool(attempt.task.known and attempt.task.known.endless)
        self._metric: Metric | None = None
        self._cost = 0.0
        self._failed: pytest.TestReport | None = None

    def sample(self, plan: Rounds) -> Any:
        __tracebackhide__ = True
        loop, result = EventLoop(), None
        batches: list[Batch] = []
        # An iterator that every round shares is spent after the first.
        rounds = 1 if plan.iterators else plan.warmup_rounds + plan.rounds
        timed_rounds = plan.rounds
        held = self._watch(plan)
        if held and self.repeating and not plan.iterators:  # its input is put back between any two calls
            rounds, timed_rounds = rounds * plan.iterations, timed_rounds * plan.iterations
            plan = replace(plan, iterations=1)
        with contextlib.closing(loop), kept_open(sys.stdout, sys.stderr):
            for _ in range(rounds):
                if held:
                    held.put_back()
                with plan.arguments() as (args, kwargs):
                    before = state(plan.used)
                    self._spent |= any(mine is theirs for mine in plan.used for theirs in self._earlier)
                    play = self._round if self.repeating or batches else self._first_round
                    result, batch = play(plan, args, kwargs, loop)
                    changed = [] if state(plan.used) == before else [one for one in plan.used if _is_changeable(one)]
                batches.append(batch)
                if held:
                    held.note_call(has_a_result=result is not None)
        self._held = held if held and held.has_input else None
        self._earlier = [*plan.iterators, *([] if plan.setup or plan.teardown else changed)]
        timed = batches[-timed_rounds:]
        self._last = Batch(*(sum(part) // len(timed) for part in zip(*timed, strict=True)))
        self.times_us = [batch.elapsed_ns / 1000 for batch in timed]
        self._wants_a_first_call = plan.rounds == 1 and not (plan.warmup_rounds or plan.is_whole_test)
        return result.again() if isinstance(result, Drained) else result

    def _watch(self, plan: Rounds) -> CapturedBy | None:
        """A new run of the test makes most of its data anew, but not a global or a fixture of wider scope."""
        if plan.setup or plan.teardown or plan.is_whole_test or (self.repeating and not self._held):
            return None
        arguments = [*plan.args, *plan.kwargs.values()]
        if self._held:
            try:
                self._held.put_back_for(plan.target, arguments)
            except CannotBePutBack:
                self._spent = True
                return None
        return CapturedState(sources_for(self.attempt)).watch(plan.target, arguments)

    def _first_round(
        self, plan: Rounds, args: Sequence[Any], kwargs: Mapping[str, Any], loop: EventLoop
    ) -> tuple[Any, Batch]:
        __tracebackhide__ = True
        observer, clock = observer_for(self.attempt), FirstCallClock()
        given = observer.inputs([plan.target], args, kwargs) if observer else {}
        ran: set[Ran] = set()
        with noting_code(ran) if observer and observer.traces else contextlib.nullcontext(), clock:
            result, batch = self._round(plan, args, kwargs, loop)
        self._first = Call(Outcome("value"), elapsed_ns=clock.elapsed_ns, own_ns=clock.own_ns)
        self._first.computed_ns, self._first.helper_ns = clock.computed_ns, clock.helper_ns
        if self.attempt.task.timing and not self._timer and plan.iterations == 1:
            note_first_call(self.attempt, self.name, min(clock.own_ns, batch.elapsed_ns - batch.preempted_ns))
        note_timed_spec(self.attempt, ran)
        if observer:
            lazy = isinstance(result, Drained)
            outline = observer.result(result.compared if lazy else result, plan.target, args, kwargs, lazy=lazy)
            self.attempt.emit(events.Work(case=self.case.case, inputs=given, results={self.name: outline}))
        return result, batch

    def _round(
        self, plan: Rounds, args: Sequence[Any], kwargs: Mapping[str, Any], loop: EventLoop
    ) -> tuple[Any, Batch]:
        __tracebackhide__ = True
        target, clock = plan.target, clock_of(self._timer)
        calls = 1 if plan.iterators or self._metric else plan.iterations
        result, elapsed = None, 0

        async def awaited() -> int:
            nonlocal result
            start = clock()
            for _ in range(calls):
                result = target(*args, **kwargs)
                result = await (Drained(result, self._endless).drain_async() if is_async_lazy(result) else result)
            return clock() - start

        def timed() -> None:
            nonlocal result, elapsed
            if is_async:
                elapsed = loop.run(awaited())
                return
            start = clock()
            for _ in range(calls):
                result = target(*args, **kwargs)
                if type(result).__module__ in ("builtins", "itertools") and is_lazy(result):
                    result = Drained(result, self._endless).drain()
            elapsed = clock() - start

        is_async = inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target)
        with contextlib.ExitStack() as stack:
            if self.attempt.task.timing:
                stack.enter_context(untraced())
            if self.attempt.task.timing and not takes(self.attempt.item, "caplog"):
                stack.enter_context(without_log_capture())
            preemption = Preemption()
            if self._metric:
                self._cost = cost_of(timed, self._metric)
            else:
                timed()
            preempted = 0 if self._timer else preemption.within(elapsed)
            if isinstance(result, Drained) and result.endless:
                self._endless = self.attempt.labels["endless"] = True
        return result, Batch(elapsed // calls, preempted // calls)

    def time(self) -> pytest.TestReport | None:
        """Once the test has passed. Returns the report of a later run that failed."""
        timing, first = self.attempt.task.timing, self._last
        assert timing is not None
        self.repeating = True
        try:
            # An input that outlives the test, or a test that cannot run twice, leaves one honest sample.
            spent = not pytest_private.repeat(self.attempt.item).passed or self._spent
            # One round asks for a first call. The gate has one from each process, and times later calls too.
            is_cold = self._wants_a_first_call and is_notable(first.elapsed_ns / 1000, self._last.elapsed_ns / 1000)
            if spent or (is_cold and self.attempt.task.is_plain_run and not self._endless):
                self.repeatable, self._last = False, first
                self.attempt.labels["one_shot"] = True
            timing(self.attempt, self, self.case)
        finally:
            self.repeating = False
        if self._failed:
            self._failed.when = "call"
            self.attempt.errors.append(AssertionError("it failed when it was run again for another sample"))
        return self._failed

    def run(self, iterations: int) -> Batch:
        elapsed = preempted = 0
        for _ in range(iterations):
            if self.repeatable and not (report := pytest_private.repeat(self.attempt.item)).passed:
                self._failed = report
                raise RunnerFailed(self.name, "the test failed")
            elapsed, preempted = elapsed + self._last.elapsed_ns, preempted + self._last.preempted_ns
        return Batch(elapsed, preempted)

    def valid(self, dataset: int) -> list[str]:
        return [] if self._failed else [self.name]

    def runners(self, dataset: int) -> contextlib.AbstractContextManager[Sequence["Rerun"]]:
        return contextlib.nullcontext([self])

    def first_call(self, name: str) -> Call:
        return self._first

    def reject(self, name: str, dataset: int, fault: object) -> None:
        """`time` returns the failed report."""

    def recheck(self) -> None:
        """The test's own assertions have checked every run."""

    def measure(self, metric: Metric) -> Iterator[tuple[str, int, float]]:
        if self.repeatable and not self._failed:
            self._metric = metric
            self.run(1)
            self._metric = None
            yield self.name, 0, self._cost


def _is_changeable(value: Any) -> bool:
    return fresh_copy(value) is not value
