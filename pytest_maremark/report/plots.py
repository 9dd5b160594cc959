"""What each plot shows, as numbers. Its size is bounded, however long the run was."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from pytest_maremark.measuring.statistics.crossover import Crossover, series_name
from pytest_maremark.measuring.statistics.intervals import Floats
from pytest_maremark.measuring.statistics.samples import outliers
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Observation

from .results import CaseResult, Timing, TuningResult

MAX_SERIES = 12
MAX_POINTS = 60
MAX_OUTLIERS = 16

Kind = Literal[
    "forest", "scaling", "throughput", "memory", "heatmap", "distribution", "by_block", "by_position", "pareto"
]


class Series(Struct, kw_only=True, omit_defaults=True):
    name: str
    case: str = ""
    """Of a forest plot's row."""
    style: int = 0
    """One implementation has one colour and one marker throughout its test."""
    phase: str = ""
    note: str = ""
    x: list[float] = []
    y: list[float] = []
    low: list[float] = []
    high: list[float] = []
    outlier_x: list[float] = []
    outlier_y: list[float] = []


class Plot(Struct, kw_only=True):
    kind: Kind
    subject: str
    """The case, the test across its scales, or nothing for the whole record."""
    title: str
    x_label: str = ""
    unit: str = "µs"
    series: list[Series]
    bands: list[tuple[float, float]] = []
    """Stretches of the x axis: crossover brackets, or the margin of each row of a forest plot."""


Samples = Mapping[str, Mapping[str, Sequence[Observation]]]
"""By implementation, then phase."""


def _short(values: Sequence[float] | Floats) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _thinned(values: Floats, count: int) -> Floats:
    """Evenly spaced picks that include both ends."""
    return np.asarray(values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)])


def _times(lines: Sequence[Observation]) -> Floats:
    return np.array([line.own_us for line in lines])


def case_plots(case: str, samples: Samples, policy: str) -> Iterator[Plot]:
    chosen = [(style, name, phases) for style, (name, phases) in enumerate(samples.items()) if any(phases.values())]
    rows = [
        (Series(name=name, style=style, phase=phase), lines)
        for style, name, phases in chosen[:MAX_SERIES]
        for phase, lines in phases.items()
        if lines
    ]
    if not rows:
        return
    yield Plot(
        kind="distribution",
        subject=case,
        title="Time per call, with median and quartiles",
        series=[_distribution(series, lines, policy) for series, lines in rows],
    )
    confirmed = [(series, lines) for series, lines in rows if series.phase == "confirmatory" and len(lines) > 1]
    if confirmed:
        yield Plot(
            kind="by_block",
            subject=case,
            title="Drift: time against its own median",
            x_label="confirmatory blocks, in the order run",
            unit="ratio",
            series=[_by_block(series, lines, policy) for series, lines in confirmed],
        )
    if any(len({line.position for line in lines} - {None}) > 1 for _, lines in confirmed):
        yield Plot(
            kind="by_position",
            subject=case,
            title="Order: time against its own median",
            x_label="position in the block",
            unit="ratio",
            series=[_by_position(series, lines) for series, lines in confirmed],
        )


def _distribution(like: Series, lines: Sequence[Observation], policy: str) -> Series:
    times = np.sort(_times(lines))
    odd = outliers(times, policy)
    q1, median, q3 = _short(np.percentile(times, [25, 50, 75]))
    return structs.replace(
        like,
        note=f"n = {len(times):,}",
        x=_short(_thinned(times[~odd], MAX_POINTS)),
        y=[median],
        low=[q1],
        high=[q3],
        outlier_x=_short(_thinned(times[odd], MAX_OUTLIERS)),
    )


