"""Draws a plot that has two axes: a legend, and below it the points of each series, most often joined by a line.

A few kinds of plot are drawn in their own way. `by_block` and `by_position` show times by *block*, a round in which
each implementation is timed once, and by their *position* in that round (`report/sample_plots.py`). `pareto` shows the
*candidates* of a tuning, the sets of parameters that it tried. Those on the *frontier* are beaten by no other in both
time and cost.
"""

import itertools
from typing import NamedTuple

from pytest_maremark.report.plots import Plot, Series

from .axes import Scale, Tick, draw_x_grid, draw_y_grid, labelled
from .canvas import DATA_LINE_WIDTH, Canvas, fitted, series_colour, series_marker, text_width, vertical
from .layout import (
    DOT_SIZE,
    FIRST_LINE_MIDDLE,
    LEFT_MARGIN,
    LINE_HEIGHT,
    OUTLIER_MARKER,
    OUTLIER_SIZE,
    PLOT_WIDTH,
    RIGHT_MARGIN,
    TOP_MARGIN,
)

# The area within the axes, in pixels.
_AREA_RIGHT = PLOT_WIDTH - RIGHT_MARGIN
_AREA_HEIGHT = 140
# The middle of the x axis's title, and the end of the canvas, lie this many pixels below that area.
_X_TITLE_DROP = 28
_BOTTOM_MARGIN = 38

# An entry of the legend has its marker's centre, and the start of its name, this many pixels from its left edge.
_LEGEND_MARKER_OFFSET = 5
_LEGEND_NAME_OFFSET = 14
# Beside the width of its name, an entry needs this many pixels to fit on a line, and this many before the next entry.
_LEGEND_ENTRY_PADDING = 16
_LEGEND_ENTRY_SPACING = 28
# A name is shortened to this many pixels, so that it fits on a line of its own.
_LEGEND_NAME_WIDTH = PLOT_WIDTH - 20

# The sizes of markers in pixels. The default and the choice of a tuning stand out, and a dense line has small ones.
_LEGEND_MARKER_SIZE = 6
_MARKER_SIZE = 5
_PROMINENT_MARKER_SIZE = 7
_DENSE_LINE_MARKER_SIZE = 4
# A dense line has a marker on every so many points. Each series starts at another of the first few, so that their
# markers do not cover each other.
_DENSE_LINE_MARKER_STRIDE = 10
_DENSE_LINE_MARKER_STARTS = 5

# The width in pixels of the line that joins the points of a series.
_JOINING_LINE_WIDTH = 1.3
# Series take turns at a solid, a dashed and a dotted line, in Matplotlib's notation.
_LINE_STYLES = ("-", (0, (4, 2)), (0, (1, 1.5)))
# Bands and a tuning's many candidates are translucent, so that what lies on or among them shows.
_BAND_OPACITY = 0.18
_CANDIDATE_OPACITY = 0.5

# Each axis has room for about this many labels.
_TICK_COUNT = 5
# If the x values of a plot lie more than this many pixels apart, there is room to label each of them.
_LEAST_TICK_DISTANCE = 40
# Where times are divided by their own median, the y axis spans at least these ratios, so that steady times look flat.
_LEAST_RATIO_RANGE = (0.99, 1.01)

# At each position in a block, the series stand side by side, at most this many pixels apart.
_MAX_SIDE_BY_SIDE_STEP = 10
# Together they take at most this many pixels, so that they stay clear of the next position.
_MAX_SIDE_BY_SIDE_WIDTH = 24
# The x axis reaches this share of a position beyond the first and the last, to make room for them.
_POSITION_PADDING = 0.4


class _LegendEntry(NamedTuple):
    series: Series
    name: str
    left: float
    line: int
    """The line of the legend, counted from 0."""


def draw_lines(plot: Plot) -> Canvas:
    legend = _lay_out_legend(plot)
    legend_lines = legend[-1].line + 1
    top = TOP_MARGIN + LINE_HEIGHT * legend_lines
    bottom = top + _AREA_HEIGHT
    canvas = Canvas(PLOT_WIDTH, bottom + _BOTTOM_MARGIN)

    x_values = _x_values(plot)
    x_scale = Scale(x_values, LEFT_MARGIN, _AREA_RIGHT, linear=_is_of_samples(plot))
    y_scale = Scale(_y_values(plot), bottom, top)
    for band in plot.bands:
        left, right = x_scale.places(band)
        canvas.box(left, top, right - left, _AREA_HEIGHT, "muted", _BAND_OPACITY)

    y_ticks = labelled(y_scale.round_values(_TICK_COUNT), plot.unit)
    draw_y_grid(canvas, y_scale, y_ticks, LEFT_MARGIN, _AREA_RIGHT)
    draw_x_grid(canvas, x_scale, _x_ticks(plot, x_scale, x_values), top, bottom)
    x_title = fitted(plot.x_label, PLOT_WIDTH - LEFT_MARGIN)
    canvas.text((LEFT_MARGIN + _AREA_RIGHT) / 2, bottom + _X_TITLE_DROP, x_title, align="center")

    for index, entry in enumerate(legend):
        _draw_legend_entry(canvas, entry)
        _draw_series(canvas, plot, entry.series, x_scale, y_scale, _sideways_shift(plot, index))
    return canvas


