"""The two records of a run of the gate, from their headers to their closing lines.

A *record* is one side's file of events, one on each line, and a `Recording` writes it. The *censor* keeps secrets out
of it (`record/storing.py`). *Wrong use* is a mistake in the user's command or settings.
"""

import contextlib
import secrets
from collections.abc import Iterator

from pytest_maremark import system
from pytest_maremark.errors import CannotRun, MaremarkError, TreeFailed, own_faults_as_incomplete
from pytest_maremark.record.events import WHOLE_TREE, CollectionError, Event, Plan
from pytest_maremark.record.recording import Recording, make_ignored_folder
from pytest_maremark.record.text import clip
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.settings import resolve
from pytest_maremark.source.trees.secrets import texts_of

_PAIRING_BYTES = 8
"""The two records of one run share a random mark of this size, which tells them from those of any other run."""


class Records:
    """The parent's record and the patch's, in that order.

    The files are made only when there is something to write, so wrong use leaves no record. Any other early end leaves
    two records that say why, and that therefore score as incomplete.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._recordings: list[Recording] = []
        """The recordings whose files are open."""
        self._has_ended = False
        self.paths = request.out / "parent.jsonl", request.out / "patch.jsonl"
        for path in (*self.paths, request.out / "constants.json"):
            if path.exists():
                raise MaremarkError(f"{path} already exists, and a record is never overwritten")

    def begin(self, trees: Trees) -> list[Recording]:
        """Returns both recordings. The first call opens them, and writes their headers."""
        if self._recordings:
            return self._recordings
        checkouts = (trees.parent, trees.patch)

        # The censor has read the working tree, which lacks what the patch removes.
        changed_paths = trees.parent.differing(trees.patch)
        for checkout in checkouts:
            self._request.censor.public.add(*texts_of(checkout.folder, changed_paths))

        pairing = secrets.token_hex(_PAIRING_BYTES)
        contract = self._request.contract
        self._open_files()
        for checkout, recording in zip(checkouts, self._recordings, strict=True):
            recording.begin(
                trees.settings,
                hash_seed=trees.settings.hash_seed,
                contract_hash=contract.hash if contract else None,
                side=checkout.side,
                pairing=pairing,
                tree=checkout.tree,
                plan=Plan(),
            )
        return self._recordings

    def emit_for_the_patch(self, trees: Trees, line: Event) -> None:
        """Writes a line to the patch's record, and begins both records first if need be."""
        _, patch_recording = self.begin(trees)
        patch_recording.emit(line)

    def discard(self) -> None:
        """Deletes what has been written, so that the run can begin again."""
        while self._recordings:
            recording = self._recordings[-1]
            recording.end("it is made again")
            self._recordings.pop()
            recording.path.unlink()

    def end(self, stopped_by: str = "", failed_sides: tuple[str, ...] = ()) -> None:
        """Closes both records, once.

        `stopped_by` says why the run ended early, and `failed_sides` names the trees that could not be made ready.
        """
        if self._has_ended:
            return
        self._has_ended = True
        if not self._recordings:
            # No test has run, so the text comes from git or from a build, and holds no test's data.
            self._request.censor.note_printed(stopped_by, clip(stopped_by))
        self._open_files()
        for side, recording in zip(("parent", "patch"), self._recordings, strict=True):
            has_a_header = bool(recording.record.runs)
            if not has_a_header:
                recording.begin(resolve({}, self._request.invocation.settings), plan=Plan())
            if side in failed_sides:
                _, the_tree = WHOLE_TREE
                recording.emit(CollectionError(module=the_tree, message=clip(stopped_by)))
            recording.end(stopped_by)
        # The scorer reads the files, so the lines need not stay in memory beside its own.
        self._recordings.clear()

    @contextlib.contextmanager
    def closed_however_it_ends(self) -> Iterator[None]:
        """Turns an error or an interruption of the block into two closed records. Wrong use is raised again."""
        try:
            with own_faults_as_incomplete(show_traceback=self._request.debug):
                yield
        except MaremarkError as error:
            is_wrong_use = not self._recordings and not isinstance(error, CannotRun)
            if self._has_ended or is_wrong_use:
                raise
            failed_sides = error.sides if isinstance(error, TreeFailed) else ()
            self.end(str(error), failed_sides)
        except KeyboardInterrupt:
            self.end(self._cause_of_the_interruption())

    def _cause_of_the_interruption(self) -> str:
        """Tells the deadline from Ctrl-C by the clock, since both arrive as `KeyboardInterrupt`."""
        request = self._request
        stage = request.progress.current_stage
        if system.seconds() >= request.must_end_at:
            return f"--maremark-deadline={request.deadline or 0:g} was reached at this stage: {stage}"
        return "it was interrupted"

    def _open_files(self) -> None:
        """Opens whichever of the two files is not open yet."""
        request = self._request
        make_ignored_folder(request.out)
        unopened_paths = self.paths[len(self._recordings) :]
        for path in unopened_paths:
            self._recordings.append(Recording(path, request.listener, request.censor, keeps_all=True))
