"""The controller's end of the conversation with one worker.

The controller waits for an answer in short polls. Between two of them it checks whether the worker has died, has been
refused something by its confinement, or has taken too long. The worker is then *lost*, and stays so.

*Confinement* lets a run write, connect to and signal only what is its own (`effects/`). Each attempt beyond that is a
*refusal*, which the worker's `Run` lists as a `Note`.
"""

import contextlib
import math
import select
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from pytest_maremark import system
from pytest_maremark.effects.notes import Note
from pytest_maremark.effects.runs import Run
from pytest_maremark.errors import CannotRun
from pytest_maremark.record.events import Benchmark, Event, Property, Test
from pytest_maremark.source.trees.scratch import require_room, tail

from . import messages
from .channel import Channel
from .messages import Collected, Message

Expected = TypeVar("Expected", bound=Message)

POLL_S = 0.25
"""How long one wait on a socket lasts, and so how soon a dead worker or an interruption is noticed."""
SECONDS_AFTER_A_REFUSAL = 2
"""How long a test that was refused something gets to end by itself.

Its run no longer counts, and it might go on waiting for its database for minutes.
"""
_EXIT_STATUS_WAIT_S = 2
"""How long the worker's interpreter gets to write down the exit status, once the connection has closed."""
_EXIT_STATUS_POLL_S = 0.005
"""The pause between two attempts to read that status."""
_FIRST_ANSWER_WAIT_S = 60
"""How long `first_to_speak` waits, unless its caller sets another limit."""


class WorkerLost(Exception):
    """A worker will give no more answers, as when it has crashed or has been silent for too long."""

    def __init__(self, cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.timed_out = timed_out

    def closing(self, case: str) -> Benchmark:
        """Returns the last line for the benchmark that the worker was running."""
        if self.timed_out:
            return Benchmark(case=case, status="timeout", reason=self.cause)
        return Benchmark(case=case, status="fail", reason=f"its process ended with {self.cause}")


class WorkerController:
    """Sends one worker its requests, and is its watchdog."""

    collected: Collected
    """The worker's first message. The launcher sets this before it hands the worker out."""

    def __init__(
        self,
        channel: Channel[messages.ToController],
        run: Run,
        workspace: Path,
        timeout: float,
        deadline: float,
        interrupted: threading.Event,
    ) -> None:
        """`timeout` is the seconds that one answer may take. No wait goes on past `deadline`, or `interrupted`."""
        self.run = run
        self.timeout = timeout
        self.interrupted = interrupted
        self.lost: WorkerLost | None = None
        self.has_collected = False
        self.has_run_items = False
        self.refusal_at_its_start: Note | None = None
        """The first thing that its confinement refused while pytest started and collected."""
        self._channel = channel
        self._workspace = workspace
        self._scratch_folder = workspace.parents[1]
        self._deadline = deadline
        self._reported_refusals = 0
        channel.connection.settimeout(POLL_S)

    @property
    def output(self) -> str:
        """The last lines that the worker has printed."""
        return tail(self._workspace / "log")

    def fileno(self) -> int:
        """Lets `select` wait for this worker."""
        return self._channel.connection.fileno()

    def new_refusal(self) -> Note | None:
        """Returns the first thing that the worker's confinement has refused since the last call, if there is one."""
        refusals = self.run.refusals
        new_refusals = refusals[self._reported_refusals :]
        self._reported_refusals = len(refusals)
        return new_refusals[0] if new_refusals else None

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):  # a dead worker is noticed when its answer is due
            self._channel.send(message)

    def expect(self, kind: type[Expected], timeout: float | None = None) -> Expected:
        """Does what `receive` does, and gives the worker up if the message is of another kind."""
        reply = self.receive(timeout)
        if not isinstance(reply, kind):
            self.lost = WorkerLost(f"{type(reply).__name__} in place of {kind.__name__}")
            raise self.lost
        return reply

    def receive(self, timeout: float | None = None) -> Message:
        """Returns the worker's next message.

        It raises WorkerLost if none will come, and CannotRun for a failure that says nothing about the project.
        """
        limit = timeout or self.timeout
        deadline = min(system.seconds() + limit, self._deadline)
        refused_at = math.inf
        while self.lost is None:
            if self.interrupted.is_set():
                self.lost = WorkerLost("an interruption")
                break
            try:
                reply = self._channel.receive()
                self._inspect(reply)
                return reply
            except TimeoutError:
                refusals = self.run.refusals[self._reported_refusals :] if self.has_collected else []
                if refusals:
                    refused_at = min(refused_at, system.seconds())
                # A crash need not close the socket, since a child of the worker may hold it open.
                exit_status = self._exit_status(wait_s=0)
                if exit_status:
                    self.lost = WorkerLost(exit_status)
                elif system.seconds() > refused_at + SECONDS_AFTER_A_REFUSAL:
                    self.lost = WorkerLost(refusals[0].as_a_reason)
                elif system.seconds() > deadline:
                    self.lost = WorkerLost(f"no result within {limit:g} s", timed_out=True)
            except (EOFError, OSError):
                exit_status = self._exit_status(wait_s=_EXIT_STATUS_WAIT_S)
                self.lost = WorkerLost(exit_status or "a closed connection")
        require_room(self._scratch_folder, self.output)
        raise self.lost

    def _inspect(self, reply: Message) -> None:
        """Notes that an item has run. Raises CannotRun if the reply tells of a full disk, or of a fault of ours."""
        if isinstance(reply, messages.Finished):
            self.has_run_items = True
            for event in reply.events:
                failure = _failure_message_in(event)
                if failure:
                    require_room(self._scratch_folder, failure)
        elif isinstance(reply, Collected):
            for error in reply.errors:
                require_room(self._scratch_folder, error.message)
        elif isinstance(reply, messages.Crashed):
            require_room(self._scratch_folder, reply.error)
            raise CannotRun(f"pytest or maremark failed in a worker, outside any test: {reply.error}")

    def _exit_status(self, wait_s: float) -> str:
        """Returns how the worker ended, as its interpreter wrote it down, or "" if that is not known in time."""
        deadline = system.seconds() + wait_s
        while True:
            with contextlib.suppress(OSError, ValueError):  # the file is missing, or still empty
                exit_code = int((self._workspace / "status").read_text(encoding="ascii"))
                return system.describe_exit(exit_code)
            if system.seconds() >= deadline:
                return ""
            time.sleep(_EXIT_STATUS_POLL_S)


def first_to_speak(workers: Sequence[WorkerController], seconds: float = _FIRST_ANSWER_WAIT_S) -> int | None:
    """Waits for workers that each owe an answer. Returns the index of the first that has one, or None if none does."""
    deadline = system.seconds() + min(seconds, workers[0].timeout)
    while system.seconds() < deadline and not workers[0].interrupted.is_set():
        readable, _, _ = select.select(workers, [], [], POLL_S)
        if readable:
            return workers.index(readable[0])
    return None


def _failure_message_in(event: Event) -> str:
    """Returns what the event says of a failure, or "" if it reports none."""
    if isinstance(event, Property | Test) and event.failure:
        return event.failure.message or "it failed"
    if isinstance(event, Benchmark) and event.status in ("fail", "invalid"):
        return event.reason or "it failed"
    return ""
