"""What the search of leaks does in the processes that run the project: it repeats a call, and sees what stays."""

import collections
import contextlib
import functools
import gc
import io
import itertools
import logging
import queue
import re
import sys
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from .fields import fields_of
from .kept_calls import Call
from .runs import Instruments

_CHECKPOINTS, _LEAST_STEP = 16, 3
_NOISE_BYTES = 512
_FRAMES, _DEPTH_OF_AN_ARGUMENT = 20, 4
_KEEPS_FOR_NOW = re.compile(
    r"[/\\](_pytest|mock|unittest|test|testing|tests|\w*_mock|responses|respx|aioresponses|locmem"
    r"|concurrent|queue|asyncio|django.db.backends|sqlalchemy.orm.session)\b"
)
"""Libraries that keep what a test wants to look at, or work that waits for a thread, a loop or a commit."""
_OWN_FILES = (__file__, tracemalloc.__file__, collections.__file__)
_CACHE = type(functools.cache(abs))


class LeftByEarlierRuns(NamedTuple):
    """Reads the bytes from one line that are still there when a test begins."""

    place: tuple[str, int]
    functions: Collection[str] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[int]:
        tracemalloc.start()  # it goes on until this session ends
        gc.collect()
        lines = ((one.traceback[0], one.size) for one in tracemalloc.take_snapshot().statistics("lineno"))
        yield sum(size for at, size in lines if (_name_of(at.filename, instruments), at.lineno) == self.place)


def _as_outside_a_test(call: Call, instruments: Instruments) -> Callable[[], object]:
    """Returns the call, with nothing of pytest's left to capture its logs and warnings."""
    instruments.spans.choose((), {})
    warnings.simplefilter("ignore")
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if type(handler).__module__.startswith(("_pytest", "unittest")):
                handler.emit = lambda record: None
    again = call.ready(call.arguments)
    for _ in range(3):  # what fills once
        again()
    return again


def _forgetters() -> list[Callable[[], object]]:
    """Returns a function for each mock, queue and bounded cache, which empties it."""
    gc.unfreeze()
    mocks = getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())
    found: list[Callable[[], object]] = [re.purge]
    for thing in gc.get_objects():
        kind = type(thing)
        if kind is _CACHE and thing.cache_info().maxsize:
            found.append(thing.cache_clear)
        elif kind is collections.deque and thing.maxlen:
            found.append(thing.clear)
        elif issubclass(kind, queue.Queue):  # a test may not have started the thread that takes from it
            found.append(thing.queue.clear)
        elif issubclass(kind, mocks):
            found.append(thing.reset_mock)
    gc.freeze()
    return found


def _settle(forgetters: list[Callable[[], object]]) -> None:
    for forget in forgetters:
        with contextlib.suppress(Exception):
            forget()
    sys._clear_type_cache()  # it holds the names that were looked up
    gc.collect()


