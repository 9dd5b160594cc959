"""Reads `pylock.toml`, the standard lock file.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). A *marker* is an environment marker, such as `python_version < "3.12"`.
"""

import tomllib
from collections.abc import Iterator

from .entries import PYPIS_FILES, Table, best_file, locked_pin, with_subdirectory
from .pins import Declared, Pin, PinFile, Source


def read_lock(declared: Declared) -> None:
    """Reads a standard lock, with a list for each marker."""
    file = declared.file
    lock = tomllib.loads(file.text())
    for package in lock.get("packages", ()):
        archives = _archives_of(package)
        pin = locked_pin(package, _hashes_of(archives))

        # An entry has one of these tables if it is not a release from an index.
        direct_source = package.get("vcs") or package.get("archive") or package.get("directory") or {}
        address = direct_source.get("path") or direct_source.get("url") or ""
        if "vcs" in package:
            address = f"{direct_source['type']}+{file.address(address)}@{direct_source['commit-id']}"
        elif not direct_source:
            pin = _with_index_and_file(pin, package, archives, file)

        marker = package.get("marker", "")
        declared.add_at(package["name"], with_subdirectory(address, direct_source), pin, marker, label=marker)


def _archives_of(package: Table) -> list[Table]:
    """Returns the tables of an entry's wheels and source archives."""
    archives = [*package.get("wheels", ())]
    for key in ("sdist", "archive"):
        if package.get(key):
            archives.append(package[key])
    return archives


def _hashes_of(archives: list[Table]) -> Iterator[str]:
    for archive in archives:
        for algorithm, digits in archive.get("hashes", {}).items():
            yield f"{algorithm}:{digits}"


def _with_index_and_file(pin: Pin, package: Table, archives: list[Table], file: PinFile) -> Pin:
    """Returns the pin of a release with the file that suits this machine, and with the index that the entry names."""
    addresses = [file.address(archive.get("path") or archive["url"]) for archive in archives]
    pin = pin._replace(file=best_file(addresses))
    index = package.get("index")
    if index:
        return pin._replace(source=Source.tied_to(file.address(index)))
    if pin.file or all(address.startswith(PYPIS_FILES) for address in addresses):
        return pin
    # No file is for this machine. The pin names one all the same, so that no package of that name from an index can
    # stand in for it.
    return pin._replace(file=addresses[0])
