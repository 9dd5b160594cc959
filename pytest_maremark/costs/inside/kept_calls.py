"""Keeping one of a test's calls, so that it can be made again with no effect outside.

A fork at the call holds all that it needs, so its arguments need not pickle. That fork is confined, and runs none of
the project's code. It forks again for each trial.
"""

import collections
import contextlib
import gc
import inspect
import io
import pickle
import select
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, Protocol

from pytest_maremark.costs import thresholds
from pytest_maremark.effects import sandbox
from pytest_maremark.session.job import Address

from . import lines
from .clock import Clock
from .lines import Line
from .runs import Instruments

if sys.platform == "linux":
    import posix  # the test may have replaced parts of `os`

TIMED_OUT, DIED = "timed out", "died"
_LEAST_WAIT_SECONDS = 0.005
_SIGKILL = 9
_MOST_STEPS = 2**19
"""Of a generator, which may have no end."""


@dataclass
class Call:
    function: Callable[..., Any]
    code: CodeType | None
    arguments: dict[str, Any]
    """By the names of its parameters."""
    is_cached: bool = False
    """Its callers get to it through a cache, so they would not make it again."""
    has_helpers: bool = False
    """The project had threads at work, which the fork lacks."""

    @staticmethod
    def running_in(frame: FrameType, instruments: Instruments) -> "Call":
        """The frame is at the start of its function."""
        code, values = frame.f_code, dict(frame.f_locals)
        cells = tuple(CellType(values[name]) if name in values else CellType() for name in code.co_freevars)
        function = instruments.spans.function_with(code) or FunctionType(code, frame.f_globals, None, None, cells)
        names = inspect.getargs(code)
        arguments = {name: values[name] for name in (*names.args, names.varargs, names.varkw) if name}
        known_as: Any = frame.f_globals.get(code.co_qualname.partition(".")[0])
        for name in code.co_qualname.split(".")[1:]:
            known_as = inspect.getattr_static(known_as, name, None)
        return Call(function, code, arguments, "cache" in type(known_as).__name__)

    def with_names(self, names: Sequence[str]) -> dict[str, str]:
        """Returns for each of its parameters the name that it has on the other tree, which has these."""
        places = zip(self.arguments, names, strict=False)
        renamed = {own: other for own, other in places if own not in names and other not in self.arguments}
        return {own: renamed.get(own, own) for own in self.arguments}

    def ready(self, arguments: dict[str, Any]) -> Callable[[], object]:
        """Returns a function that makes the call with these arguments, and takes it to its end."""
        given, named = [], dict(arguments)
        if code := self.code:
            names = inspect.getargs(code)
            given = [*map(named.pop, names.args[: code.co_argcount]), *named.pop(names.varargs or "", ())]
            named |= named.pop(names.varkw or "", {})
        function = self.function
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            import asyncio

            asyncio._set_running_loop(None)
            loop = asyncio.new_event_loop()
            return lambda: loop.run_until_complete(_awaited(function(*given, **named)))
        return lambda: _drained(function(*given, **named))


def _drained(result: object) -> None:
    """One tree may return a list where the other returns an iterator, which has yet to do its work."""
    if isinstance(result, Iterator) and not isinstance(result, io.IOBase):
        collections.deque(islice(result, _MOST_STEPS), maxlen=0)


async def _awaited(result: Any) -> None:
    if not inspect.isasyncgen(result):
        await result
        return
    steps = 0
    async for _ in result:
        if (steps := steps + 1) >= _MOST_STEPS:
            return


class Trial(Protocol):
    """It is made in the gate, and runs in a fork that cannot have effects."""

    @property
    def needs_a_fresh_fork(self) -> bool:
        """Otherwise it may follow other trials in theirs."""

    def run(self, call: Call, instruments: Instruments) -> Any: ...


