"""A copy of the patch's tree with one of its changes taken back.

An `Edit` is one such change: a whole file, one definition or statement in a module, or the version of a dependency.
"""

from collections.abc import Sequence

from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.reach.undoing import source_without_edit
from pytest_maremark.source.trees.checkouts import Checkout


def tree_without(edit: Edit, all_edits: Sequence[Edit], old: Checkout, new: Checkout, letter: str) -> Checkout:
    """Returns a copy of `new` in which what `edit` changed is as in `old`. `letter` is the name of the copy's folder.

    `all_edits` tell what else the patch removed that the old text needs.
    """
    paths = list(edit.dependency.files) if edit.dependency else [edit.path]
    tree = new.with_files_of(old, paths, letter, with_bytecode=True)
    old_file = old.folder / edit.path
    new_file = new.folder / edit.path
    if not edit.is_file and old_file.is_file() and new_file.is_file():
        # The edit is only a part of its module, and the other edits there must stay.
        mixed_file = tree.folder / edit.path
        mixed_file.unlink()  # it may be a link
        mixed_source = source_without_edit(edit, all_edits, old_file.read_bytes(), new_file.read_bytes())
        mixed_file.write_text(mixed_source, "utf-8")
    return tree
