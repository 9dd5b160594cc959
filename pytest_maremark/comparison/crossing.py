"""Running one tree's version of a check on the other tree's code.

The test of a fix fails on the parent. The old version of a test whose answer the patch changes fails on the patch.
Neither blocks, so both are looked for only within `maremark_rerun_budget`.
"""

import contextlib

from msgspec import structs

from .. import system
from ..errors import CannotRun
from ..record.events import Property, Test
from ..trees.checkouts import Checkout
from ..workers.controller import WorkerLost
from ..workers.messages import RunItem
from .trees import Side, Trees

_LEAST_SECONDS = 20


def failures_on_other_code(trees: Trees, code: Side, spec: Side, items: list[RunItem]) -> dict[str, str]:
    """Returns, with its cause, each of `spec`'s checks that passes alone on its own code and fails on the other's."""
    if not (items and spec.changed_spec and set(trees.parent.differing(trees.patch)) - set(spec.changed_spec)):
        return {}
    trees.request.progress.stage("running new and edited tests on the other tree's code")
    trees = trees.until(system.seconds() + max(trees.settings.rerun_budget, _LEAST_SECONDS))
    found: dict[str, str] = {}
    with contextlib.suppress(CannotRun, WorkerLost):
        overlay = trees.overlay(code, spec)
        runs, notes = trees.launcher.runs, trees.launcher.runs.notes_by_test()
        groups: dict[bool, list[RunItem]] = {True: [], False: []}
        for item in items:
            may_have_effects = overlay.is_in_step([item.check]) and not runs.why_not_to_repeat(notes[item.check])
            groups[not may_have_effects].append(item)
        for confined, group in groups.items():
            found |= _failures(trees, overlay, spec.checkout, group, confined=confined)
    return found


def _failures(trees: Trees, overlay: Checkout, home: Checkout, items: list[RunItem], confined: bool) -> dict[str, str]:
    # A first run of all together finds the few that are worth a process of their own.
    causes = _causes(trees, overlay, items, confined)
    alone = [structs.replace(item, state=item.id) for item in items if item.kind == "test" and causes.get(item.id)]
    if len(items) > 1:
        causes |= dict.fromkeys((item.id for item in alone), "") | _causes(trees, overlay, alone, confined)
    at_home = _causes(trees, home, [item for item in alone if causes[item.id]], confined)
    unproven = {item.id for item in alone if at_home.get(item.id) != ""}
    return {check: cause for check, cause in causes.items() if cause and check not in unproven}


def _causes(trees: Trees, tree: Checkout, items: list[RunItem], confined: bool) -> dict[str, str]:
    """Returns for each check that ran the first line of its failure, or nothing if it passed."""
    causes: dict[str, str] = {}
    record = trees.run(tree, items, confined=confined)
    results: list[Test | Property] = [*record.lines.all(Test), *record.lines.all(Property)]
    # A worker that is given up at the deadline looks like one that hangs.
    for line in (line for line in results if line.status != "skip" and line.witness != "Timeout"):
        check = line.id if isinstance(line, Test) else line.property_id
        causes[check] = causes.get(check) or (line.failure.message.partition("\n")[0] if line.failure else "")
    return causes
