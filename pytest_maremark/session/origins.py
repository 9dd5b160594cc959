"""Tells the barrier whether an exception in our code has its origin in the test: in a signal's handler, or in a mock.

Both questions are answered from the exception's traceback. This runs while the test's mocks are in place.

The *barrier* stands between our code and a test, and must tell our own faults from these (see `faults.py`).
"""

import functools
import importlib
import signal
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType, TracebackType
from typing import Any

from .codes import namespace_of
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


class _Real:
    """Keeps the real functions as class attributes, because pyfakefs and mocks replace what a module holds by name."""

    signals = signal.valid_signals()
    handler_of = importlib.import_module("_signal").getsignal
    """This is the compiled function. Its wrapper in `signal` calls built-ins, which a test may have replaced."""


def traceback_steps(error: Exception) -> Iterator[TracebackType]:
    """Yields the steps of the error's traceback, from the barrier inwards."""
    step = error.__traceback__
    while step is not None:
        yield step
        step = step.tb_next


def came_from_a_signal(error: Exception) -> bool:
    """Returns whether the error's traceback passes through the handler of a signal.

    Python runs a signal's handler in whatever code is running, so a test's own timeout may go off in ours.
    """
    codes_of_handlers = set()
    for number in _Real.signals:
        handler: Any = _Real.handler_of(number)
        while type(handler) is functools.partial:
            handler = handler.func
        is_a_callable_object = callable(handler) and type(handler) not in (FunctionType, MethodType)
        if is_a_callable_object:
            handler = type(handler).__call__
        if type(handler) in (FunctionType, MethodType):
            codes_of_handlers.add(getattr(handler, "__code__", None))
    return any(step.tb_frame.f_code in codes_of_handlers for step in traceback_steps(error))


def may_come_from_a_mock(error: Exception) -> bool:
    """Returns whether any code in the error's traceback uses a part of the standard library that has been replaced."""
    return any(_names_a_mock(step.tb_frame) for step in traceback_steps(error))


def _names_a_mock(frame: FrameType) -> bool:
    """Returns whether the frame's code names a built-in, or a function of a standard module, that has been replaced.

    The names of a code object do not tell which attribute belongs to which module. So each name is looked up in each
    standard module that the code names.
    """
    names = frame.f_code.co_names
    namespaces = [frame.f_builtins]
    for name in names:
        namespace = namespace_of(frame.f_globals.get(name))
        if _is_standard(namespace.get("__name__")):
            namespaces.append(namespace)
    for namespace in namespaces:
        for name in names:
            if _is_a_mock(namespace.get(name)):
                return True
    return False


def _is_a_mock(value: object) -> bool:
    """Returns whether a value that a standard module holds is a mock, or a callable from outside that library."""
    if type(value) is FunctionType:
        module_name = value.__globals__.get("__name__")  # `functools.wraps` copies `__module__`, but not this.
    elif issubclass(type(value), type):
        module_name = value.__module__
    else:
        module_name = type(value).__module__
    if not callable(value):
        return False
    return module_name == "unittest.mock" or not _is_standard(module_name)


def _is_standard(module_name: object) -> bool:
    package, _, _ = str(module_name).partition(".")
    return package in sys.stdlib_module_names
