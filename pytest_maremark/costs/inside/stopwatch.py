"""The meter that times a test's spans."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .runs import Instruments

Key = tuple[str, str]
"""The test's statement, where that is asked for, and the function."""


@dataclass
class Times:
    spans: dict[Key, float] = field(default_factory=dict)
    """Microseconds. Calls that overlap count once."""
    longest: dict[Key, float] = field(default_factory=dict)
    """Of any one call."""
    calls: Counter[Key] = field(default_factory=Counter)
    openings: Counter[Key] = field(default_factory=Counter)
    """A generator's span opens once for each of its steps."""
    body: float = 0

    @property
    def total(self) -> float:
        return sum(self.spans.values())


class Stopwatch(NamedTuple):
    functions: frozenset[str] = frozenset()
    by_statement: bool = False
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Times]:
        times, clock = Times(), instruments.clock
        running: Counter[Key] = Counter()
        began: dict[Key, float] = {}
        of_this_call: dict[Key, float] = {}

        def opened(function: str) -> Callable[[], None]:
            key = instruments.places.statement_of_the_test() if self.by_statement else "", function

            def close() -> None:
                now = clock.stop()
                running[key] -= 1
                if not running[key]:
                    microseconds = max(0, now - began[key])
                    times.spans[key] = times.spans.get(key, 0) + microseconds
                    of_this_call[key] = of_this_call.get(key, 0) + microseconds
                    times.longest[key] = max(times.longest.get(key, 0), of_this_call[key])

            times.openings[key] += 1
            if instruments.spans.is_a_new_call:
                times.calls[key] += 1
                of_this_call[key] = 0
            running[key] += 1
            if running[key] == 1:
                began[key] = clock.start()
            return close

        with instruments.spans.heard_by(opened):
            start = clock.start()
            yield times
            times.body = max(0, clock.stop() - start)
