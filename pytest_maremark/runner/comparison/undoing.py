"""A copy of the patch's tree with one of its changes taken back."""

from collections.abc import Sequence

from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.reach.undoing import without
from pytest_maremark.source.trees.checkouts import Checkout


def tree_without(edit: Edit, every: Sequence[Edit], old: Checkout, new: Checkout, letter: str) -> Checkout:
    paths = list(edit.dependency.files) if edit.dependency else [edit.path]
    tree = new.with_files_of(old, paths, letter, with_bytecode=True)
    before, after, file = (one.folder / edit.path for one in (old, new, tree))
    if not edit.is_file and before.is_file() and after.is_file():
        file.unlink()  # it may be a link
        file.write_text(without(edit, every, before.read_bytes(), after.read_bytes()), "utf-8")
    return tree
