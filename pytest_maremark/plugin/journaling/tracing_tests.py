"""Traces each test of a repeat, so that the gate can tell whether a test that failed has reached a change.

A *repeat* is a session that the gate starts in a copy of a tree. A *trace* holds what a test ran and read
(`traces.py`).
"""

from collections.abc import Generator, Mapping
from pathlib import Path

import msgspec
import pytest

from pytest_maremark.session.job import Changes, Job
from pytest_maremark.source.reach.tracing import TRACES_FILE, TracedTest

from .traces import SessionTracer


class TracingTests:
    """The plugin that appends one line of JSON for each test to a file in the job's folder."""

    def __init__(self, config: pytest.Config, job: Job, changes: Changes, ids: Mapping[pytest.Item, str]) -> None:
        self._ids = ids
        self._traces_file = Path(job.folder, TRACES_FILE)
        self._tracer = SessionTracer(job.tree, job.packages, changes)
        config.pluginmanager.register(self._tracer)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._tracer.end_collection()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._tracer.tracing_item(item, notes_calls=True) as trace:
            earlier_trace = self._tracer.earlier
            result = yield
        with self._traces_file.open("ab") as file:
            traced_test = TracedTest(self._ids[item], trace, earlier_trace)
            file.write(msgspec.json.encode(traced_test) + b"\n")
        return result
