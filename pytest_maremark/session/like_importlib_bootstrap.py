"""The only frames of ours that stand between the project's code and what it calls.

A warning names the caller that is to blame, and filters choose by that caller's module. As `warnings` and `logging`
look for it, they pass over each file whose name holds both "importlib" and "_bootstrap". Hence the name of this one.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

Listener = Callable[[tuple[Any, ...], dict[str, Any]], object]
"""It is given the positional and the named arguments of a call, and must raise nothing of its own."""
_frame = sys._getframe


def with_a_listener(method: Callable[..., Any], listener: Listener) -> Callable[..., Any]:
    """Returns a method that tells the listener of each call, and then does what the given one does."""

    def plain(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        listener(arguments, options)
        return method(*arguments, **options)

    async def awaited(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        listener(arguments, options)
        return await method(*arguments, **options)

    def compiled(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        listener(arguments, options)
        # C code warns in the name of the innermost frame's module, whatever its file. So that gets the caller's.
        caller = _frame().f_back
        call = FunctionType(_CALL, caller.f_globals) if caller else _call
        return call(method, arguments, options)

    if isinstance(method, MethodDescriptorType):
        return functools.wraps(method)(compiled)
    return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else plain)


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    return method(*arguments, **options)


_CALL = _call.__code__


class LoaderThatTells:
    """Stands for a module's loader until the module runs, and hands the module to `then` afterwards."""

    def __init__(self, real: Any, then: Callable[[ModuleType], object]) -> None:
        self._real, self._then = real, then

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        self._then(module)
