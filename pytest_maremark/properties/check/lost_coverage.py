"""Noting the functions that a property ran on the parent, and no longer runs although the patch still has them.

A *trace* holds what one run called and read, and the *tracing pass* has taken the patch's
(`runner/comparison/tracing_pass.py`). A *unit* is one function or other statement of a module
(`source/reach/units.py`).
"""

from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.tracing import Trace


def note_lost_coverage(comparison: Comparison, parent_traces: dict[str, Trace]) -> None:
    """Compares each property's trace on the parent with its trace in the tracing pass, and records what is lost."""
    trees = comparison.trees
    tracing_pass = comparison.tracing_pass
    parent_index = Index(trees.parent.folder)
    run_at_import = _functions_in(tracing_pass.proof.collection, trees.index)
    for property_id in parent_traces.keys() & tracing_pass.traces.keys():
        run_on_the_parent = _functions_in(parent_traces[property_id], parent_index)
        run_on_the_patch = _functions_in(tracing_pass.traces[property_id], trees.index)
        no_longer_run = run_on_the_parent - run_on_the_patch - run_at_import
        lost = no_longer_run & _code_that_the_patch_has(trees, parent_traces[property_id])
        if lost:
            comparison.patch.emit(events.LostCoverage(property_id=property_id, functions=sorted(lost)))


def _functions_in(trace: Trace, index: Index) -> set[str]:
    """Returns the ids of the functions that ran.

    Those that keep a cache are left out, since whether they run depends on what ran before.
    """
    return {unit.id for unit in index.functions_in(trace) if "cache" not in unit.texts.header}


def _code_that_the_patch_has(trees: Trees, trace: Trace) -> set[str]:
    """Returns the ids of all that the patch defines in the trace's files, leaving out those of the spec."""
    ids: set[str] = set()
    for path in trace.functions:
        if not trees.layout.is_spec(path):
            ids.update(unit.id for unit in trees.index.units(path))
    return ids
