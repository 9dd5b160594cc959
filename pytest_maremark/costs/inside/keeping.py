"""The two meters by which the gate gets calls to search for leaks and growth.

`ListingCalls` lists the calls of a test that run changed code, and the gate chooses among them. `Keeping` then runs the
test again on each tree, and forks a process that keeps each chosen call.

To *keep* a call is to hold it at its start in a sandboxed fork, where it can be made again (see `keeper.py`). A *meter*
measures one run of a test (see `runs.py`). A *span* opens when a watched function starts outside any other (see
`spans.py`). An *entry point* is a function of the project that the test calls itself.
"""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sized
from types import FrameType
from typing import NamedTuple

from pytest_maremark.effects import sandbox

from . import in_place, keeper
from .kept_calls import Call
from .runs import Instruments

_THE_TESTS_BODY = ("", 0)
"""The function and the number of the `Spot` that stands for a whole test."""
_MODULES_OF_PLAIN_DATA = ("builtins", "numpy")
"""Asking for the length of one of their objects runs none of the project's code."""
_DEPTH_OF_THE_OPENER = 3
"""From `_frame_of_a_new_call`, the frames lead through the listener and `Span.resume` to whatever opened the span."""


class Spot(NamedTuple):
    """One call of a test, named so that both trees mean the same one."""

    test: str
    function: str
    """The id of the function that is called. It is empty for the test's own body."""
    number: int
    """Which of that function's spans in the test it is, from 1."""
    among_changed: bool
    """Whether `number` was counted with spans on the changed functions. Otherwise they were on the entry points."""


class ListedCall(NamedTuple):
    """One call of a test that ran changed code."""

    function: str
    number: int
    """Which of that function's spans in the test it was, from 1."""
    changed: frozenset[str]
    """The changed functions that ran in it."""
    lines: int
    """How often it came to a changed line."""
    size: int
    """The sum of the lengths of its arguments."""
    microseconds: float
    has_raised: bool


class ListingCalls(NamedTuple):
    """The meter that lists those calls of some functions which run changed code."""

    functions: Collection[str]
    most_calls: int
    """Calls after this many, of all the functions together, are not listed."""
    lists_all: bool = False
    """Calls that run no changed code are listed too."""
    counts_lines: bool = True

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[ListedCall]]:
        spans = instruments.spans
        listed_calls: list[ListedCall] = []
        span_counts: Counter[str] = Counter()

        def on_open(function: str) -> Callable[[], None] | None:
            span_counts[function] += 1
            if span_counts.total() > self.most_calls:
                return None
            frame = _frame_of_a_new_call()
            if frame is None:
                return None
            number = span_counts[function]
            size = _size_of_the_arguments(frame)
            calls_before = dict(spans.calls)
            lines_before = dict(spans.lines)
            handled_before = id(sys.exception())
            began = instruments.clock.start()

            def on_close() -> None:
                microseconds = instruments.clock.stop() - began
                called = {name for name, count in spans.calls.items() if count != calls_before.get(name)}
                ran_changed_lines = {name for name, count in spans.lines.items() if count != lines_before.get(name)}
                changed = frozenset(called | ran_changed_lines)
                lines = sum(spans.lines.values()) - sum(lines_before.values())
                if changed or self.lists_all:
                    has_raised = id(sys.exception()) != handled_before
                    listed_calls.append(ListedCall(function, number, changed, lines, size, microseconds, has_raised))

            return on_close

        with spans.heard_by(on_open):
            yield listed_calls


class Keeping(NamedTuple):
    """The meter that keeps some calls of a test, each in a confined process."""

    functions: Collection[str]
    spots: list[Spot]
    in_place: bool = False
    """The session itself serves the trials of its one spot, and waits until the gate is done (see `in_place.py`)."""
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[dict[Spot, bool]]:
        """Yields, for each of the spots that the test comes to, whether a process could be made to keep that call."""
        is_kept: dict[Spot, bool] = {}
        span_counts: Counter[str] = Counter()
        wanted_spots: dict[tuple[str, int], Spot] = {}
        if self.spots and sandbox.is_possible_in_this_run():
            wanted_spots = {(spot.function, spot.number): spot for spot in self.spots}

        def keep(call: Call, spot: Spot) -> None:
            label = (instruments.places.tree, spot)
            call.is_under_trio = instruments.steps.is_under_trio
            if self.in_place:
                in_place.serve_trials(call, label, instruments)
            else:
                is_kept[spot] = keeper.keep(call, label, instruments)

        def on_open(function: str) -> None:
            span_counts[function] += 1
            spot = wanted_spots.get((function, span_counts[function]))
            if spot is None:
                return
            frame = _frame_of_a_new_call()
            if frame is not None:
                keep(Call.running_in(frame, instruments), spot)

        whole_test = wanted_spots.get(_THE_TESTS_BODY)
        if whole_test and instruments.test_body:
            keep(Call(instruments.test_body, code=None, arguments={}), whole_test)
        with instruments.spans.heard_by(on_open):
            yield is_kept


def _frame_of_a_new_call() -> FrameType | None:
    """Returns the frame of the function whose span has just opened, or None for a generator that has run before.

    It counts frames, so a span's listener must call it directly.
    """
    opener = sys._getframe(_DEPTH_OF_THE_OPENER)
    if opener.f_code.co_name != "__enter__":  # a generator calls `resume` itself after a `yield`
        return None
    frame = opener.f_back
    if frame is None or frame.f_code.co_filename == opener.f_code.co_filename:
        # Each step of a `yield from` enters the span again, from a wrapper beside the span's own class.
        return None
    return frame


def _size_of_the_arguments(frame: FrameType) -> int:
    """Returns the total length of the texts, collections and arrays in a frame that is at the start of its function."""
    size = 0
    for value in frame.f_locals.values():
        is_plain_data = type(value).__module__ in _MODULES_OF_PLAIN_DATA
        if not (is_plain_data and isinstance(value, Sized)):
            continue
        with contextlib.suppress(TypeError, OverflowError):  # an array without dimensions, or a vast range
            size += len(value)
    return size
