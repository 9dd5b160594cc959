"""Our part in a real pytest session: it writes a journal of what happens, and changes nothing.

It loads no library that plain pytest would not have loaded. Each hook does its work behind the barrier of
`session/faults.py`, and a wrapper's `yield` stays outside it, since what comes from there is the project's.
"""

import contextlib
import os
import re
import sys
import threading
import traceback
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
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.failures import account_of, alike_in_both_trees, as_account, load_error_in
from pytest_maremark.runner.items.hookspecs import files_with_our_hooks
from pytest_maremark.runner.items.naming import SteadyNames, filters_of
from pytest_maremark.runner.items.outcomes import Outcome
from pytest_maremark.session import entries, faults
from pytest_maremark.session.codes import file_of, loaded_modules, module_files
from pytest_maremark.session.job import Job
from pytest_maremark.session.masking import own_variables
from pytest_maremark.session.places import Places
from pytest_maremark.session.unmocked import REAL_BUILTINS
from pytest_maremark.session.watch import Watch

from .observing import Observing
from .repeating import Repeating

__builtins__ = REAL_BUILTINS


_STARTS_THE_GATE = re.compile(r"""--maremark-(against|history|with)(=|\s+)("[^"]*"|'[^']*'|\S+)""")
_CHECK_NAMES = {"bench", "benchmark", "codspeed_benchmark", "maremark_seed", "maremark"}
"""Of the fixtures and markers that make a benchmark or a property."""
_barrier = faults.Barrier(may_miss=False)
"""A journal with a gap would blame the project: a test that never ended reads as a crash."""


@contextlib.contextmanager
def starting_session(config: pytest.Config, folder: str) -> Iterator[None]:
    """Around the loading of conftest.py files."""
    config.add_cleanup(faults.report_to(folder))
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
    """Only the user's own run goes on. A repeat might run tests that nobody asked for, or overwrite their outputs."""
    if job.repeat and faults.has_happened():
        pytest.exit("maremark itself failed")


def _keep_the_gate_from_children() -> None:
    """A pytest that a test starts must not become a gate too."""
    given = os.environ.get("PYTEST_ADDOPTS", "")
    if (plain := _STARTS_THE_GATE.sub("", given)) != given:
        os.environ["PYTEST_ADDOPTS"] = plain


