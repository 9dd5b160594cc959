"""What one pytest run knows: its command, its settings and its tree."""

import argparse
import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.measuring.timing.loop import Measure, Trial, measure
from pytest_maremark.record.events import CheckKind, Event, Failure
from pytest_maremark.record.text import clip
from pytest_maremark.settings import OPTIONS, Invocation, Settings, resolve
from pytest_maremark.source.spec.configuration import read_gate_settings
from pytest_maremark.source.spec.layout import Layout, SpecRules, rules_of
from pytest_maremark.source.trees.files import list_files, tree_root

from . import pytest_private
from .replay import options_to_repeat, replay


@dataclass(frozen=True)
class Context:
    config: pytest.Config
    settings: Settings
    recording: bool = False
    pool_file: str | None = None
    """In a worker: Hypothesis's literals, which the gate has read already."""
    early_profiles: list[str] = field(default_factory=list)
    """Hypothesis's profiles before the first test module was imported."""

    @property
    def runs_ordinary_tests(self) -> bool:
        return self.pool_file is not None and self.settings.tests

    @functools.cached_property
    def root(self) -> Path:
        return tree_root(self.config.rootpath)

    @functools.cached_property
    def spec_rules(self) -> SpecRules:
        return rules_of(
            self.root, self.config.rootpath.resolve(), self.config.getini("python_files"), self.settings.spec_paths
        )

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(list_files(self.root), self.spec_rules)

    @functools.cached_property
    def spec_modules(self) -> set[str]:
        return {str(self.root / path) for path in self.layout.spec_files if path.endswith(".py")}

    @functools.cached_property
    def invocation(self) -> Invocation:
        return invocation_of(self.config)

    def replay(self, item_id: str, kind: CheckKind) -> Failure:
        return replay(item_id, kind, self.invocation, self.settings)


CONTEXT = pytest.StashKey[Context]()


def context_of(config: pytest.Config) -> Context:
    if CONTEXT not in config.stash:
        config.stash[CONTEXT] = Context(config, settings_of(config))
    return config.stash[CONTEXT]


def command_line(config: pytest.Config) -> argparse.Namespace:
    """What this invocation asked for, apart from what the tree's configuration adds."""
    return pytest_private.parse_alone(config, _words(config))


def _words(config: pytest.Config) -> list[str]:
    return [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]


def invocation_of(config: pytest.Config, is_a_path: Callable[[str], bool] = lambda word: True) -> Invocation:
    """Without conftest.py, the value of an option that it declares looks like a path."""
    options, folder = command_line(config), config.invocation_params.dir
    options.file_or_dir = list(filter(is_a_path, options.file_or_dir))
    overrides = dict(text.partition("=")[::2] for text in options.override_ini or ())
    given = {name: getattr(options, f"maremark_{name}") or overrides.get(f"maremark_{name}") for name in OPTIONS}
    given["with_"] = "\n".join(given["with_"] or ()) or None

    def from_root(argument: str) -> str:
        path, separator, name = argument.partition("::")
        return Path(os.path.relpath(folder / path, config.rootpath)).as_posix() + separator + name

    chosen = sorted(set(map(from_root, options.file_or_dir)))
    chosen += [f"{flag} {text}" for flag, text in (("-k", options.keyword), ("-m", options.markexpr)) if text]
    chosen += [f"--deselect {prefix}" for prefix in sorted(options.deselect or ())]
    chosen += [f"--ignore {from_root(one)}" for one in sorted([*(options.ignore or ()), *(options.ignore_glob or ())])]
    chosen += [flag for flag, name in (("--lf", "lf"), ("--sw", "stepwise")) if getattr(options, name, False)]
    return Invocation(
        folder=folder,
        root=config.rootpath,
        arguments=list(map(str, config.invocation_params.args)),
        paths=options.file_or_dir,
        settings={name: text for name, text in given.items() if text is not None},
        selection=list(map(clip, chosen)),
        options=options_to_repeat([word for word in _words(config) if word not in options.file_or_dir], folder),
        configuration=config.inipath if options.inifilename else None,
        hypothesis_profile=getattr(config.known_args_namespace, "hypothesis_profile", None),
        folder_on_path=str(folder) in sys.path,
    )


def settings_of(config: pytest.Config) -> Settings:
    return resolve(read_gate_settings(config.inipath), invocation_of(config).settings)


def listener_of(config: pytest.Config) -> Callable[[Event], object]:
    hook = config.hook.pytest_maremark_event
    return lambda event: hook.get_hookimpls() and hook(config=config, event=event)


def loop_of(config: pytest.Config) -> Measure:
    """The one loop, unless a hook takes the trial."""

    def run(trial: Trial) -> None:
        if not config.hook.pytest_maremark_measure(trial=trial):
            measure(trial)

    return run


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except MaremarkError as error:
        raise pytest.UsageError(str(error)) from None


def relative(context: Context, path: Path | str) -> str:
    return _relative(context.root, path)


@functools.cache
def _relative(root: Path, path: Path | str) -> str:
    return Path(os.path.relpath(os.path.realpath(path), root)).as_posix()
