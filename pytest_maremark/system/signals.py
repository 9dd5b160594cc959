"""Stopping a run in an orderly way, whether the signal comes from the user or from another process of ours.

Python lets only the main thread set a signal's handler, so in any other thread these functions set none.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

from .platforms import LINUX

STOP_SIGNAL = signal.SIGRTMAX - 1 if sys.platform == "linux" else signal.SIGINT
"""One process of ours stops another with this. A job that a shell starts in the background would ignore SIGINT."""

_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""The signals by which a user or a CI system asks a program to end."""

_BYSTANDER_DIES_WITHIN_S = 0.1
"""The bystander of `signals_passed_to` gets this many seconds to die of a signal. If it lives, it got none."""


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Turns the first signal that asks this process to end into a `KeyboardInterrupt`, which unwinds the block.

    Later signals are ignored, so that the cleaning up is finished.
    """
    handled = _interrupts_not_ignored() if _is_main_thread() else []
    handlers_before = {number: signal.getsignal(number) for number in handled}

    def interrupt(received: int, frame: object) -> None:
        for number in handled:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in handlers_before.items():
            signal.signal(number, handler)


def accept_stop_signal() -> Callable[[], None]:
    """Makes `ask_to_stop` do to this process what Ctrl-C does. Returns a function that undoes that."""
    if not LINUX or not _is_main_thread():
        return lambda: None
    handler_before = signal.signal(STOP_SIGNAL, signal.default_int_handler)

    def undo() -> None:
        signal.signal(STOP_SIGNAL, handler_before)

    return undo


def ask_to_stop(pid: int) -> None:
    """Interrupts a process that has called `accept_stop_signal`, unless it is already gone."""
    with contextlib.suppress(OSError):
        os.kill(pid, STOP_SIGNAL)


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

    handlers_before = {}
    for number in _interrupts_not_ignored():
        handlers_before[number] = signal.signal(number, pass_on)
    try:
        yield received
    finally:
        for number, handler in handlers_before.items():
            signal.signal(number, handler)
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
