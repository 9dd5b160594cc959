"""What one pytest run knows: its settings, its tree, and how its benchmarks are timed."""

import argparse
import contextlib
import functools
import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..errors import MaremarkError
from ..record.events import Case, Failure
from ..record.text import digest
from ..trees.layout import Layout, SpecRules, list_files, tree_root
from ..trees.settings import PARSERS, Settings, read_gate_settings, resolve
from . import pytest_private

if TYPE_CHECKING:
    from ..experiment.hypothesis_private import Constant
    from ..experiment.study import Subject
    from .attempts import Attempt

Timing = Callable[["Attempt", "Subject", Case], None]


@dataclass
class Context:
    config: pytest.Config
    settings: Settings
    recording: bool = False
    timing: Timing | None = None
    """None where benchmarks are only validated."""
    tunes: bool = False
    """Only in the process that records a plain `--maremark` run."""
    suite_benchmarks: int = 1
    outlines_work: bool = False
    traces_spec: bool = False
    pool_file: str | None = None
    """Hypothesis's literals, where the gate has read them already. Empty for a process that draws nothing."""

    @functools.cached_property
    def root(self) -> Path:
        return tree_root(self.config.rootpath)

    @functools.cached_property
    def spec_rules(self) -> SpecRules:
        paths = self.settings.spec_paths
        if paths is not None:
            base = self.config.rootpath.resolve()
            paths = tuple(Path(os.path.relpath(base / path, self.root)).as_posix() for path in paths)
        return SpecRules(tuple(self.config.getini("python_files")), paths)

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(list_files(self.root), self.spec_rules)

    @functools.cached_property
    def constants(self) -> list["Constant"]:
        from ..trees.constants import pool, read_pool

        named = self.settings.constants
        if self.pool_file is not None:
            return read_pool(self.pool_file) if self.pool_file else []
        if named and named[0].endswith(".json"):
            return read_pool(self.config.invocation_params.dir / named[0])
        return pool(self.root, self.spec_rules, named or [None])

    @functools.cached_property
    def pool_digest(self) -> str:
        from ..trees.constants import as_text

        return digest(as_text(self.constants))[:8]

    def replay(self, nodeid: str, *, benchmark: bool = False) -> Failure:
        """The command that runs one item again, on the same inputs."""
        settings, default = self.settings, Settings()
        path, separator, name = nodeid.partition("::")
        from_here = Path(os.path.relpath(self.config.rootpath / path, self.config.invocation_params.dir))
        arguments = ["--maremark", f"{from_here.as_posix()}{separator}{name}"]
        if benchmark:
            arguments += ["--maremark-processes"] * settings.processes
            arguments += [f"--maremark-seeds={settings.seeds[0]}"] * (settings.seeds[0] != default.seeds[0])
        elif settings.constants:
            arguments.append(f"--maremark-constants={','.join(settings.constants)}")
        if settings.hash_seed != default.hash_seed:
            arguments.append(f"--maremark-hash-seed={settings.hash_seed}")
        if profile := self.config.getoption("hypothesis_profile", None):
            arguments.append(f"--hypothesis-profile={profile}")
        return Failure(
            replay_command="pytest",
            replay_arguments=arguments,
            replay_timeout_ms=int(settings.timeout * 1000),
        )


CONTEXT = pytest.StashKey[Context]()


def context_of(config: pytest.Config) -> Context:
    if CONTEXT not in config.stash:
        config.stash[CONTEXT] = Context(config, settings_for(config, config.inipath))
    return config.stash[CONTEXT]


def command_line(config: pytest.Config) -> argparse.Namespace:
    """What this invocation asked for, apart from what the tree's configuration adds."""
    given = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    return pytest_private.parse_alone(config, given)


def given_settings(config: pytest.Config) -> dict[str, str]:
    options = command_line(config)
    overrides = dict(text.partition("=")[::2] for text in options.override_ini or ())
    given = {name: getattr(options, f"maremark_{name}") or overrides.get(f"maremark_{name}") for name in PARSERS}
    return {name: text for name, text in given.items() if text is not None}


def settings_for(config: pytest.Config, configuration: Path | None) -> Settings:
    return resolve(read_gate_settings(configuration), given_settings(config))


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except MaremarkError as error:
        raise pytest.UsageError(str(error)) from None
