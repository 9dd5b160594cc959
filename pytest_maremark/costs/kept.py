"""The gate's handle on a kept call. `inside/kept_calls.py` has the processes at the other end.

A *kept call* is a call that a test made, frozen at its start in a sandboxed fork on each tree. A *trial* is an
experiment that is sent to such a fork, such as making the call with a larger input. A *target* is a function that the
patch changed or affects, and an *entry point* is a function of the project that the test calls itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_maremark.costs.inside.connections import GateConnection
from pytest_maremark.costs.inside.keeping import Keeping
from pytest_maremark.costs.inside.kept_calls import DIED, HUNG, TIMED_OUT, Trial

from . import thresholds
from .comparing import Compared
from .sides import BOTH_SIDES

CANNOT_BE_REPEATED = "its calls cannot be repeated in the sandbox"
"""The account gives this reason where the trials of a kept call have no result."""


@dataclass(eq=False)
class Keepers:
    """A sandboxed process on each tree, which runs the trials that it is sent."""

    connections: list[GateConnection]
    """They lead to the parent's process and to the patch's."""
    in_place: bool = False
    """The sessions themselves run the trials, and no forks."""
    hangs_in_a_fork: bool = False
    """A trial has waited there until it was ended, most likely for a thread of a library."""

    @property
    def is_lost(self) -> bool:
        """Whether one of the two processes has died, so that no further trial can run."""
        return any(connection.closed for connection in self.connections)

    def try_on(self, sides: Sequence[int], trials: Sequence[Trial], seconds: float) -> list[list[Any]]:
        """Runs the trials on these sides, and returns a list of results for each side.

        A trial that takes more than these seconds has the result `TIMED_OUT`, and ends its list. One whose process
        dies has the result `DIED`. The sides work at once, which is safe since neither can have an effect.
        """
        try:
            for side in sides:
                self.connections[side].send((trials, seconds))
            return [self._answer_of(side, len(trials) * seconds) for side in sides]
        except (EOFError, OSError):
            for connection in self.connections:
                connection.close()
            return [[DIED] for _ in sides]

    def _answer_of(self, side: int, seconds: float) -> list[Any]:
        """A fork is killed in time. A session that serves in place cannot end a trial that hangs in compiled code."""
        connection = self.connections[side]
        if self.in_place and not connection.poll(seconds + thresholds.SECONDS_FOR_FORKS_TO_CONNECT):
            raise EOFError
        results: list[Any] = connection.recv()
        if results and isinstance(results[-1], str) and results[-1] == HUNG:
            self.hangs_in_a_fork = True
            results[-1] = TIMED_OUT
        return results

    def try_on_one_side(self, side: int, trial: Trial, seconds: float) -> Any:
        """Returns the result of a single trial on this side."""
        (results,) = self.try_on([side], [trial], seconds)
        return results[0]  # A fork that dies after it has answered adds `DIED`.

    def try_on_both_sides(self, trial: Trial, seconds: float) -> tuple[Any, Any]:
        """Returns the parent's result of a single trial, and the patch's."""
        parent_results, patch_results = self.try_on(BOTH_SIDES, [trial], seconds)
        return parent_results[0], patch_results[0]


@dataclass(eq=False, kw_only=True)
class KeptCall(Keepers):
    """One call of a test, which a sandboxed process on each tree can make again."""

    compared: Compared
    function: str
    """It is empty if the call is the test's whole body."""
    is_an_entry_point: bool
    changed: frozenset[str]
    """The call ran these targets."""
    meter: Keeping
    """It keeps just this call."""
    words_of_leads: frozenset[str] = frozenset()
    """These names stand in the unchanged functions under which its test makes more calls on the patch."""

    @property
    def test(self) -> str:
        return self.compared.test

    @property
    def inner_calls(self) -> float:
        """The average number of calls under its function, which tells how long it takes in a way that repeats."""
        profile = self.compared.patch
        usage = profile.of(self.function) if self.function else profile.body
        return usage.inner_calls / max(1, usage.calls)

    @property
    def is_large(self) -> bool:
        return self.inner_calls > thresholds.CALLS_OF_A_LARGE_TEST
