"""A Matplotlib figure as compact SVG, whose colours follow the page's theme.

Grids and labels are plain lines and text. Matplotlib's own axes take several times as long to draw, and a large report
has hundreds of plots.

Matplotlib knows nothing of CSS variables, so each of the theme's colours is drawn as a placeholder, `#0100` and its
index. When Matplotlib's SVG is copied into a compact one, each placeholder becomes the variable of that name.
"""

import io
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform

from pytest_maremark.record.text import printable

# These are the names of variables in assets/theme.css.
_SERIES_COLOURS = ("c0", "c1", "c2", "c3", "c4", "c5")
_COLOURS = ("ink", "muted", "grid", "paper", "bad", "good", *_SERIES_COLOURS)
_SERIES_MARKERS = ("o", "s", "D", "^", "v", "P")

# The size of all text in pixels, which must be the size that assets/theme.css gives it.
_FONT_SIZE = 11.5
# The browser sets the text, so its width can only be estimated. These are a character's widths in font sizes.
_NARROW_CHARACTER_WIDTH = 0.58
_WIDE_CHARACTER_WIDTH = 1.0
# The baseline of a text lies this many font sizes below its middle.
_BASELINE_BELOW_MIDDLE = 0.35
# The most characters that a label keeps before its width is looked at, so that a huge text is fitted quickly.
_MAX_LABEL_LENGTH = 200
# The fewest characters that a label keeps, which are one from each end.
_MIN_LABEL_LENGTH = 2

# The width in pixels of a line that shows data, and of one that only guides the eye.
DATA_LINE_WIDTH = 1.5
GUIDE_LINE_WIDTH = 1
# At this resolution, one of Matplotlib's points is one pixel.
_DOTS_PER_INCH = 72

# Text stays text, and the ids in the SVG are the same in every run.
_MATPLOTLIB_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "maremark", "font.family": "DejaVu Sans"}
_PLACEHOLDER = re.compile(r"#0100([0-9a-f]{2})")
_LONG_DECIMALS = re.compile(r"(\.\d)\d+")


class Segment(NamedTuple):
    """A straight line from one point to another."""

    x0: float
    y0: float
    x1: float
    y1: float


def horizontal(y: float, left: float, right: float) -> Segment:
    return Segment(left, y, right, y)


def vertical(x: float, from_y: float, to_y: float) -> Segment:
    return Segment(x, from_y, x, to_y)


def series_colour(style: int) -> str:
    """Returns the name of the theme's colour for a series. `style` is the series's number, from `Series.style`."""
    return _SERIES_COLOURS[style % len(_SERIES_COLOURS)]


def series_marker(style: int) -> str:
    """Returns a marker. They shift by one each time that the colours start over, so that the two differ together."""
    rounds_of_colours = style // len(_SERIES_COLOURS)
    return _SERIES_MARKERS[(style + rounds_of_colours) % len(_SERIES_MARKERS)]


def text_width(text: str) -> float:
    """Estimates the width of a text in pixels."""
    return sum(_character_width(character) for character in text) * _FONT_SIZE


def _character_width(character: str) -> float:
    is_wide = unicodedata.east_asian_width(character) in ("W", "F")
    return _WIDE_CHARACTER_WIDTH if is_wide else _NARROW_CHARACTER_WIDTH


def fitted(text: str, width: float) -> str:
    """Shortens a text to this many pixels. The middle is left out, since ids differ at their ends."""
    text = printable(text)
    kept_length = min(len(text), _MAX_LABEL_LENGTH)
    label = _with_ellipsis(text, kept_length)
    while kept_length > _MIN_LABEL_LENGTH and text_width(label) > width:
        kept_length -= 1
        label = _with_ellipsis(text, kept_length)
    return label


def _with_ellipsis(text: str, kept_length: int) -> str:
    if kept_length == len(text):
        return text
    head_length = kept_length // 2
    tail_length = kept_length - head_length
    return f"{text[:head_length]}…{text[-tail_length:]}"


def fixed_settings() -> Any:
    """Returns a context in which the user's matplotlibrc has no say, so that a report is a function of its record."""
    return matplotlib.rc_context({**matplotlib.rcParamsDefault, "backend": "svg", **_MATPLOTLIB_SETTINGS})


