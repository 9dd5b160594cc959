"""What a record says about the source that ran."""

from collections.abc import Callable
from pathlib import Path

from pytest_maremark.record.events import Tree

from . import git
from .roles import is_document, is_native_source


def of_working_tree(root: Path) -> Tree:
    """Empty outside git, and before the first commit."""
    head = git.commit_of(root, "HEAD") if git.top_level(root) else None
    return Tree() if head is None else describe(root, head, git.working_entries(root))


def describe(repository: Path, commit: str, listed: git.Entries) -> Tree:
    """`listed` are the files that ran, which stem from `commit`."""
    content = git.digest_of(listed)
    return Tree(
        revision=commit,
        dirty=content != git.digest_of(git.entries(repository, commit)),
        ancestors=git.ancestors(repository, commit),
        content=content,
        code=git.digest_of(listed, lambda path: not is_document(path)),
        native=git.digest_of(listed, _native(listed)),
    )


def _native(listed: git.Entries) -> Callable[[str], bool]:
    # A submodule may hold native sources, which only its commit tells apart.
    return lambda path: is_native_source(path) or listed[path][0] == git.SUBMODULE
