"""Draws a forest plot. Each row has a name, a ratio with its interval over the shaded margin, and a verdict.

A row is a `Series`: `x[0]` is the ratio, `low` and `high` hold the ends of its interval if it has one, and `note` is
the verdict. `Plot.bands` has each row's margin, which is the range of ratios that count as no change.
"""

import math
from typing import NamedTuple

from pytest_maremark.report import units
from pytest_maremark.report.plots import Plot, Series
from pytest_maremark.report.wording import as_words

from .axes import Scale, draw_x_grid, ratio_ticks
from .canvas import Canvas, fitted, horizontal, vertical
from .layout import FOREST_WIDTH, TOP_MARGIN, X_LABELS_HEIGHT

# These lengths are in pixels. The names lie to the left of the track, and the verdicts to its right.
_ROW_HEIGHT = 24
_TRACK_LEFT = 330
_TRACK_RIGHT = FOREST_WIDTH - 230
_GAP_AFTER_NAME = 10
_GAP_BEFORE_VERDICT = 12
_INTERVAL_LINE_WIDTH = 2.5

# The track has room for about this many labels.
_TICK_COUNT = 7
# The margin is shaded lightly, so that an interval shows on top of it.
_MARGIN_OPACITY = 0.2
# To either side of 1, the axis reaches at most this many times as far as the farthest ratio, in logarithms.
_REACH_IN_FARTHEST_RATIOS = 2
# It may always reach as far as this logarithm, so that intervals still fit when every ratio is close to 1.
_LEAST_REACH = 0.25


class _Style(NamedTuple):
    colour: str
    marker: str
    marker_size: float
    """In pixels. A triangle needs more to look as large as the other shapes."""


_STYLE_BY_VERDICT = {
    "slower": _Style("bad", ">", marker_size=8),
    "faster": _Style("good", "<", marker_size=8),
    "inconclusive": _Style("muted", "D", marker_size=6),
}
_PLAIN_STYLE = _Style("ink", "o", marker_size=6)


def forest_scale(plot: Plot, start: float, end: float) -> Scale:
    """Returns the scale of the ratios. One wild interval must not flatten the others, so it runs off the edge."""
    farthest = max(abs(math.log(row.x[0])) for row in plot.series)
    reach = max(_REACH_IN_FARTHEST_RATIOS * farthest, _LEAST_REACH)
    lowest = math.exp(-reach)
    highest = math.exp(reach)
    values = []
    for row in plot.series:
        for value in (*row.x, *row.low, *row.high):
            values.append(min(max(value, lowest), highest))
    for band in plot.bands:
        values += band
    return Scale(values, start, end)


def draw_forest(plot: Plot) -> Canvas:
    bottom = TOP_MARGIN + _ROW_HEIGHT * len(plot.series)
    canvas = Canvas(FOREST_WIDTH, bottom + X_LABELS_HEIGHT)
    x_scale = forest_scale(plot, _TRACK_LEFT, _TRACK_RIGHT)
    draw_x_grid(canvas, x_scale, ratio_ticks(x_scale, _TICK_COUNT), TOP_MARGIN, bottom)

    as_factor = units.needs_factors(row.x[0] for row in plot.series)
    for index, (row, margin_band) in enumerate(zip(plot.series, plot.bands, strict=True)):
        top = TOP_MARGIN + index * _ROW_HEIGHT
        middle = top + _ROW_HEIGHT / 2
        style = _STYLE_BY_VERDICT.get(row.note, _PLAIN_STYLE)
        _draw_margin(canvas, x_scale, margin_band, top)
        _draw_ratio(canvas, x_scale, row, style, middle)
        canvas.text(_TRACK_RIGHT + _GAP_BEFORE_VERDICT, middle, _verdict_text(row, as_factor), style.colour)
        canvas.text(0, middle, fitted(row.name, _TRACK_LEFT - _GAP_AFTER_NAME), "ink")
    return canvas


def _draw_margin(canvas: Canvas, x_scale: Scale, band: tuple[float, float], top: float) -> None:
    """Shades the ratios that are within a row's margin, and draws a line at no change."""
    left, right = x_scale.places(band)
    canvas.box(left, top, right - left, _ROW_HEIGHT, "muted", _MARGIN_OPACITY)
    canvas.segments([vertical(x_scale(1), top, top + _ROW_HEIGHT)], "muted")


def _draw_ratio(canvas: Canvas, x_scale: Scale, row: Series, style: _Style, y: float) -> None:
    canvas.segments([horizontal(y, _TRACK_LEFT, _TRACK_RIGHT)], "grid")
    if row.low:
        left = max(x_scale(row.low[0]), _TRACK_LEFT)
        right = min(x_scale(row.high[0]), _TRACK_RIGHT)
        canvas.segments([horizontal(y, left, right)], style.colour, _INTERVAL_LINE_WIDTH)
    canvas.marks([x_scale(row.x[0])], [y], style.colour, style.marker, style.marker_size)


def _verdict_text(row: Series, as_factor: bool) -> str:
    low = row.low[0] if row.low else None
    high = row.high[0] if row.high else None
    change = units.change(row.x[0], low, high, as_factor)
    verdict = as_words(row.note)
    if change.estimate.endswith(verdict):
        return f"{change.estimate} {change.interval}"
    return f"{change.estimate} {verdict} {change.interval}"
