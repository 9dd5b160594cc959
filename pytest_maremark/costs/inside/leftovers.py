"""The meters that tell what is left of a test's earlier runs in its session: descriptors, threads and memory.

Each takes its reading before the test's fixtures are set up, so it sees only what has outlived a whole test.

A *meter* is sent to a session, and measures one run of a test there (see `runs.py`).
"""

import contextlib
import functools
import gc
import select
import tracemalloc
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from pytest_maremark.costs import thresholds

from .leak_blame import place_of
from .leak_trials import CACHE_TYPE, Place
from .runs import Handles, Instruments

_SECONDS_BETWEEN_POLLS = 0.05


def _collect_all_garbage() -> None:
    """A session freezes what lives before each run, and some of that has become garbage since."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()  # The next run would otherwise search it all again for functions.


@dataclass
class OpenHandles:
    """Reads how many descriptors and threads there are."""

    threads_to_wait_for: int | None = None
    """If this is given, it first waits a moment for there to be no more threads than this."""
    functions: Collection[str] = ()
    counts_lines: bool = False
    _handles: Handles = field(init=False)

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        _collect_all_garbage()
        for _ in range(round(thresholds.SECONDS_FOR_THREADS_TO_END / _SECONDS_BETWEEN_POLLS)):
            if self.threads_to_wait_for is None or Handles.now().threads <= self.threads_to_wait_for:
                break
            select.select([], [], [], _SECONDS_BETWEEN_POLLS)  # A test may have mocked `time.sleep`.
        self._handles = Handles.now()
        yield

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Handles]:
        yield self._handles


@dataclass
class KeptMemory:
    """Reads the bytes that are still in use, by the project's line that allocated them in an earlier run."""

    is_the_last: bool = False
    """Memory is traced from the first such run to the last."""
    functions: Collection[str] = ()
    counts_lines: bool = False
    _bytes_by_place: Counter[Place] = field(default_factory=Counter)

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        if tracemalloc.is_tracing():
            gc.unfreeze()
            _empty_bounded_caches()
            _collect_all_garbage()
            for statistic in tracemalloc.take_snapshot().statistics("traceback"):
                place = place_of(statistic.traceback, instruments)
                if place:
                    self._bytes_by_place[place] += statistic.size
        if self.is_the_last:
            tracemalloc.stop()
        else:
            tracemalloc.start(thresholds.FRAMES_OF_AN_ALLOCATION)
        yield

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Counter[Place]]:
        yield self._bytes_by_place


@functools.cache
def _bounded_caches() -> list["functools._lru_cache_wrapper[object]"]:
    return [cache for cache in gc.get_objects() if type(cache) is CACHE_TYPE and cache.cache_info().maxsize]


def _empty_bounded_caches() -> None:
    for cache in _bounded_caches():
        cache.cache_clear()
