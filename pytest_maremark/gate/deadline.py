"""The hard end of `--maremark-deadline`. The stages that can share out their time stop by themselves before it."""

import _thread
import contextlib
import math
import signal
import threading
from collections.abc import Iterator

from pytest_maremark import system


@contextlib.contextmanager
def interrupted_at(deadline: float) -> Iterator[None]:
    """Does at that time what Ctrl-C does, so that fixtures are torn down and both records are closed."""
    if deadline == math.inf:
        yield
        return
    main = threading.main_thread().ident or 0

    def interrupt() -> None:
        if system.LINUX:  # this also ends a wait
            signal.pthread_kill(main, system.STOP_SIGNAL)
        else:
            _thread.interrupt_main()

    undo, timer = system.accept_stop_signal(), threading.Timer(min(deadline - system.seconds(), 1e6), interrupt)
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        undo()
