"""The gate's two trees, ready to run: checked out, built, and each pinned to its own code."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import MaremarkError
from ..record.events import Tree
from . import git, identity, overlay, worktrees
from .imports import Pins, pins_for
from .layout import Layout, SpecRules


@dataclass
class Checkout:
    side: str
    folder: Path
    commit: str
    tree: Tree
    project: str
    """pytest's root folder, relative to the repository."""

    def pins(self) -> Pins:
        return pins_for(self.folder, git.files(self.folder), self.project)

    def with_spec_of(self, other: "Checkout", paths: Sequence[str], letter: str) -> "Checkout":
        """A copy, build products and all, with these files taken from the other tree."""
        folder = self.folder.with_name(letter)
        shutil.copytree(self.folder, folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        overlay.lay_over(other.folder, folder, paths)
        return replace(self, folder=folder)


def check_out(space: worktrees.Scratch, repository: Path, parent: str, project: str) -> tuple[Checkout, Checkout]:
    head = git.require_commit(repository, "HEAD")
    sides = []
    for side, letter, commit, stem in (
        ("parent", "a", parent, parent),
        ("patch", "b", git.snapshot(repository), head),
    ):
        folder = space.add_tree(letter, commit, as_it_stands=side == "patch")
        tree = identity.describe(repository, stem, git.entries(repository, commit), folder)
        sides.append(Checkout(side, folder, commit, tree, project))
    return sides[0], sides[1]


def supply_built_files(repository: Path, parent: Checkout, patch: Checkout, command: Sequence[str]) -> None:
    """Ignored files that imports need come from the user's checkout. Compiled ones only if they fit both trees."""
    pins = patch.pins()
    roots = [Path(root).relative_to(patch.folder).as_posix() for root in pins.roots]
    spec = Layout(git.files(patch.folder), SpecRules()).spec_folders
    built = worktrees.built_files(repository, [*pins.packages.values(), *spec], loose_in=[".", *roots])
    native = [path for path in built if worktrees.is_native_product(path)]
    if native and not command and parent.tree.native != patch.tree.native:
        raise MaremarkError(
            f"the native sources differ between the trees, so {native[0]} cannot serve both. Set maremark_build "
            "to a command that builds in place, such as `python setup.py build_ext --inplace`"
        )
    for checkout in (parent, patch):
        if command:
            argv = [sys.executable if command[0] in ("python", "python3") else command[0], *command[1:]]
            folder = checkout.folder / checkout.project
            folder.mkdir(parents=True, exist_ok=True)
            worktrees.build(argv, folder, checkout.side, checkout.folder.with_suffix(".log"))
        worktrees.copy_missing(
            repository, checkout.folder, [path for path in built if not (command and path in native)]
        )
