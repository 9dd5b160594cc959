"""Choosing the calls that ran changed code, and having both trees keep them for `leak.py` and `growth.py`."""

import contextlib
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sized
from types import FrameType
from typing import NamedTuple

from ..weighing import kept_calls
from ..weighing.kept_calls import Call
from ..weighing.runs import Instruments, Run
from .screening import Screened, is_slow
from .search import Asking, Survey, ask_in_groups, in_turns

_MOST_TESTS, _MOST_CALLS, _MOST_BODIES = 8, 12, 2
_MOST_SEEN = 3000
_QUICK_MICROSECONDS, _AFFORDABLE_MICROSECONDS = 3000, 400_000
_TELLING_SIZE = 300
"""A larger argument is no better as a start."""


class Spot(NamedTuple):
    """One call of a test, named so that both trees mean the same one."""

    test: str
    function: str
    """Empty for the test's own body."""
    number: int
    among_changed: bool
    """Its number counts the outermost calls of changed functions, and otherwise the entry points."""


class _Seen(NamedTuple):
    function: str
    number: int
    changed: frozenset[str]
    lines: int
    size: int
    microseconds: float


class _Looking(NamedTuple):
    functions: Collection[str] | None
    counts_lines: bool = True

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[_Seen]]:
        spans, seen, numbers = instruments.spans, list[_Seen](), Counter[str]()

        def opened(function: str) -> Callable[[], None] | None:
            numbers[function] += 1
            if numbers.total() > _MOST_SEEN or not (frame := _starting()):
                return None
            number, calls, lines = numbers[function], dict(spans.calls), dict(spans.lines)
            values = [value for value in frame.f_locals.values() if type(value).__module__ in ("builtins", "numpy")]
            size = sum(
                len(value) for value in values if isinstance(value, Sized) and getattr(value, "shape", None) != ()
            )
            began = instruments.clock.start()

            def close() -> None:
                if changed := frozenset(
                    name
                    for name, count in spans.calls.items()
                    if (count, spans.lines.get(name)) != (calls.get(name), lines.get(name))
                ):
                    spent = instruments.clock.stop() - began
                    seen.append(
                        _Seen(function, number, changed, sum(spans.lines.values()) - sum(lines.values()), size, spent)
                    )

            return close

        with spans.heard_by(opened):
            yield seen


def _starting() -> FrameType | None:
    """Returns the frame whose span has just opened, unless that is a generator which has run before."""
    frame = sys._getframe(3)
    return (
        frame.f_back
        if frame.f_code.co_name == "__enter__" and frame.f_back and frame.f_back.f_code.co_name != "__next__"
        else None
    )


class _Keeping(NamedTuple):
    functions: Collection[str] | None
    spots: list[Spot]
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[dict[Spot, bool]]:
        """Yields for each call that was made whether a process in the sandbox now holds it."""
        kept, numbers = dict[Spot, bool](), Counter[str]()
        wanted = {(spot.function, spot.number): spot for spot in self.spots}

        def keep(call: Call, spot: Spot) -> None:
            kept[spot] = kept_calls.keep(call, (instruments.places.tree, spot), instruments)

        def opened(function: str) -> None:
            numbers[function] += 1
            if (spot := wanted.get((function, numbers[function]))) and (frame := _starting()):
                keep(Call.running_in(frame, instruments), spot)

        if (spot := wanted.get(("", 0))) and instruments.test_body:
            keep(Call(instruments.test_body, None, {}), spot)
        with instruments.spans.heard_by(opened):
            yield kept


class Found(NamedTuple):
    changed: frozenset[str]
    """The targets that the call ran."""
    is_an_entry_point: bool


def keep_calls(survey: Survey) -> Asking[dict[Spot, Found]]:
    """Returns those that both trees have kept."""
    tests = _best_to_keep_calls_of(survey)
    needed = survey.must_be_tried(tests, _AFFORDABLE_MICROSECONDS)
    changed = survey.changed.on_both_trees
    meters = _Looking(changed), _Looking(None)
    looks = yield from ask_in_groups(
        {
            (test, meter): [Run(test, meter, is_needed=test in needed, only_on_the_patch=True)]
            for test in tests
            for meter in meters
        }
    )
    by_function: dict[str, dict[Spot, _Seen]] = defaultdict(dict)
    entry_points = set()
    for (test, meter), (pair,) in looks.items():
        best = {seen.function: seen for seen in sorted(pair.patch.reading, key=_promise)}
        for seen in best.values():
            spot = Spot(test, seen.function, seen.number, meter.functions is not None)
            # What the test calls itself on one tree may be inside a decorator on the other.
            spot = twin if (twin := spot._replace(among_changed=True)) in by_function[seen.function] else spot
            by_function[seen.function].setdefault(spot, seen)
            entry_points |= {spot} if meter.functions is None else set()
    ranked = [sorted(own.items(), key=lambda item: _promise(item[1]), reverse=True)[:4] for own in by_function.values()]
    ranked.sort(key=lambda own: _promise(own[0][1]), reverse=True)
    chosen = {spot: Found(seen.changed, spot in entry_points) for spot, seen in in_turns(ranked)[:_MOST_CALLS]}
    for test in tests[:_MOST_BODIES]:
        chosen[Spot(test, "", 0, False)] = Found(frozenset(survey.screened[test].patch.reading.calls), True)
    groups = defaultdict[tuple[str, bool], list[Spot]](list)
    for spot in chosen:
        groups[spot.test, spot.among_changed].append(spot)
    runs = {
        (test, among): [Run(test, _Keeping(changed if among else None, spots), is_needed=test in needed)]
        for (test, among), spots in groups.items()
    }
    results = yield from ask_in_groups(runs)
    readings = [[side.reading for side in pair] for (pair,) in results.values()]
    survey.sandbox_has_failed = not all(held for sides in readings for side in sides for held in side.values())
    kept = {spot for before, after in readings for spot in after if after[spot] and before.get(spot)}
    return {spot: found for spot, found in chosen.items() if spot in kept}


def _best_to_keep_calls_of(survey: Survey) -> list[str]:
    """Returns for each target the tests that come to its changed lines most often, of those that are quick."""
    readings: dict[str, Screened] = {
        test: pair.patch.reading for test, pair in survey.screened.items() if not is_slow(pair)
    }

    def for_one(name: str) -> list[str]:
        def promise(test: str) -> tuple[bool, float, int]:
            lines = readings[test].lines.get(name, 0)
            return lines > 0, -max(readings[test].times.body, 3 * _QUICK_MICROSECONDS), min(lines, 10)

        return sorted((test for test in readings if name in readings[test].calls), key=promise, reverse=True)

    return in_turns(map(for_one, survey.changed.targets))[:_MOST_TESTS]


def _promise(seen: _Seen) -> tuple[bool, float, int, int]:
    return seen.lines > 0, -max(seen.microseconds, _QUICK_MICROSECONDS), min(seen.size, _TELLING_SIZE), seen.lines
