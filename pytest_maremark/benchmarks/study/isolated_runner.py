"""Timing an implementation in a subprocess of its own.

That serves an `isolated` implementation, whose crash must not end the test, and slow calls that are to run at once.
The subprocess holds a `CallRunner`, so the timer runs there, and neither its start nor the pipe is timed.

A *runner* times a *batch* of calls when the measurement loop asks, and a `Concurrent` one can do so while others run
(see `measuring/timing/loop.py`). A `Fault` says how an implementation is wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pytest_maremark.measuring.timing.loop import Batch, RunnerFailed
from pytest_maremark.measuring.timing.metric import Metric
from pytest_maremark.measuring.timing.outcomes import WorkerFailed
from pytest_maremark.measuring.timing.subprocesses import Child

from .awaiting import EventLoop
from .oracles import Fault
from .runners import CallRunner


class IsolatedRunner:
    """The `Runner` that stands for a `CallRunner` in a subprocess. It is `Concurrent` too."""

    repeatable = True

    def __init__(self, runner: CallRunner, timeout: float, recheck: Callable[[], Fault | None] | None = None) -> None:
        """Starts the subprocess. `recheck` validates the implementation once more, and will be called there."""
        self.name = runner.name
        runner.loop = EventLoop()  # The subprocess must not share the loop of this process.
        self._child = Child(_RunnerServer(runner, recheck), timeout)

    def run(self, iterations: int) -> Batch:
        self.start(iterations)
        return self.finish()

    def start(self, iterations: int) -> None:
        """Begins a batch without waiting for it."""
        self._child.send(iterations)

    def finish(self) -> Batch:
        """Waits for the batch that `start` began."""
        return Batch(*self._receive_answer())

    def measure(self, metric: Metric) -> float:
        """Returns what one call costs by this metric, as measured in the subprocess."""
        self._child.send(metric)
        return float(self._receive_answer())

    def recheck(self) -> None:
        """Validates the implementation again in the subprocess, where the timed calls have left their state."""
        self._child.send("recheck")
        self._receive_answer()

    def close(self) -> None:
        self._child.close()

    def _receive_answer(self) -> Any:
        """Raises `RunnerFailed` if the answer is a fault, or if the subprocess ends or hangs."""
        try:
            answer = self._child.receive()
        except WorkerFailed as failure:
            answer = Fault("", f"while it was timed: {failure.outcome}", failure.outcome)
        if isinstance(answer, Fault):
            raise RunnerFailed(self.name, answer)
        return answer


@dataclass
class _RunnerServer:
    """The subprocess's end, which answers each request with its result or with a `Fault`."""

    runner: CallRunner
    recheck: Callable[[], Fault | None] | None

    def __call__(self, request: int | Metric | Literal["recheck"]) -> Any:
        try:
            if isinstance(request, str):
                self._validate_again()
                return None
            if isinstance(request, int):
                return self.runner.run(request)
            return self.runner.measure(request)
        except RunnerFailed as failure:
            assert isinstance(failure.fault, Fault)
            failure.fault.outcome.error = None  # An exception may not survive pickling.
            return failure.fault

    def _validate_again(self) -> None:
        if not self.recheck:
            return
        fault = self.recheck()
        if fault:
            fault.reason = f"after it was timed: {fault.reason}"
            raise RunnerFailed(self.runner.name, fault)
