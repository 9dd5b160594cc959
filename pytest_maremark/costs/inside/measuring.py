"""The meter that measures a test's calls by a `Metric`: peak memory, or one of the project's own."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark.measuring.timing.metric import Metric, cost_of
from pytest_maremark.record.events import Rise

from .runs import Instruments

_MOST_CALLS = 100
"""For each statement of the test. Measuring one takes longer than most calls."""


@dataclass
class Costs:
    unit: str
    listed_from: Rise
    blocks_from: Rise | None
    of_fixtures: float = 0
    highest: dict[str, tuple[float, str]] = field(default_factory=dict)
    """By the test's statement, the cost of its dearest call, and the function called."""

    def at(self, statement: str) -> float:
        return self.highest.get(statement, (0, ""))[0]


class NamingMetrics(NamedTuple):
    """Reads the names of the project's own metrics for a test."""

    functions: tuple[()] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[str]]:
        yield [metric.name for metric in instruments.own_metrics()]


class Measuring(NamedTuple):
    metric: Metric | str
    """Or the name of one of the project's own."""
    functions: Collection[str]
    with_fixtures: bool = False
    counts_lines: bool = False

    def _metric_in(self, instruments: Instruments) -> Metric:
        if not isinstance(self.metric, str):
            return self.metric
        own: Metric = next(metric for metric in instruments.own_metrics() if metric.name == self.metric)
        return own

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        end = _begin(self._metric_in(instruments)) if self.with_fixtures else float
        yield
        instruments.cost_of_fixtures = end()

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Costs]:
        metric = self._metric_in(instruments)
        costs = Costs(metric.unit, metric.listed_from, metric.blocks_from, instruments.cost_of_fixtures)
        calls, measuring = Counter[str](), list[Callable[[], float]]()

        def opened(function: str) -> Callable[[], None] | None:
            statement = instruments.places.statement_of_the_test()
            calls[statement] += 1
            if measuring or calls[statement] > _MOST_CALLS:
                return None

            def close() -> None:
                cost = measuring.pop()()
                costs.highest[statement] = max(costs.highest.get(statement, (0, "")), (cost, function))

            measuring.append(_begin(metric))
            return close

        with instruments.spans.heard_by(opened):
            yield costs


def _begin(metric: Metric) -> Callable[[], float]:
    """A metric wants to make the call, which is already under way. So it waits in a greenlet for the call to end."""
    import greenlet

    def in_place_of_the_call() -> None:
        waiting.parent.switch()

    def end() -> float:
        waiting.parent = greenlet.getcurrent()
        return float(early if waiting.dead else waiting.switch())

    waiting = greenlet.greenlet(lambda: cost_of(in_place_of_the_call, metric))
    waiting.gr_context = greenlet.getcurrent().gr_context
    early = waiting.switch()
    return end
