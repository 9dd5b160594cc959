"""Programs and Python functions in subprocesses, at a bounded cost in time and memory.

`run_program` runs a command once. A `Child` stays alive, and answers one request after another with a Python function.
Either is killed with its whole process group if it takes too long or writes too much, and an `Outcome` then says so.
"""

import contextlib
import faulthandler
import os
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pytest_maremark import system
from pytest_maremark.record.text import clip, show_error

from .outcomes import Outcome, WorkerFailed

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_MOST_OUTPUT_MIB = 64
"""A subprocess that writes more than this to one stream is killed, so that it cannot fill the memory or the disk."""
_MOST_OUTPUT_BYTES = _MOST_OUTPUT_MIB * 2**20
_KEPT_CHARACTERS = 2000
"""An outcome keeps this much of each stream, for the report of a failure."""
_KEPT_BYTES = 4 * _KEPT_CHARACTERS
"""This is enough for those characters, since UTF-8 takes at most four bytes for one."""
_READ_BYTES = 2**16
"""A pipe is read in pieces of up to this size."""
_READER_WAIT_S = 1
"""After a program has ended, its output is awaited only this long, since a descendant may still hold the pipe."""
_POLL_INTERVAL_S = 0.02
"""While an answer is awaited, the deadline and the size of the output are checked this often."""
_EXIT_WAIT_S = 1
"""A child whose connection broke gets this long to end by itself, so that its own exit code can be reported."""


