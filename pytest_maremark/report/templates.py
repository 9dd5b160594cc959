"""Fills the Jinja templates in `assets/`. A page holds its style, its script and its pictures, and needs no network.

Templates call the modules that choose the words, so a name in those modules may have its only use in a template.
"""

from importlib import resources
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup

from pytest_maremark.record.events import command_of
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.record.text import digest, printable
from pytest_maremark.report.drawing.canvas import Canvas

from . import costs, differences, findings, overview, page_findings, statements, terminal, tunings, units, wording

# A page has plots for this many benchmarks, which bounds its size and the time to draw it.
MAX_PLOTTED_CASES = 1000


def read_asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def render(template: str, **values: object) -> str:
    """Returns the page that a template makes of these values. Any text that is not `Markup` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(read_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_with_control_characters_escaped,
    )
    environment.filters.update(anchor=anchor, readable=wording.readable)
    environment.globals.update(
        command_of=command_of,
        costs=costs,
        differences=differences,
        findings=findings,
        overview=overview,
        page_findings=page_findings,
        statements=statements,
        terminal=terminal,
        tunings=tunings,
        units=units,
        wording=wording,
    )
    style = Markup(read_asset("theme.css") + read_asset("page.css"))
    script = Markup(read_asset("page.js"))
    meanings = {name: reason.meaning for name, reason in REASONS.items()}
    return environment.get_template(template).render(style=style, script=script, meanings=meanings, **values)


def _with_control_characters_escaped(value: object) -> object:
    """Shows the control characters in a text as escapes, since it may be the user's. Line breaks stay."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(printable(line) for line in value.split("\n"))
    return value


def anchor(name: str) -> str:
    """Returns an id for an element, which is safe in a link whatever characters the name has."""
    return f"at-{digest(ascii(name))}"


def inline_svg(canvas: Canvas, id_prefix: str, title: str) -> Markup:
    """Returns a picture for a page. `id_prefix` must be unique on that page, and a screen reader says `title`."""
    svg = canvas.as_element(id_prefix)
    svg.set("role", "img")
    svg.set("aria-label", printable(title))
    return Markup(ElementTree.tostring(svg, encoding="unicode"))
