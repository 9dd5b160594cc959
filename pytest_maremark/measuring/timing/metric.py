"""What a metric is, and the one of ours that measures a single call."""

import numbers
import tracemalloc
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from pytest_maremark.record.events import Cost, Rise


@runtime_checkable
class Metric(Protocol):
    """Something that a call uses up, and that can be counted. Less is better."""

    name: str
    unit: str
    """It is shown after a value, as in `3 files`."""
    listed_from: Rise
    """A rise of this much is listed in the verdict, and so is a fall of as much."""
    blocks_from: Rise | None
    """A rise of this much rejects the patch."""

    def measure(self, call: Callable[[], object]) -> float:
        """Makes the call once, and returns what it cost."""


class PeakMemory:
    name, unit = "memory", "B"

    listed_from = Rise(1.2, 100_000)
    blocks_from: Rise | None = Rise(2, 1_000_000)

    def measure(self, call: Callable[[], object]) -> float:
        was_tracing = tracemalloc.is_tracing()
        tracemalloc.start()
        try:
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            call()
            return tracemalloc.get_traced_memory()[1] - before
        finally:
            if not was_tracing:
                tracemalloc.stop()


MEMORY = PeakMemory()


def cost_of(call: Callable[[], object], metric: Metric) -> float:
    value = metric.measure(call)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1e30:
        raise TypeError(f"the metric {metric.name} must measure a number of 0 or more; got {value!r}")
    return float(value)


def line_for(metric: Metric, case: str, implementation: str, dataset: int, value: float) -> Cost:
    """The limits go into the record, so that it can be scored without the metric's code."""
    limits = {"listed_from": metric.listed_from, "blocks_from": metric.blocks_from}
    place = {"case": case, "implementation": implementation, "dataset_id": dataset}
    return Cost(metric=metric.name, unit=metric.unit, value=value, **limits, **place)  # type: ignore[arg-type]
