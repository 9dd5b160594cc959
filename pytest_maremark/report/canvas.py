"""A Matplotlib figure as compact SVG, whose colours follow the page's theme.

Grids and labels are plain lines and text. Matplotlib's own axes take several times as long to draw,
and a large report has hundreds of plots.
"""

import io
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform

from pytest_maremark.record.text import printable

COLOURS = ("ink", "muted", "grid", "paper", "bad", "good", "c0", "c1", "c2", "c3", "c4", "c5")
"""Each is drawn as a placeholder, and becomes the CSS variable of its name."""
MARKERS = "osD^vP"
FONT = 11.5
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "maremark", "font.family": "DejaVu Sans"}
_PLACEHOLDER = re.compile(r"#0100([0-9a-f]{2})")
_DECIMALS = re.compile(r"(\.\d)\d+")


def _colour(name: str) -> str:
    return f"#0100{COLOURS.index(name):02x}"


def series_colour(style: int) -> str:
    return f"c{style % 6}"


def series_marker(style: int) -> str:
    return MARKERS[(style + style // 6) % 6]


def text_width(text: str) -> float:
    return sum(1.0 if unicodedata.east_asian_width(letter) in "WF" else 0.58 for letter in text) * FONT


def fitted(text: str, width: float) -> str:
    """Shortened in the middle, since ids differ at their ends."""
    text = printable(text)
    keep = min(len(text), 200)
    short = text if keep == len(text) else f"{text[:100]}…{text[-100:]}"
    while keep > 2 and text_width(short) > width:
        keep -= 1
        short = f"{text[: keep // 2]}…{text[len(text) - (keep + 1) // 2 :]}"
    return short


class Scale:
    """From values to places along one side of a plot. It is logarithmic wherever the values allow."""

    def __init__(self, values: Sequence[float], start: float, end: float, *, linear: bool = False) -> None:
        self.log = not linear and min(values) > 0
        low, high = self._warp(min(values)), self._warp(max(values))
        pad = max((high - low) * 0.06, 0.004 if self.log else abs(high) * 1e-3 or 0.5)
        self.low, self.high, self.start, self.end = low - pad, high + pad, start, end

    def _warp(self, value: float) -> float:
        return math.log10(value) if self.log else value

    def __call__(self, value: float) -> float:
        return self.start + (self._warp(value) - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, count: int, *, whole: bool = False) -> list[float]:
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        if self.log and high / low > 7:
            decades = range(math.floor(self.low), math.ceil(self.high) + 1)
            for steps in ((1, 2, 5), (1, 3), (1,)):
                found = [value for power in decades for step in steps if low <= (value := step * 10.0**power) <= high]
                if len(found) <= count:
                    return found
            stride = math.ceil(len(found) / count)
            return [value for value in found if round(math.log10(value)) % stride == 0]
        locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole)
        return [float(value) for value in locator.tick_values(low, high) if low <= value <= high]


class Canvas:
    """Places are in CSS pixels from the top left."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self._figure = Figure(figsize=(width / 72, height / 72), dpi=72, frameon=False)

    def _add(self, kind: Callable[..., Any], *args: Any, **style: Any) -> None:
        self._figure.add_artist(kind(*args, transform=IdentityTransform(), **style)).set_zorder(1)

    def line(self, x: Sequence[float], y: Sequence[float], colour: str, width: float = 1.5, **style: Any) -> None:
        if x:
            self._add(Line2D, x, [self.height - one for one in y], color=_colour(colour), linewidth=width, **style)

    def strokes(self, ends: Sequence[tuple[float, float, float, float]], colour: str, width: float = 1) -> None:
        x = [place for x0, _, x1, _ in ends for place in (x0, x1, math.nan)]
        y = [place for _, y0, _, y1 in ends for place in (y0, y1, math.nan)]
        self.line(x, y, colour, width, solid_capstyle="butt")

    def marks(
        self, x: Sequence[float], y: Sequence[float], colour: str, marker: str, size: float, **style: Any
    ) -> None:
        self.line(x, y, colour, linestyle="none", marker=marker, markersize=size, **style)

    def box(self, x: float, y: float, width: float, height: float, colour: str, alpha: float) -> None:
        self._add(Rectangle, (x, self.height - y - height), width, height, color=_colour(colour), alpha=alpha, lw=0)

    def text(self, x: float, y: float, text: str, colour: str = "muted", align: str = "left") -> None:
        """`y` is the middle of the line."""
        place = (x, self.height - y - FONT * 0.35)
        self._add(Text, *place, printable(text), color=_colour(colour), ha=align, size=FONT, parse_math=False)

    def element(self, prefix: str) -> ElementTree.Element:
        """`prefix` keeps its ids apart from those of other plots on a page."""
        output = io.BytesIO()
        # The browser sets the text, so a glyph that Matplotlib's font lacks is no loss.
        with warnings.catch_warnings(action="ignore"):
            backend: Any = FigureCanvasSVG(self._figure)
            backend.print_svg(output, metadata={"Date": None, "Creator": None})
        svg = ElementTree.Element("svg", viewBox=f"0 0 {self.width:g} {self.height:g}")
        shapes: dict[str, str] = {}
        for group in ElementTree.fromstring(output.getvalue()).iterfind("{*}g/{*}g"):
            _copy_compactly(group, svg, shapes, prefix)
        return svg


def own_settings() -> Any:
    """A context in which the user's matplotlibrc has no say, so that a report is a function of its record."""
    return matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **_SETTINGS})


def _copy_compactly(source: ElementTree.Element, svg: ElementTree.Element, shapes: dict[str, str], prefix: str) -> None:
    marks = None
    for node in source.iter():
        tag = node.tag.rpartition("}")[2]
        given = {name.rpartition("}")[2]: value for name, value in node.attrib.items()}
        kept: dict[str, str] = {
            name: _DECIMALS.sub(r"\1", " ".join(given[name].split())) for name in ("x", "y", "d") if name in given
        }
        style = _PLACEHOLDER.sub(lambda found: f"var(--{COLOURS[int(found[1], 16)]})", given.get("style", ""))
        if tag == "path" and "id" in given:
            shapes[given["id"]] = f"{prefix}-{len(shapes)}"
            ElementTree.SubElement(ElementTree.SubElement(svg, "defs"), tag, kept, id=shapes[given["id"]])
        elif tag == "use":
            marks = ElementTree.SubElement(svg, "g", style=style) if marks is None else marks
            ElementTree.SubElement(marks, tag, kept, href=f"#{shapes[given['href'][1:]]}")
        elif tag == "path":
            ElementTree.SubElement(svg, tag, kept, style=style)
        elif tag == "text":
            style = "; ".join(part for part in style.split("; ") if not part.startswith("font"))
            ElementTree.SubElement(svg, tag, kept, style=style).text = node.text
