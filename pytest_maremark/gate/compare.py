"""One run of the gate, from top to bottom. A new stage is a module of this folder, and a line in `_run`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..errors import CannotRun, MaremarkError, TreeFailed, own_faults_as_incomplete
from ..record.events import WHOLE_TREE, CollectionError, Plan
from ..record.recording import Recording, make_ignored_folder
from ..record.text import clip
from ..settings import resolve
from ..trees.scratch import scratch
from .collecting import collect
from .dependencies import imported_dependencies, lay_dependency, missing_dependencies
from .explaining import explain
from .first_pass import FirstPass, run_first_pass, select
from .leftovers import note_leftovers
from .predicates import ask_old_predicates
from .preparing import prepare
from .properties import run_properties
from .request import Request
from .scoring import Scored
from .spec_review import review_specs
from .tests import credit_fixes, repeat_failures
from .timing import time_benchmarks
from .trees import Side, Trees


def compare(old: str, new: str | None, request: Request) -> Scored:
    """Judge one commit against another. For `new`, None is the working tree as it stands."""
    records = _Records(request)
    with records.closed_however_it_ends(), scratch(keep=request.debug) as folder:
        _run(old, new, request, folder, records)
    return request.scorer.of_files(*records.paths, one_shard="shard" in request.invocation.settings)


def _run(old: str, new: str | None, request: Request, folder: Path, records: "_Records") -> None:
    trees = prepare(old, new, request, folder)
    parent, patch, first = _collect_and_run_once(trees, records)
    select(trees, parent, patch, first)
    note_leftovers(trees, patch, first)
    repeat_failures(trees, parent, patch, first)
    run_properties(trees, parent, patch, first)
    review_specs(trees, parent, patch)
    ask_old_predicates(trees, parent, patch, first)
    credit_fixes(trees, parent, patch, first)
    timed = time_benchmarks(trees, parent, patch, first)
    for side in (parent, patch):
        side.note_how_its_workers_ended(trees)
    explain(trees, parent, patch, first, timed)


def _collect_and_run_once(trees: Trees, records: "_Records") -> tuple[Side, Side, FirstPass]:
    """Again, whenever that shows a check to import a dependency whose pin changed."""
    bumps = list(missing_dependencies(trees))
    while True:
        for bump in bumps:
            lay_dependency(trees, bump)
        with collect(trees, *records.open()) as (parent, patch, collector):
            is_void = imported_dependencies(trees, parent, patch)
            first = None if is_void else run_first_pass(trees, parent, patch, collector)
        if not (bumps := imported_dependencies(trees, parent, patch)) and first:
            return parent, patch, first
        trees.forget_runs()
        records.begin_again()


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

    def begin_again(self) -> None:
        while self._open:
            self._open[-1].end("it ran on the wrong dependencies")
            self._open.pop().path.unlink()

    @contextlib.contextmanager
    def closed_however_it_ends(self) -> Iterator[None]:
        stopped_by, failed = "", tuple[str, ...]()
        try:
            with own_faults_as_incomplete(show_traceback=self._request.debug):
                yield
        except MaremarkError as error:
            if not self._open and not isinstance(error, CannotRun):
                raise
            stopped_by, failed = str(error), error.sides if isinstance(error, TreeFailed) else ()
        except KeyboardInterrupt:
            stopped_by = "it was interrupted"
        for side, recording in zip(("parent", "patch"), self.open(), strict=True):
            if not recording.record.runs:
                recording.begin(resolve({}, self._request.invocation.settings), plan=Plan())
            if side in failed:
                recording.emit(CollectionError(module=WHOLE_TREE[1], message=clip(stopped_by)))
            recording.end(stopped_by)
        self._open.clear()  # the scorer reads the files, and need not share memory with these
