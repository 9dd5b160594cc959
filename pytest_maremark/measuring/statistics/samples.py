"""Views of observations: summaries, outliers and pairs. The record itself is never changed.

An *observation* is the record's line for one timed batch of calls. A *block* is one batch of each side, run back to
back, and a *cycle* is enough blocks to balance their order (see `timing/loop.py`). A *repetition* is the timing in one
group of processes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from pytest_maremark.record.events import Observation

from .intervals import Floats, as_sample

MAD_TO_STDDEV = 1.4826
"""This factor turns the median absolute deviation of a normal sample into its standard deviation."""
_MAD_FENCE = 3.5
"""Under the policy `mad`, an outlier lies more than this many standard deviations from the median."""
_TUKEY_FENCE = 1.5
"""Under the other policies, an outlier lies more than this many interquartile ranges outside the quartiles."""


class Summary(Struct, kw_only=True):
    """The usual descriptive statistics of a sample, for showing. No verdict rests on them."""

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
    minimum, q1, median, q3, maximum = np.percentile(sample, [0, 25, 50, 75, 100]).tolist()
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
    """Returns the median time of one call, without the time that was lost to other processes."""
    times_us = as_sample([line.own_us for line in observations])
    return float(np.median(times_us))


def timed_seconds(observations: Iterable[Observation]) -> float:
    """Returns the time that all the calls of these batches took together."""
    return sum(line.own_us * line.iterations for line in observations) / 1e6


def counterpart(name: str, names: Collection[str], other_names: Collection[str]) -> str | None:
    """Returns the name that one of the implementations `names` has on the other side, or None if it is not there.

    Where each side has a single implementation, the two match under any names, since a function may have been renamed.
    """
    if len(names) == len(other_names) == 1:
        return next(iter(other_names))
    return name if name in other_names else None


def outliers(values: ArrayLike, policy: str) -> NDArray[np.bool_]:
    """Returns a mask of the values that are outliers. The policy `report` marks those that `tukey` would drop."""
    sample = as_sample(values)
    q1, median, q3 = np.percentile(sample, [25, 50, 75])
    if policy == "mad":
        deviations = np.abs(sample - median)
        return np.asarray(deviations > _MAD_FENCE * MAD_TO_STDDEV * np.median(deviations))
    fence = _TUKEY_FENCE * (q3 - q1)
    return np.asarray((sample < q1 - fence) | (sample > q3 + fence))


def without_outliers(values: Floats, policy: str) -> Floats:
    """Returns the values that the policy keeps. `report` keeps them all."""
    if policy == "report":
        return values
    return values[~outliers(values, policy)]


class Pairs(NamedTuple):
    """The blocks of one repetition and dataset in which both sides have a time.

    Each array has one item for each block, in the order in which they ran.
    """

    baseline: Floats
    other: Floats
    cycles: NDArray[np.int64]
    """The id of each block's cycle."""
    orders: NDArray[np.int64]
    """A number that is equal for blocks in which the two sides had the same positions."""


class _Block(NamedTuple):
    block_id: int
    baseline_us: float
    other_us: float
    cycle_id: int
    order: int


def pair(baseline: Iterable[Observation], other: Iterable[Observation]) -> dict[int, dict[int, Pairs]]:
    """Returns the paired times by repetition, and within that by dataset.

    Observations are matched by their block and never by their place in a list, since either side may lack some.
    """
    partners = {}
    for line in baseline:
        if line.block_id is not None:
            partners[line.repetition_id, line.dataset_id, line.block_id] = line

    blocks: dict[tuple[int, int], list[_Block]] = defaultdict(list)
    order_by_positions: dict[tuple[int | None, int | None], int] = {}
    for line in other:
        block_id = line.block_id or 0
        partner = partners.get((line.repetition_id, line.dataset_id, block_id))
        cycle_id = line.block_id if line.cycle_id is None else line.cycle_id
        if partner is None or cycle_id is None:
            continue
        order = order_by_positions.setdefault((partner.position, line.position), len(order_by_positions))
        blocks[line.repetition_id, line.dataset_id].append(
            _Block(block_id, partner.own_us, line.own_us, cycle_id, order)
        )

    paired: dict[int, dict[int, Pairs]] = defaultdict(dict)
    for repetition, dataset in sorted(blocks):
        in_order = sorted(blocks[repetition, dataset])
        paired[repetition][dataset] = Pairs(
            baseline=np.array([block.baseline_us for block in in_order]),
            other=np.array([block.other_us for block in in_order]),
            cycles=np.array([block.cycle_id for block in in_order]),
            orders=np.array([block.order for block in in_order]),
        )
    return dict(paired)


def all_pairs(baseline: Iterable[Observation], other: Iterable[Observation]) -> list[Pairs]:
    """Returns the paired times of every repetition and dataset in one list."""
    flat: list[Pairs] = []
    for by_dataset in pair(baseline, other).values():
        flat.extend(by_dataset.values())
    return flat
