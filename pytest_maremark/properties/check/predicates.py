"""The stage that asks a changed predicate of the code, as in `assert lib.is_sorted(result)`, in its old form too.

A patch that loosens one can hide a break in the code that it judges.
"""

import ast
import contextlib
import re
from collections import defaultdict

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import PlannedProperty
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.tracing_pass import TracingPass
from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.runner.comparison.undoing import tree_without
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.source.spec.helpers import uses_in
from pytest_maremark.source.trees.scratch import remove

from .review import Spec

_A_NAME_IS_GONE = re.compile(
    r"NameError|ImportError|ModuleNotFoundError"
    r"|AttributeError: (?!'(NoneType|bool|int|float|str|bytes|list|tuple|dict|set)').* '_[^_]"
)


def ask_old_predicates(comparison: Comparison) -> None:
    trees, parent, patch, first = comparison.trees, comparison.parent, comparison.patch, comparison.first
    edits = {edit.id: edit for edit in first.edits}
    old_names = {one.id: one.id for one in parent.plan.properties}
    old_names |= patch.old_names
    for name, (properties, is_predicate) in sorted(_users(patch, first, set(old_names)).items()):
        tree = tree_without(edits[name], first.edits, trees.parent, trees.patch, "p")
        record = Record()
        with contextlib.suppress(StartFailed):
            seeds = [item for one in properties for item in trees.seeds_of(one)]
            record = trees.run(tree, seeds, parallel=True)
        remove(tree.folder)
        for one in properties:
            lines = [line for line in record.lines.all(events.Property) if line.property_id == one.id]
            failures = [line.failure for line in lines if line.failure and _refutes(line.failure, is_predicate)]
            skips = [line for line in record.lines.all(events.Skip) if line.property_id == one.id]
            refusal = next((line.reason for line in skips if DID_NOT_COUNT in line.reason), "")
            lines = [] if refusal and not failures else lines
            if failures or refusal or (is_predicate and not lines):
                old = events.OldSpec(
                    property_id=old_names[one.id],
                    passed=len(lines) - len(failures),
                    failed=len(failures),
                    detail=failures[0].message.partition("\n")[0] if failures else refusal,
                    predicates=[name],
                )
                patch.emit(old)


def _users(patch: Side, first: TracingPass, old: set[str]) -> dict[str, tuple[list[PlannedProperty], bool]]:
    """For each edit of a predicate, or of what one names: the properties that ask it, and which of the two it is."""
    layout, runs = first.proof.around.layout, patch.so_far().properties
    rewritten = {
        edit.id: edit.new[0].binds
        for edit in first.edits
        if edit.old
        and edit.new
        and edit.aspects != {"place"}
        and edit.new[0].kind != "import"
        and not layout.is_spec(edit.path)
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


def _named_by(predicates: set[str], first: TracingPass, check: str) -> set[str]:
    """Such as a tolerance, or a helper."""
    units = (
        unit
        for path, lines in first.traces[check].functions.items()
        if predicates and not first.proof.around.layout.is_spec(path)
        for unit in first.proof.index.units(path)
        if unit.kind == "function" and unit.binds[0] in predicates and unit.lines[0] in lines
    )
    return uses_in([node for unit in units for node in ast.walk(unit.node)]).names


def _refutes(failure: events.Failure, is_predicate: bool) -> bool:
    """Not if the old code only no longer fits: it uses a name that is gone, or is a helper that is called otherwise."""
    if not is_predicate:
        return failure.message.startswith("AssertionError")
    return bool(failure.other_witnesses) or not _A_NAME_IS_GONE.match(failure.message)
