"""Collecting an asv suite, unchanged.

pytest is not shown the suite's modules themselves. For each one it gets a stand-in module, which has a test for each
benchmark, under the same names and in classes of the same names. Such a test is parametrized with the benchmark's
parameters, and takes what `setup_cache` made from a fixture. Its body is in `asv_running.py`.

A `mem_`, `track_` or `peakmem_` benchmark gives a *value* other than a time. Each value is measured in a process that
descends from the *pristine fork*, which was made before any benchmark ran (see `asv_alone.py`).
"""

import functools
import importlib
import inspect
import keyword
import re
import types
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_maremark import system
from pytest_maremark.runner.items.attempts import attempt_of
from pytest_maremark.runner.items.kinds import seed_of

from . import asv_private
from .asv_alone import PRISTINE_FORK, PristineFork, ValueJob
from .asv_caches import cache_fixture
from .asv_private import AsvBenchmark
from .asv_running import has_a_value, run_case, value_of

_MODULE_LEVEL_SETTINGS = ("setup", "teardown", "setup_cache", "params", "param_names", "number", "timer")
"""asv looks for these names in a benchmark's module, so they belong to its spec although its code never names them."""
_RESERVED_PARAMETERS = ("self", "request", "benchmark", "bench", "pytestconfig", "tmp_path_factory")
"""A test's parameter with one of these names would be taken for its instance, or would hide a fixture."""


class AsvSuite:
    """A plugin that adds the benchmarks in one folder to what pytest collects."""

    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.folder = folder
        self._plain_pytest_skips_it = False
        """`testpaths` leaves the folder out, so that it is collected only because we add it."""
        uses_testpaths = config.args_source == pytest.Config.ArgsSource.TESTPATHS
        if uses_testpaths and folder.is_dir():
            is_in_testpaths = any(folder.is_relative_to(Path(path).resolve()) for path in config.args)
            self._plain_pytest_skips_it = not is_in_testpaths
            config.args.append(str(folder))

    def _module_name_of(self, path: Path) -> str:
        """Returns the name under which asv imports this file, or an empty string if it does not."""
        if path.suffix != ".py" or path.name == "conftest.py":
            return ""
        path = path.resolve()
        if not path.is_relative_to(self.folder):
            return ""
        parts = path.relative_to(self.folder).with_suffix("").parts
        if any("." in part for part in parts):
            return ""
        package = self.folder
        for folder_name in parts[:-1]:  # asv looks only into packages.
            package /= folder_name
            if not (package / "__init__.py").is_file():
                return ""
        return ".".join((self.folder.name, *parts)).removesuffix(".__init__")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Hides all that asv would not import, in a folder into which plain pytest never looks.

        pytest would otherwise take a script there for a test module.
        """
        if not self._plain_pytest_skips_it:
            return None
        resolved = collection_path.resolve()
        if resolved == self.folder or not resolved.is_relative_to(self.folder):
            return None
        module_file = collection_path / "__init__.py" if collection_path.is_dir() else collection_path
        return None if self._module_name_of(module_file) else True

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        module_name = self._module_name_of(file_path)
        if not module_name:
            return None
        asv_private.make_importable(self.folder)
        module = AsvModule.from_parent(parent, path=file_path)
        module.module_name = module_name
        # asv knows nothing of pytest's filters.
        module.add_marker(pytest.mark.filterwarnings("ignore"))
        return module

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Makes the fork in which values are measured, just before the first benchmark that is to be timed."""
        attempt = attempt_of(item)
        stash = item.config.stash
        if PRISTINE_FORK in stash or not attempt.task.timing or not system.CAN_FORK:
            return
        jobs_by_test = {}
        for collected in item.session.items:
            job = _value_job_of(collected)
            if job:
                jobs_by_test[collected.nodeid] = job
        if not jobs_by_test:
            stash[PRISTINE_FORK] = None
            return
        fork = PristineFork(jobs_by_test, seed_of(item), attempt.context.settings.timeout)
        stash[PRISTINE_FORK] = fork
        item.config.add_cleanup(fork.close)