def _is_of_samples(plot: Plot) -> bool:
    """Whether the x axis counts blocks or positions, and the y axis shows times divided by their own median."""
    return plot.kind in ("by_block", "by_position")


def _x_values(plot: Plot) -> list[float]:
    """Returns the values that the x axis must span."""
    values = []
    for series in plot.series:
        values += [*series.x, *series.outlier_x]
    if plot.kind == "by_position":
        values += [min(values) - _POSITION_PADDING, max(values) + _POSITION_PADDING]
    return values


def _y_values(plot: Plot) -> list[float]:
    """Returns the values that the y axis must span."""
    values = []
    for series in plot.series:
        values += [*series.y, *series.low, *series.high, *series.outlier_y]
    if _is_of_samples(plot):
        values += _LEAST_RATIO_RANGE
    return values


def _x_ticks(plot: Plot, x_scale: Scale, x_values: list[float]) -> list[Tick]:
    """Returns ticks at the very x values that were measured, if there is room, and otherwise at round values."""
    if _is_of_samples(plot):
        return labelled(x_scale.round_values(_TICK_COUNT, whole=True), "")
    distinct = sorted(set(x_values))
    neighbours = itertools.pairwise(x_scale.places(distinct))
    if all(right - left > _LEAST_TICK_DISTANCE for left, right in neighbours):
        return labelled(distinct, "")
    return labelled(x_scale.round_values(_TICK_COUNT), "")


def _lay_out_legend(plot: Plot) -> list[_LegendEntry]:
    """Places the entries from left to right, and wraps them like words."""
    entries = []
    left = 0.0
    line = 0
    for series in plot.series:
        name = fitted(series.name, _LEGEND_NAME_WIDTH)
        name_width = text_width(name)
        if left > 0 and left + name_width + _LEGEND_ENTRY_PADDING > PLOT_WIDTH:
            left = 0
            line += 1
        entries.append(_LegendEntry(series, name, left, line))
        left += name_width + _LEGEND_ENTRY_SPACING
    return entries


def _draw_legend_entry(canvas: Canvas, entry: _LegendEntry) -> None:
    y = FIRST_LINE_MIDDLE + entry.line * LINE_HEIGHT
    colour = series_colour(entry.series.style)
    marker = series_marker(entry.series.style)
    canvas.marks([entry.left + _LEGEND_MARKER_OFFSET], [y], colour, marker, _LEGEND_MARKER_SIZE)
    canvas.text(entry.left + _LEGEND_NAME_OFFSET, y, entry.name, "ink")


def _sideways_shift(plot: Plot, index: int) -> float:
    """Returns by how many pixels the series at this index is moved, so that it does not cover the others."""
    if plot.kind != "by_position":
        return 0
    series_count = len(plot.series)
    step = min(_MAX_SIDE_BY_SIDE_STEP, _MAX_SIDE_BY_SIDE_WIDTH / series_count)
    middle_index = (series_count - 1) / 2
    return (index - middle_index) * step


def _draw_series(canvas: Canvas, plot: Plot, series: Series, x_scale: Scale, y_scale: Scale, shift: float) -> None:
    colour = series_colour(series.style)
    xs = [x + shift for x in x_scale.places(series.x)]
    ys = y_scale.places(series.y)

    # Of a tuning's candidates, only those on the frontier follow one another.
    if plot.kind != "pareto" or series.name == "frontier":
        line_style = _LINE_STYLES[series.style % len(_LINE_STYLES)]
        canvas.line(xs, ys, colour, _JOINING_LINE_WIDTH, linestyle=line_style)

    # A series without bounds gets no bars.
    bars = []
    for x, low, high in zip(xs, series.low, series.high, strict=False):
        bars.append(vertical(x, y_scale(low), y_scale(high)))
    canvas.segments(bars, colour, DATA_LINE_WIDTH)

    _draw_markers(canvas, plot, series, xs, ys)
    outlier_xs = x_scale.places(series.outlier_x)
    outlier_ys = y_scale.places(series.outlier_y)
    canvas.marks(outlier_xs, outlier_ys, colour, OUTLIER_MARKER, OUTLIER_SIZE)


def _draw_markers(canvas: Canvas, plot: Plot, series: Series, xs: list[float], ys: list[float]) -> None:
    colour = series_colour(series.style)
    marker = series_marker(series.style)
    if plot.kind == "by_block":
        marked = slice(series.style % _DENSE_LINE_MARKER_STARTS, None, _DENSE_LINE_MARKER_STRIDE)
        canvas.marks(xs[marked], ys[marked], colour, marker, _DENSE_LINE_MARKER_SIZE)
    elif plot.kind == "pareto" and series.name == "candidates":
        canvas.marks(xs, ys, colour, marker, DOT_SIZE, alpha=_CANDIDATE_OPACITY, markeredgewidth=0)
    elif series.name in ("default", "choice"):
        canvas.marks(xs, ys, colour, marker, _PROMINENT_MARKER_SIZE)
    else:
        canvas.marks(xs, ys, colour, marker, _MARKER_SIZE)
