"""The stage that runs new and edited properties on the parent's code.

The property of a fix fails there, which is worth saying. Nothing that this stage finds blocks.

Such a run is a *crossing*. A property that was not written for that code is *confined*: it may write, connect to and
signal only what is its own (`runner/comparison/crossing.py`).
"""

import contextlib

from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.crossing import (
    end_of_a_crossing,
    has_changed_spec_and_code,
    split_by_confinement,
)
from pytest_maremark.runner.workers.controller import WorkerLost


def try_new_properties_on_the_parent(comparison: Comparison) -> None:
    """Records each property that the parent does not have in this form, that passes, and that fails on the parent."""
    parent = comparison.parent
    patch = comparison.patch
    old_hashes = {planned.hashes for planned in parent.plan.properties}
    new_properties = {planned.id: planned for planned in patch.plan.properties if planned.hashes not in old_hashes}
    runs = patch.so_far().properties
    passing = [property_id for property_id in new_properties if not runs[property_id].failures]
    if not (passing and has_changed_spec_and_code(comparison.trees, patch)):
        return

    comparison.trees.request.progress.stage("running new properties on the parent's code")
    trees = comparison.trees.until(end_of_a_crossing(comparison.trees))
    causes: dict[str, str] = {}
    with contextlib.suppress(CannotRun, WorkerLost):
        overlay = trees.overlay(parent, patch)
        for is_confined, property_ids in split_by_confinement(trees, overlay, passing).items():
            items = []
            for property_id in property_ids:
                items += trees.seeds_of(new_properties[property_id])
            record = trees.run(overlay, items, confined=is_confined)
            for line in record.lines.all(events.Property):
                # A worker that is given up for lack of time looks like one that hangs.
                if line.failure and line.witness != "Timeout":
                    causes.setdefault(line.property_id, line.failure.message.partition("\n")[0])
    for property_id, cause in causes.items():
        parent.emit(events.FailsOnParent(check=property_id, cause=cause))
