"""Each kind of plot on a canvas. Marker shapes and words carry everything that colour does."""

import itertools
import math
from collections.abc import Callable

from . import units
from .canvas import Canvas, Scale, fitted, series_colour, series_marker, text_width
from .plots import Plot, Series

WIDTH, HEIGHT = 340, 200
WIDE = 680
LEFT, RIGHT, TOP = 62, 12, 8
LINE = 17
MAX_HEATMAP_COLUMNS = 7
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)))
_VERDICT_STYLES = {"slower": ("bad", ">"), "faster": ("good", "<"), "inconclusive": ("muted", "D")}


def draw(plot: Plot) -> Canvas:
    if plot.kind == "forest":
        return _forest(plot)
    return {"distribution": _distribution, "heatmap": _heatmap}.get(plot.kind, _lines)(plot)


def _number(value: float) -> str:
    if 1e4 <= value < 1e15:
        return _trimmed(units.quantity(value, "")).replace(" ", "")
    return f"{value:g}"


def _trimmed(text: str) -> str:
    number, space, unit = text.partition(" ")
    digits = number.rstrip("kMGT")
    return (
        (digits.rstrip("0").rstrip(".") if "." in digits and "e" not in digits else digits)
        + number[len(digits) :]
        + space
        + unit
    )


def _ratio(value: float) -> str:
    return f"{(value - 1) * 100:+.3g}%".replace("+0%", "0")


def _labeller(unit: str, ticks: list[float]) -> Callable[[float], str]:
    if unit == "ratio":
        small = all(0.3 <= tick < 2 for tick in ticks)
        return (lambda value: _ratio(round(value, 9))) if small else (lambda value: f"{value:.3g}×")
    if unit == "µs":
        return lambda value: f"{value / units.time_unit(value)[1]:.4g} {units.time_unit(value)[0]}"
    return lambda value: _trimmed(units.quantity(value, unit)) if unit == "B" else _number(value)


def _x_grid(
    canvas: Canvas, x: Scale, ticks: list[float], label: Callable[[float], str], top: float, bottom: float
) -> None:
    canvas.strokes([(x(tick), top, x(tick), bottom) for tick in ticks], "grid")
    for tick in ticks:
        half = text_width(label(tick)) / 2
        canvas.text(min(max(x(tick), half), canvas.width - half), bottom + 10, label(tick), align="center")


def forest_scale(plot: Plot, start: float, end: float) -> Scale:
    ends = [value for row in plot.series for value in (*row.x, *row.low, *row.high)]
    # One wild interval must not flatten the others; it runs off the edge.
    reach = max(2 * max(abs(math.log(row.x[0])) for row in plot.series), 0.25)
    ends = [min(max(value, math.exp(-reach)), math.exp(reach)) for value in ends]
    return Scale([*ends, *(edge for band in plot.bands for edge in band)], start, end)


def forest_ticks(scale: Scale, count: int) -> dict[float, str]:
    ticks = scale.ticks(count)
    return dict(zip(ticks, map(_labeller("ratio", ticks), ticks), strict=True))


def _forest(plot: Plot) -> Canvas:
    width, step = WIDE * 1.5, 24
    start, end = 330, width - 230
    bottom = TOP + step * len(plot.series)
    canvas = Canvas(width, bottom + 22)
    x = forest_scale(plot, start, end)
    ticks = forest_ticks(x, 7)
    _x_grid(canvas, x, list(ticks), ticks.__getitem__, TOP, bottom)
    as_factor = units.needs_factors(row.x[0] for row in plot.series)
    for index, (row, (low, high)) in enumerate(zip(plot.series, plot.bands, strict=True)):
        middle, half = TOP + (index + 0.5) * step, step / 2
        canvas.box(x(low), middle - half, x(high) - x(low), 2 * half, "muted", 0.2)
        canvas.strokes([(x(1), middle - half, x(1), middle + half)], "muted")
        colour, marker = _VERDICT_STYLES.get(row.note, ("ink", "o"))
        canvas.strokes([(start, middle, end, middle)], "grid")
        for first, last in zip(row.low, row.high, strict=True):
            canvas.strokes([(max(x(first), start), middle, min(x(last), end), middle)], colour, 2.5)
        canvas.marks([x(row.x[0])], [middle], colour, marker, 8 if marker in "<>" else 6)
        change, bounds = units.change(row.x[0], min(row.low, default=None), min(row.high, default=None), as_factor)
        verdict = row.note.replace("_", " ")
        text = change if change.endswith(verdict) else f"{change} {verdict}"
        canvas.text(end + 12, middle, f"{text} {bounds}", colour)
        canvas.text(0, middle, fitted(row.name, start - 10), "ink")
    return canvas


def _distribution(plot: Plot) -> Canvas:
    step = 40
    bottom = TOP + step * len(plot.series)
    canvas = Canvas(WIDTH, bottom + 22)
    x = Scale([value for row in plot.series for value in (*row.x, *row.outlier_x, *row.y)], 4, WIDTH - 4)
    ticks = x.ticks(4)
    _x_grid(canvas, x, ticks, _labeller("µs", ticks), TOP, bottom)
    for index, row in enumerate(plot.series):
        top, colour = TOP + index * step, series_colour(row.style)
        middle, exploratory = top + 26, row.phase == "exploratory"
        note = f"exploratory, {row.note}" if exploratory else row.note
        canvas.text(0, top + 7, fitted(row.name, WIDTH - text_width(note) - 8), "muted" if exploratory else "ink")
        canvas.text(WIDTH, top + 7, note, align="right")
        jitter = [middle + (place * 0.618 % 1 - 0.5) * 14 for place in range(len(row.x))]
        hollow = {"markerfacecolor": "none"} if exploratory else {"markeredgewidth": 0}
        canvas.marks(list(map(x, row.x)), jitter, colour, series_marker(row.style), 3.5, alpha=0.6, **hollow)
        canvas.marks(list(map(x, row.outlier_x)), [middle] * len(row.outlier_x), colour, "x", 5)
        median = x(row.y[0])
        canvas.strokes(
            [(x(row.low[0]), middle, x(row.high[0]), middle), (median, middle - 9, median, middle + 9)], "ink", 1.5
        )
    return canvas


