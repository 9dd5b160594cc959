"""The meter that times a test's spans."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .runs import Instruments

Key = tuple[str, str]
"""The test's statement, which is known only for an entry point, and the function."""


@dataclass
class Times:
    spans: dict[Key, float] = field(default_factory=dict)
    """Microseconds. Calls that overlap count once."""
    calls: Counter[Key] = field(default_factory=Counter)
    body: float = 0
    entry_points: set[str] = field(default_factory=set)
    """The functions whose first span lay inside no other code of the project."""

    def of(self, function: str) -> float:
        return sum(time for (_, name), time in self.spans.items() if name == function)

    @property
    def total(self) -> float:
        return sum(self.spans.values())


class Stopwatch(NamedTuple):
    functions: Collection[str] | None
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Times]:
        times, clock = Times(), instruments.clock
        running: Counter[Key] = Counter()
        began: dict[Key, float] = {}

        def opened(function: str) -> Callable[[], None]:
            key = instruments.places.statement_of_the_test() if self.functions is None else "", function

            def close() -> None:
                now = clock.stop()
                running[key] -= 1
                if not running[key]:
                    times.spans[key] = times.spans.get(key, 0) + max(0, now - began[key])

            times.calls[key] += 1
            if self.counts_lines and times.calls[key] == 1:
                is_outermost = sum(caller.role == "code" for caller in instruments.places.callers()) == 1
                times.entry_points |= {function} if is_outermost else set()
            running[key] += 1
            if running[key] == 1:
                began[key] = clock.start()
            return close

        with instruments.spans.heard_by(opened):
            start = clock.start()
            yield times
            times.body = max(0, clock.stop() - start)
