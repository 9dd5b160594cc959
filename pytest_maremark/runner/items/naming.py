"""Names of items: ids that are the same in every tree, and the items that a command line names."""

import os
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

import pytest

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")
"""Matches the address in a default `repr`, as in `<Thing object at 0x7f3a2c>`."""


class SteadyNames:
    """Gives the items of one run names that are unique, and the same in every tree.

    An id that holds the tree's path or an address would differ between the sides, and a collector may repeat an id.
    """

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self._uses: dict[str, int] = {}

    def of(self, name: str) -> str:
        """Returns the steady name for the next item. Call it once for each, since a repeated name gets a number."""
        has_parameters = "[" in name
        if has_parameters:
            name = self._without_what_varies(name)
        uses = self._uses.get(name, 0) + 1
        self._uses[name] = uses
        if uses == 1:
            return name
        # A name that plain pytest would not know must hold a "<", by which `replay.py` tells such names.
        if name.endswith("]") and "<" in name:
            return f"{name[:-1]}-{uses}]"
        return f"{name}[<{uses}>]"

    def _without_what_varies(self, name: str) -> str:
        interpreter_folder_of_the_copy = f"{self._tree}.python{os.sep}bin"
        name = name.replace(interpreter_folder_of_the_copy, os.path.dirname(sys.executable))
        name = name.replace(self._tree, "<tree>")
        return _ADDRESS.sub("<address>", name)


class _Target(NamedTuple):
    """One argument of a command that names tests."""

    path: str
    """The absolute path of a file or a folder."""
    test_name: str
    """What follows the first "::", or "" for all tests there."""


class Named:
    """Has pytest collect these files and tests, as far as this tree has them. The other tree may have more.

    pytest refuses a name that it cannot find. So it is given only the paths that exist, and `selects` does the rest.
    """

    def __init__(self, config: pytest.Config, wanted: Sequence[str]) -> None:
        self._targets: list[_Target] = []
        for argument in wanted:
            path, _, test_name = argument.partition("::")
            if os.path.exists(path):
                self._targets.append(_Target(os.path.abspath(path), test_name))
        self._names_a_test = any(target.test_name for target in self._targets)
        config.args = list(dict.fromkeys(target.path for target in self._targets))

    def selects(self, item: pytest.Item, *ids: str) -> bool:
        """Says whether a collected item is wanted. `ids` are other ids that it goes by, beside its node id."""
        if not self._names_a_test:
            return True
        name = item.nodeid.partition("::")[2]
        other_names = [other_id.partition("::")[2] for other_id in ids]
        for target in self._targets:
            if not item.path.is_relative_to(target.path):
                continue
            is_named = target.test_name == name or target.test_name in other_names
            is_a_member_or_a_case = name.startswith((f"{target.test_name}::", f"{target.test_name}["))
            if not target.test_name or is_named or is_a_member_or_a_case:
                return True
        return False


def filters_of(config: pytest.Config) -> list[str]:
    """Returns the options that deselect tests in this run, as text such as `-k slow`."""
    filters = []
    for flag, option in (("-k", "keyword"), ("-m", "markexpr"), ("--deselect", "deselect")):
        value = config.getoption(option)
        if value:
            filters.append(f"{flag} {value}")
    return filters
