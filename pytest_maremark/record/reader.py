"""The one reader of records.

A record may be cut short by a killed run, damaged, or written by a later version. So a bad line raises nothing, and is
listed among the record's `problems`. A line of an unknown type is only counted.

Each line is decoded straight into its event, which is fast. It is parsed again as untyped JSON only if that fails, to
tell why, or if it may hold what the typed decoder lets pass: an unknown version mark, or deep nesting.
"""

import codecs
import hashlib
from pathlib import Path
from typing import IO, Any, get_args

import msgspec

from pytest_maremark.errors import MaremarkError

from .contents import Record
from .events import AnyEvent, Event
from .protocol import ARTIFACT_VERSION, MAX_QUOTED_VERSION_CHARACTERS, PROTOCOL_VERSION
from .small_files import JSON_ERRORS

MAX_LINE_BYTES = 64 * 2**20
"""A longer line ends the reading, so that a wrong file cannot fill the memory."""

_MAX_NESTING = 64
"""A line that is nested more deeply is refused, since later steps walk its values by recursion."""

_MAX_PROBLEMS = 5
"""The reading ends after this many bad lines, which are enough to show what is wrong with the file."""

_TOO_DEEP = f"the line is nested more than {_MAX_NESTING} levels deep"
_KNOWN_TYPES = {event_class.__struct_config__.tag for event_class in get_args(AnyEvent)}
_KNOWN_VERSIONS = {"artifact_version": ARTIFACT_VERSION, "protocol_version": PROTOCOL_VERSION}
_USUAL_VERSION_MARK = f'"artifact_version":"{ARTIFACT_VERSION}"'.encode()
_decode_event = msgspec.json.Decoder(AnyEvent).decode


class _BadLine(Exception):
    """A line cannot be read, for the reason in the message."""


class _TornLine(_BadLine):
    """A line is not whole JSON, as when its writer was killed in the middle of it."""


def read_record(path: Path | str) -> Record:
    """Reads a record from a file. It raises only if the file cannot be opened or read."""
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise MaremarkError(f"{path}: cannot be opened: {error.strerror}") from None


def read_stream(stream: IO[bytes], source: str) -> Record:
    """Reads every line that can be read, and lists the others in `problems`, under the name `source`."""
    record = Record(source=source)
    digest = hashlib.sha256()
    line_number = 0
    while True:
        raw_line = stream.readline(MAX_LINE_BYTES + 1)
        if not raw_line or len(record.problems) >= _MAX_PROBLEMS:
            break
        line_number += 1
        if len(raw_line) > MAX_LINE_BYTES:
            record.problems.append(f"{source}:{line_number}: the line is longer than {MAX_LINE_BYTES // 2**20} MiB")
            break
        # Files may have been joined, so any line can begin with a byte order mark.
        line = raw_line.removeprefix(codecs.BOM_UTF8).strip()
        if not line:
            continue
        digest.update(line)
        try:
            _add_line(record, line)
        except _BadLine as problem:
            record.problems.append(f"{source}:{line_number}: {problem}")
            if not record.counts:  # The first line already shows that this is no record.
                break
            was_cut_short = isinstance(problem, _TornLine) and not raw_line.endswith(b"\n")
            record.torn_tail = was_cut_short and len(record.problems) == 1
    if not record.problems and _KNOWN_TYPES.isdisjoint(record.counts):
        reason = "no line is of a type that maremark writes" if record.counts else "the record is empty"
        record.problems.append(f"{source}:1: {reason}")
    record.digest = digest.hexdigest()
    return record


def require_readable(record: Record) -> Record:
    """Returns the record, or raises if its file is damaged. The torn last line of a killed run is no damage."""
    if record.problems and not record.torn_tail:
        raise MaremarkError("\n".join(record.problems))
    return record


def _add_line(record: Record, line: bytes) -> None:
    """Adds one line to the record, or raises `_BadLine`."""
    try:
        event: Event = _decode_event(line)
    except JSON_ERRORS as error:
        line_type = _check_as_untyped_json(line)
        if line_type in _KNOWN_TYPES:
            raise _BadLine(f"bad `{line_type}` line: {error}") from None
        record.counts[line_type] += 1
        return
    # Most lines are flat and carry only the usual version mark. Counting bytes shows that, and spares a second parse.
    may_be_too_deep = line.count(b"{") + line.count(b"[") > _MAX_NESTING
    may_have_an_unknown_version = line.count(b'_version"') > line.count(_USUAL_VERSION_MARK)
    if may_be_too_deep or may_have_an_unknown_version:
        _check_as_untyped_json(line)
    record.emit(event)


def _check_as_untyped_json(line: bytes) -> str:
    """Checks a line for all that does not depend on its type, and returns that type. A fault raises `_BadLine`."""
    try:
        fields = msgspec.json.decode(line.decode())
    except UnicodeDecodeError:
        raise _TornLine("the line is not UTF-8 text; save the record as UTF-8") from None
    except RecursionError:
        raise _BadLine(_TOO_DEEP) from None
    except msgspec.MsgspecError as error:
        raise _TornLine(f"the line is torn, or is not JSON Lines ({error})") from None
    line_type = fields.get("type") if isinstance(fields, dict) else None
    if not isinstance(line_type, str):
        raise _BadLine("not a maremark record: the line has no `type`")
    for key, known_version in _KNOWN_VERSIONS.items():
        version = fields.get(key, known_version)
        if version != known_version:
            quoted = str(version)[:MAX_QUOTED_VERSION_CHARACTERS]
            raise _BadLine(f"unknown {key} {quoted!r}; this version reads {known_version}. Upgrade pytest-maremark")
    if _is_nested_too_deeply(fields):
        raise _BadLine(_TOO_DEEP)
    return line_type


def _is_nested_too_deeply(fields: dict[str, Any]) -> bool:
    """Goes down one level of dicts and lists at a time, and returns whether any is left at the limit."""
    containers: list[Any] = [fields]
    for _ in range(_MAX_NESTING):
        inner_containers = []
        for container in containers:
            values = container.values() if isinstance(container, dict) else container
            inner_containers += [value for value in values if isinstance(value, dict | list)]
        containers = inner_containers
    return bool(containers)
