"""A fork of the user's pytest that waits, before any conftest.py, to go on as the user's run.

The fork blocks on a pipe. The controller writes the folder of a job to it, or closes it empty to make the fork end.

The user's run is a *session*: plain pytest that also writes a journal of its tests into the folder of its job.
"""

import contextlib
import os
import random
import sys
import warnings
from dataclasses import dataclass

import pytest

from pytest_maremark import system
from pytest_maremark.session.job import FLAG


@dataclass
class WaitingFork:
    """The controller's handle on the fork."""

    pid: int
    pipe: int
    """The descriptor of the end that the controller writes to."""
    exit_code: int | None = None

    def start(self, job_folder: str) -> None:
        """Lets the fork go on as the user's run, with the job in this folder."""
        os.write(self.pipe, os.fsencode(job_folder))
        os.close(self.pipe)

    def poll(self) -> int | None:
        """Returns the fork's exit code, or None while it runs."""
        if self.exit_code is None:
            ended_pid, status = os.waitpid(self.pid, os.WNOHANG)
            if ended_pid:
                self.exit_code = os.waitstatus_to_exitcode(status)
        return self.exit_code

    def dismiss(self) -> None:
        """Ends a fork that was never started."""
        os.close(self.pipe)
        os.waitpid(self.pid, 0)


def fork_for_the_users_run(config: pytest.Config, args: list[str]) -> WaitingFork | None:
    """Forks. The controller gets its handle at once. The fork gets None, once it has a job and has become a session."""
    read_end, write_end = os.pipe()
    random_state = random.getstate()  # Python reseeds `random` in a fork.
    controller_pid = os.getpid()
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings(action="ignore"):  # Python warns of BLAS's idle threads, which survive a fork.
        pid = os.fork()
    if pid:
        os.close(read_end)
        return WaitingFork(pid, write_end)

    os.close(write_end)
    job_folder = _wait_for_a_job(read_end)
    if not job_folder:
        os._exit(0)
    system.end_with(controller_pid)
    random.setstate(random_state)
    _become_a_session(config, args, job_folder)
    return None


def _wait_for_a_job(read_end: int) -> str:
    """Returns the job's folder, which is empty if the fork is dismissed or interrupted."""
    job_folder = ""
    with contextlib.suppress(KeyboardInterrupt), open(read_end, "rb") as pipe:
        job_folder = os.fsdecode(pipe.read())
    return job_folder


def _become_a_session(config: pytest.Config, args: list[str], job_folder: str) -> None:
    """Makes it look as though pytest had been started with the flag of a session."""
    session_argument = f"{FLAG}={job_folder}"
    config.known_args_namespace.maremark_session = job_folder
    args.insert(0, session_argument)
    # pytest-xdist starts its workers with these parameters.
    original = config.invocation_params
    config.invocation_params = type(original)(
        args=(session_argument, *original.args), plugins=original.plugins, dir=original.dir
    )
