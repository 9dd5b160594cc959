"""The meters that find the calls of a test which run changed code, and that keep some of them."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sized
from types import FrameType
from typing import NamedTuple

from pytest_maremark.effects import seccomp

from . import kept_calls
from .kept_calls import Call
from .runs import Instruments


class Spot(NamedTuple):
    """One call of a test, named so that both trees mean the same one."""

    test: str
    function: str
    """Empty for the test's own body."""
    number: int
    among_changed: bool
    """Its number counts the outermost calls of changed functions, and otherwise the entry points."""


class Seen(NamedTuple):
    function: str
    number: int
    changed: frozenset[str]
    lines: int
    """How often it came to a changed line."""
    size: int
    """Of its arguments."""
    microseconds: float


class Looking(NamedTuple):
    functions: Collection[str]
    most_calls: int
    counts_lines: bool = True

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[Seen]]:
        spans, seen, numbers = instruments.spans, list[Seen](), Counter[str]()

        def opened(function: str) -> Callable[[], None] | None:
            numbers[function] += 1
            if numbers.total() > self.most_calls or not (frame := _starting()):
                return None
            number, size = numbers[function], _size_of_the_arguments(frame)
            calls_before, lines_before = dict(spans.calls), dict(spans.lines)
            began = instruments.clock.start()

            def close() -> None:
                microseconds = instruments.clock.stop() - began
                changed = {name for name, count in spans.calls.items() if count != calls_before.get(name)}
                changed |= {name for name, count in spans.lines.items() if count != lines_before.get(name)}
                lines = sum(spans.lines.values()) - sum(lines_before.values())
                if changed:
                    seen.append(Seen(function, number, frozenset(changed), lines, size, microseconds))

            return close

        with spans.heard_by(opened):
            yield seen


def _size_of_the_arguments(frame: FrameType) -> int:
    plain = [value for value in frame.f_locals.values() if type(value).__module__ in ("builtins", "numpy")]
    return sum(len(value) for value in plain if isinstance(value, Sized) and getattr(value, "shape", None) != ())


def _starting() -> FrameType | None:
    """Returns the frame whose span has just opened, unless that is a generator which has run before."""
    opener = sys._getframe(3)
    frame = opener.f_back
    is_at_its_start = opener.f_code.co_name == "__enter__" and frame is not None and frame.f_code.co_name != "__next__"
    return frame if is_at_its_start else None


class Keeping(NamedTuple):
    functions: Collection[str]
    spots: list[Spot]
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[dict[Spot, bool]]:
        """Yields for each call that was made whether a process in the sandbox now holds it."""
        kept, numbers = dict[Spot, bool](), Counter[str]()
        wanted = {(spot.function, spot.number): spot for spot in self.spots if not seccomp.why_there_is_none()}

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
