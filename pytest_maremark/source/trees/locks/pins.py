"""The model that every format of dependency pins is read into.

A `Pin` is a range of versions or an address, with the hashes of the files that it may be, and the `Source` in which to
look for it. A `PinFile` is one file in one tree, and a `Declared` collects all that such a file says.

An *address* is the URL or path of a repository, an archive or a folder. A *fork* is one of several resolutions that a
lock holds, as for different Pythons.
"""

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

# A file of pins is read whole, so a larger one is refused. docs/record.md lists this limit.
MAX_BYTES = 64 * 2**20

MAIN_LIST = ""
"""The label of the pins that belong to no extra, group or fork."""

_PYPI = re.compile(r"https://pypi\.(python\.)?org/(simple|pypi)/?")

# In a marker, this finds the name in `extra == "name"`, in `"name" in extras` and in `"name" in dependency_groups`.
_EXTRA_OR_GROUP = re.compile(r"""extra *[=!]= *["']([^"']*)|["']([^"']*)["'] *(?:not +)?in +(?:extras|dependency_)""")

# These are PDM's and Hatch's names for the project's folder, at the start of an address.
_PROJECT_FOLDER = re.compile(r"^(file:/+\$\{PROJECT_ROOT\}|\{root:uri\})/?")

_SCHEME_OR_FRAGMENT_OF_A_FILE_URL = re.compile(r"^file:(//(localhost)?)?|#.*")
_ARCHIVE_SUFFIX = re.compile(r"\.(whl|zip|tgz|tar(\.\w+)?)$")


class Index(NamedTuple):
    """A place in which releases are looked up by name."""

    url: str
    name: str = ""
    """The name under which a tool looks up the password of the index."""
    is_flat: bool = False
    """Whether it is a plain folder or page of links, as `--find-links` takes."""


class Source(NamedTuple):
    """Where to look for a distribution. Without indexes, the machine's own settings say where PyPI's packages are."""

    indexes: tuple[Index, ...] = ()
    role: Literal["beside", "instead", "only"] = "beside"
    """How these indexes relate to the machine's own.

    With `beside` they are added to those, and with `instead` they replace them. With `only` they replace them for this
    one distribution.
    """

    @classmethod
    def tied_to(cls, url: str, name: str = "", *, is_flat: bool = False) -> "Source":
        """Returns the source of a distribution that must come from one index. For PyPI, the machine's mirror serves."""
        if is_pypi(url):
            return cls()
        return cls((Index(url, name, is_flat),), "only")


ANYWHERE = Source()


class Pin(NamedTuple):
    """What one entry of a file asks for. The name of the distribution is kept beside it."""

    specifier: str = ""
    """The allowed versions, such as `==2.0` or `>=1,<3`. It is empty if any will do."""
    url: str = ""
    """A repository or an archive that is asked for in place of a release."""
    hashes: frozenset[str] = frozenset()
    """The hashes of the files that may be installed, each as `algorithm:digits`."""
    source: Source = ANYWHERE
    file: str = ""
    """The address of the release's file, where the lock has it."""
    extras: frozenset[str] = frozenset()
    is_constraint: bool = False
    """Whether the entry only limits the version, and installs nothing."""

    @property
    def version(self) -> str | None:
        """The one version that the pin allows, or None for a range."""
        for clause in SpecifierSet(self.specifier):
            if clause.operator in ("==", "===") and "*" not in clause.version:
                return clause.version
        return None

    @property
    def is_from_git(self) -> bool:
        return self.url.startswith("git+")

    def allows(self, version: str | None) -> bool:
        """Returns whether a release of this version satisfies the pin. A pin to an address allows no release."""
        return not self.url and self.allows_from_any_source(version)

    def allows_from_any_source(self, version: str | None) -> bool:
        """Returns whether the pin's range holds this version, whatever address the pin asks for."""
        if not version:
            return False
        return SpecifierSet(self.specifier).contains(version, prereleases=True)

    def requirement(self, name: str) -> str:
        """Returns the pin as a line of a requirements file, without hashes. An empty name gives a bare address."""
        address = self.url or self.file
        if not address:
            return f"{name}{self.specifier}"
        return f"{name} @ {address}" if name else address


