"""Why a run has nothing to time."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_maremark.report.untimed import why_nothing_is_timed
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import is_benchmark
from pytest_maremark.runner.items.naming import filters_of
from pytest_maremark.source.spec.uncollected import benchmark_files_left_out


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
