"""Real pytest sessions in the copies: the user's command and plugins, on the tests that a stage asks for."""

import functools
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from pytest_maremark.effects.permits import CONFINED
from pytest_maremark.effects.runs import Run
from pytest_maremark.record.events import Audit
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.runner.workers.launcher import Ending
from pytest_maremark.runner.workers.sessions import PrestartedSession
from pytest_maremark.session.job import Job, Repeat
from pytest_maremark.source.reach.changes import is_only_the_body
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.roles import is_document
from pytest_maremark.source.trees.scratch import remove, require_room

from .trees import Trees


class WatchingChangedAnOutcome(Exception):
    """Holds the id of a test that fails whenever it is watched, and never otherwise."""


class Running(NamedTuple):
    tree: Checkout
    process: PrestartedSession
    journal: Journal
    run: Run


@dataclass
class Sessions:
    trees: Trees
    is_watched: bool
    """The patch's tests note the changes that they meet."""
    xdist_workers: int = 0
    random_seed: int | None = None
    """Both as in the user's run."""
    longest_test_seconds: float = 0
    _for_the_parent: PrestartedSession | None = None

    def new_folder(self) -> Path:
        """Its name is short, since tests make sockets below it, whose paths have a limit."""
        return Path(tempfile.mkdtemp(prefix="", dir=self.trees.launcher.folder))

    def job(self, tree: Path, folder: Path, *, watched: bool) -> Job:
        job = Job(
            folder=str(folder),
            tree=str(tree),
            packages=self.trees.patch.pins().packages,
            seed=self.trees.settings.seeds[0],
            shard=self.trees.settings.shard,
            changes=self.trees.changes if watched else None,
        )
        if watched and self.trees.settings.costs != 0 and self._may_change_code:
            self._tell_code_from_spec(job)
            job.changed_statements = self.trees.changed_statements
        return job

    @functools.cached_property
    def _may_change_code(self) -> bool:
        trees = self.trees
        files = (edit.path for edit in trees.edits if not trees.layout.is_spec(edit.path))
        return bool(trees.dependencies.bumps) or any(path.endswith(".py") or not is_document(path) for path in files)

    def _tell_code_from_spec(self, job: Job) -> None:
        job.spec_files = frozenset(self.trees.layout.spec_files)
        job.code_files = frozenset(self.trees.layout.files) - job.spec_files

    def follow_the_lead_of(self, own: Journal) -> None:
        self.xdist_workers, self.random_seed = own.workers, own.opened.random_seed if own.opened else None
        self.longest_test_seconds = max(own.seconds.values(), default=0)
        self.trees.wanted[:] = own.listed.tests if own.listed else []
        # Our workers are not pytest-xdist's, so they run at once only where nothing depends on that.
        is_directed = any(closed.directs_workers for closed in own.closings)
        self.trees.request = replace(self.trees.request, parallel=1 if is_directed else max(1, own.workers))

    def get_ready_for_the_parent(self) -> None:
        """Where the patch is such that the parent will most likely be asked for its tests."""
        trees, layout = self.trees, self.trees.layout
        edits = (edit for edit in trees.edits if not (edit.is_file and edit.path.endswith(".py")))
        is_mild = all(is_document(edit.path) or is_only_the_body(edit) for edit in edits)
        if (self.trees.changes.added_or_removed or not is_mild) and not trees.dependencies.bumps:
            modules = [str(trees.parent.folder / path) for path in trees.parent.entries if layout.is_test_module(path)]
            self._for_the_parent = PrestartedSession(trees.command_in(trees.parent), self.new_folder(), modules)

    def close(self) -> None:
        if self._for_the_parent:
            self._for_the_parent.close()

    def run(
        self,
        tree: Checkout,
        repeat: Repeat,
        *arguments: str,
        watched: bool = False,
        variables: Mapping[str, str] | None = None,
        ends_at: float = math.inf,
    ) -> Journal:
        """A session that still runs at `ends_at` is ended like one that hangs."""
        self.trees.restore()
        if tree is self.trees.parent and self._for_the_parent:
            process, self._for_the_parent = self._for_the_parent, None
        else:
            process = self.standby(tree, variables or {})
        running = self.start(tree, repeat, process, *arguments, watched=watched)
        journal = self.finish(running, ends_at)
        if refusals := running.run.refusals:
            self.trees.launcher.runs.refused |= dict.fromkeys(journal.failed, refusals[0])
            journal.discount_failures(refusals[0].as_a_reason)
        return journal

    def standby(self, tree: Checkout, variables: Mapping[str, str]) -> PrestartedSession:
        assignment = self.trees.command_in(tree)
        environment = {**assignment.environment, **variables}
        return PrestartedSession(structs.replace(assignment, environment=environment), self.new_folder())

    def start(
        self,
        tree: Checkout,
        repeat: Repeat,
        process: PrestartedSession,
        *arguments: str,
        watched: bool = False,
        seed: int = 0,
    ) -> Running:
        """`seed` is added to the first of the run's seeds."""
        trees, assignment = self.trees, self.trees.command_in(tree)
        job = self.job(tree.folder, process.folder, watched=watched)
        job.shard = job.shard if repeat.sequences is None and not repeat.weighs_for else (1, 1)
        job.seed += seed
        if repeat.weighs_for:
            self._tell_code_from_spec(job)
        job.repeat = replace(
            repeat,
            wanted=[*repeat.wanted, *trees.wanted],
            uses_xdist=bool(self.xdist_workers) and not repeat.weighs_for,
            random_seed=job.seed if repeat.weighs_for else self.random_seed,
            pins=msgspec.json.encode(assignment.pins).decode(),
            outputs_since=trees.user_run_began,
        )
        clearance = CONFINED if repeat.is_confined else trees.clearance([tree], repeat.tests)
        run = process.start(trees.launcher.runs, clearance, job, [*arguments, *assignment.arguments])
        return Running(tree, process, Journal(process.folder, trees.replay_test), run)

    def finish(self, running: Running, ends_at: float = math.inf) -> Journal:
        trees, (tree, process, journal, _) = self.trees, running
        process.wait(journal, max(trees.settings.timeout, self.longest_test_seconds), ends_at)
        journal.read_traces()
        journal.require_no_fault()
        for closed in journal.closings:
            trees.launcher.endings.append(Ending(str(tree.folder), msgspec.json.decode(closed.audit, type=Audit)))
        for message in {line.failure.message for line in journal.lines if line.failure}:
            require_room(trees.launcher.folder, message)
        if not trees.request.debug:
            remove(process.folder)
        return journal

    def run_all(self, tree: Checkout, repeat: Repeat, *, watched: bool = False) -> Journal:
        """In as many sessions as it takes, so that a test which ends its process does not keep the others out."""
        first = journal = self.run(tree, repeat, watched=watched)
        while journal.lines:
            waiting = set(journal.listed.tests if journal.listed else ()) - {line.id for line in first.lines}
            rest = [[test for test in sequence if test in waiting] for sequence in repeat.sequences or ()]
            if not any(rest):
                break
            journal = self.run(tree, replace(repeat, sequences=list(filter(None, rest))), watched=watched)
            first.add(journal)
        return first
