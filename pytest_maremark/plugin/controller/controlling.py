"""Makes this pytest the gate's controller, which loads no conftest.py and runs no test.

Where pytest is the program itself, it forks first. The fork goes on as the user's run, so that run is exactly the
process that the user started, and the controller outlives its crash.

The user's run is a *session*: plain pytest that also writes a journal of its tests into the folder of its job.
"""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.settings import mode_of

from .project_plugins import ProjectPlugins
from .waiting_fork import WaitingFork, fork_for_the_users_run

_PYTEST_ALONE = r"(-[XW] \S+ |-\S+ )*py\.?test"
"""This matches a command that has nothing but the interpreter's own flags before pytest."""


@dataclass
class Control:
    """The state of the controller. Only the controller has one in the stash of its config."""

    plugins: ProjectPlugins
    fork: WaitingFork | None = None
    """The fork for the user's run. It is None once the fork is started, and where there is none."""
    exit_code: int | None = None
    """The gate's exit code, once it has ended."""


CONTROL = pytest.StashKey[Control]()


def is_the_program(config: pytest.Config) -> bool:
    """Returns whether pytest is what the interpreter was started for, and not part of a script, IDE or debugger."""
    program = Path(sys.argv[0])
    is_pytest = program.stem in ("pytest", "py") or program.parts[-2:] == ("pytest", "__main__.py")
    is_debugged = "pydevd" in sys.modules or "debugpy" in sys.modules
    return is_pytest and not is_debugged and list(config.invocation_params.args) == sys.argv[1:]


def words_that_start_the_program() -> list[str]:
    """Returns the words between the interpreter and pytest's arguments, such as `-X dev -m pytest`."""
    argument_count = len(sys.argv) - 1
    return sys.orig_argv[1 : len(sys.orig_argv) - argument_count]


@contextlib.contextmanager
def take_control(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Iterator[None]:
    """Wraps pytest's loading of conftest.py files, and keeps it from happening in the controller.

    If it forks, it is entered in both processes. The fork is a session by then, and loads its files as usual.
    """
    options = config.known_args_namespace
    should_fork = _should_fork(config)
    fork = None
    if should_fork:
        fork = fork_for_the_users_run(config, args)
        if fork is None:  # This process is the fork.
            yield
            return

    control = Control(ProjectPlugins(config), fork)
    config.stash[CONTROL] = control
    config.add_cleanup(lambda: _end_controller(control, was_forked=should_fork))
    if is_the_program(config):
        _restore_first_environment()
    stand_ins.replace_plugins(config)
    _disable_conftest_loading(config)
    yield

    # The options that a conftest.py declares are unknown here. They are for the sessions to read.
    _, unknown_arguments = parser.parse_known_and_unknown_args(args)
    if mode_of(options) == "maremark_freeze":
        args[:] = [str(argument) for argument in config.invocation_params.args]
    else:
        args[:] = [argument for argument in args if argument not in unknown_arguments]


def _should_fork(config: pytest.Config) -> bool:
    """Returns whether there will be a user's run, and a fork can serve as it."""
    options = config.known_args_namespace
    # A thread that a plugin has started would not survive a fork.
    can_fork = system.CAN_FORK and is_the_program(config) and threading.active_count() == 1
    return can_fork and mode_of(options) == "maremark_against" and not (options.help or options.version)


def _disable_conftest_loading(config: pytest.Config) -> None:
    """Replaces each plain implementation of the running hook with one that does nothing.

    pytest has no way to end this hook early. Others use it to load conftest.py, Django's settings or a .env file.
    """
    for implementation in config.hook.pytest_load_initial_conftests.get_hookimpls():
        is_wrapper = implementation.wrapper or implementation.hookwrapper
        if not is_wrapper:
            implementation.function = lambda *arguments: None  # type: ignore[misc]


def _restore_first_environment() -> None:
    """Puts back the variables that the process was started with.

    The project's own plugins were imported before ours had a say, and the parent must not inherit what they set.
    """
    command = " ".join(Path(word).name for word in words_that_start_the_program())
    if not re.fullmatch(_PYTEST_ALONE, command):
        return  # Another tool runs pytest, and may have set variables on purpose.
    environment = system.first_environment()
    if environment:
        os.environ.clear()
        os.environ.update(environment)


def _end_controller(control: Control, *, was_forked: bool) -> None:
    """Cleans up. If a fork has been the user's run, it also ends the process without its exit handlers."""
    if control.fork:
        control.fork.dismiss()
    control.plugins.close()

    fork_was_the_users_run = was_forked and not control.fork
    if fork_was_the_users_run and control.exit_code is not None:
        # What is to happen at exit, such as the saving of `coverage run`, has happened in the user's run.
        system.kill_descendants()
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(control.exit_code)
