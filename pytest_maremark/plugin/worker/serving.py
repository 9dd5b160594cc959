"""The pytest session inside a worker: it runs the items that it is told to."""

import atexit
import collections
import contextlib
import functools
import gc
import itertools
import os
import socket
import sys
import traceback
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_maremark import system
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
from pytest_maremark.plugin.recording.planning import capture_environment, collection_error, make_plan, source_of
from pytest_maremark.plugin.recording.uncollected import TALLY
from pytest_maremark.record import events
from pytest_maremark.record.text import show_error
from pytest_maremark.runner.items.attempts import TASK, Attempt, Task, events_in
from pytest_maremark.runner.items.context import context_of, relative
from pytest_maremark.runner.items.hookspecs import WORKER, files_with_our_hooks
from pytest_maremark.runner.items.kinds import SEEDED, kind_of
from pytest_maremark.runner.items.naming import Named
from pytest_maremark.runner.items.pytest_private import OWN_MODULES, tear_down
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.channel import Channel
from pytest_maremark.runner.workers.interpreter import safe_preloads
from pytest_maremark.runner.workers.messages import Assignment, Job
from pytest_maremark.session.codes import module_files
from pytest_maremark.session.job import module_of
from pytest_maremark.source.reach.tracing import Trace
from pytest_maremark.source.spec.configuration import (
    read_deciding_settings,
    read_gate_settings,
    read_whole_configuration,
)

from .forks import can_be_forked, forked

PRELOADED = (
    "pytest_maremark.plugin.entry",
    "pytest_maremark.plugin.startup",
    "pytest_maremark.plugin.modes",
    "pytest_maremark.plugin.recording.collection",
    "pytest_maremark.plugin.recording.running_items",
    "pytest_maremark.properties.inside.seeding",
    "pytest_maremark.benchmarks.compat.fixture",
    "pytest_maremark.benchmarks.compat.flags",
    *OWN_MODULES,
)
"""What every worker would import, and so is imported once, before the fork."""


def work(job: Job, index: int) -> NoReturn:
    code = 1
    try:
        assignment = job.assignments[index]
        connection = socket.create_connection(("127.0.0.1", job.port))
        connection.sendall(f"{job.token}{index:04}".encode())
        worker = WorkerSession(Channel(connection, messages.ToWorker), assignment)
        os.chdir(assignment.folder)
        os.environ.update(assignment.environment)
        os.environ["PWD"] = assignment.folder
        if assignment.lane[1] > 1:  # before any settings are imported, as under pytest-xdist
            lane, count = assignment.lane
            os.environ.update(PYTEST_XDIST_WORKER=f"gw{lane}", PYTEST_XDIST_WORKER_COUNT=str(count))
        system.accept_stop_signal()
        assert assignment.permit is not None
        entering.enter(assignment.permit)
        if sys.dont_write_bytecode:  # the next process starts much sooner with it
            sys.dont_write_bytecode, sys.pycache_prefix = False, assignment.bytecode
        sys.argv = ["pytest", *assignment.arguments]
        sys.path[:0] = [assignment.folder] * assignment.folder_on_path
        with assignment.pins.applied():
            worker.heap.shift()
            code = int(
                pytest.main(assignment.arguments, plugins=[worker, *worker.start_tracing(), *worker.observers()])
            )
            if worker.finishing:
                atexit._run_exitfuncs()
                worker.channel.send(messages.Bye(assignment.pins.audit(), code, system.peak_memory_bytes()))
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


