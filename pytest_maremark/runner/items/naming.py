"""Names of items: ids that are the same in every tree, and the items that a command line names."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence

import pytest

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")


class SteadyNames:
    """An id that holds the tree's path or an address would differ between the sides, and a collector may repeat one."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self._uses = Counter[str]()

    def of(self, name: str) -> str:
        if "[" in name:
            name = name.replace(f"{self._tree}.python{os.sep}bin", os.path.dirname(sys.executable))
            name = _ADDRESS.sub("<address>", name.replace(self._tree, "<tree>"))
        uses = self._uses[name] = self._uses.get(name, 0) + 1
        if uses == 1:
            return name
        return f"{name[:-1]}-{uses}]" if name.endswith("]") and "<" in name else f"{name}[<{uses}>]"


class Named:
    """Has pytest collect these files and tests, as far as this tree has them. The other tree may have more."""

    def __init__(self, config: pytest.Config, wanted: Sequence[str]) -> None:
        parts = [argument.partition("::") for argument in wanted]
        self._named = [(os.path.abspath(path), name) for path, _, name in parts if os.path.exists(path)]
        self._names_a_test = any(name for _, name in self._named)
        config.args = list(dict.fromkeys(path for path, _ in self._named))

    def selects(self, item: pytest.Item, *ids: str) -> bool:
        own = [one.partition("::")[2] for one in (item.nodeid, *ids)]
        return not self._names_a_test or any(
            item.path.is_relative_to(path) and (not name or name in own or own[0].startswith((f"{name}::", f"{name}[")))
            for path, name in self._named
        )


def filters_of(config: pytest.Config) -> list[str]:
    options = (("-k", "keyword"), ("-m", "markexpr"), ("--deselect", "deselect"))
    return [f"{flag} {value}" for flag, name in options if (value := config.getoption(name))]
