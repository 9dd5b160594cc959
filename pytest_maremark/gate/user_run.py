"""The user's own run: plain pytest in the checkout, with its results written to the patch's record as they come."""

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


def run_the_users_tests(
    trees: Trees, sessions: Sessions, records: Records, meanwhile: Callable[[], object]
) -> Journal | None:
    """None where there is no such run: in a history, and with ordinary tests switched off."""
    request = trees.request
    if request.user_run is None or not trees.settings.tests:
        return None

    def learn_paths(opened: Opened) -> None:
        if request.invocation_with:
            trees.learn_invocation(request.invocation_with(opened.paths))

    def note_printed(failure: Failure | CollectionError | SessionFailure) -> None:
        request.censor.note_printed(failure.message, failure.account if request.prints_accounts else "")

    def record(line: Event) -> None:
        if journal.listed:
            request.censor.add_variables(journal.listed.variables)
        if isinstance(line, Test) and line.failure and line.status == "fail":
            note_printed(line.failure)
        records.begin(trees)[1].emit(line)

    job = sessions.job(request.source.repository, sessions.new_folder(), watched=sessions.is_watched)
    journal = Journal(Path(job.folder), trees.replay_test, record, learn_paths)
    request.progress.clear()
    request.progress.current_stage = "running the tests"
    trees.user_run_began = time.time() - 1
    with trees.launcher.runs.the_users_run(Path(job.folder)):
        request.user_run(job, journal, _timeout_of(trees), meanwhile)
    trees.launcher.runs.have_observed(line.id for line in journal.lines if line.status != "skip")
    for error in filter(None, (*journal.errors.values(), journal.session_failure)):
        note_printed(error)
    if journal.was_signalled:
        records.begin(trees)[1].emit(NotReached(tests=journal.not_reached, reason="the run stopped early"))
        raise KeyboardInterrupt
    journal.require_no_fault()
    sessions.follow_the_lead_of(journal)
    _refuse_wrong_use(trees, sessions, journal)
    for line in journal.lines:
        if line.failure and line.status == "fail":
            require_room(trees.launcher.folder, line.failure.message)
    return journal


def _timeout_of(trees: Trees) -> float:
    """Plain pytest waits for a test however long it takes. So does the gate, unless the user has set a limit."""
    invocation = trees.request.invocation
    given = read_gate_settings(configuration_of(trees.parent, invocation)) | invocation.settings
    return trees.settings.timeout if "timeout" in given else math.inf


def _refuse_wrong_use(trees: Trees, sessions: Sessions, journal: Journal) -> None:
    """A command that the parent takes is one that the patch broke, as by removing an option or a test."""
    if journal.exit_code == USAGE_ERROR and not (journal.listed or journal.errors):
        on_parent = sessions.run(trees.parent, Repeat(sequences=[], tolerant=False))
        if on_parent.exit_code == USAGE_ERROR and WHOLE_TREE[0] not in on_parent.errors:
            raise MaremarkError("pytest refuses this command on both trees; its reason is above")


def run_unjudged(request: Request, folder: Path) -> None:
    """The gate cannot make its trees, and the user still gets their tests."""
    settings = resolve({}, request.invocation.settings)
    if request.user_run and settings.tests:
        job = Job(folder=tempfile.mkdtemp(dir=folder), tree=str(request.source.repository), packages={}, seed=1)
        request.progress.clear()
        timeout = settings.timeout if "timeout" in request.invocation.settings else math.inf
        with Runs(folder, request.source.repository).the_users_run(Path(job.folder)):
            request.user_run(job, Journal(Path(job.folder), lambda test: Failure()), timeout, lambda: None)
