"""The metric `leak`: the bytes that stay behind each time that one of a test's calls is made again.

A cache with a bound fills up and then stays level, so a suspect is repeated for long enough to see that.
"""

import collections
import contextlib
import functools
import gc
import io
import itertools
import logging
import re
import sys
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from ..weighing.kept_calls import Call
from ..weighing.runs import Instruments
from . import judging
from .causes import suspected
from .enlarging.slots import fields_of
from .search import KeptCall, Limits, SearchedMetric, Survey

_SHARE_OF_THE_BUDGET = 0.06
_CHECKPOINTS = 16
_NOISE_BYTES = 512
_FRAMES, _DEPTH_OF_AN_ARGUMENT = 30, 4
_KEEPS_FOR_NOW = re.compile(
    r"[/\\](_pytest|mock|unittest|test|testing|tests|\w*_mock|responses|respx|aioresponses|locmem"
    r"|concurrent|queue|asyncio|django.db.backends|sqlalchemy.orm.session)\b"
)
"""Libraries that keep what a test wants to look at, or work that waits for a thread, a loop or a commit."""
_CACHE = type(functools.cache(abs))


class Leak(SearchedMetric):
    name, needs_calls = "leak", True
    limits = Limits(None, Rise(4, 6))
    """One more item in a list is 8 bytes."""

    def follow_up(self, survey: Survey) -> None:
        limits = survey.limits_of(self.name, self.limits)
        if not (least := limits.listed_from or limits.blocks_from):
            return
        stop_at, explained = max(0, survey.seconds_left() - _SHARE_OF_THE_BUDGET * survey.seconds), set[str]()
        calls = [call for call in survey.calls if call.is_an_entry_point]
        firsts = list({call.function or call.test: call for call in reversed(calls)}.values())[::-1]
        for number, call in enumerate(dict.fromkeys([*firsts, *calls])):
            if (number and survey.seconds_left() < stop_at) or call.changed <= explained:
                continue
            is_a_suspect = _is_worse(_stays(call, _Repeating(most_calls=512, seconds=0.04)), least)
            if is_a_suspect and self._follow(survey, call, limits, least):
                explained |= call.changed

    def _follow(self, survey: Survey, call: KeptCall, limits: Limits, least: Rise) -> bool:
        ((blame,),) = call.try_on([1], [_Blaming()], 20)
        if not isinstance(blame, _Blame) or not blame.is_the_projects:
            return False
        if not _is_worse(stays := _stays(call, _Repeating(most_calls=40_000, seconds=4, is_thorough=True)), least):
            return False
        path, line = blame.allocated_at
        function = survey.processes.function_at(path, line)
        changes = [cause for cause in suspected(survey.changed, call.changed) if cause.function != function]
        evidence = [f"what stays is allocated at {path}:{line}"]
        evidence += [f"it is kept by {blame.kept_by}"] if blame.kept_by not in ("", f"{path}:{line}") else []
        survey.report(
            Weighing(
                check=call.test,
                metric=self.name,
                unit="B a call",
                function=call.function,
                parent=stays[0],
                patch=stays[1],
                causes=[Cause(function=function, line=line), *changes],
                evidence=evidence,
                **limits._asdict(),
            )
        )
        return True

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.of_counts(line)


def _stays(call: KeptCall, trial: "_Repeating") -> list[list[float]]:
    """Returns nothing unless both trees could repeat the call."""
    results = [own[0] for own in call.try_on([0, 1], [trial], 3 * trial.seconds + 1)]
    return results if all(isinstance(result, list) for result in results) else []


def _is_worse(stays: list[list[float]], limit: Rise) -> bool:
    return bool(stays) and all(map(limit.lies_between, *stays))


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
    """Returns a function for each mock and each bounded cache, which empties it."""
    gc.unfreeze()
    mocks = getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())
    found: list[Callable[[], object]] = [re.purge]
    for thing in gc.get_objects():
        kind = type(thing)
        if kind is _CACHE and thing.cache_info().maxsize:
            found.append(thing.cache_clear)
        elif kind is collections.deque and thing.maxlen:
            found.append(thing.clear)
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


