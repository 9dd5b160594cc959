"""Writes files into a tree of ours. Nothing here follows a link, so nothing is written outside the tree.

`git.Entries` map the path of each file to its mode and object id. A `Fetcher` (`objects.py`) gets the git objects that
a partial or shallow clone lacks.
"""

import os
import shutil
from pathlib import Path

from pytest_maremark import system

from . import exporting, git
from .objects import Fetcher
from .scratch import remove


def write_tree(
    repository: Path, commit: str, listed: git.Entries, working: git.Entries, tree: Path, fetcher: Fetcher
) -> None:
    """Writes the listed files into the folder `tree`. They are those of `commit`, or stem from it.

    `working` describes the user's checkout. A file that is the same there is copied from there, so that line endings
    and filters are alike on every side. Only the others are taken from git.
    """
    tree.mkdir(parents=True, exist_ok=True)
    left_out = exporting.left_out_by_sparse_checkout(repository, listed)
    paths_from_git = []
    objects_from_git = set()
    for path, (mode, object_id) in listed.items():
        if path in left_out:
            continue
        is_unchanged = working.get(path) == (mode, object_id)
        if mode == git.SUBMODULE:
            _write_submodule(repository, path, git.without_edits(object_id), tree, fetcher, is_unchanged=is_unchanged)
        elif is_unchanged and os.path.lexists(repository / path):
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / path, tree / path, follow_symlinks=False)
        else:
            paths_from_git.append(path)
            objects_from_git.add(object_id)
    fetcher.get_files(repository, commit, objects_from_git)
    exporting.export(repository, listed, paths_from_git, tree)


def _write_submodule(
    repository: Path, path: str, commit: str, tree: Path, fetcher: Fetcher, *, is_unchanged: bool
) -> None:
    """Writes the submodule at `path`: as it stands in the checkout if it is unchanged, and otherwise at `commit`."""
    submodule = repository / path
    (tree / path).mkdir(parents=True, exist_ok=True)
    if not (submodule / ".git").exists():
        return  # It is not checked out, so the user's run does without it too.

    working = git.working_entries(submodule)
    if is_unchanged:
        listed = working
    else:
        fetcher.get_commit(submodule, commit, path)
        listed = git.entries(submodule, commit)
    write_tree(submodule, commit, listed, working, tree / path, fetcher)


def redirect_links(repository: Path, tree: Path) -> None:
    """Repairs the links of a tree that are absolute, or that climb out of it.

    Afterwards a link into the user's checkout leads to the tree's own copy, and a link that leaves the repository
    still arrives where it did.
    """
    for folder, subfolders, file_names in os.walk(tree):
        for name in (*subfolders, *file_names):
            path = Path(folder, name)
            if path.is_symlink():
                _redirect_link(path, repository, tree)


def _redirect_link(link: Path, repository: Path, tree: Path) -> None:
    relative_folder = link.parent.relative_to(tree)
    target = os.readlink(link)
    first_step = os.path.normpath(relative_folder / target).split(os.sep)[0]
    stays_in_the_tree = not os.path.isabs(target) and first_step != os.pardir
    if stays_in_the_tree:
        return

    folder_in_checkout = repository / relative_folder
    new_target = Path(os.path.realpath(folder_in_checkout / target))
    if new_target.is_relative_to(repository):
        new_target = Path(system.relative_path(new_target, folder_in_checkout))
    link.unlink()
    link.symlink_to(new_target)


def is_free(tree: Path, path: str) -> bool:
    """Returns whether a file can be written at `path`: nothing is there, and no link or file is in the way to it."""
    for folder in _folders_above(tree, path):
        if folder.is_symlink() or folder.is_file():
            return False
    return not os.path.lexists(tree / path)


def clear(tree: Path, path: str) -> None:
    """Makes `path` free. It removes the link or file that stands in the way to it, or else whatever is there."""
    for place in (*_folders_above(tree, path), tree / path):
        if place.is_symlink() or place.is_file():
            place.unlink()
            return
    remove(tree / path)


def _folders_above(tree: Path, path: str) -> list[Path]:
    """Returns the folders between the tree's root and `path`, outermost first."""
    return [tree / folder for folder in reversed(Path(path).parents[:-1])]


def copy_between_trees(source: Path | str, target: Path | str, *, with_bytecode: bool = False) -> None:
    """Copies a file, a link or a folder to a place that is free.

    It never makes a hard link, since a write to one would show in both trees.
    """
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source) and not os.path.islink(source):
        # The bytecode that pytest writes names the tree in which it was made, so it is never copied.
        skipped = shutil.ignore_patterns("*-pytest-*.pyc" if with_bytecode else "__pycache__")
        shutil.copytree(source, target, symlinks=True, ignore=skipped, copy_function=copy_between_trees)
    elif os.path.islink(source) or os.path.isfile(source):
        shutil.copy2(source, target, follow_symlinks=False)
