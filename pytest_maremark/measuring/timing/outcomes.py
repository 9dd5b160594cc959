"""How one call ended: with a value, or with a failure. A failure keeps its kind, and never becomes a number."""

from dataclasses import dataclass
from typing import Any

from pytest_maremark.record.events import OutcomeKind
from pytest_maremark.record.text import show, show_error


class Unsupported(Exception):
    """Raise this from an implementation to declare its input unsupported."""


@dataclass
class Outcome:
    """How one call ended. Which of the other fields are set depends on `kind`."""

    kind: OutcomeKind
    value: Any = None
    detail: str = ""
    """What went wrong, in words for the user."""
    error: BaseException | None = None
    error_type: str = ""
    """The name of the error's class, which can leave a subprocess where the error itself cannot."""
    step: int | None = None
    """For a stateful implementation, the operation at which it failed."""
    exit_code: int | None = None
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""

    @property
    def has_value(self) -> bool:
        """Whether the call returned. One that is `flagged` did so with a warning."""
        return self.kind in ("value", "flagged")

    @property
    def way(self) -> tuple[object, ...]:
        """A key that is equal for two outcomes that fail in the same way, and for any two that have a value."""
        if self.has_value:
            return ("value",)
        return (self.kind, self.error_type, self.exit_code, self.signal)

    def __str__(self) -> str:
        return show(self.value) if self.has_value else f"{self.kind}: {self.detail}"


class WorkerFailed(Exception):
    """A subprocess ended without a value."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(str(outcome))
        self.outcome = outcome


def outcome_of(error: BaseException) -> Outcome:
    """Returns the outcome of a call that raised this error."""
    if isinstance(error, WorkerFailed):
        return error.outcome
    if isinstance(error, Unsupported):
        return Outcome("unsupported", detail=str(error))
    return Outcome("raised", detail=show_error(error), error=error, error_type=type(error).__name__)
