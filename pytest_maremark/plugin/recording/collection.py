"""Choosing the items of a run: benchmarks, and one item for each seed of each property."""

import re
from collections import defaultdict
from collections.abc import Callable, Generator

import pytest

from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import SEEDED, is_property, kind_of
from pytest_maremark.runner.items.naming import SteadyNames
from pytest_maremark.runner.items.replay import Seeded

_NAMES_A_SEED = re.compile(r"(?P<stem>.*)(?P<joint>[\[-])seed=(?P<seed>\d+)\]", re.DOTALL)


class Seeding:
    """Seeds are added while a module is collected, so that each can be named on the command line."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._named_seeds: dict[str, set[int]] = defaultdict(set)
        self._named_cases = set()
        for argument in context.config.args:
            name = argument.partition("::")[2]
            if typed := _NAMES_A_SEED.fullmatch(name):
                self._named_seeds[typed["stem"] + ("]" if typed["joint"] == "-" else "")].add(int(typed["seed"]))
            elif name.endswith("]"):
                self._named_cases.add(name)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if self.context.recording:
            report.result[:] = self._with_steady_names(report.result)
        report.result[:] = [
            twin
            for node in report.result
            for twin in (self._expand(node, collecting=True) if isinstance(node, pytest.Function) else [node])
        ]
        return report

    def _with_steady_names(self, nodes: list[pytest.Item | pytest.Collector]) -> list[pytest.Item | pytest.Collector]:
        steady, names = [], SteadyNames(str(self.context.root))
        for node in nodes:
            if isinstance(node, pytest.Function) and "<" in (name := names.of(node.name)) and name != node.name:
                node = pytest_private.renamed_copy(node, name)
            steady.append(node)
        return steady

    def _expand(self, item: pytest.Function, *, collecting: bool) -> list[pytest.Function]:
        if SEEDED in item.stash or not is_property(item):
            return [item]
        name = item.nodeid.partition("::")[2]
        named, kept = self._named_seeds.get(name, set()), [item]
        if self.context.recording and not (collecting and name in self._named_cases):
            named, kept = named.union(self.context.settings.seeds), []
        elif not collecting:
            return kept
        twins = []
        for seed in sorted(named):
            twins.append(pytest_private.renamed_copy(item, Seeded(item.name, seed).item_id))
            twins[-1].stash[SEEDED] = Seeded(item.nodeid, seed)
        return [*kept, *twins]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        if not self.context.recording:
            return (yield)
        self._expand_rest(items)
        yield
        self._expand_rest(items)  # a conftest.py may have marked more tests
        keep_only(config, items, lambda item: self.context.runs_ordinary_tests or kind_of(item) != "test")

    def _expand_rest(self, items: list[pytest.Item]) -> None:
        expanded = [
            twin
            for item in items
            for twin in (self._expand(item, collecting=False) if isinstance(item, pytest.Function) else [item])
        ]
        # An item that two arguments name would give its line twice.
        items[:] = {item.nodeid: item for item in expanded}.values()


def keep_only(config: pytest.Config, items: list[pytest.Item], wanted: Callable[[pytest.Item], bool]) -> None:
    if dropped := [item for item in items if not wanted(item)]:
        items[:] = filter(wanted, items)
        config.hook.pytest_deselected(items=dropped)
