"""Gives a pytest in a tree the tests that a plugin there would leave to another job.

A plugin that splits a suite, or that remembers earlier runs, chooses anew in each tree. It has other tests and other
state there, so it chooses differently, though nothing about the tests has changed. We name no such plugin. Instead we
call the hooks that select tests again, some of them at a time, and put a wanted test back on either of two findings:

1. pytest and the project keep it, so only an installed plugin dropped it.
2. All hooks keep it when it stands among other tests, so it was dropped for its position.

A test that `-m`, `-k` or a conftest.py drops for what it is stays out, since it may not be safe to run.

A *job* is here one of several CI jobs that share a suite. A test is *wanted* if the gate asks for it, mostly since the
user's run had it. A *repeat* is a session that the gate starts in a copy of a tree.
"""

import contextlib
import random
from collections.abc import Callable, Collection, Generator, Sequence
from pathlib import Path
from typing import Any, Literal

import pytest

from pytest_maremark.session.job import module_of

_MAX_DRAWS = 400
"""At most so many random selections are put to the hooks.

A test is in three of four draws, so one of 20 equal groups misses it less than once in a million times.
"""

_DRAWS_TO_SEE_A_SPLIT = 12
"""Hooks that choose alike in so many orders judge each test by itself. More draws would only slow a large suite."""

Author = Literal["pytest", "project", "installed"]
"""Whose implementation of a hook it is: pytest's own, the project's, or an installed plugin's."""


class OtherJobs:
    """The plugin that puts the wanted tests back at the end of collection."""

    def __init__(
        self,
        config: pytest.Config,
        tree: str,
        id_of: Callable[[pytest.Item], str],
        wanted_ids: Collection[str],
        is_wanted_anywhere: Callable[[pytest.Item], bool],
    ) -> None:
        """A test in `wanted_ids` comes back on either finding. One that is wanted anywhere needs the second."""
        self._config = config
        self._tree = Path(tree)
        self._id_of = id_of
        self._wanted_ids = set(wanted_ids)
        self._is_wanted_anywhere = is_wanted_anywhere
        wanted_modules = {module_of(test_id) for test_id in wanted_ids}
        self._wanted_files = {config.rootpath / module for module in wanted_modules}
        self._collected: list[pytest.Item] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        """Lets only pytest and the project ignore a file that holds a wanted test."""
        is_ignored = yield
        if is_ignored and collection_path in self._wanted_files:
            hook = self._hook_limited_to("pytest_ignore_collect", ("pytest", "project"))
            is_ignored = hook(collection_path=collection_path, config=self._config)
        return is_ignored

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, object, object]:
        """Ignores a plugin's complaint that no test is left.

        Of the few tests that a repeat collects, the plugin's group may get none, and it may refuse that.
        """
        try:
            return (yield)
        except (pytest.UsageError, Warning):  # pluggy warns of the error, and warnings may be errors.
            if items:
                raise
            return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, object, object]:
        self._restore_wanted_items(session)
        return (yield)

    def _restore_wanted_items(self, session: pytest.Session) -> None:
        selected = set(session.items)
        dropped = [item for item in self._collected if item not in selected]
        wanted = {item for item in dropped if self._id_of(item) in self._wanted_ids}
        wanted_anywhere = {item for item in dropped if self._is_wanted_anywhere(item)}
        candidates = wanted | wanted_anywhere
        if not candidates:
            return
        # What pytest itself drops, as for `-k`, is not worth a search among other positions.
        candidates &= self._kept_by(("pytest",), session, self._collected)
        restored = wanted & self._kept_by(("pytest", "project"), session, self._collected)
        restored |= self._kept_in_other_positions(session, candidates - restored)
        session.items += [item for item in dropped if item in restored]

    def _kept_in_other_positions(self, session: pytest.Session, candidates: set[pytest.Item]) -> set[pytest.Item]:
        """Returns the candidates that all hooks keep in some random selection and order of the collected items."""
        kept_candidates: set[pytest.Item] = set()
        selected = set(session.items)
        total = len(self._collected)
        half = (total + 1) // 2
        generator = random.Random(0)  # The seed is fixed, so that every run makes the same draws.
        position_matters = False
        for draw_number in range(_MAX_DRAWS):
            if kept_candidates == candidates:
                break
            if draw_number >= _DRAWS_TO_SEE_A_SPLIT and not position_matters:
                break
            size = generator.randint(half, total)
            drawn = generator.sample(self._collected, size)
            if selected and selected.isdisjoint(drawn):
                continue  # A hook may let a manual test run only where nothing else was asked for.
            kept = self._kept_by(("pytest", "project", "installed"), session, drawn)
            if kept != selected.intersection(drawn):
                position_matters = True
            kept_candidates |= candidates & kept
        return kept_candidates

    def _kept_by(
        self, authors: tuple[Author, ...], session: pytest.Session, items: Sequence[pytest.Item]
    ) -> set[pytest.Item]:
        """Returns what the hooks of these authors leave of the items. The markers that they add again are taken off."""
        marker_counts = {item: len(item.own_markers) for item in items}
        kept = list(items)
        with contextlib.suppress(pytest.UsageError, Warning):
            hook = self._hook_limited_to("pytest_collection_modifyitems", authors)
            hook(session=session, config=self._config, items=kept)
        for item, marker_count in marker_counts.items():
            del item.own_markers[marker_count:]
        return set(kept)

    def _hook_limited_to(self, hook_name: str, authors: tuple[Author, ...]) -> Any:
        """Returns a caller of the hook that leaves out the plugins of every other author."""
        manager = self._config.pluginmanager
        left_out = []
        for implementation in getattr(manager.hook, hook_name).get_hookimpls():
            if self._author_of(implementation.function) not in authors:
                left_out.append(implementation.plugin)
        return manager.subset_hook_caller(hook_name, left_out)

    def _author_of(self, function: Any) -> Author | None:
        """Returns whose hook this is. For our own it returns None, so that they are never called again."""
        package = (function.__module__ or "").partition(".")[0]
        our_package = __name__.partition(".")[0]
        if package == our_package:
            return None
        if package == "_pytest":
            return "pytest"
        file = Path(function.__code__.co_filename)
        is_in_the_project = file.is_relative_to(self._tree) and "site-packages" not in file.parts
        return "project" if is_in_the_project else "installed"
