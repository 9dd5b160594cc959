"""A runner for the measurement loop, whose batches run in a worker.

A *runner* times a *batch* of calls of one implementation whenever the loop asks (see `measuring/timing/loop.py`).
"""

import contextlib
from dataclasses import dataclass

from pytest_maremark.measuring.timing.loop import Batch, RunnerFailed
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.controller import WorkerController, WorkerLost

FAILED_IN_ITS_WORKER = "it failed in its worker"
LEAST_TIME_US = 1e-9
"""A time of zero is raised to this, so that a ratio of two times always has a logarithm."""


@dataclass
class RemoteRunner:
    """One implementation in one worker, which waits inside the benchmark's test."""

    name: str
    """The loop knows the runner by this name, since two workers may call their implementations the same."""
    repeatable: bool
    worker: WorkerController
    implementation: str
    """The worker knows the implementation by this name."""

    def run(self, iterations: int) -> Batch:
        """Has the worker time so many calls, and waits for the result."""
        self.worker.send(messages.RunBatch(self.implementation, iterations))
        return self.finish()

    def start(self, iterations: int) -> None:
        """Begins a batch without waiting for it, so that another worker can run one on the same core meanwhile."""
        self.worker.send(messages.RunBatch(self.implementation, iterations, shares_a_core=True))

    def finish(self) -> Batch:
        """Waits for the batch that is under way, and returns its time."""
        with contextlib.suppress(WorkerLost):  # It is raised again when the worker is released.
            reply = self.worker.receive()
            if isinstance(reply, messages.Timed):
                return Batch(reply.elapsed_ns, reply.preempted_ns, reply.with_setup_ns)
        raise RunnerFailed(self.name, FAILED_IN_ITS_WORKER)
