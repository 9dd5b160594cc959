"""The trees that the gate runs: copies of a commit or of the working tree, outside the user's checkout.

Tests are *in step* with the code that they were written for. On other code they run *confined*, which keeps them from
writing or connecting to anything that is not their own (`effects/`). *Entries* (`git.py`) map the path of each file to
its mode and object id.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_maremark.record.events import Side, Tree

from . import copies, exporting, git, identity
from .imports import ImportPins, pins_for
from .objects import Fetcher

InStep = Callable[[Collection[str] | None], bool]
"""Says whether these tests of a tree, or with None all of them, were written for its code."""

# This follows the repository's root in a text. The group is the rest of the path, up to a space, a quote or the
# separator of a list. The look-ahead keeps `/home/app` from matching the start of `/home/app-old`.
_REST_OF_A_PATH = rf"""([/\\][^\s"'{os.pathsep},]*)?(?![\w.-])"""


def always_in_step(tests: Collection[str] | None) -> bool:
    """The `InStep` of a tree that has its own tests."""
    return True


def never_in_step(tests: Collection[str] | None) -> bool:
    """The `InStep` of a mixture of two trees, for whose code no test was written."""
    return False


@dataclass
class Source:
    """The user's checkout, which is only ever read."""

    repository: Path
    project: str
    """pytest's root folder, relative to the repository."""

    @functools.cached_property
    def working(self) -> git.Entries:
        """The entries of the working tree, as it stood when they were first asked for."""
        return git.working_entries(self.repository)

    @functools.cached_property
    def existed(self) -> Callable[[str], bool]:
        """Says whether a path existed when it was first asked about. The user's run may create it afterwards."""
        return functools.cache(os.path.lexists)

    @property
    def is_clean(self) -> bool:
        """Whether the working tree has the same files as HEAD, apart from tickets."""
        return git.digest_of(self.working) == git.digest_of(git.entries(self.repository, "HEAD"))


@dataclass
class Checkout:
    """A tree: one private copy of the project, in which one side's tests run."""

    source: Source
    side: Side
    folder: Path
    """The root of the copy. Its name is one letter, since the length of a path moves memory, and with it times."""
    entries: git.Entries
    """The files from which the copy was made. Build products and ignored files are not among them."""
    tree: Tree
    """What the record says about those files."""
    is_in_step: InStep = always_in_step
    notes: list[str] = field(default_factory=list)
    """What the verdict should say of how this copy was made."""

    @property
    def project(self) -> str:
        """pytest's root folder, relative to the root of the copy."""
        return self.source.project

    def import_pins(self) -> ImportPins:
        """Returns the import pins that make a process take the project's modules from this tree."""
        return self._import_pins

    def forget_import_pins(self) -> None:
        """Has the import pins worked out anew. That is needed after a build, which may have made packages."""
        vars(self).pop("_import_pins", None)

    @functools.cached_property
    def _import_pins(self) -> ImportPins:
        return pins_for(self.folder, git.files(self.folder), self.project, self.source.repository)

    def counterpart_of(self, path: Path) -> Path:
        """Returns this tree's counterpart of a path in the user's checkout. Any other path is only resolved."""
        repository = self.source.repository
        path = Path(os.path.abspath(path))
        # A path that is in the checkout as it is written stays unresolved, since a link there may lead out of it.
        if not path.is_relative_to(repository):
            path = path.resolve()
        if path.is_relative_to(repository):
            return self.folder / path.relative_to(repository)
        return path

    def with_own_paths(self, text: str) -> str:
        """Returns the text with each path into the user's checkout replaced by its counterpart in this tree.

        A path to something that only the checkout has, such as its virtual environment, stays as it is.
        """

        def counterpart(match: re.Match[str]) -> str:
            path_in_checkout = match[0]
            path_in_tree = f"{self.folder}{match[1] or ''}"
            only_the_checkout_has_it = self.source.existed(path_in_checkout) and not os.path.lexists(path_in_tree)
            return path_in_checkout if only_the_checkout_has_it else path_in_tree

        pattern = re.escape(str(self.source.repository)) + _REST_OF_A_PATH
        return re.sub(pattern, counterpart, text)

    def differing(self, other: "Checkout") -> list[str]:
        """Returns the sorted paths that only one of the two trees has, or that they have in different versions."""
        unshared_entries = self.entries.items() ^ other.entries.items()
        return sorted({path for path, _entry in unshared_entries})

    def with_files_of(
        self, other: "Checkout", paths: Sequence[str], letter: str, *, with_bytecode: bool = False
    ) -> "Checkout":
        """Returns a copy of this tree, build products and all, with these files as the other has them, or lacks them.

        `letter` names the copy's folder. Nobody has ever run that mixture, so all its runs are confined unless the
        caller can show that they are safe.
        """
        mixture = replace(self, folder=self.folder.with_name(letter), is_in_step=never_in_step)
        copies.copy_between_trees(self.folder, mixture.folder, with_bytecode=with_bytecode)
        mixture.take_files_of(other, paths)
        return mixture

    def take_files_of(self, other: "Checkout", paths: Sequence[str]) -> None:
        """Replaces these files with the other tree's versions, and removes those that the other tree lacks."""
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
    """Makes a tree of a commit in `folder`. Without a commit, it copies the working tree as it stands.

    If `listed` is given, the tree gets those files in place of the commit's own.
    """
    repository = source.repository
    if not listed:
        listed = git.entries(repository, commit) if commit else source.working
    head = git.require_commit(repository, commit or "HEAD")

    copies.write_tree(repository, head, listed, source.working, folder, fetcher)
    exporting.make_repository(folder, repository, head, listed)
    (folder / source.project).mkdir(parents=True, exist_ok=True)
    return Checkout(source, side, folder, listed, identity.describe(repository, head, listed))
