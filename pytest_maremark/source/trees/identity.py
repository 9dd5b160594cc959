"""Describes the source that ran, for the record: its commit, its ancestors, and digests of its files.

There are three digests: `content` covers every file, `code` all but the documents, and `native` the sources of compiled
code. The *listed* files are given as `git.Entries`, which map each path to its mode and object id.
"""

from pathlib import Path

from pytest_maremark.record.events import Tree

from . import git
from .roles import is_document, is_native_source


def of_working_tree(root: Path) -> Tree:
    """Describes the working tree as it stands. The description is empty outside git, and before the first commit."""
    if not git.top_level(root):
        return Tree()
    head = git.commit_of(root, "HEAD")
    if head is None:
        return Tree()
    return describe(root, head, git.working_entries(root))


def describe(repository: Path, commit: str, listed: git.Entries) -> Tree:
    """Describes the listed files, which are those that ran, and which stem from `commit`."""

    def may_be_compiled(path: str) -> bool:
        # A submodule may hold native sources, which only its commit tells apart.
        mode, _object_id = listed[path]
        return is_native_source(path) or mode == git.SUBMODULE

    content = git.digest_of(listed)
    committed_content = git.digest_of(git.entries(repository, commit))
    return Tree(
        revision=commit,
        dirty=content != committed_content,
        ancestors=git.ancestors(repository, commit),
        content=content,
        code=git.digest_of(listed, lambda path: not is_document(path)),
        native=git.digest_of(listed, may_be_compiled),
    )
