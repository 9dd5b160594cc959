"""`Trees`, which every stage works with: the parent's and the patch's copies, and the one way to run items in any tree.

To run anything in a tree takes an `Assignment`. `command_in` makes the basic one from the user's command, once for
each tree, and `assignment` adds what one run needs: its clearance, and whether it is traced. `run` hands that to a
pool of workers. The tree may be either of the two, or a mixture of them, such as one that `overlay` makes.

What differs between the two trees is answered by the base class, in `diff.py`.

A *clearance* says what effects a run may have (`effects/permits.py`). A check is *in step* with a tree if it was
written for that tree's code. Otherwise it runs *confined*, and may write, connect to and signal only what is its own.
*Import pins* make a process import the project from one tree (`source/trees/imports.py`).
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from pytest_maremark.effects.permits import CONFINED, Clearance
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import Event, Failure, PlannedProperty, Started
from pytest_maremark.runner.items.replay import Seeded, replay
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import Launcher
from pytest_maremark.runner.workers.messages import Assignment, Finished, RunItem
from pytest_maremark.runner.workers.pool import Pool
from pytest_maremark.session.job import Changes
from pytest_maremark.settings import Invocation, Settings
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Dependencies
from pytest_maremark.source.trees.restoring import TreeRestorer

from .commands import arguments_in, arguments_to_disable_plugins, prepare_working_folder, variables_in
from .commands import configuration_of as configuration_of
from .constants import PoolPlace
from .diff import Diff
from .overlays import arguments_for_both_python_paths, collects_without_errors, make_spec_tolerant
from .request import Request
from .side import Side as Side

_FIRST_OVERLAY_FOLDER = "c"
"""Each tree's folder is named by one letter. The parent and the patch have "a" and "b"."""


