"""The user's run: plain pytest in the checkout, with its results written to the patch's record as they come.

A failure's *account* is its traceback and output. The *censor* decides which texts a record may hold
(`record/storing.py`). A *history* is a search through a range of commits, which has no user's run.
"""

import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pytest_maremark.effects.runs import Runs
from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.events import WHOLE_TREE, CollectionError, Event, Failure, NotReached, SessionFailure, Test
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.sessions import Sessions
from pytest_maremark.runner.comparison.trees import Trees, configuration_of
from pytest_maremark.runner.workers.journal import USAGE_ERROR, Journal
from pytest_maremark.session.entries import Opened
from pytest_maremark.session.job import Job, Repeat
from pytest_maremark.settings import resolve
from pytest_maremark.source.spec.configuration import read_gate_settings
from pytest_maremark.source.trees.scratch import require_room

from .records import Records

_FILE_TIME_SLACK_SECONDS = 1
"""The start of the run is dated back by this much, so that every file which it writes is seen to be newer."""

_SEED_WHEN_UNJUDGED = 1
"""Properties get this seed in a run that is not judged. It is the first of the default seeds."""


def run_the_users_tests(
    trees: Trees, sessions: Sessions, records: Records, meanwhile: Callable[[], object]
) -> Journal | None:
    """Runs the user's command to its end, and returns its journal. `meanwhile` may be called during the wait.

    It returns None where there is no such run: in a history, and with ordinary tests switched off.
    """
    request = trees.request
    if request.user_run is None or not trees.settings.tests:
        return None

    def learn_paths(opened: Opened) -> None:
        # Only pytest, with all its plugins loaded, can tell which of the arguments are paths.
        if request.invocation_with:
            trees.learn_invocation(request.invocation_with(opened.paths))

    def record_line(line: Event) -> None:
        if journal.listed:
            request.censor.add_variables(journal.listed.variables)
        if isinstance(line, Test) and line.failure and line.status == "fail":
            _note_as_printed(line.failure, request)
        records.emit_for_the_patch(trees, line)

    job = sessions.job(request.source.repository, sessions.new_folder(), watched=sessions.is_watched)
    job_folder = Path(job.folder)
    journal = Journal(job_folder, trees.replay_test, record_line, learn_paths)
    request.progress.clear()
    request.progress.current_stage = "running the tests"
    trees.user_run_began = time.time() - _FILE_TIME_SLACK_SECONDS
    with trees.launcher.runs.the_users_run(job_folder):
        request.user_run(job, journal, _timeout_of(trees), meanwhile)

    trees.launcher.runs.have_observed(line.id for line in journal.lines if line.status != "skip")
    for error in (*journal.errors.values(), journal.session_failure):
        if error:
            _note_as_printed(error, request)
    if journal.was_signalled:
        records.emit_for_the_patch(trees, NotReached(tests=journal.not_reached, reason="the run stopped early"))
        raise KeyboardInterrupt
    journal.require_no_fault()
    sessions.take_settings_from(journal)
    _refuse_wrong_use(trees, sessions, journal)
    # A test that failed because the disk is full says nothing about the patch.
    for line in journal.lines:
        if line.failure and line.status == "fail":
            require_room(trees.launcher.folder, line.failure.message)
    return journal


def _note_as_printed(failure: Failure | CollectionError | SessionFailure, request: Request) -> None:
    """Tells the censor what plain pytest has shown of a failure, since a record may hold that much too."""
    account = failure.account if request.prints_accounts else ""
    request.censor.note_printed(failure.message, account)


def _timeout_of(trees: Trees) -> float:
    """Returns how long one test may take. As in plain pytest, there is no limit unless the user has set one."""
    invocation = trees.request.invocation
    configured = read_gate_settings(configuration_of(trees.parent, invocation))
    is_set = "timeout" in configured or "timeout" in invocation.settings
    return trees.settings.timeout if is_set else math.inf


def _refuse_wrong_use(trees: Trees, sessions: Sessions, journal: Journal) -> None:
    """Raises if pytest refuses the user's command on the parent too.

    A command that the parent takes is one that the patch broke, as by removing an option or a test.
    """
    if journal.exit_code != USAGE_ERROR or journal.listed or journal.errors:
        return
    on_parent = sessions.run(trees.parent, Repeat(sequences=[], tolerant=False))
    start_of_pytest, _ = WHOLE_TREE
    if on_parent.exit_code == USAGE_ERROR and start_of_pytest not in on_parent.errors:
        raise MaremarkError("pytest refuses this command on both trees; its reason is above")


def run_unjudged(request: Request, folder: Path) -> None:
    """Runs the user's tests without recording them, so that the user gets them even if the trees cannot be made."""
    settings = resolve({}, request.invocation.settings)
    if not (request.user_run and settings.tests):
        return
    repository = request.source.repository
    job = Job(folder=tempfile.mkdtemp(dir=folder), tree=str(repository), packages={}, seed=_SEED_WHEN_UNJUDGED)
    job_folder = Path(job.folder)
    request.progress.clear()
    timeout = settings.timeout if "timeout" in request.invocation.settings else math.inf
    with Runs(folder, repository).the_users_run(job_folder):
        journal = Journal(job_folder, lambda test: Failure())
        request.user_run(job, journal, timeout, lambda: None)
