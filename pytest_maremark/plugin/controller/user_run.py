"""Starts the user's run, which is plain pytest in their checkout, and waits for its end.

A `Job` tells that session what to note, and where to write its journal (`session/job.py`). The *waiting fork* is a copy
of this process that was made before any conftest.py loaded (`waiting_fork.py`).
"""

import sys
import time
from collections.abc import Callable, Sequence

import pytest

from pytest_maremark import system
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.sessions import follow, python_command
from pytest_maremark.session.job import Job

from .controlling import CONTROL, is_the_program, words_that_start_the_program
from .project_plugins import process_state_kept

_POLL_AFTER_A_FAULT_S = 0.05
"""The seconds between two checks of whether the user's run has ended, once we can no longer follow its journal."""

_POLL_WHILE_STOPPING_S = 0.02
"""The seconds between two checks of whether a run that was told to stop has ended, or is due to be killed."""

Poll = Callable[[], int | None]
"""Such a function returns the exit code of a process, or None while it runs."""


class UserRun:
    """The gate calls this to have the user's command run: in the waiting fork, in this process, or in a new one."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._control = config.stash[CONTROL]
        self.has_run = False

    def __call__(self, job: Job, journal: Journal, timeout: float, meanwhile: Callable[[], object]) -> None:
        """Runs the command to its end. Where that is in another process, it calls `meanwhile` as it waits."""
        invocation = self._config.invocation_params
        session_argument = job.save()
        arguments = [session_argument, *map(str, invocation.args)]
        is_first_run = not self.has_run
        self.has_run = True
        fork = self._control.fork
        self._control.fork = None
        self._control.plugins.leave_teardown_to_the_users_run()
        sys.stdout.flush()

        if fork:
            _wait_for(fork.pid, fork.poll, journal, timeout, first_steps=[lambda: fork.start(job.folder), meanwhile])
            system.adopt_orphans()
        elif is_first_run and (system.CAN_FORK or not is_the_program(self._config)):
            # An IDE or a script listens in this very process.
            with process_state_kept():
                exit_code = pytest.main(arguments, plugins=invocation.plugins)
            journal.finish(int(exit_code))
        else:
            with system.started_beside_us([*self._pytest_command(), *arguments], cwd=invocation.dir) as process:
                _wait_for(process.pid, process.poll, journal, timeout, first_steps=[meanwhile])

    def _pytest_command(self) -> list[str]:
        """Returns the command that starts another pytest as this one was started, as far as that is known."""
        if is_the_program(self._config):
            return [sys.executable, *words_that_start_the_program()]
        folder_on_path = str(self._config.invocation_params.dir) in sys.path
        return [*python_command(folder_on_path=folder_on_path), "-m", "pytest"]


def _wait_for(
    pid: int, poll: Poll, journal: Journal, timeout: float, first_steps: Sequence[Callable[[], object]]
) -> None:
    """Takes the first steps, and then follows the process to its end. All the while, signals are passed on to it."""
    with system.signals_passed_to(pid) as signals:
        try:
            for step in first_steps:
                step()
            follow(pid, poll, journal, timeout, signals)
        except KeyboardInterrupt:  # This is the gate's deadline, since a signal from outside is passed on.
            _stop(pid, poll, journal)
        except Exception:  # We have failed, as on a full disk. The user's run still ends as it would have.
            while poll() is None:
                time.sleep(_POLL_AFTER_A_FAULT_S)
            raise


def _stop(pid: int, poll: Poll, journal: Journal) -> None:
    """Asks the process to stop, and kills it if its teardown takes too long."""
    journal.was_signalled = True
    kill_at = system.seconds() + system.TEARDOWN_S
    system.ask_to_stop(pid)
    exit_code = poll()
    while exit_code is None:
        time.sleep(_POLL_WHILE_STOPPING_S)
        if system.seconds() > kill_at:
            system.kill_with_descendants(pid)
        exit_code = poll()
    journal.finish(exit_code)
