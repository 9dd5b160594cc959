"""A benchmark's peak allocation under `--maremark-memory`, which is held to a fine margin."""

from collections.abc import Iterator
from typing import Any

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import Cost, Memory

_BOOKKEEPING_BYTES = 1024
"""Growth below this is the interpreter's own."""


def as_stored(line: Cost) -> Cost | Memory:
    if line.metric != "memory":
        return line
    return Memory(
        case=line.case, implementation=line.implementation, dataset_id=line.dataset_id, peak_bytes=int(line.value)
    )


def peak_of(case: CaseRecord, implementation: str) -> int | None:
    return max((line.peak_bytes for line in case.all(Memory) if line.implementation == implementation), default=None)


def growth(before: int | None, after: int | None, margin: float) -> Iterator[dict[str, Any]]:
    """Yields the fields of a `more_memory` finding, if there is one."""
    if before is not None and after is not None and after > before * (1 + margin) + _BOOKKEEPING_BYTES:
        detail = f"peak allocation grew from {before:,} to {after:,} bytes"
        yield {"ratio": after / max(before, 1), "margin": margin, "detail": detail}
