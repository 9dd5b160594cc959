"""Collecting an asv suite, unchanged. Each module is collected through a stand-in whose tests run its benchmarks."""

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
from .asv_alone import UNTOUCHED, Measuring, Untouched
from .asv_caches import cache_fixture
from .asv_private import Found
from .asv_running import has_a_value, run, value_of

_OF_THE_MODULE = ("setup", "teardown", "setup_cache", "params", "param_names", "number", "timer")
_FIXTURES = ("self", "request", "benchmark", "bench", "pytestconfig", "tmp_path_factory")


class AsvSuite:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.folder = folder
        self._is_ours_alone = config.args_source == pytest.Config.ArgsSource.TESTPATHS and folder.is_dir()
        if self._is_ours_alone:
            self._is_ours_alone = not any(folder.is_relative_to(Path(one).resolve()) for one in config.args)
            config.args.append(str(folder))

    def _module_at(self, path: Path) -> str:
        """Returns its name, or nothing if asv would not import it. asv looks only into packages."""
        if (
            path.suffix != ".py"
            or path.name == "conftest.py"
            or not (path := path.resolve()).is_relative_to(self.folder)
        ):
            return ""
        parts = path.relative_to(self.folder).with_suffix("").parts
        packages = (self.folder.joinpath(*parts[:depth], "__init__.py") for depth in range(1, len(parts)))
        if any("." in part for part in parts) or not all(map(Path.is_file, packages)):
            return ""
        return ".".join((self.folder.name, *parts)).removesuffix(".__init__")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """pytest would take a script there for a test module, although plain pytest never looks into this folder."""
        if self._is_ours_alone and collection_path.resolve().is_relative_to(self.folder):
            module = collection_path / "__init__.py" if collection_path.is_dir() else collection_path
            return None if collection_path.resolve() == self.folder or self._module_at(module) else True
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        if not (name := self._module_at(file_path)):
            return None
        asv_private.make_importable(self.folder)
        module = AsvModule.from_parent(parent, path=file_path)
        module.module_name = name
        # asv knows nothing of pytest's filters.
        module.add_marker(pytest.mark.filterwarnings("ignore"))
        return module

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        attempt, stash = attempt_of(item), item.config.stash
        if UNTOUCHED in stash or not (attempt.task.timing and system.CAN_FORK):
            return
        jobs = {one.nodeid: job for one in item.session.items if (job := _measuring_of(one))}
        stash[UNTOUCHED] = untouched = (
            Untouched(jobs, seed_of(item), attempt.context.settings.timeout) if jobs else None
        )
        if untouched:
            item.config.add_cleanup(untouched.close)


def _measuring_of(item: pytest.Item) -> Measuring | None:
    found = getattr(getattr(item, "function", None), "maremark_found_by_asv", None)
    if not (found and has_a_value(found)):
        return None
    given = getattr(getattr(item, "callspec", None), "params", {})
    return functools.partial(value_of, found, tuple(given[name] for name in _usable(found.param_names)))


class AsvModule(pytest.Module):
    module_name: str

    def _getobj(self) -> types.ModuleType:
        with warnings.catch_warnings(action="ignore"):
            module = importlib.import_module(self.module_name)
            stand_in = types.ModuleType(module.__name__)
            stand_in.__file__ = module.__file__
            classes: dict[str, dict[str, Any]] = {}
            for found in asv_private.benchmarks_in(module):
                holder = (
                    classes.setdefault(found.class_name, {"__test__": True}) if found.class_name else vars(stand_in)
                )
                holder[found.name] = _as_test(found, stand_in)
        vars(stand_in).update((name, type(name, (), members)) for name, members in classes.items())
        return stand_in


def _as_test(found: Found, stand_in: types.ModuleType) -> Callable[..., None]:
    cases, names = found.cases, _usable(found.param_names)
    # A fixture, so that what `setup_cache` runs counts for every benchmark that shares it.
    cache = f"asv_cache_{found.class_name}_{found.cache_name}"
    vars(stand_in).setdefault(cache, pytest.fixture(scope="module", name=cache)(cache_fixture(found)))

    def test(*_: object, request: pytest.FixtureRequest, **given: Any) -> None:
        __tracebackhide__ = True
        run(request.node, found, tuple(given[name] for name in names), given[cache])

    parameters = [*["self"] * bool(found.class_name), "bench", "request", cache, *names]
    signature = inspect.Signature(
        [inspect.Parameter(one, inspect.Parameter.POSITIONAL_OR_KEYWORD) for one in parameters]
    )
    shared = [name for name in vars(found.module) if name.lower() in _OF_THE_MODULE]
    vars(test).update(__signature__=signature, __test__=True, maremark_spec_names=shared, maremark_found_by_asv=found)
    test.__name__ = found.name
    marked: Callable[..., None] = pytest.mark.maremark(memory=found.kind == "peakmem")(test)
    return pytest.mark.parametrize(names, cases)(marked) if names else marked


def _usable(given: Sequence[str]) -> list[str]:
    """Returns the names of the parameters as a test can take them."""
    names: list[str] = []
    for number, name in enumerate((re.sub(r"\W|^(?=\d)", "_", name) for name in given), start=1):
        is_taken = keyword.iskeyword(name) or name in (*names, *_FIXTURES)
        names.append(name if name.isidentifier() and not is_taken else f"param{number}")
    return names
