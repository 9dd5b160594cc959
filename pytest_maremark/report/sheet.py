"""The document as one SVG picture: the headline, and below it every plot, in three columns.

The *document* (`document.py`) holds all that a report shows of a run. Its *forest plot*, which has a row for each ratio
of two times, spans all three columns.
"""

from xml.etree import ElementTree

from pytest_maremark.report.drawing.canvas import Canvas, fitted, fixed_settings
from pytest_maremark.report.drawing.layout import FIRST_LINE_MIDDLE, FOREST_WIDTH, LINE_HEIGHT, PLOT_WIDTH

from . import overview
from .document import Document, summary
from .drawing import draw
from .plots import Plot
from .templates import read_asset
from .wording import without_file

# This many plots stand side by side, and are together as wide as the forest plot.
_COLUMNS = 3
# These lengths are in pixels: the room around the sheet, between its columns, and between its rows.
_MARGIN = 10
_COLUMN_GAP = 20
_ROW_GAP = 16
_ROW_WIDTH = FOREST_WIDTH + (_COLUMNS - 1) * _COLUMN_GAP
_SHEET_WIDTH = _ROW_WIDTH + 2 * _MARGIN


def as_svg(document: Document) -> str:
    sheet = ElementTree.Element("svg", {"data-schema": document.schema_version}, xmlns="http://www.w3.org/2000/svg")
    style = ElementTree.SubElement(sheet, "style")
    style.text = read_asset("theme.css")
    ElementTree.SubElement(sheet, "rect", width="100%", height="100%", style="fill: var(--paper)")

    heading = [overview.headline(document.decision) if document.decision else summary(document)]
    if document.partial:
        heading.append("This record is partial.")
    with fixed_settings():
        bottom = _add(sheet, _caption(heading, _ROW_WIDTH), _MARGIN, _MARGIN)
        bottom = _add_plots(sheet, document.plots, bottom)

    height = bottom + _MARGIN
    sheet.set("viewBox", f"0 0 {_SHEET_WIDTH:g} {height:g}")
    sheet.set("width", f"{_SHEET_WIDTH:g}")
    sheet.set("height", f"{height:g}")
    return ElementTree.tostring(sheet, encoding="unicode") + "\n"


def _add_plots(sheet: ElementTree.Element, plots: list[Plot], bottom: float) -> float:
    """Adds the plots in rows below `bottom`, each under its caption, and returns where the last row ends."""
    row_top = bottom
    column = 0
    for plot in plots:
        if column == 0:
            row_top = bottom + _ROW_GAP
        # The forest plot always comes first, and so finds its row empty.
        fills_the_row = plot.kind == "forest"
        left = _MARGIN + column * (PLOT_WIDTH + _COLUMN_GAP)
        lines = [line for line in (without_file(plot.subject), plot.title) if line]
        caption = _caption(lines, _ROW_WIDTH if fills_the_row else PLOT_WIDTH)
        caption_bottom = _add(sheet, caption, left, row_top)
        plot_bottom = _add(sheet, draw(plot), left, caption_bottom)
        bottom = max(bottom, plot_bottom)
        if not fills_the_row:
            column = (column + 1) % _COLUMNS
    return bottom


def _caption(lines: list[str], width: float) -> Canvas:
    """Draws a few lines of text, of which the first stands out."""
    canvas = Canvas(width, LINE_HEIGHT * len(lines))
    for index, line in enumerate(lines):
        colour = "ink" if index == 0 else "muted"
        canvas.text(0, FIRST_LINE_MIDDLE + LINE_HEIGHT * index, fitted(line, width), colour)
    return canvas


def _add(sheet: ElementTree.Element, canvas: Canvas, left: float, top: float) -> float:
    """Places a canvas on the sheet, and returns where it ends below."""
    svg = canvas.as_element(id_prefix=f"p{len(sheet)}")
    svg.set("x", f"{left:g}")
    svg.set("y", f"{top:g}")
    svg.set("width", f"{canvas.width:g}")
    svg.set("height", f"{canvas.height:g}")
    sheet.append(svg)
    return top + canvas.height
