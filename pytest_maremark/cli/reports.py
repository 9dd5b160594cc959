"""Writing a report, in the format that its name asks for."""

import os
import sys
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.history import History

FORMATS = (".json", ".md", ".html", ".svg")


def format_of(output: str) -> str:
    suffix = ".html" if output == "-" else Path(output).suffix.lower()
    if suffix not in FORMATS:
        raise MaremarkError(
            f"{output}: a report's name ends in {', '.join(FORMATS)}, or is - for HTML on standard output"
        )
    return suffix


def write_report(
    output: str,
    record: Record,
    parent: Record | None = None,
    decision: Decision | None = None,
    saved_as: str | None = None,
) -> None:
    """`saved_as` is the decision's file, if it has one."""
    from pytest_maremark.report.document import build_document
    from pytest_maremark.report.markdown import as_markdown

    suffix = format_of(output)
    documents.refuse_to_overwrite(output)
    document = build_document(record, parent, decision)
    if suffix == ".json":
        text = documents.as_json(document)
    elif suffix == ".md":
        text = as_markdown(document, saved_as)
    else:
        from pytest_maremark.report import page  # Matplotlib

        text = page.as_html(document, saved_as) if suffix == ".html" else page.as_svg(document)
    _write(output, text)


def check_history_output(output: str) -> None:
    documents.refuse_to_overwrite(output)
    if format_of(output) != ".html":
        raise MaremarkError(f"{output}: a history's report is a page, so its name ends in .html")


def write_history(output: str, history: History) -> None:
    from pytest_maremark.report.history_page import as_html  # Matplotlib

    check_history_output(output)
    _write(output, as_html(history))


def _write(output: str, text: str) -> None:
    if output == "-":
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        documents.write_text(output, text)
    if format_of(output) == ".md" and (job_summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        documents.write_text(job_summary, f"\n{text}", mode="a")
