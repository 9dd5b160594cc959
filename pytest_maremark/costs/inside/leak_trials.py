"""What the search of leaks does in the processes that run the project: it repeats a call, and sees what stays.

`Repeating` and `Blaming` are trials, which run in a sandboxed fork that holds a kept call. The first measures how fast
each file's allocations pile up, and the second finds the line behind them. `LeftByEarlierRuns` is a meter for a whole
test in a session. `../metrics/leak.py` says how the three are used.

tracemalloc sees our own allocations too. They are told apart by this file's name, so all that allocates while it
traces stays in this file. Each trial also makes the call directly from its `run`, since a traceback has few frames.

A *kept call* is a test's call that can be made again, and a *trial* is an experiment on it (see `kept_calls.py`). A
*meter* measures one run of a test (see `runs.py`).
"""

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
from collections.abc import Callable, Collection, Iterator, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.session.codes import file_of, loaded_modules, namespace_of

from .fields import fields_of
from .kept_calls import Call
from .runs import Instruments

LIBRARY_PREFIX = "/"
"""The name of a library's file begins with this. The project's files are named by their relative paths."""
_QUARTERS = 4
QUARTERS_WITH_A_RATE = _QUARTERS - 1
"""The first quarter of the repeats only gives the level from which the second rises."""

_KEEPS_FOR_NOW = re.compile(
    r"[/\\](_pytest|mock|unittest|test|testing|tests|\w*_mock|responses|respx|aioresponses|locmem"
    r"|concurrent|queue|asyncio|django.db.backends|sqlalchemy.orm.session)\b"
)
"""These libraries keep what a test wants to inspect, or work that waits for a thread, a loop or a commit."""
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
        if (_name_of(frame.filename, instruments), frame.lineno) == place:
            size += statistic.size
    return size


def _name_of(file: str, instruments: Instruments) -> str:
    """Returns a name for a file that is the same on both trees."""
    _, path_in_the_tree = instruments.places.of(file)
    if path_in_the_tree:
        return path_in_the_tree
    _, _, path_among_the_packages = file.rpartition("-packages")
    return LIBRARY_PREFIX + path_among_the_packages


def _prepare_to_repeat(call: Call, instruments: Instruments, *, varies: bool) -> Callable[[], object]:
    """Returns a function that makes the call, with nothing of pytest's left to capture its logs and warnings."""
    instruments.spans.choose((), {})
    warnings.simplefilter("ignore")
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if type(handler).__module__.startswith(("_pytest", "unittest")):
                handler.emit = lambda record: None
    make_the_call = _with_another_text_each_time(call) if varies else call.ready(call.arguments)
    for _ in range(thresholds.WARM_UP_REPEATS):
        make_the_call()
    return make_the_call


def text_parameter_of(call: Call) -> str:
    """Returns the parameter with the longest text, which is the likeliest to come from a request."""
    texts = {name: value for name, value in call.arguments.items() if type(value) in (str, bytes) and value}
    return max(texts, key=lambda name: len(texts[name]), default="")


def _with_another_text_each_time(call: Call) -> Callable[[], object]:
    """A number is added to one word, so that a text such as JSON keeps its form. Raises if the call takes none."""
    parameter = text_parameter_of(call)
    text = call.arguments[parameter]
    is_bytes = type(text) is bytes
    numbers = itertools.count()
    cached_call = call.through_its_cache()

    def make_the_call(position: int) -> object:
        number = str(next(numbers))
        other_text = text[:position] + (number.encode() if is_bytes else number) + text[position:]
        return cached_call.ready(call.arguments | {parameter: other_text})()

    ends_of_words = [word.end() for word in re.finditer(rb"\w+" if is_bytes else r"\w+", text)]
    for position in reversed(ends_of_words[-thresholds.MOST_WORDS_TO_VARY :]):
        with contextlib.suppress(Exception):
            make_the_call(position)
            return functools.partial(make_the_call, position)
    raise ValueError("the call takes no other text")


def _is_held_by_a_module(value: object, instruments: Instruments) -> bool:
    for module in loaded_modules().values():
        role, _ = instruments.places.of(file_of(module) or "")
        if role == "code" and any(held is value for held in namespace_of(module).values()):
            return True
    return False


def _find_emptiers() -> list[Callable[[], object]]:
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


