"""Where a run's files go, and the open record."""

import datetime
import secrets
from pathlib import Path
from typing import Any

import pytest

from ..errors import cannot_write
from ..record.events import Event, Run
from ..record.sinks import JsonlSink
from ..trees.settings import Settings
from .planning import selection


def new_name(config: pytest.Config) -> Path:
    """An unused name under `.maremark/`, which ignores itself in git."""
    folder = config.rootpath / ".maremark"
    make_ignored_folder(folder)
    return folder / f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def make_ignored_folder(folder: Path) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n", encoding="ascii")
    except OSError as error:
        raise cannot_write(folder, error, ". Name another place with --maremark-out") from None


class Recording:
    """One record, from its header to its summary."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        self.config = config
        self.path = path
        self.header: Run | None = None
        self._file = JsonlSink(path)
        self._run_id = secrets.token_hex(8)
        self._hook = config.hook.pytest_maremark_event

    def begin(self, options: Settings, **fields: Any) -> None:
        self.header = Run(
            run_id=self._run_id,
            seeds=options.seeds,
            selection=selection(self.config),
            shard=options.shard,
            margin=options.margin,
            memory_margin=options.memory_margin,
            strict=options.strict,
            outliers=options.outliers,
            protocol=options.protocol_named(),
            **fields,
        )
        self.emit(self.header)

    def emit(self, event: Event) -> None:
        self._file.emit(event)
        if self._hook.get_hookimpls():
            self._hook(config=self.config, event=event)

    def end(self, stopped_by: str = "") -> None:
        try:
            self.emit(self._file.summary(self._run_id, stopped_by))
        finally:
            self._file.close()
