"""The part that a worker of pytest-xdist plays in `pytest --maremark`.

The *recorder* is the plugin in the main process that writes the record (`recorder.py`). As a worker ends, it sends the
recorder its hash seed, and an *audit* of where it imported the project from.
"""

import os
import sys
from collections.abc import Generator

import msgspec
import pytest

from pytest_maremark.runner.items.context import Context
from pytest_maremark.runner.items.kinds import is_benchmark
from pytest_maremark.source.trees.imports import ImportPins

from .collection import keep_this_shard

# These are keys of `workeroutput`, which pytest-xdist carries to the recorder when a worker ends.
AUDIT_KEY = "maremark"
HASH_SEED_KEY = "maremark_hash_seed"


class XdistWorker:
    """The plugin that has a worker run only properties. Benchmarks wait until the recorder has the machine alone."""

    def __init__(self, context: Context, import_pins: ImportPins) -> None:
        self._context = context
        self._import_pins = import_pins

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.passed:
            return report
        # The recorder's process collects too, and reports each error once.
        return pytest.CollectReport(report.nodeid, "passed", None, [])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        keep_this_shard(self._context, session.items)
        session.items[:] = [item for item in session.items if not is_benchmark(item)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        output = self._context.config.workeroutput  # type: ignore[attr-defined]
        output[AUDIT_KEY] = msgspec.json.encode(self._import_pins.audit()).decode()
        output[HASH_SEED_KEY] = hash_seed_in_force()


def hash_seed_in_force() -> int | None:
    """Returns the hash seed of this interpreter, or None if it is random or unknown."""
    variable = os.environ.get("PYTHONHASHSEED", "")
    if not variable.isdecimal():
        return None
    hash_seed = int(variable)
    # Only the seed 0 switches randomization off. Where the flag disagrees, the interpreter did not use the variable.
    asks_for_randomization = hash_seed != 0
    if asks_for_randomization != bool(sys.flags.hash_randomization):
        return None
    return hash_seed