class _Nowhere(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return len(data)


if sys.platform == "linux":
    _confining: list[Address] = []
    _lines: list[Line] = []
    _has_hung = False
    """A fork did, so the next one would too."""

    def confine_before_other_fork_hooks() -> None:
        """Hooks run in the order in which they were registered, so this must come before the project is imported."""

        def confine() -> None:
            if _confining:
                try:
                    sys.setprofile(None)
                    tracemalloc.stop()
                    gc.disable()  # a finaliser could have effects before the sandbox is closed
                    posix.setsid()
                    line = lines.call(_confining.pop())
                    sandbox.confine(keep_open=line.fileno())
                    _lines.append(line)
                except BaseException:
                    posix._exit(1)

        posix.register_at_fork(after_in_child=confine)

    def keep(call: Call, label: object, instruments: Instruments) -> bool:
        """Returns whether a process now holds the call. It has called the gate, and sent it the label."""
        if _has_hung:
            return False
        call.has_helpers = instruments.places.other_threads_run_the_project()
        _confining.append(instruments.gate)
        with warnings.catch_warnings(action="ignore"):  # about threads, which the fork does without
            child = posix.fork()
        _confining.clear()
        if child:
            return _has_handed_over(child)
        try:
            line = _lines.pop()
            if not posix.fork():  # so that the session has no child
                line.send(label)
                _serve(line, call, instruments)
            posix._exit(0)
        finally:
            posix._exit(1)

    def _has_handed_over(child: int) -> bool:
        """A library's fork handlers may wait in the child for threads that it lacks, as gRPC's do."""
        global _has_hung
        with contextlib.closing(io.FileIO(posix.pidfd_open(child))) as process:
            waiting = select.poll()
            waiting.register(process, select.POLLIN)
            if not _wait(waiting, child, thresholds.SECONDS_TO_FORK):
                _has_hung = True
                posix.kill(child, _SIGKILL)
        return posix.waitpid(child, 0)[1] == 0

    def _serve(line: Line, call: Call, instruments: Instruments) -> None:
        sys.dont_write_bytecode = True
        sys.stdout = sys.stderr = io.TextIOWrapper(
            _Nowhere(), errors="ignore", write_through=True
        )  # a buffer would look like a leak
        spans = instruments.spans
        spans.listener = None
        spans.open.clear()
        spans.threads.clear()
        spans.choose(instruments.changed_lines, instruments.changed_lines)
        gc.freeze()
        while True:
            trials, seconds = line.recv()  # it raises when the gate is done
            results: list[Any] = []
            while rest := trials[len(results) :]:
                results += _in_a_fork(
                    line, call, instruments, rest[:1] if rest[0].needs_a_fresh_fork else rest, seconds
                )
                if results[-1] == TIMED_OUT:
                    break
            line.send(results)

    def _wait(waiting: "select.poll", child: int, seconds: float) -> dict[int, int]:
        """The time in which the child only waited for a core is added, so a busy machine ends no trial early."""
        waited = _seconds_without_a_core(child)
        while not (ready := dict(waiting.poll(seconds * 1000))):
            earlier, waited = waited, _seconds_without_a_core(child)
            seconds = waited - earlier
            if seconds < _LEAST_WAIT_SECONDS:
                break
        return ready

    def _seconds_without_a_core(pid: int) -> float:
        with contextlib.suppress(OSError), io.FileIO(f"/proc/{pid}/schedstat") as file:
            return int(file.readall().split()[1]) / 1e9
        return 0

    def _in_a_fork(
        line: Line, call: Call, instruments: Instruments, trials: Sequence[Trial], seconds: float
    ) -> list[Any]:
        reading, writing = (Connection(end) for end in posix.pipe())
        if not (child := posix.fork()):
            try:
                line.close()
                sandbox.forbid_processes()
                instruments.clock = Clock()
                for number, trial in enumerate(trials):
                    if number and trial.needs_a_fresh_fork:
                        break
                    writing.send(trial.run(call, instruments))
                writing.send_bytes(b"")
            finally:
                posix._exit(0)
        writing.close()
        results: list[Any] = []
        waiting = select.poll()
        for end in (reading, line):  # the gate says nothing meanwhile, unless it has gone
            waiting.register(end.fileno(), select.POLLIN)
        try:
            while (ready := _wait(waiting, child, seconds)) and line.fileno() not in ready:
                if not (answer := reading.recv_bytes()):
                    return results
                results.append(pickle.loads(answer))
            return [*results, TIMED_OUT]
        except EOFError:
            return [*results, DIED]
        finally:
            reading.close()
            with contextlib.suppress(OSError):
                posix.kill(child, _SIGKILL)
                posix.waitpid(child, 0)
