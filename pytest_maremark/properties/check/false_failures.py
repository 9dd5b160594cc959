"""Properties that passed in the user's run, and failed in the tracing pass only because of how that pass runs them.

The pass has a tracer, and leaves out the ordinary tests, whose state a property may need. Its failure does not count if
the parent fails in the same setting, and passes without the tracer, or else after the tests that came before it in the
user's run. Both trees then run the property in the way in which the parent passes.

The *tracing pass* runs each property on the patch to learn which changes it reaches
(`runner/comparison/tracing_pass.py`).
"""

from collections.abc import Iterable

from msgspec import structs

from pytest_maremark.record import events
from pytest_maremark.record.events import Event, PlannedProperty
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.trees import Trees

_MAX_EXAMINED_PROPERTIES = 20
"""At most this many failures are examined, since each takes up to three runs of the parent. Any others stand."""


def discard_false_failures(comparison: Comparison, parent_properties: list[PlannedProperty]) -> set[str]:
    """Removes such failures from the results of the tracing pass, and returns the ids of their properties."""
    traced_lines = comparison.tracing_pass.lines
    passed = comparison.tests.passed
    doubtful = []
    for planned in parent_properties:
        if planned.id in passed and _has_a_failure(traced_lines.get(planned.id, ())):
            doubtful.append(planned)

    discarded = set()
    for planned in doubtful[:_MAX_EXAMINED_PROPERTIES]:
        if _find_a_better_setting(comparison, planned):
            discarded.add(planned.id)
            del traced_lines[planned.id]
    return discarded


def _find_a_better_setting(comparison: Comparison, planned: PlannedProperty) -> bool:
    """Says whether the parent fails as the tracing pass runs it, and passes in another setting.

    If that setting has the earlier tests, they stay in `trees.earlier_tests`, where all later runs find them.
    """
    trees = comparison.trees
    if not _fails_on_the_parent(trees, planned, notes_calls=True):
        return False
    if not _fails_on_the_parent(trees, planned, notes_calls=False):
        return True
    trees.earlier_tests[planned.id] = _tests_before(planned.id, comparison.tests)
    if not _fails_on_the_parent(trees, planned, notes_calls=False):
        return True
    del trees.earlier_tests[planned.id]
    return False


def _fails_on_the_parent(trees: Trees, planned: PlannedProperty, *, notes_calls: bool) -> bool:
    """Says whether the first seed fails on the parent. The run is not recorded.

    With `notes_calls`, the tracer notes every call, as in the tracing pass. Without, only changed functions are noted.
    """
    first_seed = trees.settings.seeds[0]
    (item,) = trees.seeds_of(planned, [first_seed])
    record = trees.run(trees.parent, [structs.replace(item, notes_calls=notes_calls)], traced=True)
    return _has_a_failure(record.lines.all(events.Property))


def _tests_before(test: str, tests: PatchTests) -> list[str]:
    """Returns the tests that came before this one in the first process that ran it."""
    for journal in tests.journals:
        for sequence in journal.sequences:
            if test in sequence:
                return sequence[: sequence.index(test)]
    raise LookupError(f"no session ran {test}")


def _has_a_failure(lines: Iterable[Event]) -> bool:
    return any(isinstance(line, events.Property) and line.status == "fail" for line in lines)
