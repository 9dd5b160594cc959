"""Draws a heatmap: a table with a row for each implementation and a column for each scale.

A cell holds a time as a multiple of the fastest, and is darker the slower it is. If the scales do not fit side by side,
the table goes on in further *panels* below.

A *scale* is here a value of the benchmark's numeric parameter, such as the size of its input. Each row is a `Series` of
`report/plots.py`, with the scales in `x` and the multiples in `y`.
"""

import math
from typing import NamedTuple

from pytest_maremark.report.plots import Plot

from .axes import factor_label, number_label
from .canvas import Canvas, fitted, text_width
from .layout import PLOT_WIDTH, TOP_MARGIN

# These two bound the size of the table. Any further scales are left out.
_MAX_COLUMNS = 7
_MAX_PANELS = 5

# These lengths are in pixels. The names take as much room as the longest needs, up to a limit.
_MAX_NAMES_WIDTH = 110
_NAMES_PADDING = 8
_LEAST_GAP_AFTER_NAME = 4
_LEAST_CELL_WIDTH = 38
_ROW_HEIGHT = 26
_CELL_INSET = 1
# Each panel ends with the labels of its scales, whose middle lies this far above the panel's end.
_SCALE_LABELS_HEIGHT = 24
_SCALE_LABELS_RISE = 14
# The canvas ends with the name of the scale, whose middle lies this far above the canvas's end.
_X_TITLE_HEIGHT = 14
_X_TITLE_RISE = 10

# The fastest cell has this opacity, and the slowest has this much more. The text on it must stay readable.
_LEAST_OPACITY = 0.06
_OPACITY_RANGE = 0.55
# The darkest shade stands for at least this logarithm of a ratio, about 2x, so that small differences stay pale.
_LEAST_DARKEST_LOG_RATIO = 0.7
# From this ratio on, three digits would need an exponent. It is then rounded to hundreds, and shown as a plain number.
_LEAST_ROUNDED_RATIO = 1000


class _Table(NamedTuple):
    """What all panels share."""

    names_width: float
    cell_width: float
    panel_height: float
    darkest_log_ratio: float


def draw_heatmap(plot: Plot) -> Canvas:
    distinct_scales = set()
    ratios = []
    for series in plot.series:
        distinct_scales.update(series.x)
        ratios += series.y
    scales = sorted(distinct_scales)

    longest_name_width = max(text_width(series.name) for series in plot.series)
    names_width = min(_MAX_NAMES_WIDTH, longest_name_width + _NAMES_PADDING)
    cells_width = PLOT_WIDTH - names_width
    columns = min(len(scales), int(cells_width // _LEAST_CELL_WIDTH), _MAX_COLUMNS)
    table = _Table(
        names_width=names_width,
        cell_width=cells_width / columns,
        panel_height=_ROW_HEIGHT * len(plot.series) + _SCALE_LABELS_HEIGHT,
        darkest_log_ratio=max(math.log(max(ratios)), _LEAST_DARKEST_LOG_RATIO),
    )

    shown_scales = scales[: _MAX_PANELS * columns]
    panels = [shown_scales[start : start + columns] for start in range(0, len(shown_scales), columns)]
    canvas = Canvas(PLOT_WIDTH, TOP_MARGIN + table.panel_height * len(panels) + _X_TITLE_HEIGHT)
    for index, panel_scales in enumerate(panels):
        _draw_panel(canvas, plot, table, panel_scales, top=TOP_MARGIN + index * table.panel_height)

    x_title = fitted(plot.x_label, cells_width)
    canvas.text((names_width + PLOT_WIDTH) / 2, canvas.height - _X_TITLE_RISE, x_title, align="center")
    return canvas


def _draw_panel(canvas: Canvas, plot: Plot, table: _Table, scales: list[float], top: float) -> None:
    for row, series in enumerate(plot.series):
        row_top = top + row * _ROW_HEIGHT
        name = fitted(series.name, table.names_width - _LEAST_GAP_AFTER_NAME)
        canvas.text(0, row_top + _ROW_HEIGHT / 2, name, "ink")
        ratio_by_scale = dict(zip(series.x, series.y, strict=True))
        for column, scale in enumerate(scales):
            left = table.names_width + column * table.cell_width
            _draw_cell(canvas, table, ratio_by_scale.get(scale), left, row_top)

    labels_middle = top + table.panel_height - _SCALE_LABELS_RISE
    for column, scale in enumerate(scales):
        centre = table.names_width + (column + 0.5) * table.cell_width
        canvas.text(centre, labels_middle, number_label(scale), align="center")


def _draw_cell(canvas: Canvas, table: _Table, ratio: float | None, left: float, top: float) -> None:
    if ratio:
        opacity = _LEAST_OPACITY + _OPACITY_RANGE * math.log(ratio) / table.darkest_log_ratio
        width = table.cell_width - 2 * _CELL_INSET
        height = _ROW_HEIGHT - 2 * _CELL_INSET
        canvas.box(left + _CELL_INSET, top + _CELL_INSET, width, height, "c1", opacity)
    canvas.text(left + table.cell_width / 2, top + _ROW_HEIGHT / 2, _cell_text(ratio), "ink", "center")


def _cell_text(ratio: float | None) -> str:
    if not ratio:
        return "none"
    if ratio < _LEAST_ROUNDED_RATIO:
        return factor_label(ratio)
    return number_label(round(ratio, -2))
