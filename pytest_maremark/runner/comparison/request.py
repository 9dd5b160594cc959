"""What a caller asks of the gate.

A *history* is a search through a range of commits, which asks the gate for many comparisons (`history/`). A *contract*
binds a run to two commits and to its seeds (`record/decision.py`).
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pytest_maremark import system
from pytest_maremark.measuring.timing.loop import Measure, measure
from pytest_maremark.record.decision import Contract
from pytest_maremark.record.events import Event
from pytest_maremark.record.storing import Censor
from pytest_maremark.runner.workers.journal import Journal
from pytest_maremark.session.job import Job
from pytest_maremark.settings import Invocation
from pytest_maremark.source.spec.layout import SpecRules
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Checkout, Source

# Some time before the deadline is kept in reserve, for ending the stages' processes and closing the records.
_MIN_RESERVE_S = 0.5
"""The reserve of even the shortest run."""
_DEADLINE_SECONDS_PER_RESERVED_SECOND = 30
"""The reserve grows by one second for so many seconds of the deadline."""
_MAX_RESERVE_S = 10
"""The reserve stops growing here, so that a long run keeps nearly all its time."""


class Progress(Protocol):
    """Shows the user how far the gate has come. `runner/console.py` has the one for a terminal or a log."""

    current_stage: str

    def stage(self, text: str) -> None:
        """Begins a stage, which `text` describes."""

    def clear(self) -> None:
        """Makes way for other output."""

    def advance(self, done: int, total: int, share: float | None = None) -> None:
        """Reports that `done` of `total` steps are over. `share` is their part of the time, if the steps differ."""


class UserRun(Protocol):
    """Carries out the user's run, which is a session in their own checkout."""

    def __call__(self, job: Job, journal: Journal, timeout: float, meanwhile: Callable[[], object]) -> None:
        """Runs the user's command in their checkout, to its end. It may call `meanwhile` while it waits."""


def _without_hooks(tree: Checkout, files: Sequence[str]) -> AbstractContextManager[None]:
    return nullcontext()


@dataclass(frozen=True, kw_only=True)
class Request:
    """Everything about one run of the gate but the two commits."""

    source: Source
    """The user's checkout."""
    invocation: Invocation
    """Each tree runs this command, as if it were typed there."""
    out: Path
    """The folder for both records."""
    contract: Contract | None = None
    progress: Progress
    censor: Censor
    """Decides which values the records may show."""
    user_run: UserRun | None = None
    """Carries out the user's run. Without it, ordinary tests run in the patch's copy."""
    prints_accounts: bool = True
    """The user's run prints each failure's traceback and captured output."""
    invocation_with: Callable[[list[str]], Invocation] | None = None
    """Returns the invocation anew, once a session has told which of its arguments are paths."""
    with_hooks: Callable[[Checkout, Sequence[str]], AbstractContextManager[None]] = _without_hooks
    """Loads these files of a tree into the controller, for the hooks that they implement."""
    parallel: int = 1
    """How many workers run untimed benchmarks and properties at once. After a user's run, that run decides."""
    measure: Measure = measure
    """The loop that times benchmarks."""
    listener: Callable[[Event], object] = lambda event: None
    """Receives each event once it is written."""
    spec_from: tuple[git.Entries, SpecRules] | None = None
    """In a history, the files of one commit, whose spec both trees get, and the rules for what is spec."""
    only: Sequence[str] | None = None
    """Only these checks of the selection are run. None stands for all."""
    glance_pairs: int | None = None
    """Timing stops after so many pairs, and no failure is repeated. Such a run steers a search, and is no verdict."""
    may_lack_a_patch: bool = False
    """The tests are to run even if nothing has changed, as on a schedule."""
    deadline: float | None = None
    """The seconds that the run may take, counted from `began`."""
    began: float = field(default_factory=system.seconds)
    debug: bool = False
    """The trees and the workers' logs are kept, and a fault of ours shows its traceback."""

    @property
    def must_end_at(self) -> float:
        """The time of the deadline on the clock of `system.seconds`, or infinity if there is none."""
        return self.began + (self.deadline or math.inf)

    def seconds_left(self) -> float:
        """Returns the time that the stages can still share out, which is that until the deadline less a reserve."""
        growth_s = (self.deadline or 0) / _DEADLINE_SECONDS_PER_RESERVED_SECOND
        reserve_s = min(_MIN_RESERVE_S + growth_s, _MAX_RESERVE_S)
        return self.must_end_at - system.seconds() - reserve_s
