"""The lock files of uv, Poetry, PDM and Pipenv, and the standard one."""

import functools
import json
import os
import tomllib
import urllib.parse
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.requirements import Requirement
from packaging.tags import Tag, sys_tags
from packaging.utils import parse_wheel_filename

from pytest_maremark.source.trees import uv

from .pins import Declared, Pin, PinFile, Source, applies, expanded, is_pypi
from .projects import Table, git_url, pdm_source

_PYPIS_FILES = "https://files.pythonhosted.org/"


def _exactly(package: Table, hashes: Iterable[str | None]) -> Pin:
    version = package.get("version")
    return Pin(f"=={version}" if version else "", hashes=frozenset(filter(None, hashes)))


@functools.cache
def _tag_ranks() -> dict[Tag, int]:
    return {tag: rank for rank, tag in reversed(list(enumerate(sys_tags())))}


def _best_file(addresses: Iterable[str]) -> str:
    """The wheel that suits this Python best, or else the source. PyPI's are asked for by name, so mirrors work."""
    ranks, ranked = _tag_ranks(), []
    for address in (one for one in addresses if not one.startswith(_PYPIS_FILES)):
        name = urllib.parse.unquote(urllib.parse.urlsplit(address).path.rpartition("/")[2])
        tags = parse_wheel_filename(name)[3] if name.endswith(".whl") else None
        ranked += [(len(ranks), address)] if tags is None else [(ranks[tag], address) for tag in tags & ranks.keys()]
    return min(ranked, default=(0, ""))[1]


def read_uv(declared: Declared) -> None:
    """uv says which entries this machine gets. If it cannot, as for a lock newer than itself, all of them count."""
    table = tomllib.loads(declared.file.text())
    packages = [one for one in table.get("package", ()) if any(map(applies, one.get("resolution-markers") or [""]))]
    for label, flags in _uv_choices(table) if packages else ():
        exported = _exported(declared.file, flags)
        for package in packages:
            address, pin = _uv_pin(package, declared.file)
            if exported is None or _is_among(exported.get(package["name"], []), address, pin):
                declared.add_at(package["name"], address, pin, label=label if exported else package.get("version", ""))


def _uv_choices(table: Table) -> Iterator[tuple[str, list[str]]]:
    """Every extra and group at once. Of those that exclude each other, one at a time."""
    items = (item for conflict in table.get("conflicts", ()) for item in conflict)
    rivals = {f"{kind}={item[kind]}" for item in items for kind in ("extra", "group") if kind in item}
    for chosen in sorted(rivals) or [""]:
        yield chosen, ["--all-packages", "--all-extras", "--all-groups", *(f"--no-{one}" for one in rivals - {chosen})]


def _exported(file: PinFile, flags: list[str]) -> dict[str, list[Requirement]] | None:
    plain = ("--no-hashes", "--no-header", "--no-annotate", "--no-emit-workspace", "--format=requirements.txt")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    try:
        text = uv.run(["export", "--frozen", "--offline", "--no-config", *plain, *flags], file.folder, environment)
    except uv.Refused:
        return None
    found: dict[str, list[Requirement]] = {}
    for one in (Requirement(line) for line in text.splitlines() if line[:1].isalnum() and ":" not in line.split()[0]):
        if applies(one.marker):
            found.setdefault(one.name, []).append(one)
    return found


def _is_among(exported: list[Requirement], address: str, pin: Pin) -> bool:
    if not address:
        return any(str(one.specifier) == pin.specifier for one in exported)
    return "://" not in address or any(one.url for one in exported)  # uv gives no name with a path


