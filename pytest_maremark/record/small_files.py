"""What the readers of contracts, tickets, decisions, histories and policies share."""

from pathlib import Path
from typing import Any

import msgspec

from pytest_maremark.errors import MaremarkError

from .protocol import ARTIFACT_VERSION, MAX_QUOTED_VERSION_CHARACTERS

JSON_ERRORS = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
"""Decoding raises one of these for bytes that are not the JSON that was expected."""

_KNOWN_VERSIONS = {"artifact_version": ARTIFACT_VERSION, "contract_version": "1"}
"""The contract's version is a text here, since it is checked before YAML's scalars are converted."""


def read_bytes(path: Path | str, limit: int) -> bytes:
    """Returns a file's content. A file of more than `limit` bytes is refused, without being read to its end."""
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise MaremarkError(f"{path}: cannot be opened: {error.strerror}") from None
    if len(content) > limit:
        raise MaremarkError(f"{path}: is larger than {limit // 2**20} MiB")
    return content


def read_json_text(path: Path | str, limit: int) -> str:
    """Returns a file's content as UTF-8 text, without the byte order mark that an editor may have added."""
    return read_bytes(path, limit).decode("utf-8-sig")


def check_version(path: Path | str, fields: dict[str, Any]) -> None:
    """Raises if a document's fields hold a version mark that we cannot read. A missing mark is accepted."""
    for key, known_version in _KNOWN_VERSIONS.items():
        version = fields.get(key, known_version)
        if version != known_version:
            quoted = str(version)[:MAX_QUOTED_VERSION_CHARACTERS]
            raise MaremarkError(f"{path}: unknown {key} {quoted!r}; this version reads {known_version}")
