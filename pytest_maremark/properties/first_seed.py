"""Giving a property its first seed in the user's own run, where every other setting of Hypothesis stays theirs."""

import random
import sys
from typing import Any

from ..session.codes import namespace_of


class FirstSeed:
    def __init__(self, seed: int) -> None:
        self._seed, self._streams, self._is_installed = seed, 0, False

    def before_test(self) -> None:
        """Hypothesis is never imported for this."""
        self._streams = 0
        if not self._is_installed and (core := namespace_of(sys.modules.get("hypothesis.core"))):
            self._is_installed = True
            if choose := core.get("get_random_for_wrapped_test"):
                core["get_random_for_wrapped_test"] = lambda test, wrapped: self._of(choose(test, wrapped), wrapped)

    def _of(self, chosen: random.Random, test: Any) -> random.Random:
        """Where the user has fixed the draws, as with `@seed` or `derandomize`, they are the ones that count."""
        if getattr(test, "_hypothesis_internal_use_generated_seed", None) is None:
            return chosen
        seed = test._hypothesis_internal_use_generated_seed = self._seed + (self._streams << 64)
        self._streams += 1
        return random.Random(seed)
