"""The module that pytest loads on every start. It declares our options, markers and fixtures.

It must stay light, so each hook imports the rest of the plugin only once a run needs it. PYTEST_DONT_REWRITE

Our flags give a process one of three roles. It *records* benchmarks and properties, under `--maremark` or as a worker.
It *controls* the gate, which judges a patch against its parent commit. Or it is a *session*: plain pytest, which the
gate starts with `--maremark-session` so that it writes a journal of its tests.
"""

import argparse
import contextlib
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.runner.items import hookspecs
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.settings import OPTIONS, Option, flag_of, mode_of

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
        group.addoption(flag_of(name), dest=f"maremark_{name}", help=option.help, **_argparse_keywords(name, option))
        if not option.for_one_run:
            parser.addini(f"maremark_{name}", option.help)


def _argparse_keywords(name: str, option: Option) -> dict[str, Any]:
    """Returns the keywords that tell argparse how to read the flag of one setting."""
    keywords: dict[str, Any] = {}
    if option.metavar:
        keywords["metavar"] = option.metavar
    else:  # A switch is stored as text, like a setting from the configuration file.
        keywords["action"] = "store_const"
        keywords["const"] = "true"
    if name == "with_":
        keywords["action"] = "append"
    return keywords


def _asks_for_a_mode(options: Any) -> bool:
    """Returns whether this process is to record, or to run the gate.

    A session has the gate's flags too, since it runs the user's command, but it behaves as plain pytest.
    """
    return mode_of(options) is not None and not options.maremark_session


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Gives the process its role, before pytest imports any conftest.py."""
    __tracebackhide__ = True
    stand_ins.stand_in_for_modules(early_config)
    options = early_config.known_args_namespace
    around_conftests = contextlib.ExitStack()

    if _asks_for_a_mode(options):
        records_here = mode_of(options) == "maremark" or early_config.pluginmanager.has_plugin(WORKER)
        if records_here:
            from . import startup

            startup.prepare(early_config)
        else:
            from pytest_maremark.plugin.controller.controlling import take_control

            around_conftests.enter_context(take_control(early_config, parser, args))

    # This is no `elif`: `take_control` may fork, and it sets this option in the fork.
    if options.maremark_session:
        from pytest_maremark.plugin.journaling.session import starting_session

        around_conftests.enter_context(starting_session(early_config, options.maremark_session))

    with around_conftests:
        yield
        stand_ins.declare_missing(early_config, parser)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """Returns the gate's exit code, or None where pytest is to go on and run tests."""
    if config.option.help or config.option.version or config.option.maremark_session:
        return None
    if _asks_for_a_mode(config.option):
        from . import modes

        return modes.main(config)
    # This is plain pytest, which times nothing. Other benchmark plugins' flags are refused if nobody would act on them.
    stand_ins.refuse_unhonoured(config, measures=False, ours=False)
    _refuse_flags_that_need_a_mode(config)
    return None


def _refuse_flags_that_need_a_mode(config: pytest.Config) -> None:
    """Raises a usage error for a flag of ours that plain pytest would ignore. Only the seeds have a use there."""
    for argument in config.invocation_params.args:
        flag = str(argument).partition("=")[0]
        if flag.startswith("--maremark-") and flag != "--maremark-seeds":
            raise pytest.UsageError(
                f"{flag} needs --maremark, --maremark-against, --maremark-history or --maremark-freeze"
            )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "maremark(margin, protocol, scale, timer, memory): a benchmark's options; makes any other test a property",
    )
    config.addinivalue_line("markers", "maremark_once: the gate never runs this test again, as to weigh its costs")
    has_our_flags = bool(mode_of(config.option) or config.option.maremark_session)
    stand_ins.configure(config, ours=has_our_flags)

    is_recording = _asks_for_a_mode(config.option)
    # Plain pytest may be given the id of one seed, as IDEs do, and must then be able to collect it.
    if is_recording or any("seed=" in argument for argument in config.args):
        from . import startup

        startup.configure(config, recording=is_recording)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Seeds the test. Under plain pytest, only a test that asks for a seed or a `Workload` is touched."""
    __tracebackhide__ = True
    is_recording = item.config.pluginmanager.has_plugin("maremark-items")  # `startup.configure` registers it.
    if is_recording or _asks_for_seeding(item):
        from pytest_maremark.benchmarks.compat.fixture import timing_whole_test
        from pytest_maremark.properties.inside.seeding import seeding

        with timing_whole_test(item), seeding(item):
            return (yield)
    return (yield)


def _asks_for_seeding(item: pytest.Item) -> bool:
    """Returns whether the test takes our seed or a `Workload`, or has our marker."""
    arguments = getattr(item, "funcargs", None) or {}
    if "maremark_seed" in arguments or item.get_closest_marker("maremark") is not None:
        return True
    # No `Workload` can exist before its module is loaded, so there is no need to import it.
    workload_module = sys.modules.get("pytest_maremark.measuring.values.workload")
    if workload_module is None:
        return False
    return any(type(value) is workload_module.Workload for value in arguments.values())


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
