"""The kinds of implementation, and what one can declare about itself."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pytest_maremark.measuring.timing.outcomes import Outcome, Unsupported, WorkerFailed, outcome_of
from pytest_maremark.measuring.timing.subprocesses import run_program
from pytest_maremark.measuring.values.plain_data import fresh_copy
from pytest_maremark.record.text import clip, show_error

__all__ = ["Implementation", "Unsupported", "command", "implementation", "isolated", "stateful"]

DEFAULT_TIMEOUT_S = 60.0
Declaration = str | Callable[..., object] | None


@dataclass(frozen=True)
class Implementation:
    function: Callable[..., Any]
    version: str | None = None
    unsupported: Declaration = None
    expected_difference: Declaration = None
    isolation_timeout: float | None = None
    """Set when it runs in a subprocess of its own."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def as_implementation(given: Callable[..., Any]) -> Implementation:
    if not callable(given):
        raise TypeError(f"an implementation must be callable, not {type(given).__name__}")
    return given if isinstance(given, Implementation) else Implementation(given)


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
    argv: tuple[str, ...]
    parse: Callable[[str], Any] | None
    timeout: float

    def __call__(self, *args: Any) -> Any:
        finished = run_program([*self.argv, *map(_argument, args)], self.timeout)
        if finished.has_value:
            try:
                return self.parse(finished.value) if self.parse else finished.value
            except Exception as error:
                finished = replace(
                    finished, kind="parse_failure", detail=show_error(error), stdout=clip(finished.value)
                )
        raise WorkerFailed(replace(finished, value=None))


def _argument(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def command(
    *argv: str | os.PathLike[str],
    parse: Callable[[str], Any] | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> Command:
    """A program, run without a shell. The benchmark's arguments are appended.

    Its result is its standard output, or `parse` of that. Its time includes its start-up.
    """
    return Command(tuple(map(_argument, argv)), parse, timeout)


class Steps(list[Any]):
    """The result of each step of a `stateful` implementation."""


@dataclass(frozen=True)
class Stateful:
    make: Callable[..., Any]
    step: Callable[[Any, Any], Any]

    def __call__(self, *args: Any, **kwargs: Any) -> list[Any]:
        context, step = self.make(*args[:-1], **kwargs), self.step
        return [step(context, operation) for operation in args[-1]]

    def traced(self, *args: Any, **kwargs: Any) -> Steps:
        """As a call, but each result is copied before the next step can change it."""
        context, results = self.make(*args[:-1], **kwargs), Steps()
        for operation in args[-1]:
            try:
                results.append(fresh_copy(self.step(context, operation)))
            except Exception as error:
                failed: Outcome = outcome_of(error)
                raise WorkerFailed(replace(failed, step=len(results), value=results)) from error
        return results


def stateful(make: Callable[..., Any], step: Callable[[Any, Any], Any]) -> Stateful:
    """A context from `make()`, carried through the last argument, a sequence of operations.

    Every `step(context, operation)` is checked. Any earlier arguments go to `make`.
    """
    return Stateful(make, step)
