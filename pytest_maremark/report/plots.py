"""What each plot shows, as numbers. A plot's size is bounded, however long the run was.

This file defines plots, and makes those of results. `sample_plots.py` makes those of single observations, and
`drawing/` draws them all. A function that makes plots yields none where there is nothing to show.

A *case* is one benchmark with one set of parameters, and its *scale* is the numeric one among them, such as a size. A
*forest plot* has a row for each ratio of two times, over the *margin* within which it counts as no change.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from pytest_maremark.measuring.statistics.comparisons import Comparison
from pytest_maremark.measuring.statistics.crossover import Crossover, series_name
from pytest_maremark.record.decision import CostFinding, Decision

from .results import CaseResult, Timing, TuningResult
from .wording import short_names

# The most implementations in one plot, so that they can still be told apart.
MAX_SERIES = 12
# The most rows of the forest plot. The worst ones are kept.
_MAX_FOREST_ROWS = 40
# The most candidates in the plot of a tuning. The fastest ones are kept.
_MAX_PLOTTED_CANDIDATES = 300
# A plotted value keeps this many significant digits, which keeps the JSON report small and is finer than a pixel.
_SIGNIFICANT_DIGITS = 5

# The next four keep values finite and above zero, as a logarithmic axis needs. The first two bound an interval.
_SMALLEST_RATIO = 1e-30
_LARGEST_RATIO = 1e30
# The smallest ratio at which the band of a margin begins.
_LOWEST_BAND_EDGE = 0.01
# The smallest time in a plot of growth, in microseconds.
_SHORTEST_TIME_US = 1e-3

Kind = Literal[
    "forest", "scaling", "throughput", "memory", "heatmap", "distribution", "by_block", "by_position", "pareto"
]


class Series(Struct, kw_only=True, omit_defaults=True):
    """One line or one row of a plot. As a rule, `x` and `y` are its points, and `low` and `high` bound each `y`.

    Two kinds of plot have a row for each series, and put all values along the x axis:

        forest         `x` is the one ratio, `low` and `high` are its interval, and `note` is its verdict
        distribution   `x` are the times, `y` is their median, and `low` and `high` are their quartiles
    """

    name: str
    case: str = ""
    """In a forest plot, the case that this row is about."""
    style: int = 0
    """Chooses the colour and the marker. An implementation has the same throughout its test."""
    phase: str = ""
    note: str = ""
    x: list[float] = []
    y: list[float] = []
    low: list[float] = []
    high: list[float] = []
    outlier_x: list[float] = []
    outlier_y: list[float] = []


class Plot(Struct, kw_only=True):
    """The numbers and labels of one plot. Its `kind` says how it is drawn."""

    kind: Kind
    subject: str
    """The case, the test across its scales, or nothing for the whole record."""
    title: str
    x_label: str = ""
    unit: str = "µs"
    series: list[Series]
    bands: list[tuple[float, float]] = []
    """The shaded stretches of the x axis: crossover brackets, or the margin of each row of a forest plot."""


def rounded(values: Iterable[float]) -> list[float]:
    """Returns the values with only as many significant digits as a plot needs."""
    return [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in values]


class _ForestRow(NamedTuple):
    name: str
    case: str
    verdict: str
    ratio: float
    low: float | None
    high: float | None
    margin: float


def forest_of_decision(decision: Decision) -> Iterator[Plot]:
    """Yields the plot with a row for each benchmark, which shows its ratio between the patch and the parent."""
    judged = [finding for finding in decision.benchmarks if finding.verdict]
    names = short_names(finding.id for finding in judged)
    rows = []
    for finding in judged:
        if finding.ratio:
            row = _ForestRow(
                name=f"{names[finding.id]} {finding.implementation or ''}".strip(),
                case=finding.id,
                verdict=str(finding.verdict),
                ratio=finding.ratio,
                low=finding.low,
                high=finding.high,
                margin=finding.margin or 0,
            )
            rows.append(row)
    if rows:
        yield _forest("Time of the patch against the parent", rows)


def forest_of_comparisons(comparisons: Sequence[Comparison]) -> Iterator[Plot]:
    """Yields the plot with a row for each implementation, which shows its ratio to its baseline."""
    names = short_names(comparison.case for comparison in comparisons)
    rows = []
    for comparison in comparisons:
        if comparison.ratio:
            row = _ForestRow(
                name=f"{names[comparison.case]} {comparison.implementation}",
                case=comparison.case,
                verdict=comparison.verdict,
                ratio=comparison.ratio,
                low=comparison.low,
                high=comparison.high,
                margin=comparison.margin,
            )
            rows.append(row)
    if rows:
        yield _forest("Time against the baseline", rows)


def _forest(heading: str, rows: list[_ForestRow]) -> Plot:
    worst_first = sorted(rows, key=lambda row: (row.verdict != "slower", -row.ratio, row.name))
    all_series = []
    bands = []
    for row in worst_first[:_MAX_FOREST_ROWS]:
        series = Series(name=row.name, case=row.case, note=row.verdict, x=[row.ratio])
        if row.low is not None and row.high is not None:
            series.low = [max(row.low, _SMALLEST_RATIO)]
            series.high = [min(row.high, _LARGEST_RATIO)]
        all_series.append(series)
        bands.append((max(1 - row.margin, _LOWEST_BAND_EDGE), 1 + row.margin))

    selection = f"the worst {_MAX_FOREST_ROWS} of {len(rows):,}" if len(rows) > _MAX_FOREST_ROWS else "worst first"
    title = f"{heading}, {selection}; the margin is shaded"
    return Plot(kind="forest", subject="", title=title, unit="ratio", series=all_series, bands=bands)


class _ScaledTest:
    """The timings of one test, whose cases differ in their scale alone."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self.description = cases[0].description
        self.name = series_name(self.description)
        self.fastest_us: dict[float, float] = {}
        """For each scale at which anything was timed, the time of the fastest implementation."""
        self._timings: dict[str, dict[float, Timing]] = {}
        for case in sorted(cases, key=lambda case: case.description.scale_value or 0):
            scale = case.description.scale_value
            for timing in case.timings:
                # An implementation without a time gets an entry too, so that the others keep their styles.
                timing_by_scale = self._timings.setdefault(timing.implementation, {})
                if timing.shown_us and scale is not None:
                    timing_by_scale[scale] = timing
                    self.fastest_us[scale] = min(timing.shown_us, self.fastest_us.get(scale, math.inf))

    def plot(self, kind: Kind, title: str, unit: str, value_of: Callable[[float, Timing], float | None]) -> Plot:
        """Returns a plot over the scales. `value_of` takes a scale and a timing, and returns None to leave it out."""
        all_series = []
        for style, (implementation, timing_by_scale) in enumerate(self._timings.items()):
            scales = []
            values = []
            for scale, timing in timing_by_scale.items():
                value = value_of(scale, timing)
                if value is not None:
                    scales.append(scale)
                    values.append(value)
            if scales:
                all_series.append(Series(name=implementation, style=style, x=scales, y=rounded(values)))
        return Plot(
            kind=kind,
            subject=self.name,
            title=title,
            x_label=self.description.scale or "",
            unit=unit,
            series=all_series[:MAX_SERIES],
        )

    def multiple_of_fastest(self, scale: float, timing: Timing) -> float | None:
        if timing.shown_us is None:
            return None
        return timing.shown_us / self.fastest_us[scale]


