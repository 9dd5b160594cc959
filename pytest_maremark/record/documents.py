"""Reading and writing the gate's small files: contracts and tickets, which people edit, and decisions."""

import codecs
import contextlib
import datetime
import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pytest_maremark.errors import MaremarkError, cannot_write

from .decision import TICKET_FOLDER, Decision, Ticket
from .history import History
from .small_files import check_version, read_bytes
from .text import clip

T = TypeVar("T", bound=msgspec.Struct)

MAX_DOCUMENT_BYTES = 2**20
MAX_DECISION_BYTES = 256 * 2**20
MAX_NESTING = 16
_OPENINGS = {
    "record": rb'\A\{\s*"type":',
    "ticket": rb"\Aartifact_version: mmka_\d+\s+signed_by:",
    "decision": rb'\A\{\s*"artifact_version": "mmka_\d+",\s*"decision":',
    "history": rb'\A\{\s*"artifact_version": "mmka_\d+",\s*"totals":',
}


def write_text(path: Path | str, text: str, *, mode: str = "w") -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
    except OSError as error:
        raise cannot_write(path, error) from None


def as_json(document: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"


def read_yaml(path: Path | str, kind: type[T]) -> T:
    """Every scalar is read as text and then converted, so that an all-digit SHA keeps its zeros."""
    import yaml

    content = read_bytes(path, MAX_DOCUMENT_BYTES)
    try:
        depth = 0
        for event in yaml.parse(content, Loader=yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING or isinstance(event, yaml.AliasEvent):
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise MaremarkError(f"{path}:{line}: aliases, and nesting past {MAX_NESTING} levels, are not read")
        root = yaml.compose(content, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or f"{getattr(error, 'reason', error)}; save it as UTF-8"
        raise MaremarkError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}") from None
    if not isinstance(root, yaml.MappingNode):
        raise MaremarkError(f"{path}:1: not a {kind.__name__.lower()}: expected `key: value` lines")
    lines: dict[str, int] = {}

    def text(node: yaml.Node) -> str:
        if isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("~", "null", "Null", "NULL"):
            return ""
        return clip(str(node.value).strip(), MAX_DOCUMENT_BYTES)  # YAML can spell what UTF-8 cannot hold

    def plain(node: yaml.Node, place: str) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, f"{place}[{index}]") for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return text(node)
        fields = {}
        for key, value in node.value:
            name, line = text(key), key.start_mark.line + 1
            if name in fields:
                raise MaremarkError(f"{path}:{line}: the key {name!r} is given twice")
            lines[f"{place}.{name}"] = line
            fields[name] = plain(value, f"{place}.{name}")
        return fields

    fields = plain(root, "$")
    if "decision" in fields and kind is Ticket:
        raise MaremarkError(f"{path}: this is a decision, which is unsigned; `maremark sign` makes a ticket of it")
    check_version(path, fields)
    for name in fields:
        if name not in kind.__struct_fields__:
            close = difflib.get_close_matches(name, kind.__struct_fields__, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(kind.__struct_fields__)}"
            raise MaremarkError(f"{path}:{lines[f'$.{name}']}: unknown key {name[:60]!r}; {hint}")
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        key = re.search(r"at `(\$\.\w+)", str(error))
        problem = str(error).replace("Invalid RFC3339 encoded date", "a date is written as YYYY-MM-DD")
        raise MaremarkError(f"{path}:{lines.get(key[1], 1) if key else 1}: {problem}") from None


def as_yaml(document: msgspec.Struct) -> str:
    import yaml

    fields = msgspec.json.decode(msgspec.json.encode(document))
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000)


def read_decision(path: Path | str) -> Decision:
    return _read_json(path, Decision)


def read_history(path: Path | str) -> History:
    history = _read_json(path, History)
    if len(history.commits) < 2:
        raise MaremarkError(f"{path}: not a history: it has fewer than two commits")
    return history


def _read_json(path: Path | str, kind: type[T]) -> T:
    try:
        document = msgspec.json.decode(read_bytes(path, MAX_DECISION_BYTES).decode("utf-8-sig"), type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise MaremarkError(f"{path}: not a {kind.__name__.lower()}: {error}") from None
    check_version(path, msgspec.structs.asdict(document))
    return document


def kind_of(path: Path | str) -> str | None:
    """Which of our files this is, among those that cannot simply be made again."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                head = file.read(400).removeprefix(codecs.BOM_UTF8)
            return next((kind for kind, pattern in _OPENINGS.items() if re.search(pattern, head)), None)
    return None


def refuse_to_overwrite(path: Path | str, *, but: str = "") -> None:
    if (kind := kind_of(path)) and kind != but:
        raise MaremarkError(f"{path} is a {kind}, and a {kind} is never overwritten")


def _may_be_ticket(file: Path) -> bool:
    return file.suffix in (".yaml", ".yml", ".json") or kind_of(file) == "ticket"


def read_tickets(path: Path | str) -> dict[str, Ticket | str]:
    """A file or a folder of them. A file that is no ticket stands with the reason, and grants nothing."""
    place = Path(path)
    if not place.exists() and place.name == TICKET_FOLDER:  # git keeps no empty folder
        return {}
    if not place.exists():
        raise MaremarkError(f"{path}: cannot be opened: no such ticket or folder")
    files = [file for file in sorted(place.rglob("*")) if _may_be_ticket(file)]
    tickets: dict[str, Ticket | str] = {}
    for file in files if place.is_dir() else [place]:
        try:
            tickets[str(file)] = read_yaml(file, Ticket)
        except MaremarkError as error:
            tickets[str(file)] = str(error)
    return tickets


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()
