"""`--maremark-processes`: time every benchmark in fresh processes first, then let its test report that."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import pytest

from ..analysis.stopping import Tracker, share_done
from ..cli.console import Progress
from ..experiment.study import Subject
from ..record import events
from ..record.protocol import SUITE_ERROR_RATE
from ..trees.imports import Pins
from ..trees.messages import Assignment
from ..trees.pairs import Replication
from ..trees.scratch import scratch
from ..trees.workers import Launcher
from .attempts import Attempt
from .context import Context, Timing
from .kinds import Options, options_of
from .launcher import PROGRAM, safe_preloads
from .local_timing import finish, loop_of


def time_in_fresh_processes(
    context: Context, pins: Pins, items: Sequence[pytest.Item], audits: list[events.Audit]
) -> Timing:
    config, settings = context.config, context.settings
    trackers = {}
    for item in items:
        options = Options()
        with contextlib.suppress(TypeError, ValueError):  # a wrong marker fails its own test
            options = options_of(item)
        margin = settings.margin if options.margin is None else options.margin
        protocol = settings.protocol_named(options.protocol)
        error_rate = SUITE_ERROR_RATE / context.suite_benchmarks
        trackers[item.nodeid] = Tracker(item.nodeid, 1, margin, error_rate, protocol, settings.outliers)
    measured = defaultdict(list)

    def keep(event: events.Event) -> None:
        if isinstance(event, events.Observation | events.Calibration):
            measured[event.case].append(event)

    progress = Progress()
    progress.stage("timing in fresh processes")
    with scratch() as folder:
        launcher = Launcher(PROGRAM, folder, settings.timeout, safe_preloads())
        assignment = Assignment(
            folder=str(config.invocation_params.dir),
            arguments=list(map(str, config.invocation_params.args)),
            pins=pins,
            settings=msgspec.to_builtins(msgspec.structs.replace(settings, memory=False)),
            folder_on_path=str(config.invocation_params.dir) in sys.path,
        )
        every = list(trackers.values())
        Replication(
            launcher,
            [assignment],
            [keep],
            settings.seeds[0],
            context.suite_benchmarks,
            loop_of(config),
            lambda: progress.advance(*share_done(every)),
        ).run(every)
        audits += launcher.audits.values()
    progress.clear()

    def report(attempt: Attempt, subject: Subject, case: events.Case) -> None:
        attempt.lines += measured.pop(case.case, [])
        finish(subject, memory=settings.memory)
        tracker = trackers[case.case]
        known = {line.implementation for line in attempt.lines if isinstance(line, events.ValidationFailure)}
        if tracker.closing[0].status not in ("pass", "invalid") or tracker.lines[0].wrong - known:
            pytest.fail(f"in a fresh process: {tracker.closing[0].reason}", pytrace=False)

    return report
