"""Checks our flags against each other, and starts the mode that they ask for.

A *mode* is one of `--maremark`, which records one run, and the gate's `--maremark-against`, `--maremark-freeze` and
`--maremark-history`.
"""

import sys

import pytest

from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.errors import MaremarkError, own_faults_as_incomplete
from pytest_maremark.plugin.controller.controlling import CONTROL
from pytest_maremark.runner.items.context import command_line, settings_of
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.settings import OPTIONS, Mode, flag_of, mode_of


def main(config: pytest.Config) -> int | None:
    """In the controller, runs the gate and returns its exit code. Elsewhere returns None, so that pytest goes on."""
    mode = mode_of(config.option)
    assert mode is not None

    # The flags of a worker, ours or pytest-xdist's, were checked by the process that started it.
    is_a_worker = config.pluginmanager.has_plugin(WORKER) or hasattr(config, "workerinput")
    if not is_a_worker:
        _refuse_conflicting_modes(config)
        _refuse_flags_without_effect(config, mode)

    if CONTROL not in config.stash:
        from .startup import BENCHMARK_FLAGS

        config.stash[BENCHMARK_FLAGS].give()
        return None

    exit_code = _run_gate(config, mode)
    config.stash[CONTROL].exit_code = exit_code
    return exit_code


def _run_gate(config: pytest.Config, mode: Mode) -> int:
    """Returns the exit code. An error of ours is printed, and gives the exit code of its class."""
    try:
        with own_faults_as_incomplete(show_traceback=bool(config.option.debug)):
            from .controller import gate_options

            return gate_options.COMMANDS[mode](config)
    except MaremarkError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return error.exit_code


def _refuse_conflicting_modes(config: pytest.Config) -> None:
    options = config.option
    asks_for_history = options.maremark_history is not None
    asks_for_comparison = options.maremark_against is not None
    if asks_for_history and (options.maremark_freeze or asks_for_comparison):
        raise pytest.UsageError(
            "--maremark-history names its own commits; leave out --maremark-against and --maremark-freeze"
        )
    if options.maremark_freeze and asks_for_comparison:
        raise pytest.UsageError("--maremark-against scores its own records; leave out --maremark-freeze")


def _refuse_flags_without_effect(config: pytest.Config, mode: Mode) -> None:
    stand_ins.refuse_unhonoured(config, measures=mode != "maremark_freeze", ours=True)

    # What the configuration file adds is left out, since that file serves every mode.
    typed_options = command_line(config)
    for name, option in OPTIONS.items():
        if mode not in option.modes and getattr(typed_options, f"maremark_{name}"):
            mode_flag = f"--{mode}".replace("_", "-")
            raise pytest.UsageError(f"{flag_of(name)} has no effect with {mode_flag}")

    if mode == "maremark" and config.option.maremark_budget and not settings_of(config).processes:
        raise pytest.UsageError("--maremark-budget has no effect with --maremark, without --maremark-processes")
