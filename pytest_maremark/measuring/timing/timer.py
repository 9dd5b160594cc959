"""The timed region, and what keeps other costs out of it.

`compile_timer` generates the region's code for each implementation, so that it is as tight as `timeit`'s. Around each
batch, `collect_garbage` charges the batch for its own garbage, and `Preemption` measures what it lost to other
processes. `FirstCallClock` times a call that is made outside such a region. `undisturbed` switches off tracers and the
capture of output while all this goes on.

The code that reads clocks runs right beside the timed calls. It calls no helpers of its own, since their time would
count, and the order of its readings matters.

The *timed region* is the code between two readings of the clock, and a *batch* is the calls that are timed together. A
*fold* is a user's function that takes each output inside that region. *Helpers* in a name such as `helper_ns` are the
other threads and child processes that compute for a call.
"""

import contextlib
import gc
import inspect
import itertools
import keyword
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_maremark import system
from pytest_maremark.measuring.values import lazy

from .streams import kept_open

GARBAGE_ALLOWANCE = 100
"""If a batch leaves more young objects behind than this, they are collected at its own expense."""
_FREE_THREADED = "t" in getattr(sys, "abiflags", "")
"""In a free-threaded build every collection walks the whole heap, so none is charged to a batch."""
_ANNOTATIONS_AS_TEXT = 4
"""The value of `annotationlib.Format.STRING`, which exists from Python 3.14 on."""
_MONITORING_TOOL_IDS = range(6)
"""The ids under which `sys.monitoring` can have tools."""

_TEMPLATE = """
{async_}def timed(rows, function, clock, fold, total, synchronize, keep, {parameters}):
    {synchronize}
    start = clock()
    for {row} in rows:
        {body}
    output = None
    {synchronize}
    return clock() - start
"""
"""The timed region. It drops the last output before it stops the clock, so that every call pays for freeing its own."""


def compile_timer(
    keywords: Sequence[str | None],
    varying: Sequence[int],
    *,
    awaited: bool,
    first_step: str = "",
    fold: Callable[..., Any] | None,
    synchronized: bool,
    keep: bool,
) -> Callable[..., Any]:
    """Returns a function as in `_TEMPLATE`, which makes one call for each of its `rows` and returns their time.

    `keywords` has an item for each argument of the call: its keyword, or None if it is positional. All arguments are
    passed to the function once, and each row then replaces those at the positions `varying`. `first_step` is a
    statement that runs right after each call, and may replace `output`.

    Each runner gets code of its own, since the interpreter specialises a call site to its callee.
    """
    variables = [f"a{index}" for index in range(len(keywords))]
    arguments = ", ".join(_argument(name, variable) for name, variable in zip(keywords, variables, strict=True))
    call = f"function({arguments})"

    statements = [f"output = await {call}" if awaited else f"output = {call}"]
    if first_step:
        statements.append(first_step)
    if keep:
        statements.append("output = keep(output)")
    if fold:
        statements.append("total = fold(total, output)" if _takes_a_total(fold) else "fold(output)")

    is_async = awaited or "await" in first_step
    row_variables = "".join(f"{variables[index]}, " for index in varying)
    source = _TEMPLATE.format(
        async_="async " if is_async else "",
        parameters=", ".join(variables),
        synchronize="synchronize()" if synchronized else "pass",
        row=row_variables or "_",
        body="; ".join(statements),
    )
    # `first_step` may call these two. `profiling.py` knows the region by its file name and its function's name.
    namespace: dict[str, Any] = {"head": lazy.head, "listed": lazy.listed}
    exec(compile(source, "<maremark timer>", "exec"), namespace)
    return namespace["timed"]  # type: ignore[no-any-return]


def _argument(name: str | None, variable: str) -> str:
    """Returns the source that passes a variable under this keyword. Any text can be a keyword, by way of `**`."""
    if name is None:
        return variable
    if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
        return f"{name}={variable}"
    return f"**{{{name!r}: {variable}}}"


def _takes_a_total(fold: Callable[..., Any]) -> bool:
    """Whether a fold is called as `f(total, output)`, as by `functools.reduce`, and not as `f(output)`."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        # Annotations would be evaluated, and might raise, unless they are asked for as text.
        options["annotation_format"] = _ANNOTATIONS_AS_TEXT
    try:
        parameters = inspect.signature(fold, **options).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return fold in (max, min)
    positional = [parameter for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    required = [parameter for parameter in positional if parameter.default is parameter.empty]
    return len(required) == 2


def clock_of(timer: Callable[[], float] | None) -> Callable[[], int]:
    """Returns a clock in nanoseconds: the user's own `timer`, which gives seconds, or else the wall clock."""
    if timer is None:
        return system.Clocks.wall_ns
    return lambda: round(timer() * 1e9)


def collect_garbage() -> int:
    """Empties the young generation if it has filled up, and returns how many nanoseconds that took."""
    young_objects = gc.get_count()[0]
    if young_objects <= GARBAGE_ALLOWANCE or not gc.isenabled() or _FREE_THREADED:
        return 0
    start = system.Clocks.wall_ns()
    gc.collect(0)
    return system.Clocks.wall_ns() - start


