"""A benchmark's peak allocation under `--maremark-memory`, which is held to a fine margin."""

from collections.abc import Iterator
from typing import Any

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import Cost, Memory

_BOOKKEEPING_BYTES = 1024
"""A peak may grow by this much on top of the margin, since so little is the interpreter's own bookkeeping."""


def as_stored(line: Cost) -> Cost | Memory:
    """Returns the line that a record holds for this cost. Peak memory has a type of line to itself."""
    if line.metric != "memory":
        return line
    return Memory(
        case=line.case, implementation=line.implementation, dataset_id=line.dataset_id, peak_bytes=int(line.value)
    )


def peak_of(case: CaseRecord, implementation: str) -> int | None:
    """Returns an implementation's highest peak on any dataset, in bytes, or None if none was measured."""
    peaks = [line.peak_bytes for line in case.all(Memory) if line.implementation == implementation]
    return max(peaks, default=None)


def growth(before: int | None, after: int | None, margin: float) -> Iterator[dict[str, Any]]:
    """Yields the fields of a `more_memory` finding if the peak grew past the margin, and else nothing."""
    if before is None or after is None:
        return
    allowed_bytes = before * (1 + margin) + _BOOKKEEPING_BYTES
    if after > allowed_bytes:
        detail = f"peak allocation grew from {before:,} to {after:,} bytes"
        yield {"ratio": after / max(before, 1), "margin": margin, "detail": detail}
