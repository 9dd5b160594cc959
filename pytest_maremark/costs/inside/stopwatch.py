"""The meter that times a test's body, and the spans of chosen functions in it.

A *meter* is sent to a session, and its `reading` is entered around the test's body there (see `runs.py`). A *span* is
the stretch of time in which a chosen function runs, outside any other chosen one (see `spans.py`).
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .runs import Instruments

Key = tuple[str, str]
"""The test's statement that made a call, and the function's id. The statement is empty unless it was asked for."""


@dataclass
class Times:
    """The reading of a `Stopwatch`. All times are in microseconds."""

    spans: dict[Key, float] = field(default_factory=dict)
    """The time of all calls together. Where calls overlap, as coroutines may, that time counts once."""
    longest: dict[Key, float] = field(default_factory=dict)
    """The time of the longest call. All steps of a generator are one call."""
    calls: Counter[Key] = field(default_factory=Counter)
    openings: Counter[Key] = field(default_factory=Counter)
    """How often a span opened. A generator's opens once for each of its steps."""
    body: float = 0
    """The time of the whole test, without its fixtures."""

    @property
    def total(self) -> float:
        """The time of all spans together."""
        return sum(self.spans.values())


class Stopwatch(NamedTuple):
    """The meter that times the spans of some functions."""

    functions: frozenset[str] = frozenset()
    by_statement: bool = False
    """Whether the calls from each statement of the test are timed apart."""
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Times]:
        """Yields the times, which are filled in while the test's body runs in this context."""
        times = Times()
        clock = instruments.clock
        open_spans: Counter[Key] = Counter()
        open_since: dict[Key, float] = {}
        time_of_latest_call: dict[Key, float] = {}

        # The clock is read last as a span opens and first as it closes, so that the bookkeeping is not timed.
        def on_open(function: str) -> Callable[[], None]:
            statement = instruments.places.statement_of_the_test() if self.by_statement else ""
            key = (statement, function)

            def on_close() -> None:
                now = clock.stop()
                open_spans[key] -= 1
                if open_spans[key]:  # an overlapping call goes on, and will add the time of both
                    return
                microseconds = max(0, now - open_since[key])
                times.spans[key] = times.spans.get(key, 0) + microseconds
                time_of_latest_call[key] = time_of_latest_call.get(key, 0) + microseconds
                times.longest[key] = max(times.longest.get(key, 0), time_of_latest_call[key])

            times.openings[key] += 1
            if instruments.spans.is_a_new_call:
                times.calls[key] += 1
                time_of_latest_call[key] = 0
            open_spans[key] += 1
            if open_spans[key] == 1:
                open_since[key] = clock.start()
            return on_close

        with instruments.spans.heard_by(on_open):
            began = clock.start()
            yield times
            times.body = max(0, clock.stop() - began)
