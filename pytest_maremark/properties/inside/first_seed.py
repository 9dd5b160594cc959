"""Giving a property its first seed in the user's run, where every other setting of Hypothesis stays the user's.

This runs among the user's tests. So it never imports Hypothesis, and a barrier keeps its faults from them.

A *barrier* catches the exceptions of our own code, and reports them to the controller (`session/faults.py`).
"""

import sys
from collections.abc import Callable
from random import Random
from typing import Any

from pytest_maremark.session.codes import namespace_of
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_CHOOSER = "get_random_for_wrapped_test"
"""This private function of `hypothesis.core` chooses the random generator of each `@given` that runs."""

_BITS_OF_A_SEED = 64
"""Each further `@given` of a test adds its number to the seed above these bits, so that it draws something else."""

_barrier = Barrier(may_miss=False)

_Chooser = Callable[[Any, Any], Random]


class FirstSeed:
    """Seeds each `@given` in a session, unless the user has fixed its draws."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._givens_in_this_test = 0
        self._is_installed = False

    @_barrier
    def before_test(self) -> None:
        """Starts again from the seed, and wraps Hypothesis's chooser as soon as the project has imported it."""
        self._givens_in_this_test = 0
        core = namespace_of(sys.modules.get("hypothesis.core"))
        if not self._is_installed and _CHOOSER in core:
            self._is_installed = True
            core[_CHOOSER] = self._with_our_seed(core[_CHOOSER])

    def _with_our_seed(self, choose: _Chooser) -> _Chooser:
        def choose_seeded(test: Any, wrapped_test: Any) -> Random:
            generator = choose(test, wrapped_test)
            with _barrier:
                generator = self._replacement_for(generator, wrapped_test)
            return generator

        return choose_seeded

    def _replacement_for(self, generator: Random, test: Any) -> Random:
        """Returns a generator with our seed in place of one whose seed Hypothesis has made up.

        Where the user has fixed the draws, as with `@seed` or `derandomize`, theirs are the ones that count.
        """
        if getattr(test, "_hypothesis_internal_use_generated_seed", None) is None:
            return generator
        seed = self._seed + (self._givens_in_this_test << _BITS_OF_A_SEED)
        # Hypothesis quotes this in its advice on how to reproduce a failure.
        test._hypothesis_internal_use_generated_seed = seed
        self._givens_in_this_test += 1
        return Random(seed)
