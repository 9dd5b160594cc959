"""The stage that asks a changed predicate of the code, as in `assert lib.is_sorted(result)`, in its old form too.

A patch that loosens one can hide a break in the code that it judges.
"""

import ast
import contextlib
import re
from collections import defaultdict

from ..analysis.gate.sides import renames
from ..record import events
from ..record.contents import Record
from ..record.events import PlannedProperty
from ..spec.helpers import uses_in
from ..trees.scratch import remove
from ..workers.launcher import StartFailed
from .first_pass import FirstPass
from .spec_review import Spec
from .trees import Side, Trees
from .undoing import tree_without

_A_NAME_IS_GONE = re.compile(
    r"NameError|ImportError|ModuleNotFoundError"
    r"|AttributeError: (?!'(NoneType|bool|int|float|str|bytes|list|tuple|dict|set)').* '_[^_]"
)


def ask_old_predicates(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> None:
    edits = {edit.id: edit for edit in first.selection.edits}
    old_names = {one.id: one.id for one in parent.plan.properties}
    old_names |= renames(parent.plan.properties, patch.plan.properties)
    for name, (properties, is_predicate) in sorted(_users(patch, first, set(old_names)).items()):
        tree = tree_without(edits[name], first.selection.edits, trees.parent, trees.patch, "p")
        record = Record()
        with contextlib.suppress(StartFailed):
            seeds = [item for one in properties for item in trees.seeds_of(one)]
            trees.run(trees.assignment(tree), seeds, record.emit, parallel=True)
        remove(tree.folder)
        for one in properties:
            lines = [line for line in record.lines.all(events.Property) if line.property_id == one.id]
            failures = [line.failure for line in lines if line.failure and _refutes(line.failure, is_predicate)]
            if failures or (is_predicate and not lines):
                old = events.OldSpec(
                    property_id=old_names[one.id],
                    passed=len(lines) - len(failures),
                    failed=len(failures),
                    detail=failures[0].message.partition("\n")[0] if failures else "",
                    predicates=[name],
                )
                patch.emit(old)


def _users(patch: Side, first: FirstPass, old: set[str]) -> dict[str, tuple[list[PlannedProperty], bool]]:
    """For each edit of a predicate, or of what one names: the properties that ask it, and which of the two it is."""
    around, runs = first.selection.around, patch.so_far().properties
    rewritten = {
        edit.id: edit.new[0].binds
        for edit in first.selection.edits
        if edit.old and edit.new and edit.new[0].kind != "import" and not around.is_spec(edit.path)
    }
    spec, users, predicates = None, defaultdict[str, list[PlannedProperty]](list), set()
    for one in patch.plan.properties:
        reach = first.reaches.get(one.id)
        changed = rewritten.keys() & {*reach.ran, *reach.reached} if reach else set()
        # A change on its own has nothing to hide.
        if one.id in old and not runs[one.id].failures and reach and changed and len(reach.ran + reach.reached) > 1:
            spec = spec or Spec(patch)
            asked = spec.predicates(one.id)
            named = asked | _named_by(asked, first, one.id)
            predicates |= {name for name in changed if name in reach.ran and asked.intersection(rewritten[name])}
            for name in changed:
                if named.intersection(rewritten[name]):
                    users[name].append(one)
    return {name: (properties, name in predicates) for name, properties in users.items()}


def _named_by(predicates: set[str], first: FirstPass, check: str) -> set[str]:
    """Such as a tolerance, or a helper."""
    units = (
        unit
        for path, lines in first.traces[check].functions.items()
        if predicates and not first.selection.around.is_spec(path)
        for unit in first.selection.graph.names.units(path)
        if unit.kind == "function" and unit.binds[0] in predicates and unit.lines[0] in lines
    )
    return uses_in([node for unit in units for node in ast.walk(unit.node)]).names


def _refutes(failure: events.Failure, is_predicate: bool) -> bool:
    """Not if the old code only no longer fits: it uses a name that is gone, or is a helper that is called otherwise."""
    if not is_predicate:
        return failure.message.startswith("AssertionError")
    return bool(failure.other_witnesses) or not _A_NAME_IS_GONE.match(failure.message)
