"""The only frames of ours that stand between the project's code and what it calls.

A warning names the caller that is to blame, and filters choose by that caller's module. As `warnings` and `logging`
look for it, they pass over each file whose name holds both "importlib" and "_bootstrap". Hence the name of this one.

So any wrapper that calls on into a library must be defined here, and must make that call itself.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

Afterwards = Callable[[Any], object]
Listener = Callable[[tuple[Any, ...], dict[str, Any]], Afterwards | None]
"""A listener is given the positional and the named arguments of a call, and may return a function for its result.

Neither must raise anything of its own, unless it means to refuse the call.
"""
_frame = sys._getframe


def with_a_listener(method: Callable[..., Any], listener: Listener) -> Callable[..., Any]:
    """Returns a method that tells the listener of each call, and then does what the given one does."""

    def call_plain(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        afterwards = listener(arguments, options)
        result = method(*arguments, **options)
        if afterwards:
            afterwards(result)
        return result

    async def call_awaited(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        afterwards = listener(arguments, options)
        result = await method(*arguments, **options)
        if afterwards:
            afterwards(result)
        return result

    def call_compiled(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        afterwards = listener(arguments, options)
        # C code warns in the name of the innermost frame's module, whatever its file is called. So the method is
        # called from a copy of `_call` that has the caller's globals, and thus seems to belong to the caller's module.
        caller = _frame().f_back
        call = FunctionType(_CODE_OF_CALL, caller.f_globals) if caller else _call
        result = call(method, arguments, options)
        if afterwards:
            afterwards(result)
        return result

    if isinstance(method, MethodDescriptorType):
        return functools.wraps(method)(call_compiled)
    if inspect.iscoroutinefunction(method):
        return functools.wraps(method)(call_awaited)
    return functools.wraps(method)(call_plain)


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls the method. This code also runs with other modules' globals, so it must use no global name."""
    __tracebackhide__ = True
    return method(*arguments, **options)


_CODE_OF_CALL = _call.__code__


class NotifyingLoader:
    """Stands in for a module's loader until the module runs, and hands the module to `then` afterwards."""

    def __init__(self, real: Any, then: Callable[[ModuleType], object]) -> None:
        self._real = real
        self._then = then

    def __getattr__(self, name: str) -> Any:
        # A plain `self._real` would come back here without end in an instance that has no attributes yet.
        real = object.__getattribute__(self, "_real")
        return getattr(real, name)

    def exec_module(self, module: ModuleType) -> None:
        """Gives the module its real loader back, so that it never sees this one, and runs it."""
        __tracebackhide__ = True
        if module.__spec__:
            module.__spec__.loader = self._real
            module.__loader__ = self._real
        self._real.exec_module(module)
        self._then(module)