def _legend(plot: Plot) -> list[tuple[float, int, str, Series]]:
    """The left edge, the line and the text of each entry."""
    entries, left, line = [], 0.0, 0
    for series in plot.series:
        name = fitted(series.name, WIDTH - 20)
        if left and left + text_width(name) + 16 > WIDTH:
            left, line = 0, line + 1
        entries.append((left, line, name, series))
        left += text_width(name) + 28
    return entries


def _lines(plot: Plot) -> Canvas:
    legend = _legend(plot)
    top = TOP + LINE * (legend[-1][1] + 1)
    bottom = top + HEIGHT - 60
    canvas = Canvas(WIDTH, bottom + 38)
    counted = plot.kind in ("by_block", "by_position")
    places = [value for series in plot.series for value in (*series.x, *series.outlier_x)]
    if plot.kind == "by_position":
        places += [min(places) - 0.4, max(places) + 0.4]
    x = Scale(places, LEFT, WIDTH - RIGHT, linear=counted)
    values = [value for one in plot.series for value in (*one.y, *one.low, *one.high, *one.outlier_y)]
    y = Scale([*values, *((0.99, 1.01) if counted else ())], bottom, top)
    for low, high in plot.bands:
        canvas.box(x(low), top, x(high) - x(low), bottom - top, "muted", 0.18)
    ticks = y.ticks(5)
    label = _labeller(plot.unit, ticks)
    canvas.strokes([(LEFT, y(tick), WIDTH - RIGHT, y(tick)) for tick in ticks], "grid")
    for tick in ticks:
        canvas.text(LEFT - 5, y(tick), label(tick), align="right")
    scales = sorted(set(places))
    spaced = all(x(right) - x(left) > 40 for left, right in itertools.pairwise(scales))
    _x_grid(canvas, x, scales if spaced and not counted else x.ticks(5, whole=counted), _number, top, bottom)
    canvas.text((LEFT + WIDTH - RIGHT) / 2, bottom + 28, fitted(plot.x_label, WIDTH - LEFT), align="center")
    for index, (left, line, name, series) in enumerate(legend):
        colour, marker = series_colour(series.style), series_marker(series.style)
        canvas.marks([left + 5], [8 + line * LINE], colour, marker, 6)
        canvas.text(left + 14, 8 + line * LINE, name, "ink")
        shift = (index - (len(legend) - 1) / 2) * min(10, 24 / len(legend)) if plot.kind == "by_position" else 0
        _series(canvas, plot, series, [x(value) + shift for value in series.x], y)
        canvas.marks(list(map(x, series.outlier_x)), list(map(y, series.outlier_y)), colour, "x", 5)
    return canvas


def _series(canvas: Canvas, plot: Plot, series: Series, across: list[float], y: Scale) -> None:
    colour, marker, heights = series_colour(series.style), series_marker(series.style), list(map(y, series.y))
    if plot.kind != "pareto" or series.name == "frontier":
        canvas.line(across, heights, colour, 1.3, linestyle=_DASHES[series.style % len(_DASHES)])
    spans = zip(across, series.low, series.high, strict=False)
    canvas.strokes([(place, y(low), place, y(high)) for place, low, high in spans], colour, 1.5)
    if plot.kind == "by_block":
        canvas.marks(across[series.style % 5 :: 10], heights[series.style % 5 :: 10], colour, marker, 4)
    elif plot.kind == "pareto" and series.name == "candidates":
        canvas.marks(across, heights, colour, marker, 3.5, alpha=0.5, markeredgewidth=0)
    else:
        canvas.marks(across, heights, colour, marker, 7 if series.name in ("default", "choice") else 5)


def _heatmap(plot: Plot) -> Canvas:
    scales = sorted({scale for series in plot.series for scale in series.x})
    left, step = min(110, max(text_width(series.name) for series in plot.series) + 8), 26
    columns = min(len(scales), int((WIDTH - left) // 38), MAX_HEATMAP_COLUMNS)
    width, band = (WIDTH - left) / columns, step * len(plot.series) + 24
    bands = [scales[start : start + columns] for start in range(0, min(len(scales), 5 * columns), columns)]
    canvas = Canvas(WIDTH, TOP + band * len(bands) + 14)
    darkest = max(math.log(max(ratio for series in plot.series for ratio in series.y)), 0.7)
    for number, shown in enumerate(bands):
        for row, series in enumerate(plot.series):
            top, ratios = TOP + number * band + row * step, dict(zip(series.x, series.y, strict=True))
            canvas.text(0, top + step / 2, fitted(series.name, left - 4), "ink")
            for column, scale in enumerate(shown):
                edge = left + column * width
                if ratio := ratios.get(scale):
                    canvas.box(edge + 1, top + 1, width - 2, step - 2, "c1", 0.06 + 0.55 * math.log(ratio) / darkest)
                text = "none" if not ratio else f"{ratio:.3g}×" if ratio < 1000 else _number(round(ratio, -2))
                canvas.text(edge + width / 2, top + step / 2, text, "ink", "center")
        for column, scale in enumerate(shown):
            canvas.text(left + (column + 0.5) * width, TOP + (number + 1) * band - 14, _number(scale), align="center")
    canvas.text((left + WIDTH) / 2, canvas.height - 10, fitted(plot.x_label, WIDTH - left), align="center")
    return canvas
