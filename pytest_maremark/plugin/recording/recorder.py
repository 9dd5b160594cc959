"""Writes the one record of `pytest --maremark`, however many processes run its items.

The record begins once collection has ended. Events then arrive on the items' reports, and are written as they come.
Under pytest-xdist, the workers run the properties, and this process runs the benchmarks after they have ended.

The closing line of a benchmark is held back if its result needs a second opinion from fresh processes. Those run
after the last item, and the line is written at the end of the record.

An *event* is one line of the record. The *import pins* make a process import the project from this tree, and their
*audit* says whether it did (`source/trees/imports.py`). A *shard* is the share of the items that one CI job runs.
"""

import contextlib
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import saved_runs
from pytest_maremark.cli import reports
from pytest_maremark.errors import MaremarkError
from pytest_maremark.properties.inside.results import replay_of_a_property
from pytest_maremark.record import events
from pytest_maremark.record.events import Event
from pytest_maremark.record.recording import Recording, new_name
from pytest_maremark.record.text import clip
from pytest_maremark.runner.items.attempts import events_in
from pytest_maremark.runner.items.context import Context, as_usage_error, listener_of
from pytest_maremark.runner.items.kinds import SEEDED, is_benchmark
from pytest_maremark.runner.items.replay import Seeded, rerun_of
from pytest_maremark.runner.workers.launcher import merged
from pytest_maremark.source.spec.configuration import read_deciding_settings, read_gate_settings
from pytest_maremark.source.spec.contract import read_contract, side_under
from pytest_maremark.source.trees import identity
from pytest_maremark.source.trees.imports import ImportPins
from pytest_maremark.source.trees.secrets import censor_for

from . import ending, timing
from .collection import keep_this_shard
from .planning import capture_environment, collection_error, make_plan
from .xdist_worker import AUDIT_KEY, HASH_SEED_KEY, XdistWorker, hash_seed_in_force

_PHASE_OF_A_CRASH = "???"
"""pytest-xdist gives this phase to the report that it makes up for an item whose worker died."""


def register_recorder(context: Context, import_pins: ImportPins) -> None:
    """Registers the recorder, or in a worker of pytest-xdist the plugin that reports to it."""
    plugins = context.config.pluginmanager
    if hasattr(context.config, "workerinput"):
        plugins.register(XdistWorker(context, import_pins))
    else:
        plugins.register(Recorder(context, import_pins))


