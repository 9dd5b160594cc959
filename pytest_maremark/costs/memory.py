"""The metric `memory`: the peak allocation of one call.

Under `--maremark-memory` a benchmark's is held to a fine margin, with a line and a finding of its own.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

from ..record.contents import CaseRecord
from ..record.events import Cost, Memory, Rise

_BOOKKEEPING_BYTES = 1024
"""Growth below this is the interpreter's own."""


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


def as_stored(line: Cost) -> Cost | Memory:
    if line.metric != PeakMemory.name:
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
