"""What the gate does once the user's run is over. Each kind of check has its turn in each stage.

To *trace* a check is to note what it runs and reads, so that one which reaches no change can be set aside
(`runner/comparison/tracing_pass.py`). A *bump* is a dependency of which a tree needs another version than the installed
one (`runner/comparison/dependencies.py`).
"""

import traceback

from pytest_maremark.errors import CannotRun
from pytest_maremark.record import events
from pytest_maremark.record.decision import Finding
from pytest_maremark.record.text import show_error
from pytest_maremark.runner.comparison.collecting import collect, record_plans
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.dependencies import (
    imported_dependencies,
    install_dependencies,
    missing_dependencies,
)
from pytest_maremark.runner.comparison.kind import Kind
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.runner.comparison.sessions import Sessions
from pytest_maremark.runner.comparison.tracing_pass import TracingPass
from pytest_maremark.runner.comparison.trees import Side, Trees
from pytest_maremark.runner.workers.journal import Journal

from .dropped import find_dropped_imports
from .effects import note_refusals, note_shared_state
from .kinds import every_kind
from .records import Records
from .scorer import findings_of_checks

_MAX_ERROR_CHARACTERS = 200
"""An error that cut the explanations short is quoted up to this length, since it is only a note in the verdict."""


def run_stages(trees: Trees, sessions: Sessions, records: Records, user_run: Journal | None) -> None:
    """Runs every stage, and closes both records. `user_run` is None where the user's tests did not run."""
    kinds = every_kind()
    comparison = _collect_and_trace(kinds, trees, sessions, records, user_run)
    parent = comparison.parent
    patch = comparison.patch

    def findings_so_far() -> list[Finding]:
        return findings_of_checks(parent.so_far(), patch.so_far()).findings

    # The controller cannot be confined, so it never imports one commit's conftest.py beside another's code.
    hook_files = patch.collected.hook_files if trees.patch.is_in_step(()) else []
    with trees.request.with_hooks(trees.patch, hook_files):
        record_plans(trees, parent, patch)
        comparison.tests.record(patch)
        find_dropped_imports(trees, patch)
        comparison.tracing_pass.set_aside_the_unaffected()

        # In reverse order, the quickest verdicts come first.
        for kind in reversed(kinds):
            kind.run(comparison)
        for kind in kinds:
            kind.follow_up(comparison, findings_so_far)
        note_shared_state(comparison)
        parent.note_its_imports(trees)
        patch.note_its_imports(trees)

        for kind in kinds:
            _explain(kind, comparison)
        note_refusals(comparison)
        if patch.plan.checks:
            _record_differences(patch, findings_so_far())
        records.end()


def _collect_and_trace(
    kinds: list[Kind], trees: Trees, sessions: Sessions, records: Records, user_run: Journal | None
) -> Comparison:
    """Collects both trees, and traces the patch's checks.

    A side gets its own version of a bumped dependency only once something is seen to import it. All that has run in
    the trees until then had the wrong version, so the work starts again.
    """
    imported: set[str] = set()
    if user_run:
        for closing in user_run.closings:
            imported.update(closing.imported)
    bumps = list(missing_dependencies(trees))
    bumps += [bump for bump in imported_dependencies(trees, imported) if bump not in bumps]

    while True:
        install_dependencies(trees, bumps)
        tests = PatchTests(trees, sessions, user_run)
        with collect(trees, tests, records.begin(trees)) as (parent, patch, collector):
            imported.update(parent.collected.imported, patch.collected.imported)
            tracing_pass = TracingPass(trees, parent, patch, tests)
            comparison = Comparison(trees, parent, patch, tests, tracing_pass)
            bumps = imported_dependencies(trees, imported)
            if not bumps:
                _refuse_checks_marked_once(comparison)
                for kind in kinds:
                    kind.prepare(trees, parent, patch)
                tracing_pass.run_every_check_once(collector)
        if not bumps:
            for kind in kinds:
                kind.trace(comparison)

        # A check may import as it runs what its collection did not.
        bumps = imported_dependencies(trees, imported)
        if not bumps:
            return comparison
        trees.forget_runs()


def _refuse_checks_marked_once(comparison: Comparison) -> None:
    """Raises CannotRun if a benchmark or a property is marked `maremark_once`, since judging it takes many runs."""
    marked_once = comparison.trees.launcher.runs.tests_marked_once()
    forbidden = marked_once.intersection(comparison.patch.checks)
    if forbidden:
        raise CannotRun(
            f"{min(forbidden)} is marked maremark_once, but a benchmark or a property must run many times. "
            "Remove the marker, or deselect it"
        )


def _explain(kind: Kind, comparison: Comparison) -> None:
    """Has a kind look for causes. That cannot change the verdict, so an error or Ctrl-C only leaves a note."""
    request = comparison.trees.request
    try:
        seconds = min(comparison.trees.settings.explain, request.seconds_left())
        kind.explain(comparison, max(0, seconds))
    except (Exception, KeyboardInterrupt) as error:
        is_part_of_a_history = bool(request.spec_from)
        if isinstance(error, KeyboardInterrupt) and is_part_of_a_history:
            raise  # Ctrl-C is meant to end the whole history.
        if request.debug:
            traceback.print_exc()
        cause = show_error(error, _MAX_ERROR_CHARACTERS)
        comparison.patch.emit(events.Note(text=f"the explanations are not finished: {cause}"))


def _record_differences(patch: Side, findings: list[Finding]) -> None:
    """Writes down in words how each changed input or result differs.

    Outlines are stored without their values, so only this process can say that.
    """
    for finding in findings:
        if finding.reason in ("inputs_changed", "result_changed"):
            difference = events.Difference(
                check=finding.id,
                implementation=getattr(finding, "implementation", None),
                reason=finding.reason,
                detail=finding.detail,
            )
            patch.emit(difference)
