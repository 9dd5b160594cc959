"""The one reader of records."""

import codecs
import hashlib
from pathlib import Path
from typing import IO, Any, get_args

import msgspec

from pytest_maremark.errors import MaremarkError

from .contents import Record
from .events import AnyEvent, Event
from .protocol import ARTIFACT_VERSION, PROTOCOL_VERSION

MAX_LINE_BYTES = 64 * 2**20
MAX_NESTING = 64
MAX_PROBLEMS = 5

_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(AnyEvent)}
_VERSIONS = {"artifact_version": ARTIFACT_VERSION, "protocol_version": PROTOCOL_VERSION}
_decode = msgspec.json.Decoder(AnyEvent).decode


class _BadLine(Exception):
    pass


class _TornLine(_BadLine):
    pass


def read_record(path: Path | str) -> Record:
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise MaremarkError(f"{path}: cannot be opened: {error.strerror}") from None


def read_stream(stream: IO[bytes], source: str) -> Record:
    """Read every line that can be read, and list the others in `problems`."""
    record = Record(source=source)
    digest = hashlib.sha256()
    number = 0
    while (raw := stream.readline(MAX_LINE_BYTES + 1)) and len(record.problems) < MAX_PROBLEMS:
        number += 1
        if len(raw) > MAX_LINE_BYTES:
            record.problems.append(f"{source}:{number}: the line is longer than {MAX_LINE_BYTES >> 20} MiB")
            break
        line = raw.removeprefix(codecs.BOM_UTF8).strip()
        if not line:
            continue
        digest.update(line)
        try:
            _add_line(record, line)
        except _BadLine as problem:
            record.torn_tail = isinstance(problem, _TornLine) and not record.problems and not raw.endswith(b"\n")
            record.problems.append(f"{source}:{number}: {problem}")
            if not record.counts:  # the first line already shows that this is no record
                record.torn_tail = False
                break
    if not record.problems and not record.counts.keys() & _KNOWN_TYPES:
        what = "no line is of a type that maremark writes" if record.counts else "the record is empty"
        record.problems.append(f"{source}:1: {what}")
    record.digest = digest.hexdigest()
    return record


def require_readable(record: Record) -> Record:
    """For readers that can show a killed run, but not a damaged file."""
    if record.problems and not record.torn_tail:
        raise MaremarkError("\n".join(record.problems))
    return record


def _add_line(record: Record, line: bytes) -> None:
    try:
        event: Event = _decode(line)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        fields = _plain_fields(line)
        if fields["type"] in _KNOWN_TYPES:
            raise _BadLine(f"bad `{fields['type']}` line: {error}") from None
        record.counts[fields["type"]] += 1
        return
    # Most lines are flat and carry no mark but today's, and are not parsed twice.
    if line.count(b"{") + line.count(b"[") > MAX_NESTING or _other_marks(line):
        _plain_fields(line)
    record.emit(event)


def _other_marks(line: bytes) -> bool:
    return line.count(b'_version"') > line.count(b'"artifact_version":"%s"' % ARTIFACT_VERSION.encode())


def _plain_fields(line: bytes) -> dict[str, Any]:
    """The line as untyped JSON, checked for all that does not depend on its type."""
    too_deep = _BadLine(f"the line is nested more than {MAX_NESTING} levels deep")
    try:
        fields = msgspec.json.decode(line.decode())
    except UnicodeDecodeError:
        raise _TornLine("the line is not UTF-8 text; save the record as UTF-8") from None
    except RecursionError:
        raise too_deep from None
    except msgspec.MsgspecError as error:
        raise _TornLine(f"the line is torn, or is not JSON Lines ({error})") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("type"), str):
        raise _BadLine("not a maremark record: the line has no `type`")
    for key, known in _VERSIONS.items():
        if fields.get(key, known) != known:
            raise _BadLine(
                f"unknown {key} {str(fields[key])[:40]!r}; this version reads {known}. Upgrade pytest-maremark"
            )
    level: list[Any] = [fields]
    for _ in range(MAX_NESTING):
        children = (child for value in level for child in (value.values() if type(value) is dict else value))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep
    return fields
