"""Writing files into a tree of ours. Nothing here follows a link, so nothing is written outside it."""

import os
import shutil
from pathlib import Path

from . import git
from .objects import Fetcher
from .scratch import remove


def write_tree(
    repository: Path, commit: str, listed: git.Entries, working: git.Entries, tree: Path, fetcher: Fetcher
) -> None:
    """What the checkout has too is copied from it, so that line endings and filters are alike on every side.

    `listed` are the files of `commit`, or stem from it.
    """
    tree.mkdir(parents=True, exist_ok=True)
    from_git, left_out = [], git.left_out(repository, listed)
    for path, (mode, name) in listed.items():
        source, unchanged = repository / path, working.get(path) == (mode, name)
        if path in left_out:
            continue
        if mode == git.SUBMODULE:
            (tree / path).mkdir(parents=True, exist_ok=True)
            if not (source / ".git").exists():
                continue  # not checked out here, so the user's own runs do without it
            inner, name = git.working_entries(source), name.partition("+")[0]
            if not unchanged:
                fetcher.get_commit(source, name, path)
            write_tree(source, name, inner if unchanged else git.entries(source, name), inner, tree / path, fetcher)
        elif unchanged and os.path.lexists(source):
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, tree / path, follow_symlinks=False)
        else:
            from_git.append(path)
    fetcher.get_files(repository, commit, {listed[path][1] for path in from_git})
    git.export(repository, listed, from_git, tree)


def redirect_links(repository: Path, tree: Path) -> None:
    """A link into the checkout leads to the tree's own copy, and one that leaves the repository still arrives."""
    for folder, children, names in os.walk(tree):
        for link in filter(Path.is_symlink, (Path(folder, name) for name in (*children, *names))):
            place, target = link.parent.relative_to(tree), os.readlink(link)
            if not os.path.isabs(target) and os.path.normpath(place / target).split(os.sep)[0] != os.pardir:
                continue
            reached = Path(os.path.realpath(repository / place / target))
            if reached.is_relative_to(repository):
                reached = Path(os.path.relpath(reached, repository / place))
            link.unlink()
            link.symlink_to(reached)


def is_free(tree: Path, path: str) -> bool:
    """Whether nothing is there, and the way to it leads through real folders alone."""
    blocked = any(way.is_symlink() or way.is_file() for way in _ways_to(tree, path))
    return not blocked and not os.path.lexists(tree / path)


def clear(tree: Path, path: str) -> None:
    """Remove what is there, or else the link or file that stands in the way to it."""
    for place in (*_ways_to(tree, path), tree / path):
        if place.is_symlink() or place.is_file():
            place.unlink()
            return
    remove(tree / path)


def _ways_to(tree: Path, path: str) -> list[Path]:
    return [tree / folder for folder in reversed(Path(path).parents[:-1])]


def copy_between_trees(source: Path | str, target: Path | str, *, with_bytecode: bool = False) -> None:
    """Of a file, a link or a folder, to a place that is free. Never a hard link: a write to it would show in both."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source) and not os.path.islink(source):
        skipped = shutil.ignore_patterns(
            "*-pytest-*.pyc" if with_bytecode else "__pycache__"
        )  # pytest's names its tree
        shutil.copytree(source, target, symlinks=True, ignore=skipped, copy_function=copy_between_trees)
    elif os.path.islink(source) or os.path.isfile(source):
        shutil.copy2(source, target, follow_symlinks=False)
