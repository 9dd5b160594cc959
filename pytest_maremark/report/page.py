"""The document as one self-contained HTML page, or as one SVG picture."""

from collections import defaultdict
from collections.abc import Mapping
from importlib import resources
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup

from pytest_maremark.record.events import command_of
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.record.text import clip, digest, printable

from . import terminal, units, verdict
from .canvas import Canvas, fitted, own_settings
from .document import Document, by_test, summary, winners
from .drawing import WIDE, WIDTH, draw, forest_scale, forest_ticks
from .plots import Plot

MAX_PLOTTED_CASES = MAX_FINDINGS = 1000
MAX_OTHER_CHECKS = 50_000


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """Control characters in users' text are shown as escapes; line breaks stay."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.filters |= {"anchor": lambda name: f"at-{digest(clip(name))}", "readable": units.readable}
    environment.globals |= {"units": units, "verdict": verdict, "terminal": terminal, "command_of": command_of}
    style, script = Markup(_asset("theme.css") + _asset("page.css")), Markup(_asset("page.js"))
    return environment.get_template(template).render(
        style=style, script=script, meanings={name: reason.meaning for name, reason in REASONS.items()}, **values
    )


def picture(canvas: Canvas, prefix: str, title: str) -> Markup:
    svg = canvas.element(prefix)
    svg.attrib |= {"role": "img", "aria-label": printable(title)}
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def as_html(document: Document, saved_as: str | None = None) -> str:
    figures: dict[str, list[tuple[Plot, Markup]]] = defaultdict(list)
    unplotted = {case.case for case in document.cases[MAX_PLOTTED_CASES:]}
    with own_settings():
        for number, plot in enumerate(document.plots):
            if plot.subject not in unplotted and plot.kind != "forest":
                place = "case" if plot.kind in ("distribution", "by_block", "by_position") else "test"
                key = f"{'tuning' if plot.kind == 'pareto' else place} {plot.subject}"
                figures[key].append((plot, picture(draw(plot), f"p{number}", plot.title)))
    decision, tests = document.decision, by_test(document.cases)
    rows = verdict.rows(decision)[:MAX_FINDINGS] if decision else []
    every_row: dict[str, list[verdict.Row]] = defaultdict(list)
    if decision:
        for row in verdict.rows(decision, routine=True):
            every_row[row.finding.id].append(row)
    forest = next((plot for plot in document.plots if plot.kind == "forest"), None)
    scale = forest and forest_scale(forest, 0, 100)
    detailed = {*(case.case for case in document.cases), *(row.id for row in document.properties.rows)}
    linked = detailed | {row.finding.id for row in rows}
    others = [own[0] for name, own in every_row.items() if name not in linked]
    return render(
        "page.html",
        saved_as=saved_as,
        others=others[:MAX_OTHER_CHECKS],
        others_left_out=len(others[MAX_OTHER_CHECKS:]),
        unfinished=dict.fromkeys(document.unfinished, "did not run") | dict.fromkeys(document.cut_off, "was cut off"),
        document=document,
        decision=decision,
        summary=summary(document),
        winners=list(winners(document)),
        tests=tests,
        rows=rows,
        first_rows={row.finding.id: row for row in reversed(rows)},
        rows_by_id=every_row,
        detailed=detailed,
        linked=linked,
        words=_words(document, every_row),
        names=units.short_names(case.case for case in document.cases),
        figures=figures,
        forest=forest,
        place=lambda ratio: round(min(100, max(0, scale(ratio))), 1) if scale else 0,
        ticks=forest_ticks(scale, 5) if scale else {},
        unplotted=len(unplotted),
    )


def _words(document: Document, rows: Mapping[str, list[verdict.Row]]) -> dict[str, str]:
    """By check, what the filter finds it by beside its own text, so that a finding and its details stay together."""
    words: dict[str, list[str]] = defaultdict(list)
    for name, own in rows.items():
        words[name] += [text for row in own for text in (row.label, row.name, row.text, *dict(row.details).values())]
    for case in document.cases:
        words[case.case] += [text for one in case.timings for text in (one.implementation, one.status)]
        words[case.case] += [] if document.decision else [one.verdict for one in case.comparisons]
    for row in document.properties.rows:
        words[row.id] += [f"failed {one.witness}" for one in row.witnesses] or ["property"]
    joined = {name: " ".join([units.readable(name), *own]) for name, own in words.items()}
    return defaultdict(str, {name: f"{text} {text.replace('_', ' ')}" for name, text in joined.items()})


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
            bottom = max(bottom, place(draw(plot), x, below))
            column += 3 if whole_row else 1
    sheet.attrib |= {"viewBox": f"0 0 {width:g} {bottom + 10:g}", "width": f"{width:g}", "height": f"{bottom + 10:g}"}
    return ElementTree.tostring(sheet, encoding="unicode") + "\n"
