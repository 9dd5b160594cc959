"""The plugin that replaces pytest's loop in a worker with the conversation of `runner/workers/messages.py`.

After collection, the worker sends `Collected`, and then answers one request after another. For `RunItem` it runs that
item under pytest's usual protocol, and sends back the events that the item's reports carry. A benchmark that is to be
timed stops inside `bench`, where a `BatchServer` answers the controller until it lets the test go on.

The *assignment* says how this worker runs pytest. An *event* is one line for the record. A *trace* holds what an item
ran and read (`plugin/journaling/traces.py`). A `Task` tells an item what is wanted of it (`runner/items/attempts.py`).
"""

import collections
import contextlib
import functools
import gc
import itertools
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_maremark.benchmarks.fixture.local_timing import compare_here, finish
from pytest_maremark.benchmarks.pairs.batches import BatchServer
from pytest_maremark.effects import entering
from pytest_maremark.measuring.timing.heap import Heap
from pytest_maremark.measuring.timing.subject import Subject
from pytest_maremark.measuring.timing.timer import undisturbed
from pytest_maremark.plugin.journaling.observing import ObservingInAWorker, skip_if_marked_once
from pytest_maremark.plugin.journaling.other_jobs import OtherJobs
from pytest_maremark.plugin.journaling.outputs import keep_out_of_the_users_way
from pytest_maremark.plugin.journaling.traces import SessionTracer
from pytest_maremark.plugin.recording.planning import collection_error
from pytest_maremark.record import events
from pytest_maremark.record.text import show_error
from pytest_maremark.runner.items.attempts import TASK, Attempt, Task, events_in
from pytest_maremark.runner.items.context import context_of
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.runner.items.kinds import SEEDED, kind_of
from pytest_maremark.runner.items.naming import Named
from pytest_maremark.runner.items.pytest_private import tear_down
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.channel import Channel
from pytest_maremark.runner.workers.messages import Assignment
from pytest_maremark.session.job import module_of
from pytest_maremark.source.reach.tracing import Trace

from .collected import describe_collection
from .forks import forked


