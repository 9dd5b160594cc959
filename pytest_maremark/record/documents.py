"""Reading and writing the gate's documents.

Contracts and tickets are YAML, since people edit them. Decisions and histories are JSON. A file that is not what it
should be raises a `MaremarkError` that names it. PyYAML is imported only when it is needed, which most runs never do.

A *contract* fixes the commits and seeds of two separate runs, and a *ticket* is a person's signed acceptance of
findings that block (`decision.py`). A *history* is the result of a search through many commits (`history.py`).
"""

import codecs
import datetime
import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pytest_maremark.errors import MaremarkError, cannot_write

from .decision import TICKET_FOLDER, Decision, Ticket
from .history import History
from .small_files import JSON_ERRORS, check_version, read_json_text

T = TypeVar("T", bound=msgspec.Struct)

_MAX_JSON_BYTES = 256 * 2**20
"""A larger decision or history is refused, so that a wrong file cannot fill the memory."""

_MAX_QUOTED_KEY_CHARACTERS = 60
"""An error quotes at most this much of an unknown key."""

_YAML_LINE_WIDTH = 1000
"""PyYAML folds lines that have more characters than this. It is large, so that an id stays on one line."""

_OPENINGS = {
    "record": rb'\A\{\s*"type":',
    "ticket": rb"\Aartifact_version: mmka_\d+\s+signed_by:",
    "decision": rb'\A\{\s*"artifact_version": "mmka_\d+",\s*"decision":',
    "history": rb'\A\{\s*"artifact_version": "mmka_\d+",\s*"totals":',
}
"""How each kind of file begins as we write it. These are the kinds that cannot simply be made again."""

_OPENING_BYTES = 400
"""This many bytes of a file are enough to recognise its opening."""

_TICKET_SUFFIXES = (".yaml", ".yml", ".json")


def write_text(path: Path | str, text: str, *, mode: str = "w") -> None:
    """Writes a text as UTF-8 with its line endings as they are, and makes the folder if it is missing."""
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
    except OSError as error:
        raise cannot_write(path, error) from None


def as_json(document: Any) -> str:
    """Returns a document as indented JSON."""
    compact = msgspec.json.encode(document)
    return msgspec.json.format(compact, indent=2).decode() + "\n"


def as_yaml(document: msgspec.Struct) -> str:
    """Returns a document as YAML, with the keys in the order of its fields."""
    import yaml

    plain_data = msgspec.json.decode(msgspec.json.encode(document))
    return yaml.safe_dump(
        plain_data, sort_keys=False, allow_unicode=True, default_flow_style=None, width=_YAML_LINE_WIDTH
    )


def read_yaml(path: Path | str, kind: type[T]) -> T:
    """Reads a contract or a ticket. An unknown key is an error, since it is likely to be a person's slip."""
    from . import yaml_reader

    fields, line_by_place = yaml_reader.read_mapping(path, kind.__name__.lower())
    if "decision" in fields and kind is Ticket:
        raise MaremarkError(f"{path}: this is a decision, which is unsigned; `maremark sign` makes a ticket of it")
    check_version(path, fields)
    for key in fields:
        if key not in kind.__struct_fields__:
            line = line_by_place[f"$.{key}"]
            hint = _hint_for_unknown_key(key, kind.__struct_fields__)
            raise MaremarkError(f"{path}:{line}: unknown key {key[:_MAX_QUOTED_KEY_CHARACTERS]!r}; {hint}")
    try:
        return msgspec.convert(fields, kind, strict=False)  # Every scalar is still a text here.
    except msgspec.ValidationError as error:
        top_level_place = re.search(r"at `(\$\.\w+)", str(error))
        line = line_by_place.get(top_level_place[1], 1) if top_level_place else 1
        problem = str(error).replace("Invalid RFC3339 encoded date", "a date is written as YYYY-MM-DD")
        raise MaremarkError(f"{path}:{line}: {problem}") from None


def _hint_for_unknown_key(key: str, known_keys: Sequence[str]) -> str:
    close_matches = difflib.get_close_matches(key, known_keys, n=1)
    if close_matches:
        return f"did you mean {close_matches[0]!r}?"
    return f"the keys are {', '.join(known_keys)}"


def read_decision(path: Path | str) -> Decision:
    return _read_json(path, Decision)


def read_history(path: Path | str) -> History:
    """Reads the result of a search through commits. It raises if that lists fewer than two."""
    history = _read_json(path, History)
    if len(history.commits) < 2:
        raise MaremarkError(f"{path}: not a history: it has fewer than two commits")
    return history


def _read_json(path: Path | str, kind: type[T]) -> T:
    try:
        text = read_json_text(path, _MAX_JSON_BYTES)
        document = msgspec.json.decode(text, type=kind)
    except JSON_ERRORS as error:
        raise MaremarkError(f"{path}: not a {kind.__name__.lower()}: {error}") from None
    check_version(path, msgspec.structs.asdict(document))
    return document


def kind_of(path: Path | str) -> str | None:
    """Returns "record", "ticket", "decision" or "history" if the file begins like one, and otherwise None."""
    try:
        if not Path(path).is_file():
            return None
        with open(path, "rb") as file:
            opening = file.read(_OPENING_BYTES).removeprefix(codecs.BOM_UTF8)
    except OSError:
        return None
    for kind, pattern in _OPENINGS.items():
        if re.search(pattern, opening):
            return kind
    return None


def refuse_to_overwrite(path: Path | str, *, but: str = "") -> None:
    """Raises if `path` is a file of ours that cannot simply be made again, unless it is of the kind `but`."""
    kind = kind_of(path)
    if kind and kind != but:
        raise MaremarkError(f"{path} is a {kind}, and a {kind} is never overwritten")


def read_tickets(path: Path | str) -> dict[str, Ticket | str]:
    """Reads one ticket, or all tickets below a folder, and returns them by their paths.

    A file that is no valid ticket grants nothing. It has the reason in place of a ticket.
    """
    tickets: dict[str, Ticket | str] = {}
    for file in _ticket_files(path):
        try:
            tickets[str(file)] = read_yaml(file, Ticket)
        except MaremarkError as error:
            tickets[str(file)] = str(error)
    return tickets


def _ticket_files(path: Path | str) -> list[Path]:
    """Returns the file that `path` names, or the files below that folder which may be tickets."""
    location = Path(path)
    if not location.exists():
        if location.name == TICKET_FOLDER:  # git keeps no empty folder.
            return []
        raise MaremarkError(f"{path}: cannot be opened: no such ticket or folder")
    if not location.is_dir():
        return [location]
    return [file for file in sorted(location.rglob("*")) if _may_be_a_ticket(file)]


def _may_be_a_ticket(file: Path) -> bool:
    return file.suffix in _TICKET_SUFFIXES or kind_of(file) == "ticket"


def today() -> datetime.date:
    """Returns the date in UTC, so that a ticket expires at the same moment on every machine."""
    return datetime.datetime.now(datetime.UTC).date()