class WorkerSession:
    """The plugin that replaces pytest's loop with the conversation that `workers/messages.py` lays down."""

    def __init__(self, channel: Channel[messages.ToWorker], assignment: Assignment) -> None:
        self.__name__ = WORKER
        self.channel = channel
        self.assignment = assignment
        self.heap = Heap(assignment.heap_seed)
        self.shared_folder = Path(assignment.bytecode).parent
        """Of all workers of this run."""
        self.request = messages.RunItem(id="")
        """The one that is being answered."""
        self.finishing = self._serving = self._ran_checks = False
        self._errors: list[events.CollectionError] = []
        self._events: list[events.AnyEvent] = []
        self._traces: SessionTracer | None = None
        self._collection = Trace()
        self._named: Named | None = None

    def start_tracing(self) -> list[SessionTracer]:
        if self.assignment.changes is None:
            return []
        self._traces = SessionTracer(self.assignment.pins.tree, self.assignment.pins.packages, self.assignment.changes)
        return [self._traces]

    def observers(self) -> list[ObservingInAWorker]:
        return [ObservingInAWorker(entering.observer, lambda item: self.request.check)] if entering.observer else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if kind_of(item) == "test":
            skip_if_marked_once(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        assignment, self._traceback_style = self.assignment, config.option.tbstyle
        keep_out_of_the_users_way(config, assignment.pins.tree, assignment.workspace, assignment.outputs_since)
        vars(config.option).update(numprocesses=0, basetemp=os.path.join(assignment.workspace, "pytest"))
        return (yield)

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        # It would count the wait for the other side, and Hypothesis catches it. The controller is the watchdog.
        return None if kind_of(item) == "test" else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config, assignment = session.config, self.assignment
        if assignment.only is not None and not assignment.collects_all:
            self._named = Named(config, [str(config.rootpath / module_of(name)) for name in assignment.only])
        elif assignment.tolerant and not config.option.pyargs:
            self._named = Named(config, config.args)
        config.pluginmanager.register(self._other_jobs(config))

    def _other_jobs(self, config: pytest.Config) -> OtherJobs:
        """Seeds are items here, and shift all positions. So each job has every check that was split by position."""

        def without_seed(item: pytest.Item) -> str:
            return item.stash.get(SEEDED, (item.nodeid,))[0]

        def is_wanted_anywhere(item: pytest.Item) -> bool:
            return kind_of(item) != "test"

        return OtherJobs(config, self.assignment.pins.tree, without_seed, self.assignment.wanted, is_wanted_anywhere)

    def _is_named(self, item: pytest.Item) -> bool:
        return not self._named or self._named.selects(item, item.stash.get(SEEDED, (item.nodeid,))[0])

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._serving:
            self.channel.send(messages.Crashed(show_error(excinfo.value)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(collection_error(report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._events += events_in(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if self._traces:
            self._collection = self._traces.end_collection()
            _ = context_of(session.config).layout  # it asks git, which an item's trace would take for its own child
        items = {item.nodeid: item for item in session.items if self._is_named(item)}
        self.channel.send(self._collected(session.config, list(items.values())))
        self._serving = True
        self._serve(session, items)
        self.finishing = True
        # The items have had their say, so any other status is set by the project's own hooks.
        session.testsfailed, session.testscollected = 0, session.testscollected or 1
        if self._ran_checks:
            gc.collect()  # a leak's warning may be an error
        gc.freeze()  # pytest's last collections would take longer than most of the work
        return True

    def _serve(self, session: pytest.Session, items: dict[str, pytest.Item]) -> None:
        while True:
            match self.channel.receive():
                case messages.RunItem() as request:
                    self.channel.send(self._answer(request, session, items))
                case messages.TearDown() as request:
                    tear_down(session, keeping_for=None)
                    self.channel.send(request)
                case messages.Fork() as request:
                    with forked(self.assignment.workspace) as is_the_fork:
                        if is_the_fork:
                            self._serve_as_a_fork(session, items)
                case _:
                    return

    def _serve_as_a_fork(self, session: pytest.Session, items: dict[str, pytest.Item]) -> None:
        self.channel.send(messages.Fork())
        try:
            self._serve(session, items)
        except Exception as error:
            self.channel.send(messages.Crashed(show_error(error)))
            raise
        finally:
            tear_down(session, keeping_for=None)
        self.channel.send(messages.Join(self.assignment.pins.audit()))

    def _answer(
        self, request: messages.RunItem, session: pytest.Session, items: dict[str, pytest.Item]
    ) -> messages.Finished:
        trace, met_earlier, item = None, Trace(), items.get(request.id)
        earlier = [items[name] for name in request.after if name in items]
        for test, following in itertools.pairwise([*earlier, item]):
            assert test is not None
            self._run(messages.RunItem(id=test.nodeid, kind="test"), test, following)
        self._events = []
        if item:
            tear_down(session, keeping_for=item)  # the item that was announced may have been decided since
            with self._tracing(item, request) as trace:
                met_earlier = self._traces.earlier if self._traces else met_earlier
                self._run(request, item, items.get(request.next_id or ""))
        elif request.kind == "benchmark":
            errors = [one.message for one in self._errors if one.hides(request.id)]
            reason = errors[0] if errors else "it is not collected there"
            self._events.append(events.Benchmark(case=request.id, status="fail", reason=reason))
        return messages.Finished(self._events, trace, met_earlier)

    def _tracing(self, item: pytest.Item, request: messages.RunItem) -> contextlib.AbstractContextManager[Trace | None]:
        if self._traces is None:
            return contextlib.nullcontext()
        return self._traces.of_item(item, notes_calls=request.notes_calls, callers=request.callers)

    def _run(self, request: messages.RunItem, item: pytest.Item, following: pytest.Item | None) -> None:
        self.request, (index, count) = request, self.assignment.lane
        if count > 1 and not hasattr(item.config, "workerinput"):  # plugins would take it for their cue at the start
            identity = {
                "workerid": f"gw{index}",
                "workercount": count,
                "testrunuid": self.shared_folder.name,
            }
            # The flaky plugin adds to an entry that it makes only if it is set up in an xdist worker.
            vars(item.config).update(workerinput=identity, workeroutput=collections.defaultdict(str))
        item.config.option.tbstyle = "no" if request.kind == "test" else self._traceback_style  # nobody reads a test's
        self._ran_checks |= not request.timed
        timing = functools.partial(self._time_for_controller, request) if request.timed else None
        item.stash[TASK] = Task(
            timing,
            request.error_rate,
            request.outlines_work,
            request.traces_spec,
            request.known,
            inquiry=request.inquiry,
            call_again=functools.partial(self._traces.call_again, request) if self._traces else None,
        )
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)

    def _first_pass(self, items: Sequence[pytest.Item]) -> Iterator[messages.RunItem]:
        for item in items:
            name, seed = item.stash.get(SEEDED, ("", 0))
            if kind_of(item) == "benchmark" or (name and seed == self.assignment.settings.seeds[0]):
                yield messages.RunItem(id=item.nodeid, kind=kind_of(item), property_id=name, seed=seed)

    def _collected(self, config: pytest.Config, items: Sequence[pytest.Item]) -> messages.Collected:
        context, pins = context_of(config), self.assignment.pins
        collected = messages.Collected(errors=self._errors, audit=pins.audit())
        collected.can_fork = can_be_forked(self.assignment.workspace)
        if self.assignment.clearance.shares_the_temporary_folder and entering.observer:
            collected.can_fork &= not entering.observer.has_made_temporary_files
        if self.assignment.only is None:
            collected.trace = self._collection
            collected.imported = module_files()
            collected.order = list(self._first_pass(items))
            collected.whole_configuration = read_whole_configuration(config.inipath)
            collected.hook_files = files_with_our_hooks(config, pins.tree)
            collected.notes = list(filter(None, [config.stash[TALLY].why_nothing_is_timed(items)]))
            collected.plan = make_plan(context, items)
            seeded = {one.stash[SEEDED].property_id: one for one in items if SEEDED in one.stash}
            collected.spec_sources = {
                name: source_of(context, one) for name, one in seeded.items() if isinstance(one, pytest.Function)
            }
            collected.environment = capture_environment(config)
            collected.settings = read_gate_settings(config.inipath)
            collected.pytest_settings = read_deciding_settings(config.inipath)
            collected.spec_rules = context.spec_rules
            paths = {item.path for item in config.stash[TALLY].collected if isinstance(item, pytest.Function)}
            paths |= {config.rootpath / error.module for error in self._errors}
            collected.modules = sorted(relative(context, path) for path in paths)
            collected.preload = safe_preloads()
        return collected

    def _time_for_controller(
        self, request: messages.RunItem, attempt: Attempt, subject: Subject, case: events.Case
    ) -> None:
        if request.checks_limits and case.max_ratio:
            compare_here(attempt, subject, case)
        valid = [subject.valid(dataset) for dataset in range(subject.datasets)]
        self.channel.send(messages.Ready(valid=valid, implementations=case.implementations))
        server = BatchServer(self.channel, self.heap, subject, self.assignment.pins.tree)
        with undisturbed():
            server.serve()
        attempt.served_us = server.times_us
        if request.first:
            finish(attempt, subject, self.assignment.settings)
