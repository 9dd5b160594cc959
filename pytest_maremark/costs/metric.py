"""What a metric is."""

import numbers
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from ..record.events import Cost, Rise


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
