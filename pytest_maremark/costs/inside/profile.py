"""Profiling one test: the calls under each of the project's functions, with times and peaks beside them.

Counts repeat from run to run, so they say where to look closer. The times are several times too long, and only steer.

Work belongs to the project while the innermost frame that is no library's is the project's. Below such a frame, a
mock, a test's fake, pytest's log handler or another tool's instrumentation is *foreign*, and is left out.
"""

import contextlib
import re
import sys
import threading
import tracemalloc
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from inspect import CO_COROUTINE, CO_OPTIMIZED
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from pytest_maremark import system
from pytest_maremark.session.places import function_id
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .runs import Instruments
from .spans import span_id
from .stopwatch import Key
from .tally import Counts

__builtins__ = REAL_BUILTINS

_FOREIGN = re.compile(
    r"<@beartype|[/\\](unittest[/\\]mock\.py|(mock|_pytest|pytest_\w+|typeguard|beartype|coverage|freezegun|time_machine"
    r"|responses|respx|requests_mock|aioresponses|httpretty|vcr|moto|fakeredis|mongomock|pyfakefs|blockbuster)[/\\])"
)
Owner = Literal["test", "project", "foreign"]


@dataclass
class Usage:
    """Of one function, or of one entry point under one statement of the test."""

    calls: int = 0
    inner_calls: int = 0
    """All that the project and its libraries make under it, those into C too."""
    microseconds: float = 0
    foreign_microseconds: float = 0
    peak_bytes: int = 0
    """These three are read only for entry points and changed functions."""
    changed: set[str] = field(default_factory=set)
    """The changed functions that ran under an entry point."""


@dataclass
class Profile:
    counts: Counts
    entries: dict[Key, Usage] = field(default_factory=lambda: defaultdict(Usage))
    """The project's functions that ran while none of its others did."""
    functions: dict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    body: Usage = field(default_factory=Usage)
    """The whole test, without its fixtures."""
    processor_microseconds: float = 0
    profiled_calls: int = 0
    is_cut: bool = False
    """The test went on unprofiled, since it makes too many calls."""
    kept_calls: dict[Any, bool] = field(default_factory=dict)

    def of(self, function: str) -> Usage:
        return self.functions.get(function) or Usage()


class _Code(NamedTuple):
    role: Literal["code", "foreign", "library"]
    function: str
    span: str
    is_changed: bool
    code: CodeType
    """It is kept alive, since it is looked up by its address."""


class _Open:
    """A frame of the project's, or a foreign one, that has not returned."""

    __slots__ = ("base_bytes", "calls", "foreign", "function", "microseconds", "outer", "peak_bytes", "usages")

    def __init__(self, outer: Owner) -> None:
        self.outer = outer
        self.function = ""
        self.usages: list[Usage] = []
        self.calls = self.base_bytes = self.peak_bytes = 0
        self.microseconds: float | None = None
        self.foreign = 0.0


class Profiler:
    def __init__(self, instruments: Instruments, profile: Profile, most_calls: int, most_peaks: int) -> None:
        """With 0 for `most_peaks`, memory is not traced."""
        self.instruments, self.profile = instruments, profile
        self.most_calls, self.most_peaks = most_calls, most_peaks
        self.codes: dict[int, _Code] = {}
        self.with_peaks: list[_Open] = []
        self.is_over = False
        self._threads: list[_Thread] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        clock, profile = self.instruments.clock, self.profile
        if self.most_peaks:
            tracemalloc.start()
        clock.unprofiled = self._paused
        threading.setprofile(self._begin_a_thread)
        began, processor_began = clock.start(), system.Clocks.process_ns()
        self._begin_a_thread()
        try:
            yield
        finally:
            self.stop()
            threading.setprofile(None)
            clock.unprofiled = contextlib.nullcontext
            profile.processor_microseconds = (system.Clocks.process_ns() - processor_began) / 1e3
            for thread in self._threads:
                profile.profiled_calls += thread.calls
                profile.body.inner_calls += thread.own_calls
                profile.body.foreign_microseconds += thread.foreign_microseconds
            profile.body.microseconds = max(0, clock.stop() - began - profile.body.foreign_microseconds)
            # A thread that outlives the test must not change them while they are sent.
            profile.entries, profile.functions = dict(profile.entries), dict(profile.functions)

    def stop(self) -> None:
        sys.setprofile(None)
        if not self.is_over:
            self.is_over = True
            for thread in self._threads:
                thread.leave_all()
            if self.most_peaks:
                tracemalloc.stop()

    def _begin_a_thread(self, *event: Any) -> None:
        self._threads.append(thread := _Thread(self))
        sys.setprofile(thread.on_event)
        if event:
            thread.on_event(*event)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        """An import or a fixture that falls into the test is none of its work, and would take most of the effort."""
        callback = sys.getprofile()
        sys.setprofile(None)
        was_tracing = bool(callback and self.most_peaks) and not self.is_over
        if was_tracing:
            held = self.fold_peaks()
            tracemalloc.stop()
        try:
            yield
        finally:
            if was_tracing and not self.is_over:
                tracemalloc.start()
                for opened in self.with_peaks:
                    opened.base_bytes -= held
            sys.setprofile(callback)

    def fold_peaks(self) -> int:
        """Hands the peak so far to each call that is waiting for one. Returns the bytes that are held now."""
        held, peak = tracemalloc.get_traced_memory()
        for opened in self.with_peaks:
            opened.peak_bytes = max(opened.peak_bytes, peak - opened.base_bytes)
        tracemalloc.reset_peak()
        return held

    def classify(self, code: CodeType) -> _Code:
        role, path = self.instruments.places.of(code.co_filename)
        known = _Code("library", "", "", False, code)
        if role == "spec" or (role == "library" and _FOREIGN.search(_without_its_prefix(code.co_filename))):
            known = known._replace(role="foreign")
        elif role == "code" and code.co_flags & CO_OPTIMIZED and not code.co_name.startswith("<"):
            function = function_id(path, code)
            known = _Code("code", function, span_id(path, code), function in self.instruments.changed_lines, code)
        self.codes[id(code)] = known
        return known


