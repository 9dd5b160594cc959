"""One run of the gate: the trees are copied, the user's tests run, the stages follow, and the records are scored.

A *record* is the file of events that one side, the parent or the patch, leaves. To *score* both is to work out the
decision from them (`scorer.py`).
"""

import contextlib
import importlib
from pathlib import Path

from pytest_maremark.errors import CannotRun, NeedsABuild
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.sessions import Sessions, WatchingChangedAnOutcome
from pytest_maremark.runner.comparison.trees import Trees
from pytest_maremark.source.trees.objects import Fetcher, fetching
from pytest_maremark.source.trees.scratch import scratch

from .deadline import interrupted_at
from .preparing import prepare
from .records import Records
from .scoring import Scored, Scorer
from .user_run import run_the_users_tests, run_unjudged


def compare(old: str, new: str | None, request: Request, scorer: Scorer) -> Scored:
    """Judges the commit `new` against the commit `old`. For `new`, None means the working tree as it stands."""
    records = Records(request)
    repository = request.source.repository
    with (
        records.closed_however_it_ends(),
        scratch(repository, keep=request.debug) as folder,
        fetching(repository, folder) as fetcher,
        interrupted_at(request.must_end_at),
    ):
        _write_records(old, new, request, folder, fetcher, records)
    is_one_shard = "shard" in request.invocation.settings
    return scorer.of_files(*records.paths, one_shard=is_one_shard)


def _write_records(
    old: str, new: str | None, request: Request, folder: Path, fetcher: Fetcher, records: Records
) -> None:
    """Makes the trees and runs the checks. It starts again, unwatched, if the gate's watching makes a test fail."""
    try:
        trees = prepare(old, new, request, folder, fetcher)
    except (CannotRun, NeedsABuild):
        run_unjudged(request, folder)  # There can be no verdict, but the user still gets the results of the tests.
        raise
    try:
        _run_checks(trees, records, watched=True)
    except WatchingChangedAnOutcome as test:
        trouble = f"{test} fails only while the gate watches it"
        marked_once = trees.launcher.runs.tests_marked_once()
        if marked_once:
            raise CannotRun(
                f"{trouble}, and the tests cannot run again unwatched, since {min(marked_once)} is marked "
                "maremark_once. Deselect one of the two, and run it in a job without the gate"
            ) from None
        request.progress.stage(f"{trouble}, so the tests run again, unwatched")
        records.discard()
        trees.forget_runs()
        _run_checks(trees, records, watched=False)


def _run_checks(trees: Trees, records: Records, *, watched: bool) -> None:
    """Runs the user's tests and then the stages. With `watched`, each test notes which changes it reaches."""

    def get_ready_for_the_stages() -> None:
        # This takes as long as a small suite, so it is done while the user's tests run.
        sessions.get_ready_for_the_parent()
        importlib.import_module(".stages", __package__)

    with contextlib.ExitStack() as stack:
        stack.callback(trees.launcher.runs.put_back_the_users_outputs)
        sessions = stack.enter_context(contextlib.closing(Sessions(trees, is_watched=watched)))
        user_run = run_the_users_tests(trees, sessions, records, get_ready_for_the_stages)
        from .stages import run_stages

        run_stages(trees, sessions, records, user_run)
