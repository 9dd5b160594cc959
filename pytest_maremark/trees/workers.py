"""Fresh pytest processes that do as they are told, watched from outside."""

import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from .. import system
from ..errors import CannotRun
from ..record.events import Audit, Benchmark, Event, Property
from ..record.text import clip
from . import git, messages
from .bootstrap.sitecustomize import VARIABLE
from .messages import JOB_FILE, Assignment, Channel, Collected, Job, Message
from .scratch import require_room, tail

M = TypeVar("M", bound=Message)
POLL_S = 0.25
# Collection may be slow where tests are quick; its limit is never below this.
MIN_START_TIMEOUT_S = 300


class WorkerLost(Exception):
    """It crashed, or it was silent for too long."""

    def __init__(self, worker: "Worker", cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.worker = worker
        self.cause = cause
        self.timed_out = timed_out


class Worker:
    collected: Collected

    def __init__(self, channel: Channel, workspace: Path, timeout: float) -> None:
        self._channel = channel
        self._workspace = workspace
        self._timeout = timeout
        self.lost: WorkerLost | None = None
        self.ran_items = False
        channel.connection.settimeout(POLL_S)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):  # a dead worker shows when its answer is due
            self._channel.send(message)

    def receive(self, timeout: float | None = None) -> Message:
        limit = timeout or self._timeout
        deadline = system.seconds() + limit
        while self.lost is None:
            try:
                return self._checked(self._channel.receive())
            except TimeoutError:
                # A child of a crashed worker may hold the socket open.
                if status := self._exit_status(wait=0):
                    self.lost = WorkerLost(self, status)
                elif system.seconds() > deadline:
                    self.lost = WorkerLost(self, f"no result within {limit:g} s", timed_out=True)
            except (EOFError, OSError):
                self.lost = WorkerLost(self, self._exit_status(wait=2) or "a closed connection")
        require_room(self._workspace.parents[1], self.output)
        raise self.lost

    def _checked(self, reply: Message) -> Message:
        if isinstance(reply, messages.Finished):
            self.ran_items = True
            for failure in filter(None, map(_failure_in, reply.events)):
                require_room(self._workspace.parents[1], failure)
        elif isinstance(reply, Collected):
            for error in reply.errors:
                require_room(self._workspace.parents[1], error.message)
        elif isinstance(reply, messages.Crashed):
            require_room(self._workspace.parents[1], reply.error)
            raise CannotRun(f"pytest or maremark failed in a worker, outside any test: {reply.error}")
        return reply

    def expect(self, kind: type[M], timeout: float | None = None) -> M:
        reply = self.receive(timeout)
        if not isinstance(reply, kind):
            self.lost = WorkerLost(self, f"{type(reply).__name__} in place of {kind.__name__}")
            raise self.lost
        return reply

    def _exit_status(self, wait: float) -> str:
        deadline = system.seconds() + wait
        while True:
            with contextlib.suppress(OSError, ValueError):
                return system.describe_exit(int((self._workspace / "status").read_text(encoding="ascii")))
            if system.seconds() >= deadline:
                return ""
            time.sleep(0.005)

    @property
    def output(self) -> str:
        return tail(self._workspace / "log")


def _failure_in(event: Event) -> str:
    if isinstance(event, Property) and event.failure:
        return event.failure.message or "it failed"
    return (event.reason or "it failed") if isinstance(event, Benchmark) and event.status in ("fail", "invalid") else ""


class StartFailed(CannotRun):
    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class Interpreter(NamedTuple):
    hash_seed: int
    padding: int
    """Bytes of environment. Its size moves the stack, and so it is one more thing to vary between groups."""


class _Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    home: Path


