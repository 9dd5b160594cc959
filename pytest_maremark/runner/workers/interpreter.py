"""The program that starts a group of workers, and ends all of them when its input closes.

It imports pytest once and forks. Both sides of a pair thus share the interpreter's own memory layout, whose luck would
otherwise be the largest part of the noise. The next pair gets a new interpreter.

    python -m ...interpreter group [MODULE ...]   imports these modules, waits for its job, and starts the workers
    python -m ...interpreter worker INDEX         is one worker of that job, where a fork will not do

The job is a file in the current folder. A worker's workspace gets its output as `log`, and its exit code as `status`.

A *pair* is the parent's worker and the patch's, which time one benchmark together. An *assignment* says how one worker
runs pytest (`messages.py`), and its *import pins* make it import the project from its own tree.
"""

import contextlib
import gc
import importlib
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_maremark import system

from .messages import JOB_FILE, Assignment, Job

PROGRAM = (sys.executable, "-P", "-m", __spec__.name)
_SERVING_MODULE = "pytest_maremark.plugin.worker.serving"
"""The one part of a worker that knows pytest."""
_WORTH_PRELOADING = ("numpy.random", "execnet", "asv_runner.discovery")
"""A worker seeds NumPy's generator wherever NumPy is loaded, and pytest-xdist loads execnet."""

_STDIN = 0
_STDOUT = 1
_STDERR = 2


class _WorkerProcess(NamedTuple):
    pid: int
    wait: Callable[[], int]
    """Waits for the process to end, and returns its exit code."""


def _thread_settings() -> dict[str, str]:
    """Returns the variables, such as OMP_NUM_THREADS, that a compiled library reads as it is imported."""
    return {name: value for name, value in os.environ.items() if name.endswith("_THREADS")}


_THREAD_SETTINGS_AT_THE_START = _thread_settings()


def safe_preloads() -> list[str]:
    """Returns the libraries that later interpreters may import before they fork. A worker asks after collecting.

    They are those that the suite imports anyway. There are none if the suite changes their settings first, since an
    early import would miss that.
    """
    if _thread_settings() != _THREAD_SETTINGS_AT_THE_START:
        return []
    return [name for name in _WORTH_PRELOADING if name.partition(".")[0] in sys.modules]


def main(role: str, *arguments: str) -> None:
    """Runs as one worker, or starts a group of them and ends it when the input closes. `role` says which."""
    if role == "worker":
        _become_a_worker(_read_job(), int(arguments[0]))
    system.adopt_orphans()
    if system.CAN_FORK:
        _preload(arguments)
    # The controller sends one byte once the job is ready, or closes the pipe if it has no use for this interpreter.
    if not os.read(_STDIN, 1):
        return
    job = _read_job()
    workers = [_start_worker(job, index) for index in range(len(job.assignments))]
    waiters = _start_waiters(workers, job.assignments)
    sys.stdin.buffer.read()  # it returns when the controller closes the pipe, or dies
    _stop_workers(waiters)
    system.kill_descendants()
    system.kill_group(os.getpid())


def _read_job() -> Job:
    return msgspec.json.decode(Path(JOB_FILE).read_bytes(), type=Job)


def _preload(names: Sequence[str]) -> None:
    """Imports these modules, and those that every worker needs."""
    gc.disable()
    serving = importlib.import_module(_SERVING_MODULE)
    for name in (*names, *serving.PRELOADED):
        importlib.import_module(name)
    gc.freeze()  # a collection in a fork would otherwise copy every page
    gc.enable()


def _become_a_worker(job: Job, index: int) -> None:
    """Carries out one assignment of the job. The process exits after that, so this never returns."""
    importlib.import_module(_SERVING_MODULE).work(job, index)


def _start_worker(job: Job, index: int) -> _WorkerProcess:
    assignment = job.assignments[index]
    with open(Path(assignment.workspace, "log"), "wb") as log:
        if not _can_be_a_fork(assignment):
            environment = {**os.environ, **assignment.pins.environment(os.environ)}
            argv = [*PROGRAM, "worker", str(index)]
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
            return _WorkerProcess(process.pid, process.wait)
        with warnings.catch_warnings(action="ignore"):  # BLAS's idle threads survive a fork
            pid = os.fork()
        if pid == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
            os.dup2(log.fileno(), _STDOUT)
            os.dup2(log.fileno(), _STDERR)
            _become_a_worker(job, index)
    return _WorkerProcess(pid, lambda: _wait_for_fork(pid))


def _can_be_a_fork(assignment: Assignment) -> bool:
    """Says whether a fork of this process would import the project and its private packages from the right tree.

    One that pytest itself imports is loaded here already, so its import pin must be set before an interpreter starts.
    """
    if not system.CAN_FORK:
        return False
    pinned_modules = (*assignment.pins.packages, *assignment.pins.private_module_names)
    return not any(name in sys.modules for name in pinned_modules)


def _wait_for_fork(pid: int) -> int:
    _, status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(status)


def _start_waiters(workers: Sequence[_WorkerProcess], assignments: Sequence[Assignment]) -> dict[int, threading.Thread]:
    """Starts a thread for each worker, which writes down its exit code and ends. Returns them by the workers' pids."""
    waiters = {}
    for worker, assignment in zip(workers, assignments, strict=True):
        waiter = threading.Thread(target=_write_exit_code, args=(worker, assignment.workspace), daemon=True)
        waiter.start()
        waiters[worker.pid] = waiter
    return waiters


def _write_exit_code(worker: _WorkerProcess, workspace: str) -> None:
    with contextlib.suppress(OSError):
        exit_code = worker.wait()
        Path(workspace, "status").write_text(str(exit_code), encoding="ascii")


def _stop_workers(waiters: dict[int, threading.Thread]) -> None:
    """Gives each worker that still runs some time to tear its fixtures down, as pytest does after Ctrl-C."""
    deadline = system.seconds() + system.TEARDOWN_S
    for pid, waiter in waiters.items():
        if waiter.is_alive():
            system.ask_to_stop(pid)
    for waiter in waiters.values():
        waiter.join(max(0, deadline - system.seconds()))


if __name__ == "__main__":
    main(*sys.argv[1:])
