"""Timing the benchmarks of `pytest --maremark` in fresh processes.

`--maremark-processes` times all of them so, before their tests run. Without it, only small differences are, afterwards.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence

import pytest

from .. import system
from ..analysis.comparisons import Rules
from ..analysis.error_rates import LOOKS_OF_A_SECOND_OPINION, OF_A_SECOND_OPINION, PAIR_LOOKS
from ..analysis.forecasts import share_done
from ..analysis.stopping import Allowance
from ..cli.console import Progress
from ..effects.permits import Clearance
from ..effects.runs import Runs
from ..errors import MaremarkError
from ..experiment.study import Subject
from ..record import events
from ..record.events import TIMED_STATUSES
from ..record.protocol import protocol_for
from ..record.text import clip
from ..trees.imports import Pins
from ..trees.scratch import scratch
from ..workers.interpreter import safe_preloads
from ..workers.launcher import Launcher
from ..workers.messages import Assignment
from ..workers.pairs import Replication
from ..workers.placement import PlacedTracker
from .attempts import Attempt, Timing
from .context import Context, loop_of
from .kinds import Options, options_of
from .local_timing import add_profiles, finish

_CONFIRMING = Allowance(most_visits=PAIR_LOOKS[LOOKS_OF_A_SECOND_OPINION - 1], only_confirms=True)
_LEAST_SECONDS, _TIMES_THE_RUN = 60, 5
"""For second opinions, which set each fixture up again in every process."""


def _time(
    context: Context, pins: Pins, items: Sequence[pytest.Item], error_rate: float, deadline: float = math.inf
) -> tuple[dict[str, PlacedTracker], list[events.Audit]]:
    settings, invocation, trackers = context.settings, context.invocation, {}
    allowance = Allowance() if settings.processes else _CONFIRMING
    for item in items:
        options = Options()
        with contextlib.suppress(TypeError, ValueError):  # a wrong marker fails its own test
            options = options_of(item)
        margin = settings.margin if options.margin is None else options.margin
        rules, protocol = Rules(margin, error_rate, settings.outliers), protocol_for(settings, options.protocol)
        trackers[item.nodeid] = PlacedTracker(item.nodeid, 1, rules, protocol, allowance)
    assignment = Assignment(
        folder=str(invocation.folder),
        arguments=invocation.arguments,
        pins=pins,
        settings=dataclasses.replace(settings, memory=False),
        clearance=Clearance("in step", shares_the_temporary_folder=True, is_timed=True),
        folder_on_path=invocation.folder_on_path,
    )
    progress, every = Progress(), list(trackers.values())
    progress.stage(
        "timing in fresh processes" if settings.processes else "checking small differences in fresh processes"
    )
    with scratch(context.root, keep=bool(context.config.option.debug)) as folder:
        runs, keeps_logs = Runs(folder, context.root), bool(context.config.option.debug)
        launcher = Launcher(folder, settings.timeout, runs, safe_preloads(), keep_logs=keeps_logs)
        Replication(
            launcher,
            [assignment],
            [lambda event: None],
            loop_of(context.config),
            lambda: progress.advance(*share_done(every)),
            deadline=deadline,
        ).run(every)
    progress.clear()
    return trackers, [ending.audit for ending in launcher.endings]


def second_opinions(
    context: Context, pins: Pins, items: Sequence[pytest.Item], seconds_so_far: float
) -> Iterator[events.Event]:
    """Yields the batches of fresh processes. A benchmark that does not pass in them keeps what it has."""
    deadline = system.seconds() + max(_LEAST_SECONDS, _TIMES_THE_RUN * seconds_so_far)
    try:
        trackers, audits = _time(context, pins, items, OF_A_SECOND_OPINION, deadline)
    except MaremarkError as error:
        yield events.Note(text=clip(f"small differences were not checked, since {error}", 500))
        return
    for name, tracker in trackers.items():
        (lines,), (closing,) = tracker.lines, tracker.closing
        if closing.status in TIMED_STATUSES and not any(audit.foreign for audit in audits):
            yield from (*lines.all(events.Calibration), *lines.all(events.Observation))
        else:
            yield events.Note(text=clip(f"{name} could not be timed in a fresh process: {closing.reason}", 500))


def time_in_fresh_processes(
    context: Context, pins: Pins, items: Sequence[pytest.Item], error_rate: float
) -> tuple[Timing, list[events.Audit]]:
    settings, (trackers, audits) = context.settings, _time(context, pins, items, error_rate)

    def report(attempt: Attempt, subject: Subject, case: events.Case) -> None:
        (lines,), (closing,) = trackers[case.case].lines, trackers[case.case].closing
        attempt.lines += [*lines.all(events.Calibration), *lines.all(events.Observation)]
        finish(attempt, subject, settings)
        add_profiles(attempt, subject)
        known = {line.implementation for line in attempt.lines if isinstance(line, events.ValidationFailure)}
        if closing.status not in ("pass", "invalid") or lines.wrong - known:
            pytest.fail(f"in a fresh process: {closing.reason}", pytrace=False)

    return report, audits
