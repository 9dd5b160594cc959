"""Looks after the project's own plugins in the controller, which runs no session to set them up or tear them down.

There are two kinds. A conftest.py that implements one of our hooks is loaded from a tree, for as long as the gate
needs it. A plugin that pytest imported before we took control, as for `-p`, only has to be torn down.

An *event* is one line of a record. The *user's run* is the session that runs their command in their checkout.
"""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from pytest_maremark import system

if TYPE_CHECKING:
    from pytest_maremark.record.events import Event
    from pytest_maremark.source.trees.checkouts import Checkout

_PLACEHOLDER_UMASK = 0o022
"""The umask can be read only by setting it. This usual one is in force for that moment."""


class ProjectPlugins:
    """Loads and ends the project's plugins in the controller, and passes the gate's events on to them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._queued_events: list[Event] | None = []
        """Events wait here until it is known which conftest.py listens to them. From then on, it is None."""
        imported_plugins = config.pluginmanager.get_plugins()
        self._awaiting_teardown = [plugin for plugin in imported_plugins if self._needs_teardown(plugin)]

    def _needs_teardown(self, plugin: object) -> bool:
        """Returns whether the plugin is a module of the project that has something to do when pytest ends."""
        if not isinstance(plugin, ModuleType):
            return False
        file = getattr(plugin, "__file__", None)
        if not file:
            return False
        is_in_the_project = Path(file).is_relative_to(self._config.rootpath) and "-packages" not in file
        return is_in_the_project and hasattr(plugin, "pytest_unconfigure")

    def leave_teardown_to_the_users_run(self) -> None:
        """Forgets the plugins that pytest has imported, since the user's run sets them up and ends them."""
        self._awaiting_teardown = []

    def pass_on_event(self, event: "Event") -> None:
        """Gives an event to the project's `pytest_maremark_event` hooks, or queues it until they are loaded."""
        hook = self._config.hook.pytest_maremark_event
        if self._queued_events is not None:
            self._queued_events.append(event)
        elif hook.get_hookimpls():
            hook(config=self._config, event=event)

    def _release_queued_events(self) -> None:
        queued_events = self._queued_events or []
        self._queued_events = None
        for event in queued_events:
            self.pass_on_event(event)

    @contextlib.contextmanager
    def loaded(self, tree: "Checkout", files: Iterable[str]) -> Iterator[None]:
        """Keeps these files, which implement our hooks, registered as plugins.

        They are imported from a tree, so that what they do at import spares the user's checkout.
        """
        registered_files = {getattr(plugin, "__file__", None) for plugin in self._config.pluginmanager.get_plugins()}
        with contextlib.ExitStack() as stack:
            for path in files:
                file_in_checkout = str(tree.source.repository / path)
                if file_in_checkout not in registered_files:
                    stack.enter_context(self._file_loaded(tree, path))
            self._release_queued_events()
            yield

    @contextlib.contextmanager
    def _file_loaded(self, tree: "Checkout", path: str) -> Iterator[None]:
        with _running_inside(tree, path):
            module = _import_file(tree.folder / path)
            self._config.pluginmanager.register(module, f"maremark:{path}")
            self._call_hook_of(module, "pytest_configure")
        try:
            yield
        finally:
            with _running_inside(tree, path):
                self._call_hook_of(module, "pytest_unconfigure")
            self._config.pluginmanager.unregister(module)

    def close(self) -> None:
        """Delivers the events that still wait, and ends the plugins that no user's run has ended."""
        self._release_queued_events()
        for plugin in self._awaiting_teardown:
            self._call_hook_of(plugin, "pytest_configure")
            self._call_hook_of(plugin, "pytest_unconfigure")

    def _call_hook_of(self, plugin: object, hook_name: str) -> None:
        """Calls one plugin's implementation of a hook whose only parameter is `config`, and no other plugin's."""
        for implementation in getattr(self._config.hook, hook_name).get_hookimpls():
            is_wrapper = implementation.wrapper or implementation.hookwrapper
            if implementation.plugin is plugin and not is_wrapper:
                # An implementation may leave the parameter out.
                arguments = [self._config for _ in implementation.argnames]
                implementation.function(*arguments)


@contextlib.contextmanager
def _running_inside(tree: "Checkout", path: str) -> Iterator[None]:
    """Gives the file at `path` the working directory and the imports that a session in the tree would give it."""
    with process_state_kept(), tree.import_pins().applied():
        os.chdir(tree.folder / tree.project)
        sys.path.insert(0, str(_import_root(tree.folder / path)))
        yield


def _import_root(file: Path) -> Path:
    """Returns the closest folder around the file that is not a package."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def _import_file(file: Path) -> ModuleType:
    path_from_root = file.relative_to(_import_root(file))
    name = ".".join(path_from_root.with_suffix("").parts)
    module_spec = importlib.util.spec_from_file_location(name, file)
    assert module_spec is not None
    assert module_spec.loader is not None
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[name] = module
    module_spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def process_state_kept() -> Iterator[None]:
    """On the way out, puts back what a child would inherit: variables, umask, working directory and limits."""
    environment = dict(os.environ)
    umask = os.umask(_PLACEHOLDER_UMASK)
    os.umask(umask)
    try:
        with contextlib.chdir(Path.cwd()), system.limits_kept():
            yield
    finally:
        os.umask(umask)
        os.environ.clear()
        os.environ.update(environment)
