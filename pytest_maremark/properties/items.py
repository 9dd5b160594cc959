"""The item that stands for one seed of a property, and the command that runs any one item again."""

import os
from pathlib import Path
from typing import NamedTuple

from ..record.events import CheckKind, Failure
from ..settings import Invocation, Settings


class Seeded(NamedTuple):
    property_id: str
    seed: int

    @property
    def item_id(self) -> str:
        if self.property_id.endswith("]"):
            return f"{self.property_id[:-1]}-seed={self.seed}]"
        return f"{self.property_id}[seed={self.seed}]"


def replay(item_id: str, kind: CheckKind, invocation: Invocation, settings: Settings) -> Failure:
    """On the same inputs."""
    default = Settings()
    path, separator, name = item_id.partition("::")
    from_here = Path(os.path.relpath(invocation.root / path, invocation.folder))
    if kind == "test":  # plain pytest does not know an id that we made steady
        name = name.partition("[")[0] if "<" in name else name
        return Failure(replay_command="pytest", replay_arguments=[f"{from_here.as_posix()}{separator}{name}"])
    arguments, benchmark = ["--maremark", f"{from_here.as_posix()}{separator}{name}"], kind == "benchmark"
    if benchmark and settings.processes:
        arguments.append("--maremark-processes")
    if benchmark and settings.seeds[0] != default.seeds[0]:
        arguments.append(f"--maremark-seeds={settings.seeds[0]}")
    if not benchmark and settings.constants:
        arguments.append(f"--maremark-constants={','.join(settings.constants)}")
    if settings.hash_seed != default.hash_seed:
        arguments.append(f"--maremark-hash-seed={settings.hash_seed}")
    if invocation.hypothesis_profile:
        arguments.append(f"--hypothesis-profile={invocation.hypothesis_profile}")
    return Failure(replay_command="pytest", replay_arguments=arguments, replay_timeout_ms=int(settings.timeout * 1000))
