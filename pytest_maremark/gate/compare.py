"""One run of the gate, from top to bottom. A new stage is a module of this folder, and a line in `_run`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..errors import CannotRun, MaremarkError, own_faults_as_incomplete
from ..record.events import Plan
from ..record.recording import Recording, make_ignored_folder
from ..settings import resolve
from ..trees.scratch import scratch
from .collecting import collect
from .first_pass import run_first_pass, select
from .preparing import prepare
from .properties import run_properties
from .request import Request
from .scoring import Scored
from .tests import credit_fixes, repeat_failures
from .timing import time_benchmarks


def compare(old: str, new: str | None, request: Request) -> Scored:
    """Judge one commit against another. For `new`, None is the working tree as it stands."""
    records = _Records(request)
    with records.closed_however_it_ends(), scratch(keep=request.debug) as folder:
        _run(old, new, request, folder, records)
    return request.scorer.of_files(*records.paths, one_shard="shard" in request.invocation.settings)


def _run(old: str, new: str | None, request: Request, folder: Path, records: "_Records") -> None:
    trees = prepare(old, new, request, folder)
    with collect(trees, *records.open()) as (parent, patch, collector):
        first = run_first_pass(trees, parent, patch, collector)
    select(trees, parent, patch, first)
    repeat_failures(trees, parent, patch, first)
    run_properties(trees, parent, patch, first)
    credit_fixes(trees, parent, patch, first)
    time_benchmarks(trees, parent, patch, first)
    for side in (parent, patch):
        side.note_how_its_workers_ended(trees)


class _Records:
    """Wrong use leaves no record. Any other early end leaves two that say why, and so score as incomplete."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._open: list[Recording] = []
        self.paths = request.out / "parent.jsonl", request.out / "patch.jsonl"
        if existing := [path for path in (*self.paths, request.out / "constants.json") if path.exists()]:
            raise MaremarkError(f"{existing[0]} already exists, and a record is never overwritten")

    def open(self) -> list[Recording]:
        make_ignored_folder(self._request.out)
        self._open.extend(Recording(path, self._request.listener) for path in self.paths[len(self._open) :])
        return self._open

    @contextlib.contextmanager
    def closed_however_it_ends(self) -> Iterator[None]:
        stopped_by = ""
        try:
            with own_faults_as_incomplete(show_traceback=self._request.debug):
                yield
        except MaremarkError as error:
            if not self._open and not isinstance(error, CannotRun):
                raise
            stopped_by = str(error)
        except KeyboardInterrupt:
            stopped_by = "it was interrupted"
        for recording in self.open():
            if not recording.record.runs:
                recording.begin(resolve({}, self._request.invocation.settings), plan=Plan())
            recording.end(stopped_by)
        self._open.clear()  # the scorer reads the files, and need not share memory with these
