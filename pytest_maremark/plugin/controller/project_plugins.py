"""The project's own plugins in the controller, which runs no session that would set them up or tear them down."""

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


class ProjectPlugins:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._waiting: list[Event] | None = []
        self.owe_teardown = [plugin for plugin in config.pluginmanager.get_plugins() if self._is_ours_to_end(plugin)]
        """pytest has imported these already, as for `-p`. The user's run ends them, if there is one."""

    def _is_ours_to_end(self, plugin: object) -> bool:
        file = getattr(plugin, "__file__", None) if isinstance(plugin, ModuleType) else None
        is_the_projects = file and Path(file).is_relative_to(self._config.rootpath) and "-packages" not in file
        return bool(is_the_projects) and hasattr(plugin, "pytest_unconfigure")

    def hear(self, event: "Event") -> None:
        """Events wait until it is known which conftest.py listens to them."""
        hook = self._config.hook.pytest_maremark_event
        if self._waiting is not None:
            self._waiting.append(event)
        elif hook.get_hookimpls():
            hook(config=self._config, event=event)

    @contextlib.contextmanager
    def loaded(self, tree: "Checkout", files: Iterable[str]) -> Iterator[None]:
        """Those that implement our hooks. They come from a copy, so what they do at import spares the checkout."""
        known = {getattr(plugin, "__file__", None) for plugin in self._config.pluginmanager.get_plugins()}
        with contextlib.ExitStack() as stack:
            for path in files:
                if str(tree.source.repository / path) not in known:
                    stack.enter_context(self._one_loaded(tree, path))
            self._stop_waiting()
            yield

    def _stop_waiting(self) -> None:
        waiting, self._waiting = self._waiting or [], None
        for event in waiting:
            self.hear(event)

    @contextlib.contextmanager
    def _one_loaded(self, tree: "Checkout", path: str) -> Iterator[None]:
        with self._inside(tree, path):
            module = _imported(tree.folder / path)
            self._config.pluginmanager.register(module, f"maremark:{path}")
            self._call("pytest_configure", module)
        try:
            yield
        finally:
            with self._inside(tree, path):
                self._call("pytest_unconfigure", module)
            self._config.pluginmanager.unregister(module)

    def close(self) -> None:
        self._stop_waiting()
        for plugin in self.owe_teardown:
            self._call("pytest_configure", plugin)
            self._call("pytest_unconfigure", plugin)

    def _call(self, name: str, plugin: object) -> None:
        for implementation in getattr(self._config.hook, name).get_hookimpls():
            if implementation.plugin is plugin and not (implementation.wrapper or implementation.hookwrapper):
                implementation.function(*[self._config] * len(implementation.argnames))

    @contextlib.contextmanager
    def _inside(self, tree: "Checkout", path: str) -> Iterator[None]:
        with process_state_kept(), tree.pins().applied():
            os.chdir(tree.folder / tree.project)
            sys.path.insert(0, str(_import_root(tree.folder / path)))
            yield


def _import_root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def _imported(file: Path) -> ModuleType:
    name = ".".join(file.relative_to(_import_root(file)).with_suffix("").parts)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def process_state_kept() -> Iterator[None]:
    """On the way out, puts back what a child process would inherit."""
    environment, umask = dict(os.environ), os.umask(0o022)
    os.umask(umask)
    try:
        with contextlib.chdir(Path.cwd()), system.limits_kept():
            yield
    finally:
        os.umask(umask)
        os.environ.clear()
        os.environ.update(environment)
