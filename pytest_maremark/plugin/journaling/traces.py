"""Traces a worker or a repeat: its collection, each item, and the fixtures that items share.

The `Tracer` notes one stream of what the process does, and `take` cuts off all that came since the last cut. This file
makes the cuts, and credits each piece to the collection, to an item or to a shared fixture. Such a fixture is set up
only once, so its piece is kept, and added to the trace of every item that uses it.

A *trace* holds what the process ran and read (`source/reach/tracing.py`). It is *partial* if something may be missing
from it. A *repeat* is a session that the gate starts in a copy of a tree. A *rare cost* is one that only some calls of
a benchmark pay.
"""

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

_SECONDS_IF_FAR_FROM_A_CHANGE = 0.004
"""A benchmark is called again for only so many seconds, if nothing that it ran names a way to a change."""

_MIN_CALLS_IF_NEAR_A_CHANGE = 8
"""A benchmark that does name one is called again at least so often, however slow it is."""

_WINDOWS_FOR_RARE_CALLS = 3.5
"""It may take so many times the protocol's `first_pair_ms` to make `RARE_CALLS` calls, as it may when it is timed."""


class SessionTracer:
    """The plugin that keeps the traces of one process."""

    def __init__(self, tree: str, packages: dict[str, str], changes: Changes) -> None:
        self.earlier = Trace()
        """The changes that this process has reached so far, which may have left state for a later item."""
        self._tracer = Tracer(tree, packages, changes)
        self._fixture_traces: dict[str, Trace] = {}
        # These three are about the item that is running.
        self._item_trace = Trace()
        self._shared_fixtures_set_up: list[str] = []
        self._was_called_again = False
        if changes.functions:
            self._tracer.note_calls()

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        self._tracer.forget_what_plugins_opened()

    def end_collection(self) -> Trace:
        """Returns the trace of all that has happened up to the end of collection."""
        self._tracer.stop_noting_calls()
        collection_trace = self._tracer.take()
        self._add_to_earlier(collection_trace)
        return collection_trace

    def _add_to_earlier(self, trace: Trace) -> None:
        # It makes a new object, since a caller may hold on to the one from before its item.
        self.earlier = Trace(
            touched_changes=self.earlier.touched_changes | trace.touched_changes,
            reads=self.earlier.reads | trace.reads,
            is_partial=self.earlier.is_partial or trace.is_partial,
        )

    @contextlib.contextmanager
    def tracing_item(self, item: pytest.Item, *, notes_calls: bool, callers: Sequence[str] = ()) -> Iterator[Trace]:
        """Yields the item's trace, which is complete only once the block has ended.

        With `notes_calls`, all calls are noted, and not only those of changed functions. `callers` are the names by
        which a later call of a benchmark may come to a change.
        """
        self._tracer.forget_processes()  # Between items, it is the worker itself that forks and asks git.
        self._add_to_earlier(self._tracer.take())
        self._item_trace = Trace()
        self._shared_fixtures_set_up = []
        self._was_called_again = False
        self._tracer.words.clear()
        if notes_calls:
            self._tracer.note_calls()

        yield self._item_trace

        self._tracer.stop_noting_calls()
        self._item_trace.add(self._tracer.take())
        for fixture_name in self._fixtures_used_by(item):
            if fixture_name in self._fixture_traces:
                self._item_trace.add(self._fixture_traces[fixture_name])
        if not self._was_called_again and self._has_named_any_of(callers):
            self._item_trace.is_partial = True  # A later call might have reached a change, and none was made.
        self._add_to_earlier(self._item_trace)

    def _fixtures_used_by(self, item: pytest.Item) -> set[str]:
        """Returns the fixtures that the item declares, that its code asks for at run time, or that it had set up."""
        names = {*getattr(item, "fixturenames", ()), *self._shared_fixtures_set_up}
        if isinstance(item, pytest.Function):
            names.update(hidden_in(item).fixtures)
        return names

    def _has_named_any_of(self, names: Sequence[str]) -> bool:
        """Returns whether one of these names stands in the project's code that the item has run."""
        return not self._tracer.words.isdisjoint(names)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        self._shared_fixtures_set_up.append(fixturedef.argname)
        self._item_trace.add(self._tracer.take())
        try:
            return (yield)
        finally:
            fixture_trace = self._fixture_traces.setdefault(fixturedef.argname, Trace())
            fixture_trace.add(self._tracer.take())

    def call_again(self, request: RunItem, protocol: Protocol, subject: Subject) -> None:
        """Calls a benchmark that has reached no change some more times, if a later call could reach one.

        A later call may run other code than the first, as when it is time to compact a log.
        """
        self._tracer.stop_noting_calls()
        self._item_trace.add(self._tracer.take())
        if request.callers and not self._item_trace.touched_changes:
            checkpoint = self._how_long_to_call(request, protocol)
            for dataset in range(subject.datasets):
                try:
                    with subject.runners(dataset) as runners:
                        for runner in runners:
                            _call_until(checkpoint, runner)
                except RunnerFailed as failure:
                    subject.reject(failure.name, dataset, failure.fault)
        self._was_called_again = True

    def _how_long_to_call(self, request: RunItem, protocol: Protocol) -> Checkpoint:
        """A benchmark whose code names a way to a change gets as long as its timing would search for rare costs."""
        if not self._has_named_any_of(request.callers):
            return Checkpoint(seconds=_SECONDS_IF_FAR_FROM_A_CHANGE, blocks=0)
        window_s = protocol.first_pair_ms / 1000
        return Checkpoint(
            seconds=window_s,
            blocks=_MIN_CALLS_IF_NEAR_A_CHANGE,
            calls=RARE_CALLS,
            seconds_for_calls=_WINDOWS_FOR_RARE_CALLS * window_s,
        )


def _call_until(checkpoint: Checkpoint, runner: Runner) -> None:
    """Calls the runner in growing batches until the checkpoint is reached. Each call counts as one of its blocks."""
    began = system.seconds()
    calls = 0
    fastest_call_s = math.inf
    while True:
        spent_s = system.seconds() - began
        has_done_the_minimum = spent_s >= checkpoint.seconds and calls >= checkpoint.blocks
        if has_done_the_minimum and not checkpoint.lacks_calls(calls, spent_s, fastest_call_s):
            return
        batch_size = max(1, calls // 2)
        batch = runner.run(batch_size)
        calls += batch_size
        call_s = (batch.elapsed_ns - batch.preempted_ns) / batch_size / 1e9
        fastest_call_s = min(fastest_call_s, call_s)