class _Repeating(NamedTuple):
    most_calls: int
    seconds: float
    is_thorough: bool = False
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> list[float] | None:
        """Returns the bytes that stay for each call, in each of the last three quarters of the repeats."""
        if call.is_cached or call.has_helpers:
            return None
        again, clock = _as_outside_a_test(call, instruments), instruments.clock
        forgetters = _forgetters() if self.is_thorough or "unittest.mock" in sys.modules else []
        checkpoints = _CHECKPOINTS if self.is_thorough else 4
        gc.enable()
        tracemalloc.start()
        levels, step, stop_at = [0] * checkpoints, 0, clock.start() + 1e6 * self.seconds / checkpoints
        while step < self.most_calls // checkpoints and (step < 2 or clock.stop() < stop_at):
            again()
            step += 1
        for number in range(checkpoints):
            for _ in range(step if number else 0):
                again()
            _settle(forgetters)
            levels[number] = tracemalloc.get_traced_memory()[0]
        if any(later < earlier - _NOISE_BYTES for earlier, later in itertools.pairwise(levels)):
            return [0.0] * 3  # something empties it
        quarter = checkpoints // 4
        rises = (later - earlier for earlier, later in itertools.pairwise(levels[quarter - 1 :: quarter]))
        return [rise / (quarter * step) if rise > _NOISE_BYTES else 0.0 for rise in rises]


class _Blame(NamedTuple):
    allocated_at: tuple[str, int]
    kept_by: str
    is_the_projects: bool
    """It is not only a test's own list, or a library that keeps it for now."""


class _Blaming(NamedTuple):
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> _Blame | None:
        again, clock, forgetters = _as_outside_a_test(call, instruments), instruments.clock, _forgetters()
        caches = {cache: cache.cache_info().currsize for cache in _unbounded_caches(instruments)}
        held = _items_held_by(call)
        tracemalloc.start(_FRAMES)
        calls, stop_at = 0, clock.start() + 1.5e6
        while calls < 16 or (calls < 400 and clock.stop() < stop_at):
            again()
            calls += 1
        _settle(forgetters)
        blocks = Counter((trace.traceback, trace.size) for trace in tracemalloc.take_snapshot().traces)
        tracemalloc.stop()
        if _items_held_by(call) >= held + calls:  # as when a decorator is applied again. That goes with the argument
            return None
        allocated: Counter[tuple[str, int]] = Counter()
        keepers: Counter[tuple[str, int] | None] = Counter()
        others = 0
        for (traceback, size), count in blocks.items():
            place = _place_of(traceback, instruments)
            if place:
                allocated[place] += size * count
            else:
                others += size * count
            if count < 3 and size >= 6 * calls:  # one block that has room for something of each call
                keepers[place] += size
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
        return _Blame(
            where,
            kept_by,
            is_the_projects=bool(own) or (others < 7 * calls + 10 * _NOISE_BYTES and None not in keepers),
        )


def _items_held_by(call: Call) -> int:
    """Counts the items of the containers in its arguments, apart from the object whose method it is."""
    things, count = [value for name, value in call.arguments.items() if name not in ("self", "cls")], 0
    for _ in range(_DEPTH_OF_AN_ARGUMENT):
        containers = [thing for thing in things if isinstance(thing, list | dict | set | tuple)]
        count += sum(map(len, containers))
        count += sum(len(thing.getvalue()) for thing in things if isinstance(thing, io.StringIO | io.BytesIO))
        attributes = (getattr(thing, "__dict__", None) for thing in things if type(thing) is FunctionType)
        things = [*gc.get_referents(*containers), *attributes, *filter(None, map(fields_of, things))][:10_000]
    return count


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