@dataclass
class Launcher:
    """Starts groups of workers. The members of one group are forks of one fresh interpreter."""

    program: Sequence[str]
    folder: Path
    timeout: float
    preload: list[str] = field(default_factory=list)
    audits: dict[str, Audit] = field(default_factory=dict)
    """By tree, over all its workers."""
    failed_sessions: dict[str, str] = field(default_factory=dict)
    """By tree, how a worker's pytest ended in failure after all its items."""
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(10_000))
    _ahead: dict[Interpreter, _Started] = field(default_factory=dict)

    def start_ahead(self, interpreter: Interpreter) -> None:
        """For a later group. It waits for its job, and ends with us or with `close`."""
        if interpreter not in self._ahead:
            self._ahead[interpreter] = self._spawn(interpreter)

    def close(self) -> None:
        while self._ahead:
            process = self._ahead.popitem()[1].process
            system.kill_group(process.pid)
            _stop(process)

    @contextlib.contextmanager
    def group(self, assignments: Sequence[Assignment], hash_seed: int, padding: int = 0) -> Iterator[list[Worker]]:
        """Workers that have collected. On the way out, all that they started is gone."""
        interpreter = Interpreter(hash_seed, padding)
        self.start_ahead(interpreter)
        process, home = self._ahead.pop(interpreter)
        assignments = [
            msgspec.structs.replace(one, workspace=str(home / str(index)), bytecode=str(self.folder / "bytecode"))
            for index, one in enumerate(assignments)
        ]
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            stack.callback(_stop, process)
            for assignment in assignments:
                os.makedirs(assignment.workspace)
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            job = Job(port=server.getsockname()[1], token=secrets.token_hex(16), assignments=assignments)
            (home / JOB_FILE).write_bytes(msgspec.json.encode(job))
            assert process.stdin is not None
            with contextlib.suppress(OSError):  # a launcher that has died shows when nothing connects
                os.write(process.stdin.fileno(), b"\n")
            workers = self._connect(server, job, process, home, stack)
            for index, worker in enumerate(workers):
                try:
                    worker.collected = worker.expect(Collected, max(self.timeout, MIN_START_TIMEOUT_S))
                except WorkerLost as lost:
                    raise StartFailed(index, f"pytest did not start ({lost.cause}):\n{worker.output}") from None
                self.note(assignments[index].pins.tree, worker.collected.audit)
            yield workers
            self._finish(workers, assignments)

    def _spawn(self, interpreter: Interpreter) -> _Started:
        home = self.folder / str(next(self._numbers))
        home.mkdir()
        dropped = (VARIABLE, "GITHUB_STEP_SUMMARY", "COVERAGE_PROCESS_START")
        environment = {name: value for name, value in git.plain_environment().items() if name not in dropped}
        entries = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries))
        environment |= {"PYTHONHASHSEED": str(interpreter.hash_seed), "MAREMARK_PADDING": "x" * interpreter.padding}
        with (home / "log").open("wb") as log:
            process = subprocess.Popen(
                [*self.program, "group", *self.preload],
                cwd=home,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return _Started(process, home)

    def _connect(
        self,
        server: socket.socket,
        job: Job,
        process: "subprocess.Popen[bytes]",
        home: Path,
        stack: contextlib.ExitStack,
    ) -> list[Worker]:
        server.settimeout(POLL_S)
        greetings = {f"{job.token}{index:04}".encode(): index for index in range(len(job.assignments))}
        deadline = system.seconds() + MIN_START_TIMEOUT_S
        workers = {}
        while greetings:
            try:
                connection, _ = server.accept()
                stack.enter_context(connection).settimeout(10)
                index = greetings.pop(connection.recv(len(job.token) + 4, socket.MSG_WAITALL), None)
            except OSError:
                ended = [path.parent / "log" for path in home.glob("*/status")]
                if process.poll() is not None or ended or system.seconds() > deadline:
                    require_room(self.folder)
                    raise CannotRun(f"a worker did not start:\n{tail((ended or [home / 'log'])[0])}") from None
                continue
            if index is not None:
                workspace = Path(job.assignments[index].workspace)
                workers[index] = Worker(Channel(connection, messages.Reply), workspace, self.timeout)
        return [workers[index] for index in sorted(workers)]

    def _finish(self, workers: list[Worker], assignments: Sequence[Assignment]) -> None:
        for worker in workers:
            worker.send(messages.Finish())
        for worker, assignment in zip(workers, assignments, strict=True):
            if worker.lost:
                continue
            try:
                bye = worker.expect(messages.Bye)
                self.note(assignment.pins.tree, bye.audit)
                failure = f"pytest_sessionfinish set the exit status {bye.exit_code}" if bye.exit_code else ""
            except WorkerLost as lost:
                failure = f"after its tests, pytest ended with {lost.cause}: {worker.output.rpartition(os.linesep)[2]}"
            if failure and worker.ran_items:
                self.failed_sessions.setdefault(assignment.pins.tree, clip(failure, 300))

    def note(self, tree: str, audit: Audit) -> None:
        self.audits[tree] = merged([self.audits.get(tree, Audit()), audit])


def merged(audits: Sequence[Audit]) -> Audit:
    return Audit(
        checked=max((audit.checked for audit in audits), default=0),
        foreign=sorted({name for audit in audits for name in audit.foreign}),
        borrowed_native=sorted({name for audit in audits for name in audit.borrowed_native}),
    )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """The launcher ends its descendants when its input closes, as it also does if we are killed."""
    assert process.stdin is not None
    try:
        process.stdin.close()
        process.wait(5)
    except subprocess.TimeoutExpired:
        pass
    finally:
        system.kill_group(process.pid)
        process.wait()
