"""The barrier between our code and the user's run: a fault of ours never reaches a test, and the gate hears of it.

Each way into our code passes through a `Barrier`, as `with barrier:`, as `@barrier` or by `barrier.add_audit_hook`.
What becomes of an exception depends on whose it is.

| It is | The test | The gate |
|---|---|---|
| an interruption: Ctrl-C, pytest-timeout, or whatever a signal's handler raises | gets it | assumes the worst |
| the test's state: a full stack, no memory, or a mock of the standard library | goes on | assumes the worst |
| anything else, which is a fault | goes on | ends as `incomplete` |

To assume the worst is the job of the barrier's owner, who asks `take_missed`. A fault goes to a file of its own beside
the journal, since the journal's writer may be what is broken.
"""

import functools
import importlib
import io
import os
import signal
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, FunctionType, MethodType, TracebackType
from typing import Any, ParamSpec, TypeVar

from .codes import namespace_of
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

P = ParamSpec("P")
T = TypeVar("T")
AuditHandler = Callable[[tuple[Any, ...]], object]
"""It is given the event's arguments. `sys._getframe(2)` is the code that raised the event."""
SUFFIX = ".fault"
_OUT_OF_ROOM = (RecursionError, MemoryError)
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Real:
    """Class attributes, because pyfakefs and mocks replace what a module holds by name."""

    file, separator = io.FileIO, os.sep
    process_id = staticmethod(os.getpid)
    signals = signal.valid_signals()
    handler_of = importlib.import_module("_signal").getsignal
    """The wrapper in `signal` calls built-ins, which a test may have replaced."""


class _State:
    folder = ""
    """Takes the fault's file. A worker has none, and only assumes the worst."""
    fault = ""
    """The first of this process. Later ones are most likely its consequences."""


_examining: set[int] = set()
"""The threads that are looking at an exception. That raises audit events, whose handlers may fail in turn."""


class Barrier:
    def __init__(self, *, may_miss: bool = True) -> None:
        """`may_miss` says that the owner can make up for skipped work. Without it, the test's state is no excuse."""
        self._may_miss = may_miss
        self._has_missed = False

    def take_missed(self) -> bool:
        """Returns whether any work was cut short since this was last asked."""
        has_missed, self._has_missed = self._has_missed, False
        return has_missed

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        """Returns True where the exception stops here."""
        if error is None:
            return False
        self._has_missed = True
        if self._may_miss and kind in _OUT_OF_ROOM:  # asked first, and without a call, which might not fit
            return True
        if not isinstance(error, Exception):
            return False
        thread = get_ident()
        if thread in _examining:
            return True
        try:
            _examining.add(thread)
            return self._stops(error)
        except _OUT_OF_ROOM:  # there is no room even to look at it
            return True
        finally:
            _examining.discard(thread)

    def _stops(self, error: Exception) -> bool:
        if _came_from_a_signal(error):
            return False
        if not (self._may_miss and _met_a_mock(error)):
            _State.fault = _State.fault or _describe(error)
            _write_the_fault()
        return True

    def __call__(self, function: Callable[P, T]) -> Callable[P, T | None]:
        """The function returns None where it is cut short. A generator needs `with` on each side of its `yield`."""

        @functools.wraps(function)
        def guarded(*arguments: P.args, **options: P.kwargs) -> T | None:
            __tracebackhide__ = True
            with self:
                return function(*arguments, **options)
            return None

        return guarded

    def add_audit_hook(self, handlers: Mapping[str, AuditHandler]) -> Callable[[], None]:
        """Returns a function that silences the hook, since Python cannot remove one."""
        active = dict(handlers)

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in active:
                return
            # Some events come thousands of times a second, and unlike `with`, `try` costs nothing.
            try:
                active[event](arguments)
            except RecursionError:  # one more call might not fit on the stack
                self._has_missed = True
            except BaseException as error:
                if not self.__exit__(type(error), error, None):
                    raise

        sys.addaudithook(audit)
        return active.clear


def report_to(folder: str) -> Callable[[], None]:
    """From now on, a fault is written to this folder. Returns a function that ends that."""
    _State.folder, _State.fault = folder, ""

    def end() -> None:
        _write_the_fault()  # a test may have used up the descriptors when it happened
        _State.folder = ""

    return end


def has_happened() -> bool:
    return bool(_State.fault)


def _write_the_fault() -> None:
    if not (_State.folder and _State.fault):
        return
    try:
        with _Real.file(f"{_State.folder}/{_Real.process_id()}{SUFFIX}", "x") as file:
            file.write(_State.fault.encode(errors="replace"))
    except OSError:  # it is written already, or the disk is full; there, even an empty file tells of it
        return


def _describe(error: Exception) -> str:
    """Names the innermost line of ours. The exception's message is left out, since it may hold a test's data."""
    description = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        description += f" ({error.strerror})"
    place = ""
    for step in _steps_of(error):
        code = step.tb_frame.f_code
        is_ours = code.co_filename.startswith(_PACKAGE)
        if is_ours and (code.co_filename != __file__ or not place):
            path = code.co_filename.removeprefix(_PACKAGE).replace(_Real.separator, "/")
            place = f" in maremark's {code.co_qualname} ({path}:{step.tb_lineno})"
    return description + place


def _steps_of(error: Exception) -> Iterator[TracebackType]:
    """From the barrier inwards."""
    step = error.__traceback__
    while step is not None:
        yield step
        step = step.tb_next


def _came_from_a_signal(error: Exception) -> bool:
    """Python runs a signal's handler in whatever code is running, so a test's own timeout may go off in ours."""
    handlers = set()
    for number in _Real.signals:
        handler: Any = _Real.handler_of(number)
        while type(handler) is functools.partial:
            handler = handler.func
        if callable(handler) and type(handler) not in (FunctionType, MethodType):
            handler = type(handler).__call__
        if type(handler) in (FunctionType, MethodType):
            handlers.add(getattr(handler, "__code__", None))
    return any(step.tb_frame.f_code in handlers for step in _steps_of(error))


def _met_a_mock(error: Exception) -> bool:
    return any(_names_a_mock(step.tb_frame) for step in _steps_of(error))


def _names_a_mock(frame: FrameType) -> bool:
    """Whether this code uses a built-in function, or one of a standard module, that has been replaced."""
    names = frame.f_code.co_names
    namespaces = [frame.f_builtins]
    for name in names:
        namespace = namespace_of(frame.f_globals.get(name))
        if _is_standard(namespace.get("__name__")):
            namespaces.append(namespace)
    values: list[object] = []
    for namespace in namespaces:
        values += map(namespace.get, names)
    return any(map(_is_a_mock, values))


def _is_a_mock(value: object) -> bool:
    """For a value that a standard module holds."""
    if type(value) is FunctionType:
        module = value.__globals__.get("__name__")  # `functools.wraps` copies `__module__`, but not this
    elif issubclass(type(value), type):
        module = value.__module__
    else:
        module = type(value).__module__
    return callable(value) and (module == "unittest.mock" or not _is_standard(module))


def _is_standard(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in sys.stdlib_module_names
