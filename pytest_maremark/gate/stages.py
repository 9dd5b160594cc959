"""What the gate does once the user's own run is over. A new stage is a module of this folder, and a line in `judge`."""

from typing import TYPE_CHECKING

from ..workers.journal import Journal
from .absences import ask_about_absent_tests
from .breaking_bumps import name_breaking_bumps
from .collecting import collect, record_plans
from .culprits import name_earlier_tests
from .dependencies import imported_dependencies, lay_dependencies, missing_dependencies
from .differences import put_differences_in_words
from .dropped import find_dropped_imports
from .edited_tests import compare_edited_tests
from .explaining import explain
from .failures import repeat_failed_checks, repeat_failed_tests
from .first_pass import FirstPass, run_first_pass, select
from .patch_tests import PatchTests, run_tests_in_the_copy
from .predicates import ask_old_predicates
from .properties import run_properties
from .records import Records
from .sessions import Sessions
from .spec_review import review_specs
from .trees import Side, Trees
from .whole_session import ask_about_the_session

if TYPE_CHECKING:
    from .timing import Timed


def judge(trees: Trees, sessions: Sessions, records: Records, own: Journal | None) -> None:
    parent, patch, tests, first = _collect_and_run_once(trees, sessions, records, own)
    with trees.request.with_hooks(trees.patch, patch.collected.hook_files):
        record_plans(trees, parent, patch)
        tests.record(patch)
        find_dropped_imports(trees, patch)
        select(trees, parent, patch, tests, first)
        ask_about_absent_tests(trees, parent, patch, tests)
        repeat_failed_tests(trees, parent, patch, tests)
        run_properties(trees, parent, patch, tests, first)
        review_specs(trees, parent, patch)
        ask_old_predicates(trees, parent, patch, first)
        compare_edited_tests(trees, parent, patch, tests)
        timed = _time_benchmarks(trees, parent, patch, first)
        repeat_failed_checks(trees, parent, patch, tests)
        ask_about_the_session(trees, parent, patch, tests)
        for side in (parent, patch):
            side.note_its_imports(trees)
        name_earlier_tests(trees, parent, patch, tests)
        name_breaking_bumps(trees, parent, patch, tests)
        explain(trees, parent, patch, first, timed)
        put_differences_in_words(parent, patch)
        records.end()


def _time_benchmarks(trees: Trees, parent: Side, patch: Side, first: FirstPass) -> "dict[str, Timed]":
    if not (parent.plan.benchmarks or patch.plan.benchmarks):
        return {}
    from .timing import time_benchmarks  # NumPy

    return time_benchmarks(trees, parent, patch, first)


def _collect_and_run_once(
    trees: Trees, sessions: Sessions, records: Records, own: Journal | None
) -> tuple[Side, Side, PatchTests, FirstPass]:
    """Again, whenever that shows a check to import a dependency whose pin changed."""
    imported = {name for closed in (own.closings if own else ()) for name in closed.imported}
    bumps = list(missing_dependencies(trees))
    bumps += [bump for bump in imported_dependencies(trees, imported) if bump not in bumps]
    while True:
        lay_dependencies(trees, bumps)
        tests = PatchTests(trees, sessions, own)
        with collect(trees, tests, records.begin(trees)) as (parent, patch, collector):
            imported |= {*parent.collected.imported, *patch.collected.imported}
            is_void = imported_dependencies(trees, imported)
            first = None if is_void else run_first_pass(trees, parent, patch, tests, collector)
        if first:
            run_tests_in_the_copy(trees, patch, tests)
            first.trace_failures(trees, patch, tests)
        if not (bumps := imported_dependencies(trees, imported)) and first:
            return parent, patch, tests, first
        trees.forget_runs()
