"""Finds the distributions that a patch drops: a fresh installation of the parent has them, and the patch's has not.

The user's environment still has them, so the user's run cannot show whether the patch does without them. Nothing is
resolved or fetched here. What a distribution brings along is read from the metadata of its installed version.

A *pin* (`locks/pins.py`) is what one entry of a lock or a requirements file asks for: a version, a range or an address.
The *closure* of some distributions is those and all that they require (`environment.py`).
"""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_maremark.source.trees.locks.pins import Declared, Pin

from .environment import THE_SAME_ON_BOTH_SIDES, closure, installed, installed_version
from .pin_choice import FileVersions
from .roles import is_auxiliary

Wanted = dict[str, frozenset[str]]
"""Maps each distribution that a side asks for to the extras with which it does."""


def dropped_distributions(
    files: Sequence[FileVersions], patch_pins: Mapping[str, Pin], projects: Collection[str]
) -> dict[str, str]:
    """Returns the dropped distributions, each with the path of the file through which the parent had it.

    `projects` are the distributions that the patch itself builds. What pytest and this plugin bring along does not
    count as kept, since the project's users need not have them.
    """
    wanted_by_parent: Wanted = {}
    wanted_by_patch: Wanted = {}
    file_by_name: dict[str, str] = {}
    for file in files:
        if not _is_for_the_code_or_its_tests(file.parent.file.path):
            continue
        for wanted, declared in ((wanted_by_parent, file.parent), (wanted_by_patch, file.patch)):
            for name, pin in _requirements_in(declared):
                wanted[name] = pin.extras | wanted.get(name, frozenset())
                file_by_name[name] = declared.file.path

    # The patch may remove a distribution, or only some of its extras.
    removed: Wanted = {}
    for name, extras in wanted_by_parent.items():
        if name not in wanted_by_patch or not extras <= wanted_by_patch[name]:
            removed[name] = extras
    if not removed:
        return {}

    def has_known_needs(name: str) -> bool:
        """Returns whether the installed metadata holds for the patch.

        That of the project itself, or of a version that the patch does not allow, may be the parent's.
        """
        if name in THE_SAME_ON_BOTH_SIDES or name in projects:
            return False
        return name not in patch_pins or patch_pins[name].allows_from_any_source(installed_version(name))

    kept = closure(wanted_by_patch, has_known_needs) | THE_SAME_ON_BOTH_SIDES
    dropped = {}
    for name, extras in removed.items():
        for need in closure({name: extras}, has_known_needs) - kept:
            if need not in projects:
                dropped[need] = file_by_name.get(need, file_by_name[name])
    return dropped


def _is_for_the_code_or_its_tests(path: str) -> bool:
    """Returns False for the requirements of the manual, an example or a tool, which are installed apart."""
    folder = posixpath.dirname(path)
    return folder.startswith("test") or not is_auxiliary(folder)


def _requirements_in(declared: Declared) -> Iterator[tuple[str, Pin]]:
    """Yields the distributions that a file has installed, each with its pin. A constraint installs nothing."""
    for pins in declared.lists.values():
        for name, pin in pins.items():
            if not pin.is_constraint:
                yield name, pin


def needed_by_the_rest(dropped: Collection[str], patch_pins: Mapping[str, Pin], projects: Collection[str]) -> set[str]:
    """Returns what the patch's side uses as it is installed, such as this plugin, and all which that requires.

    None of those can be hidden from the patch, even if the project has dropped it.
    """
    replaced = {name for name, pin in patch_pins.items() if not pin.allows(installed_version(name))}
    not_used_as_installed = {*dropped, *replaced, *projects}
    used_as_installed = installed().keys() - not_used_as_installed

    def is_followed(name: str) -> bool:
        # A dropped distribution that proves to be needed stays as it is installed, so its own needs count too.
        return name in dropped or name not in not_used_as_installed

    return closure(dict.fromkeys(used_as_installed), is_followed)
