"""What one file pins: a lock file, a requirements or constraints file, or a project's own ranges."""

import configparser
import contextlib
import functools
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..record.small_files import read_bytes
from . import setup_script

MAX_BYTES = 64 * 2**20
_REQUIREMENTS = re.compile(
    r"(.*/)?([^/]*(requirements|constraints)[^/]*|(requirements|constraints)/[^/]*)\.(txt|in|lock)"
)
_LOCKS = re.compile(r"(.*/)?((uv|poetry|pdm|Pipfile)\.lock|pylock(\.[^./]+)?\.toml)")
_PROJECTS = re.compile(r"(.*/)?(pyproject\.toml|setup\.cfg|setup\.py)")
_ADDRESS = re.compile(r"(?:-e +|--editable[ =]+)?((?!file:)[\w+]+://\S+|[^@ ]+\.(?:whl|tar\.gz|zip))(?: .*)?")
_INDEX_OPTION = re.compile(r"(-i|-f|--(?:extra-)?index-url|--find-links|--no-index)(?:[ =]+(\S+))?")


class Pin(NamedTuple):
    specifier: str
    url: str = ""

    @property
    def version(self) -> str | None:
        """Where it allows only one."""
        return next(
            (
                one.version
                for one in SpecifierSet(self.specifier)
                if one.operator in ("==", "===") and "*" not in one.version
            ),
            None,
        )

    def allows(self, version: str | None) -> bool:
        return bool(version) and not self.url and SpecifierSet(self.specifier).contains(str(version), prereleases=True)

    def requirement(self, name: str) -> str:
        return f"{name} @ {self.url}" if self.url else f"{name}{self.specifier}"


@dataclass
class Declared:
    pins: dict[str, Pin] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    """By its text, where something stands that is no requirement, and why."""
    index: list[tuple[str, str]] = field(default_factory=list)
    """The options of a requirements file that say where to look."""

    def add(self, name: str, pin: Pin, *markers: str | None) -> None:
        """Two pins of one name that both apply must both hold."""
        SpecifierSet(pin.specifier)
        if any(map(_applies, markers or [None])):
            name = canonicalize_name(name)
            if (earlier := self.pins.get(name)) and not (pin.url or pin.version):
                pin = earlier._replace(specifier=str(SpecifierSet(earlier.specifier) & pin.specifier))
            self.pins[name] = pin

    def add_requirement(self, text: str, place: str) -> None:
        try:
            one = Requirement(text)
        except InvalidRequirement as error:
            self.unread[text] = f"{place}: not a requirement: {str(error).splitlines()[0]}"
        else:
            self.add(one.name, Pin(str(one.specifier), one.url or ""), str(one.marker or ""))


def only_pins(path: str) -> bool:
    return bool(_REQUIREMENTS.fullmatch(path) or _LOCKS.fullmatch(path))


def may_pin(path: str) -> bool:
    return only_pins(path) or bool(_PROJECTS.fullmatch(path))


def _applies(marker: str | None) -> bool:
    """For this Python and system, whichever extras and groups are installed."""
    if not marker:
        return True
    extras = ["", *re.findall(r"""extra *== *["']([^"']*)""", marker)]
    with contextlib.suppress(ValueError, KeyError):
        return any(Marker(marker).evaluate({"extra": extra}) for extra in extras)
    return True


def read_pins(tree: Path, path: str) -> Declared:
    declared, name = Declared(), path.rpartition("/")[2]
    readers: dict[str, Callable[[str, str, Declared], None]] = {
        "pyproject.toml": _read_pyproject,
        "setup.cfg": _read_setup_cfg,
        "setup.py": _read_setup_py,
        "Pipfile.lock": _read_pipenv,
    }
    try:
        if name in readers or _LOCKS.fullmatch(path):
            readers.get(name, functools.partial(_read_lock, tree))(_text_of(tree / path), path, declared)
        else:
            _read_requirements(tree, path, declared, {path})
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        declared.unread[repr(error.object)] = f"{path}:{line}: it is not UTF-8 text; save it as UTF-8"
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, configparser.Error) as error:
        declared.unread[_text_of(tree / path)] = f"{path}: its pins cannot be read: {error}"
    return declared


def _text_of(file: Path) -> str:
    return read_bytes(file, MAX_BYTES).decode("utf-8-sig") if file.is_file() else ""


