"""The document as one self-contained HTML page, or as one SVG picture."""

from collections import defaultdict
from importlib import resources
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup

from ..record.events import command_of
from ..record.text import printable
from . import terminal, units, verdict
from .canvas import Canvas, fitted, own_settings
from .document import Document, by_test, summary, winners
from .drawing import WIDE, WIDTH, draw
from .plots import Plot

MAX_PLOTTED_CASES = 1000


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """Control characters in users' text are shown as escapes; line breaks stay."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


def as_html(document: Document) -> str:
    figures: dict[str, list[tuple[Plot, list[Markup]]]] = defaultdict(list)
    plotted = {case.case for case in document.cases[:MAX_PLOTTED_CASES]}
    unplotted = {case.case for case in document.cases} - plotted
    with own_settings():
        for number, plot in enumerate(one for one in document.plots if one.subject not in unplotted):
            forms = ("narrow", "wide") if plot.kind == "forest" else ("",)
            pictures = []
            for form in forms:
                svg = draw(plot, wide=form == "wide").element(f"p{number}{form[:1]}")
                svg.attrib |= {"role": "img", "aria-label": printable(plot.title), "class": form}
                pictures.append(Markup(ElementTree.tostring(svg, encoding="unicode")))
            place = "case" if plot.kind in ("distribution", "by_block", "by_position") else "test"
            figures[f"{'tuning' if plot.kind == 'pareto' else place} {plot.subject}"].append((plot, pictures))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_as_text
    )
    findings = defaultdict(list)
    for finding in document.decision.benchmarks if document.decision else ():
        findings[finding.id].append(finding)
    environment.filters["findings"] = findings.__getitem__
    return environment.from_string(_asset("page.html")).render(
        document=document,
        decision=document.decision,
        summary=summary(document),
        winners=list(winners(document)),
        tests=by_test(document.cases),
        names=units.short_names(case.case for case in document.cases),
        figures=figures,
        unplotted=len(unplotted),
        style=Markup(_asset("theme.css") + _asset("page.css")),
        script=Markup(_asset("filter.js")),
        command=command_of,
        terminal=terminal,
        units=units,
        verdict=verdict,
    )


def as_svg(document: Document) -> str:
    """The answer, and below it every plot in three columns."""
    answer = verdict.headline(document.decision) if document.decision else summary(document)
    width = WIDE * 1.5 + 60
    sheet = ElementTree.Element("svg", {"data-schema": document.schema_version}, xmlns="http://www.w3.org/2000/svg")
    ElementTree.SubElement(sheet, "style").text = _asset("theme.css")
    ElementTree.SubElement(sheet, "rect", width="100%", height="100%", style="fill: var(--paper)")

    def place(canvas: Canvas, x: float, y: float) -> float:
        svg = canvas.element(f"p{len(sheet)}")
        svg.attrib |= {"x": f"{x:g}", "y": f"{y:g}", "width": f"{canvas.width:g}", "height": f"{canvas.height:g}"}
        sheet.append(svg)
        return y + canvas.height

    def caption(lines: list[str], x: float, y: float, room: float) -> float:
        canvas = Canvas(room, 17 * len(lines))
        for index, line in enumerate(lines):
            canvas.text(0, 8 + 17 * index, fitted(line, room), "muted" if index else "ink")
        return place(canvas, x, y)

    with own_settings():
        top = bottom = caption([answer, *["This record is partial."] * document.partial], 10, 10, width - 20)
        column = 0
        for plot in document.plots:
            whole_row = plot.kind == "forest"
            if column % 3 == 0:
                column, top = 0, bottom + 16
            x = 10 + column * (WIDTH + 20)
            lines = [line for line in (plot.subject.partition("::")[2] or plot.subject, plot.title) if line]
            below = caption(lines, x, top, width - 20 if whole_row else WIDTH)
            bottom = max(bottom, place(draw(plot, wide=True), x, below))
            column += 3 if whole_row else 1
    sheet.attrib |= {"viewBox": f"0 0 {width:g} {bottom + 10:g}", "width": f"{width:g}", "height": f"{bottom + 10:g}"}
    return ElementTree.tostring(sheet, encoding="unicode") + "\n"
