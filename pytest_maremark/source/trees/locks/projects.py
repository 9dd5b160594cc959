"""A project's own ranges, in `pyproject.toml`, `setup.cfg` and `setup.py`, with their sources."""

import configparser
import fnmatch
import re
import sys
import tomllib
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

from packaging.specifiers import InvalidSpecifier
from packaging.utils import canonicalize_name

from . import setup_script
from .pins import ANYWHERE, Declared, Index, Pin, PinFile, Source, applies, expanded, is_pypi

Table = dict[str, Any]


def git_url(repository: str, revision: str | None, folder: str | None) -> str:
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", expanded(repository).removeprefix("git+"))
    return f"git+{url}{f'@{revision}' if revision else ''}{f'#subdirectory={folder}' if folder else ''}"


def _tool(table: Table, name: str) -> Table:
    return dict(table.get("tool", {}).get(name, {}))


def read_pyproject(declared: Declared) -> None:
    table = tomllib.loads(text := declared.file.text())
    project, uv, poetry = table.get("project", {}), _tool(table, "uv"), _tool(table, "poetry")
    lists = {"": project.get("dependencies", ()), "uv's": uv.get("dev-dependencies", ())}
    groups = project.get("optional-dependencies"), table.get("dependency-groups")
    for kind, named in enumerate((*groups, _tool(table, "pdm").get("dev-dependencies"))):
        lists |= {f"{kind} {name}": listed for name, listed in (named or {}).items()}
    _add_lists(declared, lists, text)
    poetry_groups = {name: group.get("dependencies", {}) for name, group in poetry.get("group", {}).items()}
    poetry_groups |= {"": poetry.get("dependencies", {}), "older": poetry.get("dev-dependencies", {})}
    for label, entries in poetry_groups.items():
        for name in entries.keys() - {"python"}:
            for entry in _as_list(entries[name]):
                _add_poetry(declared, name, {"version": entry} if isinstance(entry, str) else entry, label, poetry)
    _apply_uvs_settings(declared, uv, text)
    for pins in declared.lists.values():
        for name, pin in pins.items():
            if pin.source == ANYWHERE:
                source = _poetry_source(poetry) if poetry.get("source") else pdm_source(table, name, declared.file)
                pins[name] = pin._replace(source=source)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _add_lists(declared: Declared, lists: Mapping[str, Iterable[object]], text: str, like: Pin = Pin()) -> None:  # noqa: B008
    for label, listed in lists.items():
        for one in (one for one in listed if isinstance(one, str)):
            place = f"{declared.file.path}:{text.count(chr(10), 0, max(0, text.find(one))) + 1}"
            if one.startswith("-e "):  # PDM's
                declared.add_at("", one.removeprefix("-e ").rpartition(" @ ")[2], like)
            else:
                declared.add_requirement(one, place, label, like)


def _apply_uvs_settings(declared: Declared, uv: Table, text: str) -> None:
    limits = Declared(declared.file, wrong=declared.wrong)
    kinds = {kind: uv.get(f"{kind}-dependencies", ()) for kind in ("constraint", "override")}
    _add_lists(limits, kinds, text, Pin(is_constraint=True))
    for label, pins in (declared.lists | {"": declared.lists[""]}).items():
        for name, pin in limits.lists["constraint"].items():
            if name in pins or not label:
                declared.add(name, pin, label=label)
        for name, pin in limits.lists["override"].items():
            if name in pins or not label:
                pins[name] = pin._replace(is_constraint=name not in pins)
    indexes = {one.get("name"): one for one in uv.get("index", ())}
    for name, entries in uv.get("sources", {}).items():
        for entry in (entry for entry in _as_list(entries) if applies(entry.get("marker"))):
            for label, pins in list(declared.lists.items()):
                only_for = entry.get("extra") or entry.get("group")
                if only_for in (None, label.partition(" ")[2]) and canonicalize_name(name) in pins:
                    pin = pins.pop(canonicalize_name(name))
                    if index := indexes.get(entry.get("index", "")):
                        url, is_flat = declared.file.address(index["url"]), index.get("format") == "flat"
                        pin = pin._replace(source=Source.tied_to(url, index["name"], is_flat=is_flat))
                    if "index" in entry and not index:
                        declared.opaque[f"{name} {entry} {pin.specifier}"] = name
                    elif not entry.get("workspace"):
                        declared.add_at(name, _address_in(entry), pin, label=label)


