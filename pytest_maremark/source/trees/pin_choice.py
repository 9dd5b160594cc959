"""Chooses one dependency pin for each distribution on each side, where several files or lists have one.

A project may pin a distribution in its lock, in a requirements file for the manual, and as a range in `pyproject.toml`.
The list that counts is the one from which the installed environment was most likely made. It counts for both sides, so
that a difference between two lists is not mistaken for a bump.

A *pin* (`locks/pins.py`) is what one entry of a lock or a requirements file asks for: a version, a range or an address.
A file has a *list* of pins for each extra or group. A *bump* (`dependencies.py`) is a distribution whose pin differs
between the sides.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.source.trees.locks.pins import ANYWHERE, Declared, Pin, Source

from .environment import installed_version

_ROLES_BY_STRICTNESS = ("beside", "instead", "only")


class FileVersions(NamedTuple):
    """What one file declares in the parent, and what it declares in the patch."""

    parent: Declared
    patch: Declared


class _Entry(NamedTuple):
    """One distribution in one list of one file, with its pin on each side that has it."""

    name: str
    label: str
    parent_pin: Pin | None
    patch_pin: Pin | None

    @property
    def pins(self) -> list[Pin]:
        return [pin for pin in (self.parent_pin, self.patch_pin) if pin]

    @property
    def names_the_installed_version(self) -> bool:
        """Whether either side pins exactly the version that is installed."""
        return any(pin.version and pin.allows_from_any_source(installed_version(self.name)) for pin in self.pins)

    @property
    def is_changed(self) -> bool:
        """Whether the patch adds the pin, removes it, or changes what it asks for."""
        old = self.parent_pin
        new = self.patch_pin
        if old is None or new is None:
            return True
        return (old.specifier, old.url, old.hashes) != (new.specifier, new.url, new.hashes)


class _Rank(NamedTuple):
    """How likely an entry is to be the one that counts. A greater rank wins, and an earlier field weighs more."""

    names_the_installed_version: bool
    is_exact: bool
    """It names one version or an address, and not a range."""
    is_installed_and_changed: bool
    """Of two entries that both match the environment, the changed one must win, or its bump would go untested."""
    fit_of_its_file: float
    is_in_the_main_list: bool
    is_changed: bool


class _Candidate(NamedTuple):
    rank: _Rank
    entry: _Entry


def choose_pins(files: Sequence[FileVersions]) -> tuple[dict[str, Pin], dict[str, Pin]]:
    """Returns the pins that count for the parent, and those that count for the patch, by distribution."""
    candidates_by_name: dict[str, list[_Candidate]] = {}
    for file in files:
        entries = list(_entries_of(file))
        fit = _fit_to_the_environment(entries)
        for entry in entries:
            candidates_by_name.setdefault(entry.name, []).append(_Candidate(_rank_of(entry, fit), entry))

    parent_pins: dict[str, Pin] = {}
    patch_pins: dict[str, Pin] = {}
    for name, candidates in candidates_by_name.items():
        # The sort is stable, so the first of equal entries wins. Where only one side has the best entry, the next best
        # counts for the other side.
        for _rank, entry in sorted(candidates, key=lambda candidate: candidate.rank, reverse=True):
            if entry.parent_pin:
                parent_pins.setdefault(name, entry.parent_pin)
            if entry.patch_pin:
                patch_pins.setdefault(name, entry.patch_pin)
    return parent_pins, patch_pins


def _entries_of(file: FileVersions) -> Iterator[_Entry]:
    for label in dict.fromkeys([*file.parent.lists, *file.patch.lists]):
        parent_list = file.parent.lists.get(label, {})
        patch_list = file.patch.lists.get(label, {})
        for name in {*parent_list, *patch_list}:
            yield _Entry(name, label, parent_list.get(name), patch_list.get(name))


def _fit_to_the_environment(entries: list[_Entry]) -> float:
    """Returns roughly the share of a file's exact versions that are installed."""
    exactly_pinned = set()
    matching = set()
    for entry in entries:
        if any(pin.version for pin in entry.pins):
            exactly_pinned.add(entry.name)
        if entry.names_the_installed_version:
            matching.add(entry.name)
    # The added one avoids a division by zero, and ranks a long file that fits above a short one that fits.
    return len(matching) / (len(exactly_pinned) + 1)


def _rank_of(entry: _Entry, fit_of_its_file: float) -> _Rank:
    is_installed = entry.names_the_installed_version
    return _Rank(
        names_the_installed_version=is_installed,
        is_exact=any(pin.version or pin.url for pin in entry.pins),
        is_installed_and_changed=is_installed and entry.is_changed,
        fit_of_its_file=fit_of_its_file,
        is_in_the_main_list=not entry.label,
        is_changed=entry.is_changed,
    )


def with_sources(pins: dict[str, Pin], files: Sequence[Declared]) -> dict[str, Pin]:
    """Returns one side's pins, each with the hashes, address or indexes that any of that side's files gives for it.

    The chosen pin may say less than a file beside it does, as a constraint or the export of a lock does.
    """
    return {name: _with_its_source(pin, _all_pins_of(name, files)) for name, pin in pins.items()}


def _all_pins_of(name: str, files: Sequence[Declared]) -> list[Pin]:
    pins = []
    for declared in files:
        for pin_list in declared.lists.values():
            if name in pin_list:
                pins.append(pin_list[name])
    return pins


def _with_its_source(pin: Pin, other_pins: list[Pin]) -> Pin:
    """Returns the pin with what the other pins of the same distribution add about where it comes from."""
    if pin.version and not _identifies_its_files(pin):
        for other in other_pins:
            if other.version == pin.version and _identifies_its_files(other):
                pin = other
                break
    if pin.source != ANYWHERE or pin.url or pin.file:
        return pin
    sources = [pin.source, *(other.source for other in other_pins)]
    return pin._replace(source=max(sources, key=_strictness))


def _identifies_its_files(pin: Pin) -> bool:
    return bool(pin.hashes or pin.url or pin.file)


def _strictness(source: Source) -> tuple[int, int]:
    return _ROLES_BY_STRICTNESS.index(source.role), len(source.indexes)
