"""The kinds of implementation that a benchmark can time, and what an implementation can declare about itself.

The functions in `__all__` are public. Each returns a callable that a test passes to `bench` in place of a function.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pytest_maremark.measuring.timing.outcomes import Unsupported, WorkerFailed, outcome_of
from pytest_maremark.measuring.timing.subprocesses import run_program
from pytest_maremark.measuring.values.plain_data import fresh_copy
from pytest_maremark.record.text import clip, show_error

__all__ = ["Implementation", "Unsupported", "command", "implementation", "isolated", "stateful"]

DEFAULT_TIMEOUT_S = 60.0
"""A program or a subprocess that gives no answer for this many seconds is taken to hang."""

Declaration = str | Callable[..., object] | None
"""A declaration is a reason that holds for every input, or a function of the arguments that says where it holds."""


@dataclass(frozen=True)
class Implementation:
    """A function to be timed, with what the test has declared about it."""

    function: Callable[..., Any]
    version: str | None = None
    unsupported: Declaration = None
    expected_difference: Declaration = None
    isolation_timeout: float | None = None
    """This is a number of seconds if the function runs in a subprocess of its own, and None if it does not."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def as_implementation(given: Callable[..., Any]) -> Implementation:
    """Wraps a callable in an `Implementation`, unless it already is one."""
    if not callable(given):
        raise TypeError(f"an implementation must be callable, not {type(given).__name__}")
    if isinstance(given, Implementation):
        return given
    return Implementation(given)


def implementation(
    function: Callable[..., Any],
    *,
    version: str | None = None,
    unsupported: Declaration = None,
    expected_difference: Declaration = None,
) -> Implementation:
    """Say more about an implementation.

    `unsupported` and `expected_difference` are each a reason, or a function of the arguments that
    returns a reason (or True) where it applies. Such an input is counted and shown, and never timed.
    """
    return replace(
        as_implementation(function),
        version=None if version is None else str(version),
        unsupported=unsupported,
        expected_difference=expected_difference,
    )


def isolated(function: Callable[..., Any], *, timeout: float = DEFAULT_TIMEOUT_S) -> Implementation:
    """Run a Python implementation in a subprocess, where a crash or a hang is only its own failure."""
    return replace(as_implementation(function), isolation_timeout=timeout)


@dataclass(frozen=True)
class Command:
    """A program that is called like a function. See `command`."""

    argv: tuple[str, ...]
    parse: Callable[[str], Any] | None
    timeout: float

    def __call__(self, *args: Any) -> Any:
        """Returns the program's output. If there is none to give, `WorkerFailed` says how the program ended."""
        outcome = run_program([*self.argv, *map(_as_program_argument, args)], self.timeout)
        if outcome.has_value:
            output = outcome.value
            try:
                return self.parse(output) if self.parse else output
            except Exception as error:
                outcome = replace(outcome, kind="parse_failure", detail=show_error(error), stdout=clip(output))
        raise WorkerFailed(replace(outcome, value=None))


def _as_program_argument(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    return str(value)


def command(
    *argv: str | os.PathLike[str],
    parse: Callable[[str], Any] | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> Command:
    """Run a program as an implementation, without a shell. The benchmark's arguments are appended.

    Its result is its standard output, or `parse` of that. Its time includes its start-up.
    """
    return Command(tuple(map(_as_program_argument, argv)), parse, timeout)


class Steps(list[Any]):
    """The result of each step of a `stateful` implementation. The type tells an oracle to compare step by step."""


@dataclass(frozen=True)
class Stateful:
    """A sequence of operations on one context, which is called like a function. See `stateful`."""

    make: Callable[..., Any]
    step: Callable[[Any, Any], Any]

    def __call__(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Runs every operation. This is the form that is timed, so it does nothing else."""
        context = self.make(*args[:-1], **kwargs)
        operations = args[-1]
        step = self.step
        return [step(context, operation) for operation in operations]

    def call_for_validation(self, *args: Any, **kwargs: Any) -> Steps:
        """Runs every operation, and copies each result before the next step can change it.

        If a step raises, `WorkerFailed` carries its number and the results before it.
        """
        context = self.make(*args[:-1], **kwargs)
        operations = args[-1]
        results = Steps()
        for operation in operations:
            try:
                results.append(fresh_copy(self.step(context, operation)))
            except Exception as error:
                failure = replace(outcome_of(error), step=len(results), value=results)
                raise WorkerFailed(failure) from error
        return results


def stateful(make: Callable[..., Any], step: Callable[[Any, Any], Any]) -> Stateful:
    """Carry a context from `make()` through the last argument, which is a sequence of operations.

    Any earlier arguments go to `make`. The result is a list of what each `step(context, operation)` returned. It is
    compared with the oracle's or the baseline's list step by step, so a failure names the first step that is wrong.
    """
    return Stateful(make, step)