class Session:
    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._config, self._job, self._root = config, job, Path(job.tree)
        self._journal = entries.Writer(job.folder)
        self._seed = FirstSeed(job.seed)
        self._names = SteadyNames(job.tree)
        self._ids: dict[pytest.Item, str] = {}
        self._modules: dict[Path, str] = {}
        self._has_checks = self._was_interrupted = self._was_stopped_by_a_test = self._runs_tests = False
        self._current: Outcome | None = None
        self._elsewhere: dict[str, Outcome] = {}
        self._failed_reports = 0
        self._cause = self._account = ""
        self._met_between_tests: set[str] = set()
        self._repeating = Repeating(config, job, job.repeat) if job.repeat else None
        if self._repeating:
            config.pluginmanager.register(self._repeating)
            config.pluginmanager.register(self._repeating.other_jobs(self._ids))
        config.add_cleanup(system.accept_stop_signal())
        self._places = Places(job)
        if job.code_files:
            from pytest_maremark.costs.inside.counting import count_what_is_sent

            count_what_is_sent(config, job, self._places, lambda: self._current)
        if job.repeat and job.repeat.weighs_for:
            from pytest_maremark.costs.inside.weighing import Weighing

            config.pluginmanager.register(Weighing(job, job.repeat.weighs_for, self._ids))
        if job.repeat and job.repeat.traces:
            from .tracing_tests import TracingTests

            config.pluginmanager.register(TracingTests(config, job, job.repeat.traces, self._ids))
        self._watch = Watch(job, job.changes) if job.changes else None
        if observer := entering.observe(Permit.load_from(job.folder)):
            config.add_cleanup(entering.stop_observing)
            config.pluginmanager.register(Observing(observer, lambda item: self._ids.get(item, "")))

    def _met(self) -> list[str]:
        return self._watch.take() if self._watch else []

    @_barrier
    def note_failed_start(self, error: BaseException) -> None:
        self._was_interrupted = isinstance(error, KeyboardInterrupt)
        is_conftest = isinstance(error, pytest_private.ConftestImportFailure)
        cause = (error.__cause__ if is_conftest else None) or error
        text = f"{vars(error)['path']} does not load: " if is_conftest else ""
        message = alike_in_both_trees(text + show_error(cause, 300), self._root)
        self._journal.write(entries.LoadFailed("", message, self._traceback_of(cause)))

    def _traceback_of(self, error: BaseException) -> str:
        return as_account("".join(traceback.format_exception(error, limit=-8)), self._root)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None]:
        __tracebackhide__ = True
        self._note_opening()
        return (yield)

    @_barrier
    def _note_opening(self) -> None:
        config = self._config
        self._runs_tests = not config.pluginmanager.has_plugin("dsession")
        worker = getattr(config, "workerinput", {}).get("workerid", "")
        seed = getattr(config.option, "randomly_seed", None)
        entry = entries.Opened(
            pid=os.getpid(),
            worker=worker,
            paths=list(map(str, config.option.file_or_dir)),
            test_patterns=list(config.getini("python_files")),
            filters=filters_of(config),
            random_seed=seed if isinstance(seed, int) else None,
        )
        self._journal.write(entry)

    @_barrier
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_reports += 1
            entry = entries.LoadFailed(
                clip(report.nodeid) or ".", load_error_in(report), account_of(report, self._root)
            )
            self._journal.write(entry)

    @_barrier
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Ids are given here, before a plugin shuffles the items or adds to their names."""
        if item not in self._ids:
            if item.path not in self._modules:
                self._modules[item.path] = self._module_in_the_tree(item)
            module, separator, name = item.nodeid.partition("::")
            test = self._names.of(f"{self._modules[item.path] or module}{separator}{name}")
            self._ids[item] = test if test.isascii() else clip(test, 10**6)
            self._has_checks = self._has_checks or _is_plainly_a_check(item)

    def _module_in_the_tree(self, item: pytest.Item) -> str:
        """For a test that was installed with its package, as `--pyargs` finds it. Empty for any other."""
        if "-packages" not in str(item.path):
            return ""
        places = (self._root / path for path in self._job.paths_for(str(item.path)) if "-packages" not in path)
        own = next((place for place in places if place.is_file()), None)
        return Path(os.path.relpath(own, self._config.rootpath)).as_posix() if own else ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception() or not self._runs_tests:  # pytest also comes here on its way out of a usage error
            return
        self._choose_and_list(session)
        _end_a_repeat_after_a_fault(self._job)

    @_barrier
    def _choose_and_list(self, session: pytest.Session) -> None:
        for item in session.items:
            self.pytest_itemcollected(item)
        if self._repeating:
            session.items[:] = self._repeating.named(session.items)
        tests = [self._ids[item] for item in session.items]
        if self._job.shard[1] > 1:
            mine = set(self._job.part_of(tests))
            others = [item for item in session.items if self._ids[item] not in mine]
            session.items[:] = [item for item in session.items if self._ids[item] in mine]
            self._config.hook.pytest_deselected(items=others)
        if self._repeating:
            session.items[:] = self._repeating.in_order(session.items, self._ids)
        planned = [self._ids[item] for item in session.items]
        plugins = self._config.pluginmanager.get_plugins()
        listed = entries.Listed(
            tests=tests,
            planned=None if planned == tests else planned,
            collected=len(self._ids),
            modules=[str(self._config.rootpath / own if own else path) for path, own in self._modules.items()],
            has_checks=self._has_checks or any(map(stand_ins.reads_their_flags, plugins)),
            imported=list(loaded_modules()),
            met=[*self._met(), *(self._watch.imported_modules if self._watch else ())],
            parameters={
                test.partition("[")[0]: list(item.callspec.params)
                for item, test in self._ids.items()
                if hasattr(item, "callspec")
            },
            variables=own_variables(),
        )
        self._journal.write(listed)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._begin_test(item)
        try:
            return (yield)
        except (KeyboardInterrupt, pytest.exit.Exception) as error:
            self._note_stop(error)
            raise
        finally:
            self._end_test()

    @_barrier
    def _begin_test(self, item: pytest.Item) -> None:
        self._seed.before_test()
        self._current = Outcome(self._ids.get(item) or clip(item.nodeid), self._root, len(item.own_markers))
        self._met_between_tests.update(self._met())
        self._journal.write(entries.Began(self._current.test))

    @_barrier
    def _note_stop(self, error: BaseException) -> None:
        self._was_stopped_by_a_test = True
        if self._current:
            self._current.stopped_by(error, self._traceback_of(error))

    @_barrier
    def _end_test(self) -> None:
        outcome, self._current = self._current, None
        if outcome:
            hits = self._watch.take_hits() if self._watch else None
            self._journal.write(outcome.entry(self._met())._replace(hits=hits))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        __tracebackhide__ = True
        report = yield
        with _barrier:
            if report.outcome != "passed" or hasattr(report, "wasxfail"):
                (self._current or self._outcome_of(item.nodeid)).made(item, call, report)
        return report

    @_barrier
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome == "failed" and not hasattr(report, "wasxfail"):
            self._failed_reports += 1
        if self._current:
            self._current.logged(report)
        elif self._runs_tests:
            self._outcome_of(report.nodeid).logged(report)

    def _outcome_of(self, nodeid: str) -> Outcome:
        """A plugin with a loop of its own, as for running tests at once, makes reports outside pytest's protocol."""
        if not self._elsewhere:
            self._ids_by_node = {item.nodeid: test for item, test in self._ids.items()}
        if nodeid not in self._elsewhere:
            self._elsewhere[nodeid] = Outcome(self._ids_by_node.get(nodeid) or clip(nodeid), self._root)
        return self._elsewhere[nodeid]

    @pytest.hookimpl(optionalhook=True)
    @_barrier
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._journal.write(entries.WorkerDied(node.gateway.id))

    def _note_cause(self, text: str, error: BaseException | None = None) -> None:
        if not self._cause:
            self._cause = clip(alike_in_both_trees(text, self._root), 300)
            self._account = self._traceback_of(error) if error else ""

    @_barrier
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._note_cause(f"pytest failed outside any test: {show_error(excinfo.value)}", excinfo.value)

    @_barrier
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[Any]) -> None:
        self._was_interrupted = excinfo.type is KeyboardInterrupt
        if isinstance(excinfo.value, pytest.exit.Exception) and not self._was_stopped_by_a_test:
            self._note_cause(f"pytest.exit was called: {excinfo.value.msg}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        __tracebackhide__ = True
        status = session.exitstatus
        self._note_finish(session)
        try:
            yield
        except BaseException as error:
            with _barrier:
                if getattr(error, "returncode", None) != 0:
                    self._note_cause(f"pytest_sessionfinish raised {show_error(error)}", error)
            raise
        with _barrier:
            if session.exitstatus not in (status, 0):
                self._note_cause(f"pytest_sessionfinish set the exit status {int(session.exitstatus)}")

    @_barrier
    def _note_finish(self, session: pytest.Session) -> None:
        for outcome in self._elsewhere.values():
            self._journal.write(outcome.entry([]))
        if self._repeating and self._repeating.forgives_tests:
            self._failed_reports = 0
        if session.testsfailed > self._failed_reports and not hasattr(self._config, "workerinput"):
            self._note_cause(_below_the_floor(self._config) or "a plugin or a hook counted a failure of its own")

    def _is_installed_elsewhere(self, package: str) -> bool:
        file = file_of(sys.modules.get(package))
        return file is not None and ("-packages" in file or not Path(file).resolve().is_relative_to(self._root))

    def _own_modules(self) -> dict[str, str]:
        if not self._job.code_files:
            return {}
        own = {}
        for name, file in module_files().items():
            role, path = self._places.of(file)
            if role == "code":
                own[name] = path
        return own

    def close(self) -> None:
        with _barrier:
            self._write_closing()
        with _barrier:
            self._journal.close()
            if self._watch:
                self._watch.stop()

    def _write_closing(self) -> None:
        watch, hooks = self._watch, self._config.hook
        met = [*self._met(), *self._met_between_tests, *(watch.imported_modules if watch else ())]
        configuring = hooks.pytest_configure_node.get_hookimpls() if hasattr(hooks, "pytest_configure_node") else []
        entry = entries.Closed(
            cause=self._cause,
            account=self._account,
            was_interrupted=self._was_interrupted,
            threads=[one.name for one in threading.enumerate() if not one.daemon and one != threading.main_thread()],
            imported=sorted(
                {name.partition(".")[0] for name in loaded_modules()} | (watch.imported_names if watch else set())
            ),
            own_modules=self._own_modules(),
            met=met,
            unseen=watch.unseen if watch else [],
            ran_an_installed_copy=any(map(self._is_installed_elsewhere, self._job.packages)),
            hook_files=files_with_our_hooks(self._config, self._job.tree),
            has_own_metrics=bool(hooks.pytest_maremark_metrics.get_hookimpls()),
            directs_workers=any(one.plugin_name.endswith("conftest.py") for one in configuring)
            or getattr(self._config.option, "dist", "no") not in ("no", "load", "worksteal"),
            audit=self._repeating.audit() if self._repeating else "",
        )
        self._journal.write(entry)


def _is_plainly_a_check(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function):
        return False
    has_marker = any(marker.name in _CHECK_NAMES for node in item.listchain() for marker in node.own_markers)
    return has_marker or not _CHECK_NAMES.isdisjoint(item.fixturenames) or hasattr(item.obj, "is_hypothesis_test")


def _below_the_floor(config: pytest.Config) -> str:
    coverage = config.pluginmanager.get_plugin("_cov")
    total = getattr(coverage, "cov_total", None)
    floor = getattr(getattr(coverage, "options", None), "cov_fail_under", None)
    return (
        f"coverage is {total:.2f}%, below the floor of {floor:g}%"
        if floor and total is not None and total < floor
        else ""
    )