def _free_what_is_no_leak(emptiers: list[Callable[[], object]]) -> None:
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
        if self.varies and (call.is_awaited or not text_parameter_of(call)):
            return None
        if call.has_helpers or (call.is_cached and not self.varies):
            return None
        make_the_call = _prepare_to_repeat(call, instruments, varies=self.varies)
        clock = instruments.clock
        emptiers = _find_emptiers() if self.is_thorough or "unittest.mock" in sys.modules else []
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
            _free_what_is_no_leak(emptiers)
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
            sizes[_name_of(file, instruments)] = statistic.size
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


class Blame(NamedTuple):
    """Where the memory that stays is allocated, and what keeps it."""

    allocated_at: Place
    """This is the project's innermost line above the allocation."""
    innermost_line: int
    """This line of the blamed file makes the allocation. That file may be a library's."""
    kept_by: str
    """It names the cache or the line whose container has grown, if one was found."""
    is_the_projects: bool
    """What stays is not merely in a test's list, or in a library that keeps it for now."""
    kept_at: Place | None = None
    """This is the place that `kept_by` names."""


class Blaming(NamedTuple):
    """A trial that repeats the call with deep tracebacks, to find who allocates what stays and who keeps it."""

    file: str
    """The code of this file leaves more behind on the patch."""
    varies: bool = False
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Blame | None:
        """Returns None if no line of the project is to blame."""
        make_the_call = _prepare_to_repeat(call, instruments, varies=self.varies)
        clock = instruments.clock
        emptiers = _find_emptiers()
        cache_sizes = {cache: cache.cache_info().currsize for cache in _unbounded_caches(instruments)}
        is_short_lived = self.varies and not _is_held_by_a_module(call.arguments.get("self", self), instruments)
        containers = functools.partial(_containers_of, call, with_its_object=is_short_lived)
        container_sizes = {id(container): _size_of(container) for container in containers()}

        tracemalloc.start(thresholds.FRAMES_OF_AN_ALLOCATION)
        calls = 0
        stop_at = clock.start() + 1e6 * thresholds.BLAMING_SECONDS
        while calls < thresholds.MOST_REPEATS_TO_BLAME:
            if calls >= thresholds.LEAST_REPEATS_TO_BLAME and clock.stop() >= stop_at:
                break
            make_the_call()
            calls += 1
        # What the call adds to an argument goes with that argument, as when a decorator is applied again.
        for container in containers():
            if _size_of(container) < container_sizes.get(id(container), 0) + calls:
                continue
            if isinstance(container, io.IOBase):
                container.truncate(0)
            else:
                container.clear()
        _free_what_is_no_leak(emptiers)
        blocks = Counter((trace.traceback, trace.size) for trace in tracemalloc.take_snapshot().traces)
        tracemalloc.stop()

        remains = _Remains(self.file, calls)
        for (traceback, size), count in blocks.items():
            remains.add(traceback, size, count, instruments)
        return remains.blame(_keeper_among_caches(cache_sizes, calls, instruments))


class _Keeper(NamedTuple):
    """Something of the project's that holds on to what the calls leave."""

    place: Place
    in_words: str


class _Remains:
    """The blocks of memory that are left after so many calls, summed by who is answerable for them."""

    def __init__(self, file: str, calls: int) -> None:
        self._file = file
        self._calls = calls
        self._bytes_by_place: Counter[Place] = Counter()
        """These are the blamed file's allocations, by the project's innermost line above each."""
        self._bytes_by_line = Counter({0: 0})
        """These are the same allocations, by that file's own line. Line 0 is the answer if there are none."""
        self._foreign_bytes = 0
        """No line of the project is answerable for these, in whichever file they were allocated."""
        self._containers_by_place: Counter[Place] = Counter()
        self._has_a_foreign_container = False

    def add(self, traceback: tracemalloc.Traceback, size: int, count: int, instruments: Instruments) -> None:
        """Adds so many blocks of one size that have the same traceback."""
        place = place_of(traceback, instruments)
        innermost = traceback[-1]
        is_of_the_file = _name_of(innermost.filename, instruments) == self._file
        if is_of_the_file:
            self._bytes_by_line[innermost.lineno] += size * count
        if place is None:
            self._foreign_bytes += size * count
        elif is_of_the_file:
            self._bytes_by_place[place] += size * count

        # A container shows as a lone block that has room for something of each call.
        is_lone = count <= thresholds.MOST_BLOCKS_OF_A_CONTAINER
        if is_lone and size >= thresholds.CONTAINER_BYTES_FOR_A_CALL * self._calls:
            if place is None:
                self._has_a_foreign_container = True
            else:
                self._containers_by_place[place] += size

    def blame(self, grown_cache: _Keeper | None) -> Blame | None:
        keeper = grown_cache or self._largest_container()
        allocated_at = self._main_allocator()
        if allocated_at is None and keeper:
            allocated_at = keeper.place
        if allocated_at is None:
            return None
        ((innermost_line, _),) = self._bytes_by_line.most_common(1)
        if keeper:
            return Blame(allocated_at, innermost_line, keeper.in_words, is_the_projects=True, kept_at=keeper.place)
        return Blame(allocated_at, innermost_line, "", is_the_projects=not self._may_be_kept_by_others())

    def _largest_container(self) -> _Keeper | None:
        if not self._containers_by_place:
            return None
        ((place, _),) = self._containers_by_place.most_common(1)
        path, line = place
        return _Keeper(place, f"{path}:{line}")

    def _main_allocator(self) -> Place | None:
        """Returns the project's line that has left most behind, if that is enough to be something of each call."""
        if not self._bytes_by_place:
            return None
        ((place, size),) = self._bytes_by_place.most_common(1)
        return place if size >= thresholds.ALLOCATED_BYTES_FOR_A_CALL * self._calls else None

    def _may_be_kept_by_others(self) -> bool:
        """Returns whether a test or a library has grown enough to be what holds the project's objects."""
        enough = thresholds.FOREIGN_BYTES_FOR_A_CALL * self._calls + thresholds.FOREIGN_NOISE_BYTES
        return self._has_a_foreign_container or self._foreign_bytes >= enough


