"""The item that stands for one seed of a property, and the command that runs any one item again."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record.events import CheckKind, Failure, Rerun
from pytest_maremark.settings import OPTIONS, Invocation, Settings, flag_of

# These choose other tests, shape the output, spread the work, or are ours.
_NOT_REPEATED = re.compile(
    r"-[qvxnkrd].*|-[sl]|--(maremark|benchmark-(json|save|autosave)|cov|no-cov|junit|deselect|ignore|lf|last-failed|ff|sw"
    r"|stepwise|numprocesses|dist|tx|max|exitfirst|tb|color|verbos|quiet|durations|html|debug|basetemp|rootdir|reruns"
    r"|pyargs|hypothesis-profile).*|-o ?(maremark|pythonpath).*",
    re.DOTALL,
)
_SHAPE_A_TIMING = (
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
    property_id: str
    seed: int

    @property
    def item_id(self) -> str:
        if self.property_id.endswith("]"):
            return f"{self.property_id[:-1]}-seed={self.seed}]"
        return f"{self.property_id}[seed={self.seed}]"


class ExampleRequest(NamedTuple):
    """After the verdict: shrink a failure for so long, or else run the one input of these choices again."""

    witness: str
    shrink_s: float = 0
    choices: str = ""


def options_to_repeat(words: Sequence[str], folder: Path) -> list[str]:
    options: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not options:
            options.append([])
        options[-1].append(word.replace(f"{folder}{os.sep}", ""))
    kept = (one for one in options if not _NOT_REPEATED.fullmatch(" ".join(one)))
    return [word for one in kept for word in one]


def rerun_of(invocation: Invocation) -> Rerun:
    given = {name: text for name, text in invocation.settings.items() if name in _SHAPE_A_TIMING}
    own = [
        f"{flag_of(name)}={line}" if OPTIONS[name].metavar else flag_of(name)
        for name, text in given.items()
        for line in text.splitlines()
    ]
    return Rerun(Path(os.path.relpath(invocation.root, invocation.folder)).as_posix(), [*invocation.options, *own])


def replay(item_id: str, kind: CheckKind, invocation: Invocation, settings: Settings) -> Failure:
    """On the same inputs."""
    default = Settings()
    path, separator, name = item_id.partition("::")
    from_here = Path(os.path.relpath(invocation.root / path, invocation.folder))
    if kind == "test":  # plain pytest does not know an id that we made steady
        name = name.partition("[")[0] if "<" in name else name
        return Failure(
            replay_command="pytest", replay_arguments=[f"{from_here.as_posix()}{separator}{name}", *invocation.options]
        )
    arguments, benchmark = ["--maremark", f"{from_here.as_posix()}{separator}{name}"], kind == "benchmark"
    if benchmark and settings.processes:
        arguments.append("--maremark-processes")
    if benchmark and settings.seeds[0] != default.seeds[0]:
        arguments.append(f"--maremark-seeds={settings.seeds[0]}")
    if not benchmark and settings.constants:
        arguments.append(f"--maremark-constants={','.join(settings.constants)}")
    if settings.hash_seed != default.hash_seed:
        arguments.append(f"--maremark-hash-seed={settings.hash_seed}")
    arguments += invocation.options
    if invocation.hypothesis_profile:
        arguments.append(f"--hypothesis-profile={invocation.hypothesis_profile}")
    return Failure(replay_command="pytest", replay_arguments=arguments, replay_timeout_ms=int(settings.timeout * 1000))
