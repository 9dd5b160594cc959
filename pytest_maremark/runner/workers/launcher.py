"""Starting fresh pytest processes that do as they are told."""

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
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.bootstrap.sitecustomize import VARIABLE
from pytest_maremark.source.trees.scratch import remove, require_room, tail

from . import messages
from .channel import Channel, read_greeting
from .controller import POLL_S, WorkerController, WorkerLost
from .interpreter import PROGRAM
from .messages import JOB_FILE, Assignment, Collected, Job

# Collection may be slow where tests are quick; its limit is never below this.
MIN_START_TIMEOUT_S = 300
_FILES_OF_A_CI_STEP = {"GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"}
"""A test appends to these to tell the job something, which only the user's own run is to do."""


class StartFailed(CannotRun):
    def __init__(self, index: int, lost: WorkerLost, output: str, tree: str, refusal: Note | None) -> None:
        super().__init__(f"pytest did not start ({lost.cause}):\n{output}")
        self.index, self.refusal = index, refusal
        lines = [re.sub(r"^(INTERNALERROR>|E )", "", line).strip() for line in output.splitlines()] or [lost.cause]
        named = [line for line in lines if "while loading conftest" in line][:1]
        last = next((line for line in reversed(lines) if re.match(r"[\w.]+: ", line)), lines[-1])
        self.cause = refusal.as_a_reason if refusal else clip(" ".join([*named, last]).replace(tree + os.sep, ""), 300)


def plain_environment() -> dict[str, str]:
    """For a process that runs in a copy: the user's variables, without those that would lead it to their outputs."""
    dropped = (VARIABLE, "COVERAGE_PROCESS_", "COVERAGE_FILE", "COVERAGE_RUN")
    environment = {name: value for name, value in git.plain_environment().items() if not name.startswith(dropped)}
    environment |= dict.fromkeys(environment.keys() & _FILES_OF_A_CI_STEP, os.devnull)
    entries = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    return environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, entries))}


class Interpreter(NamedTuple):
    """A fresh one, which has imported pytest and waits for its job."""

    process: "subprocess.Popen[bytes]"
    home: Path


class Ending(NamedTuple):
    tree: str
    audit: Audit
    failure: str = ""
    """How its pytest ended in failure, after all its items."""
    peak_bytes: int = 0


@dataclass
class Launcher:
    """Starts groups of workers, from any thread. The members of one group are forks of one fresh interpreter."""

    folder: Path
    timeout: float
    runs: Runs
    preload: list[str] = field(default_factory=list)
    keep_logs: bool = False
    deadline: float = math.inf
    """When its workers are given up, however they are getting on."""
    interrupted: threading.Event = field(default_factory=threading.Event)
    endings: list[Ending] = field(default_factory=list)

    @contextlib.contextmanager
    def interpreter(self, hash_seed: int, padding: int = 0) -> Iterator[Interpreter]:
        """`padding` is bytes of environment. They move the stack, which is one more thing to vary between groups."""
        home = Path(tempfile.mkdtemp(dir=self.folder))
        environment = plain_environment() | {"PYTHONHASHSEED": str(hash_seed), "MAREMARK_PADDING": "x" * padding}
        with contextlib.ExitStack() as stack:
            if not self.keep_logs:
                stack.callback(remove, home)
            log = stack.enter_context((home / "log").open("wb"))
            argv = [*PROGRAM, "group", *self.preload]
            # It ends all its descendants when its input closes, as that also does if we are killed.
            started = system.started(argv, cwd=home, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log)
            yield Interpreter(stack.enter_context(started), home)

    @contextlib.contextmanager
    def group(
        self, assignments: Sequence[Assignment], interpreter: Interpreter | None = None
    ) -> Iterator[list[WorkerController]]:
        """Workers that have collected. They end with their interpreter, and so does all that they started."""
        with contextlib.ExitStack() as stack:
            permits = stack.enter_context(contextlib.ExitStack())  # they outlast the workers' teardown
            process, home = interpreter or stack.enter_context(self.interpreter(assignments[0].settings.hash_seed))
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            job = Job(port=server.getsockname()[1], token=secrets.token_hex(16), assignments=[])
            runs = []
            for index, assignment in enumerate(assignments):
                (workspace := home / str(index)).mkdir()
                runs.append(run := permits.enter_context(self.runs.begin(assignment.clearance, workspace, (job.port,))))
                places = {"workspace": str(workspace), "bytecode": str(self.folder / "bytecode")}
                job.assignments.append(structs.replace(assignment, permit=run.permit, **places))
            (home / JOB_FILE).write_bytes(msgspec.json.encode(job))
            assert process.stdin is not None
            with contextlib.suppress(OSError):  # an interpreter that has died shows when nothing connects
                os.write(process.stdin.fileno(), b"\n")
            workers = self._connect(server, job, runs, Interpreter(process, home), stack)
            trees = [one.pins.tree for one in assignments]
            for index, worker in enumerate(workers):
                try:
                    worker.collected = worker.expect(Collected, max(self.timeout, MIN_START_TIMEOUT_S))
                except WorkerLost as lost:
                    raise StartFailed(index, lost, worker.output, trees[index], worker.new_refusal()) from None
                worker.refusal_at_its_start = worker.new_refusal()
                worker.has_collected = True
                self.endings.append(Ending(trees[index], worker.collected.audit))
            yield workers
            for worker in workers:
                worker.send(messages.Finish())
            self.endings += [_ending(one, tree) for one, tree in zip(workers, trees, strict=True) if not one.lost]

    def _connect(
        self, server: socket.socket, job: Job, runs: list[Run], interpreter: Interpreter, stack: contextlib.ExitStack
    ) -> list[WorkerController]:
        server.settimeout(POLL_S)
        greetings = {f"{job.token}{index:04}".encode(): index for index in range(len(job.assignments))}
        deadline = system.seconds() + MIN_START_TIMEOUT_S
        workers = {}
        while greetings:
            try:
                connection, _ = server.accept()
                stack.enter_context(connection).settimeout(10)
                index = greetings.pop(read_greeting(connection, len(job.token) + 4), None)
            except OSError:
                ended = [path.parent / "log" for path in interpreter.home.glob("*/status")]
                if interpreter.process.poll() is not None or ended or system.seconds() > deadline:
                    require_room(self.folder)
                    log = (ended or [interpreter.home / "log"])[0]
                    raise CannotRun(f"a worker did not start:\n{tail(log)}") from None
                continue
            if index is not None:
                workspace = Path(job.assignments[index].workspace)
                channel = Channel[messages.ToController](connection, messages.ToController)
                workers[index] = WorkerController(
                    channel, runs[index], workspace, self.timeout, self.deadline, self.interrupted
                )
        return [workers[index] for index in sorted(workers)]


def _ending(worker: WorkerController, tree: str) -> Ending:
    try:
        bye = worker.expect(messages.Bye)
        failure = f"pytest_sessionfinish set the exit status {bye.exit_code}" if bye.exit_code else ""
    except WorkerLost as lost:
        last = worker.output.rpartition("\n")[2]
        bye, failure = messages.Bye(Audit(), 1), clip(f"after its tests, pytest ended with {lost.cause}: {last}", 300)
    return Ending(tree, bye.audit, failure if worker.ran_items else "", bye.peak_bytes)


def merged(audits: Sequence[Audit]) -> Audit:
    return Audit(
        checked=max((audit.checked for audit in audits), default=0),
        foreign=sorted({name for audit in audits for name in audit.foreign}),
        borrowed_native=sorted({name for audit in audits for name in audit.borrowed_native}),
    )
