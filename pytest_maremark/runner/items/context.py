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

from pytest_maremark import system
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
    """One for each pytest run. What takes time to find out, such as the tree's files, is found when first asked for."""

    config: pytest.Config
    settings: Settings
    recording: bool = False
    """The run records its benchmarks and properties, as opposed to being plain pytest."""
    pool_file: str | None = None
    """In a worker, the file of Hypothesis's literals, which the gate has gathered already. Elsewhere it is None."""
    early_profiles: list[str] = field(default_factory=list)
    """The profiles that Hypothesis had before the first test module was imported."""

    @property
    def runs_ordinary_tests(self) -> bool:
        """Whether a recording keeps the ordinary tests among its items, as only a worker's does."""
        is_a_worker = self.pool_file is not None
        return is_a_worker and self.settings.tests

    @functools.cached_property
    def root(self) -> Path:
        """The top of the tree, which may lie above pytest's root folder."""
        return tree_root(self.config.rootpath)

    @functools.cached_property
    def spec_rules(self) -> SpecRules:
        project = self.config.rootpath.resolve()
        return rules_of(self.root, project, self.config.getini("python_files"), self.settings.spec_paths)

    @functools.cached_property
    def layout(self) -> Layout:
        """Tells the spec from the code, among the tree's files."""
        return Layout(list_files(self.root), self.spec_rules)

    @functools.cached_property
    def spec_modules(self) -> set[str]:
        """The absolute paths of the spec's modules."""
        return {str(self.root / path) for path in self.layout.spec_files if path.endswith(".py")}

    @functools.cached_property
    def invocation(self) -> Invocation:
        return invocation_of(self.config)

    def replay(self, item_id: str, kind: CheckKind) -> Failure:
        """Returns a new `Failure` that holds only the command to run an item again."""
        return replay(item_id, kind, self.invocation, self.settings)


CONTEXT = pytest.StashKey[Context]()


def context_of(config: pytest.Config) -> Context:
    """Returns the run's context. If no recording has set one up, it makes one for plain pytest."""
    if CONTEXT not in config.stash:
        config.stash[CONTEXT] = Context(config, settings_of(config))
    return config.stash[CONTEXT]


def settings_of(config: pytest.Config) -> Settings:
    """Returns the settings of the configuration file, with those of the command line on top."""
    return resolve(read_gate_settings(config.inipath), invocation_of(config).settings)


def relative(context: Context, path: Path | str) -> str:
    """Returns a file's path from the top of the tree, with links resolved and with forward slashes."""
    return _relative_to(context.root, path)


@functools.cache
def _relative_to(root: Path, path: Path | str) -> str:
    return system.relative_path(os.path.realpath(path), root)


# The user's command.


def command_line(config: pytest.Config) -> argparse.Namespace:
    """Returns the options that the user gave, without those that the tree's configuration adds."""
    return pytest_private.parse_alone(config, _words_of_the_command(config))


def invocation_of(config: pytest.Config, is_a_path: Callable[[str], bool] = lambda word: True) -> Invocation:
    """Describes the user's command.

    Until a conftest.py is loaded, the value of an option that it declares looks like a path. A caller that knows
    better passes `is_a_path`.
    """
    options = command_line(config)
    folder = config.invocation_params.dir
    paths = [word for word in options.file_or_dir if is_a_path(word)]
    other_words = [word for word in _words_of_the_command(config) if word not in paths]
    return Invocation(
        folder=folder,
        root=config.rootpath,
        arguments=_arguments(config),
        paths=paths,
        settings=_given_settings(options),
        selection=_selection(config, options, paths),
        options=options_to_repeat(other_words, folder),
        configuration=config.inipath if options.inifilename else None,
        hypothesis_profile=getattr(config.known_args_namespace, "hypothesis_profile", None),
        folder_on_path=str(folder) in sys.path,
    )


def _arguments(config: pytest.Config) -> list[str]:
    """Returns pytest's arguments as strings. A caller of `pytest.main` may have passed paths."""
    return [str(argument) for argument in config.invocation_params.args]


def _words_of_the_command(config: pytest.Config) -> list[str]:
    return [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *_arguments(config)]


def _given_settings(options: argparse.Namespace) -> dict[str, str]:
    """Returns the text of each of our settings that the command gives, by its own flag or else by `-o`."""
    overrides = {}
    for override in options.override_ini or ():
        key, _, text = override.partition("=")
        overrides[key] = text
    settings = {}
    for name in OPTIONS:
        given = getattr(options, f"maremark_{name}") or overrides.get(f"maremark_{name}")
        if isinstance(given, list):  # a flag that may be repeated, each of whose values becomes a line
            given = "\n".join(given)
        if given is not None:
            settings[name] = given
    return settings


def _selection(config: pytest.Config, options: argparse.Namespace, paths: list[str]) -> list[str]:
    """Returns the paths and filters that choose the tests, alike in whatever order and folder they were typed."""

    def from_the_root(argument: str) -> str:
        path, separator, test_name = argument.partition("::")
        return system.relative_path(config.invocation_params.dir / path, config.rootpath) + separator + test_name

    selection = sorted({from_the_root(path) for path in paths})
    if options.keyword:
        selection.append(f"-k {options.keyword}")
    if options.markexpr:
        selection.append(f"-m {options.markexpr}")
    for prefix in sorted(options.deselect or ()):
        selection.append(f"--deselect {prefix}")
    ignored = [*(options.ignore or ()), *(options.ignore_glob or ())]
    for path in sorted(ignored):
        selection.append(f"--ignore {from_the_root(path)}")
    # The plugins that declare these two options may be switched off.
    if getattr(options, "lf", False):
        selection.append("--lf")
    if getattr(options, "stepwise", False):
        selection.append("--sw")
    return [clip(entry) for entry in selection]


# Adapters between pytest and the rest of the package.


def listener_of(config: pytest.Config) -> Callable[[Event], object]:
    """Returns a function that passes an event to whoever implements `pytest_maremark_event`."""
    hook = config.hook.pytest_maremark_event

    def listen(event: Event) -> None:
        if hook.get_hookimpls():
            hook(config=config, event=event)

    return listen


def loop_of(config: pytest.Config) -> Measure:
    """Returns a function that times a trial with our own loop, unless a `pytest_maremark_measure` hook takes it."""

    def run(trial: Trial) -> None:
        if not config.hook.pytest_maremark_measure(trial=trial):
            measure(trial)

    return run


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    """Turns an error of ours into one that pytest prints without a traceback."""
    try:
        yield
    except MaremarkError as error:
        raise pytest.UsageError(str(error)) from None
