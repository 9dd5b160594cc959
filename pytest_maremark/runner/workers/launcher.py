"""Starting groups of workers, and noting how each worker ended.

A group starts in four steps:

1. The launcher starts a fresh interpreter (`interpreter.py`) in a folder of its own. This can be done well ahead.
2. It listens on a loopback port, writes the job into that folder, and sends the interpreter one byte.
3. The interpreter starts a worker for each assignment. Each connects, and greets with the job's token and its index.
4. Each worker collects its tests, and sends `Collected`.

An *assignment* says how one worker runs pytest (`messages.py`). Its *clearance* says what effects it may have, and a
*permit* puts that into force (`effects/permits.py`). An effect that was denied is a *refusal*. An *audit* says where a
process imported the project from.
"""

import contextlib
import math
import os
import re
import secrets
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from pytest_maremark import system
from pytest_maremark.effects.notes import Note
from pytest_maremark.effects.runs import Run, Runs
from pytest_maremark.errors import CannotRun
from pytest_maremark.record.events import Audit
from pytest_maremark.record.text import clip
from pytest_maremark.source.trees.scratch import remove, require_room, tail

from . import messages
from .channel import Channel, read_greeting
from .controller import POLL_S, WorkerController, WorkerLost
from .environment import plain_environment
from .interpreter import PROGRAM
from .messages import JOB_FILE, Assignment, Collected, Job

MIN_START_TIMEOUT_S = 300
"""The least time that pytest gets to start and collect, which may be slow even where the tests are quick."""
_GREETING_TIMEOUT_S = 10
"""How long a new connection may stay silent, so that one which is not a worker's cannot hold up the start."""
_TOKEN_BYTES = 16
"""The size of the random token by which a worker is told from any other process that finds the port."""
_INDEX_DIGITS = 4
"""The width of the index in a greeting, as `plugin/worker/serving.py` writes it."""
_MAX_CAUSE_CHARACTERS = 300
"""The cause of a failed start or ending is cut to this length, since it goes into one line of a verdict."""

_PYTESTS_PREFIX = re.compile(r"^(INTERNALERROR>|E )")
_EXCEPTION_LINE = re.compile(r"[\w.]+: ")


class StartFailed(CannotRun):
    """A worker was lost before it had collected its tests."""

    def __init__(self, index: int, lost: WorkerLost, output: str, tree: str, refusal: Note | None) -> None:
        super().__init__(f"pytest did not start ({lost.cause}):\n{output}")
        self.index = index
        """The worker's place in its group."""
        self.refusal = refusal
        """What its confinement refused, which is then taken to be the cause."""
        self.cause = refusal.as_a_reason if refusal else _cause_of_a_failed_start(lost, output, tree)


def _cause_of_a_failed_start(lost: WorkerLost, output: str, tree: str) -> str:
    """Sums up a worker's output in one line: the conftest.py that did not load, if any, and the last exception."""
    lines = [_PYTESTS_PREFIX.sub("", line).strip() for line in output.splitlines()]
    if not lines:
        lines = [lost.cause]
    conftest_lines = [line for line in lines if "while loading conftest" in line]
    exception_lines = [line for line in lines if _EXCEPTION_LINE.match(line)]
    last_line = exception_lines[-1] if exception_lines else lines[-1]
    cause = " ".join([*conftest_lines[:1], last_line])
    return clip(cause.replace(tree + os.sep, ""), _MAX_CAUSE_CHARACTERS)


class Interpreter(NamedTuple):
    """A fresh Python process, which imports pytest and waits for its job."""

    process: "subprocess.Popen[bytes]"
    home: Path
    """Its current folder, which holds its log, its job and a workspace for each worker."""


class Ending(NamedTuple):
    """What a process reported about itself, after its collection or at its end."""

    tree: str
    audit: Audit
    """Where it had imported the project from."""
    failure: str = ""
    """How its pytest ended in failure after all its items, if it did."""
    peak_bytes: int = 0


