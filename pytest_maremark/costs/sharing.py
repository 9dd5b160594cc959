"""One set of compared tests for two kinds of check, since starting their sessions takes longer than either search."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pytest_maremark.runner.comparison.comparison import Comparison

from .aiming import find_changed_code

if TYPE_CHECKING:
    from .compared_tests import ComparedTests


class SharedTests:
    """Makes them when they are first wanted, and ends their sessions after the last use or on any error."""

    def __init__(self) -> None:
        self._tests: ComparedTests | None = None

    @contextlib.contextmanager
    def used(self, comparison: Comparison, *, is_wanted: bool) -> Iterator["ComparedTests | None"]:
        """Yields None if there is nothing to search. The search starts from what the user's run has counted."""
        can_search = is_wanted and not comparison.trees.request.glance_pairs and comparison.tests.journals
        if can_search and self._tests is None:
            changed = find_changed_code(comparison)
            if changed.targets or changed.others:
                from .compared_tests import ComparedTests

                self._tests = ComparedTests(comparison, changed)
        try:
            yield self._tests if can_search else None
        except BaseException:
            if self._tests:
                self._tests.pairs.close()
            raise

    @contextlib.contextmanager
    def used_for_the_last_time(self, comparison: Comparison, *, is_wanted: bool) -> Iterator["ComparedTests | None"]:
        with self.used(comparison, is_wanted=is_wanted) as tests:
            yield tests
            if self._tests:
                self._tests.pairs.end()
        if self._tests:
            from .failures import confirm_failures

            self._tests.pairs.close()
            confirm_failures(comparison, self._tests.failed_when_weighed)
