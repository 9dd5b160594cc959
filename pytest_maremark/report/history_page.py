"""A history as one offline page. Each benchmark has a chart of its time over the commits, against the first.

A *history* (`record/history.py`) is the result of a search through many commits. A benchmark's `Total` has a `Point`
for each commit that was measured, and a `Step` is a commit at which its time changed.
"""

from pytest_maremark.record.history import History, Point, Step, Total
from pytest_maremark.record.protocol import DOCUMENT_VERSION
from pytest_maremark.report.drawing.axes import Scale, ratio_ticks
from pytest_maremark.report.drawing.canvas import (
    GUIDE_LINE_WIDTH,
    Canvas,
    fitted,
    fixed_settings,
    horizontal,
    text_width,
    vertical,
)
from pytest_maremark.report.drawing.layout import FIRST_LINE_MIDDLE, LEFT_MARGIN, RIGHT_MARGIN

from . import history as history_words
from .templates import MAX_PLOTTED_CASES, inline_svg, render

# The size of a chart in pixels, and the edges of the area within its axes. Tags stand above it, and commits below.
_WIDTH = 420
_HEIGHT = 210
_AREA_TOP = 22
_AREA_BOTTOM = _HEIGHT - 24
_AREA_RIGHT = _WIDTH - RIGHT_MARGIN
# The labels of the ratios end this many pixels to the left of that area, and those of the commits lie this far below.
_RATIO_LABEL_GAP = 6
_COMMIT_LABEL_DROP = 12

# The y axis has room for about this many labels.
_TICK_COUNT = 5
# The y axis spans at least these ratios, so that a steady benchmark looks flat.
_LEAST_RATIO_RANGE = (0.98, 1.02)

# A tag's dotted line, in Matplotlib's notation, reaches this many pixels above the area, towards its label.
_TAG_LINE_STYLE = (0, (2, 3))
_TAG_LINE_OVERSHOOT = 4
# A tag's label is shortened to this many pixels, and needs this many between itself and the label before it.
_MAX_TAG_WIDTH = 90
_GAP_BETWEEN_TAGS = 6

# These sizes are in pixels. A step's marker is larger than a point's, which it covers.
_INTERVAL_LINE_WIDTH = 2
_POINT_SIZE = 4
_STEP_SIZE = 9
# The label of a step lies this many pixels beside its marker, and this many above or below it.
_STEP_LABEL_SHIFT_X = 8
_STEP_LABEL_SHIFT_Y = 10


def as_html(history: History) -> str:
    """Returns the page, with a chart for each of the first `MAX_PLOTTED_CASES` benchmarks that has points."""
    names = history_words.names_in(history)
    charts = {}
    with fixed_settings():
        for index, total in enumerate(history.totals[:MAX_PLOTTED_CASES]):
            if total.points:
                title = f"{history_words.title(total, names)} over the commits"
                charts[index] = inline_svg(_draw_chart(history, total), f"p{index}", title)
    return render(
        "history.html",
        document={"schema_version": DOCUMENT_VERSION},
        history=history,
        history_words=history_words,
        names=names,
        charts=charts,
    )


def _draw_chart(history: History, total: Total) -> Canvas:
    index_of_commit = {commit.commit: index for index, commit in enumerate(history.commits)}
    last_index = len(index_of_commit) - 1
    x_scale = Scale([0, last_index], LEFT_MARGIN, _AREA_RIGHT, linear=True)
    ratios = list(_LEAST_RATIO_RANGE)
    for point in total.points:
        ratios += [point.low, point.high]
    y_scale = Scale(ratios, _AREA_BOTTOM, _AREA_TOP)

    canvas = Canvas(_WIDTH, _HEIGHT)
    _draw_ratio_grid(canvas, y_scale)
    _draw_end_commits(canvas, history, left=x_scale(0), right=x_scale(last_index))
    _draw_tags(canvas, history, x_scale)

    # A history is read from a file, so a point may name a commit that it does not list.
    points = {point.commit: point for point in total.points if point.commit in index_of_commit}
    x_of_commit = {commit: x_scale(index_of_commit[commit]) for commit in points}
    _draw_points(canvas, list(points.values()), x_of_commit, y_scale)
    for step in history_words.steps_of(total, history):
        if step.commit in points:
            _draw_step(canvas, step, x_of_commit[step.commit], y_scale(points[step.commit].ratio))
    return canvas


def _draw_ratio_grid(canvas: Canvas, y_scale: Scale) -> None:
    for tick in ratio_ticks(y_scale, _TICK_COUNT):
        y = y_scale(tick.value)
        canvas.segments([horizontal(y, LEFT_MARGIN, _AREA_RIGHT)], "grid")
        canvas.text(LEFT_MARGIN - _RATIO_LABEL_GAP, y, tick.label, align="right")


def _draw_end_commits(canvas: Canvas, history: History, left: float, right: float) -> None:
    y = _AREA_BOTTOM + _COMMIT_LABEL_DROP
    canvas.text(left, y, history_words.short_sha(history.commits[0].commit))
    canvas.text(right, y, history_words.short_sha(history.commits[-1].commit), align="right")


def _draw_tags(canvas: Canvas, history: History, x_scale: Scale) -> None:
    """Draws a line at each commit that has a tag. Its first tag is the label, unless another is in the way."""
    free_from = 0.0
    for index, commit in enumerate(history.commits):
        if not commit.tags:
            continue
        x = x_scale(index)
        top = _AREA_TOP - _TAG_LINE_OVERSHOOT
        canvas.line([x, x], [top, _AREA_BOTTOM], "muted", GUIDE_LINE_WIDTH, linestyle=_TAG_LINE_STYLE)
        label = fitted(commit.tags[0], _MAX_TAG_WIDTH)
        half_width = text_width(label) / 2
        centre = min(x, _WIDTH - half_width)
        if centre - half_width > free_from:
            canvas.text(centre, FIRST_LINE_MIDDLE, label, align="center")
            free_from = centre + half_width + _GAP_BETWEEN_TAGS


def _draw_points(canvas: Canvas, points: list[Point], x_of_commit: dict[str, float], y_scale: Scale) -> None:
    """Draws the line through the measured commits, with a bar for the interval at each."""
    xs = []
    ys = []
    bars = []
    for point in points:
        x = x_of_commit[point.commit]
        xs.append(x)
        ys.append(y_scale(point.ratio))
        bars.append(vertical(x, y_scale(point.low), y_scale(point.high)))
    canvas.line(xs, ys, "c0")
    canvas.segments(bars, "c0", _INTERVAL_LINE_WIDTH)
    canvas.marks(xs, ys, "c0", "o", _POINT_SIZE)


def _draw_step(canvas: Canvas, step: Step, x: float, y: float) -> None:
    """Draws a triangle that points the way the time went. Its label lies towards the middle, to stay on the chart."""
    if step.ratio > 1:
        colour = "bad"
        marker = "^"
        label_y = y - _STEP_LABEL_SHIFT_Y
    else:
        colour = "good"
        marker = "v"
        label_y = y + _STEP_LABEL_SHIFT_Y
    canvas.marks([x], [y], colour, marker, _STEP_SIZE)

    label = history_words.short_sha(step.commit)
    if x > _WIDTH / 2:
        canvas.text(x - _STEP_LABEL_SHIFT_X, label_y, label, colour, align="right")
    else:
        canvas.text(x + _STEP_LABEL_SHIFT_X, label_y, label, colour, align="left")
