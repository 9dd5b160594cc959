"""`pytest --maremark`: one record of the whole session, however many processes run it."""

import contextlib
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import saved_runs
from pytest_maremark.benchmarks.fixture.local_timing import time_here
from pytest_maremark.cli import reports
from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.statistics import error_rates
from pytest_maremark.properties.inside.results import replay_of_a_property
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import Event, Shard
from pytest_maremark.record.recording import Recording, new_name
from pytest_maremark.record.text import clip
from pytest_maremark.runner.console import encodable
from pytest_maremark.runner.items.attempts import TASK, Task, Timing, events_in
from pytest_maremark.runner.items.context import Context, as_usage_error, listener_of
from pytest_maremark.runner.items.kinds import SEEDED, is_benchmark
from pytest_maremark.runner.items.replay import Seeded, rerun_of
from pytest_maremark.runner.workers.launcher import merged
from pytest_maremark.source.spec.configuration import read_deciding_settings, read_gate_settings
from pytest_maremark.source.spec.contract import read_contract, side_under
from pytest_maremark.source.trees import identity
from pytest_maremark.source.trees.imports import ImportPins
from pytest_maremark.source.trees.secrets import censor_for

from .collection import keep_only
from .planning import capture_environment, collection_error, make_plan
from .uncollected import TALLY


def register_recorder(context: Context, pins: ImportPins) -> None:
    in_worker = hasattr(context.config, "workerinput")
    context.config.pluginmanager.register(_XdistWorker(context, pins) if in_worker else Recorder(context, pins))


def _keep_shard(context: Context, items: list[pytest.Item]) -> None:
    """Dealt out in the order of their ids, so that every machine agrees and each gets a share of each property."""
    order = {item: (SEEDED in item.stash, item.stash.get(SEEDED, (item.name, 0)), item.nodeid) for item in items}
    keep_only(context.config, items, Shard(*context.settings.shard).part_of(order).__contains__)


def _own_hash_seed() -> int | None:
    given = os.environ.get("PYTHONHASHSEED", "")
    return int(given) if given.isdecimal() and bool(int(given)) == bool(sys.flags.hash_randomization) else None


