"""A pytest process that runs the items it is told to, and lends its benchmarks to the controller's loop."""

import atexit
import contextlib
import gc
import os
import socket
import sys
import tempfile
import traceback
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec
import pytest

from .. import system
from ..experiment.heap import Heap
from ..experiment.loop import Runner, RunnerFailed
from ..experiment.study import Subject
from ..experiment.timer import undisturbed
from ..record import events
from ..record.text import show_error
from ..trees import messages
from ..trees.messages import Assignment, Channel, Job
from ..trees.settings import Settings, read_deciding_settings, read_gate_settings
from ..trees.untimed import split_seed
from . import collection, entry, guest_fixture, launcher, properties, pytest_private  # noqa: F401  # loaded once, before the fork
from .attempts import Attempt, events_in
from .context import context_of
from .kinds import SEEDED, is_benchmark
from .local_timing import compare_here, finish
from .planning import capture_environment, collection_error, make_plan, relative
from .startup import WORKER

PROBE_S = 0.005


def work(job: Job, index: int) -> NoReturn:
    code = 1
    try:
        assignment = job.assignments[index]
        connection = socket.create_connection(("127.0.0.1", job.port))
        connection.sendall(f"{job.token}{index:04}".encode())
        worker = Worker(Channel(connection, messages.Request), assignment)
        os.chdir(assignment.folder)
        os.environ["PWD"] = assignment.folder
        tempfile.tempdir = os.environ["TMPDIR"] = assignment.workspace
        if sys.dont_write_bytecode:  # the next process starts much sooner with it
            sys.dont_write_bytecode, sys.pycache_prefix = False, assignment.bytecode
        sys.argv = ["pytest", *assignment.arguments]
        sys.path[:0] = [assignment.folder] * assignment.folder_on_path
        with assignment.pins.applied():
            worker.heap.shift()
            code = int(pytest.main(assignment.arguments, plugins=[worker]))
            if worker.finishing:
                atexit._run_exitfuncs()
                worker.channel.send(messages.Bye(assignment.pins.audit(), code))
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


