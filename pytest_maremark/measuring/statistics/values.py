"""Comparing what a benchmark costs on the parent and on the patch, by metrics other than time.

A `Cost` line holds one metric's value from one *repetition*, which is one pair of fresh processes. It also holds the
metric's limits: a rise or fall of `listed_from` is reported, and a rise of `blocks_from` rejects the patch.
"""

import statistics
from collections.abc import Iterator

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cost

from .intervals import signed_rank

_ERROR_RATE = 0.01
"""The rise of a value that varies between processes must show at this two-sided error rate before it blocks."""
_VARIES = "it varies from one process to the next"


def values_by_metric(case: CaseRecord, implementation: str) -> dict[str, list[Cost]]:
    """Returns each metric's lines for one implementation, one for each repetition in turn.

    Where there are several datasets, a repetition's line is that of the costliest.
    """
    costliest: dict[str, dict[int, Cost]] = {}
    # The sort puts the costliest dataset last, where it replaces the others.
    for line in sorted(case.all(Cost), key=lambda line: (line.metric, line.repetition_id, line.value)):
        if line.implementation == implementation:
            by_repetition = costliest.setdefault(line.metric, {})
            by_repetition[line.repetition_id] = line
    return {metric: list(by_repetition.values()) for metric, by_repetition in costliest.items()}


def compare(
    check: str, implementation: str | None, before: dict[str, list[Cost]], after: dict[str, list[Cost]]
) -> Iterator[CostFinding]:
    """Yields a finding for each metric whose median rose or fell by enough to be listed.

    The parent's limits count, so that a patch cannot widen its own.
    """
    for metric in sorted(before.keys() & after.keys()):
        limits = before[metric][0]
        parent_values = [line.value for line in before[metric]]
        patch_values = [line.value for line in after[metric]]
        parent_median = statistics.median(parent_values)
        patch_median = statistics.median(patch_values)

        is_past_limit = limits.blocks_from is not None and limits.blocks_from.lies_between(parent_median, patch_median)
        costs_more = is_past_limit or limits.listed_from.lies_between(parent_median, patch_median)
        costs_less = limits.listed_from.lies_between(patch_median, parent_median)
        if not (costs_more or costs_less):
            continue

        is_steady = len(set(parent_values)) == 1 and len(set(patch_values)) == 1
        blocks = is_past_limit and (is_steady or _rose_beyond_chance(parent_values, patch_values))
        yield CostFinding(
            id=check,
            implementation=implementation,
            reason="costs_more" if costs_more else "costs_less",
            decision="reject" if blocks else None,
            metric=metric,
            unit=limits.unit,
            parent=parent_median,
            patch=patch_median,
            blocks=blocks,
            detail="" if blocks or is_steady else _VARIES,
        )


def _rose_beyond_chance(parent_values: list[float], patch_values: list[float]) -> bool:
    """Whether the interval of the rise, over the pairs of processes, lies above zero."""
    rises = [patch - parent for parent, patch in zip(parent_values, patch_values, strict=False)]
    interval = signed_rank(rises, _ERROR_RATE)
    return interval is not None and interval.low > 0


def is_in_doubt(before: CaseRecord, after: CaseRecord) -> bool:
    """Whether a value varies between processes and seems to have risen, so that more repetitions could settle it."""
    name = after.description.implementations[0]
    findings = compare(after.id, None, values_by_metric(before, name), values_by_metric(after, name))
    return any(finding.reason == "costs_more" and finding.detail == _VARIES for finding in findings)
