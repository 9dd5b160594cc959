"""Every use of a private Hypothesis name. `verify` fails when one has moved."""

import contextlib
import hashlib
import inspect
import itertools
import random
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase

from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.runner.items.replay import ExampleRequest

from .examples import Execution

Constant = int | float | str | bytes

_NAMES = (
    "core.StateForActualGivenExecution.execute_once",
    "core.StateForActualGivenExecution.run_engine",
    "core.encode_failure",
    "internal.conjecture.engine.MAX_SHRINKING_SECONDS",
    "internal.conjecture.data.ConjectureData.choices",
    "internal.conjecture.data.ConjectureData.draw",
    "internal.conjecture.datatree.DataTree.is_exhausted",
    "internal.conjecture.engine.ConjectureRunner.should_generate_more",
    "internal.conjecture.providers._get_local_constants",
    "internal.conjecture.providers.CONSTANTS_CACHE.cache",
    "internal.constants_ast.Constants",
    "internal.constants_ast._constants_from_source",
)
_SETTINGS = "_hypothesis_internal_use_settings"
_SEARCHING = (Phase.explicit, Phase.generate, Phase.target)
_internal: Any = hypothesis


def verify() -> None:
    """An unknown Hypothesis must stop the run: properties would otherwise run unseeded."""
    missing = []
    for name in _NAMES:
        target = _internal
        for part in name.split("."):
            target = getattr(target, part, None)
        if target is None:
            missing.append(name)
    if not missing:
        parameters = list(inspect.signature(_internal.core.StateForActualGivenExecution).parameters)
        if parameters[:4] != ["stuff", "test", "settings", "random"]:
            missing.append("core.StateForActualGivenExecution(stuff, test, settings, random)")
    if missing:
        raise MaremarkError(
            f"Hypothesis {hypothesis.__version__} is not supported: it lacks {missing[0]}, so properties "
            "cannot be seeded. Install hypothesis>=6.140,<=6.179, or upgrade pytest-maremark"
        )


def constants_in(source: bytes) -> Iterable[Constant]:
    """The literals that Hypothesis would harvest from this module."""
    return _internal.internal.constants_ast._constants_from_source(source, limit=True)  # type: ignore[no-any-return]


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def pinned_constants(pool: Iterable[Constant]) -> Iterator[None]:
    """Draw from this pool, in place of whatever modules happen to be imported."""
    providers = _internal.internal.conjecture.providers
    # Hypothesis only iterates over each set, so a dict keeps the order fixed.
    kinds = {
        name: dict.fromkeys(sorted(value for value in pool if type(value) is kind))
        for name, kind in {"integers": int, "floats": float, "bytes": bytes, "strings": str}.items()
    }
    constants = _internal.internal.constants_ast.Constants(**kinds)
    providers.CONSTANTS_CACHE.cache.clear()
    try:
        with _replaced(providers, "_get_local_constants", lambda: constants):
            yield
    finally:
        providers.CONSTANTS_CACHE.cache.clear()


def effort_of(test: Any, owner: Any = None) -> tuple[int, int, tuple[str, ...]]:
    """Its examples, its steps, and the phases in which it looks for a failure."""
    settings = getattr(test, _SETTINGS, None) or getattr(owner, "settings", None)
    if not isinstance(settings, hypothesis.settings):
        return 0, 0, ()
    phases = tuple(phase.name for phase in settings.phases if phase in _SEARCHING)
    return settings.max_examples, settings.stateful_step_count, phases


def profiles() -> tuple[str, list[str]]:
    """The one in force, and all that are registered."""
    return _internal.settings._current_profile, list(_internal.settings._profiles)


@contextlib.contextmanager
def without_health_checks(test: Any, *, of_fixtures: bool) -> Iterator[None]:
    """These checks read the test's own settings, which the public API sets only once."""
    # Each seed of a method has an instance of its own, which counts as a differing executor.
    checks = [HealthCheck.differing_executors, *[HealthCheck.function_scoped_fixture] * of_fixtures]
    with contextlib.ExitStack() as stack:
        layer = getattr(test, "__func__", test)
        while layer is not None:
            if settings := getattr(layer, _SETTINGS, None):
                relaxed = hypothesis.settings(
                    settings, suppress_health_check=[*checks, *settings.suppress_health_check]
                )
                stack.enter_context(_replaced(layer, _SETTINGS, relaxed))
                vars(layer).pop("_hypothesis_internal_unwrapped_settings", None)  # its plugin's stale copy
            layer = getattr(layer, "__wrapped__", None)
        yield


