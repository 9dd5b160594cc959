"""The worker's end of timing: it runs batches of one benchmark as the controller asks, until it is released.

A *batch* is some calls that are timed together. The `Subject` is the validated benchmark, which gives a *runner* to
time each implementation. A *probe* is a few calls that show the *traits* of a call, such as whether it waits or uses
other cores (see `measuring/timing/probing.py`).
"""

import contextlib
from typing import assert_never

from pytest_maremark import system
from pytest_maremark.measuring.timing.full_collections import run_without_full_collections
from pytest_maremark.measuring.timing.heap import Heap
from pytest_maremark.measuring.timing.loop import Batch, Runner, RunnerFailed
from pytest_maremark.measuring.timing.outcomes import Outcome
from pytest_maremark.measuring.timing.probing import CallTraits, probe
from pytest_maremark.measuring.timing.profiling import profile
from pytest_maremark.measuring.timing.rare_costs import share_in_spikes
from pytest_maremark.measuring.timing.subject import Call, Subject
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.channel import Channel

_SLOW_CALL_NS = 1e9
"""A call that takes longer is not made again for a probe, if its first call has already shown enough."""
_HELPER_TIME_DIVISOR = 10
"""A call uses other cores if other threads and processes compute for more than its time divided by this."""
_COMPUTING_TIME_DIVISOR = 2
"""A call mostly waits if it computes for less than its time divided by this."""


class BatchServer:
    """Answers the controller's requests about one benchmark, from inside that benchmark's test."""

    def __init__(self, channel: Channel[messages.ToWorker], heap: Heap, subject: Subject, tree: str) -> None:
        self.channel = channel
        self.heap = heap
        self.subject = subject
        self.tree = tree
        self.times_us: list[float] = []
        """This holds the time of one call in each batch, for a test that reads `benchmark.stats`."""
        self._dataset = 0
        self._runners: dict[str, Runner] = {}
        self._dataset_stack = contextlib.ExitStack()
        """This keeps the runners of the current dataset open, and the process on its core."""

    def serve(self) -> None:
        """Answers requests until the controller releases the worker.

        A failure takes effect only after the release too, since the controller expects an answer to every request.
        """
        with self._dataset_stack:
            try:
                while True:
                    request = self.channel.receive()
                    if isinstance(request, messages.Release):
                        break
                    assert isinstance(request, messages.WhileTiming)
                    self.channel.send(self._answer(request))
            except BaseException as error:
                self._report_failure_until_released()
                if not isinstance(error, RunnerFailed):
                    raise
                self.subject.reject(error.name, self._dataset, error.fault)

    def _report_failure_until_released(self) -> None:
        self.channel.send(messages.Failed())
        while not isinstance(self.channel.receive(), messages.Release):
            self.channel.send(messages.Failed())

    def _answer(self, request: messages.WhileTiming) -> messages.Message:
        match request:
            case messages.Open(dataset, core, leaves_setup_out):
                return self._open_dataset(dataset, core, leaves_setup_out=leaves_setup_out)
            case messages.Probe(name):
                return messages.Probed(self._traits_of(name))
            case messages.RunBatch(name, iterations, shares_a_core):
                runner = self._runners[name]
                batch = run_without_full_collections(runner, iterations) if shares_a_core else runner.run(iterations)
                self.times_us.append((batch.elapsed_ns - batch.preempted_ns) / iterations / 1000)
                return messages.Timed(batch.elapsed_ns, batch.preempted_ns, batch.with_setup_ns)
            case messages.RunAlone(name, iterations, checkpoint):
                return messages.RanAlone(share_in_spikes(self._runners[name], iterations, checkpoint))
            case messages.Profile(name, seconds):
                return messages.Profiled(profile(self._runners[name], seconds, self.tree))
            case messages.Scatter():
                self.heap.scatter()
                return request
            case _:
                assert_never(request)

    def _open_dataset(self, dataset: int, core: int | None, *, leaves_setup_out: bool) -> messages.Opened:
        """Closes the runners of the previous dataset, and makes those of this one."""
        self._dataset_stack.close()
        if self.subject.setup:
            self.subject.setup.is_left_out = leaves_setup_out
        self._dataset = dataset
        self._dataset_stack.enter_context(system.pinned(core))
        runners = self._dataset_stack.enter_context(self.subject.runners(dataset))
        self._runners = {runner.name: runner for runner in runners}
        return messages.Opened([runner.name for runner in runners if not runner.repeatable])

    def _traits_of(self, name: str) -> CallTraits:
        """Finds out how an implementation may be timed. That takes further calls, unless its first call will do."""
        first_call = self.subject.first_call(name) or Call(Outcome("value"))
        runner = self._runners[name]
        uses_other_cores = first_call.helper_ns > first_call.elapsed_ns / _HELPER_TIME_DIVISOR
        mostly_waits = first_call.computed_ns < first_call.own_ns / _COMPUTING_TIME_DIVISOR
        # A call that waits, or uses other cores, takes turns in any case. A slow one is not made again to learn that.
        must_take_turns = uses_other_cores or mostly_waits
        is_slow = first_call.elapsed_ns > _SLOW_CALL_NS
        if not runner.repeatable or (is_slow and must_take_turns):
            only_computes = False
            reads_or_writes = True
            return CallTraits(Batch(first_call.elapsed_ns), uses_other_cores, only_computes, reads_or_writes)

        setup = self.subject.setup
        if setup:
            setup.is_left_out = setup.can_be_left_out(runner)
        traits = probe(runner, has_a_setup=bool(setup and not setup.is_left_out))
        return traits._replace(leaves_setup_out=bool(setup and setup.is_left_out))
