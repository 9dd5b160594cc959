"""The barrier between our code and the user's run: a fault of ours never reaches a test, and the gate hears of it.

Each way into our code passes through a `Barrier`, as `with barrier:`, as `@barrier` or by `barrier.add_audit_hook`.
What becomes of an exception depends on its origin, which `origins.py` helps to find.

| The exception is | The test | The gate |
|---|---|---|
| an interruption: Ctrl-C, pytest-timeout, or whatever a signal's handler raises | gets it | assumes the worst |
| due to the test's state: a full stack, no memory, or a mock of the standard library | goes on | assumes the worst |
| anything else, which is a fault | goes on | ends as `incomplete` |

To assume the worst is the job of the barrier's owner, who asks `take_missed`. A fault goes to a file of its own beside
the journal, since the journal's writer may be what is broken.
"""

import functools
import io
import os
import sys
from _thread import get_ident
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from .origins import came_from_a_signal, may_come_from_a_mock, traceback_steps
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

P = ParamSpec("P")
T = TypeVar("T")
AuditHandler = Callable[[tuple[Any, ...]], object]
"""A handler is given the event's arguments. Inside it, `sys._getframe(2)` is the code that raised the event."""

SUFFIX = ".fault"
"""A fault's file is named by the id of its process, and this."""
_OUT_OF_ROOM = (RecursionError, MemoryError)
_OUR_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Real:
    """Keeps the real functions as class attributes, because pyfakefs and mocks replace what a module holds by name."""

    file = io.FileIO
    separator = os.sep
    process_id = staticmethod(os.getpid)


class _State:
    """What all barriers of this process share."""

    folder = ""
    """The folder that takes the fault's file. A worker has none, and only assumes the worst."""
    fault = ""
    """The description of this process's first fault. Later ones are most likely its consequences."""


_examining_threads: set[int] = set()
"""The threads that are examining an exception. That raises audit events, whose handlers may fail in turn."""


class Barrier:
    """Keeps the exceptions of our code from the user's tests, and remembers that some work was cut short."""

    def __init__(self, *, may_miss: bool = True) -> None:
        """`may_miss` says that the owner can make up for work that was cut short.

        Without it, an exception that is due to the test's state counts as a fault too.
        """
        self._may_miss = may_miss
        self._has_missed = False

    def take_missed(self) -> bool:
        """Returns whether any work was cut short since this was last asked."""
        has_missed = self._has_missed
        self._has_missed = False
        return has_missed

    def __enter__(self) -> None:
        return None

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        """Returns True if the exception stops here, and False if the test is to get it."""
        if error is None:
            return False
        self._has_missed = True
        # This is asked first, and without any call, since one more call might not fit on the stack.
        if self._may_miss and error_type in _OUT_OF_ROOM:
            return True
        if not isinstance(error, Exception):  # It is an interruption, such as Ctrl-C.
            return False
        thread = get_ident()
        if thread in _examining_threads:
            return True
        try:
            _examining_threads.add(thread)
            return self._examine(error)
        except _OUT_OF_ROOM:  # There is no room even to examine it.
            return True
        finally:
            _examining_threads.discard(thread)

    def _examine(self, error: Exception) -> bool:
        """Reports the error if it is a fault of ours. Returns whether it stops at the barrier."""
        if came_from_a_signal(error):
            return False
        is_excused = self._may_miss and may_come_from_a_mock(error)
        if not is_excused:
            if not _State.fault:
                _State.fault = _describe(error)
            _write_the_fault()
        return True

    def __call__(self, function: Callable[P, T]) -> Callable[P, T | None]:
        """Decorates a function so that it runs behind this barrier, and returns None if it is cut short.

        That does not work for a generator, which needs `with barrier:` on each side of its `yield`.
        """

        @functools.wraps(function)
        def guarded(*arguments: P.args, **options: P.kwargs) -> T | None:
            __tracebackhide__ = True
            with self:
                return function(*arguments, **options)
            return None

        return guarded

    def add_audit_hook(self, handlers: Mapping[str, AuditHandler]) -> Callable[[], None]:
        """Calls each handler behind this barrier, for the audit event that is its key.

        Returns a function that silences the hook, since Python cannot remove one.
        """
        active_handlers = dict(handlers)

        # The handlers count frames, so exactly this one frame must stand between them and the event.
        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in active_handlers:
                return
            # Some events come thousands of times a second, and unlike `with`, `try` costs nothing.
            try:
                active_handlers[event](arguments)
            except RecursionError:  # One more call might not fit on the stack.
                self._has_missed = True
            except BaseException as error:
                stops_here = self.__exit__(type(error), error, None)
                if not stops_here:
                    raise

        sys.addaudithook(audit)
        return active_handlers.clear


def report_to(folder: str) -> Callable[[], None]:
    """Forgets any earlier fault, and has the next one written to this folder. Returns a function that ends that."""
    _State.folder = folder
    _State.fault = ""

    def end() -> None:
        _write_the_fault()  # When the fault happened, a test may have used up the descriptors.
        _State.folder = ""

    return end


def has_happened() -> bool:
    """Returns whether our code has had a fault in this process."""
    return bool(_State.fault)


def _write_the_fault() -> None:
    if not (_State.folder and _State.fault):
        return
    try:
        with _Real.file(f"{_State.folder}/{_Real.process_id()}{SUFFIX}", "x") as file:
            file.write(_State.fault.encode(errors="replace"))
    except OSError:
        # The file is written already, or the disk is full. In that case, even an empty file tells of the fault.
        return


def _describe(error: Exception) -> str:
    """Returns the error's type, and the innermost line of ours in its traceback.

    The error's message is left out, since it may hold a test's data.
    """
    description = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        description += f" ({error.strerror})"
    place = ""
    for step in traceback_steps(error):
        code = step.tb_frame.f_code
        if not code.co_filename.startswith(_OUR_PACKAGE):
            continue
        # A line of the barrier itself is named only if there is no other.
        if code.co_filename != __file__ or not place:
            path = code.co_filename.removeprefix(_OUR_PACKAGE).replace(_Real.separator, "/")
            place = f" in maremark's {code.co_qualname} ({path}:{step.tb_lineno})"
    return description + place
