"""The hard end of `--maremark-deadline`. The stages that can share out their time stop by themselves before it."""

import contextlib
import math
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
    seconds_left = min(deadline - system.seconds(), _MAX_WAIT_SECONDS)
    with system.interrupted_after(seconds_left):
        yield
