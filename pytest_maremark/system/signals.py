"""Stopping a run in an orderly way, whether the signal comes from the user or from another process of ours.

Python lets only the main thread set a signal's handler, so in any other thread these functions set none.
"""

import _thread
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

if sys.platform == "linux":
    _STOP_SIGNAL = signal.SIGRTMAX - 1
    """This stops a process of ours. It is one that no project uses, since a job in the background ignores SIGINT."""
elif sys.platform == "win32":
    _STOP_SIGNAL = signal.SIGBREAK
else:  # macOS has no real-time signals. SIGEMT is the trap of an emulator that no longer exists.
    _STOP_SIGNAL = getattr(signal, "SIGEMT", signal.SIGUSR2)

_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""The signals by which a user or a CI system asks a program to end."""

_BYSTANDER_DIES_WITHIN_S = 0.1
"""The bystander of `signals_passed_to` gets this many seconds to die of a signal. If it lives, it got none."""


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Turns the first signal that asks this process to end into a `KeyboardInterrupt`, which unwinds the block.

    Later signals are ignored, so that the cleaning up is finished.
    """
    handled = _interrupts_not_ignored()

    def interrupt(received: int, frame: object) -> None:
        for number in handled:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with _handled_by(interrupt, handled):
        yield


def accept_stop_signal() -> Callable[[], None]:
    """Makes `ask_to_stop` do to this process what Ctrl-C does. Returns a function that undoes that."""
    stack = contextlib.ExitStack()
    if sys.platform == "win32":
        from . import windows

        stack.callback(windows.interrupt_on_request(os.getpid()))
        # A virtual environment's `python.exe` only starts the real one, and its id is the one that others know.
        if sys.prefix != sys.base_prefix:
            stack.callback(windows.interrupt_on_request(os.getppid()))
    else:
        _set_handler(signal.default_int_handler, [_STOP_SIGNAL], stack)
    return stack.close


def ask_to_stop(pid: int) -> None:
    """Interrupts a process that has called `accept_stop_signal`, and ends any other that is still there."""
    if sys.platform == "win32":
        from . import windows

        if not windows.request_interrupt(pid):
            windows.kill_job(pid)
    else:
        with contextlib.suppress(OSError):
            os.kill(pid, _STOP_SIGNAL)


@contextlib.contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Raises `KeyboardInterrupt` in the block after so many seconds, even where Ctrl-C is ignored."""
    timer = threading.Timer(seconds, _send_stop_signal_to_the_main_thread)
    with _handled_by(signal.default_int_handler, [_STOP_SIGNAL]):
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()


def _send_stop_signal_to_the_main_thread() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(_STOP_SIGNAL)
    else:  # Unlike `interrupt_main`, a real signal also ends a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, _STOP_SIGNAL)


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, Any], object], numbers: Sequence[int]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        _set_handler(handler, numbers, stack)
        yield


def _set_handler(handler: Callable[[int, Any], object], numbers: Sequence[int], stack: contextlib.ExitStack) -> None:
    """Gives these signals the handler, until the stack is closed."""
    if _is_main_thread():
        for number in numbers:
            handler_before = signal.signal(number, handler)
            stack.callback(signal.signal, number, handler_before)


@contextlib.contextmanager
def signals_passed_to(pid: int) -> Iterator[list[int]]:
    """Sees to it that each signal which asks this process to end reaches the child `pid` exactly once.

    Yields a list, to which the number of each such signal is added as it comes.

    A second signal would cut the child's teardown short. The child is in our process group, so it gets a signal for the
    whole group by itself, and only a signal for this process alone must be passed on. To tell the two apart, an idle
    process stands by in the group: if this bystander dies, the signal was for the whole group.
    """
    received: list[int] = []
    if sys.platform == "win32" or not _is_main_thread():
        # On Windows, Ctrl-C always reaches every process of the console.
        with _handled_by(lambda number, frame: received.append(number), _interrupts_not_ignored()):
            yield received
        return
    bystanders = [_start_bystander()]

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        time.sleep(_BYSTANDER_DIES_WITHIN_S)
        was_for_us_alone = bystanders[-1].poll() is None
        if was_for_us_alone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        else:
            bystanders.append(_start_bystander())

    try:
        with _handled_by(pass_on, _interrupts_not_ignored()):
            yield received
    finally:
        for bystander in bystanders:
            bystander.communicate()


def _start_bystander() -> "subprocess.Popen[bytes]":
    """Starts a process in our group that does nothing until its input is closed."""
    return subprocess.Popen(["/bin/sh", "-c", "read line"], stdin=subprocess.PIPE)


def _interrupts_not_ignored() -> list[int]:
    """Returns the signals that we may handle. One that is ignored, as under `nohup`, must stay ignored."""
    return [number for number in _INTERRUPTS if signal.getsignal(number) != signal.SIG_IGN]


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class OutOfTime(Exception):
    """The processor time that `processor_time_limit` allows is used up."""


def can_limit_processor_time() -> bool:
    return sys.platform != "win32" and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def processor_time_limit(seconds: float) -> Iterator[None]:
    """Raises OutOfTime in the block once this process has computed for so long, where `can_limit_processor_time`."""
    if sys.platform == "win32" or not can_limit_processor_time():
        yield
        return

    def interrupt(*_: object) -> None:
        raise OutOfTime

    earlier_handler = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier_handler)