class Canvas:
    """A picture, on which later things cover earlier ones. It must be used within `fixed_settings`.

    Places are in CSS pixels from the top left. A colour is a name of the theme's, and `style` is passed to Matplotlib.
    """

    def __init__(self, width: float, height: float) -> None:
        self.width = width
        self.height = height
        size_in_inches = (width / _DOTS_PER_INCH, height / _DOTS_PER_INCH)
        self._figure = Figure(figsize=size_in_inches, dpi=_DOTS_PER_INCH, frameon=False)

    def _add(self, artist_class: Callable[..., Any], *args: Any, **style: Any) -> None:
        artist = artist_class(*args, transform=IdentityTransform(), **style)
        self._figure.add_artist(artist)
        # Matplotlib would put all text above all lines. Within one layer, it draws in the order of adding.
        artist.set_zorder(1)

    def _from_bottom(self, y: float) -> float:
        """Converts a place to Matplotlib's, which counts upwards."""
        return self.height - y

    def line(
        self, xs: Sequence[float], ys: Sequence[float], colour: str, width: float = DATA_LINE_WIDTH, **style: Any
    ) -> None:
        """Draws one line through all the points."""
        if xs:
            heights = [self._from_bottom(y) for y in ys]
            self._add(Line2D, xs, heights, color=_placeholder(colour), linewidth=width, **style)

    def segments(self, segments: Sequence[Segment], colour: str, width: float = GUIDE_LINE_WIDTH) -> None:
        """Draws separate segments. They make one path, which NaNs interrupt, since each artist takes time to draw."""
        xs = []
        ys = []
        for segment in segments:
            xs += [segment.x0, segment.x1, math.nan]
            ys += [segment.y0, segment.y1, math.nan]
        self.line(xs, ys, colour, width, solid_capstyle="butt")

    def marks(
        self, xs: Sequence[float], ys: Sequence[float], colour: str, marker: str, size: float, **style: Any
    ) -> None:
        """Draws a marker at each point."""
        self.line(xs, ys, colour, linestyle="none", marker=marker, markersize=size, **style)

    def box(self, left: float, top: float, width: float, height: float, colour: str, alpha: float) -> None:
        """Draws a filled rectangle with the opacity `alpha`."""
        lower_left = (left, self._from_bottom(top) - height)
        self._add(Rectangle, lower_left, width, height, color=_placeholder(colour), alpha=alpha, lw=0)

    def text(self, x: float, y: float, text: str, colour: str = "muted", align: str = "left") -> None:
        """Draws one line of text, whose middle is at the height `y`."""
        baseline = self._from_bottom(y) - _FONT_SIZE * _BASELINE_BELOW_MIDDLE
        self._add(
            Text, x, baseline, printable(text), color=_placeholder(colour), ha=align, size=_FONT_SIZE, parse_math=False
        )

    def as_element(self, id_prefix: str) -> ElementTree.Element:
        """Returns the picture as an `svg` element. `id_prefix` keeps its ids apart from those of others on a page."""
        output = io.BytesIO()
        # The browser sets the text, so a glyph that Matplotlib's font lacks is no loss.
        with warnings.catch_warnings(action="ignore"):
            backend: Any = FigureCanvasSVG(self._figure)
            backend.print_svg(output, metadata={"Date": None, "Creator": None})
        original = ElementTree.fromstring(output.getvalue())

        compact = ElementTree.Element("svg", viewBox=f"0 0 {self.width:g} {self.height:g}")
        new_ids: dict[str, str] = {}
        # Matplotlib makes one group for the figure, and one within it for each artist.
        for artist_group in original.iterfind("{*}g/{*}g"):
            _copy_compactly(artist_group, compact, new_ids, id_prefix)
        return compact


def _placeholder(colour: str) -> str:
    return f"#0100{_COLOURS.index(colour):02x}"


def _css_variable(placeholder: re.Match[str]) -> str:
    index = int(placeholder[1], 16)
    return f"var(--{_COLOURS[index]})"


def _copy_compactly(
    artist_group: ElementTree.Element, svg: ElementTree.Element, new_ids: dict[str, str], id_prefix: str
) -> None:
    """Adds what one artist drew to `svg`, with no more than a browser needs.

    Matplotlib defines the shape of a marker once, as a path with an id. `new_ids` has a short id for each such shape.
    """
    marker_group = None
    for node in artist_group.iter():
        tag = _without_namespace(node.tag)
        attributes = {_without_namespace(name): value for name, value in node.attrib.items()}
        geometry = _short_geometry(attributes)
        style = _PLACEHOLDER.sub(_css_variable, attributes.get("style", ""))

        if tag == "path" and "id" in attributes:
            new_id = f"{id_prefix}-{len(new_ids)}"
            new_ids[attributes["id"]] = new_id
            definitions = ElementTree.SubElement(svg, "defs")
            ElementTree.SubElement(definitions, tag, geometry, id=new_id)
        elif tag == "use":
            # All markers of an artist have one style, so a group around them says it once.
            if marker_group is None:
                marker_group = ElementTree.SubElement(svg, "g", style=style)
            old_id = attributes["href"].removeprefix("#")
            ElementTree.SubElement(marker_group, tag, geometry, href=f"#{new_ids[old_id]}")
        elif tag == "path":
            ElementTree.SubElement(svg, tag, geometry, style=style)
        elif tag == "text":
            # The theme sets the font.
            declarations = [part for part in style.split("; ") if not part.startswith("font")]
            text_element = ElementTree.SubElement(svg, tag, geometry, style="; ".join(declarations))
            text_element.text = node.text


def _without_namespace(name: str) -> str:
    return name.rpartition("}")[2]


def _short_geometry(attributes: dict[str, str]) -> dict[str, str]:
    """Returns the attributes that give an element's place and shape, on one line and cut to a tenth of a pixel."""
    geometry: dict[str, str] = {}
    for name in ("x", "y", "d"):
        if name in attributes:
            on_one_line = " ".join(attributes[name].split())
            geometry[name] = _LONG_DECIMALS.sub(r"\1", on_one_line)
    return geometry
