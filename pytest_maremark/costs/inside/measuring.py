"""The meter that measures a test's calls by a `Metric`: peak memory, or one of the project's own.

A *meter* is sent to a session, and its `reading` is entered around the test's body there (see `runs.py`). It learns of
each call from a *span*, which opens when one of its `functions` starts outside any other (see `spans.py`).
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark.measuring.timing.metric import Metric, cost_of
from pytest_maremark.record.events import Rise

from .runs import Instruments

_MOST_CALLS_OF_A_STATEMENT = 100
"""Only so many calls from one statement of the test are measured, since measuring takes longer than most calls."""
_NO_CALL = (0, "")
"""The cost and the function of a statement under which nothing was measured."""


@dataclass
class Costs:
    """What one run of a test cost by one metric, together with that metric's unit and limits."""

    unit: str
    listed_from: Rise
    blocks_from: Rise | None
    of_fixtures: float = 0
    """The cost of setting the test up, if that was asked for."""
    highest: dict[str, tuple[float, str]] = field(default_factory=dict)
    """By the test's statement, the cost of its most costly call, and the function that was called."""

    def at(self, statement: str) -> float:
        """Returns the cost of the most costly call from this statement, or 0 if it made none."""
        cost, _ = self.highest.get(statement, _NO_CALL)
        return cost


class NamingMetrics(NamedTuple):
    """The meter that measures nothing, and only reads the names of the project's own metrics for a test."""

    functions: tuple[()] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[list[str]]:
        yield [metric.name for metric in instruments.own_metrics()]


class Measuring(NamedTuple):
    """The meter that measures the calls of some functions, and notes the most costly for each statement of the test."""

    metric: Metric | str
    """One of the project's own metrics exists only in the session, so it is given by its name."""
    functions: Collection[str]
    with_fixtures: bool = False
    """Whether the setting up of the test is measured too."""
    counts_lines: bool = False

    @contextlib.contextmanager
    def setting_up(self, instruments: Instruments) -> Iterator[None]:
        if self.with_fixtures:
            end_measurement = _begin_measurement(self._metric_in(instruments))
            yield
            instruments.cost_of_fixtures = end_measurement()
        else:
            yield
            instruments.cost_of_fixtures = 0.0

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Costs]:
        metric = self._metric_in(instruments)
        costs = Costs(metric.unit, metric.listed_from, metric.blocks_from, instruments.cost_of_fixtures)
        calls_by_statement: Counter[str] = Counter()
        # This has the function that ends the measurement under way. A call that overlaps that one is not measured.
        under_way: list[Callable[[], float]] = []

        def on_open(function: str) -> Callable[[], None] | None:
            statement = instruments.places.statement_of_the_test()
            calls_by_statement[statement] += 1
            if under_way or calls_by_statement[statement] > _MOST_CALLS_OF_A_STATEMENT:
                return None

            def on_close() -> None:
                end_measurement = under_way.pop()
                cost = end_measurement()
                highest_so_far = costs.highest.get(statement, _NO_CALL)
                costs.highest[statement] = max(highest_so_far, (cost, function))

            under_way.append(_begin_measurement(metric))
            return on_close

        with instruments.spans.heard_by(on_open):
            yield costs

    def _metric_in(self, instruments: Instruments) -> Metric:
        """Returns the metric, which is looked up among the project's own if it was given by name."""
        if not isinstance(self.metric, str):
            return self.metric
        with_that_name: Iterator[Metric] = (
            metric for metric in instruments.own_metrics() if metric.name == self.metric
        )
        return next(with_that_name)


def _begin_measurement(metric: Metric) -> Callable[[], float]:
    """Starts to measure, and returns a function that ends the measurement and returns the cost.

    `Metric.measure` expects to make the call itself, but here the call is already under way. So `measure` runs in a
    greenlet, and is given a stand-in for the call, which suspends that greenlet until the real call has ended.
    """
    import greenlet

    def in_place_of_the_call() -> None:
        measurer.parent.switch()

    def end_measurement() -> float:
        measurer.parent = greenlet.getcurrent()  # the cost must come back here, wherever the measurement began
        if measurer.dead:  # the metric returned without making the call
            return float(early_cost)
        return float(measurer.switch())

    measurer = greenlet.greenlet(lambda: cost_of(in_place_of_the_call, metric))
    measurer.gr_context = greenlet.getcurrent().gr_context  # the metric and the call share their context variables
    early_cost = measurer.switch()
    return end_measurement
