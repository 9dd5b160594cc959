"""Measuring each value of an asv suite in a process of its own, as asv does.

No other benchmark may have filled a cache or used up a parameter in that process. So the pytest process forks once,
before any benchmark has run. That fork runs no benchmark itself, and forks again for each value that is asked of it.

A *value* is what a `mem_`, `track_` or `peakmem_` benchmark measures, a `Cache` is what its `setup_cache` made, and an
`Attempt` is one run of one test.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pytest

from pytest_maremark.measuring.timing.outcomes import WorkerFailed
from pytest_maremark.measuring.timing.seeds import seeded_entropy
from pytest_maremark.measuring.timing.subprocesses import Child
from pytest_maremark.record.text import show_error
from pytest_maremark.runner.items.attempts import Attempt, seed_globals

from .asv_caches import Cache

ValueJob = Callable[[Cache], float]
"""Such a function measures the value of one case of a benchmark."""

_OUTER_TIMEOUT_FACTOR = 2
"""The first fork gets this many times as long as a fork of its own, so that it can report when that one times out."""
_LONGEST_ERROR = 300
"""The message of a failure is cut to this many characters."""


class _Answer(NamedTuple):
    """A value, or the reason why there is none."""

    value: float = 0
    skip_reason: str | None = None
    failure: str = ""


class PristineFork:
    """A fork that was made before any benchmark ran. It forks again for each value."""

    def __init__(self, jobs_by_test: Mapping[str, ValueJob], seed: int, timeout: float) -> None:
        self._jobs_by_test = jobs_by_test
        self._seed = seed
        self._timeout = timeout
        self._child = Child(self._fork_for_job, _OUTER_TIMEOUT_FACTOR * timeout)

    def measure(self, attempt: Attempt, cache: Cache) -> float:
        """Returns the value of the attempt's benchmark. If that is skipped or fails, so is the test."""
        __tracebackhide__ = True
        answer: _Answer = self._child.ask((attempt.item.nodeid, cache))
        if answer.skip_reason is not None:
            pytest.skip(answer.skip_reason)
        if answer.failure:
            attempt.fail("fail", answer.failure)
        return answer.value

    def close(self) -> None:
        self._child.close()

    def _fork_for_job(self, request: tuple[str, Cache]) -> _Answer:
        """Answers one request. This runs in the first fork."""
        test, cache = request
        run_job = functools.partial(self._run_job, self._jobs_by_test[test])
        with contextlib.closing(Child(run_job, self._timeout)) as child:
            try:
                answer: _Answer = child.ask(cache)
            except WorkerFailed as failure:
                return _Answer(failure=str(failure.outcome))
        return answer

    def _run_job(self, job: ValueJob, cache: Cache) -> _Answer:
        """Measures one value. This runs in a fork that serves for nothing else."""
        seed_globals(self._seed)
        try:
            with seeded_entropy(self._seed):
                return _Answer(value=job(cache))
        except pytest.skip.Exception as skipped:
            return _Answer(skip_reason=skipped.msg or "")
        except (Exception, SystemExit, pytest.fail.Exception) as error:
            return _Answer(failure=show_error(error, _LONGEST_ERROR))


PRISTINE_FORK = pytest.StashKey[PristineFork | None]()
"""The config's stash lacks this until a benchmark is to be timed. It is None if the run has no value to measure."""
