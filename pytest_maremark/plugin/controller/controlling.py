"""Making this pytest the gate's controller, which loads no conftest.py and runs no test.

Where pytest is the program itself, it forks first. The fork goes on as the user's own run, so it is exactly the
process that the user started, and the controller outlives its crash.
"""

import argparse
import contextlib
import os
import random
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.session.job import FLAG
from pytest_maremark.settings import mode_of

from .project_plugins import ProjectPlugins


@dataclass
class Fork:
    """It waits, before any conftest.py, until it is given a job. Without one, it ends."""

    pid: int
    pipe: int
    exit_code: int | None = None

    def start(self, job_folder: str) -> None:
        os.write(self.pipe, os.fsencode(job_folder))
        os.close(self.pipe)

    def poll(self) -> int | None:
        if self.exit_code is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            self.exit_code = os.waitstatus_to_exitcode(status) if ended else None
        return self.exit_code

    def dismiss(self) -> None:
        os.close(self.pipe)
        os.waitpid(self.pid, 0)


@dataclass
class Control:
    plugins: ProjectPlugins
    fork: Fork | None = None
    """Until it is started."""
    exit_code: int | None = None


CONTROL = pytest.StashKey[Control]()


def is_the_program(config: pytest.Config) -> bool:
    """Not a pytest inside a script, an IDE or a debugger."""
    program = Path(sys.argv[0])
    is_pytest = program.stem in ("pytest", "py") or program.parts[-2:] == ("pytest", "__main__.py")
    debugged = "pydevd" in sys.modules or "debugpy" in sys.modules
    return is_pytest and not debugged and list(config.invocation_params.args) == sys.argv[1:]


@contextlib.contextmanager
def take_control(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Iterator[None]:
    """Around the loading of conftest.py files."""
    options, fork = config.known_args_namespace, None
    # A thread that a plugin has started would not survive a fork.
    can_fork = system.CAN_FORK and is_the_program(config) and threading.active_count() == 1
    forks = can_fork and mode_of(options) == "maremark_against" and not (options.help or options.version)
    if forks and (fork := _fork(config, args)) is None:
        yield
        return
    control = config.stash[CONTROL] = Control(ProjectPlugins(config), fork)
    config.add_cleanup(lambda: _end(control, was_forked=forks))
    if is_the_program(config):
        _forget_what_plugins_set()
    stand_ins.replace_plugins(config)
    # pytest has no way to end this hook early. Others use it to load conftest.py, Django's settings or a .env file.
    for implementation in config.hook.pytest_load_initial_conftests.get_hookimpls():
        if not (implementation.wrapper or implementation.hookwrapper):
            implementation.function = lambda *arguments: None  # type: ignore[misc]
    yield
    # The options that a conftest.py declares are for the sessions to read.
    unknown = parser.parse_known_and_unknown_args(args)[1]
    if mode_of(options) == "maremark_freeze":
        args[:] = map(str, config.invocation_params.args)
    else:
        args[:] = [argument for argument in args if argument not in unknown]


def _fork(config: pytest.Config, args: list[str]) -> Fork | None:
    """None in the fork, once it has its job."""
    (reading, writing), state, controller = os.pipe(), random.getstate(), os.getpid()
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings(action="ignore"):  # about BLAS's idle threads, which survive a fork
        pid = os.fork()
    if pid:
        os.close(reading)
        return Fork(pid, writing)
    os.close(writing)
    folder = ""
    with contextlib.suppress(KeyboardInterrupt), open(reading, "rb") as pipe:
        folder = os.fsdecode(pipe.read())
    if not folder:
        os._exit(0)
    system.end_with(controller)
    random.setstate(state)
    _make_a_session(config, config.known_args_namespace, args, folder)
    return None


def _make_a_session(config: pytest.Config, options: argparse.Namespace, args: list[str], folder: str) -> None:
    options.maremark_session, given = folder, config.invocation_params
    args.insert(0, f"{FLAG}={folder}")
    # pytest-xdist starts its workers with these.
    config.invocation_params = type(given)(args=(args[0], *given.args), plugins=given.plugins, dir=given.dir)


def _forget_what_plugins_set() -> None:
    """The project's own plugins were imported before ours had a say, and the parent must not inherit from them."""
    command = " ".join(Path(one).name for one in sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1])
    is_alone = re.fullmatch(r"(-[XW] \S+ |-\S+ )*py\.?test", command)  # another tool may set variables on purpose
    if is_alone and (environment := system.first_environment()):
        os.environ.clear()
        os.environ.update(environment)


def _end(control: Control, *, was_forked: bool) -> None:
    if control.fork:
        control.fork.dismiss()
    control.plugins.close()
    if was_forked and control.exit_code is not None and not control.fork:
        # What is to happen at exit, such as the saving of `coverage run`, has happened in the user's run.
        system.kill_descendants()
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(control.exit_code)