@dataclass
class Draws:
    """What one seed drew."""

    digest: Any = field(default_factory=hashlib.sha256)
    examples: int = 0
    trail: str = ""
    failed: bool = False
    executions: dict[object, Execution] = field(default_factory=dict)
    """In an inquiry, the latest that failed at each place, and the latest that passed."""
    values: Outliner | None = None
    """Takes the first values that the strategies make, since one choice may be mapped to another value."""

    def watch(self, data: Any) -> None:
        values, draw, numbers, depth = self.values, data.draw, itertools.count(1), 0

        def outermost_draws_noted(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            nonlocal depth
            depth += 1
            try:
                value = draw(*args, **kwargs)
            finally:
                depth -= 1
            if values and not depth:
                number = next(numbers)
                values.add(f"example {self.examples + 1}, value {number}", value, f"value {min(number, 9)}")
            return value

        if values and values.room > 0:
            data.draw = outermost_draws_noted

    def add(self, choices: object, *, failed: bool, discarded: bool) -> None:
        self.digest.update(ascii(choices).encode() + (b"discarded" if discarded else b""))
        self.examples += 1
        # A failure cuts its own example short when the test draws as it goes, as a state machine does.
        self.failed |= failed
        if not self.failed and self.examples.bit_count() == 1:
            self.trail += self.digest.hexdigest()[:4]


@contextlib.contextmanager
def seeded(
    seed: int,
    around_example: Callable[[dict[str, Any]], contextlib.AbstractContextManager[object]] | None,
    *,
    draws: Draws,
    recording: bool,
    is_own: bool,
    inquiry: ExampleRequest | None = None,
) -> Iterator[None]:
    """Seed every `@given` that runs inside, state machines included, whatever the profile says.

    `around_example` may replace the test's fixture arguments in place for one example. Unless the `@given` `is_own`,
    the test runs it as it goes, and may expect it to shrink and raise just as it does under plain pytest.
    """
    execution = _internal.core.StateForActualGivenExecution
    runner = _internal.internal.conjecture.engine.ConjectureRunner
    start, execute, more = execution.__init__, execution.execute_once, runner.should_generate_more
    streams = itertools.count()

    def start_seeded(self: Any, stuff: Any, test: Any, settings: Any, _: Any, *args: Any, **kwargs: Any) -> None:
        if recording:
            checks = [HealthCheck.too_slow, *settings.suppress_health_check]
            settings = hypothesis.settings(settings, database=None, deadline=None, suppress_health_check=checks)
        if recording and is_own:
            phases = [one for one in settings.phases if one in _SEARCHING]
            settings = hypothesis.settings(settings, phases=phases, report_multiple_bugs=True)
        stream = self.maremark_stream = next(streams)
        if inquiry:
            own = [*settings.phases, Phase.shrink] if not inquiry.choices else [Phase.generate]
            settings = hypothesis.settings(settings, phases=own, verbosity=hypothesis.Verbosity.normal)
        start(
            self,
            stuff,
            test,
            settings,
            random.Random(f"{seed}/{stream}" if stream else seed),
            *args,
            **kwargs,
        )

    def execute_observed(self: Any, data: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        failed, discarded = True, False
        # Another backend's values may be symbolic, as CrossHair's are, and reading one would change its search.
        is_concrete = not data.provider.avoid_realization
        if is_concrete:
            draws.watch(data)
        try:
            if around_example is None:
                result = execute(self, data, **kwargs)
            else:
                with around_example(self.stuff.kwargs):
                    result = execute(self, data, **kwargs)
            failed = False
            return result
        except (hypothesis.errors.UnsatisfiedAssumption, hypothesis.errors.StopTest):
            failed, discarded = False, True
            raise
        finally:
            vars(data).pop("draw", None)
            with contextlib.suppress(ValueError):  # an integer too long to print
                draws.add(data.choices if is_concrete else (), failed=failed, discarded=discarded)

    def more_after_failure(self: Any) -> bool:
        # Hypothesis stops at the first failure, and an old one would hide a new one.
        room = self.call_count < self.settings.max_examples and not self.tree.is_exhausted
        return bool(more(self) or (draws.failed and room))

    with contextlib.ExitStack() as stack:
        stack.enter_context(_replaced(execution, "__init__", start_seeded))
        stack.enter_context(_replaced(execution, "execute_once", execute_observed))
        if recording and is_own:
            stack.enter_context(_replaced(runner, "should_generate_more", more_after_failure))
        if inquiry:
            prints = next(name for name in inspect.signature(execute).parameters if name.startswith("print_"))
            stack.enter_context(_inquiring(inquiry, draws.executions, prints))
        yield


@contextlib.contextmanager
def _inquiring(inquiry: ExampleRequest, executions: dict[object, Execution], prints: str) -> Iterator[None]:
    """`prints` is the parameter that has an example printed, whose name differs between versions."""
    core, reporting, conjecture = _internal.core, _internal.reporting, _internal.internal.conjecture
    execution = core.StateForActualGivenExecution
    execute, (stream, _, blob) = execution.execute_once, inquiry.choices.partition(":")

    def execute_noted(self: Any, data: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        printed: list[str] = []
        outer, error, place = reporting.current_reporter(), None, None
        try:
            with reporting.with_reporter(lambda text: (printed.append(text), outer(text))):  # type: ignore[func-returns-value]
                return execute(self, data, **kwargs)
        except BaseException as raised:
            error, (*_, (frame, line)) = raised, traceback.walk_tb(raised.__traceback__)
            place = type(raised), frame.f_code, line
            raise
        finally:
            is_explicit = kwargs.get("example_kwargs") is not None
            choices = "" if is_explicit else f"{self.maremark_stream}:{core.encode_failure(data.choices).decode()}"
            executions.pop(place, None)
            executions[place] = Execution(error, choices, printed, list(self.stuff.given_kwargs))

    def run_one_input(self: Any) -> None:
        self.ever_executed = True
        if blob and str(self.maremark_stream) == stream:
            data = conjecture.data.ConjectureData.for_choices(core.decode_failure(blob.encode()))
            with contextlib.suppress(hypothesis.errors.UnsatisfiedAssumption, hypothesis.errors.StopTest):
                self.execute_once(data, is_final=True, **{prints: True})

    with contextlib.ExitStack() as stack:
        stack.enter_context(_replaced(execution, "execute_once", execute_noted))
        stack.enter_context(_replaced(conjecture.engine, "MAX_SHRINKING_SECONDS", inquiry.shrink_s))
        if not inquiry.shrink_s:
            stack.enter_context(_replaced(execution, "run_engine", run_one_input))
        yield