class WorkerPlugin:
    """Other code finds this plugin under the name `WORKER`, and reads `assignment`, `request` and `shared_folder`."""

    def __init__(self, channel: Channel[messages.ToWorker], assignment: Assignment) -> None:
        self.__name__ = WORKER  # pluggy registers a plugin under this attribute.
        self.channel = channel
        self.assignment = assignment
        self.heap = Heap(assignment.heap_seed)
        self.shared_folder = Path(assignment.bytecode).parent
        """All workers of one run of the gate have this folder in common."""
        self.request = messages.RunItem(id="")
        """The request that is being answered."""
        self.was_told_to_finish = False

        self._is_serving = False
        self._ran_an_untimed_item = False
        self._named: Named | None = None
        self._collection_errors: list[events.CollectionError] = []
        self._events: list[events.AnyEvent] = []
        """The events that go into the answer to the present request."""
        self._tracer: SessionTracer | None = None

    def start_instruments(self) -> list[object]:
        """Starts tracing if the assignment asks for it. Returns the plugins that trace and that observe effects."""
        plugins: list[object] = []
        assignment = self.assignment
        if assignment.changes is not None:
            self._tracer = SessionTracer(assignment.pins.tree, assignment.pins.packages, assignment.changes)
            plugins.append(self._tracer)
        if entering.observer:
            plugins.append(ObservingInAWorker(entering.observer, lambda item: self.request.check))
        return plugins

    # Options and collection

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        assignment = self.assignment
        self._users_traceback_style = config.option.tbstyle
        keep_out_of_the_users_way(config, assignment.pins.tree, assignment.workspace, assignment.outputs_since)
        config.option.numprocesses = 0  # A worker runs its items itself, whatever `-n` says.
        config.option.basetemp = os.path.join(assignment.workspace, "pytest")
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Limits collection to the files of the assigned items, or else to the arguments that this tree has."""
        config = session.config
        assignment = self.assignment
        if assignment.only is not None and not assignment.collects_all:
            files = [str(config.rootpath / module_of(item_id)) for item_id in assignment.only]
            self._named = Named(config, files)
        elif assignment.tolerant and not config.option.pyargs:
            self._named = Named(config, config.args)

        # Seeds are items here, and shift all positions. So each job has every check that was split by position.
        other_jobs = OtherJobs(
            config,
            assignment.pins.tree,
            id_of=_id_without_seed,
            wanted_ids=assignment.wanted,
            is_wanted_anywhere=lambda item: kind_of(item) != "test",
        )
        config.pluginmanager.register(other_jobs)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors.append(collection_error(report))

    def _is_named(self, item: pytest.Item) -> bool:
        """Returns whether the arguments name the item. `Named` has pytest collect whole files, which may hold more."""
        if not self._named:
            return True
        return self._named.selects(item, _id_without_seed(item))

    # The conversation

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config = session.config
        collection_trace = Trace()
        if self._tracer:
            collection_trace = self._tracer.end_collection()
            # The layout is cached here, since it asks git, which an item's trace would take for the item's own child.
            _ = context_of(config).layout
        items = {item.nodeid: item for item in session.items if self._is_named(item)}
        self.channel.send(
            describe_collection(
                config, self.assignment, list(items.values()), self._collection_errors, collection_trace
            )
        )

        self._is_serving = True
        self._serve(session, items)
        self.was_told_to_finish = True

        # The items' results have been sent, so the exit status is left to the project's own hooks.
        session.testsfailed = 0
        session.testscollected = session.testscollected or 1
        if self._ran_an_untimed_item:
            gc.collect()  # The warning of a leak may be an error.
        gc.freeze()  # pytest's last garbage collections would take longer than most of the work.
        return True

    def _serve(self, session: pytest.Session, items: dict[str, pytest.Item]) -> None:
        """Answers requests until one ends the conversation: `Finish` for the worker, or `Join` for a fork."""
        while True:
            match self.channel.receive():
                case messages.RunItem() as request:
                    self.channel.send(self._answer(request, session, items))
                case messages.TearDown() as request:
                    tear_down(session, keeping_for=None)
                    self.channel.send(request)
                case messages.Fork():
                    with forked(self.assignment.workspace) as is_the_fork:
                        if is_the_fork:
                            self._serve_as_a_fork(session, items)
                case _:
                    return

    def _serve_as_a_fork(self, session: pytest.Session, items: dict[str, pytest.Item]) -> None:
        """A fork never returns to pytest, so it reports its own crash and ends its own fixtures."""
        self.channel.send(messages.Fork())
        try:
            self._serve(session, items)
        except Exception as error:
            self.channel.send(messages.Crashed(show_error(error)))
            raise
        finally:
            tear_down(session, keeping_for=None)
        self.channel.send(messages.Join(self.assignment.pins.audit()))

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._is_serving:
            self.channel.send(messages.Crashed(show_error(excinfo.value)))

    # One item

    def _answer(
        self, request: messages.RunItem, session: pytest.Session, items: dict[str, pytest.Item]
    ) -> messages.Finished:
        """Runs the requested item, after the ordinary tests whose state it needs."""
        item = items.get(request.id)
        earlier_tests = [items[test_id] for test_id in request.after if test_id in items]
        for test, next_item in itertools.pairwise([*earlier_tests, item]):
            assert test is not None  # Only the requested item can be missing, and it comes last.
            self._run(messages.RunItem(id=test.nodeid, kind="test"), test, next_item)
        self._events = []  # What those tests report is no part of the answer.

        if not item:
            if request.kind == "benchmark":
                self._events.append(self._missing_benchmark_event(request.id))
            return messages.Finished(self._events)

        # Fixtures were kept for the item that was announced as the next, which may have been decided since.
        tear_down(session, keeping_for=item)
        with self._tracing(item, request) as trace:
            earlier_trace = self._tracer.earlier if self._tracer else Trace()
            self._run(request, item, items.get(request.next_id or ""))
        return messages.Finished(self._events, trace, earlier_trace)

    def _missing_benchmark_event(self, benchmark_id: str) -> events.Benchmark:
        reason = "it is not collected there"
        for error in self._collection_errors:
            if error.hides(benchmark_id):
                reason = error.message
                break
        return events.Benchmark(case=benchmark_id, status="fail", reason=reason)

    def _tracing(self, item: pytest.Item, request: messages.RunItem) -> contextlib.AbstractContextManager[Trace | None]:
        if self._tracer is None:
            return contextlib.nullcontext()
        return self._tracer.tracing_item(item, notes_calls=request.notes_calls, callers=request.callers)

    def _run(self, request: messages.RunItem, item: pytest.Item, next_item: pytest.Item | None) -> None:
        """Runs one item. pytest keeps the fixtures that `next_item` shares with it."""
        config = item.config
        self.request = request
        self._pose_as_xdist_worker(config)
        # Nobody reads the traceback of an ordinary test that runs here.
        config.option.tbstyle = "no" if request.kind == "test" else self._users_traceback_style
        if not request.timed:
            self._ran_an_untimed_item = True
        item.stash[TASK] = self._task_for(request)
        config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)

    def _pose_as_xdist_worker(self, config: pytest.Config) -> None:
        """Gives one of several workers the identity after which fixtures name their databases.

        This waits until the first item runs, since at the start plugins would take it for their cue to act as in a
        real worker of pytest-xdist.
        """
        worker_number, worker_count = self.assignment.index_and_count
        if worker_count <= 1 or hasattr(config, "workerinput"):
            return
        identity = {
            "workerid": f"gw{worker_number}",
            "workercount": worker_count,
            "testrunuid": self.shared_folder.name,
        }
        # The flaky plugin adds to an entry of the output that it makes only if it is set up in a real worker.
        vars(config).update(workerinput=identity, workeroutput=collections.defaultdict(str))

    def _task_for(self, request: messages.RunItem) -> Task:
        """Returns what the `bench` fixture or a property is to do beyond running once. They find it in the stash."""
        return Task(
            timing=functools.partial(self._time_for_controller, request) if request.timed else None,
            error_rate=request.error_rate,
            outlines_work=request.outlines_work,
            traces_spec=request.traces_spec,
            known=request.known,
            inquiry=request.inquiry,
            call_again=functools.partial(self._tracer.call_again, request) if self._tracer else None,
        )

    def _time_for_controller(
        self, request: messages.RunItem, attempt: Attempt, subject: Subject, case: events.Case
    ) -> None:
        """Runs batches of a validated benchmark for as long as the controller asks. `bench` calls this."""
        if request.checks_limits and case.max_ratio:
            compare_here(attempt, subject, case)
        valid_by_dataset = [subject.valid(dataset) for dataset in range(subject.datasets)]
        self.channel.send(messages.Ready(valid=valid_by_dataset, implementations=case.implementations))
        server = BatchServer(self.channel, self.heap, subject, self.assignment.pins.tree)
        with undisturbed():
            server.serve()
        attempt.served_us = server.times_us
        if request.first:  # The first of several processes also measures the other costs.
            finish(attempt, subject, self.assignment.settings)

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        """Keeps pytest-timeout's timer from a benchmark or a property, for which the controller is the watchdog.

        The timer would count the wait for the other side, and Hypothesis catches what it raises.
        """
        return None if kind_of(item) == "test" else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if kind_of(item) == "test":
            skip_if_marked_once(item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._events += events_in(report)


def _id_without_seed(item: pytest.Item) -> str:
    """Returns the id that the item has under plain pytest, where a property is one item."""
    if SEEDED in item.stash:
        return item.stash[SEEDED].property_id
    return item.nodeid
