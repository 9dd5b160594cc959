"""The plots of each case's observations: how its times are spread, and whether they depend on when they were taken.

A *block* is one round in which each implementation is timed once, and a *position* is a place in that round.

A *case* is one benchmark with one set of parameters, and an *observation* is one timed batch of its calls. Only those
of the *confirmatory* phase enter a verdict. `policy` is the run's rule for which times are outliers.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from pytest_maremark.measuring.statistics.intervals import Floats
from pytest_maremark.measuring.statistics.samples import outliers
from pytest_maremark.record.contents import CaseRecord, Record
from pytest_maremark.record.events import Observation

from .plots import MAX_SERIES, Plot, Series, rounded
from .results import PHASES, cases_of, outlier_policy

# The most points of one series, so that a long run makes no larger report than a short one.
_MAX_POINTS = 60
# The most outliers that one series marks, for the same reason.
_MAX_OUTLIERS = 16
_QUARTILES = (25, 50, 75)

_ObservationsByPhase = dict[str, list[Observation]]


class _Sample(NamedTuple):
    """The observations of one implementation, on one side and in one phase."""

    blank_series: Series
    """A series with this sample's name, style and phase, which each plot copies and fills."""
    observations: Sequence[Observation]

    def times(self) -> Floats:
        return np.array([observation.own_us for observation in self.observations])


def sample_plots(record: Record, parent: Record | None) -> Iterator[Plot]:
    """Yields the plots of every case in the record. If there is a parent, they show its observations too."""
    for case in cases_of(record):
        samples = _samples(_observations_by_label(case, parent))
        yield from _plots_of_case(case.id, samples, outlier_policy(record))


def _observations_by_label(case: CaseRecord, parent: Record | None) -> dict[str, _ObservationsByPhase]:
    if parent is None:
        return _observations_by_implementation(case)
    sides = {"parent": parent.cases.get(case.id, CaseRecord(case.id)), "patch": case}
    by_label = {}
    for side, case_of_side in sides.items():
        has_several = len(case_of_side.description.implementations) > 1
        for implementation, by_phase in _observations_by_implementation(case_of_side).items():
            label = f"{implementation}, {side}" if has_several else side
            by_label[label] = by_phase
    return by_label


def _observations_by_implementation(case: CaseRecord) -> dict[str, _ObservationsByPhase]:
    usable = {phase: case.times(phase) for phase in PHASES}
    by_implementation = {}
    for implementation in case.description.implementations:
        by_implementation[implementation] = {phase: usable[phase].get(implementation, []) for phase in PHASES}
    return by_implementation


def _samples(observations_by_label: dict[str, _ObservationsByPhase]) -> list[_Sample]:
    """Returns the samples that are not empty, for as many labels as a plot can show."""
    # A label without observations uses up a style too, so that the others keep theirs from plot to plot.
    styles = {label: style for style, label in enumerate(observations_by_label)}
    observed = [label for label, by_phase in observations_by_label.items() if any(by_phase.values())]
    samples = []
    for label in observed[:MAX_SERIES]:
        for phase, observations in observations_by_label[label].items():
            if observations:
                samples.append(_Sample(Series(name=label, style=styles[label], phase=phase), observations))
    return samples


def _plots_of_case(case_id: str, samples: list[_Sample], policy: str) -> Iterator[Plot]:
    if not samples:
        return
    yield Plot(
        kind="distribution",
        subject=case_id,
        title="Time per call, with median and quartiles",
        series=[_distribution(sample, policy) for sample in samples],
    )
    confirmatory = [sample for sample in samples if _is_a_confirmatory_sequence(sample)]
    if confirmatory:
        yield Plot(
            kind="by_block",
            subject=case_id,
            title="Drift: time against its own median",
            x_label="confirmatory blocks, in the order run",
            unit="ratio",
            series=[_by_block(sample, policy) for sample in confirmatory],
        )
    if any(_has_several_positions(sample) for sample in confirmatory):
        yield Plot(
            kind="by_position",
            subject=case_id,
            title="Order: time against its own median",
            x_label="position in the block",
            unit="ratio",
            series=[_by_position(sample) for sample in confirmatory],
        )


def _is_a_confirmatory_sequence(sample: _Sample) -> bool:
    return sample.blank_series.phase == "confirmatory" and len(sample.observations) > 1


def _has_several_positions(sample: _Sample) -> bool:
    positions = {observation.position for observation in sample.observations}
    positions.discard(None)
    return len(positions) > 1


def _evenly_spaced(length: int, limit: int) -> list[int]:
    """Returns at most `limit` indexes into a sequence of this length, which include both of its ends."""
    places = np.linspace(0, length - 1, min(limit, length))
    return [int(place) for place in places.round()]


def _thinned(values: Floats, limit: int) -> list[float]:
    return rounded(values[_evenly_spaced(len(values), limit)])


def _distribution(sample: _Sample, policy: str) -> Series:
    times = np.sort(sample.times())
    is_outlier = outliers(times, policy)
    lower_quartile, median, upper_quartile = rounded(np.percentile(times, _QUARTILES))
    return structs.replace(
        sample.blank_series,
        note=f"n = {len(times):,}",
        x=_thinned(times[~is_outlier], _MAX_POINTS),
        y=[median],
        low=[lower_quartile],
        high=[upper_quartile],
        outlier_x=_thinned(times[is_outlier], _MAX_OUTLIERS),
    )


def _by_block(sample: _Sample, policy: str) -> Series:
    """Returns the times in the order run, as ratios to their median. A point may stand for several blocks in a row."""
    times = sample.times()
    ratios = times / np.median(times)
    block_numbers = np.arange(1.0, len(times) + 1)

    centres = []
    medians = []
    for indexes in np.array_split(np.arange(len(times)), min(_MAX_POINTS, len(times))):
        centres.append((block_numbers[indexes[0]] + block_numbers[indexes[-1]]) / 2)
        medians.append(np.sort(ratios[indexes])[len(indexes) // 2])

    # The outliers are thinned in the order of their times, so that the most extreme ones are always marked.
    outlier_indexes = np.flatnonzero(outliers(times, policy))
    fastest_first = outlier_indexes[np.argsort(times[outlier_indexes], kind="stable")]
    marked = fastest_first[_evenly_spaced(len(fastest_first), _MAX_OUTLIERS)]
    return structs.replace(
        sample.blank_series,
        x=rounded(centres),
        y=rounded(medians),
        outlier_x=rounded(block_numbers[marked]),
        outlier_y=rounded(ratios[marked]),
    )


def _by_position(sample: _Sample) -> Series:
    """Returns the quartiles of the times at each position, counted from 1, as ratios to the median of all."""
    overall_median = np.median(sample.times())
    ratios_by_position = defaultdict(list)
    for observation in sample.observations:
        if observation.position is not None:
            ratios_by_position[observation.position + 1].append(observation.own_us / overall_median)

    positions = sorted(ratios_by_position)[:_MAX_POINTS]
    lower_quartiles = []
    medians = []
    upper_quartiles = []
    for position in positions:
        lower_quartile, median, upper_quartile = np.percentile(ratios_by_position[position], _QUARTILES)
        lower_quartiles.append(lower_quartile)
        medians.append(median)
        upper_quartiles.append(upper_quartile)
    return structs.replace(
        sample.blank_series,
        x=rounded(positions),
        y=rounded(medians),
        low=rounded(lower_quartiles),
        high=rounded(upper_quartiles),
    )
