"""Reads PDM's files: `pdm.lock`, and the sources under `[tool.pdm]`.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). A `Source` says whether its indexes are searched `beside` the machine's own, `instead` of those, or as the
`only` ones for a distribution.
"""

import fnmatch
import tomllib
import urllib.parse

from packaging.utils import canonicalize_name

from .entries import Table, best_file, git_url, locked_pin, tool_table, with_subdirectory
from .pins import Declared, Index, PinFile, Source, expand_variables, is_pypi


def read_lock(declared: Declared) -> None:
    """Reads a `pdm.lock`, with a list for each marker.

    The lock does not say which index has a package, so that is taken from the `pyproject.toml` beside it.
    """
    pyproject = tomllib.loads(declared.file.beside("pyproject.toml").text())
    lock = tomllib.loads(declared.file.text())
    for package in lock.get("package", ()):
        name = package["name"]
        files = package.get("files", ())
        marker = package.get("marker", "")
        pin = locked_pin(package, (file.get("hash") for file in files))
        address = _address_of(package)
        if not address:
            file_addresses = (expand_variables(file["url"]) for file in files if "url" in file)
            pin = pin._replace(source=source_of(name, pyproject, declared.file), file=best_file(file_addresses))
        declared.add_at(name, address, pin, marker, label=marker)


def _address_of(package: Table) -> str:
    """Returns the address of an entry of the lock, which is empty for a release from an index."""
    if "git" in package:
        revision = package.get("revision") or package["ref"]
        return git_url(package["git"], revision, package.get("subdirectory"))
    path_or_url = package.get("path") or package.get("url") or ""
    return with_subdirectory(path_or_url, package)


def source_of(name: str, pyproject: Table, file: PinFile) -> Source:
    """Returns where PDM looks for a distribution. Relative paths in `pyproject` start at the folder of `file`.

    A distribution that some sources include by name comes from those alone. Any other comes from PyPI and every source
    that does not exclude it. A source with the name `pypi` takes PyPI's place.
    """
    sources = [source for source in tool_table(pyproject, "pdm").get("source", ()) if "url" in source]
    including = [source for source in sources if _has_pattern_for(name, source, "include_packages")]
    searched = including or [source for source in sources if not _has_pattern_for(name, source, "exclude_packages")]
    besides_pypi = [source for source in searched if not is_pypi(source["url"])]
    indexes = tuple(_as_index(source, file) for source in besides_pypi)

    if besides_pypi != searched:  # PyPI itself is among them.
        return Source(indexes, "beside")
    if len(including) == 1:
        return Source(indexes, "only")
    if including or any(source["name"] == "pypi" for source in besides_pypi):
        return Source(indexes, "instead")
    return Source(indexes, "beside")


def _has_pattern_for(name: str, source: Table, key: str) -> bool:
    """Returns whether one of the patterns that a source lists under `key` fits the distribution."""
    return any(fnmatch.fnmatch(canonicalize_name(name), pattern) for pattern in source.get(key, ()))


def _as_index(source: Table, file: PinFile) -> Index:
    return Index(_url_with_login(source, file), source["name"], is_flat=source.get("type") == "find_links")


def _url_with_login(source: Table, file: PinFile) -> str:
    """Returns the URL of a source, with its user name and password in it if it has any."""
    credentials = [expand_variables(source[key]) for key in ("username", "password") if key in source]
    login = ":".join(urllib.parse.quote(credential, safe="") for credential in credentials)
    url = file.address(source["url"].replace("file:///${PROJECT_ROOT}", "."))
    if not login:
        return url
    return url.replace("://", f"://{login}@", 1)
