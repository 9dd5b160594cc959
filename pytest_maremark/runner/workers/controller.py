"""The controller's end of the conversation with one worker."""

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

M = TypeVar("M", bound=Message)
POLL_S = 0.25
SECONDS_AFTER_A_REFUSAL = 2
"""For a test to end by itself. Its run no longer counts, and it may go on waiting for its database for minutes."""


class WorkerLost(Exception):
    """It crashed, or it was silent for too long."""

    def __init__(self, cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.timed_out = timed_out

    def closing(self, case: str) -> Benchmark:
        if self.timed_out:
            return Benchmark(case=case, status="timeout", reason=self.cause)
        return Benchmark(case=case, status="fail", reason=f"its process ended with {self.cause}")


class WorkerController:
    """Sends one worker its requests, and is its watchdog."""

    collected: Collected

    def __init__(
        self,
        channel: Channel[messages.ToController],
        run: Run,
        workspace: Path,
        timeout: float,
        deadline: float,
        interrupted: threading.Event,
    ) -> None:
        self.interrupted = interrupted
        self._channel = channel
        self._workspace = workspace
        self.timeout = timeout
        self._deadline = deadline
        self.lost: WorkerLost | None = None
        self.ran_items = self.has_collected = False
        self.run = run
        self.refusal_at_its_start: Note | None = None
        self._refusals_told = 0
        channel.connection.settimeout(POLL_S)

    def fileno(self) -> int:
        return self._channel.connection.fileno()

    def new_refusal(self) -> Note | None:
        """Returns the first of those that its run has met since this was last asked."""
        refusals = self.run.refusals
        new, self._refusals_told = refusals[self._refusals_told :], len(refusals)
        return next(iter(new), None)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):  # a dead worker shows when its answer is due
            self._channel.send(message)

    def receive(self, timeout: float | None = None) -> Message:
        limit = timeout or self.timeout
        deadline = min(system.seconds() + limit, self._deadline)
        refused_at = math.inf
        while self.lost is None:
            if self.interrupted.is_set():
                self.lost = WorkerLost("an interruption")
                break
            try:
                return self._checked(self._channel.receive())
            except TimeoutError:
                # A child of a crashed worker may hold the socket open.
                if self.has_collected and (refusals := self.run.refusals[self._refusals_told :]):
                    refused_at = min(refused_at, system.seconds())
                if status := self._exit_status(wait=0):
                    self.lost = WorkerLost(status)
                elif system.seconds() > refused_at + SECONDS_AFTER_A_REFUSAL:
                    self.lost = WorkerLost(refusals[0].as_a_reason)
                elif system.seconds() > deadline:
                    self.lost = WorkerLost(f"no result within {limit:g} s", timed_out=True)
            except (EOFError, OSError):
                self.lost = WorkerLost(self._exit_status(wait=2) or "a closed connection")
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
            self.lost = WorkerLost(f"{type(reply).__name__} in place of {kind.__name__}")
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


def first_to_speak(workers: Sequence[WorkerController], seconds: float = 60) -> int | None:
    """Of workers that each owe an answer."""
    deadline = system.seconds() + min(seconds, workers[0].timeout)
    while system.seconds() < deadline and not workers[0].interrupted.is_set():
        if speaking := select.select(workers, [], [], POLL_S)[0]:
            return workers.index(speaking[0])
    return None


def _failure_in(event: Event) -> str:
    if isinstance(event, Property | Test) and event.failure:
        return event.failure.message or "it failed"
    return (event.reason or "it failed") if isinstance(event, Benchmark) and event.status in ("fail", "invalid") else ""