class Recorder:
    """The plugin that writes the record, in the one process that sees every report."""

    def __init__(self, context: Context, import_pins: ImportPins) -> None:
        self._context = context
        self._config = context.config
        self._import_pins = import_pins

        # The outputs are checked here, so that a mistake shows before the run and not after it.
        options = self._config.option
        self._chosen_path = Path(options.maremark_out).absolute() if options.maremark_out else None
        if self._chosen_path and self._chosen_path.exists():
            raise MaremarkError(f"{options.maremark_out} already exists, and a record is never overwritten")
        if options.maremark_report:
            reports.format_of(options.maremark_report)

        self._tree = identity.of_working_tree(context.root)
        self._contract = read_contract(options.maremark_contract) if options.maremark_contract else None
        self._side = side_under(self._contract, context.root, self._tree) if self._contract else None

        self._recording: Recording | None = None
        """It is None until collection has ended, and stays so if no item is to run."""
        self._has_failed_to_write = False
        self._items_in_all_shards = 0
        self._seeds_by_item_id: dict[str, Seeded] = {}
        self._collection_errors: dict[str, events.CollectionError] = {}
        self._audits_of_other_processes: list[events.Audit] = []
        self._postponed_closings: dict[str, events.Benchmark] = {}
        """The closing lines of the benchmarks that are to be timed in fresh processes too, by their ids."""
        self._remarks: list[str] = []
        """These lines are added to the terminal's summary."""

    @property
    def _uses_xdist(self) -> bool:
        return self._config.pluginmanager.has_plugin("dsession")

    def _emit(self, event: Event) -> None:
        """Writes an event. If that fails, pytest is made to exit, and nothing more is written."""
        if not self._recording or self._has_failed_to_write:
            return
        try:
            self._recording.emit(event)
        except MaremarkError as error:
            self._has_failed_to_write = True
            pytest.exit(str(error), returncode=error.exit_code)

    # The workers of pytest-xdist

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["maremark"] = msgspec.json.encode(self._context.settings).decode()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        if AUDIT_KEY not in output:
            return
        self._audits_of_other_processes.append(msgspec.json.decode(output[AUDIT_KEY], type=events.Audit))
        if output[HASH_SEED_KEY] != hash_seed_in_force():
            hash_seed = self._context.settings.hash_seed
            remark = f"a remote worker ran with another hash seed; start it with PYTHONHASHSEED={hash_seed}"
            self._emit(events.Note(text=remark))
            self._remarks.append(remark)

    # Collection, and the beginning of the record

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if self._uses_xdist:  # It collects only in its workers, but the plan and the benchmarks need items here.
            session.perform_collect()
        return result

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors[report.nodeid] = collection_error(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        suite_items = list(session.items)
        self._items_in_all_shards = len(suite_items)
        keep_this_shard(self._context, session.items)

        options = self._config.option
        runs_no_item = options.collectonly or getattr(options, "setuponly", False)
        # pytest also comes here on its way out of a usage error.
        if runs_no_item or sys.exception():
            return

        suite_plan = make_plan(self._context, suite_items, with_code_digests=True)
        self._seeds_by_item_id = {item.nodeid: item.stash[SEEDED] for item in suite_items if SEEDED in item.stash}
        with as_usage_error():
            self._recording = self._open_recording()
            self._write_header(self._recording, suite_plan, session.items)
        for error in self._collection_errors.values():
            self._recording.censor.note_printed(error.message)
            self._emit(error)

    def _open_recording(self) -> Recording:
        path = self._chosen_path or new_name(self._config.rootpath).with_suffix(".jsonl")
        listener = listener_of(self._config)
        censor = censor_for(self._context.root, self._context.invocation.arguments)
        return Recording(path, listener, censor)

    def _write_header(self, recording: Recording, suite_plan: events.Plan, shard_items: list[pytest.Item]) -> None:
        context = self._context
        recording.begin(
            context.settings,
            hash_seed=hash_seed_in_force(),
            selection=context.invocation.selection,
            rerun=rerun_of(context.invocation),
            settings=read_gate_settings(self._config.inipath),
            pytest_settings=read_deciding_settings(self._config.inipath),
            contract_hash=self._contract.hash if self._contract else None,
            side=self._side,
            suite_hash=suite_plan.hash,
            suite_benchmarks=len(suite_plan.benchmarks),
            environment=capture_environment(self._config),
            tree=self._tree,
            plan=self._plan_of_this_shard(suite_plan, shard_items),
        )

    def _plan_of_this_shard(self, suite_plan: events.Plan, shard_items: list[pytest.Item]) -> events.Plan:
        if len(shard_items) == self._items_in_all_shards:
            return suite_plan
        return make_plan(self._context, shard_items, with_code_digests=True)

    # Running the items

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        benchmarks = [item for item in session.items if is_benchmark(item)]
        began = system.seconds()
        if not self._uses_xdist:
            self._assign_timing_tasks(benchmarks)
        result = yield
        if self._uses_xdist:  # Its workers have ended, so nothing else competes for the machine.
            session.testscollected = len(session.items)
            self._assign_timing_tasks(benchmarks)
            timing.run_in_this_process(session, benchmarks)
        if self._postponed_closings:
            # All fixtures have ended by now, so fresh processes can have their ports and databases.
            in_doubt = [item for item in benchmarks if item.nodeid in self._postponed_closings]
            self._record_second_opinions(in_doubt, seconds_so_far=system.seconds() - began)
        return result

    def _assign_timing_tasks(self, benchmarks: list[pytest.Item]) -> None:
        if not benchmarks or self._recording is None:
            return
        header = self._recording.record.runs[0]
        audits = timing.assign_timing_tasks(self._context, self._import_pins, benchmarks, header.suite_benchmarks)
        self._audits_of_other_processes += audits

    def _record_second_opinions(self, benchmarks: list[pytest.Item], seconds_so_far: float) -> None:
        from pytest_maremark.benchmarks.fixture.replicated import second_opinions

        print()  # pytest has not ended its line.
        for event in second_opinions(self._context, self._import_pins, benchmarks, seconds_so_far):
            self._emit(event)
            if isinstance(event, events.Note):
                self._remarks.append(event.text)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._emit(events.Started(item=nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._recording and report.failed:
            self._recording.censor.note_printed(report.longreprtext)
        for event in events_in(report):
            if isinstance(event, events.Benchmark):
                self._emit_or_postpone(event)
            else:
                self._emit(event)
        if str(report.when) == _PHASE_OF_A_CRASH:
            self._record_dead_worker(report)

    def _emit_or_postpone(self, closing: events.Benchmark) -> None:
        if self._recording and timing.needs_a_second_opinion(self._context, self._recording.record, closing):
            self._postponed_closings[closing.case] = closing
        else:
            self._emit(closing)

    def _record_dead_worker(self, report: pytest.TestReport) -> None:
        """Fails the seed of a property whose worker died, since that worker could not send its events."""
        # The id of a seed ends in a bracket. pytest-xdist may have appended the name of a group.
        item_id = report.nodeid[: report.nodeid.rfind("]") + 1]
        seeded = self._seeds_by_item_id.get(item_id)
        if seeded is None:
            return
        crash = events.Property(
            property_id=seeded.property_id,
            seed=seeded.seed,
            status="fail",
            witness="Crash#a dead worker",
            failure=replay_of_a_property(self._context, item_id),
        )
        self._emit(crash)

    # The end of the record

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        """Ends the record after the project's own hooks, which may fail the run, and before the terminal's summary."""
        hook_failure = ""
        try:
            yield
        except pytest.exit.Exception as error:
            if error.returncode:
                hook_failure = f"pytest_sessionfinish exited: {error.msg}"
            raise
        finally:
            if session.exitstatus not in (exitstatus, pytest.ExitCode.OK):
                hook_failure = f"pytest_sessionfinish set the exit status {int(session.exitstatus)}"
            if self._recording and not self._has_failed_to_write:
                self._finish(self._recording, session, exitstatus, hook_failure)

    def _finish(self, recording: Recording, session: pytest.Session, pytest_status: int, hook_failure: str) -> None:
        """Ends the record, writes the reports that were asked for, and sets the exit status."""
        stopped_by = ending.why_it_stopped_early(session, pytest_status)
        try:
            with contextlib.suppress(pytest.exit.Exception):  # `_emit` raises it, but pytest is ending already.
                self._emit_last_events(recording, hook_failure)
            recording.end(stopped_by)
            report_path = self._config.option.maremark_report
            if report_path:
                reports.write_report(str(self._config.invocation_params.dir / report_path), recording.record)
            saved_runs.write_if_asked(self._config, recording.record)
        except MaremarkError as error:
            self._remarks.append(str(error))
            session.exitstatus = error.exit_code
            return

        if pytest_status in ending.RAN_TO_THE_END and not hook_failure:
            exit_status, remarks = ending.ending_of(recording.record, session, pytest_status, self._items_in_all_shards)
            session.exitstatus = exit_status
            self._remarks += remarks

    def _emit_last_events(self, recording: Recording, hook_failure: str) -> None:
        for benchmark_id, closing in self._postponed_closings.items():
            # The fresh processes have added calls since this line was made.
            observations = recording.record.cases[benchmark_id].all(events.Observation)
            self._emit(msgspec.structs.replace(closing, calls=events.calls_in(observations)))
        if hook_failure:
            self._emit(events.SessionFailure(message=clip(hook_failure)))
        self._emit(merged([*self._audits_of_other_processes, self._import_pins.audit()]))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._recording is not None:
            ending.write_summary(self._config, terminalreporter, self._recording, self._remarks)

    def pytest_unconfigure(self) -> None:
        """Masks pytest's JUnit file, which has been written by this time."""
        junit_path = ending.junit_path(self._config)
        if self._recording and junit_path.is_file():
            ending.mask_junit_file(junit_path, self._recording)
