"""What the gate asks of a kind of check. Its stages and its scorer call these methods, and name no kind.

A *line* is one event in the parent's or the patch's record, and a *finding* is what the scorer concludes about one
check. A check is *set aside* if the tracing pass proves that it reaches no change (`tracing_pass.py`).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from pytest_maremark.record.decision import Decision, Finding
from pytest_maremark.record.sides import RecordedSide

from .comparison import Comparison
from .side import Side
from .trees import Trees


class Kind(Protocol):
    """One kind of check, such as benchmarks. The methods stand in the order in which the gate calls them.

    The first five do nothing by default, so a kind that inherits from this class may leave them out.
    """

    def prepare(self, trees: Trees, parent: Side, patch: Side) -> None:
        """Does what must be done before any check runs in a copy."""
        return

    def trace(self, comparison: Comparison) -> None:
        """Runs on the patch whatever it takes, beyond the tracing pass, to prove that a check reaches no change."""
        return

    def run(self, comparison: Comparison) -> None:
        """Runs the checks that were not set aside, and writes their lines to both records."""
        return

    def follow_up(self, comparison: Comparison, findings: Callable[[], Sequence[Finding]]) -> None:
        """Runs what depends on the findings of other kinds. `findings` scores the records as they stand."""
        return

    def explain(self, comparison: Comparison, seconds: float) -> None:
        """Looks for the causes of its findings, in about so many seconds. Nothing it writes may change the decision."""
        return

    # The rest are pure functions of the two records.

    def missing_lines(self, parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
        """Yields a sentence for each line that the plans promise and the records lack."""

    def judge(self, parent: RecordedSide, patch: RecordedSide, decision: Decision) -> None:
        """Adds its findings to the decision, which holds those of the kinds before it."""

    def finished(self, parent: RecordedSide, patch: RecordedSide, finding: Finding) -> bool:
        """Says whether the finding is of this kind, and a run that ended early got far enough for it to stand."""
