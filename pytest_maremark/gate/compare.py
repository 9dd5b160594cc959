"""One run of the gate: the trees are copied, the user's own tests run, and then `stages.py` judges."""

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
    """Judge one commit against another. For `new`, None is the working tree as it stands."""
    records = Records(request)
    repository = request.source.repository
    with (
        records.closed_however_it_ends(),
        scratch(repository, keep=request.debug) as folder,
        fetching(repository, folder) as fetcher,
        interrupted_at(request.must_end_at),
    ):
        _run(old, new, request, folder, fetcher, records)
    return scorer.of_files(*records.paths, one_shard="shard" in request.invocation.settings)


def _run(old: str, new: str | None, request: Request, folder: Path, fetcher: Fetcher, records: Records) -> None:
    try:
        trees = prepare(old, new, request, folder, fetcher)
    except (CannotRun, NeedsABuild):
        run_unjudged(request, folder)
        raise
    try:
        _judge(trees, records, watched=True)
    except WatchingChangedAnOutcome as change:
        request.progress.stage(f"{change} fails only while the gate watches it, so the tests run again, unwatched")
        records.begin_again()
        trees.forget_runs()
        _judge(trees, records, watched=False)


def _judge(trees: Trees, records: Records, *, watched: bool) -> None:
    def meanwhile() -> None:
        """This takes as long as a small suite, so it is done while the user's tests run."""
        sessions.get_ready_for_the_parent()
        importlib.import_module(".stages", __package__)

    with contextlib.ExitStack() as stack:
        stack.callback(trees.launcher.runs.put_back_the_users_outputs)
        sessions = stack.enter_context(contextlib.closing(Sessions(trees, is_watched=watched)))
        own = run_the_users_tests(trees, sessions, records, meanwhile)
        from .stages import judge

        judge(trees, sessions, records, own)
