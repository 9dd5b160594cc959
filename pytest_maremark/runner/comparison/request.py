"""What a caller asks of the gate."""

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


class Progress(Protocol):
    current_stage: str

    def stage(self, text: str) -> None: ...

    def clear(self) -> None: ...

    def advance(self, done: int, total: int, share: float | None = None) -> None: ...


class UserRun(Protocol):
    def __call__(self, job: Job, journal: Journal, timeout: float, meanwhile: Callable[[], object]) -> None:
        """Runs the user's command in their checkout, to its end. It may call `meanwhile` while it waits."""


def _without_hooks(tree: Checkout, files: Sequence[str]) -> AbstractContextManager[None]:
    return nullcontext()


@dataclass(frozen=True, kw_only=True)
class Request:
    source: Source
    invocation: Invocation
    """Each tree runs this command, as if it were typed there."""
    out: Path
    """The folder for both records."""
    contract: Contract | None = None
    progress: Progress
    censor: Censor
    user_run: UserRun | None = None
    """Without one, ordinary tests run in the patch's copy."""
    prints_accounts: bool = True
    """The user's run prints each failure's traceback and captured output."""
    invocation_with: Callable[[list[str]], Invocation] | None = None
    """The invocation, once a session has told which of its arguments are paths."""
    with_hooks: Callable[[Checkout, Sequence[str]], AbstractContextManager[None]] = _without_hooks
    """Loads these files of a tree for the hooks that they implement."""
    parallel: int = 1
    """Workers for benchmarks and properties while they are not timed, unless the user's run tells."""
    measure: Measure = measure
    listener: Callable[[Event], object] = lambda event: None
    spec_from: tuple[git.Entries, SpecRules] | None = None
    """For a history: one commit's files, whose spec both trees get."""
    only: Sequence[str] | None = None
    """These checks of the selection."""
    glance_pairs: int | None = None
    """Stop timing after so many, and repeat no failure. That steers a search, and makes no verdict."""
    may_lack_a_patch: bool = False
    """As on a schedule, where the tests are to run although nothing has changed."""
    deadline: float | None = None
    """In seconds from `began`."""
    began: float = field(default_factory=system.seconds)
    debug: bool = False
    """Keep the trees and the workers' logs, and show the traceback of a fault of ours."""

    @property
    def must_end_at(self) -> float:
        return self.began + (self.deadline or math.inf)

    def seconds_left(self) -> float:
        """For the stages to share out. A little is kept back, for ending their processes and closing the records."""
        return self.must_end_at - system.seconds() - min(0.5 + (self.deadline or 0) / 30, 10)