class Worker:
    def __init__(self, channel: Channel, assignment: Assignment) -> None:
        self.__name__ = WORKER
        self.channel = channel
        self.assignment = assignment
        self.settings = msgspec.convert(assignment.settings, Settings)
        self.heap = Heap(assignment.heap_seed)
        self.finishing = self._serving = False
        self._errors: list[events.CollectionError] = []
        self._events: list[events.AnyEvent] = []
        self._modules: set[Path] = set()
        self._named: list[tuple[str, str]] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        """Switch off whatever would drop lines, wait for a person, or write over the controller's files."""
        off = {"numprocesses": 0, "maxfail": 0, "usepdb": False, "trace": False, "xmlpath": None, "lf": False}
        off |= {"stepwise": False, "looponfail": False, "htmlpath": None, "report_log": None}
        vars(config.option).update(off, basetemp=os.path.join(self.assignment.workspace, "pytest"))
        return (yield)

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True  # it would count the wait for the other side; the controller is the watchdog

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        if self.assignment.only is not None:
            wanted = [str(config.rootpath / name.partition("::")[0]) for name in self.assignment.only]
        elif self.assignment.tolerant and not config.option.pyargs:
            wanted = config.args
        else:
            return
        # The other tree may have files and tests that this one lacks, which is no error here.
        parts = [argument.partition("::") for argument in wanted]
        self._named = [(os.path.abspath(path), name) for path, _, name in parts if os.path.exists(path)]
        config.args = list(dict.fromkeys(path for path, _ in self._named))

    def _is_named(self, item: pytest.Item) -> bool:
        own = [one.partition("::")[2] for one in (item.nodeid, item.stash.get(SEEDED, (item.nodeid,))[0])]
        return any(
            item.path.is_relative_to(path) and (not name or name in own or own[0].startswith((f"{name}::", f"{name}[")))
            for path, name in self._named
        )

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._serving:
            self.channel.send(messages.Crashed(show_error(excinfo.value)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(collection_error(report))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if is_benchmark(item) or SEEDED in item.stash:
            self._modules.add(item.path)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._events += events_in(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        context = context_of(session.config)
        filtered = any(name for _, name in self._named)
        items = {item.nodeid: item for item in session.items if not filtered or self._is_named(item)}
        self.channel.send(self._collected(session.config, list(items.values())))
        self._serving = True
        while isinstance(request := self.channel.receive(), messages.RunItem):
            self._request, self._events = request, []
            context.timing = self._lend if request.timed else None
            context.suite_benchmarks = request.suite_benchmarks
            context.outlines_work, context.traces_spec = request.outlines_work, request.traces_spec
            if item := items.get(request.id):
                session.config.hook.pytest_runtest_protocol(item=item, nextitem=items.get(request.next_id or ""))
            elif not split_seed(request.id):
                errors = [one.message for one in self._errors if request.id.startswith(one.module)]
                reason = errors[0] if errors else "it is not collected there"
                self._events.append(events.Benchmark(case=request.id, status="fail", reason=reason))
            self.channel.send(messages.Finished(self._events))
        self.finishing = True
        # The items have had their say, so any other status is set by the project's own hooks.
        session.testsfailed, session.testscollected = 0, session.testscollected or 1
        gc.freeze()  # pytest's last collections would take longer than most of the work
        return True

    def _collected(self, config: pytest.Config, items: Sequence[pytest.Item]) -> messages.Collected:
        context, pins = context_of(config), self.assignment.pins
        collected = messages.Collected(errors=self._errors, audit=pins.audit())
        if self.assignment.only is None:
            collected.plan = make_plan(context, items)
            collected.environment = capture_environment(config)
            collected.settings = read_gate_settings(config.inipath)
            collected.pytest_settings = read_deciding_settings(config.inipath)
            collected.spec_rules = context.spec_rules
            paths = self._modules | {config.rootpath / error.module for error in self._errors}
            collected.modules = sorted(relative(context, path) for path in paths)
            collected.preload = launcher.safe_preloads()
        return collected

    def _lend(self, attempt: Attempt, subject: Subject, case: events.Case) -> None:
        if self._request.checks_limits and case.max_ratio:
            compare_here(attempt, subject, case)
        valid = [subject.valid(dataset) for dataset in range(subject.datasets)]
        self.channel.send(messages.Ready(valid=valid, implementations=case.implementations))
        with undisturbed():
            _Server(self.channel, self.heap, attempt, subject).serve()
        if self._request.first:
            finish(subject, memory=self.settings.memory)


class _Server:
    def __init__(self, channel: Channel, heap: Heap, attempt: Attempt, subject: Subject) -> None:
        self.channel, self.heap, self.attempt, self.subject = channel, heap, attempt, subject
        self.opened = contextlib.ExitStack()
        self.runners: dict[str, Runner] = {}
        self.dataset = 0

    def serve(self) -> None:
        with self.opened:
            try:
                while not isinstance(request := self.channel.receive(), messages.Release):
                    self.channel.send(self._answer(request))
            except BaseException as error:
                self.channel.send(messages.Failed())
                while not isinstance(self.channel.receive(), messages.Release):
                    self.channel.send(messages.Failed())
                if not isinstance(error, RunnerFailed):
                    raise
                self.subject.reject(error.name, self.dataset, error.fault)

    def _answer(self, request: messages.Message) -> messages.Message:
        if isinstance(request, messages.RunBatch):
            batch = self.runners[request.name].run(request.iterations)
            self.attempt.lent_us.append(batch.elapsed_ns / request.iterations / 1000)
            return messages.Timed(*batch)
        if isinstance(request, messages.Open):
            self.opened.close()
            self.dataset = request.dataset
            self.opened.enter_context(system.pinned(request.core))
            runners = self.opened.enter_context(self.subject.runners(request.dataset))
            self.runners = {runner.name: runner for runner in runners}
            return messages.Opened([runner.name for runner in runners if not runner.repeatable])
        if isinstance(request, messages.Probe):
            return messages.Probed(self._uses_other_cores(request.name))
        self.heap.scatter()
        return request

    def _uses_other_cores(self, name: str) -> bool:
        first = self.subject.first_call(name)
        if first and (first.elapsed_ns > 4e9 * PROBE_S or not self.runners[name].repeatable):
            return first.helper_ns > first.elapsed_ns / 10
        start, before = system.seconds(), system.helper_cpu_ns()
        while system.seconds() - start < PROBE_S:
            self.runners[name].run(1)
        return (system.helper_cpu_ns() - before) / 1e9 > (system.seconds() - start) / 10
