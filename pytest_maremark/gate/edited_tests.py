"""The stage that runs each tree's version of a new or edited test on the other tree's code.

A test of a fix fails on the parent. The old version of a test whose answer the patch changes fails on the patch.
Neither blocks, so both are looked for only within `maremark_rerun_budget`.
"""

import contextlib

from msgspec import structs

from .. import system
from ..errors import CannotRun
from ..record import events
from ..record.events import Event, Property, Test
from ..trees.checkouts import Checkout
from ..workers.controller import WorkerLost
from ..workers.messages import RunItem
from .patch_tests import PatchTests
from .trees import Side, Trees

_LEAST_SECONDS = 20


def compare_edited_tests(trees: Trees, parent: Side, patch: Side, tests: PatchTests) -> None:
    if not (patch.changed_spec and set(trees.parent.differing(trees.patch)) - set(patch.changed_spec)):
        return
    old_tests, passed = set(parent.plan.tests), tests.passed - patch.checks
    edited = [test for test in patch.plan.tests if test in passed and test in old_tests and trees.edit_of_test(test)]
    added = [test for test in patch.plan.tests if test in passed and test not in old_tests]
    old = {planned.id: planned.hashes for planned in parent.plan.properties}
    failed = {line.property_id for line in patch.recording.record.lines.all(Property) if line.status == "fail"}
    seeds = [
        item
        for planned in patch.plan.properties
        if planned.hashes not in old.values() and planned.id not in failed
        for item in trees.seeds_of(planned)
    ]
    if not (edited or added or seeds):
        return
    trees.request.progress.stage("running new and edited tests on the other tree's code")
    trees = trees.until(system.seconds() + max(trees.settings.rerun_budget, _LEAST_SECONDS))
    for check, cause in _fail_only_on(trees, parent, patch, [*map(_alone, (*edited, *added)), *seeds]).items():
        parent.emit(events.FailsOnParent(check=check, cause=cause))
    for check, cause in _fail_only_on(trees, patch, parent, list(map(_alone, edited))).items():
        patch.emit(events.OldTestFails(check=check, cause=cause))


def _alone(test: str) -> RunItem:
    return RunItem(id=test, kind="test", state=test)


def _fail_only_on(trees: Trees, code: Side, spec: Side, items: list[RunItem]) -> dict[str, str]:
    """Of one side's checks, those that pass alone on its own code and fail alone on the other's, with the cause."""
    if not items:
        return {}
    with contextlib.suppress(CannotRun, WorkerLost):
        mixture = trees.mixture(code, spec, [item.id for item in items])
        # A first run of all together finds the few that are worth a process of their own.
        together = [structs.replace(item, state="") if item.kind == "test" else item for item in items]
        causes = _causes(trees, mixture, together)
        tests = [item for item in items if item.kind == "test" and causes.get(item.id)]
        if len(items) > 1:
            causes |= dict.fromkeys((item.id for item in tests), "") | _causes(trees, mixture, tests)
        at_home = _causes(trees, spec.checkout, [item for item in tests if causes[item.id]])
        unproven = {item.id for item in tests if at_home.get(item.id) != ""}
        return {check: cause for check, cause in causes.items() if cause and check not in unproven}
    return {}


def _causes(trees: Trees, tree: Checkout, items: list[RunItem]) -> dict[str, str]:
    """For each check that ran: the first line of its failure, or nothing if it passed."""
    causes: dict[str, str] = {}

    def keep(line: Event) -> None:
        # A worker that is given up at the deadline looks like one that hangs.
        if isinstance(line, Test | Property) and line.status != "skip" and line.witness != "Timeout":
            check = line.id if isinstance(line, Test) else line.property_id
            causes[check] = causes.get(check) or (line.failure.message.partition("\n")[0] if line.failure else "")

    trees.run(trees.assignment(tree), items, keep, may_fork=True)
    return causes
