"""Why a run has nothing to time."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from ..report.untimed import why_nothing_is_timed
from ..spec.uncollected import benchmark_files_left_out
from .context import Context
from .kinds import is_benchmark
from .naming import filters_of


class Tally:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.collected: list[pytest.Item] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    def why_nothing_is_timed(self, selected: Sequence[pytest.Item]) -> str:
        config, kept = self.context.config, set(selected)
        if any(map(is_benchmark, selected)):
            return ""
        root = self.context.root
        seen = {Path(os.path.relpath(item.path.resolve(), root)).as_posix() for item in self.collected}
        return why_nothing_is_timed(
            len(self.collected),
            sum(map(is_benchmark, self.collected)),
            sum(item not in kept for item in self.collected),
            filters_of(config),
            benchmark_files_left_out(root, self.context.layout.files, seen, config.getini("python_files")),
        )


TALLY = pytest.StashKey[Tally]()
