"""The two records of a run of the gate, from their headers to their closing lines."""

import contextlib
import secrets
from collections.abc import Iterator

from pytest_maremark import system
from pytest_maremark.errors import CannotRun, MaremarkError, TreeFailed, own_faults_as_incomplete
from pytest_maremark.record.events import WHOLE_TREE, CollectionError, Plan
from pytest_maremark.record.recording import Recording, make_ignored_folder
from pytest_maremark.record.text import clip
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.settings import resolve
from pytest_maremark.source.trees.secrets import texts_of


class Records:
    """Wrong use leaves no record. Any other early end leaves two that say why, and so score as incomplete."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._open: list[Recording] = []
        self._has_ended = False
        self.paths = request.out / "parent.jsonl", request.out / "patch.jsonl"
        if existing := [path for path in (*self.paths, request.out / "constants.json") if path.exists()]:
            raise MaremarkError(f"{existing[0]} already exists, and a record is never overwritten")

    def _opened(self) -> list[Recording]:
        make_ignored_folder(self._request.out)
        for path in self.paths[len(self._open) :]:
            self._open.append(Recording(path, self._request.listener, self._request.censor, keeps_all=True))
        return self._open

    def begin(self, trees: Trees) -> list[Recording]:
        """The parent's and the patch's, with their headers written if they were not yet."""
        if not self._open:
            # The censor has read the working tree, which lacks what the patch removes.
            changed = trees.parent.differing(trees.patch)
            for checkout in (trees.parent, trees.patch):
                self._request.censor.public.add(*texts_of(checkout.folder, changed))
            pairing, contract = secrets.token_hex(8), self._request.contract
            for checkout, recording in zip((trees.parent, trees.patch), self._opened(), strict=True):
                recording.begin(
                    trees.settings,
                    hash_seed=trees.settings.hash_seed,
                    contract_hash=contract.hash if contract else None,
                    side=checkout.side,
                    pairing=pairing,
                    tree=checkout.tree,
                    plan=Plan(),
                )
        return self._open

    def begin_again(self) -> None:
        while self._open:
            self._open[-1].end("it is made again")
            self._open.pop().path.unlink()

    def end(self, stopped_by: str = "", failed: tuple[str, ...] = ()) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        if not self._open:  # no test has run, so this is git's or a build's account, and holds no test's data
            self._request.censor.note_printed(stopped_by, clip(stopped_by))
        for side, recording in zip(("parent", "patch"), self._opened(), strict=True):
            if not recording.record.runs:
                recording.begin(resolve({}, self._request.invocation.settings), plan=Plan())
            if side in failed:
                recording.emit(CollectionError(module=WHOLE_TREE[1], message=clip(stopped_by)))
            recording.end(stopped_by)
        self._open.clear()  # the scorer reads the files, and need not share memory with these

    @contextlib.contextmanager
    def closed_however_it_ends(self) -> Iterator[None]:
        try:
            with own_faults_as_incomplete(show_traceback=self._request.debug):
                yield
        except MaremarkError as error:
            if self._has_ended or not (self._open or isinstance(error, CannotRun)):
                raise
            self.end(str(error), error.sides if isinstance(error, TreeFailed) else ())
        except KeyboardInterrupt:
            request, stage = self._request, self._request.progress.current_stage
            late = f"--maremark-deadline={request.deadline or 0:g} was reached at this stage: {stage}"
            self.end(late if system.seconds() >= request.must_end_at else "it was interrupted")
