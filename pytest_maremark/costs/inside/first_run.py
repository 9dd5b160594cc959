"""The meter of the one run that every chosen test gets on each tree.

A *meter* is sent to a session, and its `reading` is entered around the test's body there (see `runs.py`). To *keep* a
call is to fork at its start, so that it can be made again later. A `Spot` names such a call (see `keeping.py`).
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

from .keeping import Keeping, Spot
from .profile import Profile
from .profiler import Profiler
from .runs import Instruments
from .steps import Step

_LONG_STEP = 10_000
"""A step of an event loop is long from so many microseconds, which is half of what a stall must add to block."""


class FirstRun(NamedTuple):
    """Counts what a test sends, times the steps of its event loops, and profiles it.

    It can also keep calls, for a test that will not run again.
    """

    test: str
    most_calls: int
    """The profiler stops after this many calls. With 0, only queries, requests and commands are counted."""
    most_peaks: int
    """A function's peak memory is read on this many of its calls. With 0, memory is not traced."""
    functions: frozenset[str] = frozenset()
    """The changed functions whose first calls are to be kept."""
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Profile]:
        first_calls = [Spot(self.test, function, number=1, among_changed=True) for function in self.functions]
        keeping = Keeping(self.functions, first_calls)
        with instruments.tally.counting() as counts, keeping.reading(instruments) as kept_calls:
            profile = Profile(counts, kept_calls=kept_calls)
            with (
                instruments.steps.heard_by(functools.partial(_add_a_step, profile)),
                self._profiling(instruments, profile),
            ):
                yield profile
            profile.has_an_unseen_loop = instruments.steps.has_an_unseen_loop

    def _profiling(self, instruments: Instruments, profile: Profile) -> contextlib.AbstractContextManager[None]:
        if not self.most_calls:
            return contextlib.nullcontext()
        return Profiler(instruments, profile, self.most_calls, self.most_peaks).running()


def _add_a_step(profile: Profile, step: Step) -> None:
    profile.longest_step = max(profile.longest_step, step.microseconds)
    if step.microseconds >= _LONG_STEP:
        profile.long_steps += step.microseconds
