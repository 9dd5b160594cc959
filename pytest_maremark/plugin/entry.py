"""Options and fixtures. Everything else is imported when a run needs it. PYTEST_DONT_REWRITE"""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from . import guests, hookspecs

if TYPE_CHECKING:
    from .bench import Bench

# Each is both `--maremark-<name>` and the configuration key `maremark_<name>`.
SETTINGS = {
    "seeds": ("SEEDS", "the seeds of every property, as 11,29 or 1-8 (the default)"),
    "protocol": ("NAME", "how long to measure: quick, default or thorough"),
    "margin": ("PERCENT", "the smallest change that matters (2 percent)"),
    "memory": (None, "also record each call's peak allocation"),
    "memory_margin": ("PERCENT", "how far the peak may grow in a patch (10 percent)"),
    "outliers": ("POLICY", "report (the default), tukey or mad"),
    "processes": (None, "time each benchmark in many fresh processes"),
    "strict": (None, "a benchmark whose speed was not judged makes the decision incomplete"),
    "timeout": ("SECONDS", "when a seed or a call in a worker process counts as hung (300)"),
    "budget": ("SECONDS", "of timed calls for each implementation, in fresh processes (30)"),
    "hash_seed": ("N", "the PYTHONHASHSEED of properties (0)"),
    "build": ("COMMAND", "a command to run in each of the gate's trees"),
    "spec_paths": ("PATHS", "the folders and files of the spec, beside test modules and conftest.py"),
}
_PER_RUN = {
    "out": ("PATH", "the new record; with --maremark-against, a folder for both"),
    "report": ("FILE", "also write a report: .html, .md, .json or .svg"),
    "decision": ("FILE", "write the decision as JSON"),
    "contract": ("FILE", "take the seeds and inputs from a contract"),
    "ticket": ("PATH", "a signed ticket, or a folder of them"),
    "shard": ("I/N", "run one part of the suite"),
    "constants": ("REVISIONS", "draw Hypothesis's literals from these commits or this file, as a gate run did"),
}


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("maremark", "benchmarks, properties and the gate")
    group.addoption("--maremark", action="store_true", help="run and record benchmarks and properties")
    group.addoption("--maremark-against", metavar="REF", help="judge the working tree against its merge base with REF")
    group.addoption("--maremark-freeze", nargs=2, metavar=("PARENT", "PATCH"), help="score two records")
    for name, (metavar, text) in (SETTINGS | _PER_RUN).items():
        form: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_const", "const": "true"}
        group.addoption(f"--maremark-{name.replace('_', '-')}", help=text, **form)
        if name in SETTINGS:
            parser.addini(f"maremark_{name}", text)


def _is_asked_for(options: Any) -> bool:
    return bool(options.maremark or options.maremark_against is not None or options.maremark_freeze)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    guests.stand_in_for_modules(early_config)
    if _is_asked_for(early_config.known_args_namespace):
        from . import startup

        with startup.loading_conftests(early_config, parser, args):
            yield
    else:
        yield
        guests.declare_missing(early_config, parser)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if config.option.help or config.option.version:
        return None
    if _is_asked_for(config.option):
        from . import startup

        return startup.main(config)
    guests.refuse_unhonoured(config, measures=False, ours=False)
    for argument in config.invocation_params.args:
        name = str(argument).partition("=")[0]
        if name.startswith("--maremark-") and name != "--maremark-seeds":
            raise pytest.UsageError(f"{name} needs --maremark, --maremark-against or --maremark-freeze")
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "maremark(margin, protocol, scale): a benchmark's options; on any other test, makes it a property",
    )
    guests.configure(config, ours=_is_asked_for(config.option))
    if _is_asked_for(config.option) or any("seed=" in argument for argument in config.args):
        from . import startup

        startup.configure(config, recording=_is_asked_for(config.option))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Also under plain pytest, a test that asks for a seed or a `Workload` gets them."""
    __tracebackhide__ = True
    if item.config.pluginmanager.has_plugin("maremark-items") or _opts_in(item):
        from .properties import around_call

        with around_call(item):
            return (yield)
    return (yield)


def _opts_in(item: pytest.Item) -> bool:
    values = getattr(item, "funcargs", None) or {}
    workload = sys.modules.get("pytest_maremark.experiment.workload")
    return (
        "maremark_seed" in values
        or item.get_closest_marker("maremark") is not None
        or (workload is not None and any(type(value) is workload.Workload for value in values.values()))
    )


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> "Bench":
    """`bench(fn, *args)` and `bench.compare(...)`: validated always, and timed under --maremark."""
    from .bench import Bench

    return Bench(request.node)


@pytest.fixture
def maremark_seed(request: pytest.FixtureRequest) -> int:
    """This item's seed. Under --maremark, a test that takes it runs once for each seed."""
    from .kinds import seed_of

    return seed_of(request.node)
