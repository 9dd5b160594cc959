"""What every stage works with: the two trees, overlays of them, and a way to run items in any."""

import contextlib
import copy
import functools
import os
import posixpath
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from msgspec import structs

from pytest_maremark.effects.permits import CONFINED, Clearance
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import Event, Plan, PlannedProperty
from pytest_maremark.record.recording import Recording
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.items.replay import Seeded, replay
from pytest_maremark.runner.workers.controller import WorkerController
from pytest_maremark.runner.workers.launcher import Launcher, StartFailed, merged
from pytest_maremark.runner.workers.messages import Assignment, Collected, Finished, RunItem
from pytest_maremark.runner.workers.pool import Pool
from pytest_maremark.session.job import Changes, module_of
from pytest_maremark.settings import Invocation, Settings
from pytest_maremark.source.reach.changes import Edit, changed_statements, edits_between, to_be_watched
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.spec.configuration import find_configuration, read_list
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.spec.overlay import tolerate_missing_code
from pytest_maremark.source.trees import copies
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Dependencies
from pytest_maremark.source.trees.restoring import TreeRestorer
from pytest_maremark.source.trees.roles import is_native_source

from .constants import PoolPlace
from .request import Request

_UNICODE_TABLES = ".hypothesis/unicode_data"
"""A cache that takes Hypothesis seconds to make, and says nothing of the project."""


