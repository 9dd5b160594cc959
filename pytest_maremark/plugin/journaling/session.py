"""The plugin that writes a journal of what happens in a real pytest session, and changes nothing.

The entries are those of `session/entries.py`: `Opened` when the session starts, `Listed` after collection, `Began`
and `Ended` around each test, and `Closed` when pytest cleans up.

It loads no library that plain pytest would not have loaded. Each hook does its work behind the barrier of
`session/faults.py`, and a wrapper's `yield` stays outside it, since what comes from there is the project's.

A session is either the user's run in their checkout, or a *repeat* of it that the gate starts in a copy of a tree.

Its `Job` says what to note (`session/job.py`). The `Watch` notes the changes that each test *reaches*, by calling a
changed function or reading a changed file. To *weigh* tests is to measure their costs (`costs/inside/`).
"""

import contextlib
import os
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.effects import entering
from pytest_maremark.effects.permits import Permit
from pytest_maremark.properties.inside.first_seed import FirstSeed
from pytest_maremark.record.text import clip, show_error
from pytest_maremark.runner.items.failures import account_of, load_error_in
from pytest_maremark.runner.items.hookspecs import files_with_our_hooks
from pytest_maremark.runner.items.naming import filters_of
from pytest_maremark.runner.items.outcomes import Outcome
from pytest_maremark.session import entries, faults
from pytest_maremark.session.codes import loaded_modules, module_files
from pytest_maremark.session.job import Job
from pytest_maremark.session.masking import own_variables
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS
from pytest_maremark.session.watch import Watch

from . import closing
from .causes import FirstCause, failed_start_entry, short_traceback, why_a_failure_was_counted
from .item_ids import ItemIds
from .observing import Observing
from .repeating import Repeating

__builtins__ = REAL_BUILTINS


_FLAG_THAT_STARTS_THE_GATE = re.compile(r"""--maremark-(against|history|with)(=|\s+)("[^"]*"|'[^']*'|\S+)""")
"""This matches such a flag together with its value, which may be quoted."""

_BENCHMARK_NAMES = {"bench", "benchmark", "codspeed_benchmark"}
_CHECK_NAMES = {*_BENCHMARK_NAMES, "maremark_seed", "maremark"}
"""A fixture or a marker with one of these names makes a test a benchmark or a property."""

_barrier = faults.Barrier(may_miss=False)
"""Nothing may be missed, since a journal with a gap would blame the project: a test without an end reads as a crash."""


@contextlib.contextmanager
def starting_session(config: pytest.Config, folder: str) -> Iterator[None]:
    """Wraps pytest's loading of conftest.py files. It registers a `Session` for the job in `folder` beforehand."""
    stop_reporting_faults = faults.report_to(folder)
    config.add_cleanup(stop_reporting_faults)
    # After a fault behind the barrier, these may stay None.
    job: Job | None = None
    session: Session | None = None
    with _barrier:
        job = Job.load(folder)
        stand_ins.replace_plugins(config)
        _keep_the_gate_from_children()
        session = Session(config, job)
        config.add_cleanup(session.close)
        config.pluginmanager.register(session, "maremark-session")
    if job:
        _end_a_repeat_after_a_fault(job)
    try:
        yield
    except pytest.UsageError:
        raise
    except BaseException as error:
        if session:
            session.note_failed_start(error)
        raise


def _end_a_repeat_after_a_fault(job: Job) -> None:
    """Makes a repeat exit if our code has failed. Only the user's run goes on then.

    A repeat that is half set up might run tests that nobody asked for, or overwrite the user's outputs.
    """
    if job.repeat and faults.has_happened():
        pytest.exit("maremark itself failed")


def _keep_the_gate_from_children() -> None:
    """Takes the gate's flags out of the environment, so that a pytest which a test starts does not become a gate."""
    options = os.environ.get("PYTEST_ADDOPTS", "")
    options_without_the_gate = _FLAG_THAT_STARTS_THE_GATE.sub("", options)
    if options_without_the_gate != options:
        os.environ["PYTEST_ADDOPTS"] = options_without_the_gate


