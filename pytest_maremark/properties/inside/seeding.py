"""The call of a property: its seed, and its `Workload` fixtures."""

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.plain_data import fresh_copy
from pytest_maremark.measuring.values.public_data import Reader
from pytest_maremark.measuring.values.workload import Workload
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.attempts import Attempt, attempt_of, seed_globals
from pytest_maremark.runner.items.kinds import is_benchmark, is_hypothesis, is_property, seed_of

_OUTLINED_VALUES = 2000


@contextlib.contextmanager
def seeding(item: pytest.Item) -> Iterator[None]:
    if is_benchmark(item) or not is_property(item):
        yield
        return
    assert isinstance(item, pytest.Function)
    run = item.runtest

    # Inside `runtest` itself, because pytest-randomly reseeds after any hook of ours could.
    def run_seeded() -> None:
        __tracebackhide__ = True
        with _seeded(item):
            run()

    vars(item)["runtest"] = run_seeded
    try:
        with _health_checks_lifted(item):
            yield
    finally:
        del vars(item)["runtest"]


def _health_checks_lifted(item: pytest.Function) -> contextlib.AbstractContextManager[None]:
    if not is_hypothesis(item):
        return contextlib.nullcontext()
    from .hypothesis_private import without_health_checks

    # Hypothesis objects to fixtures that are not reset between examples. Ours are, or never change.
    others = [
        name
        for name in pytest_private.function_fixtures(item)
        if name != "maremark_seed" and not isinstance(item.funcargs.get(name), Workload)
    ]
    return without_health_checks(item.obj, of_fixtures=not others)


@contextlib.contextmanager
def _seeded(item: pytest.Function) -> Iterator[None]:
    import numpy.random  # noqa: F401  # so that its global generator is there to be seeded

    from . import hypothesis_private

    try:
        hypothesis_private.verify()
    except MaremarkError as error:
        pytest.fail(str(error), pytrace=False)
    seed, attempt = seed_of(item), attempt_of(item)
    workloads = {name: value for name, value in item.funcargs.items() if isinstance(value, Workload)}
    for workload in workloads.values():
        workload.verify()
    data = {name: workload.materialize(Seeds(seed).rng(name)) for name, workload in workloads.items()}

    @contextlib.contextmanager
    def prepared(arguments: dict[str, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name, workload in workloads.items():
                if arguments.get(name) is workload:
                    stack.callback(arguments.__setitem__, name, workload)
                    own = data[name] if workload.clone else fresh_copy(data[name])
                    arguments[name] = stack.enter_context(workload.prepared(own))
            yield

    by_example = hasattr(item.obj, "hypothesis")
    seed_globals(seed)
    draws = attempt.draws = hypothesis_private.Draws()
    if attempt.context.recording and seed == attempt.context.settings.seeds[0]:
        draws.values = Outliner(Reader(str(attempt.context.root), runs_code=False), _OUTLINED_VALUES)
        for name, value in (getattr(getattr(item, "callspec", None), "params", {}) | data).items():
            draws.values.add(name, value)
    with (
        hypothesis_private.seeded(
            seed,
            prepared if workloads and by_example else None,
            draws=draws,
            recording=attempt.context.recording,
            is_own=is_hypothesis(item),
            inquiry=attempt.task.inquiry,
        ),
        contextlib.nullcontext() if by_example else prepared(item.funcargs),
        (_noting_assertions if draws.values and attempt.context.pool_file else _noting_entry)(item, attempt),
    ):
        if not is_hypothesis(item):  # its other inputs are made from its seed
            draws.digest.update(str(seed).encode())
        yield


@contextlib.contextmanager
def _noting_assertions(item: pytest.Function, attempt: Attempt) -> Iterator[None]:
    from .assertions import AssertionWatch

    code = getattr(inspect.unwrap(item.obj), "__code__", None)
    watch = AssertionWatch(attempt.context.spec_modules | {str(item.path)}, code)
    try:
        with watch.running():
            yield
    finally:
        attempt.assertions, attempt.body_ran = watch.ran, watch.entered_test and not is_hypothesis(item)


@contextlib.contextmanager
def _noting_entry(item: pytest.Function, attempt: Attempt) -> Iterator[None]:
    """A hook or a decorator can end a test in success without calling it."""
    code = getattr(inspect.unwrap(item.obj), "__code__", None)
    # The first pass may hold the profile function, and coverage the trace function.
    free = next((name for name in ("profile", "trace") if getattr(sys, f"get{name}")() is None), None)
    if code is None or free is None or is_hypothesis(item):
        attempt.body_ran = not is_hypothesis(item)  # its examples are counted
        yield
        return

    here, in_threads = (getattr(owner, f"set{free}") for owner in (sys, threading))

    def note(frame: FrameType, event: str, _: object) -> None:
        if attempt.body_ran or frame.f_code is code:
            attempt.body_ran = True
            here(None)

    in_threads(note)
    here(note)
    try:
        yield
    finally:
        in_threads(None)
        if getattr(sys, f"get{free}")() is note:
            here(None)
