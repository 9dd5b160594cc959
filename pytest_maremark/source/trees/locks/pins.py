"""What every format comes down to: a version or an address, the files that it may be, and where to look for it."""

import hashlib
import itertools
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_maremark.record.small_files import read_bytes

MAX_BYTES = 64 * 2**20
_PYPI = re.compile(r"https://pypi\.(python\.)?org/(simple|pypi)/?")
_EXTRA_OR_GROUP = re.compile(r"""extra *[=!]= *["']([^"']*)|["']([^"']*)["'] *(?:not +)?in +(?:extras|dependency_)""")


class Index(NamedTuple):
    url: str
    name: str = ""
    """Under which a tool looks up its password."""
    is_flat: bool = False


class Source(NamedTuple):
    """Without indexes, the machine's own settings say where PyPI's packages are."""

    indexes: tuple[Index, ...] = ()
    role: Literal["beside", "instead", "only"] = "beside"
    """They come beside the machine's own; or replace them; or, `only`, replace them for this one distribution."""

    @classmethod
    def tied_to(cls, url: str, name: str = "", *, is_flat: bool = False) -> "Source":
        return cls() if is_pypi(url) else cls((Index(url, name, is_flat),), "only")


ANYWHERE = Source()


class Pin(NamedTuple):
    specifier: str = ""
    url: str = ""
    """A repository or an archive that is asked for in place of a release."""
    hashes: frozenset[str] = frozenset()
    source: Source = ANYWHERE
    file: str = ""
    """The address of the release's file, where the lock has it."""
    extras: frozenset[str] = frozenset()
    is_constraint: bool = False
    """It limits the version, and installs nothing."""

    @property
    def version(self) -> str | None:
        """Where it allows only one."""
        exact = (one for one in SpecifierSet(self.specifier) if one.operator in ("==", "==="))
        return next((one.version for one in exact if "*" not in one.version), None)

    def allows(self, version: str | None) -> bool:
        return bool(version) and not self.url and SpecifierSet(self.specifier).contains(str(version), prereleases=True)

    def requirement(self, name: str) -> str:
        """Without a name, the address alone."""
        address = self.url or self.file
        return f"{name} @ {address}".removeprefix(" @ ") if address else f"{name}{self.specifier}"


def is_pypi(url: str) -> bool:
    return bool(_PYPI.fullmatch(url))


def applies(marker: object) -> bool:
    """For this Python and system, under some choice of extras and groups."""
    if not marker:
        return True
    names = sorted(set(map("".join, _EXTRA_OR_GROUP.findall(str(marker)))))
    choices = [set(), set(names), *({name} for name in names)]
    parsed = Marker(str(marker))
    return any(
        parsed.evaluate({"extra": extra, "extras": chosen, "dependency_groups": chosen})
        for extra, chosen in itertools.product(["", *names], choices)
    )


def expanded(text: str) -> str:
    """With each `${NAME}` that the environment has, as pip, PDM and Pipenv read it."""
    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1]) or found[0], text)


class PinFile(NamedTuple):
    tree: Path
    checkout: Path
    """What the tree is a copy of."""
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> Path:
        return (self.tree / self.path).parent

    def beside(self, name: str) -> "PinFile":
        return self._replace(path=Path(os.path.normpath(Path(self.path).parent / name)).as_posix())

    def text(self) -> str:
        file = self.tree / self.path
        return read_bytes(file, MAX_BYTES).decode("utf-8-sig") if file.is_file() else ""

    def place_of(self, path: str) -> Path:
        """The tree's own copy, unless only the checkout has it, or it lies outside the repository."""
        own, users = (Path(os.path.normpath(top / self.beside(path).path)) for top in (self.tree, self.checkout))
        own = self.tree / users.relative_to(self.checkout) if users.is_relative_to(self.checkout) else own
        return users if not own.is_relative_to(self.tree) or (users.exists() and not own.exists()) else own

    def address(self, url_or_path: str) -> str:
        text = expanded(url_or_path)
        return text if "://" in text else self.place_of(text.removeprefix("file:")).as_uri()

    def archive(self, path: str, pin: Pin) -> Pin:
        """It is known by its content, since that may change under one name."""
        place = self.place_of(path)
        if place.is_file() and not pin.hashes:
            with place.open("rb") as file:
                pin = pin._replace(hashes=frozenset([f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"]))
        return pin._replace(url=place.as_uri())


@dataclass
class Declared:
    """By one file, in one tree."""

    file: PinFile
    lists: dict[str, dict[str, Pin]] = field(default_factory=lambda: defaultdict(dict))
    """By extra, group or fork, since those may exclude each other; and then by distribution."""
    nameless: list[Pin] = field(default_factory=list)
    """Addresses, which tell their distribution's name only once they are fetched."""
    folders: set[str] = field(default_factory=set)
    """Those of the repository from which a distribution is built."""
    wrong: dict[str, str] = field(default_factory=dict)
    """By its text, where something stands that its format does not allow, and why."""
    opaque: dict[str, str] = field(default_factory=dict)
    """By its text, what to call an entry that is valid, and that no side can be given."""

    def add(self, name: str, pin: Pin, marker: object = None, label: str = "") -> None:
        """Two pins of one name in one list must both hold."""
        SpecifierSet(pin.specifier)
        if not applies(marker):
            return
        if not name:
            self.nameless.append(pin)
            return
        name = canonicalize_name(name)
        if earlier := self.lists[label].get(name):
            both = {"extras": earlier.extras | pin.extras, "is_constraint": earlier.is_constraint and pin.is_constraint}
            if not (pin.url or pin.version) or earlier.url:
                pin = earlier._replace(specifier=str(SpecifierSet(earlier.specifier) & pin.specifier))
            pin = pin._replace(hashes=pin.hashes or earlier.hashes, **both)  # type: ignore[arg-type]
        self.lists[label][name] = pin

    def add_requirement(self, text: str, place: str, label: str = "", like: Pin = Pin()) -> None:  # noqa: B008
        try:
            one = Requirement(text)
        except InvalidRequirement as error:
            self.wrong[text] = f"{place}: not a requirement: {str(error).splitlines()[0]}"
        else:
            pin = like._replace(specifier=str(one.specifier), extras=frozenset(one.extras))
            self.add_at(one.name, one.url or "", pin, one.marker, label)

    def add_at(self, name: str, address: str, pin: Pin, marker: object = None, label: str = "") -> None:
        """`address` is a URL, a path, or empty."""
        from urllib.request import url2pathname

        # The second and third are PDM's and Hatch's names for the project's folder.
        path = re.sub(r"^(file:/+\$\{PROJECT_ROOT\}|\{root:uri\})/?", "./", expanded(address))
        if path.startswith("file:"):
            path = url2pathname(re.sub(r"^file:(//(localhost)?)?|#.*", "", path))
        if not path or "://" in path:
            self.add(name, pin._replace(url=path), marker, label)
        elif re.search(r"\.(whl|zip|tgz|tar(\.\w+)?)$", path):
            self.add(name, self.file.archive(path, pin), marker, label)
        elif any(map(self.file.place_of(path).is_relative_to, self.file[:2])):
            self.folders |= {self.file.beside(path).path} - {".", self.file.beside(".").path}
        elif applies(marker):
            self.opaque[path] = name or "a folder outside the repository"
