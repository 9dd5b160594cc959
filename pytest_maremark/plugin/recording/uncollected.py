"""Explains why a run has nothing to time."""

from collections.abc import Sequence

import pytest

from pytest_maremark import system
from pytest_maremark.report.untimed import why_nothing_is_timed
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import is_benchmark
from pytest_maremark.runner.items.naming import filters_of
from pytest_maremark.source.spec.uncollected import benchmark_files_left_out


class CollectionTally:
    """The plugin that remembers every collected item, including those that are deselected afterwards."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.collected: list[pytest.Item] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    def why_nothing_is_timed(self, selected: Sequence[pytest.Item]) -> str:
        """Returns a remark for the user, which is empty if a benchmark is among the selected items."""
        if any(is_benchmark(item) for item in selected):
            return ""
        config = self._context.config
        root = self._context.root
        selected_items = set(selected)
        benchmarks = [item for item in self.collected if is_benchmark(item)]
        deselected = [item for item in self.collected if item not in selected_items]
        collected_files = {system.relative_path(item.path.resolve(), root) for item in self.collected}
        files_left_out = benchmark_files_left_out(
            root, self._context.layout.files, collected_files, config.getini("python_files")
        )
        return why_nothing_is_timed(
            len(self.collected), len(benchmarks), len(deselected), filters_of(config), files_left_out
        )


COLLECTION_TALLY = pytest.StashKey[CollectionTally]()