def _read_requirements(tree: Path, path: str, declared: Declared, seen: set[str]) -> None:
    folder = (tree / path).parent
    for number, line in _logical_lines(_text_of(tree / path)):
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", line):
            file = (folder / included[1]).resolve()
            if file.is_relative_to(tree) and (inner := file.relative_to(tree).as_posix()) not in seen:
                _read_requirements(tree, inner, declared, seen | {inner})
        elif option := _INDEX_OPTION.fullmatch(line):
            is_local = option[2] and (folder / option[2]).exists()
            declared.index.append((option[1], str(folder / option[2]) if is_local else option[2] or ""))
        elif address := _ADDRESS.fullmatch(line):
            declared.add(*_at(address[1], tree))
        elif not line.startswith(("-", ".", "/", "file:")):  # those are options, and folders of the project itself
            declared.add_requirement(re.split(r"\s+--", line)[0], f"{path}:{number}")


def _at(address: str, tree: Path) -> tuple[str, Pin]:
    """A requirement that is only an address, or an archive in the tree. Its name is the last part's."""
    url, _, egg = address.partition("#egg=")
    last = re.sub(r"(\.git)?(@.*)?$|-\d.*", "", re.sub(r"(\.git)@.*", r"\1", url).rpartition("/")[2], count=1)
    return re.split(r"[&\[]", egg)[0] or last, Pin("", url if "://" in url else (tree / url).as_uri())


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    begun: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        begun.append(re.sub(r"(^|\s)#.*", "", line).strip())
        if not begun[-1].endswith("\\"):
            if whole := " ".join(part.removesuffix("\\") for part in begun).strip():
                yield number - len(begun) + 1, " ".join(whole.split())
            begun = []


def _read_lock(tree: Path, text: str, path: str, declared: Declared) -> None:
    """uv's, Poetry's, PDM's and the standard one differ only in their keys."""
    table = tomllib.loads(text)
    for package in table.get("package") or table.get("packages") or ():
        source = package | (package.get("source") or package.get("vcs") or package.get("archive") or {})
        if source.keys() & {"editable", "virtual", "directory"} or source.get("type") == "directory":
            continue
        markers = package.get("resolution-markers") or package.get("markers") or package.get("marker")
        markers = (
            list(markers.values()) if isinstance(markers, dict) else markers if isinstance(markers, list) else [markers]
        )
        version = package.get("version")
        url = (tree / path).parent.joinpath(source["path"]).as_uri() if "path" in source else _url_of(source)
        declared.add(package["name"], Pin(f"=={version}" if version else "", url), *markers)


def _url_of(source: dict[str, Any]) -> str:
    if source.get("git") or source.get("type") == "git":
        address, _, commit = str(source.get("git") or source["url"]).partition("#")
        commit = (
            commit
            or source.get("commit-id")
            or source.get("resolved_reference")
            or source.get("revision")
            or source["ref"]
        )
        return f"git+{address.partition('?')[0]}@{commit}"
    return "" if source.get("type") == "legacy" else str(source.get("url", ""))


def _read_pipenv(text: str, path: str, declared: Declared) -> None:
    table = json.loads(text or "{}")
    for name, package in (table.get("develop", {}) | table.get("default", {})).items():
        declared.add(name, Pin(package.get("version", ""), _url_of(package)), package.get("markers"))


def _read_pyproject(text: str, path: str, declared: Declared) -> None:
    table = tomllib.loads(text)
    project = table.get("project", {})
    groups = (*project.get("optional-dependencies", {}).values(), *table.get("dependency-groups", {}).values())
    _add_lists(project.get("dependencies", ()), groups, text, path, declared)


def _read_setup_cfg(text: str, path: str, declared: Declared) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    extras = parser["options.extras_require"].values() if parser.has_section("options.extras_require") else ()
    main, *groups = (
        [line for _, line in _logical_lines(one) if not line.startswith(("file:", "%"))]
        for one in (parser.get("options", "install_requires", fallback=""), *extras)
    )
    _add_lists(main, groups, text, path, declared)


def _read_setup_py(text: str, path: str, declared: Declared) -> None:
    try:
        main, extras = setup_script.requirements_in(text)
    except SyntaxError as error:  # by its path, so that a template which never was Python may be edited
        declared.unread[path] = f"{path}:{error.lineno or 1}: {error.msg}"
        return
    own = Declared()  # what is no requirement may be half of one that the script puts together
    _add_lists(main, [[one] for one in extras], text, path, own)
    declared.pins = own.pins


def _add_lists(main: Any, groups: Any, text: str, path: str, declared: Declared) -> None:
    """Groups may exclude each other, so the first that names a distribution speaks, after the project's own list."""
    for group in (main, *groups):
        own = Declared(unread=declared.unread)
        for one in (one for one in group if isinstance(one, str)):
            own.add_requirement(one, f"{path}:{text.count(chr(10), 0, max(0, text.find(one))) + 1}")
        declared.pins = own.pins | declared.pins
