"""Writing files into a tree of ours. Nothing here follows a link, so nothing is written outside it."""

import os
import shutil
from pathlib import Path

from ..errors import MaremarkError
from . import git

# A larger file is one file in all our trees: it is data to be read, and copies of it would fill the disk.
_LINKED_FROM_BYTES = 64 * 2**20


def write_tree(repository: Path, listed: git.Entries, working: git.Entries, tree: Path) -> None:
    """What the checkout has too is copied from it, so that line endings and filters are alike on every side."""
    tree.mkdir(parents=True, exist_ok=True)
    from_git = []
    for path, (mode, name) in listed.items():
        source, unchanged = repository / path, working.get(path) == (mode, name)
        if mode == git.SUBMODULE:
            (tree / path).mkdir(parents=True, exist_ok=True)
            if not (source / ".git").exists():
                continue  # not checked out here, so the user's own runs do without it
            if not unchanged and git.commit_of(source, name) is None:
                raise MaremarkError(f"submodule {path} lacks commit {name[:12]}; run `git -C {path} fetch`")
            inner = git.working_entries(source)
            write_tree(source, inner if unchanged else git.entries(source, name), inner, tree / path)
        elif unchanged and os.path.lexists(source):
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, tree / path, follow_symlinks=False)
        else:
            from_git.append(path)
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
    shutil.rmtree(tree / path, ignore_errors=True)


def _ways_to(tree: Path, path: str) -> list[Path]:
    return [tree / folder for folder in reversed(Path(path).parents[:-1])]


def copy_between_trees(source: Path | str, target: Path | str) -> None:
    """Of a file, a link or a folder, to a place that is free."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source) and not os.path.islink(source):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, target, symlinks=True, ignore=skipped, copy_function=copy_between_trees)
    elif os.lstat(source).st_size >= _LINKED_FROM_BYTES:
        os.link(source, target)
    elif os.path.islink(source) or os.path.isfile(source):
        shutil.copy2(source, target, follow_symlinks=False)


def link_tree(source: Path, target: Path) -> None:
    """Quicker than a copy, and with its bytecode, but a write to a file shows in both. pytest's names its tree."""
    shutil.copytree(
        source, target, symlinks=True, ignore=shutil.ignore_patterns("*-pytest-*.pyc"), copy_function=os.link
    )
