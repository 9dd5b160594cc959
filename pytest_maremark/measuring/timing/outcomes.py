"""What one call came to. A failure keeps its type, and never becomes a number."""

from dataclasses import dataclass
from typing import Any

from pytest_maremark.record.events import OutcomeKind
from pytest_maremark.record.text import show, show_error


class Unsupported(Exception):
    """Raise this from an implementation to declare its input unsupported."""


@dataclass
class Outcome:
    kind: OutcomeKind
    value: Any = None
    detail: str = ""
    error: BaseException | None = None
    error_type: str = ""
    step: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""

    @property
    def has_value(self) -> bool:
        return self.kind in ("value", "flagged")

    @property
    def way(self) -> tuple[object, ...]:
        """Equal for two outcomes that fail in the same way."""
        return ("value",) if self.has_value else (self.kind, self.error_type, self.exit_code, self.signal)

    def __str__(self) -> str:
        return show(self.value) if self.has_value else f"{self.kind}: {self.detail}"


class WorkerFailed(Exception):
    """A subprocess ended without a value."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(str(outcome))
        self.outcome = outcome


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, WorkerFailed):
        return error.outcome
    if isinstance(error, Unsupported):
        return Outcome("unsupported", detail=str(error))
    return Outcome("raised", detail=show_error(error), error=error, error_type=type(error).__name__)