@dataclass
class Launcher:
    """Starts groups of workers, from any thread. The members of one group are forks of one fresh interpreter."""

    folder: Path
    """The temporary folder of the whole run."""
    timeout: float
    """The seconds that a worker may take for one answer."""
    runs: Runs
    preload: list[str] = field(default_factory=list)
    """The modules that an interpreter imports before it forks, beside pytest and us."""
    keep_logs: bool = False
    deadline: float = math.inf
    """The time at which its workers are given up, however they are getting on."""
    interrupted: threading.Event = field(default_factory=threading.Event)
    """Setting this gives its workers up at once."""
    endings: list[Ending] = field(default_factory=list)

    @contextlib.contextmanager
    def interpreter(self, hash_seed: int, padding: int = 0) -> Iterator[Interpreter]:
        """Starts an interpreter for one group, and ends it with the block.

        `padding` bytes are added to its environment. They move the stack, which is one more thing to vary between
        groups.
        """
        home = Path(tempfile.mkdtemp(dir=self.folder))
        environment = plain_environment() | {"PYTHONHASHSEED": str(hash_seed), "MAREMARK_PADDING": "x" * padding}
        with contextlib.ExitStack() as stack:
            if not self.keep_logs:
                stack.callback(remove, home)
            log = stack.enter_context((home / "log").open("wb"))
            argv = [*PROGRAM, "group", *self.preload]
            # The interpreter ends all its descendants when its input closes, which also happens if we are killed.
            process = stack.enter_context(
                system.started(argv, cwd=home, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log)
            )
            yield Interpreter(process, home)

    @contextlib.contextmanager
    def group(
        self, assignments: Sequence[Assignment], interpreter: Interpreter | None = None
    ) -> Iterator[list[WorkerController]]:
        """Yields a worker for each assignment, once all have collected. Raises StartFailed if one does not get so far.

        The workers end with their interpreter, and so does all that they started.
        """
        with contextlib.ExitStack() as stack:
            permits = stack.enter_context(contextlib.ExitStack())  # entered first, to outlast the workers' teardown
            if interpreter is None:
                interpreter = stack.enter_context(self.interpreter(assignments[0].settings.hash_seed))
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            _, port = server.getsockname()
            job, runs = self._make_job(assignments, interpreter.home, port, permits)
            _hand_over(job, interpreter)
            workers = self._connect(server, job, runs, interpreter, stack)
            trees = [assignment.pins.tree for assignment in assignments]
            for index, worker in enumerate(workers):
                self._wait_for_collection(worker, index, trees[index])
            yield workers
            self._finish(workers, trees)

    def _make_job(
        self, assignments: Sequence[Assignment], home: Path, port: int, permits: contextlib.ExitStack
    ) -> tuple[Job, list[Run]]:
        """Gives each assignment a workspace and a permit. Returns the job, and the run that each permit belongs to."""
        job = Job(port=port, token=secrets.token_hex(_TOKEN_BYTES), assignments=[])
        runs = []
        for index, assignment in enumerate(assignments):
            workspace = home / str(index)
            workspace.mkdir()
            run = permits.enter_context(self.runs.begin(assignment.clearance, workspace, (port,)))
            runs.append(run)
            completed = structs.replace(
                assignment, permit=run.permit, workspace=str(workspace), bytecode=str(self.folder / "bytecode")
            )
            job.assignments.append(completed)
        return job, runs

    def _connect(
        self, server: socket.socket, job: Job, runs: list[Run], interpreter: Interpreter, stack: contextlib.ExitStack
    ) -> list[WorkerController]:
        """Accepts connections until every worker has greeted. Returns the workers in the order of their assignments."""
        server.settimeout(POLL_S)
        awaited_greetings = {}
        for index in range(len(job.assignments)):
            awaited_greetings[f"{job.token}{index:0{_INDEX_DIGITS}}".encode()] = index
        deadline = system.seconds() + MIN_START_TIMEOUT_S
        workers = {}
        while awaited_greetings:
            try:
                connection, _ = server.accept()
                stack.enter_context(connection)
                connection.settimeout(_GREETING_TIMEOUT_S)
                greeting = read_greeting(connection, len(job.token) + _INDEX_DIGITS)
            except OSError:  # most often the timeout of one poll
                self._require_workers_to_be_starting(interpreter, deadline)
                continue
            if greeting in awaited_greetings:
                index = awaited_greetings.pop(greeting)
                workspace = Path(job.assignments[index].workspace)
                channel = Channel[messages.ToController](connection, messages.ToController)
                workers[index] = WorkerController(
                    channel, runs[index], workspace, self.timeout, self.deadline, self.interrupted
                )
        return [workers[index] for index in sorted(workers)]

    def _require_workers_to_be_starting(self, interpreter: Interpreter, deadline: float) -> None:
        """Raises CannotRun if the interpreter or one of its workers has exited, or if their time is up."""
        logs_of_dead_workers = [status_file.parent / "log" for status_file in interpreter.home.glob("*/status")]
        interpreter_has_exited = interpreter.process.poll() is not None
        if interpreter_has_exited or logs_of_dead_workers or system.seconds() > deadline:
            require_room(self.folder)
            log = logs_of_dead_workers[0] if logs_of_dead_workers else interpreter.home / "log"
            raise CannotRun(f"a worker did not start:\n{tail(log)}") from None

    def _wait_for_collection(self, worker: WorkerController, index: int, tree: str) -> None:
        try:
            worker.collected = worker.expect(Collected, max(self.timeout, MIN_START_TIMEOUT_S))
        except WorkerLost as lost:
            raise StartFailed(index, lost, worker.output, tree, worker.new_refusal()) from None
        worker.refusal_at_its_start = worker.new_refusal()
        worker.has_collected = True
        self.endings.append(Ending(tree, worker.collected.audit))

    def _finish(self, workers: Sequence[WorkerController], trees: Sequence[str]) -> None:
        """Lets the workers end their pytest runs, all at once, and notes how each one ended."""
        for worker in workers:
            worker.send(messages.Finish())
        endings = []
        for worker, tree in zip(workers, trees, strict=True):
            if not worker.lost:
                endings.append(_wait_for_ending(worker, tree))
        self.endings.extend(endings)


