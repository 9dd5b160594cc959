"""The call of a property: its seed, its `Workload` fixtures, and the proof that its body ran.

`seeding` is entered around the call of every item. For a property, it wraps `runtest` so that the seed is set at the
last moment. NumPy, Hypothesis and the watch on assertions are imported inside functions, so that they load only when a
property runs.

A `Workload` makes its data from the seed, and prepares it afresh for each example (`measuring/values/workload.py`). An
*attempt* holds all that is learnt in one run of one item (`runner/items/attempts.py`). To *outline* values is to sum
them up for comparison (`measuring/values/outlines.py`).
"""

import contextlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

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
"""On its first seed, this many of a property's input values are outlined, so that two trees can compare them."""


@contextlib.contextmanager
def seeding(item: pytest.Item) -> Iterator[None]:
    """Makes the item run on its seed within this block, if it is a property."""
    if is_benchmark(item) or not is_property(item):
        yield
        return
    assert isinstance(item, pytest.Function)
    run = item.runtest

    # The seed is set inside `runtest` itself, because pytest-randomly reseeds after any hook of ours could.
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
    """Returns a context without those of Hypothesis's health checks that only our way of running would trip."""
    if not is_hypothesis(item):
        return contextlib.nullcontext()
    from .hypothesis_private import without_health_checks

    # Hypothesis objects to fixtures that are not reset between examples. A workload is, and the seed never changes.
    unreset_fixtures = []
    for name in pytest_private.function_fixtures(item):
        if name != "maremark_seed" and not isinstance(item.funcargs.get(name), Workload):
            unreset_fixtures.append(name)
    return without_health_checks(item.obj, allow_fixtures=not unreset_fixtures)


class _Workloads:
    """The `Workload` fixtures of one item, each with the data that it makes from the seed."""

    def __init__(self, item: pytest.Function, seed: int) -> None:
        self.by_name = {name: value for name, value in item.funcargs.items() if isinstance(value, Workload)}
        for workload in self.by_name.values():
            workload.verify()
        self.data = {name: workload.materialize(Seeds(seed).rng(name)) for name, workload in self.by_name.items()}

    @contextlib.contextmanager
    def prepared(self, arguments: dict[str, Any]) -> Iterator[None]:
        """Within this block, each workload among the arguments is replaced in place by freshly prepared data."""
        with contextlib.ExitStack() as stack:
            for name, workload in self.by_name.items():
                if arguments.get(name) is not workload:
                    continue
                stack.callback(arguments.__setitem__, name, workload)
                # A workload with a `clone` makes its own copy.
                data = self.data[name] if workload.clone else fresh_copy(self.data[name])
                arguments[name] = stack.enter_context(workload.prepared(data))
            yield


@contextlib.contextmanager
def _seeded(item: pytest.Function) -> Iterator[None]:
    """Seeds every generator, prepares the workloads, and notes in the item's attempt what is drawn and what runs."""
    import numpy.random  # noqa: F401  # Its global generator must be there to be seeded.

    from . import hypothesis_private

    try:
        hypothesis_private.verify()
    except MaremarkError as error:
        pytest.fail(str(error), pytrace=False)
    seed = seed_of(item)
    attempt = attempt_of(item)
    context = attempt.context
    workloads = _Workloads(item, seed)
    has_examples = hasattr(item.obj, "hypothesis")
    seed_globals(seed)

    draws = hypothesis_private.Draws()
    attempt.draws = draws
    if context.recording and seed == context.settings.seeds[0]:
        draws.values = Outliner(Reader(str(context.root), runs_code=False), _OUTLINED_VALUES)
        for name, value in (_parameters_of(item) | workloads.data).items():
            draws.values.add(name, value)

    # The workloads are prepared around each example of a `@given`, and otherwise once, around the whole test.
    around_example = workloads.prepared if has_examples and workloads.by_name else None
    around_test = contextlib.nullcontext() if has_examples else workloads.prepared(item.funcargs)
    # Only the gate compares which assertions ran, and only on the first seed.
    is_first_seed_in_the_gate = bool(draws.values and context.pool_file)
    noting_what_runs = _noting_assertions if is_first_seed_in_the_gate else _noting_entry
    seeded_hypothesis = hypothesis_private.seeded(
        seed,
        around_example,
        draws=draws,
        recording=context.recording,
        is_the_test_itself=is_hypothesis(item),
        inquiry=attempt.task.inquiry,
        first_input=context.settings.input,
    )
    with seeded_hypothesis, around_test, noting_what_runs(item, attempt):
        if not is_hypothesis(item):
            # Such a test makes its inputs from its seed, so the seed stands for them.
            draws.digest.update(str(seed).encode())
        yield


def _parameters_of(item: pytest.Function) -> dict[str, Any]:
    """Returns the values that `parametrize` gives the item."""
    callspec = getattr(item, "callspec", None)
    return getattr(callspec, "params", {})


def _code_of_the_body(item: pytest.Function) -> CodeType | None:
    """Returns the code of the test's own function, under any decorators."""
    return getattr(inspect.unwrap(item.obj), "__code__", None)


@contextlib.contextmanager
def _noting_assertions(item: pytest.Function, attempt: Attempt) -> Iterator[None]:
    """Notes in the attempt which assertions of the spec run, and whether the test's body does."""
    from .assertions import AssertionWatch

    spec_files = attempt.context.spec_modules | {str(item.path)}
    watch = AssertionWatch(spec_files, _code_of_the_body(item))
    try:
        with watch.running():
            yield
    finally:
        attempt.assertions = watch.has_run
        # For a Hypothesis test, the count of its examples tells instead.
        attempt.body_ran = watch.entered_test and not is_hypothesis(item)


class _Hook(NamedTuple):
    """The functions that get and set one of the interpreter's two hooks, which both hear of every call."""

    get: Callable[[], object]
    set_here: Callable[[Any], None]
    set_in_new_threads: Callable[[Any], None]


def _unused_hook() -> _Hook | None:
    """Returns a hook that nobody has set. The tracing pass may hold the profile hook, and coverage the trace hook."""
    if sys.getprofile() is None:
        return _Hook(sys.getprofile, sys.setprofile, threading.setprofile)
    if sys.gettrace() is None:
        return _Hook(sys.gettrace, sys.settrace, threading.settrace)
    return None


@contextlib.contextmanager
def _noting_entry(item: pytest.Function, attempt: Attempt) -> Iterator[None]:
    """Notes in the attempt whether the test's body runs, since a plugin or a decorator can pass it without a call."""
    code = _code_of_the_body(item)
    hook = _unused_hook()
    if code is None or hook is None or is_hypothesis(item):
        # For a Hypothesis test, the count of its examples tells. Any other that cannot be watched is believed.
        attempt.body_ran = not is_hypothesis(item)
        yield
        return
    set_here = hook.set_here

    # This runs on every call until the body is entered, so it calls nothing but to switch itself off.
    def on_event(frame: FrameType, event: str, _: object) -> None:
        if attempt.body_ran or frame.f_code is code:
            attempt.body_ran = True
            set_here(None)

    hook.set_in_new_threads(on_event)
    set_here(on_event)
    try:
        yield
    finally:
        hook.set_in_new_threads(None)
        if hook.get() is on_event:
            set_here(None)
