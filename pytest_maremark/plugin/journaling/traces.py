"""Tracing a worker's session: its collection, each item, and the fixtures that items share."""

import contextlib
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pytest

from pytest_maremark import system
from pytest_maremark.measuring.timing.loop import Checkpoint, Runner, RunnerFailed
from pytest_maremark.measuring.timing.subject import Subject
from pytest_maremark.record.protocol import RARE_CALLS, Protocol
from pytest_maremark.runner.items.references import hidden_in
from pytest_maremark.runner.workers.messages import RunItem
from pytest_maremark.session.job import Changes
from pytest_maremark.source.reach.tracing import Trace, Tracer

_LEAST_SECONDS = 0.004
"""For which a benchmark is called again, if nothing that it ran names a change."""
_LEAST_CALLS = 8
_MOST_WINDOWS = 3.5


class SessionTracer:
    def __init__(self, tree: str, packages: dict[str, str], changes: Changes) -> None:
        self.earlier = Trace()
        """All that this process has met so far."""
        self._tracer, self._has_changes = Tracer(tree, packages, changes), bool(changes.files)
        self._fixtures: dict[str, Trace] = {}
        self._item = Trace()
        self._set_up: list[str] = []
        self._was_called_again = False
        if changes.functions:
            self._tracer.note_calls()

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        self._tracer.forget_what_plugins_opened()

    def end_collection(self) -> Trace:
        self._tracer.stop_noting_calls()
        collection = self._tracer.take()
        self._remember(collection)
        return collection

    def _remember(self, trace: Trace) -> None:
        self.earlier = Trace(
            met=self.earlier.met | trace.met,
            reads=self.earlier.reads | trace.reads,
            is_partial=self.earlier.is_partial or trace.is_partial,
        )

    @contextlib.contextmanager
    def of_item(self, item: pytest.Item, *, notes_calls: bool, callers: Sequence[str] = ()) -> Iterator[Trace]:
        """The trace is whole on the way out. The two options are as in `RunItem`."""
        self._tracer.forget_processes()  # between items, it is the worker itself that forks and asks git
        self._remember(self._tracer.take())
        self._item, self._set_up, self._was_called_again = Trace(), [], False
        self._tracer.words.clear()
        if notes_calls:
            self._tracer.note_calls()
        yield self._item
        self._tracer.stop_noting_calls()
        self._item.add(self._tracer.take())
        fetched = hidden_in(item).fixtures if isinstance(item, pytest.Function) else ()
        for name in {*getattr(item, "fixturenames", ()), *fetched, *self._set_up}:
            self._item.add(self._fixtures.get(name, Trace()))
        self._item.is_partial |= not self._was_called_again and not self._tracer.words.isdisjoint(callers)
        self._remember(self._item)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        self._set_up.append(fixturedef.argname)
        self._item.add(self._tracer.take())
        try:
            return (yield)
        finally:
            self._fixtures.setdefault(fixturedef.argname, Trace()).add(self._tracer.take())

    def call_again(self, request: RunItem, protocol: Protocol, subject: Subject) -> None:
        """A later call may run other code than the first, as when it is time to compact a log.

        A benchmark whose code names a way to a change is called for as long as its timing would look for rare costs.
        """
        self._tracer.stop_noting_calls()
        self._item.add(self._tracer.take())
        is_near = not self._tracer.words.isdisjoint(request.callers)
        window = protocol.first_pair_ms / 1000
        look = (
            Checkpoint(window, _LEAST_CALLS, RARE_CALLS, _MOST_WINDOWS * window)
            if is_near
            else Checkpoint(_LEAST_SECONDS, 0)
        )
        for dataset in range(subject.datasets if request.callers and not self._item.met else 0):
            try:
                with subject.runners(dataset) as runners:
                    for runner in runners:
                        _keep_calling(runner, look)
            except RunnerFailed as failure:
                subject.reject(failure.name, dataset, failure.fault)
        self._was_called_again = True


def _keep_calling(runner: Runner, look: Checkpoint) -> None:
    """Each call counts as a block of the look."""
    began, calls, call_s = system.seconds(), 0, math.inf
    while (
        (spent := system.seconds() - began) < look.seconds
        or calls < look.blocks
        or look.lacks_calls(calls, spent, call_s)
    ):
        batch = runner.run(size := max(1, calls // 2))
        calls, call_s = calls + size, min(call_s, (batch.elapsed_ns - batch.preempted_ns) / size / 1e9)