def _keeper_among_caches(sizes_before: Mapping[Any, int], calls: int, instruments: Instruments) -> _Keeper | None:
    """Returns the first of these caches that has grown with the calls."""
    for cache, size_before in sizes_before.items():
        if cache.cache_info().currsize >= size_before + calls * thresholds.CACHE_ENTRIES_FOR_A_CALL:
            code = cache.__wrapped__.__code__
            _, path = instruments.places.of(code.co_filename)
            line = code.co_firstlineno
            return _Keeper((path, line), f"the cache of {cache.__qualname__} ({path}:{line})")
    return None


def _containers_of(call: Call, *, with_its_object: bool) -> list[Any]:
    """Returns the containers in a call's arguments that can be filled.

    The object whose method it is may live for long. So it is left out unless it is known not to.
    """
    left_out = ("cls",) if with_its_object else ("self", "cls")
    values = [value for name, value in call.arguments.items() if name not in left_out]
    fillable = []
    for _ in range(thresholds.DEPTH_OF_AN_ARGUMENT):
        fillable += [value for value in values if isinstance(value, list | dict | set | io.StringIO | io.BytesIO)]
        containers = [value for value in values if isinstance(value, list | dict | set | tuple)]
        inner_values = gc.get_referents(*containers)
        for value in values:
            if type(value) is FunctionType:
                inner_values.append(value.__dict__)
        for value in values:
            fields = fields_of(value)
            if fields:
                inner_values.append(fields)
        values = inner_values[: thresholds.MOST_VALUES_AT_ONE_DEPTH]
    return fillable


def _size_of(container: Any) -> int:
    if isinstance(container, io.StringIO | io.BytesIO):
        return len(container.getvalue())
    return len(container)


def _unbounded_caches(instruments: Instruments) -> list[Any]:
    """Returns the `functools` caches without a bound around the project's functions."""
    gc.unfreeze()  # The collector does not list frozen objects.
    caches = [candidate for candidate in gc.get_objects() if type(candidate) is CACHE_TYPE]
    gc.freeze()
    project_caches = []
    for cache in caches:
        if cache.cache_info().maxsize is not None:
            continue
        code = getattr(cache.__wrapped__, "__code__", None)
        if code:
            role, _ = instruments.places.of(code.co_filename)
            if role == "code":
                project_caches.append(cache)
    return project_caches


def place_of(traceback: tracemalloc.Traceback, instruments: Instruments) -> Place | None:
    """Returns the project's innermost line in a traceback.

    Returns None if the test's code, or a library that keeps things only for now, lies between it and the allocation.
    """
    for frame in reversed(traceback):
        role, path = instruments.places.of(frame.filename)
        if role == "code":
            return path, frame.lineno
        # The folders above a library may have any name, such as `test`, so they are left out.
        path_in_the_library = re.split(r"-packages|python3", frame.filename)[-1]
        if role == "spec" or _KEEPS_FOR_NOW.search(path_in_the_library):
            return None
    return None
