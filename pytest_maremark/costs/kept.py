"""A call that both trees hold, as the gate sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_maremark.costs.inside.kept_calls import DIED, Trial
from pytest_maremark.costs.inside.lines import Line

from .comparing import Compared


@dataclass(eq=False)
class KeptCall:
    """One call of a test, which a process on each tree can make again."""

    compared: Compared
    function: str
    """Empty for the test's own body."""
    is_an_entry_point: bool
    changed: frozenset[str]
    """The targets that it ran."""
    lines: list[Line]

    @property
    def test(self) -> str:
        return self.compared.test

    @property
    def inner_calls(self) -> float:
        """On average, which tells how long it takes in a way that repeats."""
        usage = self.compared.patch.of(self.function)
        return usage.inner_calls / max(1, usage.calls)

    def try_on(self, sides: Sequence[int], trials: Sequence[Trial], seconds: float) -> list[list[Any]]:
        """Returns each side's results, which end early after a trial that takes longer than this.

        Both sides work at once, which is safe since neither can have an effect.
        """
        try:
            for side in sides:
                self.lines[side].send((trials, seconds))
            return [self.lines[side].recv() for side in sides]
        except (EOFError, OSError):
            for line in self.lines:
                line.close()
            return [[DIED] for _ in sides]
