"""Draws the spread of a benchmark's times. Each row has a caption, and below it a strip of dots with their quartiles.

A row is a `Series` whose values all lie along the x axis: `x` are the times, `y[0]` is their median, and `low[0]` and
`high[0]` are their quartiles.
"""

from pytest_maremark.report.plots import Plot, Series

from .axes import Scale, draw_x_grid, labelled
from .canvas import DATA_LINE_WIDTH, Canvas, fitted, horizontal, series_colour, series_marker, text_width, vertical
from .layout import DOT_SIZE, OUTLIER_MARKER, OUTLIER_SIZE, PLOT_WIDTH, TOP_MARGIN, X_LABELS_HEIGHT

# These lengths are in pixels. The two middles are measured from the top of their row.
_ROW_HEIGHT = 40
_CAPTION_MIDDLE = 7
_STRIP_MIDDLE = 26
_STRIP_HEIGHT = 14
_MEDIAN_HALF_HEIGHT = 9
_SIDE_MARGIN = 4
_GAP_BEFORE_NOTE = 8

# The axis has room for about this many labels.
_TICK_COUNT = 4
# Dots are translucent, so that a crowd looks darker.
_DOT_OPACITY = 0.6
# Each dot lies this share of the strip's height below the last, and wraps around. The golden ratio spreads them evenly
# without a random draw, so that a report stays a function of its record.
_JITTER_STEP = 0.618


def draw_distribution(plot: Plot) -> Canvas:
    bottom = TOP_MARGIN + _ROW_HEIGHT * len(plot.series)
    canvas = Canvas(PLOT_WIDTH, bottom + X_LABELS_HEIGHT)
    times = []
    for row in plot.series:
        times += [*row.x, *row.outlier_x, *row.y]
    x_scale = Scale(times, _SIDE_MARGIN, PLOT_WIDTH - _SIDE_MARGIN)
    ticks = labelled(x_scale.round_values(_TICK_COUNT), "µs")
    draw_x_grid(canvas, x_scale, ticks, TOP_MARGIN, bottom)

    for index, row in enumerate(plot.series):
        top = TOP_MARGIN + index * _ROW_HEIGHT
        _draw_caption(canvas, row, top + _CAPTION_MIDDLE)
        _draw_dots(canvas, x_scale, row, top + _STRIP_MIDDLE)
        _draw_quartiles(canvas, x_scale, row, top + _STRIP_MIDDLE)
    return canvas


def _draw_caption(canvas: Canvas, row: Series, y: float) -> None:
    is_exploratory = row.phase == "exploratory"
    note = f"exploratory, {row.note}" if is_exploratory else row.note
    name = fitted(row.name, PLOT_WIDTH - text_width(note) - _GAP_BEFORE_NOTE)
    canvas.text(0, y, name, "muted" if is_exploratory else "ink")
    canvas.text(PLOT_WIDTH, y, note, align="right")


def _draw_dots(canvas: Canvas, x_scale: Scale, row: Series, middle: float) -> None:
    """Draws a dot for each time. Exploratory times never enter a verdict, and their dots are hollow."""
    colour = series_colour(row.style)
    marker = series_marker(row.style)
    ys = []
    for index in range(len(row.x)):
        share_of_height = index * _JITTER_STEP % 1
        ys.append(middle + (share_of_height - 0.5) * _STRIP_HEIGHT)
    filling = {"markerfacecolor": "none"} if row.phase == "exploratory" else {"markeredgewidth": 0}
    canvas.marks(x_scale.places(row.x), ys, colour, marker, DOT_SIZE, alpha=_DOT_OPACITY, **filling)
    canvas.marks(x_scale.places(row.outlier_x), [middle] * len(row.outlier_x), colour, OUTLIER_MARKER, OUTLIER_SIZE)


def _draw_quartiles(canvas: Canvas, x_scale: Scale, row: Series, middle: float) -> None:
    between_quartiles = horizontal(middle, x_scale(row.low[0]), x_scale(row.high[0]))
    at_median = vertical(x_scale(row.y[0]), middle - _MEDIAN_HALF_HEIGHT, middle + _MEDIAN_HALF_HEIGHT)
    canvas.segments([between_quartiles, at_median], "ink", DATA_LINE_WIDTH)
