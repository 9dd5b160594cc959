"""The settings under which uv fetches one distribution: the side's own, the machine's, and the source of its pin."""

import ast
import functools
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_maremark.source.trees.locks.pins import Index, Pin, PinFile, Source
from pytest_maremark.source.trees.locks.projects import Table

_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_INDEX_KEYS = {"index", "index-url", "extra-index-url", "find-links", "no-index"}
# Any other setting could change what is installed, as an override does, or describes a project that is not there.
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
# uv's strategies where several indexes have a name. pip takes the best version that suits this Python from any of them.
_AS_PIP_CHOOSES = "unsafe-best-match"
_FIRST_THAT_HAS_IT = "unsafe-first-match"


class Settings(NamedTuple):
    table: Table
    """For `[tool.uv]`."""
    environment: dict[str, str]

    @property
    def usable_table(self) -> Table:
        """pip passes over a folder of links that is not there, and uv does not."""
        tied = [source["index"] for source in self.table.get("sources", {}).values()]
        indexes = [
            one
            for one in self.table.get("index", ())
            if _exists(one["url"]) or one.get("name") in tied or one.get("default")
        ]
        return self.table | {"index": indexes, "find-links": list(filter(_exists, self.table.get("find-links", ())))}

    @property
    def places(self) -> list[object]:
        """All that decides where a distribution comes from."""
        return [self.table, *map(self.environment.get, _INDEX_VARIABLES), *map(_settings_in, _machines_files())]


def settings_for(name: str, pin: Pin, project: PinFile, empty_folder: Path) -> Settings:
    """`project` is the side's `pyproject.toml`. With a source that replaces them, no other index is asked."""
    source, table = pin.source, _projects_settings(project)
    environment = {key: value for key, value in os.environ.items() if key not in _DROPPED_VARIABLES}
    indexes = list(map(_as_entry, source.indexes))
    uv_has_indexes = any(map(environment.get, _INDEX_VARIABLES)) or _has_an_index(table)
    if not uv_has_indexes:
        table = _pips_settings() | table
    if source.role == "instead":
        environment = {key: value for key, value in environment.items() if key not in _INDEX_VARIABLES}
        # The first are kept for their passwords.
        kept = [one | {"explicit": True, "default": False} for one in table.get("index", ()) if "name" in one]
        kept += [{"url": empty_folder.as_uri(), "format": "flat", "default": True}]
        kept += [one for one in table.get("index", ()) if not source.indexes and one.get("format") == "flat"]
        table = {key: value for key, value in table.items() if key not in _INDEX_KEYS} | {"index": kept}
    if indexes:
        indexes[0].setdefault("name", "maremark")
        taken = {one.get("name") for one in indexes}
        table["index"] = [*indexes, *(one for one in table.get("index", ()) if one.get("name", "") not in taken)]
        # uv, Poetry and PDM rank their indexes, which keeps a stranger's higher version out of a range.
        is_ranked = any(index.name for index in source.indexes) or (uv_has_indexes and source.role == "beside")
        table["index-strategy"] = _FIRST_THAT_HAS_IT if is_ranked and not pin.version else _AS_PIP_CHOOSES
        environment |= dict(_poetrys_logins(source))
    if name and (source.role == "only" or (source.role == "instead" and len(indexes) == 1)):
        table["sources"] = {name: {"index": indexes[0]["name"] if indexes else "none"}}
        table.pop("no-index", None)
    return Settings(table, environment)


def _exists(url: str) -> bool:
    from urllib.request import url2pathname

    return not url.startswith("file://") or os.path.exists(url2pathname(url.removeprefix("file://")))


def _as_entry(index: Index) -> Table:
    entry = {"url": index.url, "format": "flat" if index.is_flat else "simple"}
    return entry | {"name": re.sub(r"[^\w-]", "-", index.name)} if index.name else entry


def _poetrys_logins(source: Source) -> Iterator[tuple[str, str]]:
    for name in (re.sub(r"\W", "_", index.name).upper() for index in source.indexes):
        for part in ("USERNAME", "PASSWORD"):
            if value := os.environ.get(f"POETRY_HTTP_BASIC_{name}_{part}"):
                yield f"UV_INDEX_{name}_{part}", value


def _settings_in(file: Path) -> Table:
    """With those for `uv pip` in place of the general ones."""
    if not file.is_file():
        return {}
    table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    table = table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table
    return {key: value for key, value in (table | table.get("pip", {})).items() if key in _KEPT_KEYS}


def _projects_settings(project: PinFile) -> Table:
    """As uv finds them: in the nearest folder that has any. They are used elsewhere, so paths become addresses."""
    folders = [Path(project.path).parent, *Path(project.path).parent.parents]
    paths = [(folder / name).as_posix() for folder in folders for name in ("uv.toml", "pyproject.toml")]
    if named := os.environ.get("UV_CONFIG_FILE"):
        paths = [os.path.abspath(named)]
    for file in (project._replace(path=path) for path in paths):
        if table := _settings_in(file.tree / file.path):
            return {key: _placed(value, file) if key in _INDEX_KEYS else value for key, value in table.items()}
    return {}


def _placed(value: Any, file: PinFile) -> Any:
    if isinstance(value, dict):
        return value | {"url": file.address(value["url"])}
    if isinstance(value, list):
        return [_placed(one, file) for one in value]
    return file.address(value) if isinstance(value, str) else value


def _machines_files() -> list[Path]:
    home = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    return [Path(folder, "uv", "uv.toml") for folder in (home, "/etc/xdg", "/etc")]


def _has_an_index(table: Table) -> bool:
    tables = (table, *map(_settings_in, _machines_files()))
    general = (one for table in tables for one in table.get("index", ()) if not one.get("explicit"))
    return any(general) or any(key in table for table in tables for key in _INDEX_KEYS - {"index"})


@functools.cache
def _asked_of_pip() -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"(?m)^(global|install|:env:)\.([\w-]+)=(.*)$", said)
    lines.sort(key=lambda line: ("global", "install", ":env:").index(line[0]))
    return {key: ast.literal_eval(value) for _, key, value in lines}


def _pips_settings() -> Table:
    """uv does not read them. They count where uv has no index of its own."""
    given = _asked_of_pip()

    def addresses(key: str) -> list[str]:
        return [
            one if "://" in one else Path(one).expanduser().absolute().as_uri() for one in given.get(key, "").split()
        ]

    indexes = [_as_entry(Index(url, is_flat=True)) for url in addresses("find-links")]
    table: Table = {
        "index-strategy": _AS_PIP_CHOOSES,
        "allow-insecure-host": given.get("trusted-host", "").split(),
    }
    if given.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        return table | {"no-index": True, "find-links": [one["url"] for one in indexes]}
    indexes += [{"url": url} for url in addresses("extra-index-url")]
    return table | {"index": indexes + [{"url": url, "default": True} for url in addresses("index-url")]}
