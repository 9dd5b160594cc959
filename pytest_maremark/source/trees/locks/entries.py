"""What the readers of several formats share: turning the entries of a parsed file into addresses and pins.

A *pin* is the version, range or address that an entry asks for. An *address* is the URL or path of a repository, an
archive or a folder. A `Declared` collects the pins of one file, in a labelled list for each extra or group. `pins.py`
defines `Pin` and `Declared`.
"""

import functools
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

from packaging.tags import Tag, sys_tags
from packaging.utils import parse_wheel_filename

from .pins import UNRESTRICTED, Declared, Pin, expand_variables

Table = dict[str, Any]
"""A table of a TOML file, or an object of a JSON file."""

PYPIS_FILES = "https://files.pythonhosted.org/"

# This finds the start of git's short form of an SSH address, as in `git@host:owner/repository`.
_SHORT_SSH_ADDRESS = re.compile(r"^([\w.-]+@[\w.-]+):")


def tool_table(pyproject: Table, tool: str) -> Table:
    """Returns the table `[tool.NAME]` of a `pyproject.toml`, which is empty if the file has none."""
    return dict(pyproject.get("tool", {}).get(tool, {}))


def as_list(value: Any) -> list[Any]:
    """Returns the entries of a setting that may hold either one entry or a list of them."""
    return value if isinstance(value, list) else [value]


def as_table(entry: Any) -> Any:
    """Returns an entry of Poetry or Pipenv in its long form. Both let a bare range stand for a table."""
    return {"version": entry} if isinstance(entry, str) else entry


def add_lists(
    declared: Declared, lists: Mapping[str, Iterable[object]], text: str, template: Pin = UNRESTRICTED
) -> None:
    """Adds lists of requirements, which are given by their labels. `text` is the file's, for the line of a mistake.

    Each requirement becomes a pin in `declared`, and takes from `template` the fields that its text cannot give.
    """
    for label, requirements in lists.items():
        for requirement in requirements:
            if not isinstance(requirement, str):  # A table stands here where one group includes another.
                continue
            if requirement.startswith("-e "):  # PDM writes an editable requirement like this.
                address = requirement.removeprefix("-e ").rpartition(" @ ")[2]
                declared.add_at("", address, template)
            else:
                place = f"{declared.file.path}:{_line_of(requirement, text)}"
                declared.add_requirement(requirement, place, label, template)


def _line_of(requirement: str, text: str) -> int:
    """Returns the number of the first line that has the requirement, or 1 if it does not stand there word for word."""
    position = max(0, text.find(requirement))
    return text.count("\n", 0, position) + 1


def git_url(repository: str, revision: str | None, folder: str | None) -> str:
    """Returns the address of a git repository as a requirement has it: `git+URL@REVISION#subdirectory=FOLDER`."""
    url = expand_variables(repository).removeprefix("git+")
    address = "git+" + _SHORT_SSH_ADDRESS.sub(r"ssh://\1/", url)
    if revision:
        address += f"@{revision}"
    if folder:
        address += f"#subdirectory={folder}"
    return address


def address_in(entry: Table) -> str:
    """Returns the address in an entry of `pyproject.toml`, or an empty text. uv and Poetry use the same keys for it."""
    if "git" in entry:
        revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
        return git_url(entry["git"], revision, entry.get("subdirectory"))
    return str(entry.get("url") or entry.get("path") or "")


def with_subdirectory(address: str, entry: Table) -> str:
    """Returns the address with the folder inside it that the entry names, if it names one."""
    if entry.get("subdirectory") and address:
        return f"{address}#subdirectory={entry['subdirectory']}"
    return address


def locked_pin(package: Table, hashes: Iterable[str | None]) -> Pin:
    """Returns the pin for exactly the version of a lock's entry. `hashes` has None for a file that has no hash."""
    version = package.get("version")
    specifier = f"=={version}" if version else ""
    return Pin(specifier, hashes=frozenset(file_hash for file_hash in hashes if file_hash))


def best_file(addresses: Iterable[str]) -> str:
    """Returns the wheel that suits this Python best, or else the source archive, or else an empty text.

    PyPI's own files are passed over. They are asked for by name, so that mirrors work.
    """
    ranks = _tag_ranks()
    rank_of_a_source_archive = len(ranks)  # It comes after every wheel that suits.
    candidates = []
    for address in addresses:
        if address.startswith(PYPIS_FILES):
            continue
        path = urllib.parse.urlsplit(address).path
        file_name = urllib.parse.unquote(path.rpartition("/")[2])
        if file_name.endswith(".whl"):
            _name, _version, _build, tags = parse_wheel_filename(file_name)
            candidates += [(ranks[tag], address) for tag in tags if tag in ranks]
        else:
            candidates.append((rank_of_a_source_archive, address))
    if not candidates:
        return ""
    _rank, best_address = min(candidates)
    return best_address


@functools.cache
def _tag_ranks() -> dict[Tag, int]:
    """Maps each wheel tag that this Python supports to its rank, of which 0 is the best."""
    ranks: dict[Tag, int] = {}
    for rank, tag in enumerate(sys_tags()):
        ranks.setdefault(tag, rank)
    return ranks
