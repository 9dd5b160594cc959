"""Makes a session a repeat in a tree: it runs given tests in a given order, and spares the user's outputs.

A *repeat* runs the user's pytest command again in a copy of the parent or the patch. `Repeat.sequences` lists the tests
for each process: None runs the whole suite, and an empty list only collects. With `Repeat.weighs_for`, the session
measures the costs of tests, which the gate asks for from that address.
"""

import argparse
import gc
import os
from collections.abc import Generator, Mapping, Sequence

import pytest

from pytest_maremark import system
from pytest_maremark.runner.items.naming import Named
from pytest_maremark.session.job import Job, Repeat

from .observing import skip_if_marked_once
from .other_jobs import OtherJobs
from .outputs import keep_out_of_the_users_way


class Repeating:
    """The plugin that carries out a job's `Repeat`. It must be made before any conftest.py loads."""

    def __init__(self, config: pytest.Config, job: Job, repeat: Repeat) -> None:
        self._config = config
        self._job = job
        self._repeat = repeat
        self._runs_chosen_tests = repeat.sequences is not None or bool(repeat.weighs_for)
        """The gate says which tests run, as opposed to a repeat of the whole session."""
        self._named: Named | None = None
        self.forgives_tests = repeat.forgives_tests
        system.end_with(os.getppid())
        self._set_early_options(config.known_args_namespace)

    def _set_early_options(self, options: argparse.Namespace) -> None:
        """Sets the options that plugins read before pytest has parsed the whole command line."""
        repeat = self._repeat
        options.cov_report = {}  # Coverage still runs, since its speed and its floor are part of the session.
        if repeat.sequences is not None:  # A part of the suite cannot be held to the floor of the whole.
            options.cov_fail_under = 0
        if repeat.weighs_for:  # These tools make each line or call expensive, and production has none of them.
            options.cov_source = []
            _switch_off_type_checkers(options)
        only_lists_tests = repeat.sequences == []
        if only_lists_tests:
            options.cov_source = []
            gc.disable()  # Garbage collections would take a third of the time.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        repeat = self._repeat
        options = config.option
        is_xdist_worker = hasattr(config, "workerinput")
        basetemp_from_xdist = options.basetemp if is_xdist_worker else None
        keep_out_of_the_users_way(config, self._job.tree, self._job.folder, repeat.outputs_since)
        # In its usual place, pytest would delete the oldest folders of `tmp_path`, and soon those of the user's run.
        options.basetemp = basetemp_from_xdist or os.path.join(self._job.folder, "p")
        options.continue_on_collection_errors = True
        if repeat.weighs_for:
            _switch_off_type_checkers(options)
        if repeat.is_brief:
            options.tbstyle = "no"
        if repeat.random_seed is not None:
            options.randomly_seed = repeat.random_seed
        if self._runs_chosen_tests and not is_xdist_worker:
            self._set_xdist_options(options)
        return (yield)

    def _set_xdist_options(self, options: argparse.Namespace) -> None:
        """Asks for one worker for each sequence, or for none if the repeat does not use pytest-xdist."""
        sequences = self._repeat.sequences or []
        options.numprocesses = len(sequences) if self._repeat.uses_xdist else 0
        # Under `each`, a worker runs all that it has collected, which here is its own sequence.
        options.dist = "each"
        options.distload = False
        options.maxprocesses = None
        options.maxworkerrestart = "0"

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Limits collection to the modules that the repeat names, or else to the arguments that this tree has."""
        config = self._config
        modules = self._repeat.modules
        if modules is not None and all((config.rootpath / module).exists() for module in modules):
            self._named = Named(config, [str(config.rootpath / module) for module in modules])
        elif self._repeat.tolerant and not config.option.pyargs:
            self._named = Named(config, config.args)

    def other_jobs(self, ids: Mapping[pytest.Item, str]) -> OtherJobs:
        """Returns the plugin that puts back the wanted tests. `ids` is filled later, during collection."""
        wanted_anywhere = set(self._repeat.wanted_anywhere)
        return OtherJobs(
            self._config,
            self._job.tree,
            id_of=lambda item: ids[item],
            wanted_ids=self._repeat.wanted,
            is_wanted_anywhere=lambda item: ids[item] in wanted_anywhere,
        )

    def keep_named(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        """Returns the items that the arguments name. `Named` has pytest collect whole files, which may hold more."""
        if not self._named:
            return list(items)
        return [item for item in items if self._named.selects(item)]

    def in_order(self, items: Sequence[pytest.Item], ids: Mapping[pytest.Item, str]) -> list[pytest.Item]:
        """Returns the items of this process's sequence in its order, or all items if the repeat has no sequences."""
        sequences = self._repeat.sequences
        if sequences is None:
            return list(items)
        xdist_input = getattr(self._config, "workerinput", {})
        worker_number = int(xdist_input.get("workerid", "gw0").removeprefix("gw"))
        items_by_id = {ids[item]: item for item in items}
        if worker_number >= len(sequences):
            return []
        return [items_by_id[test_id] for test_id in sequences[worker_number] if test_id in items_by_id]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        skip_if_marked_once(item)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._forgive_if_asked(report)

    @pytest.hookimpl(trylast=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._forgive_if_asked(report)

    def _forgive_if_asked(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """Takes a failure out of pytest's count again, so that any other cause of a failed session shows."""
        if self.forgives_tests and report.failed and not hasattr(report, "wasxfail"):
            self._session.testsfailed = max(0, self._session.testsfailed - 1)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        # How such a session ends is of no interest, and the last garbage collections take long.
        if self._runs_chosen_tests:
            gc.freeze()

    def audit_as_json(self) -> str:
        """Returns the audit of where the project was imported from."""
        # The user's run imports this module too, and must not load msgspec.
        import msgspec

        from pytest_maremark.source.trees.imports import ImportPins

        import_pins = msgspec.json.decode(self._repeat.import_pins_json, type=ImportPins)
        return msgspec.json.encode(import_pins.audit()).decode()


def _switch_off_type_checkers(options: argparse.Namespace) -> None:
    options.typeguard_packages = None
    options.beartype_packages = None
