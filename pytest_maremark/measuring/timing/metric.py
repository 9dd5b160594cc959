"""What a metric is, and peak memory, which is the one metric of ours that measures a single call.

A `Rise` says how much a cost must grow to pass a limit: to `ratio` times as much, and by `amount` too.
"""

import numbers
import tracemalloc
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from pytest_maremark.record.events import Cost, Rise

_LARGEST_VALUE = 1e30
"""A record holds no larger number."""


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
    """The most memory that a call has allocated at any one moment, by `tracemalloc`."""

    name = "memory"
    unit = "B"
    listed_from = Rise(ratio=1.2, amount=100_000)
    blocks_from: Rise | None = Rise(ratio=2, amount=1_000_000)

    def measure(self, call: Callable[[], object]) -> float:
        was_tracing = tracemalloc.is_tracing()
        tracemalloc.start()
        try:
            tracemalloc.reset_peak()
            # The pair of current size and peak is not unpacked, since a number that stayed alive would be traced too.
            bytes_before = tracemalloc.get_traced_memory()[0]
            call()
            peak_bytes = tracemalloc.get_traced_memory()[1]
            return peak_bytes - bytes_before
        finally:
            if not was_tracing:
                tracemalloc.stop()


MEMORY = PeakMemory()


def cost_of(call: Callable[[], object], metric: Metric) -> float:
    """Measures one call. It raises `TypeError` if the metric, which may be a user's, gives no usable number."""
    value = metric.measure(call)
    is_a_number = not isinstance(value, bool) and isinstance(value, numbers.Real)
    if not is_a_number or not 0 <= float(value) <= _LARGEST_VALUE:
        raise TypeError(f"the metric {metric.name} must measure a number of 0 or more; got {value!r}")
    return float(value)


def line_for(metric: Metric, case: str, implementation: str, dataset: int, value: float) -> Cost:
    """Returns the record's line for a value. It holds the limits too, so it can be scored without the metric's code."""
    return Cost(
        case=case,
        implementation=implementation,
        dataset_id=dataset,
        metric=metric.name,
        unit=metric.unit,
        value=value,
        listed_from=metric.listed_from,
        blocks_from=metric.blocks_from,
    )
