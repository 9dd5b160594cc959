"""What the readers of contracts, tickets, decisions and policies share."""

from pathlib import Path
from typing import Any

from pytest_maremark.errors import MaremarkError

from .protocol import ARTIFACT_VERSION


def read_bytes(path: Path | str, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise MaremarkError(f"{path}: cannot be opened: {error.strerror}") from None
    if len(content) > limit:
        raise MaremarkError(f"{path}: is larger than {limit >> 20} MiB")
    return content


def check_version(path: Path | str, fields: dict[str, Any]) -> None:
    for key, known in (("artifact_version", ARTIFACT_VERSION), ("contract_version", "1")):
        if fields.get(key, known) != known:
            raise MaremarkError(f"{path}: unknown {key} {str(fields[key])[:40]!r}; this version reads {known}")