@dataclass
class Trees:
    request: Request
    settings: Settings
    """The parent's, and the command line's."""
    parent: Checkout
    patch: Checkout
    pool: PoolPlace
    launcher: Launcher
    dependencies: Dependencies
    builds_differ: bool
    layout: Layout
    """Of the files of both trees."""
    user_run_began: float = 0
    earlier_tests: dict[str, list[str]] = field(default_factory=dict)
    """For a property that needs the state which they leave."""
    overlays: list[Checkout] = field(default_factory=list)
    _tolerant_overlays: dict[str, Checkout] = field(default_factory=dict)
    wanted: list[str] = field(default_factory=list)
    """The tests of this job, whatever a plugin would choose in a copy. The assignments share this list."""
    _assignments: dict[Path, Assignment] = field(default_factory=dict)

    def clearance(self, checkouts: Iterable[Checkout], checks: Collection[str] | None) -> Clearance:
        """For running these checks in these trees. Trees that are compared must run under the same conditions."""
        is_in_step = all(checkout.is_in_step(checks) for checkout in checkouts)
        return self.launcher.runs.clearance(checks, is_in_step=is_in_step)

    def assignment(self, checkout: Checkout, clearance: Clearance, *, traced: bool = False) -> Assignment:
        changes = (self.changes if checkout is self.patch else Changes()) if traced else None
        return structs.replace(self.command_in(checkout), clearance=clearance, changes=changes)

    def command_in(self, checkout: Checkout) -> Assignment:
        """The user's own command, as if typed in this tree. Until it is given another clearance, it is confined."""
        if checkout.folder not in self._assignments:
            self._pristine  # noqa: B018  # it is taken before anything runs in a copy
            invocation, here = self.request.invocation, self.request.invocation.folder
            folder = self._working_folder(checkout)
            arguments = []
            for argument in invocation.arguments:
                path, separator, name = argument.partition("::")
                if argument in invocation.paths and (here / path).exists():
                    arguments.append(f"{checkout.own(here / path)}{separator}{name}")
                else:
                    arguments.append(checkout.with_own_paths(argument))
            pins = structs.replace(checkout.pins(), import_log=str(self.import_log) if self.dependencies.bumps else "")
            for plugin in metadata.entry_points(group="pytest11") if pins.hidden else ():
                arguments += ["-p", f"no:{plugin.name}"] * (plugin.module.partition(".")[0] in pins.hidden)
            self._assignments[checkout.folder] = Assignment(
                folder=str(folder),
                # Node ids are relative to the root folder, so both sides must have the same one.
                arguments=[*arguments, f"--rootdir={checkout.folder / checkout.project}"],
                pins=pins.with_own_interpreter(),
                settings=self.settings,
                clearance=CONFINED,
                pool_file=str(self.pool.file),
                environment={
                    name: own
                    for name, value in os.environ.items()
                    if (own := checkout.with_own_paths(value)) != value and not name.startswith(("GIT_", "PYTHON"))
                },
                tolerant=checkout is not self.patch or self.request.only is not None,
                folder_on_path=invocation.folder_on_path,
                outputs_since=self.user_run_began,
                wanted=self.wanted,
            )
        return self._assignments[checkout.folder]

    @functools.cached_property
    def _pristine(self) -> TreeRestorer:
        for tree in (self.parent, self.patch):
            self._working_folder(tree)
        return TreeRestorer(self.parent, self.patch)

    def _working_folder(self, checkout: Checkout) -> Path:
        invocation, here = self.request.invocation, self.request.invocation.folder
        folder = checkout.own(here if here.resolve().is_relative_to(checkout.source.repository) else invocation.root)
        if copies.is_free(checkout.folder, str(folder.relative_to(checkout.folder))):
            folder.mkdir(parents=True)
        if (here / _UNICODE_TABLES).is_dir():
            shutil.copytree(here / _UNICODE_TABLES, folder / _UNICODE_TABLES, dirs_exist_ok=True)
        return folder

    def restore(self) -> None:
        self._pristine.restore()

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

        An item that is not in step with the tree's code is confined, and with `confined` every item is.
        """
        record, runs = Record(), self.launcher.runs

        def keep(item: RunItem, answer: Finished) -> None:
            for line in answer.events:
                record.emit(line)
            finished(item, answer)

        groups: dict[bool, list[RunItem]] = defaultdict(list)
        for item in items:
            groups[confined or not tree.is_in_step([item.check, *item.after])].append(item)
        for is_confined, group in groups.items():
            checks = {check for item in group for check in (item.check, *item.after)}
            pool = Pool(
                self.launcher,
                self.assignment(tree, CONFINED if is_confined else self.clearance([tree], checks), traced=traced),
                lambda item: replay(item.id, item.kind, self.request.invocation, self.settings),
                lambda item: started(events.Started(item=item.id)),
                keep,
                may_fork,
                self.restore,
                spoils,
            )
            is_fit = collector is not None and collector.run.permit.clearance.is_confined == is_confined
            pool.run(group, self.request.parallel if parallel else 1, collector if is_fit else None)
            runs.have_observed(() if is_confined else checks)
        return record

    def spec_changes(self, changed_spec: Iterable[str]) -> SpecChanges:
        old = Index(self.parent.folder)
        versions = {path: (old.source(path), self.index.source(path)) for path in changed_spec}
        return SpecChanges(versions, self.index, self.layout, self.patch.project)

    @functools.cached_property
    def index(self) -> Index:
        return Index(self.patch.folder)

    @functools.cached_property
    def edits(self) -> list[Edit]:
        return list(edits_between(self.parent, self.patch, self.index))

    @functools.cached_property
    def changes(self) -> Changes:
        return to_be_watched(self.edits, self.parent, self.patch, self.layout)

    @functools.cached_property
    def changed_statements(self) -> dict[str, dict[int, str]]:
        """For each module of the code, the lines whose runs the user's run counts, each with its function's id."""
        found: dict[str, dict[int, str]] = defaultdict(dict)
        for edit in self.edits:
            if edit.is_function and edit.changes_code and not self.layout.is_spec(edit.path):
                found[edit.path] |= dict.fromkeys(changed_statements(edit, self.parent, self.patch), edit.id)
        return dict(found)

    def replay_test(self, test: str) -> events.Failure:
        return replay(test, "test", self.request.invocation, self.settings)

    def id_of(self, path: str) -> str:
        """A file of the tree, as the ids of tests name it."""
        return posixpath.relpath(f"/{path}", f"/{self.patch.project}")

    def path_of(self, test: str) -> str:
        """Returns the file of a test, or of a module's id, as a path in the tree."""
        return posixpath.normpath(posixpath.join(self.patch.project, module_of(test)))

    def edit_of_test(self, test: str) -> str | None:
        name = test.partition("[")[0].partition("::")[2]
        own = f"{self.path_of(test)}::{name.replace('::', '.')}"
        return own if own in self._edited_functions else None

    def is_an_edited_doctest(self, test: str) -> bool:
        """It lies among the code, so no overlay can give both trees the same version of it."""
        path, name = self.path_of(test), test.partition("::")[2]
        return not self.layout.is_spec(path) and name.endswith(self._edited_texts.get(path, ()))

    @functools.cached_property
    def _edited_texts(self) -> dict[str, tuple[str, ...]]:
        """By file, the names of what has another docstring. An empty name stands for the whole file."""
        found: dict[str, tuple[str, ...]] = {}
        for edit in self.edits:
            if "docs" in edit.aspects or not edit.path.endswith(".py"):
                name = edit.id.partition("::")[2].removesuffix("__doc__").removesuffix(".")
                found[edit.path] = (*found.get(edit.path, ()), name)
        return found

    @functools.cached_property
    def _edited_functions(self) -> set[str]:
        return {edit.id for edit in self.edits if edit.is_function and edit.changes_code}

    def until(self, deadline: float) -> "Trees":
        """The same, with workers that are given up at that time."""
        limited = copy.copy(self)
        limited.launcher = replace(self.launcher, deadline=deadline)
        return limited

    def seeds_of(self, planned: PlannedProperty, seeds: Iterable[int] | None = None) -> list[RunItem]:
        return [
            RunItem(
                id=Seeded(planned.id, seed).item_id,
                kind="property",
                property_id=planned.id,
                seed=seed,
                state=f"{seed} {planned.id}" if planned.id in self.earlier_tests else str(seed),
                after=self.earlier_tests.get(planned.id, []),
            )
            for seed in ((planned.seeds or self.settings.seeds) if seeds is None else seeds)
        ]

    @property
    def import_log(self) -> Path:
        return self.launcher.folder / "imports"

    def learn_invocation(self, invocation: Invocation) -> None:
        self.request = replace(self.request, invocation=invocation)
        self._assignments.clear()

    def forget_assignment(self, checkout: Checkout) -> None:
        """After its dependencies have changed."""
        self._assignments.pop(checkout.folder, None)

    def forget_runs(self) -> None:
        """After the trees have changed."""
        self._assignments.clear()
        self._tolerant_overlays.clear()
        self.launcher.endings.clear()
        self.launcher.preload.clear()
        self.pool.file.unlink(missing_ok=True)

    def overlay(self, code: "Side", spec: "Side", items: Sequence[str] = (), test_data: Sequence[str] = ()) -> Checkout:
        """One tree's code under the other's spec, and with the data files that only the other has.

        Unless these items are seen to load there, the spec is rewritten so that a missing name fails only its tests.
        """
        if not (paths := sorted({*spec.changed_spec, *spec.own_data(code), *test_data})):
            return code.checkout
        if not (items or test_data) and code.checkout.side in self._tolerant_overlays:
            return self._tolerant_overlays[code.checkout.side]
        copy_of_code = code.checkout.with_files_of(spec.checkout, paths, chr(ord("c") + len(self.overlays)))
        if code.checkout.is_in_step(None):  # in a history it has another commit's spec already
            copy_of_code.is_in_step = self.spec_changes(paths).are_in_step
        self.overlays.append(copy_of_code)
        roots = [
            read_list(configuration_of(one.checkout, self.request.invocation), "pythonpath") for one in (code, spec)
        ]
        if roots[0] != roots[1]:  # the code may have moved, as to `src`
            self.command_in(copy_of_code).arguments += ["-o", f"pythonpath={shlex.join([*roots[0], *roots[1]])}"]
        if items:
            trial = self.assignment(copy_of_code, self.clearance([copy_of_code], items))
            trial.only = list(items)
            with contextlib.suppress(StartFailed), self.launcher.group([trial]) as (worker,):
                if not worker.collected.errors:
                    return copy_of_code
        for path in spec.changed_spec:
            if path.endswith(".py") and path in spec.checkout.entries:
                tolerate_missing_code(copy_of_code.folder / path)
        self._tolerant_overlays[code.checkout.side] = copy_of_code
        return copy_of_code


