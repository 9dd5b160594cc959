"""The profiler, which counts the calls under each of the project's functions in one test.

At any moment, a thread's work has one *owner*, which the innermost frame that is no library's decides:

    test       none of the project's functions is running
    project    that frame is the project's. Libraries that it calls work for the project too
    foreign    the project has called a mock, a test's fake, pytest's log handler or another tool's instrumentation

Only the project's work counts. Each thread has one counter of all its calls, and notes that counter whenever the owner
changes. A function's inner calls are then the project's calls at its return, less those at its start. Foreign time is
added up in the same way, and subtracted from the time of the functions around it.

`_ThreadProfiler.on_event` runs for every call in the test. It and the methods that it calls are therefore written out
in full, with no helpers for the steps that they share.

An *entry point* is a function of the project that starts while the owner is the test. The results go into the `Usage`
records of `profile.py`.
"""

import contextlib
import re
import sys
import threading
import tracemalloc
from collections.abc import Iterator
from inspect import CO_COROUTINE, CO_OPTIMIZED
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from pytest_maremark import system
from pytest_maremark.session import like_importlib_bootstrap
from pytest_maremark.session.places import function_id
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .profile import Profile, Usage
from .runs import Instruments
from .spans import span_id

__builtins__ = REAL_BUILTINS

_FOREIGN_FILE = re.compile(
    r"<@beartype|[/\\](unittest[/\\]mock\.py|(mock|_pytest|pytest_\w+|typeguard|beartype|coverage|freezegun"
    r"|time_machine|responses|respx|requests_mock|aioresponses|httpretty|vcr|moto|fakeredis|mongomock|pyfakefs"
    r"|blockbuster)[/\\])"
)
"""Matches the files of libraries that fake or instrument something for tests. Their work is not the project's."""
_TELLING_PATH_PARTS = 4
"""Outside an environment's folder of packages, only so many of a path's last parts are taken to name its library."""
Owner = Literal["test", "project", "foreign"]


class _CodeInfo(NamedTuple):
    """What the profiler knows of one code object."""

    role: Literal["code", "foreign", "library"]
    """The role "code" is that of the project's named functions."""
    code: CodeType
    """It is kept alive here, since it is looked up by its address."""
    function: str = ""
    """The function's id. A nested function has that of the function around it."""
    span: str = ""
    """The id that tells a nested function from the one around it. For any other, it equals `function`."""
    is_changed: bool = False


class _OpenCall:
    """A call of one of the project's functions, or of a foreign one, that has not returned."""

    __slots__ = (
        "began",
        "bytes_at_start",
        "foreign_at_start",
        "function",
        "outer_owner",
        "peak_bytes",
        "project_calls_at_start",
        "usages",
    )

    def __init__(self, outer_owner: Owner) -> None:
        self.outer_owner = outer_owner
        """The owner before the call, which is the owner again when it returns."""
        self.function = ""
        """The function's id, if this is the outermost call of it."""
        self.usages: list[Usage] = []
        """The records that are charged with this call: its function's, its entry point's, or both."""
        self.project_calls_at_start = 0
        self.began: float | None = None
        """The clock's time at the start, if the call is timed."""
        self.foreign_at_start = 0.0
        """The thread's foreign microseconds at the start."""
        self.bytes_at_start = 0
        self.peak_bytes = 0
        """The most by which memory has risen above `bytes_at_start`."""


