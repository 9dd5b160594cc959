"""Giving each tree its own version of a dependency whose pin changed, as a private package.

A distribution rarely comes alone. Its version may need other versions of its requirements than the installed ones.
It may also have *neighbours*: installed distributions with files in the same top-level package, which the private
package would otherwise shadow. Both are installed with it. A distribution that the patch drops is hidden from the
patch's tree.

A *pin* is what a tree's requirements or lock ask of one distribution. A *bump* is a distribution of which a side needs
something other than the installed version (`source/trees/dependencies.py`). A *private package* is a copy inside one
tree, which that tree imports in place of the installed one.
"""

from collections.abc import Collection
from importlib import metadata
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Bump
from pytest_maremark.source.trees.environment import (
    THE_SAME_ON_BOTH_SIDES,
    installed,
    installed_version,
    modules_of,
    needs_of,
    owners,
)
from pytest_maremark.source.trees.imports import SITE
from pytest_maremark.source.trees.locks.pins import Pin
from pytest_maremark.source.trees.private_packages import hide, install_privately

from .trees import Trees

# These index `Bump.pins`, `Bump.versions` and `Dependencies.pins`.
_PARENT = 0
_PATCH = 1


def waiting_bumps(trees: Trees) -> list[Bump]:
    """Returns the bumps that could be installed in the trees, and have not been so far."""
    bumps = trees.dependencies.bumps
    return [bump for bump in bumps if not bump.is_private and bump.name not in THE_SAME_ON_BOTH_SIDES]


def install_dependencies(trees: Trees, bumps: list[Bump]) -> None:
    """Installs these bumps in both trees, with the other bumps that they need or share a package with.

    What the patch drops is hidden last, since another bump may need it after all, or bring its modules.
    """
    waiting = {bump.name: bump for bump in waiting_bumps(trees)}
    pending = list(bumps)
    if any(bump.is_dropped for bump in bumps):
        # A distribution that is new in the patch may be what takes the place of the dropped one.
        for bump in waiting.values():
            if bump.pins[_PATCH] and bump.name not in trees.dependencies.pins[_PARENT]:
                pending.append(bump)

    for bump in pending:  # the list grows as the loop runs
        if bump.is_private:
            continue
        trees.request.progress.stage(f"installing {bump.id}")
        bump.is_private = True
        sides = [_PARENT] if bump.is_dropped else [_PARENT, _PATCH]
        for side in sides:
            needed_bumps = _Installation(trees, bump, side).run()
            pending += [waiting[name] for name in needed_bumps if name in waiting]

    for bump in pending:
        if bump.is_dropped and not _has_private_package(trees.patch, bump.name):
            bump.files |= _hide_installed_version(bump.name, trees.patch)


class _Wanted(NamedTuple):
    """A distribution that is to become a private package."""

    name: str
    pin: Pin | None
    """None stands for the installed version. Even that is copied, since where a module lies changes its time."""


