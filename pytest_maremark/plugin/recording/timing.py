"""Arranges where and when the benchmarks of `pytest --maremark` are timed.

A `Task` in an item's stash tells the `bench` fixture what to do (`runner/items/attempts.py`). An *audit* says where a
process imported the project from. A *second opinion* is a further timing in fresh processes
(`benchmarks/fixture/replicated.py`).
"""

import itertools

import pytest

from pytest_maremark.benchmarks.fixture.local_timing import time_here
from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.statistics import error_rates
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.runner.items.attempts import TASK, Task, Timing
from pytest_maremark.runner.items.context import Context
from pytest_maremark.source.trees.imports import ImportPins


def assign_timing_tasks(
    context: Context, import_pins: ImportPins, benchmarks: list[pytest.Item], benchmarks_in_suite: int
) -> list[events.Audit]:
    """Gives each benchmark the task of being timed when it runs.

    Under `--maremark-processes`, the times are taken here and now, in fresh processes. It returns the audits of those.
    """
    timing: Timing = time_here
    audits: list[events.Audit] = []
    error_rate = error_rates.of_benchmark(benchmarks_in_suite)
    if context.settings.processes:
        from pytest_maremark.benchmarks.fixture.replicated import time_in_fresh_processes

        try:
            timing, audits = time_in_fresh_processes(context, import_pins, benchmarks, error_rate)
        except MaremarkError as error:
            pytest.exit(str(error), returncode=error.exit_code)
    for item in benchmarks:
        item.stash[TASK] = Task(timing, error_rate, outlines_work=True, is_plain_run=True)
    return audits


def run_in_this_process(session: pytest.Session, benchmarks: list[pytest.Item]) -> None:
    """Runs the benchmarks as pytest's own loop would, which pytest-xdist has replaced."""
    for item, next_item in itertools.zip_longest(benchmarks, benchmarks[1:]):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        reason_to_stop = session.shouldfail or session.shouldstop
        if reason_to_stop:
            raise session.Failed(reason_to_stop)


def needs_a_second_opinion(context: Context, record: Record, closing: events.Benchmark) -> bool:
    """Returns whether a benchmark found a difference so small that one process's memory layout could have made it."""
    case = record.cases.get(closing.case)
    if not case or not case.description.luck or closing.status not in events.TIMED_STATUSES:
        return False
    from pytest_maremark.measuring.statistics.comparisons import needs_fresh_processes

    return needs_fresh_processes(case, context.settings.outliers)
