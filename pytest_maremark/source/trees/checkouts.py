"""The trees that the gate runs: copies of a commit or of the working tree, outside the user's checkout."""

import functools
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_maremark.record.events import Side, Tree

from . import copies, git, identity
from .imports import ImportPins, pins_for
from .objects import Fetcher

InStep = Callable[[Collection[str] | None], bool]
"""Says whether these tests of a tree, or with None all of them, were written for its code."""


def always_in_step(tests: Collection[str] | None) -> bool:
    return True


def never_in_step(tests: Collection[str] | None) -> bool:
    return False


@dataclass
class Source:
    """The user's checkout, which is only ever read."""

    repository: Path
    project: str
    """pytest's root folder, relative to the repository."""

    @functools.cached_property
    def working(self) -> git.Entries:
        return git.working_entries(self.repository)

    @functools.cached_property
    def had(self) -> Callable[[str], bool]:
        """Whether a path existed when it was first asked for. The user's run may create it afterwards."""
        return functools.cache(os.path.lexists)

    @property
    def is_clean(self) -> bool:
        return git.digest_of(self.working) == git.digest_of(git.entries(self.repository, "HEAD"))


@dataclass
class Checkout:
    source: Source
    side: Side
    folder: Path
    """Its name is one letter: the length of a path moves memory, and with it times."""
    entries: git.Entries
    tree: Tree
    is_in_step: InStep = always_in_step
    notes: list[str] = field(default_factory=list)
    """What the verdict should say of how this copy was made."""

    @property
    def project(self) -> str:
        return self.source.project

    def pins(self) -> ImportPins:
        return self._pins

    def forget_its_pins(self) -> None:
        """After a build, which may have made packages."""
        vars(self).pop("_pins", None)

    @functools.cached_property
    def _pins(self) -> ImportPins:
        return pins_for(self.folder, git.files(self.folder), self.project, self.source.repository)

    def own(self, path: Path) -> Path:
        """For a path in the user's checkout, the same path here. A link in the checkout may lead out of it."""
        repository, path = self.source.repository, Path(os.path.abspath(path))
        path = path if path.is_relative_to(repository) else path.resolve()
        return self.folder / path.relative_to(repository) if path.is_relative_to(repository) else path

    def with_own_paths(self, text: str) -> str:
        """Not a path to what only the checkout has, such as its virtual environment."""

        def moved(found: re.Match[str]) -> str:
            own = f"{self.folder}{found[1] or ''}"
            return own if not self.source.had(found[0]) or os.path.lexists(own) else found[0]

        return re.sub(
            rf"""{re.escape(str(self.source.repository))}([/\\][^\s"'{os.pathsep},]*)?(?![\w.-])""", moved, text
        )

    def differing(self, other: "Checkout") -> list[str]:
        return sorted({path for path, _ in self.entries.items() ^ other.entries.items()})

    def with_files_of(
        self, other: "Checkout", paths: Sequence[str], letter: str, *, with_bytecode: bool = False
    ) -> "Checkout":
        """A copy, build products and all, with these files as the other tree has them, or lacks them.

        Nobody has ever run that mixture, so all its runs are confined unless the caller can show that they are safe.
        """
        copy = replace(self, folder=self.folder.with_name(letter), is_in_step=never_in_step)
        copies.copy_between_trees(self.folder, copy.folder, with_bytecode=with_bytecode)
        copy.take_files_of(other, paths)
        return copy

    def take_files_of(self, other: "Checkout", paths: Sequence[str]) -> None:
        for path in paths:
            copies.clear(self.folder, path)
            # Two versions of a module may have one size and time, by which Python tells whether its bytecode is good.
            copies.clear(self.folder, str(Path(path).parent / "__pycache__"))
        for path in paths:
            if os.path.lexists(other.folder / path) and copies.is_free(self.folder, path):
                copies.copy_between_trees(other.folder / path, self.folder / path)


def check_out(
    source: Source, commit: str | None, side: Side, folder: Path, fetcher: Fetcher, listed: git.Entries | None = None
) -> Checkout:
    """Without a commit, the working tree as it stands. `listed` are files in place of the commit's own."""
    repository = source.repository
    listed = listed or (git.entries(repository, commit) if commit else source.working)
    stem = git.require_commit(repository, commit or "HEAD")
    copies.write_tree(repository, stem, listed, source.working, folder, fetcher)
    git.make_repository(folder, repository, stem, listed)
    (folder / source.project).mkdir(parents=True, exist_ok=True)
    return Checkout(source, side, folder, listed, identity.describe(repository, stem, listed))
