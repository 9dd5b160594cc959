"""Gathering what the proof that a check reaches no change must know, beyond the edits and the traces.

A *trace* holds what one check ran and read. The proof itself is in `source/reach/proof.py`.
"""

from pytest_maremark.source.reach.proof import Surroundings
from pytest_maremark.source.trees import roles

from .commands import configuration_of
from .side import Side
from .trees import Trees


def surroundings_of(trees: Trees, parent: Side, patch: Side) -> Surroundings:
    """Returns both trees, what their collections imported, and the changed files that a trace may not show."""
    return Surroundings(
        parent=trees.parent,
        patch=trees.patch,
        layout=trees.layout,
        imported=(list(parent.collected.imported), list(patch.collected.imported)),
        modules=patch.imported_files,
        unseen=_files_that_take_effect_unseen(trees, parent, patch),
    )


def _files_that_take_effect_unseen(trees: Trees, parent: Side, patch: Side) -> set[str]:
    """Returns the changed files that may affect a check without showing in its trace.

    They are pytest's configuration, links and folders, and whatever may go into a build.
    """
    both_trees = (trees.parent, trees.patch)
    configurations = {configuration_of(tree, trees.request.invocation) for tree in both_trees}
    is_reconfigured = parent.collected.whole_configuration != patch.collected.whole_configuration
    unseen = set()
    for path in trees.parent.differing(trees.patch):
        files = [tree.folder / path for tree in both_trees]
        reconfigures_pytest = is_reconfigured and not configurations.isdisjoint(files)
        is_a_link_or_folder = any(file.is_symlink() or file.is_dir() for file in files)
        if reconfigures_pytest or is_a_link_or_folder or _may_go_into_a_build(trees, patch, path):
            unseen.add(path)
    return unseen


def _may_go_into_a_build(trees: Trees, patch: Side, path: str) -> bool:
    if not trees.settings.build:
        return False
    if trees.builds_differ:
        return True
    is_imported = str(trees.patch.folder / path) in patch.collected.imported.values()
    runs_as_it_is = trees.layout.is_spec(path) or is_imported
    return not (runs_as_it_is or roles.is_document(path))