class _Installation:
    """Installs one bump in one tree, with the distributions that must come with it and are no bumps themselves."""

    def __init__(self, trees: Trees, bump: Bump, side: int) -> None:
        self._trees = trees
        self._dependencies = trees.dependencies
        self._bump = bump
        self._side = side
        self._tree = trees.patch if side == _PATCH else trees.parent
        self._dropped: Collection[str] = trees.dependencies.dropped if side == _PATCH else ()
        """The distributions that this side does without, unless something turns out to need them."""
        self._other_bumps: set[str] = set()
        for other in trees.dependencies.bumps:
            is_dropped_here = side == _PATCH and other.is_dropped
            if other is not bump and not is_dropped_here:
                self._other_bumps.add(other.name)
        self._considered = {bump.name, *THE_SAME_ON_BOTH_SIDES}

    def run(self) -> set[str]:
        """Installs the bump, and returns the names of the other bumps that must come with it."""
        pending = [_Wanted(self._bump.name, self._bump.pins[self._side])]
        for wanted in pending:  # the list grows as the loop runs
            distribution = self._fetch(wanted)
            if distribution is not None:
                self._install(wanted, distribution)
                pending += self._companions_of(wanted, distribution)
        return self._considered & self._other_bumps

    def _fetch(self, wanted: _Wanted) -> metadata.Distribution | None:
        if wanted.pin is None:
            return installed().get(wanted.name)
        wants_the_latest = wanted.name in self._dependencies.given and not wanted.pin.version
        return self._dependencies.installer.get(self._tree, wanted.name, wanted.pin, afresh=wants_the_latest)

    def _install(self, wanted: _Wanted, distribution: metadata.Distribution) -> None:
        """Copies the distribution into the tree, and adds its files to the bump's."""
        bump = self._bump
        is_the_bump = wanted.name == bump.name
        bump.files |= install_privately(distribution, self._tree.folder, replaces=is_the_bump or wanted.pin is not None)
        if wanted.pin is None:
            return
        if is_the_bump and not (wanted.pin.url or wanted.pin.version):  # the pin left the version open
            bump.versions[self._side] = distribution.version
        bump.files |= _hide_installed_version(wanted.name, self._tree)

    def _companions_of(self, wanted: _Wanted, distribution: metadata.Distribution) -> list[_Wanted]:
        """Returns the requirements and neighbours of a distribution that must be installed too, each only once."""
        required_pins: dict[str, Pin] = {}
        if wanted.pin is not None:
            for requirement in needs_of(distribution, wanted.pin.extras):
                required_pins[canonicalize_name(requirement.name)] = _pin_for(requirement, needed_by=wanted.pin)
        neighbours = _neighbours(modules_of(distribution)).difference(self._dropped)

        companions = []
        for name in sorted({*required_pins, *neighbours} - self._considered):
            self._considered.add(name)
            if name in self._other_bumps or _is_the_project(self._trees, name):
                continue
            required = required_pins.get(name)
            if required is not None and not required.allows(installed_version(name)):
                locked = self._dependencies.pins[self._side].get(name)
                companions.append(_Wanted(name, _reconciled(required, locked)))
            elif name in neighbours or name in self._dropped:
                companions.append(_Wanted(name, None))
        return companions


def _pin_for(requirement: Requirement, needed_by: Pin) -> Pin:
    """Returns a requirement as a pin, which is looked for in the same place as the distribution that needs it."""
    return Pin(
        specifier=str(requirement.specifier),
        url=requirement.url or "",
        source=needed_by.source,
        extras=frozenset(requirement.extras),
    )


def _reconciled(required: Pin, locked: Pin | None) -> Pin:
    """Returns the pin to install, given what a distribution requires and what the side itself pins.

    A lock may override what a distribution asks for, so an entry with an address or with hashes always wins.
    """
    if locked is None:
        return required
    if locked.url or locked.hashes or required.allows(locked.version):
        return locked
    return required._replace(source=locked.source)


def _hide_installed_version(name: str, tree: Checkout) -> set[str]:
    """Hides from a tree the modules of an installed distribution that nothing else has. Returns the marks' files."""
    modules = modules_of(installed()[name]) if name in installed() else set()
    exclusive_modules = modules.difference(tree.import_pins().packages)
    for neighbour in _neighbours(modules) - {name}:
        exclusive_modules -= modules_of(installed()[neighbour])
    return hide(exclusive_modules, tree.folder)


def _neighbours(modules: set[str]) -> set[str]:
    """Returns the installed distributions with files in the same top-level packages as these modules."""
    distributions: set[str] = set()
    for module in modules:
        top_level_package = module.partition(".")[0]
        distributions.update(owners().get(top_level_package, ()))
    return distributions


def _has_private_package(tree: Checkout, name: str) -> bool:
    return any(metadata.distributions(name=name, path=[str(tree.folder / SITE)]))


def _is_the_project(trees: Trees, name: str) -> bool:
    """Says whether this is the project itself. It is left alone, since its installed metadata may be the parent's."""
    return any(canonicalize_name(project) == name for project in trees.patch.import_pins().projects)
