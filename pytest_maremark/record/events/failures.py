"""The account of a failed check, and the lines about failures that belong to no one check."""

from msgspec import Struct

from pytest_maremark import system

from .base import Count, Event
from .benchmarks import ValidationFailure

WHOLE_TREE = ("pytest's start", "the tree")
"""A collection error has one of these in place of a module if pytest did not start, or the tree was not made ready."""


class Failure(Struct, kw_only=True):
    """Where and how a test or a property failed, with the command that replays the failure."""

    where: str = ""
    message: str = ""
    account: str = ""
    """pytest's own account of the failure: the values, the traceback and the output."""
    other_witnesses: list[str] = []
    """The witnesses of any further failures in the same run, beside the one that the line itself names."""
    replay_command: str = ""
    replay_arguments: list[str] = []
    replay_timeout_ms: Count = 0


def command_of(failure: Failure | ValidationFailure | None) -> str:
    """Returns the command that replays a failure, quoted for this system's shell, or an empty text if there is none."""
    if not failure or not failure.replay_command:
        return ""
    return system.command_line([failure.replay_command, *failure.replay_arguments])


def ended_its_process(witness: str | None) -> bool:
    """Returns whether a witness is that of a hang or a crash. An exception, even `TimeoutError`, is neither."""
    if witness is None:
        return False
    return witness == "Timeout" or witness.startswith("Crash#")


class CollectionError(Event, tag="collection_error", kw_only=True, frozen=True):
    """pytest could not collect a class, a module or a folder."""

    module: str
    """The id of what did not load, or one of `WHOLE_TREE`."""
    message: str = ""
    account: str = ""

    def hides(self, check: str) -> bool:
        """Returns whether the check lies in the class, module or folder that did not load."""
        is_the_root_folder = self.module in ("", ".")
        return is_the_root_folder or check.startswith((f"{self.module}::", f"{self.module}/"))


class SessionFailure(Event, tag="session_failure", kw_only=True, frozen=True):
    """pytest ended in failure for a reason that is no test's, as when `pytest_sessionfinish` sets its status."""

    message: str
    account: str = ""
