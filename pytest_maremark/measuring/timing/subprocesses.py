"""Programs and Python functions in subprocesses, at a bounded cost in time and memory."""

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

MAX_OUTPUT_BYTES = 64 * 2**20
KEPT_OUTPUT = 2000
_TOO_MUCH = f"it wrote more than {MAX_OUTPUT_BYTES >> 20} MiB"


def _ended(code: int | None, *, timed_out_after: float | None, flooded: bool, out: bytes, err: bytes) -> Outcome:
    outcome = Outcome(
        "aborted",
        stdout=clip(out[: 4 * KEPT_OUTPUT].decode(errors="replace"), KEPT_OUTPUT),
        stderr=clip(err[: 4 * KEPT_OUTPUT].decode(errors="replace"), KEPT_OUTPUT),
    )
    if flooded:
        outcome.detail = _TOO_MUCH
    elif timed_out_after is not None:
        outcome.kind, outcome.detail = "timeout", f"no result after {timed_out_after:g} s"
    elif code is not None:
        outcome.detail = system.describe_exit(code)
        outcome.exit_code, outcome.signal = (None, outcome.detail) if code < 0 else (code, None)
    return outcome


def run_program(argv: list[str], timeout: float) -> Outcome:
    running = contextlib.ExitStack()
    try:
        process = running.enter_context(system.started(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    except (OSError, ValueError) as error:
        return Outcome("aborted", detail=f"it could not start: {show_error(error)}")
    out, err, timed_out = bytearray(), bytearray(), threading.Event()

    def drain(pipe: IO[bytes], kept: bytearray) -> None:
        with pipe:
            while len(kept) <= MAX_OUTPUT_BYTES and (chunk := os.read(pipe.fileno(), 1 << 16)):
                kept += chunk
            if len(kept) > MAX_OUTPUT_BYTES:
                system.kill_group(process.pid)

    def expire() -> None:
        timed_out.set()
        system.kill_group(process.pid)

    # A timer and a blocking wait, because wait(timeout) polls, and would round the time up.
    timer = threading.Timer(timeout, expire)
    readers = [
        threading.Thread(target=drain, args=stream, daemon=True)
        for stream in ((process.stdout, out), (process.stderr, err))
    ]
    with running:
        running.callback(timer.cancel)
        for thread in (*readers, timer):
            thread.start()
        process.wait()
    for reader in readers:
        reader.join(1)
    flooded = max(len(out), len(err)) > MAX_OUTPUT_BYTES
    if process.returncode == 0 and not flooded:
        stderr = err[:KEPT_OUTPUT].decode(errors="replace")
        return Outcome("value", out.decode(errors="surrogateescape"), exit_code=0, stderr=stderr)
    return _ended(
        process.returncode,
        timed_out_after=timeout if timed_out.is_set() else None,
        flooded=flooded,
        out=bytes(out[: 4 * KEPT_OUTPUT]),
        err=bytes(err[: 4 * KEPT_OUTPUT]),
    )


class Child:
    """A subprocess that answers each request with `serve(request)`."""

    def __init__(self, serve: Callable[[Any], Any], timeout: float) -> None:
        import multiprocessing

        context: Any = multiprocessing.get_context("fork" if system.CAN_FORK else "spawn")
        self._timeout = timeout
        self._folder = tempfile.TemporaryDirectory(prefix="maremark-output-")
        self._outputs = [Path(self._folder.name, name) for name in ("out", "err")]
        for path in self._outputs:
            path.touch()
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve_requests, args=(serve, theirs, self._outputs))
        with warnings.catch_warnings(), theirs:
            warnings.simplefilter("ignore", DeprecationWarning)  # fork with threads, such as BLAS's
            self._process.start()

    def ask(self, request: Any) -> Any:
        self.send(request)
        return self.receive()

    def send(self, request: Any) -> None:
        with contextlib.suppress(OSError):  # a dead child shows when its answer is due
            self._connection.send(request)

    def receive(self) -> Any:
        deadline = system.seconds() + self._timeout
        flooded = late = False
        with contextlib.suppress(EOFError, OSError):
            while not (flooded or late):
                answered = self._connection.poll(0.02)
                written = max(path.stat().st_size for path in self._outputs)
                flooded = written > MAX_OUTPUT_BYTES
                if answered and not flooded:
                    answer = self._connection.recv()
                    if written:
                        for path in self._outputs:
                            path.write_bytes(b"")
                    return answer
                late = system.seconds() > deadline
        self._stop(grace=0 if flooded or late else 1)
        out, err = (_head(path) for path in self._outputs)
        waited = self._timeout if late else None
        raise WorkerFailed(_ended(self._process.exitcode, timed_out_after=waited, flooded=flooded, out=out, err=err))

    def _stop(self, grace: float) -> None:
        self._process.join(grace)
        system.kill_group(self._process.pid)
        self._process.kill()
        self._process.join()

    def close(self) -> None:
        self._stop(grace=0)
        self._connection.close()
        self._folder.cleanup()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4 * KEPT_OUTPUT)


def _serve_requests(serve: Callable[[Any], Any], connection: "Connection", outputs: list[Path]) -> None:
    import multiprocessing

    if hasattr(os, "setsid"):
        os.setsid()
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.stdout, sys.stderr = (open(n, "w", 1, "utf-8", closefd=False) for n in (1, 2))  # noqa: SIM115
    faulthandler.enable()

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            system.kill_group(os.getpid())

    threading.Thread(target=follow_parent, daemon=True).start()
    while True:
        connection.send(serve(connection.recv()))
