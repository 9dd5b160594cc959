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
from .answers import Contrast, contrast_of
from .inside.messages import Answer, Seed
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

    def text_of(self, script: Node) -> Text:
        return Text(self.seed.module, "\n".join([*self.seed.imports, runnable_source_of(script)]), self.seed.variables)


class Answers(NamedTuple):
    parent: Answer
    patch: Answer

    @property
    def steps(self) -> int:
        return max(self.parent.steps, self.patch.steps)


class Host:
    def __init__(self, keepers: Keepers, origin: Origin | None = None) -> None:
        self.origin = origin
        """It stands at the place of this seed, unless its test ran only once."""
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

    def contrasts_of(
        self, scripts: Sequence[Text], first_runs: Sequence[Answers], are_doubtful: Sequence[bool]
    ) -> tuple[list[Contrast | None], int]:
        """Returns how each script's answers differ, and the steps that this took.

        One that seems to differ runs again with another seed, which shows most of what is a matter of chance.
        """
        positions = []
        for position, (first, is_doubtful) in enumerate(zip(first_runs, are_doubtful, strict=True)):
            if contrast_of([first.parent], [first.patch], is_doubtful=is_doubtful):
                positions.append(position)
        second_runs = self.run([scripts[position] for position in positions], random_seed=1)
        contrasts: list[Contrast | None] = [None] * len(first_runs)
        for position, second in zip(positions, second_runs, strict=False):
            first = first_runs[position]
            contrasts[position] = contrast_of([first.parent, second.parent], [first.patch, second.patch])
        return contrasts, sum(answers.steps for answers in second_runs)


def host_of(origin: Origin) -> Host | None:
    """Runs the seed's test on both trees. Returns None unless both get to its place, however the test ends."""
    sessions = origin.sessions
    assert sessions is not None
    label = ("host", next(_labels))
    sessions.run_each([Run(origin.test, Hosting(origin.seed.place, label), RANDOM_SEED)], at_once=True)
    connections = sessions.connections_from(label, thresholds.SECONDS_FOR_A_HOST_TO_CONNECT)
    return Host(Keepers(connections), origin) if connections else None