class Session:
    """The plugin that writes the journal of one process."""

    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._config = config
        self._job = job
        self._root = Path(job.tree)
        self._journal = entries.Writer(job.folder)
        self._first_seed = FirstSeed(job.seed)
        self._ids = ItemIds(config, job)
        self._has_checks = False
        self._runs_tests = False
        """It stays False in the process that only controls pytest-xdist's workers."""

        self._running_test: Outcome | None = None
        self._outcomes_outside_protocol: dict[str, Outcome] = {}
        """The outcomes of tests that were run without `pytest_runtest_protocol`, by their node ids."""
        self._ids_by_node_id: dict[str, str] = {}
        self._changes_reached_between_tests: set[str] = set()

        self._failed_report_count = 0
        self._cause = FirstCause(self._root)
        self._was_interrupted = False
        self._was_stopped_by_a_test = False

        self._repeating = Repeating(config, job, job.repeat) if job.repeat else None
        if self._repeating:
            config.pluginmanager.register(self._repeating)
            config.pluginmanager.register(self._repeating.other_jobs(self._ids.by_item))
        restore_stop_signal = system.accept_stop_signal()
        config.add_cleanup(restore_stop_signal)
        self._places = Places(job)
        self._register_instruments()
        self._watch = Watch(job, job.changes) if job.changes else None
        self._start_observing_effects()

    def _register_instruments(self) -> None:
        """Sets up the counting, weighing and tracing that the job asks for. Each is imported only in that case."""
        config = self._config
        job = self._job
        if job.code_files:
            from pytest_maremark.costs.inside.sends.counting import count_what_is_sent

            count_what_is_sent(config, job, self._places, lambda: self._running_test)
        if job.repeat and job.repeat.weighs_for:
            from pytest_maremark.costs.inside.weighing import Weighing

            config.pluginmanager.register(Weighing(job, job.repeat.weighs_for, self._ids.by_item))
        if job.repeat and job.repeat.traces:
            from .tracing_tests import TracingTests

            config.pluginmanager.register(TracingTests(config, job, job.repeat.traces, self._ids.by_item))

    def _start_observing_effects(self) -> None:
        observer = entering.observe(Permit.load_from(self._job.folder))
        if observer:
            self._config.add_cleanup(entering.stop_observing)
            self._config.pluginmanager.register(Observing(observer, lambda item: self._ids.by_item.get(item, "")))

    def _take_reached_changes(self) -> list[str]:
        """Returns the changes that were run or read since this was last asked."""
        return self._watch.take() if self._watch else []

    def _imported_changes(self) -> set[str]:
        """Returns the changed modules that were imported at any time so far."""
        return self._watch.imported_modules if self._watch else set()

    # The start of the session

    @_barrier
    def note_failed_start(self, error: BaseException) -> None:
        self._was_interrupted = isinstance(error, KeyboardInterrupt)
        self._journal.write(failed_start_entry(error, self._root))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None]:
        __tracebackhide__ = True
        self._write_opening()
        return (yield)

    @_barrier
    def _write_opening(self) -> None:
        config = self._config
        self._runs_tests = not config.pluginmanager.has_plugin("dsession")
        xdist_input = getattr(config, "workerinput", {})
        random_seed = getattr(config.option, "randomly_seed", None)
        entry = entries.Opened(
            pid=os.getpid(),
            worker=xdist_input.get("workerid", ""),
            paths=[str(path) for path in config.option.file_or_dir],
            test_patterns=list(config.getini("python_files")),
            filters=filters_of(config),
            random_seed=random_seed if isinstance(random_seed, int) else None,
        )
        self._journal.write(entry)

    # Collection

    @_barrier
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.failed:
            return
        self._failed_report_count += 1
        entry = entries.LoadFailed(
            module=clip(report.nodeid) or ".", cause=load_error_in(report), account=account_of(report, self._root)
        )
        self._journal.write(entry)

    @_barrier
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Gives the item its id, before a plugin shuffles the items or adds to their names."""
        if item in self._ids.by_item:
            return
        self._ids.add(item)
        if not self._has_checks:
            self._has_checks = _is_plainly_a_check(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # pytest also comes here on its way out of a usage error.
        if sys.exception() or not self._runs_tests:
            return
        self._choose_and_list(session)
        _end_a_repeat_after_a_fault(self._job)

    @_barrier
    def _choose_and_list(self, session: pytest.Session) -> None:
        """Leaves in `session.items` what this process is to run, and writes the list to the journal."""
        ids = self._ids.by_item
        for item in session.items:  # A plugin may have added items that pytest never announced.
            self.pytest_itemcollected(item)
        if self._repeating:
            session.items[:] = self._repeating.keep_named(session.items)
        selected_tests = [ids[item] for item in session.items]

        _, shard_count = self._job.shard
        if shard_count > 1:
            self._deselect_other_shards(session, selected_tests)
        if self._repeating:
            session.items[:] = self._repeating.in_order(session.items, ids)
        planned_tests = [ids[item] for item in session.items]
        self._write_listing(selected_tests, planned_tests)

    def _deselect_other_shards(self, session: pytest.Session, selected_tests: list[str]) -> None:
        ids = self._ids.by_item
        tests_of_this_shard = set(self._job.part_of(selected_tests))
        deselected = [item for item in session.items if ids[item] not in tests_of_this_shard]
        session.items[:] = [item for item in session.items if ids[item] in tests_of_this_shard]
        self._config.hook.pytest_deselected(items=deselected)

    def _write_listing(self, selected_tests: list[str], planned_tests: list[str]) -> None:
        plugins = self._config.pluginmanager.get_plugins()
        entry = entries.Listed(
            tests=selected_tests,
            planned=None if planned_tests == selected_tests else planned_tests,
            collected=len(self._ids.by_item),
            benchmarks=sum(_takes_one_of(_BENCHMARK_NAMES, item) for item in self._ids.by_item),
            modules=self._ids.test_modules(),
            has_checks=self._has_checks or any(stand_ins.reads_their_flags(plugin) for plugin in plugins),
            imported=list(loaded_modules()),
            reached_changes=[*self._take_reached_changes(), *self._imported_changes()],
            parameters=self._ids.parameter_names(),
            variables=own_variables(),
        )
        self._journal.write(entry)

    # Each test

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._begin_test(item)
        try:
            return (yield)
        except (KeyboardInterrupt, pytest.exit.Exception) as error:
            self._note_stop_in_a_test(error)
            raise
        finally:
            self._end_test()

    @_barrier
    def _begin_test(self, item: pytest.Item) -> None:
        self._first_seed.before_test()
        test_id = self._ids.by_item.get(item) or clip(item.nodeid)
        self._running_test = Outcome(test_id, self._root, len(item.own_markers))
        self._changes_reached_between_tests.update(self._take_reached_changes())
        self._journal.write(entries.Began(test_id))

    @_barrier
    def _note_stop_in_a_test(self, error: BaseException) -> None:
        self._was_stopped_by_a_test = True
        if self._running_test:
            self._running_test.stopped_by(error, short_traceback(error, self._root))

    @_barrier
    def _end_test(self) -> None:
        outcome = self._running_test
        self._running_test = None
        if outcome:
            hits = self._watch.take_hits() if self._watch else None
            entry = outcome.entry(self._take_reached_changes())
            self._journal.write(entry._replace(hits=hits))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        __tracebackhide__ = True
        report = yield
        with _barrier:
            is_a_plain_pass = report.outcome == "passed" and not hasattr(report, "wasxfail")
            if not is_a_plain_pass:
                outcome = self._running_test or self._outcome_outside_protocol(item.nodeid)
                outcome.made(item, call, report)
        return report

    @_barrier
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome == "failed" and not hasattr(report, "wasxfail"):
            self._failed_report_count += 1
        if self._running_test:
            self._running_test.logged(report)
        elif self._runs_tests:
            self._outcome_outside_protocol(report.nodeid).logged(report)

    def _outcome_outside_protocol(self, node_id: str) -> Outcome:
        """Returns the outcome for a report that came while no test was known to run.

        A plugin with a loop of its own, as for running tests at once, makes reports outside pytest's protocol.
        """
        outcomes = self._outcomes_outside_protocol
        if not outcomes:
            self._ids_by_node_id = {item.nodeid: test_id for item, test_id in self._ids.by_item.items()}
        if node_id not in outcomes:
            test_id = self._ids_by_node_id.get(node_id) or clip(node_id)
            outcomes[node_id] = Outcome(test_id, self._root)
        return outcomes[node_id]

    # Failures outside any test, and the end of the session

    @pytest.hookimpl(optionalhook=True)
    @_barrier
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._journal.write(entries.WorkerDied(node.gateway.id))

    @_barrier
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cause.note(f"pytest failed outside any test: {show_error(excinfo.value)}", excinfo.value)

    @_barrier
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[Any]) -> None:
        """pytest calls this for `pytest.exit` as well as for Ctrl-C."""
        self._was_interrupted = excinfo.type is KeyboardInterrupt
        if isinstance(excinfo.value, pytest.exit.Exception) and not self._was_stopped_by_a_test:
            self._cause.note(f"pytest.exit was called: {excinfo.value.msg}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Notes whether another implementation of this hook fails the session."""
        __tracebackhide__ = True
        status_before_hooks = session.exitstatus
        self._note_end_of_tests(session)
        try:
            yield
        except BaseException as error:
            with _barrier:
                is_a_successful_exit = getattr(error, "returncode", None) == 0
                if not is_a_successful_exit:
                    self._cause.note(f"pytest_sessionfinish raised {show_error(error)}", error)
            raise
        with _barrier:
            if session.exitstatus not in (status_before_hooks, pytest.ExitCode.OK):
                self._cause.note(f"pytest_sessionfinish set the exit status {int(session.exitstatus)}")

    @_barrier
    def _note_end_of_tests(self, session: pytest.Session) -> None:
        """Writes the outcomes that are still open, and looks for a failure that no report accounts for."""
        for outcome in self._outcomes_outside_protocol.values():
            self._journal.write(outcome.entry([]))
        # In such a repeat, failed tests do not fail the session, and have been taken out of pytest's count too.
        if self._repeating and self._repeating.forgives_tests:
            self._failed_report_count = 0
        has_unreported_failure = session.testsfailed > self._failed_report_count
        if has_unreported_failure and not hasattr(self._config, "workerinput"):
            self._cause.note(why_a_failure_was_counted(self._config))

    def close(self) -> None:
        """Writes the last entry of the journal, and stops watching."""
        # Two barriers, so that the journal and the watch are released even if the last entry cannot be written.
        with _barrier:
            self._write_closing()
        with _barrier:
            self._journal.close()
            if self._watch:
                self._watch.stop()

    def _write_closing(self) -> None:
        changes_reached_outside_tests = [
            *self._take_reached_changes(),
            *self._changes_reached_between_tests,
            *self._imported_changes(),
        ]
        entry = entries.Closed(
            cause=self._cause.message,
            account=self._cause.account,
            was_interrupted=self._was_interrupted,
            threads=closing.lingering_threads(),
            imported=closing.top_level_imports(self._watch),
            own_modules=closing.modules_of_the_project(module_files(), self._places) if self._job.code_files else {},
            reached_changes=changes_reached_outside_tests,
            unseen=self._watch.unseen if self._watch else [],
            ran_an_installed_copy=closing.ran_an_installed_copy(self._job),
            hook_files=files_with_our_hooks(self._config, self._job.tree),
            has_own_metrics=bool(self._config.hook.pytest_maremark_metrics.get_hookimpls()),
            directs_workers=closing.directs_xdist_workers(self._config),
            audit=self._repeating.audit_as_json() if self._repeating else "",
        )
        self._journal.write(entry)


def _is_plainly_a_check(item: pytest.Item) -> bool:
    """Returns whether a marker, a fixture or Hypothesis's decorator shows the item to be a benchmark or a property."""
    if _takes_one_of(_CHECK_NAMES, item):
        return True
    return isinstance(item, pytest.Function) and hasattr(item.obj, "is_hypothesis_test")


def _takes_one_of(names: set[str], item: pytest.Item) -> bool:
    """Returns whether the item has a marker or a fixture with one of these names."""
    if not isinstance(item, pytest.Function):
        return False
    for node in item.listchain():
        if any(marker.name in names for marker in node.own_markers):
            return True
    return not names.isdisjoint(item.fixturenames)
