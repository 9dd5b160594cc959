"""Draws each kind of plot on a canvas. Marker shapes and words carry everything that colour does.

`draw` chooses among four layouts, each of which has a file: `forest.py`, `distribution.py`, `heatmap.py`, and
`lines.py` for all other kinds. They take the sizes that they share from `layout.py`, and their scales and ticks from
`axes.py`. They draw on a `Canvas` of `canvas.py`, which turns the picture into SVG.
"""

from pytest_maremark.report.plots import Plot

from .canvas import Canvas
from .distribution import draw_distribution
from .forest import draw_forest
from .heatmap import draw_heatmap
from .lines import draw_lines


def draw(plot: Plot) -> Canvas:
    """Draws a plot in the layout for its kind. It must be called within `fixed_settings` of `canvas.py`."""
    if plot.kind == "forest":
        return draw_forest(plot)
    if plot.kind == "distribution":
        return draw_distribution(plot)
    if plot.kind == "heatmap":
        return draw_heatmap(plot)
    return draw_lines(plot)
