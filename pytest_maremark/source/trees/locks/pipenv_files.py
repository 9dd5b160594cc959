"""Reads Pipenv's files. A `Pipfile` has the same entries as its lock, but in TOML and with ranges.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). An entry that cannot be installed for a tree is noted there as *opaque*.
"""

import json
import tomllib

from .entries import Table, as_table, git_url, with_subdirectory
from .pins import ANYWHERE, Declared, Pin, Source

# Every other table at the top of either file is a category of packages.
_TABLES_WITHOUT_PACKAGES = {"requires", "scripts", "pipenv"}

# No side can be given a package from these systems of version control.
_UNSUPPORTED_SYSTEMS = {"hg", "svn", "bzr"}


def read_pipfile_or_lock(declared: Declared) -> None:
    """Reads a `Pipfile` or a `Pipfile.lock`, with a list for each category of packages."""
    text = declared.file.text()
    if declared.file.name.endswith(".lock"):
        tables = json.loads(text or "{}")
        sources = tables.pop("_meta", {}).get("sources", ())
    else:
        tables = tomllib.loads(text)
        sources = tables.pop("source", ())
    urls_by_index = {source.get("name"): declared.file.address(source["url"]) for source in sources}

    for category in tables.keys() - _TABLES_WITHOUT_PACKAGES:
        for name, entry in tables[category].items():
            _add_entry(declared, name, as_table(entry), category, urls_by_index)


def _add_entry(declared: Declared, name: str, entry: Table, category: str, urls_by_index: dict[str, str]) -> None:
    # An entry that names no index comes from the first one.
    first_index = next(iter(urls_by_index), "")
    index = entry.get("index") or first_index
    pin = Pin(
        entry.get("version", "").removeprefix("*"),
        hashes=frozenset(entry.get("hashes", ())),
        source=Source.tied_to(urls_by_index[index], index) if index in urls_by_index else ANYWHERE,
        extras=frozenset(entry.get("extras", ())),
    )

    if "git" in entry:
        address = git_url(entry["git"], entry.get("ref"), entry.get("subdirectory"))
    else:
        address = with_subdirectory(entry.get("file") or entry.get("path") or "", entry)

    is_index_known = index in urls_by_index or index in ("", "pypi")
    has_a_known_origin = bool(address) or is_index_known
    if has_a_known_origin and _UNSUPPORTED_SYSTEMS.isdisjoint(entry):
        declared.add_at(name, address, pin, entry.get("markers"), label=category)
    else:
        declared.opaque[f"{name} {entry}"] = name
