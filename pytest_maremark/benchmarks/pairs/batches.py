"""The worker's end of timing: it runs batches of one benchmark as the controller asks, until it is released."""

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


class BatchServer:
    def __init__(self, channel: Channel[messages.ToWorker], heap: Heap, subject: Subject, tree: str) -> None:
        self.channel, self.heap, self.subject, self.tree = channel, heap, subject, tree
        self.times_us: list[float] = []
        self._opened = contextlib.ExitStack()
        self._runners: dict[str, Runner] = {}
        self._dataset = 0

    def serve(self) -> None:
        with self._opened:
            try:
                while not isinstance(request := self.channel.receive(), messages.Release):
                    assert isinstance(request, messages.WhileTiming)
                    self.channel.send(self._answer(request))
            except BaseException as error:
                self.channel.send(messages.Failed())
                while not isinstance(self.channel.receive(), messages.Release):
                    self.channel.send(messages.Failed())
                if not isinstance(error, RunnerFailed):
                    raise
                self.subject.reject(error.name, self._dataset, error.fault)

    def _answer(self, request: messages.WhileTiming) -> messages.Message:
        match request:
            case messages.Open(dataset, core, leaves_setup_out):
                self._opened.close()
                if self.subject.setup:
                    self.subject.setup.is_left_out = leaves_setup_out
                self._dataset = dataset
                self._opened.enter_context(system.pinned(core))
                runners = self._opened.enter_context(self.subject.runners(dataset))
                self._runners = {runner.name: runner for runner in runners}
                return messages.Opened([runner.name for runner in runners if not runner.repeatable])
            case messages.Probe(name):
                return messages.Probed(self._nature(name))
            case messages.RunBatch(name, iterations, shares_a_core):
                runner = self._runners[name]
                batch = run_without_full_collections(runner, iterations) if shares_a_core else runner.run(iterations)
                self.times_us.append((batch.elapsed_ns - batch.preempted_ns) / iterations / 1000)
                return messages.Timed(*batch)
            case messages.RunAlone(name, iterations, look):
                return messages.RanAlone(share_in_spikes(self._runners[name], iterations, look))
            case messages.Profile(name, seconds):
                return messages.Profiled(profile(self._runners[name], seconds, self.tree))
            case messages.Scatter():
                self.heap.scatter()
                return request
            case _:
                assert_never(request)

    def _nature(self, name: str) -> CallTraits:
        first, runner = self.subject.first_call(name) or Call(Outcome("value")), self._runners[name]
        uses_other_cores = first.helper_ns > first.elapsed_ns / 10
        # A call that waits, or uses other cores, takes turns in any case. A slow one is not made again to learn that.
        if not runner.repeatable or (
            first.elapsed_ns > 1e9 and (uses_other_cores or first.computed_ns < first.own_ns / 2)
        ):
            return CallTraits(Batch(first.elapsed_ns), uses_other_cores, False, True)
        if setup := self.subject.setup:
            setup.is_left_out = setup.can_be_left_out(runner)
        nature = probe(runner, has_a_setup=bool(setup and not setup.is_left_out))
        return nature._replace(leaves_setup_out=bool(setup and setup.is_left_out))
