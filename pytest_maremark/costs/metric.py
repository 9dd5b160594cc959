"""What a metric is, and how its values on the two trees are judged."""

import numbers
from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

from ..record.contents import CaseRecord
from ..record.decision import CostFinding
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


def highest(case: CaseRecord, implementation: str) -> dict[str, Cost]:
    """Returns for each metric the line of the dataset on which this implementation costs most."""
    lines = (line for line in case.all(Cost) if line.implementation == implementation)
    return {line.metric: line for line in sorted(lines, key=lambda line: (line.metric, line.value))}


def compare(
    check: str, implementation: str | None, before: dict[str, Cost], after: dict[str, Cost]
) -> Iterator[CostFinding]:
    """The parent's limits count, so that a patch cannot widen its own."""
    for name in sorted(before.keys() & after.keys()):
        old, new = before[name], after[name]
        blocks = bool(old.blocks_from and old.blocks_from.lies_between(old.value, new.value))
        is_dearer = blocks or old.listed_from.lies_between(old.value, new.value)
        if is_dearer or old.listed_from.lies_between(new.value, old.value):
            yield CostFinding(
                id=check,
                implementation=implementation,
                reason="costs_more" if is_dearer else "costs_less",
                decision="reject" if blocks else None,
                metric=name,
                unit=old.unit,
                parent=old.value,
                patch=new.value,
                blocks=blocks,
            )