@dataclass
class Trees(Diff):
    """Both trees of one comparison, with the settings and the launcher that it takes to run anything in them."""

    request: Request
    settings: Settings
    """The parent's settings, with those of the command line on top."""
    parent: Checkout
    patch: Checkout
    pool: PoolPlace
    """Where Hypothesis's literals are kept."""
    launcher: Launcher
    dependencies: Dependencies
    builds_differ: bool
    layout: Layout
    """Tells the spec from the code, among the files of both trees."""
    user_run_began: float = 0
    """The wall-clock time at which the user's run began."""
    earlier_tests: dict[str, list[str]] = field(default_factory=dict)
    """For a property that needs the state which other tests leave, those tests."""
    overlays: list[Checkout] = field(default_factory=list)
    """All overlays that have been made."""
    wanted: list[str] = field(default_factory=list)
    """The tests of this job, whatever a plugin would choose in a copy.

    The assignments share this list, so it must be changed in place.
    """
    _tolerant_overlays: dict[str, Checkout] = field(default_factory=dict)
    """For each side, the latest overlay of its code whose spec was rewritten to tolerate missing names."""
    _assignments: dict[Path, Assignment] = field(default_factory=dict)
    """The results of `command_in`, by the folders of the trees."""

    # How pytest is run in a tree.

    def clearance(self, checkouts: Iterable[Checkout], checks: Collection[str] | None) -> Clearance:
        """Returns what effects these checks may have in these trees. None stands for any of their tests.

        Trees that are compared get one clearance, since they must run under the same conditions.
        """
        is_in_step = all(checkout.is_in_step(checks) for checkout in checkouts)
        return self.launcher.runs.clearance(checks, is_in_step=is_in_step)

    def assignment(self, checkout: Checkout, clearance: Clearance, *, traced: bool = False) -> Assignment:
        """Returns a new assignment for a worker in this tree. Only in the patch's own tree does it trace changes."""
        changes = None
        if traced:
            changes = self.changes if checkout is self.patch else Changes()
        return structs.replace(self.command_in(checkout), clearance=clearance, changes=changes)

    def command_in(self, checkout: Checkout) -> Assignment:
        """Returns the user's command, as if typed in this tree. Until it is given another clearance, it is confined.

        Each call for a tree returns the same object, so a change to it holds for all later runs there.
        """
        if checkout.folder not in self._assignments:
            _ = self._restorer  # it must list the trees' files before anything runs in a copy
            self._assignments[checkout.folder] = self._make_command(checkout)
        return self._assignments[checkout.folder]

    def _make_command(self, checkout: Checkout) -> Assignment:
        invocation = self.request.invocation
        folder = prepare_working_folder(checkout, invocation)
        arguments = arguments_in(checkout, invocation)
        import_log = str(self.import_log) if self.dependencies.bumps else ""
        import_pins = structs.replace(checkout.import_pins(), import_log=import_log)
        arguments += arguments_to_disable_plugins(import_pins.hidden)
        # Node ids are relative to the root folder, so both sides must have the same one.
        arguments.append(f"--rootdir={checkout.folder / checkout.project}")
        return Assignment(
            folder=str(folder),
            arguments=arguments,
            pins=import_pins.with_own_interpreter(),
            settings=self.settings,
            clearance=CONFINED,
            pool_file=str(self.pool.file),
            environment=variables_in(checkout),
            tolerant=checkout is not self.patch or self.request.only is not None,
            folder_on_path=invocation.folder_on_path,
            outputs_since=self.user_run_began,
            wanted=self.wanted,
        )

    @property
    def import_log(self) -> Path:
        """The file to which every process in a copy adds the modules that it imports, if a dependency pin changed."""
        return self.launcher.folder / "imports"

    def learn_invocation(self, invocation: Invocation) -> None:
        """Replaces the user's command with a better reading of it, which a session has made possible."""
        self.request = replace(self.request, invocation=invocation)
        self._assignments.clear()

    def forget_assignment(self, checkout: Checkout) -> None:
        """Has the command in this tree made anew, as is needed after its dependencies have changed."""
        self._assignments.pop(checkout.folder, None)

    def forget_runs(self) -> None:
        """Drops what was made for the runs so far or learnt from them, as is needed after the trees have changed."""
        self._assignments.clear()
        self._tolerant_overlays.clear()
        self.launcher.endings.clear()
        self.launcher.preload.clear()
        self.pool.file.unlink(missing_ok=True)

    # Running items.

    def run(
        self,
        tree: Checkout,
        items: Sequence[RunItem],
        *,
        traced: bool = False,
        finished: Callable[[RunItem, Finished], None] = lambda item, answer: None,
        started: Callable[[Event], None] = lambda line: None,
        spoils: Callable[[RunItem, Finished], bool] | None = None,
        collector: WorkerController | None = None,
        parallel: bool = False,
        may_fork: bool = True,
        confined: bool = False,
    ) -> Record:
        """Runs items in workers of any tree, without timing them, and returns their lines.

        An item that is not in step with the tree's code is confined, and with `confined` every item is. `started` gets
        a `Started` line before each item, and `finished` gets each answer. `Pool` explains `spoils`, `collector` and
        `may_fork`.
        """
        record = Record()

        def keep_lines(item: RunItem, answer: Finished) -> None:
            for line in answer.events:
                record.emit(line)
            finished(item, answer)

        items_by_confinement: dict[bool, list[RunItem]] = defaultdict(list)
        for item in items:
            is_confined = confined or not tree.is_in_step([item.check, *item.after])
            items_by_confinement[is_confined].append(item)

        for is_confined, group in items_by_confinement.items():
            checks = _checks_run_for(group)
            clearance = CONFINED if is_confined else self.clearance([tree], checks)
            pool = Pool(
                launcher=self.launcher,
                assignment=self.assignment(tree, clearance, traced=traced),
                replay=lambda item: replay(item.id, item.kind, self.request.invocation, self.settings),
                started=lambda item: started(Started(item=item.id)),
                finished=keep_lines,
                may_fork=may_fork,
                before_a_process=self.restore,
                spoils=spoils,
            )
            worker_count = self.request.parallel if parallel else 1
            collector_fits = collector is not None and collector.run.permit.clearance.is_confined == is_confined
            pool.run(group, worker_count, collector if collector_fits else None)
            if not is_confined:
                self.launcher.runs.have_observed(checks)
        return record

    def seeds_of(self, planned: PlannedProperty, seeds: Iterable[int] | None = None) -> list[RunItem]:
        """Returns an item for each of these seeds of a property. By default they are its own, or else the run's."""
        if seeds is None:
            seeds = planned.seeds or self.settings.seeds
        # Properties may share a process within one seed, unless they need the state that certain tests leave.
        needs_its_own_process = planned.id in self.earlier_tests
        items = []
        for seed in seeds:
            item = RunItem(
                id=Seeded(planned.id, seed).item_id,
                kind="property",
                property_id=planned.id,
                seed=seed,
                state=f"{seed} {planned.id}" if needs_its_own_process else str(seed),
                after=self.earlier_tests.get(planned.id, []),
            )
            items.append(item)
        return items

    def replay_test(self, test: str) -> Failure:
        """Returns a new `Failure` that holds only the command to run an ordinary test again."""
        return replay(test, "test", self.request.invocation, self.settings)

    def until(self, deadline: float) -> "Trees":
        """Returns a shallow copy of this object whose workers are given up at that time."""
        limited = copy.copy(self)
        limited.launcher = replace(self.launcher, deadline=deadline)
        return limited

    def restore(self) -> None:
        """Puts both trees back as they were made, so that no run finds the files that an earlier one left."""
        self._restorer.restore()

    @functools.cached_property
    def _restorer(self) -> TreeRestorer:
        for tree in (self.parent, self.patch):  # the working folders must count as a part of the trees
            prepare_working_folder(tree, self.request.invocation)
        return TreeRestorer(self.parent, self.patch)

    # Overlays.

    def overlay(self, code: Side, spec: Side, items: Sequence[str] = (), test_data: Sequence[str] = ()) -> Checkout:
        """Returns a tree with one side's code under the other's spec, and with the data files that only the other has.

        `test_data` are further files to take from the spec's side. Unless `items` are given and are seen to load in
        the overlay, its spec is rewritten so that a name which the code lacks fails only the tests that use it.
        """
        paths = sorted({*spec.changed_spec, *spec.data_files_missing_from(code), *test_data})
        if not paths:
            return code.checkout
        if not (items or test_data) and code.checkout.side in self._tolerant_overlays:
            return self._tolerant_overlays[code.checkout.side]
        overlay = self._make_overlay(code, spec, paths)
        if items:
            trial = self.assignment(overlay, self.clearance([overlay], items))
            trial.only = list(items)
            if collects_without_errors(self.launcher, trial):
                return overlay
        make_spec_tolerant(overlay, spec)
        self._tolerant_overlays[code.checkout.side] = overlay
        return overlay

    def _make_overlay(self, code: Side, spec: Side, paths: Sequence[str]) -> Checkout:
        """Copies the code's tree, with these files as the spec's side has them."""
        letter = chr(ord(_FIRST_OVERLAY_FOLDER) + len(self.overlays))
        overlay = code.checkout.with_files_of(spec.checkout, paths, letter)
        # In a history, the code's tree may have another commit's spec already. No test of the overlay is then in step.
        if code.checkout.is_in_step(None):
            overlay.is_in_step = self.spec_changes(paths).are_in_step
        self.overlays.append(overlay)
        more_arguments = arguments_for_both_python_paths(code, spec, self.request.invocation)
        if more_arguments:
            self.command_in(overlay).arguments += more_arguments
        return overlay


def _checks_run_for(items: Iterable[RunItem]) -> set[str]:
    """Returns the items' own checks, and the tests that run before them."""
    checks = set()
    for item in items:
        checks.add(item.check)
        checks.update(item.after)
    return checks
