"""Works out the settings under which uv fetches one distribution, and above all which indexes it may ask.

They are put together in layers:

1. The side's own settings for uv come first. uv reads those of the machine by itself.
2. Where neither gives uv an index, pip's settings supply them.
3. The source of the dependency pin adds its indexes in front. If it replaces the others, they are shut out, so that a
   stranger's package of the same name is never fetched.

A *pin* (`locks/pins.py`) is what one entry of a lock or a requirements file asks for: a version, a range or an address.
Its `Source` has the indexes that its file names, and a *role*: they are searched `beside` the machine's own, `instead`
of those, or as the `only` ones for this distribution.
"""

import ast
import functools
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from pytest_maremark.source.trees.locks.entries import Table
from pytest_maremark.source.trees.locks.pins import Index, Pin, PinFile, Source

_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_INDEX_KEYS = {"index", "index-url", "extra-index-url", "find-links", "no-index"}

# Only these of uv's settings are passed on. Any other could change what is installed, as an override does, or describes
# a project that is not there. The same goes for the variables that are dropped.
_KEPT_KEYS = _INDEX_KEYS | {
    *("index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "system-certs", "offline"),
    *("http-proxy", "https-proxy", "no-proxy", "no-build", "no-build-isolation", "no-build-isolation-package"),
    *("config-settings", "extra-build-dependencies", "extra-build-variables", "exclude-newer"),
    *("exclude-newer-package", "build-constraint-dependencies", "config-settings-package"),
}
_DROPPED_VARIABLES = {
    *("UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_NO_VERIFY_HASHES", "UV_REQUIRE_HASHES", "UV_NO_SOURCES"),
    *("UV_NO_SOURCES_PACKAGE", "UV_NO_CONFIG", "UV_CONFIG_FILE", "UV_PROJECT", "UV_WORKING_DIR"),
}

# These are uv's strategies for a name that several indexes have. pip takes the best version that suits this Python from
# any of them.
_AS_PIP_CHOOSES = "unsafe-best-match"
_FIRST_THAT_HAS_IT = "unsafe-first-match"

# A setting in a later one of these sections of pip's configuration overrides one in an earlier section.
_PIP_SECTIONS = ("global", "install", ":env:")
_PIP_SETTING = re.compile(r"(?m)^(global|install|:env:)\.([\w-]+)=(.*)$")


class Settings(NamedTuple):
    """The settings and the environment for one run of uv."""

    table: Table
    """The content of `[tool.uv]`."""
    environment: dict[str, str]

    @property
    def usable_table(self) -> Table:
        """The table without the local folders that do not exist. pip passes over such a folder, and uv does not.

        An index stays if it is the default or the distribution is tied to it, since no other may take its place.
        """
        tied_names = [source["index"] for source in self.table.get("sources", {}).values()]
        indexes = []
        for index in self.table.get("index", ()):
            if not _is_a_missing_folder(index["url"]) or index.get("name") in tied_names or index.get("default"):
                indexes.append(index)
        links = [url for url in self.table.get("find-links", ()) if not _is_a_missing_folder(url)]
        return self.table | {"index": indexes, "find-links": links}

    @property
    def places(self) -> list[object]:
        """All that decides where a distribution comes from, for the key of the cache."""
        variables = [self.environment.get(name) for name in _INDEX_VARIABLES]
        return [self.table, *variables, *_machines_settings()]


def settings_for(name: str, pin: Pin, pyproject: PinFile, empty_folder: Path) -> Settings:
    """Returns the settings under which uv is to fetch a pin of the side that `pyproject` belongs to.

    `name` is empty if the pin has an address, and so needs no index for itself. `empty_folder` serves as an index that
    has nothing.
    """
    source = pin.source
    table = _projects_settings(pyproject)
    environment = {key: value for key, value in os.environ.items() if key not in _DROPPED_VARIABLES}

    uv_has_indexes = any(environment.get(key) for key in _INDEX_VARIABLES) or _has_an_index(table)
    if not uv_has_indexes:
        table = _pips_settings() | table

    if source.role == "instead":
        environment = {key: value for key, value in environment.items() if key not in _INDEX_VARIABLES}
        table = _with_indexes_shut_out(table, source, empty_folder)

    first_index_name = "none"  # No index has this name, so a distribution that is tied to it cannot be fetched.
    if source.indexes:
        indexes = [_as_entry(index) for index in source.indexes]
        first_index_name = indexes[0].setdefault("name", "maremark")
        taken_names = {index.get("name") for index in indexes}
        other_indexes = [index for index in table.get("index", ()) if index.get("name", "") not in taken_names]
        table["index"] = indexes + other_indexes
        table["index-strategy"] = _strategy_for(pin, uv_has_indexes=uv_has_indexes)
        environment |= _poetrys_logins(source)

    has_a_single_index = source.role == "only" or (source.role == "instead" and len(source.indexes) == 1)
    if name and has_a_single_index:
        table["sources"] = {name: {"index": first_index_name}}
        table.pop("no-index", None)
    return Settings(table, environment)


def _with_indexes_shut_out(table: Table, source: Source, empty_folder: Path) -> Table:
    """Returns the table with none of its indexes open to a search, and with an empty folder in the place of PyPI."""
    configured = table.get("index", ())
    # The named indexes are kept for their passwords. uv searches an explicit index only for what is tied to it.
    indexes = [index | {"explicit": True, "default": False} for index in configured if "name" in index]
    indexes.append({"url": empty_folder.as_uri(), "format": "flat", "default": True})
    if not source.indexes:
        # A bare `--no-index` leaves the folders of links in use.
        indexes += [index for index in configured if index.get("format") == "flat"]
    other_settings = {key: value for key, value in table.items() if key not in _INDEX_KEYS}
    return other_settings | {"index": indexes}


def _strategy_for(pin: Pin, *, uv_has_indexes: bool) -> str:
    """Returns how uv is to choose among the indexes, which is as the tool does that the pin was written for.

    uv, Poetry and PDM rank their indexes, which keeps a stranger's higher version out of a range. An index with a name
    comes from one of these tools.
    """
    has_named_indexes = any(index.name for index in pin.source.indexes)
    is_beside_uvs_indexes = uv_has_indexes and pin.source.role == "beside"
    is_ranked = has_named_indexes or is_beside_uvs_indexes
    if is_ranked and not pin.version:
        return _FIRST_THAT_HAS_IT
    return _AS_PIP_CHOOSES


def _is_a_missing_folder(url: str) -> bool:
    from urllib.request import url2pathname

    return url.startswith("file://") and not os.path.exists(url2pathname(url.removeprefix("file://")))


def _as_entry(index: Index) -> Table:
    """Returns an index as an entry of `[[tool.uv.index]]`."""
    entry = {"url": index.url, "format": "flat" if index.is_flat else "simple"}
    if index.name:
        entry["name"] = re.sub(r"[^\w-]", "-", index.name)
    return entry


def _poetrys_logins(source: Source) -> dict[str, str]:
    """Returns the logins that Poetry's variables hold for a source's indexes, under the names that uv reads."""
    variables = {}
    for index in source.indexes:
        name = re.sub(r"\W", "_", index.name).upper()
        for part in ("USERNAME", "PASSWORD"):
            value = os.environ.get(f"POETRY_HTTP_BASIC_{name}_{part}")
            if value:
                variables[f"UV_INDEX_{name}_{part}"] = value
    return variables


# uv's own settings


def _settings_in(file: Path) -> Table:
    """Returns the kept settings of a `uv.toml` or `pyproject.toml`. Those for `uv pip` override the general ones."""
    if not file.is_file():
        return {}
    table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    if file.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    table = table | table.get("pip", {})
    return {key: value for key, value in table.items() if key in _KEPT_KEYS}


def _projects_settings(pyproject: PinFile) -> Table:
    """Returns the settings of the first of a side's files that has any.

    uv runs in another folder, so the paths of indexes are turned into addresses.
    """
    for path in _paths_of_settings(pyproject):
        file = pyproject._replace(path=path)
        table = _settings_in(file.tree / file.path)
        if table:
            return {key: _with_addresses(value, file) if key in _INDEX_KEYS else value for key, value in table.items()}
    return {}


def _paths_of_settings(pyproject: PinFile) -> list[str]:
    """Returns the files in which uv would look for a project's settings, the nearest first."""
    named_file = os.environ.get("UV_CONFIG_FILE")
    if named_file:
        return [os.path.abspath(named_file)]
    paths = []
    for folder in Path(pyproject.path).parents:
        paths.append((folder / "uv.toml").as_posix())
        paths.append((folder / "pyproject.toml").as_posix())
    return paths


def _with_addresses(value: Any, file: PinFile) -> Any:
    """Returns the value of a setting about indexes, with each path in it as an address that holds in any folder."""
    if isinstance(value, dict):
        return value | {"url": file.address(value["url"])}
    if isinstance(value, list):
        return [_with_addresses(item, file) for item in value]
    if isinstance(value, str):
        return file.address(value)
    return value


def _machines_settings() -> list[Table]:
    """Returns the settings of each `uv.toml` that the user or the system may have."""
    users_folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    return [_settings_in(Path(folder, "uv", "uv.toml")) for folder in (users_folder, "/etc/xdg", "/etc")]


def _has_an_index(projects_table: Table) -> bool:
    """Returns whether the project or the machine tells uv where to search. An explicit index is not searched."""
    for table in (projects_table, *_machines_settings()):
        searched_indexes = [index for index in table.get("index", ()) if not index.get("explicit")]
        if any(searched_indexes) or not table.keys().isdisjoint(_INDEX_KEYS - {"index"}):
            return True
    return False


# pip's settings


@functools.cache
def _asked_of_pip() -> dict[str, str]:
    """Returns the settings that `pip install` would use, from all of pip's files and variables."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    listed = _PIP_SETTING.findall(output)
    settings = {}
    for wanted_section in _PIP_SECTIONS:
        for section, key, quoted_value in listed:
            if section == wanted_section:
                settings[key] = ast.literal_eval(quoted_value)
    return settings


def _pips_settings() -> Table:
    """Returns pip's settings about indexes as a table for uv, which does not read them by itself."""
    settings = _asked_of_pip()
    links = _addresses_in(settings.get("find-links", ""))
    table: Table = {
        "index-strategy": _AS_PIP_CHOOSES,
        "allow-insecure-host": settings.get("trusted-host", "").split(),
    }
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        return table | {"no-index": True, "find-links": links}

    indexes = [_as_entry(Index(url, is_flat=True)) for url in links]
    indexes += [{"url": url} for url in _addresses_in(settings.get("extra-index-url", ""))]
    indexes += [{"url": url, "default": True} for url in _addresses_in(settings.get("index-url", ""))]
    return table | {"index": indexes}


def _addresses_in(setting: str) -> list[str]:
    """Returns the URLs and paths in the value of one of pip's settings, all as URLs."""
    addresses = []
    for word in setting.split():
        if "://" in word:
            addresses.append(word)
        else:
            addresses.append(Path(word).expanduser().absolute().as_uri())
    return addresses
