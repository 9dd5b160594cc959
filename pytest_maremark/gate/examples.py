"""For each property that the patch broke: the smallest input that fails, and how it fares when it is run again."""

import contextlib
from collections import defaultdict

from msgspec import structs

from .. import system
from ..analysis.gate.properties import judge_properties, telling_failure
from ..properties.items import Inquiry
from ..record import events
from ..record.contents import Record
from ..workers.launcher import StartFailed
from ..workers.messages import Assignment, RunItem
from .trees import Side, Trees

MOST_PROPERTIES = 10
REPEATS = 8
_SHRINK_S = 4


def find_examples(trees: Trees, parent: Side, patch: Side, deadline: float) -> None:
    before, after = parent.so_far(), patch.so_far()
    broken = [one for one in judge_properties(before, after) if one.witnesses and one.decision != "accept"]
    items = []
    for finding in sorted(broken, key=lambda one: one.decision != "reject")[:MOST_PROPERTIES]:
        run = after.properties[finding.id]
        failure, witness = telling_failure(before.properties.get(finding.renamed_from or finding.id), run)
        if not events.ended_its_process(witness):
            inquiry = Inquiry(witness, shrink_s=min(_SHRINK_S, (deadline - system.seconds()) / 2 / len(broken)))
            items.append(structs.replace(trees.seeds_of(run.plan, [failure.seed])[0], inquiry=inquiry))
    if not items:
        return
    trees.request.progress.stage("shrinking the inputs that fail")
    shrunk = {line.property_id: line for line in _run(trees, trees.assignment(trees.patch), items, deadline)}
    again = [
        structs.replace(item, inquiry=Inquiry(line.witness, choices=line.choices), state=str(repeat))
        for repeat in range(REPEATS)
        for item in items
        if (line := shrunk.get(item.check))
    ]
    if not again:
        return
    on_parent = trees.mixture(parent, patch, [item.id for item in items])
    repeats: dict[str, tuple[list[events.Example], ...]] = defaultdict(lambda: ([], []))
    for side, checkout in reversed(list(enumerate((on_parent, trees.patch)))):
        for line in _run(trees, trees.assignment(checkout), again, max(deadline, system.seconds() + 2)):
            repeats[line.property_id][side].append(line)
    for name, line in shrunk.items():
        runs = min(map(len, repeats[name]))
        failures = [sum(bool(one.message) for one in side[:runs]) for side in repeats[name]]
        shown = next((one for one in repeats[name][1] if one.message), line)
        text = next((one for one in (shown, *repeats[name][1]) if one.input), line)
        patch.emit(
            structs.replace(
                shown,
                input=text.input,
                paste=text.paste,
                choices=line.choices,
                repeats=runs,
                failed_on_parent=failures[0],
                failed_on_patch=failures[1],
            )
        )


def _run(trees: Trees, assignment: Assignment, items: list[RunItem], deadline: float) -> list[events.Example]:
    record = Record()
    with contextlib.suppress(StartFailed):
        trees.until(deadline).run(assignment, items, record.emit)
    return record.lines.all(events.Example)
