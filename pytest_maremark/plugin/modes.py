"""Checking our flags against each other, and starting the mode that they ask for."""

import sys

import pytest

from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.errors import MaremarkError, own_faults_as_incomplete
from pytest_maremark.plugin.controller.controlling import CONTROL
from pytest_maremark.runner.items.context import command_line, settings_of
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.settings import OPTIONS, Mode, flag_of, mode_of


def main(config: pytest.Config) -> int | None:
    """The exit code of the gate; None where pytest is to run a session."""
    mode = mode_of(config.option)
    assert mode is not None
    if not (config.pluginmanager.has_plugin(WORKER) or hasattr(config, "workerinput")):
        _refuse_wrong_use(config, mode)
    if CONTROL not in config.stash:
        from .startup import FLAGS

        config.stash[FLAGS].give()
        return None
    try:
        with own_faults_as_incomplete(show_traceback=bool(config.option.debug)):
            from .controller import gate_options

            code = gate_options.RUNS[mode](config)
    except MaremarkError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        code = error.exit_code
    config.stash[CONTROL].exit_code = code
    return code


def _refuse_wrong_use(config: pytest.Config, mode: Mode) -> None:
    options, given = config.option, command_line(config)
    if options.maremark_history is not None and (options.maremark_freeze or options.maremark_against is not None):
        raise pytest.UsageError(
            "--maremark-history names its own commits; leave out --maremark-against and --maremark-freeze"
        )
    if options.maremark_freeze and options.maremark_against is not None:
        raise pytest.UsageError("--maremark-against scores its own records; leave out --maremark-freeze")
    stand_ins.refuse_unhonoured(config, measures=mode != "maremark_freeze", ours=True)
    for name, option in OPTIONS.items():
        if mode not in option.modes and getattr(given, f"maremark_{name}"):
            raise pytest.UsageError(f"{flag_of(name)} has no effect with --{mode}".replace("_", "-"))
    if mode == "maremark" and options.maremark_budget and not settings_of(config).processes:
        raise pytest.UsageError("--maremark-budget has no effect with --maremark, without --maremark-processes")
