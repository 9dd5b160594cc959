"""Starting a session: the Python command, the environment in a copy of a tree, and the process that runs there.

The *import pins* make a process import the project from its own tree (`source/trees/imports.py`). A *clearance* says
what effects the session may have, and a *permit* puts that into force (`effects/permits.py`).
"""

import contextlib
import json
import math
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.effects.permits import Clearance
from pytest_maremark.effects.runs import Run, Runs
from pytest_maremark.session.job import Job

from .environment import plain_environment
from .journal import Journal
from .messages import Assignment
from .watchdog import follow as follow

_PRESTARTED_PROGRAM = "pytest_maremark.plugin.journaling.prestarted"


def python_command(*, folder_on_path: bool) -> list[str]:
    """Returns the command that starts Python with the user's interpreter flags, such as `-W error`.

    `folder_on_path` says whether the current folder is to be on `sys.path`, as it is under `python -m pytest`.
    """
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    command = [sys.executable, *flags]
    if not folder_on_path:
        command.append("-P")
    return command


def python_in_a_copy(*, folder_on_path: bool) -> list[str]:
    """Returns `python_command` without the two flags that would make Python ignore the import pins' variables."""
    return [word for word in python_command(folder_on_path=folder_on_path) if word not in ("-I", "-E")]


def environment_in_a_copy(assignment: Assignment, folder: Path) -> dict[str, str]:
    """Returns the variables for a process in the assignment's tree. Any data of coverage.py goes to `folder`."""
    environment = plain_environment() | assignment.environment
    environment |= assignment.pins.environment(environment)
    environment["PWD"] = assignment.folder
    environment["COVERAGE_FILE"] = str(folder / "coverage")
    return environment


class PrestartedSession:
    """The process for one session in a copy. It can be made early, since it runs none of the project until `start`.

    It reads two lines of JSON from its input: the test modules to compile while it waits, and then its command.
    """

    def __init__(self, assignment: Assignment, folder: Path, to_compile: Sequence[str] = ()) -> None:
        self.folder = folder
        """It takes the session's job, journals, log and temporary files."""
        self._stack = contextlib.ExitStack()
        self._permits = self._stack.enter_context(contextlib.ExitStack())  # entered first, to outlast the process
        environment = environment_in_a_copy(assignment, folder)
        argv = [*python_in_a_copy(folder_on_path=assignment.folder_on_path), "-m", _PRESTARTED_PROGRAM]
        with (folder / "log").open("wb") as log:
            self._process = self._stack.enter_context(
                system.started(
                    argv, cwd=assignment.folder, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
                )
            )
        if not system.LINUX:  # There, the session itself asks to end with us, which takes no further process.
            self._stack.enter_context(system.killed_if_we_die(self._process.pid))
        self._stack.callback(self.ask_to_stop)  # on the way out, the process has a moment for its teardown
        self._send(to_compile)

    def start(self, runs: Runs, clearance: Clearance, job: Job, arguments: Sequence[str]) -> Run:
        """Has the process run pytest with these arguments. Returns the run, which tells what effects it has."""
        temporary_folder = self.folder / "t"
        temporary_folder.mkdir()
        gate_ports: tuple[int, ...] = ()
        if job.repeat and job.repeat.weighs_for:  # such a session connects to the gate, even if it is confined
            gate_ports = (job.repeat.weighs_for.port,)
        run = self._permits.enter_context(runs.begin(clearance, temporary_folder, gate_ports))
        run.permit.save_in(self.folder)
        job_argument = job.save()
        self._send([str(self.folder), job_argument, *arguments])
        return run

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask_to_stop(self) -> None:
        """Interrupts the process as Ctrl-C does, if it still runs."""
        if self.is_alive:
            system.ask_to_stop(self._process.pid)

    def wait(self, journal: Journal, timeout: float, ends_at: float = math.inf) -> None:
        """Follows the session to its end under the watchdog, and then closes it."""
        with self._stack:
            follow(self._process.pid, self._process.poll, journal, timeout, ends_at=ends_at)

    def close(self) -> None:
        """Ends the process and all that it started, whether or not it has been given its command."""
        self._stack.close()

    def _send(self, words: Sequence[str]) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # a dead process is noticed from its journal
            self._process.stdin.write(json.dumps(words).encode() + b"\n")
            self._process.stdin.flush()
