"""Giving a property its first seed in the user's own run, where every other setting of Hypothesis stays theirs."""

import sys
from collections.abc import Callable
from random import Random
from typing import Any

from pytest_maremark.session.codes import namespace_of
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


_CHOOSER = "get_random_for_wrapped_test"
_barrier = Barrier(may_miss=False)


class FirstSeed:
    def __init__(self, seed: int) -> None:
        self._seed, self._streams, self._is_installed = seed, 0, False

    @_barrier
    def before_test(self) -> None:
        """Hypothesis is never imported for this."""
        self._streams = 0
        core = namespace_of(sys.modules.get("hypothesis.core"))
        if not self._is_installed and _CHOOSER in core:
            self._is_installed = True
            core[_CHOOSER] = self._seeding(core[_CHOOSER])

    def _seeding(self, choose: Callable[[Any, Any], Random]) -> Callable[[Any, Any], Random]:
        def choose_ours(test: Any, wrapped_test: Any) -> Random:
            chosen = choose(test, wrapped_test)
            with _barrier:
                chosen = self._of(chosen, wrapped_test)
            return chosen

        return choose_ours

    def _of(self, chosen: Random, test: Any) -> Random:
        """Where the user has fixed the draws, as with `@seed` or `derandomize`, they are the ones that count."""
        if getattr(test, "_hypothesis_internal_use_generated_seed", None) is None:
            return chosen
        seed = test._hypothesis_internal_use_generated_seed = self._seed + (self._streams << 64)
        self._streams += 1
        return Random(seed)
