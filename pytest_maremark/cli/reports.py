"""Writes a report, in the format that its name asks for.

The renderers are imported only when they are needed, since they are slow to load. Those that draw bring Matplotlib.

A report shows one *record*, which is a run's file of events, or the gate's two records with its decision, or a
*history*, the result of a search through a range of commits.
"""

import os
import sys
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.history import History

_FORMATS = (".json", ".md", ".html", ".svg")
_STANDARD_OUTPUT = "-"


def format_of(output: str) -> str:
    """Returns the suffix of the format that a report's name asks for, and raises if there is no such format."""
    if output == _STANDARD_OUTPUT:
        return ".html"
    suffix = Path(output).suffix.lower()
    if suffix not in _FORMATS:
        raise MaremarkError(
            f"{output}: a report's name ends in {', '.join(_FORMATS)}, or is - for HTML on standard output"
        )
    return suffix


def write_report(
    output: str,
    record: Record,
    parent: Record | None = None,
    decision: Decision | None = None,
    saved_as: str | None = None,
) -> None:
    """Writes the report of one record, or of the gate, in which case `record` is the patch's.

    `saved_as` is the decision's file, if it has one. The report names it in the command that signs a ticket.
    """
    from pytest_maremark.report.document import build_document
    from pytest_maremark.report.markdown import as_markdown

    suffix = format_of(output)
    documents.refuse_to_overwrite(output)
    document = build_document(record, parent, decision)
    if suffix == ".json":
        text = documents.as_json(document)
    elif suffix == ".md":
        text = as_markdown(document, saved_as)
    elif suffix == ".html":
        from pytest_maremark.report.page import as_html

        text = as_html(document, saved_as)
    else:
        from pytest_maremark.report.sheet import as_svg

        text = as_svg(document)
    _write(output, text)


def check_history_output(output: str) -> None:
    """Raises unless a history's report may be written under this name."""
    documents.refuse_to_overwrite(output)
    if format_of(output) != ".html":
        raise MaremarkError(f"{output}: a history's report is a page, so its name ends in .html")


def write_history(output: str, history: History) -> None:
    """Writes the report of a history, which is always an HTML page."""
    from pytest_maremark.report.history_page import as_html

    check_history_output(output)
    _write(output, as_html(history))


def _write(output: str, text: str) -> None:
    """Writes the text to its place. Under GitHub Actions, Markdown is also added to the job's summary."""
    if output == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        documents.write_text(output, text)
    if format_of(output) == ".md":
        job_summary = os.environ.get("GITHUB_STEP_SUMMARY")
        if job_summary:
            documents.write_text(job_summary, f"\n{text}", mode="a")