class Preemption:
    """Measures how long other processes keep this thread from its core, from the moment that it is created.

    That is the wall time less the thread's processor time, provided that the thread never waited of its own accord.
    """

    __slots__ = ("_helper_ns", "_thread_ns", "_times_blocked", "_wall_ns")

    FLOOR_NS = 20_000
    """A difference between the two clocks that is below this is only the cost of reading them."""
    LOSS_TO_HELPERS = 10
    """A loss counts only if it is this many times the processor time of the call's other threads and processes."""

    def __init__(self) -> None:
        self._times_blocked = system.times_blocked()
        self._helper_ns = system.helper_cpu_ns()
        self._thread_ns = system.Clocks.thread_ns()
        self._wall_ns = system.Clocks.wall_ns()

    def within(self, elapsed_ns: int) -> int:
        """Returns how much of a time that was measured meanwhile was surely lost. At least 1 ns of it remains."""
        wall_ns = system.Clocks.wall_ns() - self._wall_ns
        thread_ns = system.Clocks.thread_ns() - self._thread_ns
        lost_ns = wall_ns - thread_ns
        if lost_ns < self.FLOOR_NS or not system.can_see_preemption():
            return 0

        # If the call slept, or its own threads or processes had the core, that time belongs to the call.
        helper_ns = system.helper_cpu_ns() - self._helper_ns
        has_slept = system.times_blocked() != self._times_blocked
        if has_slept or helper_ns > lost_ns / self.LOSS_TO_HELPERS:
            return 0

        # Whatever may have been lost outside the timed region is not part of the batch.
        outside_ns = wall_ns - elapsed_ns
        return max(0, min(lost_ns - outside_ns, elapsed_ns - 1))


class FirstCallClock:
    """Times its `with` block, which holds a first call. The times are set when the block ends."""

    elapsed_ns: int
    """The time by the wall clock."""
    own_ns: int
    """That time without preemption and collections. Those in a first call are mostly owed by the imports before it."""
    computed_ns: int
    """The processor time of this thread."""
    helper_ns: int
    """The processor time of other threads and of child processes."""

    def __enter__(self) -> "FirstCallClock":
        system.notice_helpers()
        self._collecting_ns = 0
        gc.callbacks.append(self._note_collection)
        self._helper_start_ns = system.helper_cpu_ns()
        self._preemption = Preemption()
        self._thread_start_ns = system.Clocks.thread_ns()
        self._wall_start_ns = system.Clocks.wall_ns()
        return self

    def _note_collection(self, phase: str, _: object) -> None:
        """Adds up the time of collections, by subtracting the clock at each start and adding it at each stop."""
        if phase == "stop":
            self._collecting_ns += system.Clocks.thread_ns()
        else:
            self._collecting_ns -= system.Clocks.thread_ns()

    def __exit__(self, *_: object) -> None:
        self.elapsed_ns = system.Clocks.wall_ns() - self._wall_start_ns
        self.computed_ns = system.Clocks.thread_ns() - self._thread_start_ns
        preempted_ns = self._preemption.within(self.elapsed_ns)
        self.own_ns = max(1, self.elapsed_ns - preempted_ns - max(0, self._collecting_ns))
        gc.callbacks.remove(self._note_collection)
        system.notice_helpers()
        self.helper_ns = system.helper_cpu_ns() - self._helper_start_ns


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Switches off tracers, and all that would keep a million calls' worth of output, warnings or log records."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(without_log_capture())
        nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8", errors="replace"))
        stack.enter_context(kept_open(nowhere, nowhere))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(untraced())
        # A `breakpoint()` has had its stop in the validation call.
        stack.callback(setattr, sys, "breakpointhook", sys.breakpointhook)
        sys.breakpointhook = lambda *args, **kwargs: None
        yield


@contextlib.contextmanager
def without_log_capture() -> Iterator[None]:
    """Takes pytest's handlers off all loggers for the block. The project's own handlers stay."""
    with contextlib.ExitStack() as stack:
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            if not isinstance(logger, logging.Logger):  # It is a placeholder for the parent of some logger.
                continue
            for handler in list(logger.handlers):
                if type(handler).__module__.startswith("_pytest."):
                    logger.removeHandler(handler)
                    stack.callback(logger.addHandler, handler)
        yield


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Switches off tracers and profilers for the block. Coverage, for one, makes a Python loop several times slower."""
    with contextlib.ExitStack() as stack:
        profiler = sys.getprofile()
        hooks: list[tuple[Any, Any]] = [
            (sys.gettrace(), sys.settrace),
            (threading.gettrace(), threading.settrace),
        ]
        if callable(profiler):  # One that is not, such as cProfile's, could not be put back with `sys.setprofile`.
            hooks.append((profiler, sys.setprofile))
        for hook, set_hook in hooks:
            if hook is not None:
                set_hook(None)
                stack.callback(set_hook, hook)

        monitoring = getattr(sys, "monitoring", None)
        if monitoring:
            _silence_monitoring(monitoring, stack)
        yield


def _silence_monitoring(monitoring: Any, stack: contextlib.ExitStack) -> None:
    """Switches off every tool of `sys.monitoring`, until the stack is closed."""
    tools = [tool for tool in _MONITORING_TOOL_IDS if monitoring.get_tool(tool)]
    if not tools:
        return
    stack.callback(monitoring.restart_events)
    for tool in tools:
        stack.callback(monitoring.set_events, tool, monitoring.get_events(tool))
        monitoring.set_events(tool, 0)

    # Events that are set on single code objects cannot be listed, so each is switched off as it fires.
    event_names = ["PY_START", "PY_RESUME", "PY_RETURN", "PY_YIELD", "LINE", "JUMP"]
    if hasattr(monitoring.events, "BRANCH_LEFT"):
        # From Python 3.14 on, registering BRANCH would overwrite the two that replace it.
        event_names += ["BRANCH_LEFT", "BRANCH_RIGHT"]
    else:
        event_names.append("BRANCH")
    for tool, name in itertools.product(tools, event_names):
        event = getattr(monitoring.events, name, None)
        if event:
            tools_callback = monitoring.register_callback(tool, event, lambda *_: monitoring.DISABLE)
            stack.callback(monitoring.register_callback, tool, event, tools_callback)