def _without_its_prefix(file: str) -> str:
    """The folders above an environment may have any name."""
    return file.rpartition("-packages")[2] if "-packages" in file else "/" + "/".join(re.split(r"[/\\]", file)[-4:])


class _Thread:
    def __init__(self, profiler: Profiler) -> None:
        self._profiler, self._clock, self._codes = profiler, profiler.instruments.clock, profiler.codes
        self.calls = 0
        self.own_calls, self.foreign_microseconds = 0, 0.0
        """Both as of the last change of owner."""
        self._owner: Owner = "test"
        self._calls_at_the_change, self._changed_at = 0, 0.0
        self._open: dict[FrameType, _Open] = {}
        self._running: set[str] = set()
        self._entry = Usage()
        self._waiting_since: dict[FrameType, float] = {}

    def on_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "c_call":
            self.calls += 1
        elif event == "call":
            self.calls += 1
            known = self._codes.get(id(frame.f_code)) or self._profiler.classify(frame.f_code)
            if self.calls > self._profiler.most_calls or self._profiler.is_over:
                self._profiler.profile.is_cut |= not self._profiler.is_over
                self._profiler.stop()
            elif known.role == "code":
                self._enter_the_project(frame, known)
            elif known.role == "foreign" and self._owner == "project":
                self._enter_a_foreign_frame(frame)
        elif event == "return" and frame in self._open:
            self._leave(frame)

    def leave_all(self) -> None:
        for frame in reversed(list(self._open)):
            self._leave(frame)

    def _change_owner(self, owner: Owner) -> None:
        if self._owner == "project":
            self.own_calls += self.calls - self._calls_at_the_change
        elif self._owner == "foreign":
            self.foreign_microseconds += self._clock.stop() - self._changed_at
        self._owner, self._calls_at_the_change = owner, self.calls
        if owner == "foreign":
            self._changed_at = self._clock.stop()

    def _enter_a_foreign_frame(self, frame: FrameType) -> None:
        self._open[frame] = _Open("project")
        self._change_owner("foreign")
        if frame in self._waiting_since:  # a fake that awaits stands for a slow server
            waited = self._changed_at - self._waiting_since.pop(frame)
            self._entry.foreign_microseconds += waited
            self._profiler.profile.body.foreign_microseconds += waited

    def _enter_the_project(self, frame: FrameType, known: _Code) -> None:
        profiler, outer = self._profiler, self._owner
        usage = profiler.profile.functions[known.function]
        usage.calls += known.span == known.function
        is_running = known.function in self._running
        if is_running and outer == "project":  # a recursion, whose outermost call counts for all
            return
        opened = self._open[frame] = _Open(outer)
        if outer == "test":
            self._entry = profiler.profile.entries[profiler.instruments.places.statement_of_the_test(), known.span]
            self._entry.calls += 1
            opened.usages.append(self._entry)
        if outer != "project":
            self._change_owner("project")
        if not is_running:
            self._running.add(known.function)
            opened.function = known.function
            opened.usages.append(usage)
        opened.calls = self.own_calls + self.calls - self._calls_at_the_change
        if known.is_changed:
            self._entry.changed.add(known.function)
        if known.is_changed or outer == "test":
            if min(usage.calls, self._entry.calls if outer == "test" else usage.calls) <= profiler.most_peaks > 0:
                opened.base_bytes = profiler.fold_peaks()
                profiler.with_peaks.append(opened)
            opened.foreign, opened.microseconds = self.foreign_microseconds, self._clock.start()

    def _leave(self, frame: FrameType) -> None:
        profiler, opened = self._profiler, self._open.pop(frame, None)
        if opened is None:  # another thread has ended the profile meanwhile
            return
        if self._owner == "foreign" and frame.f_code.co_flags & CO_COROUTINE:
            self._waiting_since[frame] = self._clock.stop()
        if self._owner != opened.outer:
            self._change_owner(opened.outer)
        calls = self.own_calls + (self.calls - self._calls_at_the_change if self._owner == "project" else 0)
        self._running.discard(opened.function)
        for usage in opened.usages:
            usage.inner_calls += calls - opened.calls
        if opened.microseconds is None:
            return
        foreign = self.foreign_microseconds - opened.foreign
        microseconds = self._clock.stop() - opened.microseconds - foreign
        if opened in profiler.with_peaks:
            profiler.fold_peaks()
            profiler.with_peaks.remove(opened)
        for usage in opened.usages:
            usage.microseconds += max(0, microseconds)
            usage.foreign_microseconds += foreign
            usage.peak_bytes = max(usage.peak_bytes, opened.peak_bytes)
