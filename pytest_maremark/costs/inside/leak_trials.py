"""What the search of leaks does in the processes that run the project: it repeats a call, and sees what stays.

`Repeating` is a trial, which runs in a sandboxed fork that holds a kept call. It measures how fast each file's
allocations pile up. `LeftByEarlierRuns` is a meter for a whole test in a session. `../metrics/leak.py` says how the
two are used.

tracemalloc sees our own allocations too. They are told apart by this file's name, so all that keeps readings while it
traces stays in this file.

A *kept call* is a test's call that can be made again, and a *trial* is an experiment on it (see `kept_calls.py`). A
*meter* measures one run of a test (see `runs.py`).
"""

import collections
import contextlib
import functools
import gc
import itertools
import logging
import queue
import re
import sys
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from pytest_maremark.costs import thresholds

from .kept_calls import Call
from .other_texts import has_a_text, with_other_texts
from .runs import Instruments

LIBRARY_PREFIX = "/"
"""The name of a library's file begins with this. The project's files are named by their relative paths."""
_QUARTERS = 4
QUARTERS_WITH_A_RATE = _QUARTERS - 1
"""The first quarter of the repeats only gives the level from which the second rises."""

_FILES_OF_THE_TRIAL = (__file__, tracemalloc.__file__, collections.__file__)
CACHE_TYPE = type(functools.cache(abs))

Place = tuple[str, int]
"""A place is the name of a file and the number of a line."""
Rates = dict[str, list[float]]
"""It has by file the bytes that stay for each call, in each of the last three quarters of the repeats."""


class LeftByEarlierRuns(NamedTuple):
    """A meter that reads the bytes from one line which are still there when a test begins."""

    place: Place
    functions: Collection[str] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[int]:
        tracemalloc.start()  # It goes on until this session ends.
        gc.collect()
        yield _bytes_from(self.place, instruments)


def _bytes_from(place: Place, instruments: Instruments) -> int:
    size = 0
    for statistic in tracemalloc.take_snapshot().statistics("lineno"):
        frame = statistic.traceback[0]
        if (name_of(frame.filename, instruments), frame.lineno) == place:
            size += statistic.size
    return size


def name_of(file: str, instruments: Instruments) -> str:
    """Returns a name for a file that is the same on both trees."""
    _, path_in_the_tree = instruments.places.of(file)
    if path_in_the_tree:
        return path_in_the_tree
    _, _, path_among_the_packages = file.rpartition("-packages")
    return LIBRARY_PREFIX + path_among_the_packages


def prepare_to_repeat(call: Call, instruments: Instruments, *, varies: bool) -> Callable[[], object]:
    """Returns a function that makes the call, with nothing of pytest's left to capture its logs and warnings."""
    instruments.spans.choose((), {})
    warnings.simplefilter("ignore")
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if type(handler).__module__.startswith(("_pytest", "unittest")):
                handler.emit = lambda record: None
    make_the_call = with_other_texts(call) if varies else call.ready(call.arguments)
    for _ in range(thresholds.WARM_UP_REPEATS):
        make_the_call()
    return make_the_call


def find_emptiers() -> list[Callable[[], object]]:
    """Returns a function for each mock, queue and bounded cache, which empties it. What those hold is no leak."""
    gc.unfreeze()  # The collector does not list frozen objects.
    mock_type = getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())
    emptiers: list[Callable[[], object]] = [re.purge]
    for candidate in gc.get_objects():
        kind = type(candidate)
        if kind is CACHE_TYPE and candidate.cache_info().maxsize:
            emptiers.append(candidate.cache_clear)
        elif kind is collections.deque and candidate.maxlen:
            emptiers.append(candidate.clear)
        elif issubclass(kind, queue.Queue):  # A test may not have started the thread that takes from it.
            emptiers.append(candidate.queue.clear)
        elif issubclass(kind, mock_type):
            emptiers.append(candidate.reset_mock)
    gc.freeze()
    return emptiers


def free_what_is_no_leak(emptiers: list[Callable[[], object]]) -> None:
    for empty in emptiers:
        with contextlib.suppress(Exception):
            empty()
    sys._clear_type_cache()  # It holds the names that were looked up.
    gc.collect()


