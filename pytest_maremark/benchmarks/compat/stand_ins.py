"""Stand-ins for pytest-benchmark and pytest-codspeed, where a suite names them and they are absent.

A suite may use their flags, hooks, markers and fixtures, and import their modules. Each of these gets a stand-in
here, unless the real plugin supplies it. Under our own flags the real plugins are unregistered, so all of them do.

This is loaded on every start of pytest, so it stays small and imports little. PYTEST_DONT_REWRITE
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

_PLUGIN_MODULES = {"benchmark": "pytest_benchmark.plugin", "codspeed": "pytest_codspeed.plugin"}
_IMPORTED_BY_SUITES = ("pytest_benchmark", "pytest_benchmark.fixture", "pytest_codspeed", "pytest_codspeed.plugin")

# These are the words that follow `--codspeed-` or `--benchmark-` in their flags.
_CODSPEED_WITH_A_VALUE = "mode warmup-time max-time max-rounds"
_BENCHMARK_SWITCHES = "autosave disable disable-gc enable only quiet save-data skip verbose"
_BENCHMARK_WITH_A_VALUE = (
    "calibration-precision columns compare-fail confidence cprofile cprofile-dump cprofile-loops cprofile-top "
    "group-by json max-time min-rounds min-time name precision save sort storage time-unit timer warmup-iterations"
)
_BENCHMARK_WITH_AN_OPTIONAL_VALUE = "compare histogram netrc warmup"

_NEVER_HONOURED = (
    "--benchmark-compare-fail",
    "--benchmark-compare",
    "--benchmark-histogram",
    "--benchmark-cprofile",
    "--benchmark-cprofile-dump",
    "--codspeed",
)
_HONOURED_IF_MEASURING = ("--benchmark-json", "--benchmark-save", "--benchmark-autosave", "--benchmark-enable")

_FLAGS_DECLARED_BY_US = pytest.StashKey[set[str]]()


def _registered_plugin(config: pytest.Config, tool: str) -> ModuleType | None:
    """Returns the real plugin of "benchmark" or "codspeed", if this run of pytest has it."""
    module = sys.modules.get(_PLUGIN_MODULES[tool])
    if module is not None and config.pluginmanager.is_registered(module):
        return module
    return None


def replace_plugins(config: pytest.Config) -> None:
    """Unregisters the real plugins, since under our flags the timing is ours."""
    for tool in _PLUGIN_MODULES:
        plugin = _registered_plugin(config, tool)
        if plugin:
            config.pluginmanager.unregister(plugin)
            config.stash[REPLACED] = True


def reads_their_flags(plugin: object) -> bool:
    """Returns whether a plugin is a file of the project that may choose tests by `--benchmark-only` or `--codspeed`."""
    if not isinstance(plugin, ModuleType):
        return False
    file = getattr(plugin, "__file__", None)
    if not file or "-packages" in file:
        return False
    return re.search(rb"benchmark.only|codspeed", Path(file).read_bytes()) is not None


def declare_missing(config: pytest.Config, parser: pytest.Parser) -> None:
    """Declares each of their flags that nobody else has, and lets a `conftest.py` implement their hooks.

    Declaring a flag twice breaks start-up, so this must come after the plugins and `conftest.py` have had their say.
    """
    flags = _their_flags()
    group = parser.getgroup("maremark")
    declared = declared_flags(parser)
    for flag, argparse_options in flags.items():
        if flag not in declared:
            group.addoption(flag, help=argparse.SUPPRESS, **argparse_options)
    config.stash[_FLAGS_DECLARED_BY_US] = flags.keys() - declared
    config.pluginmanager.register(_OptionalHooks())


def _their_flags() -> dict[str, dict[str, Any]]:
    """Returns each flag of the two plugins, with what argparse needs to parse it."""
    flags: dict[str, dict[str, Any]] = {"--codspeed": {"action": "store_true"}}
    for name in _CODSPEED_WITH_A_VALUE.split():
        flags[f"--codspeed-{name}"] = {}
    for name in _BENCHMARK_SWITCHES.split():
        flags[f"--benchmark-{name}"] = {"action": "store_true"}
    for name in _BENCHMARK_WITH_A_VALUE.split():
        flags[f"--benchmark-{name}"] = {}
    for name in _BENCHMARK_WITH_AN_OPTIONAL_VALUE.split():
        flags[f"--benchmark-{name}"] = {"nargs": "?", "const": True}
    return flags


def _is_declared_by_us(config: pytest.Config, flag: str) -> bool:
    return flag in config.stash.get(_FLAGS_DECLARED_BY_US, ())


def refuse_unhonoured(config: pytest.Config, *, measures: bool, ours: bool) -> None:
    """Raises a usage error for a flag that promises a file or a check which nobody will make.

    Silence would be taken for success. `ours` says that one of maremark's flags was given, so that no real plugin
    acts on theirs. `measures` says that this run of ours times the benchmarks.
    """
    unhonoured = list(_NEVER_HONOURED)
    if not measures:
        unhonoured += _HONOURED_IF_MEASURING
    storage = str(config.getoption("benchmark_storage", "")).removeprefix("file://")
    is_remote = "://" in storage
    if is_remote:
        unhonoured.append("--benchmark-storage")

    for flag in unhonoured:
        is_left_to_us = ours or _is_declared_by_us(config, flag)
        option_name = flag.removeprefix("--").replace("-", "_")
        if is_left_to_us and config.getoption(option_name, None):
            problem = "cannot be used with maremark's flags" if ours else "needs a plugin that is not loaded"
            raise pytest.UsageError(
                f"{flag} {problem}, and would do nothing. --maremark-against=REF compares, and --maremark times and "
                "saves. Leave it out, of addopts too"
            )


def configure(config: pytest.Config, *, ours: bool) -> None:
    """Registers the markers and fixtures that no real plugin supplies. `ours` says that one of our flags was given."""
    if not ours and _is_declared_by_us(config, "--benchmark-only") and config.option.benchmark_only:
        config.pluginmanager.register(_OnlyBenchmarks())
    benchmark_plugin = _registered_plugin(config, "benchmark")
    codspeed_plugin = _registered_plugin(config, "codspeed")
    # Either plugin registers the `benchmark` marker, and either may supply the `benchmark` fixture.
    if not benchmark_plugin and not codspeed_plugin:
        config.addinivalue_line("markers", "benchmark: a benchmark written for pytest-benchmark or CodSpeed")
    if not hasattr(benchmark_plugin, "benchmark") and not hasattr(codspeed_plugin, "benchmark"):
        config.pluginmanager.register(_BenchmarkFixturePlugin())
    if not codspeed_plugin:
        config.addinivalue_line("markers", "codspeed_benchmark: a benchmark written for CodSpeed")
        config.pluginmanager.register(_CodspeedFixturePlugin())


def stand_in_for_modules(config: pytest.Config) -> None:
    """Makes their modules importable for the length of this run, where they are not installed."""
    finder: Any = _StandInFinder()
    sys.meta_path.append(finder)

    def remove_finder() -> None:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

    config.add_cleanup(remove_finder)


class _OnlyBenchmarks:
    """A plugin that does what `--benchmark-only` asks, in a plain run without pytest-benchmark."""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        from pytest_maremark.runner.items.kinds import is_benchmark

        for item in items:
            if not is_benchmark(item):
                item.add_marker(pytest.mark.skip(reason="--benchmark-only"))


class _OptionalHooks:
    """A plugin that marks pytest-benchmark's hooks as optional where they have no spec, which pytest would refuse."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        for hook in manager.get_hookcallers(plugin) or ():
            if hook.name.startswith("pytest_benchmark_") and not hook.has_spec():
                for implementation in hook.get_hookimpls():
                    implementation.optionalhook = True  # type: ignore[misc]


class _BenchmarkFixturePlugin:
    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Any:
        """pytest-benchmark's fixture: called once under plain pytest, and timed under --maremark."""
        return _make_fixture(request)


class _CodspeedFixturePlugin:
    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> Any:
        """CodSpeed's fixture: called once under plain pytest, and timed under --maremark."""
        return _make_fixture(request)


def _make_fixture(request: pytest.FixtureRequest) -> Any:
    from .fixture import BenchmarkFixture

    return BenchmarkFixture(request.node)


class _StandInFinder:
    """Finds and loads their modules, from which suites import `BenchmarkFixture` for their annotations.

    It comes after all other finders, so an installed plugin is found first.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _IMPORTED_BY_SUITES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to the import system to make an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        from .fixture import BenchmarkFixture

        vars(module)["BenchmarkFixture"] = BenchmarkFixture
