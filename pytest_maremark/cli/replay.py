"""`maremark replay`: show, or run, the commands that reproduce a record's failures.

A *record* is the file of events that one run leaves. Only the failures of properties, and of a benchmark's validation,
are replayed.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.measuring.timing.subprocesses import run_program
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.text import printable
from pytest_maremark.runner.console import say

# The exit codes: no failure came back, one came back, or one could not be tried.
_GONE = 0
_CAME_BACK = 1
_NOT_RUN = 4
# pytest exits with this code if tests failed. Any other code but 0 means that it did not run them to their end.
_PYTEST_TESTS_FAILED = 1

# A command gets five minutes if its record gives no limit, so that a failure which is a hang still ends.
_DEFAULT_TIMEOUT_MS = 300_000
# A command gets at most a day, since a record may hold any number.
_MAX_TIMEOUT_MS = 24 * 3600 * 1000
# The most characters that are shown of the last line of a command that succeeded.
_MAX_LAST_LINE_LENGTH = 200
# The most characters that are shown of the standard error of a command that could not be replayed.
_MAX_STDERR_LENGTH = 500


class _Reproducer(NamedTuple):
    """The command that reproduces one failure."""

    title: str
    command: str
    """The program, or an empty text if the record has none for this failure."""
    arguments: tuple[str, ...]
    timeout_ms: int


class _Attempt(NamedTuple):
    exit_code: int
    message: str


def replay(record: Record, *, run: bool) -> int:
    """Prints the command for each failure, and runs it too if `run` is true. Returns the exit code."""
    reproducers = _distinct_reproducers(record)
    if not reproducers:
        say(["The record holds no failure to replay."])
    exit_codes = set()
    for reproducer in reproducers:
        say(_describe(reproducer))
        if run:
            attempt = _run(reproducer)
            exit_codes.add(attempt.exit_code)
            say([f"  {printable(line)}" for line in attempt.message.splitlines()])
    if _CAME_BACK in exit_codes:
        return _CAME_BACK
    if _NOT_RUN in exit_codes:
        return _NOT_RUN
    return _GONE


def _distinct_reproducers(record: Record) -> list[_Reproducer]:
    """Returns each command once, under the title of its first failure. Failures without one are told by their title."""
    distinct: dict[tuple[str, ...], _Reproducer] = {}
    for title, failure in _titled_failures(record):
        timeout_ms = min(failure.replay_timeout_ms or _DEFAULT_TIMEOUT_MS, _MAX_TIMEOUT_MS)
        reproducer = _Reproducer(title, failure.replay_command, tuple(failure.replay_arguments), timeout_ms)
        key = (reproducer.command, *reproducer.arguments) if reproducer.command else (title,)
        distinct.setdefault(key, reproducer)
    return list(distinct.values())


def _titled_failures(record: Record) -> Iterator[tuple[str, events.Failure | events.ValidationFailure]]:
    for case in record.cases.values():
        for failure in case.all(events.ValidationFailure):
            yield f"{failure.case} {failure.implementation}".strip(), failure
    for line in record.lines.all(events.Property):
        if line.failure:
            yield f"{line.property_id}, seed {line.seed}", line.failure


def _describe(reproducer: _Reproducer) -> list[str]:
    return [
        printable(reproducer.title),
        f"  command: {printable(reproducer.command)}",
        f"  arguments: {printable(system.command_line(reproducer.arguments))}",
        f"  timeout: {reproducer.timeout_ms} ms",
    ]


def _run(reproducer: _Reproducer) -> _Attempt:
    if not reproducer.command:
        return _Attempt(_NOT_RUN, "it could not be replayed: the record has no command for it")
    is_pytest = reproducer.command == "pytest"
    # The pytest beside this very installation is used, whatever PATH says.
    program = [sys.executable, "-m", "pytest"] if is_pytest else [reproducer.command]
    outcome = run_program([*program, *reproducer.arguments], reproducer.timeout_ms / 1000)

    if outcome.has_value:
        output_lines = outcome.value.strip().splitlines()
        last_line = output_lines[-1] if output_lines else ""
        message = f"the failure did not come back: {last_line[:_MAX_LAST_LINE_LENGTH]}"
        return _Attempt(_GONE, message.removesuffix(": "))

    never_started = outcome.kind == "aborted" and outcome.exit_code is None and outcome.signal is None
    pytest_gave_up = is_pytest and outcome.exit_code not in (None, _PYTEST_TESTS_FAILED)
    if never_started or pytest_gave_up:
        stderr = outcome.stderr.strip()[:_MAX_STDERR_LENGTH]
        return _Attempt(_NOT_RUN, f"it could not be replayed ({outcome.detail})\n{stderr}")
    return _Attempt(_CAME_BACK, f"the failure came back ({outcome.detail})")
