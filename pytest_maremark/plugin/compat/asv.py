"""An asv suite, unchanged. Each module is collected through a stand-in whose tests run its benchmarks."""

import contextlib
import inspect
import itertools
import keyword
import os
import pickle
import re
import subprocess
import sys
import textwrap
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ..uncollected import TALLY
from .fixture import BenchmarkFixture
from .reruns import Rounds

_KIND = re.compile(r"(time|timeraw|peakmem|mem|track)_.+|(Time|Timeraw|PeakMem|Mem|Track)[A-Z_].+")
_OF_THE_MODULE = ("setup", "teardown", "setup_cache", "params", "param_names", "number", "timer")
_RAW_PROGRAM = """
import sys, timeit
statement, setup, number = eval(sys.stdin.read())
print("\\n", timeit.timeit(statement, setup, number=number) / number)
"""


class AsvSuite:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.folder = folder
        if config.args_source == pytest.Config.ArgsSource.TESTPATHS and folder.is_dir():
            config.args.append(str(folder))

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        is_module = file_path.suffix == ".py" and file_path.name != "conftest.py"
        if is_module and file_path.resolve().is_relative_to(self.folder):
            return AsvModule.from_parent(parent, path=file_path)
        return None


class AsvModule(pytest.Module):
    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        if not hasattr(self, "_stand_in"):
            self._stand_in = self.obj = self._translated(self.obj)
        return super().collect()

    def _translated(self, module: types.ModuleType) -> types.ModuleType:
        stand_in = types.ModuleType(module.__name__)
        stand_in.__file__ = module.__file__
        for name, value in list(vars(module).items()):
            if name.startswith("_"):
                continue
            if inspect.isclass(value) and not inspect.isabstract(value):
                members = inspect.getmembers(value, lambda one: inspect.isfunction(one) or inspect.ismethod(one))
                tests = {
                    key: test for key, _ in members if (test := self._test(_Benchmark(module, value, key), stand_in))
                }
                if tests:
                    setattr(stand_in, name, type(name, (), {"__test__": True, **tests}))
            elif inspect.isfunction(value) and (test := self._test(_Benchmark(module, None, name), stand_in)):
                setattr(stand_in, name, test)
        return stand_in

    def _test(self, benchmark: "_Benchmark", stand_in: types.ModuleType) -> Callable[..., None] | None:
        if benchmark.kind in ("mem", "track"):
            name = "::".join(filter(None, (self.nodeid, getattr(benchmark.owner, "__name__", ""), benchmark.name)))
            self.config.stash[TALLY].not_run.append(name)
        return benchmark.as_test(stand_in) if benchmark.kind in ("time", "timeraw", "peakmem") else None


