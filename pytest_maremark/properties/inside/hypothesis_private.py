"""Every use of a private name of Hypothesis, apart from `first_seed.py`. `verify` fails when one of them has moved.

Hypothesis's public interface cannot seed a `@given` from outside, or say what it drew. So, for the length of one test,
`seeded` replaces methods of the class that runs a `@given`: its constructor gets our generator and our settings, and
`execute_once`, which runs one example, reports to `Draws`. An *inquiry* is a later run of a failing seed, which either
shrinks the failure or repeats one input. `_inquiring` wraps `execute_once` again for that.

The replacements stand between Hypothesis and the test's body, so they add as few frames as they can, and hide them.

An *outline* is a summary of values by which two trees can compare them (`measuring/values/outlines.py`). The *pool* is
the fixed set of literals that Hypothesis mixes into its draws (`constants.py`).
"""

import contextlib
import hashlib
import inspect
import itertools
import random
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase

from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.runner.items.replay import ExampleRequest

from .examples import Execution

# Hypothesis trims its own frames from a failure's traceback, but stops at the first frame that lacks this mark.
__hypothesistracebackhide__ = True

Constant = int | float | str | bytes

_REQUIRED_NAMES = (
    "core.StateForActualGivenExecution.execute_once",
    "core.StateForActualGivenExecution.run_engine",
    "core.encode_failure",
    "core.get_trimmed_traceback",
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

_CONSTRUCTOR_PARAMETERS = ["stuff", "test", "settings", "random"]
"""The constructor of `StateForActualGivenExecution` must begin with these, since ours takes them by position."""

_SETTINGS_ATTRIBUTE = "_hypothesis_internal_use_settings"

_SEARCHING_PHASES = (Phase.explicit, Phase.generate, Phase.target)
"""These phases look for a failure. The others replay, shrink or explain one."""

_TRAIL_DIGITS = 4
"""Each mark in the trail of a seed has this many hexadecimal digits of the digest so far."""

_MAX_VALUE_COLUMNS = 9
"""An outline has one column for each of an example's first values, and all later values share the last column."""

_internal: Any = hypothesis
"""The same module without its types, for reaching its private names."""


def verify() -> None:
    """Raises `MaremarkError` for a Hypothesis that we do not know, since properties would otherwise run unseeded."""
    missing = _first_missing_name()
    if missing:
        raise MaremarkError(
            f"Hypothesis {hypothesis.__version__} is not supported: it lacks {missing}, so properties "
            "cannot be seeded. Install hypothesis>=6.140,<=6.179, or upgrade pytest-maremark"
        )


def _first_missing_name() -> str | None:
    for name in _REQUIRED_NAMES:
        target = _internal
        for attribute in name.split("."):
            target = getattr(target, attribute, None)
        if target is None:
            return name
    parameters = list(inspect.signature(_internal.core.StateForActualGivenExecution).parameters)
    if parameters[: len(_CONSTRUCTOR_PARAMETERS)] != _CONSTRUCTOR_PARAMETERS:
        return f"core.StateForActualGivenExecution({', '.join(_CONSTRUCTOR_PARAMETERS)})"
    return None


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def constants_in(source: bytes) -> Iterable[Constant]:
    """Returns the literals that Hypothesis would harvest from this module."""
    constants: Iterable[Constant] = _internal.internal.constants_ast._constants_from_source(source, limit=True)
    return constants


@contextlib.contextmanager
def pinned_constants(pool: Iterable[Constant]) -> Iterator[None]:
    """Has Hypothesis draw from this pool, in place of the literals of whatever modules happen to be imported."""
    providers = _internal.internal.conjecture.providers

    def in_a_fixed_order(kind: type) -> dict[Constant, None]:
        # Hypothesis expects a set but only iterates over it, so a dictionary can stand in and keep the order.
        return dict.fromkeys(sorted(value for value in pool if type(value) is kind))

    constants = _internal.internal.constants_ast.Constants(
        integers=in_a_fixed_order(int),
        floats=in_a_fixed_order(float),
        bytes=in_a_fixed_order(bytes),
        strings=in_a_fixed_order(str),
    )
    providers.CONSTANTS_CACHE.cache.clear()
    try:
        with _replaced(providers, "_get_local_constants", lambda: constants):
            yield
    finally:
        providers.CONSTANTS_CACHE.cache.clear()


def effort_of(test: Any, owner: Any = None) -> tuple[int, int, tuple[str, ...]]:
    """Returns a test's number of examples, its number of steps, and the phases in which it looks for a failure.

    A state machine has its settings on `owner`, the class of the test. A test without settings has no effort.
    """
    settings = getattr(test, _SETTINGS_ATTRIBUTE, None) or getattr(owner, "settings", None)
    if not isinstance(settings, hypothesis.settings):
        return 0, 0, ()
    phases = tuple(phase.name for phase in settings.phases if phase in _SEARCHING_PHASES)
    return settings.max_examples, settings.stateful_step_count, phases


class Profiles(NamedTuple):
    loaded: str
    registered: list[str]


def profiles() -> Profiles:
    """Returns the names of Hypothesis's profiles: the one in force, and all that it knows."""
    return Profiles(_internal.settings._current_profile, list(_internal.settings._profiles))


@contextlib.contextmanager
def without_health_checks(test: Any, *, allow_fixtures: bool) -> Iterator[None]:
    """Switches off the health check for differing executors and, if asked, the one for function-scoped fixtures.

    These checks read the test's own settings, which the public interface sets only once.
    """
    # Each seed of a method has an instance of its own, which counts as a differing executor.
    checks = [HealthCheck.differing_executors]
    if allow_fixtures:
        checks.append(HealthCheck.function_scoped_fixture)
    with contextlib.ExitStack() as stack:
        # Each decorator around the test may have its own copy of the settings.
        layer = getattr(test, "__func__", test)
        while layer is not None:
            settings = getattr(layer, _SETTINGS_ATTRIBUTE, None)
            if settings:
                suppressed = [*checks, *settings.suppress_health_check]
                relaxed = hypothesis.settings(settings, suppress_health_check=suppressed)
                stack.enter_context(_replaced(layer, _SETTINGS_ATTRIBUTE, relaxed))
                # Hypothesis's pytest plugin keeps a copy here, which would be out of date.
                vars(layer).pop("_hypothesis_internal_unwrapped_settings", None)
            layer = getattr(layer, "__wrapped__", None)
        yield


@dataclass
class Draws:
    """What one seed drew."""

    digest: Any = field(default_factory=hashlib.sha256)
    """It covers the choices of all examples so far."""
    examples: int = 0
    trail: str = ""
    """It has a mark of the digest after 1, 2, 4, 8, ... examples, up to the first failure."""
    failed: bool = False
    executions: dict[object, Execution] = field(default_factory=dict)
    """In an inquiry, this has the latest that failed at each place, and the latest that passed."""
    values: Outliner | None = None
    """This takes the first values that the strategies make, since one choice may be mapped to another value."""

    def watch(self, data: Any) -> None:
        """Outlines the values that one example draws from `data`, for as long as the outline has room."""
        outliner = self.values
        if not (outliner and outliner.room > 0):
            return
        draw = data.draw
        value_numbers = itertools.count(1)
        depth = 0

        def draw_and_outline(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            nonlocal depth
            depth += 1
            try:
                value = draw(*args, **kwargs)
            finally:
                depth -= 1
            # A strategy draws its own parts through this too, and only the whole value is wanted.
            if depth == 0:
                number = next(value_numbers)
                name = f"example {self.examples + 1}, value {number}"
                column = f"value {min(number, _MAX_VALUE_COLUMNS)}"
                outliner.add(name, value, column)
            return value

        data.draw = draw_and_outline

    def add(self, choices: object, *, failed: bool, discarded: bool) -> None:
        """Counts one example that has ended."""
        self.digest.update(ascii(choices).encode())
        if discarded:
            self.digest.update(b"discarded")
        self.examples += 1
        # The trail leaves out the failing example too. Where the test draws as it goes, as a state machine does, a
        # failure cuts its own example short.
        if failed:
            self.failed = True
        is_a_power_of_two = self.examples.bit_count() == 1
        if is_a_power_of_two and not self.failed:
            self.trail += self.digest.hexdigest()[:_TRAIL_DIGITS]


@contextlib.contextmanager
def seeded(
    seed: int,
    around_example: Callable[[dict[str, Any]], contextlib.AbstractContextManager[object]] | None,
    *,
    draws: Draws,
    recording: bool,
    is_the_test_itself: bool,
    inquiry: ExampleRequest | None = None,
    first_input: str = "",
) -> Iterator[None]:
    """Seeds every `@given` that runs within this block, state machines included, whatever the profile says.

    `around_example` is entered for each example, and may replace the test's fixture arguments in place.

    `is_the_test_itself` says that the `@given` is the test. Otherwise the test runs it as it goes, and may expect it to
    shrink and to raise just as it does under plain pytest.

    `first_input` has the choices of an example to run before any that the seed draws.
    """
    given_class = _internal.core.StateForActualGivenExecution
    runner_class = _internal.internal.conjecture.engine.ConjectureRunner
    original_init = given_class.__init__
    original_execute = given_class.execute_once
    original_should_generate_more = runner_class.should_generate_more
    seeks_every_failure = recording and is_the_test_itself
    # Each `@given` of the test is one stream, which draws from a generator of its own.
    stream_numbers = itertools.count()

    def init_seeded(self: Any, stuff: Any, test: Any, settings: Any, _random: Any, *args: Any, **kwargs: Any) -> None:
        if recording:
            settings = _repeatable(settings)
        if seeks_every_failure:
            settings = _only_searching(settings)
        stream = next(stream_numbers)
        self.maremark_stream = stream
        if inquiry:
            settings = _for_an_inquiry(settings, inquiry)
        generator = random.Random(seed if stream == 0 else f"{seed}/{stream}")
        original_init(self, stuff, test, settings, generator, *args, **kwargs)

    def execute_observed(self: Any, data: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        failed = True
        discarded = False
        # Another backend's values may be symbolic, as CrossHair's are, and reading one would change its search.
        is_concrete = not data.provider.avoid_realization
        if is_concrete:
            draws.watch(data)
        try:
            if around_example is None:
                result = original_execute(self, data, **kwargs)
            else:
                with around_example(self.stuff.kwargs):
                    result = original_execute(self, data, **kwargs)
            failed = False
            return result
        except (hypothesis.errors.UnsatisfiedAssumption, hypothesis.errors.StopTest):
            failed = False
            discarded = True
            raise
        finally:
            vars(data).pop("draw", None)
            # An integer may be too long to print.
            with contextlib.suppress(ValueError):
                draws.add(data.choices if is_concrete else (), failed=failed, discarded=discarded)

    def generate_more_after_a_failure(self: Any) -> bool:
        # Hypothesis stops at the first failure, and an old one would hide a new one.
        has_examples_left = self.call_count < self.settings.max_examples and not self.tree.is_exhausted
        return bool(original_should_generate_more(self) or (draws.failed and has_examples_left))

    with contextlib.ExitStack() as stack:
        stack.enter_context(_replaced(given_class, "__init__", init_seeded))
        stack.enter_context(_replaced(given_class, "execute_once", execute_observed))
        if seeks_every_failure:
            stack.enter_context(_replaced(runner_class, "should_generate_more", generate_more_after_a_failure))
        if inquiry:
            stack.enter_context(_inquiring(inquiry, draws.executions, _printing_parameter_of(original_execute)))
        elif first_input:
            stack.enter_context(_trying_first(first_input, _printing_parameter_of(original_execute)))
        yield


def _printing_parameter_of(execute_once: Callable[..., Any]) -> str:
    """Returns the name of the parameter that has an example printed, which differs by version."""
    parameters = inspect.signature(execute_once).parameters
    return next(name for name in parameters if name.startswith("print_"))


def _repeatable(settings: hypothesis.settings) -> hypothesis.settings:
    """Returns the settings without what depends on earlier runs or on the machine's speed."""
    suppressed = [HealthCheck.too_slow, *settings.suppress_health_check]
    return hypothesis.settings(settings, database=None, deadline=None, suppress_health_check=suppressed)


def _only_searching(settings: hypothesis.settings) -> hypothesis.settings:
    """Returns settings that report every distinct failure, and spend no time on shrinking any."""
    phases = [phase for phase in settings.phases if phase in _SEARCHING_PHASES]
    return hypothesis.settings(settings, phases=phases, report_multiple_bugs=True)


def _for_an_inquiry(settings: hypothesis.settings, inquiry: ExampleRequest) -> hypothesis.settings:
    """Returns settings that shrink, unless the inquiry has its input already, and that have the example printed."""
    phases = [Phase.generate] if inquiry.choices else [*settings.phases, Phase.shrink]
    return hypothesis.settings(settings, phases=phases, verbosity=hypothesis.Verbosity.normal)


@contextlib.contextmanager
def _inquiring(inquiry: ExampleRequest, executions: dict[object, Execution], printing_parameter: str) -> Iterator[None]:
    """Keeps in `executions` what examples print and raise. It limits the shrinking, or runs just one input."""
    core = _internal.core
    reporting = _internal.reporting
    conjecture = _internal.internal.conjecture
    given_class = core.StateForActualGivenExecution
    observed_execute = given_class.execute_once

    def execute_and_keep(self: Any, data: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        printed: list[str] = []
        outer_reporter = reporting.current_reporter()
        error = None
        place_of_the_failure = None

        def keep_and_report(text: str) -> None:
            printed.append(text)
            outer_reporter(text)

        try:
            with reporting.with_reporter(keep_and_report):
                return observed_execute(self, data, **kwargs)
        except BaseException as raised:
            error = raised
            innermost_frame, line = list(traceback.walk_tb(raised.__traceback__))[-1]
            place_of_the_failure = type(raised), innermost_frame.f_code, line
            raise
        finally:
            is_an_explicit_example = kwargs.get("example_kwargs") is not None
            if is_an_explicit_example:
                choices = ""
            else:
                choices = f"{self.maremark_stream}:{core.encode_failure(data.choices).decode()}"
            # Taking the old entry out first keeps the dictionary in the order in which its executions ran.
            executions.pop(place_of_the_failure, None)
            executions[place_of_the_failure] = Execution(error, choices, printed, list(self.stuff.given_kwargs))

    def run_only_the_wanted_input(self: Any) -> None:
        # Otherwise Hypothesis would take a `@given` that runs nothing here for one that was skipped.
        self.ever_executed = True
        _run_one_input(self, inquiry.choices, printing_parameter)

    with contextlib.ExitStack() as stack:
        stack.enter_context(_replaced(given_class, "execute_once", execute_and_keep))
        stack.enter_context(_replaced(conjecture.engine, "MAX_SHRINKING_SECONDS", inquiry.shrink_s))
        if not inquiry.shrink_s:
            stack.enter_context(_replaced(given_class, "run_engine", run_only_the_wanted_input))
        yield


@contextlib.contextmanager
def _trying_first(choices: str, printing_parameter: str) -> Iterator[None]:
    """Runs one input before the seed's own. If that passes, or no longer fits the strategy, the seed runs as usual."""
    given_class = _internal.core.StateForActualGivenExecution
    original_run_engine = given_class.run_engine

    def run_the_input_and_the_seed(self: Any) -> None:
        __tracebackhide__ = True
        printed: list[str] = []
        try:
            with _internal.reporting.with_reporter(printed.append):
                _run_one_input(self, choices, printing_parameter)
        except BaseException as error:
            # Hypothesis does all this for a failure that it has found itself.
            self.failed_normally = True
            for text in printed:
                error.add_note(text)
            error.with_traceback(_internal.core.get_trimmed_traceback())
            raise
        original_run_engine(self)

    with _replaced(given_class, "run_engine", run_the_input_and_the_seed):
        yield


def _run_one_input(given: Any, choices: str, printing_parameter: str) -> None:
    """Runs and prints the example of these choices, if they were drawn by this one of the test's `@given`s."""
    __tracebackhide__ = True
    stream, _, blob = choices.partition(":")
    if not blob or str(given.maremark_stream) != stream:
        return
    decoded = _internal.core.decode_failure(blob.encode())
    data = _internal.internal.conjecture.data.ConjectureData.for_choices(decoded)
    with contextlib.suppress(hypothesis.errors.UnsatisfiedAssumption, hypothesis.errors.StopTest):
        given.execute_once(data, is_final=True, **{printing_parameter: True})
