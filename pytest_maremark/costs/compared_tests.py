"""The tests that have run once on each tree, with the sessions that can run them again.

The search of costs and the search of differences both start from these (see `sharing.py`).
"""

import functools

from pytest_maremark.runner.comparison.comparison import Comparison

from .cap import Cap
from .changed_code import ChangedCode
from .comparing import Comparing
from .counts import counts_of
from .nearness import Nearness
from .session_pairs import SessionPairs


class ComparedTests:
    def __init__(self, comparison: Comparison, changed: ChangedCode) -> None:
        self._comparison = comparison
        self.trees = comparison.trees
        self.changed = changed
        self.cap = Cap(self.trees.settings.costs, self.trees.request.seconds_left())
        """It bounds the comparing, and the search of costs."""
        self.nearness = Nearness(self.trees, changed)
        self.counted = counts_of(comparison, changed, self.nearness)
        self.pairs = SessionPairs(comparison, changed, {test.test: test.seconds for test in self.counted})
        self.failed_when_weighed: set[str] = set()
        """These failed only on the patch. They are run again once all sessions have ended."""

    @functools.cached_property
    def comparing(self) -> Comparing:
        """The first use runs the chosen tests."""
        comparing = Comparing(self._comparison, self.changed, self.counted, self.pairs, self.cap)
        comparing.compare_the_chosen()
        return comparing
