"""One record while it is being written, and the folder that it goes to."""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_maremark.errors import cannot_write
from pytest_maremark.settings import Settings

from .contents import Record
from .events import Event, Planning, Run, Shard
from .protocol import protocol_for
from .sinks import JsonlSink
from .storing import Censor


def new_name(root: Path) -> Path:
    """An unused name under `.maremark/`, which ignores itself in git."""
    make_ignored_folder(root / ".maremark")
    return root / ".maremark" / f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def make_ignored_folder(folder: Path) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n", encoding="ascii")
    except OSError as error:
        raise cannot_write(folder, error, ". Name another place with --maremark-out") from None


class Recording:
    """From its header to its summary. `record` holds what has been written, or with `keeps_all` what was given."""

    def __init__(
        self, path: Path, listener: Callable[[Event], object], censor: Censor, *, keeps_all: bool = False
    ) -> None:
        self.censor, self._keeps_all = censor, keeps_all
        self.path = path
        self.record = Record()
        self._file = JsonlSink(path)
        self._run_id = os.urandom(8).hex()  # `secrets` is seeded while pytest collects
        self._listener = listener

    def begin(self, options: Settings, **fields: Any) -> None:
        header = Run(
            run_id=self._run_id,
            seeds=options.seeds,
            shard=Shard(*options.shard),
            margin=options.margin,
            memory_margin=options.memory_margin,
            strict=options.strict,
            spec_review=options.spec_review,
            outliers=options.outliers,
            protocol=protocol_for(options),
            **fields,
        )
        self.emit(header)

    def plan(self, **fields: Any) -> None:
        self.emit(Planning(run_id=self._run_id, **fields))

    def emit(self, event: Event) -> None:
        self._file.emit(stored := self.censor(event))
        self.record.emit(event if self._keeps_all else stored)
        self._listener(stored)

    def end(self, stopped_by: str = "") -> None:
        try:
            self.emit(self._file.summary(self._run_id, stopped_by))
        finally:
            self._file.close()