@dataclass
class _Benchmark:
    module: types.ModuleType
    owner: type | None
    name: str

    @property
    def kind(self) -> str | None:
        own_name = getattr(getattr(self.owner or self.module, self.name), "benchmark_name", self.name)
        found = _KIND.fullmatch(str(own_name).rpartition(".")[2])
        return (found[1] or found[2]).lower() if found else None

    def _sources(self) -> list[Any]:
        """Where its attributes are looked for: the function, a new instance, and the module."""
        holder = self.owner() if self.owner else self.module
        return [getattr(holder, self.name), *([holder] if self.owner else []), self.module]

    def as_test(self, stand_in: types.ModuleType) -> Callable[..., None]:
        sources = self._sources()
        cases, names = _parameters(sources)
        # A fixture, so that what `setup_cache` runs counts for every benchmark that shares it.
        cache = f"asv_cache_{getattr(self.owner, '__name__', '')}" + (
            self.name if hasattr(sources[0], "setup_cache") else ""
        )
        vars(stand_in).setdefault(cache, pytest.fixture(scope="module", name=cache)(_cache_fixture(sources)))
        clock = _RawClock()

        def test(*_: object, benchmark: BenchmarkFixture, **given: Any) -> None:
            __tracebackhide__ = True
            folder, cached = given[cache]
            values = tuple(given[name] for name in names)
            own = self._sources()
            if getattr(own[0], "skip_benchmark", False) or values in _first(own, "skip_params", []):
                pytest.skip("asv skips it")
            with contextlib.chdir(folder):
                self._run(own, benchmark, values if cached is None else (pickle.loads(cached), *values), clock)

        parameters = [*(["self"] if self.owner else []), "benchmark", cache, *names]
        signature = inspect.Signature(
            [inspect.Parameter(one, inspect.Parameter.POSITIONAL_OR_KEYWORD) for one in parameters]
        )
        shared = [name for name in vars(self.module) if name.lower() in _OF_THE_MODULE]
        vars(test).update(__signature__=signature, __test__=True, maremark_spec_names=shared)
        test.__name__ = self.name
        timer = clock.read if self.kind == "timeraw" else _first(sources, "timer", None)
        marked: Callable[..., None] = pytest.mark.maremark(timer=timer, memory=self.kind == "peakmem")(test)
        return pytest.mark.parametrize(names, cases)(marked) if names else marked

    def _run(
        self, sources: list[Any], benchmark: BenchmarkFixture, values: tuple[Any, ...], clock: "_RawClock"
    ) -> None:
        __tracebackhide__ = True
        function, setups = sources[0], _every(sources, "setup")[::-1]
        try:
            for setup in setups:
                setup(*values)
        except NotImplementedError as error:
            pytest.skip(f"its setup is not implemented: {error}".removesuffix(": "))
        try:
            number = int(_first(sources, "number", 0))
            if self.kind == "timeraw":
                benchmark(clock.runner(self.name, function(*values), number or 1, _first(sources, "env", {})))
            elif setups or number == 1 or self.kind == "peakmem":  # as in asv, each call then follows its own setup
                benchmark.measure(sys._getframe(), Rounds(function, values, {}, is_whole_test=True), repeatable=False)
            else:
                benchmark(function, *values)
        except NotImplementedError as error:
            if type(error).__name__ != "SkipNotImplemented":
                raise
            pytest.skip(str(error))
        finally:
            for teardown in _every(sources, "teardown"):
                teardown(*values)


def _first(sources: Sequence[Any], name: str, default: Any) -> Any:
    return next((value for source in sources if (value := getattr(source, name, None)) is not None), default)


def _every(sources: Sequence[Any], name: str) -> list[Callable[..., Any]]:
    """`setUp` counts too."""
    found = (getattr(source, key) for source in sources for key in dir(source) if key.lower() == name)
    return list(filter(callable, found))


def _parameters(sources: Sequence[Any]) -> tuple[list[tuple[Any, ...]], list[str]]:
    lists = list(_first(sources, "params", []))
    if lists and not isinstance(lists[0], tuple | list):
        lists = [lists]
    given = [re.sub(r"\W|^(?=\d)", "_", str(name)) for name in _first(sources, "param_names", [])]
    names: list[str] = []
    for index in range(len(lists)):
        name = given[index] if index < len(given) else ""
        is_usable = (
            name.isidentifier()
            and not keyword.iskeyword(name)
            and name not in (*names, "self", "request", "benchmark", "bench")
        )
        names.append(name if is_usable else f"param{index + 1}")
    return list(itertools.product(*lists)), names


def _cache_fixture(sources: Sequence[Any]) -> Callable[..., Iterator[tuple[Path, bytes | None]]]:
    def cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Path, bytes | None]]:
        folder, made = tmp_path_factory.mktemp("asv"), None
        if make := _first(sources, "setup_cache", None):
            with contextlib.chdir(folder):
                made = make()
        yield folder, None if made is None else pickle.dumps(made)

    return cache


class _RawClock:
    """Advances by what a fresh interpreter measures for the code, without its own start."""

    def __init__(self) -> None:
        self._seconds = 0.0

    def read(self) -> float:
        return self._seconds

    def runner(
        self, name: str, code: str | tuple[str, str], number: int, variables: dict[str, str]
    ) -> Callable[[], None]:
        statement, setup = map(textwrap.dedent, code if isinstance(code, tuple) else (code, ""))

        def run() -> None:
            job, environment = ascii((statement, setup, number)).encode(), os.environ | variables
            finished = subprocess.run(
                [sys.executable, "-c", _RAW_PROGRAM], input=job, env=environment, capture_output=True
            )
            if finished.returncode:
                raise RuntimeError(os.fsdecode(finished.stderr).strip().rpartition("\n")[2])
            self._seconds += float(finished.stdout.split()[-1])

        run.__name__ = name
        return run
