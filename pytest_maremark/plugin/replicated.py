"""`--maremark-processes`: time every benchmark in fresh processes first, then let its test report that."""

import contextlib
import dataclasses
from collections.abc import Sequence

import pytest

from ..analysis.comparisons import Rules
from ..analysis.stopping import share_done
from ..cli.console import Progress
from ..experiment.study import Subject
from ..record import events
from ..record.protocol import protocol_for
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


def time_in_fresh_processes(
    context: Context, pins: Pins, items: Sequence[pytest.Item], error_rate: float
) -> tuple[Timing, list[events.Audit]]:
    settings, invocation, trackers = context.settings, context.invocation, {}
    for item in items:
        options = Options()
        with contextlib.suppress(TypeError, ValueError):  # a wrong marker fails its own test
            options = options_of(item)
        margin = settings.margin if options.margin is None else options.margin
        rules = Rules(margin, error_rate, settings.outliers)
        trackers[item.nodeid] = PlacedTracker(item.nodeid, 1, rules, protocol_for(settings, options.protocol))
    assignment = Assignment(
        folder=str(invocation.folder),
        arguments=invocation.arguments,
        pins=pins,
        settings=dataclasses.replace(settings, memory=False),
        folder_on_path=invocation.folder_on_path,
    )
    progress, every = Progress(), list(trackers.values())
    progress.stage("timing in fresh processes")
    with scratch(context.root, keep=bool(context.config.option.debug)) as folder:
        launcher = Launcher(folder, settings.timeout, safe_preloads(), keep_logs=bool(context.config.option.debug))
        Replication(
            launcher,
            [assignment],
            [lambda event: None],
            loop_of(context.config),
            lambda: progress.advance(*share_done(every)),
        ).run(every)
    progress.clear()

    def report(attempt: Attempt, subject: Subject, case: events.Case) -> None:
        (lines,), (closing,) = trackers[case.case].lines, trackers[case.case].closing
        attempt.lines += [*lines.all(events.Calibration), *lines.all(events.Observation)]
        finish(attempt, subject, settings)
        add_profiles(attempt, subject)
        known = {line.implementation for line in attempt.lines if isinstance(line, events.ValidationFailure)}
        if closing.status not in ("pass", "invalid") or lines.wrong - known:
            pytest.fail(f"in a fresh process: {closing.reason}", pytrace=False)

    return report, [ending.audit for ending in launcher.endings]
