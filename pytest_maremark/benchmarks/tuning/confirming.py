"""Timing a frozen choice against the default, on datasets that played no part in the search.

The choice is *frozen* in that these times cannot change it. A *point* is one candidate's parameters, and the *arena*
builds, validates and times candidates (see `arena.py`). A *block* is one timed batch of each candidate, and a *cycle*
is enough blocks to balance their order. The `Evidence` holds the times from one dataset.
"""

import functools
from collections.abc import Sequence

from pytest_maremark.measuring.statistics import error_rates
from pytest_maremark.measuring.statistics.tuning import Evidence
from pytest_maremark.record.events import Confirmation

from .arena import Arena, Times, TuningDataset, blocks_per_cycle
from .space import Point

CONFIRMATION_CHECKPOINTS = (32, 96, 288, 864)
"""A verdict is sought after each of these numbers of blocks on a dataset, so that a clear gain is confirmed early."""

_OPEN_VERDICTS = ("inconclusive", "not_slower")
"""More blocks could still turn one of these verdicts into a gain."""


def confirm(
    arena: Arena, points: list[Point], datasets: Sequence[TuningDataset], margin: float
) -> list[Evidence] | None:
    """Returns the evidence from each dataset, or None if one of the points fails. The first point is the default."""
    # The candidates are built anew, so that a lucky place in memory does not come along from the search.
    for point in points:
        if not arena.enter(point, datasets):
            return None
    error_rate = error_rates.of_confirmation(len(datasets), len(points))
    all_evidence = []
    for index, dataset in enumerate(datasets):
        evidence = Evidence(dataset.scale, dataset.number, dataset.held_out, {}, margin, error_rate, arena.outliers)
        _gather_times(arena, points, dataset, evidence, datasets_left=len(datasets) - index)
        if not all(arena.has_entered(point) for point in points):
            return None
        all_evidence.append(evidence)
    for point in points:
        if not arena.recheck(point, datasets):
            return None
    return all_evidence


def _gather_times(
    arena: Arena, points: list[Point], dataset: TuningDataset, evidence: Evidence, *, datasets_left: int
) -> None:
    """Fills in the evidence's times, with this dataset's even share of the budget that is left."""
    left = arena.budget.left(share=1)
    seconds = left.seconds / datasets_left
    measurements = left.measurements / datasets_left
    max_blocks = min(measurements / len(points), CONFIRMATION_CHECKPOINTS[-1])
    cycle = blocks_per_cycle(len(points))
    affordable_blocks = int(max_blocks // cycle) * cycle  # Only whole cycles keep the order balanced.
    if affordable_blocks <= 0:
        return
    checkpoint_blocks = sorted({min(blocks, affordable_blocks) for blocks in CONFIRMATION_CHECKPOINTS})
    candidate_ids = [arena.tried[point].id for point in points]
    evidence.times = arena.time(
        points,
        dataset,
        checkpoint_blocks=checkpoint_blocks,
        seconds=seconds,
        phase="confirmatory",
        decided=functools.partial(_has_all_verdicts, evidence, candidate_ids),
    )


def _has_all_verdicts(evidence: Evidence, candidate_ids: list[str], times: Times) -> bool:
    """Gives the evidence the times so far, and says whether they settle each candidate against the default."""
    evidence.times = times
    default_id, *other_ids = candidate_ids
    return all(evidence.judge(default_id, other_id).verdict not in _OPEN_VERDICTS for other_id in other_ids)


def confirmation_line(dataset: TuningDataset, evidence: Evidence, default_id: str, candidate_id: str) -> Confirmation:
    """Returns what the record says of one candidate against the default, on one dataset."""
    judgement = evidence.judge(default_id, candidate_id)
    return Confirmation(
        scale=dataset.scale,
        held_out=dataset.held_out,
        dataset_id=dataset.id,
        candidate=candidate_id,
        verdict=judgement.verdict if judgement.ratio else "inconclusive",
        ratio=judgement.ratio,
        low=judgement.low,
        high=judgement.high,
    )
