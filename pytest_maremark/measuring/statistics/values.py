"""A benchmark's values by each metric, on the two trees."""

import statistics
from collections.abc import Iterator

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cost

from .intervals import signed_rank

_ERROR_RATE = 0.01
_VARIES = "it varies from one process to the next"


def values_by_metric(case: CaseRecord, implementation: str) -> dict[str, list[Cost]]:
    """For each process in turn, the line of the dataset on which this implementation costs most."""
    found: dict[str, dict[int, Cost]] = {}
    for line in sorted(case.all(Cost), key=lambda line: (line.metric, line.repetition_id, line.value)):
        if line.implementation == implementation:
            found.setdefault(line.metric, {})[line.repetition_id] = line
    return {metric: list(lines.values()) for metric, lines in found.items()}


def compare(
    check: str, implementation: str | None, before: dict[str, list[Cost]], after: dict[str, list[Cost]]
) -> Iterator[CostFinding]:
    """The parent's limits count, so that a patch cannot widen its own."""
    for name in sorted(before.keys() & after.keys()):
        limits, values = before[name][0], [[line.value for line in side[name]] for side in (before, after)]
        old, new = map(statistics.median, values)
        has_risen = bool(limits.blocks_from and limits.blocks_from.lies_between(old, new))
        blocks = has_risen and _is_no_chance(*values)
        is_dearer = has_risen or limits.listed_from.lies_between(old, new)
        if is_dearer or limits.listed_from.lies_between(new, old):
            yield CostFinding(
                id=check,
                implementation=implementation,
                reason="costs_more" if is_dearer else "costs_less",
                decision="reject" if blocks else None,
                metric=name,
                unit=limits.unit,
                parent=old,
                patch=new,
                blocks=blocks,
                detail="" if blocks or _repeat(*values) else _VARIES,
            )


def _repeat(*sides: list[float]) -> bool:
    return all(len(set(values)) == 1 for values in sides)


def _is_no_chance(before: list[float], after: list[float]) -> bool:
    """A value that varies must be higher on the patch by an interval over the pairs of processes."""
    if _repeat(before, after):
        return True
    rise = signed_rank([new - old for old, new in zip(before, after, strict=False)], _ERROR_RATE)
    return rise is not None and rise.low > 0


def is_in_doubt(before: CaseRecord, after: CaseRecord) -> bool:
    """Whether a value varies, and seems to have risen."""
    name = after.description.implementations[0]
    found = compare(after.id, None, values_by_metric(before, name), values_by_metric(after, name))
    return any(one.reason == "costs_more" and one.detail == _VARIES for one in found)