def _by_block(like: Series, lines: Sequence[Observation], policy: str) -> Series:
    times = _times(lines)
    ratios, places = times / np.median(times), np.arange(1.0, len(times) + 1)
    stretches = np.array_split(np.arange(len(times)), min(MAX_POINTS, len(times)))
    odd = np.flatnonzero(outliers(times, policy))
    marked = _thinned(odd[np.argsort(times[odd], kind="stable")].astype(float), MAX_OUTLIERS).astype(int)
    return structs.replace(
        like,
        x=_short([(places[one[0]] + places[one[-1]]) / 2 for one in stretches]),
        y=_short([np.sort(ratios[one])[len(one) // 2] for one in stretches]),
        outlier_x=_short(places[marked]),
        outlier_y=_short(ratios[marked]),
    )


def _by_position(like: Series, lines: Sequence[Observation]) -> Series:
    median = np.median(_times(lines))
    groups = defaultdict(list)
    for line in lines:
        if line.position is not None:
            groups[line.position + 1].append(line.own_us / median)
    positions = sorted(groups)[:MAX_POINTS]
    low, middle, high = (_short([np.percentile(groups[one], q) for one in positions]) for q in (25, 50, 75))
    return structs.replace(like, x=_short(positions), y=middle, low=low, high=high)


def scale_plots(cases: Sequence[CaseResult], crossovers: Sequence[Crossover]) -> Iterator[Plot]:
    """For the cases of one test that differ in their scale alone."""
    described = cases[0].description
    subject = series_name(described)
    timed: dict[str, dict[float, Timing]] = {}
    fastest: dict[float, float] = {}
    for case in sorted(cases, key=lambda case: case.description.scale_value or 0):
        scale = case.description.scale_value
        for timing in case.timings:
            by_scale = timed.setdefault(timing.implementation, {})
            if timing.shown_us and scale is not None:
                by_scale[scale] = timing
                fastest[scale] = min(timing.shown_us, fastest.get(scale, math.inf))

    def plot(kind: Kind, title: str, unit: str, value: Callable[[float, Timing], float | None]) -> Plot:
        series = []
        for style, (name, by_scale) in enumerate(timed.items()):
            if points := {x: y for x, timing in by_scale.items() if (y := value(x, timing)) is not None}:
                series.append(Series(name=name, style=style, x=list(points), y=_short(list(points.values()))))
        label = described.scale or ""
        return Plot(kind=kind, subject=subject, title=title, x_label=label, unit=unit, series=series[:MAX_SERIES])

    if len(fastest) < 2:
        return
    scaling = plot("scaling", "Time per call", "µs", lambda _, one: one.shown_us)
    for one in crossovers:
        if one.case == subject and one.below is not None and one.at_or_above is not None:
            scaling.bands.append((one.below, one.at_or_above))
            scaling.title = "Time per call; a crossover lies in the shaded stretch"
    plots = [scaling]
    if len(scaling.series) > 1:
        title = "Time as a multiple of the fastest"
        plots.append(plot("heatmap", title, "ratio", lambda x, one: one.shown_us and one.shown_us / fastest[x]))
    if described.work:
        plots.append(
            plot(
                "throughput",
                f"Throughput in {described.work[1]}/s",
                f"{described.work[1]}/s",
                lambda _, one: one.per_second,
            )
        )
    plots.append(plot("memory", "Peak allocation per call", "B", lambda _, one: one.peak_bytes))
    yield from (one for one in plots if one.series)


def growth_plot(finding: CostFinding) -> Iterator[Plot]:
    if finding.curve:
        sizes = [float(size) for size, *_ in finding.curve]
        series = [
            Series(name=name, style=side, x=sizes, y=_short([max(point[1 + side], 1e-3) for point in finding.curve]))
            for side, name in enumerate(("parent", "patch"))
        ]
        title = "Time as the input grows"
        yield Plot(kind="scaling", subject=finding.name, title=title, x_label="size", series=series)


def pareto_plot(tuning: TuningResult) -> Iterator[Plot]:
    groups = {
        "candidates": tuning.candidates[:300],
        "frontier": tuning.pareto,
        "default": [one for one in tuning.candidates if one.id == tuning.default],
        "choice": [one for one in tuning.candidates if one.id == tuning.choice],
    }
    series = []
    for style, (name, members) in enumerate(groups.items()):
        if points := [(one.cost, one.score) for one in members if one.cost is not None and one.score is not None]:
            series.append(Series(name=name, style=style, x=[x for x, _ in points], y=_short([y for _, y in points])))
    if series:
        title = "Time in the search, against the default"
        yield Plot(kind="pareto", subject=tuning.case, title=title, x_label="cost", unit="ratio", series=series)
