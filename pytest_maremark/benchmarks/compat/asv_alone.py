"""asv measures a value in a process of its own, where no other benchmark has filled a cache or used up a parameter."""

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

Measuring = Callable[[Cache], float]


class _Answer(NamedTuple):
    value: float = 0
    skipped: str | None = None
    failure: str = ""


class Untouched:
    """A fork that was made before any benchmark ran. It forks again for each value."""

    def __init__(self, jobs: Mapping[str, Measuring], seed: int, timeout: float) -> None:
        self._jobs, self._seed, self._timeout = jobs, seed, timeout
        self._child = Child(self._serve, 2 * timeout)

    def measure(self, attempt: Attempt, cache: Cache) -> float:
        __tracebackhide__ = True
        answer: _Answer = self._child.ask((attempt.item.nodeid, cache))
        if answer.skipped is not None:
            pytest.skip(answer.skipped)
        if answer.failure:
            attempt.fail("fail", answer.failure)
        return answer.value

    def close(self) -> None:
        self._child.close()

    def _serve(self, request: tuple[str, Cache]) -> _Answer:
        name, cache = request
        with contextlib.closing(Child(functools.partial(self._answer, self._jobs[name]), self._timeout)) as child:
            try:
                answer: _Answer = child.ask(cache)
            except WorkerFailed as failure:
                return _Answer(failure=str(failure.outcome))
        return answer

    def _answer(self, job: Measuring, cache: Cache) -> _Answer:
        seed_globals(self._seed)
        try:
            with seeded_entropy(self._seed):
                return _Answer(job(cache))
        except pytest.skip.Exception as skipped:
            return _Answer(skipped=skipped.msg or "")
        except (Exception, SystemExit, pytest.fail.Exception) as error:
            return _Answer(failure=show_error(error, 300))


UNTOUCHED = pytest.StashKey[Untouched | None]()
"""None where no value is to be measured. It is absent until a benchmark is timed."""