class Repeating(NamedTuple):
    most_calls: int
    seconds: float
    is_thorough: bool = False
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> dict[str, list[float]] | None:
        """Returns by file the bytes that stay for each call, in each of the last three quarters of the repeats."""
        if call.is_cached or call.has_helpers:
            return None
        again, clock = _as_outside_a_test(call, instruments), instruments.clock
        forgetters = _forgetters() if self.is_thorough or "unittest.mock" in sys.modules else []
        checkpoints = _CHECKPOINTS if self.is_thorough else 4
        gc.enable()
        tracemalloc.start()
        quarters, totals = list[Counter[str]](), list[int]()
        step, stop_at = 0, clock.start() + 1e6 * self.seconds / checkpoints
        while step < self.most_calls // checkpoints and (step < _LEAST_STEP or clock.stop() < stop_at):
            again()
            step += 1
        for number in range(checkpoints):
            for _ in range(step if number else 0):
                again()
            _settle(forgetters)
            totals.append(tracemalloc.get_traced_memory()[0])
            if (number + 1) % (checkpoints // 4) == 0:
                quarters.append(_bytes_by_file(instruments))
        usual_rise = max(_NOISE_BYTES, (totals[-1] - totals[0]) / checkpoints)
        if self.is_thorough and any(later < earlier - usual_rise for earlier, later in itertools.pairwise(totals)):
            return {}  # something empties it
        return {file: _rates([level[file] for level in quarters], step * checkpoints // 4) for file in quarters[-1]}


def _bytes_by_file(instruments: Instruments) -> Counter[str]:
    files = ((one.traceback[0].filename, one.size) for one in tracemalloc.take_snapshot().statistics("filename"))
    return Counter({_name_of(file, instruments): size for file, size in files if file not in _OWN_FILES})


def _name_of(file: str, instruments: Instruments) -> str:
    """The same on both trees. A library's begins with a slash."""
    return instruments.places.of(file)[1] or "/" + file.rpartition("-packages")[2]


def _rates(levels: list[int], calls: int) -> list[float]:
    rises = (later - earlier for earlier, later in itertools.pairwise(levels))
    return [rise / calls if rise > _NOISE_BYTES else 0.0 for rise in rises]


class Blame(NamedTuple):
    allocated_at: tuple[str, int]
    innermost_line: int
    """Of the file whose code allocates it, which may be a library's."""
    kept_by: str
    is_the_projects: bool
    """It is not only a test's own list, or a library that keeps it for now."""


class Blaming(NamedTuple):
    file: str
    """Whose code allocates more on the patch."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Blame | None:
        again, clock, forgetters = _as_outside_a_test(call, instruments), instruments.clock, _forgetters()
        caches = {cache: cache.cache_info().currsize for cache in _unbounded_caches(instruments)}
        sizes = {id(container): _size_of(container) for container in _containers_of(call)}
        tracemalloc.start(_FRAMES)
        calls, stop_at = 0, clock.start() + 1.5e6
        while calls < 12 or (calls < 400 and clock.stop() < stop_at):
            again()
            calls += 1
        # What the call adds to an argument goes with that argument, as when a decorator is applied again.
        for container in _containers_of(call):
            if _size_of(container) >= sizes.get(id(container), 0) + calls:
                container.truncate(0) if isinstance(container, io.IOBase) else container.clear()
        _settle(forgetters)
        blocks = Counter((trace.traceback, trace.size) for trace in tracemalloc.take_snapshot().traces)
        tracemalloc.stop()
        allocated: Counter[tuple[str, int] | None] = Counter()
        keepers: Counter[tuple[str, int] | None] = Counter()
        lines = Counter({0: 0})
        for (traceback, size), count in blocks.items():
            place = _place_of(traceback, instruments)
            if _name_of(traceback[-1].filename, instruments) == self.file:
                allocated[place] += size * count
                lines[traceback[-1].lineno] += size * count
            elif not place:
                allocated[None] += size * count
            if count < 3 and size >= 6 * calls:  # one block that has room for something of each call
                keepers[place] += size
        others = allocated.pop(None, 0)
        grown = [cache for cache, size in caches.items() if cache.cache_info().currsize >= size + calls / 2]
        own = next((place for place, _ in keepers.most_common() if place), None)
        if cache := next(iter(grown), None):
            code = cache.__wrapped__.__code__
            own = instruments.places.of(code.co_filename)[1], code.co_firstlineno
        if not (where := next((place for place, size in allocated.most_common(1) if size >= 4 * calls), own)):
            return None
        kept_by = (
            f"the cache of {cache.__qualname__} ({own[0]}:{own[1]})"
            if cache and own
            else "{}:{}".format(*own)
            if own
            else ""
        )
        return Blame(
            where,
            lines.most_common(1)[0][0],
            kept_by,
            is_the_projects=bool(own) or (others < 7 * calls + 10 * _NOISE_BYTES and None not in keepers),
        )


def _containers_of(call: Call) -> list[Any]:
    """Returns those in its arguments that can be filled, apart from the object whose method it is."""
    things, found = [value for name, value in call.arguments.items() if name not in ("self", "cls")], []
    for _ in range(_DEPTH_OF_AN_ARGUMENT):
        containers = [thing for thing in things if isinstance(thing, list | dict | set | tuple)]
        found += [thing for thing in things if isinstance(thing, list | dict | set | io.StringIO | io.BytesIO)]
        attributes = (getattr(thing, "__dict__", None) for thing in things if type(thing) is FunctionType)
        things = [*gc.get_referents(*containers), *attributes, *filter(None, map(fields_of, things))][:10_000]
    return found


def _size_of(container: Any) -> int:
    return len(container.getvalue() if isinstance(container, io.StringIO | io.BytesIO) else container)


def _unbounded_caches(instruments: Instruments) -> list[Any]:
    gc.unfreeze()
    caches = [thing for thing in gc.get_objects() if type(thing) is _CACHE and thing.cache_info().maxsize is None]
    gc.freeze()
    codes = {cache: getattr(cache.__wrapped__, "__code__", None) for cache in caches}
    return [cache for cache, code in codes.items() if code and instruments.places.of(code.co_filename)[0] == "code"]


def _place_of(traceback: tracemalloc.Traceback, instruments: Instruments) -> tuple[str, int] | None:
    """Returns the project's innermost line, unless the test's own code or such a library made the allocation."""
    for frame in reversed(traceback):
        role, path = instruments.places.of(frame.filename)
        if role == "code":
            return path, frame.lineno
        if role == "spec" or _KEEPS_FOR_NOW.search(re.split(r"-packages|python3", frame.filename)[-1]):
            return None
    return None
