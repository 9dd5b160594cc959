"""One record while it is being written, and the folder that it goes to.

A *record* is the file of JSON lines in which a run stores its results. Each line passes through a *censor*
(`storing.py`), which takes secrets and the tests' values out of it.
"""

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

_RANDOM_BYTES_IN_A_NAME = 2
"""These tell apart the names of runs that begin in the same second."""

_RANDOM_BYTES_IN_A_RUN_ID = 8
"""These tell apart the runs whose records are joined into one file."""


def new_name(root: Path) -> Path:
    """Returns an unused path in the folder `.maremark` under `root`, and makes that folder if it is missing."""
    folder = root / ".maremark"
    make_ignored_folder(folder)
    timestamp = f"{datetime.datetime.now():%Y%m%d-%H%M%S}"
    return folder / f"{timestamp}-{os.urandom(_RANDOM_BYTES_IN_A_NAME).hex()}"


def make_ignored_folder(folder: Path) -> None:
    """Makes a folder that tells git to ignore all that is in it. A folder that exists is left as it is."""
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n", encoding="ascii")
    except OSError as error:
        raise cannot_write(folder, error, ". Name another place with --maremark-out") from None


class Recording:
    """Writes one record to a new file, from its header to its summary.

    The file and the listener get each line as the censor leaves it. So does `record`, which holds the lines in memory,
    unless `keeps_all` is set: then it gets each line as it was made, with all its values.
    """

    def __init__(
        self, path: Path, listener: Callable[[Event], object], censor: Censor, *, keeps_all: bool = False
    ) -> None:
        self.path = path
        self.censor = censor
        self.record = Record()
        self._keeps_all = keeps_all
        self._listener = listener
        self._file = JsonlSink(path)
        # The module `secrets` would not do, since it is seeded while pytest collects.
        self._run_id = os.urandom(_RANDOM_BYTES_IN_A_RUN_ID).hex()

    def begin(self, options: Settings, **fields: Any) -> None:
        """Writes the header. `fields` are those of `Run` that do not come from the settings."""
        header = Run(
            run_id=self._run_id,
            seeds=options.seeds,
            shard=Shard(*options.shard),
            margin=options.margin,
            memory_margin=options.memory_margin,
            strict=options.strict,
            refactoring=options.refactoring,
            spec_review=options.spec_review,
            outliers=options.outliers,
            protocol=protocol_for(options),
            **fields,
        )
        self.emit(header)

    def plan(self, **fields: Any) -> None:
        """Writes the part of the header that was not known at the beginning. `fields` are those of `Planning`."""
        self.emit(Planning(run_id=self._run_id, **fields))

    def emit(self, event: Event) -> None:
        """Censors one line, writes it to the file, keeps it in `record`, and passes it to the listener."""
        censored = self.censor(event)
        self._file.emit(censored)
        self.record.emit(event if self._keeps_all else censored)
        self._listener(censored)

    def end(self, stopped_by: str = "") -> None:
        """Writes the summary and closes the file. If the run did not finish, `stopped_by` says why."""
        try:
            self.emit(self._file.summary(self._run_id, stopped_by))
        finally:
            self._file.close()