def run_program(argv: list[str], timeout: float) -> Outcome:
    """Runs a program to its end. If it succeeds, the outcome's value is its standard output."""
    running = contextlib.ExitStack()
    try:
        process = running.enter_context(system.started(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    except (OSError, ValueError) as error:
        return Outcome("aborted", detail=f"it could not start: {show_error(error)}")
    stdout = bytearray()
    stderr = bytearray()
    timed_out = threading.Event()

    def expire() -> None:
        timed_out.set()
        system.kill_group(process.pid)

    # `wait(timeout)` polls, and would round the program's time up. So the wait blocks, and a timer ends it.
    timer = threading.Timer(timeout, expire)
    readers = [
        threading.Thread(target=_read_pipe, args=(process.stdout, stdout, process.pid), daemon=True),
        threading.Thread(target=_read_pipe, args=(process.stderr, stderr, process.pid), daemon=True),
    ]
    with running:
        running.callback(timer.cancel)
        for reader in readers:
            reader.start()
        timer.start()
        process.wait()
    for reader in readers:
        reader.join(_READER_WAIT_S)

    flooded = max(len(stdout), len(stderr)) > _MOST_OUTPUT_BYTES
    if process.returncode == 0 and not flooded:
        kept_stderr = stderr[:_KEPT_CHARACTERS].decode(errors="replace")
        return Outcome("value", stdout.decode(errors="surrogateescape"), exit_code=0, stderr=kept_stderr)
    return _outcome_of_failure(
        process.returncode,
        timed_out_after=timeout if timed_out.is_set() else None,
        flooded=flooded,
        stdout=stdout,
        stderr=stderr,
    )


def _read_pipe(pipe: IO[bytes], output: bytearray, pid: int) -> None:
    """Reads a program's pipe into `output` until it closes. Kills the program if it writes too much."""
    with pipe:
        while len(output) <= _MOST_OUTPUT_BYTES:
            chunk = os.read(pipe.fileno(), _READ_BYTES)
            if not chunk:
                return
            output += chunk
        system.kill_group(pid)


def _outcome_of_failure(
    exit_code: int | None,
    *,
    timed_out_after: float | None,
    flooded: bool,
    stdout: bytes | bytearray,
    stderr: bytes | bytearray,
) -> Outcome:
    """Describes a subprocess that gave no value. Its exit code is left out if it was we who killed it."""
    outcome = Outcome("aborted", stdout=_kept_text(stdout), stderr=_kept_text(stderr))
    if flooded:
        outcome.detail = f"it wrote more than {_MOST_OUTPUT_MIB} MiB"
    elif timed_out_after is not None:
        outcome.kind = "timeout"
        outcome.detail = f"no result after {timed_out_after:g} s"
    elif exit_code is not None:
        outcome.detail = system.describe_exit(exit_code)
        if exit_code < 0:
            outcome.signal = outcome.detail
        else:
            outcome.exit_code = exit_code
    return outcome


def _kept_text(output: bytes | bytearray) -> str:
    return clip(output[:_KEPT_BYTES].decode(errors="replace"), _KEPT_CHARACTERS)


class Child:
    """A subprocess that answers each request with `serve(request)`, within `timeout` seconds.

    Its standard output and error go to files, from which a failure is reported.
    """

    def __init__(self, serve: Callable[[Any], Any], timeout: float) -> None:
        import multiprocessing

        context: Any = multiprocessing.get_context("fork" if system.CAN_FORK else "spawn")
        self._timeout = timeout
        self._folder = tempfile.TemporaryDirectory(prefix="maremark-output-")
        self._output_files = [Path(self._folder.name, name) for name in ("out", "err")]
        for path in self._output_files:
            path.touch()
        self._connection, childs_end = context.Pipe()
        self._process = context.Process(target=_serve_requests, args=(serve, childs_end, self._output_files))
        with warnings.catch_warnings(), childs_end:
            # Python warns of a fork in a process that has threads, such as those of BLAS.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._process.start()

    def ask(self, request: Any) -> Any:
        """Sends a request, and waits for its answer."""
        self.send(request)
        return self.receive()

    def send(self, request: Any) -> None:
        with contextlib.suppress(OSError):  # A dead child shows when its answer is due.
            self._connection.send(request)

    def receive(self) -> Any:
        """Returns the next answer. If there is none, it ends the child and raises `WorkerFailed`."""
        deadline = system.seconds() + self._timeout
        flooded = False
        is_late = False
        with contextlib.suppress(EOFError, OSError):
            while not (flooded or is_late):
                has_answered = self._connection.poll(_POLL_INTERVAL_S)
                written_bytes = max(path.stat().st_size for path in self._output_files)
                flooded = written_bytes > _MOST_OUTPUT_BYTES
                if has_answered and not flooded:
                    answer = self._connection.recv()
                    if written_bytes:
                        self._empty_output_files()
                    return answer
                is_late = system.seconds() > deadline

        self._stop(wait_s=0 if flooded or is_late else _EXIT_WAIT_S)
        stdout, stderr = (_start_of_file(path) for path in self._output_files)
        outcome = _outcome_of_failure(
            self._process.exitcode,
            timed_out_after=self._timeout if is_late else None,
            flooded=flooded,
            stdout=stdout,
            stderr=stderr,
        )
        raise WorkerFailed(outcome)

    def close(self) -> None:
        self._stop(wait_s=0)
        self._connection.close()
        self._folder.cleanup()

    def _empty_output_files(self) -> None:
        """Drops the output so far, so that the limit and the report of a failure concern a single request."""
        for path in self._output_files:
            path.write_bytes(b"")

    def _stop(self, wait_s: float) -> None:
        self._process.join(wait_s)
        system.kill_group(self._process.pid)
        self._process.kill()
        self._process.join()


def _start_of_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_KEPT_BYTES)


def _serve_requests(serve: Callable[[Any], Any], connection: "Connection", output_files: list[Path]) -> None:
    """Runs in the child, and answers requests until it is killed."""
    import multiprocessing

    # With a process group of its own, the child can be killed together with all that it starts.
    system.lead_a_group()
    for descriptor, path in enumerate(output_files, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
    faulthandler.enable()

    def end_with_the_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            system.kill_group(os.getpid())

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    while True:
        connection.send(serve(connection.recv()))
