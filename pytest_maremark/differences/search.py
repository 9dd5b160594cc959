"""The steps of the search of differences, in their order. The folder's own account explains them.

A *target* is a function that the patch changed or affects. A *candidate* is a script that has had two answers once.
"""

import math
from collections import defaultdict

from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.changed_code import ChangedCode
from pytest_maremark.costs.compared_tests import ComparedTests
from pytest_maremark.costs.sides import PARENT, PATCH
from pytest_maremark.effects import sandbox
from pytest_maremark.record import events
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.reach.units import Unit

from . import thresholds
from .confirming import in_new_sessions
from .exploring import Exploring
from .ingredients import Ingredients
from .picking import Picking
from .seeding import hosts_for, hosts_of_tests_that_ran_once, record_origins


def search_differences(comparison: Comparison, tests: ComparedTests) -> None:
    """Writes a line for each difference to the patch's record, and one that says what was compared."""
    trees = comparison.trees
    changed = tests.changed
    public = trees.request.censor.public
    why_no_sandbox = sandbox.why_there_is_none()
    if why_no_sandbox:
        comparison.patch.emit(events.Varied(gaps=dict.fromkeys(_functions_of(changed), why_no_sandbox)))
        return

    trees.request.progress.stage("calling the changed code with other arguments")
    cap = Cap(None, trees.request.seconds_left())
    effort = _effort_for(changed, is_a_refactoring=trees.settings.refactoring)
    exploring = Exploring(changed, _ingredients_of(comparison, tests), cap, effort)
    hosts = [*hosts_of_tests_that_ran_once(tests, public), *hosts_for(record_origins(tests, public, cap), cap)]
    for host, origins in hosts:
        exploring.add_host(host, origins, share=len(origins) / sum(len(origins) for _, origins in hosts))
    exploring.run()
    was_cut = cap.is_reached

    picking = Picking(comparison, tests, exploring)
    for confirmation in in_new_sessions(list(picking.confirmed_in_forks())):
        comparison.patch.emit(picking.line_of(confirmation))
    why_cut = cap.reason if was_cut else ""
    comparison.patch.emit(_account(tests, exploring, why_cut, _run_by_failing_tests(comparison)))


def _run_by_failing_tests(comparison: Comparison) -> set[str]:
    reaches = comparison.tracing_pass.reaches
    functions: set[str] = set()
    for test in reaches.keys() & comparison.tests.failed:
        functions.update(reaches[test].ran)
    return functions


def _functions_of(changed: ChangedCode) -> list[str]:
    """A new function has no earlier behaviour."""
    return sorted(changed.functions & changed.on_both_trees)


def _effort_for(changed: ChangedCode, *, is_a_refactoring: bool) -> float:
    """One script often runs several changed functions, so the effort grows more slowly than their number."""
    size = len(_functions_of(changed)) / thresholds.FUNCTIONS_OF_A_USUAL_PATCH
    effort = thresholds.EFFORT * min(math.sqrt(max(1, size)), thresholds.MOST_TIMES_THE_EFFORT_FOR_A_LARGE_PATCH)
    return effort * (thresholds.TIMES_THE_EFFORT_FOR_A_REFACTORING if is_a_refactoring else 1)


def _ingredients_of(comparison: Comparison, tests: ComparedTests) -> Ingredients:
    changed = tests.changed
    ingredients = Ingredients(comparison.trees.request.censor.public.holds)
    called: set[str] = set()
    for edit in comparison.tracing_pass.edits:
        if edit.id in changed.ids:
            target = changed.targets.get(edit.id)
            for side, units in ((PARENT, edit.old), (PATCH, edit.new)):
                for unit in units:
                    called |= ingredients.add_code(unit.node, (target.lines[side] or ()) if target else unit.lines)
    for helper in _functions_called(called, comparison.trees):
        if helper.id not in changed.ids:
            ingredients.add_code(helper.node, helper.lines)
    nearest_first = sorted(tests.counted, key=lambda test: (not test.hits, not test.named))
    names = dict.fromkeys(test.test.partition("[")[0] for test in nearest_first if test.changes)
    for name in list(names)[: thresholds.MOST_TESTS_TO_READ]:
        definition = tests.nearness.definition_of(name)
        if definition:
            ingredients.add_test(definition.node)
    return ingredients


def _functions_called(names: set[str], trees: Trees) -> list[Unit]:
    """Returns the first few functions of the project with these names. A name that several have is left out."""
    definitions = [f"def {name}(".encode() for name in names]
    units_by_name = defaultdict(list)
    for path in trees.layout.code:
        if any(definition in trees.index.source(path) for definition in definitions):
            for unit in trees.index.units(path):
                if unit.kind == "function" and unit.binds[0] in names:
                    units_by_name[unit.binds[0]].append(unit)
    return [units[0] for units in units_by_name.values() if len(units) == 1][: thresholds.MOST_CALLED_FUNCTIONS]


def _account(tests: ComparedTests, exploring: Exploring, why_cut: str, run_by_failing_tests: set[str]) -> events.Varied:
    scripts = {}
    gaps = {}
    for function in _functions_of(tests.changed):
        its_tests = [test.test for test in tests.counted if function in test.changes]
        reasons = [tests.comparing.unfit[test] for test in its_tests if test in tests.comparing.unfit]
        if why_cut:
            gaps[function] = why_cut
        elif exploring.scripts_by_change[function]:
            scripts[function] = exploring.scripts_by_change[function]
        elif not its_tests:
            gaps[function] = "its tests fail" if function in run_by_failing_tests else "no test was seen to call it"
        else:
            gaps[function] = reasons[0] if reasons else "no call of it could be made again in the sandbox"
    return events.Varied(calls=exploring.compared_scripts, calls_by_function=scripts, gaps=gaps)