class Profiler:
    """Fills in the profile of one run of a test. It has what all threads share, which includes the traced memory."""

    def __init__(self, instruments: Instruments, profile: Profile, most_calls: int, most_peaks: int) -> None:
        self.instruments = instruments
        self.profile = profile
        self.most_calls = most_calls
        """The profile ends when one thread has made more calls than this."""
        self.most_peaks = most_peaks
        """A function's peak is read on this many of its calls. With 0, memory is not traced."""
        self.code_infos: dict[int, _CodeInfo] = {}
        """What `classify` has found, by the address of the code."""
        self.calls_with_peaks: list[_OpenCall] = []
        """The open calls whose peak memory is being read."""
        self.is_over = False
        self._threads: list[_ThreadProfiler] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Profiles this thread, and each thread that starts meanwhile. The profile is complete afterwards."""
        clock = self.instruments.clock
        profile = self.profile
        if self.most_peaks:
            tracemalloc.start()
        clock.unprofiled = self._paused
        threading.setprofile(self._profile_this_thread)
        began = clock.start()
        processor_began_ns = system.Clocks.process_ns()
        self._profile_this_thread()
        try:
            yield
        finally:
            self.stop()
            threading.setprofile(None)
            clock.unprofiled = contextlib.nullcontext
            profile.processor_microseconds = (system.Clocks.process_ns() - processor_began_ns) / 1e3
            for thread in self._threads:
                profile.profiled_calls += thread.calls
                profile.body.inner_calls += thread.project_calls
                profile.body.foreign_microseconds += thread.foreign_microseconds
            elapsed = clock.stop() - began
            profile.body.microseconds = max(0, elapsed - profile.body.foreign_microseconds)
            # These are copied, since a thread that outlives the test must not change them while they are sent.
            profile.entries = dict(profile.entries)
            profile.functions = dict(profile.functions)

    def stop(self) -> None:
        """Stops profiling the calling thread. The first thread to call this ends the open calls of all threads."""
        sys.setprofile(None)
        if self.is_over:
            return
        self.is_over = True
        for thread in self._threads:
            thread.leave_all()
        if self.most_peaks:
            tracemalloc.stop()

    def _profile_this_thread(self, *first_event: Any) -> None:
        """Gives the calling thread a profiler of its own. A new thread calls this as its first profile function."""
        thread = _ThreadProfiler(self)
        self._threads.append(thread)
        sys.setprofile(thread.on_event)
        if first_event:
            thread.on_event(*first_event)

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        """Suspends the calling thread's profiling, and the tracing of memory.

        An import or a fixture that falls into the test is none of its work, and would take most of the effort.
        """
        profile_function = sys.getprofile()
        sys.setprofile(None)
        was_tracing_memory = profile_function and self.most_peaks and not self.is_over
        if was_tracing_memory:
            bytes_before_the_pause = self.update_peaks()
            tracemalloc.stop()
        try:
            yield
        finally:
            if was_tracing_memory and not self.is_over:
                tracemalloc.start()
                # tracemalloc counts from 0 again, so the level at which each call began moves down with it.
                for call in self.calls_with_peaks:
                    call.bytes_at_start -= bytes_before_the_pause
            sys.setprofile(profile_function)

    def update_peaks(self) -> int:
        """Hands the peak so far to each open call that wants one, and resets it. Returns the bytes that are in use.

        tracemalloc has only one peak, which nested calls must share.
        """
        current_bytes, peak_bytes = tracemalloc.get_traced_memory()
        for call in self.calls_with_peaks:
            call.peak_bytes = max(call.peak_bytes, peak_bytes - call.bytes_at_start)
        tracemalloc.reset_peak()
        return current_bytes

    def classify(self, code: CodeType) -> _CodeInfo:
        """Finds out whose code this is, and remembers the answer in `code_infos`."""
        role, path = self.instruments.places.of(code.co_filename)
        is_a_test_tool = role == "library" and _FOREIGN_FILE.search(_without_outer_folders(code.co_filename))
        # Our wrappers of a library's methods stay on the stack while that library works for the project.
        is_a_wrapper = code.co_filename == like_importlib_bootstrap.__file__
        is_a_function = code.co_flags & CO_OPTIMIZED  # and not the body of a module or a class
        if role == "spec" or (is_a_test_tool and not is_a_wrapper):
            info = _CodeInfo("foreign", code)
        elif role == "code" and is_a_function and not code.co_name.startswith("<"):
            function = function_id(path, code)
            is_changed = function in self.instruments.changed_lines
            info = _CodeInfo("code", code, function, span_id(path, code), is_changed)
        else:
            # The project's lambdas and comprehensions are among these. Like a library, they work for their caller.
            info = _CodeInfo("library", code)
        self.code_infos[id(code)] = info
        return info


def _without_outer_folders(file: str) -> str:
    """Returns the end of a library's path. The folders above an environment may have any name, even a test tool's."""
    if "-packages" in file:
        return file.rpartition("-packages")[2]
    last_parts = re.split(r"[/\\]", file)[-_TELLING_PATH_PARTS:]
    return "/" + "/".join(last_parts)


class _ThreadProfiler:
    """Follows the calls of one thread."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self._clock = profiler.instruments.clock
        self._code_infos = profiler.code_infos
        self.calls = 0
        """All calls so far, whoever made them."""
        self.project_calls = 0
        """The project's calls, up to the last change of owner."""
        self.foreign_microseconds = 0.0
        """The foreign time, up to the last change of owner."""
        self._owner: Owner = "test"
        self._calls_at_owner_change = 0
        self._foreign_since = 0.0
        """The clock's time when the owner last became foreign."""
        self._open_calls: dict[FrameType, _OpenCall] = {}
        self._running_functions: set[str] = set()
        self._entry_usage = Usage()
        """The record of the entry point that began last."""
        self._suspended_since: dict[FrameType, float] = {}
        """By the frame of a foreign coroutine, the clock's time when it last gave up control."""

    def on_event(self, frame: FrameType, event: str, argument: object) -> None:
        """Handles an event of `sys.setprofile`. A generator or a coroutine is called and returns at each step."""
        if event == "c_call":
            self.calls += 1
        elif event == "call":
            self.calls += 1
            info = self._code_infos.get(id(frame.f_code)) or self._profiler.classify(frame.f_code)
            if self.calls > self._profiler.most_calls or self._profiler.is_over:
                if not self._profiler.is_over:
                    self._profiler.profile.is_cut = True
                self._profiler.stop()
            elif info.role == "code":
                self._enter_the_project(frame, info)
            elif info.role == "foreign" and self._owner == "project":
                self._enter_a_foreign_frame(frame)
        elif event == "return" and frame in self._open_calls:
            self._leave(frame)

    def leave_all(self) -> None:
        """Ends each open call as if it returned at this moment, the innermost first."""
        for frame in reversed(list(self._open_calls)):
            self._leave(frame)

    def _change_owner(self, owner: Owner) -> None:
        """Credits the present owner with what it has used since the last change, and begins the next one's turn."""
        if self._owner == "project":
            self.project_calls += self.calls - self._calls_at_owner_change
        elif self._owner == "foreign":
            self.foreign_microseconds += self._clock.stop() - self._foreign_since
        self._owner = owner
        self._calls_at_owner_change = self.calls
        if owner == "foreign":
            self._foreign_since = self._clock.stop()

    def _enter_a_foreign_frame(self, frame: FrameType) -> None:
        self._open_calls[frame] = _OpenCall("project")
        self._change_owner("foreign")
        # A fake that awaits stands for a slow server, so the time for which it was suspended is foreign too.
        if frame in self._suspended_since:
            suspended_microseconds = self._foreign_since - self._suspended_since.pop(frame)
            self._entry_usage.foreign_microseconds += suspended_microseconds
            self._profiler.profile.body.foreign_microseconds += suspended_microseconds

    def _enter_the_project(self, frame: FrameType, info: _CodeInfo) -> None:
        """Counts a call of one of the project's functions, and notes the counters from which its usage will follow."""
        profiler = self._profiler
        outer_owner = self._owner
        usage = profiler.profile.functions[info.function]
        is_nested = info.span != info.function
        if not is_nested:
            usage.calls += 1
        is_already_running = info.function in self._running_functions
        if is_already_running and outer_owner == "project":  # a recursion, whose outermost call counts for all
            return

        call = _OpenCall(outer_owner)
        self._open_calls[frame] = call
        is_an_entry_point = outer_owner == "test"
        if is_an_entry_point:
            statement = profiler.instruments.places.statement_of_the_test()
            self._entry_usage = profiler.profile.entries[statement, info.span]
            self._entry_usage.calls += 1
            call.usages.append(self._entry_usage)
        if outer_owner != "project":
            self._change_owner("project")
        if not is_already_running:
            self._running_functions.add(info.function)
            call.function = info.function
            call.usages.append(usage)
        call.project_calls_at_start = self.project_calls + self.calls - self._calls_at_owner_change
        if info.is_changed:
            self._entry_usage.changed.add(info.function)

        if info.is_changed or is_an_entry_point:
            calls_so_far = usage.calls
            if is_an_entry_point:  # each statement of the test gets its peaks, however often the function ran before
                calls_so_far = min(calls_so_far, self._entry_usage.calls)
            if profiler.most_peaks > 0 and calls_so_far <= profiler.most_peaks:
                call.bytes_at_start = profiler.update_peaks()
                profiler.calls_with_peaks.append(call)
            call.foreign_at_start = self.foreign_microseconds
            call.began = self._clock.start()

    def _leave(self, frame: FrameType) -> None:
        """Ends an open call, and charges its records with what was used since it began."""
        profiler = self._profiler
        call = self._open_calls.pop(frame, None)
        if call is None:  # another thread has ended the profile meanwhile
            return
        if self._owner == "foreign" and frame.f_code.co_flags & CO_COROUTINE:
            self._suspended_since[frame] = self._clock.stop()
        if self._owner != call.outer_owner:
            self._change_owner(call.outer_owner)

        project_calls = self.project_calls
        if self._owner == "project":
            project_calls += self.calls - self._calls_at_owner_change
        self._running_functions.discard(call.function)
        for usage in call.usages:
            usage.inner_calls += project_calls - call.project_calls_at_start
        if call.began is None:
            return

        foreign_microseconds = self.foreign_microseconds - call.foreign_at_start
        microseconds = self._clock.stop() - call.began - foreign_microseconds
        if call in profiler.calls_with_peaks:
            profiler.update_peaks()
            profiler.calls_with_peaks.remove(call)
        for usage in call.usages:
            usage.microseconds += max(0, microseconds)
            usage.foreign_microseconds += foreign_microseconds
            usage.peak_bytes = max(usage.peak_bytes, call.peak_bytes)
