"""The meter of the one run that every chosen test gets on each tree."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from .keeping import Keeping, Spot
from .profile import Profile, Profiler
from .runs import Instruments


class FirstRun(NamedTuple):
    test: str
    most_calls: int
    """To profile. With 0, only queries, requests and commands are counted."""
    most_peaks: int
    functions: frozenset[str] = frozenset()
    """The changed functions whose first calls are to be kept."""
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Profile]:
        spots = [Spot(self.test, function, 1, among_changed=True) for function in self.functions]
        with instruments.tally.counting() as counts, Keeping(self.functions, spots).reading(instruments) as kept:
            profile = Profile(counts, kept_calls=kept)
            profiler = Profiler(instruments, profile, self.most_calls, self.most_peaks)
            with profiler.running() if self.most_calls else contextlib.nullcontext():
                yield profile
