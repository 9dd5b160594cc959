"""What a caller asks of the gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..experiment.loop import Measure, measure
from ..record.events import Event
from ..settings import Invocation
from ..spec.layout import SpecRules
from ..trees import git
from ..trees.checkouts import Source
from .scoring import Scorer


class Progress(Protocol):
    def stage(self, text: str) -> None: ...

    def advance(self, done: int, total: int, share: float | None = None) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Request:
    source: Source
    invocation: Invocation
    """Each tree runs this command, as if it were typed there."""
    out: Path
    """The folder for both records."""
    scorer: Scorer
    progress: Progress
    parallel: int = 1
    """Workers for whatever is not timed."""
    measure: Measure = measure
    listener: Callable[[Event], object] = lambda event: None
    spec_from: tuple[git.Entries, SpecRules] | None = None
    """For a history: one commit's files, whose spec both trees get."""
    only: Sequence[str] | None = None
    """These checks of the selection."""
    glance_pairs: int | None = None
    """Stop timing after so many, and repeat no failure. That steers a search, and makes no verdict."""
    made_at_start: frozenset[str] = frozenset()
    """Files that the project's code created as this process loaded its conftest.py."""
    debug: bool = False
    """Keep the trees and the workers' logs, and show the traceback of a fault of ours."""
