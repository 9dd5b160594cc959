"""One of a test's calls, in a form in which it can be made again, and the trials that make it.

`keeper.py` has the processes in which that happens.
"""

import collections
import contextlib
import dataclasses
import inspect
import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, Protocol

from .runs import Instruments

TIMED_OUT = "timed out"
"""Stands in place of the result of a trial that took too long."""
HUNG = "hung"
"""Stands for that of a trial which took too long although it hardly computed. The gate takes it as `TIMED_OUT` too."""
DIED = "died"
"""Stands in place of the result of a trial whose process ended without an answer."""
_MOST_STEPS = 2**19
"""At most this many items are taken from an iterator that a call returns, since it may have no end."""
_PLAIN_CONTAINERS = (list, tuple, dict, set, frozenset, str, bytes)
"""Their length is known without running any code."""


@dataclass
class Call:
    """A function, with the arguments that it was given under a test."""

    function: Callable[..., Any]
    code: CodeType | None
    """The function's code, which names its parameters. It is None for a test's body, whose fixtures are bound to it."""
    arguments: dict[str, Any]
    """The arguments by the names of their parameters. `*args` and `**kwargs` are one entry each."""
    is_cached: bool = False
    """Whether its callers get to the function through a cache, so that they would not make this call again."""
    has_helpers: bool = False
    """Whether the project had other threads at work, which the fork lacks."""
    is_under_trio: bool = False
    """Whether its test runs coroutines with trio, and not with asyncio."""

    @staticmethod
    def running_in(frame: FrameType, instruments: Instruments) -> "Call":
        """Returns the call that made this frame, which must be at the start of its function."""
        code = frame.f_code
        variables = dict(frame.f_locals)
        function = instruments.spans.function_with(code)
        if function is None:
            function = FunctionType(code, frame.f_globals, closure=_closure_for(code, variables))
        parameters = inspect.getargs(code)
        names = (*parameters.args, parameters.varargs, parameters.varkw)
        arguments = {name: variables[name] for name in names if name is not None}
        return Call(function, code, arguments, is_cached=_is_behind_a_cache(code, frame.f_globals))

    def names_on_the_other_tree(self, names: Sequence[str]) -> dict[str, str]:
        """Maps each parameter's name to its name on the other tree, where the function has the parameters `names`.

        A parameter counts as renamed if its position has another name there, and neither name is on both trees.
        """
        other_names = {name: name for name in self.arguments}
        for name, other_name in zip(self.arguments, names, strict=False):
            if name not in names and other_name not in self.arguments:
                other_names[name] = other_name
        return other_names

    @property
    def is_awaited(self) -> bool:
        return inspect.iscoroutinefunction(self.function) or inspect.isasyncgenfunction(self.function)

    def through_its_cache(self) -> "Call":
        """Returns the call as its callers make it, if they get to the function through a cache."""
        if not self.is_cached or self.code is None:
            return self
        return dataclasses.replace(self, function=_under_its_name(self.code, self.function.__globals__))

    def ready(self, arguments: dict[str, Any]) -> Callable[[], int | None]:
        """Returns a function that makes the call with these arguments, and awaits or exhausts what it returns.

        That function is timed, so all that can be done beforehand is done here. It returns the length of the result,
        if that is known.
        """
        positional, keywords = self._split(arguments)
        function = self.function
        if self.is_awaited and self.is_under_trio:
            trio = _trio_outside_any_run()
            return lambda: trio.run(_await_to_the_end, function(*positional, **keywords))
        if self.is_awaited:
            import asyncio

            # The fork may have been made inside a running loop, and asyncio would refuse to run a second one.
            asyncio._set_running_loop(None)
            loop = asyncio.new_event_loop()
            return lambda: loop.run_until_complete(_await_to_the_end(function(*positional, **keywords)))
        return lambda: _exhaust(function(*positional, **keywords))

    def _split(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments that are to be passed by position, and those that are to be passed by keyword."""
        keywords = dict(arguments)
        if self.code is None:
            return [], keywords
        parameters = inspect.getargs(self.code)
        positional_names = parameters.args[: self.code.co_argcount]
        positional = [keywords.pop(name) for name in positional_names]
        if parameters.varargs:
            positional.extend(keywords.pop(parameters.varargs, ()))
        if parameters.varkw:
            further_keywords = keywords.pop(parameters.varkw, {})
            keywords.update(further_keywords)
        return positional, keywords


class Trial(Protocol):
    """An experiment on a kept call. The gate makes it, and it runs in a fork that cannot have effects."""

    @property
    def needs_a_fresh_fork(self) -> bool:
        """Whether no other trial may have run before it in the same fork."""

    def run(self, call: Call, instruments: Instruments) -> Any:
        """Returns the result, which is pickled and sent to the gate."""


def _closure_for(code: CodeType, variables: dict[str, Any]) -> tuple[CellType, ...]:
    """Returns new cells with the values of the code's free variables. The cell of an unbound one is empty."""
    cells = []
    for name in code.co_freevars:
        if name in variables:
            cells.append(CellType(variables[name]))
        else:
            cells.append(CellType())
    return tuple(cells)


def _is_behind_a_cache(code: CodeType, module_globals: dict[str, Any]) -> bool:
    """Whether what the module has under this function's name is a cache, as far as the name of its type tells."""
    return "cache" in type(_under_its_name(code, module_globals)).__name__


def _under_its_name(code: CodeType, module_globals: dict[str, Any]) -> Any:
    global_name, *attribute_names = code.co_qualname.split(".")
    decorated: Any = module_globals.get(global_name)
    for name in attribute_names:
        decorated = inspect.getattr_static(decorated, name, None)
    return decorated


def _trio_outside_any_run() -> Any:
    """The fork may have been made inside a run of trio, which would refuse to begin a second one."""
    trio = sys.modules["trio"]
    vars(trio._core._run.GLOBAL_RUN_CONTEXT).clear()
    with contextlib.suppress(ValueError):  # Only the main thread has such a descriptor.
        signal.set_wakeup_fd(-1)
    return trio


def _exhaust(result: Any) -> int | None:
    """Takes all items from a result that is an iterator, other than a file. Returns the length of a plain container.

    One tree may return a list where the other returns an iterator, which has yet to do its work.
    """
    if isinstance(result, Iterator) and not isinstance(result, io.IOBase):
        collections.deque(islice(result, _MOST_STEPS), maxlen=0)
    return len(result) if type(result) in _PLAIN_CONTAINERS else None


async def _await_to_the_end(result: Any) -> None:
    """Awaits a coroutine, or takes all items from an asynchronous generator."""
    if not inspect.isasyncgen(result):
        await result
        return
    steps = 0
    async for _ in result:
        steps += 1
        if steps >= _MOST_STEPS:
            return
