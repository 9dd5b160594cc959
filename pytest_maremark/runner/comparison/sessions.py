"""Running sessions in the copies: the user's command and plugins, on the tests that a stage asks for.

`Sessions.run` does it all in one call. A caller that talks to a session while it runs takes the three steps itself:
`standby` makes the process, `start` gives it its job, and `finish` waits for it.

A `Job` tells a session what to do, and its `Repeat` says how it differs from the user's run (`session/job.py`). A
session that *weighs* measures the costs of its tests. A *confined* one may write, connect to and signal only what is
its own (`effects/`).
"""

import functools
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from pytest_maremark import system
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

_UNSHARDED = (1, 1)
"""The first shard of one, which has every test."""


class WatchingChangedAnOutcome(Exception):
    """A test fails whenever it is watched, and never otherwise. The exception's argument is the test's id."""


class Running(NamedTuple):
    """A session that has been started, and not yet waited for."""

    tree: Checkout
    process: PrestartedSession
    journal: Journal
    run: Run
    """Tells what effects the session has, and what it is refused."""


@dataclass
class Sessions:
    """Makes the job of every session, and runs those in the copies in the manner of the user's run."""

    trees: Trees
    is_watched: bool
    """The patch's tests note the changes that they reach."""
    xdist_workers: int = 0
    """How many workers pytest-xdist had in the user's run."""
    random_seed: int | None = None
    """The seed that pytest-randomly had in the user's run."""
    longest_test_seconds: float = 0
    """The time of the slowest test in the user's run, with its fixtures. The timeout in a copy is never below it."""
    _prestarted_on_parent: PrestartedSession | None = None

    def new_folder(self) -> Path:
        """Makes a folder for one session. Its name is short, as tests make sockets in it, whose paths have a limit."""
        return Path(tempfile.mkdtemp(prefix="", dir=self.trees.launcher.folder))

    def job(self, tree: Path, folder: Path, *, watched: bool) -> Job:
        """Returns the job for a session that runs in `tree` and writes its journals to `folder`."""
        job = Job(
            folder=str(folder),
            tree=str(tree),
            packages=self.trees.patch.import_pins().packages,
            seed=self.trees.settings.seeds[0],
            shard=self.trees.settings.shard,
            changes=self.trees.changes if watched else None,
        )
        settings = self.trees.settings
        if watched and (settings.costs != 0 or settings.differences) and self._patch_may_change_code:
            self._have_costs_counted(job)
            job.changed_statements = self.trees.changed_statements
        return job

    @functools.cached_property
    def _patch_may_change_code(self) -> bool:
        """Whether the patch changes anything but the spec and documents."""
        trees = self.trees
        if trees.dependencies.bumps:
            return True
        outside_the_spec = (edit.path for edit in trees.edits if not trees.layout.is_spec(edit.path))
        return any(path.endswith(".py") or not is_document(path) for path in outside_the_spec)

    def _have_costs_counted(self, job: Job) -> None:
        """Tells the job which files are code, so that its session counts their queries, requests and commands."""
        job.spec_files = frozenset(self.trees.layout.spec_files)
        job.code_files = frozenset(self.trees.layout.files) - job.spec_files

    def take_settings_from(self, users_run: Journal) -> None:
        """Has all later runs take their tests, their random seed and their number of workers from the user's run."""
        self.xdist_workers = users_run.workers
        self.random_seed = users_run.opened.random_seed if users_run.opened else None
        self.longest_test_seconds = users_run.longest_test_seconds
        self.trees.wanted[:] = users_run.listed.tests if users_run.listed else []
        # Our workers are not pytest-xdist's, so they run at once only where the suite does not rely on its features.
        relies_on_xdist = any(closed.directs_workers for closed in users_run.closings)
        parallel = 1 if relies_on_xdist else max(1, users_run.workers)
        self.trees.request = replace(self.trees.request, parallel=parallel)

    def get_ready_for_the_parent(self) -> None:
        """Prestarts a session in the parent's copy, if the parent will most likely be asked for its tests."""
        trees = self.trees
        # A bump is a dependency of which a tree needs another version than the installed one. The parent may yet be
        # given that version, and a process that was started now would have the wrong one.
        if self._patch_may_change_collection() and not trees.dependencies.bumps:
            test_modules = [path for path in trees.parent.entries if trees.layout.is_test_module(path)]
            to_compile = [str(trees.parent.folder / path) for path in test_modules]
            self._prestarted_on_parent = PrestartedSession(
                trees.command_in(trees.parent), self.new_folder(), to_compile
            )

    def _patch_may_change_collection(self) -> bool:
        """Says whether the patch does more than edit documents and the bodies of functions."""
        if self.trees.changes.added_or_removed:
            return True
        for edit in self.trees.edits:
            if edit.is_file and edit.path.endswith(".py"):  # a module is judged by the edits inside it
                continue
            if not (is_document(edit.path) or is_only_the_body(edit)):
                return True
        return False

    def close(self) -> None:
        """Ends the prestarted session, if it was never needed."""
        if self._prestarted_on_parent:
            self._prestarted_on_parent.close()

    def run(
        self,
        tree: Checkout,
        repeat: Repeat,
        *arguments: str,
        watched: bool = False,
        variables: Mapping[str, str] | None = None,
        ends_at: float = math.inf,
        timeout: float | None = None,
    ) -> Journal:
        """Runs one session in a freshly restored tree, with these arguments and variables added to the user's.

        A session that still runs at `ends_at` is ended like one that hangs. If it is confined and is refused anything,
        its failures become skips. `timeout` takes the place of the user's setting.
        """
        self.trees.restore()
        if tree is self.trees.parent and self._prestarted_on_parent:
            process = self._prestarted_on_parent
            self._prestarted_on_parent = None
        else:
            process = self.standby(tree, variables or {})
        running = self.start(tree, repeat, process, *arguments, watched=watched)
        journal = self.finish(running, ends_at, timeout)
        refusals = running.run.refusals
        if refusals:
            for test in journal.failed:
                self.trees.launcher.runs.refused[test] = refusals[0]
            journal.discount_failures(refusals[0].as_a_reason)
        return journal

    def run_all(
        self,
        tree: Checkout,
        repeat: Repeat,
        *,
        watched: bool = False,
        ends_at: float = math.inf,
        timeout: float | None = None,
    ) -> Journal:
        """Runs the tests in as many sessions as it takes, so that one which ends its process keeps no other out.

        It returns the first session's journal, with the results of the later ones added.
        """
        run = functools.partial(self.run, tree, watched=watched, ends_at=ends_at, timeout=timeout)
        combined = run(repeat)
        latest = combined
        while latest.lines and latest.listed and system.seconds() < ends_at:
            waiting = set(latest.listed.tests) - {line.id for line in combined.lines}
            sequences = _restricted_to(waiting, repeat.sequences or [])
            if not sequences:
                break
            latest = run(replace(repeat, sequences=sequences))
            combined.add(latest)
        return combined

    def standby(self, tree: Checkout, variables: Mapping[str, str]) -> PrestartedSession:
        """Makes the process for a session in this tree, with these environment variables added."""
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
        """Has a process from `standby` begin its session. `seed` is added to the first of the run's seeds."""
        trees = self.trees
        assignment = trees.command_in(tree)
        is_for_weighing = repeat.weighs_for is not None
        job = self.job(tree.folder, process.folder, watched=watched)
        job.seed += seed
        if repeat.sequences is not None or is_for_weighing:  # its tests are chosen already
            job.shard = _UNSHARDED
        if is_for_weighing:
            self._have_costs_counted(job)
        job.repeat = replace(
            repeat,
            wanted=[*repeat.wanted, *trees.wanted],
            uses_xdist=self.xdist_workers > 0 and not is_for_weighing,
            random_seed=job.seed if is_for_weighing else self.random_seed,
            import_pins_json=msgspec.json.encode(assignment.pins).decode(),
            outputs_since=trees.user_run_began,
        )
        clearance = CONFINED if repeat.is_confined else trees.clearance([tree], repeat.tests)
        run = process.start(trees.launcher.runs, clearance, job, [*arguments, *assignment.arguments])
        return Running(tree, process, Journal(process.folder, trees.replay_test), run)

    def finish(self, running: Running, ends_at: float = math.inf, timeout: float | None = None) -> Journal:
        """Waits for a session to end, and returns its journal. Raises CannotRun for a fault of ours or a full disk."""
        launcher = self.trees.launcher
        journal = running.journal
        if timeout is None:
            timeout = max(self.trees.settings.timeout, self.longest_test_seconds)
        running.process.wait(journal, timeout, ends_at)
        journal.read_traces()
        journal.require_no_fault()
        for closed in journal.closings:
            audit = msgspec.json.decode(closed.audit, type=Audit)
            launcher.endings.append(Ending(str(running.tree.folder), audit))
        failure_messages = {line.failure.message for line in journal.lines if line.failure}
        for message in failure_messages:
            require_room(launcher.folder, message)
        if not self.trees.request.debug:
            remove(running.process.folder)
        return journal


def _restricted_to(tests: set[str], sequences: list[list[str]]) -> list[list[str]]:
    """Returns the sequences with only these tests in them, and without those that are then empty."""
    restricted = []
    for sequence in sequences:
        remaining = [test for test in sequence if test in tests]
        if remaining:
            restricted.append(remaining)
    return restricted