UNRESTRICTED = Pin()


def is_pypi(url: str) -> bool:
    """Returns whether the URL is that of PyPI's own index."""
    return bool(_PYPI.fullmatch(url))


def applies(marker: object) -> bool:
    """Returns whether an environment marker holds for this Python and system, under some choice of extras and groups.

    It tries none, all, and each single one of those that the marker names. An empty marker always holds.
    """
    if not marker:
        return True
    names = sorted({"".join(groups) for groups in _EXTRA_OR_GROUP.findall(str(marker))})
    selections = [set(), set(names)]
    selections += [{name} for name in names]

    parsed = Marker(str(marker))
    for extra, selection in itertools.product(["", *names], selections):
        if parsed.evaluate({"extra": extra, "extras": selection, "dependency_groups": selection}):
            return True
    return False


def expand_variables(text: str) -> str:
    """Replaces each `${NAME}` that has a value in the environment, as pip, PDM and Pipenv do."""

    def value_of(reference: re.Match[str]) -> str:
        return os.environ.get(reference[1]) or reference[0]

    return re.sub(r"\$\{(\w+)\}", value_of, text)


class PinFile(NamedTuple):
    """One file of dependency pins in one tree. It resolves the paths that the file mentions."""

    tree: Path
    checkout: Path
    """The user's checkout, of which the tree is a copy."""
    path: str
    """The file's path relative to the tree."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folder(self) -> Path:
        return (self.tree / self.path).parent

    def beside(self, name: str) -> "PinFile":
        """Returns the file that a path leads to from this file's folder."""
        path = os.path.normpath(Path(self.path).parent / name)
        return self._replace(path=Path(path).as_posix())

    def text(self) -> str:
        """Returns the file's text, which is empty if this tree lacks the file."""
        file = self.tree / self.path
        if not file.is_file():
            return ""
        return read_bytes(file, MAX_BYTES).decode("utf-8-sig")

    def place_of(self, path: str) -> Path:
        """Returns where a path that this file mentions leads.

        That is the tree's own copy, unless only the checkout has the file, or it lies outside the repository.
        """
        from_the_root = self.beside(path).path
        in_tree = Path(os.path.normpath(self.tree / from_the_root))
        in_checkout = Path(os.path.normpath(self.checkout / from_the_root))
        # The path may be absolute, or may leave the repository and come back in by its name.
        if in_checkout.is_relative_to(self.checkout):
            in_tree = self.tree / in_checkout.relative_to(self.checkout)

        if not in_tree.is_relative_to(self.tree):
            return in_checkout
        if in_checkout.exists() and not in_tree.exists():
            return in_checkout
        return in_tree

    def is_in_the_repository(self, path: str) -> bool:
        """Returns whether a path that this file mentions leads into the tree or the checkout."""
        place = self.place_of(path)
        return place.is_relative_to(self.tree) or place.is_relative_to(self.checkout)

    def address(self, url_or_path: str) -> str:
        """Returns a URL or a path that this file mentions as a URL, with its variables expanded."""
        text = expand_variables(url_or_path)
        if "://" in text:
            return text
        return self.place_of(text.removeprefix("file:")).as_uri()

    def pin_to_archive(self, path: str, pin: Pin) -> Pin:
        """Returns the pin with the address of a local archive, and with its hash, since its content may change."""
        archive = self.place_of(path)
        if archive.is_file() and not pin.hashes:
            with archive.open("rb") as file:
                digits = hashlib.file_digest(file, "sha256").hexdigest()
            pin = pin._replace(hashes=frozenset([f"sha256:{digits}"]))
        return pin._replace(url=archive.as_uri())


