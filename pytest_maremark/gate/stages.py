"""What the gate does once the user's own run is over. Each kind of check has its say in each stage."""

import traceback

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
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.runner.workers.journal import Journal

from .dropped import find_dropped_imports
from .effects import note_refusals, note_shared_state
from .kinds import every_kind
from .records import Records
from .scorer import findings_of_checks


def judge(trees: Trees, sessions: Sessions, records: Records, own: Journal | None) -> None:
    kinds = every_kind()
    comparison = _collect_and_trace(kinds, trees, sessions, records, own)
    parent, patch = comparison.parent, comparison.patch

    def findings() -> list[Finding]:
        return findings_of_checks(parent.so_far(), patch.so_far()).findings

    # The controller cannot be confined, so it never imports one commit's conftest.py beside another's code.
    hook_files = patch.collected.hook_files if trees.patch.is_in_step(()) else []
    with trees.request.with_hooks(trees.patch, hook_files):
        record_plans(trees, parent, patch)
        comparison.tests.record(patch)
        find_dropped_imports(trees, patch)
        comparison.first.set_aside_the_unaffected()
        for kind in reversed(kinds):  # the quickest verdicts come first
            kind.run(comparison)
        for kind in kinds:
            kind.follow_up(comparison, findings)
        note_shared_state(comparison)
        for side in (parent, patch):
            side.note_its_imports(trees)
        for kind in kinds:
            _explain(kind, comparison)
        note_refusals(comparison)
        # Outlines are stored without their values, so only this process can say what changed.
        for finding in findings() if patch.plan.checks else ():
            if finding.reason in ("inputs_changed", "result_changed"):
                name = getattr(finding, "implementation", None)
                patch.emit(
                    events.Difference(
                        check=finding.id, implementation=name, reason=finding.reason, detail=finding.detail
                    )
                )
        records.end()


def _collect_and_trace(
    kinds: list[Kind], trees: Trees, sessions: Sessions, records: Records, own: Journal | None
) -> Comparison:
    """It starts again whenever a check turns out to import a dependency whose pin changed."""
    imported = {name for closed in (own.closings if own else ()) for name in closed.imported}
    bumps = list(missing_dependencies(trees))
    bumps += [bump for bump in imported_dependencies(trees, imported) if bump not in bumps]
    while True:
        install_dependencies(trees, bumps)
        tests = PatchTests(trees, sessions, own)
        with collect(trees, tests, records.begin(trees)) as (parent, patch, collector):
            imported |= {*parent.collected.imported, *patch.collected.imported}
            comparison = Comparison(trees, parent, patch, tests, TracingPass(trees, parent, patch, tests))
            if not (bumps := imported_dependencies(trees, imported)):
                for kind in kinds:
                    kind.prepare(trees, parent, patch)
                comparison.first.run_every_check_once(collector)
        for kind in kinds if not bumps else ():
            kind.trace(comparison)
        if not (bumps := imported_dependencies(trees, imported)):
            return comparison
        trees.forget_runs()


def _explain(kind: Kind, comparison: Comparison) -> None:
    """Nothing that happens here can change the verdict."""
    request = comparison.trees.request
    try:
        kind.explain(comparison, max(0, min(comparison.trees.settings.explain, request.seconds_left())))
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) and request.spec_from:  # it ends the whole history
            raise
        if request.debug:
            traceback.print_exc()
        comparison.patch.emit(events.Note(text=f"the explanations are not finished: {show_error(error, 200)}"))
