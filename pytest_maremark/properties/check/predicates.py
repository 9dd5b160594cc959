"""The stage that tries the old form of a changed predicate, as in `assert lib.is_sorted(result)`.

A predicate is a function of the code whose result a property asserts. A patch that loosens one can hide a break in the
code that it judges, without editing the spec. So each edit of a predicate, or of something that a predicate names, is
taken back by itself, and the properties that use it run again. An `OldSpec` is recorded only where they do not pass.

These runs are confined. A seed that needs what confinement refuses, such as the network, is recorded as a skip with
`DID_NOT_COUNT` in its reason. That is here called a *refusal*.

An `OldSpec` is the record's line on how a property fares in its old form. A *unit* is one function or other statement
of a module (`source/reach/units.py`).
"""

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from pytest_maremark.effects.notes import DID_NOT_COUNT
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import PlannedProperty
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.tracing_pass import TracingPass
from pytest_maremark.runner.comparison.undoing import tree_without
from pytest_maremark.runner.workers.launcher import StartFailed
from pytest_maremark.source.reach.changes import Edit
from pytest_maremark.source.spec.helpers import uses_in
from pytest_maremark.source.trees.scratch import remove

from .spec_reader import SpecReader

_A_NAME_IS_GONE = re.compile(
    r"NameError|ImportError|ModuleNotFoundError"
    r"|AttributeError: (?!'(NoneType|bool|int|float|str|bytes|list|tuple|dict|set)').* '_[^_]"
)
"""This matches the error for a missing name or module, or for a missing private attribute outside built-in types."""


@dataclass
class _Usage:
    """How the properties use one edited definition."""

    properties: list[PlannedProperty] = field(default_factory=list)
    is_a_predicate: bool = False
    """Otherwise it is only something that a predicate names, such as a tolerance or a helper."""


def ask_old_predicates(comparison: Comparison) -> None:
    """Records each property that passes on the patch, and does not once such an edit is taken back."""
    edits = {edit.id: edit for edit in comparison.tracing_pass.edits}
    old_ids = {planned.id: planned.id for planned in comparison.parent.plan.properties}
    old_ids |= comparison.patch.old_names
    for edit_id, usage in sorted(_usages_by_edit(comparison, old_ids).items()):
        record = _run_without(edits[edit_id], usage.properties, comparison)
        for planned in usage.properties:
            old_spec = _objection_in(record, planned.id, old_ids[planned.id], edit_id, usage.is_a_predicate)
            if old_spec:
                comparison.patch.emit(old_spec)


def _usages_by_edit(comparison: Comparison, on_both_trees: Container[str]) -> dict[str, _Usage]:
    """Returns, by its id, each edit that a property's predicates run or name. Only properties that pass count."""
    patch = comparison.patch
    tracing_pass = comparison.tracing_pass
    runs = patch.so_far().properties
    names_by_edit = _names_of_rewritten_code(tracing_pass)
    spec = None
    usages: dict[str, _Usage] = defaultdict(_Usage)
    for planned in patch.plan.properties:
        reach = tracing_pass.reaches.get(planned.id)
        if planned.id not in on_both_trees or runs[planned.id].failures or reach is None:
            continue
        changes = reach.ran + reach.reached
        rewritten = names_by_edit.keys() & changes
        # A change on its own has nothing to hide.
        if not rewritten or len(changes) == 1:
            continue

        # Reading the spec takes time, and most patches never get here.
        spec = spec or SpecReader(patch)
        predicates = spec.predicates(planned.id)
        used_names = predicates | _names_used_by(predicates, planned.id, tracing_pass)
        for edit_id in rewritten:
            names = names_by_edit[edit_id]
            if used_names.intersection(names):
                usages[edit_id].properties.append(planned)
                if edit_id in reach.ran and predicates.intersection(names):
                    usages[edit_id].is_a_predicate = True
    return usages


def _names_of_rewritten_code(tracing_pass: TracingPass) -> dict[str, list[str]]:
    """Returns, by edit, the names of each definition of the code that both trees have, and that was not just moved."""
    layout = tracing_pass.proof.surroundings.layout
    names_by_edit = {}
    for edit in tracing_pass.edits:
        if not (edit.old and edit.new) or edit.aspects == {"place"}:
            continue
        definition = edit.new[0]
        if definition.kind != "import" and not layout.is_spec(edit.path):
            names_by_edit[edit.id] = definition.binds
    return names_by_edit


def _names_used_by(predicates: set[str], property_id: str, tracing_pass: TracingPass) -> set[str]:
    """Returns the names in the source of those predicates that the property ran, such as a tolerance or a helper."""
    proof = tracing_pass.proof
    nodes: list[ast.AST] = []
    for path, first_lines in tracing_pass.traces[property_id].functions.items():
        if not predicates or proof.surroundings.layout.is_spec(path):
            continue
        for unit in proof.index.units(path):
            is_a_predicate = unit.kind == "function" and unit.binds[0] in predicates
            if is_a_predicate and unit.lines[0] in first_lines:
                nodes += ast.walk(unit.node)
    return uses_in(nodes).names


def _run_without(edit: Edit, properties: list[PlannedProperty], comparison: Comparison) -> Record:
    """Runs these properties on the patch with one edit taken back. The record is empty if pytest cannot start."""
    trees = comparison.trees
    tree = tree_without(edit, comparison.tracing_pass.edits, trees.parent, trees.patch, "p")
    items = []
    for planned in properties:
        items += trees.seeds_of(planned)
    record = Record()
    with contextlib.suppress(StartFailed):
        record = trees.run(tree, items, parallel=True)
    remove(tree.folder)
    return record


def _objection_in(
    record: Record, property_id: str, old_id: str, edit_id: str, is_a_predicate: bool
) -> events.OldSpec | None:
    """Returns the line that sends a property to review after its run without an edit, or None if that run is fine."""
    results = [line for line in record.lines.all(events.Property) if line.property_id == property_id]
    failures = [line.failure for line in results if line.failure and _is_evidence(line.failure, is_a_predicate)]
    skip_reasons = [line.reason for line in record.lines.all(events.Skip) if line.property_id == property_id]
    refusals = [reason for reason in skip_reasons if DID_NOT_COUNT in reason]

    if failures:
        passed = len(results) - len(failures)
        detail = failures[0].message.partition("\n")[0]
    elif refusals:
        # The seeds that were refused something may be those that fail, so the passes of the others do not count.
        passed = 0
        detail = refusals[0]
    elif is_a_predicate and not results:
        passed = 0
        detail = ""
    else:
        return None
    return events.OldSpec(property_id=old_id, passed=passed, failed=len(failures), detail=detail, predicates=[edit_id])


def _is_evidence(failure: events.Failure, is_a_predicate: bool) -> bool:
    """Says whether a failure shows that the old code objects, and not just that it no longer fits the new.

    It no longer fits if it uses a name that is gone, or is a helper that is called in another way.
    """
    if not is_a_predicate:
        return failure.message.startswith("AssertionError")
    return bool(failure.other_witnesses) or not _A_NAME_IS_GONE.match(failure.message)
