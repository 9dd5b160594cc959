"""Reads Poetry's files: `poetry.lock`, and the dependencies and sources under `[tool.poetry]`.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). A `Source` says whether its indexes are searched `beside` the machine's own, or `instead` of those.
"""

import sys
import tomllib
from collections import Counter

from packaging.specifiers import InvalidSpecifier

from .entries import Table, address_in, as_list, as_table, git_url, locked_pin, with_subdirectory
from .pins import ANYWHERE, MAIN_LIST, Declared, Index, Pin, Source, is_pypi

# poetry.lock


def read_lock(declared: Declared) -> None:
    """Reads a `poetry.lock`. It may hold several versions of a distribution, so each marker has a list of its own."""
    lock = tomllib.loads(declared.file.text())
    # An older lock lists the files of all its packages in one table.
    files_by_name = lock.get("metadata", {}).get("files", {})
    versions_seen = Counter[str]()

    for package in lock.get("package", ()):
        name = package["name"]
        versions_seen[name] += 1
        files = package.get("files") or files_by_name.get(name, ())
        pin = locked_pin(package, (file["hash"] for file in files))

        source = package.get("source", {})
        address = ""
        if source.get("type") == "legacy":  # That is Poetry's word for an index other than PyPI.
            pin = pin._replace(source=Source.tied_to(source["url"], source.get("reference", "")))
        elif source.get("type") == "git":
            commit = source.get("resolved_reference") or source["reference"]
            address = git_url(source["url"], commit, source.get("subdirectory", ""))
        elif source:
            address = with_subdirectory(source["url"], source)

        for marker in _markers_of(package):
            # An older lock has no markers for the versions of one distribution, so their order tells them apart.
            label = marker or str(versions_seen[name])
            declared.add_at(name, address, pin, marker, label)


def _markers_of(package: Table) -> list[str]:
    """Returns the markers of an entry of the lock, which has one for each group or one for all. That may be empty."""
    markers = package.get("markers") or package.get("marker") or ""
    if isinstance(markers, dict):
        return list(markers.values())
    return [markers]


# [tool.poetry]


def add_dependencies(declared: Declared, settings: Table) -> None:
    """Adds the dependencies under `[tool.poetry]`, with a list for each group."""
    groups = {name: group.get("dependencies", {}) for name, group in settings.get("group", {}).items()}
    groups[MAIN_LIST] = settings.get("dependencies", {})
    groups["older"] = settings.get("dev-dependencies", {})  # Poetry had this table before it had groups.
    for label, entries_by_name in groups.items():
        for name in entries_by_name.keys() - {"python"}:
            for entry in as_list(entries_by_name[name]):
                _add_dependency(declared, name, as_table(entry), label, settings)


def _add_dependency(declared: Declared, name: str, entry: Table, label: str, settings: Table) -> None:
    """Adds one entry as a pin to the list `label`, unless it is for another Python."""
    from poetry.core.constraints.version import Version, parse_constraint

    python = sys.version_info
    this_python = Version.parse(f"{python.major}.{python.minor}.{python.micro}")
    if not parse_constraint(entry.get("python", "*")).allows(this_python):
        return

    urls_by_source = {source["name"]: source.get("url") for source in settings.get("source", ())}
    index_url = urls_by_source.get(entry.get("source"))
    # Poetry prints its own forms, such as `^1.2`, as plain comparisons.
    constraint = str(parse_constraint(entry.get("version", "*")))
    pin = Pin(
        _as_specifier(constraint),
        source=Source.tied_to(index_url, entry["source"]) if index_url else ANYWHERE,
        extras=frozenset(entry.get("extras", ())),
    )

    platform_marker = f"sys_platform == {entry['platform']!r}" if "platform" in entry else None
    marker = entry.get("markers", platform_marker)
    try:
        declared.add_at(name, address_in(entry), pin, marker, label)
    except InvalidSpecifier:  # The standard syntax cannot say all that Poetry's can, such as `||`.
        # Such an entry cannot be installed for a tree. Its text is kept, so that a change is reported as untested.
        declared.opaque[f"{name} {entry}"] = name


def _as_specifier(constraint: str) -> str:
    """Turns a constraint as Poetry prints it into the standard syntax."""
    if constraint == "*":
        return ""
    if constraint[0].isdigit():
        return f"=={constraint}"
    return constraint


def general_source(settings: Table) -> Source:
    """Returns where Poetry looks for a dependency that names no source of its own.

    A primary source takes PyPI's place, unless PyPI is listed too.
    """
    searched = [source for source in settings["source"] if source.get("priority") != "explicit"]
    besides_pypi = [source for source in searched if "url" in source and not is_pypi(source["url"])]
    indexes = tuple(Index(source["url"], source["name"]) for source in besides_pypi)

    has_a_primary = any(source.get("priority", "primary") in ("primary", "default") for source in besides_pypi)
    lists_pypi = besides_pypi != searched
    if has_a_primary and not lists_pypi:
        return Source(indexes, "instead")
    return Source(indexes, "beside")