def _address_in(entry: Table) -> str:
    """uv and Poetry use the same keys."""
    if "git" in entry:
        revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
        return git_url(entry["git"], revision, entry.get("subdirectory"))
    return str(entry.get("url") or entry.get("path") or "")


def _add_poetry(declared: Declared, name: str, entry: Table, label: str, poetry: Table) -> None:
    from poetry.core.constraints.version import Version, parse_constraint

    here = Version.parse(".".join(map(str, sys.version_info[:3])))
    if not parse_constraint(entry.get("python", "*")).allows(here):
        return
    sources = {one["name"]: one.get("url") for one in poetry.get("source", ())}
    url, allowed = sources.get(entry.get("source")), str(parse_constraint(entry.get("version", "*")))
    pin = Pin(
        "" if allowed == "*" else f"=={allowed}" if allowed[0].isdigit() else allowed,
        source=Source.tied_to(url, entry["source"]) if url else ANYWHERE,
        extras=frozenset(entry.get("extras", ())),
    )
    platform = f"sys_platform == {entry['platform']!r}" if "platform" in entry else None
    try:
        declared.add_at(name, _address_in(entry), pin, entry.get("markers", platform), label)
    except InvalidSpecifier:  # as with `||`
        declared.opaque[f"{name} {entry}"] = name


def _poetry_source(poetry: Table) -> Source:
    """A primary source takes PyPI's place."""
    listed = [one for one in poetry["source"] if one.get("priority") != "explicit"]
    own = [one for one in listed if "url" in one and not is_pypi(one["url"])]
    has_primary = any(one.get("priority", "primary") in ("primary", "default") for one in own)
    indexes = tuple(Index(one["url"], one["name"]) for one in own)
    return Source(indexes, "instead" if has_primary and own == listed else "beside")


def pdm_source(pyproject: Table, name: str, file: PinFile) -> Source:
    def names(source: Table, key: str) -> bool:
        return any(fnmatch.fnmatch(canonicalize_name(name), pattern) for pattern in source.get(key, ()))

    listed = [one for one in _tool(pyproject, "pdm").get("source", ()) if "url" in one]
    tied = [one for one in listed if names(one, "include_packages")]
    chosen = tied or [one for one in listed if not names(one, "exclude_packages")]
    own = [one for one in chosen if not is_pypi(one["url"])]
    indexes = tuple(Index(_with_login(one, file), one["name"], one.get("type") == "find_links") for one in own)
    if own == chosen and (tied or any(one["name"] == "pypi" for one in own)):
        return Source(indexes, "only" if len(tied) == 1 else "instead")
    return Source(indexes)


def _with_login(source: Table, file: PinFile) -> str:
    login = ":".join(urllib.parse.quote(expanded(source[key]), "") for key in ("username", "password") if key in source)
    url = file.address(source["url"].replace("file:///${PROJECT_ROOT}", "."))
    return url.replace("://", f"://{login}@", 1) if login else url


def read_setup_cfg(declared: Declared) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    parser.read_string(text := declared.file.text())
    values = {"": parser.get("options", "install_requires", fallback="")}
    values |= parser["options.extras_require"] if parser.has_section("options.extras_require") else {}
    lists = {
        label: [line for line in value.splitlines() if line and not line.startswith(("file:", "%"))]
        for label, value in values.items()
    }
    _add_lists(declared, lists, text)


def read_setup_py(declared: Declared) -> None:
    path, text = declared.file.path, declared.file.text()
    try:
        main, extras = setup_script.requirements_in(text)
    except SyntaxError as error:  # by its path, so that a template which never was Python may be edited
        declared.wrong[path] = f"{path}:{error.lineno or 1}: {error.msg}"
    else:
        # What is no requirement may be half of one that the script puts together.
        lenient = Declared(declared.file, declared.lists)
        _add_lists(lenient, {"": main} | {one: [one] for one in extras}, text)
