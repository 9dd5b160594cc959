"""Runners for implementations of this process: directly, or in a subprocess of their own."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_maremark import system
from pytest_maremark.benchmarks.inputs.arguments import Inputs
from pytest_maremark.benchmarks.inputs.captured import CapturedBy
from pytest_maremark.measuring.timing.loop import Batch, RunnerFailed
from pytest_maremark.measuring.timing.metric import Metric, cost_of
from pytest_maremark.measuring.timing.outcomes import WorkerFailed, outcome_of
from pytest_maremark.measuring.timing.setups import Setup
from pytest_maremark.measuring.timing.subject import Call
from pytest_maremark.measuring.timing.subprocesses import Child
from pytest_maremark.measuring.timing.timer import Preemption, clock_of, collect_garbage, compile_timer
from pytest_maremark.measuring.values import lazy
from pytest_maremark.measuring.values.plain_data import size_in_bytes

from .awaiting import EventLoop
from .oracles import Fault

CLONES_AHEAD_BYTES = 64 * 2**20


@dataclass
class CallRunner:
    name: str
    function: Callable[..., Any]
    inputs: Inputs
    held: dict[int, Any]
    """By position, the arguments that were set up for longer than a batch."""
    first: Call
    loop: EventLoop
    fold: Callable[..., Any] | None = None
    synchronize: Callable[[], object] | None = None
    inspect: Callable[[Any, list[Any]], Fault | None] | None = None
    """Checks an output, given the arguments of its call."""
    timer: Callable[[], float] | None = None
    """A clock of the user's. Whatever it reads stands."""
    setup: Setup | None = None
    """Comes before each call, untimed. Only for a function without arguments."""
    held_state: CapturedBy | None = None
    """What the function reaches without its arguments."""
    was_called_here: bool = True
    """Its first call was made in this process, and not in one that has ended."""
    repeatable: bool = True
    _outputs: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        arguments = self.inputs.arguments
        self._each_call = [index for index, one in enumerate(arguments) if one.policy == "call"]
        self._each_batch = [index for index, one in enumerate(arguments) if one.policy == "batch"]
        self._timed_setup = {i for i, one in enumerate(arguments) if one.workload and one.workload.time_setup}
        self._bracketed = any(arguments[index].brackets_calls for index in self._each_call)
        self._ahead = max(1, CLONES_AHEAD_BYTES // size_in_bytes([arguments[i].data for i in self._each_call]))
        if any(argument.deep for argument in arguments):  # of a size that we cannot tell
            self._ahead = min(self._ahead, 8)
        self._values = [self.held.get(index, one.data) for index, one in enumerate(arguments)]
        self._fold = self.fold or (lazy.consume if self.first.lazy else None)
        self._clock = clock_of(self.timer) if self.timer else system.Clocks.wall_ns
        first_step = "output = head(output)" if self.first.endless else ""
        if self.first.lazy_async:
            first_step = f"output = await listed(output, {lazy.HEAD if self.first.endless else None})"
        self._timed = compile_timer(
            [one.keyword for one in arguments],
            self._each_call,
            awaited=self.first.awaited,
            first_step=first_step,
            fold=self._fold,
            synchronized=self.synchronize is not None,
            keep=self.inspect is not None,
        )
        self._elapsed = self._preempted = 0

    def run(self, iterations: int) -> Batch:
        self._settle()
        has_held_input = bool(self.held_state and self.held_state.has_input)
        batch = self._batch(iterations, one_by_one=has_held_input or bool(self.setup and not self.setup.is_left_out))
        if self.held_state:
            self.held_state.note_batch((batch.elapsed_ns - batch.preempted_ns) / iterations)
        return batch

    def set_up_for_good(self) -> None:
        """The next call is the last, and has nothing come before it."""
        self._settle()
        self._redo_setup()
        self.setup = self.held_state = None

    def _settle(self) -> None:
        def call_as_things_are() -> bool:
            try:
                self._batch(1, one_by_one=False)
            except RunnerFailed:
                return False
            return True

        if self.held_state:
            has_a_result = self.first.outcome.value is not None
            self.held_state.settle(call_as_things_are, has_a_result=has_a_result, was_called_here=self.was_called_here)

    def _batch(self, iterations: int, *, one_by_one: bool) -> Batch:
        self._elapsed = self._preempted = 0
        with self._set_up(self._each_batch):
            if one_by_one or self._bracketed:
                for _ in range(iterations):
                    if one_by_one:
                        self._redo_setup()
                    with self._set_up(self._each_call):
                        self._time([[self._values[index] for index in self._each_call]])
            elif not self._each_call:
                self._time(itertools.repeat(None, iterations))
            else:
                clones = [self.inputs.arguments[index].clone for index in self._each_call]
                for done in range(0, iterations, self._ahead):
                    self._time([[clone() for clone in clones] for _ in range(min(self._ahead, iterations - done))])
        return Batch(self._elapsed, self._preempted)

    def measure(self, metric: Metric) -> float:
        """Returns the least cost of three calls, without that of setting up their arguments."""
        self._settle()
        costs = []
        for _ in range(1 if self.first.elapsed_ns > 1e9 else 3):
            self._redo_setup()
            with self._set_up(self._each_batch + self._each_call):
                rows = [[self._values[index] for index in self._each_call]]
                costs.append(cost_of(functools.partial(self._call, rows), metric))
            self._outputs.clear()
        return min(costs)

    def _redo_setup(self) -> None:
        try:
            if self.setup:
                self.setup()
            if self.held_state:
                self.held_state.put_back()
        except (Exception, SystemExit) as error:
            outcome = outcome_of(error)
            raise RunnerFailed(self.name, Fault("", f"when it was set up again: {outcome}", outcome)) from error

    @contextlib.contextmanager
    def _set_up(self, positions: list[int]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for index in positions:
                prepared = self.inputs.arguments[index].prepared()
                if index in self._timed_setup:
                    prepared = self._charged(prepared)
                self._values[index] = stack.enter_context(prepared)
            yield

    @contextlib.contextmanager
    def _charged(self, prepared: contextlib.AbstractContextManager[Any]) -> Iterator[Any]:
        clock = self._clock
        start = clock()
        with prepared as value:
            self._elapsed += clock() - start
            yield value
            start = clock()
        self._elapsed += clock() - start

    def _time(self, rows: Iterable[Any]) -> None:
        collect_garbage()
        preemption = Preemption()
        elapsed = self._call(rows)
        if self.timer is None:
            elapsed += collect_garbage()
            self._preempted += preemption.within(elapsed)
        self._elapsed += elapsed
        if self.inspect:
            self._inspect(self.inspect, rows if self._each_call else itertools.repeat(()))

    def _call(self, rows: Iterable[Any]) -> int:
        fixed = (self.function, self._clock, self._fold, self.first.outcome.value, self.synchronize)
        try:
            elapsed = self._timed(rows, *fixed, self._keep, *self._values)
            return int(self.loop.run(elapsed) if self.first.awaited or self.first.lazy_async else elapsed)
        except (Exception, SystemExit) as error:
            outcome = outcome_of(error)
            raise RunnerFailed(self.name, Fault("", f"while it was timed: {outcome}", outcome)) from error

    def _keep(self, output: Any) -> Any:
        self._outputs.append(list(output) if self.first.lazy else output)
        return self._outputs[-1]

    def _inspect(self, inspect: Callable[[Any, list[Any]], Fault | None], rows: Iterable[Any]) -> None:
        outputs, self._outputs = self._outputs, []
        for output, row in zip(outputs, rows, strict=False):
            values = list(self._values)
            for index, value in zip(self._each_call, row, strict=True):
                values[index] = value
            if fault := inspect(output, values):
                fault.reason = f"while it was timed: {fault.reason}"
                raise RunnerFailed(self.name, fault)


class IsolatedRunner:
    """The timer runs inside the subprocess, so neither its start nor the pipe is timed."""

    repeatable = True

    def __init__(self, runner: CallRunner, timeout: float, recheck: Callable[[], Fault | None] | None = None) -> None:
        self.name = runner.name
        runner.loop = EventLoop()
        self._child = Child(_Serve(runner, recheck), timeout)

    def run(self, iterations: int) -> Batch:
        self.start(iterations)
        return self.finish()

    def start(self, iterations: int) -> None:
        self._child.send(iterations)

    def finish(self) -> Batch:
        return Batch(*self._answer())

    def measure(self, metric: Metric) -> float:
        self._child.send(metric)
        return float(self._answer())

    def recheck(self) -> None:
        """In the subprocess, where the timed calls left their state."""
        self._child.send("recheck")
        self._answer()

    def _answer(self) -> Any:
        try:
            answer = self._child.receive()
        except WorkerFailed as failure:
            answer = Fault("", f"while it was timed: {failure.outcome}", failure.outcome)
        if isinstance(answer, Fault):
            raise RunnerFailed(self.name, answer)
        return answer

    def close(self) -> None:
        self._child.close()


@dataclass
class _Serve:
    runner: CallRunner
    recheck: Callable[[], Fault | None] | None

    def __call__(self, request: int | Metric | Literal["recheck"]) -> Any:
        try:
            if isinstance(request, str):
                if fault := self.recheck() if self.recheck else None:
                    fault.reason = f"after it was timed: {fault.reason}"
                    raise RunnerFailed(self.runner.name, fault)
                return None
            return self.runner.run(request) if isinstance(request, int) else self.runner.measure(request)
        except RunnerFailed as failure:
            assert isinstance(failure.fault, Fault)
            failure.fault.outcome.error = None
            return failure.fault
