"""The gate's handle on a host: a pair of sandboxed forks, one of each tree, that wait in the middle of a test.

Scripts run there, among that test's variables and under its fixtures. A *seed* is a script as a test made it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_maremark.costs.inside.kept_calls import Trial
from pytest_maremark.costs.inside.runs import Run
from pytest_maremark.costs.kept import Keepers
from pytest_maremark.costs.sessions import SessionPair

from . import thresholds
from .inside.messages import Answer, Place, Seed
from .inside.recording import Hosting
from .inside.running import Running, Text
from .scripts import Node, runnable_source_of

RANDOM_SEED = 1
"""Every run of a test that this search makes has this seed, whatever has run before."""
_labels = itertools.count()


@dataclass(eq=False)
class Origin:
    """A seed, with the test that it came from."""

    test: str
    seed: Seed
    script: Node
    sessions: SessionPair | None
    """These can run the test again. There are none for a test that runs only once."""
    suspects: tuple[str, ...] = ()
    """Its scripts may depend on these changes without calling a changed function, as on a table or a cached result."""
    is_steady: bool = True
    """The parent gives it the same answer twice. The variants of any other are run twice, to find what is chance."""

    def text_of(self, script: Node) -> Text:
        return Text(self.seed.module, "\n".join([*self.seed.imports, runnable_source_of(script)]))


class Answers(NamedTuple):
    parent: Answer
    patch: Answer

    @property
    def steps(self) -> int:
        return max(self.parent.steps, self.patch.steps)


class Host:
    def __init__(self, keepers: Keepers) -> None:
        self._keepers = keepers
        self._lost_batches = 0

    @property
    def is_usable(self) -> bool:
        return self._lost_batches < thresholds.MOST_LOST_BATCHES

    def ask(self, trial: Trial) -> tuple[Any, Any] | None:
        """Returns the parent's result of a trial and the patch's, or None if either hung or crashed."""
        if not self.is_usable:
            return None
        results = self._keepers.try_on_both_sides(trial, thresholds.SECONDS_OF_A_BATCH)
        if any(isinstance(result, str) for result in results):
            self._lost_batches += 1
            return None
        return results

    def run(self, scripts: Sequence[Text], **options: Any) -> list[Answers]:
        """Runs the scripts in one new fork of each tree. Returns no answers at all if that was lost.

        The options are those of `Running`.
        """
        results = self.ask(Running(scripts, **options)) if scripts else None
        return [Answers(*pair) for pair in zip(*results, strict=True)] if results else []


def host_at(place: Place, test: str, sessions: SessionPair) -> Host | None:
    """Runs the test on both trees. Returns None unless both get to the place. How the test ends does not matter."""
    label = ("host", next(_labels))
    sessions.run_each([Run(test, Hosting(place, label), RANDOM_SEED)], at_once=True)
    connections = sessions.connections_from(label, thresholds.SECONDS_FOR_A_HOST_TO_CONNECT)
    return Host(Keepers(connections)) if connections else None
