"""Reads uv's files: `uv.lock`, and the constraints, overrides and sources under `[tool.uv]`.

A lock of uv covers every platform and every extra, so it may hold several versions of one distribution. `uv export` is
asked which of them this machine gets. Their hashes and addresses are then taken from the lock itself.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). An entry that cannot be installed for a tree is noted there as *opaque*.
"""

import os
import tomllib
import urllib.parse
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_maremark.source.trees import uv

from .entries import Table, add_lists, address_in, as_list, best_file, git_url, locked_pin, with_subdirectory
from .pins import MAIN_LIST, Declared, Pin, PinFile, Source, applies, is_pypi

# With these, uv reads the lock as it is and prints bare requirements. It uses no network and no settings.
_EXPORT_COMMAND = (
    *("export", "--frozen", "--offline", "--no-config"),
    *("--no-hashes", "--no-header", "--no-annotate", "--no-emit-workspace", "--format=requirements.txt"),
)

# A source in the lock that is neither git nor a registry has its address under one of these keys.
_ADDRESS_KEYS = ("url", "path", "directory", "editable", "virtual")


# uv.lock


def read_lock(declared: Declared) -> None:
    """Reads the entries of a `uv.lock` that this machine gets.

    If uv cannot say which those are, as for a lock that is newer than itself, all of them count. Each version then has
    a list of its own.
    """
    lock = tomllib.loads(declared.file.text())
    packages = [package for package in lock.get("package", ()) if _is_resolved_for_this_machine(package)]
    if not packages:
        return

    for label, options in _selections_of_extras(lock):
        exported = _export(declared.file, options)
        for package in packages:
            address, pin = _address_and_pin(package, declared.file)
            name = package["name"]
            if exported is not None and not _is_exported(address, pin, exported.get(name, [])):
                continue
            list_label = label if exported else package.get("version", "")
            declared.add_at(name, address, pin, label=list_label)


def _is_resolved_for_this_machine(package: Table) -> bool:
    markers = package.get("resolution-markers")
    return not markers or any(applies(marker) for marker in markers)


def _selections_of_extras(lock: Table) -> Iterator[tuple[str, list[str]]]:
    """Yields a label and the options of `uv export` for each selection of extras and groups that is to be read.

    All are selected at once. Of those that exclude each other, one is selected at a time.
    """
    rivals: set[str] = set()
    for conflict in lock.get("conflicts", ()):
        for item in conflict:
            rivals.update(f"{kind}={item[kind]}" for kind in ("extra", "group") if kind in item)

    everything = ["--all-packages", "--all-extras", "--all-groups"]
    if not rivals:
        yield MAIN_LIST, everything
    for chosen in sorted(rivals):
        without_the_others = [f"--no-{rival}" for rival in rivals - {chosen}]
        yield chosen, everything + without_the_others


def _export(file: PinFile, options: list[str]) -> dict[str, list[Requirement]] | None:
    """Returns the requirements that uv derives from a lock for this machine, by name, or None if uv fails."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    try:
        output = uv.run([*_EXPORT_COMMAND, *options], file.folder, environment)
    except uv.Refused:
        return None

    requirements_by_name: dict[str, list[Requirement]] = {}
    for line in output.splitlines():
        # The other lines are options, paths and bare URLs.
        starts_with_a_name = line[:1].isalnum() and ":" not in line.split()[0]
        if starts_with_a_name:
            requirement = Requirement(line)
            if applies(requirement.marker):
                requirements_by_name.setdefault(requirement.name, []).append(requirement)
    return requirements_by_name


def _is_exported(address: str, pin: Pin, requirements: list[Requirement]) -> bool:
    """Returns whether an entry of the lock is among the requirements that uv exported under its name."""
    if not address:
        return any(str(requirement.specifier) == pin.specifier for requirement in requirements)
    if "://" not in address:
        return True  # uv exports a path without a name, so there is nothing to match it with.
    return any(requirement.url for requirement in requirements)


def _address_and_pin(package: Table, file: PinFile) -> tuple[str, Pin]:
    """Returns the address of an entry of the lock, which is empty for a release from an index, and its pin."""
    source = package["source"]
    archives = [*package.get("wheels", ())]
    if package.get("sdist"):
        archives.append(package["sdist"])
    pin = locked_pin(package, (archive.get("hash") for archive in archives))

    if "git" in source:
        return _git_address(source["git"]), pin
    if "registry" not in source:
        for key in _ADDRESS_KEYS:
            if key in source:
                return with_subdirectory(source[key], source), pin
        raise ValueError(f"the source of {package['name']} is of no known kind")

    registry = source["registry"]
    if is_pypi(registry):
        return "", pin
    addresses = (_address_of_archive(archive, registry, file) for archive in archives)
    return "", pin._replace(source=Source.tied_to(file.address(registry)), file=best_file(addresses))


def _git_address(locked_url: str) -> str:
    """Turns the lock's `URL?subdirectory=FOLDER#COMMIT` into the address that a requirement has."""
    url = urllib.parse.urlsplit(locked_url)
    folder = urllib.parse.parse_qs(url.query).get("subdirectory", [""])[0]
    repository = locked_url.partition("#")[0].partition("?")[0]
    return git_url(repository, url.fragment, folder)


