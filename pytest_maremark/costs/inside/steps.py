"""Timing the steps of event loops. While one step runs, no other task of that loop can.

asyncio runs each step through `Handle._run`, and trio tells its instruments of each. anyio and the frameworks' test
clients run on one of these two, in whichever thread. uvloop runs its steps in compiled code, so they are not seen.

`time.sleep` and `open` get listeners here too, which tell the *tally* (`sends/tally.py`) when a loop has to wait for
them. Only a session that weighs tests has these hooks, since a test could notice them.
"""

import contextlib
import functools
import sys
import time
from _thread import get_ident
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from pytest_maremark import system
from pytest_maremark.session.like_importlib_bootstrap import Afterwards, with_a_listener
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .clock import Clock
from .sends.library_hooks import call_before, hook_on_import
from .sends.records import Place
from .sends.tally import Tally, barrier

__builtins__ = REAL_BUILTINS

SLEEP = "time.sleep"
FILES = "files"
_OPEN_FILES_FOR_THEIR_CALLER = {"pathlib", "shutil", "gzip", "bz2", "lzma", "zipfile", "tarfile", "tempfile"}


@dataclass
class Step:
    began: float
    """The time of our clock, which stands still while the code waits for a core."""
    began_ns: int
    microseconds: float = 0
    samples: list[tuple[int, tuple[Place, ...]]] = field(default_factory=list)
    """Each has the wall time, and the project's lines that held the loop then. `holds.py` adds them."""


class Steps:
    """Hears of every step of an event loop. It must be made before the project is imported."""

    def __init__(self, clock: Clock) -> None:
        self.open_by_thread: dict[int, Step] = {}
        self.has_an_unseen_loop = False
        self.test = ""
        """The test that is running. Its session sets this."""
        self._tests_under_trio: set[str] = set()
        self._clock = clock
        self._on_end: Callable[[Step], object] | None = None
        hook_on_import({"asyncio.events": self._hook_asyncio, "trio": self._hook_trio, "uvloop": self._hook_uvloop})
        _hook_sleep()
        barrier.add_audit_hook({"open": _on_open})

    @contextlib.contextmanager
    def heard_by(self, on_end: Callable[[Step], object]) -> Iterator[None]:
        """Has `on_end` called with each step that ends in this context. A tally must be running."""
        self.has_an_unseen_loop = False
        self._on_end = on_end
        try:
            yield
        finally:
            self._on_end = None
            self.open_by_thread.clear()

    @property
    def is_under_trio(self) -> bool:
        """Whether trio has run a step of the present test, in this run or in an earlier one."""
        return self.test in self._tests_under_trio

    def _begin_under_trio(self, _task: object) -> None:
        self._tests_under_trio.add(self.test)
        self.begin()

    def begin(self, *_: object) -> Afterwards | None:
        if self._on_end is None:
            return None
        self.open_by_thread[get_ident()] = Step(self._clock.start(), system.Clocks.wall_ns())
        return self.end

    def end(self, *_: object) -> None:
        step = self.open_by_thread.pop(get_ident(), None)
        if step and self._on_end:
            step.microseconds = self._clock.stop() - step.began
            self._on_end(step)

    def _hook_asyncio(self, events: Any) -> None:
        call_before(events.Handle, "_run", self.begin)

    def _hook_trio(self, trio: Any) -> None:
        """The first task of every run of trio is its `init`, which is the first chance to add an instrument."""
        instrument = _TrioInstrument(barrier(self._begin_under_trio), barrier(self.end))

        def add_the_instrument(arguments: tuple[Any, ...], _options: object) -> None:
            with barrier:
                arguments[0].instruments.add_instrument(instrument)

        runner_class = trio._core._run.Runner
        runner_class.init = with_a_listener(runner_class.init, add_the_instrument)

    def _hook_uvloop(self, uvloop: Any) -> None:
        def note_the_loop(*_: object) -> None:
            self.has_an_unseen_loop = True

        call_before(uvloop.Loop, "run_until_complete", note_the_loop)


class _TrioInstrument:
    """trio looks for the methods of its `Instrument` on any object."""

    def __init__(self, before: Callable[[object], object], after: Callable[[object], object]) -> None:
        self.before_task_step = before
        self.after_task_step = after


def _on_open(_arguments: object) -> None:
    """Only a file that the project opens itself counts. A library may well load a template or a module only once."""
    tally = Tally.running
    if not tally:
        return
    opener: FrameType | None = sys._getframe(2)
    while opener and str(opener.f_globals.get("__name__")).partition(".")[0] in _OPEN_FILES_FOR_THEIR_CALLER:
        opener = opener.f_back
    if opener and tally.senders.is_the_projects(opener):
        tally.add_if_blocking(FILES, "a file")


class _LikeABuiltIn(staticmethod):  # type: ignore[type-arg]
    """A built-in function does not become a method in a class, and is pickled by its name."""

    def __reduce__(self) -> str:
        return self.__func__.__name__


@functools.cache
def _hook_sleep() -> None:
    def listener(_arguments: object, _options: object) -> None:
        if Tally.running:
            with barrier:
                Tally.running.add_if_blocking("sleeps", SLEEP)

    time.sleep = _LikeABuiltIn(with_a_listener(time.sleep, listener))
