"""The item that stands for one seed of a property, and the commands that run any one item again.

A property runs once for each of the run's random seeds. An `Invocation` describes the user's command, whose options
these commands take over. A *witness* is the key that tells one failure from another (`witness.py`).
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.record.events import CheckKind, Failure, Rerun
from pytest_maremark.settings import OPTIONS, Invocation, Settings, flag_of

_OPTION_NOT_TO_REPEAT = re.compile(
    r"-[qvxnkrd].*|-[sl]|--(maremark|benchmark-(json|save|autosave)|cov|no-cov|junit|deselect|ignore|lf|last-failed|ff"
    r"|sw|stepwise|numprocesses|dist|tx|max|exitfirst|tb|color|verbos|quiet|durations|html|debug|basetemp|rootdir"
    r"|reruns|pyargs|hypothesis-profile).*|-o ?(maremark|pythonpath).*",
    re.DOTALL,
)
"""Matches an option, with its values, that chooses other tests, shapes the output, spreads the work, or is ours."""
_SETTINGS_THAT_AFFECT_A_TIMING = (
    "protocol",
    "margin",
    "budget",
    "cost_limits",
    "memory",
    "memory_margin",
    "outliers",
    "seeds",
    "build",
    "with_",
    "pins",
)


class Seeded(NamedTuple):
    """One seed of one property."""

    property_id: str
    seed: int

    @property
    def item_id(self) -> str:
        """The id of the item that runs it, which has the seed as its last parameter."""
        if self.property_id.endswith("]"):
            return f"{self.property_id[:-1]}-seed={self.seed}]"
        return f"{self.property_id}[seed={self.seed}]"


class ExampleRequest(NamedTuple):
    """Asks, after the verdict, for an input on which a property fails."""

    witness: str
    """The failure that is meant."""
    shrink_s: float = 0
    """The seconds that Hypothesis may spend on shrinking it."""
    choices: str = ""
    """In place of shrinking, the one input of these choices is run again."""


def options_to_repeat(words: Sequence[str], folder: Path) -> list[str]:
    """Returns the words of the user's options that may affect what a check does, with paths relative to `folder`.

    `words` must not hold the arguments that name tests, since a word without a dash is taken for an option's value.
    """
    options: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not options:
            options.append([])
        options[-1].append(word.replace(f"{folder}{os.sep}", ""))
    kept_words = []
    for option in options:
        if not _OPTION_NOT_TO_REPEAT.fullmatch(" ".join(option)):
            kept_words += option
    return kept_words


def rerun_of(invocation: Invocation) -> Rerun:
    """Returns what a command that judges one benchmark again must take over from this one."""
    options = list(invocation.options)
    for name, text in invocation.settings.items():
        if name not in _SETTINGS_THAT_AFFECT_A_TIMING:
            continue
        takes_a_value = bool(OPTIONS[name].metavar)
        for value in text.splitlines():  # a flag that was repeated has a line for each value
            options.append(f"{flag_of(name)}={value}" if takes_a_value else flag_of(name))
    root = system.relative_path(invocation.root, invocation.folder)
    return Rerun(root, options)


def replay(item_id: str, kind: CheckKind, invocation: Invocation, settings: Settings) -> Failure:
    """Returns a new `Failure` that holds only the command to run an item again, on the same inputs."""
    path, separator, name = item_id.partition("::")
    if kind == "test" and "<" in name:
        # Plain pytest does not know a name that `SteadyNames` made, so the command runs all cases of the test.
        name = name.partition("[")[0]
    path_from_the_users_folder = system.relative_path(invocation.root / path, invocation.folder)
    target = f"{path_from_the_users_folder}{separator}{name}"
    if kind == "test":
        return Failure(replay_command="pytest", replay_arguments=[target, *invocation.options])

    arguments = ["--maremark", target, *_flags_for_the_same_inputs(kind, settings), *invocation.options]
    if invocation.hypothesis_profile:
        arguments.append(f"--hypothesis-profile={invocation.hypothesis_profile}")
    return Failure(replay_command="pytest", replay_arguments=arguments, replay_timeout_ms=int(settings.timeout * 1000))


def _flags_for_the_same_inputs(kind: CheckKind, settings: Settings) -> list[str]:
    """Returns a flag for each setting that decides how a benchmark or a property runs, unless it has its default."""
    defaults = Settings()
    flags = []
    if kind == "benchmark":
        if settings.processes:
            flags.append("--maremark-processes")
        if settings.seeds[0] != defaults.seeds[0]:
            flags.append(f"--maremark-seeds={settings.seeds[0]}")
    else:  # a property's seed is a part of its item's id
        if settings.constants:
            flags.append(f"--maremark-constants={','.join(settings.constants)}")
        if settings.input:
            flags.append(f"--maremark-input={settings.input}")
    if settings.hash_seed != defaults.hash_seed:
        flags.append(f"--maremark-hash-seed={settings.hash_seed}")
    return flags
