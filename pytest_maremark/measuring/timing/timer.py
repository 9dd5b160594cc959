"""The timed region, generated for each implementation so that it is as tight as `timeit`'s."""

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

# More young objects than this, left behind by a batch, are collected at its own expense.
GARBAGE_ALLOWANCE = 100
# There, every collection walks the whole heap.
_FREE_THREADED = "t" in getattr(sys, "abiflags", "")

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


def takes_two(fold: Callable[..., Any]) -> bool:
    """Whether a fold is `f(total, output)`, as for `functools.reduce`, or `f(output)`."""
    try:
        # From 3.14 on, annotations are evaluated here unless they are asked for as text, and may raise.
        as_text = {"annotation_format": 4} if sys.version_info >= (3, 14) else {}
        parameters = inspect.signature(fold, **as_text).parameters.values()  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError):
        return fold in (max, min)
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


def clock_of(timer: Callable[[], float] | None) -> Callable[[], int]:
    """In nanoseconds. A user's own timer gives seconds."""
    return system.Clocks.wall_ns if timer is None else lambda: round(timer() * 1e9)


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
    """`rows` yields the `varying` arguments of each call; the others are passed once.

    `first_step` may replace `output`.
    Each runner gets code of its own, since the interpreter specialises a call site to its callee.
    """
    names = [f"a{index}" for index in range(len(keywords))]
    arguments = ", ".join(map(_argument, keywords, names))
    statements = [f"output = {'await ' if awaited else ''}function({arguments})"]
    statements += [first_step] if first_step else []
    if keep:
        statements.append("output = keep(output)")
    if fold:
        statements.append("total = fold(total, output)" if takes_two(fold) else "fold(output)")
    source = _TEMPLATE.format(
        async_="async " if awaited or "await" in first_step else "",
        parameters=", ".join(names),
        synchronize="synchronize()" if synchronized else "pass",
        row="".join(f"{names[index]}, " for index in varying) or "_",
        body="; ".join(statements),
    )
    namespace: dict[str, Any] = {"head": lazy.head, "listed": lazy.listed}
    exec(compile(source, "<maremark timer>", "exec"), namespace)
    return namespace["timed"]  # type: ignore[no-any-return]


def _argument(name: str | None, variable: str) -> str:
    if name is None:
        return variable
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={variable}" if plain else f"**{{{name!r}: {variable}}}"


def collect_garbage() -> int:
    """Empty the young generation if it has filled up, and return how long that took."""
    if gc.get_count()[0] <= GARBAGE_ALLOWANCE or not gc.isenabled() or _FREE_THREADED:
        return 0
    start = system.Clocks.wall_ns()
    gc.collect(0)
    return system.Clocks.wall_ns() - start


class Preemption:
    """Measures how long the thread was kept from its core, where it never waited of its own accord."""

    __slots__ = ("_blocked", "_helpers", "_thread", "_wall")
    # Below this, the difference between the clocks is the cost of reading them.
    FLOOR_NS = 20_000

    def __init__(self) -> None:
        self._blocked = system.times_blocked()
        self._helpers = system.helper_cpu_ns()
        self._thread = system.Clocks.thread_ns()
        self._wall = system.Clocks.wall_ns()

    def within(self, elapsed_ns: int) -> int:
        wall = system.Clocks.wall_ns() - self._wall
        own = system.Clocks.thread_ns() - self._thread
        lost = wall - own
        if lost < self.FLOOR_NS or not system.can_see_preemption():
            return 0
        helpers = system.helper_cpu_ns() - self._helpers
        if system.times_blocked() != self._blocked or helpers > lost / 10:
            return 0  # it slept, or its own threads or processes had the core: that time is its own
        # Whatever was lost outside the timer is not part of the batch.
        return max(0, min(lost - (wall - elapsed_ns), elapsed_ns - 1))


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """No tracer, and nothing that keeps a million calls' worth of output, warnings or log records."""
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
    with contextlib.ExitStack() as stack:
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            for handler in list(getattr(logger, "handlers", ())):
                if isinstance(logger, logging.Logger) and type(handler).__module__.startswith("_pytest."):
                    logger.removeHandler(handler)
                    stack.callback(logger.addHandler, handler)
        yield


class FirstCallClock:
    """Leaves out collections, since those that fall into a first call are mostly owed by the imports before it."""

    def __enter__(self) -> "FirstCallClock":
        system.notice_helpers()
        self._collecting = 0
        gc.callbacks.append(self._note_collection)
        self._helpers, self._preemption = system.helper_cpu_ns(), Preemption()
        self._computed, self._start = system.Clocks.thread_ns(), system.Clocks.wall_ns()
        return self

    def _note_collection(self, phase: str, _: object) -> None:
        self._collecting += system.Clocks.thread_ns() * (1 if phase == "stop" else -1)

    def __exit__(self, *_: object) -> None:
        self.elapsed_ns = system.Clocks.wall_ns() - self._start
        self.computed_ns = system.Clocks.thread_ns() - self._computed
        self.own_ns = max(1, self.elapsed_ns - self._preemption.within(self.elapsed_ns) - max(0, self._collecting))
        gc.callbacks.remove(self._note_collection)
        system.notice_helpers()
        self.helper_ns = system.helper_cpu_ns() - self._helpers


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Coverage makes a Python loop several times slower."""
    with contextlib.ExitStack() as stack:
        hooks: list[tuple[Any, Any]] = [
            (sys.gettrace(), sys.settrace),
            (threading.gettrace(), threading.settrace),
            (sys.getprofile() if callable(sys.getprofile()) else None, sys.setprofile),
        ]
        for current, install in hooks:
            if current is not None:
                install(None)
                stack.callback(install, current)
        if monitoring := getattr(sys, "monitoring", None):
            _silence(monitoring, stack)
        yield


def _silence(monitoring: Any, stack: contextlib.ExitStack) -> None:
    """Events set on single code objects cannot be listed, so each is switched off as it fires."""
    tools = [tool for tool in range(6) if monitoring.get_tool(tool)]
    # From 3.14 on, registering BRANCH would overwrite the two that replace it.
    branches = ("BRANCH_LEFT", "BRANCH_RIGHT") if hasattr(monitoring.events, "BRANCH_LEFT") else ("BRANCH",)
    local = ("PY_START", "PY_RESUME", "PY_RETURN", "PY_YIELD", "LINE", "JUMP", *branches)
    if tools:
        stack.callback(monitoring.restart_events)
    for tool in tools:
        stack.callback(monitoring.set_events, tool, monitoring.get_events(tool))
        monitoring.set_events(tool, 0)
    for tool, name in itertools.product(tools, local):
        if event := getattr(monitoring.events, name, None):
            before = monitoring.register_callback(tool, event, lambda *_: monitoring.DISABLE)
            stack.callback(monitoring.register_callback, tool, event, before)