def scale_plots(cases: Sequence[CaseResult], crossovers: Sequence[Crossover]) -> Iterator[Plot]:
    """Yields the plots of time, throughput and memory over the scales of one test, if it was timed at several."""
    test = _ScaledTest(cases)
    if len(test.fastest_us) < 2:
        return

    time_plot = test.plot("scaling", "Time per call", "µs", lambda _, timing: timing.shown_us)
    for crossover in crossovers:
        if crossover.case == test.name and crossover.below is not None and crossover.at_or_above is not None:
            time_plot.bands.append((crossover.below, crossover.at_or_above))
            time_plot.title = "Time per call; a crossover lies in the shaded stretch"
    yield time_plot

    if len(time_plot.series) > 1:
        yield test.plot("heatmap", "Time as a multiple of the fastest", "ratio", test.multiple_of_fastest)

    if test.description.work:
        _, work_unit = test.description.work
        unit = f"{work_unit}/s"
        throughput_plot = test.plot("throughput", f"Throughput in {unit}", unit, lambda _, timing: timing.per_second)
        if throughput_plot.series:
            yield throughput_plot

    memory_plot = test.plot("memory", "Peak allocation per call", "B", lambda _, timing: timing.peak_bytes)
    if memory_plot.series:
        yield memory_plot


def growth_plot(finding: CostFinding) -> Iterator[Plot]:
    """Yields the plot of both sides' times over the sizes of input that the search of costs made."""
    if not finding.curve:
        return
    sizes = []
    parent_times = []
    patch_times = []
    for size, parent_us, patch_us in finding.curve:
        sizes.append(float(size))
        parent_times.append(max(parent_us, _SHORTEST_TIME_US))
        patch_times.append(max(patch_us, _SHORTEST_TIME_US))
    series = [
        Series(name="parent", style=0, x=sizes, y=rounded(parent_times)),
        Series(name="patch", style=1, x=sizes, y=rounded(patch_times)),
    ]
    yield Plot(kind="scaling", subject=finding.name, title="Time as the input grows", x_label="size", series=series)


def pareto_plot(tuning: TuningResult) -> Iterator[Plot]:
    """Yields the plot of time against cost for the candidates of a tuning that have both."""
    groups = {
        "candidates": tuning.candidates[:_MAX_PLOTTED_CANDIDATES],
        "frontier": tuning.pareto,
        "default": [candidate for candidate in tuning.candidates if candidate.id == tuning.default],
        "choice": [candidate for candidate in tuning.candidates if candidate.id == tuning.choice],
    }
    all_series = []
    for style, (name, candidates) in enumerate(groups.items()):
        costs = []
        scores = []
        for candidate in candidates:
            if candidate.cost is not None and candidate.score is not None:
                costs.append(candidate.cost)
                scores.append(candidate.score)
        if costs:
            all_series.append(Series(name=name, style=style, x=costs, y=rounded(scores)))
    if all_series:
        title = "Time in the search, against the default"
        yield Plot(kind="pareto", subject=tuning.case, title=title, x_label="cost", unit="ratio", series=all_series)
