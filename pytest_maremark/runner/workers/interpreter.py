"""The program that starts a group of workers, and ends all of them when its input closes.

It imports pytest once and forks. Both sides of a pair so share the interpreter's own memory layout,
whose luck would otherwise be the largest part of the noise; the next pair gets a new interpreter.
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

import msgspec

from pytest_maremark import system

from .messages import JOB_FILE, Job

PROGRAM = (sys.executable, "-P", "-m", __spec__.name)
# The one part of a worker that knows pytest.
_SESSION = "pytest_maremark.plugin.worker.serving"
_WORTH_PRELOADING = ("numpy.random", "execnet", "asv_runner.discovery")
"""A worker seeds NumPy's generator wherever NumPy is loaded, and pytest-xdist loads execnet."""
_THREAD_SETTINGS = {name: value for name, value in os.environ.items() if name.endswith("_THREADS")}


def safe_preloads() -> list[str]:
    """Libraries that this suite imports anyway, unless it sets them up first."""
    unchanged = {name: value for name, value in os.environ.items() if name.endswith("_THREADS")} == _THREAD_SETTINGS
    return [name for name in _WORTH_PRELOADING if name.partition(".")[0] in sys.modules and unchanged]


def _work(job: Job, index: int) -> None:
    importlib.import_module(_SESSION).work(job, index)


def _start(job: Job, index: int) -> tuple[int, Callable[[], int]]:
    """Returns the worker's process id, and a function that waits for its exit code."""
    assignment = job.assignments[index]
    with open(Path(assignment.workspace, "log"), "wb") as log:
        # A project or a dependency that pytest itself imports must be pinned before the interpreter starts.
        if not system.CAN_FORK or any(
            name in sys.modules for name in (*assignment.pins.packages, *assignment.pins.laid)
        ):
            environment = {**os.environ, **assignment.pins.environment(os.environ)}
            argv = [*PROGRAM, "worker", str(index)]
            process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
            return process.pid, process.wait
        with warnings.catch_warnings(action="ignore"):  # BLAS's idle threads survive a fork
            child = os.fork()
        if child == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            _work(job, index)
    return child, lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _note_exit(wait: Callable[[], int], workspace: str) -> None:
    with contextlib.suppress(OSError):
        Path(workspace, "status").write_text(str(wait()), encoding="ascii")


def _job() -> Job:
    return msgspec.json.decode(Path(JOB_FILE).read_bytes(), type=Job)


def _preload(names: Sequence[str]) -> None:
    gc.disable()
    for name in (*names, *importlib.import_module(_SESSION).PRELOADED):
        importlib.import_module(name)
    gc.freeze()  # a collection in a fork would otherwise copy every page
    gc.enable()


def main(role: str, *arguments: str) -> None:
    if role == "worker":
        _work(_job(), int(arguments[0]))
    system.adopt_orphans()
    if system.CAN_FORK:
        _preload(arguments)
    if not os.read(0, 1):  # the job is ready once a byte arrives
        return
    job = _job()
    workers = [_start(job, index) for index in range(len(job.assignments))]
    waiting = {
        pid: threading.Thread(target=_note_exit, args=(wait, assignment.workspace), daemon=True)
        for (pid, wait), assignment in zip(workers, job.assignments, strict=True)
    }
    for thread in waiting.values():
        thread.start()
    sys.stdin.buffer.read()
    # A worker that is still at work tears its fixtures down, as pytest does after Ctrl-C.
    deadline = system.seconds() + system.TEARDOWN_S
    for pid in (pid for pid, thread in waiting.items() if thread.is_alive()):
        system.ask_to_stop(pid)
    for thread in waiting.values():
        thread.join(max(0, deadline - system.seconds()))
    system.kill_descendants()
    system.kill_group(os.getpid())


if __name__ == "__main__":
    main(*sys.argv[1:])
