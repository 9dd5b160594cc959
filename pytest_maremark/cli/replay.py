"""`maremark replay`: show, or run, the commands that reproduce a record's failures."""

import shlex
import sys
from typing import NamedTuple

from pytest_maremark.measuring.timing.subprocesses import run_program
from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.text import printable
from pytest_maremark.runner.console import say

CAME_BACK, GONE, NOT_RUN = 1, 0, 4
DEFAULT_TIMEOUT_MS = 300_000
MAX_TIMEOUT_MS = 24 * 3600 * 1000
_PYTEST_FAILED = 1


class Replay(NamedTuple):
    title: str
    command: str
    arguments: tuple[str, ...]
    timeout_ms: int


def replays_of(record: Record) -> list[Replay]:
    failures: list[tuple[str, events.Failure | events.ValidationFailure]] = [
        (f"{line.case} {line.implementation}".strip(), line)
        for case in record.cases.values()
        for line in case.all(events.ValidationFailure)
    ]
    failures += [
        (f"{line.property_id}, seed {line.seed}", line.failure)
        for line in record.lines.all(events.Property)
        if line.failure
    ]
    by_command: dict[tuple[str, ...], Replay] = {}
    for title, failure in failures:
        timeout = min(failure.replay_timeout_ms or DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS)
        replay = Replay(title, failure.replay_command, tuple(failure.replay_arguments), timeout)
        by_command.setdefault((replay.command, *replay.arguments) if replay.command else (title,), replay)
    return list(by_command.values())


def replay(record: Record, *, run: bool) -> int:
    replays = replays_of(record)
    if not replays:
        say(["The record holds no failure to replay."])
    results = []
    for one in replays:
        say(
            [
                printable(one.title),
                f"  command: {printable(one.command)}",
                f"  arguments: {printable(shlex.join(one.arguments))}",
                f"  timeout: {one.timeout_ms} ms",
            ]
        )
        if run:
            code, text = _run(one)
            results.append(code)
            say([f"  {printable(line)}" for line in text.splitlines()])
    return CAME_BACK if CAME_BACK in results else max(results, default=GONE)


def _run(one: Replay) -> tuple[int, str]:
    if not one.command:
        return NOT_RUN, "it could not be replayed: the record has no command for it"
    is_pytest = one.command == "pytest"
    # The pytest beside this very installation, whatever PATH says.
    program = [sys.executable, "-m", "pytest"] if is_pytest else [one.command]
    outcome = run_program([*program, *one.arguments], one.timeout_ms / 1000)
    if outcome.has_value:
        last = "".join(outcome.value.strip().splitlines()[-1:])
        return GONE, f"the failure did not come back: {last[:200]}".removesuffix(": ")
    never_started = outcome.kind == "aborted" and outcome.exit_code is None and outcome.signal is None
    if never_started or (is_pytest and outcome.exit_code not in (None, _PYTEST_FAILED)):
        return NOT_RUN, f"it could not be replayed ({outcome.detail})\n{outcome.stderr.strip()[:500]}"
    return CAME_BACK, f"the failure came back ({outcome.detail})"
