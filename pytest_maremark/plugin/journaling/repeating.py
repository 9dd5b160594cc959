"""What makes a real session a repeat in a copy: it runs given tests in a given order, and spares the user's outputs."""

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

_WITHOUT_TYPE_CHECKS = {"typeguard_packages": None, "beartype_packages": None}


class Repeating:
    def __init__(self, config: pytest.Config, job: Job, repeat: Repeat) -> None:
        self._config, self._job, self._repeat = config, job, repeat
        self._named: Named | None = None
        self.forgives_tests = repeat.forgives_tests
        system.end_with(os.getppid())
        options = config.known_args_namespace
        options.cov_report = {}  # coverage still runs, since its speed and its floor are part of the session
        if repeat.sequences is not None:
            options.cov_fail_under = 0
        if repeat.weighs_for:  # these tools make each line or call dear, and production has none of them
            options.cov_source = []
            vars(options).update(_WITHOUT_TYPE_CHECKS)
        if repeat.sequences == []:
            options.cov_source = []
            gc.disable()  # it only lists, and collections would take a third of that time

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        repeat, options = self._repeat, config.option
        basetemp = options.basetemp if hasattr(config, "workerinput") else None
        keep_out_of_the_users_way(config, self._job.tree, self._job.folder, repeat.outputs_since)
        # In its usual place, pytest would delete the oldest folders of `tmp_path`, and soon those of the user's run.
        options.basetemp = basetemp or os.path.join(self._job.folder, "p")
        options.continue_on_collection_errors = True
        if repeat.weighs_for:
            vars(options).update(_WITHOUT_TYPE_CHECKS)
        if repeat.is_brief:
            options.tbstyle = "no"
        if repeat.random_seed is not None:
            options.randomly_seed = repeat.random_seed
        if (repeat.sequences is not None or repeat.weighs_for) and not hasattr(config, "workerinput"):
            # Under `each`, a worker runs all that it has collected, which here is its own sequence.
            count = len(repeat.sequences or ()) if repeat.uses_xdist else 0
            vars(options).update(
                numprocesses=count, dist="each", distload=False, maxprocesses=None, maxworkerrestart="0"
            )
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        config, modules = self._config, self._repeat.modules
        if modules is not None and all((config.rootpath / module).exists() for module in modules):
            self._named = Named(config, [str(config.rootpath / module) for module in modules])
        elif self._repeat.tolerant and not config.option.pyargs:
            self._named = Named(config, config.args)

    def other_jobs(self, ids: Mapping[pytest.Item, str]) -> OtherJobs:
        anywhere = set(self._repeat.wanted_anywhere)
        return OtherJobs(
            self._config, self._job.tree, ids.__getitem__, self._repeat.wanted, lambda item: ids[item] in anywhere
        )

    def named(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        return [item for item in items if not self._named or self._named.selects(item)]

    def in_order(self, items: Sequence[pytest.Item], ids: Mapping[pytest.Item, str]) -> list[pytest.Item]:
        if (sequences := self._repeat.sequences) is None:
            return list(items)
        number = int(getattr(self._config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw"))
        by_id = {ids[item]: item for item in items}
        return [by_id[test] for sequence in sequences[number : number + 1] for test in sequence if test in by_id]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        skip_if_marked_once(item)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if self.forgives_tests and report.failed and not hasattr(report, "wasxfail"):
            self._session.testsfailed = max(0, self._session.testsfailed - 1)

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        # How it ends is of no interest, and the last collections take long.
        if self._repeat.sequences is not None or self._repeat.weighs_for:
            gc.freeze()

    def audit(self) -> str:
        import msgspec

        from pytest_maremark.source.trees.imports import ImportPins

        return msgspec.json.encode(msgspec.json.decode(self._repeat.pins, type=ImportPins).audit()).decode()
