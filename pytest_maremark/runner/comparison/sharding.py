"""Cutting the plans of both trees down to this shard's part, and to the checks that the request names.

A *check* is a benchmark or a property. `old_names` maps the id of each that the patch renamed to its id on the parent.
"""

from collections.abc import Mapping

from pytest_maremark.record.events import Plan, Shard
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import module_of

from .trees import Trees


def this_shards_plans(
    trees: Trees, parent: Plan, patch: Plan, old_names: Mapping[str, str], users_run: Journal | None
) -> tuple[Plan, Plan]:
    """Returns this shard's part of the parent's plan and of the patch's.

    Both sides of a check go to one shard, even if the patch has renamed it. So do all tests of one module.
    """
    shard = Shard(*trees.settings.shard)
    checks = _checks_of(shard, parent, patch, old_names)
    modules = _test_modules_of(shard, parent, patch, users_run)
    requested = None if trees.request.only is None else set(trees.request.only)

    def is_requested(name: str) -> bool:
        return requested is None or name in requested

    def part_of(plan: Plan) -> Plan:
        part = plan.only(lambda check: check in checks and is_requested(check))
        part.tests = [test for test in part.tests if module_of(test) in modules and is_requested(test)]
        return part

    return part_of(parent), part_of(patch)


def _checks_of(shard: Shard, parent: Plan, patch: Plan, old_names: Mapping[str, str]) -> set[str]:
    """Returns the ids of the shard's benchmarks and properties. They are dealt out by kind and by the parent's name."""
    sort_keys = {}
    for check in (*parent.checks, *patch.checks):
        sort_keys[check.id] = (type(check).__name__, old_names.get(check.id, check.id))
    return shard.part_of(sort_keys)


def _test_modules_of(shard: Shard, parent: Plan, patch: Plan, users_run: Journal | None) -> set[str]:
    """Returns the modules that the user's run has taken, and the shard's part of those that only the parent has."""
    taken_tests = users_run.planned if users_run else patch.tests
    removed_modules = _modules_of(parent.tests) - _modules_of(patch.tests)
    return _modules_of(taken_tests) | shard.part_of({module: module for module in removed_modules})


def _modules_of(tests: list[str]) -> set[str]:
    return {module_of(test) for test in tests}