def _value_job_of(item: pytest.Item) -> ValueJob | None:
    """Returns a function that measures the item's value, or None if the item is no asv benchmark with a value."""
    test = getattr(item, "function", None)
    benchmark = getattr(test, "maremark_found_by_asv", None)
    if not benchmark or not has_a_value(benchmark):
        return None
    callspec = getattr(item, "callspec", None)
    values_by_name = getattr(callspec, "params", {})
    parameters = tuple(values_by_name[name] for name in _usable_names(benchmark.param_names))
    return functools.partial(value_of, benchmark, parameters)


class AsvModule(pytest.Module):
    """The collector of one module of a suite."""

    module_name: str

    def _getobj(self) -> types.ModuleType:
        """Imports the real module, and returns the stand-in from which pytest is to collect."""
        members_by_class: dict[str, dict[str, Any]] = {}
        with warnings.catch_warnings(action="ignore"):
            module = importlib.import_module(self.module_name)
            stand_in = types.ModuleType(module.__name__)
            stand_in.__file__ = module.__file__
            for benchmark in asv_private.benchmarks_in(module):
                test = _as_test(benchmark, _add_cache_fixture(benchmark, stand_in))
                if benchmark.class_name:
                    members = members_by_class.setdefault(benchmark.class_name, {"__test__": True})
                    members[benchmark.name] = test
                else:
                    vars(stand_in)[benchmark.name] = test
        for class_name, members in members_by_class.items():
            vars(stand_in)[class_name] = type(class_name, (), members)
        return stand_in


def _add_cache_fixture(benchmark: AsvBenchmark, stand_in: types.ModuleType) -> str:
    """Gives the stand-in a fixture for the benchmark's cache, unless it has that already, and returns its name.

    It is a fixture so that what `setup_cache` runs counts for every benchmark that shares it.
    """
    name = f"asv_cache_{benchmark.class_name}_{benchmark.cache_name}"
    fixture = pytest.fixture(scope="module", name=name)(cache_fixture(benchmark))
    vars(stand_in).setdefault(name, fixture)
    return name


def _as_test(benchmark: AsvBenchmark, cache_fixture_name: str) -> Callable[..., None]:
    """Returns a test function that runs the benchmark, with one item for each combination of its parameters."""
    combinations = benchmark.parameter_combinations
    names = _usable_names(benchmark.param_names)

    def test(*_: object, request: pytest.FixtureRequest, **arguments: Any) -> None:
        __tracebackhide__ = True
        parameters = tuple(arguments[name] for name in names)
        run_case(request.node, benchmark, parameters, arguments[cache_fixture_name])

    # pytest reads from the signature what to pass. `bench` is in it because that is what makes a test a benchmark.
    argument_names = ["bench", "request", cache_fixture_name, *names]
    if benchmark.class_name:
        argument_names.insert(0, "self")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(test).update(
        __signature__=inspect.Signature([inspect.Parameter(name, kind) for name in argument_names]),
        __test__=True,
        maremark_spec_names=[name for name in vars(benchmark.module) if name.lower() in _MODULE_LEVEL_SETTINGS],
        maremark_found_by_asv=benchmark,
    )
    test.__name__ = benchmark.name
    marked: Callable[..., None] = pytest.mark.maremark(memory=benchmark.kind == "peakmem")(test)
    return pytest.mark.parametrize(names, combinations)(marked) if names else marked


def _usable_names(param_names: Sequence[str]) -> list[str]:
    """Returns asv's names of the parameters, which may be any text, as names that a test function can take."""
    names: list[str] = []
    for number, param_name in enumerate(param_names, start=1):
        # An underscore replaces each character that no identifier may have, and goes before a leading digit.
        name = re.sub(r"\W|^(?=\d)", "_", param_name)
        is_taken = keyword.iskeyword(name) or name in names or name in _RESERVED_PARAMETERS
        if is_taken or not name.isidentifier():
            name = f"param{number}"
        names.append(name)
    return names
