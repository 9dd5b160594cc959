"""The stage that asks a changed predicate of the code, as in `assert lib.is_sorted(result)`, in its old form too.

A patch that loosens one can hide a break in the code that it judges.
"""

import contextlib
import re
import shutil
from collections import defaultdict

from ..record import events
from ..record.contents import Record
from ..record.events import PlannedProperty
from ..workers.launcher import StartFailed
from .first_pass import FirstPass
from .spec_review import Spec
from .trees import Side, Trees
from .undoing import tree_without

_A_NAME_IS_GONE = re.compile(r"NameError|ImportError|ModuleNotFoundError|AttributeError: (?!'NoneType').* '_[^_]")


def ask_old_predicates(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    edits = {edit.id: edit for edit in first.selection.edits}
    rewritten = {name for name, edit in edits.items() if edit.is_function and edit.old}
    runs, before = patch.so_far().properties, {one.id: one for one in parent.plan.properties}
    # A spec that changed is run in its old form anyway, and a change on its own has nothing to hide.
    suspects = [
        one
        for one in patch.plan.properties
        if before.get(one.id) == one and not runs[one.id].failures and (reach := first.reaches.get(one.id))
        if rewritten.intersection(reach.ran) and len(reach.ran + reach.reached) > 1
    ]
    if not suspects:
        return
    spec, users = Spec(patch), defaultdict[str, list[PlannedProperty]](list)
    for one in suspects:
        for name in rewritten.intersection(first.reaches[one.id].ran):
            if edits[name].new[0].binds[0] in spec.predicates(one.id):
                users[name].append(one)
    for name, properties in sorted(users.items()):
        tree = tree_without(edits[name], first.selection.edits, trees.parent, trees.patch, "p")
        record = Record()
        with contextlib.suppress(StartFailed):
            seeds = [item for one in properties for item in trees.seeds_of(one)]
            trees.run(trees.assignment(tree), seeds, record.emit, parallel=True)
        shutil.rmtree(tree.folder, ignore_errors=True)
        for one in properties:
            lines = [line for line in record.lines.all(events.Property) if line.property_id == one.id]
            failures = [line.failure for line in lines if line.failure]
            refutations = [failure.message.partition("\n")[0] for failure in failures if not _no_longer_fits(failure)]
            if refutations or not lines:
                patch.emit(
                    events.OldSpec(
                        property_id=one.id,
                        passed=len(lines) - len(refutations),
                        failed=len(refutations),
                        detail=next(iter(refutations), ""),
                        predicates=[name],
                    )
                )


def _no_longer_fits(failure: events.Failure) -> bool:
    """The old predicate uses a helper or a private attribute that the patch has renamed."""
    return bool(_A_NAME_IS_GONE.match(failure.message)) and not failure.other_witnesses
