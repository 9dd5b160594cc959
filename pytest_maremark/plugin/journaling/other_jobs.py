"""Giving a copy the tests that a plugin there would leave to another job.

A plugin that splits a suite, or that remembers earlier runs, chooses anew in each copy. It has other tests and other
state there, so it chooses differently, though nothing about the tests has changed. We name no such plugin, and put a
wanted test back on either of two findings:

- pytest and the project keep it, so only an installed plugin dropped it;
- all hooks keep it when it stands among other tests, so it was dropped for its position.

A test that `-m`, `-k` or a conftest.py drops for what it is stays out, since it may not be safe to run.
"""

import contextlib
import random
from collections.abc import Callable, Collection, Generator, Sequence
from pathlib import Path
from typing import Any, Literal

import pytest

from pytest_maremark.session.job import module_of

_MOST_DRAWS = 400
"""A test is in three of four draws, so one of 20 equal groups misses it less than once in a million times."""
_DRAWS_TO_SEE_A_SPLIT = 12
"""Hooks that choose alike in so many orders judge each test by itself. More draws would only slow a large suite."""

Author = Literal["pytest", "project", "installed"]


class OtherJobs:
    def __init__(
        self,
        config: pytest.Config,
        tree: str,
        id_of: Callable[[pytest.Item], str],
        wanted: Collection[str],
        is_wanted_anywhere: Callable[[pytest.Item], bool] = lambda item: False,
    ) -> None:
        """`wanted` come back on either finding. Those that are wanted anywhere come back on the second alone."""
        self._config, self._tree, self._id_of = config, Path(tree), id_of
        self._wanted, self._is_wanted_anywhere = set(wanted), is_wanted_anywhere
        self._wanted_files = {config.rootpath / module for module in set(map(module_of, wanted))}
        self._collected: list[pytest.Item] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        is_ignored = yield
        if is_ignored and collection_path in self._wanted_files:
            hook = self._hook("pytest_ignore_collect", "pytest", "project")
            is_ignored = hook(collection_path=collection_path, config=self._config)
        return is_ignored

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, object, object]:
        try:
            return (yield)
        except (pytest.UsageError, Warning):  # pluggy warns of the error, and warnings may be errors
            # Of the few tests that a repeat collects, a plugin's group may get none, and it may refuse that.
            if items:
                raise
            return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, object, object]:
        selected = set(session.items)
        dropped = [item for item in self._collected if item not in selected]
        wanted = {item for item in dropped if self._id_of(item) in self._wanted}
        if sought := wanted.union(filter(self._is_wanted_anywhere, dropped)):
            sought &= self._kept(session, self._collected, "pytest")
            found = wanted & self._kept(session, self._collected, "pytest", "project")
            found |= self._kept_in_other_positions(session, sought - found)
            session.items += [item for item in dropped if item in found]
        return (yield)

    def _kept_in_other_positions(self, session: pytest.Session, sought: set[pytest.Item]) -> set[pytest.Item]:
        found: set[pytest.Item] = set()
        selected, everything = set(session.items), self._collected
        chance, position_matters = random.Random(0), False
        for draw in range(_MOST_DRAWS):
            if found == sought or (draw >= _DRAWS_TO_SEE_A_SPLIT and not position_matters):
                break
            drawn = chance.sample(everything, chance.randint((len(everything) + 1) // 2, len(everything)))
            if selected and selected.isdisjoint(drawn):
                continue  # a hook may let a manual test run only where nothing else was asked for
            kept = self._kept(session, drawn, "pytest", "project", "installed")
            position_matters |= kept != selected.intersection(drawn)
            found |= sought & kept
        return found

    def _kept(self, session: pytest.Session, items: Sequence[pytest.Item], *authors: Author) -> set[pytest.Item]:
        """What the hooks of these authors leave of the items. The markers that they add again are taken off."""
        markers = [(item, len(item.own_markers)) for item in items]
        kept = list(items)
        with contextlib.suppress(pytest.UsageError, Warning):
            self._hook("pytest_collection_modifyitems", *authors)(session=session, config=self._config, items=kept)
        for item, count in markers:
            del item.own_markers[count:]
        return set(kept)

    def _hook(self, name: str, *authors: Author) -> Any:
        manager = self._config.pluginmanager
        left_out = []
        for implementation in getattr(manager.hook, name).get_hookimpls():
            if self._author_of(implementation.function) not in authors:
                left_out.append(implementation.plugin)
        return manager.subset_hook_caller(name, left_out)

    def _author_of(self, function: Any) -> Author | None:
        """None for our own hooks."""
        package = (function.__module__ or "").partition(".")[0]
        if package == __name__.partition(".")[0]:
            return None
        if package == "_pytest":
            return "pytest"
        file = Path(function.__code__.co_filename)
        return "project" if file.is_relative_to(self._tree) and "site-packages" not in file.parts else "installed"