def _address_of_archive(archive: Table, registry: str, file: PinFile) -> str:
    """Returns the URL of a wheel or a source archive. In a local registry, the lock has only its relative path."""
    url: str | None = archive.get("url")
    return url or file.address(os.path.join(registry, archive["path"]))


# [tool.uv]


def apply_settings(declared: Declared, settings: Table, text: str) -> None:
    """Applies `[tool.uv]` to the pins that were read from a `pyproject.toml` with this text."""
    _apply_constraints_and_overrides(declared, settings, text)
    indexes_by_name = {index.get("name"): index for index in settings.get("index", ())}
    for name, sources in settings.get("sources", {}).items():
        for source in as_list(sources):
            if applies(source.get("marker")):
                _apply_source(declared, name, source, indexes_by_name)


def _apply_constraints_and_overrides(declared: Declared, settings: Table, text: str) -> None:
    """Narrows or replaces the pin of a distribution in every list that has it.

    The distribution may also be an indirect dependency, so the main list gets a constraint for it in any case.
    """
    limits = Declared(declared.file, wrong=declared.wrong)  # Their mistakes count as the file's.
    lists = {
        "constraints": settings.get("constraint-dependencies", ()),
        "overrides": settings.get("override-dependencies", ()),
    }
    add_lists(limits, lists, text, Pin(is_constraint=True))

    declared.lists.setdefault(MAIN_LIST, {})
    for label, pins in declared.lists.items():
        for name, constraint in limits.lists["constraints"].items():
            if name in pins or label == MAIN_LIST:
                declared.add(name, constraint, label=label)
        for name, override in limits.lists["overrides"].items():
            if name in pins or label == MAIN_LIST:
                pins[name] = override._replace(is_constraint=name not in pins)


def _apply_source(declared: Declared, name: str, source: Table, indexes_by_name: dict[str, Table]) -> None:
    """Applies one entry of `[tool.uv.sources]` to the distribution's pin in each list that the entry is meant for.

    The pin is taken out and added again with its source. It stays out if it is a member of the workspace, which is the
    project's own code, or if it names an index that this file does not define.
    """
    only_for = source.get("extra") or source.get("group")
    canonical_name = canonicalize_name(name)
    for label, pins in list(declared.lists.items()):
        extra_or_group = label.partition(" ")[2]
        if only_for not in (None, extra_or_group) or canonical_name not in pins:
            continue
        pin = pins.pop(canonical_name)

        index = indexes_by_name.get(source.get("index", ""))
        if index:
            url = declared.file.address(index["url"])
            is_flat = index.get("format") == "flat"
            pin = pin._replace(source=Source.tied_to(url, index["name"], is_flat=is_flat))

        if "index" in source and not index:
            declared.opaque[f"{name} {source} {pin.specifier}"] = name
        elif not source.get("workspace"):
            declared.add_at(name, address_in(source), pin, label=label)
