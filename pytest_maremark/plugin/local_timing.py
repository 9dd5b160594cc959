"""Timing a benchmark in the process that runs its test."""

import contextlib
import statistics

from ..analysis import peaks
from ..experiment.loop import RunnerFailed
from ..experiment.metric import line_for
from ..experiment.profiling import profile
from ..experiment.study import Subject
from ..experiment.timer import undisturbed
from ..record.events import Case, Observation, Profile
from ..record.protocol import PROTOCOLS
from ..settings import Settings
from .attempts import Attempt
from .benchmarks import seeds_for
from .context import loop_of
from .metrics import metrics_for

_LUCK = 0.2
_LONG_CALL_US = 50_000
"""Such a call works on too much memory for the place of any one thing to matter."""


def compare_here(attempt: Attempt, subject: Subject, case: Case) -> None:
    from ..experiment.in_process import time_in_process  # SciPy, which a worker seldom needs

    context = attempt.context
    time_in_process(
        subject,
        case,
        PROTOCOLS[case.protocol],
        seeds_for(attempt),
        loop_of(context.config),
        attempt.emit,
        context.settings.outliers,
    )


def finish(attempt: Attempt, subject: Subject, settings: Settings) -> None:
    """Makes the untimed passes that follow timing."""
    subject.recheck()
    pending = metrics_for(attempt.item, settings)
    while pending:
        try:
            with undisturbed():
                lines = [line_for(pending[0], attempt.item.nodeid, *cost) for cost in subject.measure(pending[0])]
        except RunnerFailed as failure:
            subject.reject(failure.name, 0, failure.fault)
        else:
            attempt.lines += map(peaks.as_stored, lines)
            del pending[0]


def time_here(attempt: Attempt, subject: Subject, case: Case) -> None:
    compare_here(attempt, subject, case)
    attempt.labels["luck"] = _luck_of(attempt, subject, case)
    finish(attempt, subject, attempt.context.settings)
    add_profiles(attempt, subject)


def _luck_of(attempt: Attempt, subject: Subject, case: Case) -> float:
    """None is allowed for where several datasets have each their own layout, or the user's clock or loop decides."""
    times = [line.own_us for line in attempt.lines if isinstance(line, Observation)]
    is_ours = not (case.timer or attempt.context.config.hook.pytest_maremark_measure.get_hookimpls())
    is_quick = bool(times) and statistics.median(times) < _LONG_CALL_US
    return _LUCK if is_ours and is_quick and subject.datasets == 1 and len(case.implementations) > 1 else 0


def add_profiles(attempt: Attempt, subject: Subject) -> None:
    if not attempt.context.settings.profile:
        return
    with contextlib.suppress(RunnerFailed), undisturbed(), subject.runners(0) as runners:
        for runner in runners:
            if calls := profile(runner, 0.05, str(attempt.context.root)):
                attempt.emit(Profile(check=attempt.item.nodeid, implementation=runner.name, calls=calls))
