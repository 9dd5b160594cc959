"""Stand-ins for pytest-benchmark and pytest-codspeed, where a suite names them and they are absent.

This is loaded on every start of pytest, so it stays small. PYTEST_DONT_REWRITE
"""

import argparse
import re
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_maremark.runner.items.hookspecs import REPLACED
from pytest_maremark.runner.items.pytest_private import declared_flags

PLUGINS = {"benchmark": "pytest_benchmark.plugin", "codspeed": "pytest_codspeed.plugin"}
_SWITCHES = "autosave disable disable-gc enable only quiet save-data skip verbose"
_VALUES = (
    "calibration-precision columns compare-fail confidence cprofile cprofile-dump cprofile-loops cprofile-top "
    "group-by json max-time min-rounds min-time name precision save sort storage time-unit timer warmup-iterations"
)
_OPTIONAL_VALUES = "compare histogram netrc warmup"
_MODULES = ("pytest_benchmark", "pytest_benchmark.fixture", "pytest_codspeed", "pytest_codspeed.plugin")
_NEVER_HONOURED = (
    *(f"--benchmark-{name}" for name in ("compare-fail", "compare", "histogram", "cprofile", "cprofile-dump")),
    "--codspeed",
)
_HONOURED_IF_MEASURING = tuple(f"--benchmark-{name}" for name in ("json", "save", "autosave", "enable"))
_STOOD_IN = pytest.StashKey[set[str]]()


def loaded(config: pytest.Config, tool: str) -> object | None:
    module = sys.modules.get(PLUGINS[tool])
    return module if config.pluginmanager.is_registered(module) and module else None


def replace_plugins(config: pytest.Config) -> None:
    """Under our flags, timing is ours."""
    for tool in PLUGINS:
        if plugin := loaded(config, tool):
            config.pluginmanager.unregister(plugin)
            config.stash[REPLACED] = True


def reads_their_flags(plugin: object) -> bool:
    """Whether it is a file of the project that may choose tests by `--benchmark-only` or `--codspeed`."""
    file = getattr(plugin, "__file__", None) if isinstance(plugin, ModuleType) else None
    return bool(file and "-packages" not in file and re.search(rb"benchmark.only|codspeed", Path(file).read_bytes()))


def declare_missing(config: pytest.Config, parser: pytest.Parser) -> None:
    """Declaring a flag twice breaks start-up, so this comes after plugins and conftest.py have had their say."""
    flags: dict[str, dict[str, Any]] = {"--codspeed": {"action": "store_true"}}
    flags |= {f"--codspeed-{name}": {} for name in ("mode", "warmup-time", "max-time", "max-rounds")}
    flags |= {f"--benchmark-{name}": {"action": "store_true"} for name in _SWITCHES.split()}
    flags |= {f"--benchmark-{name}": {} for name in _VALUES.split()}
    flags |= {f"--benchmark-{name}": {"nargs": "?", "const": True} for name in _OPTIONAL_VALUES.split()}
    group, declared = parser.getgroup("maremark"), declared_flags(parser)
    for flag, form in flags.items():
        if flag not in declared:
            group.addoption(flag, help=argparse.SUPPRESS, **form)
    config.stash[_STOOD_IN] = flags.keys() - declared
    config.pluginmanager.register(_OptionalHooks())


def refuse_unhonoured(config: pytest.Config, *, measures: bool, ours: bool) -> None:
    """These flags promise a file or a check, so that silence would be taken for success."""
    refused = [*_NEVER_HONOURED, *(() if measures else _HONOURED_IF_MEASURING)]
    if "://" in str(config.getoption("benchmark_storage", "")).removeprefix("file://"):
        refused.append("--benchmark-storage")
    for flag in refused:
        if (ours or flag in config.stash.get(_STOOD_IN, ())) and config.getoption(flag[2:].replace("-", "_"), None):
            state = "cannot be used with maremark's flags" if ours else "needs a plugin that is not loaded"
            raise pytest.UsageError(
                f"{flag} {state}, and would do nothing. --maremark-against=REF compares, and --maremark times and "
                "saves. Leave it out, of addopts too"
            )


class _OnlyBenchmarks:
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        from pytest_maremark.runner.items.kinds import is_benchmark

        for item in items:
            if not is_benchmark(item):
                item.add_marker(pytest.mark.skip(reason="--benchmark-only"))


class _OptionalHooks:
    @pytest.hookimpl(tryfirst=True)
    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        for hook in manager.get_hookcallers(plugin) or ():
            if hook.name.startswith("pytest_benchmark_") and not hook.has_spec():
                for implementation in hook.get_hookimpls():
                    implementation.optionalhook = True  # type: ignore[misc]


def configure(config: pytest.Config, *, ours: bool) -> None:
    if not ours and "--benchmark-only" in config.stash.get(_STOOD_IN, ()) and config.option.benchmark_only:
        config.pluginmanager.register(_OnlyBenchmarks())
    present = {tool for tool in PLUGINS if loaded(config, tool)}
    if not present:
        config.addinivalue_line("markers", "benchmark: a benchmark written for pytest-benchmark or CodSpeed")
    if not any(hasattr(loaded(config, tool), "benchmark") for tool in present):
        config.pluginmanager.register(_Benchmark())
    if "codspeed" not in present:
        config.addinivalue_line("markers", "codspeed_benchmark: a benchmark written for CodSpeed")
        config.pluginmanager.register(_Codspeed())


def _fixture(request: pytest.FixtureRequest) -> Any:
    from .fixture import BenchmarkFixture

    return BenchmarkFixture(request.node)


class _Benchmark:
    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Any:
        """pytest-benchmark's fixture: called once under plain pytest, and timed under --maremark."""
        return _fixture(request)


class _Codspeed:
    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> Any:
        """CodSpeed's fixture: called once under plain pytest, and timed under --maremark."""
        return _fixture(request)


class _LastResort:
    """Suites import `BenchmarkFixture` for their annotations. This finder comes after all others."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from .fixture import BenchmarkFixture

        vars(module)["BenchmarkFixture"] = BenchmarkFixture


def stand_in_for_modules(config: pytest.Config) -> None:
    finder: Any = _LastResort()
    sys.meta_path.append(finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)
