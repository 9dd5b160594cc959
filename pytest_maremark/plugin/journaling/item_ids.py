"""Gives each item of a session an id that is the same in the user's checkout and in every tree."""

from pathlib import Path

import pytest

from pytest_maremark import system
from pytest_maremark.record.text import clip
from pytest_maremark.runner.items.naming import SteadyNames
from pytest_maremark.session.job import Job
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_MAX_ID_CHARACTERS = 10**6
"""No id is meant to be cut. `clip` is used only because it escapes what UTF-8 cannot hold."""


class ItemIds:
    """The ids of one session's items, and the modules that they come from."""

    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._config = config
        self._job = job
        self._steady_names = SteadyNames(job.tree)
        self.by_item: dict[pytest.Item, str] = {}
        """Other plugins keep a reference to this dictionary, and read it once it is filled."""
        self._originals: dict[Path, str] = {}
        """For each collected module, what `_original_in_the_tree` returned."""

    def add(self, item: pytest.Item) -> None:
        """Gives the item its id. It must not have one yet, since a name that is seen again gets a number."""
        if item.path not in self._originals:
            self._originals[item.path] = self._original_in_the_tree(item.path)
        collected_module, separator, name = item.nodeid.partition("::")
        module = self._originals[item.path] or collected_module
        test_id = self._steady_names.of(f"{module}{separator}{name}")
        if not test_id.isascii():
            test_id = clip(test_id, _MAX_ID_CHARACTERS)
        self.by_item[item] = test_id

    def _original_in_the_tree(self, module: Path) -> str:
        """Returns the source of a test module that was installed with its package, as `--pyargs` finds it.

        The path starts from pytest's root. It is empty for any other module.
        """
        if "-packages" not in str(module):
            return ""
        for path in self._job.paths_for(str(module)):
            candidate = Path(self._job.tree) / path
            if "-packages" not in path and candidate.is_file():
                return system.relative_path(candidate, self._config.rootpath)
        return ""

    def test_modules(self) -> list[str]:
        """Returns the files that hold tests. An installed one is named by its source in the tree."""
        files = []
        for collected_file, original in self._originals.items():
            file = self._config.rootpath / original if original else collected_file
            files.append(str(file))
        return files

    def parameter_names(self) -> dict[str, list[str]]:
        """Returns the names of the parameters of each test function that has cases."""
        names_by_function = {}
        for item, test_id in self.by_item.items():
            if hasattr(item, "callspec"):
                function_id = test_id.partition("[")[0]
                names_by_function[function_id] = list(item.callspec.params)
        return names_by_function