def _uv_pin(package: Table, file: PinFile) -> tuple[str, Pin]:
    source, files = package["source"], [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
    pin = _exactly(package, (one.get("hash") for one in files))
    if "git" in source:
        url = urllib.parse.urlsplit(source["git"])
        folder = urllib.parse.parse_qs(url.query).get("subdirectory", [""])[0]
        return git_url(source["git"].partition("#")[0].partition("?")[0], url.fragment, folder), pin
    if "registry" not in source:
        address = next(source[key] for key in ("url", "path", "directory", "editable", "virtual") if key in source)
        return _in_folder(address, source), pin
    if is_pypi(source["registry"]):
        return "", pin
    addresses = (one.get("url") or file.address(os.path.join(source["registry"], one["path"])) for one in files)
    return "", pin._replace(source=Source.tied_to(file.address(source["registry"])), file=_best_file(addresses))


def _in_folder(address: str, entry: Table) -> str:
    return f"{address}#subdirectory={entry['subdirectory']}" if entry.get("subdirectory") and address else address


def read_pylock(declared: Declared) -> None:
    file = declared.file
    for package in tomllib.loads(file.text()).get("packages", ()):
        files = [*package.get("wheels", ()), *filter(None, map(package.get, ("sdist", "archive")))]
        pin = _exactly(package, (f"{kind}:{value}" for one in files for kind, value in one.get("hashes", {}).items()))
        direct = package.get("vcs") or package.get("archive") or package.get("directory") or {}
        address = direct.get("path") or direct.get("url") or ""
        if "vcs" in package:
            address = f"{direct['type']}+{file.address(address)}@{direct['commit-id']}"
        elif not direct:
            addresses = [file.address(one.get("path") or one["url"]) for one in files]
            pin = pin._replace(file=_best_file(addresses))
            if index := package.get("index"):
                pin = pin._replace(source=Source.tied_to(file.address(index)))
            elif not (pin.file or all(one.startswith(_PYPIS_FILES) for one in addresses)):
                pin = pin._replace(file=addresses[0])  # it is not for this machine, and no other may stand in
        marker = package.get("marker", "")
        declared.add_at(package["name"], _in_folder(address, direct), pin, marker, marker)


def read_poetry(declared: Declared) -> None:
    table = tomllib.loads(declared.file.text())
    older_files = table.get("metadata", {}).get("files", {})
    forks = Counter[str]()
    for package in table.get("package", ()):
        forks[package["name"]] += 1  # an older lock gives them no marker
        pin = _exactly(package, (one["hash"] for one in package.get("files") or older_files.get(package["name"], ())))
        source, address = package.get("source", {}), ""
        if source.get("type") == "legacy":
            pin = pin._replace(source=Source.tied_to(source["url"], source.get("reference", "")))
        elif source.get("type") == "git":
            commit = source.get("resolved_reference") or source["reference"]
            address = git_url(source["url"], commit, source.get("subdirectory", ""))
        elif source:
            address = _in_folder(source["url"], source)
        markers = package.get("markers") or package.get("marker") or ""
        for marker in markers.values() if isinstance(markers, dict) else [markers]:
            declared.add_at(package["name"], address, pin, marker, marker or str(forks[package["name"]]))


def read_pdm(declared: Declared) -> None:
    """It does not say which index has a package. The project's settings do."""
    settings = tomllib.loads(declared.file.beside("pyproject.toml").text())
    for package in tomllib.loads(declared.file.text()).get("package", ()):
        name, files, marker = package["name"], package.get("files", ()), package.get("marker", "")
        pin = _exactly(package, (one.get("hash") for one in files))
        if "git" in package:
            address = git_url(package["git"], package.get("revision") or package["ref"], package.get("subdirectory"))
        elif not (address := _in_folder(package.get("path") or package.get("url") or "", package)):
            addresses = (expanded(one["url"]) for one in files if "url" in one)
            pin = pin._replace(source=pdm_source(settings, name, declared.file), file=_best_file(addresses))
        declared.add_at(name, address, pin, marker, marker)


def read_pipenv(declared: Declared) -> None:
    """A Pipfile has the entries of its lock, with ranges."""
    is_lock, text = declared.file.name.endswith(".lock"), declared.file.text()
    table = json.loads(text or "{}") if is_lock else tomllib.loads(text)
    listed = table.pop("_meta", {}).get("sources", ()) if is_lock else table.pop("source", ())
    indexes = {one.get("name"): declared.file.address(one["url"]) for one in listed}
    for category in table.keys() - {"requires", "scripts", "pipenv"}:
        for name, entry in table[category].items():
            _add_pipenv(declared, name, {"version": entry} if isinstance(entry, str) else entry, category, indexes)


def _add_pipenv(declared: Declared, name: str, entry: Any, category: str, indexes: dict[str, str]) -> None:
    index = entry.get("index") or next(iter(indexes), "")
    pin = Pin(
        entry.get("version", "").removeprefix("*"),
        hashes=frozenset(entry.get("hashes", ())),
        source=Source.tied_to(indexes[index], index) if index in indexes else Source(),
        extras=frozenset(entry.get("extras", ())),
    )
    address = _in_folder(entry.get("file") or entry.get("path") or "", entry)
    if "git" in entry:
        address = git_url(entry["git"], entry.get("ref"), entry.get("subdirectory"))
    if entry.keys() & {"hg", "svn", "bzr"} or (index not in (*indexes, "", "pypi") and not address):
        declared.opaque[f"{name} {entry}"] = name
    else:
        declared.add_at(name, address, pin, entry.get("markers"), category)
