"""What every stage works with: the two trees, mixtures of them, and a way to run items in any."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from ..properties.items import Seeded, replay
from ..reach.changes import PROSE
from ..record import events
from ..record.events import Event, Plan, PlannedProperty
from ..record.recording import Recording
from ..settings import Invocation, Settings
from ..spec import overlay
from ..spec.configuration import find_configuration
from ..trees import copies, identity
from ..trees.checkouts import Checkout
from ..workers.controller import WorkerController
from ..workers.launcher import Launcher, StartFailed, merged
from ..workers.messages import Assignment, Collected, Finished, RunItem
from ..workers.pool import Pool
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
    mixtures: list[Checkout] = field(default_factory=list)
    _assignments: dict[Path, Assignment] = field(default_factory=dict)

    def assignment(self, checkout: Checkout) -> Assignment:
        """The user's own command, as if typed in this tree."""
        if checkout.folder not in self._assignments:
            invocation, repository = self.request.invocation, checkout.source.repository
            here = invocation.folder
            folder = checkout.own(here if here.resolve().is_relative_to(repository) else invocation.root)
            if copies.is_free(checkout.folder, str(folder.relative_to(checkout.folder))):
                folder.mkdir(parents=True)
            if (here / _UNICODE_TABLES).is_dir():
                shutil.copytree(here / _UNICODE_TABLES, folder / _UNICODE_TABLES, dirs_exist_ok=True)
            arguments = []
            for argument in invocation.arguments:
                path, separator, name = argument.partition("::")
                if argument in invocation.paths and (here / path).exists():
                    arguments.append(f"{checkout.own(here / path)}{separator}{name}")
                else:
                    arguments.append(checkout.with_own_paths(argument))
            self._assignments[checkout.folder] = Assignment(
                folder=str(folder),
                # Node ids are relative to the root folder, so both sides must have the same one.
                arguments=[*arguments, f"--rootdir={checkout.folder / checkout.project}"],
                pins=checkout.pins(),
                settings=self.settings,
                pool_file=str(self.pool.file),
                environment={
                    name: own
                    for name, value in os.environ.items()
                    if (own := checkout.with_own_paths(value)) != value and not name.startswith(("GIT_", "PYTHON"))
                },
                tolerant=checkout is not self.patch,
                folder_on_path=invocation.folder_on_path,
            )
        return self._assignments[checkout.folder]

    def run(
        self, assignment: Assignment, items: Sequence[RunItem], emit: Callable[[Event], None], *, parallel: bool = False
    ) -> None:
        """Without timing."""

        def finished(item: RunItem, answer: Finished, process: int) -> None:
            for line in answer.events:
                emit(line)

        self.run_each(assignment, items, finished, started=emit, workers=None if parallel else 1)

    def run_each(
        self,
        assignment: Assignment,
        items: Sequence[RunItem],
        finished: Callable[[RunItem, Finished, int], None],
        *,
        started: Callable[[Event], None] = lambda line: None,
        collector: WorkerController | None = None,
        workers: int | None = None,
    ) -> None:
        Pool(
            self.launcher,
            assignment,
            lambda item: replay(item.id, item.kind, self.request.invocation, self.settings),
            lambda item: started(events.Started(item=item.id)),
            finished,
        ).run(items, workers or self.request.parallel, collector)

    def seeds_of(self, planned: PlannedProperty, seeds: Iterable[int] | None = None) -> list[RunItem]:
        return [
            RunItem(id=Seeded(planned.id, seed).item_id, kind="property", property_id=planned.id, seed=seed)
            for seed in ((planned.seeds or self.settings.seeds) if seeds is None else seeds)
        ]

    @functools.cached_property
    def changes_code(self) -> bool:
        return not all(map(PROSE.fullmatch, self.parent.differing(self.patch)))

    @property
    def tracing_assignment(self) -> Assignment:
        return structs.replace(self.assignment(self.patch), traces="everything" if self.changes_code else "files")

    def mixture(self, code: "Side", spec: "Side", items: list[str]) -> Checkout:
        """One tree's code under the other's spec, and with the data files that only the other has."""
        if not (paths := sorted({*spec.changed_spec, *spec.own_data(code)})):
            return code.checkout
        mixed = code.checkout.with_files_of(spec.checkout, paths, chr(ord("c") + len(self.mixtures)))
        self.mixtures.append(mixed)
        trial = structs.replace(self.assignment(mixed), only=items)
        with contextlib.suppress(StartFailed), self.launcher.group([trial]) as (worker,):
            if not worker.collected.errors:
                return mixed
        for path in spec.changed_spec:
            if path.endswith(".py") and path in spec.checkout.entries:
                overlay.tolerate_missing_code(mixed.folder / path)
        return mixed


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

    def emit(self, event: Event) -> None:
        self.recording.emit(event)

    def own_data(self, other: "Side") -> list[str]:
        added = self.checkout.entries.keys() - other.checkout.entries.keys()
        return [
            one for one in added if not (one.endswith((".py", ".pyi", ".md", ".rst")) or identity.is_native_source(one))
        ]

    def note_how_its_workers_ended(self, trees: Trees) -> None:
        own = {str(one.folder) for one in (self.checkout, *trees.mixtures) if one.side == self.checkout.side}
        endings = trees.launcher.endings
        for ending in [one for one in endings if one.failure and one.tree == str(self.checkout.folder)][:1]:
            self.emit(events.SessionFailure(message=ending.failure))
        self.emit(merged([one.audit for one in endings if one.tree in own]))


def configuration_of(checkout: Checkout, invocation: Invocation) -> Path | None:
    if invocation.configuration:
        return checkout.own(invocation.configuration)
    return find_configuration(checkout.folder / checkout.project, checkout.folder)
