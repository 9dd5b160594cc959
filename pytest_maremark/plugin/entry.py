"""Options and fixtures. Everything else is imported when a run needs it. PYTEST_DONT_REWRITE"""

import argparse
import contextlib
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.runner.items import hookspecs
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.settings import OPTIONS, flag_of, mode_of

if TYPE_CHECKING:
    from pytest_maremark.benchmarks.fixture.bench import Bench


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("maremark", "benchmarks, properties and the gate")
    group.addoption("--maremark", action="store_true", help="run and record benchmarks and properties")
    group.addoption(
        "--maremark-against", metavar="REF", help="judge the working tree against its merge base with REF, or auto"
    )
    group.addoption("--maremark-freeze", nargs=2, metavar=("PARENT", "PATCH"), help="score two records")
    group.addoption(
        "--maremark-history", metavar="OLD..NEW", help="find the commits that changed a time, or broke a check"
    )
    group.addoption("--maremark-session", help=argparse.SUPPRESS)
    for name, option in OPTIONS.items():
        form: dict[str, Any] = (
            {"metavar": option.metavar} if option.metavar else {"action": "store_const", "const": "true"}
        )
        form |= {"action": "append"} if name == "with_" else {}
        group.addoption(flag_of(name), dest=f"maremark_{name}", help=option.help, **form)
        if not option.for_one_run:
            parser.addini(f"maremark_{name}", option.help)


def _is_asked_for(options: Any) -> bool:
    """A session that the gate watches has its flags, but is otherwise plain pytest."""
    return mode_of(options) is not None and not options.maremark_session


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    __tracebackhide__ = True
    stand_ins.stand_in_for_modules(early_config)
    options, starting = early_config.known_args_namespace, contextlib.ExitStack()
    if _is_asked_for(options) and mode_of(options) != "maremark" and not early_config.pluginmanager.has_plugin(WORKER):
        from pytest_maremark.plugin.controller.controlling import take_control

        starting.enter_context(take_control(early_config, parser, args))  # in a fork, this makes it a session
    elif _is_asked_for(options):
        from . import startup

        startup.prepare(early_config)
    if options.maremark_session:
        from pytest_maremark.plugin.journaling.session import starting_session

        starting.enter_context(starting_session(early_config, options.maremark_session))
    with starting:
        yield
        stand_ins.declare_missing(early_config, parser)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if config.option.help or config.option.version or config.option.maremark_session:
        return None
    if _is_asked_for(config.option):
        from . import modes

        return modes.main(config)
    stand_ins.refuse_unhonoured(config, measures=False, ours=False)
    for argument in config.invocation_params.args:
        name = str(argument).partition("=")[0]
        if name.startswith("--maremark-") and name != "--maremark-seeds":
            raise pytest.UsageError(
                f"{name} needs --maremark, --maremark-against, --maremark-history or --maremark-freeze"
            )
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "maremark(margin, protocol, scale, timer, memory): a benchmark's options; makes any other test a property",
    )
    config.addinivalue_line("markers", "maremark_once: the gate never runs this test again, as to weigh its costs")
    stand_ins.configure(config, ours=bool(mode_of(config.option) or config.option.maremark_session))
    if _is_asked_for(config.option) or any("seed=" in argument for argument in config.args):
        from . import startup

        startup.configure(config, recording=_is_asked_for(config.option))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Also under plain pytest, a test that asks for a seed or a `Workload` gets them."""
    __tracebackhide__ = True
    if item.config.pluginmanager.has_plugin("maremark-items") or _opts_in(item):
        from pytest_maremark.benchmarks.compat.fixture import timing_whole_test
        from pytest_maremark.properties.inside.seeding import seeding

        with timing_whole_test(item), seeding(item):
            return (yield)
    return (yield)


def _opts_in(item: pytest.Item) -> bool:
    values = getattr(item, "funcargs", None) or {}
    workload = sys.modules.get("pytest_maremark.measuring.values.workload")
    return (
        "maremark_seed" in values
        or item.get_closest_marker("maremark") is not None
        or (workload is not None and any(type(value) is workload.Workload for value in values.values()))
    )


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> "Bench":
    """`bench(fn, *args)` and `bench.compare(...)`: validated always, and timed under --maremark."""
    from pytest_maremark.benchmarks.fixture.bench import Bench

    return Bench(request.node)


@pytest.fixture
def maremark_seed(request: pytest.FixtureRequest) -> int:
    """This item's seed. Under --maremark, a test that takes it runs once for each seed."""
    from pytest_maremark.runner.items.kinds import seed_of

    return seed_of(request.node)
