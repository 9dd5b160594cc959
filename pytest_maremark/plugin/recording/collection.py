"""Chooses the items of a run: benchmarks, and one item for each seed of each property.

A property is replaced by its seeds while its module is collected, since pytest can then find a seed that is named on
the command line. What cannot be replaced so early is replaced in `pytest_collection_modifyitems`.

A *recording* is `pytest --maremark` or a worker, as opposed to plain pytest. A *shard* is the share of the items that
one CI job runs.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Generator

import pytest

from pytest_maremark.record.events import Shard
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import SEEDED, is_property, kind_of
from pytest_maremark.runner.items.naming import SteadyNames
from pytest_maremark.runner.items.replay import Seeded

_NAME_WITH_A_SEED = re.compile(r"(?P<stem>.*)(?P<joint>[\[-])seed=(?P<seed>\d+)\]", re.DOTALL)
"""This matches `test_a[seed=3]`, and `test_a[case-seed=3]` for a test that has parameters."""

Node = pytest.Item | pytest.Collector


class SeedCollector:
    """The plugin that turns each property into one item for each seed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._named_seeds: dict[str, set[int]] = defaultdict(set)
        """The seeds that the command line names, by the name of their property within its module."""
        self._named_cases: set[str] = set()
        """The names with parameters, such as `test_a[case]`, that the command line gives without a seed."""
        for argument in context.config.args:
            self._note_argument(argument)

    def _note_argument(self, argument: str) -> None:
        name = argument.partition("::")[2]
        match = _NAME_WITH_A_SEED.fullmatch(name)
        if match:
            has_parameters = match["joint"] == "-"
            property_name = match["stem"] + "]" if has_parameters else match["stem"]
            self._named_seeds[property_name].add(int(match["seed"]))
        elif name.endswith("]"):
            self._named_cases.add(name)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if self._context.recording:
            report.result[:] = self._with_steady_names(report.result)
        nodes: list[Node] = []
        for node in report.result:
            if isinstance(node, pytest.Function):
                nodes += self._expand(node, is_collecting=True)
            else:
                nodes.append(node)
        report.result[:] = nodes
        return report

    def _with_steady_names(self, nodes: list[Node]) -> list[Node]:
        """Renames the tests whose names are repeated, or would differ between the trees."""
        names = SteadyNames(str(self._context.root))
        steady_nodes = []
        for node in nodes:
            if isinstance(node, pytest.Function):
                steady_name = names.of(node.name)
                has_a_placeholder = "<" in steady_name
                if has_a_placeholder and steady_name != node.name:
                    node = pytest_private.renamed_copy(node, steady_name)
            steady_nodes.append(node)
        return steady_nodes

    def _expand(self, item: pytest.Function, *, is_collecting: bool) -> list[pytest.Function]:
        """Returns the items that take this one's place. `is_collecting` says that its module is being collected."""
        if SEEDED in item.stash or not is_property(item):
            return [item]
        name = item.nodeid.partition("::")[2]
        named_seeds = self._named_seeds.get(name, set())
        # A case that the command line names has to stay until pytest has found it.
        must_be_found = is_collecting and name in self._named_cases
        if self._context.recording and not must_be_found:
            return _seeded_copies(item, named_seeds.union(self._context.settings.seeds))
        if is_collecting:
            return [item, *_seeded_copies(item, named_seeds)]
        return [item]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        if not self._context.recording:
            return (yield)
        self._expand_remaining(items)
        yield
        self._expand_remaining(items)  # A conftest.py may have marked more tests as properties.
        if not self._context.runs_ordinary_tests:
            _keep_only(config, items, lambda item: kind_of(item) != "test")

    def _expand_remaining(self, items: list[pytest.Item]) -> None:
        """Replaces, in place, each property that is still without its seeds."""
        expanded: list[pytest.Item] = []
        for item in items:
            if isinstance(item, pytest.Function):
                expanded += self._expand(item, is_collecting=False)
            else:
                expanded.append(item)
        # An item that two arguments name would give its line twice.
        items_by_id = {item.nodeid: item for item in expanded}
        items[:] = items_by_id.values()


def _seeded_copies(item: pytest.Function, seeds: set[int]) -> list[pytest.Function]:
    copies = []
    for seed in sorted(seeds):
        copy = pytest_private.renamed_copy(item, Seeded(item.name, seed).item_id)
        copy.stash[SEEDED] = Seeded(item.nodeid, seed)
        copies.append(copy)
    return copies


def keep_this_shard(context: Context, items: list[pytest.Item]) -> None:
    """Deselects, in place, the items of other shards.

    Items are dealt out in the order of their ids, so that every machine agrees and each gets a share of each property.
    """
    sort_keys = {}
    for item in items:
        name_and_seed = item.stash.get(SEEDED, (item.name, 0))
        sort_keys[item] = (SEEDED in item.stash, name_and_seed, item.nodeid)
    items_of_this_shard = Shard(*context.settings.shard).part_of(sort_keys)
    _keep_only(context.config, items, lambda item: item in items_of_this_shard)


def _keep_only(config: pytest.Config, items: list[pytest.Item], is_wanted: Callable[[pytest.Item], bool]) -> None:
    """Drops the other items in place, and tells pytest that they are deselected."""
    dropped = [item for item in items if not is_wanted(item)]
    if dropped:
        items[:] = [item for item in items if is_wanted(item)]
        config.hook.pytest_deselected(items=dropped)
