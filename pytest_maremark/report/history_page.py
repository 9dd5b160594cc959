"""A history as one offline page: for each benchmark, its ratio over the commits."""

from pytest_maremark.record.history import History, Total
from pytest_maremark.record.protocol import DOCUMENT_VERSION

from . import history as words
from .canvas import Canvas, Scale, fitted, own_settings, text_width
from .drawing import LEFT, RIGHT, forest_ticks
from .page import MAX_PLOTTED_CASES, picture, render

_WIDTH, _HEIGHT, _TOP = 420, 210, 22


def as_html(history: History) -> str:
    names = words.names_in(history)
    with own_settings():
        charts = {
            index: picture(_chart(history, total), f"p{index}", f"{words.title(total, names)} over the commits")
            for index, total in enumerate(history.totals[:MAX_PLOTTED_CASES])
            if total.points
        }
    return render(
        "history.html",
        document={"schema_version": DOCUMENT_VERSION},
        history=history,
        words=words,
        names=names,
        charts=charts,
    )


def _chart(history: History, total: Total) -> Canvas:
    places = {one.commit: index for index, one in enumerate(history.commits)}
    canvas, bottom = Canvas(_WIDTH, _HEIGHT), _HEIGHT - 24
    x = Scale([0, len(places) - 1], LEFT, _WIDTH - RIGHT, linear=True)
    y = Scale([0.98, 1.02, *(end for one in total.points for end in (one.low, one.high))], bottom, _TOP)
    for tick, label in forest_ticks(y, 5).items():
        canvas.strokes([(LEFT, y(tick), _WIDTH - RIGHT, y(tick))], "grid")
        canvas.text(LEFT - 6, y(tick), label, align="right")
    canvas.text(x(0), bottom + 12, history.commits[0].commit[:8])
    canvas.text(x(len(places) - 1), bottom + 12, history.commits[-1].commit[:8], align="right")
    free_from = 0.0
    for index, commit in enumerate(history.commits):
        for tag in commit.tags[:1]:
            canvas.line([x(index)] * 2, [_TOP - 4, bottom], "muted", 1, linestyle=(0, (2, 3)))
            half = text_width(label := fitted(tag, 90)) / 2
            if (middle := min(x(index), _WIDTH - half)) - half > free_from:
                canvas.text(middle, 8, label, align="center")
                free_from = middle + half + 6
    points = {places[one.commit]: one for one in total.points if one.commit in places}
    canvas.line([x(index) for index in points], [y(one.ratio) for one in points.values()], "c0")
    canvas.strokes([(x(index), y(one.low), x(index), y(one.high)) for index, one in points.items()], "c0", 2)
    canvas.marks([x(index) for index in points], [y(one.ratio) for one in points.values()], "c0", "o", 4)
    for step in (step for step in history.steps if step.key == total.key and places.get(step.commit) in points):
        index, (colour, marker) = places[step.commit], ("bad", "^") if step.ratio > 1 else ("good", "v")
        canvas.marks([x(index)], [y(points[index].ratio)], colour, marker, 9)
        to_the_left = x(index) > _WIDTH / 2
        across, align = (-8, "right") if to_the_left else (8, "left")
        canvas.text(
            x(index) + across, y(points[index].ratio) + (-10 if step.ratio > 1 else 10), step.commit[:8], colour, align
        )
    return canvas
