"""Finds the line behind a leak: who allocates the memory that stays, and what keeps it.

`Blaming` is a trial, which runs in a sandboxed fork that holds a kept call. It repeats the call as `leak_trials.py`
does, but with deep tracebacks. It makes the call directly from its `run`, since a traceback has few frames.

A *kept call* is a test's call that can be made again, and a *trial* is an experiment on it (see `kept_calls.py`).
"""

import functools
import gc
import io
import re
import tracemalloc
from collections import Counter
from collections.abc import Mapping
from types import FunctionType
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.session.codes import file_of, loaded_modules, namespace_of

from .bodies import objects_of
from .fields import fields_of
from .kept_calls import Call
from .leak_trials import CACHE_TYPE, Place, find_emptiers, free_what_is_no_leak, name_of, prepare_to_repeat
from .runs import Instruments

_KEEPS_FOR_NOW = re.compile(
    r"[/\\](_pytest|mock|unittest|test|testing|tests|\w*_mock|responses|respx|aioresponses|locmem"
    r"|concurrent|queue|asyncio|django.db.backends|sqlalchemy.orm.session)\b"
)
"""These libraries keep what a test wants to inspect, or work that waits for a thread, a loop or a commit."""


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
        make_the_call = prepare_to_repeat(call, instruments, varies=self.varies)
        clock = instruments.clock
        emptiers = find_emptiers()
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
            if _size_of(container) <= container_sizes.get(id(container), 0):
                continue
            if isinstance(container, io.IOBase):
                container.truncate(0)
            else:
                container.clear()
        free_what_is_no_leak(emptiers)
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
        is_of_the_file = name_of(innermost.filename, instruments) == self._file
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


def _is_held_by_a_module(value: object, instruments: Instruments) -> bool:
    for module in loaded_modules().values():
        role, _ = instruments.places.of(file_of(module) or "")
        if role == "code" and any(held is value for held in namespace_of(module).values()):
            return True
    return False


def _containers_of(call: Call, *, with_its_object: bool) -> list[Any]:
    """Returns the containers in a call's arguments that can be filled.

    The object whose method it is may live for long. So it is left out unless it is known not to.
    """
    left_out = ("cls",) if with_its_object else ("self", "cls")
    arguments = call.arguments if call.code else objects_of(call.function)
    values = [value for name, value in arguments.items() if name not in left_out]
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