def _hand_over(job: Job, interpreter: Interpreter) -> None:
    """Writes the job's file, and tells the interpreter that it is ready."""
    (interpreter.home / JOB_FILE).write_bytes(msgspec.json.encode(job))
    assert interpreter.process.stdin is not None
    with contextlib.suppress(OSError):  # a dead interpreter is noticed when no worker connects
        os.write(interpreter.process.stdin.fileno(), b"\n")


def _wait_for_ending(worker: WorkerController, tree: str) -> Ending:
    """Returns how a worker ended that was told to finish. A failure counts only if the worker has run an item."""
    try:
        bye = worker.expect(messages.Bye)
        failure = f"pytest_sessionfinish set the exit status {bye.exit_code}" if bye.exit_code else ""
    except WorkerLost as lost:
        bye = messages.Bye(Audit(), exit_code=1)
        last_line = worker.output.rpartition("\n")[2]
        failure = clip(f"after its tests, pytest ended with {lost.cause}: {last_line}", _MAX_CAUSE_CHARACTERS)
    if not worker.has_run_items:
        failure = ""
    return Ending(tree, bye.audit, failure, bye.peak_bytes)


def merged(audits: Sequence[Audit]) -> Audit:
    """Returns one audit of imports that stands for those of several processes."""
    foreign: set[str] = set()
    borrowed_native: set[str] = set()
    for audit in audits:
        foreign.update(audit.foreign)
        borrowed_native.update(audit.borrowed_native)
    return Audit(
        checked=max((audit.checked for audit in audits), default=0),
        foreign=sorted(foreign),
        borrowed_native=sorted(borrowed_native),
    )