class Repeating(NamedTuple):
    """A trial that repeats the call in equal stretches, and reads the traced memory after each."""

    most_calls: int
    seconds: float
    """The trial makes fewer calls if it would take longer than this."""
    is_thorough: bool = False
    """A thorough trial reads the memory more often, and so notices if something empties what has piled up."""
    varies: bool = False
    """Each repeat gets another text, so that a cache of its inputs grows."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Rates | None:
        """Returns None for a call whose repeats would say nothing, since a cache or a thread belongs to it."""
        if self.varies and (call.is_awaited or not has_a_text(call)):
            return None
        if call.has_helpers or (call.is_cached and not self.varies):
            return None
        make_the_call = prepare_to_repeat(call, instruments, varies=self.varies)
        clock = instruments.clock
        # Other texts also fill the parent's bounded caches, such as that of `re`, which would hide the patch's leak.
        needs_emptying = self.is_thorough or self.varies or "unittest.mock" in sys.modules
        emptiers = find_emptiers() if needs_emptying else []
        stretches = thresholds.STRETCHES_OF_THOROUGH_REPEATS if self.is_thorough else _QUARTERS
        most_calls_in_a_stretch = self.most_calls // stretches
        stretches_in_a_quarter = stretches // _QUARTERS
        gc.enable()
        tracemalloc.start()
        bytes_after_each_quarter: list[Counter[str]] = []
        totals: list[int] = []
        calls_after_each_quarter: list[int] = []

        # The first stretch ends by the clock, and the others get as many calls, unless the leak itself slows them.
        all_calls = 0
        microseconds = 1e6 * self.seconds / stretches
        for stretch in range(1, stretches + 1):
            calls = 0
            stop_at = clock.start() + microseconds
            while calls < most_calls_in_a_stretch:
                if calls >= thresholds.LEAST_REPEATS_IN_A_STRETCH and clock.stop() >= stop_at:
                    break
                make_the_call()
                calls += 1
            if stretch == 1:
                most_calls_in_a_stretch = calls
                microseconds *= thresholds.TIMES_THE_FIRST_STRETCH
            all_calls += calls
            free_what_is_no_leak(emptiers)
            totals.append(tracemalloc.get_traced_memory()[0])
            if stretch % stretches_in_a_quarter == 0:
                bytes_after_each_quarter.append(_bytes_by_file(instruments))
                calls_after_each_quarter.append(all_calls)

        if self.is_thorough and _was_emptied(totals):
            return {}
        return _rates_of(bytes_after_each_quarter, calls_after_each_quarter)


def _bytes_by_file(instruments: Instruments) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for statistic in tracemalloc.take_snapshot().statistics("filename"):
        file = statistic.traceback[0].filename
        if file not in _FILES_OF_THE_TRIAL:
            sizes[name_of(file, instruments)] = statistic.size
    return sizes


def _was_emptied(totals: list[int]) -> bool:
    """Returns whether the traced memory ever fell in one stretch by more than it usually rises."""
    usual_rise = max(thresholds.NOISE_BYTES, (totals[-1] - totals[0]) / len(totals))
    return any(later < earlier - usual_rise for earlier, later in itertools.pairwise(totals))


def _rates_of(bytes_after_each_quarter: list[Counter[str]], calls_after_each_quarter: list[int]) -> Rates:
    rates: Rates = {file: [] for file in bytes_after_each_quarter[-1]}
    for quarter in range(1, _QUARTERS):
        calls = calls_after_each_quarter[quarter] - calls_after_each_quarter[quarter - 1]
        # A slow call is made only a few times, and then a few small objects are already a sign.
        noise = min(thresholds.NOISE_BYTES, thresholds.NOISE_BYTES_OF_A_CALL * calls)
        for file, file_rates in rates.items():
            rise = bytes_after_each_quarter[quarter][file] - bytes_after_each_quarter[quarter - 1][file]
            file_rates.append(rise / calls if rise > noise else 0.0)
    return rates
