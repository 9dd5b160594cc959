"""The life of a worker's process, from its connection to the controller to its exit.

`runner/workers/interpreter.py` imports this module by name, and uses `PRELOADED` and `work`.

An *assignment* says how one worker runs pytest (`runner/workers/messages.py`). Its *permit* says what effects the
worker may have, and its *pins* make it import the project from its own tree.
"""

import atexit
import contextlib
import os
import socket
import sys
import traceback
from typing import NoReturn

import pytest

from pytest_maremark import system
from pytest_maremark.effects import entering
from pytest_maremark.runner.items.pytest_private import OWN_MODULES
from pytest_maremark.runner.workers import messages
from pytest_maremark.runner.workers.channel import Channel
from pytest_maremark.runner.workers.messages import Assignment, Job

from .conversation import WorkerPlugin

PRELOADED = (
    "pytest_maremark.plugin.entry",
    "pytest_maremark.plugin.startup",
    "pytest_maremark.plugin.modes",
    "pytest_maremark.plugin.recording.collection",
    "pytest_maremark.plugin.recording.running_items",
    "pytest_maremark.properties.inside.seeding",
    "pytest_maremark.benchmarks.compat.fixture",
    "pytest_maremark.benchmarks.compat.flags",
    *OWN_MODULES,
)
"""Every worker would import these modules, so the interpreter imports them once, before it forks the workers."""


def work(job: Job, index: int) -> NoReturn:
    """Carries out one assignment of the job, and ends the process with pytest's exit code."""
    exit_code = 1  # This stands if anything raises before pytest returns.
    try:
        assignment = job.assignments[index]
        connection = socket.create_connection(("127.0.0.1", job.port))
        greeting = f"{job.token}{index:04}"  # The launcher reads a fixed length, and learns which worker this is.
        connection.sendall(greeting.encode())
        worker = WorkerPlugin(Channel(connection, messages.ToWorker), assignment)

        _set_folder_and_environment(assignment)
        system.accept_stop_signal()
        assert assignment.permit is not None
        entering.enter(assignment.permit)
        _set_up_interpreter(assignment)

        with assignment.pins.applied():
            worker.heap.shift()
            plugins = [worker, *worker.start_instruments()]
            exit_code = int(pytest.main(assignment.arguments, plugins=plugins))
            if worker.was_told_to_finish:
                atexit._run_exitfuncs()  # `os._exit` would skip the project's exit handlers.
                worker.channel.send(messages.Bye(assignment.pins.audit(), exit_code, system.peak_memory_bytes()))
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(exit_code)


def _set_folder_and_environment(assignment: Assignment) -> None:
    os.chdir(assignment.folder)
    os.environ.update(assignment.environment)
    os.environ["PWD"] = assignment.folder
    worker_number, worker_count = assignment.index_and_count
    if worker_count > 1:  # These are set before any settings are imported, as under pytest-xdist.
        os.environ["PYTEST_XDIST_WORKER"] = f"gw{worker_number}"
        os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(worker_count)


def _set_up_interpreter(assignment: Assignment) -> None:
    """Gives `sys` the arguments and the path that the user's command would have given it, and a place for bytecode."""
    if sys.dont_write_bytecode:  # The next process starts much sooner with bytecode, so it is kept in our own folder.
        sys.dont_write_bytecode = False
        sys.pycache_prefix = assignment.bytecode
    sys.argv = ["pytest", *assignment.arguments]
    if assignment.folder_on_path:
        sys.path.insert(0, assignment.folder)
