"""The hard end of `--maremark-deadline`. The stages that can share out their time stop by themselves before it."""

import _thread
import contextlib
import math
import signal
import threading
from collections.abc import Iterator

from pytest_maremark import system

_MAX_WAIT_SECONDS = 1e6
"""A later deadline is cut to this, since a timer cannot wait for just any length of time."""


@contextlib.contextmanager
def interrupted_at(deadline: float) -> Iterator[None]:
    """Interrupts the block at that time as Ctrl-C would, so that fixtures are torn down and both records are closed."""
    if deadline == math.inf:
        yield
        return
    main_thread_id = threading.main_thread().ident or 0

    def interrupt() -> None:
        if system.LINUX:
            # Unlike `interrupt_main`, a real signal also ends a wait.
            signal.pthread_kill(main_thread_id, system.STOP_SIGNAL)
        else:
            _thread.interrupt_main()

    restore_signal_handler = system.accept_stop_signal()
    seconds_left = min(deadline - system.seconds(), _MAX_WAIT_SECONDS)
    timer = threading.Timer(seconds_left, interrupt)
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        restore_signal_handler()