@dataclass(frozen=True)
class Side:
    """The parent or the patch, once it has been collected."""

    checkout: Checkout
    collected: Collected
    plan: Plan
    """This shard's part of what was collected."""
    changed_spec: list[str]
    """The spec's files that differ between the trees."""
    recording: Recording
    old_names: Mapping[str, str]
    """For each check that the patch only renamed or moved, its id on the parent."""

    def emit(self, event: Event) -> None:
        self.recording.emit(event)

    def emit_all(self, lines: Iterable[Event]) -> None:
        for line in lines:
            self.emit(line)

    def so_far(self) -> RecordedSide:
        """Its record, as the scorer would read it now."""
        return RecordedSide(self.checkout.side, self.recording.record)

    def own_data(self, other: "Side") -> list[str]:
        added = self.checkout.entries.keys() - other.checkout.entries.keys()
        return [one for one in added if not (one.endswith((".py", ".pyi", ".md", ".rst")) or is_native_source(one))]

    @functools.cached_property
    def checks(self) -> set[str]:
        """Its benchmarks and properties, in all shards."""
        return {check.id for check in self.collected.plan.checks}

    @functools.cached_property
    def imported_files(self) -> list[str]:
        """The project's modules that its collection imported."""
        files, top = map(Path, self.collected.imported.values()), self.checkout.folder
        return [file.relative_to(top).as_posix() for file in files if file.is_relative_to(top)]

    def note_its_imports(self, trees: Trees) -> None:
        own = {str(one.folder) for one in (self.checkout, *trees.overlays) if one.side == self.checkout.side}
        audits = [one.audit for one in trees.launcher.endings if one.tree in own]
        if self.checkout is trees.parent:  # it is this side that such a file gives the wrong version
            read = trees.launcher.runs.read_from_the_checkout()
            audits.append(events.Audit(foreign=[f"{path}, which is read from your checkout" for path in read]))
        self.emit(merged(audits))


def configuration_of(checkout: Checkout, invocation: Invocation) -> Path | None:
    if invocation.configuration:
        return checkout.own(invocation.configuration)
    return find_configuration(checkout.folder / checkout.project, checkout.folder)
