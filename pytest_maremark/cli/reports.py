"""Writing a report, in the format that its name asks for."""

import contextlib
import sys
from pathlib import Path

from ..errors import MaremarkError
from ..record.contents import Record
from ..record.decision import Decision
from ..trees import documents

FORMATS = (".json", ".md", ".html", ".svg")


def format_of(output: str) -> str:
    suffix = ".html" if output == "-" else Path(output).suffix.lower()
    if suffix not in FORMATS:
        raise MaremarkError(
            f"{output}: a report's name ends in {', '.join(FORMATS)}, or is - for HTML on standard output"
        )
    return suffix


def refuse_to_overwrite_record(output: str) -> None:
    with contextlib.suppress(OSError):
        if Path(output).is_file():
            with open(output, "rb") as file:
                if file.read(200).removeprefix(b"\xef\xbb\xbf").startswith(b'{"type":'):
                    raise MaremarkError(f"{output} is a record, and a record is never overwritten")


def write_report(output: str, record: Record, parent: Record | None = None, decision: Decision | None = None) -> None:
    from ..report.document import build_document

    format_of(output)
    document = build_document(record, parent, decision)
    text = documents.as_json(document)
    if output == "-":
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        refuse_to_overwrite_record(output)
        documents.write_text(output, text)