@dataclass
class Declared:
    """All that one file declares in one tree."""

    file: PinFile
    lists: dict[str, dict[str, Pin]] = field(default_factory=lambda: defaultdict(dict))
    """The pins, by the label of their list and then by distribution.

    Each extra, group or fork of a lock has a list of its own, since those may exclude each other.
    """
    nameless: list[Pin] = field(default_factory=list)
    """The bare addresses, which tell their distribution's name only once they are fetched."""
    folders: set[str] = field(default_factory=set)
    """The folders of the repository from which a distribution is built."""
    wrong: dict[str, str] = field(default_factory=dict)
    """Maps each text that the format does not allow to a message that says where it stands, and why it is wrong."""
    opaque: dict[str, str] = field(default_factory=dict)
    """Maps the text of each entry that is valid, and that no side can be given, to what a message should call it."""

    def add(self, name: str, pin: Pin, marker: object = None, label: str = MAIN_LIST) -> None:
        """Adds a pin to the list of this label, unless its marker rules it out. `name` is empty for a bare address."""
        SpecifierSet(pin.specifier)  # An invalid range raises here, while it is known which file is being read.
        if not applies(marker):
            return
        if not name:
            self.nameless.append(pin)
            return
        name = canonicalize_name(name)
        pins = self.lists[label]
        pins[name] = _merged(pins[name], pin) if name in pins else pin

    def add_requirement(self, text: str, place: str, label: str = MAIN_LIST, template: Pin = UNRESTRICTED) -> None:
        """Adds a requirement in the standard syntax, or notes that the text is none.

        `place` says where the text stands, for the message. `template` has the fields that such a text cannot give.
        """
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            cause = str(error).splitlines()[0]
            self.wrong[text] = f"{place}: not a requirement: {cause}"
            return
        pin = template._replace(specifier=str(requirement.specifier), extras=frozenset(requirement.extras))
        self.add_at(requirement.name, requirement.url or "", pin, requirement.marker, label)

    def add_at(self, name: str, address: str, pin: Pin, marker: object = None, label: str = MAIN_LIST) -> None:
        """Adds an entry that comes from `address`, which is a URL, a path, or empty for a release from an index.

        A local folder cannot be fetched, so it is only noted.
        """
        location = _url_or_path(address)
        if not location or "://" in location:
            self.add(name, pin._replace(url=location), marker, label)
        elif _ARCHIVE_SUFFIX.search(location):
            self.add(name, self.file.pin_to_archive(location, pin), marker, label)
        elif self.file.is_in_the_repository(location):
            folder = self.file.beside(location).path
            is_the_project_itself = folder in (".", self.file.beside(".").path)
            if not is_the_project_itself:
                self.folders.add(folder)
        elif applies(marker):
            self.opaque[location] = name or "a folder outside the repository"


def _merged(earlier: Pin, later: Pin) -> Pin:
    """Returns one pin for two entries of a distribution in one list, which must both hold.

    A later address or exact version replaces the earlier entry, unless that is an address. Otherwise the two ranges
    are combined.
    """
    if (later.url or later.version) and not earlier.url:
        pin = later
    else:
        both_ranges = SpecifierSet(earlier.specifier) & later.specifier
        pin = earlier._replace(specifier=str(both_ranges))
    return pin._replace(
        hashes=pin.hashes or earlier.hashes,
        extras=earlier.extras | later.extras,
        is_constraint=earlier.is_constraint and later.is_constraint,
    )


def _url_or_path(address: str) -> str:
    """Returns an address with its variables expanded, and as a path if it is a `file:` URL."""
    from urllib.request import url2pathname

    location = _PROJECT_FOLDER.sub("./", expand_variables(address))
    if location.startswith("file:"):
        return url2pathname(_SCHEME_OR_FRAGMENT_OF_A_FILE_URL.sub("", location))
    return location
