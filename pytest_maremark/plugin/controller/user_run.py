"""Starting the user's own run, in the checkout, and waiting for its end."""

import subprocess
import sys
import time
from collections.abc import Callable

import pytest

from pytest_maremark import system
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.sessions import follow, python_command
from pytest_maremark.session.job import Job

from .controlling import CONTROL, is_the_program
from .project_plugins import process_state_kept


class UserRun:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._control = config, config.stash[CONTROL]
        self.has_run = False

    def __call__(self, job: Job, journal: Journal, timeout: float, meanwhile: Callable[[], object]) -> None:
        config, fork, argument = self._config, self._control.fork, job.save()
        arguments = [argument, *map(str, config.invocation_params.args)]
        is_first, self.has_run = not self.has_run, True
        self._control.fork, self._control.plugins.owe_teardown = None, []
        sys.stdout.flush()
        if fork:
            _follow(fork.pid, fork.poll, journal, timeout, lambda: fork.start(job.folder), meanwhile)
            system.adopt_orphans()
        elif is_first and (system.CAN_FORK or not is_the_program(config)):
            # An IDE or a script listens in this very process.
            with process_state_kept():
                code = pytest.main(arguments, plugins=config.invocation_params.plugins)
            journal.finish(int(code))
        else:
            command = [*python_command(folder_on_path=str(config.invocation_params.dir) in sys.path), "-m", "pytest"]
            if is_the_program(config):
                command = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
            with subprocess.Popen([*command, *arguments], cwd=config.invocation_params.dir) as process:
                _follow(process.pid, process.poll, journal, timeout, meanwhile)


def _follow(
    pid: int, poll: Callable[[], int | None], journal: Journal, timeout: float, *first: Callable[[], object]
) -> None:
    with system.signals_passed_to(pid) as signals:
        try:
            for step in first:
                step()
            follow(pid, poll, journal, timeout, signals)
        except KeyboardInterrupt:  # the deadline, since a signal from outside is passed on
            _stop(pid, poll, journal)
        except Exception:  # as for a full disk. The user's run still ends as it would have
            while poll() is None:
                time.sleep(0.05)
            raise


def _stop(pid: int, poll: Callable[[], int | None], journal: Journal) -> None:
    journal.was_signalled, kill_at = True, system.seconds() + system.TEARDOWN_S
    system.ask_to_stop(pid)
    while (code := poll()) is None:
        time.sleep(0.02)
        if system.seconds() > kill_at:
            system.kill_with_descendants(pid)
    journal.finish(code)
