"""Views of observations: summaries, outliers and pairs. The record itself is never changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from pytest_maremark.record.events import Observation

from .intervals import Floats, as_sample


class Summary(Struct, kw_only=True):
    count: int
    minimum: float
    q1: float
    median: float
    q3: float
    maximum: float
    mean: float
    stddev: float


def summarize(values: ArrayLike) -> Summary:
    sample = as_sample(values)
    minimum, q1, median, q3, maximum = map(float, np.percentile(sample, [0, 25, 50, 75, 100]))
    return Summary(
        count=sample.size,
        minimum=minimum,
        q1=q1,
        median=median,
        q3=q3,
        maximum=maximum,
        mean=float(sample.mean()),
        stddev=float(sample.std(ddof=1)) if sample.size > 1 else 0.0,
    )


def median_us(observations: Iterable[Observation]) -> float:
    return float(np.median(as_sample([line.own_us for line in observations])))


def timed_seconds(observations: Iterable[Observation]) -> float:
    return sum(line.own_us * line.iterations for line in observations) / 1e6


def counterpart(name: str, own: Collection[str], theirs: Collection[str]) -> str | None:
    """An implementation's name on the other tree. A lone function may have been renamed."""
    if len(own) == len(theirs) == 1:
        return next(iter(theirs))
    return name if name in theirs else None


def outliers(values: ArrayLike, policy: str) -> NDArray[np.bool_]:
    """Which values are outliers. `report` marks what `tukey` would drop."""
    sample = as_sample(values)
    q1, median, q3 = np.percentile(sample, [25, 50, 75])
    if policy == "mad":
        deviation = np.abs(sample - median)
        return np.asarray(deviation > 3.5 * 1.4826 * np.median(deviation))
    return np.asarray((sample < q1 - 1.5 * (q3 - q1)) | (sample > q3 + 1.5 * (q3 - q1)))


def without_outliers(values: Floats, policy: str) -> Floats:
    return values if policy == "report" else values[~outliers(values, policy)]


class Pairs(NamedTuple):
    """The blocks of one process and dataset in which both sides have a time, in the order run."""

    baseline: Floats
    other: Floats
    cycles: NDArray[np.int64]
    orders: NDArray[np.int64]
    """Equal for blocks in which the two had the same positions."""


def pair(baseline: Iterable[Observation], other: Iterable[Observation]) -> dict[int, dict[int, Pairs]]:
    """Pairs by repetition, then dataset. Matched by block, never by place in a list."""
    partners = {
        (line.repetition_id, line.dataset_id, line.block_id): line for line in baseline if line.block_id is not None
    }
    rows = defaultdict(list)
    orders: dict[tuple[int | None, int | None], int] = {}
    for line in other:
        if partner := partners.get((line.repetition_id, line.dataset_id, line.block_id or 0)):
            cycle = line.block_id if line.cycle_id is None else line.cycle_id
            if cycle is not None:
                order = orders.setdefault((partner.position, line.position), len(orders))
                rows[line.repetition_id, line.dataset_id].append(
                    (line.block_id or 0, partner.own_us, line.own_us, cycle, order)
                )
    paired: dict[int, dict[int, Pairs]] = defaultdict(dict)
    for (repetition, dataset), blocks in sorted(rows.items()):
        _, *columns = zip(*sorted(blocks), strict=True)
        paired[repetition][dataset] = Pairs(*map(np.array, columns))
    return dict(paired)
