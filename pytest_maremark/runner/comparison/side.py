"""The parent or the patch, once it has been collected: its tree, its checks and its record.

A *plan* lists the checks to run, and a *shard* is one CI job's share of them. An *audit* says where a process imported
the project from, and calls *foreign* whatever came from outside its tree.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_maremark.record.events import Audit, Event, Plan
from pytest_maremark.record.recording import Recording
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.runner.workers.launcher import Launcher, merged
from pytest_maremark.runner.workers.messages import Collected
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.roles import is_native_source

_ENDINGS_OF_CODE_AND_DOCUMENTS = (".py", ".pyi", ".md", ".rst")


class _Trees(Protocol):
    """What a side needs of `Trees`, whose module imports this one."""

    parent: Checkout
    overlays: list[Checkout]
    launcher: Launcher


@dataclass(frozen=True)
class Side:
    """One of the two trees that are compared, with what it has to run and the record of its results."""

    checkout: Checkout
    collected: Collected
    plan: Plan
    """This shard's part of what was collected."""
    changed_spec: list[str]
    """The spec's files that differ between the trees."""
    recording: Recording
    old_names: Mapping[str, str]
    """For each check that the patch only renamed or moved, its id on the parent."""

    @functools.cached_property
    def checks(self) -> set[str]:
        """The ids of its benchmarks and properties, in all shards."""
        return {check.id for check in self.collected.plan.checks}

    @functools.cached_property
    def imported_files(self) -> list[str]:
        """The project's modules that its collection imported, as paths in the tree."""
        tree = self.checkout.folder
        files = [Path(file) for file in self.collected.imported.values()]
        return [file.relative_to(tree).as_posix() for file in files if file.is_relative_to(tree)]

    def data_files_missing_from(self, other: "Side") -> list[str]:
        """Returns the data files that this side has and the other lacks."""
        only_here = self.checkout.entries.keys() - other.checkout.entries.keys()
        return [path for path in only_here if _is_data(path)]

    def emit(self, event: Event) -> None:
        """Writes a line to this side's record."""
        self.recording.emit(event)

    def emit_all(self, lines: Iterable[Event]) -> None:
        for line in lines:
            self.emit(line)

    def so_far(self) -> RecordedSide:
        """Returns this side's record as the scorer would read it at this point."""
        return RecordedSide(self.checkout.side, self.recording.record)

    def note_its_imports(self, trees: _Trees) -> None:
        """Writes one audit of where the project came from, for all processes that were to run this side's code."""
        folders = {str(tree.folder) for tree in (self.checkout, *trees.overlays) if tree.side == self.checkout.side}
        audits = [ending.audit for ending in trees.launcher.endings if ending.tree in folders]
        if self.checkout is trees.parent:
            # The user's checkout has the patch's version of a file, so reading it there is wrong only for the parent.
            paths = trees.launcher.runs.read_from_the_checkout()
            audits.append(Audit(foreign=[f"{path}, which is read from your checkout" for path in paths]))
        self.emit(merged(audits))


def _is_data(path: str) -> bool:
    return not (path.endswith(_ENDINGS_OF_CODE_AND_DOCUMENTS) or is_native_source(path))