class _XdistWorker:
    """Runs properties. Benchmarks wait until the controller has the machine to itself."""

    def __init__(self, context: Context, pins: ImportPins) -> None:
        self.context, self.pins = context, pins

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        # The controller collects too, and reports each error once.
        return report if report.passed else pytest.CollectReport(report.nodeid, "passed", None, [])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        _keep_shard(self.context, session.items)
        session.items[:] = [item for item in session.items if not is_benchmark(item)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        output = self.context.config.workeroutput  # type: ignore[attr-defined]
        output["maremark"] = msgspec.json.encode(self.pins.audit()).decode()
        output["maremark_hash_seed"] = _own_hash_seed()


class Recorder:
    """Writes the record, in the one process that sees every report."""

    def __init__(self, context: Context, pins: ImportPins) -> None:
        self.context, self.config, self.pins = context, context.config, pins
        options = self.config.option
        self.path = Path(options.maremark_out).absolute() if options.maremark_out else None
        if self.path and self.path.exists():
            raise MaremarkError(f"{options.maremark_out} already exists, and a record is never overwritten")
        if options.maremark_report:
            reports.format_of(options.maremark_report)
        self.tree = identity.of_working_tree(context.root)
        self.contract = read_contract(options.maremark_contract) if options.maremark_contract else None
        self.side = side_under(self.contract, context.root, self.tree) if self.contract else None
        self.recording: Recording | None = None
        self.seeded: dict[str, Seeded] = {}
        self.audits: list[events.Audit] = []
        self.collection_errors: dict[str, events.CollectionError] = {}
        self.suite_size = 0
        self.remarks: list[str] = []
        self.failure: MaremarkError | None = None
        self._in_doubt: dict[str, events.Benchmark] = {}
        """The closing lines of the benchmarks that are to be timed in fresh processes too."""

    @property
    def _distributed(self) -> bool:
        return self.config.pluginmanager.has_plugin("dsession")

    def emit(self, event: Event) -> None:
        if self.recording and not self.failure:
            try:
                self.recording.emit(event)
            except MaremarkError as error:
                self.failure = error
                pytest.exit(str(error), returncode=error.exit_code)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["maremark"] = msgspec.json.encode(self.context.settings).decode()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        if "maremark" in output:
            self.audits.append(msgspec.json.decode(output["maremark"], type=events.Audit))
            if output["maremark_hash_seed"] != _own_hash_seed():
                hash_seed = self.context.settings.hash_seed
                text = f"a remote worker ran with another hash seed; start it with PYTHONHASHSEED={hash_seed}"
                self.emit(events.Note(text=text))
                self.remarks.append(text)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if self._distributed:
            session.perform_collect()
        return result

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors[report.nodeid] = collection_error(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        context, options = self.context, self.config.option
        whole = list(session.items)
        self.suite_size = len(whole)
        _keep_shard(context, session.items)
        # pytest also comes here on its way out of a usage error.
        if options.collectonly or getattr(options, "setuponly", False) or sys.exception():
            return
        suite = make_plan(context, whole, with_code_digests=True)
        self.seeded = {item.nodeid: item.stash[SEEDED] for item in whole if SEEDED in item.stash}
        with as_usage_error():
            self.recording = Recording(
                self.path or new_name(self.config.rootpath).with_suffix(".jsonl"),
                listener_of(self.config),
                censor_for(context.root, context.invocation.arguments),
            )
            self.recording.begin(
                context.settings,
                hash_seed=_own_hash_seed(),
                selection=context.invocation.selection,
                rerun=rerun_of(context.invocation),
                settings=read_gate_settings(self.config.inipath),
                pytest_settings=read_deciding_settings(self.config.inipath),
                contract_hash=self.contract.hash if self.contract else None,
                side=self.side,
                suite_hash=suite.hash,
                suite_benchmarks=len(suite.benchmarks),
                environment=capture_environment(self.config),
                tree=self.tree,
                plan=suite
                if len(whole) == len(session.items)
                else make_plan(context, session.items, with_code_digests=True),
            )
        for error in self.collection_errors.values():
            self.recording.censor.note_printed(error.message)
            self.emit(error)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        benchmarks, began = [item for item in session.items if is_benchmark(item)], system.seconds()
        if not self._distributed:
            self._give_tasks(benchmarks)
        result = yield
        if self._distributed:
            self._time_after_the_workers(session, benchmarks)
        if self._in_doubt:  # all fixtures have ended by now, so fresh processes can have their ports and databases
            self._get_second_opinions(
                [item for item in benchmarks if item.nodeid in self._in_doubt], system.seconds() - began
            )
        return result

    def _get_second_opinions(self, items: list[pytest.Item], seconds_so_far: float) -> None:
        from pytest_maremark.benchmarks.fixture.replicated import second_opinions

        print()  # pytest has not ended its line
        for line in second_opinions(self.context, self.pins, items, seconds_so_far):
            self.emit(line)
            self.remarks += [line.text] if isinstance(line, events.Note) else []

    def _close_or_hold_back(self, closing: events.Benchmark) -> None:
        case = self.recording.record.cases.get(closing.case) if self.recording else None
        if case and case.description.luck and closing.status in events.TIMED_STATUSES:
            from pytest_maremark.measuring.statistics.comparisons import needs_fresh_processes

            if needs_fresh_processes(case, self.context.settings.outliers):
                self._in_doubt[closing.case] = closing
                return
        self.emit(closing)

    def _time_after_the_workers(self, session: pytest.Session, benchmarks: list[pytest.Item]) -> None:
        session.testscollected = len(session.items)
        self._give_tasks(benchmarks)
        for item, following in zip(benchmarks, [*benchmarks[1:], None], strict=False):
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail or session.shouldstop:
                raise session.Failed(session.shouldfail or session.shouldstop)

    def _give_tasks(self, benchmarks: list[pytest.Item]) -> None:
        if not benchmarks or self.recording is None:
            return
        timing: Timing = time_here
        error_rate = error_rates.of_benchmark(self.recording.record.runs[0].suite_benchmarks)
        if self.context.settings.processes:
            from pytest_maremark.benchmarks.fixture.replicated import time_in_fresh_processes

            try:
                timing, audits = time_in_fresh_processes(self.context, self.pins, benchmarks, error_rate)
            except MaremarkError as error:
                pytest.exit(str(error), returncode=error.exit_code)
            self.audits += audits
        for item in benchmarks:
            item.stash[TASK] = Task(timing, error_rate, outlines_work=True, is_plain_run=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.emit(events.Started(item=nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.recording and report.failed:
            self.recording.censor.note_printed(report.longreprtext)
        for event in events_in(report):
            if isinstance(event, events.Benchmark):
                self._close_or_hold_back(event)
            else:
                self.emit(event)
        nodeid = report.nodeid[: report.nodeid.rfind("]") + 1]
        if str(report.when) == "???" and nodeid in self.seeded:  # its xdist worker died
            (name, seed), failure = self.seeded[nodeid], replay_of_a_property(self.context, nodeid)
            witness = "Crash#a dead worker"
            self.emit(events.Property(property_id=name, seed=seed, status="fail", witness=witness, failure=failure))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        """Around the project's own hooks, and inside the terminal's."""
        failure = ""
        try:
            yield
        except pytest.exit.Exception as error:
            failure = f"pytest_sessionfinish exited: {error.msg}" if error.returncode else ""
            raise
        finally:
            if session.exitstatus not in (exitstatus, pytest.ExitCode.OK):
                failure = f"pytest_sessionfinish set the exit status {int(session.exitstatus)}"
            if self.recording and not self.failure:
                self._close(self.recording, session, exitstatus, failure)

    def _close(self, recording: Recording, session: pytest.Session, exitstatus: int, failure: str) -> None:
        finished = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        stopped_by = str(
            session.shouldfail or session.shouldstop or ("" if exitstatus in finished else "it was interrupted")
        )
        try:
            with contextlib.suppress(pytest.exit.Exception):
                for name, closing in self._in_doubt.items():
                    calls = events.calls_in(recording.record.cases[name].all(events.Observation))
                    self.emit(msgspec.structs.replace(closing, calls=calls))
                if failure:
                    self.emit(events.SessionFailure(message=clip(failure)))
                self.emit(merged([*self.audits, self.pins.audit()]))
            recording.end(stopped_by)
            if report := self.config.option.maremark_report:
                reports.write_report(str(self.config.invocation_params.dir / report), recording.record)
            saved_runs.write_if_asked(self.config, recording.record)
        except MaremarkError as error:
            self.remarks.append(str(error))
            session.exitstatus = error.exit_code
        else:
            if exitstatus in finished and not failure:
                session.exitstatus = self._exit_status(recording.record, session, exitstatus)

    def _exit_status(self, record: Record, session: pytest.Session, status: int) -> int:
        lines = record.lines
        if foreign := [module for audit in lines.all(events.Audit) for module in audit.foreign]:
            self.remarks.append(f"the project was imported from outside this tree: {foreign[0]}")
        if foreign or any(line.status != "pass" for line in lines.all(events.Property)):
            return pytest.ExitCode.TESTS_FAILED
        measured = lines.all(events.Property) or any(
            case.times() or case.all(events.Cost) for case in record.cases.values()
        )
        if status == pytest.ExitCode.TESTS_FAILED or measured:
            return status
        if self.suite_size > len(session.items):  # the other shards have the rest
            return pytest.ExitCode.OK
        self.remarks.append("nothing was measured: no benchmark or property was selected, or all were skipped")
        self.remarks += filter(None, [self.config.stash[TALLY].why_nothing_is_timed(session.items)])
        return pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_unconfigure(self) -> None:
        """pytest has written its JUnit file by now."""
        path = Path(os.path.expandvars(getattr(self.config.option, "xmlpath", None) or "")).expanduser()
        if self.recording and (path := self.config.invocation_params.dir / path).is_file():
            from pytest_maremark.report.junit import added_to_junit

            if text := added_to_junit(path.read_bytes(), None, self.recording.censor.mask):
                path.write_text(text, encoding="utf-8")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.recording is None:
            return
        lines = []
        if self.recording.record.cases:
            from pytest_maremark.report.results import results_of
            from pytest_maremark.report.terminal import table

            lines = table(results_of(self.recording.record))
        terminalreporter.section("maremark")
        shown = self.recording.path
        with contextlib.suppress(ValueError):
            shown = shown.relative_to(self.config.invocation_params.dir)
        for line in (*lines, *dict.fromkeys(self.remarks), f"record: {shown}"):
            terminalreporter.write_line(encodable(line, sys.stdout.encoding))
