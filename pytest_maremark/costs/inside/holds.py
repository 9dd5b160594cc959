"""The meter that finds how long the project's code holds an event loop at one time, and on which line.

A *step* of a loop (`steps.py`) may also be the work of the test, or of the framework. So a thread looks at the stack of
each open step about once in a millisecond. The project's *hold* is the share of the step in which it saw the project.

A *meter* is sent to a session, and its `reading` is entered around the test's body there (see `runs.py`).
"""

import _thread
import contextlib
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark import system

from .runs import Instruments
from .sends.records import Place
from .sends.tally import barrier
from .steps import Step

_SECONDS_BETWEEN_SAMPLES = 0.001
"""A hold that matters takes 10 ms or more, and so gets several samples."""


@dataclass
class Hold:
    """The longest hold of a test."""

    microseconds: float = 0
    by_path: Counter[tuple[Place, ...]] = field(default_factory=Counter)
    """Its microseconds by the project's lines that took them, the innermost first."""


class Holds(NamedTuple):
    functions: frozenset[str] = frozenset()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Hold]:
        longest = Hold()

        def on_end(step: Step) -> None:
            hold = hold_in(step)
            if hold.microseconds > longest.microseconds:
                longest.microseconds = hold.microseconds
                longest.by_path = hold.by_path

        with instruments.tally.counting(), instruments.steps.heard_by(on_end), _sampling(instruments):
            yield longest


def hold_in(step: Step) -> Hold:
    """Each sample stands for the time since the one before, since compiled code can keep the thread from looking."""
    time_by_path: Counter[tuple[Place, ...]] = Counter()
    previous_ns = step.began_ns
    for now_ns, path in list(step.samples):
        time_by_path[path] += now_ns - previous_ns
        previous_ns = now_ns
    sampled_time = time_by_path.total()
    del time_by_path[()]
    if not time_by_path or not sampled_time:
        return Hold()
    by_path = Counter({path: round(step.microseconds * time / sampled_time) for path, time in time_by_path.items()})
    return Hold(step.microseconds * time_by_path.total() / sampled_time, by_path)


@contextlib.contextmanager
def _sampling(instruments: Instruments) -> Iterator[None]:
    """The thread is none of `threading`'s, so a test that counts its threads does not see it."""
    must_go_on = _thread.allocate_lock()
    must_go_on.acquire()

    def sample_until_released() -> None:
        while not must_go_on.acquire(timeout=_SECONDS_BETWEEN_SAMPLES):
            with barrier:
                _sample(instruments)

    _thread.start_new_thread(sample_until_released, ())
    try:
        yield
    finally:
        must_go_on.release()


def _sample(instruments: Instruments) -> None:
    frames_by_thread = sys._current_frames()
    for thread, step in list(instruments.steps.open_by_thread.items()):
        path = instruments.tally.senders.path_that_holds_a_loop(frames_by_thread.get(thread))
        step.samples.append((system.Clocks.wall_ns(), path))
