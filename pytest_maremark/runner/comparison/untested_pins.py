"""Telling the user which changed dependency pins the gate could not test.

A *pin* is what a tree's requirements or lock ask of one distribution. A *bump* is a distribution of which a side needs
something other than the installed version (`source/trees/dependencies.py`).
"""

from pytest_maremark.record import events
from pytest_maremark.source.trees.environment import (
    THE_SAME_ON_BOTH_SIDES,
    installed,
    installed_version,
    with_all_they_need,
)
from pytest_maremark.source.trees.locks import conda
from pytest_maremark.source.trees.roles import is_document

from .side import Side
from .source_imports import distributions_of, imports_of, top_level_names
from .trees import Trees

_MAX_NAMED_FILES = 5
"""How many unread files of pins a note names, so that it stays one line."""


def note_untested_pins(trees: Trees, patch: Side) -> None:
    """Writes a line to the patch's record for each change of dependency pins that does not reach the trees."""
    dependencies = trees.dependencies
    for bump in dependencies.bumps:
        if bump.name in THE_SAME_ON_BOTH_SIDES:
            version = installed_version(bump.name)
            patch.emit(events.Note(text=f"{bump.id} was not tested: both sides run on {bump.name} {version}"))
    for path, entries in dependencies.untested.items():
        patch.emit(events.UntestedPins(path=path, packages=entries, is_condas=False))
    if dependencies.unread:
        files = ", ".join(dependencies.unread[:_MAX_NAMED_FILES])
        patch.emit(events.Note(text=f"the pins in {files} were not tested; maremark_pins can name them"))
    _note_conda_pins(trees, patch)


def _note_conda_pins(trees: Trees, patch: Side) -> None:
    """Notes the changed packages of conda's files, which the gate never installs, unless they are plainly unused."""
    for path in trees.parent.differing(trees.patch):
        changed_packages = conda.changed_packages(trees.parent.folder, trees.patch.folder, path)
        if not changed_packages or is_document(path):
            continue
        used_packages = changed_packages - _unused_distributions(trees, patch)
        if used_packages:
            # A lock, or a file that cannot be read, has its own path in place of any names. Its line then names none.
            patch.emit(events.UntestedPins(path=path, packages=sorted(used_packages - {path})))


def _unused_distributions(trees: Trees, patch: Side) -> set[str]:
    """Returns the installed distributions, such as a linter, that neither the code nor the spec imports.

    Those that are always the same on both sides, such as pytest, count as unused too.
    """
    loaded = distributions_of(top_level_names(patch.collected.imported))
    imported_by_the_source = distributions_of(imports_of(trees.patch, trees.layout))
    loaded_for_the_project = loaded - with_all_they_need(["pytest-maremark"])
    used_directly = (imported_by_the_source | loaded_for_the_project) - THE_SAME_ON_BOTH_SIDES
    unused = installed().keys() - with_all_they_need(used_directly)
    return unused | THE_SAME_ON_BOTH_SIDES
